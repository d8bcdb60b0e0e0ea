//! Measures how close an estimate is to the truth.

mod inputs;
mod latents;
mod predictions;
mod subspaces;

pub use latents::{Matching, amari_distance, congruence, latent_r2, mcc, mcc_spearman};
pub use predictions::{accuracy, r2};
pub use subspaces::{principal_angles, subspace_error};

pub(crate) use predictions::{grouped_accuracy, label_groups};
