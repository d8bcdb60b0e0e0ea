//! Minimises Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ from one start.
//!
//! Rounds of L-BFGS make most of the progress. A small gradient proves little here, since the
//! objective can flatten out along an unbounded valley. So Gauss-Newton steps end each round, and
//! their size decides convergence. A column's communality is ‖lⱼ‖², the part of its variance that
//! the factors explain.
//!
//! S is the d × d covariance, L the d × k loadings with rows lⱼ, and R = S − LLᵀ the residuals,
//! with zeros on the diagonal. A principal axis of L is a left singular vector, and its length is
//! the singular value.

use faer::{Mat, MatRef};

use crate::core::{Context, Result, Stop, Work, blocks};
use crate::numerics::linalg::{self, Cholesky, Eigen, Svd};
use crate::numerics::minimise::{Limits, minimise};
use crate::numerics::multistart::LocalMinimum;

/// The number of L-BFGS iterations between rescalings of the problem.
const ROUND_ITERATIONS: usize = 60;

/// The most Gauss-Newton steps after each round.
const MAX_GAUSS_NEWTON_STEPS: usize = 20;

/// A Gauss-Newton step is tried at this many lengths, each half the last.
const STEP_TRIALS: i32 = 6;

/// In scaling the variables, an axis counts as at least this fraction of the longest.
const MIN_RELATIVE_LENGTH: f64 = 1e-3;

/// A column is unidentified if it has a component this large in the null space of the normal equations.
const MIN_NULL_COMPONENT: f64 = 0.01;

/// In a fit that has not converged, a column is diverging if its communality is this many times its
/// variance.
const DIVERGING_RATIO: f64 = 10.0;

/// A start is abandoned once a communality is this many times its column's variance.
const ABANDON_RATIO: f64 = 1e4;

/// A pivot of the unit-diagonal normal equations below this marks a direction that the data does not fix.
const SINGULAR_PIVOT: f64 = 1e-9;

/// An axis this much shorter than the longest adds only rounding to LLᵀ.
const NEGLIGIBLE_AXIS: f64 = 1e-7;

/// Above this many columns, it pays to use the methods that save passes over a d × d matrix.
const MANY_COLUMNS: usize = 64;

/// The residuals are formed this many columns at a time, and used while they are in the cache.
const BLOCK_COLUMNS: usize = 32;

/// If no column has more leverage than this on the loadings' span, the normal equations are
/// diagonally dominant.
const MAX_LEVERAGE_FOR_JACOBI: f64 = 0.2;

/// The loadings at which one start ended.
pub(super) struct Solution {
    pub loadings: Mat<f64>,
    pub objective: f64,
    pub stop: Stop,
    pub iterations: usize,
    /// The last Gauss-Newton step, relative to each column's scale.
    pub change: f64,
    /// Whether LLᵀ can change without changing its off-diagonal, so that the loadings are not
    /// identified.
    pub singular: bool,
    /// The columns whose noise variance is held at 0.
    pub on_bound: Vec<usize>,
}

impl LocalMinimum for Solution {
    fn objective(&self) -> f64 {
        self.objective
    }

    fn has_converged(&self) -> bool {
        self.stop.is_ok()
    }
}

/// Loadings on their principal axes, in the variables X = L·diag(`lengths`), which even out the curvature.
pub(super) struct ScaledAxes {
    /// The matrix X, stored column by column.
    pub point: Vec<f64>,
    pub lengths: Vec<f64>,
}

impl ScaledAxes {
    /// Rotates `loadings` to their principal axes, and scales each by its length.
    pub(super) fn new(loadings: MatRef<'_, f64>) -> Result<Self> {
        let Svd { left, values, .. } = linalg::thin_svd(loadings)?;
        let (d, k) = left.shape();
        let lengths: Vec<f64> = values
            .iter()
            .map(|length| length.max(MIN_RELATIVE_LENGTH * values[0]).max(f64::EPSILON))
            .collect();
        let point = (0..d * k)
            .map(|index| left[(index % d, index / d)] * values[index / d] * lengths[index / d])
            .collect();
        Ok(Self { point, lengths })
    }
}

