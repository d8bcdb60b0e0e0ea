//! The regression of each row of a dense table on the same design, over that row's observed cells.
//!
//! With a d × k design L, weights w and a prior precision λ, a row y with means b has the coefficients
//! (λI + Σⱼ wⱼlⱼlⱼᵀ)⁻¹ Σⱼ wⱼlⱼ(yⱼ − bⱼ), where the sums are over the observed cells.

use faer::{Mat, MatRef, RowRef};

use super::centred::project;
use super::linalg::{self, solve_small};
use crate::core::Data;

pub(crate) struct ObservedRegression<'a> {
    /// The k × d transpose of the design, which keeps each lⱼ contiguous.
    design: Mat<f64>,
    weights: Vec<f64>,
    means: &'a [f64],
    prior_precision: f64,
    /// A row is undetermined if a pivot of its normal equations is not above this.
    min_pivot: f64,
}

impl<'a> ObservedRegression<'a> {
    /// Ordinary least squares on the d × k `design`.
    pub(crate) fn least_squares(design: MatRef<'_, f64>, means: &'a [f64], min_pivot: f64) -> Self {
        let weights = vec![1.0; means.len()];
        Self {
            design: design.transpose().to_owned(),
            weights,
            means,
            prior_precision: 0.0,
            min_pivot,
        }
    }

    /// The posterior mean under a standard normal prior, for noise of these `precisions`.
    pub(crate) fn posterior_mean(
        design: MatRef<'_, f64>,
        means: &'a [f64],
        precisions: &[f64],
    ) -> Self {
        let weights = precisions.to_vec();
        Self {
            design: design.transpose().to_owned(),
            weights,
            means,
            prior_precision: 1.0,
            min_pivot: 0.0,
        }
    }

    /// The coefficients of one `row`, which are NaN if its observed cells do not determine them.
    pub(crate) fn solve_row(&self, row: &[f64]) -> Vec<f64> {
        let k = self.design.nrows();
        let mut normal = vec![0.0; k * k];
        normal.iter_mut().step_by(k + 1).for_each(|diagonal| *diagonal = self.prior_precision);
        let mut right = vec![0.0; k];
        for (j, y) in row.iter().enumerate().filter(|(_, y)| !y.is_nan()) {
            let loadings = self.design.col_as_slice(j);
            for (a, (total, sums)) in right.iter_mut().zip(normal.chunks_mut(k)).enumerate() {
                let weighted = self.weights[j] * loadings[a];
                *total += weighted * (y - self.means[j]);
                sums[..=a].iter_mut().zip(loadings).for_each(|(sum, l)| *sum += weighted * l);
            }
        }
        if !solve_small(&mut normal, &mut right, self.min_pivot) {
            right.fill(f64::NAN);
        }
        right
    }

    /// The m × k coefficients of `rows`. A complete row has the d × k `complete_weights` W, which give
    /// its coefficients as Wᵀ(y − b).
    pub(crate) fn solve(&self, rows: &Data<'_>, complete_weights: MatRef<'_, f64>) -> Mat<f64> {
        if let Some(observed) = shared_pattern(rows) {
            return self.solve_on_columns(rows, &observed);
        }
        let mut coefficients = project(rows.dense(), self.means, complete_weights);
        if rows.missing_cells() > 0 {
            let mut row = vec![0.0; rows.columns()];
            for i in 0..rows.rows() {
                rows.copy_row(i, &mut row);
                if row.iter().any(|y| y.is_nan()) {
                    coefficients.row_mut(i).copy_from(RowRef::from_slice(&self.solve_row(&row)));
                }
            }
        }
        coefficients
    }

    /// The coefficients of `rows` that all have exactly the `observed` columns, and so share their normal
    /// equations.
    fn solve_on_columns(&self, rows: &Data<'_>, observed: &[usize]) -> Mat<f64> {
        let k = self.design.nrows();
        let design = Mat::from_fn(k, observed.len(), |a, at| self.design[(a, observed[at])]);
        let weights: Vec<f64> = observed.iter().map(|&j| self.weights[j]).collect();
        let mut weighted = linalg::scale_columns(design.as_ref(), &weights);
        let mut normal = Mat::<f64>::identity(k, k) * self.prior_precision;
        linalg::multiply_add(normal.as_mut(), 1.0, weighted.as_ref(), design.transpose());
        match linalg::Cholesky::new(normal) {
            Some(factor) if factor.pivots().all(|pivot| pivot > self.min_pivot) => {
                factor.solve(weighted.as_mut());
            }
            _ => return Mat::full(rows.rows(), k, f64::NAN),
        }
        let values = rows.values();
        let mut centred = Mat::zeros(rows.rows(), observed.len());
        for (at, &j) in observed.iter().enumerate() {
            let cells = centred.col_as_slice_mut(at).iter_mut().zip(values.col(j).iter());
            cells.for_each(|(cell, y)| *cell = y - self.means[j]);
        }
        linalg::product(centred.as_ref(), weighted.transpose())
    }
}

/// The observed columns, if cells are missing and every row lacks the same ones, as in cross-validation.
fn shared_pattern(rows: &Data<'_>) -> Option<Vec<usize>> {
    let counts = || rows.summaries().iter().map(|column| column.observed);
    let is_shared =
        rows.missing_cells() > 0 && counts().all(|count| count == 0 || count == rows.rows());
    is_shared
        .then(|| counts().enumerate().filter(|&(_, count)| count > 0).map(|(j, _)| j).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Context;

    #[test]
    fn rows_that_lack_the_same_cells_get_what_each_gets_alone() {
        let mut rng = Context::default().rng(0);
        let design = linalg::random_normal(7, 3, &mut rng);
        let mut values = linalg::random_normal(5, 7, &mut rng);
        values.col_mut(2).fill(f64::NAN);
        let means = [0.5, 0.0, 1.0, -1.0, 2.0, 0.0, 0.3];
        let precisions = [1.0, 2.0, 3.0, 0.0, 0.5, 1.0, 4.0];
        for regression in [
            ObservedRegression::least_squares(design.as_ref(), &means, 1e-12),
            ObservedRegression::posterior_mean(design.as_ref(), &means, &precisions),
        ] {
            let together = regression.solve(&Data::new(values.as_ref()).unwrap(), design.as_ref());
            for (i, row) in values.row_iter().enumerate() {
                let alone = regression.solve_row(&Vec::from_iter(row.iter().copied()));
                assert!((together.row(i) - RowRef::from_slice(&alone)).norm_max() < 1e-12);
            }
        }
    }
}
