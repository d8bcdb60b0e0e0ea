//! HeteroPCA against a plain version of its papers' algorithm, and against the variance-ignoring estimator.

use std::f64::consts::PI;

use latentkit::faer::{Mat, Side};
use latentkit::{Data, Fit, HeteroPca, VarianceIgnoring, WarningKind, subspace_error};

use crate::{factor_data, normal, warning};

/// The orthonormal d × k cosine basis of the named studies.
fn cosines(d: usize, k: usize) -> Mat<f64> {
    let angle = |j: usize, a: usize| PI * (a + 1) as f64 * (j as f64 + 0.5) / d as f64;
    Mat::from_fn(d, k, |j, a| angle(j, a).cos() * (2.0 / d as f64).sqrt())
}

/// The covariance of a signal with these `variances` on `basis`, under noise that rises over the columns.
fn population(basis: &Mat<f64>, variances: &[f64]) -> Mat<f64> {
    Mat::from_fn(basis.nrows(), basis.nrows(), |i, j| {
        let terms = variances.iter().enumerate().map(|(a, v)| v * basis[(i, a)] * basis[(j, a)]);
        terms.sum::<f64>() + f64::from(i == j) * (1 + i) as f64
    })
}

fn error_on(estimator: &HeteroPca, covariance: &Mat<f64>, truth: &Mat<f64>) -> f64 {
    let data = Data::from_covariance(covariance.as_ref()).unwrap();
    let fit = estimator.fit(&data, truth.ncols()).unwrap();
    subspace_error(truth.as_ref(), fit.basis().unwrap()).unwrap()
}

/// The leading left singular vectors after this many `updates` of Zhang, Cai and Wu's algorithm 1.
fn by_the_paper(covariance: &Mat<f64>, rank: usize, updates: usize) -> Mat<f64> {
    let mut matrix = covariance.clone();
    matrix.diagonal_mut().column_vector_mut().fill(0.0);
    let mut update = || {
        let eigen = matrix.self_adjoint_eigen(Side::Lower).unwrap();
        let mut order: Vec<usize> = (0..matrix.nrows()).collect();
        order.sort_by(|&a, &b| eigen.S()[b].abs().total_cmp(&eigen.S()[a].abs()));
        for j in 0..matrix.nrows() {
            let terms = order[..rank].iter().map(|&a| eigen.S()[a] * eigen.U()[(j, a)].powi(2));
            matrix[(j, j)] = terms.sum();
        }
        Mat::from_fn(matrix.nrows(), rank, |j, a| eigen.U()[(j, order[a])])
    };
    (0..=updates).map(|_| update()).reduce(|_, last| last).unwrap()
}

/// An orthonormal 50 × 3 basis whose first column leans on one variable.
fn coherent_basis() -> Mat<f64> {
    let mut columns = normal(50, 3, 4);
    columns[(0, 0)] = 4.0;
    columns.qr().compute_thin_Q()
}

#[test]
fn each_number_of_updates_gives_the_papers_iterate() {
    let covariance = population(&coherent_basis(), &[30.0, 1.5, 1.0]);
    for updates in [0, 1, 7] {
        let plain = HeteroPca::default().deflate(false).signed(false).iterations(updates);
        assert!(error_on(&plain, &covariance, &by_the_paper(&covariance, 3, updates)) < 1e-7);
    }
}

#[test]
fn diagonal_deletion_levels_off_where_the_iteration_is_exact() {
    let truth = cosines(10, 2);
    let covariance = population(&truth, &[4.0, 2.25]);
    let deletion = error_on(&HeteroPca::default().iterations(0), &covariance, &truth);
    assert!((deletion - 0.1514).abs() < 5e-5, "{deletion}");
    for deflate in [false, true] {
        assert!(error_on(&HeteroPca::default().deflate(deflate), &covariance, &truth) < 1e-6);
    }
}

#[test]
fn deflation_or_signs_recover_what_the_plain_svd_loses_to_a_strong_component() {
    let truth = coherent_basis();
    for condition in [30.0, 1e4] {
        let covariance = population(&truth, &[condition, 1.0, 1.0]);
        let by_svd = HeteroPca::default().signed(false).iterations(100);
        let data = Data::from_covariance(covariance.as_ref()).unwrap();
        let failed = by_svd.clone().deflate(false).fit(&data, 3).unwrap();
        assert!(subspace_error(truth.as_ref(), failed.basis().unwrap()).unwrap() > 0.9);
        warning(&failed, WarningKind::NotIdentified);
        for estimator in [by_svd, HeteroPca::default(), HeteroPca::default().signed(false)] {
            assert!(error_on(&estimator, &covariance, &truth) < 1e-5, "{estimator:?}");
        }
    }
}

#[test]
fn the_fixed_point_is_that_of_the_updates_and_of_variance_ignoring() {
    let unbounded = VarianceIgnoring::default().correlation(false).bounded(false);
    for (seed, d) in [(1, 12), (4, 30), (7, 90)] {
        let mut y = factor_data(300, d, 3, seed);
        // No row has both of the first two columns, so that covariance is imputed too.
        (0..300).for_each(|i| y[(i, i % 2)] = f64::NAN);
        let data = Data::new(y.as_ref()).unwrap();
        let minres = unbounded.fit(&data, 3).unwrap();
        for estimator in [HeteroPca::default(), HeteroPca::default().iterations(200)] {
            let fit = estimator.fit(&data, 3).unwrap();
            assert!(subspace_error(minres.basis().unwrap(), fit.basis().unwrap()).unwrap() < 1e-5);
            let ratio = fit.report().objective.unwrap() / minres.report().objective.unwrap();
            assert!((ratio - 1.0).abs() < 1e-7);
        }
    }
}
