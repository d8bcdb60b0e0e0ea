//! Variational EM for the columns, the noise and the priors.
//!
//! Each component's loadings have a prior variance of their own, which is learned. That of a component which
//! the data does not support falls to zero, so a rank that is too high costs the fills next to nothing.

use faer::{Mat, MatRef};

use super::cells::{Cells, Margins};
use super::gaussian::{Conditioner, Independent, Moments};
use super::likelihood::Likelihood;
use super::predictive::Posterior;
use super::rows::{Model, Totals};
use crate::core::{Context, Error, Result};
use crate::numerics::linalg;
use crate::numerics::shifted::Shifted;

/// The form of the model.
#[derive(Clone, Copy)]
pub(crate) struct Structure {
    pub rank: usize,
    pub likelihood: Likelihood,
    pub intercept: bool,
    /// Whether the columns' intercepts are drawn from one distribution, as those of rated items are.
    pub pools_intercepts: bool,
    pub row_intercepts: bool,
}

/// A learned model, with what tells it from its rivals.
pub(crate) struct Learned {
    pub posterior: Posterior,
    /// The lower bound on the logarithm of the evidence, up to a constant.
    pub evidence: f64,
    /// The number of components that the data supports.
    pub supported: usize,
    /// The standard deviation of the columns' intercepts.
    pub intercept_deviation: f64,
}

/// EM stops when the bound gains less than this for each cell. A thousandth of it moved the fills' error by under 1%.
const TOLERANCE: f64 = 1e-4;

/// A table with fewer cells gets a tenth of that, which costs little and lets unsupported components die out.
const FEW_CELLS: f64 = 50_000.0;

const MOST_ITERATIONS: usize = 200;

/// The loadings' priors stay wide for so many iterations, so that no component is dropped before it has found its direction.
const WARM_UP: usize = 8;

/// The common noise level counts as so many cells in each column's own.
const PRIOR_CELLS: f64 = 10.0;

/// A noise variance stays above this share of its column's variance, which keeps the normal equations regular on exact data.
const LEAST_NOISE: f64 = 1e-10;

/// A prior this many times as wide as a column is flat.
const FLAT: f64 = 1e3;

/// A family's intercept has a prior of this width about its column's centre, which holds a column of zeros in place.
const NATURAL_WIDTH: f64 = 3.0;

/// At the start, the signal has this share of each column's variance, and row intercepts this share of the signal's.
const FIRST_SHARE: f64 = 0.5;

/// The start is found to this relative residual, from cells that are clipped at so many scales, as its loadings are.
const START_TOLERANCE: f64 = 1e-8;
const START_CLIP: f64 = 3.0;

/// A component is supported if the posterior means of its loadings hold this share of their second moment.
const SUPPORTED: f64 = 0.1;

/// Learns everything from `cells`.
pub(crate) fn learn(cells: &Cells<'_>, structure: Structure, context: &Context) -> Result<Learned> {
    let (n, d) = cells.shape();
    let structure = Structure { rank: structure.rank.min(n).min(d), ..structure };
    let margins = cells.margins(structure.intercept, structure.likelihood);
    let loadings = spectral_loadings(cells, &margins, structure, context)?;
    let mut learner = Learner::new(cells, structure, margins, loadings.as_ref());
    learner.converge(WARM_UP + 2, context, |learner, totals, iteration| {
        let divergence = learner.update_columns(totals);
        let bound = learner.update_noise(totals) - divergence;
        let mut map = learner.standardise_rows(totals)?;
        if iteration >= WARM_UP {
            learner.update_loading_priors(&mut map)?;
        }
        learner.model.columns.transform(map.as_ref());
        learner.update_intercept_prior();
        Ok(bound)
    })?;
    Ok(learner.finish())
}

