//! The trained network up to its representation.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::supervised::affine::{Affine, Scaling, by_blocks, map_cells};

/// The network up to its representation, in double precision and with its batch norms folded in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Encoder {
    pub scaling: Scaling,
    /// A leaky ReLU follows each.
    pub layers: Vec<Affine>,
    pub slope: f64,
}

impl Encoder {
    /// The width of the representation, if the layers fit together.
    pub(super) fn width(&self) -> Option<usize> {
        let through = |width, layer: &Affine| layer.takes(width).then(|| layer.outputs());
        self.layers.iter().try_fold(self.scaling.columns(), through)
    }

    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        by_blocks(rows, self.width().unwrap_or(0), |block| {
            self.layers.iter().fold(self.scaling.apply(block), |values, layer| {
                let mut values = layer.apply(values.as_ref());
                map_cells(&mut values, |_, value| value.max(self.slope * value));
                values
            })
        })
    }
}
