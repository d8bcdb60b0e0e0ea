//! The Gaussian likelihood of rows whose covariance is LLᵀ + Ψ, with Ψ diagonal.
//!
//! With M = I + LᵀΨ⁻¹L and r = LᵀΨ⁻¹(y − b) over a row's observed cells, minus twice its logarithm is
//! Σ [log 2πψ + (y − b)²/ψ] + log det M − rᵀM⁻¹r.

use std::f64::consts::TAU;

use faer::{Mat, MatRef};
use pulp::Simd;

use crate::core::{Accepts, Context, Data, Error, Place, Result, split};
use crate::numerics::centred::Centred;
use crate::numerics::linalg::{self, Cholesky};
use crate::simd;

/// The total log-likelihood of the observed cells of `rows`, under d × k `loadings` L, d `noise`
/// variances ψ and d `means` b. It fails if a noise variance is not positive.
pub(crate) fn factor_log_likelihood(
    rows: &Data<'_>,
    loadings: MatRef<'_, f64>,
    noise: &[f64],
    means: &[f64],
    context: &Context,
) -> Result<f64> {
    let (d, k) = loadings.shape();
    Accepts::default().with_missing().with_sparse().check_new_rows(rows, d)?;
    let improper: Vec<usize> = (0..d).filter(|&j| noise[j] <= 0.0).collect();
    if !improper.is_empty() {
        let detail =
            "the noise variance is not positive, so the fit does not define a likelihood for rows";
        return Err(Error::data(detail).at(Place::columns(improper)));
    }
    // M is formed once for a complete row, and each missing cell's column is subtracted from a copy.
    let add_column = |precision: &mut [f64], j: usize, sign: f64| {
        for (a, b) in (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            precision[a * k + b] += sign * loadings[(j, a)] * loadings[(j, b)] / noise[j];
        }
    };
    let mut complete_precision: Vec<f64> =
        (0..k * k).map(|index| f64::from(index % (k + 1) == 0)).collect();
    (0..d).for_each(|j| add_column(&mut complete_precision, j, 1.0));
    let logs: Vec<f64> = noise.iter().map(|noise| (TAU * noise).ln()).collect();
    let deviance = |i: usize| {
        let mut precision = complete_precision.clone();
        let mut right = vec![0.0; k];
        let mut sum = 0.0;
        for j in 0..d {
            let residual = rows.cell(i, j) - means[j];
            if residual.is_nan() {
                add_column(&mut precision, j, -1.0);
                continue;
            }
            sum += logs[j] + residual * residual / noise[j];
            (0..k).for_each(|a| right[a] += loadings[(j, a)] * residual / noise[j]);
        }
        let mut scores = right.clone();
        if !linalg::solve_small(&mut precision, &mut scores, 0.0) {
            return f64::NAN;
        }
        sum + (0..k).map(|a| 2.0 * precision[a * k + a].ln() - right[a] * scores[a]).sum::<f64>()
    };
    if rows.missing_cells() > 0 || rows.sparse().is_some() {
        let parts =
            context.map(split(rows.rows(), d * k, 64), |part| part.map(deviance).sum::<f64>());
        return Ok(-0.5 * parts.iter().sum::<f64>());
    }
    let precision = Mat::from_fn(k, k, |a, b| complete_precision[a.max(b) * k + a.min(b)]);
    let Some(precision) = Cholesky::new(precision) else { return Ok(f64::NAN) };
    let constant = logs.iter().sum::<f64>() + precision.pivots().map(f64::ln).sum::<f64>();
    let squares =
        mahalanobis_sum(Centred::new(rows.dense(), means), loadings, noise, &precision, context);
    Ok(-0.5 * (rows.rows() as f64 * constant + squares))
}

/// The sum of (y − b)ᵀΨ⁻¹(y − b) − rᵀM⁻¹r over complete `centred` rows, given the Cholesky factor
/// of the `precision` M that they share.
fn mahalanobis_sum(
    centred: Centred<'_>,
    loadings: MatRef<'_, f64>,
    noise: &[f64],
    precision: &Cholesky,
    context: &Context,
) -> f64 {
    let (d, k) = loadings.shape();
    let mut weights = Mat::from_fn(k, d, |a, j| loadings[(j, a)] / noise[j]);
    precision.forward(weights.as_mut());
    let precisions: Vec<f64> = noise.iter().map(|noise| noise.recip()).collect();
    let parts = context.map(split(centred.shape().0, d * k, 64), |part| {
        let mut sum = 0.0;
        centred.for_each_block(part, 1, |_, block| {
            sum += match block.try_as_row_major() {
                Some(rows) => rows
                    .row_iter()
                    .map(|row| weighted_squares(row.as_slice(), &precisions))
                    .sum::<f64>(),
                None => {
                    let columns = block.col_iter().zip(&precisions);
                    columns.map(|(y, precision)| precision * linalg::column_dot(y, y)).sum()
                }
            };
            let whitened = linalg::product(block, weights.transpose());
            sum -= linalg::frobenius_dot(whitened.as_ref(), whitened.as_ref());
        });
        sum
    });
    parts.iter().sum()
}

/// Σⱼ wⱼyⱼ² for `values` y and `weights` w.
#[pulp::with_simd(weighted_squares = simd::arch())]
#[inline(always)]
fn weighted_squares_with<S: Simd>(simd: S, values: &[f64], weights: &[f64]) -> f64 {
    let (vectors, rest) = S::as_simd_f64s(values);
    let (weight_vectors, other_weights) = S::as_simd_f64s(weights);
    let mut sums = simd.splat_f64s(0.0);
    for (&y, &weight) in vectors.iter().zip(weight_vectors) {
        sums = simd.mul_add_e_f64s(simd.mul_f64s(y, y), weight, sums);
    }
    simd.reduce_sum_f64s(sums) + rest.iter().zip(other_weights).map(|(y, w)| w * y * y).sum::<f64>()
}
