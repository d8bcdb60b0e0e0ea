//! Questions asked of any fit: which rank, which rotation, and how sure.

mod agreement;
mod bootstrap;
mod dimensionality;
mod held_out;
mod narrowed;
mod profiling;
mod quantile;
mod rotation;
mod rows;
mod scaling;
mod selection;

pub use agreement::Agreement;
pub use bootstrap::{Bootstrap, Uncertainty};
pub use dimensionality::{
    Association, Dimensionality, ParallelAnalysis, RankCriterion, Recommendation,
};
#[doc(hidden)]
pub use profiling::{coarse_ranges, profile};
pub use rotation::{Rotated, Rotation};
pub use scaling::standard_deviations;
#[doc(hidden)]
pub use scaling::variances;
pub use selection::{Candidate, CrossValidation, Selection};
