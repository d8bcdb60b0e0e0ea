//! Parallel analysis by permutation.

use faer::{Mat, MatRef};
use rand::seq::SliceRandom;

use super::quantile::upper_quantile;
use super::rows::for_one_of_many;
use super::scaling::deviations_or_zero;
use super::sparse_parallel::UnitColumns;
use crate::interface::{Context, Data, Error, Result, Sparse};
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};

/// The eigenvalues of the correlation matrix, beside those that independent columns would give.
///
/// Each column is shuffled on its own, which keeps its distribution and breaks all dependence.
/// Gaps stay where they are, each pair's correlation comes from the rows that have both, and weights play no part.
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
        let (n, d) = data.shape();
        let (means, deviations) = (data.centre(true), deviations_or_zero(data));
        if deviations.iter().all(|&deviation| deviation == 0.0) {
            return Err(Error::data("no column varies"));
        }
        let (count, alone) = (count.clamp(1, d.min(n - 1)), for_one_of_many(context));
        let shuffles = if n * d > MANY_CELLS { 19 } else { 99 };
        if Sparse::is_large((n, d)) && data.thin().is_some() {
            let unit = UnitColumns::of(&data.listed());
            let by_chance = context.map(0..shuffles, |shuffle| {
                unit.shuffled(&mut context.rng(FIRST_STREAM + shuffle)).eigenvalues(count, &alone)
            });
            return Self::against(unit.eigenvalues(count, context)?, by_chance);
        }
        let values = data.values();
        let mut unit =
            Mat::from_fn(n, d, |i, j| match (values[(i, j)] - means[j]) / deviations[j] {
                z if z.is_finite() => z,
                _ => 0.0,
            });
        for column in unit.col_iter_mut() {
            let length = column.as_ref().norm_l2().max(f64::MIN_POSITIVE);
            column.iter_mut().for_each(|z| *z /= length);
        }

        let pairs = (data.missing_cells() > 0 && d <= MOST_PAIRED).then(|| Pairs::of(data));
        let eigenvalues = |z: &Mat<f64>| match &pairs {
            Some(pairs) => leading(&pairs.correlations(z), count, &alone),
            None => leading(&gram(if n >= d { z.as_ref() } else { z.transpose() }), count, &alone),
        };
        let by_chance = context.map(0..shuffles, |shuffle| {
            let (mut shuffled, mut rng) = (unit.clone(), context.rng(FIRST_STREAM + shuffle));
            for j in 0..d {
                if data.summaries()[j].observed == n {
                    shuffled.col_as_slice_mut(j).shuffle(&mut rng);
                    continue;
                }
                let is_observed = values.col(j).iter().map(|y| !y.is_nan());
                let mut cells: Vec<&mut f64> = shuffled
                    .col_as_slice_mut(j)
                    .iter_mut()
                    .zip(is_observed)
                    .filter_map(|(z, is)| is.then_some(z))
                    .collect();
                let mut order: Vec<f64> = cells.iter().map(|z| **z).collect();
                order.shuffle(&mut rng);
                cells.iter_mut().zip(order).for_each(|(cell, z)| **cell = z);
            }
            alone.checkpoint(0, 0)?;
            eigenvalues(&shuffled)
        });
        let mut analysis = Self::against(eigenvalues(&unit)?, by_chance)?;
        if let Some(pairs) = pairs.filter(|pairs| !pairs.unseen.is_empty()) {
            // A correlation taken for 0 would be a factor of its own. Each eigenvalue is judged with the
            // unseen pairs filled in from the factors before it.
            let mut correlations = pairs.correlations(&unit);
            for rank in 1..count {
                if analysis.rank() < rank {
                    break;
                }
                pairs.complete(&mut correlations, rank, &alone)?;
                analysis.eigenvalues = leading(&correlations, count, &alone)?;
            }
        }
        Ok(analysis)
    }

    fn against(eigenvalues: Vec<f64>, by_chance: Vec<Result<Vec<f64>>>) -> Result<Self> {
        let by_chance = by_chance.into_iter().collect::<Result<Vec<Vec<f64>>>>()?;
        let threshold = |a: usize| {
            upper_quantile(
                &mut by_chance.iter().map(|values| values[a]).collect::<Vec<f64>>(),
                LEVEL,
            )
        };
        Ok(Self { thresholds: (0..eigenvalues.len()).map(threshold).collect(), eigenvalues })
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

fn gram(matrix: MatRef<'_, f64>) -> Mat<f64> {
    let mut gram = Mat::zeros(matrix.ncols(), matrix.ncols());
    linalg::add_lower_gram(gram.as_mut(), matrix);
    linalg::mirror_lower(&mut gram);
    gram
}

fn leading(matrix: &Mat<f64>, count: usize, context: &Context) -> Result<Vec<f64>> {
    let values = eigenpairs::of_matrix(matrix.as_ref(), count, context)?.values;
    Ok(values[..count].iter().map(|value| value.max(0.0)).collect())
}

/// With more columns than this, the d × d counts are not formed, and a gap stands at its column's mean.
const MOST_PAIRED: usize = 2000;

/// Rounds of filling in the unseen pairs.
const FILLINGS: usize = 50;

/// How often each pair of columns is observed together.
struct Pairs {
    counts: Mat<f64>,
    unseen: Vec<(usize, usize)>,
}

impl Pairs {
    fn of(data: &Data<'_>) -> Self {
        let (values, d) = (data.values(), data.columns());
        let counts =
            gram(Mat::from_fn(data.rows(), d, |i, j| f64::from(!values[(i, j)].is_nan())).as_ref());
        let unseen = (0..d)
            .flat_map(|i| (0..d).map(move |j| (i, j)))
            .filter(|&(i, j)| i != j && counts[(i, j)] < 2.0)
            .collect();
        Self { counts, unseen }
    }

    /// The correlations of `z`, whose columns have unit length and 0 in their gaps.
    fn correlations(&self, z: &Mat<f64>) -> Mat<f64> {
        let (sums, counts) = (gram(z.as_ref()), &self.counts);
        let correlation = |i, j| {
            (sums[(i, j)] * (counts[(i, i)] * counts[(j, j)]).sqrt() / counts[(i, j)])
                .clamp(-1.0, 1.0)
        };
        Mat::from_fn(z.ncols(), z.ncols(), |i, j| {
            if counts[(i, j)] < 2.0 { 0.0 } else { correlation(i, j) }
        })
    }

    /// Fills in the unseen `correlations` from `rank` principal factors of the others.
    fn complete(&self, correlations: &mut Mat<f64>, rank: usize, context: &Context) -> Result<()> {
        let mut reduced = correlations.clone();
        for _ in 0..FILLINGS {
            let Eigen { values, vectors } = eigenpairs::of_matrix(reduced.as_ref(), rank, context)?;
            for (i, j) in self.unseen.iter().copied().chain((0..reduced.nrows()).map(|j| (j, j))) {
                reduced[(i, j)] = (0..rank)
                    .map(|a| values[a] * vectors[(i, a)] * vectors[(j, a)])
                    .sum::<f64>()
                    .clamp(-1.0, 1.0);
            }
        }
        self.unseen.iter().for_each(|&pair| correlations[pair] = reduced[pair]);
        Ok(())
    }
}
