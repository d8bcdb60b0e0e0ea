//! One training run, in which the encoder grows a layer at a time while the validation objective falls.
//!
//! A deep encoder that is trained all at once spreads the mixing's outermost nonlinearity over all of
//! its layers, and stalls. Grown from one layer, it inverts the mixing from the outside in.
//!
//! A stage is one learning-rate cycle on all parameters, and one follows each new layer. The
//! objective is the weighted loss of the targets minus the log density of the inputs. Rows are
//! dequantised by adding Gaussian noise to their latents and decoding them. A broad density is a
//! Gaussian mixture of wide components at a latent's quantiles, and a sharp one is fitted by EM. A
//! kink is the smoothed corner of a leaky ReLU. The rules here are the project's own heuristics.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::density::{GaussianMixture, Modality};
use super::model::{InvertibleEncoder, InvertibleModel};
use super::nonlinearity::Nonlinearity;
use super::settings::{EncoderLayer, IcErm};
use super::smooth_relu::WidthBounds;
use super::stage::{LearningRates, Stage, divergence_error};
use crate::core::{Context, Data, ErrorKind, Result};
use crate::ica::{FastIca, FastIcaFit, IcaContrast};
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::engine::batch::{LabelledRows, RowMajor, batches};
use crate::supervised::examples::{Examples, SPLIT_STREAM};
use crate::supervised::head::{Head, mean};

// The figures below are MCCs, averaged over four data sets with d = 16, 8 tasks, 6,250 rows and three
// layers of mixing. The defaults give 0.994.

/// Unless `epochs` is set, a stage takes this many steps (half give 0.987, and double 0.995), or
/// [`MIN_EPOCHS`] epochs if that is more, so that more rows bring more training.
const DEFAULT_STEPS: usize = 1000;
const MIN_EPOCHS: usize = 15;

/// With fewer steps than this in a stage, the absence of a gain does not show convergence.
const MIN_CONCLUSIVE_STEPS: usize = 100;

/// Growth ends after this many stages in a row that gain less than the tolerance. A patience of one
/// would stop at a layer that only prepares the next, and four found nothing more.
const PATIENCE: usize = 2;

/// For each discrete latent, a layer must gain this many nats beyond the tolerance. About so much can
/// be had by reshaping the dequantisation noise, and layers that do so blur the clusters.
const GAIN_PER_DISCRETE_LATENT: f64 = 0.15;

/// In this many first stages, discrete latents too start from broad densities. Until the mixing is
/// partly inverted their clusters overlap, and sharp densities would lock on to the wrong ones.
const BROAD_DENSITY_STAGES: usize = 2;

/// The learning rates as multiples of the setting. The nonlinearities start as the identity and have
/// far to go (a quarter of their rate gives 0.993). Densities that learn fast fit the latents before
/// they are unmixed (four times their rate gives 0.991).
const RELATIVE_RATES: LearningRates =
    LearningRates { affine: 1.0, nonlinearities: 1.2, densities: 0.4 };

/// Beyond this many latents the affine layers' rate falls as 1/√d, which keeps a step's norm constant.
const FULL_RATE_LATENTS: f64 = 16.0;

/// The factor on the rate of older layers. They must still adjust to the new one: frozen, they give 0.989.
const OLD_LAYER_FACTOR: f32 = 0.2;

/// The factors on the rates under sharp densities, whose higher curvature needs shorter steps.
const DISCRETE_FACTORS: LearningRates =
    LearningRates { affine: 0.4, nonlinearities: 0.4, densities: 0.4 };

/// The factors on the rates in the last stage, which only has to average out the batches' noise.
const FINE_TUNING_FACTORS: LearningRates =
    LearningRates { affine: 0.3, nonlinearities: 0.3, densities: 1.0 };

/// The factors on the rates when the layers are monotone curves or couplings.
const FLEXIBLE_FACTORS: LearningRates =
    LearningRates { affine: 0.8, nonlinearities: 1.0 / 3.0, densities: 0.4 };

/// The bounds on a kink's width, and the upper bound in the first stage. A wide kink can find its
/// place from far away, which the first stage needs. Later it would only imitate the inner layers.
const WIDTH_BOUNDS: WidthBounds = WidthBounds { min: 0.01, max: 0.2 };
const FIRST_MAX_WIDTH: f32 = 1.0;

/// This many random rotations are tried for each curve or coupling layer, each for this fraction of a
/// stage. On four couplings at d = 6 with one task, one rotation gives about 0.90 and six give 0.94.
const ROTATION_TRIALS: usize = 6;
const TRIAL_FRACTION: f64 = 0.4;

