//! Exponential-family PCA: joint maximum likelihood in any column family.
//!
//! X holds natural parameters, and the objective is half the deviance plus the ridge term. Each row's
//! scores are found by Newton's method, every step of which is a weighted least-squares problem.
//! Without a ridge a row's best scores may be infinite; it then counts at its supremum.

use std::sync::{Mutex, PoisonError};

use super::dense::{
    Effort, Optimum, Problem, RowStatus, SCREENING, Scored, SolverUnits, StartSearch, Tile, Tiles,
    Tiling, choose_ridge, descend, rows_that_are, spectral_starts, tiles_to_fit,
};
use super::fit::{CellLaw, LowRankFit};
use super::shared::checks::{mark_diverging, warn_of_infinite_intercepts};
use super::shared::{
    ColumnParameters, NullModel, Run, SAME_MINIMUM, SATURATED, StartPlan, StoppingRule,
    record_deviance, ridge,
};
use crate::core::{Context, Data, Offset, Place, Report, Result, Ridge, Stop, WarningKind};
use crate::likelihood::Family;
use crate::numerics::lanes::Lanes;

/// The settings that the families share.
#[derive(Clone, Copy)]
pub(super) struct JointSettings<'a> {
    pub intercept: bool,
    pub ridge: Ridge,
    pub starts: StartPlan,
    pub stopping: StoppingRule,
    pub offset: &'a Offset,
}

/// The rows are solved to this share of the columns' tolerance, so that their error is not felt.
const ROW_TOLERANCE: f64 = 1e-2;

/// A loading below this share of the largest is on its way to zero.
const VANISHING: f64 = 1e-7;

pub(super) fn fit(
    family: Family,
    settings: JointSettings<'_>,
    data: &Data<'_>,
    rank: usize,
    context: &Context,
) -> Result<LowRankFit> {
    let JointSettings { intercept, stopping, .. } = settings;
    let offsets = settings.offset.estimate(data)?;
    let any_ridge = if settings.ridge == Ridge::Fixed(0.0) { 0.0 } else { 1.0 };
    let tiling =
        Tiling { discrete: true, offsets: offsets.as_deref(), ..Tiling::new(rank, any_ridge) };
    let tiles = tiles_to_fit(data, tiling, intercept, context)?;
    let null = fit_null_model(family, &tiles, intercept, context);

    let trial = |training: &Data<'_>, ridge: f64| {
        let starts = StartPlan::SINGLE;
        let settings = JointSettings { ridge: Ridge::Fixed(ridge), starts, ..settings };
        fit(family, settings, training, rank, context)
    };
    let automatic = || Ok(automatic_ridge(family, &tiles, &null, context));
    let chosen = choose_ridge(settings.ridge, data, automatic, context, trial)?;
    let ridge = chosen.ridge;
    let units = SolverUnits::none(tiles.columns);
    let problem = units.problem(&tiles, (rank, intercept), ridge, context);

    let mut starts = spectral_starts(&problem, intercept, |tile, j| {
        family.guess(tile.values[j]) - tile.margin.offsets
    })?;
    if intercept {
        starts.spectral.intercepts.clone_from(&null.intercepts);
    }
    let run = |problem: &Problem<'_>, columns: ColumnParameters, stopping: StoppingRule| {
        let mut state = problem.state(columns);
        let effort = Effort::Within(ROW_TOLERANCE * stopping.tolerance);
        let termination = descend(problem, &family, effort, &mut state, stopping)?;
        Ok(Run::new(state.columns, termination))
    };
    let margin = |objective| SAME_MINIMUM * problem.magnitude(&family, objective);
    let lowest = Mutex::new(f64::INFINITY);
    let in_full = |problem: &Problem<'_>, columns: ColumnParameters| {
        let mut candidate = run(problem, columns, stopping)?;
        if ridge == 0.0 {
            let descended = candidate.termination.objective;
            rescore(problem, family, &mut candidate, margin(descended));
            let mut lowest = lowest.lock().unwrap_or_else(PoisonError::into_inner);
            *lowest = lowest.min(descended);
        }
        Ok(candidate)
    };
    // Without a ridge a start may run off along a few rows, which no sample would show.
    let screens_starts = settings.starts.screens_starts && ridge > 0.0;
    let best = StartSearch {
        start: &|_, index| Ok(starts.get(index, context)),
        run: &in_full,
        screen: &|sample, columns, _| run(sample, columns, SCREENING),
        margin: &margin,
        is_smooth: true,
    }
    .best(&problem, StartPlan { screens_starts, ..settings.starts })?;

    let solution =
        Optimum { problem, best: &best, units: &units, ridge, tolerance: stopping.tolerance };
    let (mut model, scored, half_deviance) = solution.finish(&family)?;
    model.set_offset(settings.offset, data);
    let report = &mut model.report;
    chosen.warn_of_unconverged(report);
    let constant = &null.unbounded;
    warn_of_infinite_intercepts(constant, report);
    if ridge == 0.0 {
        let further = |stopping| {
            run(&problem, best.run.columns.clone(), stopping).map(|further| further.columns)
        };
        let running = running_columns(&problem, family, &best.run, &scored, stopping, further)?;
        let running = running.into_iter().filter(|j| !constant.contains(j)).collect();
        warn_of_runaways(&problem, &scored, running, report);
        let lowest = lowest.into_inner().unwrap_or_else(PoisonError::into_inner);
        if report.stop.is_ok() && best.run.termination.objective > lowest + 2.0 * margin(lowest) {
            let detail = "this is only a local optimum: another start ran off to infinity with a lower objective; \
                          set `ridge` above 0 to penalise the fit";
            mark_diverging(report, Place::Whole, detail, []);
        }
    }

    let unit = tiles.weight_unit;
    let null_columns = null.columns(rank);
    let rows =
        Problem { ridge: 0.0, ..problem }.row_objectives(&family, &problem.state(null_columns));
    let rows =
        tiles.iter().zip(rows).map(|(tile, objectives)| (tile.margin.counts * objectives).sum());
    let null_loss = unit * rows.sum::<f64>();
    let saturated = tiles.column_sums(context, |tile, j| {
        tile.weights[j] * Lanes::from_fn(|l| family.saturated(tile.values[j][l]))
    });
    let saturated = unit * saturated.iter().sum::<f64>();
    report.record("ridge", ridge);
    record_deviance(report, half_deviance, null_loss, saturated);
    Ok(LowRankFit::new(CellLaw::Column(family), model).with_ridge_path(chosen.path))
}

