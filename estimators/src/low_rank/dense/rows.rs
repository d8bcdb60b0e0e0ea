//! The scores of a tile's rows with the columns held fixed, by a damped Newton iteration in each lane.
//!
//! A tile is a block of sixteen rows, one in each SIMD lane. A row's objective is Σⱼ wⱼ loss(yⱼ,
//! xⱼ) + (ridge/2)‖u‖², where xⱼ = offset + bⱼ + vⱼ·u for the scores u, the loadings vⱼ and the
//! intercepts bⱼ.

use pulp::Simd;

use super::loss::{CellBuffers, SquaredError, TileLoss};
use super::tiles::Tile;
use crate::core::Work;
use crate::likelihood::Family;
use crate::low_rank::shared::ColumnParameters;
use crate::low_rank::shared::line_search::{ARMIJO_FRACTION, backtrack_factor};
use crate::numerics::lane_products::PackedMatrix;
use crate::numerics::lanes::{self, LANES, Lanes, lane_dot, lower_triangle, packed_index};
use crate::simd;

/// How closely a pass solves the rows.
#[derive(Clone, Copy)]
pub(crate) enum RowAccuracy {
    /// Take one full step, which is exact for the squared error and is an EM step for a mixture.
    OneStep,
    /// Take Newton steps with a line search, until a row can gain no more than this fraction of its objective.
    Tolerance(f64),
}

/// This is several times what a row with infinite scores needs, whose loss falls by a factor e in each step.
const MAX_EVALUATIONS: usize = 200;

/// Relative changes below this are rounding.
const ROUNDING: f64 = 1e-14;

/// Damping keeps a step from zero scores from moving any natural parameter further than this.
const TRUST_RADIUS: f64 = 8.0;

/// Beyond this a natural parameter's curvature is lost to rounding, and Newton's method returns only slowly.
const STALE_NATURAL_PARAMETER: f64 = 30.0;

/// A converged row has infinite scores if its next step would still move a natural parameter this far.
const DIVERGENCE_STEP: f64 = 0.1;

/// The tolerance for new rows. Newton's method converges quadratically, so it costs one step more than a loose one.
const SCORING_TOLERANCE: f64 = 1e-11;

/// A loss that can also solve rows never seen before.
pub(crate) trait Loss: TileLoss {
    /// Finds the rows' best scores from zero, and returns their objective.
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes;
}

/// Writes to `scores` the minimiser of a convex loss for each new row, by Newton's method in
/// `solver`, which needs no special start there.
fn score_by_newton(
    loss: &dyn TileLoss,
    solver: &mut RowSolver<'_>,
    tile: &Tile<'_>,
    scores: &mut [Lanes],
) -> Lanes {
    let objective = solver.solve(loss, tile, scores, RowAccuracy::Tolerance(SCORING_TOLERANCE));
    solver.take_final_step(scores);
    objective
}

impl Loss for Family {
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        score_by_newton(self, solver, tile, scores)
    }
}

impl Loss for SquaredError {
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        score_by_newton(self, solver, tile, scores)
    }
}

/// The columns' parameters, laid out for the products that solving the rows takes.
pub(crate) struct PackedColumns {
    rank: usize,
    ridge: f64,
    /// The loadings, one column's after another.
    by_rows: Vec<f64>,
    /// The intercepts bᵀ stacked on Vᵀ, which takes scores to fitted values.
    to_fitted: PackedMatrix,
    loadings: PackedMatrix,
    /// Row j holds vⱼvⱼᵀ, so that one product gives every row's normal equations.
    outer_products: PackedMatrix,
    /// The largest ‖vⱼ‖, which bounds how far a change of scores moves a fitted value.
    largest_norm: f64,
}

impl PackedColumns {
    /// Packs `columns` for rows whose scores are penalised by this `ridge`.
    pub(crate) fn new(columns: &ColumnParameters, ridge: f64) -> Self {
        let v = &columns.loadings;
        let (d, rank) = v.shape();
        let pairs: Vec<(usize, usize)> = lower_triangle(rank).collect();
        let by_rows: Vec<f64> = (0..d * rank).map(|at| v[(at / rank, at % rank)]).collect();
        let squares = by_rows.chunks(rank).map(|v| v.iter().map(|v| v * v).sum::<f64>());
        Self {
            rank,
            ridge,
            to_fitted: PackedMatrix::new(rank + 1, d, |a, j| match a {
                0 => columns.intercepts[j],
                _ => v[(j, a - 1)],
            }),
            loadings: PackedMatrix::new(d, rank, |j, a| v[(j, a)]),
            outer_products: PackedMatrix::new(d, pairs.len(), |j, c| {
                v[(j, pairs[c].0)] * v[(j, pairs[c].1)]
            }),
            largest_norm: squares.fold(f64::MIN_POSITIVE, f64::max).sqrt(),
            by_rows,
        }
    }
}

