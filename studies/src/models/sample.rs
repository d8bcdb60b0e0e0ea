//! One simulated data set, with the truth that fits are scored against.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use latentkit_estimators::Estimate;
use latentkit_estimators::faer::{Mat, MatRef};

/// One data set and its truth. Estimators are given the values, weights, targets and offsets only.
#[derive(Clone, Debug)]
pub struct Sample {
    values: Mat<f64>,
    pub(crate) weights: Option<Mat<f64>>,
    pub(crate) targets: Option<Mat<f64>>,
    pub(crate) basis: Option<Mat<f64>>,
    pub(crate) latents: Option<Mat<f64>>,
    held_out: Option<Box<Sample>>,
    independent: Option<Box<Sample>>,
    image_width: Option<usize>,
    stated_rank: Option<usize>,
    pub(crate) offsets: Option<Vec<f64>>,
    pub(crate) loadings: Option<Mat<f64>>,
    /// The d × k matrix that multiplies the latents in the signal, if that is not the loadings.
    pub(crate) slopes: Option<Mat<f64>>,
    parameters: Vec<Estimate>,
    own_truth: Option<Arc<AssertUnwindSafe<Box<dyn Any + Send + Sync>>>>,
}

impl Sample {
    /// A sample of these n × d observations, without any truth. NaN is a missing cell.
    pub fn new(values: Mat<f64>) -> Self {
        Self {
            values,
            weights: None,
            targets: None,
            basis: None,
            latents: None,
            held_out: None,
            independent: None,
            image_width: None,
            stated_rank: None,
            offsets: None,
            loadings: None,
            slopes: None,
            parameters: Vec::new(),
            own_truth: None,
        }
    }

    /// The same truth with other `values`, for a sample that has nothing else for each row.
    pub(crate) fn with_values(self, values: Mat<f64>) -> Self {
        Self { values, ..self }
    }

    /// Adds n × d cell weights.
    #[must_use]
    pub fn with_weights(self, weights: Mat<f64>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Adds the targets of supervised estimators: n rows, with a column for each prediction task.
    #[must_use]
    pub fn with_targets(self, targets: Mat<f64>) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// Adds a d × k basis of the true subspace, for `subspace_error`.
    #[must_use]
    pub fn with_basis(self, basis: Mat<f64>) -> Self {
        Self { basis: Some(basis), ..self }
    }

    /// Adds the n × k true latents.
    #[must_use]
    pub fn with_latents(self, latents: Mat<f64>) -> Self {
        Self { latents: Some(latents), ..self }
    }

    /// Adds fresh rows with their latents and targets, for `mcc`, `latent_r2`, `r2` and `accuracy`.
    #[must_use]
    pub fn with_held_out(self, held_out: Sample) -> Self {
        Self { held_out: Some(Box::new(held_out)), ..self }
    }

    /// Adds fresh rows whose latents have the same margins but are independent, for `mcc_independent`.
    #[must_use]
    pub fn with_independent(self, rows: Sample) -> Self {
        Self { independent: Some(Box::new(rows)), ..self }
    }

    /// Says that each row is an image of this many pixels across, given line by line from the top.
    #[must_use]
    pub fn with_image_width(self, width: usize) -> Self {
        Self { image_width: Some(width), ..self }
    }

    /// States the rank to ask of the estimators, for a sample that has no matrix to show it.
    #[must_use]
    pub fn with_rank(self, rank: usize) -> Self {
        Self { stated_rank: Some(rank), ..self }
    }

    /// Adds an offset for each row, for the estimators that take them.
    #[must_use]
    pub fn with_offsets(self, offsets: Vec<f64>) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// Adds the d × k true loadings of latents of variance 1. They are the estimands `loadings[j,a]`.
    #[must_use]
    pub fn with_loadings(self, loadings: Mat<f64>) -> Self {
        Self { loadings: Some(loadings), ..self }
    }

    /// Adds true values by name, for estimates of the same names to be compared with.
    #[must_use]
    pub fn with_parameters(mut self, parameters: impl IntoIterator<Item = Estimate>) -> Self {
        self.parameters.extend(parameters);
        self
    }

    /// Adds a truth of any type, for a metric of your own.
    #[must_use]
    pub fn with_own_truth(self, truth: impl Any + Send + Sync) -> Self {
        Self { own_truth: Some(Arc::new(AssertUnwindSafe(Box::new(truth)))), ..self }
    }

    /// The truth that [`with_own_truth`](Self::with_own_truth) added, if it has this type.
    pub fn own_truth<T: Any>(&self) -> Option<&T> {
        self.own_truth.as_ref()?.0.downcast_ref()
    }

    /// The rows' offsets.
    pub fn offsets(&self) -> Option<&[f64]> {
        self.offsets.as_deref()
    }

    /// The d × k true loadings.
    pub fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.loadings.as_ref().map(Mat::as_ref)
    }

    /// The d × k matrix V of the signal b + Vu, whose u are the true latents.
    pub(crate) fn signal_slopes(&self) -> Option<MatRef<'_, f64>> {
        self.slopes.as_ref().map(Mat::as_ref).or(self.loadings())
    }

    /// The d intercepts b of that signal, if all are known. Those of ordinal columns are their first
    /// thresholds.
    pub(crate) fn signal_intercepts(&self) -> Option<Vec<f64>> {
        let mut intercepts = vec![None; self.values.ncols()];
        for parameter in &self.parameters {
            if ["intercepts", "d1"].contains(&parameter.name.as_str())
                && let Some(intercept) = parameter.variable.and_then(|j| intercepts.get_mut(j))
            {
                *intercept = Some(parameter.value);
            }
        }
        intercepts.into_iter().collect()
    }

    /// The named true values, apart from the loadings.
    pub fn parameters(&self) -> &[Estimate] {
        &self.parameters
    }

    /// The number of true latents: the columns of the basis, the loadings or the latents, or else
    /// the rank of the held-out rows. Without any of them it is the stated rank, if there is one.
    pub fn rank(&self) -> Option<usize> {
        self.basis()
            .or(self.loadings())
            .or(self.latents())
            .map(|truth| truth.ncols())
            .or_else(|| self.held_out()?.rank())
            .or(self.stated_rank)
    }

    /// The n × d observations.
    pub fn values(&self) -> MatRef<'_, f64> {
        self.values.as_ref()
    }

    /// The n × d cell weights.
    pub fn weights(&self) -> Option<MatRef<'_, f64>> {
        self.weights.as_ref().map(Mat::as_ref)
    }

    /// The targets of supervised estimators: n rows, with a column for each prediction task.
    pub fn targets(&self) -> Option<MatRef<'_, f64>> {
        self.targets.as_ref().map(Mat::as_ref)
    }

    /// A d × k basis of the true subspace.
    pub fn basis(&self) -> Option<MatRef<'_, f64>> {
        self.basis.as_ref().map(Mat::as_ref)
    }

    /// The n × k true latents.
    pub fn latents(&self) -> Option<MatRef<'_, f64>> {
        self.latents.as_ref().map(Mat::as_ref)
    }

    /// The rows that no estimator is given.
    pub fn held_out(&self) -> Option<&Sample> {
        self.held_out.as_deref()
    }

    /// Further held-out rows, whose latents are independent.
    pub fn independent(&self) -> Option<&Sample> {
        self.independent.as_deref()
    }

    /// The pixels across, if each row is an image.
    pub fn image_width(&self) -> Option<usize> {
        self.image_width
    }
}
