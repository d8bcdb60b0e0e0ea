//! Exponential-family PCA: joint maximum likelihood in any column family.
//!
//! X holds natural parameters, and the objective is half the deviance plus the ridge term. Each row's
//! scores are found by Newton's method, every step of which is a weighted least-squares problem.
//! Without a ridge a row's best scores may be infinite; it then counts at its supremum.

use std::sync::{Mutex, PoisonError};

use super::dense::{
    FinishedFit, Optimum, Problem, RowAccuracy, SCREENING, SolverUnits, StartSearch, Tile, Tiles,
    TilingOptions, choose_ridge, descend, spectral_starts, tiles_to_fit,
};
use super::divergence::{diverging_columns, rescore, warn_of_divergence};
use super::fit::{LowRankFit, NoiseModel};
use super::shared::checks::{mark_diverging, warn_of_infinite_intercepts};
use super::shared::{
    ColumnParameters, NullModel, Run, SAME_MINIMUM, StartPlan, StoppingRule, record_deviance, ridge,
};
use crate::core::{Context, Data, Offset, Place, Remedy, Result, Ridge};
use crate::likelihood::Family;
use crate::numerics::lanes::Lanes;

/// Under `starts=auto`, the spectral start of a complete table is the only one if its weakest component
/// has this many times the variance of the next, and its fit [leaves only noise](leaves_only_noise).
const CLEAR_GAP: f64 = 4.0;

/// The deviance of a binary cell is at most 2 ln 2 on average, and that of a count about 1.15.
const MAX_NOISE_DEVIANCE: f64 = 1.4;

/// The settings that the families share.
#[derive(Clone, Copy)]
pub(super) struct FamilySettings<'a> {
    pub intercept: bool,
    pub ridge: Ridge,
    pub starts: StartPlan,
    pub stopping: StoppingRule,
    pub offset: &'a Offset,
}

/// The rows are solved to this fraction of the columns' tolerance, so that their error is negligible.
const ROW_TOLERANCE_FRACTION: f64 = 1e-2;

/// Fits a low-rank matrix of natural parameters in this `family` by maximum likelihood with a ridge
/// penalty, visiting every cell of `data`.
///
/// It estimates the row offsets, chooses the ridge as `settings` say, minimises from each spectral
/// start and keeps the best run. Without a ridge the maximum may not exist, so it then also warns
/// if parameters diverge, or if another start diverged with a lower objective. The report records
/// the ridge and the deviance.
pub(super) fn fit(
    family: Family,
    settings: FamilySettings<'_>,
    data: &Data<'_>,
    rank: usize,
    context: &Context,
) -> Result<LowRankFit> {
    let FamilySettings { intercept, stopping, .. } = settings;
    let offsets = settings.offset.estimate(data)?;
    let min_cells = if settings.ridge == Ridge::Fixed(0.0) { rank } else { 1 };
    let options =
        TilingOptions { rank, min_cells, merges_equal_rows: true, offsets: offsets.as_deref() };
    let tiles = tiles_to_fit(data, options, intercept, context)?;
    let null = fit_null_model(family, &tiles, intercept, context);

    let automatic = || Ok(automatic_ridge(family, &tiles, &null, context));
    let chosen = choose_ridge(settings.ridge, data, automatic, context, |training, ridge| {
        let settings =
            FamilySettings { ridge: Ridge::Fixed(ridge), starts: StartPlan::SINGLE, ..settings };
        fit(family, settings, training, rank, context)
    })?;
    let ridge = chosen.ridge;
    let units = SolverUnits::identity(tiles.columns);
    let problem = units.problem(&tiles, rank, intercept, ridge, context);

    let mut starts = spectral_starts(&problem, intercept, |tile, j| {
        family.initial_predictors(tile.values[j]) - tile.rows.offsets
    })?;
    starts.spectral.intercepts.clone_from(&null.intercepts);
    let margin = |objective| SAME_MINIMUM * problem.magnitude(&family, objective);
    // This is the lowest objective that any unpenalised descent reached, even one that then diverged.
    let lowest_objective = Mutex::new(f64::INFINITY);
    let run_in_full = |problem: &Problem<'_>, columns: ColumnParameters| {
        let mut run = run_from(problem, family, columns, stopping)?;
        if ridge == 0.0 {
            let objective = run.termination.objective;
            rescore(problem, family, &mut run, margin(objective));
            let mut lowest = lowest_objective.lock().unwrap_or_else(PoisonError::into_inner);
            *lowest = lowest.min(objective);
        }
        Ok(run)
    };
    let search = StartSearch {
        start: &|_, index| Ok(starts.get(index, context)),
        run: &run_in_full,
        screen: &|sample, columns, _| run_from(sample, family, columns, SCREENING),
        margin: &margin,
        is_smooth: true,
    };
    // Without a ridge a start may diverge along a few rows, which no subsample would show.
    let screens_starts = settings.starts.screens_starts && ridge > 0.0;
    let may_be_clear = screens_starts && tiles.is_uniform && starts.gap >= CLEAR_GAP;
    let first = may_be_clear.then(|| search.best(&problem, StartPlan::SINGLE)).transpose()?;
    let best = match first {
        Some(first) if leaves_only_noise(&problem, &first.run) => first,
        _ => search.best(&problem, StartPlan { screens_starts, ..settings.starts })?,
    };

    let optimum =
        Optimum { problem, best: &best, units: &units, ridge, tolerance: stopping.tolerance };
    let FinishedFit { mut model, scored, loss } = optimum.finish(&family)?;
    model.set_offset(settings.offset, data);
    let report = &mut model.report;
    chosen.warn_of_unconverged(report);
    warn_of_infinite_intercepts(&null.unbounded, report);
    if ridge == 0.0 {
        let resume = |stopping| run_from(&problem, family, best.run.columns.clone(), stopping);
        let mut diverging =
            diverging_columns(&problem, family, &best.run, &scored, stopping, resume)?;
        diverging.retain(|j| !null.unbounded.contains(j));
        warn_of_divergence(&problem, &scored, diverging, report);
        let lowest = lowest_objective.into_inner().unwrap_or_else(PoisonError::into_inner);
        if report.stop.is_ok() && best.run.termination.objective > lowest + 2.0 * margin(lowest) {
            let detail = "this is only a local optimum: another start diverged to infinity with a lower objective";
            mark_diverging(report, Place::Whole, detail, [Remedy::increase("ridge")]);
        }
    }
    report.record("ridge", ridge);
    let saturated = saturated_log_likelihood(family, &tiles, context);
    record_deviance(report, loss, null_loss(&problem, family, &null), saturated);
    Ok(LowRankFit::new(NoiseModel::Column(family), model).with_ridge_path(chosen.path))
}

