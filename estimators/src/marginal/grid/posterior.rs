//! Each pattern's posterior over the nodes of a grid, computed in logs for a block of patterns at a time.
//!
//! At node u the log of prior times likelihood is ln w + (Vᵀy)·u − Σⱼ eⱼ A(bⱼ + vⱼ·u) plus terms free
//! of u, where eⱼ is the cell's exposure. So a row enters only through Vᵀy and its exposures, and
//! with no missing cell the product that fills a block has inner size k + 2, whatever d is.
//!
//! A *pattern* is a distinct row y, w is the node's prior weight, and A is the family's cumulant function.
//! Column j of d has the intercept bⱼ and the k slopes vⱼ, the rows of V. An exposure is the exponential of
//! the row's offset, or 0 for a missing cell.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use crate::core::{Context, Work, blocks, split};
use crate::likelihood::Family;
use crate::marginal::parameters::{ParameterLayout, design_matrix};
use crate::marginal::patterns::Patterns;
use crate::numerics::linalg;
use crate::numerics::vector::{simd_dot, simd_max};
use crate::simd;

/// A block has about this many weights, so that it stays in the second-level cache, and between these numbers of patterns.
const BLOCK_CELLS: usize = 1 << 15;
const MIN_BLOCK_PATTERNS: usize = 8;
const MAX_BLOCK_PATTERNS: usize = 256;

/// Results that are kept for each pattern are computed in at most this many parallel parts.
const MAX_PARTS: usize = 64;

/// A node whose log posterior is this far below the highest is lost in rounding, and gets weight 0.
const NEGLIGIBLE: f64 = -37.0;

/// The exponentials of this many consecutive nodes are skipped together if all are negligible.
const TILE: usize = 64;

/// The typical variance of a binary cell, which is the information that it has on its logit.
const BINARY_INFORMATION: f64 = 0.15;

/// A binary column with a larger squared slope cuts the posterior off at one side, and does not narrow it further.
const MAX_SQUARED_BINARY_SLOPE: f64 = 4.0;

/// A model on Q nodes, ready to give the posteriors of the patterns.
pub(crate) struct GridPosterior<'a> {
    patterns: &'a Patterns,
    /// The (k + 1) × d intercepts and slopes.
    coefficients: MatRef<'a, f64>,
    /// Q × (k + 1): a column of ones, then the nodes.
    pub design: Mat<f64>,
    /// Q × d: each column's mean at each node, for an exposure of 1.
    pub means: Mat<f64>,
    /// The factors of the log posterior that depend on the node: ln w, u, and a sum of −A for each row of the exposures.
    node_terms: Mat<f64>,
}

/// The posteriors of B consecutive patterns.
pub(super) struct PosteriorBlock<'a> {
    pub patterns: Range<usize>,
    /// The Q × B posterior probabilities of the nodes.
    pub weights: MatRef<'a, f64>,
    /// The (k + 1) × B posterior means of (1, u).
    pub design_means: MatRef<'a, f64>,
    pub log_likelihoods: &'a [f64],
}

impl<'a> GridPosterior<'a> {
    /// The model with these `coefficients`, under a latent that has the prior `weights` on the `nodes`.
    pub(crate) fn new(
        family: Family,
        coefficients: MatRef<'a, f64>,
        nodes: MatRef<'_, f64>,
        weights: &[f64],
        patterns: &'a Patterns,
    ) -> Self {
        let design = design_matrix(nodes);
        let (size, width) = design.shape();
        let mut means = linalg::product(design.as_ref(), coefficients);
        let mut node_terms =
            Mat::from_fn(size, width + patterns.exposures.nrows(), |q, c| match c {
                0 => weights[q].ln(),
                _ if c < width => design[(q, c)],
                _ => 0.0,
            });
        let mut minus_cumulants = vec![0.0; size];
        for j in 0..means.ncols() {
            family.means_and_cumulants(means.col_as_slice_mut(j), &mut minus_cumulants);
            let sums = node_terms.col_as_slice_mut(width + patterns.exposure_row(j));
            sums.iter_mut().zip(&minus_cumulants).for_each(|(sum, term)| *sum += term);
        }
        Self { patterns, coefficients, design, means, node_terms }
    }

