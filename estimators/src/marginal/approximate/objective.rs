//! The approximate objective of all rows, as a function of the columns' parameters.
//!
//! It is minus the mean over the rows of Laplace's approximation or of the evidence lower bound. Each
//! row's posterior is profiled out, and is kept as the start of the next evaluation. A *point* is the
//! vector of all intercepts, slopes and auxiliary parameters.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::block::{Block, Parameters, Totals};
use super::posterior::initial_state;
use crate::core::{Context, Error, Result, Size, blocks};
use crate::likelihood::{CellLikelihood, Family, normal_expectation};
use crate::marginal::approximation::Approximation;
use crate::marginal::columns::Columns;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::Patterns;
use crate::numerics::lanes::{LANES, Lanes, lower_triangle};
use crate::numerics::linalg;

/// A block has about this many cells, so that its matrices stay in the cache, and a number of rows within
/// these bounds. Fewer rows would make its products slow.
const BLOCK_CELLS: usize = 100_000;
const MIN_BLOCK_ROWS: usize = 4 * LANES;
const MAX_BLOCK_ROWS: usize = 8 * LANES;

/// The blocks are shared out among at most this many jobs, each of at least `MIN_JOB_CELLS` cells and
/// with sums of its own.
const MAX_JOBS: usize = 16;
const MIN_JOB_CELLS: usize = 20_000;

/// A block has at most this many matrices with an entry for each cell.
const BLOCK_MATRICES: usize = 8;

/// The distance from the solution, in posterior standard deviations, at which posteriors count as exact.
pub(super) const EXACT_TOLERANCE: f64 = 1e-9;

/// The step of the forward differences that give the Hessian, relative to a family's own difference step.
const HESSIAN_STEP_FACTOR: f64 = 10.0;
const MAX_HESSIAN_STEP: f64 = 1e-4;

/// The bytes that the search takes at this `size`: the jobs' blocks and sums, the preconditioner, and two
/// copies of the rows' posteriors.
pub(crate) fn memory(size: Size) -> f64 {
    let [n, d] = [size.rows, size.columns].map(|count| count as f64);
    let moments = (size.rank as f64 + 2.0).powi(2);
    let running_jobs = size.threads.clamp(1, MAX_JOBS) as f64;
    let for_blocks = running_jobs * (BLOCK_MATRICES * block_rows(size.columns)) as f64 * d;
    let for_sums = MAX_JOBS as f64 * d * moments;
    size_of::<f64>() as f64 * (for_blocks + for_sums + 2.0 * n * moments)
}

/// The number of rows in a block of this many `columns`.
fn block_rows(columns: usize) -> usize {
    (BLOCK_CELLS / columns.max(1)).next_multiple_of(LANES).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS)
}

/// The objective of some patterns, which are the distinct rows of the data.
pub(crate) struct Objective<'a> {
    approximation: Approximation,
    columns: &'a Columns,
    patterns: &'a Patterns,
    layout: ParameterLayout,
    context: &'a Context,
    /// The state of each tile of sixteen patterns after the last evaluation.
    pub(super) states: Vec<Lanes>,
}

impl<'a> Objective<'a> {
    pub(crate) fn new(
        approximation: Approximation,
        columns: &'a Columns,
        patterns: &'a Patterns,
        layout: ParameterLayout,
        context: &'a Context,
    ) -> Self {
        let states =
            initial_state(approximation, layout.rank).repeat(patterns.len().div_ceil(LANES));
        Self { approximation, columns, patterns, layout, context, states }
    }

    /// The term of the objective that no parameter affects: the counts' mean Σ ln y!, and the Jacobian
    /// of the continuous columns' standardisation.
    pub(super) fn constant(&self) -> f64 {
        let Self { columns, patterns, .. } = *self;
        let term = |j: usize, y: f64| match &columns[j] {
            column if column.is_continuous() => column.coding.scale.ln(),
            column if column.is_item() => 0.0,
            _ => -Family::Poisson.log_base_measure(y),
        };
        patterns.mean(|p| match &patterns.sparse {
            Some(table) => table.row_entries(p).map(|(j, y)| term(j, y)).sum(),
            None => {
                let observed = (0..columns.len()).filter(|&j| patterns.is_observed(j, p));
                observed.map(|j| term(j, patterns.values[(j, p)])).sum()
            }
        })
    }

