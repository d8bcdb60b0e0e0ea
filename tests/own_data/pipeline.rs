//! Requests for a fit and for a rank: what they refuse, what they guess, and what they compute on demand.

use latentkit::faer::Mat;
use latentkit::{
    Catalogue, Context, Domain, ErrorKind, FitRequest, Frame, Model, Quantity, RankRequest, Remedy,
    Rotation, Settings, Source,
};

use crate::support::{Desk, Simulated, csv};

fn source(values: &Mat<f64>) -> Source<'_> {
    Source::new(Frame::new(values.as_ref()))
}

fn omit(option: &str) -> Remedy {
    Remedy::OmitOption(option.to_owned())
}

/// The kind and the remedies of the refusal of a request at rank 2 after `change`. Its file does not exist.
fn refusal(estimator: &str, change: fn(&mut FitRequest<'static>)) -> (ErrorKind, Vec<Remedy>) {
    let mut request = FitRequest::new(estimator, Source::new("absent.csv"));
    request.rank = Some(2);
    change(&mut request);
    let error = request.validate(&Catalogue::default()).err().unwrap();
    (error.kind(), error.remedies().to_vec())
}

#[test]
fn an_invalid_fit_is_refused_before_any_file_is_read() {
    assert_eq!(
        refusal("pca", |request| request.rank = None),
        (ErrorKind::Rank, vec![Remedy::option("rank")])
    );
    assert_eq!(refusal("erm", |_| ()), (ErrorKind::Data, vec![Remedy::option("targets")]));
    assert_eq!(refusal("pca", |request| request.bootstrap = Some(18)).0, ErrorKind::Setting);
    assert_eq!(refusal("pca", |request| request.refits = Some(0)).0, ErrorKind::Setting);

    let covariance = |request: &mut FitRequest<'static>| {
        request.source = Source::new("absent.csv").covariance(true);
        request.bootstrap = Some(20);
    };
    assert_eq!(refusal("pca", covariance), (ErrorKind::Setting, vec![omit("bootstrap")]));
    let able = Remedy::use_estimator(&["pca", "variance-ignoring", "hetero-pca"]);
    assert_eq!(
        refusal("wlra", covariance),
        (ErrorKind::Unsupported, vec![omit("covariance"), able])
    );

    let rotated_refits = refusal("pca", |request| {
        request.rotation = Some(Rotation::Varimax);
        request.refits = Some(2);
    });
    assert_eq!(rotated_refits, (ErrorKind::Setting, vec![omit("refits"), omit("rotate")]));
    let unwhitened = refusal("pca", |request| {
        request.rotation = Some(Rotation::Varimax);
        request.settings = Settings::default().with("whiten", "false");
    });
    assert!(unwhitened.1.contains(&Remedy::set("whiten", true)));
}

#[test]
fn an_invalid_rank_search_is_refused_before_any_file_is_read() {
    let refusal = |estimator: &str, change: fn(&mut RankRequest<'static>)| {
        let mut request = RankRequest::new(estimator, Source::new("absent.csv"));
        change(&mut request);
        request.validate(&Catalogue::default()).err().unwrap()
    };
    assert_eq!(refusal("erm", |_| ()).kind(), ErrorKind::Unsupported);
    assert_eq!(refusal("pca", |request| request.search.folds = Some(1)).kind(), ErrorKind::Setting);
    let without_ridge = refusal("pca", |request| request.search.ridges = Some(Vec::new()));
    assert_eq!(without_ridge.remedies(), [omit("choose_ridge")]);
}

#[test]
fn a_guessed_rank_is_the_numerical_rank_or_one() {
    let mut values = Simulated::easy().values;
    for i in 0..values.nrows() {
        values[(i, 7)] = values[(i, 0)] + values[(i, 1)];
    }
    let estimators = Catalogue::default();
    for (estimator, rank) in [("pca", 7), ("wlra", 1)] {
        let mut request = FitRequest::new(estimator, source(&values).as_is(true));
        request.guess_rank = true;
        let output = request.run(&estimators, &Context::default()).unwrap();
        assert_eq!(output.model().rank(), rank);
        assert_eq!(output.rank_guess().unwrap().value, rank.to_string());
    }
}

#[test]
fn fit_statistics_are_computed_for_the_report_and_not_before() {
    let values = Simulated::new(1, (200, 8, 1), Domain::Binary, |_| 0.0).values;
    let estimators = Catalogue::default();
    let context = &Context::default();
    let mut request = FitRequest::new("marginal", source(&values));
    request.settings = Settings::default().with("latent", "normal");
    request.rank = Some(1);
    let estimator = request.validate(&estimators).unwrap();
    let output = request.run(&estimators, context).unwrap();

    let before = output.model().statistics();
    output.report(context).unwrap();
    let eager = Model::fit(estimator, output.data(), 1, context).unwrap();
    assert!(before.len() < eager.statistics().len());
    assert_eq!(output.model().statistics(), eager.statistics());
}

#[test]
fn missing_cells_are_refused_with_their_remedies() {
    let complete = Simulated::easy().values;
    let mut incomplete = complete.clone();
    incomplete[(3, 2)] = f64::NAN;
    let estimators = Catalogue::default();
    let context = &Context::default();
    let fit = |values| {
        let mut request = FitRequest::new("fastica", source(values));
        request.rank = Some(2);
        request.run(&estimators, context)
    };
    let error = fit(&incomplete).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::MissingCells);
    assert!(matches!(error.remedies(), [Remedy::DropIncompleteRows, Remedy::UseEstimator(_)]));

    let (model, _) = fit(&complete).unwrap().into_model();
    incomplete.row_mut(3).fill(f64::NAN);
    let rows = model.prepare(source(&incomplete), context).unwrap();
    assert!(model.evaluate(Quantity::Scores, &rows, context).unwrap().row(3).has_nan());
    let strict = model.prepare(source(&incomplete).strict_missing(true), context);
    assert_eq!(strict.err().unwrap().kind(), ErrorKind::MissingCells);
}

#[test]
fn new_rows_can_be_taken_as_is_by_a_model_that_was_not() {
    let mut values = Simulated::easy().values;
    let desk = Desk::new().with("fitted.csv", csv(values.as_ref()));
    for i in (0..values.nrows()).step_by(10) {
        values[(i, i / 10 % 8)] = -99.0;
    }
    let desk = desk.with("new.csv", csv(values.as_ref()));
    desk.fit("pca fitted.csv --rank 2 --out fit");
    desk.run("transform fit new.csv").refused(&["--as-is"]);
    assert_eq!(desk.run("transform fit new.csv --as-is").succeeded().out.lines().count(), 201);
}
