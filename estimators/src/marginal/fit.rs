//! A fitted marginal model, as it is stored.
//!
//! The *model's columns* are those of the table that are not constant. *Auxiliary parameters* are their
//! thresholds, dispersions and noise parameters. *Working units* are the centred and scaled ones in which
//! the optimiser sees a continuous column.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::approximation::Approximation;
use super::columns::{Column, Columns};
use super::convention;
use super::latent::{FittedLatent, MarginalLatent};
use super::optimum::Optimum;
use super::parameters::ParameterLayout;
use super::rule::Rule;
use super::slope_penalty::SlopePenalty;
use super::varying_columns::{ExpandedCoefficients, VaryingColumns};
use crate::core::{Error, ErrorKind, Offset, Place, Report, Result, WarningKind, choices};
use crate::likelihood::{CellLikelihood, MarginalFamily};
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
    pub(super) distribution: FittedLatent,
    /// For each column, the standard deviation of the noise on the scale of its predictor.
    #[serde(default, rename = "response_noise")]
    pub(super) noise_deviations: Vec<f64>,
    #[serde(default)]
    pub(super) rotate_on: RotateOn,
    /// Models of format version 1 have none, so read them through [`Self::columns`].
    #[serde(default)]
    pub(super) columns: Columns,
    /// The auxiliary parameters of all columns, in working units.
    #[serde(default, rename = "own")]
    pub(super) auxiliary: Vec<f64>,
    /// The prior on the slopes, if they had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) penalty: Option<SlopePenalty>,
    /// What stood in for the integral over the latent. It gives the posteriors of new rows too.
    #[serde(default, skip_serializing_if = "Approximation::is_none")]
    pub(super) approximation: Approximation,
    /// If constant columns were left out, the fields above are for the varying columns, and this is for all.
    #[serde(default, rename = "widened", skip_serializing_if = "Option::is_none")]
    pub(super) expanded: Option<ExpandedCoefficients>,
}

impl MarginalFit {
    /// The fit at `optimum`, with its coefficients in the units of the data.
    pub(super) fn new(
        report: Report,
        optimum: Optimum,
        offset: Offset,
        rotate_on: RotateOn,
    ) -> Result<Self> {
        let Optimum { columns, layout, point, latent, distribution, penalty, .. } = optimum;
        let slopes = convention::slopes_in_data_units(&columns, layout, &point);
        let auxiliary = layout.auxiliary(&point).to_vec();
        let mut intercepts = Vec::new();
        let mut noise_deviations = Vec::new();
        for (j, likelihood) in
            columns.likelihoods(&auxiliary).ok_or_else(out_of_range)?.iter().enumerate()
        {
            let coding = &columns[j].coding;
            intercepts.push(coding.centre + coding.scale * point[layout.intercept_index(j)]);
            noise_deviations.push(coding.scale * likelihood.noise_deviation(coding.mean));
        }
        Ok(Self {
            report,
            family: columns.common_family().unwrap_or(MarginalFamily::ByColumn),
            latent,
            offset,
            intercepts,
            basis: linalg::principal_axes(slopes.as_ref())?.left,
            slopes,
            distribution,
            noise_deviations,
            rotate_on: if rotate_on == RotateOn::Auto { RotateOn::Standardized } else { rotate_on },
            columns,
            auxiliary,
            penalty,
            approximation: Approximation::None,
            expanded: None,
        })
    }

    /// Extends this fit of the `varying` columns to the whole table. Constant columns get zero coefficients
    /// and a warning, and the column indices in earlier warnings are converted to those of the table.
    pub(super) fn with_constant_columns(mut self, varying: &VaryingColumns) -> Self {
        if !varying.has_constants() {
            return self;
        }
        for warning in &mut self.report.warnings {
            *warning = warning.clone().at(varying.expand_place(warning.place()));
        }
        self.report.warn(
            WarningKind::ConstantColumns,
            Place::columns(varying.constants.iter().map(|&(j, _)| j)),
            "every observed value is the same, so the column is left out of the model, and its loadings are 0",
        );
        self.expanded = Some(ExpandedCoefficients {
            varying: varying.clone(),
            slopes: varying.expand_rows(self.slopes.as_ref(), 0.0),
            basis: varying.expand_rows(self.basis.as_ref(), 0.0),
            intercepts: varying.expand_list(&self.intercepts, 0.0),
        });
        self
    }

