//! Level-1 operations on slices: the dot product, `axpy` and the maximum norm.

use pulp::Simd;

use crate::simd;

/// Shorter slices are summed in order without vector instructions, since choosing the instruction
/// set would cost more than the arithmetic.
const MIN_SIMD_LENGTH: usize = 16;

/// The dot product aᵀb of two slices of the same length.
///
/// Inside a vector kernel, call [`simd_dot`](super::reductions::dot), which this dispatches to.
#[inline]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    debug_assert_eq!(a.len(), b.len());
    if a.len() < MIN_SIMD_LENGTH {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    } else {
        dispatch_dot(a, b)
    }
}

#[pulp::with_simd(dispatch_dot = simd::arch())]
#[inline(always)]
fn dispatch_dot_with<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    super::reductions::dot(simd, a, b)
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

#[pulp::with_simd(dispatch_axpy = simd::arch())]
#[inline(always)]
fn dispatch_axpy_with<S: Simd>(_: S, y: &mut [f64], factor: f64, x: &[f64]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = simd::fma::<S>(factor, x, *y);
    }
}

/// The largest absolute value, or 0 for an empty slice.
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
