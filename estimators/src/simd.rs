//! Run-time choice of the instruction set, and the elementary functions that vector kernels inline.
//!
//! A kernel is a plain, branch-free loop over slices, which the compiler vectorises once for each
//! instruction set:
//!
//! ```text
//! #[pulp::with_simd(exponentiate = simd::arch())]
//! #[inline(always)]
//! fn exponentiate_with<S: Simd>(_: S, values: &mut [f64]) {
//!     for x in values {
//!         *x = simd::exp::<S>(*x);
//!     }
//! }
//! ```
//!
//! Whatever a kernel calls must be `#[inline(always)]`, or it is compiled for the baseline CPU.
//! Sums vectorise only when kept in an array of lanes.

use pulp::{Arch, Simd};

#[cfg(test)]
thread_local! {
    static FORCED_ARCH: std::cell::Cell<Option<Arch>> = const { std::cell::Cell::new(None) };
}

/// The best instruction set of this CPU.
#[inline]
pub(crate) fn arch() -> Arch {
    #[cfg(test)]
    if let Some(forced) = FORCED_ARCH.get() {
        return forced;
    }
    Arch::new()
}

/// Runs `check` with this thread's kernels on the scalar path, and then on each vector path the CPU has.
#[cfg(test)]
pub(crate) fn on_each_arch(mut check: impl FnMut()) {
    #[cfg(target_arch = "x86_64")]
    let avx2 = pulp::x86::V3::try_new().map(Arch::V3);
    #[cfg(not(target_arch = "x86_64"))]
    let avx2 = None;
    for arch in [Some(Arch::Scalar), avx2, Some(Arch::new())].into_iter().flatten() {
        FORCED_ARCH.set(Some(arch));
        check();
    }
    FORCED_ARCH.set(None);
}

/// Asks the CPU to load `address` into its cache. Any address is safe, since nothing is read.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// Computes a·b + c. It is fused only where the CPU has the instruction, since emulating that is
/// very slow.
#[inline(always)]
pub(crate) fn fma<S: Simd>(a: f64, b: f64, c: f64) -> f64 {
    if S::IS_SCALAR { a * b + c } else { a.mul_add(b, c) }
}

/// Evaluates a polynomial by Horner's rule, from its coefficients in `descending` order of degree.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f64, descending: [f64; N]) -> f64 {
    let mut value = descending[0];
    for &coefficient in &descending[1..] {
        value = fma::<S>(value, x, coefficient);
    }
    value
}

/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(std::f64::consts::LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = (std::f64::consts::LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// Adding 1.5 × 2⁵² rounds a number to an integer, which can then be read from the low bits.
const ROUNDING_SHIFT: f64 = (3_u64 << 51) as f64;

/// The Taylor coefficients of eˣ in descending order: 1/12!, 1/11!, …, 1/0!.
const EXP_SERIES: [f64; 13] = {
    let mut series = [1.0; 13];
    let mut power = 1;
    while power < 13 {
        series[12 - power] = series[13 - power] / power as f64;
        power += 1;
    }
    series
};

/// eˣ to a few units in the last place. The argument is clamped to ±708, so it is never 0 or infinite.
#[inline(always)]
pub(crate) fn exp<S: Simd>(x: f64) -> f64 {
    let x = x.clamp(-708.0, 708.0);
    // Range reduction: x = exponent · ln 2 + remainder.
    let rounded = fma::<S>(x, std::f64::consts::LOG2_E, ROUNDING_SHIFT);
    let exponent = rounded - ROUNDING_SHIFT;
    let remainder = fma::<S>(exponent, -LN_2_LOW, fma::<S>(exponent, -LN_2_HIGH, x));
    let power_of_two = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    polynomial::<S, 13>(remainder, EXP_SERIES) * power_of_two
}

/// eˣ in single precision, to a unit or two in the last place, for x within ±87 only.
#[inline(always)]
pub(crate) fn exp_single<S: Simd>(x: f32) -> f32 {
    const ROUNDING_SHIFT: f32 = (3 << 22) as f32;
    const LN_2_HIGH: f32 = f32::from_bits(std::f32::consts::LN_2.to_bits() & !0xff);
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let fma = |a: f32, b: f32, c: f32| if S::IS_SCALAR { a * b + c } else { a.mul_add(b, c) };
    let rounded = fma(x, std::f32::consts::LOG2_E, ROUNDING_SHIFT);
    let exponent = rounded - ROUNDING_SHIFT;
    let remainder = fma(exponent, -LN_2_LOW, fma(exponent, -LN_2_HIGH, x));
    let mut series = EXP_SERIES[6] as f32;
    for &coefficient in &EXP_SERIES[7..] {
        series = fma(series, remainder, coefficient as f32);
    }
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

/// The Taylor coefficients of 2 artanh(s)/s in s², in descending order: 2/21, 2/19, …, 2/1.
const LN_SERIES: [f64; 11] = {
    let mut series = [0.0; 11];
    let mut term = 0;
    while term < 11 {
        series[10 - term] = 2.0 / (2 * term + 1) as f64;
        term += 1;
    }
    series
};

/// ln x to a few units in the last place, for positive, finite, normal x only.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: f64) -> f64 {
    // x = 2ᵉ m with m in [√½, √2).
    let sqrt_half_bits = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits().wrapping_add(1.0_f64.to_bits() - sqrt_half_bits);
    let exponent =
        f64::from_bits(ROUNDING_SHIFT.to_bits() | (shifted >> 52)) - (ROUNDING_SHIFT + 1023.0);
    let mantissa = f64::from_bits((shifted & ((1 << 52) - 1)) + sqrt_half_bits);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    fma::<S>(exponent, std::f64::consts::LN_2, s * polynomial::<S, 11>(s * s, LN_SERIES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[pulp::with_simd(exp_and_ln = arch())]
    #[inline(always)]
    fn exp_and_ln_with<S: Simd>(_: S, points: &[f64], results: &mut [(f64, f64)]) {
        for (result, &x) in results.iter_mut().zip(points) {
            *result = (exp::<S>(x), ln::<S>(exp::<S>(x)));
        }
    }

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        let points: Vec<f64> =
            (-2000..=2000).map(|i| (f64::from(i) / 2000.0).powi(3) * 700.0).collect();
        on_each_arch(|| {
            let mut results = vec![(0.0, 0.0); points.len()];
            exp_and_ln(&points, &mut results);
            for (&x, &(e, l)) in points.iter().zip(&results) {
                assert!((e / x.exp() - 1.0).abs() < 1e-15, "exp({x})");
                assert!((l - e.ln()).abs() <= 1e-15 * e.ln().abs(), "ln({e})");
            }
        });
    }
}
