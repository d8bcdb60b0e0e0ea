//! Detection of a code such as 0 for "not applicable", which is adjacent to a rating scale.
//!
//! No gap separates such a code from the ratings. But the rows in a true lowest category are lower
//! on the other items than the rows in the next category, whereas the rows with a code are average.
//! An item's rest score is a weighted sum of a row's other items.

use faer::Mat;

use super::sample;
use crate::core::{ColumnKind, Data, Place, Remedy, Warning, WarningKind};
use crate::numerics::linalg;

/// At most this many items and rows are examined.
const MAX_ITEMS: usize = 32;
const MAX_ROWS: usize = 2000;

/// With fewer levels, the category beside the end is itself near the average.
const MIN_LEVELS: usize = 4;

/// The test statistic is standard normal if the two categories are alike, and negative on a real scale.
const MIN_Z: f64 = 3.5;

/// Warns if the lowest or highest value of the ordinal columns seems to be a code for a missing
/// cell, because its [`reversal_statistic`] exceeds [`MIN_Z`]. It needs three columns with at least
/// [`MIN_LEVELS`] levels.
pub(super) fn find_code_beside_scale(data: &Data<'_>) -> Option<Warning> {
    // A code beside a scale is a whole number, and classifying the table costs more than seeing that.
    let is_whole = |value: f64| value.fract() == 0.0;
    if !data.summaries().iter().any(|column| is_whole(column.min) || is_whole(column.max)) {
        return None;
    }
    let classification = data.classification();
    let has_scale = |&j: &usize| {
        classification.columns()[j] == ColumnKind::Ordinal
            && classification.levels(j).is_some_and(|levels| levels.len() >= MIN_LEVELS)
    };
    let ordinal: Vec<usize> = (0..data.columns()).filter(has_scale).collect();
    if ordinal.len() < 3 {
        return None;
    }
    let items: Vec<usize> =
        sample::evenly_spaced(ordinal.len(), MAX_ITEMS).iter().map(|&item| ordinal[item]).collect();
    let rows = sample::evenly_spaced(data.rows(), MAX_ROWS);
    let values = Mat::from_fn(rows.len(), items.len(), |i, item| data.cell(rows[i], items[item]));

    let mut levels: Vec<f64> =
        items.iter().filter_map(|&j| classification.levels(j)).flatten().copied().collect();
    levels.sort_by(f64::total_cmp);
    levels.dedup();
    let last = levels.len() - 1;
    let ends = [(levels[0], levels[1], "lowest"), (levels[last], levels[last - 1], "highest")];
    let (code, _, which) =
        ends.into_iter().find(|&(end, next, _)| reversal_statistic(&values, end, next) > MIN_Z)?;

    let has_code = |&j: &usize| classification.levels(j).is_some_and(|all| all.contains(&code));
    let detail = format!(
        "the rows with a {code} are nearer to the average on the other items than those in the next category, so {code} is \
         not the {which} category, and may stand for a missing cell"
    );
    let place = Place::columns(ordinal.into_iter().filter(has_code));
    let remedy = Remedy::DeclareMissing(Some(code.to_string()));
    Some(Warning::new(WarningKind::Heap, place, detail).with_remedy(remedy))
}

/// The z statistic for the hypothesis that the rows with the value `end` on an item have less
/// extreme rest scores than the rows in the adjacent category `next`. It is pooled over the items,
/// which are the columns of `values`, and is positive if the hypothesis holds.
fn reversal_statistic(values: &Mat<f64>, end: f64, next: f64) -> f64 {
    let (n, d) = values.shape();
    // In the rest scores the suspect value counts as the next category, so that it cannot vouch for
    // itself. Counting it as missing would make a row with only lowest answers look average.
    let merged = |value: f64| if value == end { next } else { value };
    let mut centred = Mat::<f64>::zeros(n, d);
    for j in 0..d {
        let answers = || values.col(j).iter().copied().filter(|value| !value.is_nan()).map(merged);
        let mean = answers().sum::<f64>() / answers().count() as f64;
        for i in (0..n).filter(|&i| !values[(i, j)].is_nan()) {
            centred[(i, j)] = merged(values[(i, j)]) - mean;
        }
    }
    // Each item's rest score weights the others by their covariances with it, which also gives
    // reverse-keyed items the right sign.
    let mut weights = linalg::product(centred.transpose(), centred.as_ref());
    weights.diagonal_mut().column_vector_mut().fill(0.0);
    let mut rest_scores = linalg::product(centred.as_ref(), weights.as_ref());
    // A row's own part in the weights would pull its rest score towards its own answer.
    for i in 0..n {
        let squares = centred.row(i).squared_norm_l2();
        for j in 0..d {
            rest_scores[(i, j)] -= centred[(i, j)] * (squares - centred[(i, j)].powi(2));
        }
    }

    // A row adds to several items' differences, so the variance is taken over rows.
    let mut by_row = vec![0.0; n];
    for j in 0..d {
        let rows_with = |level: f64| (0..n).filter(move |&i| values[(i, j)] == level);
        let in_both = || rows_with(end).chain(rows_with(next));
        let count = in_both().count() as f64;
        let fraction_at_end = rows_with(end).count() as f64 / count;
        let mean = in_both().map(|i| rest_scores[(i, j)]).sum::<f64>() / count;
        for i in in_both() {
            let contrast = f64::from(values[(i, j)] == end) - fraction_at_end;
            by_row[i] += contrast * (rest_scores[(i, j)] - mean);
        }
    }
    let towards_the_middle = (next - end).signum() * by_row.iter().sum::<f64>();
    towards_the_middle / by_row.iter().map(|term| term * term).sum::<f64>().sqrt()
}
