//! The low-rank data model: x = b + Vu with independent latents u, observed through noise.

mod bound;
mod limits;
mod parameters;
mod population;

pub(crate) use parameters::LowRank;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Estimate, Estimator, Result, linalg};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Gamma, Open01, Poisson};
use statrs::function::logistic::logit;

use super::data_model::{DataModel, Draw, HELD_OUT_ROWS, declared_parameters, flagged_names};
use super::distributions::BaseDistribution;
use super::population::{Moments, Patterns, Population};
use super::sample::Sample;
use parameters::{Response, Subspace};

/// Rows are generated in blocks of this many, so that the latents need not be kept. The order of the
/// random draws depends on it.
const BLOCK_ROWS: usize = 2048;

/// Counts up to here are exact in an f64.
const MAX_POISSON_MEAN: f64 = 1e15;

impl DataModel for LowRank {
    declared_parameters!();

    fn name(&self) -> &str {
        "low-rank"
    }

    fn summary(&self) -> &str {
        "x = b + Vu with independent latents u, observed through noise"
    }

    fn columns(&self) -> usize {
        self.dim
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let directions = self.directions(draw)?;
        let mut sample = self.draw_rows(&directions, draw.n, draw.latents, &mut draw.rng(0))?;
        if draw.latents {
            let complete = Self { missing: 0.0, ..self.clone() };
            let held_out =
                complete.draw_rows(&directions, HELD_OUT_ROWS, true, &mut draw.rng(1))?;
            sample = sample.with_held_out(held_out);
            sample.slopes = Some(directions.clone());
        }
        Ok(sample
            .with_loadings(self.loadings_along(&directions))
            .with_parameters(self.true_column_parameters())
            .with_basis(linalg::orthonormal_basis(directions.as_ref(), "the matrix")?))
    }

    fn limit(&self, estimator: &dyn Estimator) -> Option<f64> {
        limits::population_limit(self, estimator)
    }

    fn proportional_limit(&self, estimator: &dyn Estimator, n: usize) -> Option<f64> {
        limits::spiked_model_limit(self, estimator, n)
    }

    fn population(&self) -> Option<&dyn Population> {
        Some(self)
    }

    fn inactive_parameters(&self) -> Vec<&'static str> {
        let has_noise = self.observation.has_noise_term();
        flagged_names([
            ("angle", self.subspace != Subspace::Angle),
            (
                "slopes",
                !matches!(self.subspace, Subspace::Ramp | Subspace::Fan | Subspace::Scattered),
            ),
            ("thresholds", self.observation != Response::OrdinalLogit),
            ("dispersion", self.observation != Response::NegativeBinomialLog),
            ("loadings", self.subspace != Subspace::Given),
            ("noise", !has_noise || self.noise_sd.iter().all(|&scale| scale == 0.0)),
            ("noise_sd", !has_noise),
            ("noise_spread", !has_noise),
            ("condition_number", self.rank == 1),
            ("weight_spread", !has_noise),
        ])
    }
}

impl Population for LowRank {
    fn moments(&self, truth_seed: u64) -> Option<Moments> {
        let directions = self
            .directions(&Draw::of_truth(truth_seed))
            .ok()
            .filter(|_| !self.has_missing_cells())?;
        self.population_moments(&directions)
    }

    fn patterns(&self) -> Option<Patterns> {
        self.population_patterns()
    }

    fn bound(&self, truth_seed: u64, effort: usize) -> Result<Mat<f64>> {
        let draw = Draw::of_truth(truth_seed);
        bound::cramer_rao(self, &self.directions(&draw)?, effort, &mut draw.rng(0))
    }
}

impl LowRank {
    /// The matrix V of this `draw`.
    fn directions(&self, draw: &Draw) -> Result<Mat<f64>> {
        self.fixed_directions().map_or_else(|| self.random_directions(&mut draw.truth_rng()), Ok)
    }

    /// The loadings of latents of variance 1, given the `directions` V.
    fn loadings_along(&self, directions: &Mat<f64>) -> Mat<f64> {
        let latent_sd =
            |a: usize| self.latent_scale(a) * self.latent.variance().unwrap_or(1.0).sqrt();
        Mat::from_fn(self.dim, self.rank, |j, a| directions[(j, a)] * latent_sd(a))
    }

    /// Draws the d × k matrix V with standard normal entries. Under `random` its columns are then
    /// orthonormalised, and under `scattered` its rows are rescaled to the lengths in `slopes`.
    fn random_directions(&self, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        let draws = BaseDistribution::Gaussian.matrix(self.dim, self.rank, rng);
        if self.subspace == Subspace::Random {
            return linalg::orthonormal_basis(draws.as_ref(), "the matrix");
        }
        Ok(Mat::from_fn(self.dim, self.rank, |j, a| {
            draws[(j, a)] * self.max_row_norm(j) / draws.row(j).norm_l2()
        }))
    }

    /// The true intercepts, thresholds, dispersions or noise variances, under the names that estimators report.
    fn true_column_parameters(&self) -> Vec<Estimate> {
        let per_column = |name: &str, value: &dyn Fn(usize) -> f64| {
            Estimate::from_variables(name, (0..self.dim).map(value))
        };
        let mut parameters = Vec::new();
        if self.observation == Response::OrdinalLogit {
            for (threshold, level) in self.thresholds.iter().zip(1..) {
                parameters
                    .extend(per_column(&format!("d{level}"), &|j| self.intercept(j) + threshold));
            }
        } else {
            parameters.extend(per_column("intercepts", &|j| self.intercept(j)));
        }
        if self.observation == Response::NegativeBinomialLog {
            parameters.extend(per_column("dispersions", &|_| self.dispersion));
        }
        if self.observation == Response::Additive
            && !self.has_weights()
            && let Some(variance) = self.noise.variance()
        {
            parameters
                .extend(per_column("noise_variances", &|j| variance * self.noise_scale(j).powi(2)));
        }
        parameters
    }

