//! The options of a run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use latentkit_estimators::{Context, memory};

use super::delegation::Delegate;
use crate::evidence::PartState;
use crate::shard::Shard;
use crate::source_files::Provenance;

/// How to run a study. None of it changes a row.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The number of replicates that run at once; 0 means one for each core.
    pub threads: usize,
    /// Where to keep the rows. A run that finds its own earlier rows there carries on from them.
    pub folder: Option<PathBuf>,
    /// Run only this part of the study.
    pub shard: Option<Shard>,
    /// Start the outside programs that the study file names.
    pub allow_commands: bool,
    /// Called with the work done and the total work, in arbitrary units, as replicates finish.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// Setting this flag ends the run early.
    pub cancel: Arc<AtomicBool>,
    /// The command line that repeats the run, for the manifest and the report.
    pub command: Vec<String>,
    /// Reuse the folder's rows where what made them cannot be verified. Rows that have certainly changed are still refused.
    pub assume_unchanged: bool,
    /// The values that the study's parts read, from a front end that can hash them.
    #[doc(hidden)]
    pub states: Vec<PartState>,
    /// The code of a front end's own parts, for the folder and the report.
    #[doc(hidden)]
    pub provenance: Option<Provenance>,
    /// Other processes that can run replicates, from a front end whose parts run one at a time.
    #[doc(hidden)]
    pub delegate: Option<Arc<dyn Delegate>>,
}

impl RunOptions {
    /// The number of replicates to run at once, within the limits on memory.
    pub(super) fn thread_count(&self) -> usize {
        memory::affordable_threads(Context::default().with_threads(self.threads).threads())
    }
}
