//! What the pattern of observed cells alone says about whether a fit is determined.

use super::solver::{Problem, Tiles, Tiling};
use crate::interface::{Context, Data, Error, Place, Report, Result, WarningKind};
use crate::numerics::lanes::{LANES, Lanes};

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
