//! The fit of `wlra`, `laplace`, `logistic` and `poisson`, whose noise has no parameters to learn.
//!
//! X = intercepts + scores × loadingsᵀ is the low-rank matrix. Its entries are the means of the cells
//! under additive noise, and their natural parameters under an exponential family.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};
use serde::{Deserialize, Serialize};

use super::absolute_loss::SmoothedAbsolute;
use super::dense::SquaredError;
use super::factorisation::Factorisation;
use super::imputation::{ImputationSettings, impute_by_posterior};
use super::influence::JointOptimum;
use super::posterior::CellDistribution;
use super::scoring::SolvedRows;
use super::shared::ridge::RidgePath;
use crate::core::{
    Context, Data, Draws, Error, Fit, FitTraits, Fitted, Guess, Influence, Perturbations, Profile,
    Report, Result, Stored, Table, TableRows, stored_parts,
};
use crate::influence::operations::reciprocals;
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::subspace::predictors;

/// The distribution of a cell given its entry of X, which determines the loss.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum NoiseModel {
    Gaussian,
    Laplace,
    #[serde(untagged)]
    Column(Family),
}

impl NoiseModel {
    /// Returns the mean of a cell whose entry of X is `x`.
    fn mean(self, x: f64) -> f64 {
        if let Self::Column(family) = self { family.mean(x) } else { x }
    }

    /// Draws a cell whose entry of X is `x`. Additive noise has this standard `deviation`.
    fn draw(self, x: f64, deviation: f64, rng: &mut ChaCha8Rng) -> f64 {
        match self {
            Self::Gaussian => x + deviation * rng.sample::<f64, _>(StandardNormal),
            Self::Laplace => {
                let unit_laplace = rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1);
                x + deviation * unit_laplace / 2.0_f64.sqrt()
            }
            Self::Column(family) => family.draw(x, rng),
        }
    }
}

/// A fitted [`Wlra`](crate::Wlra), `Laplace`, `Logistic` or `Poisson`: X = intercepts + scores × loadingsᵀ.
///
/// Without a ridge the scores have unit variance, and the loadings are principal axes times standard
/// deviations. With one, they are the U and V of the objective, which then have equal Gram matrices.
/// New rows are scored under the same loss and ridge, with their own weights if they have any.
///
/// Where fitted values are posterior means, the loadings are scaled as without a ridge, and the scores are
/// shrunk by a standard normal prior.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LowRankFit {
    family: NoiseModel,
    model: Factorisation,
    #[serde(default)]
    ridge_path: RidgePath,
}

impl LowRankFit {
    /// Pairs a fitted `model` with the distribution of its cells.
    pub(super) fn new(family: NoiseModel, model: Factorisation) -> Self {
        Self { family, model, ridge_path: Vec::new() }
    }

    /// Keeps the held-out loss of each ridge that was tried, for the table `ridge_path`.
    pub(super) fn with_ridge_path(self, ridge_path: RidgePath) -> Self {
        Self { ridge_path, ..self }
    }

    /// Puts these `guesses` first in the report.
    pub(super) fn with_guesses(mut self, guesses: Vec<Guess>) -> Self {
        self.model.report.guesses.splice(0..0, guesses);
        self
    }

    /// For a Bernoulli or Poisson fit, learns a variational posterior from `data` if the `settings` call
    /// for one, so that the fitted values become posterior means. A fit with additive noise is returned
    /// unchanged.
    pub(super) fn with_imputation(
        mut self,
        settings: ImputationSettings,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Self> {
        if let NoiseModel::Column(family) = self.family {
            impute_by_posterior(&mut self.model, family, settings, data, context)?;
        }
        Ok(self)
    }

    /// The d intercepts, or zeros if the fit has none.
    pub fn intercepts(&self) -> &[f64] {
        &self.model.intercepts
    }

    /// The ridge of the objective, however it was chosen.
    pub fn ridge(&self) -> f64 {
        self.model.ridge
    }

    /// Returns the m × d matrix X of `rows`: logits, log means with their offsets, or the fitted values themselves.
    pub fn natural_parameters(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match self.family {
            NoiseModel::Column(_) => {
                Ok(self.model.fitted_matrix(&self.solve(rows, &Context::default())?, |x| x))
            }
            _ => Ok(self.reconstruct(rows, &Context::default())?.into_matrix()),
        }
    }

    pub(super) fn model(&self) -> &Factorisation {
        &self.model
    }

    /// Returns the cell distribution of the Bayesian model that corresponds to this fit. Laplace noise
    /// is replaced by Student's t.
    pub(super) fn likelihood(&self) -> CellDistribution {
        match self.family {
            NoiseModel::Gaussian => CellDistribution::Normal,
            NoiseModel::Laplace => CellDistribution::Student,
            NoiseModel::Column(family) => CellDistribution::Column(family),
        }
    }

    /// Finds the scores of `rows` under the fit's own loss.
    fn solve(&self, rows: &Data<'_>, context: &Context) -> Result<SolvedRows> {
        let model = &self.model;
        model.solve_with_shrinkage(rows, |penalty| match self.family {
            NoiseModel::Gaussian
                if model.row_intercepts.is_some() || rows.sparse_fill().is_some() =>
            {
                model.solve_by_regression(penalty, rows, context)
            }
            NoiseModel::Gaussian => model.solve(None, &SquaredError, penalty, rows, context),
            NoiseModel::Laplace => {
                model.solve(None, &SmoothedAbsolute::NEARLY_EXACT, penalty, rows, context)
            }
            NoiseModel::Column(family) => {
                model.solve(Some(family), &family, penalty, rows, context)
            }
        })
    }
}

impl Fit for LowRankFit {
    stored_parts!(model; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.scores(rows, &Context::default())
    }