/// The matrix that a `point` of [`ScaledAxes`] stands for, with the scaling by `lengths` undone.
pub(super) fn unscale(point: &[f64], lengths: &[f64]) -> Mat<f64> {
    let d = point.len() / lengths.len();
    Mat::from_fn(d, lengths.len(), |j, a| point[a * d + j] / lengths[a])
}

/// The number of axes that are not negligible, given their `lengths` in descending order.
fn numerical_rank(lengths: &[f64]) -> usize {
    lengths.iter().filter(|&&length| length > NEGLIGIBLE_AXIS * lengths[0]).count()
}

/// The unconstrained problem, for a covariance S whose entries are of order 1 at most.
pub(super) struct OffDiagonal<'a> {
    pub covariance: MatRef<'a, f64>,
    /// The cells that are excluded from the sum, as (column, row) in ascending order.
    excluded: Vec<(usize, usize)>,
}

impl<'a> OffDiagonal<'a> {
    /// The problem for this `covariance`. The `undefined_pairs` are excluded from the sum, as the
    /// diagonal is.
    pub(super) fn new(covariance: MatRef<'a, f64>, undefined_pairs: &[(usize, usize)]) -> Self {
        let pairs = undefined_pairs.iter().flat_map(|&(i, j)| [(i, j), (j, i)]);
        let mut excluded: Vec<_> = (0..covariance.nrows()).map(|j| (j, j)).chain(pairs).collect();
        excluded.sort_unstable();
        Self { covariance, excluded }
    }

    /// The rows that are excluded from column `j`, which include j itself.
    pub(super) fn excluded_rows(&self, j: usize) -> impl Iterator<Item = usize> {
        let first = self.excluded.partition_point(|&(column, _)| column < j);
        self.excluded[first..].iter().take_while(move |cell| cell.0 == j).map(|cell| cell.1)
    }

    /// Whether the `loadings` are not locally identified: LLᵀ can change, to first order, without
    /// changing its off-diagonal, or L does not have full column rank.
    pub(super) fn is_singular(&self, loadings: MatRef<'_, f64>) -> Result<bool> {
        Ok(self.gauss_newton(loadings)?.1)
    }

    /// The sum of the squared residuals of S − LLᵀ over the cells that are not excluded.
    pub(super) fn objective(&self, loadings: MatRef<'_, f64>) -> f64 {
        self.residuals_times(loadings, loadings.subcols(0, 0)).0
    }

    /// Returns the objective ‖R‖² and the product R`x`, where R is S − LLᵀ with zeros in the
    /// excluded cells.
    pub(super) fn residuals_times(
        &self,
        loadings: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
    ) -> (f64, Mat<f64>) {
        let d = loadings.nrows();
        let mut excluded = self.excluded.iter().peekable();
        let mut objective = 0.0;
        let mut product = Mat::zeros(d, x.ncols());
        for columns in blocks(0..d, BLOCK_COLUMNS) {
            let mut block = self.covariance.get(.., columns.clone()).to_owned();
            let block_loadings = loadings.get(columns.clone(), ..).transpose();
            linalg::multiply_add(block.as_mut(), -1.0, loadings, block_loadings);
            while let Some(&(j, i)) = excluded.next_if(|&&(j, _)| j < columns.end) {
                block[(i, j - columns.start)] = 0.0;
            }
            objective += block.squared_norm_l2();
            linalg::multiply_add(product.as_mut(), 1.0, block.as_ref(), x.get(columns, ..));
        }
        (objective, product)
    }

    /// A quarter of the objective at a `point` of [`ScaledAxes`]. Writes the `gradient` in those
    /// variables.
    fn scaled_objective(&self, point: &[f64], lengths: &[f64], gradient: &mut [f64]) -> f64 {
        let loadings = unscale(point, lengths);
        let (objective, product) = self.residuals_times(loadings.as_ref(), loadings.as_ref());
        write_gradient(gradient, &product, lengths);
        objective / 4.0
    }

