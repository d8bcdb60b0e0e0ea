//! What the low-rank estimators do about missing cells: a ridge that fades, and fills by posterior means.

use faer::Mat;

use super::dense;
use super::factorisation::{Factorisation, Shrinkage};
use super::posterior::{
    self, CellDistribution, LearnedPosterior, ModelStructure, ObservedCells, Posterior,
};
use super::shared::StartPlan;
use super::shared::ridge::{self, RidgeChoice};
use crate::core::{
    Absent, Auto, Context, Data, Error, Fit, Guess, Result, Ridge, Sparse, WarningKind,
};
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::numerics::order::quantile;
use crate::words::significant;

/// How an estimator's loss relates to the negative log-likelihood.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LossKind {
    Squared,
    Absolute,
    LogLikelihood,
}

impl LossKind {
    fn likelihood(self) -> CellDistribution {
        if self == Self::Squared { CellDistribution::Normal } else { CellDistribution::Student }
    }

    /// The fading ridge, over √d times the typical slope of the loss.
    ///
    /// The subspace error is flat from half to twice these values.
    fn fading_ridge(self) -> f64 {
        match self {
            Self::Squared => 0.35,
            Self::Absolute => 0.7,
            Self::LogLikelihood => 0.4,
        }
    }

    /// The loss that equals one unit of log-likelihood, under noise of this scale.
    fn unit(self, noise: f64) -> f64 {
        match self {
            Self::Squared => 2.0 * noise * noise,
            Self::Absolute => noise,
            Self::LogLikelihood => 1.0,
        }
    }
}

/// Beyond about so many cells in a column the ridge falls as 1/√n. A constant one would fade too, but through the rows
/// with few cells it biases the subspace as the fourth root of 1/n, and at 300,000 rows that added 60% to the error.
const AMPLE_CELLS: f64 = 1000.0;

/// The fading ridge is at most this share of the ridge that would remove a component of pure noise, which binds in wide tables.
const LARGEST_SHARE: f64 = 0.5;

/// A mixture's noise starts wide, and the ridge that suits very narrow noise would remove every component before
/// it narrows. So that ridge takes the noise to be at least this share of the signal.
const LEAST_NOISE_SHARE: f64 = 0.4;

/// A table is like ratings if it has so many columns and at most this share of its cells.
const RATED_COLUMNS: usize = 20;
const RATED_SHARE: f64 = 0.5;

/// Row intercepts must raise the log evidence by this much, a Bayes factor of about 150.
const DECISIVE_EVIDENCE: f64 = 5.0;

/// The settings that bear on regularisation.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub loss: LossKind,
    pub intercept: bool,
    pub ridge: Ridge,
    pub posterior: Auto<bool>,
    pub row_intercepts: Auto<bool>,
}

/// Those settings, resolved on a table.
pub(super) struct Regularisation {
    request: Request,
    /// The requested ridge, with a number in place of `fading`.
    pub ridge: Ridge,
    pub row_intercepts: bool,
    /// The ridge on the intercepts that their learned variances call for.
    pub intercept_ridge: Option<f64>,
    /// The model that fills cells, if it is wanted.
    pub posterior: Option<Posterior>,
    pub guesses: Vec<Guess>,
}

/// The settings of `logistic` or `poisson` that bear on their fitted values.
#[derive(Clone, Copy)]
pub(super) struct FillSettings {
    pub wanted: Auto<bool>,
    pub ridge: Ridge,
    pub intercept: bool,
}

/// Whether `data` has cells that are missing or have weight 0.
///
/// Those of a large table of mostly zeros do not count, since the posterior would have to list every zero.
pub(super) fn has_missing_cells(data: &Data<'_>) -> bool {
    let has_zero_weight = |weights: faer::MatRef<'_, f64>| {
        weights.col_iter().any(|column| column.iter().any(|&weight| weight == 0.0))
    };
    (data.missing_cells() > 0 || data.weights().is_some_and(has_zero_weight))
        && !is_mostly_zeros(data)
}

fn is_mostly_zeros(data: &Data<'_>) -> bool {
    Sparse::is_large(data.shape()) && data.thin() == Some(Absent::Zero)
}

fn is_like_ratings(cells: &ObservedCells<'_>) -> bool {
    let (n, d) = cells.shape();
    d >= RATED_COLUMNS && cells.len() as f64 <= RATED_SHARE * n as f64 * d as f64
}

fn posterior_guess() -> Guess {
    Guess::new("posterior", true, "cells are missing, so fitted values are posterior means")
}

