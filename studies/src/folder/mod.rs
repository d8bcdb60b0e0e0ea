//! A run's folder: its manifest, the journal of a run under way, and the rows of a finished one.

mod continuation;
mod journal;
mod merge;
mod repetition;
mod rows;
mod source;
mod store;
mod theory;

pub(crate) use journal::StoredFit;
pub use repetition::Repetition;
pub(crate) use store::{Folder, Holdings};
