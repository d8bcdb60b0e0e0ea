//! Encoders learned from labels.

mod affine;
mod engine;
mod erm;
mod examples;
mod head;
mod ic_erm;

pub use erm::{Erm, ErmFit, ErmIca, ErmPca};
pub use examples::Task;
pub use ic_erm::{IcErm, IcErmFit};
