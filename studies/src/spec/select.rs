//! Narrows a design to the rows that `--only` asks for.

use latentkit_estimators::words::unknown_name;

use super::resolved::{Parts, Resolved};
use crate::design::{Cell, Design, as_ranges};

/// Keeps the rows that have, in each column named, one of the values given for it.
pub(super) fn keep(resolved: &mut Resolved, only: &[(String, String)]) -> Result<(), String> {
    let design = &mut resolved.design;
    for (column, value) in only {
        require_value(design, column, value)?;
    }
    let passes = |column: &str, value: &str| {
        let mut wanted = only.iter().filter(|(name, _)| name == column).peekable();
        wanted.peek().is_none() || wanted.any(|(_, wanted)| same(wanted, value))
    };
    let mut replicates: Vec<usize> = only
        .iter()
        .filter(|(column, _)| column == "replicate")
        .filter_map(|(_, value)| value.parse().ok())
        .collect();
    replicates.sort_unstable();
    replicates.dedup();

    let metrics = design.metrics.iter().cloned().zip(resolved.metrics.drain(..));
    (design.metrics, resolved.metrics) =
        metrics.filter(|(metric, _)| passes("metric", &metric.name)).unzip();
    let narrow = |(mut cell, mut parts): (Cell, Parts)| {
        cell.sizes.retain(|n| passes("n", &n.to_string()));
        let arms = cell.estimators.into_iter().zip(parts.fitters).filter(|(arm, _)| {
            passes("estimator", &arm.id)
                && design
                    .swept
                    .iter()
                    .zip(if arm.swept.is_empty() { &cell.swept } else { &arm.swept })
                    .all(|(column, value)| passes(column, value))
        });
        (cell.estimators, parts.fitters) = arms.unzip();
        if !replicates.is_empty() {
            let within = replicates.iter().filter(|&&replicate| {
                cell.replicates.iter().any(|&(first, end)| (first..end).contains(&replicate))
            });
            cell.replicates = as_ranges(within.copied());
        }
        let chosen = passes("scenario", &cell.scenario);
        (chosen
            && !cell.sizes.is_empty()
            && !cell.estimators.is_empty()
            && !cell.replicates.is_empty())
        .then_some((cell, parts))
    };
    let all =
        std::mem::take(&mut design.cells).into_iter().zip(std::mem::take(&mut resolved.parts));
    let (cells, parts): (Vec<Cell>, Vec<Parts>) = all.filter_map(narrow).unzip();
    if cells.is_empty() {
        return Err("no row has all of these values at once".to_owned());
    }
    (design.cells, resolved.parts) = (cells, parts);
    Ok(())
}

/// Equal as text or as numbers, so that `1e3` finds 1000.
fn same(a: &str, b: &str) -> bool {
    a == b || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
}

fn require_value(design: &Design, column: &str, value: &str) -> Result<(), String> {
    let cells = design.cells.iter();
    let mut values: Vec<String> =
        match (column, design.swept.iter().position(|name| name == column)) {
            (_, Some(index)) => cells
                .flat_map(|cell| {
                    cell.estimators.iter().map(|arm| cell.swept_values(arm)[index].clone())
                })
                .collect(),
            ("study", _) => vec![design.name.clone()],
            ("scenario", _) => cells.map(|cell| cell.scenario.clone()).collect(),
            ("n", _) => cells.flat_map(|cell| &cell.sizes).map(usize::to_string).collect(),
            ("estimator", _) => {
                cells.flat_map(|cell| &cell.estimators).map(|arm| arm.id.clone()).collect()
            }
            ("metric", _) => design.metrics.iter().map(|metric| metric.name.to_owned()).collect(),
            ("replicate", _) => {
                let count =
                    cells.flat_map(|cell| &cell.replicates).map(|(_, end)| *end).max().unwrap_or(1);
                let known = value.parse().is_ok_and(|replicate: usize| replicate < count);
                return if known {
                    Ok(())
                } else {
                    Err(format!(
                        "there is no replicate `{value}`; they count from 0 to {}",
                        count - 1
                    ))
                };
            }
            _ => {
                let fixed = ["scenario", "n", "replicate", "estimator", "metric"].into_iter();
                return Err(unknown_name(
                    "column",
                    column,
                    &fixed.chain(design.swept.iter().map(String::as_str)).collect::<Vec<_>>(),
                ));
            }
        };
    let mut seen = std::collections::HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    if values.iter().any(|known| same(known, value)) {
        Ok(())
    } else {
        Err(unknown_name(column, value, &values))
    }
}
