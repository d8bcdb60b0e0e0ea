//! The fit of the estimators whose noise has no parameters to learn.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::absolute_loss::SmoothedAbsolute;
use super::dense::SquaredError;
use super::factorisation::Factorisation;
use super::posterior::CellDistribution;
use super::regularisation::{FillSettings, fill_by_posterior};
use super::scoring::Solved;
use super::shared::ridge::RidgePath;
use crate::core::{
    Context, Data, Draws, Fit, FitTraits, Fitted, Guess, Profile, Report, Result, Stored, Table,
    TableRows, stored_parts,
};
use crate::likelihood::Family;
use crate::subspace::predictors;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum CellLaw {
    Gaussian,
    Laplace,
    #[serde(untagged)]
    Column(Family),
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
    family: CellLaw,
    model: Factorisation,
    #[serde(default)]
    ridge_path: RidgePath,
}

impl LowRankFit {
    pub(super) fn new(family: CellLaw, model: Factorisation) -> Self {
        Self { family, model, ridge_path: Vec::new() }
    }

    pub(super) fn with_ridge_path(self, ridge_path: RidgePath) -> Self {
        Self { ridge_path, ..self }
    }

    /// The same fit, which reports these `guesses` first.
    pub(super) fn with_guesses(mut self, guesses: Vec<Guess>) -> Self {
        self.model.report.guesses.splice(0..0, guesses);
        self
    }

    /// The same fit of `data`, with posterior means as its fitted values if the `settings` call for them.
    pub(super) fn with_fills(
        mut self,
        settings: FillSettings,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Self> {
        if let CellLaw::Column(family) = self.family {
            fill_by_posterior(&mut self.model, family, settings, data, context)?;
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

    /// The m × d matrix X of `rows`: logits, log means with their offsets, or the fitted values themselves.
    pub fn natural_parameters(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match self.family {
            CellLaw::Column(_) => {
                Ok(self.model.fitted(&self.solve(rows, &Context::default())?, |x| x))
            }
            _ => Ok(self.reconstruct(rows, &Context::default())?.into_matrix()),
        }
    }

    pub(super) fn model(&self) -> &Factorisation {
        &self.model
    }

    pub(super) fn likelihood(&self) -> CellDistribution {
        match self.family {
            CellLaw::Gaussian => CellDistribution::Normal,
            CellLaw::Laplace => CellDistribution::Student,
            CellLaw::Column(family) => CellDistribution::Column(family),
        }
    }

    fn solve(&self, rows: &Data<'_>, context: &Context) -> Result<Solved> {
        let model = &self.model;
        model.solve_shrunk(rows, |penalty| match self.family {
            CellLaw::Gaussian if model.row_intercepts.is_some() || rows.thin().is_some() => {
                model.regress(penalty, rows, context)
            }
            CellLaw::Gaussian => model.solve(None, &SquaredError, penalty, rows, context),
            CellLaw::Laplace => {
                model.solve(None, &SmoothedAbsolute::SHARPEST, penalty, rows, context)
            }
            CellLaw::Column(family) => model.solve(Some(family), &family, penalty, rows, context),
        })
    }

    /// The means of the cells of `rows` at their scores.
    fn means_at_scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        let solved = self.solve(rows, context)?;
        Ok(match self.family {
            CellLaw::Column(family) => self.model.fitted(&solved, |x| family.mean(x)),
            _ => self.model.fitted(&solved, |x| x),
        })
    }

    fn posterior_means(&self, rows: &Data<'_>, context: &Context) -> Result<Option<Fitted>> {
        self.model.posterior_means(rows, 0.0, || self.means_at_scores(rows, context), context)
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
        if let Some(means) = self.posterior_means(rows, context)? {
            return Ok(means);
        }
        let solved = self.solve(rows, context)?;
        Ok(match self.family {
            CellLaw::Column(family) => self.model.factored(solved, move |x| family.mean(x)),
            _ => self.model.factored(solved, |x| x),
        })
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        let mut values = predictors(latents, self.model.loadings.as_ref(), self.intercepts())?;
        if let CellLaw::Column(family) = self.family {
            let cells = values.col_iter_mut().flat_map(|column| column.iter_mut());
            cells.for_each(|x| *x = family.mean(*x));
        }
        Ok(values)
    }

    fn cell_loss(&self, _column: usize, observed: f64, fitted: f64) -> f64 {
        match self.family {
            CellLaw::Gaussian => (observed - fitted).powi(2),
            CellLaw::Laplace => (observed - fitted).abs(),
            CellLaw::Column(family) => family.deviance(observed, fitted),
        }
    }

    fn traits(&self) -> FitTraits {
        FitTraits {
            is_robust: matches!(self.family, CellLaw::Laplace),
            has_fixed_scores: true,
            ..FitTraits::default()
        }
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let ((latents, loadings), offsets) =
            (profile.latents(rows, self.model.loadings.as_ref(), rng)?, profile.offsets(rows, rng));
        let mut draws = Draws::of(latents, loadings, offsets, |signal, j| {
            let (x, size) = (signal + self.model.intercepts[j], profile.residuals[j]);
            match self.family {
                CellLaw::Gaussian => x + size * rng.sample::<f64, _>(StandardNormal),
                CellLaw::Laplace => {
                    x + size
                        * (rng.sample::<f64, _>(rand_distr::Exp1)
                            - rng.sample::<f64, _>(rand_distr::Exp1))
                        / 2.0_f64.sqrt()
                }
                CellLaw::Column(family) => family.draw(x, rng),
            }
        });
        if let Some(own) = self.model.row_intercepts {
            let deviation = profile.row_intercept_deviation.unwrap_or(own.deviation);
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
            let own = self.solve(data, context)?.terms.unwrap_or_default();
            tables.push(Table::new(
                "row_intercepts",
                TableRows::Observations,
                &[("intercept", own)],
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
        self.model.is_whole()
            && (self.model.row_intercepts.is_none() || matches!(self.family, CellLaw::Gaussian))
    }
}
