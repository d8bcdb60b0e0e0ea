//! The compiled part of the Python package. It converts arguments and results, and decides nothing.

mod alignment;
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

#[global_allocator]
static ALLOCATOR: latentkit::cli::Allocator = latentkit::cli::Allocator;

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
    const RESAMPLES: (u32, u32) = ends(latentkit::Bootstrap::OFFERED);

    #[pymodule_export]
    const REFITS: (u32, u32) = ends(latentkit::Agreement::OFFERED);

    const fn ends(range: std::ops::RangeInclusive<u32>) -> (u32, u32) {
        (*range.start(), *range.end())
    }

    #[pymodule_export]
    use super::{
        alignment::{align_columns, align_rows},
        catalogue::{describe, domain_under},
        command_line,
        compare::{matching, measure, principal_angles},
        fit::{choose_rank, fit},
        job::{Job, Refusal},
        model::{Figure, Model},
        study::{
            is_study_file, merge, metric_names, read_results, run_study, study_names, study_text,
        },
    };
}
