//! Where the fit of the off-diagonal starts.

use faer::Mat;

use crate::core::{Context, Result};
use crate::numerics::{eigenpairs, linalg};

/// Start 0 is the eigenvectors of S with guessed common variances on its diagonal; the rest are random.
pub(super) struct StartingPoints {
    common: Vec<f64>,
    first: Mat<f64>,
}

impl StartingPoints {
    /// Borrows the diagonal of `covariance`, which spares a copy, and puts it back.
    pub(super) fn new(covariance: &mut Mat<f64>, rank: usize, context: &Context) -> Result<Self> {
        let (mut common, d) = (common_variances(covariance), covariance.nrows());
        let mut swap = |matrix: &mut Mat<f64>| {
            (0..d).for_each(|j| std::mem::swap(&mut matrix[(j, j)], &mut common[j]));
        };
        swap(covariance);
        let eigen = eigenpairs::from_matrix(Mat::as_ref(covariance), rank, context);
        swap(covariance);
        let linalg::Eigen { values, vectors } = eigen?;
        // A zero column would stay zero for ever.
        let lengths: Vec<f64> =
            values[..rank].iter().map(|value| value.max(1e-3 * values[0]).sqrt()).collect();
        Ok(Self { common, first: linalg::scale_columns(vectors.subcols(0, rank), &lengths) })
    }

    pub(super) fn get(&self, start: usize, context: &Context) -> Mat<f64> {
        if start == 0 {
            return self.first.clone();
        }
        let (d, rank) = self.first.shape();
        let draws = linalg::random_normal(d, rank, &mut context.rng(start as u64));
        Mat::from_fn(d, rank, |j, a| draws[(j, a)] * (self.common[j] / rank as f64).sqrt())
    }
}

/// Each column's strongest correlation times its variance, but no more than the largest covariance, which is 1.
fn common_variances(covariance: &Mat<f64>) -> Vec<f64> {
    let deviations: Vec<f64> = (0..covariance.nrows()).map(|j| covariance[(j, j)].sqrt()).collect();
    let mut strongest = vec![0.0_f64; deviations.len()];
    for (i, deviation) in deviations.iter().enumerate().filter(|&(_, &deviation)| deviation > 0.0) {
        let (own, inverse) = (strongest[i], 1.0 / deviation);
        let pairs = strongest.iter_mut().zip(covariance.col_as_slice(i));
        pairs.for_each(|(strongest, s)| *strongest = strongest.max(s.abs() * inverse));
        strongest[i] = own;
    }
    strongest.iter().zip(&deviations).map(|(s, deviation)| (s * deviation).min(1.0)).collect()
}
