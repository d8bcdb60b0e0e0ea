//! The layout of the vector of parameters that is optimised.
//!
//! Column j has the predictor bⱼ + vⱼ·u, with intercept bⱼ and k slopes vⱼ on the latent u. Its *auxiliary
//! parameters* are any others: ordinal cut points, a dispersion, or noise parameters.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::columns::{Column, Columns};
use crate::numerics::linalg;

/// The layout of a *point*, which holds in this order:
///
/// 1. the *coefficients*: for each of the d columns, its intercept and then its k slopes;
/// 2. the auxiliary parameters of all columns;
/// 3. the parameters of the latent's distribution, if that is learned.
#[derive(Clone, Copy)]
pub(super) struct ParameterLayout {
    pub columns: usize,
    pub rank: usize,
    pub auxiliary_count: usize,
}

impl ParameterLayout {
    pub(super) fn new(columns: &Columns, rank: usize) -> Self {
        Self { columns: columns.len(), rank, auxiliary_count: columns.auxiliary_count() }
    }

    /// The number of coefficients of one column, k + 1.
    pub(super) fn block_size(self) -> usize {
        self.rank + 1
    }

    pub(super) fn coefficient_count(self) -> usize {
        self.columns * self.block_size()
    }

    /// The index of the latent's first parameter, which is the number of the columns' parameters.
    pub(super) fn latent_start(self) -> usize {
        self.coefficient_count() + self.auxiliary_count
    }

    /// The number of coefficients, less the rotations that leave the likelihood of a normal latent unchanged.
    pub(super) fn free_coefficient_count(self) -> usize {
        self.coefficient_count() - self.rank * (self.rank - 1) / 2
    }

    /// The number of identified parameters of the columns: the free coefficients and the auxiliary
    /// parameters.
    pub(super) fn free_count(self) -> usize {
        self.free_coefficient_count() + self.auxiliary_count
    }

    pub(super) fn intercept_index(self, j: usize) -> usize {
        j * self.block_size()
    }

    /// The index of column `j`'s slope on axis `a`.
    pub(super) fn slope_index(self, j: usize, a: usize) -> usize {
        self.intercept_index(j) + 1 + a
    }

    pub(super) fn slope_indices(self, j: usize) -> Range<usize> {
        self.slope_index(j, 0)..self.slope_index(j, self.rank)
    }

    /// The index in a point of auxiliary parameter number `r`.
    pub(super) fn auxiliary_index(self, r: usize) -> usize {
        self.coefficient_count() + r
    }

    /// The indices of all parameters of `column`, which is column `j`: its coefficients, then its auxiliary ones.
    pub(super) fn column_indices(self, j: usize, column: &Column) -> Vec<usize> {
        let auxiliary = column.auxiliary.clone().map(|r| self.auxiliary_index(r));
        (self.intercept_index(j)..self.intercept_index(j + 1)).chain(auxiliary).collect()
    }

    /// The column that a coefficient's `index` belongs to, and its position in that column's block.
    pub(super) fn locate(self, index: usize) -> (usize, usize) {
        (index / self.block_size(), index % self.block_size())
    }

    /// The coefficients as a (k + 1) × d matrix, so that the row (1, u) times it gives the predictors.
    pub(super) fn coefficients(self, point: &[f64]) -> MatRef<'_, f64> {
        let coefficients = &point[..self.coefficient_count()];
        MatRef::from_column_major_slice(coefficients, self.block_size(), self.columns)
    }

    pub(super) fn coefficients_mut(self, point: &mut [f64]) -> MatMut<'_, f64> {
        let coefficients = &mut point[..self.coefficient_count()];
        MatMut::from_column_major_slice_mut(coefficients, self.block_size(), self.columns)
    }

    /// The slopes as a d × k matrix.
    pub(super) fn slopes(self, point: &[f64]) -> MatRef<'_, f64> {
        self.coefficients(point).subrows(1, self.rank).transpose()
    }

    pub(super) fn slopes_mut(self, point: &mut [f64]) -> MatMut<'_, f64> {
        self.coefficients_mut(point).subrows_mut(1, self.rank).transpose_mut()
    }

    pub(super) fn auxiliary(self, point: &[f64]) -> &[f64] {
        &point[self.coefficient_count()..self.latent_start()]
    }

    pub(super) fn latent(self, point: &[f64]) -> &[f64] {
        &point[self.latent_start()..]
    }

    /// The point that has these d `intercepts`, d × k `slopes` and `auxiliary` parameters.
    pub(super) fn pack(
        self,
        intercepts: &[f64],
        slopes: MatRef<'_, f64>,
        auxiliary: &[f64],
    ) -> Vec<f64> {
        let mut point = Vec::with_capacity(self.latent_start());
        for (intercept, slopes) in intercepts.iter().zip(slopes.row_iter()) {
            point.push(*intercept);
            point.extend(slopes.iter());
        }
        point.extend(auxiliary);
        point
    }

    /// The Q × d predictors at the Q × k `nodes`, without offsets.
    pub(super) fn predictors(self, point: &[f64], nodes: MatRef<'_, f64>) -> Mat<f64> {
        linalg::product(design_matrix(nodes).as_ref(), self.coefficients(point))
    }

    /// The squared Euclidean norm of column `j`'s slopes.
    pub(super) fn squared_slope_norm(self, point: &[f64], j: usize) -> f64 {
        point[self.slope_indices(j)].iter().map(|slope| slope * slope).sum()
    }

    /// The columns whose slopes have a norm above `limit`.
    pub(super) fn steep_columns(self, point: &[f64], limit: f64) -> Vec<usize> {
        (0..self.columns).filter(|&j| self.squared_slope_norm(point, j).sqrt() > limit).collect()
    }

    /// Restates the coefficients for a new latent u′, where u = `shift` + `linear` × u′.
    pub(super) fn substitute_latent(
        self,
        point: &mut [f64],
        shift: &[f64],
        linear: MatRef<'_, f64>,
    ) {
        let map = Mat::from_fn(self.block_size(), self.block_size(), |a, c| match (a, c) {
            (0, _) => f64::from(c == 0),
            (_, 0) => shift[a - 1],
            _ => linear[(a - 1, c - 1)],
        });
        let substituted = linalg::product(map.transpose(), self.coefficients(point));
        self.coefficients_mut(point).copy_from(substituted);
    }
}

/// A column of ones, followed by the Q × k `nodes`.
pub(super) fn design_matrix(nodes: MatRef<'_, f64>) -> Mat<f64> {
    let entry = |q: usize, c: usize| if c == 0 { 1.0 } else { nodes[(q, c - 1)] };
    Mat::from_fn(nodes.nrows(), nodes.ncols() + 1, entry)
}
