//! The fits of one data set, and their scores.

use std::cell::OnceCell;
use std::sync::Arc;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Context, CrossValidation, Data, Dimensionality, Error, ErrorKind, Estimator, Fit, FitTraits,
    Offset, ParallelAnalysis, Report, Stop, Warning,
};

use super::estimands;
use super::guard::guarded;
use crate::design::{Arm, Design, RankRule};
use crate::error::Result;
use crate::metrics::{Metric, Reference, Scored};
use crate::models::Sample;
use crate::results::{Outcome, Status};
use crate::seeds::Streams;

/// A rule for the rank looks for at most this many factors.
const MOST_FACTORS: usize = 40;

/// One data set, ready to be fitted.
pub(super) struct Trial<'a> {
    pub design: &'a Design,
    pub sample: &'a Sample,
    pub data: Data<'a>,
    /// The time that checking the data and summarising its columns took. Our own estimators build on that work.
    pub summary_seconds: f64,
    /// The true rank, and that asked of the estimators.
    pub ranks: (usize, usize),
    pub streams: Streams,
    pub context: Context,
    pub best: Option<latentkit_estimators::Result<Reference>>,
}

/// What is left where no factor was selected.
struct NoFactor(Report);

impl Fit for NoFactor {
    fn report(&self) -> &Report {
        &self.0
    }

    fn traits(&self) -> FitTraits {
        let mut traits = FitTraits::default();
        traits.rank = Some(0);
        traits
    }

    fn transform(&self, _: &Data<'_>) -> latentkit_estimators::Result<Mat<f64>> {
        Err(Error::new(ErrorKind::Unsupported, "there is no factor"))
    }
}

impl<'a> Trial<'a> {
    /// The data, with the targets and offsets that `estimator` takes.
    fn data_for(&self, estimator: &dyn Estimator) -> latentkit_estimators::Result<Data<'a>> {
        let accepts = estimator.accepts();
        let offsets = self
            .sample
            .offsets()
            .filter(|_| accepts.offsets && estimator.roles().offset != Some(Offset::RowTotals));
        let data = self
            .sample
            .targets()
            .filter(|_| accepts.targets || accepts.optional_targets)
            .into_iter()
            .try_fold(self.data.clone(), Data::with_targets)?;
        offsets.into_iter().try_fold(data, Data::with_offsets)
    }

    fn fit(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
        context: &Context,
    ) -> latentkit_estimators::Result<(Box<dyn Fit>, Data<'a>)> {
        let data = self.data_for(estimator)?;
        let held_out = || CrossValidation::default().ranks(estimator, &data, context);
        let rank = match arm.steps.select_rank {
            None => arm.steps.rank.unwrap_or(self.ranks.1),
            Some(RankRule::Recommended) => {
                let settled = estimator.with_guesses_for(&data)?;
                let settled = settled.as_deref().unwrap_or(estimator);
                let found = Dimensionality::new(settled, &data, MOST_FACTORS, context)?;
                match found.is_conclusive() {
                    true => found.major_factors(),
                    false => found.recommendation(&held_out()?).rank,
                }
            }
            Some(RankRule::HeldOut) => held_out()?.recommended().rank,
            Some(RankRule::Parsimonious) => held_out()?.parsimonious().rank,
            Some(RankRule::Parallel) => ParallelAnalysis::new(&data, MOST_FACTORS, context)?.rank(),
        };
        Ok((
            if rank == 0 {
                Box::new(NoFactor(Report::new(None, Stop::Exact, 0)))
            } else {
                estimator.fit_with(&data, rank, context)?
            },
            data,
        ))
    }

    fn seeded(&self, stream: &str) -> Context {
        self.context.clone().with_seed(self.streams.estimator(stream))
    }

    /// What the reference estimator reaches, unless it does not apply.
    pub(super) fn reference(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
    ) -> Result<Option<latentkit_estimators::Result<Reference>>> {
        let fit = self
            .reason_to_skip(arm, estimator)
            .is_none()
            .then(|| guarded(|| self.fit(arm, estimator, &self.seeded("reference"))))
            .transpose()?;
        let reached = |(fit, _): (Box<dyn Fit>, _)| Reference {
            objective: fit.report().objective,
            basis: fit.basis().map(|basis| basis.to_owned()),
        };
        Ok(fit.map(|fit| {
            fit.map(reached).map_err(|cause| {
                Error::new(ErrorKind::Numerical, format!("the reference failed: {cause}"))
            })
        }))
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

    pub(super) fn outcome(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
        metrics: &[Arc<dyn Metric>],
    ) -> Result<Outcome> {
        if let Some(reason) = self.reason_to_skip(arm, estimator) {
            return Ok(Outcome::without_values(Status::Skipped, metrics.len(), reason));
        }
        let context = &self.seeded(estimator.shared_stream().unwrap_or(&arm.id));
        let (fitted, mut seconds) = context.timed(|| guarded(|| self.fit(arm, estimator, context)));
        if !arm.is_foreign() {
            seconds += self.summary_seconds;
        }
        let fitted = fitted?;
        let mut outcome = Outcome { seconds, ..Outcome::default() };
        let failed = |cause: &str| {
            Ok(Outcome {
                seconds: outcome.seconds,
                ..Outcome::without_values(Status::Failed, metrics.len(), cause)
            })
        };
        let (fit, data) = match &fitted {
            Ok((fit, data)) => (&**fit, data),
            Err(cause) => return failed(cause),
        };
        let scored = Scored {
            sample: self.sample,
            fit,
            estimator,
            data,
            true_rank: self.ranks.0,
            best: self.best.as_ref(),
            context,
            scores: OnceCell::new(),
        };
        for (metric, info) in metrics.iter().zip(&self.design.metrics) {
            let score = guarded(|| {
                metric.score(&scored).or_else(|error| {
                    if error.kind() == ErrorKind::Unsupported { Ok(None) } else { Err(error) }
                })
            })?;
            let (value, cause) = match score {
                Ok(Some(value)) if value.is_finite() && info.is_in_range(value) => {
                    ((value, Status::Stopped(fit.report().stop)), None)
                }
                // Leaving these out in silence would make the mean conditional on finding a factor.
                Ok(None) if fit.rank() == Some(0) && info.goal.is_some() => {
                    ((f64::NAN, Status::Failed), Some("no factor was selected".to_owned()))
                }
                Ok(None) => ((f64::NAN, Status::Skipped), None),
                Ok(Some(_)) => (
                    (f64::NAN, Status::Failed),
                    Some("it is not finite, or not in its range".to_owned()),
                ),
                Err(cause) => ((f64::NAN, Status::Failed), Some(cause)),
            };
            outcome.values.push(value);
            outcome.reason =
                cause.map_or(outcome.reason, |cause| format!("{}: {cause}", info.name));
        }
        let kind = |warning: &Warning| {
            serde_json::to_value(warning.kind())
                .unwrap_or_default()
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        outcome.warnings = fit
            .report()
            .warnings
            .iter()
            .map(|warning| (kind(warning), warning.to_string()))
            .collect();
        match guarded(|| estimands::kept(&scored, estimator, arm, self.design))? {
            Ok(estimates) => outcome.estimates = estimates,
            Err(cause) => outcome.warnings.push(("no-estimates".to_owned(), cause)),
        }
        if outcome.values.iter().all(|(_, status)| *status == Status::Skipped)
            && outcome.estimates.is_empty()
        {
            "none of the study's metrics applies to it here".clone_into(&mut outcome.reason);
        }
        Ok(outcome)
    }
}
