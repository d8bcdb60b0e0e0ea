//! How close an estimate is to the truth: angles between subspaces, and correlations between latents.

use std::ops::Range;

use faer::{Col, Mat, MatRef};

use crate::core::require_cells;
use crate::core::{Data, Error, Input, Place, Result, memory};
use crate::numerics::linalg;

/// The principal angles between the column spans of `a` and `b`, in radians, ascending.
///
/// Each angle comes from both its sine and its cosine, so tiny and near-right angles keep their digits.
/// Matrices without full column rank are refused.
pub fn principal_angles(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Vec<f64>> {
    Ok(sines_and_cosines(a, b)?.into_iter().map(|(sine, cosine)| sine.atan2(cosine)).collect())
}

/// The sine of the largest principal angle between two d × k bases, from 0 to 1.
///
/// ```
/// # use latentkit_estimators::{faer::mat, subspace_error};
/// let (a, b) = (mat![[1.0], [0.0]], mat![[4.0], [3.0]]);
/// assert!((subspace_error(a.as_ref(), b.as_ref())? - 0.6).abs() < 1e-15);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
pub fn subspace_error(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<f64> {
    if a.ncols() != b.ncols() {
        return Err(Error::rank(format!(
            "the subspaces differ in dimension: {} and {}",
            a.ncols(),
            b.ncols()
        )));
    }
    Ok(sines_and_cosines(a, b)?.last().map_or(0.0, |(sine, _)| sine.min(1.0)))
}

fn sines_and_cosines(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Vec<(f64, f64)>> {
    require_comparable(a, b)?;
    let (a, b) = (
        linalg::orthonormal_basis(a, "the first basis")?,
        linalg::orthonormal_basis(b, "the second basis")?,
    );
    let (larger, mut smaller) = if a.ncols() >= b.ncols() { (a, b) } else { (b, a) };
    let overlap = linalg::product(larger.transpose(), smaller.as_ref());
    linalg::multiply_add(smaller.as_mut(), -1.0, larger.as_ref(), overlap.as_ref());
    let sines = linalg::thin_svd(smaller.as_ref())?.values.into_iter().rev();
    Ok(sines.zip(linalg::thin_svd(overlap.as_ref())?.values).collect())
}

/// Refuses matrices with different rows, or too large for the copies and cross-products that a comparison makes.
fn require_comparable(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<()> {
    if a.nrows() != b.nrows() {
        return Err(Error::data(format!(
            "the two matrices have {} and {} rows",
            a.nrows(),
            b.nrows()
        )));
    }
    let rows = a.nrows() as f64;
    let columns = (a.ncols() + b.ncols()) as f64;
    memory::require(8.0 * columns * (4.0 * rows + columns), || {
        format!("comparing {rows} rows of {} and {} columns", a.ncols(), b.ncols())
    })
}

/// The best one-to-one pairing of true with estimated latents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Matching {
    /// The mean, over the true latents, of the absolute correlation with their partners, from 0 to 1.
    /// One without a partner counts 0.
    pub mcc: f64,
    /// (true column, estimated column, signed correlation), by true column.
    pub pairs: Vec<(usize, usize, f64)>,
    /// Estimated columns that never vary, and so correlate 0 with everything.
    pub constant: Vec<usize>,
}

/// The mean correlation coefficient between n × d `truth` and n × k `estimate`, by exact assignment.
pub fn mcc(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<Matching> {
    let (z, h, constant) = standardised_pair(truth, estimate)?;
    Ok(Matching { constant, ..matched(z, h)? })
}

/// [`mcc`] by Spearman's correlation, which no monotone map of a latent changes.
///
/// ```
/// # use latentkit_estimators::{faer::mat, mcc_spearman};
/// let (z, h) = (mat![[1.0], [2.0], [2.0], [3.0]], mat![[1.0], [-5.0], [-6.0], [-99.0]]);
/// assert!((mcc_spearman(z.as_ref(), h.as_ref())?.mcc - 0.9_f64.sqrt()).abs() < 1e-15);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
pub fn mcc_spearman(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<Matching> {
    require_comparable(truth, estimate)?;
    mcc(ranks(truth)?.as_ref(), ranks(estimate)?.as_ref())
}

/// Each cell's rank in its column. Ties share the mean of theirs.
fn ranks(values: MatRef<'_, f64>) -> Result<Mat<f64>> {
    complete(values)?;
    let mut ranks = Mat::zeros(values.nrows(), values.ncols());
    for (j, column) in values.col_iter().enumerate() {
        let mut order: Vec<usize> = (0..values.nrows()).collect();
        order.sort_unstable_by(|&a, &b| column[a].total_cmp(&column[b]));
        let mut below = 0;
        for tied in order.chunk_by(|&a, &b| column[a] == column[b]) {
            tied.iter().for_each(|&i| ranks[(i, j)] = (2 * below + tied.len()) as f64 / 2.0);
            below += tied.len();
        }
    }
    Ok(ranks)
}

/// The mean of Tucker's congruence, the cosine of two columns, between d × k `truth` and `estimate` under the best pairing.
pub fn congruence(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<Matching> {
    require_comparable(truth, estimate)?;
    let unit = |matrix: MatRef<'_, f64>| {
        let inverses: Vec<f64> = complete(matrix)?
            .values()
            .col_iter()
            .map(|column| 1.0 / column.norm_l2().max(f64::MIN_POSITIVE))
            .collect();
        Ok(linalg::scale_columns(matrix, &inverses))
    };
    matched(unit(truth)?, unit(estimate)?)
}

/// The best pairing of the unit columns of `z` and `h`.
fn matched(z: Mat<f64>, h: Mat<f64>) -> Result<Matching> {
    let correlations = linalg::product(z.transpose(), h.as_ref());
    let sizes = correlations.row_iter().flat_map(|row| row.iter().map(|r| r.abs())).collect();
    let (rows, columns) = lsap::solve(z.ncols(), h.ncols(), &sizes, true)
        .map_err(|_| Error::numerical("the assignment has no solution"))?;
    let pairs: Vec<_> = rows
        .into_iter()
        .zip(columns)
        .map(|(i, j)| (i, j, correlations[(i, j)].clamp(-1.0, 1.0)))
        .collect();
    let mcc = pairs.iter().map(|(.., r)| r.abs()).sum::<f64>() / z.ncols() as f64;
    Ok(Matching { mcc, pairs, constant: Vec::new() })
}

/// Amari's distance between two d × k mixing matrices: 0 if they differ by order and scale alone, and at most 1.
pub fn amari_distance(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    require_comparable(truth, estimate)?;
    let gains = linalg::product(linalg::pseudo_inverse(estimate, f64::EPSILON)?.as_ref(), truth);
    let spread = |gains: MatRef<'_, f64>| {
        gains.col_iter().map(|column| column.norm_l1() / column.norm_max() - 1.0).sum::<f64>()
    };
    let (k, m) = gains.shape();
    Ok((spread(gains.as_ref()) + spread(gains.transpose())) / (2 * k * m - k - m).max(1) as f64)
}

/// The mean R² of the true latents' linear regressions on the estimated ones.
///
/// Each row is predicted by the regression on all the others, so the order of the rows cannot matter.
pub fn latent_r2(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    let (z, h, _) = standardised_pair(truth, estimate)?;
    let (n, k) = h.shape();
    if n / 2 < k + 2 {
        return Err(Error::data(format!(
            "{n} rows are too few to fit and score a regression on {k} columns"
        )));
    }
    let svd = linalg::thin_svd(h.as_ref())?;
    let rank =
        svd.values.iter().filter(|&&value| value > n as f64 * f64::EPSILON * svd.values[0]).count();
    let span = svd.left.subcols(0, rank);
    let fitted = linalg::product(span, linalg::product(span.transpose(), z.as_ref()).as_ref());
    let free: Vec<f64> =
        span.row_iter().map(|row| 1.0 - 1.0 / n as f64 - row.squared_norm_l2()).collect();
    // A row with a direction to itself has nothing to be predicted from.
    let left_out = |i: usize, j: usize| {
        if free[i] > 1e-9 { z[(i, j)] - (z[(i, j)] - fitted[(i, j)]) / free[i] } else { 0.0 }
    };
    r2(z.as_ref(), Mat::from_fn(n, z.ncols(), left_out).as_ref())
}

/// The share of 0/1 `labels` that `probabilities` predict; NaN if those are incomplete.
///
/// Neighbouring columns that have a single 1 in every row are the classes of one label, and the likeliest is predicted.
#[doc(hidden)]
pub fn accuracy(labels: MatRef<'_, f64>, probabilities: MatRef<'_, f64>) -> f64 {
    if probabilities.shape() != labels.shape() || probabilities.has_nan() {
        return f64::NAN;
    }
    grouped_accuracy(labels, probabilities, &label_groups(labels))
}

/// [`accuracy`], with the columns of each label given.
pub(crate) fn grouped_accuracy(
    labels: MatRef<'_, f64>,
    probabilities: MatRef<'_, f64>,
    groups: &[Range<usize>],
) -> f64 {
    let is_right = |i: usize, group: &Range<usize>| match group.len() {
        1 => (probabilities[(i, group.start)] > 0.5) == (labels[(i, group.start)] == 1.0),
        _ => group
            .clone()
            .max_by(|&a, &b| probabilities[(i, a)].total_cmp(&probabilities[(i, b)]))
            .is_some_and(|likeliest| labels[(i, likeliest)] == 1.0),
    };
    let right: usize = groups
        .iter()
        .map(|group| (0..labels.nrows()).filter(|&i| is_right(i, group)).count())
        .sum();
    right as f64 / (labels.nrows() * groups.len()) as f64
}

/// The columns of each label: a run with a single 1 in every row, or else one column.
pub(crate) fn label_groups(labels: MatRef<'_, f64>) -> Vec<Range<usize>> {
    let (mut groups, mut first) = (Vec::new(), 0);
    while first < labels.ncols() {
        let mut sums = Col::<f64>::zeros(labels.nrows());
        let is_full = |&j: &usize| {
            sums += labels.col(j);
            sums.sum() >= labels.nrows() as f64
        };
        let last = (first..labels.ncols())
            .find(is_full)
            .filter(|_| sums.iter().all(|&sum| sum == 1.0))
            .unwrap_or(first);
        groups.push(first..last + 1);
        first = last + 1;
    }
    groups
}

/// The mean over columns of 1 − (residual sum of squares)/(total sum of squares).
pub fn r2(truth: MatRef<'_, f64>, predicted: MatRef<'_, f64>) -> Result<f64> {
    if truth.shape() != predicted.shape() {
        return Err(Error::data(format!(
            "the predictions are {} × {}, not {} × {}",
            predicted.nrows(),
            predicted.ncols(),
            truth.nrows(),
            truth.ncols()
        )));
    }
    let means = varying(truth)?.centre(true);
    let explained = |j: usize| {
        let total: f64 = truth.col(j).iter().map(|y| (y - means[j]).powi(2)).sum();
        1.0 - (truth.col(j) - predicted.col(j)).squared_norm_l2() / total
    };
    Ok((0..means.len()).map(explained).sum::<f64>() / means.len() as f64)
}

fn complete(matrix: MatRef<'_, f64>) -> Result<Data<'_>> {
    require_cells(Input::Values, matrix, f64::is_finite, "cannot be compared")?;
    Data::new(matrix)
}

fn varying(truth: MatRef<'_, f64>) -> Result<Data<'_>> {
    let truth = complete(truth)?;
    match truth.constant_columns() {
        constant if constant.is_empty() => Ok(truth),
        constant => Err(Error::data("the true values never vary, so there is nothing to recover")
            .at(Place::columns(constant))),
    }
}

/// Both matrices with centred columns of unit length, and the estimate's constant columns, left at 0.
fn standardised_pair(
    truth: MatRef<'_, f64>,
    estimate: MatRef<'_, f64>,
) -> Result<(Mat<f64>, Mat<f64>, Vec<usize>)> {
    require_comparable(truth, estimate)?;
    let standardise = |data: &Data<'_>| {
        let (values, means) = (data.values(), data.centre(true));
        let centred = Mat::from_fn(data.rows(), data.columns(), |i, j| values[(i, j)] - means[j]);
        let inverse_lengths: Vec<f64> = centred
            .col_iter()
            .map(|column| 1.0 / column.norm_l2().max(f64::MIN_POSITIVE))
            .collect();
        linalg::scale_columns(centred.as_ref(), &inverse_lengths)
    };
    let estimate = complete(estimate)?;
    Ok((standardise(&varying(truth)?), standardise(&estimate), estimate.constant_columns()))
}
