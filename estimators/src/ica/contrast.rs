//! The measures of non-Gaussianity, and the one pass over the data that every iteration makes.

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use super::unmixing::{Unmixing, least_cosine};
use super::whitening::White;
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
    /// Its function G, if that is fixed.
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
    fn at(self, y: f64) -> f64 {
        match self {
            Self::Logcosh => y.cosh().ln(),
            Self::Exp => -(-0.5 * y * y).exp(),
            Self::Cube => 0.25 * y.powi(4),
        }
    }

    /// What a pass takes for each value of a source, in k dimensions.
    pub(super) fn work(self, k: usize) -> Work {
        Work {
            exponentials: usize::from(self != Self::Cube),
            divisions: usize::from(self == Self::Logcosh),
            ..Work::flops(4 * k + 8)
        }
    }

    /// E G(ν) for a standard normal ν, and √n times the standard error of its estimate from whitened draws.
    fn under_gaussian(self) -> (f64, f64) {
        const STEP: f64 = 0.2;
        let mean = |f: &dyn Fn(f64) -> f64| {
            let nodes = (-50..=50).map(|i| f64::from(i) * STEP);
            nodes.map(|y| f(y) * (-0.5 * y * y).exp()).sum::<f64>() * STEP
                / std::f64::consts::TAU.sqrt()
        };
        let level = mean(&|y| self.at(y));
        // Whitening fixes the mean of y², which takes that part out of the variance.
        let along_square = mean(&|y| self.at(y) * (y * y - 1.0));
        let variance = mean(&|y| (self.at(y) - level).powi(2)) - 0.5 * along_square.powi(2);
        (level, variance.sqrt())
    }
}

/// Means over the rows z, for m directions w and their sources y = w·z. Here g = G′.
pub(super) struct ContrastMoments {
    /// E z g(y), k × m.
    pub cross: Mat<f64>,
    /// E g′(y).
    pub slopes: Vec<f64>,
    /// E G(y) − E G(ν).
    pub excess: Vec<f64>,
}

/// The contrast, an approximation of negentropy, on one whitened data set.
#[derive(Clone, Copy)]
pub(super) struct Negentropy<'a> {
    pub white: &'a White,
    pub context: &'a Context,
    /// The standard error of a Gaussian source's excess.
    pub noise: f64,
    pub contrast: Nonlinearity,
    known: Option<&'a Unmixing>,
    gaussian_level: f64,
}

/// The cosine of about a degree. Distinct solutions lie tens of degrees apart.
const NEAR: f64 = 1.0 - 1e-4;

/// The sums over one share of the rows.
type PartialSums = (Mat<f64>, RunningSums);

impl<'a> Negentropy<'a> {
    pub(super) fn new(white: &'a White, contrast: Nonlinearity, context: &'a Context) -> Self {
        let (gaussian_level, spread) = contrast.under_gaussian();
        let noise = spread / (white.rows().ncols() as f64).sqrt();
        Self { white, context, noise, contrast, known: None, gaussian_level }
    }

    /// With a `known` solution, at which a start that is heading for it ends.
    pub(super) fn knowing(self, known: Option<&'a Unmixing>) -> Self {
        Self { known, ..self }
    }

