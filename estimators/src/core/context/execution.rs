//! The seed, threads, progress and cancellation of a fit.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use faer::MatRef;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::cache::Cache;
use super::memory;
use super::operation_count::{Tally, Work};
use crate::core::message::{Error, ErrorKind, Remedy, Result};

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The number of iterations done in the current start.
    pub iteration: usize,
    /// The iteration limit.
    pub limit: usize,
}

/// Something that the user should hear of as it happens, such as a guess at how a file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// A statement of what was done.
    Note(&'a str),
    /// Something that may be wrong. Reports repeat it.
    Warning(&'a str),
}

/// Formats a [`Remedy`], which is a suggested fix, in the syntax of a front end. It returns `None` if
/// that front end does not offer the fix.
type WordingFn = fn(&Remedy) -> Option<String>;

type Listener = dyn Fn(Notice<'_>) + Send + Sync;

/// Everything about a fit that is not statistics: seed, threads, progress and cancellation.
///
/// Results depend on the seed and never on the number of threads. The default is seed 0 on all cores.
#[derive(Clone, Default)]
pub struct Context {
    seed: u64,
    threads: usize,
    /// The pool is started at the first job large enough to split, so that small fits start no thread.
    pool: Arc<OnceLock<Option<ThreadPool>>>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    listener: Option<Arc<Listener>>,
    wording: Option<WordingFn>,
    cancelled: Option<Arc<AtomicBool>>,
    cache: Option<Arc<Cache>>,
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

    /// Calls `listener` with each notice. A context that has no listener discards its notices.
    #[must_use]
    pub fn with_notices(self, listener: impl Fn(Notice<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Sets the function that formats each suggested fix ([`Remedy`]) in notices and reports for a
    /// front end, for example as a command-line flag or a Python argument. The function returns
    /// `None` for a fix that the front end does not offer.
    #[must_use]
    pub fn with_wording(self, wording: WordingFn) -> Self {
        Self { wording: Some(wording), ..self }
    }

    /// Returns the function that formats a suggested fix for the front end. The default is
    /// [`Remedy::neutral`].
    pub fn wording(&self) -> WordingFn {
        self.wording.unwrap_or(Remedy::neutral)
    }

    /// Passes `notice` to the listener.
    pub fn notify(&self, notice: Notice<'_>) {
        if let Some(listener) = &self.listener {
            listener(notice);
        }
    }

    /// Ends the fit with [`ErrorKind::Cancelled`] soon after `flag` is set.
    #[must_use]
    pub fn with_cancellation(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancelled = Some(flag);
        self
    }

    /// Counts the arithmetic operations of fits in `tally`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_tally(self, tally: Arc<Tally>) -> Self {
        Self { tally: Some(tally), ..self }
    }

    /// Adds the operations in `work`, repeated this many `times`, to the tally if there is one.
    pub(crate) fn count(&self, work: Work, times: usize) {
        if let Some(tally) = &self.tally {
            tally.add(work, times);
        }
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The number of threads requested, or of cores if that is 0. Fewer run if address space is short.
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

    /// Works as [`Context::map`] if the jobs are `large`, and otherwise runs them on this thread.
    pub(crate) fn map_if<I: Send, T: Send>(
        &self,
        large: bool,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        // Each slot holds an item until its job has run, and then the result.
        let slots: Vec<Mutex<(Option<I>, Option<T>)>> =
            items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.for_each_index(large, slots.len(), &|index| {
            let mut slot = slots[index].lock().unwrap_or_else(PoisonError::into_inner);
            slot.1 = slot.0.take().map(&job);
        });
        slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
    }

    /// Runs `job` on each of `0..count`, on the thread pool if the jobs are `large` and there is a
    /// pool, and otherwise on this thread. It is not generic, so that rayon's machinery is compiled
    /// only once.
    fn for_each_index(&self, large: bool, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let wants_threads = large && count > 1 && self.threads != 1;
        if wants_threads && let Some(pool) = self.pool.get_or_init(|| self.start_pool()) {
            pool.install(|| (0..count).into_par_iter().with_max_len(1).for_each(job));
        } else {
            (0..count).for_each(job);
        }
    }

    /// Starts the thread pool, unless there is address space for only one thread or the system refuses.
    fn start_pool(&self) -> Option<ThreadPool> {
        let threads = memory::affordable_threads(self.threads());
        if threads <= 1 {
            return None;
        }
        ThreadPoolBuilder::new().num_threads(threads).build().ok()
    }

    /// Gives this context a new cache, through which its fits reuse each other's results on
    /// `matrices`. Those are identified by their addresses, so they must outlive the context
    /// unchanged.
    #[doc(hidden)]
    pub fn with_cache_for(self, matrices: &[MatRef<'_, f64>]) -> Self {
        Self { cache: Some(Arc::new(Cache::new(matrices))), ..self }
    }

    /// Runs `fit`, and returns its result and its seconds. A cached result that it reuses adds the
    /// time that it first took, so that the fit is timed as if it ran alone.
    #[doc(hidden)]
    pub fn timed<T>(&self, fit: impl FnOnce() -> T) -> (T, f64) {
        match &self.cache {
            Some(cache) => cache.time_fit(fit),
            None => Cache::new(&[]).time_fit(fit),
        }
    }

    /// Makes [`timed`](Self::timed) count the time `since` an external estimator was called as the
    /// `seconds` that the estimator itself measured. It does nothing if the context has no cache.
    #[doc(hidden)]
    pub fn replace_elapsed_time(&self, since: Instant, seconds: f64) {
        if let Some(cache) = &self.cache {
            cache.correct_time(seconds - since.elapsed().as_secs_f64());
        }
    }

    /// Returns the result of `compute`, or the cached result of an earlier call with the same
    /// `name` and `inputs`. Results are cached only if all `inputs` were given to
    /// [`with_cache_for`](Self::with_cache_for).
    pub(crate) fn cached<T: Any + Send + Sync>(
        &self,
        inputs: &[MatRef<'_, f64>],
        name: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        match &self.cache {
            Some(cache) => cache.get_or_compute(inputs, name, compute),
            None => compute().map(Arc::new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_shared_on_the_named_matrices_only() {
        let named = faer::Mat::<f64>::ones(3, 2);
        let other = named.clone();
        let context = Context::default().with_cache_for(&[named.as_ref()]);
        let ask = |input, key, answer: u8| *context.cached(&[input], key, || Ok(answer)).unwrap();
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
        let context = Context::default().with_cache_for(&[matrix.as_ref()]);
        let work = || {
            let compute = || {
                context.replace_elapsed_time(Instant::now(), 1000.0);
                Ok(())
            };
            context.cached(&[matrix.as_ref()], "inner", compute).map(drop)
        };
        let nested = || context.cached(&[matrix.as_ref()], "outer", work).map(drop);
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
