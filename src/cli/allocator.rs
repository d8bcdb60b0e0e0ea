//! The allocator of the command and of the Python package.
//!
//! A study takes and frees a large matrix in every replicate. The system allocator pays the kernel for
//! each of its pages anew, which was a quarter of a study's time. mimalloc keeps them.
//!
//! An arena is a range of address space that mimalloc reserves in advance, and serves blocks from.
//! The memory guard is the check in [`memory`] that refuses work which is estimated not to fit.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_long;
use std::io::Write;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use latentkit_estimators::memory;
use mimalloc::{MiMalloc, sys};

/// How mimalloc reserves address space.
struct ArenaOptions {
    /// The size of each arena, in KiB.
    size: c_long,
    /// The largest block that is placed in an arena, in KiB.
    largest_block: c_long,
}

/// mimalloc's own defaults, which keep freed matrices for the next replicate.
const LARGE_ARENAS: ArenaOptions = ArenaOptions { size: 1 << 20, largest_block: 2 << 20 };

/// Small arenas, with which a large block is mapped alone and unmapped when it is freed.
///
/// A large arena would count against a limit on address space without being of use to a larger block
/// or to NumPy, so that the memory guard could not tell what is left.
const SMALL_ARENAS: ArenaOptions = ArenaOptions { size: 32 << 10, largest_block: 4 << 10 };

impl ArenaOptions {
    /// Makes these the options of every arena that is reserved from here on.
    fn apply(&self) {
        mimalloc::option_set(sys::mi_option_arena_reserve, self.size);
        mimalloc::option_set(sys::mi_option_arena_max_object_size, self.largest_block);
    }
}

/// The first allocation comes before `main`, and makes the first arena.
static FIRST_USE: Once = Once::new();

/// Whether this process is the command, which a failed allocation may end. A Python interpreter must live on.
static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// mimalloc, except that the command ends with an error where an allocation fails, and not with an abort.
///
/// The memory guard works from estimates, and other processes can take memory after it has passed.
pub struct Allocator;

impl Allocator {
    /// Uses small arenas if the address space is limited, and otherwise large ones.
    pub fn adapt_to_limits() {
        if memory::remaining_addresses().is_some() { SMALL_ARENAS } else { LARGE_ARENAS }.apply();
    }

    /// Declares that this process only runs the command line, so that a failed allocation ends it
    /// with an error message. It also calls [`adapt_to_limits`](Self::adapt_to_limits).
    pub fn serve_command() {
        IS_COMMAND.store(true, Ordering::Relaxed);
        Self::adapt_to_limits();
    }
}

/// Returns the block that `allocate` gives. If that is null and the process is the command, it
/// prints an error and exits with status 2. The first call also selects small arenas.
#[inline]
fn exit_on_failure(allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    FIRST_USE.call_once(|| SMALL_ARENAS.apply());
    let block = allocate();
    if block.is_null() && IS_COMMAND.load(Ordering::Relaxed) {
        // Neither call allocates. Files are written atomically, so none is left incomplete.
        drop(std::io::stderr().write_all(b"error: the work needs more memory than is available\n"));
        signal_hook::low_level::exit(2);
    }
    block
}

#[allow(
    unsafe_code,
    reason = "Rust aborts on a failed allocation, and only the allocator itself can see one first"
)]
// SAFETY: every method passes its arguments to mimalloc's unchanged and returns its result, or exits without unwinding.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        exit_on_failure(|| unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        exit_on_failure(|| unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        exit_on_failure(|| unsafe { MiMalloc.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
