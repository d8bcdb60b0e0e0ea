//! What the pattern of observed cells alone says about whether a fit is determined.

use super::problem::Problem;
use super::tiles::{Tiles, Tiling};
use crate::core::{Context, Data, Error, Input, Place, Report, Result, Stop, WarningKind};
use crate::low_rank::shared::checks::{
    refuse_empty_columns, require_rows, warn_of_disconnected_columns,
    warn_of_underdetermined_columns,
};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::order::quantile;

/// Tiles `data` for a fit, or refuses it if too little of it carries weight.
pub(crate) fn tiles_to_fit(
    data: &Data<'_>,
    tiling: Tiling<'_>,
    intercept: bool,
    context: &Context,
) -> Result<Tiles> {
    let tiles = Tiles::new(data, tiling, context);
    if tiles.weight == 0.0 && tiling.least_cells == 1 {
        return Err(Error::data("every observed cell has weight 0"));
    }
    require_rows(tiles.rows, tiling.least_cells, tiling.rank, intercept)?;
    refuse_empty_columns(columns_with_fewer_cells(&tiles, 1))?;
    Ok(tiles)
}

fn columns_with_fewer_cells(tiles: &Tiles, least: usize) -> Vec<usize> {
    let is_short = |j: usize| {
        let mut cells = 0.0;
        tiles.iter().all(|tile| {
            let (w, counts) = (tile.weights[j], tile.margin.counts);
            cells += Lanes::from_fn(|l| if w[l] > 0.0 { counts[l] } else { 0.0 }).sum();
            cells < least as f64
        })
    };
    (0..tiles.columns).filter(|&j| is_short(j)).collect()
}

/// Warns of the columns whose parameters the pattern of observed cells does not identify.
pub(super) fn warn_of_unidentified_columns(problem: &Problem<'_>, report: &mut Report) {
    let tiles = problem.tiles;
    if tiles.is_uniform {
        return;
    }
    if problem.ridge == 0.0 {
        let columns = columns_with_fewer_cells(tiles, problem.width());
        warn_of_underdetermined_columns(columns, problem.width(), report);
    }
    let d = tiles.columns;
    let rows = tiles.iter().flat_map(|tile| {
        (0..LANES).map(move |lane| (0..d).filter(move |&j| tile.weights[j][lane] > 0.0))
    });
    warn_of_disconnected_columns(d, rows, 0.0, report);
}

/// The largest weight over the usual one at which the light cells still register: under a likelihood, the
/// absolute error and the squared error. Beyond them the objective was measured to miss its minimum by over 0.1%.
const WIDEST_WEIGHTS: [f64; 3] = [3e11, 3e8, 3e13];

/// A fit whose tolerance cannot feel most of its cells has not converged. `degree` is that of the loss.
pub(super) fn warn_of_extreme_weights(tiles: &Tiles, degree: u8, report: &mut Report) {
    if tiles.iter().all(|tile| tile.margin.is_unweighted) {
        return;
    }
    let of_row = |&position: &usize| {
        let (tile, lane) = tiles.locate(position);
        tile.margin.mean_weights[lane]
    };
    let rows: Vec<f64> = tiles.positions.iter().map(of_row).collect();
    let columns: Vec<f64> = tiles.column_weights.iter().map(|sum| sum / tiles.rows).collect();
    // The weights were divided by the largest.
    let [row, column] = [&rows, &columns].map(|all| {
        quantile(&mut all.iter().copied().filter(|&w| w > 0.0).collect::<Vec<f64>>(), 0.5)
    });
    let spread = row.min(column).recip();
    if spread > WIDEST_WEIGHTS[usize::from(degree)] {
        let heavy =
            |all: &[f64]| (0..all.len()).filter(|&at| all[at] * spread.sqrt() > 1.0).collect();
        let place = if row <= column {
            Place::Rows(Input::Weights, heavy(&rows))
        } else {
            Place::Columns(Input::Weights, heavy(&columns))
        };
        let detail = format!(
            "not converged: the largest weight is {spread:.0e} times the usual one, so the other cells are lost in \
             its rounding; a ratio of 1e6 already holds a cell in place"
        );
        report.warn(WarningKind::NotConverged, place, detail);
        report.stop = if report.stop.is_ok() { Stop::Stalled } else { report.stop };
    }
}
