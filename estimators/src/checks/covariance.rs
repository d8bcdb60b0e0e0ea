//! Checks for covariance matrices that are impossible, or that were given as if they were raw data.

use faer::Mat;

use super::suspicion::Suspicion;
use crate::core::{Data, Place, Remedy, Warning, WarningKind};
use crate::numerics::linalg::{self, Eigen};
use crate::words::significant;

/// The rounding of a printed correlation matrix can make an eigenvalue negative by up to this much.
const ROUNDING_ALLOWANCE: f64 = 1e-3;

/// Beyond this many variables the factorisation would cost more than the fit.
const MAX_VARIABLES: usize = 1500;

/// Warns if a covariance matrix is not positive semidefinite, and names the variables that have large
/// entries in its last eigenvector.
pub(super) fn check_definiteness(data: &Data<'_>) -> Option<Warning> {
    let matrix = data.values();
    let d = data.columns();
    let with_allowance = |i: usize, j: usize| {
        let allowance = (ROUNDING_ALLOWANCE * matrix[(j, j)]).max(f64::MIN_POSITIVE);
        matrix[(i, j)] + if i == j { allowance } else { 0.0 }
    };
    if d > MAX_VARIABLES || linalg::is_positive_definite(Mat::from_fn(d, d, with_allowance)) {
        return None;
    }
    let Eigen { values, vectors } = linalg::symmetric_eigen(matrix).ok()?;
    let last = vectors.col(d - 1);
    let involved = (0..d).filter(|&j| last[j].abs() > 0.5 * last.norm_max());
    let detail = format!(
        "the matrix has the negative eigenvalue {}, which no covariance of complete data \
            has, so proportions of variance and loadings can exceed 1. Look for a mistyped \
            entry, or for covariances that were computed from different sets of rows",
        significant(values[d - 1], 3)
    );
    Some(Warning::new(WarningKind::NegativeVariance, Place::columns(involved), detail))
}

/// Suspects a square table that is symmetric, or that has only one of its triangles.
///
/// It is certainly a covariance or correlation matrix if every entry obeys the Cauchy-Schwarz bound.
/// Otherwise it may hold distances or the edges of a graph, whose rows can be fitted on purpose.
pub(super) fn check_symmetry(data: &Data<'_>) -> Option<Suspicion> {
    let (n, d) = data.shape();
    if n != d || d <= 2 {
        return None;
    }
    let values = data.values();
    let pairs = || (0..d).flat_map(|i| (0..i).map(move |j| (i, j)));
    let is_symmetric = |(i, j): (usize, usize)| {
        values[(i, j)] == values[(j, i)] || values[(i, j)].is_nan() != values[(j, i)].is_nan()
    };
    if !pairs().all(is_symmetric) {
        return None;
    }
    let obeys_bound = |(i, j): (usize, usize)| {
        let entry = values[(i, j)].abs().max(values[(j, i)].abs());
        let bound = (values[(i, i)] * values[(j, j)]).sqrt();
        entry < if bound.is_nan() { 1.0 } else { bound }
    };
    let detail = "the table is square and symmetric, so it may contain covariances or correlations and \
        not observations";
    let warning = Warning::new(WarningKind::Input, Place::Whole, detail)
        .with_remedy(Remedy::ReadAsCovariance);
    Some(Suspicion::new(warning, pairs().all(obeys_bound)))
}
