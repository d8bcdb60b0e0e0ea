//! The data that is to be fitted, and a model of it in given families.
//!
//! A *pilot fit* is one to a loose tolerance on few quadrature nodes, which compares models or starts. A
//! *point* is a vector of the columns' parameters.

use std::sync::OnceLock;

use super::approximation::Approximation;
use super::columns::Columns;
use super::correlations::Correlations;
use super::latent::{LatentModel, MarginalLatent};
use super::parameters::ParameterLayout;
use super::patterns::Patterns;
use super::problem::Problem;
use super::rule::Rule;
use super::slope_penalty::SlopePenalty;
use super::slope_prior::SlopePrior;
use super::solution::Criteria;
use super::start::Start;
use super::{checks, sparse};
use crate::core::{Context, Data, Offset, Result};
use crate::likelihood::MarginalFamily;

/// Under randomised Sobol quadrature, a Gaussian column's noise variance is at least this fraction of its
/// residual variance after the leading principal components. The nodes cannot resolve less.
const SOBOL_VARIANCE_FLOOR: f64 = 0.005;

/// The prior deviation in pilot fits that only compare models. It stops slopes from diverging, and hardly moves the others.
const PILOT_DEVIATION: f64 = 2.0;

/// Up to this many columns the pilot fits of an approximate fit use quadrature, so that it chooses the
/// same family, start and prior as the exact fit. Beyond, quadrature is slow and the approximations are good.
pub(super) const MAX_EXACT_PILOT_COLUMNS: usize = 100;

/// A dense fit holds about this many copies of a sparse table that it has to write out.
const DENSE_COPIES: f64 = 4.0;

/// The data and the settings of one fit.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    /// The columns that vary.
    pub data: &'a Data<'a>,
    pub offset: &'a Offset,
    pub offsets: Option<&'a [f64]>,
    pub rank: usize,
    /// The number of components of mixture noise.
    pub components: usize,
    pub latent: MarginalLatent,
    pub prior: SlopePrior,
    pub approximation: Approximation,
    pub criteria: Criteria,
    pub context: &'a Context,
}

/// A task with a family for each column. It poses a [`Problem`] for any latent and prior.
pub(super) struct Model<'a> {
    pub task: Task<'a>,
    pub columns: Columns,
    /// The same columns with the higher variance floors of [`SOBOL_VARIANCE_FLOOR`].
    sobol_columns: Columns,
    pub patterns: Patterns,
    /// 2d synthetic rows with the data's mean and covariance, which give a Gaussian model the same
    /// likelihood. They are computed when first needed.
    sigma_points: OnceLock<Option<Patterns>>,
    pub start: Start,
    /// Where a pilot fit ended, if one was made.
    pub pilot_point: Option<Vec<f64>>,
}

impl<'a> Model<'a> {
    /// Codes the task's columns in these `families`, collapses the rows to distinct patterns, and computes
    /// starting values. Refuses values that a family cannot produce, and a rank that the columns cannot
    /// identify.
    pub(super) fn new(task: Task<'a>, families: &[MarginalFamily]) -> Result<Self> {
        if !task.approximation.is_none() {
            if sparse::is_suitable(task.data, families) {
                return Self::from_sparse(task, families);
            }
            task.data.require_dense_memory("`marginal`", DENSE_COPIES, &Context::default())?;
        }
        let columns = Columns::new(task.data, families, task.components)?;
        checks::refuse_unidentified(&columns, task.latent, task.rank)?;
        let patterns = columns.patterns(task.data.values(), task.offsets, task.context);
        let start = Start::new(&columns, &patterns, task.rank, task.context)?;
        if !task.approximation.is_none() {
            let point = start.point(&columns, &patterns, 0, task.context);
            let layout = ParameterLayout::new(&columns, task.rank);
            task.approximation.check_columns(&columns, layout.auxiliary(&point))?;
        }
        let mut sobol_columns = columns.clone();
        for (column, variance) in
            sobol_columns.0.iter_mut().zip(start.residual_variances(&start.uniquenesses))
        {
            if column.family == MarginalFamily::Gaussian {
                column.coding.variance_floor =
                    column.coding.variance_floor.max(SOBOL_VARIANCE_FLOOR * variance);
            }
        }
        Ok(Self {
            task,
            columns,
            sobol_columns,
            patterns,
            sigma_points: OnceLock::new(),
            start,
            pilot_point: None,
        })
    }

    /// Like [`Model::new`], for a model that will have no pilot fit. Complete Gaussian columns under a normal
    /// latent then need only their moments, and their rows are not copied.
    pub(super) fn for_final_fit(task: Task<'a>, families: &[MarginalFamily]) -> Result<Self> {
        let needs_only_moments = families.iter().all(|&family| family == MarginalFamily::Gaussian)
            && matches!(task.latent, MarginalLatent::Normal | MarginalLatent::Auto)
            && task.data.missing_cells() == 0
            && task.data.sparse().is_none();
        if !needs_only_moments {
            return Self::new(task, families);
        }
        let (n, d) = task.data.shape();
        let means = task.data.centre(true);
        let (correlations, deviations) =
            Correlations::of_columns(task.data, task.rank, task.context);
        let columns = Columns::gaussian(&means, &deviations);
        checks::refuse_unidentified(&columns, task.latent, task.rank)?;
        Ok(Self {
            task,
            sobol_columns: columns.clone(),
            columns,
            patterns: Patterns::without_values(n, d, None),
            sigma_points: OnceLock::new(),
            start: Start::of_standardised(correlations, task.rank, task.context)?,
            pilot_point: None,
        })
    }

