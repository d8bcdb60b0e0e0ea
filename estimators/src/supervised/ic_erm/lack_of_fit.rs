//! White's neural-network test of whether the labels are linear in the latents.
//!
//! The head's residuals are regressed on random hidden units tanh(w·z + b). If the encoder has undone the
//! mixing, they are noise, and the units explain no more of them than chance does.

use faer::Mat;
use pulp::Simd;

use crate::core::{Context, Error, Result};
use crate::numerics::linalg::{self, Cholesky};
use crate::simd;
use crate::supervised::affine::Affine;
use crate::supervised::examples::Examples;
use crate::supervised::head::Head;
use crate::supervised::scaling::standardise;

/// The test takes at most this many rows and hidden units, and has at least `ROWS_PER_UNIT` rows for each.
const MAX_ROWS: usize = 8000;
const MAX_UNITS: usize = 256;
const ROWS_PER_UNIT: usize = 8;

/// The random stream of the units, which lies beyond those of the starts.
const UNIT_STREAM: u64 = 1998;

/// The ridge on the standardised units, for each row. With few latents the units are nearly collinear.
const RIDGE: f64 = 1e-6;

/// The labels are not linear if the units explain this many standard errors more than chance, and also
/// this fraction of what the head explains. A fit that has undone a leaky ReLU leaves less.
const CRITICAL_DEVIATIONS: f64 = 4.0;
const MAX_RELATIVE_VARIANCE: f64 = 1.5e-4;

/// The outcome of the test. Both numbers are means over the tasks.
pub(super) struct LackOfFit {
    /// The adjusted R² of the residuals, in standard errors of its distribution under a linear model.
    deviations: f64,
    /// The variance that the units explain beyond chance, relative to all that is explained.
    relative_variance: f64,
}

impl LackOfFit {
    /// Tests a head that is fitted to these `latents` of all the `examples`.
    pub(super) fn test(latents: &Mat<f64>, examples: &Examples, context: &Context) -> Result<Self> {
        let n = latents.nrows().min(MAX_ROWS);
        let k = latents.ncols();
        let latents = standardise(latents.subrows(0, n))?;
        let targets = examples.targets.subrows(0, n).to_owned();
        let tested = Examples { inputs: latents, targets, training_rows: n, ..*examples };
        let (head, _) = Head::fit(&tested.inputs, &tested, context)?;
        let predictions = head.predict(tested.inputs.as_ref());
        let residuals = &tested.targets - &predictions;

        let units = (n / ROWS_PER_UNIT).clamp(1, MAX_UNITS);
        let normal = linalg::random_normal(units, k + 1, &mut context.rng(UNIT_STREAM));
        let scale = |j: usize| if j < k { (k as f64).sqrt().recip() } else { 1.0 };
        let layer = Affine::from_fn(units, k, |i, j| scale(j) * normal[(i, j)]);
        let mut hidden = layer.apply(tested.inputs.as_ref());
        (0..units).for_each(|unit| apply_tanh(hidden.col_as_slice_mut(unit)));
        let hidden = standardise(hidden.as_ref())?;
        let mut gram = linalg::gram(hidden.as_ref());
        (0..units).for_each(|unit| gram[(unit, unit)] += RIDGE * n as f64);
        let factor =
            Cholesky::new(gram).ok_or_else(|| Error::numerical("a latent is not finite"))?;
        let mut projections = linalg::product(hidden.transpose(), residuals.as_ref());
        factor.forward(projections.as_mut());

        // The regression has tr G(G + λI)⁻¹ degrees of freedom, of which the head has used k.
        let mut inverse_factor = Mat::<f64>::identity(units, units);
        factor.forward(inverse_factor.as_mut());
        let unused = RIDGE * n as f64 * inverse_factor.squared_norm_l2() + k as f64;
        let degrees_of_freedom = (units as f64 - unused).max(1.0);
        let chance = degrees_of_freedom / n as f64;
        let tasks = examples.tasks() as f64;
        let mut mean_r2 = 0.0;
        let mut relative_variance = 0.0;
        for (task, predicted) in predictions.col_iter().enumerate() {
            let residual = residuals.col(task).squared_norm_l2().max(f64::MIN_POSITIVE);
            let r2 = (projections.col(task).squared_norm_l2() / residual - chance) / (1.0 - chance);
            let mean = predicted.sum() / n as f64;
            let linear: f64 = predicted.iter().map(|value| (value - mean).powi(2)).sum();
            let nonlinear = r2.max(0.0) * residual;
            mean_r2 += r2 / tasks;
            relative_variance += nonlinear / (linear + nonlinear).max(f64::MIN_POSITIVE) / tasks;
        }
        // By chance, n R² is about a chi-square with those degrees of freedom in each task.
        let standard_error = (2.0 * degrees_of_freedom / tasks).sqrt() / n as f64;
        Ok(Self { deviations: mean_r2 / standard_error, relative_variance })
    }

    /// Whether the labels are clearly not linear in the latents.
    pub(super) fn is_clear(&self) -> bool {
        self.deviations > CRITICAL_DEVIATIONS && self.relative_variance > MAX_RELATIVE_VARIANCE
    }
}

/// Replaces each of the `values` by its hyperbolic tangent.
#[pulp::with_simd(apply_tanh = simd::arch())]
#[inline(always)]
fn apply_tanh_with<S: Simd>(_: S, values: &mut [f64]) {
    for value in values {
        *value = 1.0 - 2.0 / (simd::exp::<S>(2.0 * *value) + 1.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two tasks on three latents, with unit noise and this much of a product of two latents.
    fn test_with(product: f64, seed: u64) -> LackOfFit {
        let context = Context::default().with_threads(1);
        let normal = linalg::random_normal(600, 5, &mut context.rng(seed));
        let label = |i: usize, task: usize| {
            2.0 * normal[(i, task)]
                + product * normal[(i, 1)] * normal[(i, 2)]
                + normal[(i, 3 + task)]
        };
        let examples = Examples {
            inputs: normal.subcols(0, 3).to_owned(),
            targets: Mat::from_fn(600, 2, label),
            training_rows: 480,
            is_classification: false,
        };
        LackOfFit::test(&examples.inputs, &examples, &context).unwrap()
    }

    #[test]
    fn linear_labels_pass_and_a_product_is_measured() {
        assert!((0..50).all(|seed| !test_with(0.0, seed).is_clear()));
        let found = test_with(1.0, 0);
        assert!(found.is_clear() && (found.relative_variance - 0.2).abs() < 0.07);
    }
}