/// The work space for solving tiles. After a solve, `cells` describes the scores that it returned.
pub(crate) struct RowSolver<'a> {
    columns: &'a PackedColumns,
    pub cells: CellBuffers,
    /// The Cholesky factors of the rows' normal equations.
    factor: Vec<Lanes>,
    /// Newton's step at the last point evaluated, to be subtracted.
    newton_step: Vec<Lanes>,
    /// Newton's step at the last point accepted, along which the line search moves.
    direction: Vec<Lanes>,
    /// The scores that are being evaluated.
    trial: Vec<Lanes>,
    /// The arithmetic done so far, counted for one cell of each tile.
    pub work: Work,
}

impl<'a> RowSolver<'a> {
    pub(crate) fn new(columns: &'a PackedColumns) -> Self {
        let zeros = |length: usize| vec![Lanes::ZERO; length];
        let d = columns.by_rows.len() / columns.rank;
        let k = columns.rank;
        let cells = CellBuffers {
            fitted: zeros(d),
            slopes: zeros(d),
            curvatures: zeros(d),
            previous: zeros(d),
            is_first_evaluation: true,
            tallies: Vec::new(),
            scratch: Vec::new(),
        };
        let factor = zeros(packed_index(k, 0));
        let newton_step = zeros(k);
        let direction = zeros(k);
        let trial = zeros(k);
        Self { columns, cells, factor, newton_step, direction, trial, work: Work::NONE }
    }

    /// Improves `scores` and returns each row's objective there, its part of the ridge term included.
    pub(crate) fn solve(
        &mut self,
        loss: &dyn TileLoss,
        tile: &Tile<'_>,
        scores: &mut [Lanes],
        accuracy: RowAccuracy,
    ) -> Lanes {
        self.cells.is_first_evaluation = true;
        match accuracy {
            RowAccuracy::OneStep => {
                self.take_full_steps(loss, tile, scores, 1);
                self.objective(loss, tile, scores)
            }
            RowAccuracy::Tolerance(tolerance) => converge(self, loss, tile, scores, tolerance),
        }
    }

    /// Takes `count` undamped Newton steps without a line search. The loss's curvatures must give a
    /// quadratic upper bound, as those of the squared error and of EM do, so that each step lowers the
    /// objective.
    pub(crate) fn take_full_steps(
        &mut self,
        loss: &dyn TileLoss,
        tile: &Tile<'_>,
        scores: &mut [Lanes],
        count: usize,
    ) {
        take_steps(self, loss, tile, scores, count);
    }

    /// Returns each row's objective at `scores`.
    pub(crate) fn objective(
        &mut self,
        loss: &dyn TileLoss,
        tile: &Tile<'_>,
        scores: &[Lanes],
    ) -> Lanes {
        self.trial.copy_from_slice(scores);
        self.evaluate_trial(loss, tile)
    }

    /// Takes the Newton step that is left after convergence, which doubles the correct digits, in the rows
    /// with finite scores.
    pub(crate) fn take_final_step(&self, scores: &mut [Lanes]) {
        let is_diverging = self.diverging_rows();
        for (score, step) in scores.iter_mut().zip(&self.newton_step) {
            *score =
                Lanes::from_fn(|l| if is_diverging[l] { score[l] } else { score[l] - step[l] });
        }
    }

    /// Says, after convergence, which rows are taken to have infinite scores. By this project's own
    /// heuristic, these are the rows whose normal equations are singular, or whose remaining Newton step
    /// s has ‖s‖ max‖vⱼ‖ above [`DIVERGENCE_STEP`].
    pub(crate) fn diverging_rows(&self) -> [bool; LANES] {
        let squares = lane_dot(&self.newton_step, &self.newton_step);
        let least = self.smallest_pivots();
        std::array::from_fn(|l| {
            squares[l].sqrt() * self.columns.largest_norm > DIVERGENCE_STEP || least[l] == 0.0
        })
    }

    /// Returns the smallest Cholesky pivot of each row's normal equations, or 0 if they are singular.
    pub(crate) fn smallest_pivots(&self) -> Lanes {
        (0..self.columns.rank).fold(Lanes::splat(f64::INFINITY), |least, a| {
            let inverse = self.factor[packed_index(a, a)];
            Lanes::from_fn(|l| {
                least[l].min(if inverse[l] > 0.0 { inverse[l].powi(-2) } else { 0.0 })
            })
        })
    }

