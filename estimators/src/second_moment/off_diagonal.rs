//! Minimises Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ from one start.
//!
//! L-BFGS does the travelling. A small gradient proves little here, since the objective can flatten
//! out along a valley that has no end; so Gauss-Newton steps finish, and their size decides convergence.

use faer::{Mat, MatMut, MatRef};

use crate::interface::{Context, Result, Stop};
use crate::numerics::linalg::{self, Cholesky, Eigen, Svd};
use crate::numerics::minimise::{Limits, minimise};

/// L-BFGS iterations between rescalings of the problem.
const ROUND: usize = 60;

/// Gauss-Newton steps after each round.
const FINISHING_STEPS: usize = 20;

/// An unconverged column whose common variance is this many times its whole variance is running away.
const RUNAWAY: f64 = 10.0;

/// At this many times there is no point in following it further.
const HOPELESS: f64 = 1e4;

/// A pivot of the unit-diagonal normal equations below this marks a direction that the data does not fix.
const SINGULAR_PIVOT: f64 = 1e-9;

/// An axis this much shorter than the longest adds only rounding to LLᵀ.
const EMPTY_AXIS: f64 = 1e-7;

/// Where one start ended.
pub(super) struct Solution {
    pub loadings: Mat<f64>,
    pub objective: f64,
    pub stop: Stop,
    pub iterations: usize,
    /// The last Gauss-Newton step, relative to each column's scale.
    pub change: f64,
    /// Whether LLᵀ can move without moving its off-diagonal.
    pub singular: bool,
}

/// The problem for a covariance S whose entries are of order 1 at most.
pub(super) struct OffDiagonal<'a> {
    covariance: MatRef<'a, f64>,
    /// Pairs that are left out of the sum, as the diagonal is.
    unseen: &'a [(usize, usize)],
    residuals: Mat<f64>,
}

impl<'a> OffDiagonal<'a> {
    pub(super) fn new(covariance: MatRef<'a, f64>) -> Self {
        Self { covariance, unseen: &[], residuals: covariance.to_owned() }
    }

    pub(super) fn without(self, unseen: &'a [(usize, usize)]) -> Self {
        Self { unseen, ..self }
    }

    /// The objective. Leaves R = S − LLᵀ, with a zero diagonal, in `residuals`.
    fn objective(&mut self, loadings: MatRef<'_, f64>) -> f64 {
        self.residuals.copy_from(self.covariance);
        linalg::multiply_add(self.residuals.as_mut(), -1.0, loadings, loadings.transpose());
        self.residuals.diagonal_mut().fill(0.0);
        for &(i, j) in self.unseen {
            (self.residuals[(i, j)], self.residuals[(j, i)]) = (0.0, 0.0);
        }
        self.residuals.squared_norm_l2()
    }

    /// The objective and its gradient −4RL in the variables X = L·diag(`lengths`), which even out the curvature.
    fn scaled_objective(&mut self, point: &[f64], lengths: &[f64], gradient: &mut [f64]) -> f64 {
        let (d, k) = (self.covariance.nrows(), lengths.len());
        let loadings = Mat::from_fn(d, k, |j, a| point[a * d + j] / lengths[a]);
        let objective = self.objective(loadings.as_ref());
        linalg::multiply(
            MatMut::from_column_major_slice_mut(gradient, d, k),
            self.residuals.as_ref(),
            loadings.as_ref(),
        );
        for (column, length) in gradient.chunks_mut(d).zip(lengths) {
            column.iter_mut().for_each(|g| *g /= -length);
        }
        objective / 4.0
    }

    pub(super) fn solve(
        &mut self,
        start: Mat<f64>,
        tolerance: f64,
        max_iterations: usize,
        context: &Context,
    ) -> Result<Solution> {
        let objective = self.objective(start.as_ref());
        let mut solution = Solution {
            loadings: start,
            objective,
            stop: Stop::IterationLimit,
            iterations: 0,
            change: f64::INFINITY,
            singular: false,
        };
        while solution.iterations < max_iterations {
            let before = solution.objective;
            self.travel(&mut solution, tolerance, max_iterations, context)?;
            self.finish(&mut solution, tolerance, max_iterations)?;
            if solution.change <= tolerance {
                solution.stop = Stop::Converged;
                return Ok(solution);
            }
            if solution.objective >= before
                || !self.runaways(solution.loadings.as_ref(), HOPELESS).is_empty()
            {
                solution.stop = Stop::Stalled;
                break;
            }
        }
        if !self.runaway_columns(solution.loadings.as_ref()).is_empty() {
            solution.stop = Stop::Diverging;
        }
        Ok(solution)
    }

