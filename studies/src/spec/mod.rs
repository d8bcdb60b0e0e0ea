//! A study file, checked and resolved.

mod arms;
mod cells;
mod file;
mod locate;
mod resolve;
mod resolved;
mod resolver;
mod select;
mod sweep;

pub(crate) use locate::StudyText;
pub(crate) use resolve::resolve;
pub(crate) use resolved::{Part, Resolved, Source};
pub use resolver::Overrides;
