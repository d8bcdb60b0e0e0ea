//! Runs a study's replicates in parallel, and keeps each as it finishes.

mod command;
mod replicate;
mod worker;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use latentkit_estimators::Context;

use crate::design::{Design, MOST_ROWS, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::memory::{available_memory, bytes_text};
use crate::results::{Outcomes, Results};
use crate::shard::Shard;
use crate::spec::{Fitter, Resolved};
use replicate::Replicator;

/// Copies of its data set that a fit may need.
const WORKING_COPIES: f64 = 3.0;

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
    require_memory(largest_at_once(&study.design, threads))?;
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
            "the estimator `{}` runs the program {:?}; if you trust this study file, add --allow-commands",
            arm.id, arm.command
        )));
    }
    Ok(())
}

/// The shapes of the largest data sets that `threads` could hold together.
fn largest_at_once(design: &Design, threads: usize) -> Vec<(usize, usize)> {
    let mut kinds: Vec<_> = design
        .cells
        .iter()
        .flat_map(|cell| cell.sizes.iter().map(|&n| ((n, cell.columns), cell.replicate_count())))
        .collect();
    kinds.sort_by_key(|&((n, columns), _)| std::cmp::Reverse(n.saturating_mul(columns)));
    kinds
        .into_iter()
        .flat_map(|(shape, count)| std::iter::repeat_n(shape, count))
        .take(threads)
        .collect()
}

/// Refuses data sets of these `shapes`, the largest first, if they cannot be worked on at once.
pub(crate) fn require_memory(shapes: Vec<(usize, usize)>) -> Result<()> {
    let needed = 8.0
        * WORKING_COPIES
        * shapes.iter().map(|&(n, columns)| n as f64 * columns as f64).sum::<f64>();
    // Small needs are not worth asking the system about.
    let available = if needed < 1e8 {
        f64::INFINITY
    } else {
        available_memory().map_or(1e13, |bytes| bytes as f64)
    };
    match shapes.first() {
        Some((n, columns)) if needed > available => Err(StudyError::input(format!(
            "{} data set(s) of up to {n} × {columns} at once need about {}, and {} is available; use smaller sizes or fewer threads",
            shapes.len(),
            bytes_text(needed),
            bytes_text(available)
        ))),
        _ => Ok(()),
    }
}
