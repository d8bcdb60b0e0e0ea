//! Where to start. A rank that is too low, or a pair of near-duplicate columns, gives the likelihood
//! several optima. Factor analysis of the correlations has the same ones, and finds them cheaply.

use crate::core::{ErrorKind, Result};
use crate::marginal::adaptive::{Problem, Shape};
use crate::marginal::factor_analysis::{FactorAnalysis, Factors, SAME_OPTIMUM};
use crate::marginal::latent::{Grid, HIGHEST_GRID_RANK};
use crate::marginal::model::Model;
use crate::marginal::optimum::{Optimum, StartCount};
use crate::marginal::rule::Rule;
use crate::marginal::search;
use crate::marginal::solution::Solution;

/// The most optima of the correlations that are tried beside the first start.
const MOST_RIVALS: usize = 2;

/// Pilot fits, and optima of the correlations, differ if their log-likelihoods are this far apart.
const DISTINCT: f64 = 1.0;

/// The two likelihoods rank the optima only roughly alike, so one that is this far behind is still tried.
const WITHIN_REACH: f64 = 10.0;

/// A uniqueness below this is a Heywood case. Too high a rank has many, all of nearly one likelihood.
const HEYWOOD: f64 = 0.01;

/// In standard errors. A looser search stops on flat ground, and takes that for an optimum of its own.
const SEARCH_TOLERANCE: f64 = 0.02;

/// Wider tables are not searched, since a few columns cannot outweigh the rest.
const MOST_SEARCHED_COLUMNS: usize = 300;

fn factor_analysis<'a>(model: &'a Model<'_>, is_pilot: bool) -> FactorAnalysis<'a> {
    let aims = if is_pilot { model.task.aims.for_pilot() } else { model.task.aims };
    FactorAnalysis {
        correlations: &model.start.correlations,
        rows: model.patterns.rows,
        rank: model.task.rank,
        tolerance: if is_pilot { SEARCH_TOLERANCE } else { aims.tolerance },
        max_iterations: aims.max_iterations,
        context: model.task.context,
    }
}

/// The fit of complete Gaussian columns under a normal latent, from so many `starts` or as many as it needs.
pub(super) fn gaussian_optimum(model: &Model<'_>, starts: Option<usize>) -> Result<Optimum> {
    let mut optima = factor_analysis(model, false).optima(&model.start.uniquenesses, starts)?;
    let highest = optima.iter().map(|found| found.log_likelihood).fold(f64::MIN, f64::max);
    let tried = optima.len();
    optima.retain(|found| found.log_likelihood >= highest - SAME_OPTIMUM);
    let starts = StartCount { tried, agreeing: optima.len() };
    optima.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
    let best = optima.iter().find(|found| found.stop.is_ok()).unwrap_or(&optima[0]);

    // The working units are standard ones, so the intercepts are 0 and the slopes are the loadings.
    let columns = model.columns();
    let mut point = Vec::new();
    for loadings in best.loadings.row_iter() {
        point.push(0.0);
        point.extend(loadings.iter());
    }
    for (column, unique) in columns.iter().zip(&best.uniquenesses) {
        point.push((unique - column.coding.variance_floor).max(0.0).sqrt());
    }
    let patterns = &model.patterns;
    let log_scales: f64 = columns.iter().map(|column| column.coding.scale.ln()).sum();
    let solution = Solution {
        stop: best.stop,
        distance: best.distance,
        tolerance: model.task.aims.tolerance,
        quadrature_error: 0.0,
        log_likelihood: best.log_likelihood - patterns.rows as f64 * log_scales,
        nodes_a_row: Some(1.0),
        ..Solution::starting_at(point, best.iterations)
    };
    let rank = model.task.rank;
    let problem = Problem {
        columns,
        patterns,
        context: model.task.context,
        rank,
        shape: Shape::Normal,
        rule: Rule::Exact,
        aims: model.task.aims,
        penalty: None,
    };
    let grid = (rank <= HIGHEST_GRID_RANK).then(|| Grid::for_normal(rank));
    Optimum::new(&problem, solution, grid, starts)
}

/// The most promising start, and how many were tried for it.
pub(super) fn best_start(model: &Model<'_>) -> Result<(Vec<f64>, StartCount)> {
    let alone = || (model.best_known_point(), StartCount { tried: 1, agreeing: 1 });
    match best_of_rivals(model) {
        // A rival that overflows is no reason to give up the first start.
        Err(error) if error.kind() == ErrorKind::Numerical => Ok(alone()),
        found => Ok(found?.unwrap_or_else(alone)),
    }
}

/// The end of the best pilot fit from the first start and its rivals, if it has any.
fn best_of_rivals(model: &Model<'_>) -> Result<Option<(Vec<f64>, StartCount)>> {
    let rivals = rival_optima(model)?;
    if rivals.is_empty() {
        return Ok(None);
    }
    let penalty = model.pilot_penalty();
    let problem = model.pilot(penalty.as_ref());
    let mut pilots = vec![search::optimum(&problem, model.best_known_point())?.0];
    for rival in &rivals {
        let start = model.start.point_from(model.columns(), &model.patterns, rival);
        pilots.push(search::optimum(&problem, start)?.0);
    }
    pilots.sort_by(|a, b| a.objective().total_cmp(&b.objective()));
    let highest = pilots[0].objective() + DISTINCT;
    let agreeing = pilots.iter().filter(|pilot| pilot.objective() <= highest).count();
    let count = StartCount { tried: pilots.len(), agreeing };
    Ok(Some((pilots.swap_remove(0).point, count)))
}

/// The optima of the correlations that the first start does not lead to, and that may be better. The best comes first.
fn rival_optima(model: &Model<'_>) -> Result<Vec<Factors>> {
    if model.columns().len() > MOST_SEARCHED_COLUMNS {
        return Ok(Vec::new());
    }
    let mut optima = factor_analysis(model, true).optima(&model.start.uniquenesses, None)?;
    let first = optima[0].log_likelihood;
    optima.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
    let highest = optima[0].log_likelihood;
    optima.retain(|found| {
        let is_proper = found.uniquenesses.iter().all(|&unique| unique > HEYWOOD);
        let lead = found.log_likelihood - first;
        found.log_likelihood > highest - WITHIN_REACH
            && (lead > DISTINCT || (is_proper && found.stop.is_ok() && lead < -DISTINCT))
    });
    optima.dedup_by(|a, b| (a.log_likelihood - b.log_likelihood).abs() < DISTINCT);
    optima.truncate(MOST_RIVALS);
    Ok(optima)
}
