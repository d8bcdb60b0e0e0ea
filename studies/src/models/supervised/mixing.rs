//! The invertible network that turns latents into observations.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Data, Result, choices, linalg, standard_deviations};
use rand::rngs::ChaCha8Rng;
use rand::{Rng, RngExt};

use crate::models::distributions::BaseDistribution;

choices! {
    /// The nonlinearity between two mixing layers.
    pub(crate) enum Activation {
        /// max(h, 0.2 h) in each coordinate.
        LeakyRelu,
        /// Each pair of coordinates rotates by ln(1 + r²) radians, r being its length.
        Twist,
        /// tanh(0.8 h)
        Tanh,
        /// 1 / (1 + exp(−1.5 h))
        Sigmoid,
        /// h + 0.2 h³
        Cubic,
        /// Of the halves a and b, b becomes b · exp(½ tanh(aS)) + tanh(aT), with S and T standard normal.
        Coupling,
    }
}

const LEAKY_SLOPE: f64 = 0.2;

/// As in Ahuja et al. (2022), each layer is the best conditioned of this many random matrices.
const CANDIDATE_LAYERS: usize = 2000;

/// Layers with an activation between each and the next. The first widens the latents to the columns.
pub(super) struct Mixing(Vec<Step>);

enum Step {
    /// A matrix of outputs × inputs.
    Linear(Mat<f64>),
    Standardise(Vec<ColumnMoments>),
    Elementwise(fn(f64) -> f64),
    Twist,
    /// The weights S and T of the scale and the translation.
    AffineCoupling([Mat<f64>; 2]),
}

impl Mixing {
    /// Draws a network of `layers` layers that maps latents to `columns` columns.
    ///
    /// Under leaky ReLU and `Twist`, each layer is the best conditioned of `CANDIDATE_LAYERS`
    /// random matrices. Under other activations it standardises its input, by the moments that the
    /// `pilot` sample of latents has there, and applies a random matrix with orthogonal columns.
    pub(super) fn draw(
        pilot: MatRef<'_, f64>,
        columns: usize,
        layers: usize,
        activation: Activation,
        rng: &mut ChaCha8Rng,
    ) -> Result<Self> {
        let mut mixing = Self(Vec::new());
        for layer in 0..layers {
            let inputs = if layer == 0 { pilot.ncols() } else { columns };
            if layer > 0 {
                mixing.0.push(activation.step(columns, rng));
            }
            if activation.needs_standardised_input() {
                mixing.0.push(Step::Standardise(column_moments(mixing.apply(pilot).as_ref())?));
                let gaussian = BaseDistribution::Gaussian.matrix(columns, inputs, rng);
                let orthonormal = linalg::orthonormal_basis(gaussian.as_ref(), "a mixing layer")?;
                // The gain keeps the mean variance of a column at 1 in a layer that widens.
                let gain = (columns as f64 / inputs as f64).sqrt();
                mixing.0.push(Step::Linear(orthonormal * gain));
            } else {
                let weights = best_conditioned((columns, inputs), CANDIDATE_LAYERS, rng)?;
                mixing.0.push(Step::Linear(weights));
            }
        }
        Ok(mixing)
    }

    /// Maps the rows of `latents` to observations.
    pub(super) fn apply(&self, latents: MatRef<'_, f64>) -> Mat<f64> {
        self.0.iter().fold(latents.to_owned(), |values, step| step.apply(values))
    }
}

/// The mean and the standard deviation of one column.
pub(super) struct ColumnMoments {
    mean: f64,
    pub sd: f64,
}

pub(super) fn column_moments(values: MatRef<'_, f64>) -> Result<Vec<ColumnMoments>> {
    let means = values.col_iter().map(|column| column.sum() / values.nrows() as f64);
    let deviations = standard_deviations(&Data::new(values)?)?;
    Ok(means.zip(deviations).map(|(mean, sd)| ColumnMoments { mean, sd }).collect())
}

impl Activation {
    /// Whether the activation suits only inputs of unit scale. Its layers then standardise, and are orthogonal.
    fn needs_standardised_input(self) -> bool {
        !matches!(self, Self::LeakyRelu | Self::Twist)
    }

    /// The activation as a step on this many `columns`. Only a coupling draws random weights.
    fn step(self, columns: usize, rng: &mut ChaCha8Rng) -> Step {
        match self {
            Self::LeakyRelu => Step::Elementwise(|h| h.max(LEAKY_SLOPE * h)),
            Self::Twist => Step::Twist,
            Self::Tanh => Step::Elementwise(|h| (0.8 * h).tanh()),
            Self::Sigmoid => Step::Elementwise(|h| 1.0 / (1.0 + (-1.5 * h).exp())),
            Self::Cubic => Step::Elementwise(|h| h + 0.2 * h.powi(3)),
            Self::Coupling => {
                let mut weights =
                    || BaseDistribution::Gaussian.matrix(columns / 2, columns - columns / 2, rng);
                Step::AffineCoupling([weights(), weights()])
            }
        }
    }
}

