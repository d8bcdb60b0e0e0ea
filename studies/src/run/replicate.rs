//! One replicate: draw the data, fit every estimator to it, and score the fits.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use latentkit_estimators::{Context, Data, Error, ErrorKind, Estimator, Fit};

use super::command::CommandEstimator;
use super::worker::SharedWorker;
use crate::design::{Arm, Unit};
use crate::error::Result;
use crate::metrics::{Metric, Reference, Scorer};
use crate::models::{Draw, Sample};
use crate::results::{Outcome, Status};
use crate::seeds::Streams;
use crate::spec::{Fitter, Resolved};

/// Runs `work`, and turns its error or its panic into words.
pub(super) fn guarded<T>(
    work: impl FnOnce() -> latentkit_estimators::Result<T>,
) -> std::result::Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(panic) => {
            let words = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Err(format!("panicked: {}", words.unwrap_or("no message")))
        }
    }
}

/// One thread's means of running replicates, with its own outside workers.
pub(super) struct Replicator<'a> {
    study: &'a Resolved,
    cancel: Arc<AtomicBool>,
    context: Context,
    workers: HashMap<(String, Vec<String>), SharedWorker>,
}

/// One data set, ready to be fitted.
struct Trial<'a> {
    sample: &'a Sample,
    data: Data<'a>,
    rank: usize,
    streams: Streams,
    context: Context,
}

impl<'a> Replicator<'a> {
    pub(super) fn new(study: &'a Resolved, cancel: Arc<AtomicBool>) -> Self {
        let context = Context::default().with_threads(1).with_cancellation(cancel.clone());
        Self { study, cancel, context, workers: HashMap::new() }
    }

    /// An outcome for each estimator of the unit's cell. The only error is a program that cannot be started.
    pub(super) fn run(&mut self, unit: Unit) -> Result<Vec<Outcome>> {
        let study = self.study;
        let (design, parts) = (&study.design, &study.parts[unit.cell]);
        let (cell, metrics) = (&design.cells[unit.cell], &design.metrics);
        let streams = Streams::new(cell.hash(design.seed), unit.n, unit.replicate);
        let draw = Draw {
            n: unit.n,
            seed: streams.data(),
            truth_seed: streams.truth(),
            latents: metrics.iter().any(|metric| metric.needs_held_out_rows()),
        };
        let all_failed = |cause: &str| {
            Ok(vec![
                Outcome::without_values(Status::Failed, metrics.len(), cause);
                cell.estimators.len()
            ])
        };

        let sample = match guarded(|| parts.model.sample(&draw)) {
            Ok(sample) => sample,
            Err(cause) => return all_failed(&format!("the data model failed: {cause}")),
        };
        let data = Data::new(sample.values())
            .and_then(|data| sample.weights().into_iter().try_fold(data, Data::with_weights));
        let inputs: Vec<_> =
            [Some(sample.values()), sample.targets()].into_iter().flatten().collect();
        let trial = match data {
            Ok(data) => Trial {
                sample: &sample,
                data,
                rank: cell.rank,
                streams,
                context: self.context.clone().sharing(&inputs),
            },
            Err(cause) => {
                return all_failed(&format!("the data model gave unusable data: {cause}"));
            }
        };

        let mut best = None;
        if let (Some(arm), Some(fitter), true) =
            (&design.reference, &study.reference, metrics.contains(&Metric::MissedMinimum))
        {
            let estimator = self.estimator(fitter)?;
            let failed =
                |cause| Error::new(ErrorKind::Numerical, format!("the reference failed: {cause}"));
            best = trial.reason_to_skip(arm, estimator.as_ref()).is_none().then(|| {
                trial
                    .fit("reference", estimator.as_ref())
                    .map(|fit| Reference::of(fit.as_ref()))
                    .map_err(failed)
            });
        }
        let outcome = |(arm, fitter)| {
            Ok(trial.outcome(arm, self.estimator(fitter)?.as_ref(), metrics, best.as_ref()))
        };
        cell.estimators.iter().zip(&parts.fitters).map(outcome).collect()
    }

    fn estimator(&mut self, fitter: &Fitter) -> Result<Arc<dyn Estimator>> {
        match fitter {
            Fitter::Linked(estimator) => Ok(estimator.clone()),
            Fitter::Command(spec) => {
                let worker =
                    self.workers.entry((spec.id.clone(), spec.command.clone())).or_default();
                Ok(Arc::new(CommandEstimator::ready(spec, worker, &self.cancel)?))
            }
        }
    }
}

impl Trial<'_> {
    fn fit(
        &self,
        stream: &str,
        estimator: &dyn Estimator,
    ) -> std::result::Result<Box<dyn Fit>, String> {
        let context = self.context.clone().with_seed(self.streams.estimator(stream));
        let targets = self.sample.targets().filter(|_| estimator.accepts().targets);
        guarded(|| {
            estimator.fit_with(
                &targets.into_iter().try_fold(self.data.clone(), Data::with_targets)?,
                self.rank,
                &context,
            )
        })
    }

    fn reason_to_skip(&self, arm: &Arm, estimator: &dyn Estimator) -> Option<&'static str> {
        let accepts = estimator.accepts();
        let skips = [
            (arm.max_n.is_some_and(|most| self.data.rows() > most), "n is above its max_n"),
            (self.data.missing_cells() > 0 && !accepts.missing, "it does not take missing cells"),
            (self.data.weights().is_some() && !accepts.weights, "it does not take weights"),
        ];
        skips.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
    }

    fn outcome(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
        metrics: &[Metric],
        best: Option<&latentkit_estimators::Result<Reference>>,
    ) -> Outcome {
        if let Some(reason) = self.reason_to_skip(arm, estimator) {
            return Outcome::without_values(Status::Skipped, metrics.len(), reason);
        }

        let started = Instant::now();
        let fit = self.fit(estimator.shared_stream().unwrap_or(&arm.id), estimator);
        let seconds = started.elapsed().as_secs_f64();
        let fit = match fit {
            Ok(fit) => fit,
            Err(cause) => {
                return Outcome {
                    seconds,
                    ..Outcome::without_values(Status::Failed, metrics.len(), &cause)
                };
            }
        };

        let scorer = Scorer::new(self.sample, fit.as_ref(), best, &self.context);
        let mut reason = String::new();
        let measure = |&metric: &Metric| {
            let cause = match guarded(|| scorer.score(metric).transpose()) {
                Ok(Some(value)) if value.is_finite() => {
                    return (value, Status::Stopped(fit.report().stop));
                }
                Ok(None) => return (f64::NAN, Status::Skipped),
                Ok(Some(_)) => "it is not finite".to_owned(),
                Err(cause) => cause,
            };
            reason = format!("{}: {cause}", metric.name());
            (f64::NAN, Status::Failed)
        };
        let values: Vec<(f64, Status)> = metrics.iter().map(measure).collect();
        if values.iter().all(|(_, status)| *status == Status::Skipped) {
            "none of the study's metrics applies to it here".clone_into(&mut reason);
        }
        Outcome { values, seconds, reason }
    }
}
