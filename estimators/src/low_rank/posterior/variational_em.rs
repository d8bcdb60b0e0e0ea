//! Variational EM for the columns, the noise and the priors.
//!
//! Each component's loadings have a prior variance of their own, which is learned. That of a component which
//! the data does not support falls to zero, so a rank that is too high hardly harms the imputations
//! (automatic relevance determination).
//!
//! The model is yᵢⱼ = rᵢ·cⱼ + noise, with a row's vector r = (u, a, 1) and a column's vector c = (v, 1,
//! b), for the scores u, the loadings v and the intercepts a and b. For binary data and counts, r·c is
//! the natural parameter.

use faer::{Mat, MatRef};

use super::cells::ObservedCells;
use super::column_statistics::ColumnStatistics;
use super::distribution::CellDistribution;
use super::e_step::{ColumnModel, SufficientStatistics};
use super::gaussian::{DiagonalGaussian, GaussianUpdate, Moments};
use super::predictive::Posterior;
use crate::core::{Context, Error, Result};
use crate::numerics::linalg;
use crate::numerics::sparse_operator::SparseMinusLowRank;

/// The rank, the distribution and the intercepts of the model.
#[derive(Clone, Copy)]
pub(crate) struct ModelStructure {
    pub rank: usize,
    pub likelihood: CellDistribution,
    pub intercept: bool,
    /// Whether the columns' intercepts are drawn from one distribution, as those of rated items are.
    pub pools_intercepts: bool,
    pub row_intercepts: bool,
}

/// A learned posterior, with the statistics by which models are compared.
pub(crate) struct LearnedPosterior {
    pub posterior: Posterior,
    /// The evidence lower bound (ELBO), up to a constant.
    pub elbo: f64,
    /// The number of components that the data supports.
    pub supported_rank: usize,
    /// The standard deviation of the columns' intercepts.
    pub intercept_deviation: f64,
}

/// EM stops when the ELBO changes by less than this per cell. A thousandth of it changed the
/// imputation error by under 1%.
const TOLERANCE: f64 = 1e-4;

/// A table with fewer cells gets a tenth of the tolerance, which costs little and lets unsupported components vanish.
const SMALL_TABLE_CELLS: f64 = 50_000.0;

const MAX_ITERATIONS: usize = 200;

/// The loadings' priors stay wide for this many iterations, so that no component is dropped before it has found
/// its direction.
const WARM_UP_ITERATIONS: usize = 8;

/// Each column's noise variance is shrunk towards the pooled one with the weight of this many cells.
const PRIOR_CELLS: f64 = 10.0;

/// A noise variance stays above this fraction of its column's variance, which keeps the normal equations
/// regular on exact data.
const MIN_NOISE_FRACTION: f64 = 1e-10;

/// Under additive noise an intercept's prior standard deviation is this many column scales, which is
/// effectively flat.
const FLAT_PRIOR_WIDTH: f64 = 1e3;

/// Under a family an intercept has this prior standard deviation, which keeps it finite in a column of zeros.
const FAMILY_PRIOR_WIDTH: f64 = 3.0;

/// At the start the signal has this fraction of each column's variance, and the row intercepts this fraction
/// of the signal's.
const INITIAL_SIGNAL_FRACTION: f64 = 0.5;

/// The relative residual to which the starting singular vectors are computed.
const START_TOLERANCE: f64 = 1e-8;
/// The starting cells and loadings are winsorised at this many column scales.
const START_CLIP: f64 = 3.0;

/// A component is supported if the posterior means of its loadings account for this fraction of their second moment.
const MIN_SUPPORT: f64 = 0.1;

/// Learns the posterior of the columns, the noise variances and the priors from `cells`.
pub(crate) fn learn(
    cells: &ObservedCells<'_>,
    structure: ModelStructure,
    context: &Context,
) -> Result<LearnedPosterior> {
    let (n, d) = cells.shape();
    let structure = ModelStructure { rank: structure.rank.min(n).min(d), ..structure };
    let statistics = ColumnStatistics::new(cells, structure.intercept, structure.likelihood);
    let loadings = spectral_loadings(cells, &statistics, structure, context)?;
    let mut em = VariationalEm::new(cells, structure, statistics, loadings.as_ref());
    em.converge(WARM_UP_ITERATIONS + 2, context, |em, totals, iteration| {
        let divergence = em.update_columns(totals);
        let elbo = em.update_noise(totals) - divergence;
        let mut map = em.expand_parameters(totals)?;
        if iteration >= WARM_UP_ITERATIONS {
            em.update_loading_priors(&mut map)?;
        }
        em.model.columns.transform(map.as_ref());
        em.update_intercept_prior();
        Ok(elbo)
    })?;
    Ok(em.finish())
}