    /// The known solution, if `directions` are heading for it.
    pub(super) fn joined_by(&self, directions: MatRef<'_, f64>) -> Option<&'a Unmixing> {
        self.known.filter(|known| least_cosine(known.directions.as_ref(), directions) > NEAR)
    }

    /// Each source's excess in standard errors, which is the evidence that it is not Gaussian.
    pub(super) fn z_scores(&self, solution: &Unmixing) -> Vec<f64> {
        solution.excess.iter().map(|excess| excess / self.noise).collect()
    }

    /// The moments at the k × m `directions`.
    pub(super) fn moments(&self, directions: MatRef<'_, f64>) -> ContrastMoments {
        let rows = self.white.rows();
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
        let mean = |of: &dyn Fn(&PartialSums) -> f64| parts.iter().map(of).sum::<f64>() / n as f64;
        let each = |lanes: fn(&RunningSums) -> &[f64], less: f64| {
            let of_source = |a| mean(&|(_, totals)| lanes(totals)[a..].iter().step_by(m).sum());
            (0..m).map(|a| of_source(a) - less).collect()
        };
        ContrastMoments {
            cross: Mat::from_fn(k, m, |j, a| mean(&|(cross, _)| cross[(a, j)])),
            slopes: each(|totals| &totals.slopes, 0.0),
            excess: each(|totals| &totals.values, self.gaussian_level),
        }
    }

    /// E G(y) − E G(ν) over the values of one `source`, which are overwritten.
    pub(super) fn excess_of(&self, source: &mut [f64]) -> f64 {
        let mut totals = RunningSums::new(1);
        for block in source.chunks_mut(totals.block_rows()) {
            differentiate(self.contrast, block, &mut totals);
        }
        totals.values.iter().sum::<f64>() / source.len() as f64 - self.gaussian_level
    }
}

/// Running sums for interleaved sources: lane i belongs to source i mod m.
struct RunningSums {
    sources: usize,
    values: Vec<f64>,
    slopes: Vec<f64>,
    /// Factors between ½ and 1 whose logarithms are owed to `values`: one logarithm serves a block.
    products: Vec<f64>,
}

impl RunningSums {
    fn new(sources: usize) -> Self {
        // A whole number of rows that is also a whole number of unrolled vector steps.
        let period = sources * (32 >> sources.trailing_zeros().min(5));
        let lanes = 128_usize.next_multiple_of(period);
        let zeros = vec![0.0; lanes];
        Self { sources, values: zeros.clone(), slopes: zeros, products: vec![1.0; lanes] }
    }

    /// Rows that stay in cache, and give a lane too few factors to underflow.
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
                    let bell = simd::exp::<S>(-0.5 * square.min(400.0));
                    *value -= bell;
                    *slope += (1.0 - square) * bell;
                    *y *= bell;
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
        let white = White::new(&Data::new(y.as_ref()).unwrap(), 5, false, &context).unwrap();
        let directions = linalg::random_normal(5, 3, &mut context.rng(1));
        let sources = directions.transpose() * white.rows();
        let step = 1e-4;
        for contrast in [Nonlinearity::Logcosh, Nonlinearity::Exp, Nonlinearity::Cube] {
            let negentropy = Negentropy::new(&white, contrast, &context);
            let at = |a: usize, i: usize, shift: f64| contrast.at(sources[(a, i)] + shift * step);
            let mean = |f: &dyn Fn(usize) -> f64| (0..3001).map(f).sum::<f64>() / 3001.0;
            simd::on_each_arch(|| {
                let moments = negentropy.moments(directions.as_ref());
                for a in 0..3 {
                    let excess = mean(&|i| at(a, i, 0.0)) - negentropy.gaussian_level;
                    let slope = mean(&|i| at(a, i, 1.0) - 2.0 * at(a, i, 0.0) + at(a, i, -1.0));
                    let cross = mean(&|i| white.rows()[(4, i)] * (at(a, i, 1.0) - at(a, i, -1.0)));
                    assert!((moments.excess[a] - excess).abs() < 1e-11);
                    assert!((moments.slopes[a] - slope / step / step).abs() < 1e-5);
                    assert!((moments.cross[(4, a)] - cross / 2.0 / step).abs() < 1e-6);
                }
            });
        }
    }

    #[test]
    fn gaussian_levels_match_their_closed_forms() {
        let (level, spread) = Nonlinearity::Cube.under_gaussian();
        assert!((level - 0.75).abs() < 1e-12 && (spread - 24.0_f64.sqrt() / 4.0).abs() < 1e-12);
        assert!((Nonlinearity::Exp.under_gaussian().0 + 0.5_f64.sqrt()).abs() < 1e-12);
    }
}