impl Step {
    fn apply(&self, mut values: Mat<f64>) -> Mat<f64> {
        let (n, d) = values.shape();
        match self {
            Self::Linear(layer) => linalg::product(values.as_ref(), layer.transpose()),
            Self::Standardise(moments) => {
                Mat::from_fn(n, d, |i, j| (values[(i, j)] - moments[j].mean) / moments[j].sd)
            }
            Self::Elementwise(function) => Mat::from_fn(n, d, |i, j| function(values[(i, j)])),
            Self::Twist => {
                for j in (1..d).step_by(2) {
                    for i in 0..n {
                        let a = values[(i, j - 1)];
                        let b = values[(i, j)];
                        let (sine, cosine) = (a * a + b * b).ln_1p().sin_cos();
                        values[(i, j - 1)] = cosine * a - sine * b;
                        values[(i, j)] = sine * a + cosine * b;
                    }
                }
                values
            }
            Self::AffineCoupling(weights) => {
                let [s, t] = weights
                    .each_ref()
                    .map(|weights| linalg::product(values.subcols(0, d / 2), weights.as_ref()));
                Mat::from_fn(n, d, |i, j| match j.checked_sub(d / 2) {
                    Some(b) => values[(i, j)] * (0.5 * s[(i, b)].tanh()).exp() + t[(i, b)].tanh(),
                    None => values[(i, j)],
                })
            }
        }
    }
}

/// Draws a matrix with entries uniform on (−1, 1), and scales its columns to unit length.
fn random_layer((outputs, inputs): (usize, usize), rng: &mut impl Rng) -> Mat<f64> {
    let mut layer = Mat::from_fn(outputs, inputs, |_, _| rng.random_range(-1.0..1.0));
    for j in 0..inputs {
        let length: f64 = layer.col(j).norm_l2();
        layer.col_as_slice_mut(j).iter_mut().for_each(|entry| *entry /= length);
    }
    layer
}

fn condition_number(layer: &Mat<f64>) -> Result<f64> {
    let values = linalg::singular_values(layer.as_ref())?;
    Ok(values[0] / values[values.len() - 1])
}

/// Draws this many `candidates` for a layer, and returns the one with the smallest condition number.
fn best_conditioned(
    shape: (usize, usize),
    candidates: usize,
    rng: &mut impl Rng,
) -> Result<Mat<f64>> {
    let mut best = random_layer(shape, rng);
    let mut least = condition_number(&best)?;
    for _ in 1..candidates {
        let layer = random_layer(shape, rng);
        if may_be_better_conditioned(&layer, least) {
            let condition = condition_number(&layer)?;
            if condition < least {
                best = layer;
                least = condition;
            }
        }
    }
    Ok(best)
}

/// Returns false only if the condition number of `layer` is at least `bound`, which spares most
/// layers their SVD. It tests whether G − (λ / `bound`²) I is positive definite, where G is the
/// Gram matrix and λ is a power-method estimate of its largest eigenvalue.
fn may_be_better_conditioned(layer: &Mat<f64>, bound: f64) -> bool {
    let mut gram = linalg::product(layer.transpose(), layer.as_ref());
    // The power method never overestimates the largest eigenvalue.
    let mut direction = Mat::<f64>::ones(gram.nrows(), 1);
    for _ in 0..4 {
        direction = linalg::product(gram.as_ref(), direction.as_ref()) / direction.norm_l2();
    }
    let threshold = direction.norm_l2() / (bound * bound);
    (0..gram.nrows()).for_each(|j| gram[(j, j)] -= threshold);
    linalg::is_positive_definite(gram)
}

#[cfg(test)]
mod tests {
    use latentkit_estimators::faer::mat;
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn the_shortcut_finds_the_layer_that_a_full_search_does() {
        for shape in [(1, 1), (2, 2), (9, 9), (9, 4)] {
            let found = best_conditioned(shape, 300, &mut ChaCha8Rng::seed_from_u64(5)).unwrap();
            let mut rng = ChaCha8Rng::seed_from_u64(5);
            let all = (0..300).map(|_| condition_number(&random_layer(shape, &mut rng)).unwrap());
            assert_eq!(condition_number(&found).unwrap(), all.fold(f64::MAX, f64::min));
        }
    }

    #[test]
    fn the_activations_act_as_stated() {
        let radius = std::f64::consts::FRAC_PI_2.exp_m1().sqrt();
        let after = |step: Step, row: [f64; 3]| step.apply(Mat::from_fn(1, 3, |_, j| row[j]));
        let step = |activation: Activation| activation.step(3, &mut ChaCha8Rng::seed_from_u64(1));
        let half = 0.5_f64.atanh();
        let coupling = Step::AffineCoupling([mat![[half, 0.0]], mat![[0.0, -half]]]);
        let cases = [
            (step(Activation::Twist), [radius, 0.0, -1.0], [0.0, radius, -1.0]),
            (step(Activation::LeakyRelu), [2.0, 0.0, -1.0], [2.0, 0.0, -0.2]),
            (step(Activation::Tanh), [half / 0.8, 0.0, -99.0], [0.5, 0.0, -1.0]),
            (step(Activation::Sigmoid), [3.0_f64.ln() / 1.5, 0.0, -99.0], [0.75, 0.5, 0.0]),
            (step(Activation::Cubic), [5.0, 0.0, -1.0], [30.0, 0.0, -1.2]),
            (coupling, [1.0, 2.0, 3.0], [1.0, 2.0 * 0.25_f64.exp(), 2.5]),
        ];
        for (step, row, expected) in cases {
            assert!((after(step, row) - Mat::from_fn(1, 3, |_, j| expected[j])).norm_max() < 1e-14);
        }
    }
}
