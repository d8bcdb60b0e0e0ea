//! The estimators of latentkit: matrices in, fits out.
//!
//! Depend on the `latentkit` crate, which re-exports what users need. The hidden items here serve that
//! crate and `latentkit-studies`. Throughout, data is n × d with a row an observation, and k is the rank.

mod analysis;
mod catalogue;
#[doc(hidden)]
pub mod checks;
mod compare;
mod conformance;
mod core;
#[cfg(test)]
#[allow(dead_code, reason = "the macros define more than the example of docs/architecture.md uses")]
mod example_estimator;
mod ica;
mod influence;
#[cfg(feature = "internal")]
pub mod internal;
mod likelihood;
mod low_rank;
mod marginal;
#[doc(hidden)]
pub mod model_format;
mod noise_mixture;
mod numerics;
mod offsets;
mod papers;
mod second_moment;
mod simd;
mod simulation;
mod subspace;
mod supervised;
#[doc(hidden)]
pub mod words;

pub use faer;

pub use catalogue::Catalogue;
pub use compare::{
    Matching, accuracy, amari_distance, congruence, latent_r2, mcc, mcc_spearman, principal_angles,
    r2, subspace_error,
};
pub use conformance::check_conformance;
pub use influence::{Jackknife, StandardErrors};
pub use likelihood::MarginalFamily;
pub use numerics::linalg;
pub use numerics::minimise::{Limits, Minimum, minimise};
pub use subspace::SubspaceFit;

// Each `mod.rs` says what it makes public.
pub use {
    self::core::*, analysis::*, ica::*, low_rank::*, marginal::*, second_moment::*, supervised::*,
};
