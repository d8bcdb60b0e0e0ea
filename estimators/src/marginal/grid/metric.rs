//! An estimate of the cost's curvature, in whose coordinates L-BFGS starts as Newton's method.
//!
//! It is the mean outer product of the rows' scores, which is the curvature when the model holds,
//! plus a little of the information that known latents would give. That keeps it definite along
//! rotations and the other moves that leave the likelihood alone. For very many parameters the second
//! part serves alone: it has one small block for each column, and is the metric of the EM algorithm.

use faer::Mat;

use super::likelihood::Likelihood;
use super::posterior::PosteriorBlock;
use crate::core::{Result, Work};
use crate::marginal::coefficients::{SLOPE_LIMIT, WALL, slope_length};
use crate::marginal::latent::NodeWeights;
use crate::marginal::metric::Metric;
use crate::numerics::linalg;

/// The most parameters, and parameters times nodes, for which the outer product is formed.
const MOST_DENSE: (usize, usize) = (1000, 1 << 24);

/// The outer product is taken over at most this many patterns.
const SAMPLE: usize = 8192;

/// The share of the known-latent information that is added to it.
const DAMPING: f64 = 0.01;

/// The metric at `point`, where a prior adds these `precisions` to the first parameters.
pub(super) fn at(likelihood: Likelihood<'_>, point: &[f64], precisions: &[f64]) -> Result<Metric> {
    let (count, rows) = (point.len(), likelihood.patterns.rows);
    let is_dense = count <= MOST_DENSE.0
        && count * likelihood.quadrature.nodes.nrows() <= MOST_DENSE.1
        && rows >= 4 * likelihood.coefficients();
    let mut blocks = complete_information(likelihood, point, if is_dense { DAMPING } else { 1.0 });
    for (r, precision) in precisions.iter().enumerate() {
        let place = r % likelihood.width();
        blocks[r / likelihood.width()][(place, place)] += precision;
    }
    if is_dense {
        let sample = likelihood.patterns.thinned(SAMPLE);
        let patterns = sample.as_ref().unwrap_or(likelihood.patterns);
        let mut whole = outer_product(Likelihood { patterns, ..likelihood }, point);
        let mut at = 0;
        for block in blocks {
            let mut part = whole.submatrix_mut(at, at, block.nrows(), block.nrows());
            part += &block;
            at += block.nrows();
        }
        blocks = vec![whole];
    }
    Metric::of_blocks(blocks)
}

/// `share` of the information that known latents would give, by column and then by bump, with the
/// curvature that comes from the wall and from squaring the bumps' parameters.
fn complete_information(likelihood: Likelihood<'_>, point: &[f64], share: f64) -> Vec<Mat<f64>> {
    let (posterior, weights) = likelihood.posterior(point);
    let expected = likelihood.expected(&posterior);
    let (design, width) = (&posterior.design, likelihood.width());
    let of_column = |(j, column): (usize, &[f64])| {
        let masses = expected.masses.col(1 + likelihood.patterns.exposure_row(j));
        let weighted = Mat::from_fn(design.nrows(), width, |q, c| {
            share * masses[q] * likelihood.family.variance(posterior.means[(q, j)]) * design[(q, c)]
        });
        let mut block = linalg::product(design.transpose(), weighted.as_ref());
        if slope_length(column) > SLOPE_LIMIT {
            (1..width).for_each(|c| block[(c, c)] += WALL);
        }
        block
    };
    let of_bump = |pull: f64| Mat::full(1, 1, 4.0 * share + 2.0 * (1.0 - pull).abs());
    let columns = point[..likelihood.coefficients()].chunks(width).enumerate().map(of_column);
    columns.chain(likelihood.pulls(&expected, &weights).into_iter().map(of_bump)).collect()
}

/// The lower triangle of the mean outer product of the rows' scores.
fn outer_product(likelihood: Likelihood<'_>, point: &[f64]) -> Mat<f64> {
    let (posterior, weights) = likelihood.posterior(point);
    let (count, coefficients, width) = (point.len(), likelihood.coefficients(), likelihood.width());
    let patterns = likelihood.patterns;
    // The functions of the node whose posterior means make up the scores.
    let functions = Mat::from_fn(count, weights.len(), |r, q| match &likelihood.quadrature.shape {
        NodeWeights::Mixture(bumps) if r >= coefficients => {
            let part = 2.0 * point[r] * bumps[(q, r - coefficients)] / weights[q];
            // Products of the tiniest would be subnormal, and slow.
            if part.abs() < 1e-30 { 0.0 } else { part }
        }
        _ => posterior.means[(q, r / width)] * posterior.design[(q, r % width)],
    });
    let add = |sum: &mut Mat<f64>, block: &PosteriorBlock<'_>| {
        let mut scores = linalg::product(functions.as_ref(), block.weights);
        for (i, p) in block.patterns.clone().enumerate() {
            let score = scores.col_as_slice_mut(i);
            for (j, column) in score[..coefficients].chunks_mut(width).enumerate() {
                for (c, entry) in column.iter_mut().enumerate() {
                    *entry = patterns.values[(j, p)] * block.centres[(c, i)]
                        - patterns.exposure(j, p) * *entry;
                }
            }
            let root = patterns.shares[p].sqrt();
            score.iter_mut().for_each(|entry| *entry *= root);
        }
        linalg::add_lower_gram(sum.as_mut(), scores.transpose());
    };
    likelihood.context.count(Work::flops(count * (2 * weights.len() + count)), patterns.len());
    let empty = || Mat::zeros(count, count);
    let parts = posterior.fold(likelihood.context, 4, empty, add);
    parts.into_iter().reduce(|total, part| total + part).unwrap_or_else(empty)
}
