//! FastICA's fixed-point update in single precision. It is twice as fast, and serves for all but
//! the last iterations.
//!
//! Here z is a whitened row, y = w·z is its source in the direction w, g is the derivative of the
//! contrast function, and E is the mean over the rows.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use pulp::Simd;

use super::contrast::{Negentropy, Nonlinearity};
use crate::core::{blocks, split};
use crate::simd;

/// A block of this many rows stays in the cache, and its sums keep nearly all their digits in
/// single precision.
const BLOCK_ROWS: usize = 256;

/// Computes the update E z g(w·z) − E g′(w·z) w for each column w of the k × k `directions`.
pub(super) fn update(negentropy: &Negentropy<'_>, directions: MatRef<'_, f64>) -> Mat<f64> {
    let Negentropy { whitened, context, contrast, .. } = *negentropy;
    let rows = whitened.single_rows();
    let (k, n) = rows.shape();
    context.count(contrast.work(k), n * k / 2);
    let unmixing = Mat::from_fn(k, k, |a, j| directions[(j, a)] as f32);
    let parts = context.map(split(n, k * (k + 8), 16), |part| {
        let mut sums = Mat::<f64>::zeros(k, k);
        let mut cross = Mat::<f32>::zeros(k, k);
        let mut buffer = vec![0.0; k * BLOCK_ROWS];
        let mut slopes = vec![0.0_f32; 16 * k];
        for block in blocks(part, BLOCK_ROWS) {
            let z = rows.subcols(block.start, block.len());
            let sources = &mut buffer[..k * block.len()];
            let into = MatMut::from_column_major_slice_mut(sources, k, block.len());
            matmul(into, Accum::Replace, &unmixing, z, 1.0, Par::Seq);
            slopes.fill(0.0);
            differentiate(contrast, sources, &mut slopes);
            let derivatives = MatRef::from_column_major_slice(sources, k, block.len());
            matmul(&mut cross, Accum::Replace, z, derivatives.transpose(), 1.0, Par::Seq);
            for a in 0..k {
                let slope: f64 = slopes[a..].iter().step_by(k).map(|&sum| f64::from(sum)).sum();
                let terms = cross.col_as_slice(a).iter().zip(unmixing.row(a).iter());
                for (sum, (&cross, &w)) in sums.col_as_slice_mut(a).iter_mut().zip(terms) {
                    *sum += f64::from(cross) - slope * f64::from(w);
                }
            }
        }
        sums
    });
    parts.into_iter().fold(Mat::zeros(k, k), |total, part| total + part) / n as f64
}

/// Replaces each y in `sources` by g(y), and adds g′(y) of the value at index i to
/// `slopes[i % slopes.len()]`.
#[pulp::with_simd(differentiate = simd::arch())]
#[inline(always)]
fn differentiate_with<S: Simd>(
    _: S,
    contrast: Nonlinearity,
    sources: &mut [f32],
    slopes: &mut [f32],
) {
    // The bounds keep products out of the slow subnormal range.
    for chunk in sources.chunks_mut(slopes.len()) {
        let lanes = chunk.iter_mut().zip(&mut *slopes);
        match contrast {
            Nonlinearity::Logcosh => {
                for (y, slope) in lanes {
                    let magnitude = if y.abs() < 20.0 { y.abs() } else { 20.0 };
                    let tanh = 2.0 / (1.0 + simd::exp_single::<S>(-2.0 * magnitude)) - 1.0;
                    *slope += 1.0 - tanh * tanh;
                    *y = tanh.copysign(*y);
                }
            }
            Nonlinearity::Exp => {
                for (y, slope) in lanes {
                    let square = *y * *y;
                    let gaussian = simd::exp_single::<S>(-0.5 * square.min(80.0));
                    *slope += (1.0 - square) * gaussian;
                    *y *= gaussian;
                }
            }
            Nonlinearity::Cube => {
                for (y, slope) in lanes {
                    *slope += 3.0 * *y * *y;
                    *y = y.powi(3);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{Context, Data};
    use crate::ica::whitening::Whitened;
    use crate::numerics::linalg;

    #[test]
    fn the_update_matches_that_in_double_precision() {
        let context = Context::default().with_threads(1);
        let y = linalg::random_normal(3001, 5, &mut context.rng(0));
        let whitened = Whitened::new(&Data::new(y.as_ref()).unwrap(), 5, false, &context).unwrap();
        let rotation =
            linalg::orthonormalise(linalg::random_normal(5, 5, &mut context.rng(1)).as_ref());
        for contrast in [Nonlinearity::Logcosh, Nonlinearity::Exp, Nonlinearity::Cube] {
            let negentropy = Negentropy::new(&whitened, contrast, &context);
            let moments = negentropy.moments(rotation.as_ref());
            let exact = moments.cross - linalg::scale_columns(rotation.as_ref(), &moments.slopes);
            simd::on_each_arch(|| {
                assert!((update(&negentropy, rotation.as_ref()) - &exact).norm_max() < 2e-6);
            });
        }
    }
}
