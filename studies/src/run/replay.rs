//! Runs replicates again, to show whether user code still gives the same rows.
//!
//! *User code* is an estimator, data model or metric that is not built in. A *cell* is one scenario
//! at one point of its parameter sweep, an *arm* is one estimator with its settings, and a *unit*
//! is one data set.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::replicate::UnitRunner;
use crate::design::Unit;
use crate::error::{Result, StudyError};
use crate::evidence::{ControlFit, FitDigest, Objection};
use crate::records::{FitRecord, Records, Status};
use crate::revision::Revision;
use crate::spec::ResolvedStudy;

pub(super) struct Replayer<'a> {
    study: &'a ResolvedStudy,
    runner: UnitRunner<'a>,
    cancel: &'a AtomicBool,
}

impl<'a> Replayer<'a> {
    pub(super) fn new(study: &'a ResolvedStudy, cancel: &'a Arc<AtomicBool>) -> Self {
        Self { study, runner: UnitRunner::new(study, cancel.clone()), cancel }
    }

    /// Repeats the first and the last `stored` fit of each arm that depends on user code, in every
    /// cell, and compares the results up to rounding.
    ///
    /// It returns `None` if all agree. A difference gives `Changed` if neither fit failed and a
    /// second repeat confirms the new result, and otherwise `Unverified`.
    ///
    /// If there is a `revision`, what it adds is left out of the comparison.
    pub(super) fn verify(
        &mut self,
        stored: &Records,
        revision: Option<&Revision>,
    ) -> Result<Option<Objection>> {
        let mut doubt = None;
        for (unit, arms) in self.first_and_last_units(stored) {
            let cell = &self.study.design.cells[unit.cell];
            for (&arm, new) in arms.iter().zip(self.refit(unit, &arms)?) {
                let stored_fit = &stored[&unit][arm];
                let digest = |fit: &FitRecord| match revision {
                    Some(revision) => FitDigest::new(&revision.stored_part(fit, stored_fit)),
                    None => FitDigest::new(fit),
                };
                let old = FitDigest::new(stored_fit);
                let new = digest(&new);
                if old.agrees_with(&new) {
                    continue;
                }
                let id = &cell.estimators[arm].id;
                let label = cell.label();
                // A change is certain only if the new result repeats. A failure may be transient, such as a timeout.
                if !old.has_failure()
                    && !new.has_failure()
                    && digest(&self.refit(unit, &[arm])?[0]).agrees_with(&new)
                {
                    return Ok(Some(Objection::Changed(format!(
                        "the program behind `{id}`, its data model or a metric has changed, and \
                         no longer gives the stored value in `{label}`"
                    ))));
                }
                let cause = format!("`{id}` does not repeat its stored result in `{label}`");
                doubt.get_or_insert(Objection::Unverified(cause));
            }
        }
        Ok(doubt)
    }

    /// Fits each arm that depends on user code to the first data set of each cell that has any of
    /// these `units`. Every shard of a run stores these results, so that a merge can check that
    /// they ran the same code.
    pub(super) fn control_fits(&mut self, units: &[Unit]) -> Result<Vec<ControlFit>> {
        let mut controls = Vec::new();
        for index in units.iter().map(|unit| unit.cell).collect::<BTreeSet<usize>>() {
            let arms = self.arms_with_user_code(index);
            if arms.is_empty() {
                continue;
            }
            let cell = &self.study.design.cells[index];
            let first = Unit { cell: index, n: cell.sizes[0], replicate: cell.replicates[0].0 };
            for (&estimator, fit) in arms.iter().zip(self.refit(first, &arms)?) {
                controls.push(ControlFit { cell: index, estimator, digest: FitDigest::new(&fit) });
            }
        }
        Ok(controls)
    }

    /// The indices of the arms of the cell `index` whose rows depend on user code.
    fn arms_with_user_code(&self, index: usize) -> Vec<usize> {
        let design = &self.study.design;
        let cell = &design.cells[index];
        (0..cell.estimators.len())
            .filter(|&arm| design.depends_on_user_code(cell, &cell.estimators[arm]))
            .collect()
    }

    /// The first and the last `stored` unit of each arm that depends on user code, in every cell.
    /// Each unit maps to the indices of the arms that it was chosen for.
    fn first_and_last_units(&self, stored: &Records) -> BTreeMap<Unit, Vec<usize>> {
        let mut units: BTreeMap<Unit, Vec<usize>> = BTreeMap::new();
        let start_of = |cell| Unit { cell, n: 0, replicate: 0 };
        for cell in 0..self.study.design.cells.len() {
            for arm in self.arms_with_user_code(cell) {
                let in_cell = stored.range(start_of(cell)..start_of(cell + 1));
                let mut fitted = in_cell.filter(|(_, fits)| fits[arm].is_done());
                for (&unit, _) in [fitted.next(), fitted.next_back()].into_iter().flatten() {
                    units.entry(unit).or_default().push(arm);
                }
            }
        }
        units
    }

    /// Fits these `arms` to the data set of `unit`, and returns their records.
    fn refit(&mut self, unit: Unit, arms: &[usize]) -> Result<Vec<FitRecord>> {
        // The other arms are marked as done, so that they are not fitted.
        let arm_count = self.study.design.cells[unit.cell].estimators.len();
        let mut earlier = vec![FitRecord::unscored(Status::Skipped, 1, ""); arm_count];
        for &arm in arms {
            earlier[arm] = FitRecord::default();
        }
        let fits = self.runner.run(unit, earlier)?;
        // A fit that was cut short looks failed, and is no evidence of a change.
        if self.cancel.load(Ordering::Relaxed) {
            return Err(StudyError::interrupted());
        }
        Ok(arms.iter().map(|&arm| fits[arm].clone()).collect())
    }
}