/// Learns the covariance of the scores and the noise variances, with the span of `loadings` and the
/// `intercepts` held fixed.
pub(crate) fn learn_score_covariance(
    cells: &ObservedCells<'_>,
    structure: ModelStructure,
    loadings: MatRef<'_, f64>,
    intercepts: &[f64],
    context: &Context,
) -> Result<Posterior> {
    let statistics = ColumnStatistics::new(cells, structure.intercept, structure.likelihood);
    let statistics = ColumnStatistics { centres: intercepts.to_vec(), ..statistics };
    let mut em = VariationalEm::new(cells, structure, statistics, loadings);
    em.converge(0, context, |em, totals, _| {
        let elbo = em.update_noise(totals);
        let map = em.expand_parameters(totals)?;
        em.model.columns.transform(map.as_ref());
        Ok(elbo)
    })?;
    Ok(em.finish().posterior)
}

/// Computes starting loadings from the leading right singular vectors of the standardised cells.
fn spectral_loadings(
    cells: &ObservedCells<'_>,
    statistics: &ColumnStatistics,
    ModelStructure { rank, likelihood, .. }: ModelStructure,
    context: &Context,
) -> Result<Mat<f64>> {
    let ColumnStatistics { centres, scales, counts, .. } = statistics;
    let d = centres.len();
    let mut table = cells.table.view();
    // Rows and columns with many cells would otherwise be the leading axes by that alone.
    table.map_stored(|i, j, y| {
        let standardised = match likelihood {
            CellDistribution::Column(family) => {
                let mean = family.mean(centres[j] + cells.offset(i));
                (y - mean) / family.variance(mean).sqrt().max(f64::MIN_POSITIVE)
            }
            _ => (y - centres[j]) / scales[j],
        };
        standardised.clamp(-START_CLIP, START_CLIP)
            / (counts[j] * cells.table.span(i).len() as f64).sqrt()
    });
    let leading = SparseMinusLowRank::centred(table, &vec![0.0; d]).leading_eigenpairs(
        rank,
        START_TOLERANCE,
        context,
    )?;
    let length = (INITIAL_SIGNAL_FRACTION * d as f64 / rank as f64).sqrt();
    Ok(Mat::from_fn(d, rank, |j, a| {
        scales[j] * (length * leading.eigen.vectors[(j, a)]).clamp(-START_CLIP, START_CLIP)
    }))
}

/// The state of variational EM between iterations.
struct VariationalEm<'a> {
    cells: &'a ObservedCells<'a>,
    structure: ModelStructure,
    statistics: ColumnStatistics,
    model: ColumnModel,
    /// For each component, the prior variance of a loading divided by its column's variance.
    loading_variances: Vec<f64>,
    /// The mean and the standard deviation of the columns' intercepts.
    intercept_mean: f64,
    intercept_deviation: f64,
    elbo: f64,
}

impl<'a> VariationalEm<'a> {
    /// Starts with a point mass at `loadings` and at the columns' centres.
    fn new(
        cells: &'a ObservedCells<'a>,
        structure: ModelStructure,
        statistics: ColumnStatistics,
        loadings: MatRef<'_, f64>,
    ) -> Self {
        let ModelStructure { rank, likelihood, .. } = structure;
        let d = statistics.centres.len();
        let mut columns = Moments::zeros(d, rank + 2);
        for j in 0..d {
            let means = loadings.row(j).iter().copied().chain([1.0, 0.0]).collect();
            columns.set(j, &DiagonalGaussian { means, deviations: vec![0.0; rank + 2] });
        }
        let row_intercept_variance = if structure.row_intercepts {
            (INITIAL_SIGNAL_FRACTION * statistics.common_scale).powi(2)
        } else {
            0.0
        };
        let initial_noise = |scale: &f64| match likelihood {
            CellDistribution::Column(_) => cells.weight_unit.recip(),
            _ => (1.0 - INITIAL_SIGNAL_FRACTION) * scale * scale,
        };
        let noise_variances = statistics.scales.iter().map(initial_noise).collect();
        let centres = statistics.centres.clone();
        let mut em = Self {
            cells,
            structure,
            model: ColumnModel {
                rank,
                likelihood,
                centres,
                columns,
                noise_variances,
                row_intercept_variance,
            },
            loading_variances: vec![INITIAL_SIGNAL_FRACTION / rank as f64; rank],
            intercept_mean: 0.0,
            intercept_deviation: 0.0,
            statistics,
            elbo: f64::NEG_INFINITY,
        };
        em.update_intercept_prior();
        em
    }

