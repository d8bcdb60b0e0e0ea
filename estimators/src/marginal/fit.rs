//! A fitted marginal model.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::columns::{Column, Columns};
use super::constant_columns::{Layout, Widened};
use super::convention;
use super::latent::{Latent, MarginalLatent};
use super::optimum::Optimum;
use super::slope_prior::Penalty;
use crate::core::{Error, ErrorKind, Offset, Place, Report, Result, WarningKind, choices};
use crate::likelihood::CellLikelihood;
use crate::likelihood::MarginalFamily;
use crate::numerics::{linalg, stored};

choices! {
    /// What a rotation of a [`MarginalFit`] makes simple.
    #[derive(Default)]
    pub enum RotateOn {
        /// The slopes as they are.
        #[default]
        Slopes,
        /// The standardised loadings, as in R's mirt and psych.
        Standardized,
        /// `Standardized`, which depends neither on the columns' units nor on a few steep slopes.
        Auto,
    }
}

/// A fitted [`Marginal`](crate::Marginal). Loadings are the slopes, and scores are posterior means.
///
/// The latent has mean 0 and identity covariance. The slopes' columns descend in length, and have their
/// largest entry positive. They are orthogonal too, unless the latent's axes are independent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarginalFit {
    pub(super) report: Report,
    pub(super) family: MarginalFamily,
    pub(super) latent: MarginalLatent,
    pub(super) offset: Offset,
    pub(super) intercepts: Vec<f64>,
    #[serde(with = "stored")]
    pub(super) slopes: Mat<f64>,
    #[serde(with = "stored")]
    pub(super) basis: Mat<f64>,
    #[serde(flatten)]
    pub(super) law: Latent,
    /// For each column, the standard deviation of the noise on the scale of its predictor.
    #[serde(default)]
    pub(super) response_noise: Vec<f64>,
    #[serde(default)]
    pub(super) rotate_on: RotateOn,
    /// The first release stored none.
    #[serde(default)]
    pub(super) columns: Columns,
    /// The columns' own parameters, in their working units.
    #[serde(default)]
    pub(super) own: Vec<f64>,
    /// The slopes' prior, if they had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) penalty: Option<Penalty>,
    /// If constant columns were left out, the fields above are of the other columns, and this is of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) widened: Option<Widened>,
}

impl MarginalFit {
    pub(super) fn new(
        report: Report,
        optimum: Optimum,
        offset: Offset,
        rotate_on: RotateOn,
    ) -> Result<Self> {
        let Optimum { columns, coefficients, own, latent, law, penalty, .. } = optimum;
        let rotate_on =
            if rotate_on == RotateOn::Auto { RotateOn::Standardized } else { rotate_on };
        let slopes = convention::slopes(&columns, &coefficients);
        let by_column = columns.iter().zip(coefficients.chunks(slopes.ncols() + 1));
        let mut fit = Self {
            report,
            family: columns.common_family().unwrap_or(MarginalFamily::ByColumn),
            latent,
            offset,
            intercepts: by_column
                .map(|(column, own)| column.coding.centre + column.coding.scale * own[0])
                .collect(),
            basis: linalg::principal_axes(slopes.as_ref())?.left,
            slopes,
            law,
            response_noise: Vec::new(),
            rotate_on,
            columns,
            own,
            penalty,
            widened: None,
        };
        fit.response_noise = fit
            .columns
            .iter()
            .zip(fit.laws()?)
            .map(|(column, law)| column.coding.scale * law.noise_deviation(column.coding.mean))
            .collect();
        Ok(fit)
    }

    /// This fit of the columns that vary, as a fit of the table that has this `layout`.
    pub(super) fn widened_to(mut self, layout: &Layout) -> Self {
        if layout.is_whole_table() {
            return self;
        }
        for warning in &mut self.report.warnings {
            *warning = warning.clone().at(layout.widened_place(warning.place()));
        }
        self.report.warn(
            WarningKind::ConstantColumns,
            Place::columns(layout.constants.iter().map(|&(j, _)| j)),
            "every observed value is the same, so the column is left out of the model, and its loadings are 0",
        );
        self.widened = Some(Widened {
            layout: layout.clone(),
            slopes: layout.widened(self.slopes.as_ref(), 0.0),
            basis: layout.widened(self.basis.as_ref(), 0.0),
            intercepts: layout.widened_list(&self.intercepts, 0.0),
        });
        self
    }

    /// Which columns the model has, if it left any out.
    pub(super) fn layout(&self) -> Option<&Layout> {
        self.widened.as_ref().map(|widened| &widened.layout)
    }

    /// The family that was fitted, or `ByColumn` if the columns have different ones; never `Auto`.
    pub fn family(&self) -> MarginalFamily {
        self.family
    }

    /// Each column's family.
    pub fn families(&self) -> Vec<MarginalFamily> {
        let families: Vec<_> = self.columns().iter().map(|column| column.family).collect();
        match self.layout() {
            Some(layout) => layout.widened_list(&families, families[0]),
            None => families,
        }
    }

    /// The d × k slopes V of the predictors b + Vu.
    pub fn slopes(&self) -> MatRef<'_, f64> {
        self.widened.as_ref().map_or(&self.slopes, |widened| &widened.slopes).as_ref()
    }

    /// The d intercepts b. An ordinal column's is its first threshold, and a constant column has 0.
    pub fn intercepts(&self) -> &[f64] {
        self.widened.as_ref().map_or(&self.intercepts, |widened| &widened.intercepts)
    }

    /// The latent's distribution: Q × k evenly spaced nodes, and their Q weights, which sum to 1.
    ///
    /// There are none above rank 3, nor for independent axes, whose densities are among the [`curves`](crate::Fit::curves).
    pub fn latent_distribution(&self) -> (MatRef<'_, f64>, &[f64]) {
        (self.law.nodes.as_ref(), &self.law.weights)
    }

    pub(super) fn columns(&self) -> Cow<'_, Columns> {
        match self.columns.is_empty() {
            true => Cow::Owned(Columns(vec![Column::uncoded(self.family); self.intercepts.len()])),
            false => Cow::Borrowed(&self.columns),
        }
    }

    pub(super) fn laws(&self) -> Result<Vec<Box<dyn CellLikelihood>>> {
        self.columns()
            .likelihoods(&self.own)
            .ok_or_else(|| Error::new(ErrorKind::Saved, "a column's parameters are out of range"))
    }

    /// Each column's intercept and slopes in turn, in working units.
    pub(super) fn coefficients(&self) -> Vec<f64> {
        let (columns, mut all) = (self.columns(), Vec::new());
        for ((column, intercept), slopes) in
            columns.iter().zip(&self.intercepts).zip(self.slopes.row_iter())
        {
            all.extend(
                [intercept - column.coding.centre]
                    .iter()
                    .chain(slopes.iter())
                    .map(|value| value / column.coding.scale),
            );
        }
        all
    }
}
