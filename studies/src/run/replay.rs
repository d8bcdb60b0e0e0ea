//! Runs replicates again, to show whether code that is not latentkit's own still gives the same rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::replicate::Replicator;
use crate::design::Unit;
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{Control, Objection, Signature};
use crate::results::{Outcome, Outcomes, Status};
use crate::spec::Resolved;

pub(super) struct Replayer<'a> {
    study: &'a Resolved,
    replicator: Replicator<'a>,
    cancel: &'a AtomicBool,
}

impl<'a> Replayer<'a> {
    pub(super) fn new(study: &'a Resolved, cancel: &'a Arc<AtomicBool>) -> Self {
        Self { study, replicator: Replicator::new(study, cancel.clone()), cancel }
    }

    /// The estimators of the cell `index` whose rows depend on foreign code.
    fn foreign_arms(&self, index: usize) -> Vec<usize> {
        let design = &self.study.design;
        let cell = &design.cells[index];
        (0..cell.estimators.len())
            .filter(|&arm| design.depends_on_foreign_code(cell, &cell.estimators[arm]))
            .collect()
    }

    /// What each of these `arms` gives on the data set of `unit`.
    fn signatures(&mut self, unit: Unit, arms: &[usize]) -> Result<Vec<Signature>> {
        // The other estimators are marked as done, so that they are not fitted.
        let done = Outcome::without_values(Status::Skipped, 1, "");
        let mut earlier = vec![done; self.study.design.cells[unit.cell].estimators.len()];
        for &arm in arms {
            earlier[arm] = Outcome::default();
        }
        let outcomes = self.replicator.run(unit, &earlier)?;
        // A fit that was cut short looks failed, and is no evidence of a change.
        if self.cancel.load(Ordering::Relaxed) {
            return Err(StudyError::new(StudyErrorKind::Interrupted, "interrupted"));
        }
        Ok(arms.iter().map(|&arm| outcomes[arm].signature()).collect())
    }

    /// Runs each estimator's first and last `stored` replicate in every cell again, and objects if one differs.
    pub(super) fn check(&mut self, stored: &Outcomes) -> Result<Option<Objection>> {
        let mut doubt = None;
        for (unit, arms) in self.ends(stored) {
            let cell = &self.study.design.cells[unit.cell];
            for (&arm, new) in arms.iter().zip(self.signatures(unit, &arms)?) {
                let old = stored[&unit][arm].signature();
                if old.agrees_with(&new) {
                    continue;
                }
                let id = &cell.estimators[arm].id;
                let label = cell.label();
                // A failure may be a passing one, such as a timeout.
                let is_certain = !has_failed(&old)
                    && !has_failed(&new)
                    && self.signatures(unit, &[arm])?[0].agrees_with(&new);
                if is_certain {
                    return Ok(Some(Objection::Changed(format!(
                        "the program behind `{id}`, its data model or a metric has changed, and no longer gives the stored value in `{label}`"
                    ))));
                }
                doubt.get_or_insert(Objection::Unverified(format!(
                    "`{id}` does not repeat its stored result in `{label}`"
                )));
            }
        }
        Ok(doubt)
    }

    /// The units to replay, each with the estimators for which it is the first or the last one `stored` in its cell.
    fn ends(&self, stored: &Outcomes) -> BTreeMap<Unit, Vec<usize>> {
        let mut ends: BTreeMap<Unit, Vec<usize>> = BTreeMap::new();
        let start_of = |cell| Unit { cell, n: 0, replicate: 0 };
        for cell in 0..self.study.design.cells.len() {
            for arm in self.foreign_arms(cell) {
                let mut fitted = stored
                    .range(start_of(cell)..start_of(cell + 1))
                    .filter(|(_, outcomes)| outcomes[arm].is_done());
                for (&unit, _) in [fitted.next(), fitted.next_back()].into_iter().flatten() {
                    ends.entry(unit).or_default().push(arm);
                }
            }
        }
        ends
    }

    /// The controls of a shard that has these `units`.
    pub(super) fn controls(&mut self, units: &[Unit]) -> Result<Vec<Control>> {
        let mut controls = Vec::new();
        for index in units.iter().map(|unit| unit.cell).collect::<BTreeSet<usize>>() {
            let arms = self.foreign_arms(index);
            if arms.is_empty() {
                continue;
            }
            let cell = &self.study.design.cells[index];
            let first = Unit { cell: index, n: cell.sizes[0], replicate: cell.replicates[0].0 };
            for (&estimator, signature) in arms.iter().zip(self.signatures(first, &arms)?) {
                controls.push(Control { cell: index, estimator, signature });
            }
        }
        Ok(controls)
    }
}

fn has_failed(signature: &Signature) -> bool {
    signature.statuses.contains(&Status::Failed.to_string())
}
