//! From a user's tables to a model, and from a model to scores under the user's own names.

mod cells;
mod choice;
mod classes;
mod colouring;
#[cfg(feature = "cli")]
mod comparison;
mod counts;
mod facts;
mod frame;
mod frame_cells;
mod labels;
mod levels;
mod operations;
mod prepared;
mod scoring;
mod source;
mod triangle;

pub use cells::Cells;
pub use choice::{RankChoice, RankComparison, RankSearch};
pub use colouring::Colouring;
#[cfg(feature = "cli")]
pub(crate) use comparison::{between_latents, between_subspaces};
pub use counts::Counts;
pub use frame::Frame;
pub use prepared::Prepared;
pub use source::{Origin, Source};