    /// The columns whose loadings have outgrown their variance many times over.
    pub(super) fn runaway_columns(&self, loadings: MatRef<'_, f64>) -> Vec<usize> {
        self.runaways(loadings, RUNAWAY)
    }

    fn runaways(&self, loadings: MatRef<'_, f64>, ratio: f64) -> Vec<usize> {
        let variance = |j: usize| self.covariance[(j, j)];
        (0..loadings.nrows())
            .filter(|&j| {
                variance(j) > 0.0 && loadings.row(j).squared_norm_l2() > ratio * variance(j)
            })
            .collect()
    }

    /// The columns whose common variance can change without changing the off-diagonal.
    pub(super) fn free_columns(loadings: MatRef<'_, f64>) -> Result<Vec<usize>> {
        let Svd { left, values, .. } = linalg::thin_svd(loadings)?;
        let q = left
            .subcols(0, values.iter().filter(|&&length| length > EMPTY_AXIS * values[0]).count());
        let (d, inside) = (q.nrows(), linalg::product(q, q.transpose()));
        let Eigen { values, vectors } = linalg::symmetric_eigen(
            Mat::from_fn(d, d, |i, j| (f64::from(i == j) - inside[(i, j)]).powi(2)).as_ref(),
        )?;
        let determined = values.iter().filter(|&&value| value > SINGULAR_PIVOT).count();
        Ok((0..d)
            .filter(|&j| vectors.row(j).subcols(determined, d - determined).norm_l2() > 0.01)
            .collect())
    }

    /// One round of L-BFGS.
    fn travel(
        &mut self,
        solution: &mut Solution,
        tolerance: f64,
        max_iterations: usize,
        context: &Context,
    ) -> Result<()> {
        let Svd { left, values, .. } = linalg::thin_svd(solution.loadings.as_ref())?;
        let (d, k) = left.shape();
        let lengths: Vec<f64> =
            values.iter().map(|length| length.max(1e-3 * values[0]).max(f64::EPSILON)).collect();
        let start = (0..d * k)
            .map(|at| left[(at % d, at / d)] * values[at / d] * lengths[at / d])
            .collect();
        let limits = Limits {
            gradient: 0.1 * tolerance * lengths[k - 1].powi(2).min(1.0),
            iterations: ROUND.min(max_iterations - solution.iterations),
        };
        let minimum = minimise(start, limits, context, &mut |point, gradient| {
            self.scaled_objective(point, &lengths, gradient)
        })?;
        solution.loadings = Mat::from_fn(d, k, |j, a| minimum.point[a * d + j] / lengths[a]);
        solution.iterations += minimum.iterations;
        Ok(())
    }

    /// Gauss-Newton steps, for as long as they help.
    fn finish(
        &mut self,
        solution: &mut Solution,
        tolerance: f64,
        max_iterations: usize,
    ) -> Result<()> {
        for _ in 0..FINISHING_STEPS {
            solution.objective = self.objective(solution.loadings.as_ref());
            let (step, singular) = self.gauss_newton(solution.loadings.as_ref())?;
            let relative = |j: usize| step.row(j).norm_l2() / self.covariance[(j, j)].sqrt();
            let varying = (0..step.nrows()).filter(|&j| self.covariance[(j, j)] > 0.0);
            (solution.change, solution.singular) =
                (varying.map(relative).fold(0.0, f64::max), singular);
            if solution.change <= tolerance || solution.iterations >= max_iterations {
                break;
            }
            solution.iterations += 1;
            let acceptable = solution.objective * (1.0 + 8.0 * f64::EPSILON);
            let trials = (0..6).map(|halvings| &solution.loadings + &step * 0.5_f64.powi(halvings));
            let mut scored = trials.map(|trial| (self.objective(trial.as_ref()), trial));
            let Some(better) = scored.find(|(objective, _)| *objective <= acceptable) else {
                break;
            };
            (solution.objective, solution.loadings) = better;
        }
        Ok(())
    }

