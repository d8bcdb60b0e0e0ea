//! Minimises Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ subject to ‖lⱼ‖² ≤ Sⱼⱼ, so that no noise variance is
//! negative.
//!
//! The vector (lⱼ, √ψⱼ) lies on a sphere of radius √Sⱼⱼ, and L-BFGS runs on the product of those
//! spheres. Sweeps of block coordinate descent end each round, by exact minimisation over one row
//! at a time. They put a row exactly on its bound, or release it. Their size decides convergence,
//! since the feasible set is compact and no valley is unbounded.
//!
//! S is the d × d covariance, L the d × k loadings with rows lⱼ, and ψⱼ = Sⱼⱼ − ‖lⱼ‖² the noise
//! variance of variable j.

use faer::{Mat, MatRef};

use super::off_diagonal::{OffDiagonal, ScaledAxes, Solution, unscale};
use crate::core::{Context, Result, Stop, Work};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, minimise};
use crate::numerics::vector::dot;

/// The number of L-BFGS iterations between rescalings of the problem.
const ROUND_ITERATIONS: usize = 100;

/// The most sweeps after each round.
const MAX_SWEEPS: usize = 10;

/// A sweep moves the loadings only part of the way to the minimum, so it is held to this fraction
/// of the tolerance.
const SWEEP_TOLERANCE_FACTOR: f64 = 0.1;

/// The weight, relative to the loadings' sum of squares, that ties a row to its last value. It
/// decides the row only along directions that the other rows leave free.
const PROXIMAL_WEIGHT: f64 = 1e-12;

/// Newton's iteration for a row's Lagrange multiplier converges monotonically, in far fewer steps.
const MAX_MULTIPLIER_STEPS: usize = 50;

/// The constrained problem.
pub(super) struct Bounded<'a> {
    problem: &'a OffDiagonal<'a>,
    /// Each column's standard deviation, which bounds the length of its loadings.
    radii: Vec<f64>,
}

impl<'a> Bounded<'a> {
    /// Bounds each column's communality in `problem` by its variance.
    pub(super) fn new(problem: &'a OffDiagonal<'a>) -> Self {
        let variances = problem.covariance.diagonal().column_vector();
        Self { problem, radii: variances.iter().map(|variance| variance.sqrt()).collect() }
    }

    /// Returns the `unbounded` solution if it converged and satisfies the bounds. Otherwise
    /// projects it on to the bounds, and alternates rounds of L-BFGS with sweeps of coordinate
    /// descent until a sweep's change is within `tolerance`, progress stalls, or `max_iterations`
    /// is reached.
    pub(super) fn solve(
        &self,
        unbounded: Solution,
        tolerance: f64,
        max_iterations: usize,
        context: &Context,
    ) -> Result<Solution> {
        if unbounded.stop.is_ok()
            && is_feasible(unbounded.loadings.as_ref(), &self.radii, tolerance)
        {
            return Ok(unbounded);
        }
        let mut solution = Solution { stop: Stop::IterationLimit, ..unbounded };
        for (mut row, &radius) in solution.loadings.row_iter_mut().zip(&self.radii) {
            let length = row.norm_l2();
            if length > radius {
                row *= radius / length;
            }
        }
        solution.objective = self.problem.objective(solution.loadings.as_ref());
        while solution.iterations < max_iterations {
            let objective_before = solution.objective;
            let change_before = solution.change;
            self.lbfgs_round(&mut solution, tolerance, max_iterations, context)?;
            for _ in 0..MAX_SWEEPS {
                self.sweep(&mut solution);
                if solution.change <= tolerance || solution.iterations >= max_iterations {
                    break;
                }
                solution.iterations += 1;
            }
            solution.objective = self.problem.objective(solution.loadings.as_ref());
            if solution.change <= tolerance {
                solution.stop = Stop::Converged;
                break;
            } else if solution.objective >= objective_before && solution.change >= change_before {
                solution.stop = Stop::Stalled;
                break;
            }
        }
        solution.singular = self.problem.is_singular(solution.loadings.as_ref())?;
        Ok(solution)
    }

