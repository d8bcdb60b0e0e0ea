//! The steps from a user's tables to a fitted model and its results, shared by every front end.
//!
//! ```text
//! FitRequest  -> validate -> prepare -> fit -> rotate -> resample -> refit -> FitOutput
//! RankRequest -> validate -> prepare -> search                             -> RankOutput
//! ```
//!
//! A request holds a [`Source`], which names the tables. Preparing reads each into a [`Frame`] and
//! gives [`Prepared`] data. A [`Model`](crate::Model) records that preparation, and repeats it on new rows.

mod accessors;
mod cell_list;
mod classes;
mod colouring;
#[cfg(feature = "cli")]
mod comparison;
mod counts;
mod covariance_table;
mod data_checks;
mod error_bars;
mod fit_output;
mod fit_request;
mod fitting;
mod frame;
mod frame_values;
mod labels;
mod levels;
mod prepare;
mod prepared;
mod rank_request;
mod rank_search;
mod saving;
mod scoring;
mod source;
mod validation;

pub use cell_list::Cells;
pub use colouring::Colouring;
#[cfg(feature = "cli")]
pub(crate) use comparison::{compare_latents, compare_subspaces};
pub use counts::Counts;
pub use fit_output::FitOutput;
pub use fit_request::{FitRequest, PreparedFit};
pub use frame::Frame;
pub use prepared::Prepared;
pub use rank_request::{PreparedRankSearch, RankOutput, RankRequest};
pub use rank_search::{RankChoice, RankComparison, RankSearch};
pub use scoring::Quantity;
pub use source::{Origin, Source};
