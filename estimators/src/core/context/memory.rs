//! The one guard that refuses work which cannot fit in memory, before it starts.
//!
//! Each limit is measured in its own terms. Free memory and control groups limit the resident pages.
//! `ulimit -v` and `ulimit -d` limit the address space, which counts whether or not it is touched.

use std::any::Any;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::core::message::{Error, ErrorKind, Result};
use crate::words::significant;

/// Needs below this are not worth comparing with the free memory, which takes several files to read.
const SMALL: f64 = 5e7;

/// Needs below this are covered by [`SPARE_ADDRESSES`].
const TINY: f64 = 1e6;

/// Where the system does not say, a terabyte is supposed.
const UNKNOWN: u64 = 1 << 40;

/// The address space that is kept for allocations that do not grow with the input.
const SPARE_ADDRESSES: u64 = 32 << 20;

/// The address space of one thread: a stack of up to 16 MiB, and the 64 MiB heap that glibc maps for it.
const THREAD_ADDRESSES: u64 = 80 << 20;

/// Threads may take at most one part in this many of the remaining address space.
const THREADS_SHARE: u64 = 4;

/// The bytes that this process can still take: the least that any of its limits leaves.
pub fn available() -> u64 {
    available_resident().min(available_addresses())
}

/// What the free memory and the control groups (how containers and Slurm ration it) leave.
fn available_resident() -> u64 {
    let Ok(mut system) = System::new() else { return UNKNOWN };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let free = Some(system.available_memory()).filter(|&free| free > 0);
    let process = sysinfo::get_current_pid().ok().and_then(|id| {
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
        system.process(id)
    });
    // A group's cached files are given back on demand, so only what is resident counts as taken.
    let in_group = process
        .and_then(sysinfo::Process::cgroup_limits)
        .map(|group| group.total_memory.saturating_sub(group.rss));
    [free, in_group].into_iter().flatten().min().unwrap_or(UNKNOWN)
}

/// What the limits on address space leave for data, once the threads that may yet start have theirs.
fn available_addresses() -> u64 {
    let Some(remaining) = remaining_addresses() else { return UNKNOWN };
    let for_threads = (cores() as u64 * THREAD_ADDRESSES).min(remaining / THREADS_SHARE);
    (remaining - for_threads).saturating_sub(SPARE_ADDRESSES)
}

/// The address space that `ulimit -v` and `ulimit -d` leave, if either is set.
#[cfg(target_os = "linux")]
pub fn remaining_addresses() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    let remaining = |(resource, field): (Resource, &str)| {
        let limit = getrlimit(resource).current?;
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let kibibytes = status.lines().find_map(|line| {
            line.strip_prefix(field)?.split_whitespace().next()?.parse::<u64>().ok()
        });
        Some(limit.saturating_sub(1024 * kibibytes.unwrap_or(0)))
    };
    [(Resource::As, "VmSize:"), (Resource::Data, "VmData:")].into_iter().filter_map(remaining).min()
}

/// Other systems do not say how much of such a limit is used.
#[cfg(not(target_os = "linux"))]
pub fn remaining_addresses() -> Option<u64> {
    None
}

/// The number of cores that this process may use.
pub(super) fn cores() -> usize {
    // Asking the system reads several files.
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// As many of the `wanted` threads as fit in the address space that [`available`] keeps for them.
pub fn affordable_threads(wanted: usize) -> usize {
    let Some(remaining) = remaining_addresses() else { return wanted };
    let affordable = (remaining / THREADS_SHARE / THREAD_ADDRESSES) as usize;
    wanted.min(cores()).min(affordable).max(1)
}

/// The words of a caught `panic`, or an error of memory if they are faer's on failing to allocate.
pub fn words_of_panic(panic: &(dyn Any + Send)) -> Result<&str> {
    let words = panic.downcast_ref::<String>().map(String::as_str);
    match words.or(panic.downcast_ref().copied()).unwrap_or("no message") {
        words if words.contains("AllocError") || words.contains("OutOfMemory") => {
            Err(Error::new(ErrorKind::Memory, "the work needs more memory than is available"))
        }
        words => Ok(words),
    }
}

/// Refuses `what` if it needs more `bytes` than are [`available`].
pub fn require(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes < TINY {
        return Ok(());
    }
    let available = if bytes < SMALL { available_addresses() } else { available() };
    require_within(bytes, available, what)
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

/// Keeps a failed allocation from being printed as a panic, for a program that reports it as an error.
pub fn silence_allocation_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if words_of_panic(panic.payload()).is_ok() {
            print(panic);
        }
    }));
}
