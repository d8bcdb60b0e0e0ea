//! Training the network by SGD, which is the step that the ERM estimators share.

use std::sync::Arc;

use faer::Mat;

use super::encoder::Encoder;
use super::network::{Network, Workspace};
use super::schedule::Schedule;
use super::settings::{Erm, MOST_UNITS};
use crate::core::{Context, Data, Error, Guess, Place, Report, Result, Size, Stop, WarningKind};
use crate::supervised::affine::Scaling;
use crate::supervised::engine::batch::{RowMajor, batches, capacity};
use crate::supervised::engine::epochs::{Learner, train};
use crate::supervised::engine::optimiser::Sgd;
use crate::supervised::examples::{
    Examples, SPLIT_STREAM, require_directions, warn_of_constant_columns,
};
use crate::supervised::head::Head;
use crate::supervised::memory;

/// In a study these estimators share one trained network.
pub(super) const STREAM: Option<&str> = Some("erm");

/// A target's mean is kept up to this many standard deviations.
const LARGEST_MEAN: f64 = 3.0;

/// Training that overflows is tried again at a quarter of the rate, this many times.
const RETRIES: i32 = 2;

/// The end of training is this share of the learning rates summed over the epochs. Counted in
/// epochs, it would hold only rates too small to move anything.
const END: f64 = 0.1;

/// Training has levelled off if less than this share of the validation loss's fall came at the end.
const LEVELLED_OFF: f64 = 0.03;

/// Fewer epochs than this cannot show that the loss has levelled off.
const LEAST_EPOCHS: usize = 20;

/// A trained network and the rows that it was trained on.
pub(super) struct Trained {
    pub examples: Examples,
    pub encoder: Encoder,
    /// The encoder's output for every example.
    pub representation: Mat<f64>,
    pub head: Head,
    /// Complete but for the objective and the label scores, which depend on the head.
    pub report: Report,
}

/// The network at the epoch of least validation loss.
struct BestEpoch {
    network: Network,
    epoch: usize,
    levelled_off: bool,
    /// The share by which the end of training lowered the validation loss.
    late_gain: f64,
}

impl Erm {
    /// The bytes that training needs beyond the usual.
    pub(super) fn training_memory(&self, size: Size) -> f64 {
        let widths = [&[size.columns], self.widths.as_slice(), &[size.rank, size.tasks]].concat();
        memory::for_examples(size) + memory::for_layers(&widths, self.batch_size, size.rows)
    }

