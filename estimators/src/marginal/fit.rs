//! A fitted marginal model.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::columns::{Column, Columns};
use super::convention;
use super::latent::{HIGHEST_GRID_RANK, HIGHEST_RANK, Latent, MarginalLatent, Rule};
use super::laws::CellLaw;
use super::{scoring, tables};
use crate::families::{Family, MarginalFamily};
use crate::interface::{
    Context, Curve, Data, Draws, Error, ErrorKind, Estimate, Fit, FitTraits, Offset, Profile,
    Report, Result, RotationScale, Stored, Table, Turn, Warning, choices, on_all_cores,
    stored_parts,
};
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
    }
}

/// A fitted [`Marginal`](crate::Marginal). Loadings are the slopes, and scores are posterior means.
///
/// The latent has mean 0 and identity covariance. The slopes' columns descend in length, and have their
/// largest entry positive. They are orthogonal too, unless the latent's axes are independent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarginalFit {
    pub(super) report: Report,
    family: MarginalFamily,
    pub(super) latent: MarginalLatent,
    pub(super) offset: Offset,
    intercepts: Vec<f64>,
    #[serde(with = "stored")]
    slopes: Mat<f64>,
    #[serde(with = "stored")]
    basis: Mat<f64>,
    #[serde(flatten)]
    pub(super) law: Latent,
    /// For each column, the standard deviation of the noise on the scale of its predictor.
    #[serde(default)]
    pub(super) response_noise: Vec<f64>,
    #[serde(default)]
    rotate_on: RotateOn,
    /// The first release stored none.
    #[serde(default)]
    columns: Columns,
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
    /// There are none above rank 3, nor for independent axes, whose densities are among the [`curves`](Fit::curves).
    pub fn latent_distribution(&self) -> (MatRef<'_, f64>, &[f64]) {
        (self.law.nodes.as_ref(), &self.law.weights)
    }

    /// The m × k posterior standard deviations of the latents of m rows; NaN for an empty row.
    pub fn score_deviations(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Ok(scoring::means_and_deviations(self, rows, None, &Context::default())?.1)
    }

    /// The d × (k + 1) standard errors of the slopes and, last, the intercepts, given the fitted `data`.
    ///
    /// They come from the observed information, under the convention of principal axes, and are offered
    /// for the normal latent only. They are NaN if the fit is not at a proper maximum, or has over
    /// 4,000 parameters. Those of the other parameters are in the [`tables`](Fit::tables).
    pub fn standard_errors(&self, data: &Data<'_>) -> Result<Mat<f64>> {
        Ok(super::standard_errors::of(self, data, None, &Context::default())?.coefficients)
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

impl Fit for MarginalFit {
    stored_parts!(; basis, slopes);
    on_all_cores!();

    fn transform_with(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        scoring::posterior_means(self, rows, context, &|nodes, _| nodes.to_owned())
    }

    /// The posterior mean of each cell's expected value.
    fn reconstruct_with(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        scoring::cell_means(self, rows, context)
    }

    fn cell_loss(&self, observed: f64, fitted: f64) -> f64 {
        self.cell_loss_in(0, observed, fitted)
    }

    fn cell_loss_in(&self, column: usize, observed: f64, fitted: f64) -> f64 {
        match self.columns.get(column) {
            _ if fitted.is_nan() => fitted,
            Some(column) => column.loss(observed, fitted),
            None => Column::plain(self.family).loss(observed, fitted),
        }
    }

    fn tables_with(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        let on_axes = tables::on_axes(self, data, None, context)?;
        Ok([tables::of_columns(self), on_axes, tables::of_pairs(self, data)?].concat())
    }

    fn rotated_tables(
        &self,
        data: &Data<'_>,
        turn: &dyn Turn,
        context: &Context,
    ) -> Result<Vec<Table>> {
        tables::on_axes(self, data, Some(turn), context)
    }

    fn unique_variances(&self, _: &Data<'_>) -> Result<Option<Vec<f64>>> {
        let variances = self.response_noise.iter().map(|noise| noise * noise);
        Ok(self.columns().iter().all(Column::is_continuous).then(|| variances.collect()))
    }

    fn goodness(&self, data: &Data<'_>, context: &Context) -> Result<Vec<(&'static str, f64)>> {
        tables::goodness(self, data, context)
    }

    fn curves(&self) -> Vec<Curve> {
        tables::curves(self)
    }

    fn row_warnings(&self, rows: &Data<'_>) -> Result<Vec<Warning>> {
        Ok(super::warnings::of_unknown_levels(&self.columns, rows).into_iter().collect())
    }

    fn traits(&self) -> FitTraits {
        let rotation_scale = match self.rotate_on {
            RotateOn::Standardized => RotationScale::Standardized(self.response_noise.clone()),
            _ => RotationScale::Slopes,
        };
        FitTraits {
            is_robust: self.columns.iter().all(|column| column.family != MarginalFamily::Gaussian),
            has_standard_errors: self.latent == MarginalLatent::Normal,
            has_general_likelihood: Family::named(self.family).is_none()
                || self.law.weights.is_empty(),
            rotation_scale,
            ..FitTraits::default()
        }
    }

    fn estimates(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Estimate>> {
        tables::estimates(self, data, context)
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let latents = match self.latent {
            MarginalLatent::Normal => linalg::random_normal(rows, self.slopes.ncols(), rng),
            _ => self.law.draw(rows, rng)?,
        };
        let (offsets, columns, laws) = (profile.offsets(rows, rng), self.columns(), self.laws()?);
        let mut draws = Draws::of(latents, self.slopes.clone(), None, |signal, _| signal);
        for (j, column) in columns.iter().enumerate() {
            for (i, cell) in draws.values.col_as_slice_mut(j).iter_mut().enumerate() {
                let offset =
                    offsets.as_ref().filter(|_| column.takes_offsets()).map_or(0.0, |all| all[i]);
                let x = (*cell + offset + self.intercepts[j] - column.centre) / column.scale;
                *cell = column.decode(laws[j].draw(x, rng));
            }
        }
        Ok(Draws { offsets, ..draws })
    }

    fn learned_latent(&self) -> Option<(MatRef<'_, f64>, &[f64])> {
        (self.latent == MarginalLatent::Learned).then(|| self.latent_distribution())
    }
}

impl Stored for MarginalFit {
    fn is_whole(&self) -> bool {
        let ((d, k), law) = (self.slopes.shape(), &self.law);
        let has_grid = k <= HIGHEST_GRID_RANK && law.nodes.shape() == (law.weights.len(), k);
        let has_latent = match self.latent {
            MarginalLatent::Normal if k > HIGHEST_GRID_RANK => {
                law.weights.is_empty() && law.rule != Rule::Hermite
            }
            MarginalLatent::Independent => {
                law.weights.is_empty() && law.axes.len() == k && law.rule == Rule::Sobol
            }
            MarginalLatent::Auto => false,
            _ => {
                has_grid
                    && (law.bumps.is_some()
                        || self.latent == MarginalLatent::Normal
                        || !law.is_adaptive)
            }
        };
        (1..=d.min(HIGHEST_RANK)).contains(&k)
            && self.basis.shape() == (d, k)
            && (self.response_noise.len() == d
                || (self.response_noise.is_empty() && self.rotate_on == RotateOn::Slopes))
            && self.intercepts.len() == d
            && has_latent
            && (law.is_adaptive || (has_grid && self.columns().on_grid().is_some()))
            && law
                .bumps
                .iter()
                .all(|bumps| bumps.is_whole(k) && self.latent == MarginalLatent::Learned)
            && law.axes.iter().all(|axis| {
                axis.is_like(&law.axes[0]) && self.latent == MarginalLatent::Independent
            })
            && law.weights.iter().all(|&weight| weight > 0.0)
            && [0, d].contains(&self.columns.len())
            && self.columns.iter().all(Column::is_whole)
            && self.columns.own_count() == self.own.len()
            && self.laws().is_ok()
    }
}
