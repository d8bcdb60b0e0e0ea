//! Hands units to other processes, for a front end whose own estimators cannot run on several
//! threads. A *unit* is one simulated data set with its fits.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::probe::probe;
use super::replicate::UnitRunner;
use crate::design::{Design, Unit};
use crate::error::Result;
use crate::folder::StoredFit;
use crate::records::{FitRecord, Status};
use crate::spec::ResolvedStudy;

/// Passes tasks to processes that each hold a [`UnitServer`] for the same study. A task and its
/// answer are JSON.
pub trait Delegate: Send + Sync {
    /// Waits for a server's answer to `task`. `None` asks the caller to run it itself.
    fn run(&self, task: &str) -> Option<String>;

    /// Takes the `answer` that the caller found itself, or `None` if an error ended the task.
    fn ran_locally(&self, task: &str, answer: Option<&str>);
}

/// A unit, with any of its fits that were made earlier.
#[derive(Serialize, Deserialize)]
struct Task {
    unit: Unit,
    earlier: Vec<StoredFit>,
}

/// Runs the units of a study for another process.
pub struct UnitServer {
    study: ResolvedStudy,
}

impl UnitServer {
    pub(crate) fn new(study: &ResolvedStudy) -> Result<Self> {
        Ok(Self { study: probe(study, &Arc::default())? })
    }

    /// The answer to `task`. After an error it is `None`, and the process that asked meets the error
    /// itself when it runs the unit.
    pub fn answer(&self, task: &str) -> Option<String> {
        let Task { unit, earlier } = serde_json::from_str(task).ok()?;
        let mut runner = UnitRunner::new(&self.study, Arc::default());
        let fits = runner.run(unit, into_records(earlier)).ok()?;
        Some(to_json(&to_stored(&self.study.design, unit, &fits)))
    }
}

/// Returns the fits of `unit`, from the `delegate` if it gives them, and otherwise from `runner`.
///
/// A unit with a failed fit is run again here, where the traceback is complete and where the
/// failure cannot be due to the other process.
pub(super) fn run_unit(
    delegate: &dyn Delegate,
    runner: &mut UnitRunner<'_>,
    design: &Design,
    unit: Unit,
    earlier: Vec<FitRecord>,
) -> Result<Vec<FitRecord>> {
    let task = to_json(&Task { unit, earlier: to_stored(design, unit, &earlier) });
    let has_failed = |fit: &FitRecord| fit.problem_status() == Some(Status::Failed);
    let delegated = delegate
        .run(&task)
        .and_then(|answer| serde_json::from_str(&answer).ok())
        .map(into_records)
        .filter(|fits| !fits.iter().any(has_failed));
    if let Some(fits) = delegated {
        return Ok(fits);
    }
    let fits = runner.run(unit, earlier);
    let answer = fits.as_ref().ok().map(|fits| to_json(&to_stored(design, unit, fits)));
    delegate.ran_locally(&task, answer.as_deref());
    fits
}

fn to_stored(design: &Design, unit: Unit, fits: &[FitRecord]) -> Vec<StoredFit> {
    let arms = &design.cells[unit.cell].estimators;
    arms.iter().zip(fits).map(|(arm, fit)| StoredFit::new(arm, fit)).collect()
}

fn into_records(stored: Vec<StoredFit>) -> Vec<FitRecord> {
    stored.into_iter().map(StoredFit::into_record).collect()
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have no map whose keys are not text")
}