    /// Improves the `solution` by one round of L-BFGS. The variables are the d × (k + 1) matrix of
    /// the (lⱼ, √ψⱼ), with its columns scaled.
    fn lbfgs_round(
        &self,
        solution: &mut Solution,
        tolerance: f64,
        max_iterations: usize,
        context: &Context,
    ) -> Result<()> {
        let (d, k) = solution.loadings.shape();
        let ScaledAxes { mut point, mut lengths } = ScaledAxes::new(solution.loadings.as_ref())?;
        let noise_scale = (lengths[0] * lengths[k - 1]).sqrt();
        for (row, radius) in solution.loadings.row_iter().zip(&self.radii) {
            point.push(noise_scale * (radius * radius - row.squared_norm_l2()).max(0.0).sqrt());
        }
        let limits = Limits {
            gradient: 0.1 * SWEEP_TOLERANCE_FACTOR * tolerance * lengths[k - 1].min(1.0),
            iterations: ROUND_ITERATIONS.min(max_iterations - solution.iterations),
        };
        lengths.push(noise_scale);
        let minimum = minimise(point, limits, context, &mut |point, gradient| {
            context.count(Work::flops(4 * d * d), k);
            self.objective_on_spheres(point, &lengths, gradient)
        })?;
        solution.loadings = self.project_on_spheres(&minimum.point, &lengths).loadings;
        solution.iterations += minimum.iterations;
        Ok(())
    }

    /// Reads `point` as a column-major d × (k + 1) matrix, divides column a by `lengths[a]`, and
    /// rescales each row j to the length √Sⱼⱼ. The first k columns of the result are the loadings.
    fn project_on_spheres(&self, point: &[f64], lengths: &[f64]) -> SpherePoint {
        let d = self.radii.len();
        let k = lengths.len() - 1;
        let free = unscale(point, lengths);
        let norms: Vec<f64> =
            free.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)).collect();
        let directions = Mat::from_fn(d, k + 1, |j, a| free[(j, a)] / norms[j]);
        let loadings = Mat::from_fn(d, k, |j, a| self.radii[j] * directions[(j, a)]);
        SpherePoint { loadings, directions, norms }
    }

    /// A quarter of the objective at the loadings that [`Self::project_on_spheres`] gives for
    /// `point`. Writes the `gradient` with respect to `point`.
    fn objective_on_spheres(&self, point: &[f64], lengths: &[f64], gradient: &mut [f64]) -> f64 {
        let SpherePoint { loadings, directions, norms } = self.project_on_spheres(point, lengths);
        let (d, k) = loadings.shape();
        let (objective, descent) =
            self.problem.residuals_times(loadings.as_ref(), loadings.as_ref());
        for j in 0..d {
            let radial: f64 = (0..k).map(|a| descent[(j, a)] * directions[(j, a)]).sum();
            for a in 0..=k {
                let component = if a < k { descent[(j, a)] } else { 0.0 };
                let tangential = radial * directions[(j, a)] - component;
                gradient[a * d + j] = tangential * self.radii[j] / norms[j] / lengths[a];
            }
        }
        objective / 4.0
    }

    /// Makes one sweep of block coordinate descent: replaces each row lⱼ in turn by the minimiser
    /// of Σᵢ (Sᵢⱼ − lᵢ·lⱼ)² over i ≠ j, subject to ‖lⱼ‖² ≤ Sⱼⱼ.
    ///
    /// It lists the rows whose bound is active in `on_bound`, and sets `change` to the largest
    /// ‖Δlⱼ‖/√Sⱼⱼ divided by [`SWEEP_TOLERANCE_FACTOR`]. It does not update the solution's
    /// `objective`.
    fn sweep(&self, solution: &mut Solution) {
        let loadings = &mut solution.loadings;
        let k = loadings.ncols();
        let mut gram = linalg::product(loadings.transpose(), loadings.as_ref());
        let proximal = PROXIMAL_WEIGHT * loadings.squared_norm_l2();
        let add_row = |gram: &mut Mat<f64>, loadings: &Mat<f64>, j: usize, sign: f64| {
            let row = loadings.row(j).as_mat();
            linalg::multiply_add(gram.as_mut(), sign, row.transpose(), row);
        };
        let mut largest_step = 0.0_f64;
        solution.on_bound.clear();
        for (j, &radius) in self.radii.iter().enumerate().filter(|(_, radius)| **radius > 0.0) {
            let mut covariances = self.problem.covariance.col(j).to_owned();
            let mut normal = gram.clone();
            for i in self.problem.excluded_rows(j) {
                covariances[i] = 0.0;
                add_row(&mut normal, loadings, i, -1.0);
            }
            let products = linalg::product(loadings.transpose(), covariances.as_mat());
            let right: Vec<f64> =
                (0..k).map(|a| products[(a, 0)] + proximal * loadings[(j, a)]).collect();
            (0..k).for_each(|a| normal[(a, a)] += proximal);
            let Some(RowFit { row, is_on_bound }) = fit_in_ball(normal.as_ref(), &right, radius)
            else {
                continue;
            };
            let squared_step: f64 = (0..k).map(|a| (row[a] - loadings[(j, a)]).powi(2)).sum();
            largest_step = largest_step.max(squared_step.sqrt() / radius);
            add_row(&mut gram, loadings, j, -1.0);
            (0..k).for_each(|a| loadings[(j, a)] = row[a]);
            add_row(&mut gram, loadings, j, 1.0);
            if is_on_bound {
                solution.on_bound.push(j);
            }
        }
        solution.change = largest_step / SWEEP_TOLERANCE_FACTOR;
    }
}

