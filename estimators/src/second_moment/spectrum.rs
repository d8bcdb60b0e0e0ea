//! The leading singular values and vectors of centred data, by the cheapest route that keeps their digits.

use faer::{Mat, MatRef};

use crate::core::{Context, Result};
use crate::numerics::centred::Centred;
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};

/// Below this share of the total, a sum of squares taken from the Gram matrix has under nine good digits.
pub(super) const GRAM_RESOLUTION: f64 = 1e-7;

/// The top of the singular value decomposition of Y − 1cᵀ.
pub(crate) struct Spectrum {
    /// The k leading squared singular values, then the next one (0 if there is none).
    pub squares: Vec<f64>,
    /// The d × k right singular vectors, with their signs fixed.
    pub vectors: Mat<f64>,
    /// The sum of the squared singular values after the k-th.
    pub residual: f64,
}

impl Spectrum {
    /// Needs complete `values` and `rank` ≤ min(n, d).
    pub(crate) fn of(
        values: MatRef<'_, f64>,
        centre: &[f64],
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        Self::given(None, values, centre, rank, context)
    }

    /// The same, from the `gram` matrix of a tall table if that is known.
    pub(super) fn given(
        gram: Option<Mat<f64>>,
        values: MatRef<'_, f64>,
        centre: &[f64],
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let centred = Centred::new(values, centre);
        let (n, d) = values.shape();
        let (tall, size) = (if d > n { centred.transpose() } else { centred }, n.min(d));

        if gram.is_none()
            && d > n
            && n > rank
            && values.col_stride() == 1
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

        let least = GRAM_RESOLUTION * total;
        if eigen.values[rank - 1] < least || (rank < size && residual < least) {
            let svd = linalg::thin_svd(tall.qr_triangle().as_ref())?;
            eigen =
                Eigen { values: svd.values.iter().map(|s| s * s).collect(), vectors: svd.right };
            residual = eigen.values[rank..].iter().sum();
        }

        let leading = eigen.vectors.subcols(0, rank);
        let mut vectors = match tall.is_transposed() {
            true => linalg::orthonormalise(tall.panel_times(context, leading).as_ref()),
            false => leading.to_owned(),
        };
        linalg::fix_signs(&mut vectors);
        eigen.values.resize(rank + 1, 0.0);
        Ok(Self { squares: eigen.values, vectors, residual })
    }

    /// By the iteration along the rows of a `wide` table, if that is quick and keeps the digits.
    fn from_wide_rows(wide: Centred<'_>, rank: usize, context: &Context) -> Result<Option<Self>> {
        let Some((Eigen { values, mut vectors }, total)) =
            eigenpairs::try_from_wide_data(wide, rank, context)?
        else {
            return Ok(None);
        };
        let residual = total - values[..rank].iter().sum::<f64>();
        linalg::fix_signs(&mut vectors);
        let is_resolved = values[rank - 1].min(residual) >= GRAM_RESOLUTION * total;
        Ok(is_resolved.then_some(Self { squares: values, vectors, residual }))
    }

    /// The same quantities from a symmetric matrix and its eigenvalues.
    pub(crate) fn of_covariance(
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
