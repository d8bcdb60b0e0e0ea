//! The seed, threads, progress and cancellation of a fit.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use faer::MatRef;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::memory;
use super::operation_count::{Tally, Work};
use crate::core::message::{Error, ErrorKind, Result};

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Iterations done in the current start.
    pub iteration: usize,
    /// The most it may take.
    pub limit: usize,
}

/// Something that the user should hear of as it happens, such as a guess at how a file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// What was done.
    Note(&'a str),
    /// What may be wrong. Reports repeat it.
    Warning(&'a str),
}

type Listener = dyn Fn(Notice<'_>) + Send + Sync;

/// Where a matrix lies in memory, which identifies it for as long as it is borrowed.
type Identity = (usize, (usize, usize), (isize, isize));

fn identity(matrix: &MatRef<'_, f64>) -> Identity {
    (matrix.as_ptr().addr(), matrix.shape(), (matrix.row_stride(), matrix.col_stride()))
}

/// A piece of shared work: its inputs and its name.
type WorkKey = (Vec<Identity>, String);

/// The result of a piece of shared work, and the seconds that it takes from scratch.
#[derive(Clone)]
struct SharedResult {
    value: Arc<dyn Any + Send + Sync>,
    seconds: f64,
}

/// Work that the fits of one data set have in common. They run one after another.
struct Shared {
    matrices: Vec<Identity>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    results: HashMap<WorkKey, SharedResult>,
    /// The work that the fit under way has been charged for.
    charged: HashSet<WorkKey>,
    /// The seconds to add to that fit's elapsed time.
    correction: f64,
}

impl Shared {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Everything about a fit that is not statistics: seed, threads, progress and cancellation.
///
/// Results depend on the seed and never on the number of threads. The default is seed 0 on all cores.
#[derive(Clone, Default)]
pub struct Context {
    seed: u64,
    threads: usize,
    /// Started at the first job large enough to split, so that small fits start no thread.
    pool: Arc<OnceLock<Option<ThreadPool>>>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    listener: Option<Arc<Listener>>,
    cancelled: Option<Arc<AtomicBool>>,
    shared: Option<Arc<Shared>>,
    tally: Option<Arc<Tally>>,
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("seed", &self.seed)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

impl Context {
    /// Sets the seed of every random choice.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets the number of threads; 0 means all cores.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self.pool = Arc::default();
        self
    }

    /// Calls `observer` as the fit iterates, from any thread.
    #[must_use]
    pub fn with_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(observer));
        self
    }

    /// Calls `listener` with each notice. Without one, nothing is said.
    #[must_use]
    pub fn with_notices(self, listener: impl Fn(Notice<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Passes `notice` to the listener.
    pub fn tell(&self, notice: Notice<'_>) {
        self.listener.iter().for_each(|listener| listener(notice));
    }

    /// Ends the fit with [`ErrorKind::Cancelled`] soon after `flag` is set.
    #[must_use]
    pub fn with_cancellation(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancelled = Some(flag);
        self
    }

    /// Counts the work of fits in `tally`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_tally(self, tally: Arc<Tally>) -> Self {
        Self { tally: Some(tally), ..self }
    }

    /// Notes that `work` was done so many `times`.
    pub(crate) fn count(&self, work: Work, times: usize) {
        self.tally.iter().for_each(|tally| tally.add(work, times));
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The number of threads that work is shared among.
    pub fn threads(&self) -> usize {
        if self.threads == 0 { memory::cores() } else { self.threads }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    /// Reports progress, and fails if the fit was cancelled. Iterative estimators call it each iteration.
    pub fn checkpoint(&self, iteration: usize, limit: usize) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::new(ErrorKind::Cancelled, "the fit was cancelled"));
        }
        if let Some(observer) = &self.progress {
            observer(Progress { iteration, limit });
        }
        Ok(())
    }

    /// The portable random stream number `stream` of this seed. Give each start its own.
    pub fn rng(&self, stream: u64) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(stream);
        rng
    }

    /// Runs `job` on every item, in parallel, and returns the results in the items' order.
    ///
    /// The items must not depend on the number of threads, or the results will.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        self.map_if(true, items, job)
    }

    /// [`Context::map`], but on this thread alone unless the jobs are `large`.
    pub(crate) fn map_if<I: Send, T: Send>(
        &self,
        large: bool,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        let slots: Vec<Mutex<(Option<I>, Option<T>)>> =
            items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.for_each_index(large, slots.len(), &|index| {
            let mut slot = slots[index].lock().unwrap_or_else(PoisonError::into_inner);
            slot.1 = slot.0.take().map(&job);
        });
        slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
    }

    /// Not generic, so that rayon's machinery is compiled once and not for every caller.
    fn for_each_index(&self, large: bool, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let start_pool = || {
            let threads = memory::affordable_threads(self.threads());
            (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build().ok())?
        };
        match (large && count > 1 && self.threads != 1).then(|| self.pool.get_or_init(start_pool)) {
            Some(Some(pool)) => {
                pool.install(|| (0..count).into_par_iter().with_max_len(1).for_each(job))
            }
            _ => (0..count).for_each(job),
        }
    }

    /// Lets fits under this context share work on `matrices`, which must outlive it unchanged.
    #[doc(hidden)]
    pub fn sharing(mut self, matrices: &[MatRef<'_, f64>]) -> Self {
        self.shared = Some(Arc::new(Shared {
            matrices: matrices.iter().map(identity).collect(),
            ledger: Mutex::default(),
        }));
        self
    }

    /// Runs `fit`, and gives the seconds that it would take alone: shared work counts even if it was already done.
    #[doc(hidden)]
    pub fn timed<T>(&self, fit: impl FnOnce() -> T) -> (T, f64) {
        if let Some(shared) = &self.shared {
            shared.ledger().charged.clear();
        }
        self.measured(fit)
    }

    /// Runs `work`, and gives its elapsed seconds with the corrections that were made meanwhile.
    fn measured<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        let correction = || self.shared.as_ref().map_or(0.0, |shared| shared.ledger().correction);
        let correction_before = correction();
        let started = Instant::now();
        let result = work();
        let seconds = started.elapsed().as_secs_f64() + (correction() - correction_before);
        (result, seconds.max(0.0))
    }

    /// Counts the time `since` an outside estimator was called as the `seconds` that its fit really took.
    #[doc(hidden)]
    pub fn report_own_time(&self, since: Instant, seconds: f64) {
        if let Some(shared) = &self.shared {
            shared.ledger().correction += seconds - since.elapsed().as_secs_f64();
        }
    }

    /// The result of `compute`, or that of an earlier call with the same `inputs` and `key`.
    ///
    /// Other matrices than those being shared get no such help: an estimator may pass its context on
    /// to a fit of data that it has made.
    pub(crate) fn shared<T: Any + Send + Sync>(
        &self,
        inputs: &[MatRef<'_, f64>],
        key: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let inputs: Vec<Identity> = inputs.iter().map(identity).collect();
        let Some(shared) = self
            .shared
            .as_ref()
            .filter(|shared| inputs.iter().all(|input| shared.matrices.contains(input)))
        else {
            return compute().map(Arc::new);
        };
        let key = (inputs, key.to_owned());
        let earlier = shared.ledger().results.get(&key).cloned();
        if let Some(SharedResult { value, seconds }) = earlier
            && let Ok(value) = value.downcast()
        {
            let mut ledger = shared.ledger();
            if ledger.charged.insert(key) {
                ledger.correction += seconds;
            }
            return Ok(value);
        }
        let (value, seconds) = self.measured(compute);
        let value = Arc::new(value?);
        let mut ledger = shared.ledger();
        ledger.charged.insert(key.clone());
        ledger.results.insert(key, SharedResult { value: value.clone(), seconds });
        Ok(value)
    }
}

