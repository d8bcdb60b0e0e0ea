//! The input of a fit, dense or sparse, with the column summaries that are cached beside it.

mod absent;
mod accepts;
mod classification;
mod dense;
mod domain;
mod input;
mod marginal_distribution;
mod sparse;
mod summaries;

pub use absent::Absent;
pub use accepts::Accepts;
pub use classification::{Classification, ColumnKind, TableKind};
pub use dense::SinglePrecision;
pub use domain::Domain;
#[doc(hidden)]
pub use input::CachedSummary;
pub use input::Data;
pub use sparse::Sparse;

pub(crate) use dense::DenseRef;
pub(crate) use input::require_cells;
pub(crate) use marginal_distribution::MAX_RATING_LEVELS;
pub(crate) use sparse::Block;
pub(crate) use summaries::{ColumnSummary, summarise};
