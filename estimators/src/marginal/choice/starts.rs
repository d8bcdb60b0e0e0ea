//! Where to start. A rank that is too low, or a pair of near-duplicate columns, gives the likelihood
//! several optima. Factor analysis of the correlations has the same ones, and finds them cheaply.
//!
//! The *first start* comes from principal components. A *pilot fit* is a fit of the full model to a loose
//! tolerance on few quadrature nodes.

use crate::core::{ErrorKind, Result};
use crate::marginal::approximation::Approximation;
use crate::marginal::factor_analysis::{FactorAnalysis, Factors};
use crate::marginal::latent::{Grid, LatentModel};
use crate::marginal::model::{Model, Task};
use crate::marginal::optimum::{Optimum, StartCount};
use crate::marginal::problem::Problem;
use crate::marginal::rule::Rule;
use crate::marginal::solution::{Criteria, Solution};
use crate::marginal::{search, sparse};
use crate::numerics::multistart::{LowestObjective, Multistart, TieBreak};

/// The most optima of the correlations that are tried beside the first start.
const MAX_ALTERNATIVES: usize = 2;

/// Pilot fits, and optima of the correlations, differ if their log-likelihoods are this far apart.
const DISTINCT: f64 = 1.0;

/// The two likelihoods rank the optima only roughly alike, so one that is up to this far behind is still tried.
const MAX_DEFICIT: f64 = 10.0;

/// A uniqueness below this is a Heywood case. Too high a rank has many, all of nearly one likelihood.
const HEYWOOD_UNIQUENESS: f64 = 0.01;

/// The tolerance of the screening, in standard errors. A looser search stops on a plateau, and takes that for an optimum.
const SCREENING_TOLERANCE: f64 = 0.02;

/// Wider tables are not screened, since a few columns cannot outweigh the rest.
const MAX_SCREENED_COLUMNS: usize = sparse::MAX_DENSE_COLUMNS;

/// Sets up the factor analysis of the model's correlations under these stopping `criteria`, without running
/// it.
fn factor_analysis<'a>(model: &'a Model<'_>, criteria: Criteria) -> FactorAnalysis<'a> {
    let Task { rank, context, .. } = model.task;
    FactorAnalysis {
        correlations: &model.start.correlations,
        rows: model.patterns.rows,
        rank,
        criteria,
        context,
    }
}

/// Fits complete Gaussian columns under a normal latent by maximum-likelihood factor analysis. `starts` is
/// the number of starts, which the search chooses if it is `None`.
pub(super) fn fit_by_factor_analysis(model: &Model<'_>, starts: Option<usize>) -> Result<Optimum> {
    let Model { columns, patterns, task: Task { rank, criteria, context, .. }, .. } = model;
    let best =
        factor_analysis(model, *criteria).search(&model.start.uniquenesses, starts)?.finish()?;
    let factors = &best.run;

    // The columns are standardised, so the intercepts are 0 and the slopes are the loadings.
    let root =
        |j: usize| (factors.uniquenesses[j] - columns[j].coding.variance_floor).max(0.0).sqrt();
    let roots: Vec<f64> = (0..columns.len()).map(root).collect();
    let layout = model.layout();
    let point = layout.pack(&vec![0.0; columns.len()], factors.loadings.as_ref(), &roots);
    let log_scales: f64 = columns.iter().map(|column| column.coding.scale.ln()).sum();
    let solution = Solution {
        stop: factors.stop,
        distance: factors.distance,
        tolerance: criteria.tolerance,
        quadrature_error: 0.0,
        log_likelihood: factors.log_likelihood - patterns.rows as f64 * log_scales,
        nodes_per_row: Some(1.0),
        grid: Grid::for_normal(*rank),
        ..Solution::starting_at(point, factors.iterations)
    };
    let problem = Problem {
        columns,
        patterns,
        layout,
        latent: LatentModel::Normal,
        penalty: None,
        rule: Rule::Exact,
        approximation: Approximation::None,
        criteria: *criteria,
        context,
    };
    Optimum::new(&problem, solution, StartCount::from(&best))
}

/// The parameters to start the full search from, and how many starts were compared and agreed. They are
/// those of the best pilot fit. If there are no alternative starts, or the screening fails numerically,
/// they are the model's best known point.
pub(super) fn screen_starts(model: &Model<'_>) -> Result<(Vec<f64>, StartCount)> {
    match best_pilot_fit(model) {
        Ok(Some(best)) => Ok(best),
        // An alternative that overflows is no reason to give up the first start.
        Err(error) if error.kind() != ErrorKind::Numerical => Err(error),
        _ => Ok((model.best_known_point(), StartCount { tried: 1, agreeing: 1 })),
    }
}

/// The end of the best pilot fit from the first start and its alternatives, or `None` if there are no alternatives.
fn best_pilot_fit(model: &Model<'_>) -> Result<Option<(Vec<f64>, StartCount)>> {
    let alternatives = alternative_starts(model)?;
    if alternatives.is_empty() {
        return Ok(None);
    }
    let penalty = model.pilot_penalty();
    let problem = model.pilot_problem(penalty.as_ref());
    let starts = [model.best_known_point()].into_iter().chain(alternatives);
    let mut pilots = Multistart::new(LowestObjective {
        margin: |_: &Solution| DISTINCT,
        tie_break: TieBreak::Lowest,
    });
    pilots.extend(starts.map(|start| search::local_optimum(&problem, start)))?;
    let best = pilots.finish()?;
    let count = StartCount::from(&best);
    Ok(Some((best.run.point, count)))
}

/// Up to [`MAX_ALTERNATIVES`] further starts, from distinct local optima of the factor analysis, with the
/// best first. There are none above [`MAX_SCREENED_COLUMNS`] columns.
///
/// By the project's own heuristic, an optimum must be within [`MAX_DEFICIT`] of the highest log-likelihood,
/// and over [`DISTINCT`] away from the one that the first start leads to. If it is the worse of those two,
/// it must also have converged and be no Heywood case.
fn alternative_starts(model: &Model<'_>) -> Result<Vec<Vec<f64>>> {
    if model.columns.len() > MAX_SCREENED_COLUMNS {
        return Ok(Vec::new());
    }
    let criteria = Criteria { tolerance: SCREENING_TOLERANCE, ..model.task.criteria.for_pilot() };
    let multistart = factor_analysis(model, criteria).search(&model.start.uniquenesses, None)?;
    let mut optima: Vec<&Factors> = multistart.runs().iter().collect();
    let first = optima[0].log_likelihood;
    optima.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
    let highest = optima[0].log_likelihood;
    optima.retain(|factors| {
        let is_proper = factors.stop.is_ok()
            && factors.uniquenesses.iter().all(|&unique| unique > HEYWOOD_UNIQUENESS);
        let lead = factors.log_likelihood - first;
        factors.log_likelihood > highest - MAX_DEFICIT
            && (lead > DISTINCT || (is_proper && lead < -DISTINCT))
    });
    optima.dedup_by(|a, b| (a.log_likelihood - b.log_likelihood).abs() < DISTINCT);
    optima.truncate(MAX_ALTERNATIVES);
    Ok(optima
        .iter()
        .map(|factors| model.start.point_from_factors(&model.columns, &model.patterns, factors))
        .collect())
}
