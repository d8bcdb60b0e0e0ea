//! Weighted low-rank approximation, and the joint maximum-likelihood estimators built on it.

mod design_checks;
mod e_step;
mod exponential;
mod fit;
#[cfg(test)]
mod kernel_tests;
mod laplace;
mod logistic;
mod mixture;
mod mixture_fit;
mod mixture_loss;
mod model;
mod noise;
mod poisson;
mod psi;
mod ridge;
mod scaling;
mod solver;
mod wlra;

pub use fit::LowRankFit;
pub use laplace::Laplace;
pub use logistic::Logistic;
pub use mixture::Mixture;
pub use mixture_fit::{MixtureFit, OutlyingCell};
pub use noise::NoiseMixture;
pub use poisson::Poisson;
pub use psi::{Observation, Psi, PsiCurve, PsiValue};
pub use ridge::Ridge;
pub use wlra::{Wlra, WlraSolver};
