//! How the estimators with additive noise are regularised where cells are missing.
//!
//! A variational posterior estimates the size of the noise. From it come a ridge that fades as rows are
//! added, the decision on row intercepts, and the imputations.
//!
//! The fading ridge is [`Ridge::Fading`]. A guess is a value that was chosen for an automatic setting,
//! which the report lists with its reason. The slope of a loss is its derivative in the fitted value.

use super::dense;
use super::factorisation::{Factorisation, Shrinkage};
use super::imputation::{
    has_missing_cells, is_mostly_zeros, posterior_guess, probabilistic_pca, residual_scale,
    rotate_to_principal_axes,
};
use super::posterior::{
    self, CellDistribution, LearnedPosterior, ModelStructure, ObservedCells, Posterior,
};
use super::shared::StartPlan;
use super::shared::ridge::{self, RidgeChoice};
use crate::core::{Absent, Auto, Context, Data, Error, Fit, Guess, Result, Ridge, WarningKind};
use crate::words::significant;

/// How an estimator's loss relates to the negative log-likelihood.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LossKind {
    Squared,
    Absolute,
    LogLikelihood,
}

impl LossKind {
    /// Returns the distribution that stands for this loss when a posterior is learned.
    fn likelihood(self) -> CellDistribution {
        if self == Self::Squared { CellDistribution::Normal } else { CellDistribution::Student }
    }

    /// Returns the constant c of [`RegularisationSettings::fading_ridge`]. The subspace error is flat
    /// from half to twice these values.
    fn fading_ridge_factor(self) -> f64 {
        match self {
            Self::Squared => 0.35,
            Self::Absolute => 0.7,
            Self::LogLikelihood => 0.4,
        }
    }

    /// Returns the factor that converts a negative log-likelihood to this loss, under noise of scale
    /// σ = `noise`: 2σ² for the squared error, σ for the absolute error, and otherwise 1.
    fn loss_per_nat(self, noise: f64) -> f64 {
        match self {
            Self::Squared => 2.0 * noise * noise,
            Self::Absolute => noise,
            Self::LogLikelihood => 1.0,
        }
    }
}

/// Beyond about this many cells in a column the ridge falls as 1/√n. A constant one would fade too, but through
/// the rows with few cells it biases the subspace as the fourth root of 1/n, and at 300,000 rows that added
/// 60% to the error.
const FADING_ONSET_CELLS: f64 = 1000.0;

/// The fading ridge is at most this fraction of the ridge that would remove a component of pure noise. This
/// binds in wide tables.
const MAX_FRACTION_OF_NOISE_EDGE: f64 = 0.5;

/// A mixture's noise starts wide, and the ridge that suits very narrow noise would remove every component
/// before it narrows. So that ridge takes the noise to be at least this fraction of the signal.
const MIN_NOISE_TO_SIGNAL: f64 = 0.4;

/// A table is like ratings if it has at least this many columns, and at most `RATINGS_MAX_DENSITY` of its
/// cells are observed.
const RATINGS_MIN_COLUMNS: usize = 20;
const RATINGS_MAX_DENSITY: f64 = 0.5;

/// Row intercepts must raise the log evidence by this much, a Bayes factor of about 150.
const DECISIVE_LOG_BAYES_FACTOR: f64 = 5.0;

/// The settings that bear on regularisation.
#[derive(Clone, Copy)]
pub(super) struct RegularisationSettings {
    pub loss: LossKind,
    pub intercept: bool,
    pub ridge: Ridge,
    pub posterior: Auto<bool>,
    pub row_intercepts: Auto<bool>,
}

/// The regularisation settings, resolved for one table.
pub(super) struct Regularisation {
    settings: RegularisationSettings,
    /// The requested ridge, with a number in place of `fading`.
    pub ridge: Ridge,
    pub row_intercepts: bool,
    /// The ridge on the intercepts that their learned variances call for.
    pub intercept_ridge: Option<f64>,
    /// The posterior that imputes cells, if it is wanted.
    pub posterior: Option<Posterior>,
    pub guesses: Vec<Guess>,
}

/// Whether the table has at least [`RATINGS_MIN_COLUMNS`] columns and at most [`RATINGS_MAX_DENSITY`] of
/// its cells observed, as a table of ratings does.
fn is_like_ratings(cells: &ObservedCells<'_>) -> bool {
    let (n, d) = cells.shape();
    d >= RATINGS_MIN_COLUMNS && cells.len() as f64 <= RATINGS_MAX_DENSITY * n as f64 * d as f64
}