/// Makes posterior means the fitted values of a `model` in this `family`, if that is `wanted`.
///
/// Left open, it is wanted under the usual `ridge` where cells are missing, unless the table is too large to list every mean.
pub(super) fn fill_by_posterior(
    model: &mut Factorisation,
    family: Family,
    settings: FillSettings,
    data: &Data<'_>,
    context: &Context,
) -> Result<()> {
    let FillSettings { wanted, ridge, intercept } = settings;
    let is_large = Sparse::is_large(data.shape()) && data.thin().is_some();
    if !wanted.0.unwrap_or(ridge == Ridge::Auto && !is_large && has_missing_cells(data)) {
        return Ok(());
    }
    if is_large {
        data.permit_dense("the posterior means", 10.0, context)?;
    }
    let cells = ObservedCells::new(data).with_offsets(model.offset.estimate(data)?);
    let structure = ModelStructure {
        rank: model.basis.ncols(),
        likelihood: CellDistribution::Column(family),
        intercept,
        pools_intercepts: false,
        row_intercepts: false,
    };
    let posterior = posterior::learn(&cells, structure, context)?.posterior;
    model.shrinkage = Some(Shrinkage { posterior, score_ridge: None, covers_complete_rows: true });
    if wanted.0.is_none() {
        model.report.guesses.push(posterior_guess());
    }
    Ok(())
}

/// `value` to as many digits as a summary shows, so that the line there reproduces the fit.
fn as_shown(value: f64) -> f64 {
    significant(value, 6).parse().unwrap_or(value)
}

impl Request {
    /// The request of an estimator without row intercepts.
    pub fn new(loss: LossKind, intercept: bool, ridge: Ridge, posterior: Auto<bool>) -> Self {
        Self { loss, intercept, ridge, posterior, row_intercepts: false.into() }
    }

    /// The choices that do not depend on the rank, for the folds of a cross-validation.
    ///
    /// The ridge follows the noise that each rank leaves, so each fold finds its own.
    pub fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        let is_open = self.ridge == Ridge::Fading && self.row_intercepts.0.is_none();
        match is_open && has_missing_cells(data) && !is_like_ratings(&ObservedCells::new(data)) {
            true => vec![Guess::new("row_intercepts", false, "the table is not like ratings")],
            false => Vec::new(),
        }
    }

    pub fn resolve(
        self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Regularisation> {
        let fades = self.ridge == Ridge::Fading && has_missing_cells(data);
        let fills = self.posterior.0.unwrap_or(fades);
        let mut resolved = Regularisation {
            request: self,
            ridge: if self.ridge == Ridge::Fading { Ridge::Fixed(0.0) } else { self.ridge },
            row_intercepts: self.row_intercepts.0.unwrap_or(false),
            intercept_ridge: None,
            posterior: None,
            guesses: Vec::new(),
        };
        if !fades && !fills {
            return Ok(resolved);
        }
        if data.thin() == Some(Absent::Zero) {
            data.permit_dense("the posterior means", 8.0, context)?;
        }
        let cells = ObservedCells::new(data);
        if cells.len() == 0 {
            // The fit itself refuses such a table, and says why.
            return Ok(resolved);
        }
        let mut learned = posterior::learn(&cells, self.structure(&cells, rank), context)?;
        if fades && self.row_intercepts.0.is_none() && self.intercept && is_like_ratings(&cells) {
            let structure = ModelStructure { row_intercepts: true, ..self.structure(&cells, rank) };
            let rival = posterior::learn(&cells, structure, context)?;
            if shows_row_intercepts(&rival, &learned, &cells, rank) {
                let reason = "most cells are missing, and the rows differ in their general level";
                resolved.guesses.push(Guess::new("row_intercepts", true, reason));
                resolved.row_intercepts = true;
                learned = rival;
            }
        }
        if fades {
            let size = (self.loss.fading_ridge() * (data.columns() as f64).sqrt())
                .min(LARGEST_SHARE * cells.noise_spectral_norm());
            let column_cells = cells.len() as f64 / data.columns() as f64;
            let fading = (AMPLE_CELLS / (AMPLE_CELLS + column_cells)).sqrt();
            let ridge = as_shown(fading * size * self.slope(&learned.posterior));
            let reason = "cells are missing, from the size of the noise";
            resolved.guesses.push(Guess::new("ridge", ridge, reason));
            resolved.ridge = Ridge::Fixed(ridge);
            resolved.intercept_ridge =
                resolved.row_intercepts.then(|| intercept_ridge(&learned, &cells));
        }
        if fills && self.posterior.0.is_none() {
            resolved.guesses.push(posterior_guess());
        }
        resolved.posterior = fills.then_some(learned.posterior);
        Ok(resolved)
    }

    fn structure(&self, cells: &ObservedCells<'_>, rank: usize) -> ModelStructure {
        ModelStructure {
            rank,
            likelihood: self.loss.likelihood(),
            intercept: self.intercept,
            pools_intercepts: is_like_ratings(cells),
            row_intercepts: self.row_intercepts.0 == Some(true),
        }
    }

    /// The typical size of the slope of a cell's weighted loss.
    fn slope(&self, posterior: &Posterior) -> f64 {
        let mut noise = posterior.typical_noise();
        if self.loss == LossKind::LogLikelihood {
            noise = noise.max(LEAST_NOISE_SHARE * posterior.typical_signal());
        }
        posterior.weight_unit * self.loss.unit(noise) / noise
    }
}