    /// [`Self::scaled_objective`] up to an additive constant, from the expansion ‖S − LLᵀ‖² = ‖S‖²
    /// − 2 tr(LᵀSL) + ‖LᵀL‖². Writes the same `gradient`.
    ///
    /// It takes one d × d product in place of two, but loses digits to cancellation, so it serves
    /// only far from the minimum.
    fn expanded_objective(&self, point: &[f64], lengths: &[f64], gradient: &mut [f64]) -> f64 {
        let s = self.covariance;
        let k = lengths.len();
        let loadings = unscale(point, lengths);
        let gram = linalg::product(loadings.transpose(), loadings.as_ref());
        let mut product = linalg::product(s, loadings.as_ref());
        let cross_term = linalg::frobenius_dot(product.as_ref(), loadings.as_ref());
        let mut objective = gram.squared_norm_l2() - 2.0 * cross_term;
        linalg::multiply_add(product.as_mut(), -1.0, loadings.as_ref(), gram.as_ref());
        for &(j, i) in &self.excluded {
            let fitted: f64 = (0..k).map(|a| loadings[(i, a)] * loadings[(j, a)]).sum();
            objective -= fitted * (fitted - 2.0 * s[(i, j)]);
            (0..k).for_each(|a| product[(i, a)] -= (s[(i, j)] - fitted) * loadings[(j, a)]);
        }
        write_gradient(gradient, &product, lengths);
        objective / 4.0
    }

