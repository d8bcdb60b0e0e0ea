//! The correlations of pairs of columns, against those that the model implies.

use faer::{Mat, MatRef};

use crate::likelihood::CellLikelihood;
use crate::marginal::columns::Columns;
use crate::marginal::patterns::{Patterns, gram};

pub(crate) struct Pair {
    pub columns: (usize, usize),
    pub observed: f64,
    pub implied: f64,
    /// How many rows have both.
    pub rows: f64,
}

/// Every pair that some row has, under the latent on these nodes, with the residuals furthest beyond chance first.
pub(crate) fn residual_pairs(
    (columns, laws): (&Columns, &[Box<dyn CellLikelihood>]),
    patterns: &Patterns,
    coefficients: &[f64],
    (nodes, weights): (MatRef<'_, f64>, &[f64]),
) -> Vec<Pair> {
    let ((size, k), d) = (nodes.shape(), columns.len());
    let roots: Vec<f64> = patterns.shares.iter().map(|share| share.sqrt()).collect();
    let shares =
        gram((patterns.len(), d), &|p, j| f64::from(patterns.is_observed(j, p)) * roots[p]);
    let levels: Vec<f64> =
        (0..d).map(|j| patterns.mean(|p| patterns.values[(j, p)]) / shares[(j, j)]).collect();
    let score = |p: usize, j: usize, centre: f64| {
        if patterns.is_observed(j, p) {
            laws[j].transformed(patterns.values[(j, p)], levels[j]) - centre
        } else {
            0.0
        }
    };
    let centres: Vec<f64> =
        (0..d).map(|j| patterns.mean(|p| score(p, j, 0.0)) / shares[(j, j)]).collect();
    // Sums over the rows that have both of two columns, of a power of one's score times a power of the other's.
    let scores = Mat::from_fn(d, patterns.len(), |j, p| score(p, j, centres[j]));
    let sums = gram((patterns.len(), 3 * d), &|p, c| {
        f64::from(patterns.is_observed(c % d, p))
            * scores[(c % d, p)].powi((c / d) as i32)
            * roots[p]
    });
    let observed = |i: usize, j: usize| {
        let mean = |of_i: usize, of_j: usize| sums[(of_i * d + i, of_j * d + j)] / shares[(i, j)];
        let variances = (mean(2, 0) - mean(1, 0).powi(2)) * (mean(0, 2) - mean(0, 1).powi(2));
        let varies = variances > 1e-12 * mean(2, 0) * mean(0, 2);
        if varies { (mean(1, 1) - mean(1, 0) * mean(0, 1)) / variances.sqrt() } else { f64::NAN }
    };

    // Every node goes with each of some quantiles of the offsets.
    let offsets = patterns.typical_offsets(MOST_CELLS / (size * d));
    let (mut means, mut variances) = (Mat::zeros(size * offsets.len(), d), vec![0.0; d]);
    let weight = |at: usize| weights[at % size] / offsets.len() as f64;
    for (j, column) in coefficients.chunks(k + 1).enumerate() {
        let mut centre = 0.0;
        for (at, mean) in means.col_as_slice_mut(j).iter_mut().enumerate() {
            let offset = if columns[j].takes_offsets() { offsets[at / size] } else { 0.0 };
            let x = offset
                + column[0]
                + (0..k).map(|a| column[1 + a] * nodes[(at % size, a)]).sum::<f64>();
            let moments = laws[j].transformed_moments(x, levels[j]);
            (*mean, centre, variances[j]) = (
                moments.mean,
                centre + weight(at) * moments.mean,
                variances[j] + weight(at) * moments.variance,
            );
        }
        means
            .col_as_slice_mut(j)
            .iter_mut()
            .enumerate()
            .for_each(|(at, mean)| *mean = (*mean - centre) * weight(at).sqrt());
    }
    let mut implied = gram(means.shape(), &|at, j| means[(at, j)]);
    (0..d).for_each(|j| implied[(j, j)] += variances[j]);

    let pair = |(i, j): (usize, usize)| {
        let (observed, implied) =
            (observed(i, j), implied[(i, j)] / (implied[(i, i)] * implied[(j, j)]).sqrt());
        Pair {
            columns: (i, j),
            observed,
            implied,
            rows: (shares[(i, j)] * patterns.rows as f64).round(),
        }
    };
    let pairs = (0..d).flat_map(|j| (0..j).map(move |i| (i, j))).map(pair);
    let mut pairs: Vec<Pair> =
        pairs.filter(|pair| (pair.observed - pair.implied).is_finite()).collect();
    let strength = |pair: &Pair| (pair.observed - pair.implied).abs() * pair.rows.sqrt();
    pairs.sort_by(|a, b| strength(b).total_cmp(&strength(a)));
    pairs
}

/// About the most cells that the implied correlations are taken over, where the rows have offsets.
const MOST_CELLS: usize = 1 << 22;
