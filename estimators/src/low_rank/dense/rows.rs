//! The scores of a tile's rows with the columns held fixed: a Newton iteration in each lane.

use pulp::Simd;

use super::loss::{Cells, SquaredError, TileLoss};
use super::tiles::Tile;
use crate::core::Work;
use crate::likelihood::Family;
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lane_products::PackedMatrix;
use crate::numerics::lanes::{self, LANES, Lanes, lane_dot, lower_triangle, packed_index};
use crate::simd;

/// How hard to work on the rows.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// One full step: exact for the squared error, and an EM step for a mixture.
    OneStep,
    /// Steps with a line search, until a row can gain no more than this share of its objective.
    Within(f64),
}

/// Enough for a score that runs away, which gains a factor e a step, several times over.
const MOST_EVALUATIONS: usize = 200;

/// Relative changes below this are rounding.
const ROUNDING: f64 = 1e-14;

/// How far a first step may move a natural parameter.
const REACH: f64 = 8.0;

/// Beyond this a natural parameter's curvature is lost to rounding, and Newton's method crawls back.
const SATURATED: f64 = 30.0;

/// A converged row whose next step would still move a natural parameter this far is running away.
const RUNNING: f64 = 0.1;

/// Newton's method converges quadratically, so this costs a step more than a loose tolerance.
const SCORING_TOLERANCE: f64 = 1e-11;

/// A loss that can also solve rows never seen before.
pub(crate) trait Loss: TileLoss {
    /// Finds the rows' best scores from zero, and returns their objective.
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes;
}

fn by_newton(
    loss: &dyn TileLoss,
    solver: &mut RowSolver<'_>,
    tile: &Tile<'_>,
    scores: &mut [Lanes],
) -> Lanes {
    let objective = solver.solve(loss, tile, scores, Effort::Within(SCORING_TOLERANCE));
    solver.take_last_step(scores);
    objective
}

impl Loss for Family {
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        by_newton(self, solver, tile, scores)
    }
}

impl Loss for SquaredError {
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        by_newton(self, solver, tile, scores)
    }
}

/// The columns, packed for the rows' products.
pub(crate) struct PackedColumns {
    rank: usize,
    ridge: f64,
    by_rows: Vec<f64>,
    /// bᵀ above Vᵀ.
    to_fitted: PackedMatrix,
    loadings: PackedMatrix,
    /// Row j holds vⱼvⱼᵀ, so that one product gives every row's normal equations.
    outer_products: PackedMatrix,
    /// The largest ‖vⱼ‖, which bounds how far a change of scores moves a fitted value.
    longest: f64,
}

impl PackedColumns {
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
            longest: squares.fold(f64::MIN_POSITIVE, f64::max).sqrt(),
            by_rows,
        }
    }
}

/// The work space for solving tiles. After a solve, `cells` describes the scores that it returned.
pub(crate) struct RowSolver<'a> {
    design: &'a PackedColumns,
    pub cells: Cells,
    /// The Cholesky factors of the rows' normal equations.
    factor: Vec<Lanes>,
    /// Newton's step at the last point evaluated, to be subtracted.
    newton: Vec<Lanes>,
    direction: Vec<Lanes>,
    trial: Vec<Lanes>,
    /// What has been done, for one cell of each tile.
    pub work: Work,
}

impl<'a> RowSolver<'a> {
    pub(crate) fn new(design: &'a PackedColumns) -> Self {
        let zeros = |length: usize| vec![Lanes::ZERO; length];
        let (d, k) = (design.by_rows.len() / design.rank, design.rank);
        let cells = Cells {
            fitted: zeros(d),
            slopes: zeros(d),
            curvatures: zeros(d),
            previous: zeros(d),
            fresh: true,
            tallies: Vec::new(),
            scratch: Vec::new(),
        };
        let factor = zeros(packed_index(k, 0));
        let (newton, direction, trial) = (zeros(k), zeros(k), zeros(k));
        Self { design, cells, factor, newton, direction, trial, work: Work::NONE }
    }

    /// Improves `scores` and returns each row's objective there, its share of the ridge included.
    pub(crate) fn solve(
        &mut self,
        loss: &dyn TileLoss,
        tile: &Tile<'_>,
        scores: &mut [Lanes],
        effort: Effort,
    ) -> Lanes {
        self.cells.fresh = true;
        match effort {
            Effort::OneStep => {
                self.advance(loss, tile, scores, 1);
                self.objective(loss, tile, scores)
            }
            Effort::Within(tolerance) => converge(self, loss, tile, scores, tolerance),
        }
    }

