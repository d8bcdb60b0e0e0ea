//! Fitted values, which a low-rank fit computes one cell at a time on demand.

use std::cmp::Ordering;
use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

/// The expected value of any cell of some rows. A low-rank fit gives it without forming the dense table.
#[derive(Clone)]
pub struct Fitted(Form);

#[derive(Clone)]
enum Form {
    Dense(Mat<f64>),
    /// Cell (i, j) is `mean` of the dot product of column i of `rows` and column j of `columns`.
    ///
    /// Row i has the factor (uᵢ, aᵢ, 1) and column j has (vⱼ, 1, bⱼ), so the product is uᵢ·vⱼ + aᵢ + bⱼ.
    Factored {
        rows: Mat<f64>,
        columns: Mat<f64>,
        mean: Arc<dyn Fn(f64) -> f64 + Send + Sync>,
    },
}

impl From<Mat<f64>> for Fitted {
    fn from(values: Mat<f64>) -> Self {
        Self(Form::Dense(values))
    }
}

impl Fitted {
    /// The values `mean(uᵢ·vⱼ + aᵢ + bⱼ)` from m × k `scores` u, d × k `loadings` v, `row_terms` a and `intercepts` b.
    pub(crate) fn from_factors(
        scores: &Mat<f64>,
        row_terms: Option<&[f64]>,
        loadings: &Mat<f64>,
        intercepts: &[f64],
        mean: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let k = scores.ncols();
        let rows = Mat::from_fn(k + 2, scores.nrows(), |a, i| match a.cmp(&k) {
            Ordering::Less => scores[(i, a)],
            Ordering::Equal => row_terms.map_or(0.0, |terms| terms[i]),
            Ordering::Greater => 1.0,
        });
        let columns = Mat::from_fn(k + 2, loadings.nrows(), |a, j| match a.cmp(&k) {
            Ordering::Less => loadings[(j, a)],
            Ordering::Equal => 1.0,
            Ordering::Greater => intercepts[j],
        });
        Self(Form::Factored { rows, columns, mean: Arc::new(mean) })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        match &self.0 {
            Form::Dense(values) => values.shape(),
            Form::Factored { rows, columns, .. } => (rows.ncols(), columns.ncols()),
        }
    }

    /// The cell in row `i` and column `j`; NaN if the row could not be scored.
    #[inline]
    pub fn cell(&self, i: usize, j: usize) -> f64 {
        match &self.0 {
            Form::Dense(values) => values[(i, j)],
            Form::Factored { rows, columns, mean } => {
                let factors = rows.col_as_slice(i).iter().zip(columns.col_as_slice(j));
                mean(factors.map(|(u, v)| u * v).sum())
            }
        }
    }

    /// Appends one row and one column, which stand for any row or column that the fit has not seen.
    ///
    /// In factored form they have scores and loadings of 0, and the column has the mean intercept.
    /// In dense form the new row holds the column means, and the new column the row means.
    #[must_use]
    #[doc(hidden)]
    pub fn with_unseen(mut self) -> Self {
        let (m, d) = self.shape();
        match &mut self.0 {
            Form::Dense(values) => {
                let column_means: Vec<f64> =
                    values.col_iter().map(|c| mean_ignoring_nan(c.iter())).collect();
                values.resize_with(m + 1, d, |_, j| column_means[j]);
                let row_means: Vec<f64> =
                    values.row_iter().map(|row| mean_ignoring_nan(row.iter())).collect();
                values.resize_with(m + 1, d + 1, |i, _| row_means[i]);
            }
            Form::Factored { rows, columns, .. } => {
                // The new row has the factor (0, 0, 1), and the new column (0, 1, the mean intercept).
                let last = rows.nrows() - 1;
                let mean_intercept = mean_ignoring_nan(columns.row(last).iter());
                rows.resize_with(last + 1, m + 1, |a, _| f64::from(a == last));
                columns.resize_with(last + 1, d + 1, |a, _| {
                    if a == last { mean_intercept } else { f64::from(a + 1 == last) }
                });
            }
        }
        self
    }

    /// Moves column i to the position `kept[i]` in a table of `count` columns, whose other columns
    /// are NaN.
    pub(crate) fn scatter_columns(mut self, kept: &[usize], count: usize) -> Self {
        let (Form::Dense(columns) | Form::Factored { columns, .. }) = &mut self.0;
        let mut scattered = Mat::full(columns.nrows(), count, f64::NAN);
        for (&j, column) in kept.iter().zip(columns.col_iter()) {
            scattered.col_mut(j).copy_from(column);
        }
        *columns = scattered;
        self
    }

    /// All m × d values as a dense matrix.
    pub fn into_matrix(self) -> Mat<f64> {
        match self.0 {
            Form::Dense(values) => values,
            Form::Factored { rows, columns, mean } => {
                let mut values = Mat::zeros(rows.ncols(), columns.ncols());
                matmul(&mut values, Accum::Replace, rows.transpose(), &columns, 1.0, Par::Seq);
                for j in 0..values.ncols() {
                    values.col_as_slice_mut(j).iter_mut().for_each(|x| *x = mean(*x));
                }
                values
            }
        }
    }
}

fn mean_ignoring_nan<'a>(values: impl Iterator<Item = &'a f64>) -> f64 {
    let known = values.filter(|x| !x.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    sum / count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_cells_and_the_dense_matrix_follow_the_definition() {
        let scores = faer::mat![[1.0, 2.0], [f64::NAN, f64::NAN], [0.5, -1.0]];
        let loadings = faer::mat![[1.0, 0.0], [2.0, 3.0]];
        let row_terms = [10.0, 0.0, 20.0];
        let fitted =
            Fitted::from_factors(&scores, Some(&row_terms), &loadings, &[100.0, 200.0], |x| -x);
        let dense = fitted.clone().into_matrix();
        for (i, j, expected) in [(0, 0, -111.0), (0, 1, -218.0), (2, 0, -120.5), (2, 1, -218.0)] {
            assert_eq!([fitted.cell(i, j), dense[(i, j)]], [expected; 2]);
        }
        assert!(fitted.cell(1, 0).is_nan() && dense[(1, 1)].is_nan());
    }
}