    /// The family that was fitted, or `ByColumn` if the columns have different ones; never `Auto`.
    pub fn family(&self) -> MarginalFamily {
        self.family
    }

    /// Each column's family.
    pub fn families(&self) -> Vec<MarginalFamily> {
        let families: Vec<_> = self.columns().iter().map(|column| column.family).collect();
        self.for_all_columns(&families, families[0])
    }

    /// The d × k slopes V of the predictors b + Vu.
    pub fn slopes(&self) -> MatRef<'_, f64> {
        self.expanded.as_ref().map_or(&self.slopes, |expanded| &expanded.slopes).as_ref()
    }

    /// The d intercepts b. An ordinal column's is its first threshold, and a constant column has 0.
    pub fn intercepts(&self) -> &[f64] {
        self.expanded.as_ref().map_or(&self.intercepts, |expanded| &expanded.intercepts)
    }

    /// The latent's distribution: Q × k evenly spaced nodes, and their Q weights, which sum to 1.
    ///
    /// There are none above rank 3, nor for independent axes, whose densities are among the [`latent_plots`](crate::Fit::latent_plots).
    pub fn latent_distribution(&self) -> (MatRef<'_, f64>, &[f64]) {
        (self.distribution.nodes.as_ref(), &self.distribution.weights)
    }

    /// Whether the fit rests on an approximation. On Gaussian columns both approximations are exact.
    pub(super) fn is_approximate(&self) -> bool {
        !self.approximation.is_none() && self.distribution.rule != Rule::Exact
    }

    /// Which columns the model has, if it left any out.
    pub(super) fn varying(&self) -> Option<&VaryingColumns> {
        self.expanded.as_ref().map(|expanded| &expanded.varying)
    }

    /// The index in the whole table of the model's column `j`.
    pub(super) fn index_in_table(&self, j: usize) -> usize {
        self.varying().map_or(j, |varying| varying.kept[j])
    }

    /// Expands one value for each of the model's columns to the whole table, with `filler` for constant columns.
    pub(super) fn for_all_columns<T: Copy>(&self, values: &[T], filler: T) -> Vec<T> {
        self.varying()
            .map_or_else(|| values.to_vec(), |varying| varying.expand_list(values, filler))
    }

    /// The model's columns. Those of a model that was stored without any are all uncoded, in its one family.
    pub(super) fn columns(&self) -> Cow<'_, Columns> {
        if self.columns.is_empty() {
            Cow::Owned(Columns(vec![Column::uncoded(self.family); self.intercepts.len()]))
        } else {
            Cow::Borrowed(&self.columns)
        }
    }

    /// The likelihood of a cell of each of the model's columns.
    pub(super) fn likelihoods(&self) -> Result<Vec<Box<dyn CellLikelihood>>> {
        self.columns().likelihoods(&self.auxiliary).ok_or_else(out_of_range)
    }

    pub(super) fn layout(&self) -> ParameterLayout {
        let (columns, rank) = self.slopes.shape();
        ParameterLayout { columns, rank, auxiliary_count: self.auxiliary.len() }
    }

    /// The vector that the optimiser works on: each column's intercept and slopes in working units, then
    /// the auxiliary parameters.
    pub(super) fn point(&self) -> Vec<f64> {
        let columns = self.columns();
        let (d, k) = self.slopes.shape();
        let intercepts: Vec<f64> = (0..d)
            .map(|j| (self.intercepts[j] - columns[j].coding.centre) / columns[j].coding.scale)
            .collect();
        let slopes = Mat::from_fn(d, k, |j, a| self.slopes[(j, a)] / columns[j].coding.scale);
        self.layout().pack(&intercepts, slopes.as_ref(), &self.auxiliary)
    }
}

/// The error for auxiliary parameters that define no likelihood, such as thresholds out of order.
fn out_of_range() -> Error {
    Error::new(ErrorKind::Saved, "a column's parameters are out of range")
}
