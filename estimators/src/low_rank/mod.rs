//! Weighted low-rank approximation, and the joint maximum-likelihood estimators built on it.

mod absolute_loss;
mod dense;
mod depth;
mod e_step;

mod exponential;
mod factorisation;
mod fit;
#[cfg(test)]
mod kernel_tests;
mod laplace;
mod logistic;
mod mixture;
mod mixture_fit;
mod mixture_loss;
mod poisson;
mod posterior;
mod psi;
mod regularisation;

mod scoring;
mod shared;
mod sparse;
mod spread;

mod wlra;
mod wlra_steps;

pub use fit::LowRankFit;
pub use laplace::Laplace;
pub use logistic::Logistic;
pub use mixture::Mixture;
pub use mixture_fit::{MixtureFit, OutlyingCell};
pub use poisson::Poisson;
pub use psi::{Psi, PsiCurve, PsiValue};
pub(crate) use spread::correct_spreads;
pub use wlra::{Wlra, WlraSolver};
