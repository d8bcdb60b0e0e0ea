//! Weighted low-rank approximation.
//!
//! Model: Y = 1bᵀ + UVᵀ + noise whose variance in each cell is inversely proportional to its weight.
//! Objective: Σ Wᵢⱼ (Yᵢⱼ − Xᵢⱼ)², with weight 0 on a missing cell. With equal weights this is PCA.
//! It is consistent for the span of V when the weights are the inverse variances, up to a factor for
//! each row. Unlike PCA's, its solutions are not nested in the rank, and it has local minima.

use faer::Mat;

use super::design_checks::tiles_to_fit;
use super::factorisation::Optimum;
use super::fit::{CellLaw, LowRankFit};
use super::solver::{
    BestStart, Columns, Curvature, Effort, Ending, Goal, Preconditioner, Problem, Run,
    SAME_MINIMUM, SquaredError, Starts, State, Tiling, descend, solver_memory,
};
use super::units::SolverUnits;
use crate::interface::{
    Accepts, COUNT, Context, Data, Method, Observation, POSITIVE, Result, Size, Stop, choices,
    estimator, settings,
};
use crate::numerics::centred::project;
use crate::numerics::lanes::LANES;
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

choices! {
    /// How [`Wlra`] looks for the minimum. All three stop by the same criterion.
    pub enum WlraSolver {
        /// L-BFGS on the objective with U profiled out.
        Descent,
        /// Exact weighted least squares for U and for V in turn.
        Alternating,
        /// Fill in from the current fit, then take the unweighted approximation. It crawls when weights are widely spread.
        Em,
    }
}

settings! {
    /// Weighted low-rank approximation: least squares with cell weights and missing cells.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Wlra, faer::mat};
    /// let y = mat![[1.0, 2.0], [2.0, 4.0], [3.0, f64::NAN]];
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Wlra::default().intercept(false).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data)?[(2, 1)] - 6.0).abs() < 1e-6);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Wlra {
        /// Fit an intercept for each column.
        intercept as Intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²) to the objective.
        ridge as Ridge: f64 = 0.0 => 0.0..,
        /// `descent` on the profiled objective, `alternating` least squares, or `em`.
        solver: WlraSolver = WlraSolver::Descent,
        /// Starting points: the first from a singular value decomposition, the rest random.
        starts: usize = 8 => COUNT,
        /// Draw the first start at random too, to study the solvers themselves.
        random_start: bool = false,
        /// Converged when a Newton step would gain less than this share of the objective.
        tolerance: f64 = 1e-12 => POSITIVE,
        /// The most iterations of each start.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

estimator!(Wlra => LowRankFit);

impl Method for Wlra {
    type Fit = LowRankFit;

    const NAME: &'static str = "wlra";
    const SUMMARY: &'static str = "least squares with cell weights and missing cells";
    const ASSUMES: &'static str = "Additive noise whose variance is inversely proportional to the weights, and cells missing regardless of their values. The objective has local minima.";

    fn takes(&self) -> Accepts {
        Accepts::default().with_missing().with_weights()
    }

    fn law(&self) -> Option<Observation> {
        Some(Observation::Gaussian(1.0))
    }

    fn extra_memory(&self, size: Size) -> f64 {
        solver_memory(size, self.starts)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, ridge, tolerance, .. } = *self;
        let mut tiles = tiles_to_fit(data, Tiling::new(rank, ridge), intercept, context)?;
        let (units, spreads) = SolverUnits::by_moments(&mut tiles, intercept, context);
        let problem = units.problem(&tiles, (rank, intercept), ridge, context);

        let starts = Starts::new(&problem, false, |tile, j| tile.values[j])?;
        let goal = Goal { tolerance, iterations: self.max_iterations };
        let margin = |objective| SAME_MINIMUM * problem.magnitude(&SquaredError, objective);
        let best = BestStart::of(&problem, self.starts, margin, |index| {
            let index = index + usize::from(self.random_start);
            let mut state = problem.state(starts.get(&problem, index));
            let ending = match self.solver {
                WlraSolver::Descent => {
                    descend(&problem, &SquaredError, Effort::OneStep, &mut state, goal)
                }
                WlraSolver::Alternating => iterate(&problem, &mut state, goal, &mut alternate),
                WlraSolver::Em => {
                    let mut em = Filling::new(&problem, &mut state);
                    iterate(&problem, &mut state, goal, &mut |problem, state| {
                        em.step(problem, state)
                    })
                }
            }?;
            Ok(Run::new(state.columns, ending))
        })?;

        let solution = Optimum { problem, best: &best, units: &units, ridge, tolerance };
        let (mut model, scored, residual) = solution.finish(&SquaredError)?;
        solution.check_unobserved(&scored, &spreads, &mut model.report);
        if spreads.0.iter().any(|&spread| spread > 0.0) {
            let total = tiles.weight * units.objective_unit(&tiles);
            model.report.record("variance_explained", 1.0 - residual / total);
        }
        Ok(LowRankFit::new(CellLaw::Gaussian, model))
    }
}

/// Improves the columns, and returns the objective that it started from or reached.
type Step<'a> = dyn FnMut(&Problem<'_>, &mut State) -> Result<f64> + 'a;