/// An encoder of couplings starts with this many. One alone is a compromise between all of the
/// mixing's layers, which later ones do not correct.
const INITIAL_COUPLINGS: usize = 3;

/// Densities are fitted to this many training rows. A quarter gives 0.992, and all rows gain nothing.
const SUBSAMPLE_ROWS: usize = 2500;

/// Progress is reported against the greatest depth plus this many stages, which stand for the longer
/// first stage and for fine-tuning.
const EXTRA_STAGES: usize = 5;

/// The result of a run.
pub(super) struct Run {
    pub model: InvertibleModel,
    pub layer: EncoderLayer,
    pub epochs: usize,
    /// Whether the deepest layer allowed still lowered the validation objective.
    pub hit_depth_limit: bool,
    /// Whether the stages had too few steps to show what a layer gains.
    pub has_too_few_steps: bool,
    /// Whether some latents looked discrete at any stage.
    pub has_discrete_latents: bool,
    /// The validation objective after each stage of growth.
    pub validation_history: Vec<f64>,
}

/// The state of a run on whitened inputs and standardised targets.
pub(super) struct Growth<'a> {
    settings: &'a IcErm,
    pub examples: &'a Examples,
    targets: RowMajor,
    pub context: &'a Context,
    pub rng: ChaCha8Rng,
    /// The hyperparameters of an ordinary stage, which the other stages modify.
    pub stage: Stage,
    epochs_done: usize,
    validation_history: Vec<f64>,
    hit_depth_limit: bool,
    /// The number of latents that looked discrete at the start of the present stage.
    discrete_latents: usize,
    /// The dequantised rows of the first stage in which a latent looked discrete. They are reused,
    /// because with new noise at each stage the clusters would be widened again and again.
    frozen_rows: Option<Mat<f64>>,
}

impl<'a> Growth<'a> {
    /// Prepares a run. Its number, `run`, selects its random stream.
    pub(super) fn new(
        settings: &'a IcErm,
        examples: &'a Examples,
        run: usize,
        context: &'a Context,
    ) -> Self {
        let steps_per_epoch = batches(examples.training_rows, settings.batch_size).len();
        let default_epochs = DEFAULT_STEPS.div_ceil(steps_per_epoch).max(MIN_EPOCHS);
        let rate = settings.learning_rate;
        let size_factor = (FULL_RATE_LATENTS / examples.inputs.ncols() as f64).sqrt().min(1.0);
        let rates =
            LearningRates { affine: rate * size_factor, nonlinearities: rate, densities: rate };
        let stage = Stage {
            epochs: settings.epochs.unwrap_or(default_epochs),
            batch_size: settings.batch_size,
            rates: rates.times(RELATIVE_RATES),
            old_layer_factor: OLD_LAYER_FACTOR,
            width_bounds: WIDTH_BOUNDS,
            label_weight: settings.label_weight() as f32,
            freezes_head: false,
        };
        Self {
            settings,
            examples,
            targets: RowMajor::new(examples.training(&examples.targets)),
            context,
            rng: context.rng(SPLIT_STREAM + 1 + run as u64),
            stage,
            epochs_done: 0,
            validation_history: Vec::new(),
            hit_depth_limit: false,
            discrete_latents: 0,
            frozen_rows: None,
        }
    }

    /// Grows an encoder of one kind of `layer`, fine-tunes it if that lowers the validation
    /// objective, and standardises its latents. Under `single_task` a last stage imposes that form.
    ///
    /// `baseline` is the validation history of a competing run, or empty. The result is `None` if
    /// this run falls behind it, as `grow` defines.
    pub(super) fn run(self, layer: EncoderLayer, baseline: &[f64]) -> Result<Option<Run>> {
        let Self { examples, context, .. } = self;
        // This head is only a starting point, so it need not have converged.
        let (head, _) = Head::fit_with_softmaxes(&examples.inputs, examples, &[], context)?;
        let encoder = InvertibleEncoder::identity(examples.inputs.ncols());
        self.run_from(InvertibleModel { encoder, densities: Vec::new(), head }, layer, baseline)
    }

