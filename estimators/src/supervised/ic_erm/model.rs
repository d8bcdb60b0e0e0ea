//! The invertible encoder, its densities and its head, in double precision.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::density::Density;
use super::nonlinearity::Nonlinearity;
use crate::core::Result;
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, Scaling};
use crate::supervised::head::Head;

/// Φ: square affine layers, with a nonlinearity between each and the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InvertibleEncoder {
    pub layers: Vec<Affine>,
    #[serde(rename = "bends")]
    pub nonlinearities: Vec<Nonlinearity>,
}

impl InvertibleEncoder {
    pub(super) fn identity(d: usize) -> Self {
        Self { layers: vec![identity(d)], nonlinearities: Vec::new() }
    }

    pub(super) fn depth(&self) -> usize {
        self.nonlinearities.len()
    }

    /// Adds `nonlinearity` after the last layer, and then an affine layer that starts as the identity.
    pub(super) fn deepen(&mut self, nonlinearity: Nonlinearity) {
        self.nonlinearities.push(nonlinearity);
        self.layers.push(identity(self.layers[0].inputs()));
    }

    /// The same, with `nonlinearity` acting along the rows of the orthogonal matrix `turn`.
    pub(super) fn deepen_along(&mut self, turn: MatRef<'_, f64>, nonlinearity: Nonlinearity) {
        let origin = vec![0.0; turn.ncols()];
        self.append(&Affine::about(turn, &origin));
        self.deepen(nonlinearity);
        self.append(&Affine::about(turn.transpose(), &origin));
    }

    /// Gives every unit with a lone bend standard deviation 1 on `rows`, without changing the function.
    pub(super) fn normalise(&mut self, rows: MatRef<'_, f64>) -> Result<()> {
        let mut scalings = Vec::new();
        self.trace(rows, |nonlinearity, values| {
            scalings.push(Scaling::standardising(values.as_ref(), 1.0));
            nonlinearity.apply(values);
        });
        for (level, scaling) in scalings.into_iter().enumerate() {
            let Nonlinearity::Bends(bends) = &mut self.nonlinearities[level] else { continue };
            let (spreads, next) = (scaling?.units, &mut self.layers[level + 1].weights);
            *next = linalg::scale_columns(Mat::as_ref(next), &spreads);
            self.layers[level] = self.layers[level].then_each(|unit| (spreads[unit].recip(), 0.0));
            bends.iter_mut().zip(spreads).for_each(|(bend, spread)| bend.width /= spread);
        }
        Ok(())
    }

    /// Follows the encoder by `map`.
    pub(super) fn append(&mut self, map: &Affine) {
        let last = self.depth();
        self.layers[last] = self.layers[last].then(map);
    }

    /// The components, with each nonlinearity left to `apply`.
    fn trace(
        &self,
        rows: MatRef<'_, f64>,
        mut apply: impl FnMut(&Nonlinearity, &mut Mat<f64>),
    ) -> Mat<f64> {
        let mut values = self.layers[0].apply(rows);
        for (nonlinearity, layer) in self.nonlinearities.iter().zip(&self.layers[1..]) {
            apply(nonlinearity, &mut values);
            values = layer.apply(values.as_ref());
        }
        values
    }

    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        self.trace(rows, Nonlinearity::apply)
    }

    /// The components, and the mean over the rows of log |det ∂Φ/∂x|.
    pub(super) fn encode_with_log_determinant(&self, rows: MatRef<'_, f64>) -> (Mat<f64>, f64) {
        let mut bent = 0.0;
        let components = self.trace(rows, |nonlinearity, values| {
            bent += nonlinearity.apply_with_log_determinant(values);
        });
        let mut total = bent / rows.nrows() as f64;
        for layer in &self.layers {
            total += linalg::log_absolute_determinant(layer.weights.clone());
        }
        (components, total)
    }

    /// The rows whose components are `components`.
    pub(super) fn decode(&self, components: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut values = components.to_owned();
        for (level, layer) in self.layers.iter().enumerate().rev() {
            values = inverse(layer)?.apply(values.as_ref());
            if let Some(below) = level.checked_sub(1) {
                self.nonlinearities[below].undo(&mut values);
            }
        }
        Ok(values)
    }

    pub(super) fn is_whole(&self, d: usize) -> bool {
        self.layers.len() == self.depth() + 1
            && self.layers.iter().all(|layer| layer.takes(d) && layer.outputs() == d)
            && self.nonlinearities.iter().all(|nonlinearity| nonlinearity.is_whole(d))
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
        let task_loss = self.head.label_loss(components.as_ref(), targets);
        label_weight * task_loss - log_likelihood / rows.nrows() as f64 - log_determinant
    }
}
