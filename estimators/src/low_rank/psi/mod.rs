//! The consistency criterion Ψ(V; x) = E max over u of log p(y | uVᵀ), with y drawn given x.
//!
//! As rows are added, joint maximum likelihood tends to the V that maximises Ψ averaged over the
//! signal. So it is consistent for every latent distribution exactly when, for each x, the maximisers
//! of Ψ are the V that span x. In particular Ψ(V; 0) must be constant.
//!
//! For binary data and counts, Ψ is discontinuous at the coordinate axes, so a maximum there may be
//! approached but not attained.

mod criterion;
mod plane;
mod sample_space;

pub use criterion::{Psi, PsiValue};
pub use plane::PsiCurve;
