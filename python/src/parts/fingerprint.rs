//! The hashes that tell one version of a Python estimator, data model or metric from another.

use pyo3::prelude::*;

/// The fields of `latentkit._fingerprint.Fingerprint`.
#[derive(FromPyObject)]
pub(super) struct Fingerprint {
    pub code: String,
    pub state: String,
    pub unhashable: Option<String>,
}
