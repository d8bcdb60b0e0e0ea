//! The leading singular values and vectors of centred data, by the cheapest route that keeps their digits.

use faer::{Mat, MatRef};

use crate::numerics::centred::Centred;
use crate::numerics::krylov;
use crate::numerics::linalg::{self, Eigen};
use crate::{Context, Result};

/// Up to this size, forming the Gram matrix of the shorter side is cheaper than iterating.
const GRAM_SIZE: usize = 600;

/// Below this share of the total, a sum of squares taken from the Gram matrix has under nine good digits.
const GRAM_RESOLUTION: f64 = 1e-7;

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
        let centred = Centred::new(values, centre);
        let wide = values.ncols() > values.nrows();
        let tall = if wide { centred.transpose() } else { centred };
        let size = tall.shape().1;

        // The long side's vectors, up to length, with the total sum of squares from the same pass.
        let across = |eigen: &Eigen| tall.times(context, eigen.vectors.subcols(0, rank));
        let iterated = match size > GRAM_SIZE {
            true => krylov::leading(size, rank, context, |x| tall.gram_times(context, x))?,
            false => None,
        };
        let (mut eigen, mut long, total) = match iterated {
            Some(eigen) => {
                let (long, total) = across(&eigen);
                (eigen, Some(long), total)
            }
            None => {
                let gram = tall.gram(context);
                (
                    krylov::leading_of(gram.as_ref(), rank, context)?,
                    None,
                    gram.diagonal().column_vector().sum(),
                )
            }
        };
        let mut residual =
            if rank == size { 0.0 } else { total - eigen.values[..rank].iter().sum::<f64>() };

        let least = GRAM_RESOLUTION * total;
        if eigen.values[rank - 1] < least || (rank < size && residual < least) {
            let svd = linalg::thin_svd(tall.triangle().as_ref())?;
            eigen =
                Eigen { values: svd.values.iter().map(|s| s * s).collect(), vectors: svd.right };
            residual = eigen.values[rank..].iter().sum();
            long = None;
        }

        let mut vectors = match wide {
            true => linalg::orthonormalise(long.unwrap_or_else(|| across(&eigen).0).as_ref()),
            false => eigen.vectors.subcols(0, rank).to_owned(),
        };
        linalg::fix_signs(&mut vectors);
        eigen.values.resize(rank + 1, 0.0);
        Ok(Self { squares: eigen.values, vectors, residual })
    }

    /// The same quantities from a symmetric matrix and its eigenvalues.
    pub(crate) fn of_covariance(
        covariance: MatRef<'_, f64>,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let Eigen { mut values, vectors } = krylov::leading_of(covariance, rank, context)?;
        let residual =
            covariance.diagonal().column_vector().sum() - values[..rank].iter().sum::<f64>();
        let mut vectors = vectors.subcols(0, rank).to_owned();
        linalg::fix_signs(&mut vectors);
        values.resize(rank + 1, 0.0);
        Ok(Self { squares: values, vectors, residual: residual.max(0.0) })
    }
}
