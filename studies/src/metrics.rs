//! How a fit is scored against the truth.

use std::cell::OnceCell;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{
    Context, Data, ErrorKind, Fit, Result, accuracy, latent_r2, mcc, principal_angles, r2,
    subspace_error,
};
use serde::{Deserialize, Serialize};

use crate::models::Sample;

/// An objective this far above the best known, relatively, on a subspace this far away, belongs to another minimum.
const SAME_MINIMUM: f64 = 1e-4;

/// A score of one fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The sine of the largest principal angle to the true subspace.
    SubspaceError,
    /// The mean absolute correlation of matched latents, on held-out rows.
    Mcc,
    /// The R² of the true latents on the estimated ones, on held-out rows.
    LatentR2,
    /// The R² of real labels, on held-out rows.
    R2,
    /// The share of binary labels predicted right, on held-out rows.
    Accuracy,
    /// The quantity minimised.
    Objective,
    /// 1 if the objective is above that of the study's reference estimator, and otherwise 0.
    MissedMinimum,
}

impl Metric {
    /// The name in files.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// The name on an axis.
    pub fn label(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::SubspaceError => ("subspace_error", "subspace error"),
            Self::Mcc => ("mcc", "MCC"),
            Self::LatentR2 => ("latent_r2", "latent R²"),
            Self::R2 => ("r2", "label R²"),
            Self::Accuracy => ("accuracy", "label accuracy"),
            Self::Objective => ("objective", "objective"),
            Self::MissedMinimum => ("missed_minimum", "share missing the best minimum"),
        }
    }

    /// The error that `value` stands for, if this metric measures one that should go to 0.
    pub fn error(self, value: f64) -> Option<f64> {
        match self {
            Self::SubspaceError => Some(value),
            Self::Mcc => Some(1.0 - value),
            _ => None,
        }
    }

    /// Whether any fit could score `value`.
    pub(crate) fn allows(self, value: f64) -> bool {
        // A mean of correlations can round to just above 1.
        let top = 1.0 + 1e-9;
        match self {
            Self::SubspaceError | Self::Mcc | Self::Accuracy => (0.0..=top).contains(&value),
            Self::LatentR2 | Self::R2 => value <= top,
            Self::MissedMinimum => value == 0.0 || value == 1.0,
            Self::Objective => true,
        }
    }

    pub(crate) fn needs_held_out_rows(self) -> bool {
        matches!(self, Self::Mcc | Self::LatentR2 | Self::R2 | Self::Accuracy)
    }
}

/// The subspace error; between subspaces of two dimensions, how far the smaller lies outside the larger.
fn largest_sine(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    if truth.ncols() == estimate.ncols() {
        return subspace_error(truth, estimate);
    }
    Ok(principal_angles(truth, estimate)?.last().map_or(0.0, |angle| angle.sin()))
}

/// What the study's reference estimator reached.
pub(crate) struct Reference {
    objective: Option<f64>,
    basis: Option<Mat<f64>>,
}

impl Reference {
    pub(crate) fn of(fit: &dyn Fit) -> Self {
        Self { objective: fit.report().objective, basis: fit.basis().map(|basis| basis.to_owned()) }
    }

    /// The subspaces are compared too, since near an objective of 0 any tolerance is a large share of it.
    fn is_missed_by(&self, fit: &dyn Fit) -> Option<bool> {
        let (best, reached) = (self.objective?, fit.report().objective?);
        let gap = self
            .basis
            .as_ref()
            .zip(fit.basis())
            .and_then(|(a, b)| subspace_error(a.as_ref(), b).ok());
        Some(reached - best > SAME_MINIMUM * best.abs() && gap.is_none_or(|gap| gap > SAME_MINIMUM))
    }
}

/// Scores one fit, transforming the held-out rows at most once.
pub(crate) struct Scorer<'a> {
    sample: &'a Sample,
    fit: &'a dyn Fit,
    best: Option<&'a Result<Reference>>,
    context: &'a Context,
    scores: OnceCell<Result<Mat<f64>>>,
}

impl<'a> Scorer<'a> {
    pub(crate) fn new(
        sample: &'a Sample,
        fit: &'a dyn Fit,
        best: Option<&'a Result<Reference>>,
        context: &'a Context,
    ) -> Self {
        Self { sample, fit, best, context, scores: OnceCell::new() }
    }

    /// The metric's value, or `None` where it does not apply to this model or this estimator.
    pub(crate) fn score(&self, metric: Metric) -> Option<Result<f64>> {
        let score = match metric {
            Metric::SubspaceError => largest_sine(self.sample.basis()?, self.fit.basis()?),
            Metric::Mcc => self.of_latents(|truth, scores| Ok(mcc(truth, scores)?.mcc))?,
            Metric::LatentR2 => self.of_latents(latent_r2)?,
            Metric::R2 => self.of_labels(false, r2)?,
            Metric::Accuracy => {
                self.of_labels(true, |labels, probabilities| Ok(accuracy(labels, probabilities)))?
            }
            Metric::Objective => Ok(self.fit.report().objective?),
            Metric::MissedMinimum => match self.best? {
                Ok(best) => Ok(f64::from(best.is_missed_by(self.fit)?)),
                Err(error) => Err(error.clone()),
            },
        };
        Some(score).filter(|score| {
            !score.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported)
        })
    }

    fn of_latents(
        &self,
        compare: fn(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<f64>,
    ) -> Option<Result<f64>> {
        let held_out = self.sample.held_out()?;
        let latents = held_out.latents()?;
        let scores = self
            .scores
            .get_or_init(|| self.fit.transform_with(&Data::new(held_out.values())?, self.context));
        Some(
            scores
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|scores| compare(latents, scores.as_ref())),
        )
    }

    fn of_labels(
        &self,
        binary: bool,
        compare: fn(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<f64>,
    ) -> Option<Result<f64>> {
        let held_out = self.sample.held_out()?;
        let labels = held_out.targets()?;
        let are_binary = labels.col_iter().all(|task| task.iter().all(|&y| y == 0.0 || y == 1.0));
        (are_binary == binary).then(|| {
            compare(
                labels,
                self.fit.predict_with(&Data::new(held_out.values())?, self.context)?.as_ref(),
            )
        })
    }
}
