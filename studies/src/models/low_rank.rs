//! The low-rank data model: x = b + Vu with independent latents u, observed through noise.

use std::f64::consts::PI;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::internal::{orthonormal_basis, rules};
use latentkit_estimators::{Estimator, Result, settings};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::Poisson;
use serde::{Deserialize, Serialize};

use super::distributions::Shape;
use super::{DataModel, Draw, Sample, TEST_ROWS, bad_parameter, declared_parameters};

/// Rows generated at a time, so that the latents need not be kept.
const BLOCK: usize = 2048;

/// Counts up to here are exact in an f64.
const LARGEST_COUNT: f64 = 1e15;

/// The form of the d × k matrix V.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Subspace {
    Cosine,
    Random,
    Angle,
    Ramp,
    Fan,
    Given,
}

/// How a cell is observed, given its signal x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Observation {
    Additive,
    Multiplicative,
    BernoulliMean,
    PoissonMean,
    BernoulliLogit,
    PoissonLog,
}

impl Observation {
    /// E[y | x]
    pub(crate) fn mean(self, signal: f64) -> f64 {
        match self {
            Self::BernoulliLogit => statrs::function::logistic::logistic(signal),
            Self::PoissonLog => signal.exp(),
            _ => signal,
        }
    }
}

fn finite_list(values: &[f64], allowed: fn(&f64) -> bool, be: &'static str) -> rules::Verdict {
    rules::must(!values.is_empty() && values.iter().all(|x| x.is_finite() && allowed(x)), be)
}

settings! {
    /// x = b + Vu, observed through noise.
    pub(crate) struct LowRank {
        /// Columns, d.
        dim: usize = 10 => rules::count,
        /// Latents, k.
        rank: usize = 2 => rules::count,
        /// The form of V. `cosine`: unit columns cos(πm(j + ½)/d) for m = 1..k. `random`: orthonormal, new in each replicate.
        /// `angle`: d = 2, k = 1, at `angle`. `ramp`: k = 1, evenly spaced over `slopes`. `fan`: k = 2, row j at angle πj/d
        /// with lengths cycling through `slopes`. `given`: `loadings`.
        subspace: Subspace = Subspace::Cosine,
        /// The direction of `angle`, in degrees.
        angle: f64 = 30.0 => |angle| rules::must(angle.is_finite(), "finite"),
        /// The lengths used by `ramp` and `fan`.
        slopes: Vec<f64> = vec![0.5, 2.0] => |list| finite_list(list, |_| true, "a list of numbers"),
        /// V itself, as d rows of k numbers, for `given`.
        loadings: Vec<Vec<f64>> = Vec::new(),
        /// The latents' distribution before scaling. With variance 1: gaussian, uniform, laplace, student-t (5 degrees of
        /// freedom), skewed (a centred exponential), binary (±1). Otherwise: bimodal (−0.5 with probability 0.8 or else 2, plus
        /// N(0, 0.3²); variance 1.09), contaminated (N(0, 1) with probability 0.9 or else N(0, 10²); variance 10.9), cauchy (scale 1).
        latent: Shape = Shape::Gaussian,
        /// The latents' scales, cycled over the k of them.
        factor_sd: Vec<f64> = vec![1.0] => |list| finite_list(list, |sd| *sd > 0.0, "a list of positive numbers"),
        /// The intercepts b, cycled over the columns.
        intercepts: Vec<f64> = vec![0.0] => |list| finite_list(list, |_| true, "a list of numbers"),
        /// `additive`: x + noise. `multiplicative`: x(1 + noise). `bernoulli-mean`, `poisson-mean`: x is the mean.
        /// `bernoulli-logit`, `poisson-log`: x is the natural parameter.
        observation: Observation = Observation::Additive,
        /// The noise's distribution, from the same choices as `latent`.
        noise: Shape = Shape::Gaussian,
        /// The noise's scale: one number, or the ends of an even spread over the columns, or one for each column.
        noise_sd: Vec<f64> = vec![1.0] => |list| finite_list(list, |sd| *sd >= 0.0, "a list of numbers from 0"),
        /// The share of cells missing, completely at random.
        missing: f64 = 0.0 => rules::fraction,
        /// Above 1, each cell gets a weight, log-uniform with this ratio of largest to smallest, and noise of variance ∝ 1/weight.
        weight_spread: f64 = 1.0 => |spread| rules::must((1.0..=1e12).contains(spread), "from 1 to 1e12"),
    }
}

