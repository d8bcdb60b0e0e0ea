//! Empirical risk minimisation, alone or followed by PCA or FastICA (Ahuja et al., 2022).
//!
//! Model: x = g(z) with g invertible, and k tasks labelled from Γz. Objective: the mean squared
//! error or cross-entropy of a linear head on a network's representation. With as many tasks as
//! latents and Γ invertible, an optimal representation is a linear function of z. If z's coordinates
//! are also independent and not Gaussian, ICA of it recovers them up to order and scale.

mod axes;
mod encoder;
mod fit;
mod network;
mod schedule;
mod settings;
mod sparse;
mod support;
#[cfg(test)]
mod tests;
mod training;
mod white;

pub use fit::ErmFit;
pub use settings::{Erm, ErmIca, ErmPca, ErmSparse, ErmSupport};

use super::affine::Affine;
use crate::core::{
    Accepts, Context, Data, Error, ErrorKind, Fit, Guess, Method, Place, Result, Size, estimator,
    papers,
};
use crate::ica::{FastIca, IcaContrast};
use crate::second_moment::Pca;
use training::STREAM;

estimator!(Erm => ErmFit);
estimator!(ErmPca => ErmFit);
estimator!(ErmIca => ErmFit);

impl Method for Erm {
    type Fit = ErmFit;

    const NAME: &'static str = "erm";
    const SUMMARY: &'static str = "the last hidden layer of a network trained on the labels";
    const ASSUMES: &'static str = "Observations are an invertible function of the latents, and labels are linear or logistic in them. With as many tasks as latents it recovers them up to a linear map.";
    const CITATION: &'static str = papers::SUPERVISED_IDENTIFICATION;
    const SHARED_STREAM: Option<&'static str> = STREAM;

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn extra_memory(&self, size: Size) -> f64 {
        self.network().training_memory(size)
    }

    fn guessed(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<ErmFit> {
        let trained = self.network().trained(data, rank, context)?;
        ErmFit::new(&trained, None, trained.report.clone(), context)
    }
}

impl Method for ErmPca {
    type Fit = ErmFit;

    const NAME: &'static str = "erm-pca";
    const SUMMARY: &'static str = "erm, then the principal components of its representation";
    const ASSUMES: &'static str = "As erm. Decorrelating leaves a rotation free, so it too recovers the latents only up to a linear map.";
    const CITATION: &'static str = papers::SUPERVISED_IDENTIFICATION;
    const SHARED_STREAM: Option<&'static str> = STREAM;

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn extra_memory(&self, size: Size) -> f64 {
        self.network().training_memory(size)
    }

    fn guessed(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<ErmFit> {
        let trained = self.network().trained(data, rank, context)?;
        let representation = Data::new(trained.examples.for_training(&trained.representation))?;
        let pca = Pca::default().fit_with(&representation, rank, context).map_err(collapsed)?;
        let axes = pca.basis().map(|basis| Affine::about(basis.transpose(), pca.intercepts()));
        ErmFit::new(&trained, axes, trained.report.clone(), context)
    }
}

impl Method for ErmIca {
    type Fit = ErmFit;

    const NAME: &'static str = "erm-ica";
    const SUMMARY: &'static str = "erm, then the independent components of its representation";
    const ASSUMES: &'static str = "As erm, with independent latents that are not Gaussian. With as many tasks as latents it recovers them up to order and scale.";
    const CITATION: &'static str = papers::SUPERVISED_IDENTIFICATION;
    const SHARED_STREAM: Option<&'static str> = STREAM;

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn extra_memory(&self, size: Size) -> f64 {
        self.network().training_memory(size)
    }

    fn guessed(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<ErmFit> {
        let trained = self.network().trained(data, rank, context)?;
        let representation = Data::new(trained.examples.for_training(&trained.representation))?;
        let ica = FastIca::default()
            .contrast(IcaContrast::Logcosh)
            .starts(self.starts)
            .tolerance(self.tolerance)
            .max_iterations(self.max_iterations)
            .fit_with(&representation, rank, context)
            .map_err(collapsed)?;

        let (mut report, second_step) = (trained.report.clone(), ica.report());
        if report.stop.is_ok() {
            report.stop = second_step.stop;
        }
        (report.starts, report.starts_agreeing) = (second_step.starts, second_step.starts_agreeing);
        report.record("ica_iterations", second_step.iterations as f64);
        for warning in &second_step.warnings {
            let detail = format!("FastICA of the representation: {warning}");
            report.warn(warning.kind(), Place::Whole, detail);
        }
        let unmixing = Affine::about(ica.unmixing(), ica.intercepts());
        ErmFit::new(&trained, Some(unmixing), report, context)
    }
}

/// Makes clear that a refusal of the second step is about the representation, and not the data.
fn collapsed(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Rank | ErrorKind::Data => Error::rank(format!(
            "the trained representation has collapsed; lower the rank or the weight decay ({error})"
        )),
        _ => error,
    }
}