    /// Does as [`Self::run`] does, but adds its layers to those of `start`.
    pub(super) fn run_from(
        mut self,
        start: InvertibleModel,
        layer: EncoderLayer,
        baseline: &[f64],
    ) -> Result<Option<Run>> {
        let Some(mut model) = self.grow(start, layer, baseline)? else { return Ok(None) };

        let fine_tuning = Stage {
            epochs: self.stage.epochs.saturating_mul(2),
            rates: self.stage.rates.times(FINE_TUNING_FACTORS),
            old_layer_factor: 1.0,
            ..self.stage
        };
        let mut tuned = model.clone();
        let rows = self.prepare_stage(&mut tuned)?;
        tuned = self.train(tuned, &rows, fine_tuning)?;
        if self.validation_objective(&tuned, &rows)? < self.validation_objective(&model, &rows)? {
            model = tuned;
        }
        model.standardise_and_fit_densities(self.examples.training(&self.examples.inputs))?;
        if self.settings.single_task {
            model = self.train_single_task_form(model, fine_tuning)?;
        }

        let steps_per_epoch = batches(self.examples.training_rows, self.stage.batch_size).len();
        let steps_per_stage = self.stage.epochs.saturating_mul(steps_per_epoch);
        Ok(Some(Run {
            model,
            layer,
            epochs: self.epochs_done,
            hit_depth_limit: self.hit_depth_limit,
            has_too_few_steps: steps_per_stage < MIN_CONCLUSIVE_STEPS,
            has_discrete_latents: self.frozen_rows.is_some(),
            validation_history: self.validation_history,
        }))
    }

    /// Adds layers to `start`, and returns the best model. If `depth` is set, that is the model of
    /// that depth.
    ///
    /// Otherwise a model becomes the best if it lowers the validation objective by more than
    /// `tolerance` for each latent plus `GAIN_PER_DISCRETE_LATENT` for each discrete one. Growth
    /// ends after `PATIENCE` stages in a row without such a gain, or at `max_depth`. It fills in
    /// `validation_history` and `hit_depth_limit`. The result is `None` as soon as this run's
    /// lowest objective is above one of the first entries of `baseline`, as many as the present
    /// depth.
    fn grow(
        &mut self,
        start: InvertibleModel,
        layer: EncoderLayer,
        baseline: &[f64],
    ) -> Result<Option<InvertibleModel>> {
        let settings = self.settings;
        let d = self.examples.inputs.ncols();
        let mut best = start;
        let mut latest = best.clone();
        let mut stages_without_gain = 0;
        while latest.encoder.depth() < settings.depth_limit() && stages_without_gain < PATIENCE {
            let rows = self.prepare_stage(&mut latest)?;
            latest = match layer {
                EncoderLayer::Curves | EncoderLayer::Couplings => {
                    self.add_flexible_layer(latest, &rows, layer)?
                }
                _ => self.add_smooth_relu_layer(latest, &rows)?,
            };
            if settings.depth.is_some() {
                best = latest.clone();
                continue;
            }
            let objective = self.validation_objective(&latest, &rows)?;
            self.validation_history.push(objective);
            let is_unbeaten = |&other: &f64| self.validation_history.iter().all(|&own| own > other);
            if baseline.iter().take(latest.encoder.depth()).any(is_unbeaten) {
                return Ok(None);
            }
            let required_gain = settings.tolerance * d as f64
                + GAIN_PER_DISCRETE_LATENT * self.discrete_latents as f64;
            if objective < self.validation_objective(&best, &rows)? - required_gain {
                best = latest.clone();
                stages_without_gain = 0;
            } else {
                stages_without_gain += 1;
            }
        }
        self.hit_depth_limit = stages_without_gain == 0 && settings.depth.is_none();
        Ok(Some(best))
    }

    /// Adds a layer of smooth leaky ReLUs to `model`, and trains the whole model for a stage on
    /// `rows`. The first layer gets twice the epochs and wider kinks. The rates are lowered once
    /// discrete latents have sharp densities.
    fn add_smooth_relu_layer(
        &mut self,
        mut model: InvertibleModel,
        rows: &Mat<f64>,
    ) -> Result<InvertibleModel> {
        let mut stage = self.stage;
        let mut initial_width = WIDTH_BOUNDS.max;
        if model.encoder.depth() == 0 {
            stage.epochs = stage.epochs.saturating_mul(2);
            stage.width_bounds.max = FIRST_MAX_WIDTH;
            initial_width = 0.5 * FIRST_MAX_WIDTH;
        } else if model.encoder.depth() >= BROAD_DENSITY_STAGES && self.discrete_latents > 0 {
            stage.rates = stage.rates.times(DISCRETE_FACTORS);
        }
        model.encoder.push_layer(Nonlinearity::smooth_relus(rows.ncols(), initial_width.into()));
        self.train(model, rows, stage)
    }

