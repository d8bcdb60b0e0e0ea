//! The compiled part of the Python package. It converts arguments and results, and decides nothing.

mod alignment;
mod arrays;
mod catalogue;
mod compare;
mod failure;
mod figure;
mod fit;
mod input;
mod job;
mod model;
mod parts;
mod plan;
mod rank;
mod remedies;
mod request;
mod study;
mod unit_server;
mod workers;

use std::ffi::OsString;

use latentkit::Registry;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: latentkit::cli::Allocator = latentkit::cli::Allocator;

/// Runs the command line on `arguments`, and returns its exit status. `launcher` is the command
/// that starts this program, for the Slurm scripts that it writes.
#[pyfunction]
fn command_line(py: Python<'_>, launcher: Vec<String>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| latentkit::cli::run_as(&launcher, arguments, &Registry::default()))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::{
        alignment::{align_columns, align_rows},
        catalogue::{describe, domain_under},
        command_line,
        compare::{matching, measure, principal_angles},
        figure::Figure,
        fit::fit,
        job::Job,
        model::Model,
        plan::plan_study,
        rank::choose_rank,
        study::{
            Report, is_study_file, merge, metric_names, read_results, run_study, study_names,
            study_text,
        },
        unit_server::UnitServer,
    };
}
