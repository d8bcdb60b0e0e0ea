//! Does this estimator recover the latent structure as the data grows?
//!
//! Data is n × d with a row an observation, and k is the rank. Matrices are [`faer`]'s.
//!
//! | to | start at |
//! |---|---|
//! | fit low-rank structure | [`Pca`], [`VarianceIgnoring`], [`Wlra`], [`Mixture`], [`Laplace`] |
//! | fit binary or count data | [`Marginal`], [`Logistic`], [`Poisson`] |
//! | identify independent latents | [`FastIca`], [`ErmIca`], [`IcErm`] |
//! | fit a file, save the model and score new rows | [`FitRequest`], [`FitOutput`], [`Model`] |
//! | read a result | [`Fit`], [`Report`] |
//! | choose a rank, rotate, or get error bars | [`RankRequest`], [`CrossValidation`], [`Rotation`], [`Bootstrap`] |
//! | compare with the truth | [`subspace_error`], [`mcc`], [`Psi`] |
//! | run a simulation study | [`Study`], [`StudyReport`] |
//! | bring your own method | [`Estimator`], [`DataModel`], [`Registry`], [`check_conformance`] |
//!
//! The feature `files` adds tables, saved models, reports and figures. The default feature `cli` adds
//! the command line too.

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "files")]
mod figure;
#[cfg(feature = "files")]
mod model_file;
#[cfg(feature = "files")]
mod output;
#[cfg(feature = "files")]
mod pipeline;
#[cfg(feature = "files")]
mod report;
#[cfg(feature = "files")]
mod table;
#[cfg(feature = "files")]
mod text;

pub use latentkit_estimators::*;
pub use latentkit_studies::{
    Caveat, Conclusion, DataModel, Draw, Goal, Key, Metric, Overrides, Performance, Registry,
    Results, Row, RunOptions, Sample, Scored, Shard, Status, Study, StudyError, StudyErrorKind,
    StudyPlace, Summary, Verdict,
};
#[doc(hidden)]
pub use latentkit_studies::{PartKind, PartState};
#[cfg(feature = "files")]
pub use {
    figure::Figure,
    model_file::{Model, Target},
    pipeline::{
        Cells, Colouring, Counts, FitOutput, FitRequest, Frame, Origin, Prepared, PreparedFit,
        PreparedRankSearch, Quantity, RankChoice, RankComparison, RankOutput, RankRequest,
        RankSearch, Source,
    },
    report::{FitReport, RankReport, StudyReport},
    table::{Decimal, LabelType, Options as ReadOptions, Separator},
};

#[cfg(feature = "files")]
#[doc(hidden)]
pub use table::{Alignment, Coding, Counting, RowLabels, align_columns};

/// Runs the README's example as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