    /// Takes `count` full steps, for a loss whose curvature makes each of them a descent.
    pub(crate) fn advance(
        &mut self,
        loss: &dyn TileLoss,
        tile: &Tile<'_>,
        scores: &mut [Lanes],
        count: usize,
    ) {
        take_steps(self, loss, tile, scores, count);
    }

    /// Each row's objective at `scores`.
    pub(crate) fn objective(
        &mut self,
        loss: &dyn TileLoss,
        tile: &Tile<'_>,
        scores: &[Lanes],
    ) -> Lanes {
        self.trial.copy_from_slice(scores);
        self.evaluate_trial(loss, tile)
    }

    /// Takes the step that convergence left over, which doubles the digits, where it is small.
    pub(crate) fn take_last_step(&self, scores: &mut [Lanes]) {
        let running = self.running();
        for (score, step) in scores.iter_mut().zip(&self.newton) {
            *score = Lanes::from_fn(|l| if running[l] { score[l] } else { score[l] - step[l] });
        }
    }

    /// After convergence, the rows whose objective keeps falling, ever more slowly, towards infinity.
    pub(crate) fn running(&self) -> [bool; LANES] {
        let (squares, least) = (lane_dot(&self.newton, &self.newton), self.least_pivots());
        std::array::from_fn(|l| {
            squares[l].sqrt() * self.design.longest > RUNNING || least[l] == 0.0
        })
    }

    /// The smallest pivot of each row's normal equations, or 0 if they are singular.
    pub(crate) fn least_pivots(&self) -> Lanes {
        (0..self.design.rank).fold(Lanes::splat(f64::INFINITY), |least, a| {
            let inverse = self.factor[packed_index(a, a)];
            Lanes::from_fn(|l| {
                least[l].min(if inverse[l] > 0.0 { inverse[l].powi(-2) } else { 0.0 })
            })
        })
    }

    /// Factors the normal equations that the cells' curvatures give, plus `damping` on the diagonal.
    #[inline(always)]
    pub(crate) fn factor_equations(&mut self, damping: Lanes) {
        let design = self.design;
        design.outer_products.multiply(&self.cells.curvatures, &mut self.factor);
        for a in 0..design.rank {
            self.factor[packed_index(a, a)] += damping + design.ridge;
        }
        lanes::cholesky_in_place(&mut self.factor, design.rank);
    }

    /// Takes from each cell's curvature the share that its row's scores absorb, its leverage.
    ///
    /// What is left is the curvature that the columns feel when the scores follow them.
    #[inline(always)]
    pub(crate) fn discount_leverage(&mut self, tile: &Tile<'_>, background: f64) {
        /// Keeps a column that the scores absorb wholly from having no scale at all.
        const LEAST_SHARE: f64 = 1e-10;
        self.work += Work::flops(self.design.rank * (self.design.rank + 2) + 5);
        let columns = self.design.by_rows.chunks_exact(self.design.rank).zip(tile.weights);
        for (curvature, (loadings, &weights)) in self.cells.curvatures.iter_mut().zip(columns) {
            for (entry, &loading) in self.trial.iter_mut().zip(loadings) {
                *entry = Lanes::splat(loading);
            }
            lanes::forward_substitute(&self.factor, &mut self.trial);
            let leverage = *curvature * lane_dot(&self.trial, &self.trial);
            let share = Lanes::from_fn(|l| (1.0 - leverage[l]).max(LEAST_SHARE));
            *curvature = *curvature * share + weights * background;
        }
    }

    #[inline(always)]
    fn evaluate_trial(&mut self, loss: &dyn TileLoss, tile: &Tile<'_>) -> Lanes {
        let (design, cells) = (self.design, &mut self.cells);
        std::mem::swap(&mut cells.fitted, &mut cells.previous);
        design.to_fitted.multiply_affine(&tile.margin.offsets, &self.trial, &mut cells.fitted);
        self.work += Work::flops(2 * design.rank) + loss.work(tile);
        let losses = loss.evaluate(tile, cells);
        cells.fresh = false;
        losses + lane_dot(&self.trial, &self.trial) * (0.5 * design.ridge)
    }

