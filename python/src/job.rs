//! One call into the library: its progress, notices, cancellation and failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use latentkit::{Context, Error, Notice, StudyError, memory};
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;

pyo3::create_exception!(
    _native,
    Refusal,
    PyException,
    "The library's error: its kind and message."
);

/// The address space for the stacks of the threads that a call starts, and for their first allocations.
const THREAD_BYTES: f64 = 4e7;

/// The kind of an error by name, and its message.
pub(crate) struct Failure(String, String);

pub(crate) type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(format!("{:?}", error.kind()), error.to_string())
    }
}

impl From<StudyError> for Failure {
    fn from(error: StudyError) -> Self {
        Self(format!("{:?}", error.kind()), error.to_string())
    }
}

impl Failure {
    pub(crate) fn input(message: impl ToString) -> Self {
        Self("Input".to_owned(), message.to_string())
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(kind, message): Failure) -> Self {
        Refusal::new_err((kind, message))
    }
}

/// Runs `work` without the interpreter's lock. A panic becomes an ordinary exception.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Outcome<T> + Send,
) -> PyResult<T> {
    Ok(py.detach(|| {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let words = memory::panic_message(&*panic)?;
            Err(Failure("Panic".to_owned(), format!("latentkit broke down: {words}")))
        })
    })?)
}

#[derive(Default)]
struct Told {
    progress: (u64, u64),
    warnings: Vec<String>,
    notes: Vec<String>,
}

/// What the thread that waits for a call shares with it.
#[pyclass(frozen, module = "latentkit._native")]
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) cancelled: Arc<AtomicBool>,
    pub(crate) threads: usize,
    told: Arc<Mutex<Told>>,
}

impl Job {
    fn told(&self) -> MutexGuard<'_, Told> {
        self.told.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn advance(&self, done: u64, total: u64) {
        self.told().progress = (done, total);
    }

    pub(crate) fn context(&self) -> Context {
        let (observer, listener) = (self.clone(), self.clone());
        Context::default()
            .with_threads(self.threads)
            .with_cancellation(self.cancelled.clone())
            .with_progress(move |at| observer.advance(at.iteration as u64, at.limit as u64))
            .with_notices(move |notice| match notice {
                Notice::Warning(text) => listener.told().warnings.push(text.to_owned()),
                Notice::Note(text) => listener.told().notes.push(text.to_owned()),
                _ => {}
            })
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(threads: usize) -> PyResult<Self> {
        // A program may set a limit at any time.
        latentkit::cli::Allocator::adapt_to_limits();
        static SILENCED: Once = Once::new();
        SILENCED.call_once(memory::silence_allocation_panics);
        // The interpreter waits for ever for a thread that runs out of memory as it starts.
        if let Some(remaining) = memory::remaining_addresses() {
            memory::require_within(THREAD_BYTES, remaining, || "a thread to work on".to_owned())
                .map_err(|error| PyMemoryError::new_err(error.to_string()))?;
        }
        Ok(Self { cancelled: Arc::default(), threads, told: Arc::default() })
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn progress(&self) -> (u64, u64) {
        self.told().progress
    }

    fn warnings(&self) -> Vec<String> {
        self.told().warnings.clone()
    }

    fn notes(&self) -> Vec<String> {
        self.told().notes.clone()
    }
}
