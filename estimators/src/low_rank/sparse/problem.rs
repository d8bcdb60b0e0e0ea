//! The objective on a sparse table, with its gradient.
//!
//! Where the unlisted cells are zeros, the loss is first summed as if every cell were 0, which needs no data. Each
//! listed cell then adds only the difference that its value makes.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use faer::{MatMut, MatRef};
use pulp::Simd;

use super::means::{Means, Precision, mean_at};
use crate::core::{Absent, Context, Sparse, blocks};
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::indexed::partition_rows;
use crate::numerics::indexed::{
    add_parts, dots, gather, padded, padded_width, scatter, split_rows_mut,
};
use crate::numerics::linalg;
use crate::simd;

/// The loss of a cell y at x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Law {
    /// (y − x)²
    Gaussian,
    /// Half the deviance at mean eˣ.
    Poisson,
}

/// What is fitted, and under which penalties.
#[derive(Clone, Copy)]
pub(crate) struct Form<'a> {
    pub law: Law,
    pub rank: usize,
    pub intercept: bool,
    /// The rows' fixed terms.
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

/// A point holds the rows' vectors and then the columns', each padded to the `stride`.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    pub table: &'a Sparse<'a>,
    pub form: Form<'a>,
    pub stride: usize,
    pub parts: Vec<Range<usize>>,
    /// The same cells by ranges of columns, whose vectors stay in the cache while a pass is among them.
    pub slabs: Arc<[Sparse<'a>]>,
    pub context: &'a Context,
    /// The part of the loss that depends on the values alone, and the size of the terms that cancel against it.
    constant: (f64, f64),
    /// Whether the listed cells enter the loss only through Σ y x.
    is_linear: bool,
}

/// What a slab's columns and their gradients may take of the second-level cache.
const SLAB_BYTES: usize = 1 << 19;

/// Fewer slabs than this were measured to gain nothing for their copy of the cells.
const LEAST_SLABS: usize = 5;

/// With fewer cells than this in a row of a slab, starting on each row costs more than the cache saves.
const LEAST_RUN: usize = 32;

impl<'a> Problem<'a> {
    pub fn new(table: &'a Sparse<'a>, form: Form<'a>, context: &'a Context) -> Self {
        let has_zeros = table.absent() == Absent::Zero;
        let known = table.listed().iter().filter(|y| **y != 0.0 && !y.is_nan());
        let constant = match form.law {
            Law::Gaussian if has_zeros => [table.squares_about(|_| 0.0).iter().sum(); 2].into(),
            Law::Gaussian => (0.0, 0.0),
            Law::Poisson => known.fold((0.0, 0.0), |sum, &y| {
                let log = if y == 1.0 { 0.0 } else { y.ln() };
                (sum.0 + y * (log - 1.0), sum.1 + y * (log + 1.0))
            }),
        };
        let is_linear =
            has_zeros && (table.is_complete() || !table.listed().iter().any(|y| y.is_nan()));
        let (stride, parts) = (padded_width(form.rank + 2), partition_rows(table));
        let (n, d) = table.shape();
        let count =
            (16 * stride * d).div_ceil(SLAB_BYTES).min(table.listed().len() / (LEAST_RUN * n));
        let slabs = match count >= LEAST_SLABS && !has_zeros {
            true => {
                context.map(blocks(0..d, d.div_ceil(count)), |columns| table.slab(columns)).into()
            }
            false => [table.view()].into(),
        };
        Self { table, form, stride, parts, slabs, context, constant, is_linear }
    }

    /// The same problem under other penalties.
    pub fn penalised(&self, ridge: f64, intercept_ridge: Option<f64>) -> Self {
        Self { form: Form { ridge, intercept_ridge, ..self.form }, ..self.clone() }
    }

    /// Returns the point that has these `columns`, and scores of 0.
    pub fn starting_point(&self, columns: &ColumnParameters) -> Vec<f64> {
        let (n, d) = self.table.shape();
        let Form { rank, offsets, .. } = self.form;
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

    /// The places in one side's vectors that are fitted.
    pub fn free(&self, side: Side) -> Vec<usize> {
        let (k, form) = (self.form.rank, &self.form);
        let own = match side {
            Side::Rows => form.intercept_ridge.map(|_| k),
            Side::Columns => form.intercept.then_some(k + 1),
        };
        (0..k).chain(own).collect()
    }

    /// The rows' part of `point`, and the columns'.
    pub fn sides<'p>(&self, point: &'p [f64]) -> (&'p [f64], &'p [f64]) {
        point.split_at(self.table.shape().0 * self.stride)
    }

