//! Runs a study's replicates in parallel, and keeps each as it finishes.

mod alignment;
mod estimands;
mod guard;
mod limits;
mod probe;
mod replay;
mod replicate;
mod trial;

pub(crate) use limits::{draw_memory, require_runnable};

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use latentkit_estimators::{Context, memory};

use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::PartState;
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::models::{Draw, Sample};
use crate::results::{Outcome, Outcomes, Results};
use crate::shard::Shard;
use crate::spec::Resolved;
use replay::Replayer;
use replicate::Replicator;

/// Estimators recurse little, but faer keeps scratch space on the stack.
const STACK_BYTES: usize = 16 << 20;

/// How to run a study. None of it changes a row.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Replicates run at once; 0 means one for each core.
    pub threads: usize,
    /// Where to keep the rows. A run that finds its own earlier rows there carries on from them.
    pub folder: Option<PathBuf>,
    /// Run only this part of the study.
    pub shard: Option<Shard>,
    /// Start the outside programs that the study file names.
    pub allow_commands: bool,
    /// Called with the work done and the work in all, in arbitrary units, as replicates finish.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// Set it to end the run early.
    pub cancel: Arc<AtomicBool>,
    /// The command line that repeats the run, for the manifest and the report.
    pub command: Vec<String>,
    /// Reuse the folder's rows where what made them cannot be verified. Rows that have certainly changed are still refused.
    pub assume_unchanged: bool,
    /// The values that the study's parts read, for a front that can hash them.
    #[doc(hidden)]
    pub states: Vec<PartState>,
}

impl RunOptions {
    /// The number of replicates to run at once.
    fn thread_count(&self) -> usize {
        memory::affordable_threads(Context::default().with_threads(self.threads).threads())
    }
}

pub(crate) fn run(study: &Resolved, source: &str, options: &RunOptions) -> Result<Results> {
    require_runnable(study, options.allow_commands)?;
    limits::require_memory(study, options.thread_count())?;
    let mut study = probe::probed(study, &options.cancel)?;
    let Some((target, most)) = study.target else {
        return run_design(&study, source, options, Outcomes::new());
    };

    // Every shard runs the whole pilot, so that all of them plan the same replicates.
    let pilot = run_design(
        &study,
        source,
        &RunOptions { folder: None, shard: None, ..options.clone() },
        Outcomes::new(),
    )?;
    for (cell, at) in study.design.cells.iter_mut().zip(0..) {
        let count = cell.replicate_count();
        let needed =
            (count as f64 * (pilot.largest_mcse(at) / target).powi(2) / 10.0).ceil() * 10.0;
        cell.replicates = vec![(0, (needed as usize).min(most).max(count))];
    }
    require_runnable(&study, options.allow_commands)?;
    run_design(&study, source, options, pilot.into_outcomes())
}

/// The data set that `draw` asks of the first cell.
pub(crate) fn simulate(study: &Resolved, draw: &Draw) -> Result<Sample> {
    let drawn = Replicator::new(study, Arc::default()).draw(study.parts[0].source(draw.n), draw)?;
    drawn.map(|(sample, _)| sample).map_err(|cause| {
        StudyError::new(
            StudyErrorKind::UnusablePart,
            format!("{}: {cause}", study.design.cells[0].label()),
        )
    })
}

