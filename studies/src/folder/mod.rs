//! A run's folder: its manifest, the journal of a run under way, and the rows of a finished one.

mod continuation;
mod journal;
mod merge;
mod rows;
mod store;

pub(crate) use journal::StoredFit;
pub(crate) use store::{Folder, Holdings};
