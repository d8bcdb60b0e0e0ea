//! A few leading eigenpairs of a large symmetric operator, by block Lanczos.

use faer::{Mat, MatRef};

use super::linalg::{self, Eigen};
use crate::interface::{Context, Result};

/// Up to this size the full decomposition is as quick.
const DENSE_SIZE: usize = 96;

/// Blocks in the Krylov space before giving up.
const MOST_BLOCKS: usize = 40;

/// An eigenpair is accepted when its residual is this small against its eigenvalue.
const TOLERANCE: f64 = 1e-10;

/// The largest eigenpairs of the `size` × `size` operator `apply`.
///
/// The first `wanted` are converged; one more follows as a lower bound. `None` when the spectrum
/// has too small a gap to converge within `most_vectors`.
pub(crate) fn leading(
    size: usize,
    wanted: usize,
    most_vectors: usize,
    context: &Context,
    mut apply: impl FnMut(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<Option<Eigen>> {
    let width = (wanted + 2).next_multiple_of(4);
    let passes = MOST_BLOCKS.min(most_vectors / width);
    let (mut space, mut image, mut projected) =
        (Mat::zeros(size, 0), Mat::zeros(size, 0), Mat::zeros(0, 0));
    // A fixed start: the answer does not depend on it, and so not on the seed.
    let mut block = linalg::random_normal(size, width, &mut Context::default().rng(0));
    for pass in 1..=passes {
        context.checkpoint(pass, passes)?;
        // Twice, since the first round loses orthogonality where the block nearly lies in the space.
        for _ in 0..2 {
            let overlap = linalg::product(space.transpose(), block.as_ref());
            linalg::multiply_add(block.as_mut(), -1.0, space.as_ref(), overlap.as_ref());
            block = linalg::orthonormalise(block.as_ref());
        }
        let (old, new) = (space.ncols(), space.ncols() + width);
        space.resize_with(size, new, |i, j| block[(i, j - old)]);
        block = apply(block.as_ref());
        image.resize_with(size, new, |i, j| block[(i, j - old)]);
        projected.resize_with(new, new, |_, _| 0.0);
        linalg::multiply(
            projected.as_mut().subrows_mut(old, width),
            block.transpose(),
            space.as_ref(),
        );

        // Small decompositions add up, so later passes are checked less often.
        if pass > 8 && pass % 4 != 0 && pass != passes {
            continue;
        }
        let Eigen { mut values, vectors } = linalg::symmetric_eigen(projected.as_ref())?;
        values.truncate(wanted + 1);
        let kept = vectors.subcols(0, wanted + 1);
        let vectors = linalg::product(space.as_ref(), kept);
        let residuals = linalg::product(image.as_ref(), kept)
            - linalg::scale_columns(vectors.as_ref(), &values);
        let rounding = 64.0 * f64::EPSILON * values[0].abs();
        if (0..wanted).all(|j| residuals.col(j).norm_l2() <= TOLERANCE * values[j].abs() + rounding)
        {
            return Ok(Some(Eigen { values, vectors }));
        }
    }
    Ok(None)
}

/// The algebraically largest eigenpairs of a symmetric matrix: `wanted` of them, and at least one more if there is one.
pub(crate) fn leading_of(
    matrix: MatRef<'_, f64>,
    wanted: usize,
    context: &Context,
) -> Result<Eigen> {
    let size = matrix.nrows();
    if size > DENSE_SIZE
        && let Some(eigen) =
            leading(size, wanted, size / 2, context, |x| linalg::product(matrix, x))?
    {
        return Ok(eigen);
    }
    linalg::symmetric_eigen(matrix)
}
