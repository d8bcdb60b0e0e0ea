//! The objective of the dense solver, and the passes over the data that evaluate it.
//!
//! The objective is Σ wᵢⱼ loss(yᵢⱼ, xᵢⱼ) + (ridge/2)(‖U‖² + ‖V‖²) with X = offsets + 1bᵀ + UVᵀ. U holds
//! the scores, and "the columns" are the loadings V and the intercepts b. The rows are stored in tiles
//! of sixteen, one in each SIMD lane. A tiled row stands for as many equal rows of the data as its count
//! says.

use faer::Mat;
use pulp::Simd;

use super::factors::{Factors, KnownMinimum, gather_scores};
use super::rows::{Loss, PackedColumns, RowAccuracy, RowSolver};
use super::tiles::{Part, Tile, Tiles};
use crate::core::{Context, Result, Work};
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lane_products::ColumnSums;
use crate::numerics::lanes::{LANES, Lanes, lane_dot, packed_index};
use crate::numerics::linalg;
use crate::simd;

/// The data and the model of a dense fit, in the solver's units.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub tiles: &'a Tiles,
    pub rank: usize,
    pub intercept: bool,
    pub ridge: f64,
    pub context: &'a Context,
    /// A minimum that an earlier start found. A descent stops once it enters its basin.
    pub known: Option<KnownMinimum<'a>>,
}

/// Which curvature of each column's parameters a pass accumulates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Curvature {
    None,
    /// The curvature with the scores held fixed, which gives the columns' normal equations.
    Conditional,
    /// The curvature of the profiled objective, in which the scores follow the columns.
    Profiled,
}

/// The sums that a pass accumulates. A column's parameters are its k loadings, then its intercept if it has one.
pub(crate) struct PassTotals {
    /// The objective, including the whole ridge term.
    pub objective: f64,
    /// Each column's gradient of the loss, without the ridge.
    pub gradient: ColumnSums,
    /// Each column's curvature of the loss, without the ridge, as a packed triangle.
    pub curvature: ColumnSums,
    /// The sums of the loss's own statistics.
    pub tallies: Vec<f64>,
}

/// Whether a row has scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowStatus {
    /// The row has unique, finite scores.
    Scored,
    /// The observed cells do not determine the scores.
    Undetermined,
    /// The best scores are infinite. Those given are far enough out to attain the infimum of the loss.
    Infinite,
}

/// The scores, objectives and statuses of the tiled rows, each solved from scratch.
pub(crate) struct ScoredRows {
    pub scores: Vec<Lanes>,
    pub objectives: Vec<Lanes>,
    pub statuses: Vec<RowStatus>,
}

impl ScoredRows {
    /// Collects the scores of the tiled rows at `positions` into a matrix.
    pub(crate) fn gather(&self, positions: &[usize]) -> Mat<f64> {
        gather_scores(&self.scores, self.scores.len() / self.objectives.len(), positions)
    }
}

/// A row cannot be scored if its observed cells hold less than this fraction of some direction of the subspace.
const MIN_COVERAGE: f64 = 1e-12;

/// The exponential of a natural parameter this large is near the end of an f64's range.
const MAX_NATURAL_PARAMETER: f64 = 700.0;

