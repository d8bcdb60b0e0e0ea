//! The first-order distribution of an estimator: at n rows it is θ* + δ/√n, for its limit θ* and a normal δ.
//!
//! Where a data model draws its truth anew in each replicate, the distribution is a mixture, with a *component* for
//! each truth that a pilot had.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Error, ErrorKind, Result, linalg};
use rand::rngs::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::pilot::{Accuracy, Pilot};
use super::truth::Truth;
use crate::metrics::{OfLoadings, Target};
use crate::models::BaseDistribution;

/// An exact limit nearer to the truth than this is the solvers' tolerance, and stands for 0.
const NEGLIGIBLE_BIAS: f64 = 1e-5;

/// A pilot whose root mean square error is larger says nothing reliable of the limit.
const MAX_PILOT_ERROR: f64 = 0.35;

/// The limit is taken to be positive below this p-value, and decides a verdict below the second.
const BIAS_LEVEL: f64 = 1e-3;
const CERTAIN_BIAS_LEVEL: f64 = 1e-6;

/// The error that remains after a first-order correction is taken to be this fraction of it, and at least the
/// second fraction of the table's sampling error, which allows for the quadrature and the solver's tolerance.
const RESIDUAL_FRACTION: f64 = 0.25;
const MIN_RESIDUAL_FRACTION: f64 = 0.02;

/// Without an influence function, this fraction of the visible directions count as independent and equally variable.
const EFFECTIVE_DIRECTIONS: f64 = 1.0 / 3.0;

/// The degrees of freedom of a variance that comes from the influences of thousands of rows.
const MANY_DEGREES_OF_FREEDOM: f64 = 500.0;

/// Each component has at least this many draws.
const MIN_DRAWS: usize = 40;

/// The distribution of the estimate under one truth.
struct Component {
    truth: Truth,
    /// The coordinates of θ*.
    centre: Mat<f64>,
    /// Draws of the error of the centre itself. There are none if it is exact.
    centre_errors: Vec<Mat<f64>>,
    /// Draws of δ. There are none without an influence function.
    draws: Vec<Mat<f64>>,
    /// The mean squared error of one pilot about the limit.
    pilot_variance: f64,
}

/// What the pilots show of the limit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    /// Nothing, for this reason.
    Unknown(&'static str),
    /// It is the centre, within a standard error.
    Estimated,
    /// It is the centre, and there is no doubt whether that is the truth.
    Certain,
}

/// The mean of a metric, with what it is uncertain by.
pub(super) struct MetricMoments {
    pub mean: f64,
    /// The standard deviation over data sets.
    pub deviation: f64,
    /// The standard error of the mean that comes from having few truths.
    pub between_truths: f64,
}

