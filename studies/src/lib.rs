//! The simulation studies of latentkit: data models, the runner, summaries and verdicts.
//!
//! Depend on the `latentkit` crate, which re-exports this one. Data flows one way:
//! study file → design → sample → fit → metric → rows → summary → verdict.

mod design;
mod error;
mod files;
mod folder;
mod limits;
mod memory;
mod metrics;
mod models;
mod registry;
mod results;
mod run;
mod seeds;
mod spec;
mod study;

pub use error::{StudyError, StudyErrorKind};
pub use models::{DataModel, Draw, Sample};
pub use registry::Registry;
pub use results::{Conclusion, Key, Results, Row, Status, Summary, Verdict};
pub use run::{RunOptions, Shard};
pub use study::{Overrides, Study};

/// Shared with the `latentkit` crate. It is no part of the public interface, and may change.
#[doc(hidden)]
pub mod internal {
    pub use crate::design::{Arm, Cell, Design, Layout};
    pub use crate::files::{
        UNFINISHED, is_bad_path, number_text, spreadsheet_text, write_records, write_whole,
    };
    pub use crate::memory::{available_memory, bytes_text};
    pub use crate::metrics::Metric;
    pub use crate::results::{Difference, Trouble};
}
