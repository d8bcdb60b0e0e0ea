//! From a start to an optimum: first under a normal latent, then under the one to be learned.

use faer::Mat;

use super::adaptive::{Problem, Shape};
use super::coefficients::substitute;
use super::grid;
use super::independent::least_gaussian_axes;
use super::latent::{Grid, HIGHEST_GRID_RANK, MarginalLatent};
use super::solution::{Aims, ROUGH_ACCURACY, Solution};
use crate::core::Result;

/// A learned latent has directions that the data hardly determines, and following them to the end
/// takes long and gains no likelihood that matters. Its tolerance is this many times looser.
const LEARNED_SLACK: f64 = 100.0;

/// The optimum of `problem` from the coefficients and own parameters `start`, and the grid that holds its latent, if one does.
pub(super) fn optimum(problem: &Problem<'_>, start: Vec<f64>) -> Result<(Solution, Option<Grid>)> {
    let (mut solution, grid) = in_stages(problem, start)?;
    let share = problem.add_penalty(&solution.point, &mut vec![0.0; solution.point.len()]);
    solution.penalty = share * problem.patterns.rows as f64;
    Ok((solution, grid))
}

fn in_stages(problem: &Problem<'_>, start: Vec<f64>) -> Result<(Solution, Option<Grid>)> {
    let Problem { columns, rank, shape, aims, .. } = *problem;
    let grid = (rank <= HIGHEST_GRID_RANK).then(|| Grid::for_normal(rank));
    if shape.is_normal() {
        return minimise(problem, Solution::starting_at(start, 0), grid);
    }
    let aims = Aims { tolerance: LEARNED_SLACK * aims.tolerance, ..aims };
    let normal = Problem {
        shape: Shape::Normal,
        rule: MarginalLatent::Normal.rule(columns, rank),
        aims: Aims { accuracy: ROUGH_ACCURACY, steepest: f64::INFINITY, ..aims },
        ..*problem
    };
    let (Solution { mut point, iterations, .. }, grid) =
        minimise(&normal, Solution::starting_at(start, 0), grid)?;
    let grid = match shape {
        Shape::Bumps(sieve) => grid.map(|grid| sieve.resolved_by(grid)),
        _ => {
            let rotation =
                least_gaussian_axes(normal.modes(&point)?.as_ref(), &problem.patterns.shares)?;
            let mut map = Mat::identity(rank + 1, rank + 1);
            map.submatrix_mut(1, 1, rank, rank).copy_from(rotation);
            substitute(&mut point[..columns.len() * (rank + 1)], map.as_ref());
            None
        }
    };
    point.extend(shape.normal(rank));
    minimise(&Problem { aims, ..*problem }, Solution::starting_at(point, iterations), grid)
}

/// On the `grid` for as long as that serves, and otherwise on nodes of each row's own.
fn minimise(
    problem: &Problem<'_>,
    mut estimate: Solution,
    grid: Option<Grid>,
) -> Result<(Solution, Option<Grid>)> {
    if let Some((family, mut grid)) = problem.columns.grid_family().zip(grid)
        && (grid::Solver { family, problem }).solve(&mut estimate, &mut grid)?
    {
        return Ok((estimate, Some(grid)));
    }
    let estimate = problem.solve(Solution::starting_at(estimate.point, estimate.iterations))?;
    Ok((estimate, grid.map(|_| Grid::for_latent(problem.rank, problem.shape.sieve()))))
}
