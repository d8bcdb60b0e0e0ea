//! The fit of the estimators whose noise has no parameters to learn.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::exponential::ExponentialFamily;
use super::laplace::SmoothedAbsolute;
use super::logistic::Bernoulli;
use super::model::{Model, Solved};
use super::poisson::Counts;
use super::solver::{Gaussian, Loss};
use super::{Laplace, Logistic, Poisson, Wlra};
use crate::interface::estimator::{Method, Stored};
use crate::{Accepts, Data, Fit, Report, Result, Table, TableRows};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Family {
    Gaussian,
    Laplace,
    Bernoulli,
    Poisson,
}

/// A fitted [`Wlra`], [`Laplace`], [`Logistic`] or [`Poisson`]: X = intercepts + scores × loadingsᵀ.
///
/// Without a ridge the scores have unit variance, and the loadings are principal axes times standard
/// deviations. With one, they are the U and V of the objective, which then have equal Gram matrices.
/// New rows are scored under the same loss and ridge, with their own weights if they have any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LowRankFit {
    family: Family,
    model: Model,
    /// Each ridge tried, with its mean deviance on the held-out cells.
    #[serde(default)]
    ridge_path: Vec<(f64, f64)>,
}

impl LowRankFit {
    pub(super) fn new(family: Family, model: Model) -> Self {
        Self { family, model, ridge_path: Vec::new() }
    }

    pub(super) fn with_ridge_path(self, ridge_path: Vec<(f64, f64)>) -> Self {
        Self { ridge_path, ..self }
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
        Ok(self.model.fitted(&self.solve(rows)?, |x| x))
    }

    fn solve(&self, rows: &Data<'_>) -> Result<Solved> {
        fn input<M: Method + Default>() -> (&'static str, Accepts) {
            (M::NAME, M::default().takes())
        }
        let (input, loss): (_, &dyn Loss) = match self.family {
            Family::Gaussian => (input::<Wlra>(), &Gaussian),
            Family::Laplace => (input::<Laplace>(), &SmoothedAbsolute::SHARPEST),
            Family::Bernoulli => (input::<Logistic>(), &Bernoulli),
            Family::Poisson => (input::<Poisson>(), &Counts),
        };
        self.model.solve(input, loss, rows)
    }
}

impl Fit for LowRankFit {
    fn report(&self) -> &Report {
        &self.model.report
    }

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        Some(self.model.basis.as_ref())
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        Some(self.model.loadings.as_ref())
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.solve(rows)?.scores())
    }

    fn reconstruct(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let solved = self.solve(rows)?;
        Ok(match self.family {
            Family::Gaussian | Family::Laplace => self.model.fitted(&solved, |x| x),
            Family::Bernoulli => self.model.fitted(&solved, Bernoulli::mean),
            Family::Poisson => self.model.fitted(&solved, Counts::mean),
        })
    }

    fn cell_loss(&self, observed: f64, fitted: f64) -> f64 {
        match self.family {
            Family::Gaussian => (observed - fitted).powi(2),
            Family::Laplace => (observed - fitted).abs(),
            Family::Bernoulli => Bernoulli::deviance(observed, fitted),
            Family::Poisson => Counts::deviance(observed, fitted),
        }
    }

    fn tables(&self, _data: &Data<'_>) -> Result<Vec<Table>> {
        let mut tables = vec![self.model.intercept_table()];
        if !self.ridge_path.is_empty() {
            let (ridges, deviances): (Vec<f64>, Vec<f64>) = self.ridge_path.iter().copied().unzip();
            let columns = [("ridge", ridges), ("held_out_deviance", deviances)];
            tables.push(Table::new("ridge_path", TableRows::Numbered("candidate"), &columns));
        }
        Ok(tables)
    }

    fn save(&self) -> Result<String> {
        self.to_json()
    }
}

impl Stored for LowRankFit {
    fn is_whole(&self) -> bool {
        self.model.is_whole()
    }
}
