//! The double-precision maps that fitted encoders are stored and applied as.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::{Data, Result, Table, TableRows, blocks};
use crate::numerics::{linalg, stored};

/// h ↦ Wh + b, with W outputs × inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Affine {
    #[serde(with = "stored")]
    pub weights: Mat<f64>,
    pub intercepts: Vec<f64>,
}

impl Affine {
    /// The map whose matrix [W b] has these cells.
    pub(super) fn from_fn(
        outputs: usize,
        inputs: usize,
        cell: impl Fn(usize, usize) -> f64,
    ) -> Self {
        Self {
            weights: Mat::from_fn(outputs, inputs, &cell),
            intercepts: (0..outputs).map(|i| cell(i, inputs)).collect(),
        }
    }

    /// h ↦ W(h − centre)
    pub(super) fn about(weights: MatRef<'_, f64>, centre: &[f64]) -> Self {
        let shift = |row: faer::RowRef<'_, f64>| -> f64 {
            row.iter().zip(centre).map(|(weight, mean)| -weight * mean).sum()
        };
        Self { weights: weights.to_owned(), intercepts: weights.row_iter().map(shift).collect() }
    }

    pub(super) fn inputs(&self) -> usize {
        self.weights.ncols()
    }

    pub(super) fn outputs(&self) -> usize {
        self.weights.nrows()
    }

    /// A cell of the matrix [W b].
    pub(super) fn cell(&self, i: usize, j: usize) -> f64 {
        if j < self.inputs() { self.weights[(i, j)] } else { self.intercepts[i] }
    }

    /// Maps every row of `rows`.
    pub(super) fn apply(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        let mut results = Mat::zeros(rows.nrows(), self.outputs());
        self.intercepts.iter().enumerate().for_each(|(j, &b)| results.col_as_slice_mut(j).fill(b));
        linalg::multiply_add(results.as_mut(), 1.0, rows, self.weights.transpose());
        results
    }

    /// This map and then `next`.
    pub(super) fn then(&self, next: &Self) -> Self {
        let moved = next.apply(MatRef::from_row_major_slice(&self.intercepts, 1, self.outputs()));
        Self {
            weights: linalg::product(next.weights.as_ref(), self.weights.as_ref()),
            intercepts: moved.row(0).iter().copied().collect(),
        }
    }

    /// This map, with output i then multiplied and shifted by `line(i)`.
    pub(super) fn then_each(&self, line: impl Fn(usize) -> (f64, f64)) -> Self {
        Self::from_fn(self.outputs(), self.inputs(), |i, j| {
            let (factor, offset) = line(i);
            factor * self.cell(i, j) + if j == self.inputs() { offset } else { 0.0 }
        })
    }

    /// Whether it takes `inputs` values and gives at least one.
    pub(super) fn takes(&self, inputs: usize) -> bool {
        self.inputs() == inputs && self.outputs() > 0 && self.intercepts.len() == self.outputs()
    }

    /// The map as a table with a row for each output.
    pub(super) fn table(&self, name: &str, rows: TableRows) -> Table {
        let (m, k) = self.weights.shape();
        let headings = [vec!["intercept".to_owned()], Table::components(k)].concat();
        Table::from_matrix(
            name,
            rows,
            headings,
            Mat::from_fn(m, k + 1, |i, j| self.cell(i, (j + k) % (k + 1))),
        )
    }
}

/// The map whose output i is input `order[i].0` times the sign `order[i].1`.
pub(super) fn ordering(order: &[(usize, f64)]) -> Affine {
    Affine::from_fn(order.len(), order.len(), |i, j| if order[i].0 == j { order[i].1 } else { 0.0 })
}

/// A centre and a unit for each column. Kept apart from [`Affine`], since subtracting the centre
/// first keeps the digits of data with a large offset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scaling {
    pub centres: Vec<f64>,
    /// 0 for a constant column, which then counts for nothing.
    pub units: Vec<f64>,
}

impl Scaling {
    pub(super) fn identity(columns: usize) -> Self {
        Self { centres: vec![0.0; columns], units: vec![1.0; columns] }
    }

    /// The scaling that gives the columns of `values` mean 0 and standard deviation `deviation`.
    pub(super) fn standardising(values: MatRef<'_, f64>, deviation: f64) -> Result<Self> {
        let centres = Data::new(values)?.centre(true);
        let unit = |j: usize| {
            let centred = faer::Col::from_fn(values.nrows(), |i| values[(i, j)] - centres[j]);
            centred.norm_l2() / (values.nrows() as f64).sqrt() / deviation
        };
        Ok(Self { units: (0..values.ncols()).map(unit).collect(), centres })
    }

    pub(super) fn columns(&self) -> usize {
        self.centres.len()
    }

    pub(super) fn apply(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        let mut scaled = rows.to_owned();
        for (j, (&centre, &unit)) in self.centres.iter().zip(&self.units).enumerate() {
            let column = scaled.col_as_slice_mut(j);
            match unit {
                0.0 => column.fill(0.0),
                _ => column.iter_mut().for_each(|y| *y = (*y - centre) / unit),
            }
        }
        scaled
    }

    /// Undoes [`apply`](Self::apply).
    pub(super) fn undo(&self, mut scaled: Mat<f64>) -> Mat<f64> {
        map_cells(&mut scaled, |j, value| value * self.units[j] + self.centres[j]);
        scaled
    }

    /// [`apply`](Self::apply) as one map, for values whose offsets are not large.
    pub(super) fn as_map(&self) -> Affine {
        let factor = |j: usize| if self.units[j] == 0.0 { 0.0 } else { self.units[j].recip() };
        let diagonal =
            Mat::from_fn(self.columns(), self.columns(), |i, j| f64::from(i == j) * factor(j));
        Affine::about(diagonal.as_ref(), &self.centres)
    }

    /// The factor and the offset that undo the scaling of column `j`.
    pub(super) fn undoing(&self, j: usize) -> (f64, f64) {
        (self.units[j], self.centres[j])
    }

    pub(super) fn is_whole(&self) -> bool {
        self.centres.len() == self.units.len()
    }
}

/// Rows mapped at a time, so that wide hidden layers stay in the cache.
const BLOCK_ROWS: usize = 512;

/// `map` of all `rows`, which gives `columns` columns, a block at a time.
pub(super) fn by_blocks(
    rows: MatRef<'_, f64>,
    columns: usize,
    map: impl Fn(MatRef<'_, f64>) -> Mat<f64>,
) -> Mat<f64> {
    let mut results = Mat::zeros(rows.nrows(), columns);
    for block in blocks(0..rows.nrows(), BLOCK_ROWS) {
        let mapped = map(rows.subrows(block.start, block.len()));
        results.subrows_mut(block.start, block.len()).copy_from(mapped);
    }
    results
}

/// Replaces each cell by `map` of its column's number and its value.
pub(super) fn map_cells(matrix: &mut Mat<f64>, map: impl Fn(usize, f64) -> f64) {
    for j in 0..matrix.ncols() {
        matrix.col_as_slice_mut(j).iter_mut().for_each(|value| *value = map(j, *value));
    }
}
