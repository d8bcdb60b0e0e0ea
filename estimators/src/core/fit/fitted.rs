//! Fitted values that are worked out a cell at a time.

use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use crate::simd::scalar_dot;

/// The expected value of any cell of some rows. A low-rank fit gives it without writing out the table.
#[derive(Clone)]
pub struct Fitted(Form);

#[derive(Clone)]
enum Form {
    Whole(Mat<f64>),
    /// A cell is `mean` of the product of its row's column in `rows` and its column's in `columns`.
    Factored {
        rows: Mat<f64>,
        columns: Mat<f64>,
        mean: Arc<dyn Fn(f64) -> f64 + Send + Sync>,
    },
}

impl From<Mat<f64>> for Fitted {
    fn from(values: Mat<f64>) -> Self {
        Self(Form::Whole(values))
    }
}

impl Fitted {
    /// The `mean` of aᵢ + bⱼ + uᵢ·vⱼ, from the m × k scores and the rows' terms, and the d × k loadings and the intercepts.
    pub(crate) fn factored(
        (scores, terms): (&Mat<f64>, Option<&[f64]>),
        (loadings, intercepts): (&Mat<f64>, &[f64]),
        mean: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let k = scores.ncols();
        let rows = Mat::from_fn(k + 2, scores.nrows(), |a, i| match a.checked_sub(k) {
            None => scores[(i, a)],
            Some(0) => terms.map_or(0.0, |terms| terms[i]),
            Some(_) => 1.0,
        });
        let columns = Mat::from_fn(k + 2, loadings.nrows(), |a, j| match a.checked_sub(k) {
            None => loadings[(j, a)],
            Some(0) => 1.0,
            Some(_) => intercepts[j],
        });
        Self(Form::Factored { rows, columns, mean: Arc::new(mean) })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        match &self.0 {
            Form::Whole(values) => values.shape(),
            Form::Factored { rows, columns, .. } => (rows.ncols(), columns.ncols()),
        }
    }

    /// The cell in row `i` and column `j`; NaN if the row could not be scored.
    #[inline]
    pub fn cell(&self, i: usize, j: usize) -> f64 {
        match &self.0 {
            Form::Whole(values) => values[(i, j)],
            Form::Factored { rows, columns, mean } => {
                mean(scalar_dot(rows.col_as_slice(i), columns.col_as_slice(j)))
            }
        }
    }

    /// The same values with one more row and column, for any row or column that the fit has not seen.
    ///
    /// They add nothing of their own: no factor, and the mean intercept. A fit that is not factored gives the mean of the others.
    #[must_use]
    #[doc(hidden)]
    pub fn with_unseen(mut self) -> Self {
        let (m, d) = self.shape();
        match &mut self.0 {
            Form::Whole(values) => {
                let of_columns: Vec<f64> = values.col_iter().map(|c| mean_of(c.iter())).collect();
                values.resize_with(m + 1, d, |_, j| of_columns[j]);
                let of_rows: Vec<f64> = values.row_iter().map(|row| mean_of(row.iter())).collect();
                values.resize_with(m + 1, d + 1, |i, _| of_rows[i]);
            }
            Form::Factored { rows, columns, .. } => {
                let last = rows.nrows() - 1;
                let usual = mean_of(columns.row(last).iter());
                rows.resize_with(last + 1, m + 1, |a, _| f64::from(a == last));
                columns.resize_with(last + 1, d + 1, |a, _| {
                    if a == last { usual } else { f64::from(a + 1 == last) }
                });
            }
        }
        self
    }

    /// These columns as the `kept` of `count`, with NaN in the others.
    pub(crate) fn widened(mut self, kept: &[usize], count: usize) -> Self {
        let (Form::Whole(narrow) | Form::Factored { columns: narrow, .. }) = &mut self.0;
        let mut all = Mat::full(narrow.nrows(), count, f64::NAN);
        kept.iter().zip(narrow.col_iter()).for_each(|(&j, own)| all.col_mut(j).copy_from(own));
        *narrow = all;
        self
    }

    /// All m × d values as a dense matrix.
    pub fn into_matrix(self) -> Mat<f64> {
        match self.0 {
            Form::Whole(values) => values,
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

/// Over the values that are known.
fn mean_of<'a>(values: impl Iterator<Item = &'a f64>) -> f64 {
    let known = values.filter(|x| !x.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    sum / count
}
