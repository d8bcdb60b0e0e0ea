//! Detection of new rows whose categories are coded differently from the fitted ones.

use crate::core::{ColumnKind, Data, Place, TableKind, Warning, WarningKind};
use crate::words::{counted, significant};

/// A rare category can be absent from the fitted rows by chance, but then it fills at most this
/// fraction of the new cells.
const MAX_FRACTION_BY_CHANCE: f64 = 0.02;

/// Lists the values of each binary or ordinal column of `data`. Other columns have none.
///
/// The list is empty for a table without such columns, and for a sparse one.
pub fn categories(data: &Data<'_>) -> Vec<Vec<f64>> {
    if data.sparse().is_some() {
        return Vec::new();
    }
    let classification = data.classification();
    if matches!(classification.kind(), TableKind::Continuous | TableKind::Counts) {
        return Vec::new();
    }
    let levels = |(j, kind): (usize, &ColumnKind)| match kind {
        ColumnKind::Binary | ColumnKind::Ordinal => {
            classification.levels(j).unwrap_or(&[]).to_vec()
        }
        _ => Vec::new(),
    };
    classification.columns().iter().enumerate().map(levels).collect()
}

/// Warns if over 2% of the cells in the categorical columns of `rows` hold a value that is not
/// among that column's [`categories`] in the fitted data.
pub fn check_new_levels(rows: &Data<'_>, categories: &[Vec<f64>]) -> Option<Warning> {
    if categories.len() != rows.columns() {
        return None;
    }
    let is_categorical: Vec<bool> = categories.iter().map(|levels| !levels.is_empty()).collect();
    let mut cells = 0;
    let mut unseen = vec![0; categories.len()];
    let mut example = None;
    rows.for_each_cell(&is_categorical, |_, j, value, _| {
        cells += 1;
        if !categories[j].contains(&value) {
            unseen[j] += 1;
            example.get_or_insert(value);
        }
    });
    let count: usize = unseen.iter().sum();
    let example = example.filter(|_| count as f64 > MAX_FRACTION_BY_CHANCE * f64::from(cells))?;
    let example =
        if example.fract() == 0.0 { example.to_string() } else { significant(example, 4) };
    let detail = format!(
        "{} a value, such as {example}, that the column never had when the model was fitted. If the answers \
         are coded in another way, the scores are wrong",
        counted(count, "cell") + if count == 1 { " holds" } else { " hold" }
    );
    let columns = (0..unseen.len()).filter(|&j| unseen[j] > 0);
    Some(Warning::new(WarningKind::Input, Place::columns(columns), detail))
}