/// Row intercepts that free a component for other use save about the whole cost of its loadings. This share of it tells them from redundant ones.
const SHARE_OF_SAVING: f64 = 0.25;

/// From so many columns on, equal loadings in all of them are taken for the rows' level and never for a component.
const MANY_COLUMNS: usize = 200;

/// Whether the model `with` row intercepts is clearly the better, and they are not merely one of the `rank` components.
fn shows_row_intercepts(
    with: &LearnedPosterior,
    without: &LearnedPosterior,
    cells: &ObservedCells<'_>,
    rank: usize,
) -> bool {
    let gain = with.elbo - without.elbo;
    let d = cells.shape().1;
    if d >= MANY_COLUMNS {
        return gain > DECISIVE_EVIDENCE;
    }
    // Beside a component with equal loadings they are redundant, and save none of the evidence that its d loadings cost.
    let strength = with.posterior.row_intercept_variance / with.posterior.typical_noise().powi(2);
    let saving = 0.5 * d as f64 * (strength * cells.len() as f64 / d as f64).ln_1p();
    with.supported_rank == rank && gain > DECISIVE_EVIDENCE + SHARE_OF_SAVING * saving
}

/// The ridge that stands for the row intercepts' prior.
///
/// The columns' intercepts share it, so it is kept from moving them by more than their standard errors.
fn intercept_ridge(learned: &LearnedPosterior, cells: &ObservedCells<'_>) -> f64 {
    let posterior = &learned.posterior;
    let noise = posterior.typical_noise();
    let column_cells = cells.len() as f64 / cells.shape().1 as f64;
    let of_rows = noise * noise / posterior.row_intercept_variance;
    let of_columns = noise * column_cells.sqrt() / learned.intercept_deviation;
    as_shown(2.0 * posterior.weight_unit * of_rows.min(of_columns).min(cells.len() as f64))
}

impl Regularisation {
    /// The `plan` of starts. If the starts and the ridge are both left open, it may be extended.
    pub fn extending(&self, plan: StartPlan) -> StartPlan {
        StartPlan { may_extend: plan.screens_starts && self.request.ridge == Ridge::Fading, ..plan }
    }