    /// Computes each row's Cholesky factor of H = Σⱼ cⱼvⱼvⱼᵀ + (ridge + `damping`)I, where cⱼ is in
    /// `cells.curvatures`.
    #[inline(always)]
    pub(crate) fn factor_equations(&mut self, damping: Lanes) {
        let columns = self.columns;
        columns.outer_products.multiply(&self.cells.curvatures, &mut self.factor);
        for a in 0..columns.rank {
            self.factor[packed_index(a, a)] += damping + columns.ridge;
        }
        lanes::cholesky_in_place(&mut self.factor, columns.rank);
    }

    /// Replaces each cell's curvature c by c(1 − h) + w × `background`. Here w is the cell's weight, and
    /// h = c vᵀH⁻¹v is its leverage in the row's normal equations H, which must have been factored.
    ///
    /// c(1 − h) is the cell's curvature in the profiled objective, in which the scores are minimised
    /// out.
    #[inline(always)]
    pub(crate) fn discount_leverage(&mut self, tile: &Tile<'_>, background: f64) {
        /// Keeps a column that the scores absorb wholly from having no scale at all.
        const MIN_FRACTION: f64 = 1e-10;
        self.work += Work::flops(self.columns.rank * (self.columns.rank + 2) + 5);
        let columns = self.columns.by_rows.chunks_exact(self.columns.rank).zip(tile.weights);
        for (curvature, (loadings, &weights)) in self.cells.curvatures.iter_mut().zip(columns) {
            for (entry, &loading) in self.trial.iter_mut().zip(loadings) {
                *entry = Lanes::splat(loading);
            }
            lanes::forward_substitute(&self.factor, &mut self.trial);
            let leverage = *curvature * lane_dot(&self.trial, &self.trial);
            let fraction = Lanes::from_fn(|l| (1.0 - leverage[l]).max(MIN_FRACTION));
            *curvature = *curvature * fraction + weights * background;
        }
    }

    /// Returns each row's objective at the trial scores, and leaves the derivatives in `cells`.
    #[inline(always)]
    fn evaluate_trial(&mut self, loss: &dyn TileLoss, tile: &Tile<'_>) -> Lanes {
        let columns = self.columns;
        let cells = &mut self.cells;
        std::mem::swap(&mut cells.fitted, &mut cells.previous);
        columns.to_fitted.multiply_affine(&tile.rows.offsets, &self.trial, &mut cells.fitted);
        self.work += Work::flops(2 * columns.rank) + loss.work(tile);
        let losses = loss.evaluate(tile, cells);
        cells.is_first_evaluation = false;
        losses + lane_dot(&self.trial, &self.trial) * (0.5 * columns.ridge)
    }

    /// Sets `newton_step` to H⁻¹g, for each row's gradient g and normal equations H at the trial scores
    /// u that were just evaluated. Returns the squared Newton decrement gᵀH⁻¹g, which is twice the
    /// predicted decrease.
    ///
    /// If `damped`, it adds ‖g‖/√(‖u‖² + ρ²) to the diagonal of H (Levenberg-Marquardt), with
    /// ρ = [`TRUST_RADIUS`] / max‖vⱼ‖. That bounds the step by √(‖u‖² + ρ²). The damping vanishes with
    /// the gradient, so convergence stays quadratic.
    #[inline(always)]
    fn compute_newton_step(&mut self, damped: bool) -> Lanes {
        self.columns.loadings.multiply(&self.cells.slopes, &mut self.newton_step);
        for (slope, &score) in self.newton_step.iter_mut().zip(&self.trial) {
            *slope += score * self.columns.ridge;
        }
        let mut damping = Lanes::ZERO;
        if damped {
            let squared_gradient = lane_dot(&self.newton_step, &self.newton_step);
            let squared_scores = lane_dot(&self.trial, &self.trial);
            let squared_radius = (TRUST_RADIUS / self.columns.largest_norm).powi(2);
            damping = Lanes::from_fn(|l| {
                (squared_gradient[l] / (squared_scores[l] + squared_radius)).sqrt()
            });
        }
        self.factor_equations(damping);
        self.work += Work::flops(self.columns.rank * (self.columns.rank + 3));
        lanes::forward_substitute(&self.factor, &mut self.newton_step);
        let decrement = lane_dot(&self.newton_step, &self.newton_step);
        lanes::back_substitute(&self.factor, &mut self.newton_step);
        decrement
    }

    /// Resets the trial scores to zero in the rows where zero has the lower objective. This is tested
    /// only if some row of the tile has ‖u‖ max‖vⱼ‖ of at least [`STALE_NATURAL_PARAMETER`], as scores
    /// left from earlier loadings may.
    #[inline(always)]
    fn reset_stale_scores(&mut self, loss: &dyn TileLoss, tile: &Tile<'_>) {
        let squared_limit = (STALE_NATURAL_PARAMETER / self.columns.largest_norm).powi(2);
        if lane_dot(&self.trial, &self.trial).0.iter().all(|&square| square < squared_limit) {
            return;
        }
        let old = self.evaluate_trial(loss, tile);
        self.direction.copy_from_slice(&self.trial);
        self.trial.fill(Lanes::ZERO);
        let at_zero = self.evaluate_trial(loss, tile);
        for (trial, score) in self.trial.iter_mut().zip(&self.direction) {
            *trial = select(|l| old[l] <= at_zero[l], *score, Lanes::ZERO);
        }
    }
}

