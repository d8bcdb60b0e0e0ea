//! Exponential-family PCA: joint maximum likelihood in any column family.
//!
//! X holds natural parameters, and the objective is half the deviance plus the ridge term. Each row's
//! scores are found by Newton's method, every step of which is a weighted least-squares problem.
//! Without a ridge a row's best scores may be infinite; it then counts at its supremum.

use std::sync::{Mutex, PoisonError};

use super::design_checks::tiles_to_fit;
use super::factorisation::{Optimum, diverge, rows_that_are};
use super::fit::{CellLaw, LowRankFit};
use super::ridge::{self, Chosen};
use super::solver::{
    Columns, Effort, Goal, Multistart, Problem, RowStatus, Run, SAME_MINIMUM, SCREENING, Scored,
    StartPlan, Starts, Tile, Tiles, Tiling, descend,
};
use super::units::SolverUnits;
use crate::core::{Context, Data, Offset, Place, Report, Result, Ridge, Stop, WarningKind};
use crate::likelihood::Family;
use crate::numerics::lanes::Lanes;

/// The settings that the families share.
#[derive(Clone, Copy)]
pub(super) struct JointSettings<'a> {
    pub intercept: bool,
    pub ridge: Ridge,
    pub starts: StartPlan,
    pub goal: Goal,
    pub offset: &'a Offset,
}

/// The rows are solved to this share of the columns' tolerance, so that their error is not felt.
const ROW_TOLERANCE: f64 = 1e-2;

/// A natural parameter beyond this leaves nothing of its cell's loss that a tolerance could see.
pub(super) const SATURATED: f64 = 36.0;

/// A loading below this share of the largest is on its way to zero.
const VANISHING: f64 = 1e-7;

pub(super) fn fit(
    family: Family,
    settings: JointSettings<'_>,
    data: &Data<'_>,
    rank: usize,
    context: &Context,
) -> Result<LowRankFit> {
    let JointSettings { intercept, goal, .. } = settings;
    let offsets = settings.offset.estimate(data)?;
    let any_ridge = if settings.ridge == Ridge::Fixed(0.0) { 0.0 } else { 1.0 };
    let tiling =
        Tiling { discrete: true, offsets: offsets.as_deref(), ..Tiling::new(rank, any_ridge) };
    let tiles = tiles_to_fit(data, tiling, intercept, context)?;
    let null = Null::new(family, &tiles, context);

    let trial = |training: &Data<'_>, ridge: f64| {
        let starts = StartPlan::SINGLE;
        let settings = JointSettings { ridge: Ridge::Fixed(ridge), starts, ..settings };
        fit(family, settings, training, rank, context)
    };
    let Chosen { ridge, path, unconverged, .. } =
        ridge::choose(settings.ridge, data, || Ok(null.ridge), context, trial)?;
    let units = SolverUnits::none(tiles.columns);
    let problem = units.problem(&tiles, (rank, intercept), ridge, context);

    let mut starts = Starts::new(&problem, intercept, |tile, j| {
        family.guess(tile.values[j]) - tile.margin.offsets
    })?;
    if intercept {
        starts.spectral.intercepts.clone_from(&null.intercepts);
    }
    let run = |problem: &Problem<'_>, columns: Columns, goal: Goal| {
        let mut state = problem.state(columns);
        let effort = Effort::Within(ROW_TOLERANCE * goal.tolerance);
        let ending = descend(problem, &family, effort, &mut state, goal)?;
        Ok(Run::new(state.columns, ending))
    };
    let margin = |objective| SAME_MINIMUM * problem.magnitude(&family, objective);
    let lowest = Mutex::new(f64::INFINITY);
    let in_full = |problem: &Problem<'_>, columns: Columns| {
        let mut candidate = run(problem, columns, goal)?;
        if ridge == 0.0 {
            let descended = candidate.ending.objective;
            rescore(problem, family, &mut candidate, margin(descended));
            let mut lowest = lowest.lock().unwrap_or_else(PoisonError::into_inner);
            *lowest = lowest.min(descended);
        }
        Ok(candidate)
    };
    // Without a ridge a start may run off along a few rows, which no sample would show.
    let is_thrifty = settings.starts.is_thrifty && ridge > 0.0;
    let best = Multistart {
        start: &|problem, index| Ok(starts.get(problem, index)),
        run: &in_full,
        screen: &|sample, columns, _| run(sample, columns, SCREENING),
        margin: &margin,
        is_smooth: true,
    }
    .best(&problem, StartPlan { is_thrifty, ..settings.starts })?;

    let solution =
        Optimum { problem, best: &best, units: &units, ridge, tolerance: goal.tolerance };
    let (mut model, scored, half_deviance) = solution.finish(&family)?;
    model.set_offset(settings.offset, data);
    let report = &mut model.report;
    ridge::warn_of_unconverged(&unconverged, report);
    let constant = if intercept { null.unbounded.as_slice() } else { &[] };
    warn_of_unbounded(constant, report);
    if ridge == 0.0 {
        let further = |goal| {
            run(&problem, best.candidate.columns.clone(), goal).map(|further| further.columns)
        };
        let running = running_columns(&problem, family, &best.candidate, &scored, goal, further)?;
        let running = running.into_iter().filter(|j| !constant.contains(j)).collect();
        warn_of_runaways(&problem, &scored, running, report);
        let lowest = lowest.into_inner().unwrap_or_else(PoisonError::into_inner);
        if report.stop.is_ok() && best.candidate.ending.objective > lowest + 2.0 * margin(lowest) {
            let detail = "this is only a local optimum: another start ran off to infinity with a lower objective; \
                          set `ridge` above 0 to penalise the fit";
            diverge(report, Place::Whole, detail);
        }
    }

    let unit = tiles.weight_unit;
    let intercepts = if intercept { null.intercepts } else { vec![0.0; tiles.columns] };
    let null_columns = Columns { loadings: faer::Mat::zeros(tiles.columns, rank), intercepts };
    let rows =
        Problem { ridge: 0.0, ..problem }.row_objectives(&family, &problem.state(null_columns));
    let rows =
        tiles.iter().zip(rows).map(|(tile, objectives)| (tile.margin.counts * objectives).sum());
    let null_deviance = 2.0 * unit * rows.sum::<f64>();
    let saturated = tiles.column_sums(context, |tile, j| {
        tile.weights[j] * Lanes::from_fn(|l| family.saturated(tile.values[j][l]))
    });
    let saturated = unit * saturated.iter().sum::<f64>();
    report.record("ridge", ridge);
    report.record("deviance", 2.0 * half_deviance);
    report.record("deviance_explained", 1.0 - 2.0 * half_deviance / null_deviance);
    report.record("log_likelihood", saturated - half_deviance);
    Ok(LowRankFit::new(CellLaw::Column(family), model).with_ridge_path(path))
}