impl Problem<'_> {
    /// Returns the number of parameters of a column.
    pub(crate) fn width(&self) -> usize {
        self.rank + usize::from(self.intercept)
    }

    /// Pairs `columns` with scores of zero.
    pub(crate) fn with_zero_scores(&self, columns: ColumnParameters) -> Factors {
        Factors { columns, scores: vec![Lanes::ZERO; self.tiles.len() * self.rank] }
    }

    /// Returns the denominator of relative changes in `objective`: |`objective`| plus a floor that keeps
    /// it positive at a perfect fit. The floor is `loss.loss_floor()` times the mean total weight of a
    /// column.
    pub(crate) fn magnitude(&self, loss: &dyn Loss, objective: f64) -> f64 {
        objective.abs() + loss.loss_floor() * self.tiles.weight / self.tiles.columns as f64
    }

    /// Solves for the scores in `factors` to this `accuracy`, with the columns fixed. Returns the
    /// objective there, its gradient in the columns' parameters, and the kind of `curvature` that is
    /// asked for.
    pub(crate) fn pass(
        &self,
        loss: &dyn Loss,
        factors: &mut Factors,
        accuracy: RowAccuracy,
        curvature: Curvature,
    ) -> PassTotals {
        let packed_columns = PackedColumns::new(&factors.columns, self.ridge);
        let scores = factors.scores.chunks_mut(self.tiles.part_length() * self.rank);
        let mut parts = self.context.map(self.tiles.parts.iter().zip(scores), |(part, scores)| {
            accumulate(self, &packed_columns, loss, part, scores, accuracy, curvature)
        });
        let mut totals = parts.remove(0);
        for part in &parts {
            totals.objective += part.objective;
            totals.gradient.merge(&part.gradient);
            totals.curvature.merge(&part.curvature);
            for (sum, tally) in totals.tallies.iter_mut().zip(&part.tallies) {
                *sum += tally;
            }
        }
        totals.objective += self.column_penalty(&factors.columns);
        totals
    }

    /// Returns (ridge/2)‖V‖².
    pub(crate) fn column_penalty(&self, columns: &ColumnParameters) -> f64 {
        0.5 * self.ridge * columns.loadings.squared_norm_l2()
    }

    /// Refactors X without changing it: to the least ridge term, or without a ridge to orthonormal loadings.
    ///
    /// Only the ridge curves the objective along these directions, so gradient steps would converge slowly there.
    pub(crate) fn rebalance(&self, factors: &mut Factors) -> Result<()> {
        if self.ridge == 0.0 {
            let basis = linalg::orthonormalise(factors.columns.loadings.as_ref());
            let to_basis = linalg::product(factors.columns.loadings.transpose(), basis.as_ref());
            factors.map_scores(&vec![0.0; self.rank], &to_basis);
            factors.columns.loadings = basis;
            return Ok(());
        }
        let counts: Vec<Lanes> = self.tiles.iter().map(|tile| tile.rows.counts).collect();
        let axes = factors.principal_axes(&counts, self.intercept)?;
        // A component left at exactly zero could never grow again.
        let floor = f64::EPSILON * (axes.singular_values[0] + f64::EPSILON);
        let lengths: Vec<f64> = axes.singular_values.iter().map(|s| s.max(floor).sqrt()).collect();
        let inverses: Vec<f64> = lengths.iter().map(|length| length.recip()).collect();
        factors.map_scores(
            &axes.mean_scores,
            &linalg::scale_columns(axes.to_basis.as_ref(), &inverses),
        );
        let loadings = linalg::scale_columns(axes.basis.as_ref(), &lengths);
        factors.columns = ColumnParameters { loadings, intercepts: axes.intercepts };
        Ok(())
    }

    /// Solves for every row's scores from zero with the `columns` fixed, as for new rows. Also returns
    /// each row's objective, and whether its scores are finite, infinite or undetermined.
    pub(crate) fn score(&self, loss: &dyn Loss, columns: &ColumnParameters) -> ScoredRows {
        let k = self.rank;
        let packed_columns = PackedColumns::new(columns, self.ridge);
        let may_be_infinite = self.ridge == 0.0 && loss.saturates();
        let may_be_undetermined = self.ridge == 0.0 && !self.tiles.is_uniform;
        let orthonormal = may_be_undetermined.then(|| {
            let loadings = linalg::orthonormalise(columns.loadings.as_ref());
            PackedColumns::new(&ColumnParameters { loadings, ..columns.clone() }, 0.0)
        });
        let mut scores = vec![Lanes::ZERO; self.tiles.len() * k];
        let parts = self.tiles.parts.iter().zip(scores.chunks_mut(self.tiles.part_length() * k));
        let parts = self.context.map(parts, |(part, scores)| {
            let mut solver = RowSolver::new(&packed_columns);
            let mut coverage_solver = orthonormal.as_ref().map(RowSolver::new);
            let mut objectives = Vec::new();
            let mut statuses = Vec::new();
            for (tile, scores) in part.tiles().zip(scores.chunks_mut(k)) {
                objectives.push(loss.score(&mut solver, &tile, scores));
                let is_infinite =
                    if may_be_infinite { solver.diverging_rows() } else { [false; LANES] };
                let coverage = coverage_solver.as_mut().map(|solver| row_coverage(solver, &tile));
                statuses.extend((0..LANES).map(|l| {
                    let is_covered = coverage.is_none_or(|coverage| coverage[l] > MIN_COVERAGE);
                    if tile.rows.counts[l] == 0.0 || !is_covered {
                        RowStatus::Undetermined
                    } else if is_infinite[l] {
                        RowStatus::Infinite
                    } else {
                        RowStatus::Scored
                    }
                }));
            }
            self.context.count(solver.work, LANES * self.tiles.columns);
            (objectives, statuses)
        });
        let (objectives, statuses): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        ScoredRows { scores, objectives: objectives.concat(), statuses: statuses.concat() }
    }

    /// Whether an unpenalised fit is diverging: after the rows are solved from zero, some row with
    /// finite scores has a natural parameter beyond ±[`MAX_NATURAL_PARAMETER`].
    ///
    /// It is always false under a ridge, and for a loss that grows without bound in both directions.
    pub(crate) fn is_diverging(&self, loss: &dyn Loss, factors: &Factors) -> bool {
        if self.ridge > 0.0 || !loss.saturates() {
            return false;
        }
        let scored = self.score(loss, &factors.columns);
        self.largest_natural_parameters(&factors.columns, &scored)
            .iter()
            .any(|&extreme| extreme > MAX_NATURAL_PARAMETER)
    }

    /// Returns each column's largest absolute natural parameter, without offsets, over the rows with finite scores.
    pub(crate) fn largest_natural_parameters(
        &self,
        columns: &ColumnParameters,
        scored: &ScoredRows,
    ) -> Vec<f64> {
        let finite: Vec<usize> = (0..scored.statuses.len())
            .filter(|&at| scored.statuses[at] == RowStatus::Scored)
            .collect();
        let mut extremes = vec![0.0_f64; self.tiles.columns];
        for block in finite.chunks(16 * LANES) {
            let fitted =
                linalg::product(scored.gather(block).as_ref(), columns.loadings.transpose());
            for (j, extreme) in extremes.iter_mut().enumerate() {
                let sizes =
                    fitted.col_as_slice(j).iter().map(|x| (x + columns.intercepts[j]).abs());
                *extreme = sizes.fold(*extreme, f64::max);
            }
        }
        extremes
    }

    /// Returns each tiled row's objective at the current scores.
    pub(crate) fn row_objectives(&self, loss: &dyn Loss, factors: &Factors) -> Vec<Lanes> {
        let packed_columns = PackedColumns::new(&factors.columns, self.ridge);
        let mut solver = RowSolver::new(&packed_columns);
        let tiles = self.tiles.iter().zip(factors.scores.chunks(self.rank));
        tiles.map(|(tile, scores)| solver.objective(loss, &tile, scores)).collect()
    }

    /// Returns the whole objective of the `scored` rows under `columns`.
    pub(crate) fn total_objective(&self, scored: &ScoredRows, columns: &ColumnParameters) -> f64 {
        self.tiles.sum_over_rows(scored.objectives.iter().copied()) + self.column_penalty(columns)
    }

    /// Returns the ridge term (ridge/2)(‖U‖² + ‖V‖²) of the `scored` rows and the `columns`.
    pub(crate) fn total_penalty(&self, scored: &ScoredRows, columns: &ColumnParameters) -> f64 {
        let squares = scored.scores.chunks(self.rank).map(|scores| lane_dot(scores, scores));
        0.5 * self.ridge * self.tiles.sum_over_rows(squares) + self.column_penalty(columns)
    }
}

