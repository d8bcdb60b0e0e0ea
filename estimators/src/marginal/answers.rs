//! What a fitted marginal model answers.

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::columns::Column;
use super::fit::{MarginalFit, RotateOn};
use super::latent::{HIGHEST_GRID_RANK, HIGHEST_RANK, MarginalLatent};
use super::rule::Rule;
use super::{scoring, standard_errors, tables, warnings};
use crate::families::MarginalFamily;
use crate::interface::{
    Context, Curve, Data, Draws, Estimate, Fit, FitTraits, Offers, Profile, Report, Result,
    RotationScale, Stored, Table, Turn, Warning, on_all_cores, stored_parts,
};
use crate::numerics::linalg;

impl MarginalFit {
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
        Ok(standard_errors::of(self, data, None, &Context::default())?.coefficients)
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

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        scoring::means_at(self, latents)
    }

    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        scoring::log_likelihood(self, rows, context)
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
        Ok(warnings::of_unknown_levels(&self.columns, rows).into_iter().collect())
    }

    fn traits(&self) -> FitTraits {
        let rotation_scale = match self.rotate_on {
            RotateOn::Standardized => RotationScale::Standardized(self.response_noise.clone()),
            _ => RotationScale::Slopes,
        };
        FitTraits {
            is_robust: self.columns.iter().all(|column| column.family != MarginalFamily::Gaussian),
            has_standard_errors: self.latent == MarginalLatent::Normal,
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
    const OFFERS: Offers = Offers::BOTH;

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
