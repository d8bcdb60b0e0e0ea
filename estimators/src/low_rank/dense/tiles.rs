//! The data as the dense solver reads it: in tiles of sixteen rows, one in each SIMD lane.
//!
//! Missing cells have weight 0, and all weights are divided by the largest. Equal rows may be merged, so
//! a stored ("tiled") row has a count of the data rows that it stands for. Its position is 16 × its
//! tile's index + its lane.

use faer::MatRef;

use crate::core::{Context, Data, split};
use crate::numerics::distinct_rows::DistinctRows;
use crate::numerics::lanes::{LANES, Lanes};

/// The properties of each of a tile's rows.
#[derive(Clone, Copy)]
pub(crate) struct TileRows {
    /// The number of rows of the data that each stands for. It is 0 for padding and for rows that are left out.
    pub counts: Lanes,
    pub offsets: Lanes,
    pub mean_weights: Lanes,
    /// Whether the data came without weights, so that every weight in the tile is 0 or 1. It is false
    /// for explicit weights, even if those are all 0 or 1.
    pub is_unweighted: bool,
}

/// Sixteen rows. The values and the weights have an entry for each column.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    pub values: &'a [Lanes],
    pub weights: &'a [Lanes],
    pub rows: &'a TileRows,
}

/// A run of tiles, which is the unit of work for a thread.
pub(crate) struct Part {
    values: Vec<Lanes>,
    /// The weights of each tile, or one tile of ones if the data has no weights and no missing cells.
    weights: Vec<Lanes>,
    rows: Vec<TileRows>,
    column_weights: Vec<Lanes>,
}

impl Part {
    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile<'_>> {
        (0..self.rows.len()).map(|index| self.tile(index))
    }

    fn tile(&self, index: usize) -> Tile<'_> {
        let d = self.values.len() / self.rows.len();
        let cells = index * d..(index + 1) * d;
        Tile {
            values: &self.values[cells.clone()],
            weights: self.weights.get(cells).unwrap_or(&self.weights),
            rows: &self.rows[index],
        }
    }
}

/// How to tile the data.
#[derive(Clone, Copy)]
pub(crate) struct TilingOptions<'a> {
    pub rank: usize,
    /// Rows with fewer cells of positive weight are left out.
    pub min_cells: usize,
    /// Whether equal rows are stored once, which pays for discrete data.
    pub merges_equal_rows: bool,
    pub offsets: Option<&'a [f64]>,
}

impl TilingOptions<'_> {
    /// Creates the options for a fit under this `ridge`. A ridge determines the scores of a row with a single
    /// cell, and without one it takes k cells.
    pub(crate) fn new(rank: usize, ridge: f64) -> Self {
        let min_cells = if ridge > 0.0 { 1 } else { rank };
        Self { rank, min_cells, merges_equal_rows: false, offsets: None }
    }
}

/// The tiles are split into at most this many parts.
pub(crate) const MAX_PARTS: usize = 32;

/// A whole table in tiles.
pub(crate) struct Tiles {
    pub parts: Vec<Part>,
    pub columns: usize,
    /// For each row of the data, the position of the tiled row that stands for it. It is empty in a
    /// subsample.
    pub positions: Vec<usize>,
    /// The largest weight in the data, by which all weights were divided.
    pub weight_unit: f64,
    /// Whether the data has neither weights nor missing cells. It is false for explicit weights, even if
    /// those are all equal.
    pub is_uniform: bool,
    /// The number of data rows that were not left out, which is the sum of the counts.
    pub rows: f64,
    /// The sum of all weights.
    pub weight: f64,
    /// The sum of each column's weights.
    pub column_weights: Vec<f64>,
}

impl Tiles {
    /// Copies `data` into tiles. Rows with fewer than `options.min_cells` cells of positive weight are
    /// left out, by giving them a count and weights of 0.
    pub(crate) fn new(data: &Data<'_>, options: TilingOptions<'_>, context: &Context) -> Self {
        let (n, d) = data.values().shape();
        let (sources, positions) = if options.merges_equal_rows {
            distinct_rows(data, options.offsets, context)
        } else {
            ((0..n).map(|row| SourceRow { row, count: 1.0 }).collect(), (0..n).collect())
        };
        let is_uniform = data.weights().is_none() && data.missing_cells() == 0;
        let weight_unit = largest_weight(data);

        // Each part keeps its own sums for every column, which must stay small beside its rows.
        let tile_count = sources.len().div_ceil(LANES);
        let sums_per_column = (options.rank + 2).pow(2);
        let work_per_tile = LANES * d * (sums_per_column + 16);
        let max_parts = (sources.len() / sums_per_column).clamp(1, MAX_PARTS);
        let part_length = tile_count.div_ceil(split(tile_count, work_per_tile, max_parts).len());
        let parts = context.map(sources.chunks(LANES * part_length), |sources| {
            build_part(data, sources, options, (!is_uniform).then_some(weight_unit))
        });
        Self::from_parts(parts, positions, weight_unit, is_uniform)
    }

