//! Independent sources, mixed linearly: y = As.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, linalg, settings};
use rand::rngs::ChaCha8Rng;

use super::data_model::{DataModel, Draw, TEST_ROWS, declared_parameters, idle_among};
use super::distributions::Shape;
use super::sample::Sample;

settings! {
    /// y = As, with a square A that is new in each replicate.
    pub(crate) struct Sources {
        /// Sources, and columns.
        dim: usize = 5 => 1..=1000,
        /// The sources' distribution: gaussian, uniform, laplace, student-t, skewed, binary, bimodal, contaminated or cauchy.
        latent: Shape = Shape::Laplace,
        /// How many of the sources are Gaussian instead.
        gaussian_sources: usize = 0,
        /// The ratio of A's largest singular value to its smallest. Its singular vectors are random.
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

    fn idle(&self) -> Vec<&'static str> {
        idle_among([("latent", self.gaussian_sources == self.dim), ("condition", self.dim == 1)])
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let mixing = self.mixing(&mut draw.truth_rng())?;
        let sample = self.rows(&mixing, draw.n, &mut draw.rng(0)).with_loadings(mixing.clone());
        Ok(match draw.latents {
            true => sample.with_held_out(self.rows(&mixing, TEST_ROWS, &mut draw.rng(1))),
            false => sample,
        })
    }
}

impl Sources {
    fn check(&self) -> Result<()> {
        if self.gaussian_sources > self.dim {
            let detail = format!("must be at most `dim`, which is {}", self.dim);
            return Err(Error::setting("gaussian_sources", detail));
        }
        Ok(())
    }

    fn mixing(&self, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        let d = self.dim;
        let mut rotation = || {
            linalg::orthonormal_basis(
                Self::draws(d, d, |_| Shape::Gaussian, rng).as_ref(),
                "the matrix",
            )
        };
        let (left, right) = (rotation()?, rotation()?);
        let stretch = |a: usize| self.condition.powf(a as f64 / (d - 1).max(1) as f64);
        let stretched = Mat::from_fn(d, d, |j, a| left[(j, a)] * stretch(a));
        Ok(linalg::product(stretched.as_ref(), right.transpose()))
    }

    fn draws(n: usize, d: usize, shape: impl Fn(usize) -> Shape, rng: &mut ChaCha8Rng) -> Mat<f64> {
        let mut draws = Mat::zeros(n, d);
        (0..d).for_each(|a| shape(a).fill(draws.col_as_slice_mut(a), rng));
        draws
    }

    fn rows(&self, mixing: &Mat<f64>, n: usize, rng: &mut ChaCha8Rng) -> Sample {
        let shape = |a| if a < self.gaussian_sources { Shape::Gaussian } else { self.latent };
        let sources = Self::draws(n, self.dim, shape, rng);
        Sample::new(linalg::product(sources.as_ref(), mixing.transpose())).with_latents(sources)
    }
}

#[cfg(test)]
mod tests {
    use latentkit_estimators::linalg::singular_values;

    use super::*;

    #[test]
    fn training_and_held_out_rows_share_a_mixing_of_the_stated_condition() {
        let model = Sources::default().latent(Shape::Binary).gaussian_sources(2);
        let draw = Draw { n: 50, seed: 1, truth_seed: 2, latents: true };
        let mixing = model.mixing(&mut draw.truth_rng()).unwrap();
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
