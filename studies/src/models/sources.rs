//! Independent sources, mixed linearly: y = As.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, linalg, settings};
use rand::rngs::ChaCha8Rng;

use super::data_model::{DataModel, Draw, HELD_OUT_ROWS, declared_parameters, flagged_names};
use super::distributions::BaseDistribution;
use super::population::{Population, no_bound};
use super::sample::Sample;

/// The bound is a dense matrix with d⁴ entries.
const MAX_SOURCES_WITH_BOUND: usize = 40;

settings! {
    /// y = As, with a square A that is new in each replicate.
    pub(crate) struct Sources {
        /// The number of sources, which is also the number of columns.
        dim: usize = 5 => 1..=1000,
        /// The distribution of the sources: `gaussian`, `uniform`, `laplace`, `student-t`,
        /// `skewed`, `binary`, `bimodal`, `contaminated` or `cauchy`.
        latent: BaseDistribution = BaseDistribution::Laplace,
        /// The number of sources that are Gaussian instead of having the distribution given by
        /// `latent`.
        gaussian_sources: usize = 0,
        /// The condition number of the mixing matrix A, which is the ratio of its largest singular
        /// value to its smallest. Its singular vectors are random.
        condition: f64 = 10.0 => 1.0..=1e12,
    }
}

impl DataModel for Sources {
    declared_parameters!();

    fn name(&self) -> &str {
        "sources"
    }

    fn summary(&self) -> &str {
        "y = As: independent sources s under a random square mixing"
    }

    fn columns(&self) -> usize {
        self.dim
    }

    fn rank(&self) -> usize {
        self.dim
    }

    fn population(&self) -> Option<&dyn Population> {
        Some(self)
    }

    fn inactive_parameters(&self) -> Vec<&'static str> {
        flagged_names([("latent", self.gaussian_sources == self.dim), ("condition", self.dim == 1)])
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let mixing = self.draw_mixing(&mut draw.truth_rng())?;
        let mut sample = self.draw_rows(&mixing, draw.n, &mut draw.rng(0));
        if draw.latents {
            sample = sample.with_held_out(self.draw_rows(&mixing, HELD_OUT_ROWS, &mut draw.rng(1)));
        }
        Ok(sample.with_loadings(mixing))
    }
}

impl Population for Sources {
    /// Let the mixing matrix change by AE. With κ a source's Fisher information at unit variance, the pair
    /// (E_ab, E_ba) has the information [[κ_a, 1], [1, κ_b]], and is orthogonal to every other parameter.
    fn bound(&self, truth_seed: u64, _: usize) -> Result<Mat<f64>> {
        let d = self.dim;
        if d > MAX_SOURCES_WITH_BOUND {
            return Err(no_bound(&format!("there are over {MAX_SOURCES_WITH_BOUND} sources")));
        } else if (0..d).filter(|&a| self.distribution(a) == BaseDistribution::Gaussian).count() > 1
        {
            return Err(no_bound("the information is singular, since two sources are Gaussian"));
        }
        let kappa = |a: usize| {
            Some(self.distribution(a).fisher_information()? * self.distribution(a).variance()?)
        };
        let kappas: Option<Vec<f64>> = (0..d).map(kappa).collect();
        let kappas = kappas
            .ok_or_else(|| no_bound("the sources' Fisher information or variance is infinite"))?;
        let mixing = self.draw_mixing(&mut Draw::of_truth(truth_seed).truth_rng())?;
        let mut root = Mat::zeros(d * d, d * d);
        for (a, b) in (0..d).flat_map(|a| (0..a).map(move |b| (a, b))) {
            // These are the entries of the Cholesky factor of the inverse of the pair's information.
            let first = (kappas[b] / (kappas[a] * kappas[b] - 1.0)).sqrt();
            root.col_mut(a * d + b).subrows_mut(b * d, d).copy_from(mixing.col(a) * first);
            root.col_mut(a * d + b)
                .subrows_mut(a * d, d)
                .copy_from(mixing.col(b) * (-first / kappas[b]));
            root.col_mut(b * d + a)
                .subrows_mut(a * d, d)
                .copy_from(mixing.col(b) / kappas[b].sqrt());
        }
        Ok(root)
    }
}

impl Sources {
    fn distribution(&self, source: usize) -> BaseDistribution {
        if source < self.gaussian_sources { BaseDistribution::Gaussian } else { self.latent }
    }

    /// Checks that there are no more Gaussian sources than sources.
    fn check(&self) -> Result<()> {
        if self.gaussian_sources > self.dim {
            let detail = format!("must be at most `dim`, which is {}", self.dim);
            return Err(Error::setting("gaussian_sources", detail));
        }
        Ok(())
    }

    /// Draws A = USVᵀ with random orthogonal U and V, and singular values in geometric steps from 1 to `condition`.
    fn draw_mixing(&self, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        let d = self.dim;
        let mut random_orthogonal = || {
            linalg::orthonormal_basis(
                BaseDistribution::Gaussian.matrix(d, d, rng).as_ref(),
                "the matrix",
            )
        };
        let left = random_orthogonal()?;
        let right = random_orthogonal()?;
        let singular_value = |a: usize| self.condition.powf(a as f64 / (d - 1).max(1) as f64);
        let scaled = Mat::from_fn(d, d, |j, a| left[(j, a)] * singular_value(a));
        Ok(linalg::product(scaled.as_ref(), right.transpose()))
    }

    /// Draws `n` rows y = As for the `mixing` matrix A, with their sources s. The first
    /// `gaussian_sources` are Gaussian, and the rest follow `latent`.
    fn draw_rows(&self, mixing: &Mat<f64>, n: usize, rng: &mut ChaCha8Rng) -> Sample {
        let mut sources = Mat::zeros(n, self.dim);
        for a in 0..self.dim {
            self.distribution(a).fill(sources.col_as_slice_mut(a), rng);
        }
        Sample::new(linalg::product(sources.as_ref(), mixing.transpose())).with_latents(sources)
    }
}

#[cfg(test)]
mod tests {
    use latentkit_estimators::linalg::singular_values;

    use super::*;

    #[test]
    fn training_and_held_out_rows_share_a_mixing_of_the_stated_condition() {
        let model = Sources::default().latent(BaseDistribution::Binary).gaussian_sources(2);
        let draw = Draw { n: 50, seed: 1, truth_seed: 2, latents: true };
        let mixing = model.draw_mixing(&mut draw.truth_rng()).unwrap();
        let values = singular_values(mixing.as_ref()).unwrap();
        assert!((values[0] / values[4] - 10.0).abs() < 1e-12);
        let sample = model.sample(&draw).unwrap();
        for part in [&sample, sample.held_out().unwrap()] {
            let sources = part.latents().unwrap();
            assert!((sources * mixing.transpose() - part.values()).norm_max() < 1e-12);
            let is_binary = |a: usize| sources.col(a).iter().all(|s| s.abs() == 1.0);
            assert_eq!([0, 1, 2, 3, 4].map(is_binary), [false, false, true, true, true]);
        }
    }
}
