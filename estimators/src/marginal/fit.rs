//! A fitted marginal model.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::columns::{Column, Columns};
use super::convention;
use super::latent::{Latent, MarginalLatent};
use super::laws::CellLaw;
use crate::families::MarginalFamily;
use crate::interface::{Error, ErrorKind, Offset, Report, Result, choices};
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
        /// `Standardized` where continuous columns stand beside others, since their units differ, and else `Slopes`.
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
}

impl MarginalFit {
    /// From parameters that follow the convention.
    pub(super) fn new(
        report: Report,
        columns: Columns,
        [coefficients, own]: [&[f64]; 2],
        (latent, law): (MarginalLatent, Latent),
        (offset, rotate_on): (Offset, RotateOn),
    ) -> Result<Self> {
        let has_units = |column: &Column| column.is_continuous();
        let rotate_on = match rotate_on {
            RotateOn::Auto if columns.iter().any(has_units) && !columns.iter().all(has_units) => {
                RotateOn::Standardized
            }
            RotateOn::Auto => RotateOn::Slopes,
            given => given,
        };
        let slopes = convention::slopes(&columns, coefficients);
        let by_column = columns.iter().zip(coefficients.chunks(slopes.ncols() + 1));
        let mut fit = Self {
            report,
            family: columns.single().unwrap_or(MarginalFamily::ByColumn),
            latent,
            offset,
            intercepts: by_column
                .map(|(column, own)| column.centre + column.scale * own[0])
                .collect(),
            basis: linalg::principal_axes(slopes.as_ref())?.left,
            slopes,
            law,
            response_noise: Vec::new(),
            rotate_on,
            columns,
            own: own.to_vec(),
        };
        fit.response_noise = fit
            .columns
            .iter()
            .zip(fit.laws()?)
            .map(|(column, law)| column.scale * law.noise(column.mean))
            .collect();
        Ok(fit)
    }

    /// The family that was fitted, or `ByColumn` if the columns have different ones; never `Auto`.
    pub fn family(&self) -> MarginalFamily {
        self.family
    }

    /// Each column's family.
    pub fn families(&self) -> Vec<MarginalFamily> {
        self.columns().iter().map(|column| column.family).collect()
    }

    /// The d × k slopes V of the predictors b + Vu.
    pub fn slopes(&self) -> MatRef<'_, f64> {
        self.slopes.as_ref()
    }

    /// The d intercepts b. An ordinal column's is its first threshold.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The latent's distribution: Q × k evenly spaced nodes, and their Q weights, which sum to 1.
    ///
    /// There are none above rank 3, nor for independent axes, whose densities are among the [`curves`](crate::Fit::curves).
    pub fn latent_distribution(&self) -> (MatRef<'_, f64>, &[f64]) {
        (self.law.nodes.as_ref(), &self.law.weights)
    }

    pub(super) fn columns(&self) -> Cow<'_, Columns> {
        match self.columns.is_empty() {
            true => Cow::Owned(Columns(vec![Column::plain(self.family); self.intercepts.len()])),
            false => Cow::Borrowed(&self.columns),
        }
    }

    pub(super) fn laws(&self) -> Result<Vec<Box<dyn CellLaw>>> {
        self.columns()
            .laws(&self.own)
            .ok_or_else(|| Error::new(ErrorKind::Saved, "a column's parameters are out of range"))
    }

    /// Each column's intercept and slopes in turn, in working units.
    pub(super) fn coefficients(&self) -> Vec<f64> {
        let (columns, mut all) = (self.columns(), Vec::new());
        for ((column, intercept), slopes) in
            columns.iter().zip(&self.intercepts).zip(self.slopes.row_iter())
        {
            all.extend(
                [intercept - column.centre]
                    .iter()
                    .chain(slopes.iter())
                    .map(|value| value / column.scale),
            );
        }
        all
    }
}
