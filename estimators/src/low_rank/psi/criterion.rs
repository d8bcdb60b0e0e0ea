//! The consistency criterion Ψ(V; x) = E max over u of log p(y | uVᵀ) at one subspace V, where the row y
//! is drawn given the signal x.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::sample_space::{Population, SampleSpace};
use crate::core::{Context, Data, Error, Observation, Result};
use crate::likelihood::Family;
use crate::low_rank::absolute_loss::SmoothedAbsolute;
use crate::low_rank::dense::{Loss, Problem, Tiles, TilingOptions};
use crate::low_rank::mixture::MixtureLoss;
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lanes::LANES;
use crate::numerics::linalg;

/// A value of [`Psi`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PsiValue {
    /// The expected maximum log-likelihood of a row.
    pub value: f64,
    /// The Monte Carlo standard error; `None` for a closed form, a sum or a quadrature.
    pub standard_error: Option<f64>,
}

/// The expected maximum log-likelihood of one row, as a function of the subspace.
///
/// It has a closed form for Gaussian noise, and for Laplace noise with a line in the plane. It is a
/// sum for discrete rows with up to 2¹⁸ likely outcomes. For mixture noise with a line in the plane
/// it is a quadrature, unless that needs too many nodes. In every other case it falls back to a
/// Monte Carlo mean, with the same draws for every subspace, and has a standard error.
///
/// ```
/// # use latentkit_estimators::{Observation, Psi, faer::mat};
/// let psi = Psi::new(Observation::Logistic, &[0.0, 0.0])?;
/// let diagonal = psi.at(mat![[1.0], [1.0]].as_ref())?;
/// assert!((diagonal.value + 2.0_f64.ln()).abs() < 1e-9);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
#[derive(Debug)]
pub struct Psi {
    population: Population,
    draws: usize,
    context: Context,
    outcomes: OnceLock<SampleSpace>,
}

const DEFAULT_DRAWS: usize = 20_000;

/// The draws are held in memory, so their cells are limited.
const MAX_CELLS: usize = 1 << 26;

/// The largest absolute log mean of a Poisson signal. At e²⁵ ≈ 7 × 10¹⁰, the terms y ln μ and ln y! of the
/// log-likelihood are near 10¹², so their difference keeps only about four decimals.
const MAX_LOG_MEAN: f64 = 25.0;

/// Beyond this many noise scales, a signal leaves the noise too few digits.
const MAX_SIGNAL_TO_NOISE: f64 = 1e6;

impl Psi {
    /// Creates Ψ(·; x) for the `signal` x, which has an entry for each of the d columns.
    pub fn new(observation: Observation, signal: &[f64]) -> Result<Self> {
        Self::averaged(observation, MatRef::from_row_major_slice(signal, 1, signal.len()), &[1.0])
    }

    /// Creates Ψ averaged over m × d `signals` with these relative `weights`, which is the limit of the mean
    /// log-likelihood.
    pub fn averaged(
        observation: Observation,
        signals: MatRef<'_, f64>,
        weights: &[f64],
    ) -> Result<Self> {
        let total: f64 = weights.iter().sum();
        if weights.len() != signals.nrows()
            || !total.is_normal()
            || weights.iter().any(|&w| w < 0.0)
        {
            return Err(Error::data(
                "each signal needs a finite, non-negative weight, and one must be positive",
            ));
        }
        if signals.ncols() < 2 || !signals.is_all_finite() {
            return Err(Error::data("a signal must be at least 2 finite numbers"));
        }
        let scale = observation.scale();
        if !(1e-60..=1e60).contains(&scale) {
            return Err(Error::data(format!(
                "the scale of the noise must be from 1e-60 to 1e60, and is {scale}"
            )));
        }
        let limit = if observation == Observation::Poisson {
            MAX_LOG_MEAN
        } else {
            MAX_SIGNAL_TO_NOISE * scale
        };
        if signals.norm_max() > limit {
            return Err(Error::data(format!("the entries of a signal must lie within ±{limit}")));
        }
        let probabilities = weights.iter().map(|weight| weight / total).collect();
        Ok(Self {
            population: Population { observation, signals: signals.to_owned(), probabilities },
            draws: DEFAULT_DRAWS,
            context: Context::default(),
            outcomes: OnceLock::new(),
        })
    }

    /// Sets the number of Monte Carlo draws, where they are needed. The default is 20,000.
    #[must_use]
    pub fn with_draws(self, draws: usize) -> Self {
        Self { draws, outcomes: OnceLock::new(), ..self }
    }

