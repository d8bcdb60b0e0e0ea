//! The two classical solvers of weighted low-rank approximation: alternating least squares, and EM.

use faer::Mat;

use super::dense::{Curvature, Effort, Preconditioner, Problem, SquaredError, State, descend};
use super::shared::{ColumnParameters, StoppingRule, Termination};
use crate::core::{Result, Stop};
use crate::numerics::centred::project;
use crate::numerics::lanes::LANES;
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

/// Improves the columns, and returns the objective that it started from or reached.
type Step<'a> = dyn FnMut(&Problem<'_>, &mut State) -> Result<f64> + 'a;

/// The criterion costs a pass, so a crawling solver is held to it only this often.
const CHECK_EVERY: usize = 8;

/// Repeats `step` until the descent's criterion holds: slow progress alone is not convergence.
pub(super) fn iterate(
    problem: &Problem<'_>,
    state: &mut State,
    stopping: StoppingRule,
    step: &mut Step<'_>,
) -> Result<Termination> {
    let (mut before, mut next_check) = (f64::INFINITY, 0);
    for iterations in 1.. {
        problem.context.checkpoint(iterations, stopping.max_iterations)?;
        let objective = step(problem, state)?;
        let is_slow =
            before - objective <= stopping.tolerance * problem.magnitude(&SquaredError, objective);
        let is_last = iterations >= stopping.max_iterations;
        if is_last || (is_slow && iterations >= next_check) {
            let check = StoppingRule { max_iterations: 0, ..stopping };
            let termination = descend(problem, &SquaredError, Effort::OneStep, state, check)?;
            if is_last || termination.stop == Stop::Converged {
                return Ok(Termination { iterations, ..termination });
            }
            next_check = iterations + CHECK_EVERY;
        }
        before = objective;
    }
    unreachable!("the loop ends at the iteration limit")
}

/// Solves for U given V, then for V and b given U.
pub(super) fn alternate(problem: &Problem<'_>, state: &mut State) -> Result<f64> {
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
pub(super) struct Filling {
    /// X, for the rows that take part.
    fitted: Mat<f64>,
    /// The tiled row of each row of `fitted`.
    positions: Vec<usize>,
}

impl Filling {
    /// Starts from the same X as the other solvers: the best one for the starting columns.
    pub(super) fn new(problem: &Problem<'_>, state: &mut State) -> Self {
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

    fn set(&mut self, scores: &Mat<f64>, columns: &ColumnParameters) {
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

    pub(super) fn step(&mut self, problem: &Problem<'_>, state: &mut State) -> Result<f64> {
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
        state.columns = ColumnParameters { loadings, intercepts };
        self.set(&scores, &state.columns);
        Ok(objective)
    }
}
