//! The fit of the mixture estimator, and the cells that it takes for outliers.

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::loss::MixtureLoss;
use crate::core::{
    Context, Data, Draws, Fit, FitTraits, Fitted, NoiseMixture, Profile, Report, Result, Stored,
    Table, TableRows, stored_parts,
};
use crate::low_rank::factorisation::Factorisation;
use crate::low_rank::scoring::SolvedRows;
use crate::subspace::predictors;

/// A fitted [`Mixture`](crate::Mixture). Its loadings and scores are scaled as those of a
/// [`LowRankFit`](crate::LowRankFit).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MixtureFit {
    model: Factorisation,
    noise: NoiseMixture,
    history: Vec<f64>,
}

/// A cell that probably comes from the tails of the noise.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutlyingCell {
    /// Its row, from 0.
    pub row: usize,
    /// Its column, from 0.
    pub column: usize,
    /// Its value less the fitted signal.
    pub residual: f64,
    /// The posterior probability that its noise comes from outside the core of the mixture.
    pub probability: f64,
}

/// An outlier lies at least this many standard deviations from each component of the core.
const OUTLIER_DEVIATIONS: f64 = 3.0;

/// Returns Σ(p_c μ_c/σ_c²) / Σ(p_c/σ_c²) over the components of `noise`. This is about the location that
/// a fit with Student's t would estimate for that noise.
fn precision_weighted_mean(noise: &NoiseMixture) -> f64 {
    let precision = |proportion: f64, deviation: f64| proportion / deviation.powi(2);
    let total: f64 = noise.components().map(|(p, _, deviation)| precision(p, deviation)).sum();
    noise.components().map(|(p, mean, deviation)| mean * precision(p, deviation) / total).sum()
}

impl MixtureFit {
    /// Assembles the fit. `noise` and `history` are in the data's units.
    ///
    /// If the model has a posterior for incomplete new rows only, its intercepts are shifted by the
    /// [`precision_weighted_mean`] of the noise.
    pub(super) fn new(mut model: Factorisation, noise: NoiseMixture, history: Vec<f64>) -> Self {
        // A posterior that was taken over from the model has the model's intercepts, about which
        // the noise may be skewed.
        if let Some(shrinkage) =
            model.shrinkage.as_mut().filter(|shrinkage| !shrinkage.covers_complete_rows)
        {
            let centre = precision_weighted_mean(&noise);
            shrinkage.posterior.intercepts.iter_mut().for_each(|intercept| *intercept += centre);
        }
        Self { model, noise, history }
    }

    /// The distribution of the noise. Learned components are ordered by mean square, and their
    /// variances are biased low.
    pub fn noise(&self) -> &NoiseMixture {
        &self.noise
    }

    /// The d intercepts, or zeros if the fit has none.
    pub fn intercepts(&self) -> &[f64] {
        &self.model.intercepts
    }

    /// The objective after each EM step of the start that was kept.
    pub fn history(&self) -> &[f64] {
        &self.history
    }

    /// The outlying cells of `rows`, in reading order.
    ///
    /// The core of the mixture is its narrowest components, as many as hold over half of its weight. A cell
    /// is outlying if it more likely comes from the others, and lies 3 standard deviations from each of the core.
    pub fn outlying_cells(&self, rows: &Data<'_>) -> Result<Vec<OutlyingCell>> {
        self.find_outlying_cells(rows, &Context::default())
    }

