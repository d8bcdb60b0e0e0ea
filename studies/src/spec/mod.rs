//! Reads a study file, checks it against the registry, and resolves it into a design.

mod arms;
mod cells;
mod file;
mod filter;
mod locate;
mod metrics;
mod named_files;
mod overrides;
mod resolve;
mod resolved;
mod resolver;
mod stored;
mod sweep;
mod validate;

pub(crate) use locate::StudyText;
pub use overrides::Overrides;
pub(crate) use resolve::resolve;
pub(crate) use resolved::{CellParts, DataSource, FIT_RANK, Part, ResolvedStudy};
pub(crate) use stored::StoredRun;
