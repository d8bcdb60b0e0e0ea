//! From many noisy columns to a code with as many values as latents, which the invertible encoder takes.

mod autoencoder;
mod compression;
#[cfg(test)]
mod tests;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::descent::overflow;
use super::settings::IcErm;
use crate::core::{Context, Result};
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, Scaling};
use crate::supervised::examples::{Examples, require_directions};
use crate::supervised::head::mean;
use autoencoder::{Autoencoder, BATCH_SIZE, Candidate, Cycle};
use compression::Compression;

/// The streams of the autoencoder's starts, past those of the search.
const FIRST_STREAM: u64 = 2000;

/// Unless `autoencoder_steps` is set, a start takes this many steps, within these bounds on its epochs.
const STEPS: usize = 5000;
const EPOCHS: (usize, usize) = (10, 300);

/// The best starts go on for a cycle of twice the length.
const FINALISTS: usize = 2;

/// The peak rates of the first cycle and of the second.
const RATES: [f64; 2] = [0.02, 0.005];

/// Standardised columns to a standardised code, and back as far as that can be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reduction {
    compress: Affine,
    /// None if no more directions stand above the noise than there are latents.
    autoencoder: Option<Autoencoder>,
    code: Scaling,
    expand: Affine,
    /// The standard deviation of the noise along each compressed direction.
    noise: f64,
}

impl Reduction {
    /// Of `examples` whose inputs are standardised.
    pub(super) fn fit(
        settings: &IcErm,
        examples: &Examples,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let rows = examples.for_training(&examples.inputs);
        require_directions(rows, rank, context)?;
        let Compression { compress, mut expand, variances, noise_variance } =
            Compression::of(rows, rank, context)?;
        let unit = mean(&variances).sqrt().recip();
        expand.weights /= unit;
        let (compress, code) = (compress.then_each(|_| (unit, 0.0)), Scaling::identity(rank));
        let noise = unit * noise_variance.sqrt();
        let mut reduction = Self { compress, autoencoder: None, code, expand, noise };
        if variances.len() > rank {
            let targets = examples.target_scaling(1.0)?.apply(examples.targets.as_ref());
            let compressed =
                examples.with(reduction.compress.apply(examples.inputs.as_ref()), targets);
            reduction.autoencoder = Some(best_autoencoder(settings, &compressed, rank, context)?);
        }
        reduction.code = Scaling::standardising(reduction.encode(rows).as_ref(), 1.0)?;
        Ok(reduction)
    }

    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        self.code_of(self.compress.apply(rows))
    }

    /// The code of `rows` to which as much noise has been added as they already have.
    pub(super) fn encode_with_more_noise(
        &self,
        rows: MatRef<'_, f64>,
        context: &Context,
    ) -> Mat<f64> {
        let noise = linalg::random_normal(
            rows.nrows(),
            self.directions(),
            &mut context.rng(FIRST_STREAM - 1),
        );
        self.code_of(self.compress.apply(rows) + noise * self.noise)
    }

    fn code_of(&self, mut compressed: Mat<f64>) -> Mat<f64> {
        if let Some(Autoencoder { encoder, .. }) = &self.autoencoder {
            compressed = encoder.apply(compressed.as_ref());
        }
        self.code.apply(compressed.as_ref())
    }

    pub(super) fn decode(&self, code: Mat<f64>) -> Mat<f64> {
        self.expand.apply(self.compressed_of(code).as_ref())
    }

    fn compressed_of(&self, code: Mat<f64>) -> Mat<f64> {
        let values = self.code.undo(code);
        match &self.autoencoder {
            Some(Autoencoder { decoder, .. }) => decoder.apply(values.as_ref()),
            None => values,
        }
    }

    /// The share of the variance of `rows`, along the kept directions, that their code gives back.
    pub(super) fn explained(&self, rows: MatRef<'_, f64>) -> f64 {
        let compressed = self.compress.apply(rows);
        let lost = self.compressed_of(self.code_of(compressed.clone())) - &compressed;
        1.0 - lost.squared_norm_l2() / compressed.squared_norm_l2()
    }

    pub(super) fn directions(&self) -> usize {
        self.compress.outputs()
    }

    pub(super) fn rank(&self) -> usize {
        self.code.columns()
    }

    pub(super) fn is_whole(&self, columns: usize) -> bool {
        let (width, rank) = (self.directions(), self.rank());
        let joins = |Autoencoder { encoder, decoder }: &Autoencoder| {
            encoder.maps(width, rank) && decoder.maps(rank, width)
        };
        self.compress.takes(columns)
            && self.autoencoder.as_ref().map_or(width == rank, joins)
            && self.code.is_whole()
            && self.expand.takes(width)
            && self.expand.outputs() == columns
    }
}

/// Every start gets a cycle, and those that the validation rows favour get a second. A start that
/// has folded the code over on itself does not recover, and shows it early.
fn best_autoencoder(
    settings: &IcErm,
    examples: &Examples,
    rank: usize,
    context: &Context,
) -> Result<Autoencoder> {
    let (label_weight, epoch) = (settings.label_weight(), examples.training.div_ceil(BATCH_SIZE));
    let steps =
        settings.autoencoder_steps.unwrap_or(STEPS.clamp(EPOCHS.0 * epoch, EPOCHS.1 * epoch));
    let first = Cycle { steps, rate: RATES[0], label_weight, first_directions: rank };
    let second = Cycle {
        steps: 2 * steps,
        rate: RATES[1],
        label_weight,
        first_directions: examples.inputs.ncols(),
    };
    let ranked = |trained: Vec<Result<Option<Candidate>>>| -> Result<Vec<Candidate>> {
        let [rows, targets] =
            [&examples.inputs, &examples.targets].map(|all| examples.for_validation(all));
        let finite = trained.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let mut scored: Vec<_> =
            finite.map(|one| (one.objective(rows, targets, label_weight), one)).collect();
        scored.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(scored.into_iter().map(|(_, candidate)| candidate).collect())
    };
    let starts = ranked(context.map(0..settings.autoencoder_starts as u64, |start| {
        let rng = &mut context.rng(FIRST_STREAM + 1 + start);
        Candidate::random(examples, &settings.autoencoder_widths, rank, rng)
            .trained(examples, first, rng, context)
    }))?;
    let finalists = ranked(context.map(starts.iter().take(FINALISTS), |start| {
        start.trained(examples, second, &mut context.rng(FIRST_STREAM), context)
    }))?;
    finalists.into_iter().chain(starts).next().map(|best| best.autoencoder).ok_or_else(overflow)
}
