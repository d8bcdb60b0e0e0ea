//! The resources of a fit: its seed, its threads and its memory.

mod execution;
#[doc(hidden)]
pub mod memory;
mod operation_count;

pub use execution::{Context, Notice, Progress};
#[doc(hidden)]
pub use operation_count::Tally;

pub(crate) use execution::{blocks, split};
pub(crate) use operation_count::Work;
