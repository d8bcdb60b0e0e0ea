//! The compiled part of the Python package. It converts arguments and results, and decides nothing.

mod arrays;
mod catalogue;
mod compare;
mod fit;
mod job;
mod model;
mod parts;
mod request;
mod study;

use std::ffi::OsString;

use latentkit::Registry;
use pyo3::prelude::*;

/// As in the command, it keeps the pages of the large matrices that a study takes and frees.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command line, and returns its exit status.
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
        catalogue::{describe, domain_under},
        command_line,
        compare::{matching, measure, principal_angles},
        fit::{choose_rank, fit},
        job::{Job, Refusal},
        model::{Figure, Model},
        study::{merge, metric_names, read_results, run_study, study_names, study_text},
    };
}