/// The criterion costs a pass, so a crawling solver is held to it only this often.
const CHECK_EVERY: usize = 8;

/// Repeats `step` until the descent's criterion holds: slow progress alone is not convergence.
fn iterate(
    problem: &Problem<'_>,
    state: &mut State,
    goal: Goal,
    step: &mut Step<'_>,
) -> Result<Ending> {
    let (mut before, mut next_check) = (f64::INFINITY, 0);
    for iterations in 1.. {
        problem.context.checkpoint(iterations, goal.iterations)?;
        let objective = step(problem, state)?;
        let is_slow =
            before - objective <= goal.tolerance * problem.magnitude(&SquaredError, objective);
        let is_last = iterations >= goal.iterations;
        if is_last || (is_slow && iterations >= next_check) {
            let check = Goal { iterations: 0, ..goal };
            let ending = descend(problem, &SquaredError, Effort::OneStep, state, check)?;
            if is_last || ending.stop == Stop::Converged {
                return Ok(Ending { iterations, ..ending });
            }
            next_check = iterations + CHECK_EVERY;
        }
        before = objective;
    }
    unreachable!("the loop ends at the iteration limit")
}

/// Solves for U given V, then for V and b given U.
fn alternate(problem: &Problem<'_>, state: &mut State) -> Result<f64> {
    let totals = problem.pass(&SquaredError, state, Effort::OneStep, Curvature::Conditional);
    let preconditioner = Preconditioner::new(problem, &totals);
    state.columns = preconditioner.moved(
        &state.columns,
        &preconditioner.gradient(&state.columns, &totals),
        -1.0,
    );
    problem.rebalance(state)?;
    Ok(totals.objective)
}

/// The EM iteration X ← LRA(W∘Y + (1 − W)∘X), whose weights lie in [0, 1].
struct Filling {
    /// X, for the rows that take part.
    fitted: Mat<f64>,
    /// The tiled row of each row of `fitted`.
    positions: Vec<usize>,
}

impl Filling {
    /// Starts from the same X as the other solvers: the best one for the starting columns.
    fn new(problem: &Problem<'_>, state: &mut State) -> Self {
        problem.pass(&SquaredError, state, Effort::OneStep, Curvature::None);
        let counts = problem.tiles.iter().flat_map(|tile| tile.margin.counts.0);
        let positions: Vec<usize> =
            counts.zip(0..).filter(|row| row.0 > 0.0).map(|row| row.1).collect();
        let (k, columns) = (problem.rank, &state.columns);
        let scores = Mat::from_fn(positions.len(), k, |i, a| {
            state.scores[positions[i] / LANES * k + a][positions[i] % LANES]
        });
        let mut filling =
            Self { fitted: Mat::zeros(positions.len(), problem.tiles.columns), positions };
        filling.set(&scores, columns);
        filling
    }

    fn set(&mut self, scores: &Mat<f64>, columns: &Columns) {
        for (j, &intercept) in columns.intercepts.iter().enumerate() {
            self.fitted.col_as_slice_mut(j).fill(intercept);
        }
        linalg::multiply_add(
            self.fitted.as_mut(),
            1.0,
            scores.as_ref(),
            columns.loadings.transpose(),
        );
    }

    fn step(&mut self, problem: &Problem<'_>, state: &mut State) -> Result<f64> {
        let (n, d) = self.fitted.shape();
        // Under a ridge the loadings are balanced, so the scores' share of it equals theirs.
        let mut objective = 2.0 * problem.column_penalty(&state.columns);
        for (i, &position) in self.positions.iter().enumerate() {
            let (tile, lane) = problem.tiles.locate(position);
            for (j, x) in self.fitted.row_mut(i).iter_mut().enumerate() {
                let (w, residual) = (tile.weights[j][lane], tile.values[j][lane] - *x);
                objective += w * residual * residual;
                *x += w * residual;
            }
        }
        let mean = |j| if problem.intercept { self.fitted.col(j).sum() / n as f64 } else { 0.0 };
        let intercepts: Vec<f64> = (0..d).map(mean).collect();
        let Spectrum { squares, vectors, .. } =
            Spectrum::of(self.fitted.as_ref(), &intercepts, problem.rank, problem.context)?;
        let mut scores = project(self.fitted.as_ref(), &intercepts, vectors.as_ref());
        let mut loadings = vectors;
        if problem.ridge > 0.0 {
            // The ridge takes ridge/2 from each singular value.
            let values: Vec<f64> = squares.iter().map(|square| square.max(0.0).sqrt()).collect();
            let roots: Vec<f64> =
                values.iter().map(|s| (s - 0.5 * problem.ridge).max(0.0).sqrt()).collect();
            let shares: Vec<f64> = roots
                .iter()
                .zip(&values)
                .map(|(&root, s)| if root > 0.0 { root / s } else { 0.0 })
                .collect();
            scores = linalg::scale_columns(scores.as_ref(), &shares);
            loadings = linalg::scale_columns(loadings.as_ref(), &roots);
        }
        state.columns = Columns { loadings, intercepts };
        self.set(&scores, &state.columns);
        Ok(objective)
    }
}
