//! Level-1 operations on slices: the dot product, `axpy`, and maxima.

use pulp::Simd;

use crate::simd;

/// Shorter slices are summed in order without vector instructions, since choosing the instruction
/// set would cost more than the arithmetic.
const MIN_SIMD_LENGTH: usize = 16;

/// The dot product aᵀb of two slices of the same length.
///
/// Inside a vector kernel, call [`simd_dot`], which this dispatches to.
#[inline]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    debug_assert_eq!(a.len(), b.len());
    if a.len() < MIN_SIMD_LENGTH {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    } else {
        dispatch_dot(a, b)
    }
}

/// Runs [`simd_dot`] with the instruction set that is chosen at run time.
#[pulp::with_simd(dispatch_dot = simd::arch())]
#[inline(always)]
fn dispatch_dot_with<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    simd_dot(simd, a, b)
}

/// The number of independent accumulators in a reduction, which hides the latency of each instruction.
const ACCUMULATORS: usize = 4;

/// The dot product for use inside a vector kernel. The compiler does not vectorise a sum by itself.
#[inline(always)]
pub(crate) fn simd_dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (a_vectors, a_tail) = S::as_simd_f64s(a);
    let (b_vectors, b_tail) = S::as_simd_f64s(b);
    let (a_groups, a_rest) = a_vectors.as_chunks::<ACCUMULATORS>();
    let (b_groups, b_rest) = b_vectors.as_chunks::<ACCUMULATORS>();
    let mut sums = [simd.splat_f64s(0.0); ACCUMULATORS];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for i in 0..ACCUMULATORS {
            sums[i] = simd.mul_add_e_f64s(a[i], b[i], sums[i]);
        }
    }
    let mut total = simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total = simd.mul_add_e_f64s(a, b, total);
    }
    a_tail.iter().zip(b_tail).fold(simd.reduce_sum_f64s(total), |sum, (a, b)| sum + a * b)
}

/// The largest of the `values`, for use inside a vector kernel.
///
/// The result is at least `f64::MIN`, so an empty slice or one that holds only −∞ gives `f64::MIN`,
/// and not −∞. With a NaN among the values, the result depends on the instruction set.
#[inline(always)]
pub(crate) fn simd_max<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (vectors, tail) = S::as_simd_f64s(values);
    let (groups, rest) = vectors.as_chunks::<ACCUMULATORS>();
    let mut maxima = [simd.splat_f64s(f64::MIN); ACCUMULATORS];
    for group in groups {
        for i in 0..ACCUMULATORS {
            maxima[i] = simd.max_f64s(maxima[i], group[i]);
        }
    }
    let mut maximum =
        simd.max_f64s(simd.max_f64s(maxima[0], maxima[1]), simd.max_f64s(maxima[2], maxima[3]));
    for &vector in rest {
        maximum = simd.max_f64s(maximum, vector);
    }
    tail.iter().fold(simd.reduce_max_f64s(maximum), |maximum, &value| maximum.max(value))
}

/// Adds `factor` times `x` to `y`, as BLAS's routine of this name does.
#[inline]
pub(crate) fn axpy(y: &mut [f64], factor: f64, x: &[f64]) {
    if y.len() < MIN_SIMD_LENGTH {
        y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
    } else {
        dispatch_axpy(y, factor, x);
    }
}

/// Adds `factor` times `x` to `y`, with the instruction set that is chosen at run time.
#[pulp::with_simd(dispatch_axpy = simd::arch())]
#[inline(always)]
fn dispatch_axpy_with<S: Simd>(_: S, y: &mut [f64], factor: f64, x: &[f64]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = simd::fma::<S>(factor, x, *y);
    }
}

/// The largest absolute value, or 0 for an empty slice. NaN entries are ignored, so a small result
/// does not show that the values are finite.
pub(crate) fn max_norm(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest, value| largest.max(value.abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small integers make every order of summation exact. The lengths cover every remainder loop.
    #[test]
    fn dot_and_axpy_match_their_definitions_at_every_length() {
        simd::on_each_arch(|| {
            for length in 0..80 {
                let x: Vec<f64> = (0..length).map(|i| f64::from(i % 7 - 3)).collect();
                let y: Vec<f64> = (0..length).map(|i| f64::from(2 * i + 1)).collect();
                assert_eq!(dot(&x, &y), x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>());

                let expected: Vec<f64> = x.iter().zip(&y).map(|(x, y)| y - 2.0 * x).collect();
                let mut updated = y;
                axpy(&mut updated, -2.0, &x);
                assert_eq!(updated, expected);
            }
        });
    }
}