fn cycled(list: &[f64], index: usize) -> f64 {
    list[index % list.len()]
}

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
        Ok(sample.with_basis(orthonormal_basis(directions.as_ref())?))
    }

    fn limit(&self, estimator: &dyn Estimator) -> Option<f64> {
        crate::limits::limit(self, estimator)
    }
}

/// What the population limits need to know of the model.
impl LowRank {
    /// V, unless it is random.
    pub(crate) fn fixed_directions(&self) -> Option<Mat<f64>> {
        let d = self.dim as f64;
        let entry = |j: usize, a: usize| match self.subspace {
            Subspace::Cosine | Subspace::Random => {
                (PI * (a + 1) as f64 * (j as f64 + 0.5) / d).cos() * (2.0 / d).sqrt()
            }
            Subspace::Angle => [self.angle.to_radians().cos(), self.angle.to_radians().sin()][j],
            Subspace::Ramp => self.spread(&self.slopes, j),
            Subspace::Fan => {
                cycled(&self.slopes, j) * [(PI * j as f64 / d).cos(), (PI * j as f64 / d).sin()][a]
            }
            Subspace::Given => self.loadings[j][a],
        };
        (self.subspace != Subspace::Random).then(|| Mat::from_fn(self.dim, self.rank, entry))
    }

    pub(crate) fn latent_shape(&self) -> Shape {
        self.latent
    }

    pub(crate) fn latent_scale(&self, latent: usize) -> f64 {
        cycled(&self.factor_sd, latent)
    }

    pub(crate) fn intercept(&self, column: usize) -> f64 {
        cycled(&self.intercepts, column)
    }

    pub(crate) fn observed_as(&self) -> Observation {
        self.observation
    }

    pub(crate) fn noise_shape(&self) -> Shape {
        self.noise
    }

    pub(crate) fn noise_scale(&self, column: usize) -> f64 {
        self.spread(&self.noise_sd, column)
    }

    pub(crate) fn has_missing_cells(&self) -> bool {
        self.missing > 0.0
    }

    pub(crate) fn has_weights(&self) -> bool {
        self.weight_spread > 1.0
    }
}

impl LowRank {
    /// Column j's value from a list of one, of the two ends, or of all.
    fn spread(&self, list: &[f64], j: usize) -> f64 {
        match *list {
            [first, last] => first + (last - first) * j as f64 / (self.dim - 1) as f64,
            _ => cycled(list, j),
        }
    }

