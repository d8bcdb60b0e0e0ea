//! Detection of columns that are identifiers, indices or times, and not variables.

use std::collections::HashSet;

use faer::Mat;

use super::sample;
use crate::compare::mcc;
use crate::core::{Data, Domain, Place, Remedy, Warning, WarningKind};

/// In fewer rows than this, a variable may look like an index by chance.
const MIN_ROWS: usize = 10;

/// Distinct integers that all have the same number of digits are serial numbers, from this size on.
const MIN_SERIAL_NUMBER: f64 = 1e5;

/// A column with this fraction of the total variance is the first component by itself. With fewer
/// columns than the second constant it must have more, since loadings alone can then differ that much.
const DOMINANT_FRACTION: f64 = 0.95;
const FEW_COLUMNS: f64 = 10.0;

/// Warns of the columns that look like identifiers, unless they are the majority. Such a column
/// passes [`is_index`], or holds distinct integers of at least [`MIN_SERIAL_NUMBER`] that all have
/// the same number of digits.
///
/// Unless the estimator `is_scale_invariant`, it also warns of a [`dominant_column`]. If the
/// estimator's `domain` is not real, that column must also hold distinct integers and be
/// uncorrelated with the others.
pub(super) fn find_identifiers(
    data: &Data<'_>,
    domain: Domain,
    is_scale_invariant: bool,
) -> Vec<Warning> {
    let (n, d) = data.shape();
    if n < MIN_ROWS || d < 2 {
        return Vec::new();
    }
    let rows = sample::rows(data);
    let is_identifier = |&j: &usize| {
        let column = data.summaries()[j];
        let has_fixed_digits = column.min >= MIN_SERIAL_NUMBER
            && column.min.log10().floor() == column.max.log10().floor();
        is_index(data, j) || (has_fixed_digits && are_distinct_integers(data, &rows, j))
    };
    let mut identifiers: Vec<usize> = (0..d).filter(is_identifier).collect();
    // If most columns look like this, they are the data.
    if 2 * identifiers.len() > d {
        identifiers.clear();
    }
    let mut warnings = Vec::new();
    if !identifiers.is_empty() {
        let detail = "this looks like an index, a time or a code, yet it is fitted as a variable";
        let warning = Warning::new(WarningKind::Input, Place::columns(identifiers.clone()), detail);
        warnings.push(warning.with_remedies([Remedy::DropColumns, Remedy::UseAsId]));
    }

    // Counts can differ greatly in size, so one dominant column of them is suspect only if it acts like an id.
    let acts_like_id =
        |j| are_distinct_integers(data, &rows, j) && !correlates_with_others(data, &rows, j);
    if !is_scale_invariant
        && let Some(j) = dominant_column(data, &rows)
        && !identifiers.contains(&j)
        && (domain == Domain::Real || acts_like_id(j))
    {
        let detail = "this has nearly all the variance, so it will be the first component, and it may be an id, a time or a code";
        let warning = Warning::new(WarningKind::Input, Place::columns([j]), detail)
            .with_remedy(Remedy::DropColumns)
            .with_remedies((domain == Domain::Real).then_some(Remedy::Standardize));
        warnings.push(warning);
    }
    warnings
}

/// Whether the values of column `j` in these `rows` are integers, and no two are equal.
fn are_distinct_integers(data: &Data<'_>, rows: &[usize], j: usize) -> bool {
    let mut seen = HashSet::new();
    sample::observed(data, rows.iter().copied(), j)
        .all(|y| y.fract() == 0.0 && seen.insert(y.to_bits()))
}

/// The column whose fraction of the total variance in these `rows` exceeds [`DOMINANT_FRACTION`],
/// if there is one. With d columns, fewer than [`FEW_COLUMNS`], the fraction that the others may
/// have shrinks by the factor (d / `FEW_COLUMNS`)².
fn dominant_column(data: &Data<'_>, rows: &[usize]) -> Option<usize> {
    let sum_of_squares = |j: usize| {
        let mean = data.summaries()[j].mean;
        sample::observed(data, rows.iter().copied(), j).map(|y| (y - mean).powi(2)).sum::<f64>()
    };
    let squares: Vec<f64> = match data.weights() {
        Some(_) => (0..data.columns()).map(sum_of_squares).collect(),
        None => sample::column_sums(data, rows, |deviation| deviation * deviation),
    };
    let total: f64 = squares.iter().sum();
    let remainder =
        (1.0 - DOMINANT_FRACTION) * (data.columns() as f64 / FEW_COLUMNS).powi(2).min(1.0);
    squares.iter().position(|&square| square > (1.0 - remainder) * total)
}

/// Whether the log counts of column `j` correlate significantly with those of any of the first few others.
fn correlates_with_others(data: &Data<'_>, rows: &[usize], j: usize) -> bool {
    const MAX_COMPARED: usize = 16;
    const MIN_Z: f64 = 3.5;
    let log_counts =
        |j: usize| Mat::from_fn(rows.len(), 1, |i, _| data.values()[(rows[i], j)].max(0.0).ln_1p());
    let own = log_counts(j);
    let threshold = MIN_Z / (rows.len() as f64).sqrt();
    (0..data.columns().min(MAX_COMPARED)).filter(|&other| other != j).any(|other| {
        mcc(own.as_ref(), log_counts(other).as_ref()).is_ok_and(|matching| matching.mcc > threshold)
    })
}

/// Whether column `j` is strictly increasing (1, 2, 3, …), cycles through an increasing sequence (1,
/// 2, 3, 1, 2, 3, …), or increases in blocks of equal length (1, 1, 2, 2, …). A cycle needs a
/// period of at least 3, and three repeats plus [`MIN_ROWS`] rows. There must be more than three
/// blocks.
fn is_index(data: &Data<'_>, j: usize) -> bool {
    // A pattern counts once it has been repeated this many times.
    const MIN_REPEATS: usize = 3;
    let n = data.rows();
    let column = |i: usize| data.cell(i, j);
    let period = 1 + (1..n).take_while(|&i| column(i) > column(i - 1)).count();
    let block = 1 + (1..n).take_while(|&i| column(i) == column(0)).count();
    let is_cyclic = period > 2
        && n >= MIN_REPEATS * period + MIN_ROWS
        && (period..n).all(|i| column(i) == column(i - period));
    let follows_blocks = |i: usize| {
        if i.is_multiple_of(block) { column(i) > column(i - 1) } else { column(i) == column(i - 1) }
    };
    let is_blocked = block > 1 && n > MIN_REPEATS * block && (1..n).all(follows_blocks);
    period == n || is_cyclic || is_blocked
}
