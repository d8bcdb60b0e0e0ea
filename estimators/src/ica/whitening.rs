//! Whitening that finds the data's rank after scaling its columns, so that units cannot hide a direction.

use std::sync::OnceLock;

use faer::{Mat, MatMut, MatRef};

use crate::core::{Context, Data, Error, Result, Work, split};
use crate::numerics::centred::Centred;
use crate::numerics::linalg;

/// Below this fraction of the largest, an eigenvalue of the correlations has under nine correct
/// digits.
const MIN_GRAM_EIGENVALUE: f64 = 1e-7;

/// The data on its k leading principal components, each with variance 1 (divisor n).
pub(crate) struct Whitened {
    /// The d × k matrix that a centred row is multiplied by to whiten it.
    pub whitener: Mat<f64>,
    /// The d × k matrix that takes a whitened row back to the data's units.
    pub dewhitener: Mat<f64>,
    /// Each component's standard deviation in the standardised data, as a fraction of the largest
    /// there.
    pub relative_scales: Vec<f64>,
    /// The fraction of the total variance that the components hold.
    pub variance_explained: f64,
    /// What the columns were multiplied by to choose the components, up to a common factor.
    pub weights: Vec<f64>,
    rows: Vec<f64>,
    /// A copy of `rows` in single precision, made on first use.
    single_rows: OnceLock<Vec<f32>>,
}

impl Whitened {
    /// Whitens `data` onto `rank` principal components. They are those of the correlations if
    /// `correlation`, and otherwise those of the data in its own units. It is an error if fewer
    /// than `rank` singular values of the standardised data exceed their rounding error.
    pub(super) fn new(
        data: &Data<'_>,
        rank: usize,
        correlation: bool,
        context: &Context,
    ) -> Result<Self> {
        let n = data.rows();
        let d = data.columns();
        let centre = data.centre(true);
        let centred = Centred::new(data.values(), &centre);
        let StandardisedSvd { lengths, values, vectors } = StandardisedSvd::new(centred, context)?;

        // What rounding, of the stored values or in the arithmetic, can leave in direction a.
        let rounding = |a: usize| {
            let stored = |j: usize| {
                (vectors[(j, a)] * data.summaries()[j].magnitude() * reciprocal_or_zero(lengths[j]))
                    .powi(2)
            };
            let squares = n as f64 * (0..d).map(stored).sum::<f64>();
            f64::EPSILON * (squares.sqrt() + 4.0 * (n.max(d) as f64).sqrt() * values[0])
        };
        let significant: Vec<usize> =
            (0..values.len()).filter(|&a| values[a] > rounding(a)).collect();
        if significant.len() < rank {
            return Err(Error::rank(format!(
                "the centred data has rank {}, and {rank} components were asked for",
                significant.len()
            )));
        }

        let root_n = (n as f64).sqrt();
        let scaled_vectors = |cell: &dyn Fn(usize, usize) -> f64| {
            Mat::from_fn(d, significant.len(), |j, a| {
                vectors[(j, significant[a])] * cell(j, significant[a])
            })
        };
        // The covariance matrix is factor · factorᵀ.
        let factor = scaled_vectors(&|j, a| lengths[j] * values[a] / root_n);
        let inverse_factor =
            scaled_vectors(&|j, a| reciprocal_or_zero(lengths[j]) * root_n / values[a]);
        let leading = if correlation || rank == significant.len() {
            Mat::identity(significant.len(), rank)
        } else {
            linalg::principal_axes(factor.as_ref())?.right.subcols(0, rank).to_owned()
        };
        let whitener = linalg::product(inverse_factor.as_ref(), leading.as_ref());
        let dewhitener = linalg::product(factor.as_ref(), leading.as_ref());
        let relative_scale = |c: usize| {
            let gain = |a: usize| (leading[(a, c)] * values[0] / values[significant[a]]).powi(2);
            (0..significant.len()).map(gain).sum::<f64>().sqrt().recip()
        };
        let weights: Vec<f64> = lengths
            .iter()
            .map(|&length| if correlation { reciprocal_or_zero(length) } else { 1.0 })
            .collect();
        let weighted_norm =
            |matrix: &Mat<f64>| linalg::scale_columns(matrix.transpose(), &weights).norm_l2();
        Ok(Self {
            rows: whiten(centred, whitener.as_ref(), context),
            single_rows: OnceLock::new(),
            relative_scales: (0..rank).map(relative_scale).collect(),
            variance_explained: (weighted_norm(&dewhitener) / weighted_norm(&factor)).powi(2),
            weights,
            whitener,
            dewhitener,
        })
    }

