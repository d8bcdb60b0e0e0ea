//! A cache of the work that the fits of one data set have in common, such as a covariance matrix.
//!
//! A study fits several estimators to each data set, one after another. Each is timed as if it ran alone, so the
//! cache also keeps a correction to the clock: a fit that reuses a result is charged the time that it took.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use faer::MatRef;

use crate::core::message::Result;

/// Where a matrix lies in memory, which identifies it for as long as it is borrowed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct MatrixId {
    address: usize,
    shape: (usize, usize),
    strides: (isize, isize),
}

impl MatrixId {
    fn new(matrix: &MatRef<'_, f64>) -> Self {
        Self {
            address: matrix.as_ptr().addr(),
            shape: matrix.shape(),
            strides: (matrix.row_stride(), matrix.col_stride()),
        }
    }
}

/// The inputs of a computation, and its name.
type Key = (Vec<MatrixId>, String);

/// The result of a computation, and the seconds that it takes from scratch.
#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    seconds: f64,
}

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    /// The computations that the current fit has been charged for.
    charged: HashSet<Key>,
    /// The total of the seconds that have been added to the clock.
    correction: f64,
}

/// The results of computations on some fixed matrices.
pub(super) struct Cache {
    matrices: Vec<MatrixId>,
    state: Mutex<State>,
}

impl Cache {
    pub fn new(matrices: &[MatRef<'_, f64>]) -> Self {
        Self { matrices: matrices.iter().map(MatrixId::new).collect(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a new `fit`, and returns the seconds that it would take with an empty cache.
    pub fn time_fit<T>(&self, fit: impl FnOnce() -> T) -> (T, f64) {
        self.state().charged.clear();
        self.time(fit)
    }

    /// Runs `work`, and returns its elapsed seconds plus the corrections that were made meanwhile.
    fn time<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        let correction_before = self.state().correction;
        let started = Instant::now();
        let result = work();
        let elapsed = started.elapsed().as_secs_f64();
        let correction = self.state().correction - correction_before;
        (result, (elapsed + correction).max(0.0))
    }

    /// Adds `seconds`, which may be negative, to the time of the current fit.
    pub fn correct_time(&self, seconds: f64) {
        self.state().correction += seconds;
    }

    /// Returns the result of an earlier call with the same `inputs` and `name`, or else that of `compute`.
    ///
    /// Nothing is cached for other matrices than the cache's own, since their addresses may be reused.
    ///
    /// The first time that a fit reuses a result, its clock is charged the seconds that the result
    /// took.
    pub fn get_or_compute<T: Any + Send + Sync>(
        &self,
        inputs: &[MatRef<'_, f64>],
        name: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let inputs: Vec<MatrixId> = inputs.iter().map(MatrixId::new).collect();
        if !inputs.iter().all(|input| self.matrices.contains(input)) {
            return compute().map(Arc::new);
        }
        let key = (inputs, name.to_owned());
        let earlier = self.state().entries.get(&key).cloned();
        if let Some(Entry { value, seconds }) = earlier
            && let Ok(value) = value.downcast()
        {
            let mut state = self.state();
            if state.charged.insert(key) {
                state.correction += seconds;
            }
            return Ok(value);
        }
        let (value, seconds) = self.time(compute);
        let value = Arc::new(value?);
        let mut state = self.state();
        state.charged.insert(key.clone());
        state.entries.insert(key, Entry { value: value.clone(), seconds });
        Ok(value)
    }
}
