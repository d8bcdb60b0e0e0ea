//! Questions asked of any fit: which rank, which rotation, and how sure.

mod agreement;
mod bootstrap;
mod held_out;
mod narrowed;
mod parallel;
mod profiling;
mod quantile;
mod rotation;
mod rows;
mod scaling;
mod selection;
mod sparse_parallel;

pub use agreement::Agreement;
pub use bootstrap::{Bootstrap, Uncertainty};
pub use parallel::ParallelAnalysis;
#[doc(hidden)]
pub use profiling::profile;
pub use rotation::{Rotated, Rotation};
pub use scaling::standard_deviations;
#[doc(hidden)]
pub use scaling::variances;
pub use selection::{Candidate, CrossValidation, Selection};
