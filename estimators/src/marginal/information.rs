//! An estimate of the cost's curvature, in whose coordinates L-BFGS starts as Newton's method.
//!
//! It is the mean outer product of the rows' scores, which is the curvature when the model holds,
//! plus a little of the information that known latents would give. That keeps it definite along
//! rotations and the other moves that leave the likelihood alone. For very many parameters the second
//! part serves alone: it has one small block for each column, and is the metric of the EM algorithm.

use faer::{Mat, MatMut};

use super::latent::NodeWeights;
use super::likelihood::{Likelihood, SLOPE_LIMIT, WALL, slope_length};
use super::posterior::PosteriorBlock;
use crate::interface::{Error, Result, Work};
use crate::numerics::linalg::{self, Cholesky};

/// The most parameters, and parameters times nodes, for which the outer product is formed.
const MOST_DENSE: (usize, usize) = (1000, 1 << 24);

/// The outer product is taken over at most this many patterns.
const SAMPLE: usize = 8192;

/// The share of the known-latent information that is added to it.
const DAMPING: f64 = 0.01;

/// A block-diagonal curvature LLᵀ.
pub(super) struct Information(Vec<Cholesky>);

impl Information {
    pub(super) fn at(likelihood: Likelihood<'_>, point: &[f64]) -> Result<Self> {
        let (count, rows) = (point.len(), likelihood.patterns.rows);
        let is_dense = count <= MOST_DENSE.0
            && count * likelihood.quadrature.nodes.nrows() <= MOST_DENSE.1
            && rows >= 4 * likelihood.coefficients();
        let mut blocks =
            complete_information(likelihood, point, if is_dense { DAMPING } else { 1.0 });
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
        Self::of_blocks(blocks)
    }

    pub(super) fn of_blocks(blocks: impl IntoIterator<Item = Mat<f64>>) -> Result<Self> {
        let definite = |mut block: Mat<f64>| {
            // A column that is saturated at every node has no curvature at all; the cost is of order 1.
            (0..block.nrows()).for_each(|a| block[(a, a)] += 1e-10 * block[(a, a)] + 1e-12);
            factorise(block)
        };
        blocks.into_iter().map(definite).collect::<Result<_>>().map(Self)
    }

    pub(super) fn exactly(definite: Mat<f64>) -> Result<Self> {
        Ok(Self(vec![factorise(definite)?]))
    }

    /// Takes a step in the metric's coordinates to one in the parameters: L⁻ᵀx.
    pub(super) fn to_parameters(&self, step: &mut [f64]) {
        self.for_each_block(step, Cholesky::backward);
    }

    /// Takes a gradient in the parameters to one in the metric's coordinates: L⁻¹g.
    pub(super) fn to_coordinates(&self, gradient: &mut [f64]) {
        self.for_each_block(gradient, Cholesky::forward);
    }

    fn for_each_block(&self, mut rest: &mut [f64], solve: impl Fn(&Cholesky, MatMut<'_, f64>)) {
        for lower in &self.0 {
            let (part, later) = rest.split_at_mut(lower.size());
            solve(lower, MatMut::from_column_major_slice_mut(part, lower.size(), 1));
            rest = later;
        }
    }
}

fn factorise(block: Mat<f64>) -> Result<Cholesky> {
    Cholesky::new(block)
        .ok_or_else(|| Error::numerical("the curvature of the likelihood overflowed"))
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
