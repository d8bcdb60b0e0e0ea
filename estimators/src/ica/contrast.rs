//! The contrasts that measure non-Gaussianity, and the pass over the data that evaluates them.
//!
//! A source y = w·z is a whitened row z in the direction w. G is the contrast function, g = G′, and
//! E is the mean over the rows. A source's excess is E G(y) − E G(ν), for a standard normal ν.

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use super::unmixing::{Unmixing, worst_match_cosine};
use super::whitening::Whitened;
use crate::core::{Context, Work, blocks, choices, split};
use crate::numerics::linalg;
use crate::simd;

choices! {
    /// What tells a source from a Gaussian.
    #[derive(Default)]
    pub enum IcaContrast {
        /// The likelihood under a density that is estimated for each source. It uses skewness too.
        #[default]
        Adaptive,
        /// ln cosh y: good for most symmetric sources.
        Logcosh,
        /// −exp(−y²/2): the least moved by outliers.
        Exp,
        /// y⁴/4, whose derivative is the cube: kurtosis, for light-tailed sources.
        Cube,
    }
}

impl IcaContrast {
    /// The contrast's function G, or `None` for the adaptive contrast.
    pub(super) fn nonlinearity(self) -> Option<Nonlinearity> {
        match self {
            Self::Adaptive => None,
            Self::Logcosh => Some(Nonlinearity::Logcosh),
            Self::Exp => Some(Nonlinearity::Exp),
            Self::Cube => Some(Nonlinearity::Cube),
        }
    }
}

/// The function G of a fixed contrast.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nonlinearity {
    Logcosh,
    Exp,
    Cube,
}

impl Nonlinearity {
    /// G(y), in the plain form that the kernels are tested against.
    fn value(self, y: f64) -> f64 {
        match self {
            Self::Logcosh => y.cosh().ln(),
            Self::Exp => -(-0.5 * y * y).exp(),
            Self::Cube => 0.25 * y.powi(4),
        }
    }

    /// The operations that a pass takes for each value of a source, in k dimensions.
    pub(super) fn work(self, k: usize) -> Work {
        Work {
            exponentials: usize::from(self != Self::Cube),
            divisions: usize::from(self == Self::Logcosh),
            ..Work::flops(4 * k + 8)
        }
    }

    /// Returns E G(ν) for a standard normal ν, and √n times the standard error of its estimate from
    /// n whitened draws. The integrals are by the trapezoidal rule over ±10.
    fn gaussian_moments(self) -> (f64, f64) {
        const STEP: f64 = 0.2;
        let mean = |f: &dyn Fn(f64) -> f64| {
            let nodes = (-50..=50).map(|i| f64::from(i) * STEP);
            nodes.map(|y| f(y) * (-0.5 * y * y).exp()).sum::<f64>() * STEP
                / std::f64::consts::TAU.sqrt()
        };
        let expectation = mean(&|y| self.value(y));
        // Whitening fixes the mean of y², which takes that part out of the variance.
        let covariance_with_square = mean(&|y| self.value(y) * (y * y - 1.0));
        let variance =
            mean(&|y| (self.value(y) - expectation).powi(2)) - 0.5 * covariance_with_square.powi(2);
        (expectation, variance.sqrt())
    }
}

/// Means over the whitened rows z, for m directions w and their sources y = w·z. Here g = G′.
pub(super) struct ContrastMoments {
    /// The k × m matrix with E z g(y) in each column.
    pub cross: Mat<f64>,
    /// Each source's E g′(y).
    pub slopes: Vec<f64>,
    /// Each source's excess E G(y) − E G(ν) over a standard normal ν.
    pub excess: Vec<f64>,
}

/// The contrast, an approximation of negentropy, on one whitened data set.
#[derive(Clone, Copy)]
pub(super) struct Negentropy<'a> {
    pub whitened: &'a Whitened,
    pub context: &'a Context,
    /// The standard error of a Gaussian source's excess.
    pub standard_error: f64,
    pub contrast: Nonlinearity,
    /// An earlier start's solution. An iteration that comes near it ends there.
    known_solution: Option<&'a Unmixing>,
    /// E G(ν) for a standard normal ν.
    gaussian_mean: f64,
}

/// Directions within this cosine, about a degree, are the same solution. Distinct solutions lie
/// tens of degrees apart.
const SAME_SOLUTION_COSINE: f64 = 1.0 - 1e-4;

