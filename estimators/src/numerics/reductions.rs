//! Sums and maxima for vector kernels, which the compiler will not vectorise by itself.

use pulp::Simd;

/// Independent running results, which hide the latency of each step.
const CHAINS: usize = 4;

#[inline(always)]
pub(crate) fn largest<S: Simd>(lanes: S, values: &[f64]) -> f64 {
    let (vectors, tail) = S::as_simd_f64s(values);
    let (groups, rest) = vectors.as_chunks::<CHAINS>();
    let mut best = [lanes.splat_f64s(f64::MIN); CHAINS];
    for group in groups {
        for chain in 0..CHAINS {
            best[chain] = lanes.max_f64s(best[chain], group[chain]);
        }
    }
    let mut all =
        lanes.max_f64s(lanes.max_f64s(best[0], best[1]), lanes.max_f64s(best[2], best[3]));
    for &vector in rest {
        all = lanes.max_f64s(all, vector);
    }
    tail.iter().fold(lanes.reduce_max_f64s(all), |best, &value| best.max(value))
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(lanes: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (S::as_simd_f64s(a), S::as_simd_f64s(b));
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<CHAINS>(), b.as_chunks::<CHAINS>());
    let mut sums = [lanes.splat_f64s(0.0); CHAINS];
    for (a, b) in a.iter().zip(b) {
        for chain in 0..CHAINS {
            sums[chain] = lanes.mul_add_e_f64s(a[chain], b[chain], sums[chain]);
        }
    }
    let mut all =
        lanes.add_f64s(lanes.add_f64s(sums[0], sums[1]), lanes.add_f64s(sums[2], sums[3]));
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        all = lanes.mul_add_e_f64s(a, b, all);
    }
    a_tail.iter().zip(b_tail).fold(lanes.reduce_sum_f64s(all), |sum, (a, b)| sum + a * b)
}