    /// The objective without its [`constant`](Self::constant), its gradient and perhaps the information,
    /// with the posteriors found to this `tolerance`. It is `None` if `point` is out of range, or so
    /// extreme that they cannot be found.
    pub(super) fn evaluate(
        &mut self,
        point: &[f64],
        tolerance: f64,
        with_information: bool,
    ) -> Result<Option<Totals>> {
        let parts = self.fold_blocks(
            point,
            tolerance,
            |parameters| Totals::new(parameters, with_information),
            |totals, parameters, block, _| block.accumulate(parameters, totals),
            Totals::finish,
        )?;
        let sum = parts.into_iter().flatten().reduce(|mut sum, part| {
            sum.add(part);
            sum
        });
        Ok(sum.filter(|sum| (sum.objective + sum.gradient.iter().sum::<f64>()).is_finite()))
    }

    /// The Hessian of the objective at `point`, by forward differences of its gradient.
    pub(crate) fn hessian(&mut self, point: &[f64]) -> Result<Mat<f64>> {
        let likelihoods = self.likelihoods(point).ok_or_else(no_posterior)?;
        let steps = likelihoods.iter().map(|likelihood| likelihood.difference_step());
        let step =
            (HESSIAN_STEP_FACTOR * steps.fold(f64::INFINITY, f64::min)).min(MAX_HESSIAN_STEP);
        let mut gradient_at = |point: &[f64]| -> Result<Vec<f64>> {
            Ok(self.evaluate(point, EXACT_TOLERANCE, false)?.ok_or_else(no_posterior)?.gradient)
        };
        let centre = gradient_at(point)?;
        let mut differences = Vec::new();
        for r in 0..point.len() {
            let mut moved = point.to_vec();
            moved[r] += step;
            let gradient = gradient_at(&moved)?;
            differences.extend(gradient.iter().zip(&centre).map(|(new, old)| (new - old) / step));
        }
        let count = point.len();
        let entry = |r: usize, c: usize| differences[r * count + c];
        Ok(Mat::from_fn(count, count, |r, c| 0.5 * (entry(r, c) + entry(c, r))))
    }

    /// For each pattern, the gradient of its approximate log-likelihood at `point`.
    pub(crate) fn scores(&mut self, point: &[f64]) -> Result<Mat<f64>> {
        self.tabulate(point, point.len(), |parameters, block| block.row_scores(parameters))
    }

    /// For each pattern, the k posterior means of uᵀ`map` at `point`, and then their standard deviations.
    pub(crate) fn posterior_moments(
        &mut self,
        point: &[f64],
        map: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        let k = self.layout.rank;
        let pairs: Vec<_> = lower_triangle(k).collect();
        let variance_weights = Mat::from_fn(pairs.len(), k, |r, c| {
            let (a, b) = pairs[r];
            (1.0 + f64::from(a != b)) * map[(a, c)] * map[(b, c)]
        });
        self.tabulate(point, 2 * k, |_, block| {
            let mut moments = linalg::product(block.design.subcols(1, k), map);
            let variances = linalg::product(block.covariances.as_ref(), variance_weights.as_ref());
            moments.resize_with(block.height(), 2 * k, |i, c| variances[(i, c - k)].abs().sqrt());
            moments
        })
    }

    /// The mean of each cell's expected value under its pattern's approximate posterior, in the units of
    /// the data.
    pub(crate) fn expected_cells(&mut self, point: &[f64]) -> Result<Mat<f64>> {
        let columns = self.columns;
        let likelihoods = self.likelihoods(point).ok_or_else(no_posterior)?;
        self.tabulate(point, columns.len(), |_, block| {
            let mut means = Mat::zeros(block.height(), columns.len());
            for (j, (column, likelihood)) in columns.iter().zip(&likelihoods).enumerate() {
                let coding = &column.coding;
                let predictors = block.cells.predictors.col_as_slice(j);
                let deviations: Vec<f64> =
                    block.cells.variances.col(j).iter().map(|s| s.abs().sqrt()).collect();
                let largest = deviations.iter().copied().fold(0.0, f64::max);
                for node in normal_expectation::rule_for(largest) {
                    let at_node = |(x, deviation): (&f64, &f64)| x + node.value * deviation;
                    let mut values: Vec<f64> =
                        predictors.iter().zip(&deviations).map(at_node).collect();
                    likelihood.apply_inverse_link(&mut values, &coding.levels);
                    for (mean, value) in means.col_as_slice_mut(j).iter_mut().zip(values) {
                        *mean += node.weight * (coding.centre + coding.scale * value);
                    }
                }
            }
            means
        })
    }

