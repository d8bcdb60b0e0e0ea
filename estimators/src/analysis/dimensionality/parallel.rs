//! Horn's parallel analysis, by permutation.

use faer::Mat;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::association::Association;
use super::correlations::{Correlations, pair_counts, pearson};
use super::sequential;
use crate::analysis::quantile::upper_quantile;
use crate::analysis::row_subset::worker_context;
use crate::core::{Context, Result};
use crate::numerics::eigenpairs;

/// The eigenvalues of the correlation matrix, beside those that independent columns would give.
///
/// Each column is shuffled on its own, which keeps its distribution and breaks all dependence.
/// Missing cells stay where they are, each pair's correlation comes from the rows that have both, and
/// weights play no part. The [`Association`] suits the table.
///
/// ```
/// # use latentkit_estimators::{Context, Data, ParallelAnalysis, faer::Mat};
/// let y = Mat::from_fn(200, 6, |i, j| (i as f64).sin() + ((i * (j + 2)) as f64).cos());
/// let analysis = ParallelAnalysis::new(&Data::new(y.as_ref())?, 3, &Context::default())?;
/// assert_eq!(analysis.rank(), 1);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ParallelAnalysis {
    pub(super) association: Association,
    pub(super) eigenvalues: Vec<f64>,
    pub(super) thresholds: Vec<f64>,
}

/// The thresholds are this quantile of the eigenvalues under permutation.
const LEVEL: f64 = 0.95;

/// The usual number of permutations.
const PERMUTATIONS: u64 = 99;

/// Above this many cells the eigenvalues barely vary, and the fewest permutations that give the level will do.
const MANY_CELLS: usize = 100_000;
const MIN_PERMUTATIONS: u64 = 19;

/// The streams from here on draw the permutations. Estimators use those from 0 for their starts.
const FIRST_STREAM: u64 = 2 << 40;

/// A lone column's eigenvalue equals its threshold, to this rounding.
const ROUNDING: f64 = 1e-9;

impl ParallelAnalysis {
    /// Computes the leading `count` eigenvalues of the `correlations`, and as their thresholds the
    /// [`LEVEL`] quantiles of the same eigenvalues when each column is permuted independently.
    ///
    /// The correlations of pairs that were never observed together are first imputed from a factor
    /// model.
    pub(super) fn by_permutation(
        correlations: &Correlations,
        count: usize,
        context: &Context,
    ) -> Result<Self> {
        let (n, d) = correlations.unit_columns.shape();
        let count = count.clamp(1, d.min(n - 1));
        let worker = worker_context(context);
        let counts = pair_counts(&correlations.unit_columns);
        let shuffles = if n * d > MANY_CELLS { MIN_PERMUTATIONS } else { PERMUTATIONS };
        let null_eigenvalues = context.map(0..shuffles, |shuffle| {
            worker.checkpoint(0, 0)?;
            let mut rng = context.rng(FIRST_STREAM + shuffle);
            let null = pearson(&permute_columns(&correlations.unit_columns, &mut rng), &counts);
            // To first order, the polychoric correlation of independent items is their Pearson
            // correlation over the root of the information that their categories keep.
            let information = &correlations.information;
            let null = Mat::from_fn(d, d, |i, j| match null[(i, j)] {
                _ if i == j => 1.0,
                r if r.is_nan() => 0.0,
                r => (r / (information[i] * information[j]).sqrt()).clamp(-1.0, 1.0),
            });
            leading_eigenvalues(&null, count, &worker)
        });
        let null_eigenvalues = null_eigenvalues.into_iter().collect::<Result<Vec<Vec<f64>>>>()?;
        let threshold = |a: usize| {
            let mut draws: Vec<f64> =
                null_eigenvalues.iter().map(|eigenvalues| eigenvalues[a]).collect();
            upper_quantile(&mut draws, LEVEL)
        };
        let mut analysis = Self {
            association: correlations.association,
            eigenvalues: Vec::new(),
            thresholds: (0..count).map(threshold).collect(),
        };
        // An unobserved correlation that is taken for 0 would be a factor of its own. So each
        // eigenvalue is judged with those pairs filled in from the factors before it.
        for rank in 0..count {
            let completed = sequential::impute_correlations(correlations, rank, context)?;
            analysis.eigenvalues = leading_eigenvalues(&completed, count, context)?;
            if correlations.matrix.is_all_finite() || analysis.rank() <= rank {
                break;
            }
        }
        Ok(analysis)
    }

    /// The matrix whose eigenvalues were taken.
    pub fn association(&self) -> Association {
        self.association
    }

    /// The leading eigenvalues, descending.
    pub fn eigenvalues(&self) -> &[f64] {
        &self.eigenvalues
    }

    /// The 95th percentile of each eigenvalue under noise.
    pub fn thresholds(&self) -> &[f64] {
        &self.thresholds
    }

    /// How many eigenvalues, from the first on, exceed their thresholds.
    pub fn rank(&self) -> usize {
        let exceeds = |(value, threshold): &(&f64, &f64)| **value > **threshold * (1.0 + ROUNDING);
        self.eigenvalues.iter().zip(&self.thresholds).take_while(exceeds).count()
    }
}

/// Returns a copy of `columns` in which the observed cells of each column are permuted.
fn permute_columns(columns: &Mat<f64>, rng: &mut ChaCha8Rng) -> Mat<f64> {
    let mut shuffled = columns.clone();
    for j in 0..columns.ncols() {
        let column = shuffled.col_as_slice_mut(j);
        if !columns.col(j).has_nan() {
            column.shuffle(rng);
            continue;
        }
        let mut observed: Vec<f64> = column.iter().copied().filter(|z| !z.is_nan()).collect();
        observed.shuffle(rng);
        for (cell, value) in column.iter_mut().filter(|z| !z.is_nan()).zip(observed) {
            *cell = value;
        }
    }
    shuffled
}

/// The `count` largest eigenvalues of a symmetric `matrix`, with negative ones raised to 0.
fn leading_eigenvalues(matrix: &Mat<f64>, count: usize, context: &Context) -> Result<Vec<f64>> {
    let values = eigenpairs::from_matrix(matrix.as_ref(), count, context)?.values;
    Ok(values[..count].iter().map(|value| value.max(0.0)).collect())
}
