//! What the observed cells and the weights of a dense table say about whether a fit is determined.

use super::problem::Problem;
use super::tiles::{Tiles, TilingOptions};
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
    options: TilingOptions<'_>,
    intercept: bool,
    context: &Context,
) -> Result<Tiles> {
    let tiles = Tiles::new(data, options, context);
    if tiles.weight == 0.0 && options.min_cells == 1 {
        return Err(Error::data("every observed cell has weight 0"));
    }
    require_rows(tiles.rows, options.min_cells, options.rank, intercept)?;
    refuse_empty_columns(columns_with_fewer_cells(&tiles, 1))?;
    Ok(tiles)
}

/// Lists the columns that have fewer than `least` cells of positive weight in the rows that take part.
fn columns_with_fewer_cells(tiles: &Tiles, least: usize) -> Vec<usize> {
    let is_short = |j: usize| {
        let mut cells = 0.0;
        tiles.iter().all(|tile| {
            let w = tile.weights[j];
            let counts = tile.rows.counts;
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

/// The largest ratio of the heaviest weight to the median at which the light cells still register, for a loss
/// of degree 0, 1 and 2. Beyond these the objective was measured to miss its minimum by over 0.1%.
const MAX_WEIGHT_RATIOS: [f64; 3] = [3e11, 3e8, 3e13];

/// Marks a fit as stalled if its weights are so uneven that the tolerance cannot feel most cells. `degree` is
/// that of the loss.
pub(super) fn warn_of_extreme_weights(tiles: &Tiles, degree: u8, report: &mut Report) {
    if tiles.iter().all(|tile| tile.rows.is_unweighted) {
        return;
    }
    let mean_weight = |&position: &usize| {
        let (tile, lane) = tiles.locate(position);
        tile.rows.mean_weights[lane]
    };
    let row_weights: Vec<f64> = tiles.positions.iter().map(mean_weight).collect();
    let column_weights: Vec<f64> =
        tiles.column_weights.iter().map(|sum| sum / tiles.rows).collect();
    let positive_median = |weights: &[f64]| {
        quantile(&mut weights.iter().copied().filter(|&w| w > 0.0).collect::<Vec<f64>>(), 0.5)
    };
    let row_median = positive_median(&row_weights);
    let column_median = positive_median(&column_weights);
    // The largest weight is 1.
    let ratio = row_median.min(column_median).recip();
    if ratio > MAX_WEIGHT_RATIOS[usize::from(degree)] {
        let heavy = |weights: &[f64]| {
            (0..weights.len()).filter(|&at| weights[at] * ratio.sqrt() > 1.0).collect()
        };
        let place = if row_median <= column_median {
            Place::Rows(Input::Weights, heavy(&row_weights))
        } else {
            Place::Columns(Input::Weights, heavy(&column_weights))
        };
        let detail = format!(
            "not converged: the largest weight is {ratio:.0e} times the usual one, so the other cells are lost in \
             its rounding; a ratio of 1e6 already holds a cell in place"
        );
        report.warn(WarningKind::NotConverged, place, detail);
        if report.stop.is_ok() {
            report.stop = Stop::Stalled;
        }
    }
}
