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
    Accepts, Context, Data, Error, ErrorKind, Estimator, Fit, Guess, Place, Result, Size, Stored,
    declared_settings, typed_fit,
};
use crate::ica::{FastIca, IcaContrast};
use crate::papers;
use crate::second_moment::Pca;
use training::STREAM;

typed_fit!(Erm => ErmFit);
typed_fit!(ErmPca => ErmFit);
typed_fit!(ErmIca => ErmFit);

impl Estimator for Erm {
    declared_settings!();

    fn name(&self) -> &str {
        "erm"
    }

    fn summary(&self) -> &str {
        "the last hidden layer of a network trained on the labels"
    }

    fn assumes(&self) -> &str {
        "Observations are an invertible function of the latents, and labels are linear or logistic in them. With as many tasks as latents it recovers them up to a linear map."
    }

    fn citation(&self) -> &str {
        papers::SUPERVISED_IDENTIFICATION
    }

    fn shared_stream(&self) -> Option<&str> {
        STREAM
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts()) + self.network().training_memory(size)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let trained = self.network().trained(data, rank, context)?;
        Ok(Box::new(ErmFit::new(&trained, None, trained.report.clone(), context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        ErmFit::load(saved)
    }
}

impl Estimator for ErmPca {
    declared_settings!();

    fn name(&self) -> &str {
        "erm-pca"
    }

    fn summary(&self) -> &str {
        "erm, then the principal components of its representation"
    }

    fn assumes(&self) -> &str {
        "As erm. Decorrelating leaves a rotation free, so it too recovers the latents only up to a linear map."
    }

    fn citation(&self) -> &str {
        papers::SUPERVISED_IDENTIFICATION
    }

    fn shared_stream(&self) -> Option<&str> {
        STREAM
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts()) + self.network().training_memory(size)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let trained = self.network().trained(data, rank, context)?;
        let representation = Data::new(trained.examples.for_training(&trained.representation))?;
        let pca = Pca::default().fit_with(&representation, rank, context).map_err(collapsed)?;
        let axes = pca.basis().map(|basis| Affine::about(basis.transpose(), pca.intercepts()));
        Ok(Box::new(ErmFit::new(&trained, axes, trained.report.clone(), context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        ErmFit::load(saved)
    }
}

impl Estimator for ErmIca {
    declared_settings!();

    fn name(&self) -> &str {
        "erm-ica"
    }

    fn summary(&self) -> &str {
        "erm, then the independent components of its representation"
    }

    fn assumes(&self) -> &str {
        "As erm, with independent latents that are not Gaussian. With as many tasks as latents it recovers them up to order and scale."
    }

    fn citation(&self) -> &str {
        papers::SUPERVISED_IDENTIFICATION
    }

    fn shared_stream(&self) -> Option<&str> {
        STREAM
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts()) + self.network().training_memory(size)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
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
        Ok(Box::new(ErmFit::new(&trained, Some(unmixing), report, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        ErmFit::load(saved)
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