    /// Minimises from the loadings `start`, until no row of a Gauss-Newton step exceeds `tolerance`
    /// times its column's standard deviation.
    ///
    /// It stalls if a round does not lower the objective, or if a communality exceeds
    /// [`ABANDON_RATIO`] times its variance. A run that has not converged is marked as diverging if
    /// it has any [`Self::diverging_columns`].
    pub(super) fn solve(
        &self,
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
            on_bound: Vec::new(),
        };
        while solution.iterations < max_iterations {
            let before = solution.objective;
            self.lbfgs_round(&mut solution, tolerance, max_iterations, context)?;
            self.gauss_newton_steps(&mut solution, tolerance, max_iterations)?;
            if solution.change <= tolerance {
                solution.stop = Stop::Converged;
                return Ok(solution);
            }
            if solution.objective >= before
                || !self.communalities_above(solution.loadings.as_ref(), ABANDON_RATIO).is_empty()
            {
                solution.stop = Stop::Stalled;
                break;
            }
        }
        if !self.diverging_columns(solution.loadings.as_ref()).is_empty() {
            solution.stop = Stop::Diverging;
        }
        Ok(solution)
    }

    /// The columns whose communality is over [`DIVERGING_RATIO`] times their variance.
    pub(super) fn diverging_columns(&self, loadings: MatRef<'_, f64>) -> Vec<usize> {
        self.communalities_above(loadings, DIVERGING_RATIO)
    }

    /// The varying columns whose communality is above `ratio` times their variance.
    fn communalities_above(&self, loadings: MatRef<'_, f64>, ratio: f64) -> Vec<usize> {
        let variance = |j: usize| self.covariance[(j, j)];
        (0..loadings.nrows())
            .filter(|&j| {
                variance(j) > 0.0 && loadings.row(j).squared_norm_l2() > ratio * variance(j)
            })
            .collect()
    }

    /// The columns whose communality can change without changing the off-diagonal. They make up the
    /// null space of the normal equations in [`Self::gauss_newton`].
    pub(super) fn unidentified_columns(loadings: MatRef<'_, f64>) -> Result<Vec<usize>> {
        let Svd { left, values, .. } = linalg::thin_svd(loadings)?;
        let q = left.subcols(0, numerical_rank(&values));
        let d = q.nrows();
        let projector = linalg::product(q, q.transpose());
        let normal = Mat::from_fn(d, d, |i, j| (f64::from(i == j) - projector[(i, j)]).powi(2));
        let Eigen { values, vectors } = linalg::symmetric_eigen(normal.as_ref())?;
        let determined = values.iter().filter(|&&value| value > SINGULAR_PIVOT).count();
        let null_space = vectors.get(.., determined..);
        Ok((0..d).filter(|&j| null_space.row(j).norm_l2() > MIN_NULL_COMPONENT).collect())
    }

    /// Improves the loadings of `solution` by at most [`ROUND_ITERATIONS`] iterations of L-BFGS in
    /// the variables of [`ScaledAxes`], and adds to its count of iterations. Its `objective` is not
    /// updated.
    fn lbfgs_round(
        &self,
        solution: &mut Solution,
        tolerance: f64,
        max_iterations: usize,
        context: &Context,
    ) -> Result<()> {
        let (d, k) = solution.loadings.shape();
        let ScaledAxes { point: start, lengths } = ScaledAxes::new(solution.loadings.as_ref())?;
        let uses_expanded = solution.iterations == 0 && d > MANY_COLUMNS;
        // Below this slope, a step's gain is lost in the rounding of the expanded objective.
        let min_gradient =
            if uses_expanded { f64::EPSILON.sqrt() * self.covariance.norm_l2() } else { 0.0 };
        // L-BFGS aims ten times below the tolerance, so that Gauss-Newton usually only confirms it.
        let limits = Limits {
            gradient: min_gradient.max(0.1 * tolerance * lengths[k - 1].powi(2).min(1.0)),
            iterations: ROUND_ITERATIONS.min(max_iterations - solution.iterations),
        };
        let minimum = minimise(start, limits, context, &mut |point, gradient| {
            context.count(Work::flops(if uses_expanded { 2 } else { 4 } * d * d), k);
            if uses_expanded {
                self.expanded_objective(point, &lengths, gradient)
            } else {
                self.scaled_objective(point, &lengths, gradient)
            }
        })?;
        solution.loadings = unscale(&minimum.point, &lengths);
        solution.iterations += minimum.iterations;
        Ok(())
    }

    /// Takes at most [`MAX_GAUSS_NEWTON_STEPS`] Gauss-Newton steps with step halving, until one is
    /// within `tolerance` or none lowers the objective. It updates the solution's loadings,
    /// `objective`, `iterations`, `change` and `singular`.
    fn gauss_newton_steps(
        &self,
        solution: &mut Solution,
        tolerance: f64,
        max_iterations: usize,
    ) -> Result<()> {
        solution.objective = self.objective(solution.loadings.as_ref());
        for _ in 0..MAX_GAUSS_NEWTON_STEPS {
            let (step, singular) = self.gauss_newton(solution.loadings.as_ref())?;
            let relative = |j: usize| step.row(j).norm_l2() / self.covariance[(j, j)].sqrt();
            let varying = (0..step.nrows()).filter(|&j| self.covariance[(j, j)] > 0.0);
            solution.change = varying.map(relative).fold(0.0, f64::max);
            solution.singular = singular;
            if solution.change <= tolerance || solution.iterations >= max_iterations {
                break;
            }
            solution.iterations += 1;
            let acceptable = solution.objective * (1.0 + 8.0 * f64::EPSILON);
            let trials = (0..STEP_TRIALS)
                .map(|halvings| &solution.loadings + &step * 0.5_f64.powi(halvings));
            let mut scored = trials.map(|trial| (self.objective(trial.as_ref()), trial));
            let Some((objective, loadings)) =
                scored.find(|(objective, _)| *objective <= acceptable)
            else {
                break;
            };
            solution.objective = objective;
            solution.loadings = loadings;
        }
        Ok(())
    }

    /// Returns the Gauss-Newton step, and whether its equations are singular.
    ///
    /// The step is the Δ that minimises ‖R − LΔᵀ − ΔLᵀ − D‖, with D any diagonal matrix. With L =
    /// QΣWᵀ and P = I − QQᵀ, eliminating Δ leaves the normal equations (P∘P) diag(D) = diag(PRP).
    fn gauss_newton(&self, loadings: MatRef<'_, f64>) -> Result<(Mat<f64>, bool)> {
        let Svd { left, values, right } = linalg::thin_svd(loadings)?;
        let (d, k) = left.shape();
        let rank = numerical_rank(&values);
        let q = left.subcols(0, rank);
        let mut rq = self.residuals_times(loadings, q).1;
        let qqrq = linalg::product(q, linalg::product(q.transpose(), rq.as_ref()).as_ref());
        let prp = |j: usize| {
            (0..rank).map(|a| q[(j, a)] * (qqrq[(j, a)] - 2.0 * rq[(j, a)])).sum::<f64>()
        };

        let projector_diagonal: Vec<f64> =
            q.row_iter().map(|row| (1.0 - row.squared_norm_l2()).max(f64::EPSILON)).collect();
        let right_side: Vec<f64> = (0..d).map(prp).collect();
        let is_dominant = d > MANY_COLUMNS
            && projector_diagonal.iter().all(|&p| p > 1.0 - MAX_LEVERAGE_FOR_JACOBI);
        let (diagonal, determined) = if is_dominant {
            (diagonal_by_jacobi(q, &projector_diagonal, &right_side), true)
        } else {
            diagonal_by_cholesky(q, &projector_diagonal, &right_side)
        };

        // Δ = (I − QQᵀ/2)(R − D) Q Σ⁻¹ Wᵀ
        rq -= Mat::from_fn(d, rank, |j, a| diagonal[j] * q[(j, a)]);
        let coordinates = linalg::product(q.transpose(), rq.as_ref());
        linalg::multiply_add(rq.as_mut(), -0.5, q, coordinates.as_ref());
        let inverse_lengths: Vec<f64> = values[..rank].iter().map(|length| 1.0 / length).collect();
        let step = linalg::product(
            linalg::scale_columns(rq.as_ref(), &inverse_lengths).as_ref(),
            right.subcols(0, rank).transpose(),
        );
        // A column with leverage 1 has a factor to itself, which no covariance constrains.
        let isolated = projector_diagonal.iter().any(|&p| p <= 16.0 * f64::EPSILON);
        Ok((step, !determined || rank < k || isolated))
    }
}

