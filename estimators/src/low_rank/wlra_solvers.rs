//! The two classical solvers of weighted low-rank approximation: alternating least squares, and EM.
//!
//! Both minimise Σ Wᵢⱼ(Yᵢⱼ − Xᵢⱼ)² + (ridge/2)(‖U‖² + ‖V‖²) over X = 1bᵀ + UVᵀ. U holds the scores, and
//! "the columns" are the loadings V and the intercepts b.
//!
//! Alternating least squares is slow in narrow valleys of the objective. EM is slow when the
//! weights differ widely.

use faer::Mat;

use super::dense::{
    Curvature, Factors, Preconditioner, Problem, RowAccuracy, SquaredError, descend, gather_scores,
};
use super::shared::{ColumnParameters, StoppingRule, Termination};
use crate::core::{Result, Stop};
use crate::numerics::centred::project;
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

/// The convergence criterion costs a pass, so a slow solver is tested at most once in this many iterations.
const CHECK_INTERVAL: usize = 8;

/// Repeats `step` until convergence or the iteration limit. `step` improves the factors, and returns the
/// objective that it started from.
///
/// The fit has converged when a block-diagonal Newton step in V and b, with U minimised out, predicts a
/// relative decrease of at most the tolerance. That is tested once a step's own relative decrease is
/// within the tolerance, since slow progress alone is not convergence.
pub(super) fn iterate_to_convergence(
    problem: &Problem<'_>,
    factors: &mut Factors,
    stopping: StoppingRule,
    mut step: impl FnMut(&Problem<'_>, &mut Factors) -> Result<f64>,
) -> Result<Termination> {
    let mut previous_objective = f64::INFINITY;
    let mut next_check = 0;
    let mut iterations = 0;
    loop {
        iterations += 1;
        problem.context.checkpoint(iterations, stopping.max_iterations)?;
        let objective = step(problem, factors)?;
        let is_slow = previous_objective - objective
            <= stopping.tolerance * problem.magnitude(&SquaredError, objective);
        let is_last = iterations >= stopping.max_iterations;
        if is_last || (is_slow && iterations >= next_check) {
            let check_only = StoppingRule { max_iterations: 0, ..stopping };
            let termination =
                descend(problem, &SquaredError, RowAccuracy::OneStep, factors, check_only)?;
            if is_last || termination.stop == Stop::Converged {
                return Ok(Termination { iterations, ..termination });
            }
            next_check = iterations + CHECK_INTERVAL;
        }
        previous_objective = objective;
    }
}

/// Takes one step of alternating least squares: solves for U given V, and then for V and b given U.
///
/// It then rebalances U and V without changing X, and returns the objective from between the two solves.
pub(super) fn alternating_step(problem: &Problem<'_>, factors: &mut Factors) -> Result<f64> {
    let totals = problem.pass(&SquaredError, factors, RowAccuracy::OneStep, Curvature::Conditional);
    let preconditioner = Preconditioner::new(problem, &totals);
    let gradient = preconditioner.gradient(&factors.columns, &totals);
    factors.columns = preconditioner.take_step(&factors.columns, &gradient, -1.0);
    problem.rebalance(factors)?;
    Ok(totals.objective)
}

/// The EM iteration X ← LRA(W∘Y + (1 − W)∘X), where LRA is the unweighted low-rank approximation and the
/// weights lie in [0, 1].
pub(super) struct EmImputation {
    /// X, for the rows that take part.
    fitted: Mat<f64>,
    /// The tiled row of each row of `fitted`.
    positions: Vec<usize>,
}

impl EmImputation {
    /// Sets the scores in `factors` to their weighted least-squares values for the starting V and b, and
    /// starts EM from the X that they give. Rows that the fit leaves out for having too few cells are
    /// omitted from X.
    pub(super) fn new(problem: &Problem<'_>, factors: &mut Factors) -> Self {
        problem.pass(&SquaredError, factors, RowAccuracy::OneStep, Curvature::None);
        let counts = problem.tiles.iter().flat_map(|tile| tile.rows.counts.0);
        let positions: Vec<usize> = counts
            .enumerate()
            .filter_map(|(position, count)| (count > 0.0).then_some(position))
            .collect();
        let scores = gather_scores(&factors.scores, problem.rank, &positions);
        let mut em = Self { fitted: Mat::zeros(positions.len(), problem.tiles.columns), positions };
        em.set_fitted(&scores, &factors.columns);
        em
    }

    /// Recomputes X from `scores` and `columns`.
    fn set_fitted(&mut self, scores: &Mat<f64>, columns: &ColumnParameters) {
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

    /// Takes one EM step, writes the new V and b to `factors`, and returns the objective from before the
    /// step. The scores in `factors` are not updated.
    pub(super) fn step(&mut self, problem: &Problem<'_>, factors: &mut Factors) -> Result<f64> {
        let (n, d) = self.fitted.shape();
        // Under a ridge the loadings are balanced, so the scores' part of the penalty equals theirs.
        let mut objective = 2.0 * problem.column_penalty(&factors.columns);
        for (i, &position) in self.positions.iter().enumerate() {
            let (tile, lane) = problem.tiles.locate(position);
            for (j, x) in self.fitted.row_mut(i).iter_mut().enumerate() {
                let w = tile.weights[j][lane];
                let residual = tile.values[j][lane] - *x;
                objective += w * residual * residual;
                *x += w * residual;
            }
        }
        let mean = |j| if problem.intercept { self.fitted.col(j).sum() / n as f64 } else { 0.0 };
        let intercepts: Vec<f64> = (0..d).map(mean).collect();
        let Spectrum { squares, vectors, .. } =
            Spectrum::compute(self.fitted.as_ref(), &intercepts, problem.rank, problem.context)?;
        let mut scores = project(self.fitted.as_ref(), &intercepts, vectors.as_ref());
        let mut loadings = vectors;
        if problem.ridge > 0.0 {
            // The ridge takes ridge/2 from each singular value.
            let values: Vec<f64> = squares.iter().map(|square| square.max(0.0).sqrt()).collect();
            let roots: Vec<f64> =
                values.iter().map(|s| (s - 0.5 * problem.ridge).max(0.0).sqrt()).collect();
            let score_factors: Vec<f64> = roots
                .iter()
                .zip(&values)
                .map(|(&root, s)| if root > 0.0 { root / s } else { 0.0 })
                .collect();
            scores = linalg::scale_columns(scores.as_ref(), &score_factors);
            loadings = linalg::scale_columns(loadings.as_ref(), &roots);
        }
        factors.columns = ColumnParameters { loadings, intercepts };
        self.set_fitted(&scores, &factors.columns);
        Ok(objective)
    }
}
