//! The supervised estimators: recovery of known latents, hard inputs, and the command line.

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod commands;
mod correlated;
mod recovery;
mod reduction;

use latentkit::faer::Mat;
use latentkit::{
    Catalogue, Context, Data, Fit, Registry, Result, Sample, Settings, Study, Warning, WarningKind,
};

const ALL: [&str; 6] = ["erm", "erm-pca", "erm-ica", "erm-sparse", "erm-support", "ic-erm"];

/// Draws n rows of the supervised data model, with the parameters in `lines`.
fn simulate(n: usize, lines: &str) -> Sample {
    simulate_model("supervised", n, lines)
}

fn simulate_model(model: &str, n: usize, lines: &str) -> Sample {
    let text = format!(
        "version = 1\nname = 'test'\nseed = 77\n[[estimator]]\nname = 'erm'\n\
         [[scenario]]\nname = 'test'\nmodel = '{model}'\n{lines}"
    );
    Study::parse(&text, &Registry::default()).unwrap().simulate(n, 0, false).unwrap()
}

/// Fits at full rank, with `settings` written as `name=value` between spaces.
fn fit(name: &str, settings: &str, x: &Mat<f64>, y: &Mat<f64>) -> Result<Box<dyn Fit>> {
    fit_at(x.ncols(), name, settings, x, y)
}

fn fit_at(
    rank: usize,
    name: &str,
    settings: &str,
    x: &Mat<f64>,
    y: &Mat<f64>,
) -> Result<Box<dyn Fit>> {
    let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
    let settings = pairs.fold(Settings::default(), |all, (name, value)| all.with(name, value));
    let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    let estimator = Catalogue::default().build(name, &settings)?;
    estimator.fit_with(&data, rank, &Context::default().with_threads(1))
}

fn rows(x: &Mat<f64>) -> Data<'_> {
    Data::new(x.as_ref()).unwrap()
}

/// The first warning of this `kind`, which must be present.
#[track_caller]
fn warning(fit: &dyn Fit, kind: WarningKind) -> &Warning {
    fit.report().warnings.iter().find(|warning| warning.kind() == kind).expect("the fit warns")
}

fn warns(fit: &dyn Fit, kind: WarningKind) -> bool {
    fit.report().warnings.iter().any(|warning| warning.kind() == kind)
}

fn fit_sample(name: &str, settings: &str, sample: &Sample, rank: usize) -> Box<dyn Fit> {
    let targets = sample.targets().unwrap().to_owned();
    fit_at(rank, name, settings, &sample.values().to_owned(), &targets).unwrap()
}

/// The mean correlation between the true latents of `rows` and those that `fit` gives them.
fn mcc_on(rows: &Sample, fit: &dyn Fit) -> f64 {
    let scores = fit.transform(&Data::new(rows.values()).unwrap()).unwrap();
    latentkit::mcc(rows.latents().unwrap(), scores.as_ref()).unwrap().mcc
}
