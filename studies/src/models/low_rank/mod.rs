//! The low-rank data model: x = b + Vu with independent latents u, observed through noise.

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

use super::data_model::{DataModel, Draw, TEST_ROWS, declared_parameters, idle_among};
use super::distributions::Shape;
use super::sample::Sample;
use parameters::{Response, Subspace};

/// Rows generated at a time, so that the latents need not be kept.
const BLOCK: usize = 2048;

/// Counts up to here are exact in an f64.
const LARGEST_COUNT: f64 = 1e15;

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
        let directions = match self.fixed_directions() {
            Some(directions) => directions,
            None => self.random_directions(&mut draw.truth_rng())?,
        };
        let mut sample = self.rows(&directions, draw.n, draw.latents, &mut draw.rng(0))?;
        if draw.latents {
            let complete = Self { missing: 0.0, ..self.clone() };
            sample = sample.with_held_out(complete.rows(
                &directions,
                TEST_ROWS,
                true,
                &mut draw.rng(1),
            )?);
        }
        let spread = |a: usize| self.latent_scale(a) * self.latent.variance().unwrap_or(1.0).sqrt();
        let noise = self
            .noise
            .variance()
            .filter(|_| self.observation == Response::Additive && !self.has_weights());
        let noise = noise.into_iter().flat_map(|variance| {
            (0..self.dim).map(move |j| variance * self.noise_scale(j).powi(2))
        });
        let sample = sample
            .with_loadings(Mat::from_fn(self.dim, self.rank, |j, a| directions[(j, a)] * spread(a)))
            .with_parameters(self.own_parameters())
            .with_parameters(Estimate::from_variables("noise_variances", noise));
        Ok(sample.with_basis(linalg::orthonormal_basis(directions.as_ref(), "the matrix")?))
    }

    fn limit(&self, estimator: &dyn Estimator) -> Option<f64> {
        limits::limit(self, estimator)
    }

    fn proportional_limit(&self, estimator: &dyn Estimator, n: usize) -> Option<f64> {
        limits::spiked(self, estimator, n)
    }

    fn idle(&self) -> Vec<&'static str> {
        let is_noiseless =
            !matches!(self.observation, Response::Additive | Response::Multiplicative);
        idle_among([
            ("angle", self.subspace != Subspace::Angle),
            (
                "slopes",
                !matches!(self.subspace, Subspace::Ramp | Subspace::Fan | Subspace::Scattered),
            ),
            ("thresholds", self.observation != Response::OrdinalLogit),
            ("dispersion", self.observation != Response::NegativeBinomialLog),
            ("loadings", self.subspace != Subspace::Given),
            ("noise", is_noiseless || self.noise_sd.iter().all(|&scale| scale == 0.0)),
            ("noise_sd", is_noiseless),
            ("weight_spread", is_noiseless),
        ])
    }
}

impl LowRank {
    fn random_directions(&self, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        let mut draws = Mat::zeros(self.dim, self.rank);
        (0..self.rank).for_each(|a| Shape::Gaussian.fill(draws.col_as_slice_mut(a), rng));
        if self.subspace == Subspace::Random {
            return linalg::orthonormal_basis(draws.as_ref(), "the matrix");
        }
        Ok(Mat::from_fn(self.dim, self.rank, |j, a| {
            draws[(j, a)] * self.row_length(j) / draws.row(j).norm_l2()
        }))
    }

    /// The true values of what `marginal` reports for a column in place of its intercept, or beside it.
    fn own_parameters(&self) -> Vec<Estimate> {
        let of_threshold = |(threshold, c): (&f64, usize)| {
            Estimate::from_variables(
                &format!("d{c}"),
                (0..self.dim).map(|j| self.intercept(j) + threshold),
            )
        };
        let intercepts =
            Estimate::from_variables("intercepts", (0..self.dim).map(|j| self.intercept(j)));
        match self.observation {
            Response::OrdinalLogit => {
                self.thresholds.iter().zip(1..).flat_map(of_threshold).collect()
            }
            Response::NegativeBinomialLog => [
                intercepts,
                Estimate::from_variables("dispersions", vec![self.dispersion; self.dim]),
            ]
            .concat(),
            _ => intercepts,
        }
    }

