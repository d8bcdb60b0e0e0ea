//! Compares estimated with true latents or loadings, up to the order, sign and scale of their columns.

use faer::{Mat, MatRef};

use super::inputs::{require_comparable, require_finite, require_varying};
use super::predictions::r2;
use crate::core::{Data, Error, Result};
use crate::numerics::linalg;

/// A row whose leverage is within this of 1 alone determines some direction of the regression.
const LEVERAGE_TOLERANCE: f64 = 1e-9;

/// The best one-to-one pairing of true with estimated latents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Matching {
    /// The mean, over the true latents, of the absolute correlation with their partners, from 0 to 1.
    /// One without a partner counts 0.
    pub mcc: f64,
    /// The pairs as (true column, estimated column, signed correlation), in order of the true column.
    pub pairs: Vec<(usize, usize, f64)>,
    /// Estimated columns that never vary, and so correlate 0 with everything.
    pub constant: Vec<usize>,
}

/// The mean correlation coefficient (MCC) between n × d `truth` and n × k `estimate`. Their columns
/// are paired one to one, by an exact linear assignment, so that the sum of the absolute Pearson
/// correlations is largest.
pub fn mcc(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<Matching> {
    require_comparable(truth, estimate)?;
    let estimate = require_finite(estimate)?;
    let matching = match_columns(standardise(&require_varying(truth)?), standardise(&estimate))?;
    Ok(Matching { constant: estimate.constant_columns(), ..matching })
}

/// The [`mcc`] under Spearman's rank correlation, which no monotone map of a latent changes.
///
/// ```
/// # use latentkit_estimators::{faer::mat, mcc_spearman};
/// let z = mat![[1.0], [2.0], [2.0], [3.0]];
/// let h = mat![[1.0], [-5.0], [-6.0], [-99.0]];
/// assert!((mcc_spearman(z.as_ref(), h.as_ref())?.mcc - 0.9_f64.sqrt()).abs() < 1e-15);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
pub fn mcc_spearman(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<Matching> {
    require_comparable(truth, estimate)?;
    mcc(ranks(truth)?.as_ref(), ranks(estimate)?.as_ref())
}

/// Each cell's rank in its column. Tied cells get the mean of their ranks.
fn ranks(values: MatRef<'_, f64>) -> Result<Mat<f64>> {
    require_finite(values)?;
    let mut ranks = Mat::zeros(values.nrows(), values.ncols());
    for (j, column) in values.col_iter().enumerate() {
        let mut order: Vec<usize> = (0..values.nrows()).collect();
        order.sort_unstable_by(|&a, &b| column[a].total_cmp(&column[b]));
        let mut below = 0;
        for tied in order.chunk_by(|&a, &b| column[a] == column[b]) {
            for &i in tied {
                ranks[(i, j)] = (2 * below + tied.len()) as f64 / 2.0;
            }
            below += tied.len();
        }
    }
    Ok(ranks)
}

/// The mean absolute Tucker congruence (cosine) between the columns of `truth` and `estimate`,
/// which have d rows each.
///
/// Columns are paired one to one so that the mean is largest. The mean is over the columns of
/// `truth`, and one that is left unpaired counts 0.
pub fn congruence(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<Matching> {
    require_comparable(truth, estimate)?;
    require_finite(truth)?;
    require_finite(estimate)?;
    match_columns(normalise_columns(truth), normalise_columns(estimate))
}

/// Pairs columns of unit length so that the sum of their absolute dot products is largest.
fn match_columns(truth: Mat<f64>, estimate: Mat<f64>) -> Result<Matching> {
    let correlations = linalg::product(truth.transpose(), estimate.as_ref());
    let sizes = correlations.row_iter().flat_map(|row| row.iter().map(|r| r.abs())).collect();
    let (rows, columns) = lsap::solve(truth.ncols(), estimate.ncols(), &sizes, true)
        .map_err(|_| Error::numerical("the assignment has no solution"))?;
    let pairs: Vec<_> = rows
        .into_iter()
        .zip(columns)
        .map(|(i, j)| (i, j, correlations[(i, j)].clamp(-1.0, 1.0)))
        .collect();
    let mcc = pairs.iter().map(|(.., r)| r.abs()).sum::<f64>() / truth.ncols() as f64;
    Ok(Matching { mcc, pairs, constant: Vec::new() })
}

/// Amari's distance between two d × k mixing matrices: 0 if they differ by order and scale alone, and at most 1.
///
/// With G = |`estimate`⁺ `truth`| entry by entry, it sums (sum / maximum − 1) over the rows and the
/// columns of G, and divides by 2k(k − 1).
pub fn amari_distance(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    require_comparable(truth, estimate)?;
    require_finite(truth)?;
    require_finite(estimate)?;
    let gains = linalg::product(linalg::pseudo_inverse(estimate, f64::EPSILON)?.as_ref(), truth);
    let has_zero_column = |gains: MatRef<'_, f64>| gains.col_iter().any(|c| c.norm_max() == 0.0);
    if has_zero_column(gains.as_ref()) || has_zero_column(gains.transpose()) {
        return Err(Error::data(
            "a column of one mixing matrix has no component along the columns of the \
                other, so the distance is undefined",
        ));
    }
    // How far the columns are from having a single nonzero entry each.
    let crosstalk = |gains: MatRef<'_, f64>| {
        gains.col_iter().map(|column| column.norm_l1() / column.norm_max() - 1.0).sum::<f64>()
    };
    let (k, m) = gains.shape();
    Ok((crosstalk(gains.as_ref()) + crosstalk(gains.transpose()))
        / (2 * k * m - k - m).max(1) as f64)
}

/// The mean R² of the true latents' linear regressions on the estimated ones.
///
/// Each row is predicted by the regression on all the others, so the order of the rows cannot matter.
pub fn latent_r2(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    require_comparable(truth, estimate)?;
    let regressors = standardise(&require_finite(estimate)?);
    let truth = standardise(&require_varying(truth)?);
    let (n, k) = regressors.shape();
    if n / 2 < k + 2 {
        return Err(Error::data(format!(
            "{n} rows are too few to fit and score a regression on {k} columns"
        )));
    }
    let svd = linalg::thin_svd(regressors.as_ref())?;
    let tolerance = n as f64 * f64::EPSILON * svd.values[0];
    let rank = svd.values.iter().filter(|&&value| value > tolerance).count();
    let basis = svd.left.subcols(0, rank);
    let fitted =
        linalg::product(basis, linalg::product(basis.transpose(), truth.as_ref()).as_ref());

    // The leave-one-out (PRESS) residual is the ordinary residual divided by one minus the leverage.
    let one_minus_leverage: Vec<f64> =
        basis.row_iter().map(|row| 1.0 - 1.0 / n as f64 - row.squared_norm_l2()).collect();
    let predicted = Mat::from_fn(n, truth.ncols(), |i, j| {
        if one_minus_leverage[i] > LEVERAGE_TOLERANCE {
            truth[(i, j)] - (truth[(i, j)] - fitted[(i, j)]) / one_minus_leverage[i]
        } else {
            // The other rows say nothing about this one, so it is predicted by the mean.
            0.0
        }
    });
    r2(truth.as_ref(), predicted.as_ref())
}

/// Centres each column and scales it to unit length. A constant column becomes 0.
fn standardise(data: &Data<'_>) -> Mat<f64> {
    let values = data.values();
    let means = data.centre(true);
    let centred = Mat::from_fn(data.rows(), data.columns(), |i, j| values[(i, j)] - means[j]);
    normalise_columns(centred.as_ref())
}

/// Scales each column to unit length. A column of zeros stays 0.
fn normalise_columns(matrix: MatRef<'_, f64>) -> Mat<f64> {
    let inverse_lengths: Vec<f64> =
        matrix.col_iter().map(|column| 1.0 / column.norm_l2().max(f64::MIN_POSITIVE)).collect();
    linalg::scale_columns(matrix, &inverse_lengths)
}