/// Marks the fit as diverging if any `columns` have an infinite intercept.
pub(super) fn warn_of_unbounded(columns: &[usize], report: &mut Report) {
    if !columns.is_empty() {
        let detail = "the column is the same extreme value throughout, so its intercept is infinite; drop it";
        diverge(report, Place::columns(columns.iter().copied()), detail);
    }
}

/// The fit of intercepts alone.
struct Null {
    intercepts: Vec<f64>,
    /// The columns whose intercept is infinite.
    unbounded: Vec<usize>,
    /// [`Ridge::Auto`]
    ridge: f64,
}

impl Null {
    /// Exact without offsets, and with them under the log link, which is the only one to take any.
    fn new(family: Family, tiles: &Tiles, context: &Context) -> Self {
        let exposure = |tile: &Tile<'_>| match tile.margin.offsets {
            offsets if offsets == Lanes::ZERO => Lanes::splat(1.0),
            offsets => Lanes::from_fn(|l| offsets[l].exp()),
        };
        let sums = tiles.column_sums(context, |tile, j| tile.weights[j] * tile.values[j]);
        let exposures = tiles.column_sums(context, |tile, j| tile.weights[j] * exposure(tile));
        let rates: Vec<f64> = sums.iter().zip(&exposures).map(|(sum, size)| sum / size).collect();
        let unbounded =
            (0..tiles.columns).filter(|&j| family.link(rates[j]).is_infinite()).collect();
        let largest_offset =
            tiles.iter().flat_map(|tile| tile.margin.offsets.0).fold(0.0, f64::max);
        let finite =
            |x: f64| if x.is_finite() { x } else { x.signum() * (SATURATED + largest_offset) };

