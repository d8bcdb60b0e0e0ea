//! The trained network without its head.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::supervised::affine::{Affine, map_entries, map_row_blocks, output_width};
use crate::supervised::scaling::Scaling;

/// The network up to its representation, in double precision and with its batch norms folded in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Encoder {
    pub scaling: Scaling,
    /// Each layer is followed by a leaky ReLU.
    pub layers: Vec<Affine>,
    #[serde(rename = "slope")]
    pub negative_slope: f64,
}

impl Encoder {
    /// The width of the representation, or `None` if the layers' shapes do not match.
    pub(super) fn output_width(&self) -> Option<usize> {
        output_width(&self.layers, self.scaling.columns())
    }

    /// Returns the representation of every row.
    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        map_row_blocks(rows, self.output_width().unwrap_or(0), |block| {
            let mut values = self.scaling.apply(block);
            for layer in &self.layers {
                values = layer.apply(values.as_ref());
                map_entries(&mut values, |_, h| h.max(self.negative_slope * h));
            }
            values
        })
    }
}
