//! The objective on a sparse table, with its gradient.
//!
//! Where the unlisted cells are zeros, the loss is first summed as if every cell were 0, which needs no data.
//! Each listed cell then adds only the difference that its value makes.
//!
//! A fitted value is x = r·c, for the row's vector r = (u, a, 1) and the column's vector c = (v, 1, b).
//! Here u holds the scores, v the loadings, a the row's intercept or offset, and b the column's
//! intercept.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use faer::{MatMut, MatRef};
use pulp::Simd;

use super::poisson_means::{PoissonMeans, Precision, Products, clamped_exp};
use crate::core::{Absent, Context, Sparse, blocks};
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::indexed::partition_rows;
use crate::numerics::indexed::{
    add_parts, dots, gather, padded, padded_width, scatter, split_rows_mut,
};
use crate::numerics::linalg;
use crate::simd;

/// The loss of a cell y whose fitted value is x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SparseLoss {
    /// The squared error (y − x)².
    SquaredError,
    /// Half the Poisson deviance at mean eˣ.
    Poisson,
}

/// The model that is fitted, and its penalties.
#[derive(Clone, Copy)]
pub(crate) struct Specification<'a> {
    pub loss: SparseLoss,
    pub rank: usize,
    pub intercept: bool,
    /// The rows' known offsets.
    pub offsets: Option<&'a [f64]>,
    /// The weight of (‖U‖² + ‖V‖²)/2.
    pub ridge: f64,
    /// If rows have intercepts, the weight of (‖a‖² + ‖b − b̄‖²)/2.
    pub intercept_ridge: Option<f64>,
}

/// The rows or the columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Rows,
    Columns,
}

/// A model on a sparse table.
///
/// A point of its parameter space holds the rows' vectors and then the columns', each padded to `stride` entries.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    pub table: &'a Sparse<'a>,
    pub spec: Specification<'a>,
    pub stride: usize,
    /// The ranges of rows that are the units of work for a thread.
    pub parts: Vec<Range<usize>>,
    /// The same cells by ranges of columns, whose vectors stay in the cache while a pass is among them.
    pub column_blocks: Arc<[Sparse<'a>]>,
    pub context: &'a Context,
    /// The part of the loss that depends on the values alone.
    constant_loss: f64,
    /// The size of the terms that cancel against that part, which sets the rounding error.
    constant_magnitude: f64,
    /// Whether the listed cells enter the loss only through Σ y x.
    is_linear: bool,
}

/// The vectors and gradients of a block of columns may take this much of the second-level cache.
const BLOCK_BYTES: usize = 1 << 19;

/// Fewer blocks of columns than this were measured to gain nothing for their copy of the cells.
const MIN_BLOCKS: usize = 5;

/// With fewer cells than this in a row of a block, starting on each row costs more than the cache saves.
const MIN_CELLS_PER_BLOCK_ROW: usize = 32;

impl<'a> Problem<'a> {
    /// Prepares `table` for repeated evaluations of the model `spec`.
    pub fn new(table: &'a Sparse<'a>, spec: Specification<'a>, context: &'a Context) -> Self {
        let has_zeros = table.absent() == Absent::Zero;
        let mut constant_loss = 0.0;
        let mut constant_magnitude = 0.0;
        if spec.loss == SparseLoss::Poisson {
            for &y in table.stored_values().iter().filter(|y| **y != 0.0 && !y.is_nan()) {
                let log = if y == 1.0 { 0.0 } else { y.ln() };
                constant_loss += y * (log - 1.0);
                constant_magnitude += y * (log + 1.0);
            }
        } else if has_zeros {
            constant_loss = table.squares_about(|_| 0.0).iter().sum();
            constant_magnitude = constant_loss;
        }
        let is_linear =
            has_zeros && (table.is_complete() || !table.stored_values().iter().any(|y| y.is_nan()));

        let stride = padded_width(spec.rank + 2);
        let (n, d) = table.shape();
        let column_bytes = 2 * size_of::<f64>() * stride * d;
        let block_count = column_bytes
            .div_ceil(BLOCK_BYTES)
            .min(table.stored_values().len() / (MIN_CELLS_PER_BLOCK_ROW * n));
        let column_blocks = if block_count >= MIN_BLOCKS && !has_zeros {
            context
                .map(blocks(0..d, d.div_ceil(block_count)), |columns| table.column_range(columns))
                .into()
        } else {
            [table.view()].into()
        };
        let parts = partition_rows(table);
        Self {
            table,
            spec,
            stride,
            parts,
            column_blocks,
            context,
            constant_loss,
            constant_magnitude,
            is_linear,
        }
    }

