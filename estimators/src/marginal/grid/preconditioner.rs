//! The information matrices that precondition a search on a grid.
//!
//! The *empirical information* is the mean outer product of the rows' scores, and the *complete-data
//! information* is what known latents would give. A little of the second is added to the first, which keeps
//! it positive definite along rotations and the other changes to which the likelihood is invariant. For
//! very many parameters the complete-data information serves alone, as it has one small block for each
//! column.

use faer::Mat;

use super::likelihood::GridLikelihood;
use super::posterior::PosteriorBlock;
use crate::core::{Result, Work};
use crate::marginal::latent::GridPrior;
use crate::marginal::preconditioner::{Preconditioner, add_diagonal_blocks};
use crate::marginal::problem::{Problem, SLOPE_LIMIT, SLOPE_LIMIT_CURVATURE};
use crate::numerics::linalg;

/// The most parameters for which the empirical information is formed.
const MAX_PARAMETERS: usize = 1000;
/// The limit on parameters times nodes for the empirical information.
const MAX_PARAMETER_NODES: usize = 1 << 24;
/// The rows that the empirical information needs for each intercept and slope.
const MIN_ROWS_PER_COEFFICIENT: usize = 4;

/// The empirical information is taken over at most this many distinct rows.
const SAMPLE_SIZE: usize = 8192;
/// The most parallel parts of its sum.
const MAX_PARTS: usize = 4;

/// The fraction of the complete-data information that is added to the empirical information.
const DAMPING: f64 = 0.01;

/// Smaller contributions to a score are set to 0, since their products would be subnormal, and slow.
const NEGLIGIBLE_SCORE: f64 = 1e-30;

/// The preconditioner of `problem` at `point`. Within the three limits above it is the empirical
/// information plus [`DAMPING`] times the complete-data information, and otherwise the complete-data
/// information alone. Both include the prior's precisions.
pub(super) fn build(
    problem: &Problem<'_>,
    likelihood: GridLikelihood<'_>,
    point: &[f64],
) -> Result<Preconditioner> {
    let is_dense = point.len() <= MAX_PARAMETERS
        && point.len() * likelihood.prior.nodes().nrows() <= MAX_PARAMETER_NODES
        && problem.patterns.rows >= MIN_ROWS_PER_COEFFICIENT * problem.layout.coefficient_count();
    let mut blocks =
        complete_data_information(likelihood, point, if is_dense { DAMPING } else { 1.0 });
    problem.add_prior_precisions(&mut blocks);
    if !is_dense {
        return Preconditioner::from_semidefinite(blocks);
    }
    let sample = problem.patterns.systematic_sample(SAMPLE_SIZE);
    let patterns = sample.as_ref().unwrap_or(problem.patterns);
    let mut information = empirical_information(GridLikelihood { patterns, ..likelihood }, point);
    add_diagonal_blocks(&mut information, 0, blocks);
    Preconditioner::from_semidefinite(vec![information])
}

/// `factor` times a row's mean complete-data information, as a block for each column and then for each
/// mixture component. The blocks also have, without that factor, the curvature of the penalty on slopes
/// beyond [`SLOPE_LIMIT`], and the curvature that comes from parametrising mixture weights by their square
/// roots.
fn complete_data_information(
    likelihood: GridLikelihood<'_>,
    point: &[f64],
    factor: f64,
) -> Vec<Mat<f64>> {
    let GridLikelihood { family, patterns, layout, .. } = likelihood;
    let (posterior, weights) = likelihood.posterior(point);
    let expected = likelihood.expectations(&posterior);
    let design = &posterior.design;
    let mut blocks = Vec::new();
    for j in 0..layout.columns {
        let masses = expected.exposure_masses(patterns, j);
        let weighted = Mat::from_fn(design.nrows(), design.ncols(), |q, c| {
            factor * masses[q] * family.variance(posterior.means[(q, j)]) * design[(q, c)]
        });
        blocks.push(linalg::product(design.transpose(), weighted.as_ref()));
    }
    for j in layout.steep_columns(point, SLOPE_LIMIT) {
        for c in 1..layout.block_size() {
            blocks[j][(c, c)] += SLOPE_LIMIT_CURVATURE;
        }
    }
    for ratio in likelihood.likelihood_ratios(&expected, &weights) {
        // The complete-data information on the square root of a weight is 4.
        blocks.push(Mat::full(1, 1, 4.0 * factor + 2.0 * (1.0 - ratio).abs()));
    }
    blocks
}

/// The lower triangle of the mean outer product of the rows' scores.
fn empirical_information(likelihood: GridLikelihood<'_>, point: &[f64]) -> Mat<f64> {
    let GridLikelihood { patterns, layout, context, .. } = likelihood;
    let (posterior, weights) = likelihood.posterior(point);
    let count = point.len();
    // Each score needs the posterior mean of one function of the node.
    let functions = Mat::from_fn(count, weights.len(), |r, q| match likelihood.prior {
        GridPrior::Mixture { components, .. } if r >= layout.latent_start() => {
            let score = 2.0 * point[r] * components[(q, r - layout.latent_start())] / weights[q];
            if score.abs() < NEGLIGIBLE_SCORE { 0.0 } else { score }
        }
        _ => {
            let (j, c) = layout.locate(r);
            posterior.means[(q, j)] * posterior.design[(q, c)]
        }
    });
    let add = |sum: &mut Mat<f64>, block: &PosteriorBlock<'_>| {
        let mut scores = linalg::product(functions.as_ref(), block.weights);
        for (i, p) in block.patterns.clone().enumerate() {
            let score = scores.col_as_slice_mut(i);
            for (j, column) in layout.coefficients_mut(score).col_iter_mut().enumerate() {
                for (c, entry) in column.iter_mut().enumerate() {
                    *entry = patterns.values[(j, p)] * block.design_means[(c, i)]
                        - patterns.exposure(j, p) * *entry;
                }
            }
            let root = patterns.proportions[p].sqrt();
            score.iter_mut().for_each(|entry| *entry *= root);
        }
        linalg::add_lower_gram(sum.as_mut(), scores.transpose());
    };
    context.count(Work::flops(count * (2 * weights.len() + count)), patterns.len());
    let empty = || Mat::zeros(count, count);
    let parts = posterior.fold(context, MAX_PARTS, empty, add);
    parts.into_iter().reduce(|total, part| total + part).unwrap_or_else(empty)
}
