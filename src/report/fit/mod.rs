//! Reports a fit: as a summary, warnings, figures, `report.json` and the other result files.

mod curves;
mod figures;
mod files;
mod json;
mod report;
mod scores;
mod summary;
pub(super) mod traversal;
mod warnings;

#[cfg(feature = "cli")]
pub(crate) use files::OptionalFiles;
pub use report::FitReport;