        let variances = tiles.column_sums(context, |tile, j| {
            let means = exposure(tile) * rates[j];
            tile.weights[j] * tile.weights[j] * Lanes::from_fn(|l| family.variance(means[l]))
        });
        let (n, d) = (tiles.rows, tiles.columns as f64);
        // Data that never varies still gets a ridge: that of a single event.
        let variance = Some(variances.iter().sum::<f64>()).filter(|&sum| sum > 0.0).unwrap_or(1.0);
        Self {
            intercepts: rates.iter().map(|&rate| finite(family.link(rate))).collect(),
            unbounded,
            ridge: tiles.weight_unit * ridge::automatic(n, d, variance / (n * d)),
        }
    }
}

/// Gives an unpenalised `candidate` the objective of its rows solved afresh, which is what its user would get.
///
/// That is more than `margin` above the descent's own only if the columns have run off.
fn rescore(problem: &Problem<'_>, family: Family, candidate: &mut Run, margin: f64) {
    let Run { columns, ending, .. } = candidate;
    let afresh =
        |columns: &Columns| problem.objective_of(&problem.score(&family, columns), columns).0;
    let mut objective = afresh(columns);
    if objective > ending.objective + margin {
        // A row cannot feel a loading that has all but vanished, so those are held just within its reach.
        let least = 0.1 * VANISHING * columns.loadings.norm_max();
        for j in 0..columns.loadings.nrows() {
            let size = columns.loadings.row(j).norm_max();
            if size > 0.0 && size < least {
                columns.loadings.row_mut(j).iter_mut().for_each(|loading| *loading *= least / size);
            }
        }
        (objective, ending.stop) = (afresh(columns), Stop::Diverging);
    }
    ending.objective = objective.min(f64::MAX);
}

/// The columns in which an unpenalised fit runs off even in the rows that have finite scores.
///
/// A fit that nears its infimum at infinity meets any tolerance on the way. It gives itself away by
/// moving on, by whole units, when the tolerance is tightened.
fn running_columns(
    problem: &Problem<'_>,
    family: Family,
    best: &Run,
    scored: &Scored,
    goal: Goal,
    further: impl Fn(Goal) -> Result<Columns>,
) -> Result<Vec<usize>> {
    let reached = problem.extremes(&best.columns, scored);
    let beyond = |limit: &dyn Fn(usize) -> f64, extremes: &[f64]| -> Vec<usize> {
        (0..extremes.len()).filter(|&j| extremes[j] >= limit(j)).collect()
    };
    let furthest = reached.iter().copied().fold(0.0, f64::max);

    // The infimum can also lie where a loading reaches zero while the rows at infinity still use it.
    let loadings = &best.columns.loadings;
    let least = VANISHING * loadings.norm_max();
    let vanished: Vec<usize> =
        (0..reached.len()).filter(|&j| loadings.row(j).norm_max() < least).collect();
    let has_runaways = scored.statuses.contains(&RowStatus::Runaway);
    Ok(match best.ending.stop {
        _ if !vanished.is_empty() && (has_runaways || best.ending.stop == Stop::Diverging) => {
            vanished
        }
        Stop::Diverging => beyond(&|_| 0.5 * furthest, &reached),

        // The profile has a corner where a row comes to be separated, and the descent ends at one.
        Stop::Stalled if furthest > SATURATED || has_runaways => {
            beyond(&|_| 0.5 * furthest, &reached)
        }
        Stop::Converged => {
            let columns = further(Goal { tolerance: 1e-3 * goal.tolerance.min(1e-10), ..goal })?;
            let later = problem.extremes(&columns, &problem.score(&family, &columns));
            beyond(&|j| (1.1 * reached[j]).max(0.5 * SATURATED), &later)
        }
        _ => Vec::new(),
    })
}

fn warn_of_runaways(
    problem: &Problem<'_>,
    scored: &Scored,
    columns: Vec<usize>,
    report: &mut Report,
) {
    let rows = rows_that_are(RowStatus::Runaway, problem.tiles, scored);
    let count = rows.len();
    if !scored.statuses.contains(&RowStatus::Scored) {
        let detail = "the subspace separates every row, so the likelihood has no finite maximum; \
                      set `ridge` above 0 to penalise the fit";
        diverge(report, Place::Whole, detail);
    } else if count > 0 {
        let detail = format!(
            "{count} row(s) have no finite scores: they count at their supremum and are left blank; \
             set `ridge` above 0 to penalise the fit"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::rows(rows), detail);
    }
    if !columns.is_empty() {
        let detail = "the natural parameters run off to infinity, and the subspace with them, so the \
                      likelihood has no finite maximum; set `ridge` above 0 to penalise the fit";
        diverge(report, Place::columns(columns), detail);
    }
}
