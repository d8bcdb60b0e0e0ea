//! What a model says beside scores: rows from scores, and the likelihood of rows.

use latentkit::faer::Mat;
use latentkit::{
    Catalogue, Context, Domain, ErrorKind, FitRequest, Frame, Model, Rotation, Settings, Source,
};

use crate::common::{assert_close, project_file, read_numbers};

/// Six real, binary or count columns.
fn columns(domain: Domain) -> Mat<f64> {
    let first = [Domain::Real, Domain::Binary, Domain::Counts].iter().position(|&d| d == domain);
    let all = read_numbers(&project_file("tests/formats/models/data.csv"), 1);
    all.subcols(6 * first.unwrap(), 6).to_owned()
}

fn source(values: &Mat<f64>) -> Source<'_> {
    Source::new(Frame::new(values.as_ref()))
}

#[test]
fn each_estimator_offers_what_it_says_and_decodes_scores_to_fitted_values() {
    let estimators = Catalogue::default();
    let context = &Context::default();
    for described in estimators.iter() {
        let name = described.name();
        let accepts = described.accepts();
        let offers = described.offers();
        let values = columns(accepts.domain);
        let mut given = source(&values).standardize(accepts.domain == Domain::Real);
        let mut settings = Settings::default();
        if accepts.targets {
            given = given.with_targets(Frame::new(values.as_ref()), &[]);
            settings = settings.with("epochs", "2");
        }
        let mut request = FitRequest::new(name, given);
        request.settings = settings;
        request.rank = Some(if accepts.targets { 6 } else { 2 });
        request.rotation = (!accepts.targets).then_some(Rotation::Oblimin);
        let output = request.run(&estimators, context).unwrap();
        let model = output.model();
        let data = output.data();

        let decoded = model.decode(model.scores(data, context).unwrap().as_ref());
        let refusal = |is_offered: bool| (!is_offered).then_some(ErrorKind::Unsupported);
        assert_eq!(
            decoded.as_ref().err().map(|error| error.kind()),
            refusal(offers.decode),
            "{name}"
        );
        let likelihood = model.log_likelihood(data, context);
        assert_eq!(
            likelihood.err().map(|error| error.kind()),
            refusal(offers.log_likelihood),
            "{name}"
        );
        // The marginal fitted value is a mean over the posterior, and not the value at its mean.
        if let Some(decoded) = decoded.ok().filter(|_| name != "marginal") {
            let wanted =
                if accepts.targets { values.clone() } else { model.fitted(data, context).unwrap() };
            assert_close(decoded.as_ref(), wanted.as_ref(), 1e-8 * wanted.norm_max());
        }
    }
}

#[test]
fn the_likelihood_of_the_fitted_rows_is_the_one_that_marginal_reports() {
    let estimators = Catalogue::default();
    let context = &Context::default();
    for (domain, family, latent, rank) in [
        (Domain::Binary, "bernoulli", "normal", 2),
        (Domain::Binary, "bernoulli", "learned", 1),
        (Domain::Counts, "poisson", "learned", 1),
        (Domain::Counts, "negative-binomial", "normal", 1),
        (Domain::Counts, "poisson", "independent", 2),
        (Domain::Real, "gaussian", "normal", 2),
        (Domain::Real, "laplace", "normal", 1),
    ] {
        let settings = Settings::default().with("family", family).with("latent", latent);
        let values = columns(domain);
        let estimator = estimators.build("marginal", &settings).unwrap();
        let data = &source(&values).prepare(&*estimator, context).unwrap();
        let model = Model::fit(estimator, data, rank, context).unwrap();
        let found = model.log_likelihood(data, context).unwrap();
        let reported = model.statistics()["log_likelihood"];
        assert!((found - reported).abs() < 0.1, "{family}, {latent}: {found} and {reported}");
    }
}