/// Rounds `value` to as many digits as a summary shows, so that the settings printed there reproduce the fit.
fn round_as_shown(value: f64) -> f64 {
    significant(value, 6).parse().unwrap_or(value)
}

impl RegularisationSettings {
    /// Gathers the settings of an estimator without row intercepts. `intercept` says whether each
    /// column has one.
    pub fn new(loss: LossKind, intercept: bool, ridge: Ridge, posterior: Auto<bool>) -> Self {
        Self { loss, intercept, ridge, posterior, row_intercepts: false.into() }
    }

    /// Lists the guesses that do not depend on the rank, which the folds of a cross-validation hold
    /// fixed. The only one is `row_intercepts=false`, under a fading ridge on an incomplete table that
    /// is not like ratings.
    ///
    /// The ridge follows the noise that each rank leaves, so each fold finds its own.
    pub fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        let may_guess = self.ridge == Ridge::Fading && self.row_intercepts.0.is_none();
        if may_guess && has_missing_cells(data) && !is_like_ratings(&ObservedCells::new(data)) {
            vec![Guess::new(
                "row_intercepts",
                false,
                "the table is not a wide, mostly missing one such as a table of ratings",
            )]
        } else {
            Vec::new()
        }
    }

    /// Resolves `ridge=fading`, `posterior=auto` and `row_intercepts=auto` for a fit of `data` at
    /// `rank`.
    ///
    /// If the ridge is `fading` and cells are missing, it learns a variational posterior, takes the
    /// ridge from its noise, and tests a table like ratings for row intercepts. `posterior=auto` then
    /// means true. In every other case `fading` means 0 and `auto` means false, and a posterior is
    /// learned only under `posterior=true`.
    pub fn resolve(
        self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Regularisation> {
        let fades = self.ridge == Ridge::Fading && has_missing_cells(data);
        let imputes = self.posterior.0.unwrap_or(fades);
        let mut resolved = Regularisation {
            settings: self,
            ridge: if self.ridge == Ridge::Fading { Ridge::Fixed(0.0) } else { self.ridge },
            row_intercepts: self.row_intercepts.0.unwrap_or(false),
            intercept_ridge: None,
            posterior: None,
            guesses: Vec::new(),
        };
        if !fades && !imputes {
            return Ok(resolved);
        }
        if data.sparse_fill() == Some(Absent::Zero) {
            data.require_dense_memory("the posterior means", 8.0, context)?;
        }
        let cells = ObservedCells::new(data);
        if cells.len() == 0 {
            // The fit itself refuses such a table, and says why.
            return Ok(resolved);
        }
        let mut learned = posterior::learn(&cells, self.structure(&cells, rank), context)?;
        if fades && self.row_intercepts.0.is_none() && self.intercept && is_like_ratings(&cells) {
            let structure = ModelStructure { row_intercepts: true, ..self.structure(&cells, rank) };
            let with_row_intercepts = posterior::learn(&cells, structure, context)?;
            if prefers_row_intercepts(&with_row_intercepts, &learned, &cells, rank) {
                let reason = "most cells are missing, and the rows differ in their general level";
                resolved.guesses.push(Guess::new("row_intercepts", true, reason));
                resolved.row_intercepts = true;
                learned = with_row_intercepts;
            }
        }
        if fades {
            let ridge = round_as_shown(self.fading_ridge(&cells, &learned.posterior));
            let reason = "cells are missing, so it was chosen from the estimated size of the noise";
            resolved.guesses.push(Guess::new("ridge", ridge, reason));
            resolved.ridge = Ridge::Fixed(ridge);
            resolved.intercept_ridge =
                resolved.row_intercepts.then(|| intercept_ridge(&learned, &cells));
        }
        if imputes && self.posterior.0.is_none() {
            resolved.guesses.push(posterior_guess());
        }
        resolved.posterior = imputes.then_some(learned.posterior);
        Ok(resolved)
    }

    /// Computes [`Ridge::Fading`] = s × min(c√d, e/2) × √(m₀/(m₀ + m)), which is this project's own
    /// heuristic.
    ///
    /// Here s is [`Self::typical_slope`], c is a constant of the loss, e is the spectral norm of unit
    /// noise in the observed `cells`, m is the mean number of those in a column, and m₀ is
    /// [`FADING_ONSET_CELLS`].
    fn fading_ridge(&self, cells: &ObservedCells<'_>, posterior: &Posterior) -> f64 {
        let d = cells.shape().1 as f64;
        let size = (self.loss.fading_ridge_factor() * d.sqrt())
            .min(MAX_FRACTION_OF_NOISE_EDGE * cells.noise_spectral_norm());
        let cells_per_column = cells.len() as f64 / d;
        let fading = (FADING_ONSET_CELLS / (FADING_ONSET_CELLS + cells_per_column)).sqrt();
        fading * size * self.typical_slope(posterior)
    }

    /// Describes the Bayesian model that corresponds to these settings.
    fn structure(&self, cells: &ObservedCells<'_>, rank: usize) -> ModelStructure {
        ModelStructure {
            rank,
            likelihood: self.loss.likelihood(),
            intercept: self.intercept,
            pools_intercepts: is_like_ratings(cells),
            row_intercepts: self.row_intercepts.0 == Some(true),
        }
    }

    /// Returns the typical size of the slope of a cell's weighted loss: 2wσ for the squared error, w for
    /// the absolute error and w/σ for a log-likelihood. w is the median weight and σ the scale of the
    /// noise, which in the last case is at least [`MIN_NOISE_TO_SIGNAL`] times that of the signal.
    fn typical_slope(&self, posterior: &Posterior) -> f64 {
        let mut noise = posterior.typical_noise();
        if self.loss == LossKind::LogLikelihood {
            noise = noise.max(MIN_NOISE_TO_SIGNAL * posterior.typical_signal());
        }
        posterior.weight_unit * self.loss.loss_per_nat(noise) / noise
    }
}

