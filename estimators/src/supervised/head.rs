//! The linear or logistic head, which predicts the targets from the latents.
//!
//! A task is one target column. A label is either one task, or a one-hot group of tasks that encode
//! the classes of one categorical variable and share a softmax. In regression every task is a label
//! of its own.

use std::ops::Range;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::affine::{Affine, ScaleShift, SignedIndex};
use super::examples::Examples;
use super::logistic::{cross_entropies, label_ranges, logistic_regression};
use super::relevance::warn_of_unrelated_labels;
use super::scaling::Scaling;
use crate::compare::{grouped_accuracy, r2};
use crate::core::{Context, Report, Result, Stop, Table, TableRows};
use crate::numerics::linalg;

/// An affine map from the latents to each task's mean or logit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Head {
    pub map: Affine,
    #[serde(rename = "classifies")]
    pub is_classification: bool,
    /// The ranges of tasks that are the classes of one label, and share a softmax.
    #[serde(default)]
    softmaxes: Vec<Range<usize>>,
}

impl Head {
    /// A head without a softmax, in which every task is a separate linear regression, or a separate
    /// logistic one if `is_classification`.
    pub(super) fn new(map: Affine, is_classification: bool) -> Self {
        Self { map, is_classification, softmaxes: Vec::new() }
    }

    /// Regresses the training rows' targets on their `latents`, by least squares or by logistic
    /// regression. The tasks of a one-hot group share a softmax. Also returns why the solver
    /// stopped.
    pub(super) fn fit(
        latents: &Mat<f64>,
        examples: &Examples,
        context: &Context,
    ) -> Result<(Self, Stop)> {
        Self::fit_with_softmaxes(latents, examples, &examples.one_hot_groups(), context)
    }

    /// Fits as [`Head::fit`] does, but only the given ranges of tasks share a softmax.
    pub(super) fn fit_with_softmaxes(
        latents: &Mat<f64>,
        examples: &Examples,
        softmaxes: &[Range<usize>],
        context: &Context,
    ) -> Result<(Self, Stop)> {
        let latents = examples.training(latents);
        let targets = examples.training(&examples.targets);
        let (n, k) = latents.shape();
        let scaling = Scaling::fit(latents)?;
        let mut design = scaling.apply(latents);
        design.resize_with(n, k + 1, |_, _| 1.0);
        let (coefficients, stop) = if examples.is_classification {
            logistic_regression(design.as_ref(), targets, softmaxes, context)?
        } else {
            let gram = linalg::product(design.transpose(), design.as_ref());
            let inverse = linalg::pseudo_inverse(gram.as_ref(), n as f64 * f64::EPSILON)?;
            let cross_products = linalg::product(design.transpose(), targets);
            (linalg::product(inverse.as_ref(), cross_products.as_ref()), Stop::Exact)
        };
        // Express the coefficients in the latents' own units.
        let weights = Mat::from_fn(targets.ncols(), k, |task, j| match scaling.scales[j] {
            0.0 => 0.0,
            scale => coefficients[(j, task)] / scale,
        });
        let map = Affine::from_centre(weights.as_ref(), &scaling.centres)
            .rescale_outputs(|task| ScaleShift { scale: 1.0, shift: coefficients[(k, task)] });
        let softmaxes = softmaxes.to_vec();
        Ok((Self { map, is_classification: examples.is_classification, softmaxes }, stop))
    }

    /// Orders the latents by the norm of their weights over all tasks, largest first. In regression
    /// each weight is first divided by its target's standard deviation. Each latent gets the sign
    /// that makes its largest weight positive.
    pub(super) fn canonical_order(&self, examples: &Examples) -> Result<Vec<SignedIndex>> {
        let scales = examples.target_scaling()?.scales;
        let standardised = |task: usize, j: usize| self.map.weights[(task, j)] / scales[task];
        let mut weights = Mat::from_fn(self.map.outputs(), self.map.inputs(), standardised);
        let signs = linalg::fix_signs(&mut weights).into_iter().enumerate();
        let mut order: Vec<_> = signs.map(|(index, sign)| SignedIndex { index, sign }).collect();
        let norm = |latent: &SignedIndex| weights.col(latent.index).norm_l2();
        order.sort_by(|a, b| norm(b).total_cmp(&norm(a)));
        Ok(order)
    }

