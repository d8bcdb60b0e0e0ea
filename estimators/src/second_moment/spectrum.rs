//! The leading singular values and vectors of centred data, by the cheapest route that keeps their digits.

use faer::{Mat, MatRef};

use crate::interface::{Context, Result};
use crate::numerics::centred::Centred;
use crate::numerics::krylov;
use crate::numerics::linalg::{self, Eigen};

/// Up to this size, forming the Gram matrix of the shorter side is cheaper than iterating.
pub(super) const GRAM_SIZE: usize = 600;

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
        let centred = Centred::new(values, centre);
        let (n, d) = values.shape();
        let (tall, size) = (if d > n { centred.transpose() } else { centred }, n.min(d));

        let iterated = if size > GRAM_SIZE { by_iteration(tall, rank, context)? } else { None };
        let (mut side, mut eigen, total) = match iterated {
            Some(found) => found,
            None => {
                let gram = tall.shared_gram(context)?;
                (
                    tall,
                    krylov::leading_of(gram.as_ref(), rank, context)?,
                    gram.diagonal().column_vector().sum(),
                )
            }
        };
        let mut residual =
            if rank == size { 0.0 } else { total - eigen.values[..rank].iter().sum::<f64>() };

        let least = GRAM_RESOLUTION * total;
        if eigen.values[rank - 1] < least || (rank < size && residual < least) {
            let svd = linalg::thin_svd(tall.triangle().as_ref())?;
            (side, eigen) = (
                tall,
                Eigen { values: svd.values.iter().map(|s| s * s).collect(), vectors: svd.right },
            );
            residual = eigen.values[rank..].iter().sum();
        }

        let leading = eigen.vectors.subcols(0, rank);
        let mut vectors = match side.is_transposed() {
            true => linalg::orthonormalise(side.times(context, leading).as_ref()),
            false => leading.to_owned(),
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

/// The matrix M that was iterated on, `tall` or its transpose, with the eigenpairs and the trace of MᵀM.
fn by_iteration<'a>(
    tall: Centred<'a>,
    rank: usize,
    context: &Context,
) -> Result<Option<(Centred<'a>, Eigen, f64)>> {
    // A pass is bound by memory, so it should read along it, unless that makes the vectors very long.
    let (long, short) = tall.shape();
    let side = if tall.has_contiguous_rows() || long > 8 * short { tall } else { tall.transpose() };
    let mut total = None;
    let eigen = krylov::leading(side.shape().1, rank, short / 2, context, |x| {
        let (product, squares) = side.gram_times(context, x, total.is_none());
        total.get_or_insert(squares);
        product
    })?;
    Ok(eigen.zip(total).map(|(eigen, total)| (side, eigen, total)))
}
