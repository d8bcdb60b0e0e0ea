//! For the benchmarks alone. It is no part of the public interface, and may change.

/// The shared kernels.
pub mod kernels {
    use faer::{Mat, MatRef};
    use pulp::{Arch, Simd};

    use crate::core::Context;
    use crate::numerics::centred::Centred;
    use crate::simd;

    /// Computes (Y − 1cᵀ)ᵀ(Y − 1cᵀ) on this thread.
    pub fn centred_gram(values: MatRef<'_, f64>, centre: &[f64]) -> Mat<f64> {
        Centred::new(values, centre).gram(&Context::default().with_threads(1))
    }

    /// The functions that a fit's work is counted in.
    pub const ELEMENTARY: [&str; 4] = ["exponentials", "logarithms", "divisions", "roots"];

    /// Writes to `results` the function called `name`, one of [`ELEMENTARY`], of each of the
    /// `points`: eˣ, ln x, 1/x or √x. It uses the widest instruction set.
    pub fn elementary(name: &str, points: &[f64], results: &mut [f64]) {
        apply(name, points, results);
    }

    #[pulp::with_simd(apply = simd::arch())]
    #[inline(always)]
    fn apply_with<S: Simd>(_: S, name: &str, points: &[f64], results: &mut [f64]) {
        let pairs = results.iter_mut().zip(points);
        match name {
            "exponentials" => {
                for (result, &x) in pairs {
                    *result = simd::exp::<S>(x);
                }
            }
            "logarithms" => {
                for (result, &x) in pairs {
                    *result = simd::ln::<S>(x);
                }
            }
            "divisions" => pairs.for_each(|(result, x)| *result = x.recip()),
            _ => pairs.for_each(|(result, x)| *result = x.sqrt()),
        }
    }

    /// Computes ln(1 + eˣ), as the likelihoods do, with the widest instruction set or with `scalar` code.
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
