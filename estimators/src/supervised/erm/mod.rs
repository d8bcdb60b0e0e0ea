//! Empirical risk minimisation, alone or followed by a change of basis (Ahuja et al., 2022).
//!
//! Model: x = g(z) with g invertible, and k tasks labelled from Γz. Objective: the mean squared
//! error or cross-entropy of a linear head on a network's representation. With as many tasks as
//! latents and Γ invertible, an optimal representation is a linear function of z. If z's coordinates
//! are also independent and not Gaussian, ICA of it recovers them up to order and scale.
//!
//! The five estimators train the same network, and differ only in their `second_step`.
//!
//! The network is trained by stochastic gradient descent in single precision. Training runs all of
//! its epochs, and keeps the one with the lowest validation loss. The batch normalisations are then
//! folded into the linear layers, and the result is stored and applied in double precision. Every
//! estimator except `erm` fits the head again after its second step.
//!
//! The rows are sorted before they are split, so their order cannot affect the fit. The paper
//! allows one start of FastICA 30,000 iterations, whereas the default here is two starts of at most
//! 2,000 iterations.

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
mod whitening;

pub use fit::ErmFit;
pub use settings::{Erm, ErmIca, ErmPca, ErmSparse, ErmSupport};

use super::affine::Affine;
use crate::core::{
    Accepts, Context, Data, Error, ErrorKind, Estimator, Fit, Guess, Place, Remedy, Result, Size,
    Stored, declared_settings, typed_fit,
};
use crate::ica::{FastIca, IcaContrast};
use crate::papers;
use crate::second_moment::Pca;
use training::Trained;
use whitening::collapse_error;

/// Implements [`Estimator`] as the training of the network, followed by the type's `second_step`.
macro_rules! erm_estimator {
    ($type:ident { name: $name:expr, summary: $summary:expr, assumes: $assumes:expr, citation: $citation:expr, }) => {
        typed_fit!($type => ErmFit);

        impl Estimator for $type {
            declared_settings!();

            fn name(&self) -> &str {
                $name
            }

            fn summary(&self) -> &str {
                $summary
            }

            fn assumes(&self) -> &str {
                $assumes
            }

            fn citation(&self) -> &str {
                $citation
            }

            /// In a study, these estimators get one seed and so share one trained network.
            fn shared_stream(&self) -> Option<&str> {
                Some("erm")
            }

            fn accepts(&self) -> Accepts {
                Accepts::default().with_targets()
            }

            fn memory(&self, size: Size) -> f64 {
                size.baseline_memory(self.accepts()) + self.network_settings().training_memory(size)
            }

            fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
                self.task.guesses(data)
            }

            fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
                let trained = self.network_settings().train_or_reuse(data, rank, context)?;
                Ok(Box::new(self.second_step(&trained, context)?))
            }

            fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
                ErmFit::load(saved)
            }
        }
    };
}

erm_estimator!(Erm {
    name: "erm",
    summary: "the last hidden layer of a network trained on the labels",
    assumes: "It assumes that the observations are an invertible function of the latents, and that \
        the labels follow a linear or logistic model in the latents. With as many tasks as \
        latents, it recovers the latents up to a linear map.",
    citation: papers::SUPERVISED_IDENTIFICATION,
});

erm_estimator!(ErmPca {
    name: "erm-pca",
    summary: "erm, then the principal components of its representation",
    assumes: "It makes the same assumptions as erm. Uncorrelated components are determined only up \
        to a rotation, so it too recovers the latents only up to a linear map.",
    citation: papers::SUPERVISED_IDENTIFICATION,
});

erm_estimator!(ErmIca {
    name: "erm-ica",
    summary: "erm, then the independent components of its representation",
    assumes: "It makes the assumptions of erm, and also assumes independent latents that are not \
        Gaussian. With as many tasks as latents, an optimal network recovers the latents up to \
        order and scale.",
    citation: papers::SUPERVISED_IDENTIFICATION,
});

erm_estimator!(ErmSparse {
    name: "erm-sparse",
    summary: "erm, then the basis in which each task uses the fewest latents",
    assumes: "It makes the assumptions of erm. It also needs several times more tasks than latents, \
        and each task must depend on only some of the latents. The latents may be correlated \
        or Gaussian. It recovers them up to order and scale.",
    citation: papers::SPARSE_TASKS,
});

erm_estimator!(ErmSupport {
    name: "erm-support",
    summary: "erm, then the basis in which the rows have the smallest bounding box",
    assumes: "It makes the assumptions of erm, and also assumes bounded latents whose support is a \
        box (a product of intervals). The latents may be correlated. With as many tasks as \
        latents, it recovers the latents up to order and scale.",
    citation: papers::INDEPENDENT_SUPPORT,
});

impl Erm {
    /// Takes the network's representation as the latents, unchanged.
    fn second_step(&self, trained: &Trained, context: &Context) -> Result<ErmFit> {
        ErmFit::new(trained, None, trained.report.clone(), context)
    }
}

impl ErmPca {
    /// Rotates the representation to its principal components.
    fn second_step(&self, trained: &Trained, context: &Context) -> Result<ErmFit> {
        let representation = Data::new(trained.examples.training(&trained.representation))?;
        let pca = Pca::default()
            .fit_with(&representation, trained.rank(), context)
            .map_err(blame_representation)?;
        let map = pca.basis().map(|basis| Affine::from_centre(basis.transpose(), pca.intercepts()));
        ErmFit::new(trained, map, trained.report.clone(), context)
    }
}

impl ErmIca {
    /// Unmixes the representation by FastICA, and merges its report into the network's.
    fn second_step(&self, trained: &Trained, context: &Context) -> Result<ErmFit> {
        let representation = Data::new(trained.examples.training(&trained.representation))?;
        let ica = FastIca::default()
            .contrast(IcaContrast::Logcosh)
            .starts(self.starts)
            .tolerance(self.tolerance)
            .max_iterations(self.max_iterations)
            .fit_with(&representation, trained.rank(), context)
            .map_err(blame_representation)?;

        let mut report = trained.report.clone();
        if report.stop.is_ok() {
            report.stop = ica.report().stop;
        }
        report.starts = ica.report().starts;
        report.starts_agreeing = ica.report().starts_agreeing;
        report.record("ica_iterations", ica.report().iterations as f64);
        for warning in &ica.report().warnings {
            let detail = format!("FastICA of the representation: {}", warning.detail());
            // FastICA's other remedies concern its input, or settings that this estimator does not have.
            let applies =
                |remedy: &&Remedy| matches!(remedy, Remedy::Increase(_) | Remedy::LowerRank);
            let remedies = warning.remedies().iter().filter(applies).cloned();
            report.warn_with_remedies(warning.kind(), Place::Whole, detail, remedies);
        }
        let unmixing = Affine::from_centre(ica.unmixing(), ica.intercepts());
        ErmFit::new(trained, Some(unmixing), report, context)
    }
}

/// Rewords a refusal by PCA or FastICA, so that it is about the representation and not the user's data.
fn blame_representation(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Rank | ErrorKind::Data => collapse_error(&error.problem()),
        _ => error,
    }
}
