//! Dimension reduction from many noisy columns to a code with one value for each latent, which the
//! invertible encoder can take. It is a linear projection, followed if need be by an autoencoder.
//!
//! The reduction is trained before the invertible encoder. Training both together, as a variational
//! autoencoder, was no more accurate on the `sprites` data model. If there are only a few more
//! columns than latents, the curvature of the mixing can be mistaken for noise.

mod autoencoder;
mod projection;
#[cfg(test)]
mod tests;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::settings::IcErm;
use super::stage::divergence_error;
use crate::core::{Context, Result};
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::examples::Examples;
use crate::supervised::head::mean;
use crate::supervised::input_checks::require_rank;
use crate::supervised::scaling::Scaling;
use autoencoder::{Autoencoder, BATCH_SIZE, Cycle, SupervisedAutoencoder};
use projection::Projection;

/// The random streams of the added noise, of the finalists and of the first start. They lie beyond
/// those of the invertible encoder's starts.
const NOISE_STREAM: u64 = 1999;
const FINALIST_STREAM: u64 = 2000;
const FIRST_START_STREAM: u64 = 2001;

/// Unless `autoencoder_steps` is set, a start takes this many steps, within these bounds on its epochs.
const DEFAULT_STEPS: usize = 5000;
const MIN_EPOCHS: usize = 10;
const MAX_EPOCHS: usize = 300;

/// This many of the best starts are trained for a second cycle, of twice the length.
const FINALISTS: usize = 2;

/// The peak learning rates of the two cycles.
const FIRST_RATE: f64 = 0.02;
const SECOND_RATE: f64 = 0.005;

/// A map from standardised columns to a standardised code, with its approximate inverse.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reduction {
    compress: Affine,
    /// There is none if no more directions exceed the noise than there are latents.
    autoencoder: Option<Autoencoder>,
    #[serde(rename = "code")]
    code_scaling: Scaling,
    expand: Affine,
    /// The standard deviation of the noise along each projected direction.
    #[serde(rename = "noise")]
    noise_deviation: f64,
}

impl Reduction {
    /// Fits a reduction to `rank` values, given `examples` whose inputs are standardised. An
    /// autoencoder is trained only if the projection keeps more than `rank` directions.
    pub(super) fn fit(
        settings: &IcErm,
        examples: &Examples,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let rows = examples.training(&examples.inputs);
        require_rank(rows, rank, context)?;
        let Projection { compress, mut expand, variances, noise_variance } =
            Projection::fit(rows, rank, context)?;
        // One common factor gives the projected directions a mean variance of 1.
        let factor = mean(&variances).sqrt().recip();
        expand.weights /= factor;
        let mut reduction = Self {
            compress: compress.rescale_outputs(|_| ScaleShift::from_scale(factor)),
            autoencoder: None,
            code_scaling: Scaling::identity(rank),
            expand,
            noise_deviation: factor * noise_variance.sqrt(),
        };
        if variances.len() > rank {
            let projected = Examples {
                inputs: reduction.compress.apply(examples.inputs.as_ref()),
                targets: examples.standardised_targets()?,
                ..*examples
            };
            reduction.autoencoder = Some(best_autoencoder(settings, &projected, rank, context)?);
        }
        reduction.code_scaling = Scaling::fit(reduction.encode(rows).as_ref())?;
        Ok(reduction)
    }

