//! A long table, which has a line for each cell: its row, its column and its value.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, listed, quoted};
use latentkit_estimators::{Absent, Data, TableKind};

use super::cell;
use super::labels::{LabelIndex, normalized};
use super::options::{Expected, FittedAs, Options};
use super::refusal::{Result, refuse};
use super::sheet::Sheet;
use super::storage::Storage;

/// What R, pandas, Excel and databases write for a missing key. Case counts, since `Na` is sodium.
const MISSING_KEYS: [&[u8]; 7] = [b"NA", b"NaN", b"nan", b"<NA>", b"N/A", b"#N/A", b"NULL"];

pub fn is_missing_key(field: &[u8]) -> bool {
    MISSING_KEYS.contains(&field)
}

/// The labels in a column, numbered in the order of their first appearance.
#[derive(Clone, Default)]
pub struct Keys {
    /// By each spelling that was met, and by the normalised one.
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
        self.last =
            near.or_else(|| self.numbers.get(field).copied()).unwrap_or_else(|| self.add(field));
        self.last as f64
    }

    /// The number of a spelling that is met for the first time.
    fn add(&mut self, field: &[u8]) -> usize {
        let label = cell::label(field);
        let key = normalized(&label);
        let number = *self.numbers.entry(key.as_bytes().to_vec()).or_insert(self.labels.len());
        if key.as_bytes() != field {
            self.numbers.insert(field.to_vec(), number);
        }
        if number == self.labels.len() {
            self.labels.push(label.trim().to_owned());
        }
        number
    }
}

/// Whether the `listed` values are counts or presences whose zeros were left out, as is usual.
///
/// Counts with no zero among them cannot be a sample of the cells, in which the rest would be missing.
fn lack_their_zeros(listed: impl Iterator<Item = f64>, fitted_as: Option<FittedAs>) -> bool {
    let above_one: Vec<f64> = listed.filter(|y| !y.is_nan()).map(|y| y - 1.0).collect();
    let are_ones = above_one.iter().all(|&y| y == 0.0);
    let are_positive = above_one.iter().all(|&y| y >= 0.0);
    // Ratings from 1 to 5 have no zero either, but they have a ceiling.
    let have_shape_of_counts = || {
        let column = MatRef::from_column_major_slice(&above_one, above_one.len(), 1);
        let is_counts = |data: Data<'_>| data.classification().kind() == TableKind::Counts;
        above_one.contains(&0.0) && Data::new(column).is_ok_and(is_counts)
    };
    match fitted_as {
        Some(FittedAs::Counts) => are_positive,
        Some(FittedAs::Binary) => are_ones,
        Some(FittedAs::Any) => are_ones || (are_positive && have_shape_of_counts()),
        Some(FittedAs::Measurements) | None => false,
    }
}

/// The matrix of a `sheet` whose three columns hold the numbers of `rows` and of `columns`, and the values.
pub fn widen(mut sheet: Sheet, [rows, columns]: [Keys; 2], options: &Options) -> Result<Sheet> {
    // Each line is held again in the order of the cells, as an entry, and in the sparse table.
    options.require_memory(6.0 * sheet.rows as f64, || {
        format!("arranging a long table of {}", counted(sheet.rows, "cell"))
    })?;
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
    let coding = sheet.codings.remove(&2);
    let may_be_counts = coding.is_none()
        && !options.zero_is_missing()
        && matches!(options.fitted_as, Some(FittedAs::Counts | FittedAs::Binary | FittedAs::Any));
    // A code for a missing cell is no value. The cells were copied, so the keys may be blanked too.
    sheet.blank_out(&options.missing, |code| code);
    let absent = match options.absent {
        Some(given) => given,
        None if may_be_counts && lack_their_zeros(sheet.column(2), options.fitted_as) => {
            sheet
                .remarks
                .push("no zero is listed, and the model is for counts or presences".to_owned());
            Absent::Zero
        }
        None => Absent::Missing,
    };
    let mut wide = Sheet {
        rows: rows.labels.len(),
        names: columns.labels,
        named: true,
        ids: Some(rows.labels.iter().collect()),
        storage: Storage::Triplets(cells, absent),
        remarks: sheet.remarks,
        cautions: sheet.cautions,
        ..Sheet::default()
    };
    wide.spread_coding(coding);
    Ok(wide)
}

/// Adds the `expected` columns that a long table has no cell of, and says which of its own will not be used.
pub fn complete(sheet: &mut Sheet, expected: &mut Expected) -> Result<()> {
    // The order of first appearance means nothing, so even V1, V2, … go by name.
    expected.named = true;
    let known = LabelIndex::from_labels(&expected.names);
    let mut taken: HashSet<String> = sheet.names.iter().cloned().collect();
    for name in &mut sheet.names {
        // Another spelling of one of the model's names becomes that name, unless a column has it.
        if let Some(at) = known.find(name)
            && taken.insert(expected.names[at].clone())
        {
            name.clone_from(&expected.names[at]);
        }
    }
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
