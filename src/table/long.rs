//! A long table, which has a line for each cell: its row, its column and its value.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::Absent;
use latentkit_estimators::words::{counted, listed, quoted};

use super::cell;
use super::options::{Expected, Options};
use super::refusal::{Result, refuse};
use super::sheet::Sheet;

/// The labels in a column, numbered in the order of their first appearance.
#[derive(Clone, Default)]
pub struct Keys {
    numbers: HashMap<Vec<u8>, usize>,
    labels: Vec<String>,
    last: usize,
}

impl Keys {
    pub fn number(&mut self, field: &[u8]) -> f64 {
        // A sorted table repeats a label or goes on to the next, which spares a search far out of the cache.
        let is_at =
            |&at: &usize| self.labels.get(at).is_some_and(|label| label.as_bytes() == field);
        let near = [self.last, self.last + 1].into_iter().find(is_at);
        self.last = near.or_else(|| self.numbers.get(field).copied()).unwrap_or_else(|| {
            self.numbers.insert(field.to_vec(), self.labels.len());
            self.labels.push(cell::label(field).into());
            self.labels.len() - 1
        });
        self.last as f64
    }
}

/// The matrix of a `sheet` whose three columns hold the numbers of `rows` and of `columns`, and the values.
pub fn widen(mut sheet: Sheet, [rows, columns]: [Keys; 2], options: &Options) -> Result<Sheet> {
    let line = |at: usize| sheet.line(at).unwrap_or(at + 1);
    let mut order: Vec<(u32, u32, u32)> = (0..sheet.rows)
        .map(|at| (sheet.row(at)[0] as u32, sheet.row(at)[1] as u32, at as u32))
        .collect();
    if let Some(blank) = order.iter().find(|cell| {
        rows.labels[cell.0 as usize].is_empty() || columns.labels[cell.1 as usize].is_empty()
    }) {
        return refuse(format!(
            "line {} does not name both its row and its column",
            line(blank.2 as usize)
        ));
    }
    order.sort_unstable();
    if let Some([first, second]) =
        order.array_windows().filter(|[a, b]| (a.0, a.1) == (b.0, b.1)).min_by_key(|pair| pair[1].2)
    {
        let (row, column) =
            (quoted(&rows.labels[first.0 as usize]), quoted(&columns.labels[first.1 as usize]));
        return refuse(format!(
            "line {} and line {} both give row {row}, column {column}; keep one of them",
            line(first.2 as usize),
            line(second.2 as usize)
        ));
    }
    let cells = order.iter().map(|&(i, j, at)| (i, j, sheet.row(at as usize)[2])).collect();
    sheet.remarks.push(format!("a long table of {}", counted(sheet.rows, "cell")));
    let (entries, ids) = (
        Some((cells, options.absent.unwrap_or(Absent::Missing))),
        Some(rows.labels.iter().collect()),
    );
    Ok(Sheet {
        rows: rows.labels.len(),
        names: columns.labels,
        named: true,
        ids,
        entries,
        remarks: sheet.remarks,
        cautions: sheet.cautions,
        ..Sheet::default()
    })
}

/// Adds the `expected` columns that a long table has no cell of, and says which of its own will not be used.
pub fn complete(sheet: &mut Sheet, expected: &mut Expected) -> Result<()> {
    // The order of first appearance means nothing, so even V1, V2, … go by name.
    expected.named = true;
    let [own, wanted]: [HashSet<&String>; 2] =
        [&sheet.names, &expected.names].map(|names| names.iter().collect());
    let unknown: Vec<&String> = sheet.names.iter().filter(|name| !wanted.contains(name)).collect();
    let unlisted: Vec<String> =
        expected.names.iter().filter(|name| !own.contains(name)).cloned().collect();
    let text = format!(
        "the model lacks {} of its {}, whose cells are not used: {}",
        unknown.len(),
        counted(own.len(), "column"),
        listed(&unknown)
    );
    if unknown.len() == own.len() {
        return refuse(format!(
            "none of its columns ({}) is among the model's ({})",
            listed(&unknown),
            listed(&expected.names)
        ));
    } else if 2 * unknown.len() > own.len() && 2 * unlisted.len() > wanted.len() {
        sheet.cautions.push(text);
    } else if !unknown.is_empty() {
        sheet.remarks.push(text);
    }
    sheet.names.extend(unlisted);
    Ok(())
}

/// Whether the `pairs` that open some lines look like a row and a column: each recurs, and no pair does.
pub fn are_places(pairs: &[[Vec<u8>; 2]]) -> bool {
    let [first, second] =
        [0, 1].map(|side| pairs.iter().map(|pair| &pair[side]).collect::<HashSet<_>>().len());
    let is_fraction = |field: &Vec<u8>| cell::Field::of(field, &[]).is_fractional();
    let recur = first.min(second) > 1
        && 2 * first.min(second) <= pairs.len()
        && 10 * first.max(second) <= 9 * pairs.len();
    pairs.len() >= 30
        && recur
        && pairs.iter().collect::<HashSet<_>>().len() == pairs.len()
        && !pairs.iter().flatten().any(is_fraction)
}
