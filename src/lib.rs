//! Does this estimator recover the latent structure as the data grows?
//!
//! Data is n × d with a row an observation, and k is the rank. Matrices are [`faer`]'s.
//!
//! | to | start at |
//! |---|---|
//! | fit low-rank structure | [`Pca`], [`VarianceIgnoring`], [`Wlra`], [`Mixture`], [`Laplace`] |
//! | fit binary or count data | [`Marginal`], [`Logistic`], [`Poisson`] |
//! | identify independent latents | [`FastIca`], [`ErmIca`], [`IcErm`] |
//! | read a result | [`Fit`], [`Report`] |
//! | choose a rank, rotate, or get error bars | [`CrossValidation`], [`Rotation`], [`Bootstrap`] |
//! | compare with the truth | [`subspace_error`], [`mcc`], [`Psi`] |
//! | run a simulation study | [`Study`] |
//! | bring your own method | [`Estimator`], [`DataModel`], [`Registry`], [`check_conformance`] |
//!
//! The default feature `cli` adds the command line, with its file readers and figures.

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cli")]
mod figure;
#[cfg(feature = "cli")]
mod model_file;
#[cfg(feature = "cli")]
mod output;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod table;

pub use latentkit_estimators::*;
pub use latentkit_studies::{
    Conclusion, DataModel, Draw, Key, Overrides, Registry, Results, Row, RunOptions, Sample, Shard,
    Status, Study, StudyError, StudyErrorKind, Summary, Verdict,
};

/// Runs the README's example as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