    /// The Δ that minimises ‖R − LΔᵀ − ΔLᵀ − D‖ with D any diagonal, and whether it is not unique.
    ///
    /// With L = QΣWᵀ and P = I − QQᵀ, eliminating Δ leaves (P∘P) diag(D) = diag(PRP).
    fn gauss_newton(&self, loadings: MatRef<'_, f64>) -> Result<(Mat<f64>, bool)> {
        let Svd { left, values, right } = linalg::thin_svd(loadings)?;
        let (d, k) = left.shape();
        let used = values.iter().filter(|&&length| length > EMPTY_AXIS * values[0]).count();
        let q = left.subcols(0, used);
        let mut rq = linalg::product(self.residuals.as_ref(), q);
        let qqrq = linalg::product(q, linalg::product(q.transpose(), rq.as_ref()).as_ref());
        let prp = |j: usize| {
            (0..used).map(|a| q[(j, a)] * (qqrq[(j, a)] - 2.0 * rq[(j, a)])).sum::<f64>()
        };

        // Scaled to a unit diagonal, so that a column with large loadings does not look singular.
        let mut normal = linalg::product(q, q.transpose());
        let outside: Vec<f64> = (0..d).map(|j| (1.0 - normal[(j, j)]).max(f64::EPSILON)).collect();
        for j in 0..d {
            let column = normal.col_as_slice_mut(j);
            column[j..]
                .iter_mut()
                .zip(&outside[j..])
                .for_each(|(p, scale)| *p = *p * *p / (scale * outside[j]));
            column[j] = 1.0 + 1e-3 * SINGULAR_PIVOT;
        }
        let mut diagonal = Mat::from_fn(d, 1, |j, _| prp(j) / outside[j]);
        let determined = match Cholesky::new(normal) {
            Some(factor) => {
                factor.solve(diagonal.as_mut());
                factor.pivots().all(|pivot| pivot > SINGULAR_PIVOT)
            }
            None => {
                diagonal.fill(0.0);
                false
            }
        };

        // Δ = (I − QQᵀ/2)(R − D) Q Σ⁻¹ Wᵀ
        rq -= Mat::from_fn(d, used, |j, a| diagonal[(j, 0)] / outside[j] * q[(j, a)]);
        let inside = linalg::product(q.transpose(), rq.as_ref());
        linalg::multiply_add(rq.as_mut(), -0.5, q, inside.as_ref());
        let inverse_lengths: Vec<f64> = values[..used].iter().map(|length| 1.0 / length).collect();
        let step = linalg::product(
            linalg::scale_columns(rq.as_ref(), &inverse_lengths).as_ref(),
            right.subcols(0, used).transpose(),
        );
        let isolated = outside.iter().any(|&share| share <= 16.0 * f64::EPSILON);
        Ok((step, !determined || used < k || isolated))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    fn random(rows: usize, columns: usize, stream: u64) -> Mat<f64> {
        linalg::random_normal(rows, columns, &mut Context::default().rng(stream))
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        let root = random(6, 6, 0);
        let covariance = &root * root.transpose();
        let mut problem = OffDiagonal::new(covariance.as_ref());
        let point = random(12, 1, 1);
        let error = gradient_error(point.col_as_slice(0), &mut |x, gradient| {
            problem.scaled_objective(x, &[2.0, 0.5], gradient)
        });
        assert!(error < 1e-7, "{error}");
    }

    #[test]
    fn a_gauss_newton_step_squares_the_error_of_an_exact_model() {
        let truth = random(7, 2, 2);
        let covariance = &truth * truth.transpose() + Mat::<f64>::identity(7, 7);
        let mut problem = OffDiagonal::new(covariance.as_ref());
        let near = &truth + random(7, 2, 3) * 1e-4;
        let before = problem.objective(near.as_ref());
        let (step, singular) = problem.gauss_newton(near.as_ref()).unwrap();
        assert!(!singular);
        assert!(problem.objective((near + step).as_ref()) < 1e-6 * before);
    }
}
