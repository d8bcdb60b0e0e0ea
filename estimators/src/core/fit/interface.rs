//! The result of any estimator.

use std::any::Any;

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::estimate::Estimate;
use super::fitted::Fitted;
use super::influence::{Influence, Perturbations};
use super::plots::LatentPlots;
use super::profile::{Draws, Profile};
use super::report::Report;
use super::rotation::{AxisRotation, RotationScale};
use super::table::{Table, TableRows};
use crate::core::context::Context;
use crate::core::data::Data;
use crate::core::message::{Error, Result, Warning};

/// A fitted model on d columns with rank k.
///
/// Only [`report`](Self::report) and [`transform`](Self::transform) are required.
pub trait Fit: Any + Send + Sync {
    /// Why the fit stopped, its objective and its warnings.
    fn report(&self) -> &Report;

    /// An orthonormal d × k basis of the estimated subspace. A nonlinear encoder has none.
    fn basis(&self) -> Option<MatRef<'_, f64>> {
        None
    }

    /// The d × k loadings, in the method's own scaling.
    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        None
    }

    /// The properties of this fit, such as robustness to outliers, that diagnostics, rotations and
    /// figures depend on.
    fn traits(&self) -> FitTraits {
        FitTraits::default()
    }

    /// The m × k scores of m rows. A row that cannot be scored is NaN throughout.
    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>>;

    /// The scores of [`transform`](Self::transform), on the threads of `context` and subject to its cancellation.
    ///
    /// Only a fit that scores rows in parallel has to implement it.
    fn scores(&self, rows: &Data<'_>, _context: &Context) -> Result<Mat<f64>> {
        self.transform(rows)
    }

    /// The expected values of all m × d cells of `rows`, missing ones too, given their scores.
    fn reconstruct(&self, _rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        Err(Error::unsupported("this estimator does not give fitted values"))
    }

    /// The m × d linear predictors b + Vu of `rows` at their scores, without offsets: logits, log means
    /// or noiseless values. The default is the fitted values, so only a fit with a link has to implement it.
    fn signal(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        Ok(self.reconstruct(rows, context)?.into_matrix())
    }

    /// The loss of an `observed` cell of this `column` against its `fitted` value. The default is the squared error.
    fn cell_loss(&self, _column: usize, observed: f64, fitted: f64) -> f64 {
        (observed - fitted).powi(2)
    }

    /// The m × tasks predicted labels of a supervised fit: means, or probabilities of class 1.
    fn predict(&self, _rows: &Data<'_>) -> Result<Mat<f64>> {
        Err(Error::unsupported("only a supervised fit predicts labels"))
    }

    /// The m × d expected observations at these m × k scores, with no offset and no row intercept.
    fn decode(&self, _latents: &Data<'_>) -> Result<Mat<f64>> {
        Err(Error::unsupported("this estimator does not map latents back to observations"))
    }

    /// The log-likelihood of the observed cells of `rows`, with the latents integrated out.
    fn log_likelihood(&self, _rows: &Data<'_>, _context: &Context) -> Result<f64> {
        Err(Error::unsupported("this estimator does not define a likelihood for new rows"))
    }

    /// Simulates this many new `rows` from the fitted model. `profile` describes the data that was fitted.
    fn draw(&self, _rows: usize, _profile: &Profile, _rng: &mut ChaCha8Rng) -> Result<Draws> {
        Err(Error::unsupported("this estimator has no model of the data to draw from"))
    }

    /// The diagonal of Ψ, if the fit models the covariance of `data` as loadings × loadingsᵀ + Ψ.
    fn unique_variances(&self, _data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The results other than loadings and scores, given the `data` that was fitted.
    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        Ok(Vec::new())
    }

    /// Those [`tables`](Self::tables) that depend on the axes, after a rotation. They replace the tables of the same names.
    fn rotated_tables(
        &self,
        _data: &Data<'_>,
        _rotation: &dyn AxisRotation,
        _context: &Context,
    ) -> Result<Vec<Table>> {
        Ok(Vec::new())
    }

    /// Every number that a study can compare with a true value, given the `data` that was fitted.
    ///
    /// The default has the loadings, and each table with one number for each variable.
    fn estimates(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Estimate>> {
        let mut estimates = Vec::new();
        if let Some(loadings) = self.loadings() {
            estimates.extend(Estimate::from_matrix("loadings", loadings));
        }
        for table in self.tables(data, context)? {
            // At rank 1 a table with a column for each component has one column too, but it depends on the axes.
            let is_one_per_variable = table.rows == TableRows::Variables
                && table.columns.len() == 1
                && table.columns != Table::components(1);
            if is_one_per_variable {
                let values = table.values.col(0).iter().copied();
                estimates.extend(Estimate::from_variables(&table.name, values));
            }
        }
        Ok(estimates)
    }

    /// The first-order changes in the fit when the rows of the `data` that was fitted are reweighted.
    ///
    /// It gives the fit standard errors, through a [`Jackknife`](crate::Jackknife), and a predicted error in studies.
    fn influence(
        &self,
        _data: &Data<'_>,
        _perturbations: &Perturbations,
        _context: &Context,
    ) -> Result<Influence> {
        Err(Error::unsupported("the estimator has no influence function"))
    }

    /// Named measures, such as `rmsea`, of how well the model describes the `data` that was fitted.
    fn fit_statistics(
        &self,
        _data: &Data<'_>,
        _context: &Context,
    ) -> Result<Vec<(&'static str, f64)>> {
        Ok(Vec::new())
    }

    /// Warnings about the scores of these `rows`.
    fn row_warnings(&self, _rows: &Data<'_>) -> Result<Vec<Warning>> {
        Ok(Vec::new())
    }

    /// The latent densities and item response curves for the figures of a report. The default has
    /// none.
    fn latent_plots(&self) -> LatentPlots<'_> {
        LatentPlots::default()
    }

    /// The fit as JSON that [`Estimator::load`](crate::Estimator::load) reads back exactly.
    fn save(&self) -> Result<String> {
        Err(Error::unsupported("this estimator cannot save its fits"))
    }

    /// A copy of the fit, for a caller that only borrows it and must keep it.
    fn try_clone(&self) -> Result<Box<dyn Fit>> {
        Err(Error::unsupported("this estimator cannot copy its fits"))
    }
}