impl<'a> Negentropy<'a> {
    /// The `contrast` on these `whitened` rows.
    pub(super) fn new(
        whitened: &'a Whitened,
        contrast: Nonlinearity,
        context: &'a Context,
    ) -> Self {
        let (gaussian_mean, deviation) = contrast.gaussian_moments();
        let standard_error = deviation / (whitened.rows().ncols() as f64).sqrt();
        Self { whitened, context, standard_error, contrast, known_solution: None, gaussian_mean }
    }

    /// Makes iterations end as soon as they come near `known_solution`.
    pub(super) fn with_known_solution(self, known_solution: Option<&'a Unmixing>) -> Self {
        Self { known_solution, ..self }
    }

    /// The known solution, if there is one and each of its directions matches one of `directions`,
    /// up to sign, with a cosine above `SAME_SOLUTION_COSINE`. The iteration would then converge to
    /// it.
    pub(super) fn known_solution_near(&self, directions: MatRef<'_, f64>) -> Option<&'a Unmixing> {
        self.known_solution.filter(|known_solution| {
            worst_match_cosine(known_solution.directions.as_ref(), directions)
                > SAME_SOLUTION_COSINE
        })
    }

    /// Each source's excess in standard errors, which is the evidence that it is not Gaussian.
    pub(super) fn z_scores(&self, solution: &Unmixing) -> Vec<f64> {
        solution.excess.iter().map(|excess| excess / self.standard_error).collect()
    }

    /// Computes E z g(y), E g′(y) and the excess for each of the k × m `directions`, in one pass
    /// over the data.
    pub(super) fn moments(&self, directions: MatRef<'_, f64>) -> ContrastMoments {
        let rows = self.whitened.rows();
        let (k, n) = rows.shape();
        let m = directions.ncols();
        let unmixing = directions.transpose().to_owned();
        self.context.count(self.contrast.work(k), n * m);
        let parts = self.context.map(split(n, m * (k + 8), 16), |part| {
            let mut cross = Mat::zeros(m, k);
            let mut totals = RunningSums::new(m);
            let height = totals.block_rows().min(part.len());
            let mut buffer = vec![0.0; m * height];
            for block in blocks(part, height) {
                let z = rows.subcols(block.start, block.len());
                let sources = &mut buffer[..m * block.len()];
                let into = MatMut::from_column_major_slice_mut(sources, m, block.len());
                linalg::multiply(into, unmixing.as_ref(), z);
                differentiate(self.contrast, sources, &mut totals);
                let derivatives = MatRef::from_column_major_slice(sources, m, block.len());
                linalg::multiply_add(cross.as_mut(), 1.0, derivatives, z.transpose());
            }
            (cross, totals)
        });
        let mut moments =
            ContrastMoments { cross: Mat::zeros(k, m), slopes: vec![0.0; m], excess: vec![0.0; m] };
        for (cross, totals) in &parts {
            moments.cross += cross.transpose();
            for a in 0..m {
                moments.slopes[a] += totals.slopes[a..].iter().step_by(m).sum::<f64>();
                moments.excess[a] += totals.values[a..].iter().step_by(m).sum::<f64>();
            }
        }
        for a in 0..m {
            moments.cross.col_as_slice_mut(a).iter_mut().for_each(|sum| *sum /= n as f64);
            moments.slopes[a] /= n as f64;
            moments.excess[a] = moments.excess[a] / n as f64 - self.gaussian_mean;
        }
        moments
    }

    /// The excess E G(y) − E G(ν) of one `source`, whose values are overwritten.
    pub(super) fn source_excess(&self, source: &mut [f64]) -> f64 {
        let mut totals = RunningSums::new(1);
        for block in source.chunks_mut(totals.block_rows()) {
            differentiate(self.contrast, block, &mut totals);
        }
        totals.values.iter().sum::<f64>() / source.len() as f64 - self.gaussian_mean
    }
}

/// Running sums for interleaved sources: lane i belongs to source i mod m.
struct RunningSums {
    sources: usize,
    /// The sums of G(y).
    values: Vec<f64>,
    /// The sums of g′(y).
    slopes: Vec<f64>,
    /// For logcosh, products of factors between ½ and 1 whose logarithms are yet to be added to
    /// `values`. That takes one logarithm for a block in place of one for each value.
    products: Vec<f64>,
}

impl RunningSums {
    /// Sums of zero for this many interleaved `sources`.
    fn new(sources: usize) -> Self {
        // The lanes hold a whole number of rows, and a multiple of the 32 values of an unrolled vector loop.
        let period = sources * (32 >> sources.trailing_zeros().min(5));
        let lanes = 128_usize.next_multiple_of(period);
        let zeros = vec![0.0; lanes];
        Self { sources, values: zeros.clone(), slopes: zeros, products: vec![1.0; lanes] }
    }