    pub fn sides_mut<'p>(&self, point: &'p mut [f64]) -> (&'p mut [f64], &'p mut [f64]) {
        point.split_at_mut(self.table.shape().0 * self.stride)
    }

    /// One side's `vectors` as the rows of a matrix, padding and all.
    pub fn matrix<'p>(&self, vectors: &'p [f64]) -> MatRef<'p, f64> {
        MatRef::from_row_major_slice(vectors, vectors.len() / self.stride, self.stride)
    }

    pub fn matrix_mut<'p>(&self, vectors: &'p mut [f64]) -> MatMut<'p, f64> {
        let count = vectors.len() / self.stride;
        MatMut::from_row_major_slice_mut(vectors, count, self.stride)
    }

    /// The Poisson means at `point`.
    pub fn means<'p>(&'p self, point: &'p [f64]) -> Means<'p> {
        Means {
            table: self.table,
            sides: self.sides(point),
            width: self.form.rank + 2,
            context: self.context,
        }
    }

    /// X at row `i` and column `j`.
    pub fn cell(&self, point: &[f64], i: usize, j: usize) -> f64 {
        let ((rows, columns), stride) = (self.sides(point), self.stride);
        rows[i * stride..][..stride].iter().zip(&columns[j * stride..]).map(|(r, c)| r * c).sum()
    }

    /// How far rounding can move an `objective` of this size.
    pub fn rounding(&self, objective: f64) -> f64 {
        64.0 * f64::EPSILON * (objective.abs() + self.constant.1)
    }

    /// The objective at `point`. Writes its `gradient`, with 0 in the places that are not fitted.
    pub fn evaluate(&self, point: &[f64], precision: Precision, gradient: &mut [f64]) -> f64 {
        gradient.fill(0.0);
        let ((rows, columns), (of_rows, of_columns)) =
            (self.sides(point), self.sides_mut(gradient));
        let parts = self.context.map(
            split_rows_mut(of_rows, self.stride, &self.parts),
            |(part, of_rows)| {
                let mut of_columns = vec![0.0; columns.len()];
                let of_slab = |slab| {
                    listed_loss(self, slab, part.clone(), (rows, columns), of_rows, &mut of_columns)
                };
                (self.slabs.iter().map(of_slab).sum::<f64>(), of_columns)
            },
        );
        add_parts(of_columns, parts.iter().map(|part| &part.1));
        let listed: f64 = parts.iter().map(|part| part.0).sum();
        let of_zeros = match (self.table.absent(), self.form.law) {
            (Absent::Missing, _) => 0.0,
            (_, Law::Gaussian) => self.sum_of_squares((rows, columns), (of_rows, of_columns)),
            (_, Law::Poisson) => {
                self.means(point).weigh(precision, (rows, columns), (of_rows, of_columns))
            }
        };
        let penalty = self.penalise(point, gradient);
        self.hold_fixed(gradient);
        self.constant.0 + listed + of_zeros + penalty
    }

    /// Clears the places of a `change` that are not fitted.
    pub fn hold_fixed(&self, change: &mut [f64]) {
        let (k, (rows, columns)) = (self.form.rank, self.sides_mut(change));
        for (side, vectors) in [(Side::Rows, rows), (Side::Columns, columns)] {
            for place in (k..k + 2).filter(|place| !self.free(side).contains(place)) {
                vectors[place..].iter_mut().step_by(self.stride).for_each(|x| *x = 0.0);
            }
        }
    }

    /// The penalties at `point`. Adds their `gradient`.
    pub fn penalise(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let (Form { rank: k, ridge, intercept, intercept_ridge, .. }, stride) =
            (self.form, self.stride);
        let (mut squares, mut intercept_squares) = (0.0, 0.0);
        for (own, slopes) in point.chunks_exact(stride).zip(gradient.chunks_exact_mut(stride)) {
            slopes[..k].iter_mut().zip(own).for_each(|(slope, x)| *slope += ridge * x);
            squares += own[..k].iter().map(|x| x * x).sum::<f64>();
        }
        let Some(weight) = intercept_ridge else { return 0.5 * ridge * squares };
        let ((rows, columns), (of_rows, of_columns)) =
            (self.sides(point), self.sides_mut(gradient));
        let usual = self.matrix(columns).col(k + 1).sum() / self.table.shape().1 as f64;
        let sides = [(rows, of_rows, k, 0.0), (columns, of_columns, k + 1, usual)];
        for (own, slopes, place, centre) in sides.into_iter().take(1 + usize::from(intercept)) {
            for (x, slope) in own[place..].iter().zip(&mut slopes[place..]).step_by(stride) {
                *slope += weight * (x - centre);
                intercept_squares += (x - centre).powi(2);
            }
        }
        0.5 * (ridge * squares + weight * intercept_squares)
    }

    /// Σ x² over the cells that are not hidden, from the two sides' Gram matrices. Adds its gradient.
    fn sum_of_squares(
        &self,
        (rows, columns): (&[f64], &[f64]),
        (of_rows, of_columns): (&mut [f64], &mut [f64]),
    ) -> f64 {
        let mut add = |sign: f64, rows: &[f64], columns: &[f64]| {
            let (r, c) = (self.matrix(rows), self.matrix(columns));
            let (of_r, of_c) =
                (linalg::product(r.transpose(), r), linalg::product(c.transpose(), c));
            linalg::multiply_add(self.matrix_mut(of_rows), 2.0 * sign, r, of_c.as_ref());
            linalg::multiply_add(self.matrix_mut(of_columns), 2.0 * sign, c, of_r.as_ref());
            sign * (0..self.stride)
                .map(|a| linalg::column_dot(of_r.col(a), of_c.col(a)))
                .sum::<f64>()
        };
        let only = |vectors: &[f64], are_kept: &[bool]| -> Vec<f64> {
            vectors
                .iter()
                .enumerate()
                .map(|(at, x)| x * f64::from(are_kept[at / self.stride]))
                .collect()
        };
        let hidden = self
            .table
            .hidden()
            .map(|block| (only(rows, &block.rows), only(columns, &block.columns)));
        add(1.0, rows, columns) + hidden.map_or(0.0, |(rows, columns)| add(-1.0, &rows, &columns))
    }
}