impl dyn Fit {
    /// The rank that the fit [states](FitTraits::rank), or else that of its basis.
    pub fn rank(&self) -> Option<usize> {
        self.traits().rank.or(self.basis().map(|basis| basis.ncols()))
    }
}

/// The properties of a fit that diagnostics, rotations and figures depend on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FitTraits {
    /// Whether the model expects outlying cells, so that they get no warning.
    pub is_robust: bool,
    /// Whether standard errors are among the main results, so that any sign of dependent rows gets a warning.
    pub has_standard_errors: bool,
    /// Whether the scores are fixed effects, so that simulating needs their distribution from the [`Profile`].
    pub has_fixed_scores: bool,
    /// Whether the scores are independent sources, which figures plot against the row number.
    pub has_sources: bool,
    /// Whether the model identifies the axes of the loadings up to order and sign. Having sources implies it.
    pub has_identified_axes: bool,
    /// Whether the method grows more flexible with more rows, so that a large sample need not show its limit.
    pub is_sieve: bool,
    /// Whether the predictions are probabilities of classes.
    pub classifies: bool,
    /// The rank, for a fit that has no basis and whose estimator [chooses it](crate::Estimator::chooses_rank).
    pub rank: Option<usize>,
    /// The scale on which a rotation seeks simple structure.
    pub rotation_scale: RotationScale,
}

/// Writes `report` and `save`, and perhaps `basis` and `loadings`, for a [`Stored`](super::stored::Stored) fit.
///
/// Before the semicolon stands the field that holds the others, if it is not the fit itself. After it stand the
/// fields of the basis and the loadings, if there are any, as in `stored_parts!(model; basis, loadings)`.
macro_rules! stored_parts {
    ($($part:ident)?; $($basis:ident, $loadings:ident)?) => {
        fn report(&self) -> &Report {
            &self$(.$part)?.report
        }

        fn save(&self) -> Result<String> {
            self.to_json()
        }

        fn try_clone(&self) -> Result<Box<dyn Fit>> {
            Ok(Box::new(self.clone()))
        }

        stored_parts!([$($part)?] $($basis $loadings)?);
    };
    ([$($part:ident)*]) => {};
    ([$($part:ident)*] $basis:ident $loadings:ident) => {
        fn basis(&self) -> Option<MatRef<'_, f64>> {
            Some(self$(.$part)*.$basis.as_ref())
        }

        fn loadings(&self) -> Option<MatRef<'_, f64>> {
            Some(self$(.$part)*.$loadings.as_ref())
        }
    };
}

pub(crate) use stored_parts;
