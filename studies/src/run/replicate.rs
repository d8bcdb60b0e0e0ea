//! One replicate: draw the data, fit every estimator to it, and score the fits.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use latentkit_estimators::{Context, Data, Error, ErrorKind, Estimator};

use super::guard::guarded;
use super::trial::Trial;
use crate::design::Unit;
use crate::error::Result;
use crate::metrics::{Metric, MetricKind};
use crate::models::{Draw, Sample};
use crate::outside::Programs;
use crate::redaction::without_folders;
use crate::results::{Outcome, Status};
use crate::seeds::Streams;
use crate::spec::{Part, Resolved, Source};

/// One thread's means of running replicates, with its own outside programs.
pub(super) struct Replicator<'a> {
    study: &'a Resolved,
    context: Context,
    programs: Programs,
}

impl<'a> Replicator<'a> {
    pub(super) fn new(study: &'a Resolved, cancel: Arc<AtomicBool>) -> Self {
        Self {
            study,
            context: Context::default().with_threads(1).with_cancellation(cancel.clone()),
            programs: Programs::new(cancel),
        }
    }

    /// The data set that `source` gives for `draw` and the true rank, or why it gave none.
    pub(super) fn draw(
        &mut self,
        source: &Source,
        draw: &Draw,
    ) -> Result<std::result::Result<(Sample, usize), String>> {
        let lacking =
            |remedy: &str| Error::new(ErrorKind::Data, format!("it shows no rank: {remedy}"));
        match &source.model {
            Part::Linked(model) if model.columns() > 0 => {
                guarded(|| Ok((model.sample(draw)?, model.rank())))
            }
            Part::Linked(model) => guarded(|| {
                let sample = model.sample(draw)?;
                let rank = sample.rank().or(Some(model.rank()).filter(|&rank| rank > 0));
                Ok((sample, rank.ok_or_else(|| lacking("give a basis, loadings or latents"))?))
            }),
            Part::Command(spec) => {
                let program = self.programs.get("data model", spec)?;
                guarded(|| {
                    let (sample, stated) = program.sample(draw)?;
                    let rank = stated.or(sample.rank()).or(spec.settings.value("rank"));
                    let remedy = "give a basis, latents or a `rank` line, or the scenario a `rank`";
                    Ok((sample, rank.ok_or_else(|| lacking(remedy))?))
                })
            }
        }
    }

    /// An outcome for each estimator of the unit's cell, where `earlier` has none.
    ///
    /// The only errors are a program that cannot be started, and running out of memory.
    pub(super) fn run(&mut self, unit: Unit, earlier: &[Outcome]) -> Result<Vec<Outcome>> {
        let mut outcomes = self.fit_all(unit, earlier)?;
        // Tracebacks and warnings name files, and end up in the report.
        for outcome in &mut outcomes {
            let details = outcome.warnings.iter_mut().map(|(_, detail)| detail);
            for text in details.chain([&mut outcome.reason]) {
                *text = without_folders(text);
            }
        }
        Ok(outcomes)
    }

    fn fit_all(&mut self, unit: Unit, earlier: &[Outcome]) -> Result<Vec<Outcome>> {
        let study = self.study;
        let (design, parts) = (&study.design, &study.parts[unit.cell]);
        let (cell, source) = (&design.cells[unit.cell], parts.source(unit.n));
        let streams = Streams::new(cell.hash(design.seed), unit.n, unit.replicate);
        let done = |arm: usize| earlier.get(arm).filter(|outcome| outcome.is_done()).cloned();
        let all_failed = |cause: String| {
            let failed = Outcome::without_values(
                Status::Failed,
                design.metrics.len(),
                &format!("the data model {cause}"),
            );
            Ok((0..cell.estimators.len())
                .map(|arm| done(arm).unwrap_or_else(|| failed.clone()))
                .collect())
        };
        let (sample, true_rank) = match self.draw(source, &streams.draw(study.needs_held_out))? {
            Ok(drawn) => drawn,
            Err(cause) => return all_failed(format!("failed: {cause}")),
        };
        if let (Part::Command(_), (d, k)) = (&source.model, source.shape)
            && (sample.values().ncols(), true_rank) != (d, k)
        {
            return all_failed(format!(
                "changed shape: it gave {} columns of rank {true_rank}, after {d} of rank {k}; use `per_n` or `sweep` for that",
                sample.values().ncols()
            ));
        }
        let started = Instant::now();
        let data = match Data::new(sample.values())
            .and_then(|data| sample.weights().into_iter().try_fold(data, Data::with_weights))
        {
            Ok(data) => data,
            Err(cause) => return all_failed(format!("gave unusable data: {cause}")),
        };
        let summary_seconds = started.elapsed().as_secs_f64();
        let inputs: Vec<_> =
            [Some(sample.values()), sample.targets()].into_iter().flatten().collect();
        let context = self.context.clone().sharing(&inputs);
        let mut trial = Trial {
            design,
            sample: &sample,
            data,
            summary_seconds,
            ranks: (true_rank, parts.fit_rank.unwrap_or(true_rank.max(1))),
            streams,
            context,
            best: None,
        };
        if let (Some(arm), Some(fitter), true) = (
            &design.reference,
            &study.reference,
            design.metrics.iter().any(|metric| metric.kind == MetricKind::AgainstReference),
        ) {
            trial.best = trial.reference(arm, &*self.estimator(fitter)?)?;
        }
        let metric = |metric: &Part<dyn Metric>| match metric {
            Part::Linked(metric) => Ok(metric.clone()),
            Part::Command(spec) => {
                Ok(Arc::new(self.programs.get("metric", spec)?) as Arc<dyn Metric>)
            }
        };
        let metrics = study.metrics.iter().map(metric).collect::<Result<Vec<_>>>()?;
        let outcome = |(at, (arm, fitter))| {
            done(at).map_or_else(|| trial.outcome(arm, &*self.estimator(fitter)?, &metrics), Ok)
        };
        cell.estimators.iter().zip(&parts.fitters).enumerate().map(outcome).collect()
    }

    fn estimator(&mut self, fitter: &Part<dyn Estimator>) -> Result<Arc<dyn Estimator>> {
        match fitter {
            Part::Linked(estimator) => Ok(estimator.clone()),
            Part::Command(spec) => Ok(Arc::new(self.programs.get("estimator", spec)?)),
        }
    }
}
