//! Low-rank approximation in the L1 norm: joint maximum likelihood under Laplace noise.
//!
//! Objective: Σ Wᵢⱼ |Yᵢⱼ − Xᵢⱼ|. It resists outlying cells, but it is not consistent even when the
//! noise is Laplace: the L1 distance to a subspace depends on how the subspace lies to the axes.
//!
//! Alternating L1 regressions stall at corners that are not minima. So |r| is smoothed to
//! √(r² + ε²) − ε, the profile over U is descended, and ε is cut until the subspace stops responding.

use pulp::Simd;

use super::design_checks::tiles_to_fit;
use super::fit::{Family, LowRankFit};
use super::model::Solution;
use super::scaling::Scaling;
use super::solver::{
    Best, Candidate, Cells, Curvature, Effort, Ending, Gaussian, Goal, LANES, Lanes, Layout, Loss,
    Problem, RowSolver, Starts, State, Tile, descend,
};
use crate::interface::estimator::{Method, estimator};
use crate::interface::settings::rules::{at_least_one, count, non_negative, positive};
use crate::numerics::simd;
use crate::{Accepts, Context, Data, Result, Stop, settings};

settings! {
    /// Low-rank approximation with the least absolute error.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Laplace, faer::Mat};
    /// let mut y = Mat::from_fn(12, 6, |i, j| (i + 1) as f64 * (j + 5) as f64);
    /// y[(0, 0)] += 30.0;
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Laplace::default().intercept(false).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data)?[(0, 0)] - 5.0).abs() < 1e-4);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Laplace {
        /// Fit an intercept for each column.
        intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²) to the objective.
        ridge: f64 = 0.0 => non_negative,
        /// Starting points: the first from a singular value decomposition of the clipped data, the rest random.
        starts: usize = 4 => count,
        /// Converged when a sharper loss lets the columns gain less than this share of the objective.
        tolerance: f64 = 1e-7 => positive,
        /// The most iterations of each start, over all degrees of smoothing.
        max_iterations: usize = 2000 => at_least_one,
    }
}

estimator!(Laplace => LowRankFit);

/// The objective has many shallow corners, so starts this close, relatively, are in the same valley.
const SAME_VALLEY: f64 = 1e-4;

impl Method for Laplace {
    type Fit = LowRankFit;

    const NAME: &'static str = "laplace";
    const SUMMARY: &'static str = "least absolute error, which resists outlying cells";
    const ASSUMES: &'static str = "Additive Laplace noise. Not consistent even then: with few columns or a weak signal the subspace leans towards the coordinate axes.";

    fn takes(&self) -> Accepts {
        Accepts::default().with_missing().with_weights()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, ridge, tolerance, .. } = *self;
        let mut tiles = tiles_to_fit(data, Layout::new(rank, ridge), intercept, context)?;
        let (scaling, spreads) = Scaling::by_quantiles(&mut tiles, intercept, 1, context);
        let problem = Problem {
            tiles: &tiles,
            rank,
            intercept,
            ridge: scaling.ridge(ridge, &tiles),
            context,
        };

        let starts = Starts::new(&problem, false, |tile, j| spreads.clip(tile.values[j], j))?;
        let goal = Goal { tolerance, iterations: self.max_iterations };
        let sharpest = &SmoothedAbsolute::SHARPEST;
        let margin = |objective: f64| SAME_VALLEY * (objective + tolerance * tiles.weight);
        let best = Best::of(&problem, self.starts, margin, |index| {
            let mut state = problem.state(starts.get(&problem, index));
            let mut ending = sharpen(&problem, &mut state, goal)?;
            if self.starts > 1 {
                // Starts stop at different degrees of smoothing, and must be compared at none.
                let scored = problem.score(sharpest, &state.columns);
                ending.objective = problem.objective_of(&scored, &state.columns).0;
            }
            Ok(Candidate::new(state.columns, ending))
        })?;

        let solution = Solution { problem, best: &best, scaling: &scaling, ridge, tolerance };
        let (mut model, scored, error) = solution.finish(sharpest)?;
        solution.check_unobserved(&scored, &spreads, &mut model.report);
        spreads.warn_of_gross_cells(data, &scaling, &mut model.report);
        model.report.record("mean_absolute_error", error / (tiles.weight * tiles.weight_unit));
        Ok(LowRankFit::new(Family::Laplace, model))
    }
}

/// Each stage cuts the smoothing by this factor.
const SHARPENING: f64 = 0.1;

/// Smoothing wider than this share of the mean residual still biases the subspace.
const FINE: f64 = 0.02;

