//! The data as the solver reads it: sixteen rows at a time, repeated rows once, missing cells at weight 0.

use faer::MatRef;

use crate::core::{Context, Data, split};
use crate::numerics::distinct_rows::DistinctRows;
use crate::numerics::lanes::{LANES, Lanes};

/// What a tile knows of each of its rows.
#[derive(Clone, Copy)]
pub(crate) struct Margin {
    /// How many rows of the data this one stands for: 0 for padding and for rows left out.
    pub counts: Lanes,
    pub offsets: Lanes,
    pub mean_weights: Lanes,
    /// Whether every weight in the tile is 0 or 1.
    pub is_unweighted: bool,
}

/// Sixteen rows, by columns.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    pub values: &'a [Lanes],
    pub weights: &'a [Lanes],
    pub margin: &'a Margin,
}

/// The tiles that one thread takes at a time.
pub(crate) struct Part {
    values: Vec<Lanes>,
    /// One tile of ones if the data has no weights and no missing cells.
    weights: Vec<Lanes>,
    margins: Vec<Margin>,
    column_weights: Vec<Lanes>,
}

impl Part {
    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile<'_>> {
        (0..self.margins.len()).map(|index| self.tile(index))
    }

    fn tile(&self, index: usize) -> Tile<'_> {
        let d = self.values.len() / self.margins.len();
        let cells = index * d..(index + 1) * d;
        Tile {
            values: &self.values[cells.clone()],
            weights: self.weights.get(cells).unwrap_or(&self.weights),
            margin: &self.margins[index],
        }
    }
}

/// How to tile the data.
#[derive(Clone, Copy)]
pub(crate) struct Tiling<'a> {
    pub rank: usize,
    /// Rows with fewer cells of positive weight are left out.
    pub least_cells: usize,
    /// Whether to look for repeated rows.
    pub discrete: bool,
    pub offsets: Option<&'a [f64]>,
}

impl Tiling<'_> {
    /// A ridge determines the scores of a row with a single cell; without one it takes k cells.
    pub(crate) fn new(rank: usize, ridge: f64) -> Self {
        let least_cells = if ridge > 0.0 { 1 } else { rank };
        Self { rank, least_cells, discrete: false, offsets: None }
    }
}

pub(crate) struct Tiles {
    pub parts: Vec<Part>,
    pub columns: usize,
    /// For each row of the data, the tiled row that stands for it.
    pub positions: Vec<usize>,
    /// The weights were divided by this, the largest of them.
    pub weight_unit: f64,
    /// Whether every cell has weight 1.
    pub is_uniform: bool,
    /// The number of data rows that take part.
    pub rows: f64,
    /// The sum of all weights.
    pub weight: f64,
    /// The sum of each column's weights.
    pub column_weights: Vec<f64>,
}

impl Tiles {
    pub(crate) fn new(data: &Data<'_>, tiling: Tiling<'_>, context: &Context) -> Self {
        let (n, d) = data.values().shape();
        let (sources, positions) = match tiling.discrete {
            true => distinct_rows(data, tiling.offsets, context),
            false => ((0..n).map(|i| (i, 1.0)).collect(), (0..n).collect()),
        };
        let is_uniform = data.weights().is_none() && data.missing_cells() == 0;
        let weight_unit = largest_weight(data);

        // Each part keeps its own column sums, which must stay small beside its rows.
        let (count, sums) = (sources.len().div_ceil(LANES), (tiling.rank + 2).pow(2));
        let parts = split(count, LANES * d * (sums + 16), (sources.len() / sums).clamp(1, 32));
        let parts = context.map(sources.chunks(LANES * count.div_ceil(parts.len())), |sources| {
            fill_part(data, sources, tiling, (!is_uniform).then_some(weight_unit))
        });
        Self::of_parts(parts, positions, weight_unit, is_uniform)
    }

    fn of_parts(
        parts: Vec<Part>,
        positions: Vec<usize>,
        weight_unit: f64,
        is_uniform: bool,
    ) -> Self {
        let d = parts[0].column_weights.len();
        let margins = || parts.iter().flat_map(|part| &part.margins);
        let rows = margins().map(|margin| margin.counts.sum()).sum();
        let total = |j: usize| parts.iter().map(|part| part.column_weights[j].sum()).sum();
        let column_weights: Vec<f64> = (0..d).map(total).collect();
        let weight = column_weights.iter().sum();
        Self { parts, columns: d, positions, weight_unit, is_uniform, rows, weight, column_weights }
    }

    /// One tile in `every`, with its rows counted so often that they stand for all.
    pub(super) fn sample(&self, every: usize) -> Self {
        let chosen = || self.iter().skip(every / 2).step_by(every);
        let times = self.rows / chosen().map(|tile| tile.margin.counts.sum()).sum::<f64>().max(1.0);
        let mut part = Part {
            values: chosen().flat_map(|tile| tile.values).copied().collect(),
            weights: chosen().flat_map(|tile| tile.weights).copied().collect(),
            margins: Vec::new(),
            column_weights: vec![Lanes::ZERO; self.columns],
        };
        for tile in chosen() {
            let counts = tile.margin.counts * times;
            part.margins.push(Margin { counts, ..*tile.margin });
            part.column_weights
                .iter_mut()
                .zip(tile.weights)
                .for_each(|(sum, &w)| *sum += w * counts);
        }
        Self::of_parts(vec![part], Vec::new(), self.weight_unit, self.is_uniform)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Tile<'_>> {
        self.parts.iter().flat_map(Part::tiles)
    }