/// Row intercepts that free a component for other use save about the whole cost of its loadings in the ELBO.
/// They must save this fraction of it, which redundant ones do not.
const MIN_FRACTION_OF_SAVING: f64 = 0.25;

/// From this many columns on, equal loadings in all of them are taken for the rows' level and never for a component.
const MANY_COLUMNS: usize = 200;

/// Whether the model `with` row intercepts is clearly the better, and they are not merely one of the `rank` components.
///
/// By this project's own heuristic, the gain in the evidence lower bound (ELBO) must exceed
/// [`DECISIVE_LOG_BAYES_FACTOR`]. With fewer than [`MANY_COLUMNS`] columns, the data must also support
/// all `rank` components, and the threshold rises by [`MIN_FRACTION_OF_SAVING`] × (d/2) ln(1 + mτ²/σ²).
/// Here m is the mean number of cells in a column, τ² the variance of the row intercepts and σ² that of
/// the noise.
fn prefers_row_intercepts(
    with: &LearnedPosterior,
    without: &LearnedPosterior,
    cells: &ObservedCells<'_>,
    rank: usize,
) -> bool {
    let gain = with.elbo - without.elbo;
    let d = cells.shape().1;
    if d >= MANY_COLUMNS {
        return gain > DECISIVE_LOG_BAYES_FACTOR;
    }
    // Beside a component with equal loadings they are redundant, and save none of the evidence that
    // its d loadings cost.
    let strength = with.posterior.row_intercept_variance / with.posterior.typical_noise().powi(2);
    let saving = 0.5 * d as f64 * (strength * cells.len() as f64 / d as f64).ln_1p();
    with.supported_rank == rank
        && gain > DECISIVE_LOG_BAYES_FACTOR + MIN_FRACTION_OF_SAVING * saving
}

/// Computes the ridge 2wσ²/τ² that corresponds to the row intercepts' prior variance τ², where σ² is the
/// noise variance and w the median weight.
///
/// The columns' intercepts share this ridge. So that it moves them by no more than their standard
/// errors, σ²/τ² is capped at σ√m/s, for m cells in a column and intercepts of standard deviation s. It
/// is also capped at the number of cells.
fn intercept_ridge(learned: &LearnedPosterior, cells: &ObservedCells<'_>) -> f64 {
    let posterior = &learned.posterior;
    let noise = posterior.typical_noise();
    let column_cells = cells.len() as f64 / cells.shape().1 as f64;
    let from_row_prior = noise * noise / posterior.row_intercept_variance;
    let column_limit = noise * column_cells.sqrt() / learned.intercept_deviation;
    round_as_shown(
        2.0 * posterior.weight_unit * from_row_prior.min(column_limit).min(cells.len() as f64),
    )
}

