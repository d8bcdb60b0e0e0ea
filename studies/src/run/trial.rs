//! Fits estimators to one data set, and scores the fits.
//!
//! An *arm* is one estimator with its settings.

use std::cell::OnceCell;
use std::sync::Arc;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Context, CrossValidation, Data, Dimensionality, Error, ErrorKind, Estimator, Fit, FitTraits,
    Offset, ParallelAnalysis, Report, Result as FitResult, Stop, Warning,
};

use super::estimands::estimate_records;
use super::guard::{Attempt, catch_failure};
use crate::design::{Arm, Design, RankRule};
use crate::error::Result;
use crate::metrics::{Metric, MetricInfo, ReferenceFit, Scored};
use crate::models::Sample;
use crate::records::{FitRecord, Score, Status};
use crate::seeds::Seeds;

/// A rule for the rank looks for at most this many factors.
const MAX_FACTORS: usize = 40;

/// One data set, ready to be fitted.
pub(super) struct Trial<'a> {
    pub design: &'a Design,
    pub sample: &'a Sample,
    pub data: Data<'a>,
    /// The time that checking the data and summarising its columns took. Built-in estimators use that
    /// work, so it is added to their times.
    pub preparation_seconds: f64,
    pub true_rank: usize,
    /// The rank asked of an arm that neither has nor selects its own.
    pub fit_rank: usize,
    pub seeds: Seeds,
    pub context: Context,
    /// The fit of the reference estimator, if a metric needs it and it applies to this data.
    pub reference: Option<FitResult<ReferenceFit>>,
}

impl<'a> Trial<'a> {
    /// Fits one arm, and records its scores, warnings and estimates. An arm that does not apply is
    /// recorded as skipped, and a fit or metric that fails is recorded as failed, with the reason.
    /// The seconds include the data's preparation unless the arm is the user's code.
    pub(super) fn fit_and_score(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
        metrics: &[Arc<dyn Metric>],
    ) -> Result<FitRecord> {
        if let Some(reason) = self.reason_to_skip(arm, estimator) {
            return Ok(FitRecord::unscored(Status::Skipped, metrics.len(), reason));
        }
        let context = &self.seeded_context(estimator.shared_stream().unwrap_or(&arm.id));
        let (fitted, mut seconds) =
            context.timed(|| catch_failure(|| self.fit(arm, estimator, context)));
        if !arm.is_user_code() {
            seconds += self.preparation_seconds;
        }
        let (fit, data) = match fitted? {
            Ok(fitted) => fitted,
            Err(cause) => {
                return Ok(FitRecord {
                    seconds,
                    ..FitRecord::unscored(Status::Failed, metrics.len(), &cause)
                });
            }
        };

        let scored = Scored {
            sample: self.sample,
            fit: &*fit,
            estimator,
            data: &data,
            true_rank: self.true_rank,
            reference: self.reference.as_ref(),
            context,
            cached_scores: OnceCell::new(),
        };
        let mut record = FitRecord { seconds, ..FitRecord::default() };
        for (metric, info) in metrics.iter().zip(&self.design.metrics) {
            match score(&**metric, info, &scored)? {
                Ok(score) => record.scores.push(score),
                Err(cause) => {
                    record.scores.push(Score::missing(Status::Failed));
                    record.reason = format!("{}: {cause}", info.name);
                }
            }
        }
        record.warnings = fit.report().warnings.iter().map(kind_and_message).collect();
        match catch_failure(|| estimate_records(&scored, arm, self.design))? {
            Ok(estimates) => record.estimates = estimates,
            Err(cause) => record.warnings.push(("no-estimates".to_owned(), cause)),
        }
        if record.is_skipped() {
            record.reason = "none of the study's metrics applies to it here".to_owned();
        }
        Ok(record)
    }

    /// Fits the reference estimator, whose objective counts as the best known. It gives `None` if
    /// that does not apply to this data, and an inner error if its fit fails.
    pub(super) fn fit_reference(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
    ) -> Result<Option<FitResult<ReferenceFit>>> {
        if self.reason_to_skip(arm, estimator).is_some() {
            return Ok(None);
        }
        let context = self.seeded_context("reference");
        Ok(Some(match catch_failure(|| self.fit(arm, estimator, &context))? {
            Ok((fit, _)) => Ok(ReferenceFit {
                objective: fit.report().objective,
                basis: fit.basis().map(|basis| basis.to_owned()),
            }),
            Err(cause) => {
                Err(Error::new(ErrorKind::Numerical, format!("the reference failed: {cause}")))
            }
        }))
    }

