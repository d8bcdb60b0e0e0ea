//! Analyses that apply to any fit: the choice of rank, rotation, and uncertainty.

mod agreement;
mod baseline;
mod bootstrap;
mod column_subset;
mod dimensionality;
mod folds;
mod profiling;
mod quantile;
mod ranges;
mod rotation;
mod row_subset;
mod scaling;
mod selection;

pub use agreement::Agreement;
pub use bootstrap::{Bootstrap, Uncertainty};
pub use dimensionality::{
    Association, Dimensionality, ParallelAnalysis, RankCriterion, Recommendation,
};
#[doc(hidden)]
pub use profiling::PendingProfile;
#[doc(hidden)]
pub use ranges::coarse_ranges;
pub use rotation::{Rotated, Rotation};
pub use scaling::standard_deviations;
#[doc(hidden)]
pub use scaling::variances;
pub use selection::{Candidate, CrossValidation, Selection};
