//! Each pattern's posterior over the nodes, in logs and a block of patterns at a time.
//!
//! At node u the log of prior times likelihood is ln w + (Vᵀy)·u − Σⱼ eⱼ A(bⱼ + vⱼ·u) plus terms free
//! of u, where eⱼ is the cell's exposure. So a row enters only through Vᵀy and its exposures, and
//! with no missing cell the product that fills a block has inner size k + 2, whatever d is.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use crate::core::{Context, Work, blocks, split};
use crate::likelihood::Family;
use crate::marginal::patterns::Patterns;
use crate::numerics::linalg;
use crate::numerics::vector::{simd_dot, simd_max};
use crate::simd;

/// Cells in a block, which stays in the second-level cache.
const BLOCK_CELLS: usize = 1 << 15;

/// A node whose log posterior is this far below the best is lost in rounding, and gets weight 0.
const NEGLIGIBLE: f64 = -37.0;

/// Consecutive nodes whose exponentials are skipped together.
const TILE: usize = 64;

/// A model on Q nodes, ready for the patterns of one data set.
pub(crate) struct Posterior<'a> {
    patterns: &'a Patterns,
    /// (k + 1) × d: each column's intercept, then its slopes.
    coefficients: MatRef<'a, f64>,
    /// Q × (k + 1): a column of ones, then the nodes.
    pub design: Mat<f64>,
    /// Q × d: each column's mean at each node, for exposure 1.
    pub means: Mat<f64>,
    /// Q rows of ln w, u, and −A for each row of the exposures.
    terms: Mat<f64>,
}

/// The posteriors of B consecutive patterns.
pub(super) struct PosteriorBlock<'a> {
    pub patterns: Range<usize>,
    /// Q × B, each column summing to 1.
    pub weights: MatRef<'a, f64>,
    /// (k + 1) × B: 1, then the posterior mean.
    pub centres: MatRef<'a, f64>,
    pub log_likelihoods: &'a [f64],
}

