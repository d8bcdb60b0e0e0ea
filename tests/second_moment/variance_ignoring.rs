use latentkit::faer::Mat;
use latentkit::{
    Data, FactorScores, Fit, Gaps, Input, Place, Remedy, Result, Stop, VarianceIgnoring,
    VarianceIgnoringFit, WarningKind, subspace_error,
};
use proptest::prelude::*;

use crate::common::{assert_close, case, expected, row, seeded};
use crate::{factor_data, normal, warning};

/// The estimator as Srebro and Jaakkola define it. Its defaults are tested in `tests/defaults`.
fn unbounded() -> VarianceIgnoring {
    let settings = VarianceIgnoring::default().correlation(false).bounded(false);
    settings.scores(FactorScores::LeastSquares).gaps(Gaps::Pairwise)
}

fn fit(y: &Mat<f64>, rank: usize) -> Result<VarianceIgnoringFit> {
    unbounded().fit(&Data::new(y.as_ref())?, rank)
}

/// The part LLᵀ of the covariance that the factors explain.
fn common_part(fit: &VarianceIgnoringFit) -> Mat<f64> {
    fit.loadings().unwrap() * fit.loadings().unwrap().transpose()
}

fn first_column() -> Place {
    Place::Columns(Input::Values, vec![0])
}

#[test]
fn exact_models_are_recovered() {
    for (name, rank) in [("minres_hetero", 1), ("minres_heywood", 1), ("minres_weak_factor", 2)] {
        let fit = fit(&case(name), rank).unwrap();
        assert_eq!(fit.report().stop, Stop::Converged, "{name}");
        assert_close(common_part(&fit).as_ref(), expected(name, "common").as_ref(), 1e-6);
        assert_close(row(fit.noise_variances()), expected(name, "uniqueness").as_ref(), 1e-6);
        assert_eq!(fit.report().warnings.len(), usize::from(name == "minres_heywood"), "{name}");
    }
}

#[test]
fn a_negative_noise_variance_is_named() {
    let fit = fit(&case("minres_heywood"), 1).unwrap();
    let warning = warning(&fit, WarningKind::NegativeVariance);
    assert_eq!(*warning.place(), first_column());
    assert!(warning.to_string().contains("-0.28"));
}

#[test]
fn an_objective_without_a_minimum_is_diverging() {
    let fit = fit(&case("minres_no_minimum"), 1).unwrap();
    assert_eq!(fit.report().stop, Stop::Diverging);
    let warning = warning(&fit, WarningKind::NoFiniteOptimum);
    assert_eq!(*warning.place(), first_column());
    assert_eq!(warning.remedies(), [Remedy::set("bounded", true)]);
    assert!((0.08..0.081).contains(&fit.report().objective.unwrap()));
}

#[test]
fn more_parameters_than_covariances_are_refused() {
    let message = fit(&case("minres_too_many"), 2).unwrap_err().to_string();
    assert!(
        message.contains("7 parameters for 6 covariances") && message.contains("largest rank is 1"),
        "{message}"
    );
}

#[test]
fn a_constant_column_is_named_and_leaves_the_other_loadings_alone() {
    for gaps in [Gaps::Em, Gaps::Pairwise] {
        let mut y = factor_data(100, 7, 2, 1);
        y.col_mut(6).fill(0.1);
        y[(4, 2)] = f64::NAN;
        let settings = VarianceIgnoring::default().gaps(gaps);
        let [with, without] =
            [7, 6].map(|d| settings.fit(&Data::new(y.subcols(0, d)).unwrap(), 2).unwrap());
        let place = warning(&with, WarningKind::ConstantColumns).place();
        assert_eq!(*place, Place::Columns(Input::Values, vec![6]));
        assert_close(with.loadings().unwrap().subrows(0, 6), without.loadings().unwrap(), 1e-5);
        assert!(with.transform(&Data::new(y.as_ref()).unwrap()).unwrap().is_all_finite());
    }
}

#[test]
fn a_factor_on_two_columns_is_not_identified() {
    let loadings =
        Mat::from_fn(8, 2, |j, a| if a == 0 { 1.0 + 0.1 * j as f64 } else { f64::from(j < 2) });
    let covariance = &loadings * loadings.transpose() + Mat::<f64>::identity(8, 8);
    let fit = VarianceIgnoring::default()
        .fit(&Data::from_covariance(covariance.as_ref()).unwrap(), 2)
        .unwrap();
    warning(&fit, WarningKind::NotIdentified);
}