/// Whether every row of `loadings` has a length of at most (1 + 2 `tolerance`) times its entry of
/// `radii`. Rows whose radius is 0 are not checked.
pub(super) fn is_feasible(loadings: MatRef<'_, f64>, radii: &[f64], tolerance: f64) -> bool {
    let is_within = |(row, &radius): (faer::RowRef<'_, f64>, &f64)| {
        radius == 0.0 || row.norm_l2() <= (1.0 + 2.0 * tolerance) * radius
    };
    loadings.row_iter().zip(radii).all(is_within)
}

/// A point of the search, with each row projected on to its sphere.
struct SpherePoint {
    loadings: Mat<f64>,
    /// The d × (k + 1) rows of unit length.
    directions: Mat<f64>,
    /// Their lengths before the projection.
    norms: Vec<f64>,
}

/// The loadings of one column, and whether its constraint is active.
struct RowFit {
    row: Vec<f64>,
    is_on_bound: bool,
}

/// The l that minimises lᵀ `normal` l − 2 lᵀ `right` over ‖l‖ ≤ `radius`: a convex trust-region problem.
///
/// Returns `None` if `normal` is not positive definite.
fn fit_in_ball(normal: MatRef<'_, f64>, right: &[f64], radius: f64) -> Option<RowFit> {
    let k = right.len();
    let solve = |multiplier: f64, right: &[f64]| {
        let entry = |index: usize| {
            normal[(index / k, index % k)] + multiplier * f64::from(index / k == index % k)
        };
        let mut lower: Vec<f64> = (0..k * k).map(entry).collect();
        let mut solution = right.to_vec();
        linalg::solve_small(&mut lower, &mut solution, 0.0).then_some(solution)
    };
    let mut multiplier = 0.0;
    let mut row = solve(multiplier, right)?;
    let mut length = dot(&row, &row).sqrt();
    if length <= radius {
        return Some(RowFit { row, is_on_bound: false });
    }
    // Newton's iteration on 1/‖l‖ = 1/radius, which is nearly linear in the multiplier.
    for _ in 0..MAX_MULTIPLIER_STEPS {
        if length <= (1.0 + 16.0 * f64::EPSILON) * radius {
            break;
        }
        let slope = dot(&row, &solve(multiplier, &row)?);
        multiplier += (length / radius - 1.0) * length * length / slope;
        row = solve(multiplier, right)?;
        length = dot(&row, &row).sqrt();
    }
    row.iter_mut().for_each(|loading| *loading *= radius / length);
    Some(RowFit { row, is_on_bound: true })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    #[test]
    fn the_gradient_on_the_spheres_matches_finite_differences() {
        let rng = &mut Context::default().rng(0);
        let root = linalg::random_normal(6, 6, rng);
        let covariance = &root * root.transpose();
        let problem = OffDiagonal::new(covariance.as_ref(), &[(4, 1)]);
        let point = linalg::random_normal(18, 1, rng);
        let error = gradient_error(point.col_as_slice(0), &mut |x, gradient| {
            Bounded::new(&problem).objective_on_spheres(x, &[2.0, 0.5, 1.5], gradient)
        });
        assert!(error < 1e-7, "{error}");
    }
}