    /// Draws `n` rows under the d × k `directions` V, with the model's weights and missing cells.
    /// The sample holds the true latents only if `keep_latents` is set.
    fn draw_rows(
        &self,
        directions: &Mat<f64>,
        n: usize,
        keep_latents: bool,
        rng: &mut ChaCha8Rng,
    ) -> Result<Sample> {
        let (d, k) = directions.shape();
        // Growing the matrix a block at a time spares a pass over the memory to zero it.
        let mut values = Mat::with_capacity(n, d);
        let mut all_latents = keep_latents.then(|| Mat::zeros(n, k));
        let mut weights = self.has_weights().then(|| Mat::zeros(n, d));
        let intercepts: Vec<f64> = (0..d).map(|j| self.intercept(j)).collect();
        let mut latent_buffer = vec![0.0; k * BLOCK_ROWS.min(n)];
        let mut noise_buffer = vec![0.0; BLOCK_ROWS.min(n)];
        for first in (0..n).step_by(BLOCK_ROWS) {
            let rows = first..(first + BLOCK_ROWS).min(n);
            let height = rows.len();
            values.resize_with(rows.end, d, |_, j| intercepts[j]);

            let latents = &mut latent_buffer[..k * height];
            self.latent.fill(latents, rng);
            for (a, latent) in latents.chunks_mut(height).enumerate() {
                let scale = self.latent_scale(a);
                latent.iter_mut().for_each(|u| *u *= scale);
                if let Some(all_latents) = &mut all_latents {
                    all_latents.col_as_slice_mut(a)[rows.clone()].copy_from_slice(latent);
                }
            }

            for j in 0..d {
                let cells = &mut values.col_as_slice_mut(j)[rows.clone()];

                for (latent, slope) in latents.chunks(height).zip(directions.row(j).iter()) {
                    cells.iter_mut().zip(latent).for_each(|(x, u)| *x += slope * u);
                }
                if self.observation.has_noise_term() {
                    let weights = weights
                        .as_mut()
                        .map(|weights| &mut weights.col_as_slice_mut(j)[rows.clone()]);
                    self.add_noise(cells, j, weights, &mut noise_buffer[..height], rng);
                } else {
                    self.draw_discrete(cells, rng)?;
                }
                if self.has_missing_cells() {
                    for cell in cells {
                        if rng.random_bool(self.missing) {
                            *cell = f64::NAN;
                        }
                    }
                }
            }
        }
        let mut sample = Sample::new(values);
        sample.latents = all_latents;
        sample.weights = weights;
        Ok(sample)
    }

    /// Replaces each signal x in the `cells` of column `j` by x + σε under additive noise, or by
    /// x(1 + σε) under multiplicative noise, where σ is the column's noise scale.
    ///
    /// If there are `weights`, each is set to a log-uniform draw w, and its ε is divided by √w.
    /// `noise` is scratch space.
    fn add_noise(
        &self,
        cells: &mut [f64],
        j: usize,
        weights: Option<&mut [f64]>,
        noise: &mut [f64],
        rng: &mut ChaCha8Rng,
    ) {
        self.noise.fill(noise, rng);
        if let Some(weights) = weights {
            for (weight, noise) in weights.iter_mut().zip(noise.iter_mut()) {
                *weight = self.weight_spread.powf(rng.random::<f64>() - 0.5);
                *noise /= weight.sqrt();
            }
        }
        let scale = self.noise_scale(j);
        let pairs = cells.iter_mut().zip(noise);
        match self.observation {
            Response::Additive => pairs.for_each(|(x, noise)| *x += scale * *noise),
            _ => pairs.for_each(|(x, noise)| *x *= 1.0 + scale * *noise),
        }
    }

    /// Replaces the signal in `cells` by a binary, ordinal or count response.
    fn draw_discrete(&self, cells: &mut [f64], rng: &mut ChaCha8Rng) -> Result<()> {
        let observation = self.observation;
        match observation {
            Response::BernoulliMean | Response::BernoulliLogit => {
                for x in cells {
                    *x = f64::from(rng.random::<f64>() < observation.mean(*x));
                }
            }
            Response::OrdinalLogit => {
                for x in cells {
                    let latent_response = *x - logit(rng.sample(Open01));
                    let levels_passed = self
                        .thresholds
                        .iter()
                        .filter(|&threshold| latent_response + threshold > 0.0);
                    *x = levels_passed.count() as f64;
                }
            }
            _ => {
                // A negative binomial count is a Poisson count whose mean has a gamma factor of mean 1.
                let gamma = Gamma::new(self.dispersion.recip(), self.dispersion)
                    .ok()
                    .filter(|_| observation == Response::NegativeBinomialLog);
                for x in cells {
                    let mean = observation.mean(*x) * gamma.map_or(1.0, |gamma| rng.sample(gamma));
                    if mean > MAX_POISSON_MEAN {
                        let detail =
                            format!("a Poisson mean of {mean:.1e} is too large to draw from");
                        return Err(Error::setting("factor_sd", detail));
                    }
                    *x = Poisson::new(mean).map_or(0.0, |poisson| rng.sample(poisson));
                }
            }
        }
        Ok(())
    }
}