    /// Returns the same problem under other penalties.
    pub fn with_ridges(&self, ridge: f64, intercept_ridge: Option<f64>) -> Self {
        Self { spec: Specification { ridge, intercept_ridge, ..self.spec }, ..self.clone() }
    }

    /// Returns the point that has these `columns`, and scores of 0.
    pub fn starting_point(&self, columns: &ColumnParameters) -> Vec<f64> {
        let (n, d) = self.table.shape();
        let Specification { rank, offsets, .. } = self.spec;
        let row_entry = |i: usize, a: usize| match a.cmp(&rank) {
            Ordering::Less => 0.0,
            Ordering::Equal => offsets.map_or(0.0, |offsets| offsets[i]),
            Ordering::Greater => 1.0,
        };
        let column_entry = |j: usize, a: usize| match a.cmp(&rank) {
            Ordering::Less => columns.loadings[(j, a)],
            Ordering::Equal => 1.0,
            Ordering::Greater => columns.intercepts[j],
        };
        padded(
            n + d,
            rank + 2,
            |at, a| if at < n { row_entry(at, a) } else { column_entry(at - n, a) },
        )
    }

    /// Lists the entries of one side's vectors that are fitted: the k scores or loadings, and the
    /// intercept if that side has one.
    pub fn free_entries(&self, side: Side) -> Vec<usize> {
        let k = self.spec.rank;
        let spec = &self.spec;
        let intercept = match side {
            Side::Rows => spec.intercept_ridge.map(|_| k),
            Side::Columns => spec.intercept.then_some(k + 1),
        };
        (0..k).chain(intercept).collect()
    }

