//! One simulated data set, with the truth that fits are scored against.

use latentkit_estimators::Estimate;
use latentkit_estimators::faer::{Mat, MatRef};

/// One data set and its truth. Estimators are given the values, weights and targets only.
#[derive(Clone, Debug)]
pub struct Sample {
    values: Mat<f64>,
    weights: Option<Mat<f64>>,
    targets: Option<Mat<f64>>,
    basis: Option<Mat<f64>>,
    latents: Option<Mat<f64>>,
    held_out: Option<Box<Sample>>,
    offsets: Option<Vec<f64>>,
    loadings: Option<Mat<f64>>,
    parameters: Vec<Estimate>,
}

impl Sample {
    /// The n × d observations; NaN is a missing cell.
    pub fn new(values: Mat<f64>) -> Self {
        Self {
            values,
            weights: None,
            targets: None,
            basis: None,
            latents: None,
            held_out: None,
            offsets: None,
            loadings: None,
            parameters: Vec::new(),
        }
    }

    /// Adds n × d cell weights.
    #[must_use]
    pub fn with_weights(self, weights: Mat<f64>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Adds n × tasks labels.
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

    /// Adds true values by name, for estimates of the same names to be held against.
    #[must_use]
    pub fn with_parameters(mut self, parameters: impl IntoIterator<Item = Estimate>) -> Self {
        self.parameters.extend(parameters);
        self
    }

    /// The rows' offsets.
    pub fn offsets(&self) -> Option<&[f64]> {
        self.offsets.as_deref()
    }

    /// The d × k true loadings.
    pub fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.loadings.as_ref().map(Mat::as_ref)
    }

    /// The named true values, apart from the loadings.
    pub fn parameters(&self) -> &[Estimate] {
        &self.parameters
    }

    /// The number of true latents, if any part of the truth shows it.
    pub fn rank(&self) -> Option<usize> {
        self.basis()
            .or(self.loadings())
            .or(self.latents())
            .map(|truth| truth.ncols())
            .or_else(|| self.held_out()?.rank())
    }

    /// The n × d observations.
    pub fn values(&self) -> MatRef<'_, f64> {
        self.values.as_ref()
    }

    /// The n × d cell weights.
    pub fn weights(&self) -> Option<MatRef<'_, f64>> {
        self.weights.as_ref().map(Mat::as_ref)
    }

    /// The n × tasks labels.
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
}