/// Returns, for each row, the smallest Cholesky pivot of Σ vⱼvⱼᵀ over its observed columns j. The
/// `solver`'s loadings must be orthonormal, so this is 1 for a complete row and 0 if the row's cells do
/// not determine its scores.
#[pulp::with_simd(row_coverage = simd::arch())]
#[inline(always)]
fn row_coverage_with<S: Simd>(_: S, solver: &mut RowSolver<'_>, tile: &Tile<'_>) -> Lanes {
    for (observed, w) in solver.cells.curvatures.iter_mut().zip(tile.weights) {
        *observed = Lanes::from_fn(|l| if w[l] > 0.0 { 1.0 } else { 0.0 });
    }
    solver.factor_equations(Lanes::ZERO);
    solver.smallest_pivots()
}

/// Updates the `scores` of the rows in one `part` of the table, and returns those rows' terms of the
/// objective, of the columns' gradient and of the `kind` of curvature.
#[pulp::with_simd(accumulate = simd::arch())]
#[inline(always)]
#[allow(clippy::too_many_arguments, reason = "one is the instruction set")]
fn accumulate_with<S: Simd>(
    _: S,
    problem: &Problem<'_>,
    packed_columns: &PackedColumns,
    loss: &dyn Loss,
    part: &Part,
    scores: &mut [Lanes],
    accuracy: RowAccuracy,
    kind: Curvature,
) -> PassTotals {
    let d = problem.tiles.columns;
    let k = problem.rank;
    let width = problem.width();
    let pairs = if kind == Curvature::None { 0 } else { packed_index(width, 0) };
    let mut objective = Lanes::ZERO;
    let mut gradient = ColumnSums::new(d, width);
    let mut curvature = ColumnSums::new(d, pairs);
    let mut tallies = Vec::new();
    // The regressors of a column are the scores and a 1, here times the rows' counts.
    let mut regressors = vec![Lanes::ZERO; width];
    let mut products = vec![Lanes::ZERO; pairs];
    let mut solver = RowSolver::new(packed_columns);
    for (tile, scores) in part.tiles().zip(scores.chunks_mut(k)) {
        let counts = tile.rows.counts;
        objective += solver.solve(loss, &tile, scores, accuracy) * counts;
        tallies.resize(solver.cells.tallies.len(), Lanes::ZERO);
        for (sum, &tally) in tallies.iter_mut().zip(&solver.cells.tallies) {
            *sum += tally * counts;
        }
        for (a, regressor) in regressors.iter_mut().enumerate() {
            *regressor = if a < k { scores[a] * counts } else { counts };
        }
        gradient.add_product(&solver.cells.slopes, &regressors);
        solver.work += Work::flops(2 * (width + pairs));
        if kind == Curvature::None {
            continue;
        }
        if kind == Curvature::Profiled {
            solver.discount_leverage(&tile, loss.background_curvature());
        }
        for (a, &regressor) in regressors.iter().enumerate() {
            for b in 0..=a {
                products[packed_index(a, b)] =
                    if b < k { regressor * scores[b] } else { regressor };
            }
        }
        curvature.add_product(&solver.cells.curvatures, &products);
    }
    problem.context.count(solver.work, LANES * d);
    let tallies = tallies.iter().map(Lanes::sum).collect();
    PassTotals { objective: objective.sum(), gradient, curvature, tallies }
}
