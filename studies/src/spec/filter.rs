//! Narrows a study to the rows that have given values in given columns.
//!
//! A *row* is one metric's value for one fit. A *cell* is one scenario at one point of its
//! parameter sweep, and an *arm* is one estimator with its settings.

use std::collections::HashSet;

use latentkit_estimators::words::unknown_name;

use super::resolved::{CellParts, ResolvedStudy};
use crate::design::{Arm, Cell, Design};

/// (column, value) pairs. A row passes if it has, in each column named, one of the values given for it.
pub(super) struct RowFilter<'a>(pub &'a [(String, String)]);

impl RowFilter<'_> {
    /// Removes the metrics, cells, sizes, arms and replicates that have no row that passes. It
    /// fails if the filter names an unknown column or value, or if no row is left.
    pub(super) fn apply(&self, study: &mut ResolvedStudy) -> Result<(), String> {
        let design = &mut study.design;
        for (column, value) in self.0 {
            check_value_exists(design, column, value)?;
        }
        let metrics = design.metrics.drain(..).zip(study.metrics.drain(..));
        (design.metrics, study.metrics) =
            metrics.filter(|(metric, _)| self.allows("metric", &metric.name)).unzip();

        let cells = design.cells.drain(..).zip(study.parts.drain(..));
        (design.cells, study.parts) =
            cells.filter_map(|(cell, parts)| self.narrow_cell(cell, parts, &design.swept)).unzip();
        if design.cells.is_empty() {
            return Err("no row has all of these values at once".to_owned());
        }
        Ok(())
    }

    /// The values that are given for `column`.
    fn values_for(&self, column: &str) -> impl Iterator<Item = &String> {
        self.0.iter().filter(move |(name, _)| name == column).map(|(_, value)| value)
    }

    /// Whether `value` is among those given for `column`, or the filter does not name that column.
    fn allows(&self, column: &str, value: &str) -> bool {
        let mut wanted = self.values_for(column).peekable();
        wanted.peek().is_none() || wanted.any(|wanted| are_equal(wanted, value))
    }

    /// The cell with only the sizes, arms and replicates that pass, or `None` if it has no row left.
    fn narrow_cell(
        &self,
        mut cell: Cell,
        mut parts: CellParts,
        swept: &[String],
    ) -> Option<(Cell, CellParts)> {
        cell.sizes.retain(|n| self.allows("n", &n.to_string()));

        let arms = std::mem::take(&mut cell.estimators).into_iter().zip(parts.estimators);
        let passes = |arm: &Arm| {
            let mut columns = swept.iter().zip(cell.swept_values(arm));
            self.allows("estimator", &arm.id)
                && columns.all(|(column, value)| self.allows(column, value))
        };
        (cell.estimators, parts.estimators) = arms.filter(|(arm, _)| passes(arm)).unzip();

        let mut replicates: Vec<usize> =
            self.values_for("replicate").filter_map(|value| value.parse().ok()).collect();
        if !replicates.is_empty() {
            replicates.retain(|&replicate| cell.has_replicate(replicate));
            replicates.sort_unstable();
            replicates.dedup();
            let runs = replicates.chunk_by(|a, b| a + 1 == *b);
            cell.replicates = runs.map(|run| (run[0], run[0] + run.len())).collect();
        }

        let is_empty =
            cell.sizes.is_empty() || cell.estimators.is_empty() || cell.replicates.is_empty();
        (self.allows("scenario", &cell.scenario) && !is_empty).then_some((cell, parts))
    }
}

/// Whether two values are equal as text or as numbers, so that `1e3` finds 1000.
fn are_equal(a: &str, b: &str) -> bool {
    a == b || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
}

/// Checks that `column` exists and that some row has `value` in it. The error lists the choices.
fn check_value_exists(design: &Design, column: &str, value: &str) -> Result<(), String> {
    let cells = design.cells.iter();
    let arms = cells.clone().flat_map(|cell| cell.estimators.iter().map(move |arm| (cell, arm)));
    let swept_index = design.swept.iter().position(|name| name == column);
    let mut values: Vec<String> = match column {
        _ if let Some(index) = swept_index => {
            arms.map(|(cell, arm)| cell.swept_values(arm)[index].clone()).collect()
        }
        "study" => vec![design.name.clone()],
        "scenario" => cells.map(|cell| cell.scenario.clone()).collect(),
        "n" => cells.flat_map(|cell| &cell.sizes).map(usize::to_string).collect(),
        "estimator" => arms.map(|(_, arm)| arm.id.clone()).collect(),
        "metric" => design.metrics.iter().map(|metric| metric.name.clone()).collect(),
        "replicate" => {
            let ends = cells.flat_map(|cell| &cell.replicates).map(|(_, end)| *end);
            let last = ends.max().unwrap_or(1) - 1;
            return match value.parse::<usize>() {
                Ok(replicate) if replicate <= last => Ok(()),
                _ => Err(format!(
                    "there is no replicate `{value}`; they are numbered from 0 to {last}"
                )),
            };
        }
        _ => {
            let mut columns = vec!["scenario", "n", "replicate", "estimator", "metric"];
            columns.extend(design.swept.iter().map(String::as_str));
            return Err(unknown_name("column", column, &columns));
        }
    };
    if values.iter().any(|known| are_equal(known, value)) {
        return Ok(());
    }
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    Err(unknown_name(column, value, &values))
}
