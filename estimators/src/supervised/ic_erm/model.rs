//! The invertible encoder, the densities of its latents and its head, in double precision.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::density::GaussianMixture;
use super::nonlinearity::Nonlinearity;
use crate::core::{Error, Result};
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::head::Head;
use crate::supervised::scaling::Scaling;

/// The encoder Φ, a normalising flow of square affine layers with a nonlinearity between each pair.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InvertibleEncoder {
    pub layers: Vec<Affine>,
    #[serde(rename = "bends")]
    pub nonlinearities: Vec<Nonlinearity>,
}

impl InvertibleEncoder {
    pub(super) fn identity(d: usize) -> Self {
        Self { layers: vec![Affine::identity(d)], nonlinearities: Vec::new() }
    }

    /// The number of nonlinear layers.
    pub(super) fn depth(&self) -> usize {
        self.nonlinearities.len()
    }

    /// Adds `nonlinearity` at the output, followed by an affine layer that starts as the identity.
    pub(super) fn push_layer(&mut self, nonlinearity: Nonlinearity) {
        self.nonlinearities.push(nonlinearity);
        self.layers.push(Affine::identity(self.layers[0].inputs()));
    }

    /// Adds `nonlinearity` at the output, between an orthogonal `rotation` and its inverse.
    pub(super) fn push_rotated_layer(
        &mut self,
        rotation: MatRef<'_, f64>,
        nonlinearity: Nonlinearity,
    ) {
        self.compose(&Affine::linear(rotation));
        self.push_layer(nonlinearity);
        self.compose(&Affine::linear(rotation.transpose()));
    }

    /// Applies `map` to the encoder's output, by folding it into the last affine layer.
    pub(super) fn compose(&mut self, map: &Affine) {
        let last = self.depth();
        self.layers[last] = self.layers[last].then(map);
    }

    /// The encoder that applies this one first and `next` second.
    pub(super) fn then(mut self, mut next: Self) -> Self {
        self.compose(&next.layers.remove(0));
        self.layers.append(&mut next.layers);
        self.nonlinearities.append(&mut next.nonlinearities);
        self
    }

    /// The encoder that undoes this one. Only smooth leaky ReLUs have inverses of their own kind.
    pub(super) fn inverse(&self) -> Result<Self> {
        let mut inverse = Self::identity(self.layers[0].inputs());
        inverse.compose(&self.layers[self.depth()].inverse()?);
        for (layer, nonlinearity) in self.layers.iter().zip(&self.nonlinearities).rev() {
            let Nonlinearity::SmoothRelus(relus) = nonlinearity else {
                return Err(Error::unsupported("this layer's inverse is not a layer"));
            };
            let (relus, factors): (Vec<_>, Vec<f64>) =
                relus.iter().map(|relu| relu.inverse_function()).unzip();
            inverse.push_layer(Nonlinearity::SmoothRelus(relus));
            let mut undo = layer.inverse()?;
            undo.weights = linalg::scale_columns(undo.weights.as_ref(), &factors);
            inverse.compose(&undo);
        }
        Ok(inverse)
    }

    /// Rescales the inputs of every layer of smooth leaky ReLUs to standard deviation 1 on `rows`.
    /// The kinks' widths and the next layer compensate, so the encoder's function is unchanged.
    /// The kinks of such a layer are at 0 and stay there. Curves and couplings are left alone.
    pub(super) fn normalise_hidden_units(&mut self, rows: MatRef<'_, f64>) -> Result<()> {
        let mut scalings = Vec::new();
        self.encode_with(rows, |nonlinearity, values| {
            scalings.push(Scaling::fit(values.as_ref()));
            nonlinearity.apply(values);
        });
        for (index, scaling) in scalings.into_iter().enumerate() {
            let Nonlinearity::SmoothRelus(relus) = &mut self.nonlinearities[index] else {
                continue;
            };
            let deviations = scaling?.scales;
            let next = &mut self.layers[index + 1].weights;
            *next = linalg::scale_columns(Mat::as_ref(next), &deviations);
            self.layers[index] = self.layers[index]
                .rescale_outputs(|unit| ScaleShift::from_scale(deviations[unit].recip()));
            relus.iter_mut().zip(deviations).for_each(|(relu, deviation)| relu.width /= deviation);
        }
        Ok(())
    }

