//! A design, with the live objects that carry it out.

use std::collections::BTreeMap;
use std::sync::Arc;

use latentkit_estimators::Estimator;

use crate::design::Design;
use crate::metrics::Metric;
use crate::models::DataModel;
use crate::outside::CommandSpec;

/// An estimator, a data model or a metric: code in this program, or another program.
#[allow(clippy::large_enum_variant, reason = "a study has only a few parts")]
pub(crate) enum Part<T: ?Sized> {
    Linked(Arc<T>),
    Command(CommandSpec),
}

impl<T: ?Sized> Part<T> {
    pub(crate) fn command(&self) -> Option<&CommandSpec> {
        if let Self::Command(spec) = self { Some(spec) } else { None }
    }

    pub(crate) fn linked(&self) -> Option<&T> {
        if let Self::Linked(part) = self { Some(part) } else { None }
    }
}

impl<T: ?Sized> Clone for Part<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Linked(part) => Self::Linked(part.clone()),
            Self::Command(spec) => Self::Command(spec.clone()),
        }
    }
}

/// A data model as it is at some size.
#[derive(Clone)]
pub(crate) struct Source {
    pub model: Part<dyn DataModel>,
    /// The columns and the true rank; 0 until an outside data model has shown them.
    pub shape: (usize, usize),
}

/// The live objects behind one cell of the design.
#[derive(Clone)]
pub(crate) struct Parts {
    /// By size, or one for all under the size 0.
    pub sources: BTreeMap<usize, Source>,
    /// The rank asked of the estimators, if it is not the true one.
    pub fit_rank: Option<usize>,
    pub fitters: Vec<Part<dyn Estimator>>,
}

impl Parts {
    pub(crate) fn source(&self, n: usize) -> &Source {
        self.sources.get(&n).unwrap_or_else(|| &self.sources[&0])
    }

    pub(crate) fn rank(&self, n: usize) -> usize {
        self.fit_rank.unwrap_or(self.source(n).shape.1.max(1))
    }
}

#[derive(Clone)]
pub(crate) struct Resolved {
    pub design: Design,
    /// One for each cell.
    pub parts: Vec<Parts>,
    pub reference: Option<Part<dyn Estimator>>,
    /// One for each of the design's metrics.
    pub metrics: Vec<Part<dyn Metric>>,
    pub needs_held_out: bool,
    /// The Monte Carlo error to reach, and the most replicates to spend on it.
    pub target: Option<(f64, usize)>,
}