    /// Adds a `layer` of monotone curves or a coupling to `model`, and trains the whole model for a
    /// stage on `rows`. The first stage has twice the epochs, and adds up to `INITIAL_COUPLINGS`
    /// couplings at once.
    ///
    /// These layers seldom find the axes that they should act on. So several random rotations get a
    /// short trial each, and the stage continues from the one with the lowest validation objective.
    fn add_flexible_layer(
        &mut self,
        model: InvertibleModel,
        rows: &Mat<f64>,
        layer: EncoderLayer,
    ) -> Result<InvertibleModel> {
        let d = rows.ncols();
        let is_first = model.encoder.depth() == 0;
        let stage = Stage {
            epochs: self.stage.epochs.saturating_mul(if is_first { 2 } else { 1 }),
            rates: self.stage.rates.times(FLEXIBLE_FACTORS),
            old_layer_factor: 1.0,
            ..self.stage
        };
        let trial =
            Stage { epochs: (TRIAL_FRACTION * stage.epochs as f64).ceil() as usize, ..stage };
        let new_layers = match layer {
            EncoderLayer::Couplings if is_first => {
                INITIAL_COUPLINGS.min(self.settings.depth_limit())
            }
            _ => 1,
        };
        let mut best = model.clone();
        let mut best_objective = f64::INFINITY;
        for _ in 0..ROTATION_TRIALS {
            let mut candidate = model.clone();
            for _ in 0..new_layers {
                let normal = linalg::random_normal(d, d, &mut self.rng);
                let rotation = linalg::orthonormalise(normal.as_ref());
                let nonlinearity = match layer {
                    EncoderLayer::Couplings => Nonlinearity::coupling(d, &mut self.rng),
                    _ => Nonlinearity::monotone_curves(d),
                };
                candidate.encoder.push_rotated_layer(rotation.as_ref(), nonlinearity);
            }
            candidate = self.train(candidate, rows, trial)?;
            let objective = self.validation_objective(&candidate, rows)?;
            if objective < best_objective {
                best = candidate;
                best_objective = objective;
            }
        }
        self.train(best, rows, stage)
    }

    /// Trains for one more `stage` under the constraints of the single-task form, in which all latents
    /// have the same weight in the head and share one density.
    fn train_single_task_form(
        &mut self,
        mut model: InvertibleModel,
        stage: Stage,
    ) -> Result<InvertibleModel> {
        let examples = self.examples;
        let fit_shared_density = |encoder: &InvertibleEncoder| {
            let latents = encoder.encode(examples.training(&examples.inputs));
            let pooled: Vec<f64> = latents.col_iter().flat_map(|z| z.iter()).copied().collect();
            vec![GaussianMixture::fit(&pooled)]
        };
        let latents = model.encoder.encode(examples.inputs.as_ref());
        (model.head, _) = Head::fit(&latents, examples, self.context)?;
        // Under the model, the weights of standardised latents differ only in sign.
        let weights: Vec<f64> = model.head.map.weights.row(0).iter().copied().collect();
        let sign = |latent: usize| ScaleShift::from_scale(weights[latent].signum());
        model.reparameterise(&Affine::identity(weights.len()).rescale_outputs(sign))?;
        let magnitudes: Vec<f64> = weights.iter().map(|weight| weight.abs()).collect();
        model.head.map.weights.fill(mean(&magnitudes));
        model.densities = fit_shared_density(&model.encoder);
        let rows = self.dequantised_rows(&model.encoder)?;
        let mut model = self.train(model, &rows, Stage { freezes_head: true, ..stage })?;
        model.densities = fit_shared_density(&model.encoder);
        Ok(model)
    }

