//! A design, with the estimators, data models and metrics that carry it out.
//!
//! Those are its *parts*. A *cell* is one scenario at one point of its parameter sweep, and an
//! *arm* is one estimator with its settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use latentkit_estimators::Estimator;

use crate::design::Design;
use crate::metrics::Metric;
use crate::models::DataModel;
use crate::outside::CommandSpec;
use crate::source_files::SourceFile;

/// The key of a scenario that sets the rank to fit. It can be swept like a parameter of the data model.
pub(crate) const FIT_RANK: &str = "fit_rank";

/// An estimator, a data model or a metric.
#[allow(clippy::large_enum_variant, reason = "a study has only a few parts")]
pub(crate) enum Part<T: ?Sized> {
    /// Code that is linked into this program.
    Linked(Arc<T>),
    /// An outside program.
    Command(CommandSpec),
}

impl<T: ?Sized> Part<T> {
    pub(crate) fn as_command(&self) -> Option<&CommandSpec> {
        if let Self::Command(spec) = self { Some(spec) } else { None }
    }

    pub(crate) fn as_linked(&self) -> Option<&T> {
        if let Self::Linked(part) = self { Some(part) } else { None }
    }
}

// A derived implementation would require `T: Clone`.
impl<T: ?Sized> Clone for Part<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Linked(part) => Self::Linked(part.clone()),
            Self::Command(spec) => Self::Command(spec.clone()),
        }
    }
}

/// A configured data model, and the shape of what it draws.
#[derive(Clone)]
pub(crate) struct DataSource {
    pub model: Part<dyn DataModel>,
    /// The number of columns. For a model that does not state its shape, it is 0 until the model is probed.
    pub columns: usize,
    pub true_rank: usize,
}

/// The data model and the estimators behind one cell of the design.
#[derive(Clone)]
pub(crate) struct CellParts {
    /// A source for each sample size if parameters grow with n, and otherwise one under the key `None`.
    pub sources: BTreeMap<Option<usize>, DataSource>,
    /// The rank asked of the estimators, if it is not the true one.
    pub fit_rank: Option<usize>,
    /// An estimator for each arm.
    pub estimators: Vec<Part<dyn Estimator>>,
}

impl CellParts {
    /// The source of samples of `n` rows.
    pub(crate) fn source(&self, n: usize) -> &DataSource {
        self.sources.get(&Some(n)).unwrap_or_else(|| &self.sources[&None])
    }

    /// The rank asked of the estimators: `fit_rank` if it is set, and otherwise `true_rank` but at
    /// least 1.
    pub(crate) fn rank_to_fit(&self, true_rank: usize) -> usize {
        self.fit_rank.unwrap_or(true_rank.max(1))
    }
}

/// The Monte Carlo standard error to reach, and the most replicates to spend on it.
#[derive(Clone, Copy)]
pub(crate) struct PrecisionTarget {
    pub mcse: f64,
    pub max_replicates: usize,
}

/// A study that is ready to run.
#[derive(Clone)]
pub(crate) struct ResolvedStudy {
    pub design: Design,
    /// The parts of each cell of the design.
    pub parts: Vec<CellParts>,
    pub reference: Option<Part<dyn Estimator>>,
    /// The code of each metric of the design.
    pub metrics: Vec<Part<dyn Metric>>,
    /// Whether any metric needs the true latents or held-out rows.
    pub needs_held_out: bool,
    /// Whether a run works out the theory too.
    pub has_theory: bool,
    pub precision_target: Option<PrecisionTarget>,
    /// The scripts and other files that the study file names.
    pub files: Vec<SourceFile>,
}