/// The first-order distribution of an estimator on a data model.
pub(crate) struct Distribution {
    components: Vec<Component>,
    pub(super) limit: Limit,
    /// Whether the limit differs from the truth.
    pub(super) is_biased: bool,
    /// Why there are no draws.
    pub(super) no_variance: Option<Error>,
    pub(super) drifts: bool,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

fn mean_square(matrices: &[Mat<f64>]) -> f64 {
    mean(matrices.iter().map(Mat::squared_norm_l2))
}

/// Column `c` of `columns` as a matrix of this `shape`.
fn unstack(columns: &Mat<f64>, c: usize, (d, k): (usize, usize)) -> Mat<f64> {
    MatRef::from_column_major_slice(columns.col_as_slice(c), d, k).to_owned()
}

/// So many normal draws, as columns, with the mean covariance of the `roots`.
///
/// They are rescaled to have exactly the right mean square, which removes most of a metric's Monte Carlo error.
fn normal_draws(roots: &[Mat<f64>], count: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
    const JITTER: f64 = 1e-12;
    let size = roots[0].nrows();
    let total = mean_square(roots);
    // With few parameters, it is quicker to factor the covariance than to weigh every column in every draw.
    let mut factor = None;
    if size <= count {
        let mut covariance = Mat::<f64>::identity(size, size) * (JITTER * total);
        roots
            .iter()
            .for_each(|root| covariance += linalg::product(root.as_ref(), root.transpose()));
        factor = linalg::lower_factor(covariance);
    }
    let mut draws = Mat::zeros(size, count);
    for root in factor.as_ref().map_or(roots, std::slice::from_ref) {
        draws += linalg::product(
            root.as_ref(),
            BaseDistribution::Gaussian.matrix(root.ncols(), count, rng).as_ref(),
        );
    }
    let scale = (total * count as f64 / draws.squared_norm_l2().max(f64::MIN_POSITIVE)).sqrt();
    draws * scale
}

impl Component {
    /// Joins `pilots` that have the same truth and size. It makes so many `draws` if they all have a root.
    fn new(pilots: &[&Pilot], draws: usize, rng: &mut ChaCha8Rng) -> Result<Self> {
        let first = pilots[0];
        let truth = first.truth.clone();
        let shape = truth.shape();
        let mut estimates: Vec<Mat<f64>> = Vec::new();
        let mut roots = Vec::new();
        let mut correction_size = 0.0;
        for pilot in pilots {
            let aligned = truth.align(pilot.loadings.as_ref(), estimates.first())?;
            roots
                .extend(pilot.root.iter().map(|root| truth.visible_parts(&aligned, root.as_ref())));
            estimates.push(match &pilot.accuracy {
                Accuracy::Corrected(correction) => {
                    let part =
                        unstack(&truth.visible_parts(&aligned, correction.as_ref()), 0, shape);
                    correction_size = part.norm_l2();
                    truth.moved(&aligned.coordinates, part)
                }
                _ => aligned.coordinates,
            });
        }
        let count = pilots.len() as f64;
        let centre =
            estimates.iter().fold(Mat::zeros(shape.0, shape.1), |sum, estimate| sum + estimate)
                / count;
        let mut normal = Vec::new();
        if roots.len() == pilots.len() {
            let columns = normal_draws(&roots, draws, rng);
            normal.extend((0..draws).map(|c| unstack(&columns, c, shape)));
        }
        let scaled =
            |factor: f64| normal.iter().map(|draw| draw * factor).collect::<Vec<Mat<f64>>>();
        let per_root_row = (first.rows as f64).sqrt().recip();
        let centre_errors = match first.accuracy {
            Accuracy::Exact => Vec::new(),
            Accuracy::Corrected(_) => {
                let residual = RESIDUAL_FRACTION * correction_size / mean_square(&normal).sqrt();
                scaled(residual.max(MIN_RESIDUAL_FRACTION * per_root_row))
            }
            Accuracy::Sampled if !normal.is_empty() => scaled(per_root_row / count.sqrt()),
            Accuracy::Sampled if pilots.len() > 1 => estimates
                .iter()
                .map(|estimate| (estimate - &centre) / (count - 1.0).sqrt())
                .collect(),
            Accuracy::Sampled => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "the truth changes from sample to sample, and the estimator has no influence function",
                ));
            }
        };
        let pilot_variance = if matches!(first.accuracy, Accuracy::Sampled) {
            count * mean_square(&centre_errors)
        } else {
            0.0
        };
        Ok(Self { truth, centre, centre_errors, draws: normal, pilot_variance })
    }

    /// The degrees of freedom of the χ² distribution that has the mean and variance of the centre's squared error.
    fn degrees_of_freedom(&self) -> f64 {
        if self.draws.is_empty() {
            let (d, k) = self.truth.shape();
            let directions =
                if self.truth.target == Target::Subspace { (d - k) * k } else { k * (k - 1) };
            return (EFFECTIVE_DIRECTIONS * directions as f64).max(1.0);
        }
        let centre = mean_square(&self.draws);
        let variance =
            mean(self.draws.iter().map(|draw| (draw.squared_norm_l2() - centre).powi(2)));
        (2.0 * centre * centre / variance).max(1.0)
    }

    /// Multiplies the centre's deviation from the truth by `factor`.
    fn scale_bias(&mut self, factor: f64) {
        let deviation = self.truth.deviation(&self.centre);
        self.centre += deviation * (factor - 1.0);
    }

    /// The `metric` at the centre plus each of the `changes` times each of the `factors`.
    fn scores(
        &self,
        metric: OfLoadings,
        changes: &[Mat<f64>],
        factors: &[f64],
    ) -> Result<Vec<f64>> {
        let moved = changes.iter().flat_map(|change| {
            factors.iter().map(move |&factor| self.truth.moved(&self.centre, change * factor))
        });
        moved.map(|coordinates| self.truth.score(metric, &coordinates)).collect()
    }
}

