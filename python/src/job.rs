//! The progress, the notices and the cancellation of one call into the library.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use latentkit::{Context, Notice, memory};
use pyo3::prelude::*;

use crate::failure::Failure;
use crate::remedies::as_keywords;

/// The address space for the stacks of the threads that a call starts, and for their first allocations.
const THREAD_BYTES: f64 = 4e7;

/// What the library has reported so far.
#[derive(Default)]
struct Status {
    /// The steps that are done, and their total.
    progress: (u64, u64),
    warnings: Vec<String>,
    notes: Vec<String>,
}

/// The state that a call shares with the Python thread that waits for it.
#[pyclass(frozen, module = "latentkit._native")]
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) cancelled: Arc<AtomicBool>,
    pub(crate) threads: usize,
    status: Arc<Mutex<Status>>,
}

impl Job {
    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records that `done` of `total` steps are complete.
    pub(crate) fn advance(&self, done: u64, total: u64) {
        self.status().progress = (done, total);
    }

    /// A context that sends progress and notices to this job, stops when it is cancelled, and
    /// phrases the advice in messages with Python's keyword arguments.
    pub(crate) fn context(&self) -> Context {
        let observer = self.clone();
        let listener = self.clone();
        Context::default()
            .with_threads(self.threads)
            .with_cancellation(self.cancelled.clone())
            .with_wording(as_keywords)
            .with_progress(move |at| observer.advance(at.iteration as u64, at.limit as u64))
            .with_notices(move |notice| match notice {
                Notice::Warning(text) => listener.status().warnings.push(text.to_owned()),
                Notice::Note(text) => listener.status().notes.push(text.to_owned()),
                _ => {}
            })
    }
}

#[pymethods]
impl Job {
    /// Makes a job for this many `threads`, where 0 is all cores. It first adapts the allocator to
    /// the process's memory limits, and raises `MemoryError` if there is no address space for a
    /// thread.
    #[new]
    fn new(threads: usize) -> PyResult<Self> {
        // A program may limit its address space at any time.
        latentkit::cli::Allocator::adapt_to_limits();
        static SILENCED: Once = Once::new();
        SILENCED.call_once(memory::silence_allocation_panics);
        // The interpreter waits for ever for a thread that runs out of memory as it starts.
        if let Some(remaining) = memory::remaining_addresses() {
            memory::require_within(THREAD_BYTES, remaining, || "a thread to work on".to_owned())
                .map_err(Failure::from)?;
        }
        Ok(Self { cancelled: Arc::default(), threads, status: Arc::default() })
    }

    /// Asks the library to stop at its next checkpoint.
    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn progress(&self) -> (u64, u64) {
        self.status().progress
    }

    fn warnings(&self) -> Vec<String> {
        self.status().warnings.clone()
    }

    fn notes(&self) -> Vec<String> {
        self.status().notes.clone()
    }
}
