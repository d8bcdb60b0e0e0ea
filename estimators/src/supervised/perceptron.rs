//! A smooth network of dense layers, as it is stored and applied.

use faer::{Mat, MatRef};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::affine::{Affine, by_blocks, map_cells};

/// What follows every layer but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Activation {
    Tanh,
    /// h / (1 + exp(−h))
    Silu,
}

/// Affine layers with an activation between each and the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Perceptron {
    pub layers: Vec<Affine>,
    pub activation: Activation,
}

impl Perceptron {
    /// Layers between these `widths`, whose weights and intercepts are uniform within ±`gain`/√inputs.
    pub(super) fn random(
        widths: &[usize],
        (activation, gain): (Activation, f64),
        rng: &mut impl Rng,
    ) -> Self {
        let layer = |pair: &[usize]| {
            let bound = gain / (pair[0] as f64).sqrt();
            let cells = Mat::from_fn(pair[1], pair[0] + 1, |_, _| rng.random_range(-bound..bound));
            Affine::from_fn(pair[1], pair[0], |i, j| cells[(i, j)])
        };
        Self { layers: widths.windows(2).map(layer).collect(), activation }
    }

    pub(super) fn apply(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        by_blocks(rows, self.layers.last().map_or(0, Affine::outputs), |block| {
            self.layers[1..].iter().fold(self.layers[0].apply(block), |mut values, layer| {
                match self.activation {
                    Activation::Tanh => map_cells(&mut values, |_, h| h.tanh()),
                    Activation::Silu => map_cells(&mut values, |_, h| h / (1.0 + (-h).exp())),
                }
                layer.apply(values.as_ref())
            })
        })
    }

    /// Whether its layers fit together, and take so many `inputs` to so many `outputs`.
    pub(super) fn maps(&self, inputs: usize, outputs: usize) -> bool {
        let through = |width, layer: &Affine| layer.takes(width).then(|| layer.outputs());
        !self.layers.is_empty() && self.layers.iter().try_fold(inputs, through) == Some(outputs)
    }
}
