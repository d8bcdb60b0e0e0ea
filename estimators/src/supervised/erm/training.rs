//! Training the network by SGD, which is the step that the three ERM estimators share.

use std::sync::Arc;

use faer::Mat;
use rand::seq::SliceRandom;

use super::Erm;
use super::fit::Encoder;
use super::network::{Network, Workspace};
use crate::supervised::affine::Scaling;
use crate::supervised::engine::batch::{Rows, batches, capacity};
use crate::supervised::engine::optimiser::Sgd;
use crate::supervised::examples::{Examples, SPLIT_STREAM, directions};
use crate::supervised::head::Head;
use crate::{Context, Data, Error, Place, Report, Result, Stop, WarningKind};

/// The paper's epochs and first learning rate.
const REGRESSION: (usize, f64) = (1000, 0.01);
const CLASSIFICATION: (usize, f64) = (200, 0.05);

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
struct Best {
    network: Network,
    epoch: usize,
    levelled_off: bool,
    /// The share by which the end of training lowered the validation loss.
    late_gain: f64,
}

impl Erm {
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
        let examples = Examples::new(data, self.task, self.validation, context)?;
        let training_inputs = examples.for_training(&examples.inputs);
        let found = directions(training_inputs, rank, context)?;
        if found < rank {
            return Err(Error::rank(format!(
                "the {} training rows vary in only {found} direction(s), and rank {rank} was asked",
                examples.training
            )));
        }
        let (scaling, target_scaling) = if self.standardize {
            (Scaling::standardising(training_inputs, 1.0)?, self.target_scaling(&examples)?)
        } else {
            (Scaling::identity(data.columns()), Scaling::identity(examples.tasks()))
        };
        let inputs = Rows::new(scaling.apply(examples.inputs.as_ref()).as_ref());
        let targets = Rows::new(target_scaling.apply(examples.targets.as_ref()).as_ref());

        let (epochs, rate) = if examples.classifies { CLASSIFICATION } else { REGRESSION };
        let (epochs, asked) = (self.epochs.unwrap_or(epochs), self.learning_rate.unwrap_or(rate));
        let rates = (0..=RETRIES).map(|retry| asked / 4.0_f64.powi(retry));
        let mut attempts = rates.filter_map(|rate| {
            let best = self.descend(&examples, (&inputs, &targets), rank, (epochs, rate), context);
            Some(best.transpose()?.map(|best| (best, rate)))
        });
        let (best, rate) = attempts.next().ok_or_else(|| {
            Error::setting("learning_rate", format!(
                "the loss overflowed at the rate {asked}, and again at a sixteenth of it; lower it, \
                 and look for extreme values in the data"
            ))
        })??;

        let stop = if best.levelled_off { Stop::Converged } else { Stop::IterationLimit };
        let mut report = Report::new(None, stop, epochs);
        report.record("late_gain", best.late_gain);
        report.record("best_epoch", best.epoch as f64);
        if rate < asked {
            let detail = format!("the loss overflowed at the rate {asked}, so {rate} was used");
            report.warn(WarningKind::Input, Place::Setting("learning_rate".to_owned()), detail);
        }
        let constant = Data::new(training_inputs)?.constant_columns();
        if !constant.is_empty() {
            let detail = "the training rows never vary here, so nothing is learned from it";
            report.warn(WarningKind::ConstantColumns, Place::columns(constant), detail);
        }
        examples.warn_of_targets(rank, &mut report, context)?;

        let network = best.network;
        let encoder = Encoder { scaling, layers: network.folded_layers(), slope: self.slope };
        let map = network.head.read(&network.parameters).then_each(|j| target_scaling.undoing(j));
        Ok(Trained {
            representation: encoder.encode(examples.inputs.as_ref()),
            head: Head { map, classifies: examples.classifies },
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

    /// Runs every epoch from the first learning rate `rate`. `None` if the loss overflows.
    fn descend(
        &self,
        examples: &Examples,
        (inputs, targets): (&Rows, &Rows),
        rank: usize,
        (epochs, rate): (usize, f64),
        context: &Context,
    ) -> Result<Option<Best>> {
        let mut rng = context.rng(SPLIT_STREAM + 1);
        let widths = [&[examples.inputs.ncols()], self.widths.as_slice(), &[rank]].concat();
        let mut network = Network::new(
            &widths,
            examples.tasks(),
            self.slope as f32,
            examples.classifies,
            &mut rng,
        );
        let batches = batches(examples.training, self.batch_size);
        let mut work = Workspace::new(&network, capacity(&batches));
        let mut sgd = Sgd::new(work.gradient.len(), self.momentum as f32, self.weight_decay as f32);
        let mut order: Vec<usize> = (0..examples.training).collect();
        let validation: Vec<usize> = examples.validation_rows().collect();

        let validate = |network: &mut Network, work: &mut Workspace| {
            let loss = |chosen| {
                work.load(inputs, targets, chosen);
                network.forward(work, false)
            };
            validation.chunks(capacity(&batches)).map(loss).sum::<f64>()
        };
        let halved = |epoch: usize| 0.5_f64.powf((epoch / self.halve_every) as f64);
        let last_period = (epochs % self.halve_every) as f64 * halved(epochs);
        let all_rates = 2.0 * self.halve_every as f64 * (1.0 - halved(epochs)) + last_period;

        let untrained = validate(&mut network, &mut work);
        let mut best =
            Best { network: network.clone(), epoch: 0, levelled_off: false, late_gain: 0.0 };
        let (mut least, mut least_before_the_end, mut spent) = (f64::INFINITY, untrained, 0.0);
        for epoch in 0..epochs {
            context.checkpoint(epoch, epochs)?;
            let rate = rate * halved(epoch);
            order.shuffle(&mut rng);
            for batch in &batches {
                work.load(inputs, targets, &order[batch.clone()]);
                if !network.forward(&mut work, true).is_finite() {
                    return Ok(None);
                }
                network.backward(&mut work);
                sgd.step(&mut network.parameters, &work.gradient, rate as f32);
            }

            let loss = validate(&mut network, &mut work);
            if !loss.is_finite() {
                return Ok(None);
            }
            if loss < least {
                (least, best.epoch) = (loss, epoch + 1);
                best.network.copy_from(&network);
            }
            spent += halved(epoch);
            if spent <= (1.0 - END) * all_rates {
                least_before_the_end = least;
            }
        }
        let gain = least_before_the_end - least;
        best.levelled_off = epochs >= LEAST_EPOCHS && gain <= LEVELLED_OFF * (untrained - least);
        best.late_gain = gain / least_before_the_end;
        Ok(Some(best))
    }
}