    /// Unmixes the latents of `model` by FastICA and resets their densities. Returns the
    /// [dequantised rows](Self::dequantised_rows) that the next stage is to train on.
    ///
    /// FastICA separates pairs of latents that training has left mixed. Broad densities smooth the
    /// objective. A discrete latent gets a fitted density instead, because the encoder could widen its
    /// clusters to suit a broad one, and would magnify the error that is left in them.
    ///
    /// It also sets `discrete_latents`. The first time that any latent is discrete it stores the
    /// rows in `frozen_rows`, which all later calls return.
    pub(super) fn prepare_stage(&mut self, model: &mut InvertibleModel) -> Result<Mat<f64>> {
        let examples = self.examples;
        let inputs = self.frozen_rows.as_ref().unwrap_or(&examples.inputs);
        let mixed = model.encoder.encode(inputs.as_ref());
        let ica = quick_ica(examples.training(&mixed), self.context).map_err(|error| {
            if error.kind() == ErrorKind::Cancelled { error } else { divergence_error() }
        })?;
        let unmixing = Affine::from_centre(ica.unmixing(), ica.intercepts());
        model.reparameterise(&unmixing)?;
        let mut latents = unmixing.apply(mixed.as_ref());
        if self.frozen_rows.is_none() {
            self.add_noise(&mut latents);
        }

        let subsample_rows = examples.training_rows.min(SUBSAMPLE_ROWS);
        let samples: Vec<&[f64]> =
            (0..latents.ncols()).map(|j| &latents.col_as_slice(j)[..subsample_rows]).collect();
        let modalities: Vec<_> = samples.iter().copied().map(GaussianMixture::modality).collect();
        let has_clusters = modalities.contains(&Modality::Clustered);
        self.discrete_latents = 0;
        model.densities.clear();
        for (sample, modality) in samples.into_iter().zip(modalities) {
            // A sharp density counts as discrete only if some latent has separate clusters.
            let is_discrete = has_clusters && modality != Modality::Smooth;
            self.discrete_latents += usize::from(is_discrete);
            model.densities.push(if is_discrete && model.encoder.depth() >= BROAD_DENSITY_STAGES {
                GaussianMixture::fit(sample)
            } else {
                GaussianMixture::from_quantiles(sample)
            });
        }

        if let Some(rows) = &self.frozen_rows {
            return Ok(rows.clone());
        }
        let rows = model.encoder.decode(latents.as_ref())?;
        self.frozen_rows = (self.discrete_latents > 0).then(|| rows.clone());
        Ok(rows)
    }

    /// Encodes all examples, adds Gaussian noise to their latents, and decodes them. The `encoder`
    /// should give standardised latents.
    ///
    /// Discrete latents have no density without noise. Noise that was added to the inputs instead
    /// would be dependent between the latents, and further layers would be spent on undoing that.
    pub(super) fn dequantised_rows(&mut self, encoder: &InvertibleEncoder) -> Result<Mat<f64>> {
        let mut latents = encoder.encode(self.examples.inputs.as_ref());
        self.add_noise(&mut latents);
        encoder.decode(latents.as_ref())
    }

    /// Adds independent Gaussian noise, of the standard deviation `noise` in the settings.
    fn add_noise(&mut self, latents: &mut Mat<f64>) {
        for j in 0..latents.ncols() {
            for value in latents.col_as_slice_mut(j) {
                *value += self.settings.noise * self.rng.sample::<f64, _>(StandardNormal);
            }
        }
    }

    /// Rescales the hidden units of `model` to standard deviation 1, and trains it for one `stage`
    /// on the training part of `rows`. Each epoch is added to `epochs_done` and reported as
    /// progress.
    pub(super) fn train(
        &mut self,
        mut model: InvertibleModel,
        rows: &Mat<f64>,
        stage: Stage,
    ) -> Result<InvertibleModel> {
        let rows = self.examples.training(rows);
        model
            .encoder
            .normalise_hidden_units(rows.subrows(0, rows.nrows().min(SUBSAMPLE_ROWS / 2)))?;
        let stages = self.settings.depth_limit() + EXTRA_STAGES;
        let expected_epochs = self.stage.epochs.saturating_mul(stages);
        let mut checkpoint = |_| {
            self.epochs_done += 1;
            self.context.checkpoint(self.epochs_done, expected_epochs.max(self.epochs_done))
        };
        let data = LabelledRows { inputs: &RowMajor::new(rows), targets: &self.targets };
        stage.train(&model, data, rows.nrows(), &mut self.rng, &mut checkpoint)
    }

    /// The objective on the validation part of `rows`, with densities refitted to a subsample of
    /// the training part. It is an error if that is not finite.
    pub(super) fn validation_objective(
        &self,
        model: &InvertibleModel,
        rows: &Mat<f64>,
    ) -> Result<f64> {
        let examples = self.examples;
        let subsample = rows.subrows(0, examples.training_rows.min(SUBSAMPLE_ROWS));
        let mut model = model.clone();
        model.standardise_and_fit_densities(subsample).map_err(|_| divergence_error())?;
        let targets = examples.validation(&examples.targets);
        let objective =
            model.objective(examples.validation(rows), targets, self.settings.label_weight());
        if objective.is_finite() { Ok(objective) } else { Err(divergence_error()) }
    }
}

/// Runs FastICA briefly from one start. It only initialises training, so it need not converge.
pub(super) fn quick_ica(rows: MatRef<'_, f64>, context: &Context) -> Result<FastIcaFit> {
    let ica = FastIca::default()
        .contrast(IcaContrast::Logcosh)
        .starts(1)
        .tolerance(1e-5)
        .max_iterations(150);
    ica.fit_with(&Data::new(rows)?, rows.ncols(), context)
}