/// Takes each lane from `a` where `first` holds, and from `b` elsewhere.
#[inline(always)]
fn select(first: impl Fn(usize) -> bool, a: Lanes, b: Lanes) -> Lanes {
    Lanes::from_fn(|l| if first(l) { a[l] } else { b[l] })
}

/// Updates `scores` by `count` undamped Newton steps without a line search.
#[pulp::with_simd(take_steps = simd::arch())]
#[inline(always)]
fn take_steps_with<S: Simd>(
    _: S,
    solver: &mut RowSolver<'_>,
    loss: &dyn TileLoss,
    tile: &Tile<'_>,
    scores: &mut [Lanes],
    count: usize,
) {
    solver.trial.copy_from_slice(scores);
    for _ in 0..count {
        solver.evaluate_trial(loss, tile);
        solver.compute_newton_step(false);
        for (trial, &step) in solver.trial.iter_mut().zip(&solver.newton_step) {
            *trial = *trial - step;
        }
    }
    scores.copy_from_slice(&solver.trial);
}

/// Runs Newton's method with a backtracking line search in every lane, and returns the rows' objectives.
///
/// Each lane backtracks and stops by itself, so a row's scores never depend on its neighbours. The conditions
/// use `&` and `|`, which vectorise where `&&` and `||` would branch.
#[pulp::with_simd(converge = simd::arch())]
#[inline(always)]
fn converge_with<S: Simd>(
    _: S,
    solver: &mut RowSolver<'_>,
    loss: &dyn TileLoss,
    tile: &Tile<'_>,
    scores: &mut [Lanes],
    tolerance: f64,
) -> Lanes {
    let radius = TRUST_RADIUS / solver.columns.largest_norm;
    let saturates = loss.saturates();
    let loss_floor = tile.rows.mean_weights * loss.loss_floor();
    let tolerance = tolerance.max(ROUNDING);
    solver.trial.copy_from_slice(scores);
    if saturates {
        solver.reset_stale_scores(loss, tile);
    }
    let mut objective = Lanes::ZERO;
    let mut decrement = Lanes::ZERO;
    // A step length of 0 marks a row that is done, or has yet to begin.
    let mut length = Lanes::ZERO;
    for evaluation in 0..=MAX_EVALUATIONS {
        let trial_objective = solver.evaluate_trial(loss, tile);
        let trial_decrement = solver.compute_newton_step(saturates);

        // Accept the trial where it meets the Armijo condition.
        let predicted = length * decrement;
        let rejected = Lanes::from_fn(|l| {
            let bound =
                objective[l] - ARMIJO_FRACTION * predicted[l] + ROUNDING * objective[l].abs();
            if (length[l] == 0.0) | (trial_objective[l] <= bound) { 0.0 } else { 1.0 }
        });
        let is_accepted = |l: usize| rejected[l] == 0.0;
        for (a, score) in scores.iter_mut().enumerate() {
            *score = select(is_accepted, solver.trial[a], *score);
            solver.direction[a] = select(is_accepted, solver.newton_step[a], solver.direction[a]);
        }
        // Elsewhere, backtrack.
        let shortened = Lanes::from_fn(|l| {
            length[l] * backtrack_factor(predicted[l], trial_objective[l] - objective[l])
        });
        objective = select(is_accepted, trial_objective, objective);
        decrement = select(is_accepted, trial_decrement, decrement);

        // A row goes on while its next step would both gain something and change its scores.
        let squared_scores = lane_dot(scores, scores);
        let squared_step = lane_dot(&solver.direction, &solver.direction);
        let is_first = evaluation == 0;
        let has_budget = evaluation + 1 < MAX_EVALUATIONS;
        length = Lanes::from_fn(|l| {
            let next = if is_accepted(l) { 1.0 } else { shortened[l] };
            let gains = decrement[l] > tolerance * (objective[l].abs() + loss_floor[l]);
            let moves = next * next * squared_step[l]
                > (0.1 * ROUNDING).powi(2) * (squared_scores[l] + radius * radius);
            if (is_first | (length[l] > 0.0)) & has_budget & gains & moves { next } else { 0.0 }
        });
        if length == Lanes::ZERO && rejected == Lanes::ZERO {
            break;
        }
        for (a, &score) in scores.iter().enumerate() {
            let moved = score - solver.direction[a] * length;
            solver.trial[a] = select(|l| length[l] > 0.0, moved, score);
        }
    }
    objective
}
