//! The simulation studies of latentkit: data models, the runner, summaries and verdicts.
//!
//! Depend on the `latentkit` crate, which re-exports this one. Data flows one way:
//! study file → design → sample → fit → metric → rows → summary → verdict.

// The hidden modules serve the `latentkit` crate. They are no part of the public interface.
mod conclusion;
#[doc(hidden)]
pub mod design;
mod error;
mod evidence;

#[doc(hidden)]
pub mod figure_options;
#[doc(hidden)]
pub mod files;
mod folder;
#[doc(hidden)]
pub mod growth;
mod hash;
mod manifest;
mod metrics;
mod models;
mod outside;
mod plan;
mod records;
mod redaction;
mod registry;
mod results;
mod revision;
mod run;
mod seeds;
mod shard;
mod source_files;
mod spec;
mod study;
mod theory;
mod theory_record;

pub use conclusion::Conclusion;
pub use error::{StudyError, StudyErrorKind, StudyPlace};
#[doc(hidden)]
pub use evidence::{PartKind, PartState};
pub use folder::Repetition;
pub use metrics::{Goal, Metric, Scored};
#[doc(hidden)]
pub use metrics::{MetricInfo, MetricKind, NULL_ENCODER};
pub use models::{DataModel, Draw, Sample};
pub use plan::{Plan, Theory};
pub use records::Status;
#[doc(hidden)]
pub use records::family_of;
pub use registry::Registry;
pub use results::{Caveat, FamilyPerformance, Key, Performance, Results, Row, Summary, Verdict};
#[doc(hidden)]
pub use results::{CentredInterval, Difference, ProblemTally};
pub use run::RunOptions;
#[doc(hidden)]
pub use run::{Delegate, UnitServer};
pub use shard::Shard;
#[doc(hidden)]
pub use source_files::Provenance;
pub use spec::Overrides;
pub use study::Study;