    /// Encodes `rows`, and calls `apply` to pass the values through each nonlinearity.
    fn encode_with(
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

    /// Returns the latents Φ(x) of every row.
    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        self.encode_with(rows, Nonlinearity::apply)
    }

    /// Returns the latents, and the mean over the rows of log |det ∂Φ/∂x|.
    pub(super) fn encode_with_log_determinant(&self, rows: MatRef<'_, f64>) -> (Mat<f64>, f64) {
        let mut nonlinear_total = 0.0;
        let latents = self.encode_with(rows, |nonlinearity, values| {
            nonlinear_total += nonlinearity.apply_with_log_determinant(values);
        });
        let mut log_determinant = nonlinear_total / rows.nrows() as f64;
        for layer in &self.layers {
            log_determinant += linalg::log_absolute_determinant(layer.weights.clone());
        }
        (latents, log_determinant)
    }

    /// Returns the rows Φ⁻¹(z) that have these `latents`.
    pub(super) fn decode(&self, latents: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut values = latents.to_owned();
        for (index, layer) in self.layers.iter().enumerate().rev() {
            values = layer.inverse()?.apply(values.as_ref());
            if index > 0 {
                self.nonlinearities[index - 1].apply_inverse(&mut values);
            }
        }
        Ok(values)
    }

    /// Whether an encoder read from a file has alternating layers of `d` units each.
    pub(super) fn is_valid(&self, d: usize) -> bool {
        self.layers.len() == self.depth() + 1
            && self.layers.iter().all(|layer| layer.is_valid(d) && layer.outputs() == d)
            && self.nonlinearities.iter().all(|nonlinearity| nonlinearity.is_valid(d))
    }
}

/// All the parts of IC-ERM that are trained together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InvertibleModel {
    pub encoder: InvertibleEncoder,
    /// There is one density for each latent, or one that all share.
    pub densities: Vec<GaussianMixture>,
    pub head: Head,
}

impl InvertibleModel {
    /// The density of latent number `latent`.
    pub(super) fn density(&self, latent: usize) -> &GaussianMixture {
        &self.densities[latent % self.densities.len()]
    }

    /// Replaces the latents by an invertible `map` of them, and changes the head so that the
    /// predictions stay the same. The caller must update the densities.
    pub(super) fn reparameterise(&mut self, map: &Affine) -> Result<()> {
        self.encoder.compose(map);
        self.head.map = map.inverse()?.then(&self.head.map);
        Ok(())
    }

    /// Gives the latents mean 0 and variance 1 on `rows`, and fits a separate Gaussian mixture to
    /// each. The head is changed so that the predictions stay the same.
    pub(super) fn standardise_and_fit_densities(&mut self, rows: MatRef<'_, f64>) -> Result<()> {
        let latents = self.encoder.encode(rows);
        let d = latents.ncols();
        let scaling = Scaling::fit(latents.as_ref())?;
        let standardised = scaling.apply(latents.as_ref());
        self.densities =
            (0..d).map(|j| GaussianMixture::fit(standardised.col_as_slice(j))).collect();
        self.reparameterise(&Affine::identity(d).rescale_outputs(|j| ScaleShift {
            scale: scaling.scales[j].recip(),
            shift: -scaling.centres[j] / scaling.scales[j],
        }))
    }

    /// The mean over the rows of `label_weight` times the targets' negative log-likelihood, minus
    /// the log density of x. The latter is Σᵢ log qᵢ(Φᵢ(x)) + log |det ∂Φ/∂x|, where qᵢ is the density of
    /// latent i.
    pub(super) fn objective(
        &self,
        rows: MatRef<'_, f64>,
        targets: MatRef<'_, f64>,
        label_weight: f64,
    ) -> f64 {
        let (latents, log_determinant) = self.encoder.encode_with_log_determinant(rows);
        let log_likelihood: f64 = (0..latents.ncols())
            .map(|j| self.density(j).log_likelihood(latents.col_as_slice(j)))
            .sum();
        let task_loss = self.head.negative_log_likelihood(latents.as_ref(), targets);
        label_weight * task_loss - log_likelihood / rows.nrows() as f64 - log_determinant
    }
}