    fn reason_to_skip(&self, arm: &Arm, estimator: &dyn Estimator) -> Option<&'static str> {
        if arm.skips_size(self.data.rows()) {
            return Some("n is above its max_n");
        }
        input_refusal(estimator, &self.data)
    }

    /// The context of a fit that uses the random stream called `stream`.
    fn seeded_context(&self, stream: &str) -> Context {
        self.context.clone().with_seed(self.seeds.for_estimator(stream))
    }

    /// Fits `estimator` at the rank that `arm` has or selects. It returns the fit and the data that it was given.
    fn fit(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
        context: &Context,
    ) -> FitResult<(Box<dyn Fit>, Data<'a>)> {
        let data = data_for(estimator, self.sample, self.data.clone())?;
        let rank = match arm.steps.select_rank {
            Some(rule) => select_rank(rule, estimator, &data, context)?,
            None => arm.steps.rank.unwrap_or(self.fit_rank),
        };
        let fit: Box<dyn Fit> = match rank {
            0 => Box::new(RankZeroFit(Report::new(None, Stop::Exact, 0))),
            _ => estimator.fit_with(&data, rank, context)?,
        };
        Ok((fit, data))
    }
}

/// Why `estimator` does not apply to `data`, if it does not.
pub(super) fn input_refusal(estimator: &dyn Estimator, data: &Data<'_>) -> Option<&'static str> {
    let accepts = estimator.accepts();
    if data.missing_cells() > 0 && !accepts.missing {
        Some("it does not take missing cells")
    } else if data.weights().is_some() && !accepts.weights {
        Some("it does not take weights")
    } else {
        None
    }
}

/// The `data` of `sample`, with its targets and row offsets if `estimator` accepts them. One that takes its
/// offsets from the row totals is given none.
pub(super) fn data_for<'a>(
    estimator: &dyn Estimator,
    sample: &'a Sample,
    mut data: Data<'a>,
) -> FitResult<Data<'a>> {
    let accepts = estimator.accepts();
    if let Some(targets) = sample.targets()
        && (accepts.targets || accepts.optional_targets)
    {
        data = data.with_targets(targets)?;
    }
    if let Some(offsets) = sample.offsets()
        && accepts.offsets
        && estimator.roles().offset != Some(Offset::RowTotals)
    {
        data = data.with_offsets(offsets)?;
    }
    Ok(data)
}

/// The rank that `rule` selects for `estimator` on `data`. `Recommended` goes by the eigenvalues,
/// and cross-validates only if those are inconclusive.
fn select_rank(
    rule: RankRule,
    estimator: &dyn Estimator,
    data: &Data<'_>,
    context: &Context,
) -> FitResult<usize> {
    let cross_validate = || CrossValidation::default().ranks(estimator, data, context);
    Ok(match rule {
        RankRule::Recommended => {
            let with_guesses = estimator.with_guesses_for(data)?;
            let with_guesses = with_guesses.as_deref().unwrap_or(estimator);
            let dimensionality = Dimensionality::new(with_guesses, data, MAX_FACTORS, context)?;
            if dimensionality.is_conclusive() {
                dimensionality.major_factors()
            } else {
                dimensionality.recommendation(&cross_validate()?).rank
            }
        }
        RankRule::HeldOut => cross_validate()?.recommended().rank,
        RankRule::Parsimonious => cross_validate()?.parsimonious().rank,
        RankRule::Parallel => ParallelAnalysis::new(data, MAX_FACTORS, context)?.rank(),
    })
}

/// Evaluates `metric` on one fit. One that does not apply, or that the fit does not support, is
/// skipped.
///
/// The inner error, which marks the score as failed, is the metric's own error or a value outside
/// its range. A metric with a target value also fails, and is not skipped, if the selected rank is
/// 0.
fn score(metric: &dyn Metric, info: &MetricInfo, scored: &Scored<'_>) -> Result<Attempt<Score>> {
    let value = catch_failure(|| match metric.score(scored) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        value => value,
    })?;
    Ok(value.and_then(|value| match value {
        Some(value) if value.is_finite() && info.is_in_range(value) => {
            Ok(Score { value, status: Status::Stopped(scored.fit.report().stop) })
        }
        Some(_) => Err("it is not finite, or not in its range".to_owned()),
        // Skipping these silently would make the mean conditional on finding a factor.
        None if scored.fit.rank() == Some(0) && info.goal.is_some() => {
            Err("no factor was selected".to_owned())
        }
        None => Ok(Score::missing(Status::Skipped)),
    }))
}

/// The two fields of `warning` in `warnings.csv`.
fn kind_and_message(warning: &Warning) -> (String, String) {
    let kind = serde_json::to_value(warning.kind()).unwrap_or_default();
    (kind.as_str().unwrap_or_default().to_owned(), warning.to_string())
}

/// Stands for the fit where a rank rule selected no factor.
struct RankZeroFit(Report);

impl Fit for RankZeroFit {
    fn report(&self) -> &Report {
        &self.0
    }

    fn traits(&self) -> FitTraits {
        let mut traits = FitTraits::default();
        traits.rank = Some(0);
        traits
    }

    fn transform(&self, _: &Data<'_>) -> FitResult<Mat<f64>> {
        Err(Error::new(ErrorKind::Unsupported, "there is no factor"))
    }
}