/// Writes the gradient of a quarter of the objective with respect to X = L·diag(`lengths`), in
/// column-major order. It is −RL·diag(`lengths`)⁻¹, where RL is the `product`.
fn write_gradient(gradient: &mut [f64], product: &Mat<f64>, lengths: &[f64]) {
    for (a, column) in gradient.chunks_mut(product.nrows()).enumerate() {
        column.iter_mut().zip(product.col_as_slice(a)).for_each(|(g, p)| *g = p / -lengths[a]);
    }
}

/// Solves (P∘P) x = `right` by Cholesky factorisation, where P = I − QQᵀ has the diagonal
/// `projector_diagonal` and ∘ is the entrywise product. Returns x, and whether it is unique.
fn diagonal_by_cholesky(
    q: MatRef<'_, f64>,
    projector_diagonal: &[f64],
    right: &[f64],
) -> (Vec<f64>, bool) {
    // Scaled to a unit diagonal, so that a column with large loadings does not look singular.
    let d = q.nrows();
    let mut normal = linalg::product(q, q.transpose());
    for j in 0..d {
        let column = normal.col_as_slice_mut(j);
        column[j..]
            .iter_mut()
            .zip(&projector_diagonal[j..])
            .for_each(|(p, scale)| *p = *p * *p / (scale * projector_diagonal[j]));
        // The small ridge lets a singular matrix be factored, and keeps its pivots under the threshold.
        column[j] = 1.0 + 1e-3 * SINGULAR_PIVOT;
    }
    let Some(factor) = Cholesky::new(normal) else { return (vec![0.0; d], false) };
    let mut scaled = Mat::from_fn(d, 1, |j, _| right[j] / projector_diagonal[j]);
    factor.solve(scaled.as_mut());
    let solution = (0..d).map(|j| scaled[(j, 0)] / projector_diagonal[j]).collect();
    (solution, factor.pivots().all(|pivot| pivot > SINGULAR_PIVOT))
}

