//! Orthogonal unmixing matrices: the solutions of an iteration, its stopping rule, and operations
//! on rotations.
//!
//! A source y is a whitened row times a direction. G is the contrast function, such as log cosh, E
//! is the mean over the rows, and ν is a standard normal variable.

use faer::{Mat, MatRef};

use crate::core::{Context, Result, Stop, choices};
use crate::numerics::linalg;
use crate::numerics::multistart::LocalMinimum;

choices! {
    /// How [`FastIca`](crate::FastIca) keeps its directions orthogonal.
    #[derive(Default)]
    pub enum IcaAlgorithm {
        /// All directions move together, and none is favoured.
        #[default]
        Symmetric,
        /// One direction at a time; the errors of the first pass on to the later ones.
        Deflation,
    }
}

/// The stopping criteria of an iteration.
#[derive(Clone, Copy)]
pub(super) struct StoppingRule {
    /// Converged when no direction's 1 − |cosine| with its update is larger.
    pub tolerance: f64,
    pub max_iterations: usize,
}

/// The rotation of the whitened data at which an iteration ended.
#[derive(Clone)]
pub(super) struct Unmixing {
    /// An orthogonal k × k matrix with one source's direction in each column.
    pub directions: Mat<f64>,
    /// Each source's excess E G(y) − E G(ν) over a standard normal ν.
    pub excess: Vec<f64>,
    pub iterations: usize,
    /// The size of the last step, as [`StoppingRule::tolerance`] measures it.
    pub change: f64,
    pub stop: Stop,
}

impl Unmixing {
    /// The objective that is maximised, Σ |E G(y) − E G(ν)|.
    pub(super) fn contrast(&self) -> f64 {
        self.excess.iter().map(|excess| excess.abs()).sum()
    }
}

impl LocalMinimum for Unmixing {
    fn objective(&self) -> f64 {
        -self.contrast()
    }

    fn has_converged(&self) -> bool {
        self.stop.is_ok()
    }
}

/// The uniformly random k × k rotation from which start number `start` begins.
pub(super) fn random_rotation(k: usize, start: usize, context: &Context) -> Mat<f64> {
    linalg::orthonormalise(linalg::random_normal(k, k, &mut context.rng(start as u64)).as_ref())
}

/// The orthogonal factor of the polar decomposition of `matrix`.
pub(super) fn nearest_orthogonal(matrix: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let svd = linalg::thin_svd(matrix)?;
    Ok(linalg::product(svd.left.as_ref(), svd.right.transpose()))
}

/// Applies a Givens rotation to columns `a` and `b`, which moves `a` by `angle` towards `b`.
pub(super) fn rotate_columns(matrix: &mut Mat<f64>, a: usize, b: usize, angle: f64) {
    let (sine, cosine) = angle.sin_cos();
    for i in 0..matrix.nrows() {
        let first = matrix[(i, a)];
        let second = matrix[(i, b)];
        matrix[(i, a)] = cosine * first + sine * second;
        matrix[(i, b)] = cosine * second - sine * first;
    }
}

/// Matches each unit column of `one` with the nearest of `other`, up to sign, and returns the
/// smallest cosine of a match. It is 1 if the two hold the same directions.
pub(super) fn worst_match_cosine(one: MatRef<'_, f64>, other: MatRef<'_, f64>) -> f64 {
    let cosines = linalg::product(other.transpose(), one);
    cosines.col_iter().map(|cosines| cosines.norm_max()).fold(1.0, f64::min)
}
