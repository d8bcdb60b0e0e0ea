//! Natural exponential families with no auxiliary parameter: log p(y | x) = yx − A(x) + h(y).

use pulp::Simd;
use rand::rngs::ChaCha8Rng;

use super::cell::{CellAtNodes, CellLikelihood, Moments};
use super::description::{Coding, Description, Margin};
use super::ordinal;
use crate::core::{Domain, Work};
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss};
use crate::simd;

/// A family whose natural parameter x is the linear predictor, and may be any real number.
///
/// Its [`SmoothLoss`] is half the deviance, `saturated(y)` − log p(y | x), whose derivatives are A′ − y and A″.
pub(crate) trait ExponentialFamily: SmoothLoss {
    /// The values that y can take.
    fn domain(&self) -> Domain;

    /// The largest value that y can take, if it is a bounded count.
    fn largest(&self) -> Option<u32> {
        None
    }

    /// Whether A is the exponential function, so that an offset multiplies the mean.
    fn is_log_linear(&self) -> bool {
        false
    }

    /// A(x) and A′(x). Like the loss, it must be `#[inline(always)]`, free of branches and finite for every x.
    fn cumulant_and_mean<S: Simd>(&self, x: f64) -> (f64, f64)
    where
        Self: Sized;

    /// Returns each row's sum of half deviances by a faster kernel for weights of 0 and 1, or `None` if
    /// the family has no such kernel. `_cells` holds the values, the weights and the predictors. The
    /// derivatives in the predictors are written to `_first` and `_second`.
    fn fast_unweighted_losses(
        &self,
        _cells: [&[Lanes]; 3],
        _first: &mut [Lanes],
        _second: &mut [Lanes],
    ) -> Option<Lanes> {
        None
    }

    /// Does what [`CellLikelihood::evaluate`] does, by a faster kernel than [`SmoothLoss::at`]. If the
    /// family has none for `y`, it returns the `nodes` untouched.
    fn try_fast_losses_at_nodes<'a>(
        &self,
        _y: f64,
        nodes: CellAtNodes<'a>,
    ) -> Option<CellAtNodes<'a>> {
        Some(nodes)
    }

    /// The operations that the loss of one cell takes, for the benchmarks.
    fn cell_work(&self, is_unweighted: bool) -> Work;

    /// The log of the base measure, h(y).
    fn log_base_measure(&self, y: f64) -> f64;

    /// The log-likelihood of the saturated model, in which the mean equals `y`.
    fn saturated(&self, y: f64) -> f64;

    /// The inverse link A′(x).
    fn mean(&self, x: f64) -> f64;

    /// The natural parameter that gives `mean`. It is infinite at the ends of the mean's range.
    fn link(&self, mean: f64) -> f64;

    /// The variance function: A″ as a function of the mean.
    fn variance(&self, mean: f64) -> f64;

    /// Replaces each of the `derivatives` A′(x) − y of the loss of `y` by the second derivative A″(x).
    fn differentiate_again(&self, y: f64, derivatives: &mut [f64]) {
        derivatives.iter_mut().for_each(|derivative| *derivative = self.variance(*derivative + y));
    }

    /// The unit deviance of `y` at `mean`. It is finite even where `mean` has rounded to an end of its range.
    fn deviance(&self, y: f64, mean: f64) -> f64;

    /// A finite estimate of the natural parameter from each single cell, for starting values.
    fn initial_predictors(&self, y: Lanes) -> Lanes;

    /// Draws a cell at the natural parameter `x`.
    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64;

    /// The standard deviation of the noise on the scale of x, by default from the delta method.
    fn noise_deviation(&self, column_mean: f64) -> f64 {
        self.variance(column_mean).sqrt().recip()
    }
}

/// The description of an exponential family for marginal maximum likelihood.
#[inline]
pub(super) fn describe<F: ExponentialFamily + Default + Send + 'static>() -> Description {
    let family = F::default();
    Description {
        domain: family.domain(),
        largest: family.largest(),
        is_categorical: family.domain() == Domain::Binary,
        is_log_linear: family.is_log_linear(),
        auxiliary_count: |_, _| 0,
        likelihood: |coding, auxiliary| match auxiliary {
            // A binary item is a graded response with two levels, whose kernel needs no logarithm.
            _ if !coding.levels.is_empty() => (ordinal::DESCRIPTION.likelihood)(coding, auxiliary),
            [] => Some(Box::new(ExponentialLikelihood(F::default()))),
            _ => None,
        },
        omitted_log_likelihood: |y| F::default().saturated(y),
        start: |margin, _| start_intercept(&F::default(), margin),
        prediction_loss: |coding, y, fitted| coded_deviance(&F::default(), coding, y, fitted),
        ..Description::DEFAULT
    }
}

