//! Refuses work that cannot fit in memory, before it starts.

use std::fs;

use super::{Result, refuse};

/// The limit where the system does not say what is free.
const ASSUMED: u64 = 1 << 40;

/// The bytes that this process can still take: the least of free memory and its container's limit.
pub fn available() -> u64 {
    let text = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let after = |text: &str, key: &str| -> Option<u64> {
        let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let system = text("/proc/meminfo");
    let swap = after(&system, "SwapFree:").unwrap_or(0);
    let limits = [
        after(&system, "MemAvailable:").map(|kibibytes| (kibibytes + swap) << 10),
        after(&text("/sys/fs/cgroup/memory.max"), ""),
        after(&text("/sys/fs/cgroup/memory/memory.limit_in_bytes"), ""),
        after(&text("/proc/self/limits"), "Max address space"),
    ];
    limits.into_iter().flatten().fold(ASSUMED, u64::min)
}

/// Refuses `what` if its `numbers` take more than `available` bytes.
pub fn require(numbers: f64, available: u64, what: impl FnOnce() -> String) -> Result<()> {
    let bytes = numbers * size_of::<f64>() as f64;
    if bytes <= available as f64 {
        return Ok(());
    }
    refuse(format!(
        "{} needs about {} of memory, and {} is available",
        what(),
        in_units(bytes),
        in_units(available as f64)
    ))
}

fn in_units(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1e3, "kB"));
    format!("{:.1} {unit}", bytes / size)
}