    /// The trained network, or the one that an estimator with the same settings has left in `context`.
    pub(super) fn trained(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Arc<Trained>> {
        let inputs: Vec<_> = [Some(data.values()), data.targets()].into_iter().flatten().collect();
        context.shared(&inputs, &format!("{self:?} {rank} {}", context.seed()), || {
            self.train(data, rank, context)
        })
    }

    fn train(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Trained> {
        if self.widths.iter().sum::<usize>() > MOST_UNITS as usize {
            return Err(Error::setting("widths", format!("must be at most {MOST_UNITS} in all")));
        }
        let examples = Examples::new(data, self.task, self.validation, context)?;
        let training_inputs = examples.for_training(&examples.inputs);
        require_directions(training_inputs, rank, context)?;
        let (scaling, target_scaling) = if self.standardize {
            (Scaling::standardising(training_inputs, 1.0)?, self.target_scaling(&examples)?)
        } else {
            (Scaling::identity(data.columns()), Scaling::identity(examples.tasks()))
        };
        let inputs = RowMajor::new(scaling.apply(examples.inputs.as_ref()).as_ref());
        let targets = RowMajor::new(target_scaling.apply(examples.targets.as_ref()).as_ref());

        let batch_count = batches(examples.training, self.batch_size).len();
        let schedule = Schedule::new(self, batch_count, examples.classifies);
        let asked = schedule.first_rate;
        let rates = (0..=RETRIES).map(|retry| asked / 4.0_f64.powi(retry));
        let mut attempts = rates.filter_map(|rate| {
            let schedule = Schedule { first_rate: rate, ..schedule };
            let best = self.descend(&examples, (&inputs, &targets), rank, schedule, context);
            Some(best.transpose()?.map(|best| (best, rate)))
        });
        let (best, rate) = attempts.next().ok_or_else(|| {
            Error::setting("learning_rate", format!(
                "the loss overflowed at the rate {asked}, and again at a sixteenth of it; lower it, \
                 and look for extreme values in the data"
            ))
        })??;

        let stop = if best.levelled_off { Stop::Converged } else { Stop::IterationLimit };
        let mut report = Report::new(None, stop, schedule.epochs);
        report.guesses = schedule.guesses(self);
        report.record("late_gain", best.late_gain);
        report.record("best_epoch", best.epoch as f64);
        if rate < asked && self.learning_rate.is_none() {
            let reason = format!("the loss overflowed at the usual rate, {asked}");
            report.guesses.push(Guess::new("learning_rate", rate, reason));
        } else if rate < asked {
            let detail = format!("the loss overflowed at the rate {asked}, so {rate} was used");
            report.warn(WarningKind::Input, Place::Setting("learning_rate".to_owned()), detail);
        }
        warn_of_constant_columns(training_inputs, &mut report)?;
        examples.warn_of_targets(rank, &mut report, context)?;

        let network = best.network;
        let encoder = Encoder { scaling, layers: network.folded_layers(), slope: self.slope };
        let map = network.head.read(&network.parameters).then_each(|j| target_scaling.undoing(j));
        Ok(Trained {
            representation: encoder.encode(examples.inputs.as_ref()),
            head: Head::by_task(map, examples.classifies),
            examples,
            encoder,
            report,
        })
    }

    /// Rescales regression targets, and shifts them no more than is needed.
    ///
    /// Their means push the last hidden units away from the ReLU's corner, which keeps the
    /// representation closer to linear in the latents. Centring them costs MCC.
    fn target_scaling(&self, examples: &Examples) -> Result<Scaling> {
        let mut scaling = examples.target_scaling(self.target_scale)?;
        for (centre, unit) in scaling.centres.iter_mut().zip(&scaling.units) {
            let kept = LARGEST_MEAN * self.target_scale * unit;
            *centre -= centre.clamp(-kept, kept);
        }
        Ok(scaling)
    }

    /// Runs every epoch of `schedule`. `None` if the loss overflows.
    fn descend(
        &self,
        examples: &Examples,
        (inputs, targets): (&RowMajor, &RowMajor),
        rank: usize,
        schedule: Schedule,
        context: &Context,
    ) -> Result<Option<BestEpoch>> {
        let Schedule { epochs, halve_every, .. } = schedule;
        let mut rng = context.rng(SPLIT_STREAM + 1);
        let widths = [&[examples.inputs.ncols()], self.widths.as_slice(), &[rank]].concat();
        let network = Network::new(
            &widths,
            examples.tasks(),
            self.slope as f32,
            examples.classifies,
            &mut rng,
        );
        let batches = batches(examples.training, self.batch_size);
        let mut descent = Descent {
            schedule,
            rows: [inputs, targets],
            validation: examples.validation_rows().collect(),
            capacity: capacity(&batches),
            work: Workspace::new(&network, capacity(&batches)),
            sgd: Sgd::new(network.parameters.len(), self.momentum as f32, self.weight_decay as f32),
            best: BestEpoch {
                network: network.clone(),
                epoch: 0,
                levelled_off: false,
                late_gain: 0.0,
            },
            network,
            least: Vec::new(),
        };
        let untrained = descent.validate();
        if !train(&mut descent, (epochs, &batches), &mut rng, &mut |at| {
            context.checkpoint(at, epochs)
        })? {
            return Ok(None);
        }

        let last_period = (epochs % halve_every) as f64 * schedule.share(epochs);
        let all_rates = 2.0 * halve_every as f64 * (1.0 - schedule.share(epochs)) + last_period;
        let (mut before_the_end, mut spent) = (untrained, 0.0);
        for (epoch, &least) in descent.least.iter().enumerate() {
            spent += schedule.share(epoch);
            before_the_end = if spent <= (1.0 - END) * all_rates { least } else { before_the_end };
        }
        let (least, mut best) = (descent.least[epochs - 1], descent.best);
        let gain = before_the_end - least;
        best.levelled_off = epochs >= LEAST_EPOCHS && gain <= LEVELLED_OFF * (untrained - least);
        best.late_gain = gain / before_the_end;
        Ok(Some(best))
    }
}

/// Training under way.
struct Descent<'a> {
    schedule: Schedule,
    rows: [&'a RowMajor; 2],
    validation: Vec<usize>,
    capacity: usize,
    network: Network,
    work: Workspace,
    sgd: Sgd,
    best: BestEpoch,
    /// The least validation loss up to each epoch.
    least: Vec<f64>,
}

impl Descent<'_> {
    fn validate(&mut self) -> f64 {
        let loss = |chosen| {
            self.work.load(self.rows[0], self.rows[1], chosen);
            self.network.forward(&mut self.work, false)
        };
        self.validation.chunks(self.capacity).map(loss).sum()
    }
}

impl Learner for Descent<'_> {
    fn step(&mut self, epoch: usize, rows: &[usize]) -> bool {
        self.work.load(self.rows[0], self.rows[1], rows);
        let loss = self.network.forward(&mut self.work, true);
        self.network.backward(&mut self.work);
        let rate = self.schedule.first_rate * self.schedule.share(epoch);
        self.sgd.step(&mut self.network.parameters, &self.work.gradient, rate as f32);
        loss.is_finite()
    }

    fn end_epoch(&mut self, epoch: usize) -> bool {
        let (loss, least) = (self.validate(), *self.least.last().unwrap_or(&f64::INFINITY));
        if loss < least {
            self.best.epoch = epoch + 1;
            self.best.network.copy_from(&self.network);
        }
        self.least.push(loss.min(least));
        loss.is_finite()
    }
}
