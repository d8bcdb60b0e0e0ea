//! Compares the rows of a run with those that another run's folder holds.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use latentkit_estimators::words::counted;

use super::store::read_stored_records;
use crate::design::{Design, Unit};
use crate::error::Result;
use crate::files::number_text;
use crate::manifest::Manifest;
use crate::records::{FitRecord, Status};
use crate::results::Results;

/// Two numbers agree to rounding if they differ by less than this share of the larger. An iterative fit
/// amplifies a change in the last bit up to about its own tolerance.
const RELATIVE_TOLERANCE: f64 = 1e-5;

/// They also agree if they differ by less than this, as errors that are 0 but for rounding do.
const ABSOLUTE_TOLERANCE: f64 = 1e-12;

/// How the rows of a run compare with stored ones. A row is a line of `replicates.csv` or `estimates.csv`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Repetition {
    /// The stored rows that the run has too.
    pub compared: usize,
    /// Those of them that have the same status, and the same numbers to the last bit.
    pub identical: usize,
    /// Those that differ in their status, or by more than rounding.
    pub differing: usize,
    /// The rows that an earlier release skipped and this one did not. They are not compared.
    pub newly_fitted: usize,
    /// The largest absolute difference between two numbers.
    pub largest_difference: f64,
    /// Describes the first row that differs.
    first_difference: Option<String>,
    /// The release that made the stored rows, if it is another one.
    other_release: Option<String>,
}

/// The status of a row, which an estimate does not have, and its numbers.
#[derive(PartialEq)]
struct RowValues {
    status: Option<Status>,
    numbers: Vec<Option<f64>>,
}

impl Results {
    /// Compares these rows with those that the run in `folder` has for the same fits. That run may be
    /// unfinished, or a shard.
    pub fn compare_with(&self, folder: impl AsRef<Path>) -> Result<Repetition> {
        let manifest = Manifest::read(folder.as_ref())?;
        let stored_design = &manifest.design;
        let design = self.design();
        let cells: HashMap<_, usize> = design
            .cells
            .iter()
            .zip(0..)
            .map(|(cell, at)| ((&cell.scenario, &cell.point), at))
            .collect();
        let mut repetition = Repetition {
            other_release: Some(manifest.program_version.clone())
                .filter(|version| version != self.program_version()),
            ..Repetition::default()
        };
        for (unit, stored_fits) in read_stored_records(folder.as_ref())? {
            let old = &stored_design.cells[unit.cell];
            let Some(&cell) = cells.get(&(&old.scenario, &old.point)) else { continue };
            let Some(fits) = self.records().get(&Unit { cell, ..unit }) else { continue };
            for (arm, stored_fit) in old.estimators.iter().zip(&stored_fits) {
                let mut arms = design.cells[cell].estimators.iter();
                let Some(at) = arms.position(|new| new.id == arm.id && new.point == arm.point)
                else {
                    continue;
                };
                let place = || {
                    let Unit { n, replicate, .. } = unit;
                    format!(
                        "`{}` in `{}`, at n = {n} in replicate {replicate}",
                        arm.label(),
                        old.label()
                    )
                };
                let repeated: HashMap<_, _> = rows_of(design, &fits[at]).collect();
                for (key, stored) in rows_of(stored_design, stored_fit) {
                    // A metric may have been filtered out, but an estimate that is gone is a difference.
                    let (is_estimate, name) = key;
                    if is_estimate || repeated.contains_key(&key) {
                        repetition.add(&stored, repeated.get(&key), || {
                            format!("`{name}` of {}", place())
                        });
                    }
                }
            }
        }
        Ok(repetition)
    }
}

/// The rows of `fit`, each after whether it is an estimate, and the name of its metric or estimand.
fn rows_of<'a>(
    design: &'a Design,
    fit: &'a FitRecord,
) -> impl Iterator<Item = ((bool, &'a str), RowValues)> {
    let scores = design.metrics.iter().zip(&fit.scores).map(|(metric, score)| {
        let numbers = vec![score.value.is_finite().then_some(score.value)];
        ((false, &*metric.name), RowValues { status: Some(score.status), numbers })
    });
    let estimates = fit.estimates.iter().map(|estimate| {
        ((true, &*estimate.name), RowValues { status: None, numbers: estimate.numbers().to_vec() })
    });
    scores.chain(estimates)
}

impl Repetition {
    /// Whether there were rows to compare, and all agree at least to rounding.
    pub fn agrees(&self) -> bool {
        self.compared > 0 && self.differing == 0
    }

    /// Counts a `stored` row, which `describe` names, against the `repeated` one.
    fn add(
        &mut self,
        stored: &RowValues,
        repeated: Option<&RowValues>,
        describe: impl Fn() -> String,
    ) {
        let is_same = repeated == Some(stored);
        if !is_same && self.other_release.is_some() && stored.status == Some(Status::Skipped) {
            self.newly_fitted += 1;
            return;
        }
        self.compared += 1;
        self.identical += usize::from(is_same);
        let mut agrees = repeated.is_some_and(|repeated| repeated.status == stored.status);
        for pair in stored.numbers.iter().zip(repeated.iter().flat_map(|row| &row.numbers)) {
            match pair {
                (Some(old), Some(new)) => {
                    let difference = (old - new).abs();
                    self.largest_difference = self.largest_difference.max(difference);
                    agrees &= difference
                        <= RELATIVE_TOLERANCE * old.abs().max(new.abs()) + ABSOLUTE_TOLERANCE;
                }
                (Some(_), None) => agrees = false,
                // A later release may give a standard error where an earlier one gave none.
                (None, new) => agrees &= new.is_none() || self.other_release.is_some(),
            }
        }
        if !agrees {
            self.differing += 1;
            self.first_difference.get_or_insert_with(|| {
                let now = repeated.map_or("missing".to_owned(), RowValues::to_string);
                format!("{}: it was {stored}, and is now {now}", describe())
            });
        }
    }
}

impl fmt::Display for RowValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = self.numbers.iter().flatten().copied().map(number_text);
        let words: Vec<String> =
            numbers.chain(self.status.map(|status| format!("({status})"))).collect();
        f.write_str(&words.join(" "))
    }
}

impl fmt::Display for Repetition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared, identical, differing, newly_fitted, largest_difference, .. } = *self;
        let rows = counted(compared, "stored row");
        if let Some(first) = &self.first_difference {
            write!(
                f,
                "The rows differ: {differing} of {rows} did not repeat. The first is {first}."
            )?;
        } else if compared == 0 {
            write!(f, "The two runs have no row in common, so nothing was compared.")?;
        } else if identical == compared {
            write!(f, "The rows agree: {rows} repeated exactly.")?;
        } else {
            write!(
                f,
                "The rows agree to rounding: {rows} repeated to within {largest_difference:.0e}."
            )?;
        }
        if let Some(release) = &self.other_release {
            write!(f, " The stored rows are from latentkit {release}.")?;
        }
        if newly_fitted > 0 {
            write!(
                f,
                " That release skipped {} that this one fits.",
                counted(newly_fitted, "row")
            )?;
        }
        Ok(())
    }
}
