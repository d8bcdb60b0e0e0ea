//! Refuses a table that cannot fit in memory.

pub use latentkit_estimators::memory::available;
use latentkit_estimators::memory::require_within;

use super::refusal::{Refusal, Result};

/// Refuses `what` if its `numbers` take more than `available` bytes.
pub fn require(numbers: f64, available: u64, what: impl FnOnce() -> String) -> Result<()> {
    require_within(8.0 * numbers, available, what).map_err(|error| Refusal(error.to_string()))
}
