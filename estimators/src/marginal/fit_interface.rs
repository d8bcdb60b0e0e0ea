//! The [`Fit`] interface of a marginal model. The model leaves constant columns out, and its results are
//! expanded here to the whole table.

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::columns::Column;
use super::fit::{MarginalFit, RotateOn};
use super::gaussian_posterior::PosteriorMoments;
use super::latent::{MAX_RANK, MarginalLatent};
use super::varying_columns::RestrictedRotation;
use super::{approximate_scoring, assessment, curves, influence, scoring, tables, warnings};
use crate::core::{
    AxisRotation, Context, Data, Draws, ErrorKind, Estimate, Fit, FitTraits, Fitted, Influence,
    LatentPlots, Perturbations, Profile, Report, Result, RotationScale, Stored, Table, Warning,
    stored_parts,
};
use crate::influence::Jackknife;
use crate::likelihood::MarginalFamily;
use crate::numerics::linalg;

impl MarginalFit {
    /// The m × k posterior standard deviations of the latents of m rows. An empty row has NaN.
    pub fn score_deviations(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.posterior_moments(rows, None, &Context::default())?.deviations)
    }

    /// The d × (k + 1) standard errors of the slopes and, last, the intercepts, given the fitted `data`.
    ///
    /// They are those of a [`Jackknife`], which also has the errors of the other parameters and of rotated
    /// slopes. They are NaN if the estimate is not regular, as where the fit did not converge.
    pub fn standard_errors(&self, data: &Data<'_>) -> Result<Mat<f64>> {
        let (d, k) = self.slopes().shape();
        let errors = match Jackknife::new(self, data, &Context::default()) {
            Ok(jackknife) => jackknife.standard_errors(None)?,
            Err(error) if error.kind() == ErrorKind::Numerical => {
                return Ok(Mat::full(d, k + 1, f64::NAN));
            }
            Err(error) => return Err(error),
        };
        let intercepts = Estimate::from_variables("intercepts", self.intercepts().iter().copied());
        let mut all = errors.loadings().to_owned();
        all.resize_with(d, k + 1, |j, _| errors.of(&intercepts[j]).unwrap_or(f64::NAN));
        Ok(all)
    }

    /// The posterior means and standard deviations of the rows' latents, after any `rotation`.
    pub(super) fn posterior_moments(
        &self,
        rows: &Data<'_>,
        rotation: Option<&dyn AxisRotation>,
        context: &Context,
    ) -> Result<PosteriorMoments> {
        if self.is_approximate() {
            return approximate_scoring::posterior_moments(self, rows, rotation, context);
        }
        scoring::posterior_moments(self, rows, rotation, context)
    }

    /// Puts any constant columns back among the `cells` of the model's columns.
    fn expand_cells(&self, cells: Mat<f64>) -> Mat<f64> {
        match self.varying() {
            Some(varying) => varying.expand_cells(cells.as_ref()),
            None => cells,
        }
    }

    /// Converts `tables` of the model's columns to the whole table, with NaN for any constant column.
    fn expand_tables(&self, tables: Vec<Table>) -> Vec<Table> {
        match self.varying() {
            Some(varying) => tables.into_iter().map(|table| varying.expand_table(table)).collect(),
            None => tables,
        }
    }
}

