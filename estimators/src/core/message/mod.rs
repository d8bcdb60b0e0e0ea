//! Errors and warnings. Each has a kind, a place in the input, and remedies.

mod error;
mod place;
mod remedy;
mod warning;

pub use error::{Error, ErrorKind, Result};
pub use place::{Input, Labels, Place};
pub use remedy::{Remedy, Wording};
pub use warning::{Warning, WarningKind};
