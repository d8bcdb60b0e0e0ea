//! One training run: the encoder grows a layer at a time, while the validation objective falls.
//!
//! A deep encoder trained all at once spreads the mixing's outermost nonlinearity over all of its
//! layers, and stalls. Grown from one layer, it undoes the mixing from the outside in.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::density::{Density, Modality};
use super::descent::{Stage, overflow};
use super::model::{InvertibleEncoder, InvertibleModel, identity};
use super::nonlinearity::Nonlinearity;
use super::settings::{EncoderLayer, IcErm};
use crate::core::{Context, Data, ErrorKind, Result};
use crate::ica::{FastIca, FastIcaFit, IcaContrast};
use crate::numerics::linalg;
use crate::supervised::affine::Affine;
use crate::supervised::engine::batch::{RowMajor, batches};
use crate::supervised::examples::{Examples, SPLIT_STREAM};
use crate::supervised::head::{Head, mean};

// The MCCs below are means of four data sets at d = 16 with 8 tasks, 6,250 rows and three layers of mixing.
// The defaults give 0.994.

/// Unless `epochs` is set, a stage takes this many steps (half give 0.987, and double 0.995), or
/// [`LEAST_EPOCHS`] epochs if that is more, so that more rows bring more training.
const STEPS: usize = 1000;
const LEAST_EPOCHS: usize = 15;

/// Growth ends after this many stages in a row that gain less than the tolerance. One would
/// stop at a layer that only prepares the next; four found nothing more.
const PATIENCE: usize = 2;

/// What a layer must gain, beyond the tolerance, for each discrete component. Up to about this many
/// nats can be had by reshaping the added noise, and layers that do so blur the clusters.
const DISCRETE_GAIN: f64 = 0.15;

/// The stages in which discrete components too start from broad densities. Until the mixing is partly
/// undone their clusters overlap, and sharp densities would hold on to the wrong ones.
const BROAD_STAGES: usize = 2;

/// The share of the rate at which older layers learn. They must still adjust to the new one: frozen, they give 0.989.
const OLDER_SHARE: f32 = 0.2;

/// The share of the rate under sharp densities, whose curvature is higher and so needs shorter steps.
const DISCRETE_SHARE: f64 = 0.4;

/// The share of the rate in the last stage, which only has to average out the noise of the batches.
const POLISH_SHARE: f64 = 0.3;

/// The rates of the bends and of the densities, against the affine layers'. Bends start at 0 and have far to go (a
/// quarter of this gives 0.993). Fast densities fit a mixture before it is unmixed (four times this gives 0.991).
const BEND_RATE: f64 = 1.2;
const DENSITY_RATE: f64 = 0.4;

/// The bounds on a corner's width, in standard deviations of its unit. Wide corners find their
/// place from afar, which the first stage needs; later they would only stand in for inner layers.
const WIDTHS: (f32, f32) = (0.01, 0.2);
const FIRST_WIDTH: f32 = 1.0;

/// Random turns that are tried for each curve or coupling, and the length of a trial as a share of a stage.
/// On four couplings at d = 6 with one task, one turn gives an MCC of about 0.90 and six 0.94.
const TRIALS: usize = 6;
const TRIAL_SHARE: f64 = 0.4;

/// Couplings begin with this many layers. One alone is a compromise between all of the mixing's, which later ones do not undo.
const FIRST_COUPLINGS: usize = 3;

/// The rates under curves and couplings, as shares of those under bends.
const FLEXIBLE_SHARES: [f64; 3] = [0.8, 1.0 / 3.0, 0.4];

/// Fewer steps than this in a stage cannot show that growth has nothing to gain.
const LEAST_STEPS: usize = 100;

/// Beyond this many components the rate of the affine layers falls as 1/√d, which keeps the norm of a step level.
const FULL_RATE_COLUMNS: f64 = 16.0;

/// The training rows that a score's densities are fitted to. A quarter gives 0.992, and all of them no more.
const SAMPLE_ROWS: usize = 2500;

/// The result of a run.
pub(super) struct Found {
    pub model: InvertibleModel,
    pub layer: EncoderLayer,
    pub epochs: usize,
    /// Whether the last layer allowed still gained.
    pub still_growing: bool,
    /// Whether the stages had too few steps to show what a layer gains.
    pub too_brief: bool,
    /// Whether some components ever looked discrete.
    pub is_discrete: bool,
    /// The validation objective after each stage of growth.
    pub scores: Vec<f64>,
}

