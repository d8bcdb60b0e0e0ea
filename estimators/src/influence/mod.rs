//! Standard errors for any fit that knows its rows' influences, by the infinitesimal jackknife.
//!
//! `perturbations` chooses the reweightings of the rows, and [`Fit::influence`](crate::Fit::influence)
//! gives their effects. `axes` puts those on the fit's own axes or on rotated ones, and `diagnostics`
//! decides which of the resulting `standard_errors` can be trusted.

mod axes;
mod diagnostics;
mod jackknife;
pub(crate) mod operations;
mod perturbations;
mod standard_errors;

pub use jackknife::Jackknife;
pub use standard_errors::StandardErrors;

pub(crate) use jackknife::{MAX_PARAMETERS, require_affordable, singular_information};