    /// Sets `newton` for the trial just evaluated, and returns twice the gain that it predicts.
    ///
    /// A `damped` step is no longer than the scores themselves, plus a little. The damping vanishes
    /// with the gradient, so convergence stays quadratic.
    #[inline(always)]
    fn find_step(&mut self, damped: bool) -> Lanes {
        self.design.loadings.multiply(&self.cells.slopes, &mut self.newton);
        for (slope, &score) in self.newton.iter_mut().zip(&self.trial) {
            *slope += score * self.design.ridge;
        }
        let mut damping = Lanes::ZERO;
        if damped {
            let (slopes, scores) =
                (lane_dot(&self.newton, &self.newton), lane_dot(&self.trial, &self.trial));
            let reach = (REACH / self.design.longest).powi(2);
            damping = Lanes::from_fn(|l| (slopes[l] / (scores[l] + reach)).sqrt());
        }
        self.factor_equations(damping);
        self.work += Work::flops(self.design.rank * (self.design.rank + 3));
        lanes::forward_substitute(&self.factor, &mut self.newton);
        let decrement = lane_dot(&self.newton, &self.newton);
        lanes::back_substitute(&self.factor, &mut self.newton);
        decrement
    }

    /// Sends a row back to zero if its old scores, far out, have become worse than none.
    #[inline(always)]
    fn drop_stale(&mut self, loss: &dyn TileLoss, tile: &Tile<'_>) {
        let far = (SATURATED / self.design.longest).powi(2);
        if lane_dot(&self.trial, &self.trial).0.iter().all(|&square| square < far) {
            return;
        }
        let old = self.evaluate_trial(loss, tile);
        self.direction.copy_from_slice(&self.trial);
        self.trial.fill(Lanes::ZERO);
        let none = self.evaluate_trial(loss, tile);
        for (trial, score) in self.trial.iter_mut().zip(&self.direction) {
            *trial = select(|l| old[l] <= none[l], *score, Lanes::ZERO);
        }
    }
}

#[inline(always)]
fn select(first: impl Fn(usize) -> bool, a: Lanes, b: Lanes) -> Lanes {
    Lanes::from_fn(|l| if first(l) { a[l] } else { b[l] })
}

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
        solver.find_step(false);
        for (trial, &step) in solver.trial.iter_mut().zip(&solver.newton) {
            *trial = *trial - step;
        }
    }
    scores.copy_from_slice(&solver.trial);
}

/// Each lane backtracks and stops by itself, so a row's scores never depend on its neighbours.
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
    let (reach, saturates) = (REACH / solver.design.longest, loss.saturates());
    let grain = tile.margin.mean_weights * loss.grain();
    let tolerance = tolerance.max(ROUNDING);
    solver.trial.copy_from_slice(scores);
    if saturates {
        solver.drop_stale(loss, tile);
    }
    // A length of 0 marks a row that is done, or has yet to begin.
    let (mut objective, mut decrement, mut length) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
    for evaluation in 0..=MOST_EVALUATIONS {
        let reached = solver.evaluate_trial(loss, tile);
        let next_decrement = solver.find_step(saturates);
        let promised = length * decrement;
        let shortfall = Lanes::from_fn(|l| {
            let bar = objective[l] - 1e-4 * promised[l] + ROUNDING * objective[l].abs();
            if (length[l] == 0.0) | (reached[l] <= bar) { 0.0 } else { 1.0 }
        });
        let accepted = |l: usize| shortfall[l] == 0.0;
        for (a, score) in scores.iter_mut().enumerate() {
            *score = select(accepted, solver.trial[a], *score);
            solver.direction[a] = select(accepted, solver.newton[a], solver.direction[a]);
        }
        // The least of the parabola through a rejected trial.
        let shortened = Lanes::from_fn(|l| {
            let share = 0.5 * promised[l] / (reached[l] - objective[l] + promised[l]);
            length[l] * if share > 0.1 { share.min(0.5) } else { 0.1 }
        });
        objective = select(accepted, reached, objective);
        decrement = select(accepted, next_decrement, decrement);

        let (squares, stride) =
            (lane_dot(scores, scores), lane_dot(&solver.direction, &solver.direction));
        let (begins, may_go_on) = (evaluation == 0, evaluation + 1 < MOST_EVALUATIONS);
        length = Lanes::from_fn(|l| {
            let next = if accepted(l) { 1.0 } else { shortened[l] };
            let gains = decrement[l] > tolerance * (objective[l].abs() + grain[l]);
            let moves =
                next * next * stride[l] > (0.1 * ROUNDING).powi(2) * (squares[l] + reach * reach);
            if (begins | (length[l] > 0.0)) & may_go_on & gains & moves { next } else { 0.0 }
        });
        if length == Lanes::ZERO && shortfall == Lanes::ZERO {
            break;
        }
        for (a, &score) in scores.iter().enumerate() {
            let moved = score - solver.direction[a] * length;
            solver.trial[a] = select(|l| length[l] > 0.0, moved, score);
        }
    }
    objective
}