    /// Assembles the table, and sums its rows' counts and its weights.
    fn from_parts(
        parts: Vec<Part>,
        positions: Vec<usize>,
        weight_unit: f64,
        is_uniform: bool,
    ) -> Self {
        let d = parts[0].column_weights.len();
        let rows = parts.iter().flat_map(|part| &part.rows).map(|rows| rows.counts.sum()).sum();
        let total = |j: usize| parts.iter().map(|part| part.column_weights[j].sum()).sum();
        let column_weights: Vec<f64> = (0..d).map(total).collect();
        let weight = column_weights.iter().sum();
        Self { parts, columns: d, positions, weight_unit, is_uniform, rows, weight, column_weights }
    }

    /// Returns a subsample of one tile in every `interval`, with the counts scaled up so that they still
    /// sum to the number of rows. Its `positions` are empty, so it cannot be mapped back to the rows of
    /// the data.
    pub(super) fn sample(&self, interval: usize) -> Self {
        let chosen = || self.iter().skip(interval / 2).step_by(interval);
        let inflation =
            self.rows / chosen().map(|tile| tile.rows.counts.sum()).sum::<f64>().max(1.0);
        let mut part = Part {
            values: chosen().flat_map(|tile| tile.values).copied().collect(),
            weights: chosen().flat_map(|tile| tile.weights).copied().collect(),
            rows: Vec::new(),
            column_weights: vec![Lanes::ZERO; self.columns],
        };
        for tile in chosen() {
            let counts = tile.rows.counts * inflation;
            part.rows.push(TileRows { counts, ..*tile.rows });
            for (sum, &weights) in part.column_weights.iter_mut().zip(tile.weights) {
                *sum += weights * counts;
            }
        }
        Self::from_parts(vec![part], Vec::new(), self.weight_unit, self.is_uniform)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Tile<'_>> {
        self.parts.iter().flat_map(Part::tiles)
    }

    /// Returns the number of tiles.
    pub(crate) fn len(&self) -> usize {
        self.parts.iter().map(|part| part.rows.len()).sum()
    }

    /// Returns the number of tiles in every part but the last.
    pub(crate) fn part_length(&self) -> usize {
        self.parts[0].rows.len()
    }

    /// Returns the tile that holds the tiled row at `position`, and the row's lane in it.
    pub(crate) fn locate(&self, position: usize) -> (Tile<'_>, usize) {
        let index = position / LANES;
        let length = self.part_length();
        (self.parts[index / length].tile(index % length), position % LANES)
    }

    /// Returns Σᵢ countᵢ × valueᵢ over the tiled rows i. `values` yields the sixteen values of each tile
    /// in turn.
    pub(crate) fn sum_over_rows(&self, values: impl Iterator<Item = Lanes>) -> f64 {
        let mut sum = Lanes::ZERO;
        for (tile, values) in self.iter().zip(values) {
            sum += values * tile.rows.counts;
        }
        sum.sum()
    }

