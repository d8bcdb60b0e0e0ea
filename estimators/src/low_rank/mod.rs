//! Weighted low-rank approximation, and the joint maximum-likelihood estimators built on it.
//!
//! Each estimator (`wlra`, `laplace`, `mixture`, `logistic` and `poisson`) chooses a loss and hands it to the
//! `dense` or the `sparse` solver, which have their starts, ridge search and checks in `shared`. The result
//! is a `factorisation`, under which `scoring` solves new rows. Where cells are missing, `regularisation`
//! chooses the ridge and `imputation` attaches a `posterior`.
//!
//! All five fit k scores to the d cells of each row. Except under the squared error, this causes a
//! bias that shrinks with more columns but not with more rows. `psi` computes the criterion that
//! shows this.

mod absolute_loss;
mod dense;
mod divergence;
mod exponential_family;
mod factorisation;
mod fit;
mod imputation;
mod influence;
#[cfg(test)]
mod kernel_tests;
mod laplace;
mod latent_variances;
mod logistic;
mod memory;
mod mixture;
mod poisson;
mod posterior;
mod psi;
mod regularisation;
mod scoring;
mod sequencing_depth;
mod shared;
mod sparse;
mod wlra;
mod wlra_solvers;

pub use fit::LowRankFit;
pub use laplace::Laplace;
pub(crate) use latent_variances::correct_spreads;
pub use logistic::Logistic;
pub use mixture::{Mixture, MixtureFit, OutlyingCell};
pub use poisson::Poisson;
pub use psi::{Psi, PsiCurve, PsiValue};
pub use wlra::{Wlra, WlraSolver};