impl<'a> Posterior<'a> {
    pub(crate) fn new(
        family: Family,
        coefficients: MatRef<'a, f64>,
        (nodes, weights): (MatRef<'_, f64>, &[f64]),
        patterns: &'a Patterns,
    ) -> Self {
        let (size, k) = nodes.shape();
        let design = Mat::from_fn(size, k + 1, |q, c| if c == 0 { 1.0 } else { nodes[(q, c - 1)] });
        let mut means = linalg::product(design.as_ref(), coefficients);
        let mut terms = Mat::from_fn(size, k + 1 + patterns.exposures.nrows(), |q, c| match c {
            0 => weights[q].ln(),
            c if c <= k => design[(q, c)],
            _ => 0.0,
        });
        let mut minus_cumulants = vec![0.0; size];
        for j in 0..means.ncols() {
            family.means_and_cumulants(means.col_as_slice_mut(j), &mut minus_cumulants);
            let sums = terms.col_as_slice_mut(k + 1 + patterns.exposure_row(j));
            sums.iter_mut().zip(&minus_cumulants).for_each(|(sum, term)| *sum += term);
        }
        Self { patterns, coefficients, design, means, terms }
    }

    /// Folds the blocks of at most `most` parts of the patterns, in parallel. The parts come back in order.
    pub(super) fn fold<T: Send>(
        &self,
        context: &Context,
        most: usize,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &PosteriorBlock<'_>) + Sync,
    ) -> Vec<T> {
        let (size, inner) = self.terms.shape();
        let width = self.design.ncols();
        context.map(split(self.patterns.len(), size * (inner + 4), most), |part| {
            let most = (BLOCK_CELLS / size).clamp(8, 256).min(part.len());
            let (mut weights, mut features) = (Mat::zeros(size, most), Mat::zeros(inner, most));
            let (mut centres, mut log_likelihoods) = (Mat::zeros(width, most), vec![0.0; most]);
            let (mut total, mut kept) = (empty(), 0);
            context.count(Work::flops(size * (2 * inner + 1)), part.len());
            for block in blocks(part, most.max(1)) {
                let (first, count) = (block.start, block.len());
                let (statistics, mut exposures) =
                    features.subcols_mut(0, count).split_at_row_mut(width);
                linalg::multiply(
                    statistics,
                    self.coefficients,
                    self.patterns.values.subcols(first, count),
                );
                exposures.copy_from(self.patterns.exposures.subcols(first, count));
                for i in 0..count {
                    // b·y is the same at every node, and gives its place to the factor of ln w.
                    log_likelihoods[i] = self.patterns.constants[first + i] + features[(0, i)];
                    features[(0, i)] = 1.0;
                }
                linalg::multiply(
                    weights.subcols_mut(0, count),
                    self.terms.as_ref(),
                    features.subcols(0, count),
                );
                for (i, log_likelihood) in log_likelihoods.iter_mut().enumerate().take(count) {
                    let centre = centres.col_as_slice_mut(i);
                    let (log_sum, nodes) =
                        normalise(weights.col_as_slice_mut(i), &self.design, centre);
                    *log_likelihood += log_sum;
                    kept += nodes;
                }
                let block = PosteriorBlock {
                    patterns: block,
                    weights: weights.subcols(0, count),
                    centres: centres.subcols(0, count),
                    log_likelihoods: &log_likelihoods[..count],
                };
                add(&mut total, &block);
            }
            context.count(Work { exponentials: 1, ..Work::flops(2 * width + 2) }, kept);
            total
        })
    }

    /// Each pattern's marginal log-likelihood.
    pub(crate) fn log_likelihoods(&self, context: &Context) -> Vec<f64> {
        let add =
            |all: &mut Vec<f64>, block: &PosteriorBlock<'_>| all.extend(block.log_likelihoods);
        self.fold(context, 64, Vec::new, add).concat()
    }

    /// The posterior means of the m columns of the Q × m `functions`: m values for each pattern in turn.
    pub(crate) fn expectations(&self, functions: MatRef<'_, f64>, context: &Context) -> Vec<f64> {
        let add = |all: &mut Vec<f64>, block: &PosteriorBlock<'_>| {
            let means = linalg::product(functions.transpose(), block.weights);
            all.extend(means.col_iter().flat_map(|pattern| pattern.iter()));
        };
        self.fold(context, 64, Vec::new, add).concat()
    }
}

/// Turns `logs` into weights that sum to 1, and writes their means of `design`'s columns to `centre`.
/// Returns the log of the sum of the exponentials, and how many were taken.
#[pulp::with_simd(normalise = simd::arch())]
#[inline(always)]
fn normalise_with<S: Simd>(
    lanes: S,
    logs: &mut [f64],
    design: &Mat<f64>,
    centre: &mut [f64],
) -> (f64, usize) {
    let largest = simd_max(lanes, logs);
    // Narrow posteriors leave most tiles empty, and the sums below cover only the span of the rest.
    let (mut first, mut end) = (logs.len(), 0);
    for (index, tile) in logs.chunks_mut(TILE).enumerate() {
        if !tile.iter().fold(false, |any, log| any | (log - largest >= NEGLIGIBLE)) {
            tile.fill(0.0);
            continue;
        }
        (first, end) = (first.min(index * TILE), index * TILE + tile.len());
        for log in tile {
            let gap = *log - largest;
            let weight = simd::exp::<S>(gap);
            *log = if gap < NEGLIGIBLE { 0.0 } else { weight };
        }
    }
    let span = first.min(end)..end;
    let weights = &mut logs[span.clone()];
    let total = simd_dot(lanes, weights, &design.col_as_slice(0)[span.clone()]);
    let inverse = total.recip();
    for weight in weights.iter_mut() {
        *weight *= inverse;
    }
    centre[0] = 1.0;
    for (c, mean) in centre.iter_mut().enumerate().skip(1) {
        *mean = simd_dot(lanes, weights, &design.col_as_slice(c)[span.clone()]);
    }
    (largest + total.ln(), span.len())
}