    /// Sets the seed of the draws, the threads and the means of cancelling.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, outcomes: OnceLock::new(), ..self }
    }

    /// Evaluates Ψ at the span of the d × k `directions`, by the method that [`Psi`] describes.
    /// Where no finite u attains a row's maximum, the supremum is used. It fails if Monte Carlo
    /// draws are needed and their number is below 2 or above 2²⁶/d.
    pub fn at(&self, directions: MatRef<'_, f64>) -> Result<PsiValue> {
        let d = self.population.signals.ncols();
        if directions.nrows() != d {
            let rows = directions.nrows();
            return Err(Error::data(format!(
                "the directions have {rows} rows and the signal has {d} entries"
            )));
        }
        self.context.checkpoint(0, 0)?;
        let mut basis = linalg::orthonormal_basis(directions, "the matrix of directions")?;
        // Discrete rows make Ψ jump where a loading is zero, so rounding must not decide that.
        for loading in basis.col_iter_mut().flat_map(|column| column.iter_mut()) {
            if loading.abs() < 4.0 * f64::EPSILON {
                *loading = 0.0;
            }
        }
        let normal = (basis.shape() == (2, 1)).then(|| [-basis[(1, 0)], basis[(0, 0)]]);
        let exact = |value| Ok(PsiValue { value, standard_error: None });
        match (&self.population.observation, normal) {
            (&Observation::Gaussian(deviation), _) => {
                return exact(self.gaussian_closed_form(deviation, &basis));
            }
            (&Observation::Laplace(scale), Some(normal)) => {
                return exact(self.laplace_in_plane(scale, normal));
            }
            (Observation::Mixture(noise), Some(normal)) => {
                if let Some(outcomes) =
                    SampleSpace::from_quadrature(&self.population, noise, normal)
                {
                    return self.mean_log_likelihood(&outcomes, basis);
                }
            }
            _ => {}
        }
        self.mean_log_likelihood(self.sample_space()?, basis)
    }

    /// Returns the rows to average over, which are computed once: every likely outcome if they can be
    /// enumerated, and otherwise random draws. The number of draws is checked only in that case.
    fn sample_space(&self) -> Result<&SampleSpace> {
        if let Some(outcomes) = self.outcomes.get() {
            return Ok(outcomes);
        }
        if let Some(outcomes) = SampleSpace::from_enumeration(&self.population) {
            return Ok(self.outcomes.get_or_init(|| outcomes));
        }
        let max_draws = MAX_CELLS / self.population.signals.ncols();
        if !(2..=max_draws).contains(&self.draws) {
            return Err(Error::setting("draws", format!("must be from 2 to {max_draws}")));
        }
        let draw = || SampleSpace::from_draws(&self.population, self.draws, &self.context);
        Ok(self.outcomes.get_or_init(draw))
    }

    /// Computes Ψ under Gaussian noise, where the residual is the signal's distance from the subspace plus
    /// noise in d − k dimensions.
    fn gaussian_closed_form(&self, deviation: f64, basis: &Mat<f64>) -> f64 {
        let d = basis.nrows() as f64;
        let k = basis.ncols() as f64;
        let inside = linalg::product(self.population.signals.as_ref(), basis.as_ref());
        let mut outside = self.population.signals.clone();
        linalg::multiply_add(outside.as_mut(), -1.0, inside.as_ref(), basis.transpose());
        let rows = outside.row_iter().zip(&self.population.probabilities);
        let distance: f64 = rows.map(|(row, p)| p * (row.norm_l2() / deviation).powi(2)).sum();
        -d * (deviation * TAU.sqrt()).ln() - 0.5 * (d - k + distance)
    }

    /// Computes Ψ under Laplace noise in the plane, where the L1 distance from y to the line with `normal` n
    /// is |n·y| / max |nⱼ|.
    fn laplace_in_plane(&self, scale: f64, normal: [f64; 2]) -> f64 {
        let a = normal[0].abs();
        let b = normal[1].abs();
        let larger = a.max(b);
        let ratio = a.min(b) / a.max(b);
        let distance = |(projection, p): (f64, f64)| {
            p * mean_absolute_laplace_sum(projection.abs() / (scale * larger), ratio)
        };
        -2.0 * (2.0 * scale).ln() - self.population.projections(normal).map(distance).sum::<f64>()
    }

    /// Computes Ψ as the probability-weighted mean over the rows in `outcomes` of the log-likelihood,
    /// maximised over the scores in this orthonormal `basis`. It has a standard error if the rows are
    /// random draws.
    fn mean_log_likelihood(&self, outcomes: &SampleSpace, basis: Mat<f64>) -> Result<PsiValue> {
        let (d, k) = basis.shape();
        let scale = self.population.observation.scale();
        let mixture;
        let (loss, constant): (&dyn Loss, f64) = match &self.population.observation {
            Observation::Logistic => (&Family::Bernoulli, 0.0),
            Observation::Poisson => (&Family::Poisson, 0.0),
            Observation::Mixture(noise) => {
                mixture =
                    MixtureLoss::for_scoring(&noise.shifted_and_scaled(0.0, scale.recip()), d, k);
                (&mixture, -scale.ln())
            }
            _ => (&SmoothedAbsolute::NEARLY_EXACT, -(2.0 * scale).ln()),
        };
        let context = &self.context;
        let tiles =
            Tiles::new(&Data::new(outcomes.rows.as_ref())?, TilingOptions::new(k, 0.0), context);
        let problem =
            Problem { tiles: &tiles, rank: k, intercept: false, ridge: 0.0, context, known: None };
        let scored =
            problem.score(loss, &ColumnParameters { loadings: basis, intercepts: vec![0.0; d] });

        let log_likelihood =
            |i: usize| outcomes.saturated[i] - scored.objectives[i / LANES][i % LANES];
        let weights = || outcomes.weights.iter().enumerate();
        let mean: f64 = weights().map(|(i, weight)| weight * log_likelihood(i)).sum();
        let variance: f64 =
            weights().map(|(i, weight)| weight * (log_likelihood(i) - mean).powi(2)).sum();
        let standard_error =
            outcomes.is_random.then(|| (variance / (self.draws - 1) as f64).sqrt());
        Ok(PsiValue { value: mean + d as f64 * constant, standard_error })
    }
}

/// Computes E|m + Z₁ + tZ₂| for independent unit Laplace variables, m ≥ 0 and t in [0, 1].
///
/// It is m + (e⁻ᵐ − t³e^(−m/t))/(1 − t²), here with the factor 1 − t cancelled.
fn mean_absolute_laplace_sum(m: f64, t: f64) -> f64 {
    let exponent = m * (1.0 - t) / t;
    let tail = match (t > 0.0, exponent > 0.0) {
        (false, _) => 0.0,
        (true, false) => t * t * m,
        (true, true) => -t.powi(3) * (-exponent).exp_m1() / (1.0 - t),
    };
    m + (-m).exp() * (1.0 + t + t * t + tail) / (1.0 + t)
}