    /// Returns each task's predicted mean, or in classification the probability that its target is
    /// 1.
    pub(super) fn predict(&self, latents: MatRef<'_, f64>) -> Mat<f64> {
        let mut predictions = self.map.apply(latents);
        if self.is_classification {
            // Against targets of 0, the gradient of the cross-entropy is the probabilities.
            let zeros = Mat::zeros(predictions.nrows(), predictions.ncols());
            cross_entropies(&mut predictions, &zeros, &self.softmaxes);
        }
        predictions
    }

    /// Returns one loss for each label, averaged over the rows: the squared error in regression,
    /// and the cross-entropy in classification. A one-hot group gives one loss for all of its
    /// tasks.
    pub(super) fn losses(&self, latents: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Vec<f64> {
        let mut predictions = self.map.apply(latents);
        let totals = if self.is_classification {
            cross_entropies(&mut predictions, &targets.to_owned(), &self.softmaxes)
        } else {
            (predictions - targets)
                .col_iter()
                .map(|residuals| residuals.squared_norm_l2())
                .collect()
        };
        totals.iter().map(|total| total / targets.nrows() as f64).collect()
    }

    /// The targets' negative log-likelihood per row, up to a constant. In classification it is the
    /// sum of the labels' mean cross-entropies. In regression it is Σ ½ log(mean squared error)
    /// over the tasks, since each task's noise variance is profiled out.
    pub(super) fn negative_log_likelihood(
        &self,
        latents: MatRef<'_, f64>,
        targets: MatRef<'_, f64>,
    ) -> f64 {
        let losses = self.losses(latents, targets).into_iter();
        if self.is_classification {
            return losses.sum();
        }
        losses.map(|variance| 0.5 * variance.max(f64::MIN_POSITIVE).ln()).sum()
    }

    /// Whether a head read from a file takes `k` latents, and each softmax covers a non-empty range
    /// of its tasks.
    pub(super) fn is_valid(&self, k: usize) -> bool {
        let is_within = |group: &Range<usize>| !group.is_empty() && group.end <= self.map.outputs();
        self.map.is_valid(k) && self.softmaxes.iter().all(is_within)
    }

    /// Records the numbers of training and validation rows, and if there are any of the latter, the
    /// mean loss and the accuracy or R² on them. Warns if the targets are predicted no better than
    /// by chance. `latents` has a row for each example.
    pub(super) fn record_validation(
        &self,
        latents: &Mat<f64>,
        examples: &Examples,
        report: &mut Report,
    ) -> Result<()> {
        let held_out = latents.nrows() - examples.training_rows;
        report.record("training_rows", examples.training_rows as f64);
        report.record("validation_rows", held_out as f64);
        if held_out == 0 {
            return warn_of_unrelated_labels(examples, None, report);
        }
        let latents = examples.validation(latents);
        let targets = examples.validation(&examples.targets);
        report.record("validation_loss", mean(&self.losses(latents, targets)));
        let predictions = self.predict(latents);
        if self.is_classification {
            let labels = label_ranges(targets.ncols(), &self.softmaxes);
            let accuracy = grouped_accuracy(targets, predictions.as_ref(), &labels);
            report.record("validation_accuracy", accuracy);
        } else if let Ok(explained) = r2(targets, predictions.as_ref()) {
            report.record("validation_r2", explained);
        }
        warn_of_unrelated_labels(examples, Some(predictions.as_ref()), report)
    }

    /// The table `head`, which has each task's intercept and then its weights.
    pub(super) fn table(&self) -> Table {
        let Affine { weights, intercepts } = &self.map;
        let (tasks, k) = weights.shape();
        let headings = [vec!["intercept".to_owned()], Table::components(k)].concat();
        let entry = |i: usize, j: usize| if j == 0 { intercepts[i] } else { weights[(i, j - 1)] };
        Table::from_matrix("head", TableRows::Tasks, headings, Mat::from_fn(tasks, k + 1, entry))
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