    /// Returns, for each column j, Σᵢ countᵢ × termᵢⱼ over the tiled rows i. `term(tile, j)` gives the
    /// sixteen terms of one tile. The cells' weights are not applied.
    pub(crate) fn column_sums(
        &self,
        context: &Context,
        term: impl Fn(&Tile<'_>, usize) -> Lanes + Sync,
    ) -> Vec<f64> {
        let parts = context.map(&self.parts, |part| {
            let mut sums = vec![Lanes::ZERO; self.columns];
            for tile in part.tiles() {
                for (j, sum) in sums.iter_mut().enumerate() {
                    *sum += term(&tile, j) * tile.rows.counts;
                }
            }
            sums
        });
        (0..self.columns).map(|j| parts.iter().map(|sums| sums[j].sum()).sum()).collect()
    }

    /// Returns the weighted mean of `term(tile, j)` in each column j.
    pub(crate) fn column_means(
        &self,
        context: &Context,
        term: impl Fn(&Tile<'_>, usize) -> Lanes + Sync,
    ) -> Vec<f64> {
        let sums = self.column_sums(context, |tile, j| tile.weights[j] * term(tile, j));
        sums.iter().zip(&self.column_weights).map(|(sum, weight)| sum / weight).collect()
    }

    /// Replaces each value y of column j by (y − `centre[j]`) / `scale`.
    pub(crate) fn standardise(&mut self, centre: &[f64], scale: f64, context: &Context) {
        context.map(&mut self.parts, |part| {
            for tile in part.values.chunks_mut(centre.len()) {
                for (values, &centre) in tile.iter_mut().zip(centre) {
                    *values = (*values - centre) * scale.recip();
                }
            }
        });
    }
}

/// Returns the largest weight of an observed cell.
fn largest_weight(data: &Data<'_>) -> f64 {
    let Some(weights) = data.weights() else { return 1.0 };
    let mut largest = f64::MIN_POSITIVE;
    faer::zip!(data.values(), weights).for_each(|faer::unzip!(y, w)| {
        largest = if !y.is_nan() && *w > largest { *w } else { largest }
    });
    largest
}

/// A row of the data, with the number of equal rows that it stands for.
struct SourceRow {
    row: usize,
    count: f64,
}

/// Copies the rows `sources` of `data` into tiles, and pads the last tile with rows of count 0.
///
/// With `weight_unit` = `Some(unit)`, the weights are divided by `unit`, missing cells get the weight
/// and the value 0, and rows with fewer than `options.min_cells` cells of positive weight get a count
/// and weights of 0. `None` is for data without weights or missing cells, whose tiles all share one
/// block of unit weights.
fn build_part(
    data: &Data<'_>,
    sources: &[SourceRow],
    options: TilingOptions<'_>,
    weight_unit: Option<f64>,
) -> Part {
    let d = data.columns();
    let capacity = sources.len().div_ceil(LANES) * d;
    let mut part = Part {
        values: Vec::with_capacity(capacity),
        weights: if weight_unit.is_some() {
            Vec::with_capacity(capacity)
        } else {
            vec![Lanes::splat(1.0); d]
        },
        rows: Vec::new(),
        column_weights: vec![Lanes::ZERO; d],
    };
    for chunk in sources.chunks(LANES) {
        // Padding repeats the last row, so that it takes no more steps than a real one.
        let indices: [usize; LANES] = std::array::from_fn(|l| chunk[l.min(chunk.len() - 1)].row);
        let mut rows = TileRows {
            counts: Lanes::from_fn(|l| chunk.get(l).map_or(0.0, |source| source.count)),
            offsets: Lanes::from_fn(|l| options.offsets.map_or(0.0, |offsets| offsets[indices[l]])),
            mean_weights: Lanes::splat(1.0),
            is_unweighted: data.weights().is_none(),
        };
        if let Some(unit) = weight_unit {
            let mut observed = Lanes::ZERO;
            let mut total_weight = Lanes::ZERO;
            for j in 0..d {
                let y = gather(data.values().col(j), &indices);
                let given = data.weights().map_or(Lanes::splat(1.0), |weights| {
                    let w = gather(weights.col(j), &indices);
                    Lanes::from_fn(|l| w[l] / unit)
                });
                let w = Lanes::from_fn(|l| if y[l].is_nan() { 0.0 } else { given[l] });
                part.values.push(Lanes::from_fn(|l| if w[l] > 0.0 { y[l] } else { 0.0 }));
                part.weights.push(w);
                observed += Lanes::from_fn(|l| if w[l] > 0.0 { 1.0 } else { 0.0 });
                total_weight += w;
            }
            // A row with too few cells is left out, by setting its count and its weights to 0.
            let is_kept = Lanes::from_fn(|l| f64::from(observed[l] >= options.min_cells as f64));
            if is_kept != Lanes::splat(1.0) {
                part.weights.iter_mut().rev().take(d).for_each(|w| *w = *w * is_kept);
            }
            rows.counts = rows.counts * is_kept;
            rows.mean_weights = total_weight * is_kept * (d as f64).recip();
        } else {
            part.values.extend((0..d).map(|j| gather(data.values().col(j), &indices)));
        }
        let tile_weights = &part.weights[part.weights.len() - d..];
        for (sum, &weights) in part.column_weights.iter_mut().zip(tile_weights) {
            *sum += weights * rows.counts;
        }
        part.rows.push(rows);
    }
    part
}

/// Reads the entries of `column` at the ascending `rows`, in one copy if they are consecutive in memory.
#[inline(always)]
fn gather(column: faer::ColRef<'_, f64>, rows: &[usize; LANES]) -> Lanes {
    // Only padding repeats a row, and it comes last.
    let are_consecutive =
        rows[LANES - 1] == rows[0] + LANES - 1 && rows[LANES - 2] < rows[LANES - 1];
    let run =
        column.try_as_col_major().and_then(|column| column.as_slice()[rows[0]..].first_chunk());
    match run {
        Some(&run) if are_consecutive => Lanes(run),
        _ => Lanes::from_fn(|l| column[rows[l]]),
    }
}

/// Returns the first of each set of equal rows with the set's size, and for each row the position of its set.
fn distinct_rows(
    data: &Data<'_>,
    offsets: Option<&[f64]>,
    context: &Context,
) -> (Vec<SourceRow>, Vec<usize>) {
    let offsets = offsets.map(|offsets| MatRef::from_column_major_slice(offsets, data.rows(), 1));
    let tables: Vec<_> =
        [Some(data.values()), data.weights(), offsets].into_iter().flatten().collect();
    let DistinctRows { groups, group_of_row } = DistinctRows::new(&tables, context);
    (
        groups
            .iter()
            .map(|group| SourceRow { row: group.first_row, count: group.count as f64 })
            .collect(),
        group_of_row,
    )
}
