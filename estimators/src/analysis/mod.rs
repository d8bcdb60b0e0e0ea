//! Questions asked of any fit: which rank, which rotation, and how sure.

mod bootstrap;
mod held_out;
mod narrowed;
mod parallel;
mod quantile;
mod rotation;
mod rows;
mod scaling;
mod selection;

pub use bootstrap::{Bootstrap, Uncertainty};
pub use parallel::ParallelAnalysis;
pub use rotation::{Rotated, Rotation};
pub use scaling::standard_deviations;
pub use selection::{Candidate, CrossValidation, Selection};