    fn random_directions(&self, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        let mut draws = Mat::zeros(self.dim, self.rank);
        (0..self.rank).for_each(|a| Shape::Gaussian.fill(draws.col_as_slice_mut(a), rng));
        orthonormal_basis(draws.as_ref())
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
            Observation::Additive | Observation::Multiplicative => {
                self.noise.fill(noise, rng);
                for (weight, noise) in weights.into_iter().flatten().zip(noise.iter_mut()) {
                    *weight = self.weight_spread.powf(rng.random::<f64>() - 0.5);
                    *noise /= weight.sqrt();
                }
                let (scale, pairs) = (self.noise_scale(j), cells.iter_mut().zip(noise));
                match observation {
                    Observation::Additive => pairs.for_each(|(x, noise)| *x += scale * *noise),
                    _ => pairs.for_each(|(x, noise)| *x *= 1.0 + scale * *noise),
                }
            }
            Observation::BernoulliMean | Observation::BernoulliLogit => {
                cells
                    .iter_mut()
                    .for_each(|x| *x = f64::from(rng.random::<f64>() < observation.mean(*x)));
            }
            Observation::PoissonMean | Observation::PoissonLog => {
                for x in cells {
                    let mean = observation.mean(*x);
                    if mean > LARGEST_COUNT {
                        return Err(bad_parameter(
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

    fn check(&self) -> Result<()> {
        let (d, k) = (self.dim, self.rank);
        let spreads = |list: &[f64]| list.len() <= 2 || list.len() == d;
        let given = self.loadings.len() == d && self.loadings.iter().all(|row| row.len() == k);
        let noisy = matches!(self.observation, Observation::Additive | Observation::Multiplicative);
        let rules = [
            (k < d, "rank", format!("must be below `dim`, which is {d}")),
            (d * k <= 10_000_000, "rank", "times `dim` must be at most 10000000".to_owned()),
            (
                self.subspace != Subspace::Angle || (d, k) == (2, 1),
                "subspace",
                "`angle` needs dim = 2 and rank = 1".to_owned(),
            ),
            (
                self.subspace != Subspace::Ramp || k == 1,
                "subspace",
                "`ramp` needs rank = 1".to_owned(),
            ),
            (
                self.subspace != Subspace::Ramp || spreads(&self.slopes),
                "slopes",
                format!("must have 1, 2 or {d} numbers"),
            ),
            (
                self.subspace != Subspace::Fan || k == 2,
                "subspace",
                "`fan` needs rank = 2".to_owned(),
            ),
            (
                self.subspace != Subspace::Given || given,
                "loadings",
                format!("must be {d} rows of {k} numbers"),
            ),
            (
                self.subspace == Subspace::Given || self.loadings.is_empty(),
                "loadings",
                "is used only with subspace = \"given\"".to_owned(),
            ),
            (spreads(&self.noise_sd), "noise_sd", format!("must have 1, 2 or {d} numbers")),
            (
                noisy || !self.has_weights(),
                "weight_spread",
                "needs additive or multiplicative noise".to_owned(),
            ),
        ];
        if let Some((_, name, detail)) = rules.into_iter().find(|(holds, ..)| !holds) {
            return Err(bad_parameter(name, detail));
        }
        let directions = self.fixed_directions();
        if let Some(Err(error)) =
            directions.as_ref().map(|directions| orthonormal_basis(directions.as_ref()))
        {
            return Err(bad_parameter("subspace", error.to_string()));
        }
        self.check_means(directions.as_ref())
    }

    /// Clipping a mean into its range would silently break the low rank, so it must lie there already.
    fn check_means(&self, directions: Option<&Mat<f64>>) -> Result<()> {
        let largest = match self.observation {
            Observation::BernoulliMean => 1.0,
            Observation::PoissonMean => f64::INFINITY,
            _ => return Ok(()),
        };
        let (low, high) = self.latent.support();
        for j in 0..self.dim {
            let reach = |a: usize| match directions.map(|v| v[(j, a)] * self.latent_scale(a)) {
                Some(0.0) => (0.0, 0.0),
                Some(slope) => ((slope * low).min(slope * high), (slope * low).max(slope * high)),
                None => {
                    (-high.max(-low) * self.latent_scale(a), high.max(-low) * self.latent_scale(a))
                }
            };
            let (least, most) = (0..self.rank)
                .map(reach)
                .fold((self.intercept(j), self.intercept(j)), |ends, by| {
                    (ends.0 + by.0, ends.1 + by.1)
                });
            if least < 0.0 || most > largest {
                let detail = format!(
                    "column {}'s mean ranges from {least:.3} to {most:.3}, outside 0 to {largest}; use a bounded `latent`, and adjust `intercepts` or `factor_sd`",
                    j + 1
                );
                return Err(bad_parameter("observation", detail));
            }
        }
        Ok(())
    }
}
