//! The simulation studies of latentkit.

mod files;

/// Shared with the `latentkit` crate. It is no part of the public interface, and may change.
#[doc(hidden)]
pub mod internal {
    pub use crate::files::{UNFINISHED, number_text, spreadsheet_text, write_whole};
}
