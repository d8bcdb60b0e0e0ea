//! The correlations of pairs of columns, against those that the model implies. Cells are first transformed as their family says.

use faer::Mat;

use crate::core::{Context, Data, Result};
use crate::likelihood::CellLikelihood;
use crate::marginal::fit::MarginalFit;
use crate::marginal::latent::WeightedNodes;
use crate::marginal::patterns::{Patterns, gram};
use crate::marginal::scoring;

/// Wider tables get no residual correlations.
const MAX_COLUMNS: usize = 200;

/// A latent that has no grid is integrated on this many Sobol points for each row, with `MIN_SOBOL_POINTS`
/// to `MAX_SOBOL_POINTS` in all. Their error need only be small beside the sampling error of the
/// correlations.
const SOBOL_POINTS_PER_ROW: usize = 4;
const MIN_SOBOL_POINTS: usize = 1 << 12;
pub(super) const MAX_SOBOL_POINTS: usize = 1 << 15;

/// Each node is combined with quantiles of the rows' offsets: as many as give about `MAX_CELLS` cells, within these bounds.
const MAX_CELLS: usize = 1 << 22;
const MIN_OFFSETS: usize = 8;
const MAX_OFFSETS: usize = 64;

/// A pair has no correlation if the product of its variances is below this fraction of that of its mean squares.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;

pub(crate) struct PairCorrelation {
    pub columns: (usize, usize),
    pub observed: f64,
    pub implied: f64,
    /// The number of rows that have both columns.
    pub rows: f64,
}

impl PairCorrelation {
    pub(crate) fn residual(&self) -> f64 {
        self.observed - self.implied
    }
}

/// The observed and implied correlations of every pair of the model's columns that has both, in descending
/// order of |residual| × √rows. The list is empty if `data` has over [`MAX_COLUMNS`] columns.
pub(crate) fn pair_correlations(
    fit: &MarginalFit,
    data: &Data<'_>,
    context: &Context,
) -> Result<Vec<PairCorrelation>> {
    if data.columns() > MAX_COLUMNS {
        return Ok(Vec::new());
    }
    let patterns = &scoring::patterns(fit, data, context)?;
    let likelihoods = fit.likelihoods()?;
    let d = patterns.columns();
    let both_observed =
        patterns.mean_outer_product(d, |p, j| f64::from(patterns.is_observed(j, p)));
    let observed_mean =
        |j: usize, value: &dyn Fn(usize) -> f64| patterns.mean(value) / both_observed[(j, j)];
    let column_means: Vec<f64> =
        (0..d).map(|j| observed_mean(j, &|p| patterns.values[(j, p)])).collect();
    let transformed = |j: usize, p: usize, centre: f64| {
        if patterns.is_observed(j, p) {
            likelihoods[j].transformed(patterns.values[(j, p)], column_means[j]) - centre
        } else {
            0.0
        }
    };
    let centres: Vec<f64> = (0..d).map(|j| observed_mean(j, &|p| transformed(j, p, 0.0))).collect();
    let centred = Mat::from_fn(d, patterns.len(), |j, p| transformed(j, p, centres[j]));
    // Block (a, b) has the sums, over the rows that have both of two columns, of one's power a times the other's power b.
    let sums = patterns.mean_outer_product(3 * d, |p, c| {
        f64::from(patterns.is_observed(c % d, p)) * centred[(c % d, p)].powi((c / d) as i32)
    });
    let observed = |i: usize, j: usize| {
        let moment = |a: usize, b: usize| sums[(a * d + i, b * d + j)] / both_observed[(i, j)];
        let variances =
            (moment(2, 0) - moment(1, 0).powi(2)) * (moment(0, 2) - moment(0, 1).powi(2));
        let varies = variances > MIN_RELATIVE_VARIANCE * moment(2, 0) * moment(0, 2);
        if varies {
            (moment(1, 1) - moment(1, 0) * moment(0, 1)) / variances.sqrt()
        } else {
            f64::NAN
        }
    };

    let covariance = implied_covariance(fit, &likelihoods, patterns, &column_means);
    let mut pairs = Vec::new();
    for j in 0..d {
        pairs.extend((0..j).map(|i| PairCorrelation {
            columns: (i, j),
            observed: observed(i, j),
            implied: covariance[(i, j)] / (covariance[(i, i)] * covariance[(j, j)]).sqrt(),
            rows: (both_observed[(i, j)] * patterns.rows as f64).round(),
        }));
    }
    pairs.retain(|pair| pair.residual().is_finite());
    let significance = |pair: &PairCorrelation| pair.residual().abs() * pair.rows.sqrt();
    pairs.sort_by(|a, b| significance(b).total_cmp(&significance(a)));
    Ok(pairs)
}

/// The covariance of the transformed cells under the `fit`, over its latent and the offsets of the `patterns`.
fn implied_covariance(
    fit: &MarginalFit,
    likelihoods: &[Box<dyn CellLikelihood>],
    patterns: &Patterns,
    column_means: &[f64],
) -> Mat<f64> {
    let (d, k) = fit.slopes.shape();
    let points = (SOBOL_POINTS_PER_ROW * patterns.rows)
        .next_power_of_two()
        .clamp(MIN_SOBOL_POINTS, MAX_SOBOL_POINTS);
    let WeightedNodes { nodes, weights } = fit.distribution.discretised(k, points);
    let size = weights.len();
    let predictors = fit.layout().predictors(&fit.point(), nodes.as_ref());
    let offsets =
        offset_quantiles(patterns, (MAX_CELLS / (size * d)).clamp(MIN_OFFSETS, MAX_OFFSETS));
    // Each row stands for one node at one offset.
    let weight = |i: usize| weights[i % size] / offsets.len() as f64;
    let mut weighted_means = Mat::zeros(size * offsets.len(), d);
    let mut noise_variances = vec![0.0; d];
    for (j, column) in fit.columns().iter().enumerate() {
        let means = weighted_means.col_as_slice_mut(j);
        let takes_offsets = column.takes_offsets();
        let mut centre = 0.0;
        for (i, mean) in means.iter_mut().enumerate() {
            let offset = if takes_offsets { offsets[i / size] } else { 0.0 };
            let moments = likelihoods[j]
                .transformed_moments(offset + predictors[(i % size, j)], column_means[j]);
            *mean = moments.mean;
            centre += weight(i) * moments.mean;
            noise_variances[j] += weight(i) * moments.variance;
        }
        for (i, mean) in means.iter_mut().enumerate() {
            *mean = (*mean - centre) * weight(i).sqrt();
        }
    }
    let mut covariance = gram(weighted_means.nrows(), d, &|i, j| weighted_means[(i, j)]);
    for (j, variance) in noise_variances.into_iter().enumerate() {
        covariance[(j, j)] += variance;
    }
    covariance
}

/// The quantiles of the rows' offsets at the probabilities (i + ½) / `count`, or just one if all rows have
/// the same offset.
fn offset_quantiles(patterns: &Patterns, count: usize) -> Vec<f64> {
    let mut all: Vec<f64> =
        patterns.pattern_of_row.iter().flatten().map(|&p| patterns.offset(p as usize)).collect();
    all.sort_unstable_by(f64::total_cmp);
    let count = if all.first() == all.last() { 1 } else { count };
    (0..count).filter_map(|i| all.get((2 * i + 1) * all.len() / (2 * count)).copied()).collect()
}
