//! Named estimates and true values from Python.

use latentkit::Estimate;
use pyo3::prelude::*;

/// The fields of `latentkit._estimates.Entry`. A number that was not given is NaN.
#[derive(FromPyObject)]
pub(super) struct Entry {
    name: String,
    value: f64,
    standard_error: f64,
    low: f64,
    high: f64,
}

impl From<Entry> for Estimate {
    fn from(Entry { name, value, standard_error, low, high }: Entry) -> Self {
        Self::new(&name, value).with_standard_error(standard_error).with_interval(low, high)
    }
}
