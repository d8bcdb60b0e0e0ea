//! What the pattern of observed cells alone says about whether a fit is determined.

use super::solver::{Problem, Tiles, Tiling};
use crate::interface::{Context, Data, Error, Input, Place, Report, Result, Stop, WarningKind};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::order::quantile;

/// Tiles `data` for a fit, or refuses it if too little of it carries weight.
pub(super) fn tiles_to_fit(
    data: &Data<'_>,
    tiling: Tiling<'_>,
    intercept: bool,
    context: &Context,
) -> Result<Tiles> {
    let tiles = Tiles::new(data, tiling, context);
    if tiles.weight == 0.0 && tiling.least_cells == 1 {
        return Err(Error::data("every observed cell has weight 0"));
    }
    let needed = tiling.rank + usize::from(intercept);
    if tiles.rows < needed as f64 {
        return Err(Error::rank(format!(
            "rank {} needs {needed} rows with at least {} cell(s) of positive weight, and there are {}",
            tiling.rank, tiling.least_cells, tiles.rows
        )));
    }
    let empty = columns_with_fewer_cells(&tiles, 1);
    if !empty.is_empty() {
        let detail = "no cell is observed with a positive weight in a row that can be scored";
        return Err(Error::data(detail).at(Place::columns(empty)));
    }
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

/// Warns of columns that the observed cells leave free.
pub(super) fn warn_of_free_columns(problem: &Problem<'_>, report: &mut Report) {
    if problem.tiles.is_uniform {
        return;
    }
    let short = columns_with_fewer_cells(problem.tiles, problem.width());
    if problem.ridge == 0.0 && !short.is_empty() {
        let detail = format!(
            "fewer than {} cells are observed, too few to determine the loadings; lower the rank or set `ridge`",
            problem.width()
        );
        report.warn(WarningKind::NotIdentified, Place::columns(short), detail);
    }
    let apart = columns_apart(problem.tiles);
    if !apart.is_empty() {
        let detail = "no row links these columns to the others, so the two groups' loadings cannot be \
                      compared and the cells between them are arbitrary";
        report.warn(WarningKind::NotIdentified, Place::columns(apart), detail);
    }
}

/// The columns outside the largest group that chains of shared rows connect.
fn columns_apart(tiles: &Tiles) -> Vec<usize> {
    let d = tiles.columns;
    let (mut groups, mut count): (Vec<usize>, usize) = ((0..d).collect(), d);
    for (tile, lane) in tiles.iter().flat_map(|tile| (0..LANES).map(move |lane| (tile, lane))) {
        let mut observed = (0..d).filter(|&j| tile.weights[j][lane] > 0.0);
        let Some(first) = observed.next() else { continue };
        for j in observed {
            let (kept, merged) = (groups[first], groups[j]);
            if kept != merged {
                groups.iter_mut().filter(|group| **group == merged).for_each(|group| *group = kept);
                count -= 1;
            }
        }
        if count == 1 {
            return Vec::new();
        }
    }
    let mut sizes = vec![0_usize; d];
    groups.iter().for_each(|&group| sizes[group] += 1);
    let largest = (0..d).rev().max_by_key(|&group| sizes[group]);
    (0..d).filter(|&j| Some(groups[j]) != largest).collect()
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