    /// Does the work of [`outlying_cells`](Self::outlying_cells) in this `context`.
    fn find_outlying_cells(&self, rows: &Data<'_>, context: &Context) -> Result<Vec<OutlyingCell>> {
        let signal = self.model.fitted_matrix(&self.solve(rows, context)?, |x| x);
        let noise = self.noise.sorted();
        let core_components = (1..noise.means().len())
            .find(|&count| noise.proportions()[..count].iter().sum::<f64>() > 0.5)
            .unwrap_or(noise.means().len());
        let mut outliers = Vec::new();
        for row in 0..rows.rows() {
            for column in 0..rows.columns() {
                let residual = rows.values()[(row, column)] - signal[(row, column)];
                let has_weight = rows.weights().is_none_or(|weights| weights[(row, column)] > 0.0);
                let mut core = noise.components().take(core_components);
                if has_weight
                    && core.all(|(_, mean, deviation)| {
                        (residual - mean).abs() > OUTLIER_DEVIATIONS * deviation
                    })
                {
                    let probability = noise.responsibilities(residual).skip(core_components).sum();
                    if probability > 0.5 {
                        outliers.push(OutlyingCell { row, column, residual, probability });
                    }
                }
            }
        }
        Ok(outliers)
    }

    pub(crate) fn model(&self) -> &Factorisation {
        &self.model
    }

    /// Finds the scores of `rows` that maximise the mixture's likelihood.
    fn solve(&self, rows: &Data<'_>, context: &Context) -> Result<SolvedRows> {
        let (d, k) = self.model.basis.shape();
        let loss = MixtureLoss::for_scoring(
            &self.noise.shifted_and_scaled(0.0, self.model.scale.recip()),
            d,
            k,
        );
        self.model.solve_with_shrinkage(rows, |penalty| {
            self.model.solve(None, &loss, penalty, rows, context)
        })
    }
}

impl Fit for MixtureFit {
    stored_parts!(model; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.scores(rows, &Context::default())
    }

    fn scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        Ok(self.solve(rows, context)?.scores())
    }

    fn reconstruct(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        let mean = self.noise.mean();
        let at_scores = || Ok(self.model.fitted_matrix(&self.solve(rows, context)?, |x| x + mean));
        match self.model.posterior_means(
            rows,
            mean - precision_weighted_mean(&self.noise),
            at_scores,
            context,
        )? {
            Some(means) => Ok(means.into_matrix().into()),
            None => at_scores().map(Fitted::from),
        }
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        let centres: Vec<f64> = self.intercepts().iter().map(|b| b + self.noise.mean()).collect();
        predictors(latents, self.model.loadings.as_ref(), &centres)
    }

    fn cell_loss(&self, _column: usize, observed: f64, fitted: f64) -> f64 {
        -self.noise.log_density(observed - fitted + self.noise.mean())
    }

    fn traits(&self) -> FitTraits {
        FitTraits { is_robust: true, has_fixed_scores: true, ..FitTraits::default() }
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (latents, loadings) = profile.draw_latents(rows, self.model.loadings.as_ref(), rng)?;
        Ok(Draws::from_signal(latents, loadings, None, |signal, j| {
            signal + self.model.intercepts[j] + self.noise.draw(rng)
        }))
    }

    fn tables(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        let noise = [
            ("proportion", self.noise.proportions()),
            ("mean", self.noise.means()),
            ("standard_deviation", self.noise.deviations()),
        ];
        let outliers = self.find_outlying_cells(data, context)?;
        let each =
            |field: &dyn Fn(&OutlyingCell) -> f64| outliers.iter().map(field).collect::<Vec<f64>>();
        let cells = TableRows::Cells(outliers.iter().map(|cell| (cell.row, cell.column)).collect());
        let outliers = [
            ("value", each(&|cell| data.values()[(cell.row, cell.column)])),
            ("residual", each(&|cell| cell.residual)),
            ("probability", each(&|cell| cell.probability)),
        ];
        Ok(vec![
            Table::intercepts(self.intercepts()),
            Table::new("noise", TableRows::Numbered("component"), &noise),
            Table::new("outlying_cells", cells, &outliers),
            Table::new(
                "history",
                TableRows::Numbered("iteration"),
                &[("objective", &self.history)],
            ),
        ])
    }
}

impl Stored for MixtureFit {
    fn is_valid(&self) -> bool {
        self.model.is_valid() && self.noise.is_valid()
    }
}
