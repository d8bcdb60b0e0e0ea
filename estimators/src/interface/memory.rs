//! The one guard that refuses work which cannot fit in memory, before it starts.

use std::any::Any;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use super::error::{Error, ErrorKind, Result};
use crate::words::significant;

/// Needs below this are not worth asking the system about.
const SMALL: f64 = 5e7;

/// Where the system does not say, a terabyte is supposed.
const UNKNOWN: u64 = 1 << 40;

/// The bytes that this process can still take: the least that the free memory, its control groups
/// (how containers and Slurm ration it) and `ulimit -v` leave.
pub fn available() -> u64 {
    let Ok(mut system) = System::new() else { return UNKNOWN };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let free = Some(system.available_memory()).filter(|&free| free > 0);
    let process = sysinfo::get_current_pid().ok().and_then(|id| {
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
        system.process(id)
    });
    let held = process.map_or(0, sysinfo::Process::memory);
    // A group's cached files are given back on demand, so only what is resident counts as taken.
    let in_group = process
        .and_then(sysinfo::Process::cgroup_limits)
        .map(|group| group.total_memory.saturating_sub(group.rss));
    let addresses = address_limit().map(|limit| limit.saturating_sub(held + ADDRESSES_UNUSED));
    [free, in_group, addresses].into_iter().flatten().min().unwrap_or(UNKNOWN)
}

/// The addresses that code, stacks and the allocator's slack take beyond what is resident.
const ADDRESSES_UNUSED: u64 = 1 << 27;

fn address_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(unix))]
    None
}

/// The words of a caught `panic`, or an error of memory if they are faer's on failing to allocate.
pub fn words_of_panic(panic: &(dyn Any + Send)) -> Result<&str> {
    let words = panic.downcast_ref::<String>().map(String::as_str);
    match words.or(panic.downcast_ref().copied()).unwrap_or("no message") {
        words if words.contains("AllocError") || words.contains("OutOfMemory") => {
            Err(Error::new(ErrorKind::Memory, "an allocation failed"))
        }
        words => Ok(words),
    }
}

/// Refuses `what` if it needs more `bytes` than are [`available`].
pub fn require(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes < SMALL { Ok(()) } else { require_within(bytes, available(), what) }
}

/// Refuses `what` if it needs more `bytes` than `available`.
pub fn require_within(bytes: f64, available: u64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes <= available as f64 {
        return Ok(());
    }
    let (needed, available) = (bytes_text(bytes), bytes_text(available as f64));
    Err(Error::new(
        ErrorKind::Memory,
        format!("{} needs about {needed} of memory, and {available} is available", what()),
    ))
}

/// A number of bytes for people, such as `1.5 GB`.
pub fn bytes_text(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1e3, "kB"));
    format!("{} {unit}", significant(bytes / size, 2))
}