    /// The posterior of `data`, which is learned now if it was not wanted before.
    fn posterior_of(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Posterior> {
        if let Some(posterior) = &self.posterior {
            return Ok(posterior.clone());
        }
        let cells = ObservedCells::new(data);
        if cells.len() == 0 {
            return Err(Error::data("every observed cell has weight 0"));
        }
        Ok(posterior::learn(&cells, self.request.structure(&cells, rank), context)?.posterior)
    }

    /// The scale of the noise in a typical cell of `data`.
    pub fn noise_scale(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<f64> {
        Ok(self.posterior_of(data, rank, context)?.typical_noise())
    }

    /// The ridge for a robust loss, whose slopes follow the size of the noise and not that of the data.
    ///
    /// `fit` fits some of the cells at a given ridge.
    pub fn choose_ridge<F: Fit>(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
        fit: impl Fn(&Data<'_>, f64) -> Result<F>,
    ) -> Result<RidgeChoice> {
        let automatic = || {
            let slope = self.request.slope(&self.posterior_of(data, rank, context)?);
            let n = data.rows() as f64;
            let d = data.columns() as f64;
            let observed_share = 1.0 - data.missing_cells() as f64 / (n * d);
            Ok(ridge::automatic(n, d, slope * slope * observed_share))
        };
        dense::choose_ridge(self.ridge, data, automatic, context, fit)
    }

    /// Completes the `model` that was fitted to `data` under these settings.
    pub fn apply(self, model: &mut Factorisation, data: &Data<'_>) -> Result<()> {
        let Request { loss, ridge, posterior: wanted, .. } = self.request;
        if ridge != Ridge::Fixed(model.ridge) && model.ridge > 0.0 {
            model.report.record("ridge", model.ridge);
        }
        model.report.guesses.extend(self.guesses);
        if let Some(posterior) = self.posterior {
            // The objective's own fills are never shown, so it does not matter how far out they lie.
            model.report.warnings.retain(|warning| warning.kind() != WarningKind::OutlyingCells);
            put_on_principal_axes(model, &posterior)?;
            let score_ridge = Some(loss.unit(posterior.typical_noise()));
            model.shrinkage =
                Some(Shrinkage { posterior, score_ridge, covers_complete_rows: true });
        } else if ridge == Ridge::Fading && wanted.0.is_none() && !is_mostly_zeros(data) {
            model.shrinkage = for_incomplete_rows(model, data, loss);
        }
        Ok(())
    }
}

/// Scales the loadings as a fit without a ridge has them: principal axes times standard deviations.
fn put_on_principal_axes(model: &mut Factorisation, posterior: &Posterior) -> Result<()> {
    let eigen = linalg::symmetric_eigen(posterior.total_covariance(model.basis.as_ref()).as_ref())?;
    model.basis = linalg::product(model.basis.as_ref(), eigen.vectors.as_ref());
    linalg::fix_signs(&mut model.basis);
    let deviations: Vec<f64> = eigen.values.iter().map(|value| value.max(0.0).sqrt()).collect();
    model.loadings = linalg::scale_columns(model.basis.as_ref(), &deviations);
    Ok(())
}

/// Noise below this share of the data's scale is rounding, and would make a row's equations singular.
const LEAST_NOISE: f64 = 1e-5;

/// The scale of the noise is taken from about so many cells, in rows that are evenly spaced.
const RESIDUAL_CELLS: usize = 100_000;

/// The median absolute value of Student's t with 4 degrees of freedom.
const MEDIAN_OF_T: f64 = 0.7407;

/// The scale of the noise in complete `data`, from the residuals of its projection on the `model`'s axes.
fn residual_scale(model: &Factorisation, data: &Data<'_>, likelihood: CellDistribution) -> f64 {
    let (d, rank) = model.basis.shape();
    let step = (data.rows() * d).div_ceil(RESIDUAL_CELLS);
    let centred = |i: usize, j: usize| data.cell(i * step, j) - model.intercepts[j];
    let mut residuals = Mat::from_fn(data.rows().div_ceil(step), d, centred);
    let coordinates = linalg::product(residuals.as_ref(), model.basis.as_ref());
    linalg::multiply_add(residuals.as_mut(), -1.0, coordinates.as_ref(), model.basis.transpose());
    let mut sizes: Vec<f64> =
        residuals.col_iter().flat_map(|column| column.iter()).map(|r| r.abs()).collect();
    let scale = match likelihood {
        CellDistribution::Normal => residuals.norm_l2() / (sizes.len() as f64).sqrt(),
        _ => quantile(&mut sizes, 0.5) / MEDIAN_OF_T,
    };
    scale * (d as f64 / (d - rank) as f64).sqrt()
}

/// Probabilistic PCA with the axes of a `model` of complete data, for new rows that are not complete.
fn for_incomplete_rows(
    model: &Factorisation,
    data: &Data<'_>,
    loss: LossKind,
) -> Option<Shrinkage> {
    let (d, rank) = model.basis.shape();
    if rank == d || model.row_intercepts.is_some() {
        return None;
    }
    let noise = residual_scale(model, data, loss.likelihood()).max(LEAST_NOISE * model.scale());
    let signal =
        |axis: faer::ColRef<'_, f64>| (axis.squared_norm_l2() - noise * noise).max(0.0).sqrt();
    let lengths: Vec<f64> = model.loadings.col_iter().map(signal).collect();
    let mean_weight = |weights: faer::MatRef<'_, f64>| weights.sum() / (data.rows() * d) as f64;
    let posterior = Posterior {
        likelihood: loss.likelihood(),
        intercepts: model.intercepts.clone(),
        loadings: linalg::scale_columns(model.basis.as_ref(), &lengths),
        loading_variances: Mat::new(),
        noise_variances: vec![noise * noise; d],
        row_intercept_variance: 0.0,
        weight_unit: data.weights().map_or(1.0, mean_weight),
    };
    Some(Shrinkage { posterior, score_ridge: Some(loss.unit(noise)), covers_complete_rows: false })
}