/// What the cells of a slab in a `part` of the rows add to the loss and to its gradient.
#[pulp::with_simd(listed_loss = simd::arch())]
#[inline(always)]
fn listed_loss_with<S: Simd>(
    _: S,
    problem: &Problem<'_>,
    table: &Sparse<'_>,
    part: Range<usize>,
    sides: (&[f64], &[f64]),
    of_rows: &mut [f64],
    of_columns: &mut [f64],
) -> f64 {
    let (&Problem { stride, form, .. }, (rows, columns)) = (problem, sides);
    let (mut cells, mut losses, mut work, mut total) = (Vec::new(), Vec::new(), Vec::new(), 0.0);
    for (i, of_row) in part.zip(of_rows.chunks_exact_mut(stride)) {
        let ((indices, values), row) = (table.row(i), &rows[i * stride..][..stride]);
        if problem.is_linear {
            let slope = if form.law == Law::Gaussian { -2.0 } else { -1.0 };
            cells.clear();
            cells.extend(row.iter().map(|x| slope * x));
            gather::<S>(of_row, indices, values, columns);
            scatter::<S>(of_columns, indices, values, &cells);
            total += of_row.iter().zip(&cells).map(|(sum, x)| sum * x).sum::<f64>();
            of_row.iter_mut().for_each(|sum| *sum *= slope);
            continue;
        }
        dots::<S>((&mut cells, &mut work), indices, row, columns);
        losses.resize(cells.len(), 0.0);
        into_slopes::<S>((form.law, table.absent()), values, &mut cells, &mut losses);
        if let Some(weights) = table.weights() {
            for ((slope, loss), w) in cells.iter_mut().zip(&mut losses).zip(&weights[table.span(i)])
            {
                (*slope, *loss) = (*slope * w, *loss * w);
            }
        }
        total += sum_in_lanes(&losses);
        gather::<S>(of_row, indices, &cells, columns);
        scatter::<S>(of_columns, indices, &cells, row);
    }
    total
}

/// Replaces each x among `cells` by the slope of its listed cell's term, and writes the terms to `losses`.
#[inline(always)]
fn into_slopes<S: Simd>(
    kind: (Law, Absent),
    values: &[f64],
    cells: &mut [f64],
    losses: &mut [f64],
) {
    let each = values.iter().zip(cells).zip(losses);
    macro_rules! each_cell {
        (|$y:ident, $x:ident| $terms:expr) => {
            for ((&$y, cell), loss) in each {
                let $x = *cell;
                (*loss, *cell) = $terms;
            }
        };
    }
    // A listed gap takes back the loss that it was given as a zero.
    match kind {
        (Law::Gaussian, Absent::Missing) => each_cell!(|y, x| ((x - y) * (x - y), 2.0 * (x - y))),
        (Law::Gaussian, _) => each_cell!(|y, x| if y.is_nan() {
            (-x * x, -2.0 * x)
        } else {
            (-2.0 * y * x, -2.0 * y)
        }),
        (Law::Poisson, Absent::Missing) => {
            each_cell!(|y, x| (mean_at::<S>(x) - y * x, mean_at::<S>(x) - y))
        }
        (Law::Poisson, _) => each_cell!(|y, x| if y.is_nan() {
            (-mean_at::<S>(x), -mean_at::<S>(x))
        } else {
            (-y * x, -y)
        }),
    }
}

#[inline(always)]
fn sum_in_lanes(values: &[f64]) -> f64 {
    let ((chunks, rest), mut sums) = (values.as_chunks::<8>(), [0.0; 8]);
    for chunk in chunks {
        for lane in 0..8 {
            sums[lane] += chunk[lane];
        }
    }
    sums.iter().chain(rest).sum()
}
