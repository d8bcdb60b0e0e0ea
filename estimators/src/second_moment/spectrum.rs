//! The leading singular values and vectors of centred data. They come from the Gram matrix where
//! that is accurate enough, and otherwise from a QR factorisation.

use faer::{Mat, MatRef};

use crate::core::{Context, Data, DenseRef, ErrorKind, Result};
use crate::numerics::centred::Centred;
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};

/// Below this fraction of the total, a sum of squares taken from the Gram matrix has under nine
/// correct digits.
pub(super) const MIN_GRAM_FRACTION: f64 = 1e-7;

/// The same for products in single precision, which then leave about four correct digits.
const MIN_SINGLE_FRACTION: f64 = 1e-4;

/// The truncated singular value decomposition of the centred data Y − 1cᵀ.
pub(crate) struct Spectrum {
    /// The k leading squared singular values, then the next one or a lower bound on it (0 if there
    /// is none).
    pub squares: Vec<f64>,
    /// The d × k right singular vectors, with their signs fixed.
    pub vectors: Mat<f64>,
    /// The sum of the squared singular values after the k-th.
    pub residual: f64,
}

impl Spectrum {
    /// Computes the spectrum of the complete `values` minus `centre`, for a `rank` of at most
    /// min(n, d).
    pub(crate) fn compute(
        values: MatRef<'_, f64>,
        centre: &[f64],
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        Self::with_known_gram(None, values.into(), centre, rank, context)
    }

    /// Computes the spectrum of complete, dense `data` minus `centre`, in the data's own precision
    /// if that resolves the values, and otherwise in double precision.
    pub(super) fn from_data(
        data: &Data<'_>,
        centre: &[f64],
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let gram = data.known_gram(centre);
        let spectrum = Self::with_known_gram(gram, data.dense(), centre, rank, context);
        if !data.dense().is_single() {
            return spectrum;
        }
        match spectrum {
            Ok(found)
                if found.is_resolved(MIN_SINGLE_FRACTION, data.rows().min(data.columns())) =>
            {
                Ok(found)
            }
            // A numerical error here is the overflow of squares in single precision.
            Err(error) if error.kind() != ErrorKind::Numerical => Err(error),
            _ => Self::compute(data.values(), centre, rank, context),
        }
    }

    /// Whether the k-th square exceeds this `fraction` of the total, and so does the residual unless
    /// k is the matrix's `size`.
    fn is_resolved(&self, fraction: f64, size: usize) -> bool {
        let rank = self.vectors.ncols();
        let total = self.residual + self.squares[..rank].iter().sum::<f64>();
        self.squares[rank - 1] > fraction * total
            && (rank == size || self.residual > fraction * total)
    }

    /// Computes the spectrum, starting from the `gram` matrix of a tall table if that is known. If
    /// the Gram matrix cannot resolve the small values, it falls back on a QR factorisation.
    fn with_known_gram(
        gram: Option<Mat<f64>>,
        values: DenseRef<'_>,
        centre: &[f64],
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let centred = Centred::new(values, centre);
        let (n, d) = values.shape();
        let tall = if d > n { centred.transpose() } else { centred };
        let size = n.min(d);

        if gram.is_none()
            && d > n
            && n > rank
            && values.is_row_major()
            && let Some(spectrum) = Self::from_wide_rows(centred, rank, context)?
        {
            return Ok(spectrum);
        }
        let (mut eigen, total) = match gram {
            Some(gram) => (
                eigenpairs::from_matrix(gram.as_ref(), rank, context)?,
                gram.diagonal().column_vector().sum(),
            ),
            None => eigenpairs::from_gram(tall, rank, context)?,
        };
        let mut residual =
            if rank == size { 0.0 } else { total - eigen.values[..rank].iter().sum::<f64>() };

        let resolution = MIN_GRAM_FRACTION * total;
        if eigen.values[rank - 1] < resolution || (rank < size && residual < resolution) {
            let svd = linalg::thin_svd(tall.qr_triangle().as_ref())?;
            eigen =
                Eigen { values: svd.values.iter().map(|s| s * s).collect(), vectors: svd.right };
            residual = eigen.values[rank..].iter().sum();
        }

        let leading = eigen.vectors.subcols(0, rank);
        let mut vectors = if tall.is_transposed() {
            linalg::orthonormalise(tall.panel_times(context, leading).as_ref())
        } else {
            leading.to_owned()
        };
        linalg::fix_signs(&mut vectors);
        eigen.values.resize(rank + 1, 0.0);
        Ok(Self { squares: eigen.values, vectors, residual })
    }

    /// Computes the spectrum of a `wide` row-major table by Lanczos iteration. Returns `None` if
    /// that would be slow or lose digits.
    fn from_wide_rows(wide: Centred<'_>, rank: usize, context: &Context) -> Result<Option<Self>> {
        let Some((Eigen { values, mut vectors }, total)) =
            eigenpairs::try_from_wide_data(wide, rank, context)?
        else {
            return Ok(None);
        };
        let residual = total - values[..rank].iter().sum::<f64>();
        linalg::fix_signs(&mut vectors);
        let is_resolved = values[rank - 1].min(residual) >= MIN_GRAM_FRACTION * total;
        Ok(is_resolved.then_some(Self { squares: values, vectors, residual }))
    }

    /// Computes the spectrum from a `covariance` matrix, whose eigenvalues take the place of the
    /// squared singular values.
    pub(crate) fn from_covariance(
        covariance: MatRef<'_, f64>,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let Eigen { mut values, vectors } = eigenpairs::from_matrix(covariance, rank, context)?;
        let residual =
            covariance.diagonal().column_vector().sum() - values[..rank].iter().sum::<f64>();
        let mut vectors = vectors.subcols(0, rank).to_owned();
        linalg::fix_signs(&mut vectors);
        values.resize(rank + 1, 0.0);
        Ok(Self { squares: values, vectors, residual: residual.max(0.0) })
    }
}
