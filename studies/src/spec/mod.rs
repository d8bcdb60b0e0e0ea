//! A study file, checked and resolved.

mod arms;
mod cells;
mod file;
mod locate;
mod overrides;
mod resolve;
mod resolved;
mod resolver;
mod select;
mod sweep;

pub(crate) use locate::StudyText;
pub use overrides::Overrides;
pub(crate) use resolve::resolve;
pub(crate) use resolved::{Part, Resolved, Source};