/// Solves (P∘P) x = `right` by Jacobi's iteration, without forming P. Under
/// [`MAX_LEVERAGE_FOR_JACOBI`], each step cuts the error to a quarter or less.
fn diagonal_by_jacobi(q: MatRef<'_, f64>, projector_diagonal: &[f64], right: &[f64]) -> Vec<f64> {
    let (d, k) = q.shape();
    let rate = projector_diagonal.iter().map(|p| (1.0 - p) / p).fold(f64::EPSILON, f64::max);
    let mut x = vec![0.0; d];
    for _ in 0..(f64::EPSILON.ln() / rate.ln()).ceil() as usize {
        let weighted = Mat::from_fn(d, k, |j, a| x[j] * q[(j, a)]);
        let projected =
            linalg::product(q, linalg::product(q.transpose(), weighted.as_ref()).as_ref());
        for (j, x) in x.iter_mut().enumerate() {
            let row_sum: f64 = (0..k).map(|a| projected[(j, a)] * q[(j, a)]).sum();
            *x = (right[j] - row_sum + (1.0 - projector_diagonal[j]).powi(2) * *x)
                / projector_diagonal[j].powi(2);
        }
    }
    x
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
        let problem = OffDiagonal::new(covariance.as_ref(), &[]);
        let point = random(12, 1, 1);
        let error = gradient_error(point.col_as_slice(0), &mut |x, gradient| {
            problem.scaled_objective(x, &[2.0, 0.5], gradient)
        });
        assert!(error < 1e-7, "{error}");
    }

    #[test]
    fn blocked_residuals_match_the_explicit_matrix() {
        let root = random(75, 75, 0);
        let loadings = random(75, 3, 1);
        let x = random(75, 2, 2);
        let covariance = &root * root.transpose();
        let undefined_pairs = [(74, 0), (32, 31), (40, 35)];
        let mut residuals = &covariance - &loadings * loadings.transpose();
        for (i, j) in undefined_pairs.into_iter().chain((0..75).map(|j| (j, j))) {
            residuals[(i, j)] = 0.0;
            residuals[(j, i)] = 0.0;
        }
        let (objective, product) = OffDiagonal::new(covariance.as_ref(), &undefined_pairs)
            .residuals_times(loadings.as_ref(), x.as_ref());
        assert!((objective / residuals.squared_norm_l2() - 1.0).abs() < 1e-12);
        assert!((&product - residuals * x).norm_max() < 1e-12 * product.norm_max());
    }

    #[test]
    fn the_expanded_objective_differs_by_a_constant() {
        let root = random(6, 6, 0);
        let covariance = &root * root.transpose();
        let problem = OffDiagonal::new(covariance.as_ref(), &[(4, 1), (5, 4)]);
        let mut plain = [0.0; 12];
        let mut expanded = [0.0; 12];
        let constant = problem.scaled_objective(&[0.0; 12], &[2.0, 0.5], &mut plain);
        let point = random(12, 1, 1);
        let difference = problem.scaled_objective(point.col_as_slice(0), &[2.0, 0.5], &mut plain)
            - problem.expanded_objective(point.col_as_slice(0), &[2.0, 0.5], &mut expanded);
        assert!((difference / constant - 1.0).abs() < 1e-12);
        assert!(plain.iter().zip(expanded).all(|(a, b)| (a - b).abs() < 1e-11));
    }

    #[test]
    fn jacobi_and_cholesky_give_the_same_diagonal() {
        let q = linalg::orthonormalise(random(150, 3, 4).as_ref());
        let right = random(150, 1, 5);
        let projector_diagonal: Vec<f64> =
            q.row_iter().map(|row| 1.0 - row.squared_norm_l2()).collect();
        let (exact, _) =
            diagonal_by_cholesky(q.as_ref(), &projector_diagonal, right.col_as_slice(0));
        let found = diagonal_by_jacobi(q.as_ref(), &projector_diagonal, right.col_as_slice(0));
        assert!(exact.iter().zip(found).all(|(a, b)| (a - b).abs() < 1e-10));
    }

    #[test]
    fn a_gauss_newton_step_squares_the_error_of_an_exact_model() {
        let truth = random(7, 2, 2);
        let covariance = &truth * truth.transpose() + Mat::<f64>::identity(7, 7);
        let problem = OffDiagonal::new(covariance.as_ref(), &[]);
        let near = &truth + random(7, 2, 3) * 1e-4;
        let before = problem.objective(near.as_ref());
        let (step, singular) = problem.gauss_newton(near.as_ref()).unwrap();
        assert!(!singular);
        assert!(problem.objective((near + step).as_ref()) < 1e-6 * before);
    }
}
