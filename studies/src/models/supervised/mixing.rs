//! The invertible network that turns latents into observations.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Result, choices, linalg};
use rand::{Rng, RngExt};

choices! {
    /// What stands between two mixing layers.
    pub(crate) enum Activation {
        /// max(h, 0.2 h) in each coordinate.
        LeakyRelu,
        /// Each pair of coordinates turns by ln(1 + r²) radians, r being its length.
        Twist,
    }
}

const LEAKY_SLOPE: f64 = 0.2;

/// Each layer is the best conditioned of this many random matrices.
const POOL: usize = 2000;

/// Square layers without intercepts, with an activation between each and the next.
pub(super) struct Mixing {
    layers: Vec<Mat<f64>>,
    activation: Activation,
}

impl Mixing {
    pub(super) fn draw(
        dim: usize,
        layers: usize,
        activation: Activation,
        rng: &mut impl Rng,
    ) -> Result<Self> {
        let layers =
            (0..layers).map(|_| best_conditioned(dim, POOL, rng)).collect::<Result<_>>()?;
        Ok(Self { layers, activation })
    }

    /// The observations of n × d `latents`.
    pub(super) fn apply(&self, latents: MatRef<'_, f64>) -> Mat<f64> {
        let mut values = latents.to_owned();
        for (level, layer) in self.layers.iter().enumerate() {
            if level > 0 {
                self.activation.apply(&mut values);
            }
            values = linalg::product(values.as_ref(), layer.transpose());
        }
        values
    }
}

impl Activation {
    fn apply(self, values: &mut Mat<f64>) {
        let (n, d) = values.shape();
        match self {
            Self::LeakyRelu => {
                for j in 0..d {
                    values
                        .col_as_slice_mut(j)
                        .iter_mut()
                        .for_each(|h| *h = h.max(LEAKY_SLOPE * *h));
                }
            }
            Self::Twist => {
                for (i, j) in (1..d).step_by(2).flat_map(|j| (0..n).map(move |i| (i, j))) {
                    let (a, b) = (values[(i, j - 1)], values[(i, j)]);
                    let (sine, cosine) = (a * a + b * b).ln_1p().sin_cos();
                    values[(i, j - 1)] = cosine * a - sine * b;
                    values[(i, j)] = sine * a + cosine * b;
                }
            }
        }
    }
}

/// Entries uniform on (−1, 1), and then columns of unit length.
fn random_layer(dim: usize, rng: &mut impl Rng) -> Mat<f64> {
    let mut layer = Mat::from_fn(dim, dim, |_, _| rng.random_range(-1.0..1.0));
    for j in 0..dim {
        let length: f64 = layer.col(j).norm_l2();
        layer.col_as_slice_mut(j).iter_mut().for_each(|entry| *entry /= length);
    }
    layer
}

fn condition_number(layer: &Mat<f64>) -> Result<f64> {
    let values = linalg::singular_values(layer.as_ref())?;
    Ok(values[0] / values[values.len() - 1])
}

fn best_conditioned(dim: usize, pool: usize, rng: &mut impl Rng) -> Result<Mat<f64>> {
    let mut best = random_layer(dim, rng);
    let mut least = condition_number(&best)?;
    for _ in 1..pool {
        let layer = random_layer(dim, rng);
        if may_beat(&layer, least) {
            let condition = condition_number(&layer)?;
            if condition < least {
                (best, least) = (layer, condition);
            }
        }
    }
    Ok(best)
}

/// False only if the condition number of `layer` is above `bound`. It spares most layers their SVD.
fn may_beat(layer: &Mat<f64>, bound: f64) -> bool {
    let mut gram = linalg::product(layer.transpose(), layer.as_ref());
    // The power method never overestimates the largest eigenvalue.
    let mut direction = Mat::<f64>::ones(gram.nrows(), 1);
    for _ in 0..4 {
        direction = linalg::product(gram.as_ref(), direction.as_ref()) / direction.norm_l2();
    }
    let needed = direction.norm_l2() / (bound * bound);
    (0..gram.nrows()).for_each(|j| gram[(j, j)] -= needed);
    linalg::is_positive_definite(gram)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_shortcut_finds_the_layer_that_a_full_search_does() {
        for dim in [1, 2, 9] {
            let found = best_conditioned(dim, 300, &mut ChaCha8Rng::seed_from_u64(5)).unwrap();
            let mut rng = ChaCha8Rng::seed_from_u64(5);
            let all = (0..300).map(|_| condition_number(&random_layer(dim, &mut rng)).unwrap());
            assert_eq!(condition_number(&found).unwrap(), all.fold(f64::MAX, f64::min));
        }
    }

    #[test]
    fn the_activations_act_as_stated() {
        let radius = std::f64::consts::FRAC_PI_2.exp_m1().sqrt();
        let mut values = Mat::from_fn(1, 3, |_, j| [radius, 0.0, -1.0][j]);
        Activation::Twist.apply(&mut values);
        Activation::LeakyRelu.apply(&mut values);
        assert!((values - Mat::from_fn(1, 3, |_, j| [0.0, radius, -0.2][j])).norm_max() < 1e-15);
    }
}