/// Returns exp(offset) for each row of `tile`.
fn exposures(tile: &Tile<'_>) -> Lanes {
    let offsets = tile.margin.offsets;
    if offsets == Lanes::ZERO { Lanes::splat(1.0) } else { Lanes::from_fn(|l| offsets[l].exp()) }
}

/// Fits the columns' intercepts alone.
fn fit_null_model(family: Family, tiles: &Tiles, intercept: bool, context: &Context) -> NullModel {
    let totals = tiles.column_sums(context, |tile, j| tile.weights[j] * tile.values[j]);
    let column_exposures = tiles.column_sums(context, |tile, j| tile.weights[j] * exposures(tile));
    let largest_offset = tiles.iter().flat_map(|tile| tile.margin.offsets.0).fold(0.0, f64::max);
    NullModel::new(totals, column_exposures, Some(family), intercept, largest_offset)
}

/// Computes [`Ridge::Auto`] from the variances of the cells at their columns' mean rates.
fn automatic_ridge(family: Family, tiles: &Tiles, null: &NullModel, context: &Context) -> f64 {
    let rates: Vec<f64> =
        null.totals.iter().zip(&null.exposures).map(|(total, exposure)| total / exposure).collect();
    let variances = tiles.column_sums(context, |tile, j| {
        let means = exposures(tile) * rates[j];
        tile.weights[j] * tile.weights[j] * Lanes::from_fn(|l| family.variance(means[l]))
    });
    let total_variance = variances.iter().sum();
    tiles.weight_unit
        * ridge::automatic_from_total(tiles.rows, tiles.columns as f64, total_variance)
}

/// Gives an unpenalised `candidate` the objective of its rows solved afresh, which is what its user would get.
///
/// That is more than `margin` above the descent's own only if the columns have run off.
fn rescore(problem: &Problem<'_>, family: Family, candidate: &mut Run, margin: f64) {
    let Run { columns, termination, .. } = candidate;
    let afresh = |columns: &ColumnParameters| {
        problem.objective_of(&problem.score(&family, columns), columns).0
    };
    let mut objective = afresh(columns);
    if objective > termination.objective + margin {
        // A row cannot feel a loading that has all but vanished, so those are held just within its reach.
        let least = 0.1 * VANISHING * columns.loadings.norm_max();
        for j in 0..columns.loadings.nrows() {
            let size = columns.loadings.row(j).norm_max();
            if size > 0.0 && size < least {
                columns.loadings.row_mut(j).iter_mut().for_each(|loading| *loading *= least / size);
            }
        }
        (objective, termination.stop) = (afresh(columns), Stop::Diverging);
    }
    termination.objective = objective.min(f64::MAX);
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
    stopping: StoppingRule,
    further: impl Fn(StoppingRule) -> Result<ColumnParameters>,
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
    Ok(match best.termination.stop {
        _ if !vanished.is_empty() && (has_runaways || best.termination.stop == Stop::Diverging) => {
            vanished
        }
        Stop::Diverging => beyond(&|_| 0.5 * furthest, &reached),

        // The profile has a corner where a row comes to be separated, and the descent ends at one.
        Stop::Stalled if furthest > SATURATED || has_runaways => {
            beyond(&|_| 0.5 * furthest, &reached)
        }
        Stop::Converged => {
            let columns = further(StoppingRule {
                tolerance: 1e-3 * stopping.tolerance.min(1e-10),
                ..stopping
            })?;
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
        mark_diverging(report, Place::Whole, detail, []);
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
        mark_diverging(report, Place::columns(columns), detail, []);
    }
}
