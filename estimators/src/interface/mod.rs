//! What every estimator takes and gives: data, settings, a context, a fit and its report.

pub(crate) mod accepts;
pub(crate) mod context;
pub(crate) mod data;
pub(crate) mod error;
pub(crate) mod estimator;
pub(crate) mod fit;
pub(crate) mod offset;
pub(crate) mod place;
pub(crate) mod report;
pub(crate) mod settings;
pub(crate) mod subspace;