    /// The model of a table that stays sparse.
    fn from_sparse(task: Task<'a>, families: &[MarginalFamily]) -> Result<Self> {
        let all: Vec<usize> = (0..families.len()).collect();
        let table = sparse::checked_table(task.data, &all, families[0])?;
        let columns = sparse::columns(&table, families);
        checks::refuse_unidentified(&columns, task.latent, task.rank)?;
        let start = sparse::start(&columns, &table, task.offsets, task.rank, task.context)?;
        Ok(Self {
            task,
            sobol_columns: columns.clone(),
            columns,
            patterns: sparse::patterns(table, task.offsets),
            sigma_points: OnceLock::new(),
            start,
            pilot_point: None,
        })
    }

    /// Whether the pilot fits too are approximate.
    pub(super) fn has_approximate_pilots(&self) -> bool {
        !self.task.approximation.is_none() && self.columns.len() > MAX_EXACT_PILOT_COLUMNS
    }

    pub(super) fn layout(&self) -> ParameterLayout {
        ParameterLayout::new(&self.columns, self.task.rank)
    }

    /// Whether every column is Gaussian.
    pub(super) fn is_gaussian(&self) -> bool {
        self.columns.common_family() == Some(MarginalFamily::Gaussian)
    }

    /// Whether any column is an item or a count, whose slopes can have a prior.
    pub(super) fn has_discrete_columns(&self) -> bool {
        self.columns.iter().any(|column| !column.is_continuous())
    }

    /// The point of start number `index`. Start 0 comes from principal components, and the others add
    /// random noise to its slopes.
    pub(super) fn start_point(&self, index: usize) -> Vec<f64> {
        self.start.point(&self.columns, &self.patterns, index, self.task.context)
    }

    /// The point where the pilot fit ended, or start 0 if no pilot fit was made.
    pub(super) fn best_known_point(&self) -> Vec<f64> {
        self.pilot_point.clone().unwrap_or_else(|| self.start_point(0))
    }

    /// The penalty of a prior on the slopes with this standard `deviation`.
    pub(super) fn penalty(&self, deviation: f64) -> SlopePenalty {
        SlopePenalty::new(deviation, &self.columns, &self.patterns, self.start.first_component())
    }

    /// The penalty that the setting `prior` specifies. `None` unless the setting is a number and some
    /// column is discrete.
    pub(super) fn specified_penalty(&self) -> Option<SlopePenalty> {
        match self.task.prior {
            SlopePrior::Deviation(deviation) if self.has_discrete_columns() => {
                Some(self.penalty(deviation))
            }
            _ => None,
        }
    }

    /// The penalty of pilot fits: that of [`PILOT_DEVIATION`] if the setting `prior` is `auto`, and
    /// otherwise the specified one.
    pub(super) fn pilot_penalty(&self) -> Option<SlopePenalty> {
        match self.task.prior {
            SlopePrior::Auto => Some(self.penalty(PILOT_DEVIATION)),
            _ => self.specified_penalty(),
        }
    }

    /// The optimisation problem for this model with a `latent` and a `penalty`. It selects the quadrature
    /// rule, raises the variance floors for Sobol nodes, and replaces complete Gaussian rows by sigma
    /// points where it can.
    pub(super) fn problem<'b>(
        &'b self,
        latent: MarginalLatent,
        penalty: Option<&'b SlopePenalty>,
    ) -> Problem<'b> {
        self.problem_with(self.task.approximation, latent, penalty)
    }

    /// The same problem under this `approximation`. Both approximations are exact if all columns are Gaussian.
    fn problem_with<'b>(
        &'b self,
        approximation: Approximation,
        latent: MarginalLatent,
        penalty: Option<&'b SlopePenalty>,
    ) -> Problem<'b> {
        let Task { rank, criteria, context, .. } = self.task;
        let rule = latent.rule(&self.columns, rank);
        let approximation = if rule == Rule::Exact { Approximation::None } else { approximation };
        let has_sobol_nodes = rule == Rule::Sobol && approximation.is_none();
        let columns = if has_sobol_nodes { &self.sobol_columns } else { &self.columns };
        let mut patterns = &self.patterns;
        if rule == Rule::Exact {
            // All patterns give the same likelihood, so they serve if the sigma points cannot be computed.
            let sigma_points =
                self.sigma_points.get_or_init(|| self.patterns.sigma_points().ok().flatten());
            patterns = sigma_points.as_ref().unwrap_or(patterns);
        }
        let latent = LatentModel::new(latent, self.patterns.rows, rank);
        Problem {
            columns,
            patterns,
            layout: self.layout(),
            latent,
            penalty,
            rule,
            approximation,
            criteria,
            context,
        }
    }

    /// The problem of a pilot fit under a normal latent.
    pub(super) fn pilot_problem<'b>(&'b self, penalty: Option<&'b SlopePenalty>) -> Problem<'b> {
        let approximation = if self.has_approximate_pilots() {
            self.task.approximation
        } else {
            Approximation::None
        };
        Problem {
            criteria: self.task.criteria.for_pilot(),
            ..self.problem_with(approximation, MarginalLatent::Normal, penalty)
        }
    }
}