#[test]
fn missing_cells_use_each_pair_with_its_own_means_and_spreads() {
    let full = factor_data(120, 7, 2, 3);
    let y =
        Mat::from_fn(
            120,
            7,
            |i, j| if (i * 5 + j * j) % 9 < 2 { f64::NAN } else { full[(i, j)] + 50.0 },
        );
    let pair = |a: usize, b: usize, (first, second): (usize, usize)| {
        let rows: Vec<usize> = (0..120).filter(|&i| !(y[(i, a)] + y[(i, b)]).is_nan()).collect();
        let mean = |j: usize| rows.iter().map(|&i| y[(i, j)]).sum::<f64>() / rows.len() as f64;
        rows.iter()
            .map(|&i| (y[(i, first)] - mean(first)) * (y[(i, second)] - mean(second)))
            .sum::<f64>()
            / (rows.len() - 1) as f64
    };
    let covariance = Mat::from_fn(7, 7, |a, b| pair(a, b, (a, b)));
    let correlation = Mat::from_fn(7, 7, |a, b| {
        pair(a, b, (a, b)) / (pair(a, b, (a, a)) * pair(a, b, (b, b))).sqrt()
    });
    for (matrix, scaled) in [(covariance.clone(), false), (correlation, true)] {
        let fit = unbounded().correlation(scaled).fit(&Data::new(y.as_ref()).unwrap(), 2).unwrap();
        let unit = |j: usize| if scaled { covariance[(j, j)].sqrt() } else { 1.0 };
        let common = common_part(&fit);
        let residuals = Mat::from_fn(7, 7, |a, b| {
            if a == b { 0.0 } else { matrix[(a, b)] - common[(a, b)] / (unit(a) * unit(b)) }
        });
        assert!((residuals.squared_norm_l2() / fit.report().objective.unwrap() - 1.0).abs() < 1e-9);
        let loadings = Mat::from_fn(7, 2, |j, a| fit.loadings().unwrap()[(j, a)] / unit(j));
        assert!(
            (&residuals * &loadings).norm_max() < 1e-5 * matrix.norm_max() * loadings.norm_max(),
            "the gradient is not zero"
        );
    }
}

#[test]
fn scores_are_least_squares_on_the_observed_cells() {
    let fit = fit(&factor_data(200, 7, 2, 4), 2).unwrap();
    let truth = normal(3, 2, 8);
    let signal = &truth * fit.loadings().unwrap().transpose();
    let rows =
        Mat::from_fn(
            3,
            7,
            |i, j| if j < 3 * i { f64::NAN } else { signal[(i, j)] + fit.intercepts()[j] },
        );
    let wanted = Mat::from_fn(3, 2, |i, a| if i == 2 { f64::NAN } else { truth[(i, a)] });
    assert_close(
        fit.transform(&Data::new(rows.as_ref()).unwrap()).unwrap().as_ref(),
        wanted.as_ref(),
        1e-9,
    );
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_noise_variances_leave_the_population_fit_exact(seed in 0..1000_u64, rank in 1..4_usize, power in -20..20_i32) {
        let loadings = normal(12, rank, seed);
        let noise = normal(12, 1, seed + 1);
        let diagonal = Mat::from_fn(12, 12, |i, j| if i == j { (2.0 * noise[(j, 0)]).exp() } else { 0.0 });
        let covariance = (&loadings * loadings.transpose() + diagonal) * 10.0_f64.powi(power);
        for settings in [VarianceIgnoring::default(), unbounded()] {
            let fit = settings.fit(&Data::from_covariance(covariance.as_ref()).unwrap(), rank).unwrap();
            prop_assert_eq!(fit.report().stop, Stop::Converged);
            prop_assert!(subspace_error(fit.basis().unwrap(), loadings.as_ref()).unwrap() < 1e-5);
        }
    }
}

#[test]
fn a_column_in_other_units_is_no_reason_to_diverge() {
    for seed in 0..10 {
        let y = factor_data(500, 8, 2, 10 * seed);
        let fit =
            fit(&Mat::from_fn(500, 8, |i, j| y[(i, j)] * if j == 0 { 1000.0 } else { 1.0 }), 2)
                .unwrap();
        assert_eq!(fit.report().stop, Stop::Converged, "{seed}");
    }
}