    /// Stacks the matrices of this `width` that `describe` makes of each block, given its exact posteriors.
    fn tabulate(
        &mut self,
        point: &[f64],
        width: usize,
        describe: impl Fn(&Parameters<'_>, &mut Block) -> Mat<f64> + Sync,
    ) -> Result<Mat<f64>> {
        let parts = self.fold_blocks(
            point,
            EXACT_TOLERANCE,
            |_| Vec::new(),
            |found, parameters, block, rows| found.push((rows, describe(parameters, block))),
            |_, _| {},
        )?;
        let mut table = Mat::zeros(self.patterns.len(), width);
        for (rows, part) in parts.ok_or_else(no_posterior)?.into_iter().flatten() {
            table.subrows_mut(rows.start, rows.len()).copy_from(part.subrows(0, rows.len()));
        }
        Ok(table)
    }

    fn likelihoods(&self, point: &[f64]) -> Option<Vec<Box<dyn CellLikelihood>>> {
        self.columns.likelihoods(self.layout.auxiliary(point))
    }

    /// Finds the posteriors of every block, and returns one result for each job, or `None` if a search
    /// failed. A job's result comes from `start`, is passed to `visit` with each of its blocks and their
    /// patterns, and is last passed to `finish`.
    fn fold_blocks<T: Send>(
        &mut self,
        point: &[f64],
        tolerance: f64,
        start: impl Fn(&Parameters<'_>) -> T + Sync,
        visit: impl Fn(&mut T, &Parameters<'_>, &mut Block, Range<usize>) + Sync,
        finish: impl Fn(&mut T, &Parameters<'_>) + Sync,
    ) -> Result<Option<Vec<T>>> {
        let Self { approximation, columns, patterns, layout, context, .. } = *self;
        let Some(likelihoods) = self.likelihoods(point) else { return Ok(None) };
        let kernels =
            columns.iter().zip(&likelihoods).map(|(column, it)| column.family.kernels(&**it));
        let Some(kernels) = kernels.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let parameters = Parameters::new(approximation, columns, layout, kernels, point);

        let height = block_rows(layout.columns);
        let job_rows = patterns.len().div_ceil(MAX_JOBS).max(MIN_JOB_CELLS / layout.columns);
        let job_rows = job_rows.max(1).next_multiple_of(height);
        let state_length = initial_state(approximation, layout.rank).len();
        let job_states = self.states.chunks_mut(job_rows / LANES * state_length);
        let results = context.map(blocks(0..patterns.len(), job_rows).zip(job_states), |job| {
            let (job_rows, states) = job;
            let mut result = start(&parameters);
            let mut block = Block::new(&parameters, patterns, job_rows.len().min(height));
            let block_states = states.chunks_mut(height / LANES * state_length);
            for (rows, states) in blocks(job_rows, height).zip(block_states) {
                if rows.len().next_multiple_of(LANES) != block.height() {
                    block = Block::new(&parameters, patterns, rows.len());
                }
                block.load(patterns, rows.clone());
                if context.is_cancelled() || !block.find_posteriors(&parameters, states, tolerance)
                {
                    return None;
                }
                visit(&mut result, &parameters, &mut block, rows);
            }
            finish(&mut result, &parameters);
            Some(result)
        });
        if context.is_cancelled() {
            context.checkpoint(0, 0)?;
        }
        Ok(results.into_iter().collect())
    }
}

/// The error for parameters or rows under which the posteriors cannot be found.
pub(super) fn no_posterior() -> Error {
    Error::numerical("a row's values are too extreme for its posterior to be approximated")
}
