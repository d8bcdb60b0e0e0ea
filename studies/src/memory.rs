//! How much memory there is, so that work which cannot fit is refused before it starts.

use std::fs;

use latentkit_estimators::words::significant;

/// The bytes this process can expect to get, where the system says: the least of the free memory and
/// the limits of its control groups, which is how containers and Slurm ration it.
pub fn available_memory() -> Option<u64> {
    let information = fs::read_to_string("/proc/meminfo").ok()?;
    let line = information.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let free = line.split_whitespace().next()?.parse::<u64>().ok()? * 1024;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let limit = |group: &std::path::Path| {
        fs::read_to_string(format!("/sys/fs/cgroup/{}/memory.max", group.display()))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    Some(std::path::Path::new(group).ancestors().filter_map(limit).fold(free, u64::min))
}

/// A number of bytes for people, such as `1.5 GB`.
pub fn bytes_text(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1e3, "kB"));
    format!("{} {unit}", significant(bytes / size, 2))
}