    /// The whitened data as a k × n matrix. Each observation is a contiguous column, which suits
    /// the matrix products of the ICA iterations.
    pub(super) fn rows(&self) -> MatRef<'_, f64> {
        let k = self.whitener.ncols();
        MatRef::from_column_major_slice(&self.rows, k, self.rows.len() / k)
    }

    /// At most `size` evenly spaced observations, as the columns of a matrix with k rows. They
    /// start from observation `first`, and wrap around at the end of the data.
    pub(super) fn spaced_rows(&self, size: usize, first: usize) -> Mat<f64> {
        let (k, n) = self.rows().shape();
        let size = size.min(n);
        let mut sample = Mat::zeros(k, size);
        for i in 0..size {
            let row = (i * n / size + first) % n;
            sample.col_as_slice_mut(i).copy_from_slice(&self.rows[row * k..(row + 1) * k]);
        }
        sample
    }

    /// The n × k sources: each whitened observation times the columns of `directions`.
    pub(super) fn sources(&self, directions: MatRef<'_, f64>) -> Mat<f64> {
        linalg::product(self.rows().transpose(), directions)
    }

    /// The rows in single precision.
    pub(super) fn single_rows(&self) -> MatRef<'_, f32> {
        let rows = self.single_rows.get_or_init(|| self.rows.iter().map(|&z| z as f32).collect());
        MatRef::from_column_major_slice(rows, self.rows().nrows(), self.rows().ncols())
    }
}

/// The reciprocal of a column's length, or 0 for a constant column.
fn reciprocal_or_zero(length: f64) -> f64 {
    if length.is_normal() { length.recip() } else { 0.0 }
}

/// The singular values and right singular vectors of the centred data, after scaling its columns to
/// unit length.
struct StandardisedSvd {
    /// The columns' lengths before scaling.
    lengths: Vec<f64>,
    values: Vec<f64>,
    vectors: Mat<f64>,
}

impl StandardisedSvd {
    /// Decomposes the correlation matrix if that is well conditioned, and otherwise the data itself
    /// or its QR triangle.
    fn new(centred: Centred<'_>, context: &Context) -> Result<Self> {
        let (n, d) = centred.shape();
        if n <= d {
            let mut copy = Mat::zeros(n, d);
            centred.for_each_block(0..n, n, |_, block| copy.copy_from(block));
            return Self::from_matrix(copy.as_ref());
        }
        let gram = centred.gram(context);
        let lengths: Vec<f64> = (0..d).map(|j| gram[(j, j)].sqrt()).collect();
        let correlations = Mat::from_fn(d, d, |i, j| {
            gram[(i, j)] * reciprocal_or_zero(lengths[i]) * reciprocal_or_zero(lengths[j])
        });
        let eigen = linalg::symmetric_eigen(correlations.as_ref())?;
        if eigen.values[d - 1] <= MIN_GRAM_EIGENVALUE * eigen.values[0] {
            return Self::from_matrix(centred.qr_triangle().as_ref());
        }
        let values = eigen.values.iter().map(|value| value.sqrt()).collect();
        Ok(Self { lengths, values, vectors: eigen.vectors }.with_fixed_signs())
    }

    /// Scales the columns of `matrix`, and takes its SVD.
    fn from_matrix(matrix: MatRef<'_, f64>) -> Result<Self> {
        let lengths: Vec<f64> = matrix.col_iter().map(|column| column.norm_l2()).collect();
        let inverses: Vec<f64> = lengths.iter().copied().map(reciprocal_or_zero).collect();
        let svd = linalg::thin_svd(linalg::scale_columns(matrix, &inverses).as_ref())?;
        Ok(Self { lengths, values: svd.values, vectors: svd.right }.with_fixed_signs())
    }

    /// Fixes the vectors' signs, so that a seed gives the same start whatever the order of the
    /// rows.
    fn with_fixed_signs(mut self) -> Self {
        linalg::fix_signs(&mut self.vectors);
        self
    }
}

/// Multiplies the centred data by `whitener`, and returns the result row by row.
fn whiten(centred: Centred<'_>, whitener: MatRef<'_, f64>, context: &Context) -> Vec<f64> {
    let (n, d) = centred.shape();
    let k = whitener.ncols();
    let transposed = whitener.transpose().to_owned();
    context.count(Work::flops(2 * d * k), n);
    let mut whitened = vec![0.0; n * k];
    let mut rest = whitened.as_mut_slice();
    let parts = split(n, d * k, 16)
        .into_iter()
        .filter_map(|rows| rest.split_off_mut(..rows.len() * k).map(|part| (rows, part)));
    context.map(parts, |(rows, part)| {
        let mut part = MatMut::from_column_major_slice_mut(part, k, rows.len());
        centred.for_each_block(rows.clone(), 32, |at, block| {
            let into = part.as_mut().subcols_mut(at.start - rows.start, at.len());
            linalg::multiply(into, transposed.as_ref(), block.transpose());
        });
    });
    whitened
}
