//! A start that lets the labels choose among encoders whose latents are all independent.
//!
//! Let G map independent latents to their normal scores. For any rotation R, the latents G⁻¹RG(z) have
//! the distribution of z (Hyvärinen and Pajunen, 1999), so the density of x is flat along this family.
//! An encoder that grows one layer at a time cannot follow it, since each layer alone makes the latents
//! dependent. Here the layers of G and of G⁻¹ are added together, and the labels are left to find R.

use faer::Mat;

use super::density::GaussianMixture;
use super::growth::Growth;
use super::model::{InvertibleEncoder, InvertibleModel};
use super::nonlinearity::Nonlinearity;
use super::smooth_relu::WidthBounds;
use super::stage::{LearningRates, Stage};
use crate::core::Result;
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::head::Head;

/// G has a smooth leaky ReLU for each tail. Their kinks start here, and this wide, in standard deviations.
const KINK_CENTRES: [f64; 2] = [1.5, -1.5];
const KINK_WIDTH: f64 = 0.3;

/// The nonlinear layers of G and G⁻¹ together.
pub(super) const ADDED_LAYERS: usize = 2 * KINK_CENTRES.len();

/// The kinks of G⁻¹ are far wider than those that undo a leaky ReLU.
const WIDTH_BOUNDS: WidthBounds = WidthBounds { min: 0.01, max: 3.0 };

/// The factors on the rates while G is fitted. The density is fixed, and the affine layers must keep
/// their axes.
const GAUSSIANISING_FACTORS: LearningRates =
    LearningRates { affine: 0.25, nonlinearities: 1.0, densities: 0.0 };

/// The factors on the rates while R is sought, and while the whole encoder then settles.
const ROTATING_FACTORS: LearningRates =
    LearningRates { affine: 0.6, nonlinearities: 0.4, densities: 1.0 };

/// The random rotations that are tried, each for two stages. With one task the labels guide R only
/// weakly, and a few long trials do better than many short ones.
const ROTATION_TRIALS: usize = 3;

impl Growth<'_> {
    /// Adds the layers of G⁻¹RG to a `model` whose latents are independent, with the R that suits the
    /// labels best. Later stages of this run keep the wide kinks.
    pub(super) fn rotate_normal_scores(
        &mut self,
        mut model: InvertibleModel,
    ) -> Result<InvertibleModel> {
        self.stage.width_bounds = WIDTH_BOUNDS;
        let rows = self.prepare_stage(&mut model)?;
        let latents = model.encoder.encode(rows.as_ref());
        let to_normal = self.fit_normal_scores(&model, &latents)?;
        let scores = to_normal.encode(latents.as_ref());
        let from_normal = InvertibleModel { encoder: to_normal.inverse()?, ..model.clone() };
        let rotated = self.best_rotation(&from_normal, &scores)?;

        let encoder = model.encoder.then(to_normal).then(rotated.encoder);
        let mut model = InvertibleModel { encoder, ..rotated };
        let rows = self.prepare_stage(&mut model)?;
        self.train(model, &rows, self.stage_at(ROTATING_FACTORS))
    }

    /// An ordinary stage with these `factors` on its rates, in which all layers learn alike.
    fn stage_at(&self, factors: LearningRates) -> Stage {
        Stage { rates: self.stage.rates.times(factors), old_layer_factor: 1.0, ..self.stage }
    }

    /// The map G, fitted by maximum likelihood to the standardised `latents` of `model`.
    fn fit_normal_scores(
        &mut self,
        model: &InvertibleModel,
        latents: &Mat<f64>,
    ) -> Result<InvertibleEncoder> {
        let d = latents.ncols();
        let shift =
            |shift: f64| Affine::identity(d).rescale_outputs(|_| ScaleShift { scale: 1.0, shift });
        let mut encoder = InvertibleEncoder::identity(d);
        for centre in KINK_CENTRES {
            encoder.compose(&shift(-centre));
            encoder.push_layer(Nonlinearity::smooth_relus(d, KINK_WIDTH));
            encoder.compose(&shift(centre));
        }
        let densities = vec![GaussianMixture::STANDARD_NORMAL];
        let start = InvertibleModel { encoder, densities, head: model.head.clone() };
        let stage = Stage { label_weight: 0.0, ..self.stage_at(GAUSSIANISING_FACTORS) };
        Ok(self.train(start, latents, stage)?.encoder)
    }

    /// Trains `from_normal` on the normal `scores` after each of several random rotations, and returns
    /// the model with the lowest validation objective.
    fn best_rotation(
        &mut self,
        from_normal: &InvertibleModel,
        scores: &Mat<f64>,
    ) -> Result<InvertibleModel> {
        let d = scores.ncols();
        let stage = Stage {
            epochs: self.stage.epochs.saturating_mul(2),
            ..self.stage_at(ROTATING_FACTORS)
        };
        let mut best = from_normal.clone();
        let mut best_objective = f64::INFINITY;
        for _ in 0..ROTATION_TRIALS {
            let normal = linalg::random_normal(d, d, &mut self.rng);
            let rotation = Affine::linear(linalg::orthonormalise(normal.as_ref()).as_ref());
            let mut candidate = from_normal.clone();
            candidate.encoder.layers[0] = rotation.then(&candidate.encoder.layers[0]);
            let latents = candidate.encoder.encode(scores.as_ref());
            (candidate.head, _) =
                Head::fit_with_softmaxes(&latents, self.examples, &[], self.context)?;
            candidate = self.train(candidate, scores, stage)?;
            let objective = self.validation_objective(&candidate, scores)?;
            if objective < best_objective {
                best = candidate;
                best_objective = objective;
            }
        }
        Ok(best)
    }
}
