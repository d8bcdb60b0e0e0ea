//! Refuses work that cannot fit in memory, before it starts.

use latentkit_studies::memory::{available_memory, bytes_text};

use super::refusal::{Result, refuse};

/// The bytes that this process can still take, or a terabyte where the system does not say.
pub fn available() -> u64 {
    available_memory().unwrap_or(1 << 40)
}

/// Refuses `what` if its `numbers` take more than `available` bytes.
pub fn require(numbers: f64, available: u64, what: impl FnOnce() -> String) -> Result<()> {
    let bytes = numbers * size_of::<f64>() as f64;
    if bytes <= available as f64 {
        return Ok(());
    }
    let (needed, available) = (bytes_text(bytes), bytes_text(available as f64));
    refuse(format!("{} needs about {needed} of memory, and {available} is available", what()))
}