impl Distribution {
    /// Joins the `pilots` of one estimator, with about so many `draws` in all. `exact_limit` is that of the
    /// subspace error, if the data model knows it.
    pub(crate) fn new(
        pilots: &[Pilot],
        exact_limit: Option<f64>,
        draws: usize,
        rng: &mut ChaCha8Rng,
    ) -> Result<Self> {
        let pilots: Vec<&Pilot> = pilots.iter().collect();
        let groups: Vec<&[&Pilot]> = pilots.chunk_by(|a, b| a.truth == b.truth).collect();
        let draws = (draws / groups.len()).max(MIN_DRAWS);
        let components =
            groups.iter().map(|group| Component::new(group, draws, rng)).collect::<Result<_>>()?;
        let mut distribution = Self {
            components,
            limit: Limit::Certain,
            is_biased: false,
            no_variance: pilots.iter().find_map(|pilot| pilot.root.as_ref().err().cloned()),
            drifts: pilots.iter().any(|pilot| pilot.drifts),
        };
        if distribution
            .components
            .iter()
            .any(|component| component.pilot_variance.sqrt() > MAX_PILOT_ERROR)
        {
            return Err(Error::new(
                ErrorKind::Numerical,
                "the error is still large on the largest sample that theory can afford",
            ));
        }
        match exact_limit.filter(|_| distribution.target() == Target::Subspace) {
            Some(limit) => distribution.adopt_limit(limit)?,
            None => distribution.test_for_bias(pilots[0]),
        }
        Ok(distribution)
    }

    pub(super) fn target(&self) -> Target {
        self.components[0].truth.target
    }

    /// Moves each centre towards or away from the truth until its subspace error is the exact `limit`.
    fn adopt_limit(&mut self, limit: f64) -> Result<()> {
        let Some(metric) = Target::Subspace.main_metric().of_loadings else { return Ok(()) };
        self.is_biased = limit > 0.0;
        for component in &mut self.components {
            let found = component.truth.score(metric, &component.centre)?;
            // The deviation is proportional to the tangent of the angle.
            let factor = limit.asin().tan() / found.asin().tan();
            if (found - limit).abs() > NEGLIGIBLE_BIAS || !self.is_biased {
                component.scale_bias(if factor.is_finite() { factor } else { 0.0 });
            }
            component.centre_errors.clear();
        }
        Ok(())
    }

