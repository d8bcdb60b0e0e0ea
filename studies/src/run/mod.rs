//! Runs a study's replicates in parallel, and keeps each as it finishes.

mod command;
mod replicate;
mod worker;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use latentkit_estimators::{Context, Size, memory};

use crate::design::{Design, MOST_ROWS, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::results::{Outcomes, Results};
use crate::shard::Shard;
use crate::spec::{Fitter, Resolved};
use replicate::Replicator;

/// Copies of its data set that a replicate holds beside its fits.
const WORKING_COPIES: f64 = 2.0;

/// The bytes that a replicate, a fit and a row each take until the run is written.
const KEPT: [f64; 3] = [160.0, 80.0, 32.0];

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
}

pub(crate) fn run(study: &Resolved, source: &str, options: &RunOptions) -> Result<Results> {
    let threads = Context::default().with_threads(options.threads).threads();
    require_runnable(&study.design, options.allow_commands)?;
    require_memory(study, threads)?;
    let manifest =
        Manifest::new(with_limits(study), source, options.shard, options.command.clone());
    let (mut folder, earlier) = match &options.folder {
        Some(path) => {
            Folder::open(path, &manifest).map(|(folder, earlier)| (Some(folder), earlier))?
        }
        None => (None, Outcomes::new()),
    };

    let design = &study.design;
    let mut waiting: Vec<Unit> =
        manifest.units().into_iter().filter(|unit| !earlier.contains_key(unit)).collect();
    // Every round of replicates costs the same, so the time left is known early; within a round the
    // large go first, so the threads finish together.
    waiting.sort_by_key(|&unit| (unit.replicate, std::cmp::Reverse(design.cost(unit))));
    let resumed = earlier.len();
    let ledger = Mutex::new(Ledger {
        outcomes: earlier,
        folder: folder.as_mut(),
        work_done: 0,
        failure: None,
    });
    work_through(study, &waiting, threads, options, &ledger)?;

    let Ledger { outcomes, failure, .. } =
        ledger.into_inner().unwrap_or_else(PoisonError::into_inner);
    let (finished, total) = (outcomes.len(), resumed + waiting.len());
    if finished < total || failure.is_some() {
        let (kind, cause) = failure
            .map_or((StudyErrorKind::Interrupted, "interrupted".to_owned()), |error| {
                (error.kind(), error.to_string())
            });
        let advice =
            if folder.is_some() { "; the same command carries on from what is saved" } else { "" };
        return Err(StudyError::new(
            kind,
            format!("{cause}, with {finished} of {total} replicates done{advice}"),
        ));
    }
    let results = Results::new(manifest, outcomes, resumed);
    folder.map(|folder| folder.finish(&results)).transpose()?;
    Ok(results)
}

/// What the threads report to.
struct Ledger<'a> {
    outcomes: Outcomes,
    folder: Option<&'a mut Folder>,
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
            let outcomes = replicator.run(unit);
            let mut ledger = ledger.lock().unwrap_or_else(PoisonError::into_inner);
            // Fits cut short by a cancellation look failed, and must not be kept as such.
            if ledger.failure.is_some() || options.cancel.load(Ordering::Relaxed) {
                return;
            }
            let kept = outcomes.and_then(|outcomes| {
                ledger
                    .folder
                    .as_mut()
                    .map(|folder| folder.append(design, unit, &outcomes))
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

/// The design, with the population limits that the data models can give.
fn with_limits(study: &Resolved) -> Design {
    let mut design = study.design.clone();
    for (cell, parts) in design
        .cells
        .iter_mut()
        .zip(&study.parts)
        .filter(|(cell, parts)| cell.rank == parts.model.rank())
    {
        for (arm, fitter) in cell.estimators.iter_mut().zip(&parts.fitters) {
            if let Fitter::Linked(estimator) = fitter {
                arm.limit = replicate::guarded(|| Ok(parts.model.limit(estimator.as_ref())))
                    .ok()
                    .flatten()
                    .filter(|limit| limit.is_finite());
            }
        }
    }
    design
}

pub(crate) fn require_runnable(design: &Design, allow_commands: bool) -> Result<()> {
    let (fits, rows) = (design.fits(), design.fits() * design.metrics.len() as f64);
    if rows > MOST_ROWS {
        return Err(StudyError::input(format!(
            "the study has {fits} fits and {rows} rows, and at most {MOST_ROWS} rows are allowed; lower the replicates or the sweep"
        )));
    }
    let mut arms = design.cells.iter().flat_map(|cell| &cell.estimators).chain(&design.reference);
    if let Some(arm) = arms.find(|arm| !arm.command.is_empty() && !allow_commands) {
        return Err(StudyError::input(format!(
            "the estimator `{}` runs the program `{}`; if you trust this study file, add --allow-commands",
            arm.id,
            arm.command.join(" ")
        )));
    }
    Ok(())
}

/// Refuses a study whose rows, with the largest replicates that `threads` could hold together, do not fit in memory.
fn require_memory(study: &Resolved, threads: usize) -> Result<()> {
    let design = &study.design;
    let mut kinds = Vec::new();
    for (cell, parts) in design.cells.iter().zip(&study.parts) {
        for &n in &cell.sizes {
            let mut size = Size::default();
            (size.rows, size.columns, size.rank, size.threads) = (n, cell.columns, cell.rank, 1);
            let fits = cell
                .estimators
                .iter()
                .zip(&parts.fitters)
                .filter(|(arm, _)| arm.max_n.is_none_or(|most| n <= most));
            let largest_fit = fits
                .map(|(_, fitter)| {
                    if let Fitter::Linked(estimator) = fitter {
                        estimator.memory(size)
                    } else {
                        0.0
                    }
                })
                .fold(0.0, f64::max);
            kinds.push((
                8.0 * WORKING_COPIES * n as f64 * cell.columns as f64 + largest_fit,
                cell.replicate_count(),
                (n, cell.columns),
            ));
        }
    }
    kinds.sort_by(|a, b| b.0.total_cmp(&a.0));
    let at_once: Vec<f64> =
        kinds.iter().flat_map(|kind| std::iter::repeat_n(kind.0, kind.1)).take(threads).collect();
    let (working, units) =
        (at_once.iter().sum::<f64>(), kinds.iter().map(|kind| kind.1 as f64).sum::<f64>());
    let kept = KEPT[0] * units + design.fits() * (KEPT[1] + KEPT[2] * design.metrics.len() as f64);
    let (what, remedy) = match kinds.first() {
        Some((.., (n, d))) if working > kept => (
            format!("fitting {} data set(s) of up to {n} × {d} at once", at_once.len()),
            "smaller sizes or fewer threads",
        ),
        _ => (format!("keeping the rows of {} fits", design.fits()), "fewer replicates"),
    };
    memory::require(working + kept, || what)
        .map_err(|error| StudyError::input(format!("{error}; use {remedy}")))
}
