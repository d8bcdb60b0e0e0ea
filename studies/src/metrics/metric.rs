//! The [`Metric`] trait, which scores one fit against the truth, and its input [`Scored`].

use std::cell::OnceCell;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{
    AxisRotation, Context, Data, ErrorKind, Estimate, Estimator, Fit, Jackknife, Result,
    StandardErrors,
};
use serde::{Deserialize, Serialize};

use super::null_encoder;
use crate::models::Sample;

/// The value that a metric should tend to as n grows. A study judges the convergence of each metric
/// that has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Goal {
    /// The metric is an error.
    Zero,
    /// One minus the metric is an error.
    One,
}

impl Goal {
    /// The distance of `value` from the goal, which is the error that should tend to 0.
    pub(crate) fn error(self, value: f64) -> f64 {
        match self {
            Self::Zero => value,
            Self::One => 1.0 - value,
        }
    }
}

/// The quantities that a study or its report treats specially.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricKind {
    /// The sine of the largest principal angle. Population limits are computed for it.
    SubspaceError,
    /// A mean correlation of estimated with true latents. A report compares refit agreement with it.
    LatentCorrelation,
    /// The agreement between refits under different seeds, which needs no truth.
    RefitAgreement,
    /// The estimator's objective, whose scale differs from one scenario to the next.
    Objective,
    /// A comparison with the study's reference estimator, which must be fitted first.
    AgainstReference,
    /// Any other quantity, including every metric that is not built in.
    Other,
}

/// A score of one fit. Implement [`name`](Self::name) and [`score`](Self::score) to bring your own into a study.
pub trait Metric: Send + Sync {
    /// The name in study files and results.
    fn name(&self) -> &str;

    /// The value for one fit, or `None` where it does not apply to this data model or this estimator.
    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>>;

    /// The name on an axis.
    fn label(&self) -> &str {
        self.name()
    }

    /// The value that it should tend to, if any.
    fn goal(&self) -> Option<Goal> {
        None
    }

    /// The least and the greatest value that it can have.
    fn range(&self) -> (f64, f64) {
        (f64::MIN, f64::MAX)
    }

    /// Whether it uses the true latents or the held-out rows, which are otherwise not drawn.
    fn needs_held_out(&self) -> bool {
        false
    }

    /// Identifies the version of the code, as [`Estimator::revision`] does.
    fn revision(&self) -> String {
        String::new()
    }
}

/// What a linear fit is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// An orthonormal basis of the true subspace.
    Subspace,
    /// A square mixing matrix of uncorrelated sources, up to the order, sign and scale of its columns.
    Mixing,
}

/// A metric as a function of the true and the estimated loadings alone, which lets theory predict it.
#[derive(Clone, Copy)]
pub(crate) struct OfLoadings {
    pub target: Target,
    pub value: fn(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<f64>,
}

/// A built-in metric. Most fields are the methods of [`Metric`].
pub(crate) struct BuiltIn {
    pub name: &'static str,
    pub label: &'static str,
    pub kind: MetricKind,
    pub goal: Option<Goal>,
    pub range: (f64, f64),
    pub needs_held_out: bool,
    pub score: fn(&Scored<'_>) -> Option<Result<f64>>,
    pub of_loadings: Option<OfLoadings>,
    /// Whether its error is quadratic in that of the estimate, and so falls as 1/n and not as 1/√n.
    pub is_squared: bool,
}

impl BuiltIn {
    /// The usual fields: values from 0 to 1, no goal, and no need of held-out rows.
    pub(super) const DEFAULTS: Self = Self {
        name: "",
        label: "",
        kind: MetricKind::Other,
        goal: None,
        range: (0.0, 1.0),
        needs_held_out: false,
        score: |_| None,
        of_loadings: None,
        is_squared: false,
    };
}

impl Metric for &BuiltIn {
    fn name(&self) -> &str {
        self.name
    }

    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>> {
        (self.score)(scored).transpose()
    }

    fn label(&self) -> &str {
        self.label
    }

    fn goal(&self) -> Option<Goal> {
        self.goal
    }

    fn range(&self) -> (f64, f64) {
        self.range
    }

    fn needs_held_out(&self) -> bool {
        self.needs_held_out
    }
}

/// What metrics need of the fit of the study's reference estimator.
pub(crate) struct ReferenceFit {
    pub objective: Option<f64>,
    pub basis: Option<Mat<f64>>,
}

/// A fit, and the data set and truth that it is scored against.
pub struct Scored<'a> {
    /// The data set and its truth.
    pub sample: &'a Sample,
    /// The fit.
    pub fit: &'a dyn Fit,
    /// The estimator that made the fit.
    pub estimator: &'a dyn Estimator,
    /// The data that the estimator was given.
    pub data: &'a Data<'a>,
    pub(crate) true_rank: usize,
    pub(crate) reference: Option<&'a Result<ReferenceFit>>,
    /// The context of the fit, which has its seed.
    pub context: &'a Context,
    /// The fit's scores of the held-out rows, once a metric has asked for them.
    pub(crate) cached_scores: OnceCell<Result<Mat<f64>>>,
}

impl Scored<'_> {
    /// The values of `rows` as input for the fit. Their row offsets are included only if the
    /// training data had offsets too.
    fn data_for<'r>(&self, rows: &'r Sample) -> Result<Data<'r>> {
        let data = Data::new(rows.values())?;
        match rows.offsets() {
            Some(offsets) if self.data.offsets().is_some() => data.with_offsets(offsets),
            _ => Ok(data),
        }
    }

    /// The fit's estimates of the latents of `rows`.
    pub(super) fn scores_of(&self, rows: &Sample) -> Result<Mat<f64>> {
        null_encoder::scores(self.fit, rows)
            .unwrap_or_else(|| self.fit.scores(&self.data_for(rows)?, self.context))
    }

    /// The fit's scores of the held-out rows, if there are any. They are computed once for all metrics.
    pub fn held_out_scores(&self) -> Option<Result<MatRef<'_, f64>>> {
        let rows = self.sample.held_out()?;
        let scores = self.cached_scores.get_or_init(|| self.scores_of(rows));
        Some(scores.as_ref().map(Mat::as_ref).map_err(Clone::clone))
    }

    /// The fit's predicted labels of the held-out rows, if there are any.
    pub fn held_out_predictions(&self) -> Option<Result<Mat<f64>>> {
        let rows = self.data_for(self.sample.held_out()?);
        Some(rows.and_then(|rows| self.fit.predict(&rows)))
    }

    /// The fit's named estimates. One that has no standard error of its own gets that of the fit's influence function.
    pub fn estimates(&self) -> Result<Vec<Estimate>> {
        let mut estimates = self.fit.estimates(self.data, self.context)?;
        if let Some(errors) = self.standard_errors(None)? {
            for estimate in
                estimates.iter_mut().filter(|estimate| estimate.standard_error.is_none())
            {
                estimate.standard_error = errors.of(estimate);
            }
        }
        Ok(estimates)
    }

    /// The fit's standard errors after any `rotation`, unless it has no influence function or is not regular.
    pub(crate) fn standard_errors(
        &self,
        rotation: Option<&dyn AxisRotation>,
    ) -> Result<Option<StandardErrors>> {
        match Jackknife::new(self.fit, self.data, self.context)
            .and_then(|jackknife| jackknife.standard_errors(rotation))
        {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Numerical) => {
                Ok(None)
            }
            errors => errors.map(Some),
        }
    }
}
