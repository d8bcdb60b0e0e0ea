//! Parallel analysis by permutation.

use faer::Mat;
use rand::seq::SliceRandom;

use super::quantile::upper_quantile;
use super::rows::for_one_of_many;
use super::scaling::deviations_or_zero;
use crate::interface::{Context, Data, Error, Result};
use crate::numerics::{krylov, linalg};

/// The eigenvalues of the correlation matrix, beside those that independent columns would give.
///
/// Each column is shuffled on its own, which keeps its distribution and breaks all dependence.
/// A missing cell stands at its column's mean, and weights play no part.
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
    eigenvalues: Vec<f64>,
    thresholds: Vec<f64>,
}

const LEVEL: f64 = 0.95;

/// Above this many cells the eigenvalues barely vary between shuffles, and the fewest will do.
const MANY_CELLS: usize = 1_000_000;

const FIRST_STREAM: u64 = 2 << 40;

impl ParallelAnalysis {
    /// Compares the leading `count` eigenvalues, or all if there are fewer.
    pub fn new(data: &Data<'_>, count: usize, context: &Context) -> Result<Self> {
        if data.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no rows to shuffle"));
        }
        let (values, n, d) = (data.values(), data.rows(), data.columns());
        let (means, deviations) = (data.centre(true), deviations_or_zero(data));
        if deviations.iter().all(|&deviation| deviation == 0.0) {
            return Err(Error::data("no column varies"));
        }
        let mut unit =
            Mat::from_fn(n, d, |i, j| match (values[(i, j)] - means[j]) / deviations[j] {
                z if z.is_finite() => z,
                _ => 0.0,
            });
        for column in unit.col_iter_mut() {
            let length = column.as_ref().norm_l2().max(f64::MIN_POSITIVE);
            column.iter_mut().for_each(|z| *z /= length);
        }

        let count = count.clamp(1, d.min(n - 1));
        let alone = for_one_of_many(context);
        let shuffles = if n * d > MANY_CELLS { 19 } else { 99 };
        let by_chance = context.map(0..shuffles, |shuffle| {
            let (mut shuffled, mut rng) = (unit.clone(), context.rng(FIRST_STREAM + shuffle));
            (0..d).for_each(|j| shuffled.col_as_slice_mut(j).shuffle(&mut rng));
            alone.checkpoint(0, 0)?;
            leading_eigenvalues(&shuffled, count, &alone)
        });
        let by_chance = by_chance.into_iter().collect::<Result<Vec<Vec<f64>>>>()?;
        let threshold = |a: usize| {
            upper_quantile(
                &mut by_chance.iter().map(|values| values[a]).collect::<Vec<f64>>(),
                LEVEL,
            )
        };
        Ok(Self {
            eigenvalues: leading_eigenvalues(&unit, count, &alone)?,
            thresholds: (0..count).map(threshold).collect(),
        })
    }

    /// The leading eigenvalues of the correlation matrix, descending.
    pub fn eigenvalues(&self) -> &[f64] {
        &self.eigenvalues
    }

    /// The 95th percentile of each eigenvalue over the shuffles.
    pub fn thresholds(&self) -> &[f64] {
        &self.thresholds
    }

    /// How many eigenvalues, from the first on, exceed their thresholds.
    pub fn rank(&self) -> usize {
        // A lone column's eigenvalue equals its threshold, to rounding.
        let exceeds = |(value, threshold): &(&f64, &f64)| **value > **threshold * (1.0 + 1e-9);
        self.eigenvalues.iter().zip(&self.thresholds).take_while(exceeds).count()
    }
}

/// The leading eigenvalues of ZᵀZ, from the smaller of the two Gram matrices.
fn leading_eigenvalues(z: &Mat<f64>, count: usize, context: &Context) -> Result<Vec<f64>> {
    let tall = if z.nrows() >= z.ncols() { z.as_ref() } else { z.transpose() };
    let mut gram = Mat::zeros(tall.ncols(), tall.ncols());
    linalg::add_lower_gram(gram.as_mut(), tall);
    linalg::mirror_lower(&mut gram);
    let values = krylov::leading_of(gram.as_ref(), count, context)?.values;
    Ok(values[..count].iter().map(|value| value.max(0.0)).collect())
}