    fn scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        Ok(self.solve(rows, context)?.scores())
    }

    fn reconstruct(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        let noise = self.family;
        let at_scores =
            || Ok(self.model.fitted_matrix(&self.solve(rows, context)?, |x| noise.mean(x)));
        match self.model.posterior_means(rows, 0.0, at_scores, context)? {
            Some(means) => Ok(means),
            None => {
                Ok(self.model.fitted_factors(self.solve(rows, context)?, move |x| noise.mean(x)))
            }
        }
    }

    fn signal(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        let NoiseModel::Column(_) = self.family else {
            return Ok(self.reconstruct(rows, context)?.into_matrix());
        };
        let scores = self.scores(rows, context)?;
        let loadings = &self.model.loadings;
        Ok(Fitted::from_factors(&scores, None, loadings, self.intercepts(), |x| x).into_matrix())
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        let mut values = predictors(latents, self.model.loadings.as_ref(), self.intercepts())?;
        if let NoiseModel::Column(family) = self.family {
            let cells = values.col_iter_mut().flat_map(|column| column.iter_mut());
            cells.for_each(|x| *x = family.mean(*x));
        }
        Ok(values)
    }

    fn cell_loss(&self, _column: usize, observed: f64, fitted: f64) -> f64 {
        match self.family {
            NoiseModel::Gaussian => (observed - fitted).powi(2),
            NoiseModel::Laplace => (observed - fitted).abs(),
            NoiseModel::Column(family) => family.deviance(observed, fitted),
        }
    }

    fn influence(
        &self,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        let derivatives = |y: f64, x: f64| match self.family {
            NoiseModel::Column(family) => {
                let mean = family.mean(x);
                [mean - y, family.variance(mean)]
            }
            _ => [2.0 * (x - y), 2.0],
        };
        if matches!(self.family, NoiseModel::Laplace) {
            return Err(Error::unsupported(
                "the absolute loss is not smooth, so it has no influence function",
            ));
        } else if self.model.row_intercepts.is_some() {
            return Err(Error::unsupported("a fit with row intercepts has no influence function"));
        }
        // The objective knows nothing of the shrinkage that the scores get afterwards.
        let mut model = Factorisation { shrinkage: None, ..self.model.clone() };
        if let Some(loadings) = model.objective_loadings.take() {
            let lengths: Vec<f64> = loadings.col_iter().map(|axis| axis.norm_l2()).collect();
            model.basis = linalg::scale_columns(loadings.as_ref(), &reciprocals(&lengths));
            model.loadings = loadings;
        }
        let unshrunk = Self::new(self.family, model);
        let mut solved = unshrunk.solve(data, context)?;
        let optimum = JointOptimum {
            data,
            loadings: unshrunk.model.loadings.as_ref(),
            intercepts: self.intercepts(),
            offsets: solved.row_terms.take(),
            scores: solved.scores(),
            ridge: self.ridge(),
            derivatives: &derivatives,
        };
        optimum.influence(self.model.loadings.as_ref(), perturbations, context)
    }

    fn traits(&self) -> FitTraits {
        FitTraits {
            is_robust: matches!(self.family, NoiseModel::Laplace),
            has_fixed_scores: true,
            ..FitTraits::default()
        }
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (latents, loadings) = profile.draw_latents(rows, self.model.loadings.as_ref(), rng)?;
        let offsets = profile.draw_offsets(rows, rng);
        let mut draws = Draws::from_signal(latents, loadings, offsets, |signal, j| {
            self.family.draw(signal + self.model.intercepts[j], profile.residuals[j], rng)
        });
        if let Some(row_intercepts) = self.model.row_intercepts {
            let deviation = profile.row_intercept_deviation.unwrap_or(row_intercepts.deviation);
            for row in draws.values.row_iter_mut() {
                let intercept = deviation * rng.sample::<f64, _>(StandardNormal);
                row.iter_mut().for_each(|y| *y += intercept);
            }
        }
        Ok(draws)
    }

    fn tables(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        let mut tables = vec![Table::intercepts(self.intercepts())];
        if self.model.row_intercepts.is_some() {
            let row_intercepts = self.solve(data, context)?.row_terms.unwrap_or_default();
            tables.push(Table::new(
                "row_intercepts",
                TableRows::Observations,
                &[("intercept", row_intercepts)],
            ));
        }
        if !self.ridge_path.is_empty() {
            let (ridges, deviances): (Vec<f64>, Vec<f64>) = self.ridge_path.iter().copied().unzip();
            let columns = [("ridge", ridges), ("held_out_deviance", deviances)];
            tables.push(Table::new("ridge_path", TableRows::Numbered("candidate"), &columns));
        }
        Ok(tables)
    }
}

impl Stored for LowRankFit {
    fn is_valid(&self) -> bool {
        self.model.is_valid()
            && (self.model.row_intercepts.is_none() || matches!(self.family, NoiseModel::Gaussian))
    }
}
