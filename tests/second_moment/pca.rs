use latentkit::faer::Mat;
use latentkit::{Context, Data, ErrorKind, Fit, Pca, PcaFit, Result, WarningKind, subspace_error};
use proptest::prelude::*;

use crate::common::{assert_close, case, expected, row, seeded};
use crate::{factor_data, normal, warning};

fn fit(settings: Pca, y: &Mat<f64>, rank: usize) -> Result<PcaFit> {
    settings.fit(&Data::new(y.as_ref())?, rank)
}

fn assert_deviations(fit: &PcaFit, name: &str, tolerance: f64) {
    for (variance, wanted) in fit.variances().iter().zip(expected(name, "sd").row(0).iter()) {
        assert!((variance.sqrt() / wanted - 1.0).abs() < tolerance, "{name}: {variance}");
    }
}

#[test]
fn hard_inputs_give_the_reference_components() {
    for (name, file, rank) in [
        ("pca_base", "pca_base", 2),
        ("pca_offset_1e9", "pca_offset_1e9", 2),
        ("pca_scale_1e-13", "pca_scale_1e-13", 2),
        ("pca_constant", "pca_constant", 2),
        ("pca_wide_4", "pca_wide", 4),
    ] {
        let fit = fit(Pca::default(), &case(file), rank).unwrap();
        assert_deviations(&fit, name, 1e-9);
        let shares: Vec<f64> =
            fit.variances().iter().map(|variance| variance / fit.total_variance()).collect();
        assert_close(row(&shares), expected(name, "ratio").as_ref(), 1e-9);
        if rank == 2 {
            assert_close(
                fit.basis().unwrap().transpose(),
                expected(name, "components").as_ref(),
                1e-8,
            );
        }
        assert_eq!(fit.report().warnings, [], "{name}");
    }
}

#[test]
fn variances_that_do_not_fit_in_a_float_are_refused() {
    for name in ["pca_scale_1e160", "pca_scale_1e-170"] {
        assert!(fit(Pca::default(), &case(name), 2).unwrap_err().to_string().contains("rescale"));
    }
}

#[test]
fn components_ten_orders_apart_keep_their_digits() {
    let y = case("pca_graded");
    let fit = fit(Pca::default().whiten(true), &y, 5).unwrap();
    assert_deviations(&fit, "pca_graded", 1e-4);
    for scores in fit.transform(&Data::new(y.as_ref()).unwrap()).unwrap().col_iter() {
        assert!((scores.squared_norm_l2() / (y.nrows() - 1) as f64 - 1.0).abs() < 1e-3);
    }
}

#[test]
fn too_few_rows_or_directions_are_refused() {
    assert!(
        fit(Pca::default(), &case("pca_one_row"), 1)
            .unwrap_err()
            .to_string()
            .contains("1 row was given and at least 2")
    );
    let error = fit(Pca::default().whiten(true), &case("pca_wide"), 5).unwrap_err();
    assert!(error.to_string().contains("only 4 direction(s), and rank 5"));
    for offset in [0.0, 1e6] {
        let flat = normal(300, 2, 1) * normal(2, 6, 2) + Mat::from_fn(300, 6, |_, _| offset);
        assert_eq!(fit(Pca::default(), &flat, 3).unwrap_err().kind(), ErrorKind::Rank);
    }
}

#[test]
fn tied_entries_have_one_sign_in_any_row_order() {
    let y = case("pca_sign_tie");
    for shift in 0..y.nrows() {
        let rotated = Mat::from_fn(y.nrows(), y.ncols(), |i, j| y[((i + shift) % y.nrows(), j)]);
        let fit = fit(Pca::default(), &rotated, 2).unwrap();
        assert_close(
            fit.basis().unwrap().transpose(),
            expected("pca_sign_tie", "components").as_ref(),
            1e-8,
        );
    }
}

#[test]
fn tied_eigenvalues_are_a_warning() {
    let fit = fit(Pca::default(), &case("pca_eigen_tie"), 2).unwrap();
    assert_deviations(&fit, "pca_eigen_tie", 1e-9);
    assert!(warning(&fit, WarningKind::NotIdentified).to_string().contains("2 and 3 tie"));
}

/// The shapes take the Gram, Lanczos-on-Gram, Lanczos-on-data and no-gap routes, tall and wide.
#[test]
fn every_route_matches_a_plain_svd_on_any_threads() {
    for (n, d, signal) in
        [(5000, 30, 3), (400, 150, 3), (40, 700, 3), (700, 620, 3), (610, 700, 3), (610, 700, 0)]
    {
        let y = factor_data(n, d, signal, 5);
        let means: Vec<f64> = y.col_iter().map(|column| column.sum() / n as f64).collect();
        let svd = Mat::from_fn(n, d, |i, j| y[(i, j)] - means[j]).thin_svd().unwrap();
        let on = |threads| {
            Pca::default()
                .fit_with(
                    &Data::new(y.as_ref()).unwrap(),
                    3,
                    &Context::default().with_threads(threads),
                )
                .unwrap()
        };
        let fit = on(1);
        assert!(
            subspace_error(fit.basis().unwrap(), svd.V().subcols(0, 3)).unwrap() < 1e-7,
            "{n} × {d}"
        );
        let residual = svd.S().column_vector().iter().skip(3).map(|s| s * s).sum::<f64>();
        assert!((fit.report().objective.unwrap() / residual - 1.0).abs() < 1e-10, "{n} × {d}");
        assert_eq!(fit.loadings(), on(3).loadings());
    }
}

#[test]
fn a_covariance_matrix_gives_the_same_fit_as_its_rows() {
    let y = factor_data(200, 6, 2, 9);
    let moments = y.transpose() * &y / 200.0;
    let from_matrix =
        Pca::default().fit(&Data::from_covariance(moments.as_ref()).unwrap(), 2).unwrap();
    assert_close(
        from_matrix.loadings().unwrap(),
        fit(Pca::default().intercept(false), &y, 2).unwrap().loadings().unwrap(),
        1e-10,
    );
}

/// A wide table in rows is iterated on along them, and one in columns through its shorter side.
#[test]
fn a_wide_table_has_the_same_components_in_either_layout() {
    let by_column = crate::factor_data(600, 1300, 3, 1);
    let by_row = by_column.transpose().to_owned();
    let [one, other] = [by_column.as_ref(), by_row.transpose()]
        .map(|y| Pca::default().fit(&Data::new(y).unwrap(), 3).unwrap());
    assert_close(one.loadings().unwrap(), other.loadings().unwrap(), 1e-8);
    assert!((one.total_variance() / other.total_variance() - 1.0).abs() < 1e-12);
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn loadings_follow_the_scale_and_ignore_a_shift(seed in 0..1000_u64, power in -20..20_i32, shift in -1e4..1e4_f64) {
        let y = factor_data(60, 7, 2, seed);
        let scale = 10.0_f64.powi(power);
        let moved = Mat::from_fn(60, 7, |i, j| scale * (y[(59 - i, j)] + shift * j as f64));
        let [before, after] = [y, moved].map(|y| fit(Pca::default(), &y, 2).unwrap());
        assert_close((after.loadings().unwrap() / scale).as_ref(), before.loadings().unwrap(), 1e-8);
    }
}
