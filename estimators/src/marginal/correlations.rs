//! The correlations of the columns, held in whichever form is smaller.

use faer::{Mat, MatRef};

use super::patterns::gram;
use crate::core::{Context, Data, Result};
use crate::numerics::centred::Centred;
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Cholesky, Eigen};
use crate::second_moment::Spectrum;

/// Beyond this many columns their d × d correlations are not formed.
const MAX_MATRIX_COLUMNS: usize = 2000;

/// Up to this many columns they are always formed, however few the rows.
const SMALL_MATRIX_COLUMNS: usize = 200;

pub(super) enum Correlations {
    /// The d × d correlation matrix R.
    Matrix(Mat<f64>),
    /// A matrix A with columns of norm 1, such that R = AᵀA.
    Rows(Mat<f64>),
}

impl Correlations {
    /// The correlations of the columns of the `count` × `d` matrix whose entry (p, j) is `centred(p, j)`,
    /// and the columns' norms. R is formed unless d is large, or well above `count`. Otherwise A is kept,
    /// with rows of zeros appended if it has fewer than `rank`.
    pub(super) fn new(
        count: usize,
        d: usize,
        centred: &dyn Fn(usize, usize) -> f64,
        rank: usize,
    ) -> (Self, Vec<f64>) {
        if is_wide(count, d) {
            let entry = |p: usize, j: usize| if p < count { centred(p, j) } else { 0.0 };
            let mut unit = Mat::from_fn(count.max(rank), d, entry);
            let norms: Vec<f64> =
                unit.col_iter().map(|column| column.norm_l2().max(f64::EPSILON)).collect();
            unit.col_iter_mut().zip(&norms).for_each(|(mut column, norm)| column /= *norm);
            return (Self::Rows(unit), norms);
        }
        Self::from_gram(gram(count, d, centred), f64::EPSILON)
    }

    /// The correlations and the standard deviations of complete `data`, none of whose columns is constant.
    pub(super) fn of_columns(data: &Data<'_>, rank: usize, context: &Context) -> (Self, Vec<f64>) {
        let (n, d) = data.shape();
        let values = data.values();
        let means = data.centre(true);
        let (correlations, norms) = if is_wide(n, d) {
            // Dividing by the range makes the norms independent of the units.
            let ranges: Vec<f64> = data.ranges().iter().map(|(min, max)| max - min).collect();
            let (correlations, norms) =
                Self::new(n, d, &|i, j| (values[(i, j)] - means[j]) / ranges[j], rank);
            (correlations, norms.iter().zip(&ranges).map(|(norm, range)| norm * range).collect())
        } else {
            Self::from_gram(Centred::new(values, &means).gram(context), 0.0)
        };
        (correlations, norms.iter().map(|norm: &f64| norm / (n as f64).sqrt()).collect())
    }

    /// The correlations of columns with this `gram` matrix, and their norms, which count as at least
    /// `min_norm`.
    fn from_gram(mut gram: Mat<f64>, min_norm: f64) -> (Self, Vec<f64>) {
        let norms: Vec<f64> =
            (0..gram.ncols()).map(|j| gram[(j, j)].sqrt().max(min_norm)).collect();
        scale_symmetrically(&mut gram, &Vec::from_iter(norms.iter().map(|norm| norm.recip())));
        (Self::Matrix(gram), norms)
    }

    pub(super) fn columns(&self) -> usize {
        let (Self::Matrix(matrix) | Self::Rows(matrix)) = self;
        matrix.ncols()
    }

    /// The matrix DRD, for the diagonal matrix D of these `scales`.
    pub(super) fn scaled(&self, scales: &[f64]) -> Self {
        match self {
            Self::Matrix(matrix) => {
                let mut scaled = matrix.clone();
                scale_symmetrically(&mut scaled, scales);
                Self::Matrix(scaled)
            }
            Self::Rows(rows) => Self::Rows(linalg::scale_columns(rows.as_ref(), scales)),
        }
    }

    /// The product of R and `block`.
    pub(super) fn times(&self, block: MatRef<'_, f64>) -> Mat<f64> {
        match self {
            Self::Matrix(matrix) => linalg::product(matrix.as_ref(), block),
            Self::Rows(rows) => {
                linalg::product(rows.transpose(), linalg::product(rows.as_ref(), block).as_ref())
            }
        }
    }

    /// At least `rank` of the leading eigenpairs.
    pub(super) fn leading_eigenpairs(&self, rank: usize, context: &Context) -> Result<Eigen> {
        match self {
            Self::Matrix(matrix) => eigenpairs::from_matrix(matrix.as_ref(), rank, context),
            Self::Rows(rows) => {
                let Spectrum { squares, vectors, .. } =
                    Spectrum::compute(rows.as_ref(), &vec![0.0; rows.ncols()], rank, context)?;
                Ok(Eigen { values: squares, vectors })
            }
        }
    }

    /// For each column j, 1 / ((R + `ridge` I)⁻¹)ⱼⱼ, which is about 1 minus its squared multiple
    /// correlation with the others. The ridge keeps duplicate columns from making R singular. `None` if R
    /// is not formed, or the factorisation fails.
    pub(super) fn unexplained_variances(&self, ridge: f64) -> Option<Vec<f64>> {
        let Self::Matrix(matrix) = self else { return None };
        let mut inverse_root = Mat::<f64>::identity(matrix.nrows(), matrix.nrows());
        Cholesky::new(matrix + &inverse_root * ridge)?.forward(inverse_root.as_mut());
        Some(inverse_root.col_iter().map(|column| column.squared_norm_l2().recip()).collect())
    }
}

/// Multiplies both row j and column j of `matrix` by `scales[j]`.
fn scale_symmetrically(matrix: &mut Mat<f64>, scales: &[f64]) {
    for (j, own) in scales.iter().enumerate() {
        let entries = matrix.col_as_slice_mut(j).iter_mut().zip(scales);
        entries.for_each(|(entry, other)| *entry = *entry * other * own);
    }
}

/// Whether the correlations of `rows` × `columns` cells are better held as the cells themselves.
fn is_wide(rows: usize, columns: usize) -> bool {
    columns > MAX_MATRIX_COLUMNS || columns > SMALL_MATRIX_COLUMNS.max(2 * rows)
}