/// Learns the covariance of the scores and the noise, where the span of the `loadings` and the `intercepts` are given.
pub(crate) fn learn_scores(
    cells: &Cells<'_>,
    structure: Structure,
    loadings: MatRef<'_, f64>,
    intercepts: &[f64],
    context: &Context,
) -> Result<Posterior> {
    let margins = cells.margins(structure.intercept, structure.likelihood);
    let margins = Margins { centres: intercepts.to_vec(), ..margins };
    let mut learner = Learner::new(cells, structure, margins, loadings);
    learner.converge(0, context, |learner, totals, _| {
        let bound = learner.update_noise(totals);
        let map = learner.standardise_rows(totals)?;
        learner.model.columns.transform(map.as_ref());
        Ok(bound)
    })?;
    Ok(learner.finish().posterior)
}

/// The leading singular vectors of the standardised cells, as loadings.
fn spectral_loadings(
    cells: &Cells<'_>,
    margins: &Margins,
    Structure { rank, likelihood, .. }: Structure,
    context: &Context,
) -> Result<Mat<f64>> {
    let Margins { centres, scales, counts, .. } = margins;
    let d = centres.len();
    let mut table = cells.table.view();
    // Rows and columns with many cells would otherwise be the leading axes by that alone.
    table.map_listed(|i, j, y| {
        let standardised = match likelihood {
            Likelihood::Column(family) => {
                let mean = family.mean(centres[j] + cells.offset(i));
                (y - mean) / family.variance(mean).sqrt().max(f64::MIN_POSITIVE)
            }
            _ => (y - centres[j]) / scales[j],
        };
        standardised.clamp(-START_CLIP, START_CLIP)
            / (counts[j] * cells.table.span(i).len() as f64).sqrt()
    });
    let leading = Shifted::centred(table, &vec![0.0; d]).leading(rank, START_TOLERANCE, context)?;
    let length = (FIRST_SHARE * d as f64 / rank as f64).sqrt();
    Ok(Mat::from_fn(d, rank, |j, a| {
        scales[j] * (length * leading.eigen.vectors[(j, a)]).clamp(-START_CLIP, START_CLIP)
    }))
}

struct Learner<'a> {
    cells: &'a Cells<'a>,
    structure: Structure,
    margins: Margins,
    model: Model,
    /// For each component, the prior variance of a loading over its column's variance.
    loading_variances: Vec<f64>,
    /// The mean and the standard deviation of the columns' intercepts.
    intercept_mean: f64,
    intercept_deviation: f64,
    bound: f64,
}

impl<'a> Learner<'a> {
    fn new(
        cells: &'a Cells<'a>,
        structure: Structure,
        margins: Margins,
        loadings: MatRef<'_, f64>,
    ) -> Self {
        let Structure { rank, likelihood, .. } = structure;
        let d = margins.centres.len();
        let mut columns = Moments::zeros(d, rank + 2);
        for j in 0..d {
            let means = loadings.row(j).iter().copied().chain([1.0, 0.0]).collect();
            columns.set(j, &Independent { means, deviations: vec![0.0; rank + 2] });
        }
        let row_intercept_variance = match structure.row_intercepts {
            true => (FIRST_SHARE * margins.common_scale).powi(2),
            false => 0.0,
        };
        let first_noise = |scale: &f64| match likelihood {
            Likelihood::Column(_) => cells.weight_unit.recip(),
            _ => (1.0 - FIRST_SHARE) * scale * scale,
        };
        let noise_variances = margins.scales.iter().map(first_noise).collect();
        let centres = margins.centres.clone();
        let mut learner = Self {
            cells,
            structure,
            model: Model {
                rank,
                likelihood,
                centres,
                columns,
                noise_variances,
                row_intercept_variance,
            },
            loading_variances: vec![FIRST_SHARE / rank as f64; rank],
            intercept_mean: 0.0,
            intercept_deviation: 0.0,
            margins,
            bound: f64::NEG_INFINITY,
        };
        learner.update_intercept_prior();
        learner
    }

