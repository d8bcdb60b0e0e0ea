//! One vector register of f32 values, with arithmetic that reads like scalar code.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use pulp::Simd;

/// The number of lanes in the widest register. Kernels take slices whose length is a multiple of this.
pub(crate) const MAX_LANES: usize = 16;

/// A register and the instruction set that works on it.
#[derive(Clone, Copy)]
pub(crate) struct Register<S: Simd>(pub S, pub S::f32s);

/// Views `values`, whose length must be a multiple of [`MAX_LANES`], as a slice of registers.
#[inline(always)]
pub(crate) fn registers<S: Simd>(values: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(values).0
}

/// Views `values`, whose length must be a multiple of [`MAX_LANES`], as a mutable slice of
/// registers.
#[inline(always)]
pub(crate) fn registers_mut<S: Simd>(values: &mut [f32]) -> &mut [S::f32s] {
    S::as_mut_simd_f32s(values).0
}

/// The layout of an IEEE 754 single-precision number.
const MANTISSA_BITS: u32 = 23;
const EXPONENT_BIAS: u32 = 127;

/// Adding this constant rounds to an integer n, and leaves n plus the exponent bias in the low bits.
const ROUNDER: f32 = ((3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS) as f32;

/// Below e⁻⁴⁰, products of small terms would reach the subnormal numbers, which are slow.
const MIN_EXPONENT: f32 = -40.0;

impl<S: Simd> Register<S> {
    /// A register with `value` in every lane.
    #[inline(always)]
    pub(crate) fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// A register of the same instruction set with `value` in every lane.
    #[inline(always)]
    fn constant(self, value: f32) -> Self {
        Self::splat(self.0, value)
    }

    /// Computes self · factor + term, in one fused operation if the CPU has it.
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f32s(self.1, other.1))
    }

    /// Selects `positive` in the lanes where this register is above 0, and `otherwise` in the rest.
    #[inline(always)]
    pub(crate) fn select_if_positive(self, positive: Self, otherwise: Self) -> Self {
        let above = self.0.greater_than_f32s(self.1, self.0.splat_f32s(0.0));
        Self(self.0, self.0.select_f32s(above, positive.1, otherwise.1))
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        Self(self.0, self.0.abs_f32s(self.1))
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub(crate) fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// Computes eˣ for x up to 80, with a relative error of 1e-5. The result is at least e⁻⁴⁰.
    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        // With x = n ln 2 + r, eˣ is 2ⁿ times the Taylor series of eʳ.
        let simd = self.0;
        let x = self.max(self.constant(MIN_EXPONENT));
        let rounded = x.mul_add(self.constant(std::f32::consts::LOG2_E), self.constant(ROUNDER));
        let remainder = (rounded - ROUNDER).mul_add(self.constant(-std::f32::consts::LN_2), x);
        let mut series = self.constant(1.0 / 120.0);
        for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = series.mul_add(remainder, self.constant(coefficient));
        }
        let bits = simd.transmute_u32s_f32s(rounded.1);
        let power = simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(MANTISSA_BITS));
        series * Self(simd, simd.transmute_f32s_u32s(power))
    }

    /// Computes ln x with an error of about 1e-7. x must be positive, finite and not subnormal.
    #[inline(always)]
    pub(crate) fn ln(self) -> Self {
        // Write x = 2ᵉ m with m in [√½, √2). Then ln m = 2 artanh s, where s = (m − 1)/(m + 1).
        let simd = self.0;
        let lowest = std::f32::consts::FRAC_1_SQRT_2.to_bits();
        let bits = simd.transmute_u32s_f32s(self.1);
        let shifted = simd.add_u32s(bits, simd.splat_u32s(1.0_f32.to_bits() - lowest));
        let biased = simd.wrapping_dyn_shr_u32s(shifted, simd.splat_u32s(MANTISSA_BITS));
        let rounded = simd.or_u32s(biased, simd.splat_u32s(ROUNDER.to_bits() - EXPONENT_BIAS));
        let exponent = Self(simd, simd.transmute_f32s_u32s(rounded)) - ROUNDER;
        let fraction = simd.and_u32s(shifted, simd.splat_u32s((1 << MANTISSA_BITS) - 1));
        let mantissa = simd.add_u32s(fraction, simd.splat_u32s(lowest));
        let mantissa = Self(simd, simd.transmute_f32s_u32s(mantissa));
        let s = (mantissa - 1.0) / (mantissa + 1.0);
        let mut series = self.constant(2.0 / 7.0);
        for coefficient in [2.0 / 5.0, 2.0 / 3.0, 2.0] {
            series = series.mul_add(s * s, self.constant(coefficient));
        }
        exponent.mul_add(self.constant(std::f32::consts::LN_2), s * series)
    }
}

/// Implements an arithmetic operator between two registers, and between a register and a scalar.
macro_rules! operator {
    ($operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $operator for Register<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }

        impl<S: Simd> $operator<f32> for Register<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.constant(other))
            }
        }
    };
}

operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> AddAssign for Register<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd;

    #[pulp::with_simd(exp_and_ln = simd::arch())]
    #[inline(always)]
    fn exp_and_ln_with<S: Simd>(simd: S, exponents: &mut [f32], arguments: &mut [f32]) {
        for x in registers_mut::<S>(exponents) {
            *x = Register(simd, *x).exp().1;
        }
        for x in registers_mut::<S>(arguments) {
            *x = Register(simd, *x).ln().1;
        }
    }

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        let exponents: Vec<f32> = (0..1024_u16).map(|i| 20.0 - f32::from(i) / 18.0).collect();
        let arguments: Vec<f32> = exponents.iter().map(|x| x.exp()).collect();
        simd::on_each_arch(|| {
            let mut powers = exponents.clone();
            let mut logarithms = arguments.clone();
            exp_and_ln(&mut powers, &mut logarithms);
            for i in 0..exponents.len() {
                assert!((powers[i] / exponents[i].exp() - 1.0).abs() < 1e-5);
                let expected = arguments[i].ln();
                assert!((logarithms[i] - expected).abs() < 3e-7 * expected.abs().max(1.0));
            }
        });
    }
}
