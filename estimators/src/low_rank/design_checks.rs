//! What the pattern of observed cells alone says about whether a fit is determined.

use super::solver::{Problem, Tiles, Tiling};
use crate::core::{Context, Data, Error, Input, Place, Report, Result, Stop, WarningKind};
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
    let form = (tiling.rank, intercept, tiling.least_cells);
    require_rows_and_columns(tiles.rows, form, columns_with_fewer_cells(&tiles, 1))?;
    Ok(tiles)
}

/// Refuses a fit with too few `rows` that have `least_cells`, or with columns that are `empty` in those.
pub(super) fn require_rows_and_columns(
    rows: f64,
    (rank, intercept, least_cells): (usize, bool, usize),
    empty: Vec<usize>,
) -> Result<()> {
    let needed = rank + usize::from(intercept);
    if rows < needed as f64 {
        return Err(Error::rank(format!(
            "rank {rank} needs {needed} rows with at least {least_cells} cell(s) of positive weight, and there are {rows}"
        )));
    } else if !empty.is_empty() {
        let detail = "no cell is observed with a positive weight in a row that can be scored";
        return Err(Error::data(detail).at(Place::columns(empty)));
    }
    Ok(())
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
    if problem.ridge == 0.0 {
        let short = columns_with_fewer_cells(problem.tiles, problem.width());
        warn_of_short_columns(short, problem.width(), report);
    }
    warn_of_columns_apart(&linked_groups(problem.tiles), 0.0, report);
}

/// Warns of any `columns` with fewer cells than the parameters that they `need`.
pub(super) fn warn_of_short_columns(columns: Vec<usize>, need: usize, report: &mut Report) {
    if !columns.is_empty() {
        let detail = format!(
            "fewer than {need} cells are observed, too few to determine the loadings; lower the rank or set `ridge`"
        );
        report.warn(WarningKind::NotIdentified, Place::columns(columns), detail);
    }
}

/// Warns of the columns outside the largest of their `groups`, if they are over this `share` of all.
pub(super) fn warn_of_columns_apart(groups: &[usize], share: f64, report: &mut Report) {
    let mut sizes = vec![0_usize; groups.len()];
    groups.iter().for_each(|&group| sizes[group] += 1);
    let largest = (0..groups.len()).rev().max_by_key(|&group| sizes[group]);
    let apart: Vec<usize> = (0..groups.len()).filter(|&j| Some(groups[j]) != largest).collect();
    if apart.len() as f64 > share * groups.len() as f64 {
        let detail = "no row links these columns to the others, so the two groups' loadings cannot be \
                      compared and the cells between them are arbitrary";
        report.warn(WarningKind::NotIdentified, Place::columns(apart), detail);
    }
}

/// For each column, one column of the group that chains of shared rows connect it to.
fn linked_groups(tiles: &Tiles) -> Vec<usize> {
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
            break;
        }
    }
    groups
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
