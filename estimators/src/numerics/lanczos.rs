//! The leading eigenpairs of a positive semi-definite operator, by block Lanczos with thick restarts.
//!
//! The block is narrow, which reaches a high polynomial degree for few products, and the restarts bound the
//! memory however slowly the spectrum falls (Wu and Simon, 2000).

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::linalg::{self, Eigen};
use crate::interface::{Context, Result};

const BLOCK: usize = 8;

/// Blocks between restarts, at least.
const CYCLE: usize = 10;

const MOST_PASSES: usize = 2000;

/// Eigenvalues this close, relatively, may be one repeated value.
const REPEATED: f64 = 1e-7;

pub(crate) struct Leading {
    /// The wanted pairs, and among the values a lower bound on the next.
    pub eigen: Eigen,
    /// The largest ‖Av − λv‖/λ, measured afresh. Each λ is within this share of a true eigenvalue.
    pub residual: f64,
    pub passes: usize,
    pub is_converged: bool,
}

/// The `wanted` largest eigenpairs of the `size` × `size` operator `apply`, to a relative residual of `tolerance`.
pub(crate) fn leading(
    size: usize,
    wanted: usize,
    tolerance: f64,
    context: &Context,
    apply: impl Fn(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<Leading> {
    let mut found = iterate((size, BLOCK), wanted, tolerance, context, &apply)?;
    // A block sees no more copies of an eigenvalue than it has columns.
    let is_repeated = |run: &[f64]| run[0] - run[BLOCK - 1] <= REPEATED * run[0];
    if found.passes > 0 && found.eigen.values[..wanted].windows(BLOCK).any(is_repeated) {
        found = iterate((size, wanted + 1), wanted, tolerance, context, &apply)?;
    }
    let Eigen { values, vectors } = &found.eigen;
    let residuals = apply(vectors.as_ref()) - linalg::scale_columns(vectors.as_ref(), values);
    let relative = |a: usize| residuals.col(a).norm_l2() / values[a].max(f64::MIN_POSITIVE);
    found.residual = (0..wanted).map(relative).fold(0.0, f64::max);
    Ok(found)
}

fn iterate(
    (size, width): (usize, usize),
    wanted: usize,
    tolerance: f64,
    context: &Context,
    apply: &dyn Fn(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<Leading> {
    let kept = wanted + (wanted / 2).max(2 * BLOCK);
    let room = kept + width * CYCLE.max(wanted / width);
    let answer = |mut values: Vec<f64>, vectors: Mat<f64>, passes: usize, is_converged: bool| {
        values.resize(wanted + 1, 0.0);
        Ok(Leading { eigen: Eigen { values, vectors }, residual: 0.0, passes, is_converged })
    };
    if size <= room + width {
        let whole = linalg::symmetric_eigen(apply(Mat::identity(size, size).as_ref()).as_ref())?;
        return answer(whole.values, whole.vectors.subcols(0, wanted).to_owned(), 0, true);
    }

    // A fixed start: the answer does not depend on it, and so not on the seed.
    let rng = &mut Context::default().rng(0);
    let mut block = linalg::orthonormalise(linalg::random_normal(size, width, rng).as_ref());
    let (mut space, mut projected, mut used) = (Mat::zeros(size, room), Mat::zeros(room, room), 0);
    for pass in 1.. {
        context.checkpoint(pass, MOST_PASSES)?;
        space.subcols_mut(used, width).copy_from(&block);
        let (mut image, last) = (apply(block.as_ref()), used);
        used += width;
        let basis = space.subcols(0, used);
        projected
            .submatrix_mut(last, 0, width, used)
            .copy_from(remove(basis, &mut image).transpose());
        block = beyond(basis, image.as_ref(), rng);

        let is_full = used + width > room;
        if !is_full && (used <= wanted || pass % 3 != 0) {
            continue;
        }
        let Eigen { values, vectors } =
            linalg::symmetric_eigen(projected.submatrix(0, 0, used, used))?;
        // All that the operator takes out of the space comes from its last block.
        let coupling = linalg::product(block.transpose(), image.as_ref());
        let residuals =
            linalg::product(coupling.as_ref(), vectors.submatrix(last, 0, width, wanted));
        let rounding = 16.0 * f64::EPSILON * values[0];
        let is_converged =
            (0..wanted).all(|a| residuals.col(a).norm_l2() <= tolerance * values[a] + rounding);
        if is_converged || pass >= MOST_PASSES {
            return answer(
                values,
                linalg::product(basis, vectors.subcols(0, wanted)),
                pass,
                is_converged,
            );
        } else if is_full {
            let best = linalg::product(basis, vectors.subcols(0, kept));
            space.subcols_mut(0, kept).copy_from(best);
            projected.fill(0.0);
            (0..kept).for_each(|a| projected[(a, a)] = values[a]);
            used = kept;
        }
    }
    unreachable!("the loop ends at the limit of passes")
}

/// Takes from `block` its part in the orthonormal `basis`, and returns that part's coordinates.
fn remove(basis: MatRef<'_, f64>, block: &mut Mat<f64>) -> Mat<f64> {
    let overlap = linalg::product(basis.transpose(), block.as_ref());
    linalg::multiply_add(block.as_mut(), -1.0, basis, overlap.as_ref());
    overlap
}

/// An orthonormal block that spans `remainder` and is orthogonal to `basis`. Where the remainder has too few
/// directions, random ones fill it up.
fn beyond(basis: MatRef<'_, f64>, remainder: MatRef<'_, f64>, rng: &mut ChaCha8Rng) -> Mat<f64> {
    let mut block = linalg::orthonormalise(remainder);
    loop {
        let overlap = remove(basis, &mut block);
        let lost: Vec<usize> =
            (0..block.ncols()).filter(|&a| overlap.col(a).norm_l2() > 0.99).collect();
        for &a in &lost {
            let fresh = linalg::random_normal(block.nrows(), 1, rng);
            block.col_mut(a).copy_from(fresh.col(0));
        }
        // So small an overlap leaves the columns orthonormal to rounding.
        if overlap.norm_l2() < 1e-9 {
            return block;
        }
        block = linalg::orthonormalise(block.as_ref());
    }
}