    /// Alternates the E step with `m_step`, which is given the iteration's number and returns the
    /// columns' terms of the ELBO.
    ///
    /// After `min_iterations` it stops when the ELBO changes by at most [`TOLERANCE`] per cell, or a
    /// tenth of that in a small table. Reaching [`MAX_ITERATIONS`] is not an error.
    fn converge(
        &mut self,
        min_iterations: usize,
        context: &Context,
        m_step: impl Fn(&mut Self, &SufficientStatistics, usize) -> Result<f64>,
    ) -> Result<()> {
        let mut sites = self.model.initial_sites(self.cells);
        for iteration in 0..MAX_ITERATIONS {
            context.checkpoint(iteration, MAX_ITERATIONS)?;
            let totals = self.model.e_step(self.cells, &mut sites, context);
            let elbo = totals.elbo + m_step(self, &totals, iteration)?;
            if !elbo.is_finite() {
                return Err(Error::numerical("the posterior of the missing cells overflowed"));
            }
            let change = (elbo - self.elbo).abs();
            self.elbo = elbo;
            let cells = self.cells.len() as f64;
            let tolerance = if cells < SMALL_TABLE_CELLS { 0.1 * TOLERANCE } else { TOLERANCE };
            if iteration >= min_iterations && change <= tolerance * cells {
                break;
            }
        }
        Ok(())
    }

    /// Updates the posterior of every column, and returns their total Kullback-Leibler divergence from the prior.
    fn update_columns(&mut self, totals: &SufficientStatistics) -> f64 {
        let ModelStructure { rank, intercept, pools_intercepts, .. } = self.structure;
        let mut gaussian_update = GaussianUpdate::default();
        let mut prior =
            DiagonalGaussian { means: vec![0.0; rank + 2], deviations: vec![0.0; rank + 2] };
        prior.means[rank] = 1.0;
        let is_additive = !matches!(self.structure.likelihood, CellDistribution::Column(_));
        let width = if is_additive { FLAT_PRIOR_WIDTH } else { FAMILY_PRIOR_WIDTH };
        let mut divergence = 0.0;
        for (j, scale) in self.statistics.scales.iter().enumerate() {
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
                gaussian_update.condition(&prior, &totals.equations, &mut self.model.columns, j);
        }
        divergence
    }

    /// Updates the noise variances, and returns the cells' expected log-likelihood under the old ones.
    ///
    /// Each variance, relative to its column's, is shrunk towards the pooled one with the weight of
    /// [`PRIOR_CELLS`] cells. For counts it is a dispersion that cannot fall below the Poisson one, and
    /// for binary data it stays fixed.
    fn update_noise(&mut self, totals: &SufficientStatistics) -> f64 {
        let ColumnStatistics { scales, counts, .. } = &self.statistics;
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
            let relative_variance =
                (standardised_squares[j] + PRIOR_CELLS * common) / (counts[j] + PRIOR_CELLS);
            *variance = match self.structure.likelihood {
                // Counts may be overdispersed, and binary data cannot be.
                CellDistribution::Column(family) if family.is_log_linear() => {
                    relative_variance.max(self.cells.weight_unit.recip())
                }
                CellDistribution::Column(_) => *variance,
                _ => relative_variance.max(MIN_NOISE_FRACTION) * scales[j].powi(2),
            };
        }
        log_likelihood
    }

    /// Returns the linear map of the columns' vectors that absorbs the mean and the covariance of the scores,
    /// and updates the variance of the row intercepts.
    ///
    /// This parameter expansion (PX-EM) saves most of the iterations.
    fn expand_parameters(&mut self, totals: &SufficientStatistics) -> Result<Mat<f64>> {
        let ModelStructure { rank, intercept, pools_intercepts, .. } = self.structure;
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
        for a in 0..=rank {
            map[(rank + 1, a)] = mean(a);
        }
        self.model.row_intercept_variance = covariance(rank, rank).max(0.0);
        Ok(map)
    }

    /// Composes `map` with the rotation that decorrelates the loadings, and takes the rotated loadings'
    /// variances as their priors.
    fn update_loading_priors(&mut self, map: &mut Mat<f64>) -> Result<()> {
        let rank = self.structure.rank;
        let scales = &self.statistics.scales;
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

    /// Returns the posterior mean of the intercept of column `j`.
    fn intercept(&self, j: usize) -> f64 {
        self.model.centres[j] + self.model.columns.vector(j)[self.structure.rank + 1]
    }

    /// Sets the intercepts' common prior to the mean and the standard deviation of their posteriors.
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

    /// Extracts the posterior in its stored form, and counts the supported components.
    fn finish(self) -> LearnedPosterior {
        let rank = self.structure.rank;
        let d = self.model.centres.len();
        let columns = &self.model.columns;
        let is_supported = |&a: &usize| {
            let standardised = |j: usize| columns.vector(j)[a] / self.statistics.scales[j];
            let squares: f64 = (0..d).map(|j| standardised(j).powi(2)).sum();
            squares > MIN_SUPPORT * d as f64 * self.loading_variances[a]
        };
        LearnedPosterior {
            elbo: self.elbo,
            supported_rank: (0..rank).filter(is_supported).count(),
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