impl Regularisation {
    /// Returns the `plan`, set to add starts while only one has reached the best objective if `starts`
    /// is `auto` and the ridge is `fading`.
    pub fn allow_extension(&self, plan: StartPlan) -> StartPlan {
        StartPlan {
            may_extend: plan.screens_starts && self.settings.ridge == Ridge::Fading,
            ..plan
        }
    }

    /// Returns the posterior of `data`, and learns it first if the settings did not call for one.
    fn get_or_learn_posterior(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Posterior> {
        if let Some(posterior) = &self.posterior {
            return Ok(posterior.clone());
        }
        let cells = ObservedCells::new(data);
        if cells.len() == 0 {
            return Err(Error::data("every observed cell has weight 0"));
        }
        Ok(posterior::learn(&cells, self.settings.structure(&cells, rank), context)?.posterior)
    }

    /// Estimates the scale of the noise in a typical cell of `data`.
    pub fn noise_scale(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<f64> {
        Ok(self.get_or_learn_posterior(data, rank, context)?.typical_noise())
    }

    /// Turns the ridge setting into a number for a robust loss. [`Ridge::Auto`] is s√p(√n + √d)/4, where
    /// p is the fraction of the cells that is observed, and the typical slope s of the loss comes from
    /// the posterior's noise.
    ///
    /// Under [`Ridge::HeldOut`], `fit` is called to fit the training cells at each candidate ridge.
    pub fn choose_ridge<F: Fit>(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
        fit: impl Fn(&Data<'_>, f64) -> Result<F>,
    ) -> Result<RidgeChoice> {
        let automatic = || {
            let slope =
                self.settings.typical_slope(&self.get_or_learn_posterior(data, rank, context)?);
            let n = data.rows() as f64;
            let d = data.columns() as f64;
            let observed_share = 1.0 - data.missing_cells() as f64 / (n * d);
            Ok(ridge::automatic(n, d, slope * slope * observed_share))
        };
        dense::choose_ridge(self.ridge, data, automatic, context, fit)
    }

    /// Records the ridge and the guesses in the `model` that was fitted to `data`, and attaches its shrinkage.
    ///
    /// If there is a posterior, the model stores it for imputation, its loadings are rotated to the
    /// posterior's principal axes, and its warnings of outlying cells are removed. Otherwise, at the
    /// default `ridge` and `posterior`, it gets the prior of [`shrink_incomplete_rows`], unless the
    /// table is large and mostly zeros.
    pub fn apply(self, model: &mut Factorisation, data: &Data<'_>) -> Result<()> {
        let RegularisationSettings { loss, ridge, posterior: wanted, .. } = self.settings;
        if ridge != Ridge::Fixed(model.ridge) && model.ridge > 0.0 {
            model.report.record("ridge", model.ridge);
        }
        model.report.guesses.extend(self.guesses);
        if let Some(posterior) = self.posterior {
            // The objective's own imputations are never shown, so it does not matter how far out they lie.
            model.report.warnings.retain(|warning| warning.kind() != WarningKind::OutlyingCells);
            rotate_to_principal_axes(model, &posterior)?;
            let score_ridge = Some(loss.loss_per_nat(posterior.typical_noise()));
            model.shrinkage =
                Some(Shrinkage { posterior, score_ridge, covers_complete_rows: true });
        } else if ridge == Ridge::Fading && wanted.0.is_none() && !is_mostly_zeros(data) {
            shrink_incomplete_rows(model, data, loss);
        }
        Ok(())
    }
}

/// Stores in a `model` of complete `data` the probabilistic PCA with the same axes. Its prior shrinks
/// the scores of new rows that are incomplete, which the model would otherwise overfit. It does nothing
/// at full rank or with row intercepts.
fn shrink_incomplete_rows(model: &mut Factorisation, data: &Data<'_>, loss: LossKind) {
    let (d, rank) = model.basis.shape();
    if rank < d && model.row_intercepts.is_none() {
        let noise = residual_scale(model, data, loss.likelihood());
        let posterior = probabilistic_pca(model, data, loss.likelihood(), noise);
        let score_ridge = Some(loss.loss_per_nat(noise));
        model.shrinkage = Some(Shrinkage { posterior, score_ridge, covers_complete_rows: false });
    }
}
