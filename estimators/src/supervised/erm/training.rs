//! The training of the network by SGD, which is the step that all ERM estimators share.

use std::sync::Arc;

use faer::Mat;

use super::encoder::Encoder;
use super::network::{Network, Workspace};
use super::schedule::Schedule;
use super::settings::{Erm, MAX_UNITS};
use crate::core::{
    Context, Data, Error, Guess, Place, Remedy, Report, Result, Size, Stop, WarningKind,
};
use crate::supervised::engine::batch::{LabelledRows, RowMajor, batches, max_batch_size};
use crate::supervised::engine::epochs::{Trainer, run_epochs};
use crate::supervised::engine::optimiser::{Sgd, sgd_step};
use crate::supervised::examples::{Examples, SPLIT_STREAM};
use crate::supervised::head::Head;
use crate::supervised::input_checks::{require_rank, warn_of_constant_columns, warn_of_targets};
use crate::supervised::memory;
use crate::supervised::scaling::Scaling;

/// A regression target keeps its mean up to this many standard deviations.
const MAX_TARGET_MEAN: f64 = 3.0;

/// Training that diverges is tried again at a quarter of the rate, this many times.
const RETRIES: i32 = 2;

/// Training has converged if less than this fraction of the validation loss's decrease came in the
/// schedule's final phase.
const PLATEAU_FRACTION: f64 = 0.03;

/// Fewer epochs than this cannot show that the loss has reached a plateau.
const MIN_CONCLUSIVE_EPOCHS: usize = 20;

/// A trained network and the rows that it was trained on.
pub(super) struct Trained {
    pub examples: Examples,
    pub encoder: Encoder,
    /// The encoder's output for every example.
    pub representation: Mat<f64>,
    pub head: Head,
    /// It lacks only the objective and the validation scores, which depend on the final head.
    pub report: Report,
}

impl Trained {
    pub(super) fn rank(&self) -> usize {
        self.representation.ncols()
    }
}

impl Erm {
    /// Estimates the bytes that training needs beyond those of any fit.
    pub(super) fn training_memory(&self, size: Size) -> f64 {
        let widths = [&[size.columns], self.widths.as_slice(), &[size.rank, size.tasks]].concat();
        memory::example_bytes(size) + memory::layer_bytes(&widths, self.batch_size, size.rows)
    }

