//! Tables, and columns, that are not observations of variables.

use std::collections::HashSet;

use faer::{ColRef, Mat};

use super::sample;
use super::suspicion::Suspicion;
use crate::compare::mcc;
use crate::core::{Data, Domain, Place, Warning, WarningKind};

/// A column with this share of all the variance is the first component by itself.
const SWAMPS: f64 = 0.95;

/// In fewer rows than this, a variable may look like an index by chance.
const LEAST_ROWS: usize = 10;

/// A square table that mirrors itself, or is blank across its diagonal.
///
/// It is surely a covariance or correlation matrix if no entry exceeds what its diagonal allows. Otherwise
/// it may hold distances or the edges of a graph, whose rows can be fitted on purpose.
pub(super) fn symmetric(data: &Data<'_>) -> Option<Suspicion> {
    let values = data.values();
    let d = data.columns();
    let pairs = || (0..d).flat_map(|i| (0..i).map(move |j| (i, j)));
    let mirrors = |(i, j): (usize, usize)| {
        values[(i, j)] == values[(j, i)] || values[(i, j)].is_nan() != values[(j, i)].is_nan()
    };
    if data.rows() != d || d <= 2 || !pairs().all(mirrors) {
        return None;
    }
    let is_within_diagonal = |(i, j): (usize, usize)| {
        let entry = values[(i, j)].abs().max(values[(j, i)].abs());
        let bound = (values[(i, i)] * values[(j, j)]).sqrt();
        entry < if bound.is_nan() { 1.0 } else { bound }
    };
    let detail = "the table is square and symmetric, so its rows may not be observations; if it holds covariances or correlations, give `--covariance`";
    let warning = Warning::new(WarningKind::Input, Place::Whole, detail);
    Some(Suspicion::new(warning, pairs().all(is_within_diagonal)))
}

/// The columns that look like an index, a time or a code, or that swamp the rest.
pub(super) fn intruders(data: &Data<'_>, domain: Domain, is_scale_free: bool) -> Vec<Warning> {
    let (n, d, rows) = (data.rows(), data.columns(), sample::rows(data));
    if n < LEAST_ROWS || d < 2 {
        return Vec::new();
    }
    let are_unique = |j: usize| {
        let mut seen = HashSet::new();
        sample::cells(data, rows.iter().copied(), j)
            .all(|y| y.fract() == 0.0 && seen.insert(y.to_bits()))
    };
    let is_code = |&j: &usize| {
        let column = data.summaries()[j];
        column.min >= 1e5
            && column.min.log10().floor() == column.max.log10().floor()
            && are_unique(j)
    };
    let mut found: Vec<usize> =
        (0..d).filter(|&j| counts_or_cycles(data.values().col(j)) || is_code(&j)).collect();
    // Where most columns look so, they are the data.
    found.truncate(if 2 * found.len() > d { 0 } else { d });
    let detail = "this looks like an index, a time or a code, yet it is fitted as a variable; if it is none, `--drop` it or make it the `--id`";
    let mut warnings: Vec<Warning> = (!found.is_empty())
        .then(|| Warning::new(WarningKind::Input, Place::columns(found.clone()), detail))
        .into_iter()
        .collect();

    let variance = |j: usize| {
        sample::cells(data, rows.iter().copied(), j)
            .map(|y| (y - data.summaries()[j].mean).powi(2))
            .sum::<f64>()
    };
    let variances: Vec<f64> = (0..if is_scale_free { 0 } else { d }).map(variance).collect();
    // Few columns can differ that much by their loadings alone.
    let rest = (1.0 - SWAMPS) * (d as f64 / 10.0).powi(2).min(1.0);
    let total: f64 = variances.iter().sum();
    let swamping = variances.iter().position(|variance| *variance > (1.0 - rest) * total);
    if let Some(j) = swamping.filter(|&j| {
        !found.contains(&j)
            && (domain == Domain::Real || (are_unique(j) && !follows_the_rest(data, &rows, j)))
    }) {
        let remedy = if domain == Domain::Real { ", and otherwise `--standardize`" } else { "" };
        let detail = format!(
            "this has nearly all the variance, so it will be the first component; `--drop` it if it is an id, a time or a code{remedy}"
        );
        warnings.push(Warning::new(WarningKind::Input, Place::columns([j]), detail));
    }
    warnings
}

/// Whether the counts in column `j` go with those of any of the first few others, as an id's would not.
fn follows_the_rest(data: &Data<'_>, rows: &[usize], j: usize) -> bool {
    let logs = Mat::from_fn(rows.len(), data.columns().min(16) + 1, |i, at| {
        data.values()[(rows[i], at.checked_sub(1).unwrap_or(j))].max(0.0).ln_1p()
    });
    let goes_with = |at: usize| {
        mcc(logs.subcols(0, 1), logs.subcols(at, 1))
            .is_ok_and(|found| found.mcc > 3.5 / (rows.len() as f64).sqrt())
    };
    (1..logs.ncols()).any(|at| at != j + 1 && goes_with(at))
}

/// Whether `column` only rises, in single steps or in equal runs, or rises and starts again with one period.
fn counts_or_cycles(column: ColRef<'_, f64>) -> bool {
    let n = column.nrows();
    let rising = 1 + (1..n).take_while(|&i| column[i] > column[i - 1]).count();
    let level = 1 + (1..n).take_while(|&i| column[i] == column[0]).count();
    let repeats = |i: usize| {
        if i.is_multiple_of(level) { column[i] > column[i - 1] } else { column[i] == column[i - 1] }
    };
    rising == n
        || (rising > 2
            && n >= 3 * rising + LEAST_ROWS
            && (rising..n).all(|i| column[i] == column[i - rising]))
        || (level > 1 && n > 3 * level && (1..n).all(repeats))
}