/// Descends on ever sharper losses, until one leaves the columns nothing to gain.
fn sharpen(problem: &Problem<'_>, state: &mut State, goal: Goal) -> Result<Ending> {
    let tiles = problem.tiles;
    let squares = problem.pass(&Gaussian, state, Effort::OneStep, Curvature::None).objective;
    // Outliers can make the residuals far larger than the data's robust scale, which is 1.
    let typical = |residual: f64| residual.clamp(SmoothedAbsolute::SHARPEST.width, 1.0);
    let mut residual = typical((squares / tiles.weight).sqrt());
    let (mut width, mut iterations) = (residual, 0);
    loop {
        width *= SHARPENING;
        let loss = SmoothedAbsolute { width, residual };
        let is_fine = width <= FINE * residual;
        // There is no use in solving a smoothed problem far more closely than it resembles the real one.
        let tolerance = goal.tolerance.max(1e-4 * (width / residual).powi(2));
        let effort = Effort::Within(1e-2 * tolerance * width / residual);

        let stage = Goal { tolerance, iterations: goal.iterations - iterations };
        let ending = descend(problem, &loss, effort, state, stage)?;
        iterations += ending.iterations;
        let change = ending.gain / problem.magnitude(&loss, ending.objective);
        let is_settled =
            (is_fine && change <= goal.tolerance) || width <= SmoothedAbsolute::SHARPEST.width;
        if is_settled || ending.stop == Stop::IterationLimit {
            let change = change.max(ending.change);
            return Ok(Ending { iterations, change, ..ending });
        }
        residual = typical(ending.objective / tiles.weight).max(width);
    }
}

/// √(r² + width²) − width, in the solver's units.
pub(super) struct SmoothedAbsolute {
    pub width: f64,
    /// The size of a typical residual.
    pub residual: f64,
}

impl SmoothedAbsolute {
    /// As good as the absolute value.
    pub(super) const SHARPEST: Self = Self { width: 1e-12, residual: 1.0 };
}

/// The widths through which a new row is solved. Once its corner is found, they can fall faster.
const SCORING_WIDTHS: [f64; 7] = [1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 1e-9, 1e-12];

impl Loss for SmoothedAbsolute {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        if cells.fresh {
            cells.slopes.fill(Lanes::ZERO);
            cells.curvatures.fill(Lanes::ZERO);
            cells.previous.fill(Lanes::ZERO);
        }
        evaluate(self.width, tile, cells)
    }

    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.advance(&Gaussian, tile, scores, 1);
        let mut objective = Lanes::ZERO;
        for width in SCORING_WIDTHS {
            let effort = Effort::Within(1e-3 * width);
            objective = solver.solve(&Self { width, ..*self }, tile, scores, effort);
        }
        objective
    }

    fn grain(&self) -> f64 {
        self.width.max(1e-7)
    }

    /// Cells that a long step carries across their corner give about the density of residuals at zero.
    fn background_curvature(&self) -> f64 {
        0.05 / self.residual
    }
}

/// Keeps a little curvature in cells far from their corner, so that the rows' equations stay regular.
const LARGEST_SLOPE: f64 = 1.0 - 1e-3;

/// The curvature is that of the primal-dual Newton method.
///
/// The true one, ε²/s³ with s = √(r² + ε²), all but vanishes off the corner, and Newton's steps fly
/// off. It equals (1 − z r/s)/s at the slope z = r/s, and here z is instead the slope that the last
/// step aimed at. That starts as reweighted least squares, at z = 0, and ends as Newton's method.
#[pulp::with_simd(evaluate = simd::arch())]
#[inline(always)]
fn evaluate_with<S: Simd>(_: S, width: f64, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
    let mut total = Lanes::ZERO;
    let inputs = tile.values.iter().zip(tile.weights).zip(cells.fitted.iter().zip(&cells.previous));
    let outputs = cells.slopes.iter_mut().zip(&mut cells.curvatures);
    for (((&y, &w), (&x, &previous)), (slopes, curvatures)) in inputs.zip(outputs) {
        let (mut slope, mut curvature) = (*slopes, *curvatures);
        for l in 0..LANES {
            let (aim, limit) =
                (slope[l] + curvature[l] * (x[l] - previous[l]), LARGEST_SLOPE * w[l]);
            let aim = if aim > limit { limit } else { aim };
            let aim = if aim > -limit { aim } else { -limit };
            let residual = x[l] - y[l];
            let smoothed = (residual * residual + width * width).sqrt();
            let inverse = 1.0 / smoothed;
            total[l] += w[l] * (smoothed - width);
            slope[l] = w[l] * residual * inverse;
            curvature[l] = (w[l] - aim * residual * inverse) * inverse;
        }
        (*slopes, *curvatures) = (slope, curvature);
    }
    total
}
