//! Questions asked of any fit: which rank, which rotation, and how sure.

mod bootstrap;
mod factor_model;
mod held_out;
mod parallel;
mod rotation;
mod rows;
mod scaling;
mod selection;

pub use bootstrap::{Bootstrap, Uncertainty};
pub use parallel::ParallelAnalysis;
pub use rotation::{Rotated, Rotation};
pub use scaling::standard_deviations;
pub use selection::{Candidate, CrossValidation, Selection};

/// The order statistic of `draws` that a further draw stays below with probability `level`.
fn upper_quantile(draws: &mut [f64], level: f64) -> f64 {
    draws.sort_unstable_by(f64::total_cmp);
    // The allowance keeps a product that should be whole from rounding up.
    let place = (level * (draws.len() + 1) as f64 * (1.0 - 1e-12)).ceil() as usize;
    draws[place.clamp(1, draws.len()) - 1]
}
