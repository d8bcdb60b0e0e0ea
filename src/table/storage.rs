//! The forms in which the values of a table are stored.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Absent, SinglePrecision, Sparse};

/// A cell's row, column and value.
pub type Triplet = (u32, u32, f64);

/// The values of a table, with NaN for a missing cell. The table that holds them knows their shape.
#[derive(Clone, Debug)]
pub enum Storage<'a> {
    /// Every cell, in row-major order.
    Dense(Vec<f64>),
    /// Every cell, in the caller's memory. It is copied before any change.
    Borrowed(MatRef<'a, f64>),
    /// The caller's matrix in single precision.
    Single(SinglePrecision<'a>),
    /// The cells that a file lists, and what the others are. Only the readers use this form, since
    /// it is cheap to transpose. A `Frame` compresses it at once.
    Triplets(Vec<Triplet>, Absent),
    /// Compressed sparse rows.
    Sparse(Sparse<'a>),
}

impl Default for Storage<'_> {
    fn default() -> Self {
        Self::Dense(Vec::new())
    }
}

impl Storage<'_> {
    /// The row-major values of a [`Dense`](Self::Dense) table. The slice is empty for any other form.
    pub fn dense(&self) -> &[f64] {
        match self {
            Self::Dense(values) => values,
            _ => &[],
        }
    }

    /// The row-major values, to be changed. Borrowed and sparse values are first copied into that form.
    #[inline]
    pub fn dense_mut(&mut self) -> &mut Vec<f64> {
        if !matches!(self, Self::Dense(_)) {
            *self = Self::Dense(self.to_row_major());
        }
        let Self::Dense(values) = self else { unreachable!("the storage was just made dense") };
        values
    }

    #[cold]
    fn to_row_major(&self) -> Vec<f64> {
        match self {
            Self::Dense(values) => values.clone(),
            Self::Borrowed(matrix) => row_major(*matrix),
            Self::Single(table) => row_major(table.values()),
            Self::Sparse(table) => table.dense_rows(0..table.shape().0),
            Self::Triplets(..) => unreachable!("triplets are compressed before they are changed"),
        }
    }

    /// The listed cells of a table in [`Triplets`](Self::Triplets) form, and what the others are.
    pub fn triplets(&self) -> Option<(&[Triplet], Absent)> {
        match self {
            Self::Triplets(cells, absent) => Some((cells, *absent)),
            _ => None,
        }
    }

    /// Keeps these `columns` of the `width` that there are, in the given order.
    ///
    /// Dense values are compacted in place, so that a large table is never held twice.
    pub fn keep_columns(&mut self, columns: &[usize], width: usize) {
        match self {
            Self::Sparse(table) => *table = table.select_columns(columns),
            Self::Triplets(cells, _) => {
                let mut new_positions = vec![None; width];
                for (&j, position) in columns.iter().zip(0..) {
                    new_positions[j] = Some(position);
                }
                cells.retain_mut(|(_, column, _)| {
                    let Some(position) = new_positions[*column as usize] else { return false };
                    *column = position;
                    true
                });
            }
            Self::Dense(_) | Self::Borrowed(_) | Self::Single(_) => {
                let values = self.dense_mut();
                let rows = values.len() / width;
                let kept = columns.len();
                let mut row = vec![0.0; kept];
                for i in 0..rows {
                    for (y, &j) in row.iter_mut().zip(columns) {
                        *y = values[i * width + j];
                    }
                    values[i * kept..][..kept].copy_from_slice(&row);
                }
                values.truncate(rows * kept);
                values.shrink_to_fit();
            }
        }
    }
}

/// Copies `matrix` row by row, in double precision.
fn row_major<T: Copy + Into<f64>>(matrix: MatRef<'_, T>) -> Vec<f64> {
    let mut values = Vec::with_capacity(matrix.nrows() * matrix.ncols());
    for row in matrix.row_iter() {
        match row.try_as_row_major() {
            Some(row) => values.extend(row.as_slice().iter().map(|&y| y.into())),
            None => values.extend(row.iter().map(|&y| y.into())),
        }
    }
    values
}