    /// Compares the centres' deviations from the truth with their own errors, by an F test. They are then set to
    /// 0, or shrunk so that their squares are unbiased.
    fn test_for_bias(&mut self, pilot: &Pilot) {
        let average = |value: &dyn Fn(&Component) -> f64| mean(self.components.iter().map(value));
        let squared_bias =
            average(&|component| component.truth.deviation(&component.centre).squared_norm_l2());
        let noise = average(&|component| mean_square(&component.centre_errors));
        // A consistent estimator has a bias of about the size of its variance.
        let is_small = squared_bias.sqrt()
            <= average(&|component| component.pilot_variance).max(NEGLIGIBLE_BIAS);
        let mut p_value = f64::from(is_small);
        if noise > 0.0 && !is_small {
            let freedom: f64 = self.components.iter().map(Component::degrees_of_freedom).sum();
            let noise_freedom = match self.no_variance {
                Some(_) => freedom * (self.components[0].centre_errors.len() - 1) as f64,
                None => MANY_DEGREES_OF_FREEDOM,
            };
            p_value = FisherSnedecor::new(freedom, noise_freedom)
                .map_or(1.0, |f| f.sf(squared_bias / noise));
        }
        self.is_biased = p_value < BIAS_LEVEL;
        let factor = if self.is_biased { (1.0 - noise / squared_bias).sqrt() } else { 0.0 };
        self.components.iter_mut().for_each(|component| component.scale_bias(factor));

        // Independent sources solve the equations of any contrast, so a fit that is near them tends to them.
        let is_fixed_point = pilot.has_sources && self.target() == Target::Mixing;
        if is_fixed_point && !self.is_biased {
            self.components.iter_mut().for_each(|component| component.centre_errors.clear());
        }
        self.limit = match self.is_biased {
            true if self.drifts => Limit::Unknown(
                "the fit's flexibility or penalty changes with n, so a large sample does not show its limit",
            ),
            true if p_value < CERTAIN_BIAS_LEVEL => Limit::Certain,
            false if is_fixed_point || !matches!(pilot.accuracy, Accuracy::Sampled) => {
                Limit::Certain
            }
            _ => Limit::Estimated,
        };
    }

    /// The limit of n times the mean squared error about θ*, summed over the principal angles or over the gains.
    pub(super) fn total_variance(&self) -> Option<f64> {
        self.no_variance
            .is_none()
            .then(|| mean(self.components.iter().map(|component| mean_square(&component.draws))))
    }

    /// The variance as a plan states it, which for a mixing is that of one gain.
    pub(crate) fn variance(&self) -> Option<f64> {
        Some(self.total_variance()? / self.components[0].truth.variance_divisor())
            .filter(|variance| variance.is_finite())
    }

    /// The `metric` at the limit.
    pub(super) fn at_limit(&self, metric: OfLoadings) -> Result<MetricMoments> {
        self.moments(|component| Ok(vec![component.truth.score(metric, &component.centre)?]))
    }

    /// The standard error of the `metric` at the limit, for given truths.
    pub(super) fn limit_error(&self, metric: OfLoadings) -> Result<f64> {
        let mut variance = 0.0;
        for component in &self.components {
            let at_centre = component.truth.score(metric, &component.centre)?;
            let errors = &component.centre_errors[..component.centre_errors.len().min(MIN_DRAWS)];
            variance += mean(
                component
                    .scores(metric, errors, &[1.0])?
                    .iter()
                    .map(|score| (score - at_centre).powi(2)),
            );
        }
        Ok(variance.sqrt() / self.components.len() as f64)
    }

    /// The distribution of the `metric` at `n` rows. It needs a [`variance`](Self::variance).
    pub(super) fn at_size(&self, metric: OfLoadings, n: f64) -> Result<MetricMoments> {
        // About a biased limit the metric is nearly linear, and antithetic draws cancel that part's Monte Carlo error.
        let factors = [n.sqrt().recip(), -n.sqrt().recip()];
        self.moments(|component| match self.is_biased {
            true => {
                component.scores(metric, &component.draws[..component.draws.len() / 2], &factors)
            }
            false => component.scores(metric, &component.draws, &factors[..1]),
        })
    }

    /// Summarises the `scores` of every component.
    fn moments(&self, scores: impl Fn(&Component) -> Result<Vec<f64>>) -> Result<MetricMoments> {
        let scores = self.components.iter().map(scores).collect::<Result<Vec<Vec<f64>>>>()?;
        let means: Vec<f64> = scores.iter().map(|scores| mean(scores.iter().copied())).collect();
        let overall = mean(means.iter().copied());
        let variance = |values: &[f64]| mean(values.iter().map(|value| (value - overall).powi(2)));
        if !overall.is_finite() {
            return Err(Error::new(ErrorKind::Numerical, "the predicted error is not finite"));
        }
        Ok(MetricMoments {
            mean: overall,
            deviation: variance(&scores.concat()).sqrt(),
            between_truths: (variance(&means) / (means.len() - 1).max(1) as f64).sqrt(),
        })
    }
}