    /// Alternates the E step with `maximise`, which returns the columns' terms of the bound.
    fn converge(
        &mut self,
        least_iterations: usize,
        context: &Context,
        maximise: impl Fn(&mut Self, &Totals, usize) -> Result<f64>,
    ) -> Result<()> {
        let mut sites = self.model.first_sites(self.cells);
        for iteration in 0..MOST_ITERATIONS {
            context.checkpoint(iteration, MOST_ITERATIONS)?;
            let totals = self.model.expect(self.cells, &mut sites, context);
            let bound = totals.bound + maximise(self, &totals, iteration)?;
            if !bound.is_finite() {
                return Err(Error::numerical("the posterior of the missing cells overflowed"));
            }
            let change = (bound - std::mem::replace(&mut self.bound, bound)).abs();
            let cells = self.cells.len() as f64;
            let tolerance = if cells < FEW_CELLS { 0.1 * TOLERANCE } else { TOLERANCE };
            if iteration >= least_iterations && change <= tolerance * cells {
                break;
            }
        }
        Ok(())
    }

    /// Updates the posterior of every column, and returns their divergence from the prior.
    fn update_columns(&mut self, totals: &Totals) -> f64 {
        let Structure { rank, intercept, pools_intercepts, .. } = self.structure;
        let mut conditioner = Conditioner::default();
        let mut prior = Independent { means: vec![0.0; rank + 2], deviations: vec![0.0; rank + 2] };
        prior.means[rank] = 1.0;
        let is_additive = !matches!(self.structure.likelihood, Likelihood::Column(_));
        let width = if is_additive { FLAT } else { NATURAL_WIDTH };
        let mut divergence = 0.0;
        for (j, scale) in self.margins.scales.iter().enumerate() {
            for (deviation, variance) in prior.deviations.iter_mut().zip(&self.loading_variances) {
                *deviation = scale * variance.sqrt();
            }
            if intercept && pools_intercepts {
                prior.means[rank + 1] = self.intercept_mean - self.model.centres[j];
                prior.deviations[rank + 1] = self.intercept_deviation;
            } else if intercept {
                prior.deviations[rank + 1] = width * scale;
            }
            divergence +=
                conditioner.condition(&prior, &totals.equations, &mut self.model.columns, j);
        }
        divergence
    }

    /// Updates the noise variances, and returns the cells' expected log-likelihood under the old ones.
    fn update_noise(&mut self, totals: &Totals) -> f64 {
        let Margins { scales, counts, .. } = &self.margins;
        let mut log_likelihood = 0.0;
        let mut standardised_squares = Vec::with_capacity(scales.len());
        for (j, variance) in self.model.noise_variances.iter().enumerate() {
            let quadratic = self.model.columns.expected_quadratic(j, &totals.equations);
            let squares = (totals.squares[j] + quadratic).max(0.0);
            log_likelihood -= 0.5 * (squares + counts[j] * (variance / scales[j].powi(2)).ln());
            standardised_squares.push(squares * variance / scales[j].powi(2));
        }
        let pooled = |terms: &[f64]| -> f64 {
            terms.iter().zip(counts).map(|(term, count)| term / (count + PRIOR_CELLS)).sum()
        };
        let common = pooled(&standardised_squares) / pooled(counts);
        for (j, variance) in self.model.noise_variances.iter_mut().enumerate() {
            let share =
                (standardised_squares[j] + PRIOR_CELLS * common) / (counts[j] + PRIOR_CELLS);
            *variance = match self.structure.likelihood {
                // Counts may be overdispersed, and binary data cannot be.
                Likelihood::Column(family) if family.is_log_linear() => {
                    share.max(self.cells.weight_unit.recip())
                }
                Likelihood::Column(_) => *variance,
                _ => share.max(LEAST_NOISE) * scales[j].powi(2),
            };
        }
        log_likelihood
    }