/// Whether `run` converged to a deviance that the family's own noise explains, which is about 1 for a
/// cell. No other minimum can then be much lower.
fn leaves_only_noise(problem: &Problem<'_>, run: &Run) -> bool {
    run.has_succeeded()
        && 2.0 * run.termination.objective <= MAX_NOISE_DEVIANCE * problem.tiles.weight
}

/// Minimises the penalised negative log-likelihood over the loadings and intercepts, starting from
/// `columns`, until the `stopping` rule holds. The rows' scores start at 0, and are solved to
/// [`ROW_TOLERANCE_FRACTION`] of the rule's tolerance. It returns the final column parameters and
/// why it stopped.
fn run_from(
    problem: &Problem<'_>,
    family: Family,
    columns: ColumnParameters,
    stopping: StoppingRule,
) -> Result<Run> {
    let mut factors = problem.with_zero_scores(columns);
    let accuracy = RowAccuracy::Tolerance(ROW_TOLERANCE_FRACTION * stopping.tolerance);
    let termination = descend(problem, &family, accuracy, &mut factors, stopping)?;
    Ok(Run::new(factors.columns, termination))
}

/// Returns half the deviance of the `null` model, under the user's weights.
fn null_loss(problem: &Problem<'_>, family: Family, null: &NullModel) -> f64 {
    let factors = problem.with_zero_scores(null.columns(problem.rank));
    let losses = Problem { ridge: 0.0, ..*problem }.row_objectives(&family, &factors);
    let tile_losses =
        problem.tiles.iter().zip(losses).map(|(tile, losses)| (tile.rows.counts * losses).sum());
    problem.tiles.weight_unit * tile_losses.sum::<f64>()
}

/// Returns the log-likelihood of the model that fits every cell exactly, under the user's weights.
fn saturated_log_likelihood(family: Family, tiles: &Tiles, context: &Context) -> f64 {
    let by_column = tiles.column_sums(context, |tile, j| {
        tile.weights[j] * Lanes::from_fn(|l| family.saturated(tile.values[j][l]))
    });
    tiles.weight_unit * by_column.iter().sum::<f64>()
}

/// Returns exp(offset) for each row of `tile`.
fn exposures(tile: &Tile<'_>) -> Lanes {
    let offsets = tile.rows.offsets;
    if offsets == Lanes::ZERO { Lanes::splat(1.0) } else { Lanes::from_fn(|l| offsets[l].exp()) }
}

/// Fits the model of rank 0, whose natural parameters are the rows' offsets plus, if `intercept` is
/// set, an intercept for each column.
fn fit_null_model(family: Family, tiles: &Tiles, intercept: bool, context: &Context) -> NullModel {
    let totals = tiles.column_sums(context, |tile, j| tile.weights[j] * tile.values[j]);
    let column_exposures = tiles.column_sums(context, |tile, j| tile.weights[j] * exposures(tile));
    let largest_offset = tiles.iter().flat_map(|tile| tile.rows.offsets.0).fold(0.0, f64::max);
    NullModel::new(totals, column_exposures, Some(family), intercept, largest_offset)
}

/// Computes [`Ridge::Auto`] = σ(√n + √d)/4, where σ² is the mean of w² Var(y) over the cells. A cell's
/// variance is taken at its column's mean rate times exp(offset).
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