/// The state of a run on whitened inputs and standardised targets.
pub(super) struct DepthSearch<'a> {
    settings: &'a IcErm,
    examples: &'a Examples,
    targets: RowMajor,
    context: &'a Context,
    rng: ChaCha8Rng,
    /// An ordinary stage.
    stage: Stage,
    epochs_done: usize,
    scores: Vec<f64>,
    /// The number of components that looked discrete at the start of this stage.
    discrete: usize,
    /// The jittered rows from when a component first looked discrete. With new noise at each stage,
    /// nothing would stop the stages from widening the clusters further and further.
    kept_rows: Option<Mat<f64>>,
}

impl<'a> DepthSearch<'a> {
    pub(super) fn new(
        settings: &'a IcErm,
        examples: &'a Examples,
        start: usize,
        context: &'a Context,
    ) -> Self {
        let steps_each = batches(examples.training, settings.batch_size).len();
        let rate = settings.learning_rate;
        let narrowing = (FULL_RATE_COLUMNS / examples.inputs.ncols() as f64).sqrt().min(1.0);
        let stage = Stage {
            epochs: settings.epochs.unwrap_or(STEPS.div_ceil(steps_each).max(LEAST_EPOCHS)),
            batch_size: settings.batch_size,
            rates: [rate * narrowing, BEND_RATE * rate, DENSITY_RATE * rate],
            older_share: OLDER_SHARE,
            widths: WIDTHS,
            label_weight: settings.label_weight() as f32,
            fixed_head: false,
        };
        let targets = RowMajor::new(examples.for_training(&examples.targets));
        let rng = context.rng(SPLIT_STREAM + 1 + start as u64);
        Self {
            settings,
            examples,
            targets,
            context,
            rng,
            stage,
            epochs_done: 0,
            scores: Vec::new(),
            discrete: 0,
            kept_rows: None,
        }
    }

    /// Grows an encoder of these layers. It gives up, with `None`, once it is behind the `rival`
    /// scores of a growth of as many layers.
    pub(super) fn run(mut self, layer: EncoderLayer, rival: &[f64]) -> Result<Option<Found>> {
        let Some((mut best, still_growing)) = self.grow(layer, rival)? else { return Ok(None) };

        let [affine, bends, densities] = self.stage.rates;
        let polish = Stage {
            epochs: self.stage.epochs.saturating_mul(2),
            rates: [POLISH_SHARE * affine, POLISH_SHARE * bends, densities],
            older_share: 1.0,
            ..self.stage
        };
        let mut polished = best.clone();
        let rows = self.restart(&mut polished)?;
        polished = self.train(polished, &rows, polish)?;
        if self.score(&polished, &rows)? < self.score(&best, &rows)? {
            best = polished;
        }
        best.settle(self.examples.for_training(&self.examples.inputs))?;
        if self.settings.single_task {
            best = self.with_equal_weights(best, polish)?;
        }

        let steps_each = batches(self.examples.training, self.stage.batch_size).len();
        Ok(Some(Found {
            model: best,
            layer,
            epochs: self.epochs_done,
            still_growing,
            too_brief: self.stage.epochs.saturating_mul(steps_each) < LEAST_STEPS,
            is_discrete: self.kept_rows.is_some(),
            scores: self.scores,
        }))
    }

    /// The model at the depth that the validation rows choose, and whether the last layer tried still gained.
    fn grow(
        &mut self,
        layer: EncoderLayer,
        rival: &[f64],
    ) -> Result<Option<(InvertibleModel, bool)>> {
        let (settings, examples) = (self.settings, self.examples);
        let (d, deepest) = (examples.inputs.ncols(), settings.depth.unwrap_or(settings.max_depth));
        let (head, _only_a_start) =
            Head::fit_with(&examples.inputs, examples, Vec::new(), self.context)?;
        let mut best = InvertibleModel {
            encoder: InvertibleEncoder::identity(d),
            densities: Vec::new(),
            head,
        };
        let (mut latest, mut idle) = (best.clone(), 0);
        while latest.encoder.depth() < deepest && idle < PATIENCE {
            let rows = self.restart(&mut latest)?;
            latest = match layer {
                EncoderLayer::Curves | EncoderLayer::Couplings => {
                    self.with_best_try(latest, &rows, layer, deepest)?
                }
                _ => self.with_bends(latest, &rows)?,
            };
            if settings.depth.is_some() {
                best = latest.clone();
                continue;
            }
            let (score, depth) = (self.score(&latest, &rows)?, latest.encoder.depth());
            self.scores.push(score);
            let is_behind = |&rival: &f64| self.scores.iter().all(|&own| own > rival);
            if rival.iter().take(depth).any(is_behind) {
                return Ok(None);
            }
            let needed = settings.tolerance * d as f64 + DISCRETE_GAIN * self.discrete as f64;
            if score < self.score(&best, &rows)? - needed {
                (best, idle) = (latest.clone(), 0);
            } else {
                idle += 1;
            }
        }
        Ok(Some((best, idle == 0 && settings.depth.is_none())))
    }