    /// The map of the columns that takes up the mean and the covariance of the scores. This parameter expansion spares most of EM's iterations.
    fn standardise_rows(&mut self, totals: &Totals) -> Result<Mat<f64>> {
        let Structure { rank, intercept, pools_intercepts, .. } = self.structure;
        let rows = totals.rows.vector(0)[rank + 1];
        // Under a common prior the intercepts are not free to take up the scores' mean.
        let is_centred = |a: usize| intercept && (a == rank || !pools_intercepts);
        let mean = |a: usize| if is_centred(a) { totals.rows.vector(0)[a] / rows } else { 0.0 };
        let covariance = |a: usize, b: usize| totals.rows.entry(0, a, b) / rows - mean(a) * mean(b);
        let eigen = linalg::symmetric_eigen(Mat::from_fn(rank, rank, covariance).as_ref())?;
        let roots: Vec<f64> = eigen.values.iter().map(|value| value.max(0.0).sqrt()).collect();
        let half = linalg::scale_columns(eigen.vectors.as_ref(), &roots);
        let root = linalg::product(half.as_ref(), eigen.vectors.transpose());

        let mut map = Mat::identity(rank + 2, rank + 2);
        map.submatrix_mut(0, 0, rank, rank).copy_from(&root);
        (0..=rank).for_each(|a| map[(rank + 1, a)] = mean(a));
        self.model.row_intercept_variance = covariance(rank, rank).max(0.0);
        Ok(map)
    }

    /// Adds to `map` the rotation that leaves the loadings uncorrelated, and takes their variances then as their priors.
    fn update_loading_priors(&mut self, map: &mut Mat<f64>) -> Result<()> {
        let rank = self.structure.rank;
        let scales = &self.margins.scales;
        let weights = scales.iter().map(|scale| (scale * scale * scales.len() as f64).recip());
        let mean = self.model.columns.weighted_sum(weights);
        let moments = Mat::from_fn(rank, rank, |a, b| mean.entry(0, a, b));
        let root = map.submatrix(0, 0, rank, rank).to_owned();
        let half = linalg::product(root.as_ref(), moments.as_ref());
        let eigen =
            linalg::symmetric_eigen(linalg::product(half.as_ref(), root.transpose()).as_ref())?;
        linalg::multiply(
            map.submatrix_mut(0, 0, rank, rank),
            eigen.vectors.transpose(),
            root.as_ref(),
        );
        self.loading_variances = eigen.values.iter().map(|value| value.max(0.0)).collect();
        Ok(())
    }

    fn intercept(&self, j: usize) -> f64 {
        self.model.centres[j] + self.model.columns.vector(j)[self.structure.rank + 1]
    }

    fn update_intercept_prior(&mut self) {
        let d = self.model.centres.len();
        let mean = (0..d).map(|j| self.intercept(j)).sum::<f64>() / d as f64;
        let square = |j: usize| {
            (self.intercept(j) - mean).powi(2)
                + self.model.columns.variance(j, self.structure.rank + 1)
        };
        self.intercept_deviation = ((0..d).map(square).sum::<f64>() / d as f64).sqrt();
        self.intercept_mean = mean;
    }

    fn finish(self) -> Learned {
        let rank = self.structure.rank;
        let d = self.model.centres.len();
        let columns = &self.model.columns;
        let is_supported = |&a: &usize| {
            let standardised = |j: usize| columns.vector(j)[a] / self.margins.scales[j];
            let squares: f64 = (0..d).map(|j| standardised(j).powi(2)).sum();
            squares > SUPPORTED * d as f64 * self.loading_variances[a]
        };
        Learned {
            evidence: self.bound,
            supported: (0..rank).filter(is_supported).count(),
            intercept_deviation: self.intercept_deviation,
            posterior: Posterior {
                likelihood: self.structure.likelihood,
                intercepts: (0..d).map(|j| self.intercept(j)).collect(),
                loadings: Mat::from_fn(d, rank, |j, a| columns.vector(j)[a]),
                loading_variances: Mat::from_fn(d, rank, |j, a| columns.variance(j, a)),
                noise_variances: self.model.noise_variances.clone(),
                row_intercept_variance: self.model.row_intercept_variance,
                weight_unit: self.cells.weight_unit,
            },
        }
    }
}
