//! The resources of a fit: its seed, its threads and its memory.

mod cache;
mod execution;
#[doc(hidden)]
pub mod memory;
mod operation_count;
mod partition;

pub use execution::{Context, Notice, Progress};
#[doc(hidden)]
pub use operation_count::Tally;

pub(crate) use operation_count::Work;
pub(crate) use partition::{blocks, split};
