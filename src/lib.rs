//! latentkit

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cli")]
mod figure;
#[cfg(feature = "cli")]
mod model_file;
#[cfg(feature = "cli")]
mod output;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod table;

pub use latentkit_estimators::*;
pub use latentkit_studies::{
    Conclusion, DataModel, Draw, Key, Overrides, Registry, Results, Row, RunOptions, Sample, Shard,
    Status, Study, StudyError, StudyErrorKind, Summary, Verdict,
};
