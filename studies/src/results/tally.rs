//! Counts of the fits that failed, were skipped, did not converge or gave a warning.
//!
//! They are counted for each estimator in each *cell*, which is one scenario at one point of its
//! parameter sweep.

use std::collections::BTreeMap;

use super::rows::Results;
use crate::records::FitRecord;

/// The stored kind of the warning that a fit did not converge, which its status already says.
const NOT_CONVERGED: &str = "not-converged";

/// Warnings of one kind are told apart by this many of their last letters. That ignores the places
/// and numbers in a message, which differ from fit to fit.
const DISTINGUISHING_LETTERS: usize = 12;

/// The fits of one estimator in one cell that had the same problem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProblemTally {
    /// The scenario, with its sweep point.
    pub cell: String,
    /// The estimator's id, with its sweep point.
    pub estimator: String,
    /// The status as in the rows, or the kind of the warning.
    pub status: String,
    /// The number of fits that had the problem.
    pub count: usize,
    /// The reason or the message of the first such fit, if it has one.
    pub reason: String,
    /// Whether the study asked for the fits to be skipped, through `max_n`.
    pub is_planned: bool,
    /// The number of fits that the study asks of the estimator in the cell.
    total: usize,
    min_n: usize,
    max_n: usize,
}

impl ProblemTally {
    /// The words that follow the count, such as "of 270 in all, at n = 100 to 316".
    #[doc(hidden)]
    pub fn extent(&self) -> String {
        let Self { total, min_n, max_n, .. } = self;
        let to = if min_n < max_n { format!(" to {max_n}") } else { String::new() };
        format!("of {total} in all, at n = {min_n}{to}")
    }
}

/// The problems of one fit. The key is a status or a kind of warning, with the letters that tell its
/// messages apart. The value is the reason or the message.
type Problems<'a> = BTreeMap<(String, String), &'a str>;

#[doc(hidden)]
impl Results {
    /// Counts the fits that failed, were skipped or did not converge.
    pub fn status_tallies(&self) -> Vec<ProblemTally> {
        self.tally(|fit| match fit.problem_status() {
            Some(status) => Problems::from([((status.to_string(), String::new()), &*fit.reason)]),
            None => Problems::new(),
        })
    }

    /// Counts the fits that gave each warning, apart from that of not converging. Two warnings
    /// count as the same if they have the same kind and their messages end in the same
    /// `DISTINGUISHING_LETTERS` letters.
    pub fn warning_tallies(&self) -> Vec<ProblemTally> {
        self.tally(|fit| {
            let mut problems = Problems::new();
            for (kind, message) in fit.warnings.iter().filter(|(kind, _)| kind != NOT_CONVERGED) {
                let letters = message.chars().rev().filter(char::is_ascii_alphabetic);
                let ending = letters.take(DISTINGUISHING_LETTERS).collect();
                problems.entry((kind.clone(), ending)).or_insert(message);
            }
            problems
        })
    }

    /// Counts, for each arm of each cell, the fits that have each of the problems that `problems_in` finds.
    fn tally(&self, problems_in: fn(&FitRecord) -> Problems<'_>) -> Vec<ProblemTally> {
        let mut tallies = BTreeMap::new();
        let mut totals: BTreeMap<(usize, usize), usize> = BTreeMap::new();
        for (unit, fits) in self.records() {
            let cell = &self.design().cells[unit.cell];
            for (arm_index, (arm, fit)) in cell.estimators.iter().zip(fits).enumerate() {
                let place = (unit.cell, arm_index);
                let is_planned = arm.skips_size(unit.n);
                *totals.entry(place).or_default() += usize::from(fit.is_done() && !is_planned);
                for (problem, reason) in problems_in(fit) {
                    let tally =
                        tallies.entry((place, problem.clone(), is_planned)).or_insert_with(|| {
                            ProblemTally {
                                cell: cell.label(),
                                estimator: arm.label(),
                                status: problem.0,
                                count: 0,
                                reason: reason.to_owned(),
                                is_planned,
                                total: 0,
                                min_n: unit.n,
                                max_n: unit.n,
                            }
                        });
                    tally.count += 1;
                    // The units of a cell come in ascending order of n.
                    tally.max_n = unit.n;
                }
            }
        }
        tallies
            .into_iter()
            .map(|((place, ..), tally)| ProblemTally { total: totals[&place], ..tally })
            .collect()
    }
}
