//! Pivots a long table, which has a line for each cell: its row, its column and its value.
//!
//! The keys of a line are the labels of its row and its column. A cell without a line is unlisted.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, listed, quoted};
use latentkit_estimators::{Absent, Data, TableKind};

use super::error::ReadErrorKind::{DuplicateCell, InvalidCell, Mismatch};
use super::error::{ReadError, Result, input_warning};
use super::field::{Field, to_label};
use super::labelled::OwnedTable;
use super::labels::{LabelIndex, normalized};
use super::options::{Expected, FittedAs, Options};
use super::storage::{Storage, Triplet};

/// What R, pandas, Excel and databases write for a missing key. Case matters, since `Na` is sodium.
const MISSING_KEYS: [&[u8]; 7] = [b"NA", b"NaN", b"nan", b"<NA>", b"N/A", b"#N/A", b"NULL"];

/// The position of the values among the three columns of a long table.
const VALUE_COLUMN: usize = 2;

/// In fewer lines than this, two columns may look like keys by chance.
const MIN_KEY_SAMPLE: usize = 30;

pub fn is_missing_key(field: &[u8]) -> bool {
    MISSING_KEYS.contains(&field)
}

/// The distinct labels in a key column, in the order of their first appearance.
#[derive(Clone, Default)]
pub struct Keys {
    labels: Vec<String>,
    /// The index of each label, under every spelling that was met and under its normalised one.
    indices: HashMap<Vec<u8>, usize>,
    previous: usize,
}

impl Keys {
    /// Returns the index of the label in `field`, which is added if it is new.
    pub fn index_of(&mut self, field: &[u8]) -> usize {
        // A sorted table repeats a label or moves to the next. Trying those first avoids the hash table's cache misses.
        let is_match =
            |&index: &usize| self.labels.get(index).is_some_and(|label| label.as_bytes() == field);
        let nearby = [self.previous, self.previous + 1].into_iter().find(is_match);
        self.previous = nearby
            .or_else(|| self.indices.get(field).copied())
            .unwrap_or_else(|| self.add_spelling(field));
        self.previous
    }

    /// Registers a spelling that is met for the first time, of a known label or a new one, and
    /// returns the label's index.
    fn add_spelling(&mut self, field: &[u8]) -> usize {
        let label = to_label(field);
        let key = normalized(&label);
        let index = *self.indices.entry(key.as_bytes().to_vec()).or_insert(self.labels.len());
        if key.as_bytes() != field {
            self.indices.insert(field.to_vec(), index);
        }
        if index == self.labels.len() {
            self.labels.push(label.trim().to_owned());
        }
        index
    }
}

/// Converts a `long` table to a sparse matrix. Its three columns hold indices into `rows` and
/// `columns`, and the values.
///
/// Unless the options say what the unlisted cells are, they are zero if [`are_zeros_omitted`], and
/// otherwise missing.
pub fn pivot(
    mut long: OwnedTable,
    [rows, columns]: [Keys; 2],
    options: &Options,
) -> Result<OwnedTable> {
    // Each line is held three more times: in the sort order, as a triplet, and in the compressed matrix.
    let description = format!("a long table of {}", counted(long.rows, "cell"));
    options.require_memory(6.0 * long.rows as f64, || format!("arranging {description}"))?;
    let cells = sorted_triplets(&long, &rows.labels, &columns.labels)?;
    long.remarks.push(description);

    let coding = long.codings.remove(&VALUE_COLUMN);
    // A missing-value code must not sway the guess below. It may replace keys too, which have been copied.
    long.replace_missing_codes(&options.missing, |code| code);
    let may_omit_zeros = coding.is_none() && !options.zero_is_missing();
    let absent = match options.absent {
        Some(given) => given,
        None if may_omit_zeros
            && are_zeros_omitted(long.column(VALUE_COLUMN), options.fitted_as) =>
        {
            long.remarks
                .push("no zero is listed, and the model is for counts or presences".to_owned());
            Absent::Zero
        }
        None => Absent::Missing,
    };
    let mut wide = OwnedTable {
        storage: Storage::Triplets(cells, absent),
        rows: rows.labels.len(),
        names: columns.labels,
        named: true,
        ids: Some(rows.labels.iter().collect()),
        remarks: long.remarks,
        warnings: long.warnings,
        ..OwnedTable::default()
    };
    wide.set_all_codings(coding);
    Ok(wide)
}

/// Returns the cells of a `long` table in row-major order. Fails on a blank key, and on the first
/// line that repeats a cell.
fn sorted_triplets(
    long: &OwnedTable,
    row_labels: &[String],
    column_labels: &[String],
) -> Result<Vec<Triplet>> {
    let line = |record: u32| long.line(record as usize).unwrap_or(record as usize + 1);
    // Each entry is a cell's row and column, and the record of the long table that gives it.
    let mut order: Vec<(u32, u32, u32)> = Vec::with_capacity(long.rows);
    for record in 0..long.rows {
        let i = long.row(record)[0] as usize;
        let j = long.row(record)[1] as usize;
        if row_labels[i].is_empty() || column_labels[j].is_empty() {
            return Err(ReadError::new(
                InvalidCell,
                "it does not name both its row and its column",
            )
            .at_line(line(record as u32)));
        }
        order.push((i as u32, j as u32, record as u32));
    }
    order.sort_unstable();
    let repeats =
        order.array_windows().filter(|[(i, j, _), (next_i, next_j, _)]| (i, j) == (next_i, next_j));
    if let Some(&[(i, j, first), (.., second)]) = repeats.min_by_key(|[_, (.., second)]| *second) {
        let detail = format!(
            "it gives row {}, column {} again, after line {}; keep one of them",
            quoted(&row_labels[i as usize]),
            quoted(&column_labels[j as usize]),
            line(first)
        );
        return Err(ReadError::new(DuplicateCell, detail).at_line(line(second)));
    }
    Ok(order
        .iter()
        .map(|&(i, j, record)| (i, j, long.row(record as usize)[VALUE_COLUMN]))
        .collect())
}

