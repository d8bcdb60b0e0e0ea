//! The starting loadings L for the least-squares fit of LLᵀ to the off-diagonal of a covariance S.
//!
//! A column's communality is the part of its variance that the factors explain, which is the
//! squared length of its row of L.

use faer::Mat;

use crate::core::{Context, Result};
use crate::numerics::{eigenpairs, linalg};

/// Each eigenvalue counts as at least this fraction of the largest, since a factor that starts at 0 would stay there.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-3;

/// The starts. The first is the principal-axis solution of S with estimated communalities on its
/// diagonal, and the others are random.
pub(super) struct StartingPoints {
    communalities: Vec<f64>,
    first: Mat<f64>,
}

impl StartingPoints {
    /// Computes the first start. It overwrites the diagonal of `covariance`, which saves a copy,
    /// and then restores it.
    pub(super) fn new(covariance: &mut Mat<f64>, rank: usize, context: &Context) -> Result<Self> {
        let mut communalities = initial_communalities(covariance);
        let d = covariance.nrows();
        let mut swap = |matrix: &mut Mat<f64>| {
            (0..d).for_each(|j| std::mem::swap(&mut matrix[(j, j)], &mut communalities[j]));
        };
        swap(covariance);
        let eigen = eigenpairs::from_matrix(Mat::as_ref(covariance), rank, context);
        swap(covariance);
        let linalg::Eigen { values, vectors } = eigen?;

        let lengths: Vec<f64> = values[..rank]
            .iter()
            .map(|value| value.max(MIN_RELATIVE_EIGENVALUE * values[0]).sqrt())
            .collect();
        Ok(Self { communalities, first: linalg::scale_columns(vectors.subcols(0, rank), &lengths) })
    }

    /// The loadings of start number `start`. Start 0 is the principal-axis solution. The others
    /// have independent normal entries, scaled so that each row's expected squared length is its
    /// estimated communality.
    pub(super) fn get(&self, start: usize, context: &Context) -> Mat<f64> {
        if start == 0 {
            return self.first.clone();
        }
        let (d, rank) = self.first.shape();
        let draws = linalg::random_normal(d, rank, &mut context.rng(start as u64));
        Mat::from_fn(d, rank, |j, a| draws[(j, a)] * (self.communalities[j] / rank as f64).sqrt())
    }
}

/// Estimates each column's communality as its largest absolute correlation times its variance. That
/// is capped at the largest covariance, which has been scaled to 1.
fn initial_communalities(covariance: &Mat<f64>) -> Vec<f64> {
    let deviations: Vec<f64> = (0..covariance.nrows()).map(|j| covariance[(j, j)].sqrt()).collect();
    let mut strongest = vec![0.0_f64; deviations.len()];
    for (i, deviation) in deviations.iter().enumerate().filter(|&(_, &deviation)| deviation > 0.0) {
        let before = strongest[i];
        let inverse = 1.0 / deviation;
        let pairs = strongest.iter_mut().zip(covariance.col_as_slice(i));
        pairs.for_each(|(strongest, s)| *strongest = strongest.max(s.abs() * inverse));
        strongest[i] = before;
    }
    strongest.iter().zip(&deviations).map(|(s, deviation)| (s * deviation).min(1.0)).collect()
}