    /// `model` with one more layer of bends, after a stage on `rows`.
    fn with_bends(
        &mut self,
        mut model: InvertibleModel,
        rows: &Mat<f64>,
    ) -> Result<InvertibleModel> {
        let (mut stage, depth) = (self.stage, model.encoder.depth() + 1);
        if depth == 1 {
            (stage.epochs, stage.widths.1) = (stage.epochs.saturating_mul(2), FIRST_WIDTH);
        } else if depth > BROAD_STAGES && self.discrete > 0 {
            stage.rates = stage.rates.map(|rate| DISCRETE_SHARE * rate);
        }
        let width = if depth == 1 { 0.5 * FIRST_WIDTH } else { WIDTHS.1 };
        model.encoder.deepen(Nonlinearity::bends(rows.ncols(), width.into()));
        self.train(model, rows, stage)
    }

    /// `model` with more curves or couplings, after a stage on `rows`.
    ///
    /// These layers seldom find the axes that they should act on, so several random turns get a
    /// short trial each, and the stage goes on from the best.
    fn with_best_try(
        &mut self,
        model: InvertibleModel,
        rows: &Mat<f64>,
        layer: EncoderLayer,
        deepest: usize,
    ) -> Result<InvertibleModel> {
        let (d, is_first) = (rows.ncols(), model.encoder.depth() == 0);
        let couples = layer == EncoderLayer::Couplings;
        let stage = Stage {
            epochs: self.stage.epochs.saturating_mul(1 + usize::from(is_first)),
            rates: std::array::from_fn(|group| FLEXIBLE_SHARES[group] * self.stage.rates[group]),
            older_share: 1.0,
            ..self.stage
        };
        let trial = Stage { epochs: (TRIAL_SHARE * stage.epochs as f64).ceil() as usize, ..stage };
        let added = if is_first && couples { FIRST_COUPLINGS.min(deepest) } else { 1 };
        let mut best = (f64::INFINITY, model.clone());
        for _ in 0..TRIALS {
            let mut tried = model.clone();
            for _ in 0..added {
                let turn =
                    linalg::orthonormalise(linalg::random_normal(d, d, &mut self.rng).as_ref());
                tried.encoder.deepen_along(
                    turn.as_ref(),
                    match couples {
                        true => Nonlinearity::coupling(d, &mut self.rng),
                        false => Nonlinearity::curves(d),
                    },
                );
            }
            tried = self.train(tried, rows, trial)?;
            let score = self.score(&tried, rows)?;
            if score < best.0 {
                best = (score, tried);
            }
        }
        self.train(best.1, rows, stage)
    }

    /// Trains on with one weight for all components in the head, and one density for all.
    fn with_equal_weights(
        &mut self,
        mut model: InvertibleModel,
        stage: Stage,
    ) -> Result<InvertibleModel> {
        let rows = self.examples.for_training(&self.examples.inputs);
        let components = model.encoder.encode(self.examples.inputs.as_ref());
        model.head = Head::fit(&components, self.examples, self.context)?.0;
        let weights: Vec<f64> = model.head.map.weights.row(0).iter().copied().collect();
        // Under the model the weights of standardised components differ only in sign.
        model.remix(&identity(weights.len()).then_each(|unit| (weights[unit].signum(), 0.0)))?;
        let common = mean(&weights.iter().map(|weight| weight.abs()).collect::<Vec<f64>>());
        model.head.map.weights.fill(common);
        model.densities = vec![Density::fit(&pooled(&model.encoder.encode(rows)))];
        let jittered = self.jittered(&model.encoder)?;
        let mut model = self.train(model, &jittered, Stage { fixed_head: true, ..stage })?;
        model.densities = vec![Density::fit(&pooled(&model.encoder.encode(rows)))];
        Ok(model)
    }

