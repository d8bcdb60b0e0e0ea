//! The supervised estimators: recovery of known latents, hard inputs, and the command line.

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod commands;
mod recovery;

use latentkit::faer::Mat;
use latentkit::{
    Catalogue, Context, Data, Fit, Registry, Result, Sample, Settings, Study, WarningKind,
};

const ALL: [&str; 4] = ["erm", "erm-pca", "erm-ica", "ic-erm"];

/// n rows of the supervised data model, with the parameters in `lines`.
fn simulate(n: usize, lines: &str) -> Sample {
    let text = format!(
        "version = 1\nname = 'test'\nseed = 77\n[[estimator]]\nname = 'erm'\n\
         [[scenario]]\nname = 'test'\nmodel = 'supervised'\n{lines}"
    );
    Study::parse(&text, &Registry::default()).unwrap().simulate(n, 0).unwrap()
}

/// Fits at full rank, with `settings` written as `name=value` between spaces.
fn fit(name: &str, settings: &str, x: &Mat<f64>, y: &Mat<f64>) -> Result<Box<dyn Fit>> {
    let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
    let settings = pairs.fold(Settings::default(), |all, (name, value)| all.with(name, value));
    let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    let estimator = Catalogue::default().build(name, &settings)?;
    estimator.fit_with(&data, x.ncols(), &Context::default().with_threads(1))
}

fn rows(x: &Mat<f64>) -> Data<'_> {
    Data::new(x.as_ref()).unwrap()
}

fn warns(fit: &dyn Fit, kind: WarningKind) -> bool {
    fit.report().warnings.iter().any(|warning| warning.kind() == kind)
}
