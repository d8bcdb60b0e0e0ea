//! What errors and warnings are made of: a kind, a place and remedies.

mod error;
mod place;
mod remedy;

pub use error::{Error, ErrorKind, Result};
pub use place::{Input, Labels, Place};
pub use remedy::{Remedy, Wording};

pub(super) use place::Numbered;