/// Work below this many arithmetic operations is not worth handing to another thread.
const LEAST_WORK: usize = 1 << 20;

/// Splits `0..length` into at most `most` equal parts for [`Context::map`], by the amount of work alone.
///
/// The count is a power of two, which shares out evenly over the usual numbers of cores.
pub(crate) fn split(length: usize, work_each: usize, most: usize) -> Vec<Range<usize>> {
    let wanted = (length.saturating_mul(work_each) / LEAST_WORK).min(most).min(length).max(1);
    let parts = 1 << wanted.ilog2();
    (0..parts).map(|part| part * length / parts..(part + 1) * length / parts).collect()
}

/// Cuts `range` into consecutive blocks of at most `size`.
pub(crate) fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..(start + size).min(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_shared_on_the_named_matrices_only() {
        let (named, other) = (faer::Mat::<f64>::ones(3, 2), faer::Mat::<f64>::ones(3, 2));
        let context = Context::default().sharing(&[named.as_ref()]);
        let ask = |input, key, answer: u8| *context.shared(&[input], key, || Ok(answer)).unwrap();
        assert_eq!(
            [ask(named.as_ref(), "a", 1), ask(named.as_ref(), "a", 2), ask(named.as_ref(), "b", 3)],
            [1, 1, 3]
        );
        assert_eq!(
            [
                ask(other.as_ref(), "a", 4),
                ask(other.as_ref(), "a", 5),
                ask(named.subrows(0, 2), "a", 6)
            ],
            [4, 5, 6]
        );
    }

    /// The work claims a thousand seconds, so the clock's own readings cannot decide the test.
    #[test]
    fn shared_work_is_charged_once_to_each_fit_that_needs_it() {
        let matrix = faer::Mat::<f64>::ones(3, 2);
        let context = Context::default().sharing(&[matrix.as_ref()]);
        let work = || {
            let compute = || {
                context.report_own_time(Instant::now(), 1000.0);
                Ok(())
            };
            context.shared(&[matrix.as_ref()], "inner", compute).map(drop)
        };
        let nested = || context.shared(&[matrix.as_ref()], "outer", work).map(drop);
        let thousands = [
            context.timed(work).1,
            context.timed(|| (work(), work())).1,
            context.timed(|| ()).1,
            context.timed(nested).1,
            context.timed(nested).1,
        ]
        .map(|seconds| (seconds / 1000.0).round());
        assert_eq!(thousands, [1.0, 1.0, 0.0, 1.0, 1.0]);
    }
}
