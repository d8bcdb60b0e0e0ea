//! A table that is to be fitted, and the models of it that a fit may try.

use std::sync::OnceLock;

use super::adaptive::{Problem, Shape};
use super::checks;
use super::columns::Columns;
use super::latent::MarginalLatent;
use super::patterns::Patterns;
use super::rule::Rule;
use super::slope_prior::{Penalty, SlopePrior};
use super::solution::Aims;
use super::start::Start;
use crate::core::{Context, Data, Offset, Result};
use crate::likelihood::MarginalFamily;

/// Random nodes cannot follow a noise variance below this share of what the first components leave of its column.
const RANDOM_FLOOR: f64 = 0.005;

/// The prior deviation in pilot fits that only compare models. It stops slopes from running away,
/// and hardly moves the others.
const PILOT_DEVIATION: f64 = 2.0;

/// What is to be fitted.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    /// The columns that vary.
    pub data: &'a Data<'a>,
    pub offset: &'a Offset,
    pub offsets: Option<&'a [f64]>,
    pub rank: usize,
    /// Of a mixture's noise.
    pub components: usize,
    pub latent: MarginalLatent,
    pub prior: SlopePrior,
    pub aims: Aims,
    pub context: &'a Context,
}

/// The task's columns in certain families.
pub(super) struct Model<'a> {
    pub task: Task<'a>,
    columns: Columns,
    /// The same with the higher floors that random nodes need.
    on_random_nodes: Columns,
    pub patterns: Patterns,
    /// Fewer patterns that serve the exact rule as well.
    with_same_moments: OnceLock<Option<Patterns>>,
    pub start: Start,
    /// Where a pilot fit ended, if one was made.
    pub pilot_point: Option<Vec<f64>>,
}

impl<'a> Model<'a> {
    /// Refuses `families` that the data does not suit, or cannot determine.
    pub(super) fn new(task: Task<'a>, families: &[MarginalFamily]) -> Result<Self> {
        let columns = Columns::new(task.data, families, task.components)?;
        checks::refuse_unidentified(&columns, task.latent, task.rank)?;
        let patterns = columns.patterns(task.data.values(), task.offsets);
        let start = Start::new(&columns, &patterns, task.rank, task.context)?;
        let mut on_random_nodes = columns.clone();
        for (column, unique) in on_random_nodes.0.iter_mut().zip(start.unique_variances()) {
            if column.family == MarginalFamily::Gaussian {
                column.coding.variance_floor =
                    column.coding.variance_floor.max(RANDOM_FLOOR * unique);
            }
        }
        let with_same_moments = OnceLock::new();
        Ok(Self {
            task,
            columns,
            on_random_nodes,
            patterns,
            with_same_moments,
            start,
            pilot_point: None,
        })
    }

    pub(super) fn columns(&self) -> &Columns {
        &self.columns
    }

    pub(super) fn is_gaussian(&self) -> bool {
        self.columns.common_family() == Some(MarginalFamily::Gaussian)
    }

    /// Whether any column can have a prior on its slopes.
    pub(super) fn has_discrete_columns(&self) -> bool {
        self.columns.iter().any(|column| !column.is_continuous())
    }

    /// Start number `index`.
    pub(super) fn start_point(&self, index: usize) -> Vec<f64> {
        self.start.point(&self.columns, &self.patterns, index, self.task.context)
    }

    /// The end of its pilot fit, or else its first start.
    pub(super) fn best_known_point(&self) -> Vec<f64> {
        self.pilot_point.clone().unwrap_or_else(|| self.start_point(0))
    }

    pub(super) fn penalty(&self, deviation: f64) -> Penalty {
        Penalty::new(deviation, &self.columns, &self.patterns, self.start.first_component())
    }

    /// The penalty that the setting gives outright.
    pub(super) fn given_penalty(&self) -> Option<Penalty> {
        match self.task.prior {
            SlopePrior::Deviation(deviation) if self.has_discrete_columns() => {
                Some(self.penalty(deviation))
            }
            _ => None,
        }
    }

    /// The penalty of pilot fits that compare families or starts.
    pub(super) fn pilot_penalty(&self) -> Option<Penalty> {
        match self.task.prior {
            SlopePrior::Auto => Some(self.penalty(PILOT_DEVIATION)),
            _ => self.given_penalty(),
        }
    }

    /// The problem of fitting this model with a `latent` and a `penalty`.
    pub(super) fn problem<'b>(
        &'b self,
        latent: MarginalLatent,
        penalty: Option<&'b Penalty>,
    ) -> Problem<'b> {
        let Task { rank, aims, context, .. } = self.task;
        let rule = latent.rule(&self.columns, rank);
        let columns = if rule == Rule::Sobol { &self.on_random_nodes } else { &self.columns };
        // The full patterns give the same likelihood, so they serve if the reduction fails.
        let reduce = || self.patterns.with_same_moments().ok().flatten();
        let fewer = (rule == Rule::Exact).then(|| self.with_same_moments.get_or_init(reduce));
        let patterns = fewer.and_then(Option::as_ref).unwrap_or(&self.patterns);
        let shape = Shape::of(latent, self.patterns.rows, rank);
        Problem { columns, patterns, context, rank, shape, rule, aims, penalty }
    }

    /// The same for a quick, rough fit under a normal latent.
    pub(super) fn pilot<'b>(&'b self, penalty: Option<&'b Penalty>) -> Problem<'b> {
        Problem {
            aims: self.task.aims.for_pilot(),
            ..self.problem(MarginalLatent::Normal, penalty)
        }
    }
}