/// Runs the units that neither the folder nor the `pilot` holds.
fn run_design(
    study: &Resolved,
    source: &str,
    options: &RunOptions,
    mut pilot: Outcomes,
) -> Result<Results> {
    let design = &study.design;
    let threads = options.thread_count();
    limits::require_memory(study, threads)?;
    let mut manifest = Manifest::new(design, source, options.shard, &options.command)?;
    manifest.states.clone_from(&options.states);
    let replayer = || Replayer::new(study, &options.cancel);
    if options.shard.is_some() {
        manifest.controls = replayer().controls(&manifest.units())?;
    }
    let open = |path: &PathBuf| {
        Folder::open(path, &manifest, &|stored| replayer().check(stored), options.assume_unchanged)
    };
    let (mut folder, earlier) = options.folder.as_ref().map(open).transpose()?.unzip();
    let (mut earlier, mut waiting) = (earlier.unwrap_or_default(), manifest.units());
    let (total, is_done) = (waiting.len(), |fits: &Vec<Outcome>| fits.iter().all(Outcome::is_done));
    waiting.retain(|unit| !earlier.get(unit).is_some_and(is_done));
    let resumed = total - waiting.len();
    waiting.retain(|unit| pilot.remove(unit).map(|fits| earlier.insert(*unit, fits)).is_none());
    // Every round of replicates costs the same, so the time left is known early; within a round the
    // large go first, so the threads finish together.
    waiting.sort_by_key(|&unit| (unit.replicate, std::cmp::Reverse(design.cost(unit))));

    let ledger = Mutex::new(Ledger {
        outcomes: earlier,
        folder: folder.as_mut(),
        stored_design: &manifest.study,
        work_done: 0,
        failure: None,
    });
    work_through(study, &waiting, threads, options, &ledger)?;
    let Ledger { outcomes, failure, .. } =
        ledger.into_inner().unwrap_or_else(PoisonError::into_inner);
    let finished = outcomes.values().filter(|fits| is_done(fits)).count();
    if finished < total || failure.is_some() {
        let error =
            failure.unwrap_or_else(|| StudyError::new(StudyErrorKind::Interrupted, "interrupted"));
        let advice =
            if folder.is_some() { "; the same command carries on from what is saved" } else { "" };
        return Err(
            error.followed_by(&format!(", with {finished} of {total} replicates done{advice}"))
        );
    }
    let results = Results::new(manifest, outcomes, resumed);
    folder.map(|folder| folder.finish(&results)).transpose()?;
    Ok(results)
}

/// What the threads report to.
struct Ledger<'a> {
    outcomes: Outcomes,
    folder: Option<&'a mut Folder>,
    /// The design as the folder's manifest has it.
    stored_design: &'a Design,
    work_done: u64,
    failure: Option<StudyError>,
}

fn work_through(
    study: &Resolved,
    waiting: &[Unit],
    threads: usize,
    options: &RunOptions,
    ledger: &Mutex<Ledger<'_>>,
) -> Result<()> {
    let design = &study.design;
    let total_work = waiting.iter().map(|&unit| design.cost(unit)).fold(0, u64::saturating_add);
    let next = AtomicUsize::new(0);
    let work = || {
        let mut replicator = Replicator::new(study, options.cancel.clone());
        while let Some(&unit) = waiting.get(next.fetch_add(1, Ordering::Relaxed)) {
            let earlier =
                ledger.lock().unwrap_or_else(PoisonError::into_inner).outcomes.get(&unit).cloned();
            let outcomes = replicator.run(unit, &earlier.unwrap_or_default());
            let mut ledger = ledger.lock().unwrap_or_else(PoisonError::into_inner);
            // Fits cut short by a cancellation look failed, and must not be kept as such.
            if ledger.failure.is_some() || options.cancel.load(Ordering::Relaxed) {
                return;
            }
            let stored_design = ledger.stored_design;
            let kept = outcomes.and_then(|outcomes| {
                ledger
                    .folder
                    .as_mut()
                    .map(|folder| folder.append(stored_design, unit, &outcomes))
                    .transpose()?;
                Ok(outcomes)
            });
            match kept {
                Ok(outcomes) => drop(ledger.outcomes.insert(unit, outcomes)),
                Err(error) => return ledger.failure = Some(error),
            }
            ledger.work_done = ledger.work_done.saturating_add(design.cost(unit));
            if let Some(progress) = &options.progress {
                progress(ledger.work_done, total_work);
            }
        }
    };
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        // Any threads that did start will finish the work.
        let mut started =
            (0..threads.min(waiting.len())).map(start).collect::<Vec<_>>().into_iter();
        match started.next() {
            Some(Err(error)) => Err(StudyError::new(
                StudyErrorKind::System,
                format!("cannot start a thread: {error}"),
            )),
            _ => Ok(()),
        }
    })
}