/// The intercept that reproduces the column's mean: exactly under a log link, and nearly under a logit.
fn start_intercept(family: &impl ExponentialFamily, margin: &Margin<'_>) -> f64 {
    if family.is_log_linear() {
        margin.log_linear_intercept()
    } else {
        family.link(margin.mean) * margin.logit_attenuation()
    }
}

/// The unit deviance of `y` at `mean`. For a binary column whose two values are not 0 and 1, both
/// arguments are first mapped to the scale on which they are.
fn coded_deviance(family: &impl ExponentialFamily, coding: &Coding, y: f64, mean: f64) -> f64 {
    match coding.levels[..] {
        [low, high] if [low, high] != [0.0, 1.0] => {
            family.deviance(coding.encode(y), (mean - low) / (high - low))
        }
        _ => family.deviance(y, mean),
    }
}

/// The cell likelihood of an exponential family. Its loss is half the deviance.
pub(super) struct ExponentialLikelihood<F>(pub F);

impl<F: ExponentialFamily + Send> CellLikelihood for ExponentialLikelihood<F> {
    fn auxiliary_per_cell(&self) -> usize {
        0
    }

    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>) {
        if let Some(nodes) = self.0.try_fast_losses_at_nodes(y, nodes) {
            add_losses(&self.0, y, nodes);
        }
    }

    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives {
        self.0.at::<pulp::Scalar>(y, x)
    }

    fn initial_predictor(&self, y: f64) -> Option<f64> {
        self.0.is_log_linear().then(|| self.0.link(y + 0.5))
    }

    fn apply_inverse_link(&self, predictors: &mut [f64], _: &[f64]) {
        means_and_cumulants(&self.0, predictors, &mut vec![0.0; predictors.len()]);
    }

    fn transformed(&self, y: f64, column_mean: f64) -> f64 {
        if self.0.is_log_linear() { bounded_count(y, column_mean) } else { y }
    }

    fn transformed_moments(&self, x: f64, column_mean: f64) -> Moments {
        let mean = self.0.mean(x);
        if self.0.is_log_linear() {
            bounded_count_moments(column_mean, |t| (mean * t.exp_m1()).exp())
        } else {
            Moments { mean, variance: self.0.variance(mean) }
        }
    }

    fn noise_deviation(&self, column_mean: f64) -> f64 {
        self.0.noise_deviation(column_mean)
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        self.0.draw(x, rng)
    }
}

/// Returns −exp(−`y`/`column_mean`), an increasing and bounded function of a count. Correlations are
/// computed from it, since those of raw counts are dominated by a few large ones.
pub(super) fn bounded_count(y: f64, column_mean: f64) -> f64 {
    -(-y / column_mean).exp()
}

/// The moments of [`bounded_count`], from the moment generating function `mgf` of the count.
pub(super) fn bounded_count_moments(column_mean: f64, mgf: impl Fn(f64) -> f64) -> Moments {
    let first = mgf(-1.0 / column_mean);
    Moments { mean: -first, variance: mgf(-2.0 / column_mean) - first.powi(2) }
}

/// Replaces each predictor x by the mean A′(x), and writes −A(x) to `minus_cumulants`.
#[pulp::with_simd(means_and_cumulants = simd::arch())]
#[inline(always)]
pub(super) fn means_and_cumulants_with<S: Simd, F: ExponentialFamily>(
    _: S,
    family: &F,
    predictors: &mut [f64],
    minus_cumulants: &mut [f64],
) {
    for (x, minus_cumulant) in predictors.iter_mut().zip(minus_cumulants) {
        let (cumulant, mean) = family.cumulant_and_mean::<S>(*x);
        *x = mean;
        *minus_cumulant = -cumulant;
    }
}

/// At each quadrature node, adds half the deviance of `y` to the loss, and replaces the predictor x by
/// the derivative A′(x) − y.
#[pulp::with_simd(add_losses = simd::arch())]
#[inline(always)]
fn add_losses_with<S: Simd, F: ExponentialFamily>(
    _: S,
    family: &F,
    y: f64,
    nodes: CellAtNodes<'_>,
) {
    for (x, loss) in nodes.predictors.iter_mut().zip(nodes.losses) {
        let cell = family.at::<S>(y, *x);
        *x = cell.slope;
        *loss += cell.loss;
    }
}
