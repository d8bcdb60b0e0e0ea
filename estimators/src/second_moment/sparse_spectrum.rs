//! The leading singular values and vectors of a centred sparse table.

use super::spectrum::{MIN_GRAM_FRACTION, Spectrum};
use crate::core::{Context, Report, Result, Sparse, Stop, blocks};
use crate::numerics::linalg::{self, Eigen};
use crate::numerics::sparse_operator::SparseMinusLowRank;

/// The relative residual at which an eigenpair is accepted. Its value then has all its digits.
const TOLERANCE: f64 = 1e-9;

/// Up to this size of the shorter side, small singular values are found by a QR factorisation.
const MAX_QR_SIZE: usize = 2000;

/// Computes the `rank` leading singular values and right vectors of the complete `table` minus the
/// column centres `centre`. The report's objective is the residual sum of squares.
///
/// It uses Lanczos iteration on the Gram matrix. If that cannot resolve the last value or the
/// residual, and the shorter side is at most [`MAX_QR_SIZE`], it uses a QR factorisation instead.
pub(super) fn compute(
    table: Sparse<'_>,
    centre: &[f64],
    rank: usize,
    context: &Context,
) -> Result<(Spectrum, Report)> {
    let (n, d) = table.shape();
    let total: f64 = table.squares_about(|j| centre[j]).iter().sum();
    let centred = SparseMinusLowRank::centred(table, centre);
    let found = centred.leading_eigenpairs(rank, TOLERANCE, context)?;
    let Eigen { values: mut squares, mut vectors } = found.eigen;
    let size = n.min(d);
    let mut residual = if rank == size { 0.0 } else { total - squares[..rank].iter().sum::<f64>() };

    let is_unresolved = squares[rank - 1].min(if rank < size { residual } else { total })
        < MIN_GRAM_FRACTION * total;
    let report = if is_unresolved && size <= MAX_QR_SIZE {
        Eigen { values: squares, vectors } = by_qr(&centred, rank, context)?;
        residual = squares[rank..].iter().sum();
        Report::new(residual, Stop::Exact, 0)
    } else {
        // A value that the rounding of the products could have produced counts as 0.
        let rounding = 64.0 * f64::EPSILON * squares[0];
        squares.iter_mut().filter(|square| **square < rounding).for_each(|square| *square = 0.0);
        residual = residual.max(0.0);
        let stop = match (found.passes, found.is_converged) {
            (0, _) => Stop::Exact,
            (_, true) => Stop::Converged,
            (_, false) => Stop::IterationLimit,
        };
        let mut report =
            Report::new(residual, stop, found.passes).with_last_change(found.residual, TOLERANCE);
        report.record("relative_residual", found.residual);
        report
    };
    linalg::fix_signs(&mut vectors);
    squares.resize(rank + 1, 0.0);
    Ok((Spectrum { squares, vectors, residual }, report))
}

/// Computes all the squared singular values, and `rank` right vectors, from the QR triangle of the
/// matrix or its transpose, whichever is tall.
fn by_qr(centred: &SparseMinusLowRank<'_>, rank: usize, context: &Context) -> Result<Eigen> {
    let (n, d) = centred.table.shape();
    let transposed = (n < d).then(|| centred.transposed());
    let tall = transposed.as_ref().unwrap_or(centred);
    let size = n.min(d);
    let mut triangle = faer::Mat::zeros(size, size);
    for rows in blocks(0..n.max(d), (2 * size).max(256)) {
        context.checkpoint(rows.start, n.max(d))?;
        triangle = linalg::stacked_triangle(triangle.as_ref(), tall.block(rows).as_ref());
    }
    let svd = linalg::thin_svd(triangle.as_ref())?;
    let leading = svd.right.subcols(0, rank);
    let vectors = if n < d {
        linalg::orthonormalise(tall.times(leading, context).as_ref())
    } else {
        leading.to_owned()
    };
    Ok(Eigen { values: svd.values.iter().map(|value| value * value).collect(), vectors })
}