    /// Readies `model` for a stage, and returns the [jittered](Self::jittered) rows to run it on.
    ///
    /// FastICA frees pairs of components that training has left mixed. The densities start broad
    /// again, which smooths the objective; but not for a discrete component, since a bend could
    /// widen its clusters to suit them, and with the clusters whatever error is left in them.
    fn restart(&mut self, model: &mut InvertibleModel) -> Result<Mat<f64>> {
        let (examples, kept) = (self.examples, self.kept_rows.clone());
        let components = model.encoder.encode(kept.as_ref().unwrap_or(&examples.inputs).as_ref());
        let ica = quick_ica(examples.for_training(&components), self.context).map_err(|error| {
            if error.kind() == ErrorKind::Cancelled { error } else { overflow() }
        })?;
        let unmixing = Affine::about(ica.unmixing(), ica.intercepts());
        model.remix(&unmixing)?;
        let mut noisy = unmixing.apply(components.as_ref());
        if kept.is_none() {
            noisy = self.with_noise(noisy);
        }

        let values = |unit: usize| &noisy.col_as_slice(unit)[..examples.training.min(SAMPLE_ROWS)];
        let modalities: Vec<Modality> =
            (0..noisy.ncols()).map(|unit| Density::modality(values(unit))).collect();
        // A sharp component is taken for discrete only if some component shows a gap.
        let has_gaps = modalities.contains(&Modality::Clustered);
        let is_discrete = |unit: usize| has_gaps && modalities[unit] != Modality::Smooth;
        let discrete = (0..modalities.len()).filter(|&unit| is_discrete(unit)).count();
        let early = model.encoder.depth() < BROAD_STAGES;
        let start = |unit: usize| match is_discrete(unit) && !early {
            true => Density::fit(values(unit)),
            false => Density::spread_over(values(unit)),
        };
        model.densities = (0..noisy.ncols()).map(start).collect();
        let rows = kept.map_or_else(|| model.encoder.decode(noisy.as_ref()), Ok)?;
        self.kept_rows = (discrete > 0 || self.kept_rows.is_some()).then(|| rows.clone());
        self.discrete = discrete;
        Ok(rows)
    }

    /// All examples, moved as if noise had been added to their standardised components.
    ///
    /// Discrete latents have no density without noise. Noise added to the inputs instead would be
    /// dependent between the components, and further layers would be spent on undoing that.
    pub(super) fn jittered(&mut self, encoder: &InvertibleEncoder) -> Result<Mat<f64>> {
        encoder.decode(self.with_noise(encoder.encode(self.examples.inputs.as_ref())).as_ref())
    }

    fn with_noise(&mut self, mut components: Mat<f64>) -> Mat<f64> {
        for unit in 0..components.ncols() {
            for value in components.col_as_slice_mut(unit) {
                *value += self.settings.noise * self.rng.sample::<f64, _>(StandardNormal);
            }
        }
        components
    }

    /// Runs `stage` on the training part of `rows`.
    fn train(
        &mut self,
        mut model: InvertibleModel,
        rows: &Mat<f64>,
        stage: Stage,
    ) -> Result<InvertibleModel> {
        let rows = self.examples.for_training(rows);
        model.encoder.normalise(rows.subrows(0, rows.nrows().min(SAMPLE_ROWS / 2)))?;
        let depth = self.settings.depth.unwrap_or(self.settings.max_depth);
        let limit = self.stage.epochs.saturating_mul(depth + 5);
        let mut checkpoint = |_| {
            self.epochs_done += 1;
            self.context.checkpoint(self.epochs_done, limit.max(self.epochs_done))
        };
        stage.run(
            &model,
            (&RowMajor::new(rows), &self.targets, rows.nrows()),
            &mut self.rng,
            &mut checkpoint,
        )
    }

    /// The objective on the validation part of `rows`, with densities fitted to the training part.
    pub(super) fn score(&self, model: &InvertibleModel, rows: &Mat<f64>) -> Result<f64> {
        let (examples, mut model) = (self.examples, model.clone());
        let targets = examples.for_validation(&examples.targets);
        model
            .settle(rows.subrows(0, examples.training.min(SAMPLE_ROWS)))
            .map_err(|_| overflow())?;
        let score =
            model.objective(examples.for_validation(rows), targets, self.settings.label_weight());
        if score.is_finite() { Ok(score) } else { Err(overflow()) }
    }
}

/// One short run of FastICA. It only gives training its start, so it need not converge.
pub(super) fn quick_ica(rows: MatRef<'_, f64>, context: &Context) -> Result<FastIcaFit> {
    let ica = FastIca::default()
        .contrast(IcaContrast::Logcosh)
        .starts(1)
        .tolerance(1e-5)
        .max_iterations(150);
    ica.fit_with(&Data::new(rows)?, rows.ncols(), context)
}

fn pooled(components: &Mat<f64>) -> Vec<f64> {
    (0..components.ncols()).flat_map(|unit| components.col_as_slice(unit)).copied().collect()
}