    /// The number of rows in a block. They stay in the cache, and are too few for `products` to
    /// underflow.
    fn block_rows(&self) -> usize {
        (8192 / self.sources).max(256).next_multiple_of(self.values.len() / self.sources)
    }
}

/// Replaces each y by g(y), and adds G(y) and g′(y) to `totals`.
#[pulp::with_simd(differentiate = simd::arch())]
#[inline(always)]
fn differentiate_with<S: Simd>(
    _: S,
    contrast: Nonlinearity,
    sources: &mut [f64],
    totals: &mut RunningSums,
) {
    for chunk in sources.chunks_mut(totals.values.len()) {
        let lanes = chunk.iter_mut().zip(&mut totals.values).zip(&mut totals.slopes);
        match contrast {
            Nonlinearity::Logcosh => {
                for (((y, value), slope), product) in lanes.zip(&mut totals.products) {
                    // cosh y = exp|y| · factor
                    let factor = 0.5 + 0.5 * simd::exp::<S>(-2.0 * y.abs());
                    let tanh = 1.0 / factor - 1.0;
                    *value += y.abs();
                    *product *= factor;
                    *slope += 1.0 - tanh * tanh;
                    *y = tanh.copysign(*y);
                }
            }
            Nonlinearity::Exp => {
                for ((y, value), slope) in lanes {
                    let square = *y * *y;
                    // Bounded below, as subnormal products are slow.
                    let gaussian = simd::exp::<S>(-0.5 * square.min(400.0));
                    *value -= gaussian;
                    *slope += (1.0 - square) * gaussian;
                    *y *= gaussian;
                }
            }
            Nonlinearity::Cube => {
                for ((y, value), slope) in lanes {
                    let square = *y * *y;
                    *value += 0.25 * square * square;
                    *slope += 3.0 * square;
                    *y *= square;
                }
            }
        }
    }
    if contrast == Nonlinearity::Logcosh {
        for (value, product) in totals.values.iter_mut().zip(&mut totals.products) {
            *value += simd::ln::<S>(*product);
            *product = 1.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Data;

    #[test]
    fn moments_match_finite_differences_on_every_instruction_set() {
        let context = Context::default().with_threads(1);
        let y = linalg::random_normal(3001, 5, &mut context.rng(0));
        let whitened = Whitened::new(&Data::new(y.as_ref()).unwrap(), 5, false, &context).unwrap();
        let directions = linalg::random_normal(5, 3, &mut context.rng(1));
        let sources = directions.transpose() * whitened.rows();
        let step = 1e-4;
        for contrast in [Nonlinearity::Logcosh, Nonlinearity::Exp, Nonlinearity::Cube] {
            let negentropy = Negentropy::new(&whitened, contrast, &context);
            let at =
                |a: usize, i: usize, shift: f64| contrast.value(sources[(a, i)] + shift * step);
            let mean = |f: &dyn Fn(usize) -> f64| (0..3001).map(f).sum::<f64>() / 3001.0;
            simd::on_each_arch(|| {
                let moments = negentropy.moments(directions.as_ref());
                for a in 0..3 {
                    let excess = mean(&|i| at(a, i, 0.0)) - negentropy.gaussian_mean;
                    let slope = mean(&|i| at(a, i, 1.0) - 2.0 * at(a, i, 0.0) + at(a, i, -1.0));
                    let cross =
                        mean(&|i| whitened.rows()[(4, i)] * (at(a, i, 1.0) - at(a, i, -1.0)));
                    assert!((moments.excess[a] - excess).abs() < 1e-11);
                    assert!((moments.slopes[a] - slope / step / step).abs() < 1e-5);
                    assert!((moments.cross[(4, a)] - cross / 2.0 / step).abs() < 1e-6);
                }
            });
        }
    }

    #[test]
    fn gaussian_levels_match_their_closed_forms() {
        let (expectation, deviation) = Nonlinearity::Cube.gaussian_moments();
        assert!(
            (expectation - 0.75).abs() < 1e-12 && (deviation - 24.0_f64.sqrt() / 4.0).abs() < 1e-12
        );
        assert!((Nonlinearity::Exp.gaussian_moments().0 + 0.5_f64.sqrt()).abs() < 1e-12);
    }
}