/// Returns whether the `listed` values suggest that the unlisted cells are zeros, not missing.
///
/// The rule is our own heuristic, and depends on what the data is `fitted_as`. Counts must all be
/// at least 1, and binary values must all be 1. If the estimator chooses its own family, they must
/// all be 1, or have the minimum 1 and be classified as counts rather than ratings. For
/// measurements, or without a fit, it is false.
fn are_zeros_omitted(listed: impl Iterator<Item = f64>, fitted_as: Option<FittedAs>) -> bool {
    let mut minus_one = listed.filter(|y| !y.is_nan()).map(|y| y - 1.0);
    match fitted_as {
        Some(FittedAs::Counts) => minus_one.all(|y| y >= 0.0),
        Some(FittedAs::Binary) => minus_one.all(|y| y == 0.0),
        Some(FittedAs::Any) => {
            let minus_one: Vec<f64> = minus_one.collect();
            // Ratings from 1 to 5 have no zero either, but unlike counts they have an upper bound.
            let look_like_counts = || {
                let column = MatRef::from_column_major_slice(&minus_one, minus_one.len(), 1);
                Data::new(column)
                    .is_ok_and(|data| data.classification().kind() == TableKind::Counts)
            };
            minus_one.iter().all(|&y| y == 0.0)
                || (minus_one.iter().all(|&y| y >= 0.0)
                    && minus_one.contains(&0.0)
                    && look_like_counts())
        }
        Some(FittedAs::Measurements) | None => false,
    }
}

/// Adds to a pivoted `table` an entirely unlisted column for each `expected` name that it lacks,
/// and reports the columns that are not expected. It fails if no column is expected.
///
/// Other spellings of an expected name are changed to it, and `expected` is marked to be matched by
/// name.
pub fn add_expected_columns(table: &mut OwnedTable, expected: &mut Expected) -> Result<()> {
    // The order of first appearance means nothing, so even V1, V2, … are matched by name.
    expected.named = true;
    let index = LabelIndex::from_labels(&expected.names);
    let mut used_names: HashSet<String> = table.names.iter().cloned().collect();
    for name in &mut table.names {
        // Another spelling of an expected name becomes that name, unless a column already has it.
        if let Some(position) = index.find(name)
            && used_names.insert(expected.names[position].clone())
        {
            name.clone_from(&expected.names[position]);
        }
    }
    let present: HashSet<&String> = table.names.iter().collect();
    let wanted: HashSet<&String> = expected.names.iter().collect();
    let unexpected: Vec<&String> =
        table.names.iter().filter(|name| !wanted.contains(name)).collect();
    let unlisted: Vec<String> =
        expected.names.iter().filter(|name| !present.contains(name)).cloned().collect();
    if unexpected.len() == present.len() {
        let detail = format!(
            "none of its columns ({}) is among the model's ({})",
            listed(&unexpected),
            listed(&expected.names)
        );
        return Err(ReadError::new(Mismatch, detail));
    }
    let report = format!(
        "the model lacks {} of its {}, whose cells are not used: {}",
        unexpected.len(),
        counted(present.len(), "column"),
        listed(&unexpected)
    );
    // If most columns on both sides are unmatched, the file is probably the wrong one.
    if 2 * unexpected.len() > present.len() && 2 * unlisted.len() > wanted.len() {
        table.warnings.push(input_warning(report));
    } else if !unexpected.is_empty() {
        table.remarks.push(report);
    }
    table.names.extend(unlisted);
    Ok(())
}

/// Returns whether `pairs` of fields look like the row and column keys of a long table.
///
/// There must be at least [`MIN_KEY_SAMPLE`] pairs, all different and without fractional numbers.
/// Each key must take several values: one at most half as many as there are pairs, and the other at
/// most nine tenths.
pub fn look_like_keys(pairs: &[[Vec<u8>; 2]]) -> bool {
    let [rows, columns] =
        [0, 1].map(|axis| pairs.iter().map(|pair| &pair[axis]).collect::<HashSet<_>>().len());
    let fewer = rows.min(columns);
    let more = rows.max(columns);
    // One key must take at most half as many values as there are lines, and the other at most nine tenths.
    let keys_recur = fewer > 1 && 2 * fewer <= pairs.len() && 10 * more <= 9 * pairs.len();
    pairs.len() >= MIN_KEY_SAMPLE
        && keys_recur
        && pairs.iter().collect::<HashSet<_>>().len() == pairs.len()
        && !pairs.iter().flatten().any(|field| Field::parse(field, &[]).is_fractional())
}
