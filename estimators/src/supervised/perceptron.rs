//! A multilayer perceptron in double precision, as it is stored and applied.

use faer::{Mat, MatRef};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::affine::{Affine, map_entries, map_row_blocks, output_width};

/// The activation function, which follows every layer but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Activation {
    Tanh,
    /// The sigmoid linear unit, h / (1 + exp(−h)).
    Silu,
}

/// Affine layers with an activation between each and the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Perceptron {
    pub layers: Vec<Affine>,
    pub activation: Activation,
}

impl Perceptron {
    /// Draws a network whose `widths` run from its input to its output. The weights and intercepts
    /// of a layer are uniform within ±`gain`/√inputs.
    pub(super) fn random(
        widths: &[usize],
        activation: Activation,
        gain: f64,
        rng: &mut impl Rng,
    ) -> Self {
        let mut layers = Vec::new();
        for (&inputs, &outputs) in widths.iter().zip(&widths[1..]) {
            let bound = gain / (inputs as f64).sqrt();
            let entries = Mat::from_fn(outputs, inputs + 1, |_, _| rng.random_range(-bound..bound));
            layers.push(Affine::from_fn(outputs, inputs, |i, j| entries[(i, j)]));
        }
        Self { layers, activation }
    }

    /// Passes every row of `rows` through the network.
    pub(super) fn apply(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        map_row_blocks(rows, self.layers.last().map_or(0, Affine::outputs), |block| {
            let mut values = self.layers[0].apply(block);
            for layer in &self.layers[1..] {
                match self.activation {
                    Activation::Tanh => map_entries(&mut values, |_, h| h.tanh()),
                    Activation::Silu => map_entries(&mut values, |_, h| h / (1.0 + (-h).exp())),
                }
                values = layer.apply(values.as_ref());
            }
            values
        })
    }

    /// Whether a network read from a file maps `inputs` values to `outputs` values.
    pub(super) fn is_valid(&self, inputs: usize, outputs: usize) -> bool {
        !self.layers.is_empty() && output_width(&self.layers, inputs) == Some(outputs)
    }
}
