//! Encoders that are learned from labels.

mod affine;
mod engine;
mod erm;
mod examples;
mod head;
mod ic_erm;
mod input_checks;
mod logistic;
mod memory;
mod perceptron;
mod relevance;
mod scaling;

pub use erm::{Erm, ErmFit, ErmIca, ErmPca, ErmSparse, ErmSupport};
pub use examples::Task;
pub use ic_erm::{EncoderLayer, IcErm, IcErmFit};