    /// Returns the code of every standardised row.
    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        self.encode_projected(self.compress.apply(rows))
    }

    /// Returns the code of `rows` after adding Gaussian noise of standard deviation
    /// `noise_deviation` to their projections, which doubles the estimated noise variance.
    pub(super) fn encode_with_added_noise(
        &self,
        rows: MatRef<'_, f64>,
        context: &Context,
    ) -> Mat<f64> {
        let mut rng = context.rng(NOISE_STREAM);
        let noise = linalg::random_normal(rows.nrows(), self.directions(), &mut rng);
        self.encode_projected(self.compress.apply(rows) + noise * self.noise_deviation)
    }

    /// Returns the code of rows that have already been projected.
    fn encode_projected(&self, mut values: Mat<f64>) -> Mat<f64> {
        if let Some(Autoencoder { encoder, .. }) = &self.autoencoder {
            values = encoder.apply(values.as_ref());
        }
        self.code_scaling.apply(values.as_ref())
    }

    /// Reconstructs the standardised rows from their `code`.
    pub(super) fn decode(&self, code: Mat<f64>) -> Mat<f64> {
        self.expand.apply(self.decode_to_projected(code).as_ref())
    }

    /// Reconstructs the projected rows from their `code`.
    fn decode_to_projected(&self, code: Mat<f64>) -> Mat<f64> {
        let values = self.code_scaling.apply_inverse(code);
        match &self.autoencoder {
            Some(Autoencoder { decoder, .. }) => decoder.apply(values.as_ref()),
            None => values,
        }
    }

    /// The fraction of the variance of the projected `rows` that is reconstructed from their code.
    pub(super) fn explained_variance(&self, rows: MatRef<'_, f64>) -> f64 {
        let projected = self.compress.apply(rows);
        let residuals =
            self.decode_to_projected(self.encode_projected(projected.clone())) - &projected;
        1.0 - residuals.squared_norm_l2() / projected.squared_norm_l2()
    }

    /// The number of directions that the projection keeps.
    pub(super) fn directions(&self) -> usize {
        self.compress.outputs()
    }

    /// The number of values in the code.
    pub(super) fn rank(&self) -> usize {
        self.code_scaling.columns()
    }

    /// Whether the parts of a reduction read from a file have matching shapes, for data of `columns`.
    pub(super) fn is_valid(&self, columns: usize) -> bool {
        let width = self.directions();
        let is_autoencoder_valid = match &self.autoencoder {
            Some(Autoencoder { encoder, decoder }) => {
                encoder.is_valid(width, self.rank()) && decoder.is_valid(self.rank(), width)
            }
            None => width == self.rank(),
        };
        self.compress.is_valid(columns)
            && is_autoencoder_valid
            && self.code_scaling.is_valid()
            && self.expand.is_valid(width)
            && self.expand.outputs() == columns
    }
}

/// Trains every random start for one learning-rate cycle, and the best `FINALISTS` for a second.
/// Returns the finalist with the lowest validation objective, or the best start if all finalists
/// diverge. A start whose encoder maps distant rows to the same code does not recover, and the
/// first cycle already shows it.
fn best_autoencoder(
    settings: &IcErm,
    examples: &Examples,
    rank: usize,
    context: &Context,
) -> Result<Autoencoder> {
    let label_weight = settings.label_weight();
    let per_epoch = examples.training_rows.div_ceil(BATCH_SIZE);
    let default_steps = DEFAULT_STEPS.clamp(MIN_EPOCHS * per_epoch, MAX_EPOCHS * per_epoch);
    let steps = settings.autoencoder_steps.unwrap_or(default_steps);

    let first = Cycle { steps, peak_rate: FIRST_RATE, label_weight, initial_directions: rank };
    let starts = context.map(0..settings.autoencoder_starts as u64, |start| {
        let rng = &mut context.rng(FIRST_START_STREAM + start);
        SupervisedAutoencoder::random(examples, &settings.autoencoder_widths, rank, rng)
            .train(examples, first, rng, context)
    });
    let starts = sort_by_validation_objective(starts, examples, label_weight)?;

    let initial_directions = examples.inputs.ncols();
    let second =
        Cycle { steps: 2 * steps, peak_rate: SECOND_RATE, label_weight, initial_directions };
    let finalists = context.map(starts.iter().take(FINALISTS), |start| {
        start.train(examples, second, &mut context.rng(FINALIST_STREAM), context)
    });
    let finalists = sort_by_validation_objective(finalists, examples, label_weight)?;
    // If every finalist diverged, the best model of the first cycle is kept.
    let best = finalists.into_iter().chain(starts).next().ok_or_else(divergence_error)?;
    Ok(best.autoencoder)
}

/// Drops the runs that diverged, which are `None`, and sorts the others by ascending objective on
/// the validation rows. `label_weight` is the weight of the targets' loss in that objective.
fn sort_by_validation_objective(
    runs: Vec<Result<Option<SupervisedAutoencoder>>>,
    examples: &Examples,
    label_weight: f64,
) -> Result<Vec<SupervisedAutoencoder>> {
    let rows = examples.validation(&examples.inputs);
    let targets = examples.validation(&examples.targets);
    let mut scored = Vec::new();
    for run in runs {
        if let Some(model) = run? {
            scored.push((model.objective(rows, targets, label_weight), model));
        }
    }
    scored.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    Ok(scored.into_iter().map(|(_, model)| model).collect())
}
