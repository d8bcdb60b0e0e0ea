//! The hashes that tell one version of a part in Python from another.

use pyo3::prelude::*;

/// The fields of `latentkit._fingerprint.Fingerprint`.
#[derive(FromPyObject)]
pub(super) struct Fingerprint {
    pub code: String,
    pub state: String,
    pub unhashable: Option<String>,
}
