//! Hard inputs.

use latentkit::faer::Mat;
use latentkit::{
    ErrorKind, Fit, Input, Marginal, MarginalFamily, MarginalLatent, Offset, Place, Remedy, Stop,
    WarningKind,
};

use crate::common::{assert_close, case, expected, row};
use crate::{Sampler, data, fit, learned, linear_slopes, log_likelihood, normal, refusal, warning};

#[test]
fn the_base_case_has_its_answer_with_or_without_empty_rows() {
    for name in ["irt_base", "irt_empty_rows"] {
        let found = fit(&normal(), &case(name), 1).unwrap();
        assert_close(row(&[log_likelihood(&found)]), expected(name, "loglik").as_ref(), 1e-6);
        assert_close(found.slopes().transpose(), expected(name, "slope").as_ref(), 1e-4);
        assert_close(row(found.intercepts()), expected(name, "intercept").as_ref(), 1e-4);
    }
}

#[test]
fn empty_rows_are_named_and_keep_their_place() {
    let y = case("irt_empty_rows");
    let found = fit(&normal(), &y, 1).unwrap();
    assert_eq!(
        warning(&found, WarningKind::UnscoredRows).place(),
        &Place::Rows(Input::Values, vec![10, 201])
    );
    for scores in [found.transform(&data(&y)).unwrap(), found.score_deviations(&data(&y)).unwrap()]
    {
        let blank: Vec<usize> = (0..502).filter(|&i| scores[(i, 0)].is_nan()).collect();
        assert_eq!(blank, [10, 201]);
    }
}

#[test]
fn a_rank_that_cannot_be_fitted_is_refused() {
    let words = ["column 1, column 2", "4 parameters for 3"];
    assert_eq!(refusal(&normal(), &case("irt_two_items"), 1, &words).kind(), ErrorKind::Rank);
    let error =
        refusal(&Marginal::default().latent(MarginalLatent::Learned), &case("irt_base"), 4, &[]);
    assert_eq!(error.kind(), ErrorKind::Rank);
    assert!(error.remedies().contains(&Remedy::set("latent", "independent")));
}

#[test]
fn cells_that_contradict_the_family_are_named() {
    let bernoulli = normal().family(MarginalFamily::Bernoulli);
    let poisson = normal().family(MarginalFamily::Poisson);
    refusal(&bernoulli, &case("logit_coded_1_2"), 1, &["row 1, column 4", "value 2"]);
    refusal(&poisson, &case("poisson_fractional"), 1, &["row 1", "not a count"]);
    refusal(&bernoulli.offset(Offset::RowTotals), &case("irt_base"), 1, &["offset"]);

    let mut stray = case("irt_base");
    stray[(7, 2)] = 9.0;
    let found = fit(&poisson, &stray, 1).unwrap();
    assert!(
        warning(&found, WarningKind::Input).remedies().contains(&Remedy::set("family", "ordinal"))
    );
    stray[(8, 2)] = 3.0;
    stray.col_mut(1).fill(0.0);
    let binary = normal().family(MarginalFamily::Binary);
    refusal(&binary, &stray, 1, &["column 3", "is not 0 or 9"]);
    stray.fill(1.0);
    refusal(&normal(), &stray, 1, &["column 1", "the same"]);
}

#[test]
fn diverging_slopes_are_named() {
    let mut y = case("irt_base");
    (0..y.nrows()).for_each(|i| y[(i, 4)] = y[(i, 0)]);
    let found = fit(&normal(), &y, 1).unwrap();
    assert_eq!(found.report().stop, Stop::Diverging);
    assert_eq!(
        warning(&found, WarningKind::NoFiniteOptimum).place(),
        &Place::Columns(Input::Values, vec![0, 4])
    );
    assert!(found.standard_errors(&data(&y)).unwrap().has_nan());

    let held = fit(&Marginal::default(), &y, 1).unwrap();
    assert_eq!(
        warning(&held, WarningKind::NoFiniteOptimum).place(),
        &Place::Columns(Input::Values, vec![0, 4])
    );

    let learned = fit(&learned(), &case("irt_steep_item"), 1).unwrap();
    assert_eq!(learned.report().stop, Stop::Diverging);
    assert_eq!(
        warning(&learned, WarningKind::NoFiniteOptimum).place(),
        &Place::Columns(Input::Values, vec![5])
    );
}

#[test]
fn what_the_columns_cannot_identify_gets_a_warning() {
    let y = case("irt_base");
    let three = y.subcols(0, 3).to_owned();
    assert_eq!(fit(&normal(), &three, 1).unwrap().report().warnings, []);
    let learned = fit(&learned(), &three, 1).unwrap();
    assert!(
        warning(&learned, WarningKind::NotIdentified)
            .detail()
            .contains("7 free cell probabilities")
    );

    let halves = Mat::from_fn(500, 6, |i, j| if i % 2 == j / 3 { y[(i, j)] } else { f64::NAN });
    let found = fit(&normal(), &halves, 1).unwrap();
    assert_eq!(
        warning(&found, WarningKind::NotIdentified).place(),
        &Place::Columns(Input::Values, vec![3, 4, 5])
    );
}

#[test]
fn many_columns_refine_the_grid_or_get_a_warning() {
    let mut sampler = Sampler::new(0);
    let signal = sampler.normal(300, 1) * linear_slopes(1500, 0.5, 1.0).transpose();
    let y = sampler.binary(signal);
    let refined = fit(&normal(), &y, 1).unwrap();
    // Far below the logarithm of the smallest f64.
    assert!(log_likelihood(&refined) / 300.0 < -750.0);
    assert_eq!(refined.report().warnings, []);
    assert!(refined.report().statistics["quadrature_error"] < 1e-5);
    let held = fit(&normal().max_nodes(60), &y, 1).unwrap();
    assert!(
        warning(&held, WarningKind::Quadrature).remedies().contains(&Remedy::increase("max_nodes"))
    );
}

#[test]
fn a_count_that_swamps_the_likelihood_in_rounding_is_not_convergence() {
    let mut sampler = Sampler::new(1);
    let signal = sampler.normal(100, 1) * linear_slopes(4, 0.4, 0.8).transpose();
    let mut y = sampler.counts(signal, |_| 0.0);
    y[(3, 2)] = 1e15;
    let poisson = normal().family(MarginalFamily::Poisson);
    let found = fit(&poisson.max_nodes(500).max_iterations(100), &y, 1).unwrap();
    assert!(!found.report().stop.is_ok(), "{:?}", found.report());
}