impl Fit for MarginalFit {
    stored_parts!(;);

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        Some(self.expanded.as_ref().map_or(&self.basis, |expanded| &expanded.basis).as_ref())
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        Some(self.slopes())
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.scores(rows, &Context::default())
    }

    fn scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        if self.is_approximate() {
            return Ok(self.posterior_moments(rows, None, context)?.means);
        }
        scoring::scores(self, rows, context)
    }

    /// The posterior mean of each cell's expected value.
    fn reconstruct(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        let fitted_values = if self.is_approximate() {
            approximate_scoring::fitted_values
        } else {
            scoring::fitted_values
        };
        Ok(self.expand_cells(fitted_values(self, rows, context)?).into())
    }

    fn signal(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        let scores = self.scores(rows, context)?;
        let signal = Fitted::from_factors(&scores, None, &self.slopes, &self.intercepts, |x| x);
        Ok(self.expand_cells(signal.into_matrix()))
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.expand_cells(scoring::expected_values(self, latents)?))
    }

    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        scoring::log_likelihood(self, rows, context)
    }

    fn cell_loss(&self, column: usize, observed: f64, fitted: f64) -> f64 {
        let in_model =
            self.varying().map_or(Ok(column), |varying| varying.kept.binary_search(&column));
        // A column that was left out has no likelihood, and so no loss.
        let Ok(j) = in_model else { return 0.0 };
        match self.columns.get(j) {
            _ if fitted.is_nan() => fitted,
            Some(column) => column.prediction_loss(observed, fitted),
            None => Column::uncoded(self.family).prediction_loss(observed, fitted),
        }
    }

    fn tables(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        let mut all = tables::parameter_tables(self);
        all.extend(tables::axis_tables(self, data, None, context)?);
        all.extend(tables::residual_pairs(self, data, context)?);
        Ok(self.expand_tables(all))
    }

    fn rotated_tables(
        &self,
        data: &Data<'_>,
        rotation: &dyn AxisRotation,
        context: &Context,
    ) -> Result<Vec<Table>> {
        let restricted = self.varying().map(|varying| RestrictedRotation { rotation, varying });
        let rotation = restricted.as_ref().map_or(rotation, |restricted| restricted);
        Ok(self.expand_tables(tables::axis_tables(self, data, Some(rotation), context)?))
    }

    fn unique_variances(&self, _: &Data<'_>) -> Result<Option<Vec<f64>>> {
        let deviations = self.for_all_columns(&self.noise_deviations, 0.0);
        let is_continuous = self.columns().iter().all(Column::is_continuous);
        Ok(is_continuous
            .then(|| deviations.iter().map(|deviation| deviation * deviation).collect()))
    }

    fn fit_statistics(
        &self,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Vec<(&'static str, f64)>> {
        assessment::fit_statistics(self, data, context)
    }

    fn latent_plots(&self) -> LatentPlots<'_> {
        let is_learned = self.latent == MarginalLatent::Learned;
        LatentPlots {
            curves: curves::all(self),
            distribution: is_learned.then(|| self.latent_distribution()),
        }
    }

    /// Warns of ordinal cells whose level did not occur in the fitted data.
    fn row_warnings(&self, rows: &Data<'_>) -> Result<Vec<Warning>> {
        let columns =
            self.columns.iter().enumerate().map(|(j, column)| (self.index_in_table(j), column));
        Ok(warnings::unknown_levels(columns, rows).into_iter().collect())
    }

    fn traits(&self) -> FitTraits {
        let rotation_scale = match self.rotate_on {
            RotateOn::Standardized => {
                RotationScale::Standardized(self.for_all_columns(&self.noise_deviations, 1.0))
            }
            _ => RotationScale::Slopes,
        };
        FitTraits {
            is_robust: !self.columns.has_family(MarginalFamily::Gaussian),
            has_identified_axes: self.latent == MarginalLatent::Independent,
            has_standard_errors: true,
            is_sieve: self.latent != MarginalLatent::Normal
                || (self.approximation.is_none()
                    && self.report.guesses.iter().any(|guess| guess.setting == "latent")),
            rotation_scale,
            ..FitTraits::default()
        }
    }

    fn influence(
        &self,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        influence::influence(self, data, perturbations, context)
    }

    fn estimates(&self, _: &Data<'_>, _: &Context) -> Result<Vec<Estimate>> {
        let mut estimates = tables::estimates(self);
        for estimate in &mut estimates {
            estimate.variable = estimate.variable.map(|j| self.index_in_table(j));
        }
        Ok(estimates)
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let latents = match self.latent {
            MarginalLatent::Normal => linalg::random_normal(rows, self.slopes.ncols(), rng),
            _ => self.distribution.draw(rows, rng)?,
        };
        let offsets = profile.draw_offsets(rows, rng);
        let mut draws =
            Draws::from_signal(latents, self.slopes().to_owned(), None, |signal, _| signal);
        if let Some(varying) = self.varying() {
            varying.constants.iter().for_each(|&(j, value)| draws.values.col_mut(j).fill(value));
        }
        for (j, (column, likelihood)) in self.columns().iter().zip(self.likelihoods()?).enumerate()
        {
            let offsets = offsets.as_ref().filter(|_| column.takes_offsets());
            let coding = &column.coding;
            for (i, cell) in
                draws.values.col_as_slice_mut(self.index_in_table(j)).iter_mut().enumerate()
            {
                let predictor =
                    *cell + offsets.map_or(0.0, |offsets| offsets[i]) + self.intercepts[j];
                *cell =
                    coding.decode(likelihood.draw((predictor - coding.centre) / coding.scale, rng));
            }
        }
        Ok(Draws { offsets, ..draws })
    }
}

impl Stored for MarginalFit {
    fn is_valid(&self) -> bool {
        let (d, k) = self.slopes.shape();
        let needs_no_noise = self.noise_deviations.is_empty() && self.rotate_on == RotateOn::Slopes;
        (1..=d.min(MAX_RANK)).contains(&k)
            && self.basis.shape() == (d, k)
            && self.intercepts.len() == d
            && (self.noise_deviations.len() == d || needs_no_noise)
            && self.distribution.is_valid(self.latent, k)
            && (self.distribution.is_adaptive || self.columns().grid_family().is_some())
            && [0, d].contains(&self.columns.len())
            && self.columns.iter().all(Column::is_valid)
            && self.columns.auxiliary_count() == self.auxiliary.len()
            && self.likelihoods().is_ok()
            && self.penalty.as_ref().is_none_or(|penalty| penalty.is_valid(d))
            && self.expanded.as_ref().is_none_or(|expanded| expanded.is_valid(d, k))
    }
}
