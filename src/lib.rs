//! Does this estimator recover the latent structure as the data grows?
//!
//! Data is n × d with a row an observation, and k is the rank. Matrices are [`faer`]'s.
//!
//! | to | start at |
//! |---|---|
//! | fit low-rank structure | [`Pca`], [`VarianceIgnoring`], [`HeteroPca`], [`Wlra`], [`Mixture`], [`Laplace`] |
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
mod tex;
#[cfg(feature = "files")]
mod text;

// The estimators, their fits, and the types of their settings.
pub use latentkit_estimators::{
    Approximation, Auto, Catalogue, EncoderLayer, Erm, ErmFit, ErmIca, ErmPca, ErmSparse,
    ErmSupport, FactorScores, FastIca, FastIcaFit, Gaps, HeteroPca, IcErm, IcErmFit, IcaAlgorithm,
    IcaContrast, Laplace, Logistic, LowRankFit, Marginal, MarginalFamily, MarginalFit,
    MarginalLatent, Mixture, MixtureFit, Offset, OutlyingCell, Pca, PcaFit, Poisson, Ridge,
    RotateOn, SlopePrior, Task, VarianceIgnoring, VarianceIgnoringFit, Wlra, WlraSolver,
};

// What a fit takes.
pub use latentkit_estimators::{
    Absent, Classification, ColumnKind, Context, Data, Notice, Progress, Settings, SinglePrecision,
    Sparse, TableKind,
};

// What a fit returns.
pub use latentkit_estimators::{
    AxisRotation, Curve, CurveKind, Draws, Estimate, Fit, FitTraits, Fitted, Guess, LatentPlots,
    Profile, Report, RotationScale, Stop, Table, TableRows,
};

// Errors and warnings.
pub use latentkit_estimators::{
    Error, ErrorKind, Input, Labels, Place, Remedy, Result, Warning, WarningKind, Wording,
};

// What an estimator of your own is written with.
pub use latentkit_estimators::{
    Accepts, Declared, Domain, Estimator, Influence, Interval, IntoSetting, Limits, Minimum,
    NoiseMixture, Observation, Offers, Perturbations, Role, Roles, Setting, SettingKind,
    SettingType, Size, SubspaceFit, check_conformance, choices, declared_settings, faer, linalg,
    minimise, settings,
};

// Analyses of any estimator.
pub use latentkit_estimators::{
    Agreement, Association, Bootstrap, Candidate, CrossValidation, Dimensionality, Jackknife,
    ParallelAnalysis, RankCriterion, Recommendation, Rotated, Rotation, Selection, StandardErrors,
    Uncertainty,
};

// Comparisons with the truth.
pub use latentkit_estimators::{
    Matching, Psi, PsiCurve, PsiValue, amari_distance, congruence, latent_r2, mcc, mcc_spearman,
    principal_angles, r2, subspace_error,
};

// Simulation studies.
pub use latentkit_studies::{
    Caveat, Conclusion, DataModel, Draw, FamilyPerformance, Goal, Key, Metric, Overrides,
    Performance, Plan, Registry, Repetition, Results, Row, RunOptions, Sample, Scored, Shard,
    Status, Study, StudyError, StudyErrorKind, StudyPlace, Summary, Theory, Verdict,
};

// Tables, saved models, reports and figures.
#[cfg(feature = "files")]
pub use {
    figure::{Figure, Pgfplots},
    model_file::{Model, Target},
    pipeline::{
        Cells, Colouring, Counts, FitOutput, FitRequest, Frame, Origin, Prepared, PreparedFit,
        PreparedRankSearch, Quantity, RankChoice, RankComparison, RankOutput, RankRequest,
        RankSearch, Source,
    },
    report::{FitReport, PlanReport, RankReport, StudyReport},
    table::{Decimal, LabelType, Options as ReadOptions, Separator},
};

// These serve the Python package, and are no part of the public interface.
#[cfg(feature = "files")]
#[doc(hidden)]
pub use table::{Alignment, Coding, Counting, RowLabels, align_columns};
#[doc(hidden)]
pub use {
    latentkit_estimators::memory,
    latentkit_studies::{Delegate, PartKind, PartState, Provenance, UnitServer},
};

/// Runs the README's example as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// Runs the manual's example of an estimator as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../docs/extending.md")]
struct Extending;
