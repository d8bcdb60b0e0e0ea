//! A sequential test of the number of factors.
//!
//! With k factors fitted and each column divided by its noise's standard deviation, the residuals of
//! a true k-factor model are white noise. Their largest eigenvalue is compared with the Tracy-Widom
//! distribution, and k rises until it is no longer significant (Kritchman and Nadler, 2008).
//!
//! A column's uniqueness is the part of its unit variance that the factors do not explain.

use faer::Mat;

use super::correlations::Correlations;
use super::next_factor::NextFactor;
use crate::core::{Context, Result};
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};

/// The test needs the uniquenesses only roughly, so their iteration ends at this relative change.
const TOLERANCE: f64 = 5e-3;

/// A uniqueness that heads for 0 never converges, and no longer matters after this many iterations.
const MAX_ITERATIONS: usize = 40;

/// An iteration leaves at least this fraction of a uniqueness, which keeps it positive.
const MIN_SHRINK_FACTOR: f64 = 0.3;

/// Columns without noise would otherwise get infinite weight.
const MIN_UNIQUENESS: f64 = 1e-6;

/// Tests one factor after another, up to and including the first that is not significant.
///
/// It ends early at `max_factors` factors, or where a model with one more would not be identified.
pub(super) fn test_factors(
    correlations: &Correlations,
    max_factors: usize,
    context: &Context,
) -> Result<Vec<NextFactor>> {
    let (n, d) = correlations.unit_columns.shape();
    let mut model = FactorModel::without_factors(correlations);
    let mut factors = Vec::new();
    // Ledermann's bound: k factors can be tested while they have fewer parameters than the correlations.
    let is_testable = |&k: &usize| k < d && (d - k).pow(2) > d + k && k + 2 < n;
    for rank in (0..=max_factors).take_while(is_testable) {
        model.fit(rank, context)?;
        let Eigen { values, vectors } = model.whitened_eigenpairs(rank + 1, context)?;
        let noise = model.noise_variances();
        let next = NextFactor {
            eigenvalue: 1.0 + values[rank],
            noise_variance: (0..d).map(|j| vectors[(j, rank)].powi(2) * noise[j]).sum(),
            rows: (n - 1 - rank) as f64,
            columns: (d - rank) as f64,
        };
        factors.push(next);
        if !next.is_significant() {
            break;
        }
    }
    Ok(factors)
}

/// Returns the correlation matrix, with the pairs that were never observed together imputed from a model
/// with `rank` factors.
pub(super) fn impute_correlations(
    correlations: &Correlations,
    rank: usize,
    context: &Context,
) -> Result<Mat<f64>> {
    let mut model = FactorModel::without_factors(correlations);
    model.fit(rank, context)?;
    model.reduced.diagonal_mut().column_vector_mut().fill(1.0);
    Ok(model.reduced)
}

/// A factor model of the correlations, fitted by iterated weighted principal axes.
struct FactorModel {
    /// The correlations, with the model's values on the diagonal and for unobserved pairs.
    reduced: Mat<f64>,
    unobserved: Vec<(usize, usize)>,
    added_noise: Vec<f64>,
}

impl FactorModel {
    /// The model of rank 0, in which every uniqueness is 1.
    fn without_factors(correlations: &Correlations) -> Self {
        let observed = &correlations.matrix;
        let d = observed.nrows();
        let pairs = (0..d).flat_map(|i| (0..d).map(move |j| (i, j)));
        let is_known = |i: usize, j: usize| i != j && !observed[(i, j)].is_nan();
        Self {
            reduced: Mat::from_fn(d, d, |i, j| if is_known(i, j) { observed[(i, j)] } else { 0.0 }),
            unobserved: pairs.filter(|&(i, j)| i != j && !is_known(i, j)).collect(),
            added_noise: correlations.added_noise(),
        }
    }

    /// The diagonal of Ψ, which is each uniqueness plus the noise that categories and missing cells add.
    fn noise_variances(&self) -> Vec<f64> {
        let noise = |(j, added): (usize, &f64)| 1.0 - self.reduced[(j, j)] + added;
        self.added_noise.iter().enumerate().map(noise).collect()
    }

    /// The `count` leading eigenpairs of Ψ^(−1/2) (R − U) Ψ^(−1/2), where R is the correlations,
    /// the diagonal U holds the uniquenesses, and Ψ holds the [`Self::noise_variances`].
    fn whitened_eigenpairs(&self, count: usize, context: &Context) -> Result<Eigen> {
        let weights: Vec<f64> = self.noise_variances().iter().map(|v| v.sqrt().recip()).collect();
        let d = weights.len();
        let whitened = Mat::from_fn(d, d, |i, j| self.reduced[(i, j)] * weights[i] * weights[j]);
        eigenpairs::from_matrix(whitened.as_ref(), count, context)
    }

    /// Fits `rank` factors by iterated principal axes, starting from the present uniquenesses. It
    /// overwrites the diagonal of `reduced`, and its unobserved pairs, with the values that the
    /// model implies.
    fn fit(&mut self, rank: usize, context: &Context) -> Result<()> {
        if rank == 0 {
            return Ok(());
        }
        for _ in 0..MAX_ITERATIONS {
            context.checkpoint(0, 0)?;
            let noise = self.noise_variances();
            let Eigen { values, vectors } = self.whitened_eigenpairs(rank, context)?;
            let loadings = Mat::from_fn(noise.len(), rank, |j, a| {
                vectors[(j, a)] * (noise[j] * values[a].max(0.0)).sqrt()
            });
            let implied = linalg::product(loadings.as_ref(), loadings.transpose());
            let mut change: f64 = 0.0;
            for j in 0..noise.len() {
                let old = 1.0 - self.reduced[(j, j)];
                let new = (1.0 - implied[(j, j)]).max(MIN_SHRINK_FACTOR * old).max(MIN_UNIQUENESS);
                change = change.max((new - old).abs() / noise[j]);
                self.reduced[(j, j)] = 1.0 - new;
            }
            for &pair in &self.unobserved {
                let new = implied[pair].clamp(-1.0, 1.0);
                change = change.max((new - self.reduced[pair]).abs());
                self.reduced[pair] = new;
            }
            if change < TOLERANCE {
                break;
            }
        }
        Ok(())
    }
}
