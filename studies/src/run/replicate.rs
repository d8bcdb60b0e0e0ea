//! Runs one *unit* of a study: draws a data set, fits every estimator to it, and scores the fits.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use latentkit_estimators::{Context, Data, Error, ErrorKind, Estimator};

use super::guard::{Attempt, catch_failure};
use super::trial::Trial;
use crate::design::Unit;
use crate::error::Result;
use crate::evidence::PartKind;
use crate::metrics::{Metric, MetricKind};
use crate::models::{Draw, Sample};
use crate::outside::Programs;
use crate::records::{FitRecord, Status};
use crate::redaction::without_folders;
use crate::seeds::Seeds;
use crate::spec::{DataSource, Part, ResolvedStudy};

pub(super) struct DrawnSample {
    pub sample: Sample,
    pub true_rank: usize,
}

/// Runs units on one thread, with that thread's own outside programs.
pub(super) struct UnitRunner<'a> {
    study: &'a ResolvedStudy,
    context: Context,
    programs: Programs,
}

impl<'a> UnitRunner<'a> {
    pub(super) fn new(study: &'a ResolvedStudy, cancel: Arc<AtomicBool>) -> Self {
        Self {
            study,
            context: Context::default().with_threads(1).with_cancellation(cancel.clone()),
            programs: Programs::new(cancel),
        }
    }

    /// Draws a data set from `source`, and finds its true rank. The inner error is a failed draw or
    /// an unknown rank. The outer one is a program that cannot be started, or running out of
    /// memory.
    pub(super) fn draw(
        &mut self,
        source: &DataSource,
        draw: &Draw,
    ) -> Result<Attempt<DrawnSample>> {
        let with_rank = |sample, rank: Option<usize>, advice: &str| match rank {
            Some(true_rank) => Ok(DrawnSample { sample, true_rank }),
            None => Err(Error::new(ErrorKind::Data, format!("it shows no rank: {advice}"))),
        };
        match &source.model {
            Part::Linked(model) => catch_failure(|| {
                let sample = model.sample(draw)?;
                let rank = match model.columns() {
                    0 => sample.rank().or(Some(model.rank()).filter(|&rank| rank > 0)),
                    _ => Some(model.rank()),
                };
                with_rank(sample, rank, "give a basis, loadings, latents or a rank")
            }),
            Part::Command(spec) => {
                let program = self.programs.get(PartKind::DataModel, spec)?;
                catch_failure(|| {
                    let (sample, stated_rank) = program.sample(draw)?;
                    let rank = stated_rank.or(sample.rank()).or(spec.settings.value("rank"));
                    with_rank(
                        sample,
                        rank,
                        "give a basis, latents or a `rank` line, or the scenario a `rank`",
                    )
                })
            }
        }
    }

    /// Returns a record for each estimator of `unit`. `fits` holds any that were made earlier, and
    /// only the others are fitted. If the data model fails, those are recorded as failed. Absolute
    /// paths in messages are redacted.
    ///
    /// The only errors are a program that cannot be started, and running out of memory.
    pub(super) fn run(&mut self, unit: Unit, mut fits: Vec<FitRecord>) -> Result<Vec<FitRecord>> {
        let design = &self.study.design;
        fits.resize_with(design.cells[unit.cell].estimators.len(), FitRecord::default);
        let drawn = self.draw_and_fit(unit, &mut fits)?;
        for fit in &mut fits {
            if let Err(cause) = &drawn
                && !fit.is_done()
            {
                let reason = format!("the data model {cause}");
                *fit = FitRecord::unscored(Status::Failed, design.metrics.len(), &reason);
            }
            // Tracebacks and warnings name files, and end up in the report.
            fit.reason = without_folders(&fit.reason);
            for (_, message) in &mut fit.warnings {
                *message = without_folders(message);
            }
        }
        Ok(fits)
    }

    /// Draws the data set of `unit`, and fills in the `fits` that are not done. The inner error
    /// says how the data model failed. An estimator's failure goes in its own record.
    fn draw_and_fit(&mut self, unit: Unit, fits: &mut [FitRecord]) -> Result<Attempt<()>> {
        let study = self.study;
        let design = &study.design;
        let cell = &design.cells[unit.cell];
        let parts = &study.parts[unit.cell];
        let source = parts.source(unit.n);
        let seeds = Seeds::new(cell.seed_hash(design.seed), unit.n, unit.replicate);
        let DrawnSample { sample, true_rank } =
            match self.draw(source, &seeds.draw(study.needs_held_out))? {
                Ok(drawn) => drawn,
                Err(cause) => return Ok(Err(format!("failed: {cause}"))),
            };
        let columns = sample.values().ncols();
        if source.model.as_command().is_some()
            && (columns != source.columns || true_rank != source.true_rank)
        {
            return Ok(Err(format!(
                "changed shape: it gave {columns} columns of rank {true_rank}, after {} of rank \
                 {}; use `per_n` or `sweep` for that",
                source.columns, source.true_rank
            )));
        }

        let started = Instant::now();
        let data = match weighted_data(&sample) {
            Ok(data) => data,
            Err(cause) => return Ok(Err(format!("gave unusable data: {cause}"))),
        };
        let preparation_seconds = started.elapsed().as_secs_f64();
        let inputs: Vec<_> =
            [Some(sample.values()), sample.targets()].into_iter().flatten().collect();
        let mut trial = Trial {
            design,
            sample: &sample,
            data,
            preparation_seconds,
            true_rank,
            fit_rank: parts.rank_to_fit(true_rank),
            seeds,
            context: self.context.clone().with_cache_for(&inputs),
            reference: None,
        };
        if let (Some(arm), Some(part)) = (&design.reference, &study.reference)
            && design.metrics.iter().any(|metric| metric.kind == MetricKind::AgainstReference)
        {
            trial.reference = trial.fit_reference(arm, &*self.estimator(part)?)?;
        }
        let metrics =
            study.metrics.iter().map(|part| self.metric(part)).collect::<Result<Vec<_>>>()?;
        for ((fit, arm), part) in fits.iter_mut().zip(&cell.estimators).zip(&parts.estimators) {
            if !fit.is_done() {
                *fit = trial.fit_and_score(arm, &*self.estimator(part)?, &metrics)?;
            }
        }
        Ok(Ok(()))
    }

    /// The estimator of `part`. An outside program is started if this thread has not used it yet.
    pub(super) fn estimator(&mut self, part: &Part<dyn Estimator>) -> Result<Arc<dyn Estimator>> {
        match part {
            Part::Linked(estimator) => Ok(estimator.clone()),
            Part::Command(spec) => Ok(Arc::new(self.programs.get(PartKind::Estimator, spec)?)),
        }
    }

    /// The metric of `part`. An outside program is started if this thread has not used it yet.
    fn metric(&mut self, part: &Part<dyn Metric>) -> Result<Arc<dyn Metric>> {
        match part {
            Part::Linked(metric) => Ok(metric.clone()),
            Part::Command(spec) => Ok(Arc::new(self.programs.get(PartKind::Metric, spec)?)),
        }
    }
}

/// The values of `sample`, with its cell weights if it has any.
pub(super) fn weighted_data(sample: &Sample) -> latentkit_estimators::Result<Data<'_>> {
    let data = Data::new(sample.values())?;
    match sample.weights() {
        Some(weights) => data.with_weights(weights),
        None => Ok(data),
    }
}