    /// Splits the patterns into at most `max_parts`, and in parallel folds `add` over the blocks of each. Returns the parts in order.
    pub(super) fn fold<T: Send>(
        &self,
        context: &Context,
        max_parts: usize,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &PosteriorBlock<'_>) + Sync,
    ) -> Vec<T> {
        let (size, terms) = self.node_terms.shape();
        let width = self.design.ncols();
        context.map(split(self.patterns.len(), size * (terms + 4), max_parts), |part| {
            let capacity =
                (BLOCK_CELLS / size).clamp(MIN_BLOCK_PATTERNS, MAX_BLOCK_PATTERNS).min(part.len());
            let mut weights = Mat::zeros(size, capacity);
            let mut pattern_terms = Mat::zeros(terms, capacity);
            let mut design_means = Mat::zeros(width, capacity);
            let mut log_likelihoods = vec![0.0; capacity];
            let mut total = empty();
            let mut exponentials = 0;
            context.count(Work::flops(size * (2 * terms + 1)), part.len());
            for block in blocks(part, capacity.max(1)) {
                let first = block.start;
                let count = block.len();
                let (statistics, mut exposures) =
                    pattern_terms.subcols_mut(0, count).split_at_row_mut(width);
                linalg::multiply(
                    statistics,
                    self.coefficients,
                    self.patterns.values.subcols(first, count),
                );
                exposures.copy_from(self.patterns.exposures.subcols(first, count));
                for i in 0..count {
                    // The term b·y is the same at every node. Its row then holds the factor 1 of ln w.
                    log_likelihoods[i] = self.patterns.constants[first + i] + pattern_terms[(0, i)];
                    pattern_terms[(0, i)] = 1.0;
                }
                linalg::multiply(
                    weights.subcols_mut(0, count),
                    self.node_terms.as_ref(),
                    pattern_terms.subcols(0, count),
                );
                for (i, log_likelihood) in log_likelihoods.iter_mut().enumerate().take(count) {
                    let (log_sum, nodes_used) = softmax(
                        weights.col_as_slice_mut(i),
                        &self.design,
                        design_means.col_as_slice_mut(i),
                    );
                    *log_likelihood += log_sum;
                    exponentials += nodes_used;
                }
                let block = PosteriorBlock {
                    patterns: block,
                    weights: weights.subcols(0, count),
                    design_means: design_means.subcols(0, count),
                    log_likelihoods: &log_likelihoods[..count],
                };
                add(&mut total, &block);
            }
            context.count(Work { exponentials: 1, ..Work::flops(2 * width + 2) }, exponentials);
            total
        })
    }

    /// Each pattern's marginal log-likelihood.
    pub(crate) fn log_likelihoods(&self, context: &Context) -> Vec<f64> {
        let add =
            |all: &mut Vec<f64>, block: &PosteriorBlock<'_>| all.extend(block.log_likelihoods);
        self.fold(context, MAX_PARTS, Vec::new, add).concat()
    }

    /// The posterior means of the m columns of the Q × m `functions`: m values for each pattern in turn.
    pub(crate) fn expectations(&self, functions: MatRef<'_, f64>, context: &Context) -> Vec<f64> {
        let add = |all: &mut Vec<f64>, block: &PosteriorBlock<'_>| {
            let means = linalg::product(functions.transpose(), block.weights);
            all.extend(means.col_iter().flat_map(|pattern| pattern.iter()));
        };
        self.fold(context, MAX_PARTS, Vec::new, add).concat()
    }
}

/// An approximation (1 + I)^(−½) of each pattern's posterior standard deviation at the parameters `point`,
/// in its narrowest direction.
///
/// By the project's own heuristic, the information I is Σⱼ yⱼ‖vⱼ‖² for counts, and 0.15 Σⱼ min(‖vⱼ‖², 4) /
/// k for binary columns.
pub(crate) fn posterior_deviations(
    family: Family,
    patterns: &Patterns,
    layout: ParameterLayout,
    point: &[f64],
) -> Vec<f64> {
    let squared_slopes: Vec<f64> =
        (0..layout.columns).map(|j| layout.squared_slope_norm(point, j)).collect();
    let is_log_linear = family.is_log_linear();
    let information = |(y, square): (&f64, &f64)| {
        if is_log_linear {
            y * square
        } else {
            BINARY_INFORMATION * square.min(MAX_SQUARED_BINARY_SLOPE) / layout.rank as f64
        }
    };
    let deviation = |p: usize| {
        let total: f64 =
            patterns.values.col_as_slice(p).iter().zip(&squared_slopes).map(information).sum();
        (1.0 + total).powf(-0.5)
    };
    (0..patterns.len()).map(deviation).collect()
}

/// Turns `logs` into weights that sum to 1, and writes the weighted `means` of the columns of `design`.
/// Returns the log of the sum of the exponentials, and how many nodes were not skipped.
#[pulp::with_simd(softmax = simd::arch())]
#[inline(always)]
fn softmax_with<S: Simd>(
    lanes: S,
    logs: &mut [f64],
    design: &Mat<f64>,
    means: &mut [f64],
) -> (f64, usize) {
    let highest = simd_max(lanes, logs);
    // Narrow posteriors leave most tiles empty, and the sums below cover only the span of the rest.
    let mut first = logs.len();
    let mut end = 0;
    for (index, tile) in logs.chunks_mut(TILE).enumerate() {
        if !tile.iter().fold(false, |any, log| any | (log - highest >= NEGLIGIBLE)) {
            tile.fill(0.0);
            continue;
        }
        first = first.min(index * TILE);
        end = index * TILE + tile.len();
        for log in tile {
            let relative = *log - highest;
            let weight = simd::exp::<S>(relative);
            *log = if relative < NEGLIGIBLE { 0.0 } else { weight };
        }
    }
    let span = first.min(end)..end;
    let weights = &mut logs[span.clone()];
    let total = simd_dot(lanes, weights, &design.col_as_slice(0)[span.clone()]);
    let inverse = total.recip();
    for weight in weights.iter_mut() {
        *weight *= inverse;
    }
    means[0] = 1.0;
    for (c, mean) in means.iter_mut().enumerate().skip(1) {
        *mean = simd_dot(lanes, weights, &design.col_as_slice(c)[span.clone()]);
    }
    (highest + total.ln(), span.len())
}
