//! Checks that the observed cells and the weights of a dense table determine a low-rank fit.
//!
//! The checks read the table as [`Tiles`]: a copy in blocks of sixteen rows, with the weights divided by
//! the largest and with missing cells at weight 0.

use super::problem::Problem;
use super::tiles::{Tiles, TilingOptions};
use crate::core::{Context, Data, Error, Input, Place, Report, Result, Stop, WarningKind};
use crate::low_rank::shared::checks::{
    refuse_empty_columns, require_rows, warn_of_disconnected_columns,
    warn_of_underdetermined_columns,
};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::order::quantile;

/// Copies `data` into tiles, leaving out the rows with fewer than `options.min_cells` cells of positive
/// weight.
///
/// Returns an error if fewer rows remain than the rank, plus 1 with an `intercept`, or if some column
/// has no cell of positive weight in the remaining rows.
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

/// Lists the columns that have fewer than `least` cells of positive weight in the rows that were not
/// left out.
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
///
/// These are the columns that no chain of shared rows connects to the largest group of columns and,
/// without a ridge, those with fewer observed cells than parameters.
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

/// The limits on the weight ratio of [`warn_of_extreme_weights`] for a log-likelihood, the absolute
/// error and the squared error. Beyond these the objective was measured to miss its minimum by over
/// 0.1%.
const MAX_WEIGHT_RATIOS: [f64; 3] = [3e11, 3e8, 3e13];

/// Warns if the weights are so uneven that a relative tolerance on the objective can be met while the
/// cells of ordinary weight are still poorly fitted. A successful stop reason then becomes `Stalled`.
///
/// The rule is this project's own heuristic. The typical weight is the smaller of two medians: that of
/// the rows' positive mean weights, and that of the columns'. The warning is given if the largest weight
/// is over `MAX_WEIGHT_RATIOS[degree]` times the typical one, and it names the heavy rows or columns.
/// `degree` is the loss's degree of homogeneity in the data: 0 for a log-likelihood, 1 for the absolute
/// error and 2 for the squared error.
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
            "not converged: the largest weight is {ratio:.0e} times the usual one, so the \
                other cells are lost to rounding error. A ratio of 1e6 is already enough to \
                fit a cell almost exactly"
        );
        report.warn(WarningKind::NotConverged, place, detail);
        if report.stop.is_ok() {
            report.stop = Stop::Stalled;
        }
    }
}
