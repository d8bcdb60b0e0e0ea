//! Textbook algorithms, against which the tuned solvers are checked.

use latentkit::faer::linalg::solvers::Solve;
use latentkit::faer::{Mat, Side};
use latentkit::{Data, Pca, VarianceIgnoring};

use crate::common::{assert_close, row};
use crate::factor_data;

/// The correlation matrix of a complete table.
fn correlations(y: &Mat<f64>) -> Mat<f64> {
    let (n, d) = y.shape();
    let centred = Mat::from_fn(n, d, |i, j| y[(i, j)] - y.col(j).sum() / n as f64);
    let scatter = centred.transpose() * &centred;
    Mat::from_fn(d, d, |i, j| scatter[(i, j)] / (scatter[(i, i)] * scatter[(j, j)]).sqrt())
}

/// LLᵀ by iterated principal-axis factoring, whose fixed point minimises the off-diagonal residuals.
/// Each step truncates the `reduced` matrix to `rank`, and puts the communalities on its diagonal.
fn principal_axis_factoring(mut reduced: Mat<f64>, rank: usize) -> Mat<f64> {
    let d = reduced.nrows();
    for _ in 0..20_000 {
        let eigen = reduced.self_adjoint_eigen(Side::Lower).unwrap();
        let loadings = Mat::from_fn(d, rank, |j, a| {
            eigen.U()[(j, d - 1 - a)] * eigen.S().column_vector()[d - 1 - a].sqrt()
        });
        let common = &loadings * loadings.transpose();
        if (0..d).all(|j| (common[(j, j)] - reduced[(j, j)]).abs() < 1e-11) {
            return common;
        }
        (0..d).for_each(|j| reduced[(j, j)] = common[(j, j)]);
    }
    panic!("principal-axis factoring did not converge");
}

/// The shapes take the general solver, that with its shortcuts for many columns, and the solver for wide tables.
#[test]
fn variance_ignoring_matches_principal_axis_factoring() {
    for (n, d) in [(300, 12), (300, 70), (40, 260)] {
        let y = factor_data(n, d, 2, 11);
        let fit = VarianceIgnoring::default().fit(&Data::new(y.as_ref()).unwrap(), 2).unwrap();
        let loadings = fit.standardized_loadings();
        let expected = principal_axis_factoring(correlations(&y), 2);
        assert_close((&loadings * loadings.transpose()).as_ref(), expected.as_ref(), 1e-5);
    }
}

/// The maximum-likelihood covariance of Gaussian rows with missing cells, by plain EM.
fn em_covariance(y: &Mat<f64>) -> Mat<f64> {
    let (n, d) = y.shape();
    let mut means = vec![0.0; d];
    let mut covariance = Mat::<f64>::identity(d, d);
    for _ in 0..200 {
        let mut filled = Mat::zeros(n, d);
        let mut conditional_covariances = Mat::<f64>::zeros(d, d);
        for i in 0..n {
            // The E-step regresses every column on the observed ones.
            let observed: Vec<usize> = (0..d).filter(|&j| !y[(i, j)].is_nan()).collect();
            let m = observed.len();
            let within = Mat::from_fn(m, m, |a, b| covariance[(observed[a], observed[b])]);
            let across = Mat::from_fn(m, d, |a, j| covariance[(observed[a], j)]);
            let slopes = within.partial_piv_lu().solve(&across);
            for j in 0..d {
                let term = |a: usize| slopes[(a, j)] * (y[(i, observed[a])] - means[observed[a]]);
                filled[(i, j)] = means[j] + (0..m).map(term).sum::<f64>();
            }
            conditional_covariances += &covariance - across.transpose() * &slopes;
        }
        means = filled.col_iter().map(|column| column.sum() / n as f64).collect();
        let centred = Mat::from_fn(n, d, |i, j| filled[(i, j)] - means[j]);
        let total = centred.transpose() * &centred + conditional_covariances;
        // Each iteration would amplify any asymmetry that rounding leaves.
        covariance = (&total + total.transpose()) / (2 * n) as f64;
    }
    covariance
}

#[test]
fn pca_with_missing_cells_decomposes_the_covariance_of_plain_em() {
    let complete = factor_data(120, 4, 2, 7);
    let is_missing = |i: usize, j: usize| i.is_multiple_of([5, 7, 9, 11][j]) && i > 0;
    let y = Mat::from_fn(120, 4, |i, j| if is_missing(i, j) { f64::NAN } else { complete[(i, j)] });
    let fit = Pca::default().fit(&Data::new(y.as_ref()).unwrap(), 4).unwrap();
    // PCA has the divisor n − 1.
    let expected = (em_covariance(&y) * (120.0 / 119.0)).singular_values().unwrap();
    assert_close(row(fit.variances()), row(&expected), 1e-4);
}