    /// Trains the network, unless `context` has one cached for the same data, settings and seed.
    pub(super) fn train_or_reuse(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Arc<Trained>> {
        let mut matrices = vec![data.values()];
        matrices.extend(data.targets());
        let key = format!("{self:?} {rank} {}", context.seed());
        context.cached(&matrices, &key, || self.train(data, rank, context))
    }

    /// Splits and scales the data, trains the network, and converts it to double precision.
    fn train(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Trained> {
        if self.widths.iter().sum::<usize>() > MAX_UNITS as usize {
            return Err(Error::setting("widths", format!("must be at most {MAX_UNITS} in all")));
        }
        let examples = Examples::new(data, self.task, self.validation, context)?;
        let training_inputs = examples.training(&examples.inputs);
        require_rank(training_inputs, rank, context)?;
        let mut scaling = Scaling::identity(data.columns());
        let mut target_scaling = Scaling::identity(examples.tasks());
        if self.standardize {
            scaling = Scaling::fit(training_inputs)?;
            target_scaling = self.target_scaling(&examples)?;
        }
        let rows = LabelledRows {
            inputs: &RowMajor::new(scaling.apply(examples.inputs.as_ref()).as_ref()),
            targets: &RowMajor::new(target_scaling.apply(examples.targets.as_ref()).as_ref()),
        };

        let (network, mut report) = self.train_with_retries(&examples, rows, rank, context)?;
        warn_of_constant_columns(training_inputs, &mut report)?;
        warn_of_targets(data, self.task, &examples, rank, &mut report, context)?;

        let encoder =
            Encoder { scaling, layers: network.folded_layers(), negative_slope: self.slope };
        let head = network.head.read(&network.parameters);
        let head = head.rescale_outputs(|task| target_scaling.column_inverse(task));
        Ok(Trained {
            representation: encoder.encode(examples.inputs.as_ref()),
            head: Head::new(head, examples.is_classification),
            examples,
            encoder,
            report,
        })
    }

    /// The scaling that gives regression targets the standard deviation `target_scale`. It removes
    /// only the part of a mean beyond `MAX_TARGET_MEAN` standard deviations. In classification it
    /// is the identity.
    ///
    /// The means push the last hidden units away from the ReLU's kink, which keeps the
    /// representation closer to linear in the latents. Centring the targets lowers the mean
    /// correlation coefficient (MCC) between the estimated and the true latents.
    fn target_scaling(&self, examples: &Examples) -> Result<Scaling> {
        let mut scaling = examples.target_scaling()?;
        if !examples.is_classification {
            for (centre, scale) in scaling.centres.iter_mut().zip(&mut scaling.scales) {
                *scale /= self.target_scale;
                let kept = MAX_TARGET_MEAN * self.target_scale * *scale;
                *centre -= centre.clamp(-kept, kept);
            }
        }
        Ok(scaling)
    }

    /// Runs SGD, and if it diverges starts again at a quarter of the learning rate, up to `RETRIES`
    /// times. A lowered rate is reported as a guess, or as a warning if the user had set the rate.
    fn train_with_retries(
        &self,
        examples: &Examples,
        rows: LabelledRows<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<(Network, Report)> {
        let batch_count = batches(examples.training_rows, self.batch_size).len();
        let mut schedule = Schedule::new(self, batch_count, examples.is_classification);
        let requested = schedule.initial_rate;
        for retry in 0..=RETRIES {
            let rate = requested / 4.0_f64.powi(retry);
            schedule.initial_rate = rate;
            let Some((network, mut report)) =
                self.run_sgd(examples, rows, rank, schedule, context)?
            else {
                continue;
            };
            if retry > 0 && self.learning_rate.is_none() {
                let reason = format!("the loss overflowed at the usual rate, {requested}");
                report.guesses.push(Guess::new("learning_rate", rate, reason));
            } else if retry > 0 {
                let detail =
                    format!("the loss overflowed at the rate {requested}, so {rate} was used");
                report.warn(WarningKind::Input, Place::Setting("learning_rate".to_owned()), detail);
            }
            return Ok((network, report));
        }
        let detail = format!(
            "the loss overflowed at the rate {requested}, and again at a sixteenth of it, which \
             extreme values in the data can also cause"
        );
        Err(Error::setting("learning_rate", detail).with_remedy(Remedy::decrease("learning_rate")))
    }

    /// Runs every epoch of `schedule`. Returns the network of the epoch with the lowest validation
    /// loss and a report on convergence, or `None` if training diverges.
    ///
    /// The run counts as converged if it had at least `MIN_CONCLUSIVE_EPOCHS` epochs, and at most
    /// `PLATEAU_FRACTION` of the decrease in validation loss came in the final phase: the epochs
    /// that hold the last tenth of the summed learning rates. This rule is the project's own
    /// heuristic.
    fn run_sgd(
        &self,
        examples: &Examples,
        data: LabelledRows<'_>,
        rank: usize,
        schedule: Schedule,
        context: &Context,
    ) -> Result<Option<(Network, Report)>> {
        let mut rng = context.rng(SPLIT_STREAM + 1);
        let widths = [&[examples.inputs.ncols()], self.widths.as_slice(), &[rank]].concat();
        let slope = self.slope as f32;
        let network =
            Network::new(&widths, examples.tasks(), slope, examples.is_classification, &mut rng);
        let batches = batches(examples.training_rows, self.batch_size);
        let capacity = max_batch_size(&batches);
        let mut trainer = SgdTrainer {
            schedule,
            data,
            validation_rows: examples.validation_range().collect(),
            capacity,
            work: Workspace::new(&network, capacity),
            sgd: Sgd::new(network.parameters.len(), self.momentum as f32, self.weight_decay as f32),
            best_network: network.clone(),
            best_epoch: 0,
            network,
            best_losses: Vec::new(),
        };
        let initial_loss = trainer.validation_loss();
        let epochs = schedule.epochs;
        let mut checkpoint = |epoch| context.checkpoint(epoch, epochs);
        if !run_epochs(&mut trainer, epochs, &batches, &mut rng, &mut checkpoint)? {
            return Ok(None);
        }

        let final_loss = trainer.best_losses[epochs - 1];
        let earlier_losses = &trainer.best_losses[..schedule.epochs_before_final_phase()];
        let earlier_loss = earlier_losses.last().copied().unwrap_or(initial_loss);
        let late_gain = earlier_loss - final_loss;
        let has_converged = epochs >= MIN_CONCLUSIVE_EPOCHS
            && late_gain <= PLATEAU_FRACTION * (initial_loss - final_loss);
        let stop = if has_converged { Stop::Converged } else { Stop::IterationLimit };
        let mut report = Report::new(None, stop, epochs);
        report.guesses = schedule.guesses(self);
        report.record("late_gain", late_gain / earlier_loss);
        report.record("best_epoch", trainer.best_epoch as f64);
        Ok(Some((trainer.best_network, report)))
    }
}

/// The state of a run of SGD in progress.
struct SgdTrainer<'a> {
    schedule: Schedule,
    data: LabelledRows<'a>,
    validation_rows: Vec<usize>,
    /// The number of rows that the workspace holds.
    capacity: usize,
    network: Network,
    work: Workspace,
    sgd: Sgd,
    /// The network with the lowest validation loss so far, and its epoch, counted from 1.
    best_network: Network,
    best_epoch: usize,
    /// The lowest validation loss up to each epoch.
    best_losses: Vec<f64>,
}

impl SgdTrainer<'_> {
    /// The present network's loss, summed over the validation rows.
    fn validation_loss(&mut self) -> f64 {
        let mut total = 0.0;
        for rows in self.validation_rows.chunks(self.capacity) {
            self.work.load(self.data, rows);
            total += self.network.forward(&mut self.work, false);
        }
        total
    }
}

impl Trainer for SgdTrainer<'_> {
    /// Takes one step of SGD on these `rows` at the learning rate of `epoch`, and returns whether
    /// their loss was finite.
    fn step(&mut self, epoch: usize, rows: &[usize]) -> bool {
        self.work.load(self.data, rows);
        let loss = self.network.forward(&mut self.work, true);
        self.network.backward(&mut self.work);
        let rate = self.schedule.initial_rate * self.schedule.decay(epoch);
        sgd_step(&mut self.sgd, &mut self.network.parameters, &self.work.gradient, rate as f32);
        loss.is_finite()
    }

    /// Records the lowest validation loss so far, and keeps the network if it has set a new one.
    /// Returns whether the loss is finite.
    fn end_epoch(&mut self, epoch: usize) -> bool {
        let loss = self.validation_loss();
        let best_loss = self.best_losses.last().copied().unwrap_or(f64::INFINITY);
        if loss < best_loss {
            self.best_epoch = epoch + 1;
            self.best_network.copy_from(&self.network);
        }
        self.best_losses.push(loss.min(best_loss));
        loss.is_finite()
    }
}