    fn rows(
        &self,
        directions: &Mat<f64>,
        n: usize,
        keep_latents: bool,
        rng: &mut ChaCha8Rng,
    ) -> Result<Sample> {
        let (d, k) = directions.shape();
        // Grown a block at a time, which spares a pass over the memory to zero it.
        let mut values = Mat::with_capacity(n, d);
        let mut kept = Mat::zeros(if keep_latents { n } else { 0 }, k);
        let mut weights = Mat::zeros(if self.has_weights() { n } else { 0 }, d);
        let (mut latents, mut noise) = (vec![0.0; k * BLOCK.min(n)], vec![0.0; BLOCK.min(n)]);
        for first in (0..n).step_by(BLOCK) {
            let (rows, height) = (first..(first + BLOCK).min(n), BLOCK.min(n - first));
            let (latents, noise) = (&mut latents[..k * height], &mut noise[..height]);
            values.resize_with(rows.end, d, |_, _| 0.0);
            self.latent.fill(latents, rng);
            for (a, latent) in latents.chunks_mut(height).enumerate() {
                let scale = self.latent_scale(a);
                latent.iter_mut().for_each(|u| *u *= scale);
                if keep_latents {
                    kept.col_as_slice_mut(a)[rows.clone()].copy_from_slice(latent);
                }
            }
            for j in 0..d {
                let cells = &mut values.col_as_slice_mut(j)[rows.clone()];
                cells.fill(self.intercept(j));
                for (latent, slope) in latents.chunks(height).zip(directions.row(j).iter()) {
                    cells.iter_mut().zip(latent).for_each(|(x, u)| *x += slope * u);
                }
                let weights =
                    self.has_weights().then(|| &mut weights.col_as_slice_mut(j)[rows.clone()]);
                self.observe(cells, j, weights, noise, rng)?;
                if self.has_missing_cells() {
                    cells
                        .iter_mut()
                        .filter(|_| rng.random_bool(self.missing))
                        .for_each(|y| *y = f64::NAN);
                }
            }
        }
        let sample = Sample::new(values);
        let sample = if keep_latents { sample.with_latents(kept) } else { sample };
        Ok(if self.has_weights() { sample.with_weights(weights) } else { sample })
    }

    /// Replaces the signal in `cells` of column `j` by its observation.
    fn observe(
        &self,
        cells: &mut [f64],
        j: usize,
        weights: Option<&mut [f64]>,
        noise: &mut [f64],
        rng: &mut ChaCha8Rng,
    ) -> Result<()> {
        let observation = self.observation;
        match observation {
            Response::Additive | Response::Multiplicative => {
                self.noise.fill(noise, rng);
                for (weight, noise) in weights.into_iter().flatten().zip(noise.iter_mut()) {
                    *weight = self.weight_spread.powf(rng.random::<f64>() - 0.5);
                    *noise /= weight.sqrt();
                }
                let (scale, pairs) = (self.noise_scale(j), cells.iter_mut().zip(noise));
                match observation {
                    Response::Additive => pairs.for_each(|(x, noise)| *x += scale * *noise),
                    _ => pairs.for_each(|(x, noise)| *x *= 1.0 + scale * *noise),
                }
            }
            Response::BernoulliMean | Response::BernoulliLogit => {
                cells
                    .iter_mut()
                    .for_each(|x| *x = f64::from(rng.random::<f64>() < observation.mean(*x)));
            }
            Response::OrdinalLogit => {
                for x in cells {
                    let response = *x - logit(rng.sample(Open01));
                    *x = self
                        .thresholds
                        .iter()
                        .filter(|&threshold| response + threshold > 0.0)
                        .count() as f64;
                }
            }
            Response::PoissonMean | Response::PoissonLog | Response::NegativeBinomialLog => {
                let factors = Gamma::new(self.dispersion.recip(), self.dispersion)
                    .ok()
                    .filter(|_| observation == Response::NegativeBinomialLog);
                for x in cells {
                    let mean = observation.mean(*x) * factors.map_or(1.0, |law| rng.sample(law));
                    if mean > LARGEST_COUNT {
                        return Err(Error::setting(
                            "factor_sd",
                            format!("a Poisson mean of {mean:.1e} is too large to draw from"),
                        ));
                    }
                    *x = Poisson::new(mean).map_or(0.0, |counts| rng.sample(counts));
                }
            }
        }
        Ok(())
    }
}
