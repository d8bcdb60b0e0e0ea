//! Shared with latentkit's other crates. It is no part of the public interface, and may change.

pub use crate::interface::error::unknown_name;
pub use crate::interface::settings::{Declared, plain_words, rules};

/// Lets the fits under `context` share work on `matrices`, which must outlive it unchanged.
pub fn sharing(context: crate::Context, matrices: &[faer::MatRef<'_, f64>]) -> crate::Context {
    context.sharing(matrices)
}

/// The singular values of `matrix`, descending.
pub fn singular_values(matrix: faer::MatRef<'_, f64>) -> crate::Result<Vec<f64>> {
    Ok(crate::numerics::linalg::thin_svd(matrix)?.values)
}

/// `value` to `digits` significant digits, with an exponent only when it is very large or small.
pub fn significant(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let exponent = value.abs().log10().floor() as i64;
    if (-4..9).contains(&exponent) {
        format!("{value:.*}", (digits as i64 - 1 - exponent).max(0) as usize)
    } else {
        format!("{value:.*e}", digits.saturating_sub(1))
    }
}

/// An orthonormal basis of `matrix`'s columns, which must be independent.
pub fn orthonormal_basis(matrix: faer::MatRef<'_, f64>) -> crate::Result<faer::Mat<f64>> {
    crate::compare::orthonormal_basis(matrix, "the matrix")
}

/// The shared kernels, for the benchmarks.
pub mod kernels {
    use faer::{Mat, MatRef};
    use pulp::{Arch, Simd};

    use crate::numerics::centred::Centred;
    use crate::numerics::simd;

    /// (Y − 1cᵀ)ᵀ(Y − 1cᵀ) on this thread.
    pub fn centred_gram(values: MatRef<'_, f64>, centre: &[f64]) -> Mat<f64> {
        Centred::new(values, centre).gram(&crate::Context::default().with_threads(1))
    }

    /// ln(1 + eˣ), the exp and ln at the heart of every likelihood, on the best path or the `scalar` one.
    pub fn softplus(scalar: bool, points: &[f64], results: &mut [f64]) {
        struct Softplus<'a>(&'a [f64], &'a mut [f64]);

        impl pulp::WithSimd for Softplus<'_> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, _: S) {
                for (result, &x) in self.1.iter_mut().zip(self.0) {
                    *result = simd::ln::<S>(1.0 + simd::exp::<S>(x));
                }
            }
        }

        if scalar { Arch::Scalar } else { simd::arch() }.dispatch(Softplus(points, results));
    }
}
