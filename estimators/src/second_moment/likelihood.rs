//! The Gaussian likelihood of rows whose covariance is LLᵀ + Ψ, with Ψ diagonal.
//!
//! With M = I + LᵀΨ⁻¹L and r = LᵀΨ⁻¹(y − b) over a row's observed cells, minus twice its logarithm is
//! Σ [log 2πψ + (y − b)²/ψ] + log det M − rᵀM⁻¹r.

use std::f64::consts::TAU;

use faer::MatRef;

use crate::core::{Accepts, Context, Data, Error, Place, Result, split};
use crate::numerics::linalg;

/// The total log-likelihood of the observed cells of `rows`, under d × k `loadings` L, d `noise`
/// variances ψ and d `means` b. It fails if a noise variance is not positive.
pub(super) fn factor_log_likelihood(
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
        let detail = "the noise variance is not positive, so the fit gives rows no likelihood";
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
    let parts = context.map(split(rows.rows(), d * k, 64), |part| part.map(deviance).sum::<f64>());
    Ok(-0.5 * parts.iter().sum::<f64>())
}
