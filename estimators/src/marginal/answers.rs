//! What a fitted marginal model answers.

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::columns::Column;
use super::constant_columns::NarrowedTurn;
use super::fit::{MarginalFit, RotateOn};
use super::latent::{HIGHEST_GRID_RANK, HIGHEST_RANK, MarginalLatent};
use super::rule::Rule;
use super::{scoring, standard_errors, tables, warnings};
use crate::core::{
    AxisRotation, Context, CurveKind, Data, Draws, Estimate, Fit, FitTraits, Fitted, LatentPlots,
    Profile, Report, Result, RotationScale, Stored, Table, Warning, stored_parts,
};
use crate::likelihood::MarginalFamily;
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
        let errors = standard_errors::of(self, data, None, &Context::default())?.coefficients;
        Ok(match self.layout() {
            Some(layout) => layout.widened(errors.as_ref(), f64::NAN),
            None => errors,
        })
    }

    /// `cells` of the model's columns, with any constant ones put back.
    fn with_constants(&self, cells: Mat<f64>) -> Mat<f64> {
        match self.layout() {
            Some(layout) => layout.widened_cells(cells.as_ref()),
            None => cells,
        }
    }

    /// `tables` of the model's columns, with blanks for any constant ones.
    fn with_blanks(&self, tables: Vec<Table>) -> Vec<Table> {
        match self.layout() {
            Some(layout) => tables.into_iter().map(|table| layout.widened_table(table)).collect(),
            None => tables,
        }
    }

    /// The place in the table of the model's column `j`.
    fn place_in_table(&self, j: usize) -> usize {
        self.layout().map_or(j, |layout| layout.kept[j])
    }

    /// Each column's `response_noise`, with `filler` for any constant ones.
    fn noise_deviations(&self, filler: f64) -> Vec<f64> {
        match self.layout() {
            Some(layout) => layout.widened_list(&self.response_noise, filler),
            None => self.response_noise.clone(),
        }
    }
}

impl Fit for MarginalFit {
    stored_parts!(;);

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        Some(self.widened.as_ref().map_or(&self.basis, |widened| &widened.basis).as_ref())
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        Some(self.slopes())
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.scores(rows, &Context::default())
    }

    fn scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        scoring::scores(self, rows, context)
    }

    /// The posterior mean of each cell's expected value.
    fn reconstruct(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        Ok(self.with_constants(scoring::cell_means(self, rows, context)?).into())
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.with_constants(scoring::means_at(self, latents)?))
    }

    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        scoring::log_likelihood(self, rows, context)
    }

    fn cell_loss(&self, column: usize, observed: f64, fitted: f64) -> f64 {
        let place = self.layout().map_or(Ok(column), |layout| layout.kept.binary_search(&column));
        // A column that was left out has no law, and so no loss.
        let Ok(column) = place else { return 0.0 };
        match self.columns.get(column) {
            _ if fitted.is_nan() => fitted,
            Some(column) => column.prediction_loss(observed, fitted),
            None => Column::uncoded(self.family).prediction_loss(observed, fitted),
        }
    }

    fn tables(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        let on_axes = tables::on_axes(self, data, None, context)?;
        let all = [tables::of_columns(self), on_axes, tables::of_pairs(self, data)?];
        Ok(self.with_blanks(all.concat()))
    }

    fn rotated_tables(
        &self,
        data: &Data<'_>,
        turn: &dyn AxisRotation,
        context: &Context,
    ) -> Result<Vec<Table>> {
        let narrowed = self.layout().map(|layout| NarrowedTurn { turn, layout });
        let turn = narrowed.as_ref().map_or(turn, |narrowed| narrowed);
        Ok(self.with_blanks(tables::on_axes(self, data, Some(turn), context)?))
    }

    fn unique_variances(&self, _: &Data<'_>) -> Result<Option<Vec<f64>>> {
        let variances = self.noise_deviations(0.0).into_iter().map(|noise| noise * noise);
        Ok(self.columns().iter().all(Column::is_continuous).then(|| variances.collect()))
    }

    fn fit_statistics(
        &self,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Vec<(&'static str, f64)>> {
        tables::goodness(self, data, context)
    }

    fn latent_plots(&self) -> LatentPlots<'_> {
        let mut curves = tables::curves(self);
        for curve in &mut curves {
            if let CurveKind::Level(j, _) = &mut curve.kind {
                *j = self.place_in_table(*j);
            }
        }
        let is_learned = self.latent == MarginalLatent::Learned;
        LatentPlots { curves, distribution: is_learned.then(|| self.latent_distribution()) }
    }

    fn row_warnings(&self, rows: &Data<'_>) -> Result<Vec<Warning>> {
        let columns = self.columns.iter().enumerate();
        let placed = columns.map(|(j, column)| (self.place_in_table(j), column));
        Ok(warnings::of_unknown_levels(placed, rows).into_iter().collect())
    }

    fn traits(&self) -> FitTraits {
        let rotation_scale = match self.rotate_on {
            RotateOn::Standardized => RotationScale::Standardized(self.noise_deviations(1.0)),
            _ => RotationScale::Slopes,
        };
        FitTraits {
            is_robust: self.columns.iter().all(|column| column.family != MarginalFamily::Gaussian),
            has_identified_axes: !self.law.axes.is_empty(),
            has_standard_errors: self.latent == MarginalLatent::Normal,
            rotation_scale,
            ..FitTraits::default()
        }
    }

    fn estimates(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Estimate>> {
        let mut estimates = tables::estimates(self, data, context)?;
        for estimate in &mut estimates {
            estimate.variable = estimate.variable.map(|j| self.place_in_table(j));
        }
        Ok(estimates)
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let latents = match self.latent {
            MarginalLatent::Normal => linalg::random_normal(rows, self.slopes.ncols(), rng),
            _ => self.law.draw(rows, rng)?,
        };
        let (offsets, columns, laws) =
            (profile.draw_offsets(rows, rng), self.columns(), self.laws()?);
        let mut draws =
            Draws::from_signal(latents, self.slopes().to_owned(), None, |signal, _| signal);
        for &(j, value) in self.layout().map_or(&[][..], |layout| &layout.constants) {
            draws.values.col_mut(j).fill(value);
        }
        for (j, column) in columns.iter().enumerate() {
            for (i, cell) in
                draws.values.col_as_slice_mut(self.place_in_table(j)).iter_mut().enumerate()
            {
                let offset =
                    offsets.as_ref().filter(|_| column.takes_offsets()).map_or(0.0, |all| all[i]);
                let x = (*cell + offset + self.intercepts[j] - column.coding.centre)
                    / column.coding.scale;
                *cell = column.coding.decode(laws[j].draw(x, rng));
            }
        }
        Ok(Draws { offsets, ..draws })
    }
}

impl Stored for MarginalFit {
    fn is_valid(&self) -> bool {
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
            && (law.is_adaptive || (has_grid && self.columns().grid_family().is_some()))
            && law
                .bumps
                .iter()
                .all(|bumps| bumps.is_whole(k) && self.latent == MarginalLatent::Learned)
            && law.axes.iter().all(|axis| {
                axis.is_like(&law.axes[0]) && self.latent == MarginalLatent::Independent
            })
            && law.weights.iter().all(|&weight| weight > 0.0)
            && [0, d].contains(&self.columns.len())
            && self.columns.iter().all(Column::is_valid)
            && self.columns.auxiliary_count() == self.own.len()
            && self.laws().is_ok()
            && self.penalty.as_ref().is_none_or(|penalty| penalty.is_valid(d))
            && self.widened.as_ref().is_none_or(|widened| widened.is_valid((d, k)))
    }
}
