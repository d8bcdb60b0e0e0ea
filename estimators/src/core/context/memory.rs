//! The one guard that refuses work which cannot fit in memory, before it starts.
//!
//! Each limit is measured in its own terms. Free memory and control groups limit the resident pages.
//! `ulimit -v` and `ulimit -d` limit the address space, which counts whether or not it is touched.

use std::any::Any;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::core::message::{Error, ErrorKind, Result};
use crate::words::significant;

/// Needs below this are not worth comparing with the free memory, which takes several files to read.
const MIN_BYTES_FOR_FULL_CHECK: f64 = 5e7;

/// Needs below this are covered by [`RESERVED_ADDRESS_SPACE`].
const MIN_BYTES_FOR_ANY_CHECK: f64 = 1e6;

/// Where the system reports no limit, a terabyte is assumed.
const ASSUMED_LIMIT: u64 = 1 << 40;

/// The address space that is kept for allocations that do not grow with the input.
const RESERVED_ADDRESS_SPACE: u64 = 32 << 20;

/// The address space of one thread: a stack of up to 16 MiB, and the 64 MiB heap that glibc maps for it.
const ADDRESS_SPACE_PER_THREAD: u64 = 80 << 20;

/// Threads may take at most one part in this many of the remaining address space.
const THREAD_BUDGET_DIVISOR: u64 = 4;

/// The bytes that this process can still take: the least that any of its limits leaves.
pub fn available() -> u64 {
    available_resident().min(available_address_space())
}

/// The bytes of physical memory that are left: the free memory, or what the process's control group
/// still allows if that is less. Containers and Slurm set such limits.
fn available_resident() -> u64 {
    let Ok(mut system) = System::new() else { return ASSUMED_LIMIT };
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
    [free, in_group].into_iter().flatten().min().unwrap_or(ASSUMED_LIMIT)
}

/// The bytes of address space left for data, after setting aside those of the threads that may yet start.
fn available_address_space() -> u64 {
    let Some(remaining) = remaining_addresses() else { return ASSUMED_LIMIT };
    let for_threads =
        (cores() as u64 * ADDRESS_SPACE_PER_THREAD).min(remaining / THREAD_BUDGET_DIVISOR);
    (remaining - for_threads).saturating_sub(RESERVED_ADDRESS_SPACE)
}

/// The address space that `ulimit -v` and `ulimit -d` leave, if either is set.
#[cfg(target_os = "linux")]
pub fn remaining_addresses() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    let remaining = |resource: Resource, status_field: &str| {
        let limit = getrlimit(resource).current?;
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let used_kibibytes = status.lines().find_map(|line| {
            line.strip_prefix(status_field)?.split_whitespace().next()?.parse::<u64>().ok()
        });
        Some(limit.saturating_sub(1024 * used_kibibytes.unwrap_or(0)))
    };
    [remaining(Resource::As, "VmSize:"), remaining(Resource::Data, "VmData:")]
        .into_iter()
        .flatten()
        .min()
}

/// Returns `None`, since systems other than Linux do not report how much of an address-space limit
/// is used.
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

/// The number of threads to start. It is `wanted` if the address space is unlimited. Otherwise it
/// is also capped by the cores and by the address space that [`available`] keeps for threads, and
/// is at least 1.
pub fn affordable_threads(wanted: usize) -> usize {
    let Some(remaining) = remaining_addresses() else { return wanted };
    let affordable = (remaining / THREAD_BUDGET_DIVISOR / ADDRESS_SPACE_PER_THREAD) as usize;
    wanted.min(cores()).min(affordable).max(1)
}

/// The message of a caught `panic`, or a memory error if it is faer's panic on a failed allocation.
pub fn panic_message(panic: &(dyn Any + Send)) -> Result<&str> {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(panic.downcast_ref().copied()).unwrap_or("no message");
    if message.contains("AllocError") || message.contains("OutOfMemory") {
        return Err(Error::new(ErrorKind::Memory, "the work needs more memory than is available"));
    }
    Ok(message)
}

/// Returns an error if more `bytes` are needed than are [`available`]. `what` names the work in its
/// message. Needs below 1 MB are not checked, and those below 50 MB only against the address space.
pub fn require(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes < MIN_BYTES_FOR_ANY_CHECK {
        return Ok(());
    }
    let available =
        if bytes < MIN_BYTES_FOR_FULL_CHECK { available_address_space() } else { available() };
    require_within(bytes, available, what)
}

/// Works as [`require`], with the `available` bytes given.
pub fn require_within(bytes: f64, available: u64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes <= available as f64 {
        return Ok(());
    }
    let needed = bytes_text(bytes);
    let available = bytes_text(available as f64);
    Err(Error::new(
        ErrorKind::Memory,
        format!("{} needs about {needed} of memory, and {available} is available", what()),
    ))
}

/// Formats a number of bytes with its unit, such as `1.5 GB`.
pub fn bytes_text(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1e3, "kB"));
    format!("{} {unit}", significant(bytes / size, 2))
}

/// Keeps a failed allocation from being printed as a panic, for a program that reports it as an error.
pub fn silence_allocation_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic_message(panic.payload()).is_ok() {
            print(panic);
        }
    }));
}