    pub(crate) fn len(&self) -> usize {
        self.parts.iter().map(|part| part.margins.len()).sum()
    }

    /// The number of tiles in every part but the last.
    pub(crate) fn part_length(&self) -> usize {
        self.parts[0].margins.len()
    }

    /// The tile that holds the tiled row `position`, and its lane there.
    pub(crate) fn locate(&self, position: usize) -> (Tile<'_>, usize) {
        let (index, length) = (position / LANES, self.part_length());
        (self.parts[index / length].tile(index % length), position % LANES)
    }

    /// For each column j, the sum over the data's rows of `term(tile, j)`.
    pub(crate) fn column_sums(
        &self,
        context: &Context,
        term: impl Fn(&Tile<'_>, usize) -> Lanes + Sync,
    ) -> Vec<f64> {
        let parts = context.map(&self.parts, |part| {
            let mut sums = vec![Lanes::ZERO; self.columns];
            for tile in part.tiles() {
                for (j, sum) in sums.iter_mut().enumerate() {
                    *sum += term(&tile, j) * tile.margin.counts;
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

fn largest_weight(data: &Data<'_>) -> f64 {
    let Some(weights) = data.weights() else { return 1.0 };
    let mut largest = f64::MIN_POSITIVE;
    faer::zip!(data.values(), weights).for_each(|faer::unzip!(y, w)| {
        largest = if !y.is_nan() && *w > largest { *w } else { largest }
    });
    largest
}

/// Tiles the `sources`, each a data row with its count. Without a `weight_unit` all weights are 1.
fn fill_part(
    data: &Data<'_>,
    sources: &[(usize, f64)],
    tiling: Tiling<'_>,
    weight_unit: Option<f64>,
) -> Part {
    let (d, count) = (data.columns(), sources.len().div_ceil(LANES));
    let weights = match weight_unit {
        Some(_) => Vec::with_capacity(count * d),
        None => vec![Lanes::splat(1.0); d],
    };
    let mut part = Part {
        values: Vec::with_capacity(count * d),
        weights,
        margins: Vec::new(),
        column_weights: vec![Lanes::ZERO; d],
    };
    for chunk in sources.chunks(LANES) {
        // Padding repeats the last row, so that it takes no more steps than a real one.
        let rows: [usize; LANES] = std::array::from_fn(|l| chunk[l.min(chunk.len() - 1)].0);
        let mut margin = Margin {
            counts: Lanes::from_fn(|l| chunk.get(l).map_or(0.0, |source| source.1)),
            offsets: Lanes::from_fn(|l| tiling.offsets.map_or(0.0, |offsets| offsets[rows[l]])),
            mean_weights: Lanes::splat(1.0),
            is_unweighted: data.weights().is_none(),
        };
        let (mut cells, mut total) = (Lanes::ZERO, Lanes::ZERO);
        for j in 0..d {
            let y = gather(data.values().col(j), &rows);
            let Some(unit) = weight_unit else {
                part.values.push(y);
                continue;
            };
            let given = data
                .weights()
                .map(|w| gather(w.col(j), &rows))
                .map(|w| Lanes::from_fn(|l| w[l] / unit));
            let given = given.unwrap_or(Lanes::splat(1.0));
            let w = Lanes::from_fn(|l| if y[l].is_nan() { 0.0 } else { given[l] });
            part.values.push(Lanes::from_fn(|l| if w[l] > 0.0 { y[l] } else { 0.0 }));
            part.weights.push(w);
            cells += Lanes::from_fn(|l| if w[l] > 0.0 { 1.0 } else { 0.0 });
            total += w;
        }
        if weight_unit.is_some() {
            let kept = Lanes::from_fn(|l| f64::from(cells[l] >= tiling.least_cells as f64));
            if kept != Lanes::splat(1.0) {
                part.weights.iter_mut().rev().take(d).for_each(|w| *w = *w * kept);
            }
            margin.counts = margin.counts * kept;
            margin.mean_weights = total * kept * (d as f64).recip();
        }
        for (sum, &weights) in
            part.column_weights.iter_mut().zip(&part.weights[part.weights.len() - d..])
        {
            *sum += weights * margin.counts;
        }
        part.margins.push(margin);
    }
    part
}

/// The entries of `column` at the ascending `rows`.
#[inline(always)]
fn gather(column: faer::ColRef<'_, f64>, rows: &[usize; LANES]) -> Lanes {
    let run =
        column.try_as_col_major().and_then(|column| column.as_slice()[rows[0]..].first_chunk());
    match run {
        Some(&run)
            if rows[LANES - 1] == rows[0] + LANES - 1 && rows[LANES - 2] < rows[LANES - 1] =>
        {
            Lanes(run)
        }
        _ => Lanes::from_fn(|l| column[rows[l]]),
    }
}

/// Returns the first of each set of equal rows with the set's size, and for each row the position of its set.
fn distinct_rows(
    data: &Data<'_>,
    offsets: Option<&[f64]>,
    context: &Context,
) -> (Vec<(usize, f64)>, Vec<usize>) {
    let offsets = offsets.map(|offsets| MatRef::from_column_major_slice(offsets, data.rows(), 1));
    let tables: Vec<_> =
        [Some(data.values()), data.weights(), offsets].into_iter().flatten().collect();
    let DistinctRows { groups, group_of_row } = DistinctRows::new(&tables, context);
    (groups.iter().map(|group| (group.first_row, group.count as f64)).collect(), group_of_row)
}
