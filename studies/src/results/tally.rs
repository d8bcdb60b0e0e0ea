//! Counts of the fits that failed, were skipped, did not converge or gave a warning.
//!
//! A *cell* is one scenario at one point of its parameter sweep, and an *arm* is one estimator with
//! its settings.

use std::collections::BTreeMap;

use super::rows::Results;
use crate::design::Arm;
use crate::records::FitRecord;

/// The stored kind of the warning that a fit did not converge, which its status already says.
const NOT_CONVERGED: &str = "not-converged";

/// The fits of one estimator that had the same problem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProblemTally {
    /// The cells in which it happened, each as its scenario with its sweep point.
    pub cells: Vec<String>,
    /// The estimator's id, with its sweep point if the tally is of one arm.
    pub estimator: String,
    /// The status as in the rows, or the kind of the warning.
    pub status: String,
    /// The number of fits that had the problem.
    pub count: usize,
    /// The reason or the message of the first such fit, if it has one.
    pub reason: String,
    /// Whether the study asked for the fits to be skipped, through `max_n`.
    pub is_planned: bool,
    /// The number of fits that the study asks of the estimator, wherever the problem was sought.
    pub total: usize,
    /// The least sample size at which it happened.
    pub min_n: usize,
    /// The greatest.
    pub max_n: usize,
}

impl ProblemTally {
    /// The range of the sample sizes, such as "100 to 316".
    pub fn sizes(&self) -> String {
        let Self { min_n, max_n, .. } = self;
        if min_n < max_n { format!("{min_n} to {max_n}") } else { min_n.to_string() }
    }

    /// The words that follow the count, such as "of 270 in all, at n = 100 to 316".
    pub fn extent(&self) -> String {
        format!("of {} in all, at n = {}", self.total, self.sizes())
    }
}

/// The problems of one fit: for a status or a kind of warning, the reason or the first message.
type Problems<'a> = BTreeMap<String, &'a str>;

/// The fits that are counted together.
#[derive(Clone, Copy)]
enum Grouping {
    /// Those of one arm in one cell.
    ByArmAndCell,
    /// Those of one estimator's id in the whole study.
    ByEstimator,
}

fn status_of(fit: &FitRecord) -> Problems<'_> {
    fit.problem_status().map(|status| (status.to_string(), &*fit.reason)).into_iter().collect()
}

/// The warnings of `fit`, apart from that of not converging.
fn warnings_of(fit: &FitRecord) -> Problems<'_> {
    let warnings = fit.warnings.iter().rev().filter(|(kind, _)| kind != NOT_CONVERGED);
    warnings.map(|(kind, message)| (kind.clone(), message.as_str())).collect()
}

#[doc(hidden)]
impl Results {
    /// Counts the fits that failed, were skipped or did not converge, for each arm of each cell.
    pub fn status_tallies(&self) -> Vec<ProblemTally> {
        self.tally(status_of, Grouping::ByArmAndCell)
    }

    /// Counts the same fits for each estimator, over the whole study.
    pub fn overall_status_tallies(&self) -> Vec<ProblemTally> {
        self.tally(status_of, Grouping::ByEstimator)
    }

    /// Counts the fits that gave each kind of warning for each estimator, over the whole study.
    pub fn warning_tallies(&self) -> Vec<ProblemTally> {
        self.tally(warnings_of, Grouping::ByEstimator)
    }

    /// Counts, in each group, the fits that have each of the problems that `problems_in` finds.
    fn tally(
        &self,
        problems_in: fn(&FitRecord) -> Problems<'_>,
        grouping: Grouping,
    ) -> Vec<ProblemTally> {
        let design = self.design();
        let id_index =
            |arm: &Arm| design.estimators.iter().position(|id| *id == arm.id).unwrap_or(0);
        let mut tallies = BTreeMap::new();
        let mut totals: BTreeMap<(usize, usize), usize> = BTreeMap::new();
        for (unit, fits) in self.records() {
            let cell = &design.cells[unit.cell];
            for (arm_index, (arm, fit)) in cell.estimators.iter().zip(fits).enumerate() {
                let group = match grouping {
                    Grouping::ByArmAndCell => (unit.cell, arm_index),
                    Grouping::ByEstimator => (0, id_index(arm)),
                };
                let is_planned = arm.skips_size(unit.n);
                *totals.entry(group).or_default() += usize::from(fit.is_done() && !is_planned);
                for (status, reason) in problems_in(fit) {
                    let tally =
                        tallies.entry((group, status.clone(), is_planned)).or_insert_with(|| {
                            ProblemTally {
                                cells: Vec::new(),
                                estimator: match grouping {
                                    Grouping::ByArmAndCell => arm.label(),
                                    Grouping::ByEstimator => arm.id.clone(),
                                },
                                status,
                                count: 0,
                                reason: reason.to_owned(),
                                is_planned,
                                total: 0,
                                min_n: unit.n,
                                max_n: unit.n,
                            }
                        });
                    tally.count += 1;
                    tally.min_n = tally.min_n.min(unit.n);
                    tally.max_n = tally.max_n.max(unit.n);
                    // The units of a cell are adjacent.
                    let label = cell.label();
                    if tally.cells.last() != Some(&label) {
                        tally.cells.push(label);
                    }
                }
            }
        }
        tallies
            .into_iter()
            .map(|((group, ..), tally)| ProblemTally { total: totals[&group], ..tally })
            .collect()
    }
}
