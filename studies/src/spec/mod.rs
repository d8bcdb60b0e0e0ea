//! A study file, checked and resolved.

mod arms;
mod file;
mod locate;
mod resolve;
mod resolved;
mod select;
mod sweep;

pub(crate) use locate::StudyText;
pub use resolve::Overrides;
pub(crate) use resolve::resolve;
pub(crate) use resolved::{CommandSpec, Fitter, Resolved};