    /// Splits `point` into the rows' vectors and the columns'.
    pub fn sides<'p>(&self, point: &'p [f64]) -> (&'p [f64], &'p [f64]) {
        point.split_at(self.table.shape().0 * self.stride)
    }

    pub fn sides_mut<'p>(&self, point: &'p mut [f64]) -> (&'p mut [f64], &'p mut [f64]) {
        point.split_at_mut(self.table.shape().0 * self.stride)
    }

    /// Views one side's `vectors` as the rows of a matrix, including the padding.
    pub fn matrix<'p>(&self, vectors: &'p [f64]) -> MatRef<'p, f64> {
        MatRef::from_row_major_slice(vectors, vectors.len() / self.stride, self.stride)
    }

    pub fn matrix_mut<'p>(&self, vectors: &'p mut [f64]) -> MatMut<'p, f64> {
        let count = vectors.len() / self.stride;
        MatMut::from_row_major_slice_mut(vectors, count, self.stride)
    }

    /// Returns the matrix of Poisson means at `point`, in implicit form.
    pub fn poisson_means<'p>(&'p self, point: &'p [f64]) -> PoissonMeans<'p> {
        let (rows, columns) = self.sides(point);
        PoissonMeans {
            table: self.table,
            rows,
            columns,
            width: self.spec.rank + 2,
            context: self.context,
        }
    }

    /// Returns X at row `i` and column `j`.
    pub fn fitted_cell(&self, point: &[f64], i: usize, j: usize) -> f64 {
        let (rows, columns) = self.sides(point);
        let stride = self.stride;
        rows[i * stride..][..stride].iter().zip(&columns[j * stride..]).map(|(r, c)| r * c).sum()
    }

    /// Bounds the rounding error of an `objective` of this size.
    pub fn rounding_error(&self, objective: f64) -> f64 {
        64.0 * f64::EPSILON * (objective.abs() + self.constant_magnitude)
    }

    /// Returns the objective at `point`, and writes its `gradient` with 0 in the entries that are not fitted.
    pub fn evaluate(&self, point: &[f64], precision: Precision, gradient: &mut [f64]) -> f64 {
        gradient.fill(0.0);
        let (rows, columns) = self.sides(point);
        let (row_sums, column_sums) = self.sides_mut(gradient);
        let parts = self.context.map(
            split_rows_mut(row_sums, self.stride, &self.parts),
            |(part, row_sums)| {
                let mut part_sums = vec![0.0; columns.len()];
                let mut loss = 0.0;
                for block in self.column_blocks.iter() {
                    loss += listed_loss(self, block, part.clone(), point, row_sums, &mut part_sums);
                }
                (loss, part_sums)
            },
        );
        add_parts(column_sums, parts.iter().map(|(_, sums)| sums));
        let listed: f64 = parts.iter().map(|(loss, _)| loss).sum();

        let products =
            Products { row_features: rows, column_features: columns, row_sums, column_sums };
        let loss_at_zeros = match (self.table.absent(), self.spec.loss) {
            (Absent::Missing, _) => 0.0,
            (_, SparseLoss::SquaredError) => self.sum_of_squares(products),
            (_, SparseLoss::Poisson) => self.poisson_means(point).add_products(precision, products),
        };
        let penalty = self.add_penalty_gradient(point, gradient);
        self.zero_fixed_entries(gradient);
        self.constant_loss + listed + loss_at_zeros + penalty
    }

    /// Sets to zero the entries of a step or a gradient that are not fitted.
    pub fn zero_fixed_entries(&self, change: &mut [f64]) {
        let k = self.spec.rank;
        let (rows, columns) = self.sides_mut(change);
        for (side, vectors) in [(Side::Rows, rows), (Side::Columns, columns)] {
            for place in (k..k + 2).filter(|place| !self.free_entries(side).contains(place)) {
                vectors[place..].iter_mut().step_by(self.stride).for_each(|x| *x = 0.0);
            }
        }
    }

    /// Adds the gradient of the penalties at `point` to `gradient`, and returns their value.
    pub fn add_penalty_gradient(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let Specification { rank: k, ridge, intercept, intercept_ridge, .. } = self.spec;
        let stride = self.stride;
        let mut squares = 0.0;
        for (vector, slopes) in point.chunks_exact(stride).zip(gradient.chunks_exact_mut(stride)) {
            slopes[..k].iter_mut().zip(vector).for_each(|(slope, x)| *slope += ridge * x);
            squares += vector[..k].iter().map(|x| x * x).sum::<f64>();
        }
        let Some(intercept_ridge) = intercept_ridge else { return 0.5 * ridge * squares };

        let mut intercept_squares = 0.0;
        let mut penalise_entry =
            |vectors: &[f64], slopes: &mut [f64], entry: usize, centre: f64| {
                for (x, slope) in vectors[entry..].iter().zip(&mut slopes[entry..]).step_by(stride)
                {
                    *slope += intercept_ridge * (x - centre);
                    intercept_squares += (x - centre).powi(2);
                }
            };
        let (rows, columns) = self.sides(point);
        let (row_gradient, column_gradient) = self.sides_mut(gradient);
        penalise_entry(rows, row_gradient, k, 0.0);
        if intercept {
            let mean = self.matrix(columns).col(k + 1).sum() / self.table.shape().1 as f64;
            penalise_entry(columns, column_gradient, k + 1, mean);
        }
        0.5 * (ridge * squares + intercept_ridge * intercept_squares)
    }

    /// Returns Σ x² over the cells that are not held out, as the inner product of RᵀR and CᵀC. The rows'
    /// vectors R and the columns' vectors C are the features of `products`. Adds the gradient in R to
    /// its `row_sums`, and the gradient in C to its `column_sums`.
    fn sum_of_squares(&self, products: Products<'_>) -> f64 {
        let Products { row_features: rows, column_features: columns, row_sums, column_sums } =
            products;
        let mut add = |sign: f64, rows: &[f64], columns: &[f64]| {
            let rows = self.matrix(rows);
            let columns = self.matrix(columns);
            let row_gram = linalg::product(rows.transpose(), rows);
            let column_gram = linalg::product(columns.transpose(), columns);
            linalg::multiply_add(self.matrix_mut(row_sums), 2.0 * sign, rows, column_gram.as_ref());
            linalg::multiply_add(
                self.matrix_mut(column_sums),
                2.0 * sign,
                columns,
                row_gram.as_ref(),
            );
            sign * (0..self.stride)
                .map(|a| linalg::column_dot(row_gram.col(a), column_gram.col(a)))
                .sum::<f64>()
        };
        let masked = |vectors: &[f64], are_kept: &[bool]| -> Vec<f64> {
            let mask = |(at, x): (usize, &f64)| x * f64::from(are_kept[at / self.stride]);
            vectors.iter().enumerate().map(mask).collect()
        };
        let mut total = add(1.0, rows, columns);
        if let Some(held_out) = self.table.hidden() {
            total += add(-1.0, &masked(rows, &held_out.rows), &masked(columns, &held_out.columns));
        }
        total
    }
}

