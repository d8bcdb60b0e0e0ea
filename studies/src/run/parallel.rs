//! Runs units on a pool of threads, and stores each as it finishes. A *unit* is one simulated data
//! set with its fits.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use super::delegation;
use super::options::RunOptions;
use super::replicate::UnitRunner;
use super::revise::OutdatedUnit;
use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::folder::Folder;
use crate::records::{FitRecord, Records};
use crate::revision::Revision;
use crate::spec::ResolvedStudy;

/// Estimators recurse little, but faer keeps scratch space on the stack.
const STACK_BYTES: usize = 16 << 20;

/// Where finished units go.
pub(super) struct Collector<'a> {
    /// The records so far. A pending unit may have some of its fits here already.
    pub records: &'a mut Records,
    /// The stored fits that lack metrics or estimands, until their units are taken up.
    pub outdated: Records,
    pub folder: Option<&'a mut Folder>,
    /// The design as the folder's manifest has it, with its paths redacted.
    pub stored_design: &'a Design,
}

impl Collector<'_> {
    /// Adds the `fits` of `unit` to the records, and to the folder's journal if there is a folder.
    fn store(&mut self, unit: Unit, fits: Vec<FitRecord>) -> Result<()> {
        if let Some(folder) = &mut self.folder {
            folder.append(self.stored_design, unit, &fits)?;
        }
        self.records.insert(unit, fits);
        Ok(())
    }
}

/// The state that the threads share under one lock.
struct Shared<'a> {
    collector: Collector<'a>,
    work_done: u64,
    /// The first error, which ends every thread.
    failure: Option<StudyError>,
}

/// Runs the `pending` units in order, until all are done, one gives an error, or the run is
/// cancelled. A cancelled run returns `Ok`, without the units that were under way. A `revision` says
/// what the collector's outdated fits lack.
pub(super) fn run_units(
    study: &ResolvedStudy,
    pending: &[Unit],
    revision: Option<&Revision>,
    threads: usize,
    options: &RunOptions,
    collector: Collector<'_>,
) -> Result<()> {
    let design = &study.design;
    let total_work = pending.iter().map(|&unit| design.cost(unit)).fold(0, u64::saturating_add);
    let next = AtomicUsize::new(0);
    let shared = Mutex::new(Shared { collector, work_done: 0, failure: None });
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let mut runner = UnitRunner::new(study, options.cancel.clone());
        while let Some(&unit) = pending.get(next.fetch_add(1, Ordering::Relaxed)) {
            let earlier = lock().collector.records.get(&unit).cloned().unwrap_or_default();
            let outdated = lock().collector.outdated.remove(&unit);
            let fit = |runner: &mut UnitRunner<'_>, earlier| match options.delegate.as_deref() {
                Some(delegate) => delegation::run_unit(delegate, runner, design, unit, earlier),
                None => runner.run(unit, earlier),
            };
            let fits = match revision.zip(outdated) {
                Some((revision, outdated)) => OutdatedUnit { study, revision, unit, outdated }
                    .revise(&mut runner, earlier, options.assume_unchanged, fit),
                None => fit(&mut runner, earlier),
            };
            let mut shared = lock();
            // Fits cut short by a cancellation look failed, and must not be stored as such.
            if shared.failure.is_some() || options.cancel.load(Ordering::Relaxed) {
                return;
            }
            if let Err(error) = fits.and_then(|fits| shared.collector.store(unit, fits)) {
                shared.failure = Some(error);
                return;
            }
            shared.work_done = shared.work_done.saturating_add(design.cost(unit));
            if let Some(progress) = &options.progress {
                progress(shared.work_done, total_work);
            }
        }
    };
    thread::scope(|scope| {
        for index in 0..threads.min(pending.len()) {
            let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            // If only later threads fail to start, the earlier ones finish the work.
            if let Err(error) = spawned
                && index == 0
            {
                let detail = format!("cannot start a thread: {error}");
                return Err(StudyError::new(StudyErrorKind::System, detail));
            }
        }
        Ok(())
    })?;
    let failure = lock().failure.take();
    failure.map_or(Ok(()), Err)
}
