//! Detection of a total or a mean score that was left among its own items.

use faer::{Mat, MatRef};

use super::sample;
use crate::core::{Context, Data, Place, Remedy, Warning, WarningKind};
use crate::numerics::centred::Centred;
use crate::numerics::linalg::Cholesky;
use crate::words::listed;

/// The search inverts the covariance, which in wider tables would cost as much as a fit.
const MAX_COLUMNS: usize = 60;

/// Rounding a mean of ratings to a whole number leaves about a tenth of its variance unexplained.
const MIN_R_SQUARED: f64 = 0.7;

/// This fraction of each variance is added to it, so that an exact total leaves the covariance invertible.
const RIDGE: f64 = 1e-6;

/// A mean that was printed to two decimals is within this fraction of its standard deviation.
const PRINTED_ERROR: f64 = 0.01;

/// The relation has to hold in at least this many rows, so that it cannot be chance.
const MIN_ROWS: usize = 20;

/// Warns of the last column that is the sum or the mean of some others, on a subsample of the
/// complete rows. `names` holds the columns' names for the message.
///
/// A column is a candidate if its regression on all the others has an R² of at least
/// [`MIN_R_SQUARED`]. Its items are the columns with over half the largest coefficient, and
/// [`composite_kind`] confirms the relation row by row.
pub(super) fn find_composite(data: &Data<'_>, names: &[String]) -> Option<Warning> {
    let d = data.columns();
    if !(3..=MAX_COLUMNS).contains(&d) {
        return None;
    }
    let is_complete = |&i: &usize| (0..d).all(|j| !data.cell(i, j).is_nan());
    let rows: Vec<usize> = sample::rows(data).into_iter().filter(is_complete).collect();
    if rows.len() < MIN_ROWS.max(2 * d) {
        return None;
    }
    let values = Mat::from_fn(rows.len(), d, |i, j| data.cell(rows[i], j));
    let covariance = regularised_covariance(values.as_ref());
    let mut precision = Mat::identity(d, d);
    Cholesky::new(covariance.clone())?.solve(precision.as_mut());

    // Totals usually stand last, and of three columns that add up, each is a difference of the others.
    (0..d).rev().find_map(|j| {
        let r_squared = 1.0 - (covariance[(j, j)] * precision[(j, j)]).recip();
        if r_squared < MIN_R_SQUARED {
            return None;
        }
        // In the regression of a composite on all other columns, its items have equal coefficients.
        let coefficient =
            |l: usize| if l == j { 0.0 } else { -precision[(l, j)] / precision[(j, j)] };
        let largest = (0..d).map(coefficient).fold(0.0, f64::max);
        let items: Vec<usize> = (0..d).filter(|&l| coefficient(l) > largest / 2.0).collect();
        let relation = composite_kind(values.as_ref(), j, &items, covariance[(j, j)].sqrt())?;
        let items: Vec<&String> = items.iter().map(|&l| &names[l]).collect();
        let detail = format!(
            "this is the {relation} of {}, so their noise is counted a second time and can \
                be mistaken for a factor",
            listed(&items)
        );
        Some(
            Warning::new(WarningKind::Input, Place::columns([j]), detail)
                .with_remedy(Remedy::DropColumns),
        )
    })
}

/// The covariance of `values`, with a small ridge that keeps it invertible.
fn regularised_covariance(values: MatRef<'_, f64>) -> Mat<f64> {
    let (n, d) = values.shape();
    let means: Vec<f64> = values.col_iter().map(|column| column.sum() / n as f64).collect();
    let gram = Centred::new(values, &means).gram(&Context::default().with_threads(1));
    let mut covariance = gram / n as f64;
    for j in 0..d {
        // A constant column gets variance 1, which leaves it unrelated to the others.
        let variance = covariance[(j, j)];
        covariance[(j, j)] = if variance > 0.0 { variance * (1.0 + RIDGE) } else { 1.0 };
    }
    covariance
}

/// Returns "sum", "mean" or "rounded mean" if column `j` is that function of the columns `items` in
/// every row, and otherwise `None`.
///
/// A sum or a mean needs two items, and must hold to [`PRINTED_ERROR`] times the column's standard
/// `deviation`. A rounded mean needs three items, and must be an integer within ½ of their mean.
fn composite_kind(
    values: MatRef<'_, f64>,
    j: usize,
    items: &[usize],
    deviation: f64,
) -> Option<&'static str> {
    if items.len() < 2 {
        return None;
    }
    let is_rounded = values.col(j).iter().all(|value| value.fract() == 0.0);
    let holds = |divisor: f64, tolerance: f64| {
        values.row_iter().all(|row| {
            let sum: f64 = items.iter().map(|&l| row[l]).sum();
            (row[j] - sum / divisor).abs() <= tolerance
        })
    };
    let printed = PRINTED_ERROR * deviation;
    let count = items.len() as f64;
    if holds(1.0, printed) {
        Some("sum")
    } else if holds(count, printed) {
        Some("mean")
    } else {
        // Two items that mostly agree would have any third one within a half of their mean.
        (is_rounded && items.len() > 2 && holds(count, 0.5)).then_some("rounded mean")
    }
}