/// Returns what the cells that `table` lists in a `part` of the rows add to the loss, and adds their gradient.
#[pulp::with_simd(listed_loss = simd::arch())]
#[inline(always)]
fn listed_loss_with<S: Simd>(
    _: S,
    problem: &Problem<'_>,
    table: &Sparse<'_>,
    part: Range<usize>,
    point: &[f64],
    row_gradients: &mut [f64],
    column_gradients: &mut [f64],
) -> f64 {
    let &Problem { stride, spec, .. } = problem;
    let (rows, columns) = problem.sides(point);
    let mut slopes = Vec::new();
    let mut losses = Vec::new();
    let mut scaled_row = Vec::new();
    let mut work = Vec::new();
    let mut total = 0.0;
    for (i, row_gradient) in part.zip(row_gradients.chunks_exact_mut(stride)) {
        let (indices, values) = table.row(i);
        let row = &rows[i * stride..][..stride];
        if problem.is_linear {
            // The loss is a multiple of r·Σ y c, so no cell's fitted value is needed.
            let factor = if spec.loss == SparseLoss::SquaredError { -2.0 } else { -1.0 };
            scaled_row.clear();
            scaled_row.extend(row.iter().map(|x| factor * x));
            gather::<S>(row_gradient, indices, values, columns);
            scatter::<S>(column_gradients, indices, values, &scaled_row);
            total += row_gradient.iter().zip(&scaled_row).map(|(sum, x)| sum * x).sum::<f64>();
            row_gradient.iter_mut().for_each(|sum| *sum *= factor);
            continue;
        }
        // `slopes` first receives the fitted values.
        dots::<S>(&mut slopes, &mut work, indices, row, columns);
        losses.resize(slopes.len(), 0.0);
        losses_and_slopes::<S>(spec.loss, table.absent(), values, &mut slopes, &mut losses);
        if let Some(weights) = table.weights() {
            for ((slope, loss), w) in
                slopes.iter_mut().zip(&mut losses).zip(&weights[table.span(i)])
            {
                *slope *= w;
                *loss *= w;
            }
        }
        total += sum_in_lanes(&losses);
        gather::<S>(row_gradient, indices, &slopes, columns);
        scatter::<S>(column_gradients, indices, &slopes, row);
    }
    total
}

/// Writes each listed cell's term of the loss to `losses`, and replaces its fitted value in `cells`
/// by the term's slope.
///
/// If `absent` cells are missing, the term is (x − y)² or eˣ − yx. If they are zeros, it is −2yx or −yx,
/// since x² or eˣ is summed over all cells elsewhere. A listed NaN then has the term −x² or −eˣ, which
/// cancels that.
#[inline(always)]
fn losses_and_slopes<S: Simd>(
    loss: SparseLoss,
    absent: Absent,
    values: &[f64],
    cells: &mut [f64],
    losses: &mut [f64],
) {
    // Each case has a loop of its own, which the compiler can vectorise.
    let each = values.iter().zip(cells).zip(losses);
    macro_rules! each_cell {
        (|$y:ident, $x:ident| $terms:expr) => {
            for ((&$y, cell), loss) in each {
                let $x = *cell;
                (*loss, *cell) = $terms;
            }
        };
    }
    // A listed missing value takes back the loss that its cell was given as a zero.
    match (loss, absent) {
        (SparseLoss::SquaredError, Absent::Missing) => {
            each_cell!(|y, x| ((x - y) * (x - y), 2.0 * (x - y)))
        }
        (SparseLoss::SquaredError, _) => each_cell!(|y, x| if y.is_nan() {
            (-x * x, -2.0 * x)
        } else {
            (-2.0 * y * x, -2.0 * y)
        }),
        (SparseLoss::Poisson, Absent::Missing) => {
            each_cell!(|y, x| (clamped_exp::<S>(x) - y * x, clamped_exp::<S>(x) - y))
        }
        (SparseLoss::Poisson, _) => each_cell!(|y, x| if y.is_nan() {
            (-clamped_exp::<S>(x), -clamped_exp::<S>(x))
        } else {
            (-y * x, -y)
        }),
    }
}

/// Sums `values` in eight interleaved accumulators, which the compiler can vectorise.
#[inline(always)]
fn sum_in_lanes(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        for lane in 0..8 {
            sums[lane] += chunk[lane];
        }
    }
    sums.iter().chain(rest).sum()
}
