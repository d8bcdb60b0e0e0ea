//! The invertible encoder, its densities and its head, in double precision.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::bend::{self, Bend};
use super::density::Density;
use crate::interface::Result;
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, Scaling};
use crate::supervised::head::Head;

/// Φ: square affine layers, with a bend of every unit between each and the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InvertibleEncoder {
    pub layers: Vec<Affine>,
    pub bends: Vec<Vec<Bend>>,
}

impl InvertibleEncoder {
    pub(super) fn identity(d: usize) -> Self {
        Self { layers: vec![identity(d)], bends: Vec::new() }
    }

    pub(super) fn depth(&self) -> usize {
        self.bends.len()
    }

    /// Adds a layer of bends and an affine layer after the last. Both start as the identity.
    pub(super) fn deepen(&mut self, width: f64) {
        let d = self.layers[0].inputs();
        self.bends.push(vec![Bend { strength: 0.0, width }; d]);
        self.layers.push(identity(d));
    }

    /// Gives every unit that is bent standard deviation 1 on `rows`, without changing the function.
    pub(super) fn normalise(&mut self, rows: MatRef<'_, f64>) -> Result<()> {
        let mut scalings = Vec::new();
        self.trace(rows, |_, values| scalings.push(Scaling::standardising(values.as_ref(), 1.0)));
        for (level, scaling) in scalings.into_iter().enumerate() {
            let (spreads, next) = (scaling?.units, &mut self.layers[level + 1].weights);
            *next = linalg::scale_columns(Mat::as_ref(next), &spreads);
            self.layers[level] = self.layers[level].then_each(|unit| (spreads[unit].recip(), 0.0));
            self.bends[level]
                .iter_mut()
                .zip(spreads)
                .for_each(|(bend, spread)| bend.width /= spread);
        }
        Ok(())
    }

    /// Follows the encoder by `map`.
    pub(super) fn append(&mut self, map: &Affine) {
        let last = self.depth();
        self.layers[last] = self.layers[last].then(map);
    }

    /// Calls `visit` with the input of each layer of bends, on the way to the components.
    fn trace(&self, rows: MatRef<'_, f64>, mut visit: impl FnMut(&[Bend], &Mat<f64>)) -> Mat<f64> {
        let mut values = self.layers[0].apply(rows);
        for (bends, layer) in self.bends.iter().zip(&self.layers[1..]) {
            visit(bends, &values);
            bend::apply_all(bends, &mut values);
            values = layer.apply(values.as_ref());
        }
        values
    }

    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        self.trace(rows, |_, _| ())
    }

    /// The components, and the mean over the rows of log |det ∂Φ/∂x|.
    pub(super) fn encode_with_log_determinant(&self, rows: MatRef<'_, f64>) -> (Mat<f64>, f64) {
        let mut bent = 0.0;
        let components = self.trace(rows, |bends, values| {
            for (unit, bend) in bends.iter().enumerate() {
                // No product of this many slopes leaves the range of an f64.
                let product = |chunk: &[f64]| chunk.iter().map(|&h| bend.slope(h)).product::<f64>();
                bent += values
                    .col_as_slice(unit)
                    .chunks(64)
                    .map(|chunk| product(chunk).ln())
                    .sum::<f64>();
            }
        });
        let mut total = bent / rows.nrows() as f64;
        for layer in &self.layers {
            let triangle = linalg::qr_triangle(layer.weights.clone());
            total += (0..triangle.nrows()).map(|j| triangle[(j, j)].abs().ln()).sum::<f64>();
        }
        (components, total)
    }

    /// The rows whose components are `components`.
    pub(super) fn decode(&self, components: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut values = components.to_owned();
        for (level, layer) in self.layers.iter().enumerate().rev() {
            values = inverse(layer)?.apply(values.as_ref());
            if let Some(bends) = level.checked_sub(1).map(|below| &self.bends[below]) {
                bend::undo_all(bends, &mut values);
            }
        }
        Ok(values)
    }

    pub(super) fn is_whole(&self, d: usize) -> bool {
        self.layers.len() == self.depth() + 1
            && self.layers.iter().all(|layer| layer.takes(d) && layer.outputs() == d)
            && self
                .bends
                .iter()
                .all(|bends| bends.len() == d && bends.iter().all(|b| b.is_invertible()))
    }
}

pub(super) fn identity(d: usize) -> Affine {
    Affine::from_fn(d, d, |i, j| f64::from(i == j))
}

fn inverse(layer: &Affine) -> Result<Affine> {
    let weights = linalg::pseudo_inverse(layer.weights.as_ref(), 0.0)?;
    Ok(Affine::about(weights.as_ref(), &layer.intercepts))
}

/// Everything that is trained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InvertibleModel {
    pub encoder: InvertibleEncoder,
    /// One for each component, or one for all.
    pub densities: Vec<Density>,
    pub head: Head,
}

impl InvertibleModel {
    /// Replaces the components by an invertible `map` of them. Predictions stay; densities do not follow.
    pub(super) fn remix(&mut self, map: &Affine) -> Result<()> {
        self.encoder.append(map);
        self.head.map = inverse(map)?.then(&self.head.map);
        Ok(())
    }

    /// Gives the components mean 0 and variance 1 on `rows`, and fits each one's density to them.
    pub(super) fn settle(&mut self, rows: MatRef<'_, f64>) -> Result<()> {
        let components = self.encoder.encode(rows);
        let scaling = Scaling::standardising(components.as_ref(), 1.0)?;
        let (d, standardised) = (components.ncols(), scaling.apply(components.as_ref()));
        self.densities = (0..d).map(|unit| Density::fit(standardised.col_as_slice(unit))).collect();
        let line = |j: usize| (scaling.units[j].recip(), -scaling.centres[j] / scaling.units[j]);
        self.remix(&identity(d).then_each(line))
    }

    /// The mean over the rows of the task loss times `label_weight`, less the log density.
    pub(super) fn objective(
        &self,
        rows: MatRef<'_, f64>,
        targets: MatRef<'_, f64>,
        label_weight: f64,
    ) -> f64 {
        let (components, log_determinant) = self.encoder.encode_with_log_determinant(rows);
        let marginals = (0..components.ncols()).zip(self.densities.iter().cycle());
        let log_likelihood: f64 = marginals
            .map(|(unit, density)| density.log_likelihood(components.col_as_slice(unit)))
            .sum();
        let losses = self.head.losses(components.as_ref(), targets).into_iter();
        let task_loss: f64 = match self.head.classifies {
            true => losses.sum(),
            false => losses.map(|squares| 0.5 * squares.max(f64::MIN_POSITIVE).ln()).sum(),
        };
        label_weight * task_loss - log_likelihood / rows.nrows() as f64 - log_determinant
    }
}
