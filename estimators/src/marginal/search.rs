//! From one start to a local optimum: first under a normal latent, then under the one to be learned.

use super::adaptive::{AdaptiveQuadrature, Diagnostics, Integrand};
use super::grid::GridQuadrature;
use super::latent::{Grid, LatentModel, MarginalLatent, least_gaussian_axes};
use super::problem::Problem;
use super::solution::{COARSE_ACCURACY, Criteria, Solution};
use super::{approximate, driver};
use crate::core::Result;

/// A learned latent has directions that the data hardly determines, and following them to the end
/// takes long and gains no likelihood that matters. Its tolerance is this many times looser.
const LEARNED_TOLERANCE_FACTOR: f64 = 100.0;

/// The local optimum of `problem` from a `start` that holds the columns' parameters. A latent that is not
/// normal starts from a fit under a normal one, and has a tolerance [`LEARNED_TOLERANCE_FACTOR`] times
/// looser.
pub(super) fn local_optimum(problem: &Problem<'_>, start: Vec<f64>) -> Result<Solution> {
    let start =
        Solution { grid: Grid::for_normal(problem.layout.rank), ..Solution::starting_at(start, 0) };
    let mut solution = if !problem.approximation.is_none() {
        approximate::minimise(problem, start.point)?
    } else if problem.latent.is_normal() {
        minimise(problem, start)?
    } else {
        let tolerance = LEARNED_TOLERANCE_FACTOR * problem.criteria.tolerance;
        let problem = &Problem { criteria: Criteria { tolerance, ..problem.criteria }, ..*problem };
        minimise(problem, start_from_normal_fit(problem, start)?)?
    };
    let unused_gradient = &mut vec![0.0; solution.point.len()];
    solution.penalty = problem.prior_penalty(&solution.point, unused_gradient) * problem.rows();
    Ok(solution)
}

/// The diagnostics of `problem` at a `point` near its optimum. An approximation has no test of normality.
pub(super) fn diagnostics(problem: &Problem<'_>, point: &[f64]) -> Result<Diagnostics> {
    if problem.approximation.is_none() {
        return Diagnostics::at(problem, point);
    }
    let slope_variances = approximate::slope_variances(problem, point)?;
    Ok(Diagnostics { slope_variances, non_normality: 0.0 })
}

/// The start for a learned or independent latent: a fit under a normal latent at low quadrature accuracy,
/// followed by the latent's parameters that best match the standard normal. Independent axes are rotated to
/// where the posterior modes are least Gaussian.
fn start_from_normal_fit(problem: &Problem<'_>, start: Solution) -> Result<Solution> {
    let Problem { columns, patterns, layout, latent, criteria, .. } = *problem;
    let normal = Problem {
        latent: LatentModel::Normal,
        rule: MarginalLatent::Normal.rule(columns, layout.rank),
        criteria: Criteria { accuracy: COARSE_ACCURACY, max_slope: f64::INFINITY, ..criteria },
        ..*problem
    };
    let Solution { mut point, iterations, grid, .. } = minimise(&normal, start)?;
    let grid = if let Some(sieve) = latent.sieve() {
        grid.map(|grid| sieve.resolving_grid(grid))
    } else {
        let modes = Integrand::at(&normal, &point)?.posterior_modes();
        let rotation = least_gaussian_axes(modes.as_ref(), &patterns.proportions)?;
        layout.substitute_latent(&mut point, &vec![0.0; layout.rank], rotation.as_ref());
        None
    };
    point.extend(latent.normal_parameters(layout.rank));
    Ok(Solution { grid, ..Solution::starting_at(point, iterations) })
}

/// Minimises from `solution`, on its quadrature grid if it has one and all columns share an exponential
/// family. Otherwise, or once the grid proves too slow or too coarse, it continues by adaptive quadrature.
fn minimise(problem: &Problem<'_>, mut solution: Solution) -> Result<Solution> {
    if let Some(family) = problem.columns.grid_family()
        && let Some(grid) = solution.grid
    {
        let mut quadrature = GridQuadrature::new(problem, family, grid);
        if driver::solve(problem, &mut quadrature, &mut solution)? {
            return Ok(Solution { grid: Some(quadrature.grid), ..solution });
        }
    }
    // A fit still tabulates its latent on a grid, for which the first one is enough.
    let mut grid = solution.grid.and(Grid::for_normal(problem.layout.rank));
    if let Some(sieve) = problem.latent.sieve() {
        grid = grid.map(|grid| sieve.resolving_grid(grid));
    }
    Ok(Solution { grid, ..minimise_adaptively(problem, solution.point, solution.iterations)? })
}

/// Minimises by adaptive quadrature from `start`, which took so many `iterations` to reach.
pub(super) fn minimise_adaptively(
    problem: &Problem<'_>,
    start: Vec<f64>,
    iterations: usize,
) -> Result<Solution> {
    let mut quadrature = AdaptiveQuadrature::new(problem, &start)?;
    let mut solution = Solution::starting_at(start, iterations);
    driver::solve(problem, &mut quadrature, &mut solution)?;
    Ok(solution)
}
