//! How close an estimate is to the truth: angles between subspaces, and correlations between latents.

use faer::{Mat, MatRef};

use crate::interface::{Data, Error, Input, Place, Result, require};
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
    require_same_rows(a, b)?;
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

fn require_same_rows(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<()> {
    if a.nrows() != b.nrows() {
        return Err(Error::data(format!(
            "the two matrices have {} and {} rows",
            a.nrows(),
            b.nrows()
        )));
    }
    Ok(())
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
    Ok(Matching { mcc, pairs, constant })
}

/// The mean R² of the true latents' linear regressions on the estimated ones.
///
/// The regressions are fitted on the first half of the rows and scored on the second.
pub fn latent_r2(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    let (z, h, _) = standardised_pair(truth, estimate)?;
    let (n, k) = h.shape();
    if n / 2 < k + 2 {
        return Err(Error::data(format!(
            "{n} rows are too few to fit and score a regression on {k} columns"
        )));
    }
    let design =
        Mat::from_fn(n, k + 1, |i, j| if j < k { h[(i, j)] } else { 1.0 / (n as f64).sqrt() });
    let ((fitting, scoring), (known, held_out)) =
        (design.split_at_row(n / 2), z.split_at_row(n / 2));
    let coefficients =
        linalg::product(linalg::pseudo_inverse(fitting, n as f64 * f64::EPSILON)?.as_ref(), known);
    r2(held_out, linalg::product(scoring, coefficients.as_ref()).as_ref())
}

/// The mean over columns of 1 − (residual sum of squares)/(total sum of squares).
pub fn r2(truth: MatRef<'_, f64>, predicted: MatRef<'_, f64>) -> Result<f64> {
    if truth.shape() != predicted.shape() {
        return Err(Error::data(format!(
            "the predictions have shape {:?}, not {:?}",
            predicted.shape(),
            truth.shape()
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
    require(Input::Values, matrix, f64::is_finite, "cannot be compared")?;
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
    require_same_rows(truth, estimate)?;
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
