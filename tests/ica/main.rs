//! FastICA: hard inputs, and recovery of known sources.

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod recovery;
mod reference;

use latentkit::faer::Mat;
use latentkit::{Context, Data, FastIca, FastIcaFit, Fit, IcaAlgorithm, IcaContrast, Result, mcc};

fn logcosh() -> FastIca {
    FastIca::default().contrast(IcaContrast::Logcosh)
}

/// Both algorithms with each fixed contrast.
fn variants() -> impl Iterator<Item = FastIca> {
    [IcaAlgorithm::Symmetric, IcaAlgorithm::Deflation].into_iter().flat_map(|algorithm| {
        [IcaContrast::Logcosh, IcaContrast::Exp, IcaContrast::Cube]
            .map(|contrast| FastIca::default().algorithm(algorithm).contrast(contrast))
    })
}

fn fit(ica: &FastIca, y: &Mat<f64>, rank: usize, seed: u64) -> Result<FastIcaFit> {
    ica.fit_with(&Data::new(y.as_ref())?, rank, &Context::default().with_seed(seed).with_threads(1))
}

fn sources(fit: &FastIcaFit, y: &Mat<f64>) -> Mat<f64> {
    fit.transform(&Data::new(y.as_ref()).unwrap()).unwrap()
}

/// The mean correlation of the estimated sources of `y` with their matches in `truth`.
fn recovery(fit: &FastIcaFit, y: &Mat<f64>, truth: &Mat<f64>) -> f64 {
    mcc(truth.as_ref(), sources(fit, y).as_ref()).unwrap().mcc
}
