//! What a column family supplies, and the vector kernels that follow from it.

use pulp::Simd;
use rand::rngs::ChaCha8Rng;

use crate::core::{Domain, Work};
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss, weighted_losses};
use crate::simd;

/// A law of a cell with one natural parameter x: log p(y | x) = yx − A(x) + h(y).
///
/// Its [`SmoothLoss`] is half the deviance, `saturated(y)` − log p(y | x), with slope A′ − y and curvature A″.
pub(crate) trait ColumnFamily: SmoothLoss {
    /// The values that y can take.
    fn domain(&self) -> Domain;

    /// A(x) and A′(x). Like the loss, it must be `#[inline(always)]`, free of branches and finite for every x.
    fn cumulant<S: Simd>(&self, x: f64) -> (f64, f64)
    where
        Self: Sized;

    /// [`weighted_losses`] for weights of 0 and 1 alone, where a family has a quicker way.
    fn quick_losses(&self, _: [&[Lanes]; 3], _: &mut [Lanes], _: &mut [Lanes]) -> Option<Lanes> {
        None
    }

    /// What the loss of a cell takes, in a tile that `is_unweighted` or not.
    fn cell_work(&self, is_unweighted: bool) -> Work;

    /// The largest count that y can be, if there is one.
    fn largest(&self) -> Option<u32> {
        None
    }

    /// h(y)
    fn log_base(&self, y: f64) -> f64;

    /// log p(y) at mean y.
    fn saturated(&self, y: f64) -> f64;

    /// A′(x)
    fn mean(&self, x: f64) -> f64;

    /// The x of `mean`, infinite at the ends of its range.
    fn link(&self, mean: f64) -> f64;

    /// A″ at `mean`.
    fn variance(&self, mean: f64) -> f64;

    /// Twice the log-likelihood that y loses at `mean`. It is finite even where `mean` has rounded to an end.
    fn deviance(&self, y: f64, mean: f64) -> f64;

    /// Finite guesses at x from single cells.
    fn guess(&self, y: Lanes) -> Lanes;

    /// A value drawn at x.
    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64;

    /// Whether A is exp, so that an offset multiplies the mean. Only then are offsets taken.
    fn is_log_linear(&self) -> bool {
        false
    }

    /// The standard deviation of a cell's noise on the scale of x, in a column of this `mean`.
    ///
    /// It standardises the loadings. The default is by the delta method.
    fn response_noise(&self, mean: f64) -> f64 {
        self.variance(mean).sqrt().recip()
    }
}

/// A family's loops, compiled for each instruction set. Every [`ColumnFamily`] has them.
pub(crate) trait Kernels: ColumnFamily {
    /// See [`weighted_losses`].
    fn losses(&self, cells: [&[Lanes]; 3], slopes: &mut [Lanes], curvatures: &mut [Lanes])
    -> Lanes;

    /// The same where every weight is 0 or 1.
    fn unweighted_losses(
        &self,
        cells: [&[Lanes]; 3],
        slopes: &mut [Lanes],
        curvatures: &mut [Lanes],
    ) -> Lanes {
        self.quick_losses(cells, slopes, curvatures)
            .unwrap_or_else(|| self.losses(cells, slopes, curvatures))
    }

    /// Replaces each natural parameter x by the mean A′(x), and writes −A(x) to `minus_cumulants`.
    fn means_and_cumulants(&self, naturals: &mut [f64], minus_cumulants: &mut [f64]);

    /// For one y at many x: adds the loss to `losses`, and replaces each x by its slope.
    fn at_nodes(&self, y: f64, x: &mut [f64], losses: &mut [f64]);

    /// The loss of one cell, with its derivatives.
    fn at_one(&self, y: f64, x: f64) -> Derivatives;
}

impl<F: ColumnFamily> Kernels for F {
    fn losses(&self, [y, w, x]: [&[Lanes]; 3], slopes: &mut [Lanes], bends: &mut [Lanes]) -> Lanes {
        weighted_losses(self, y, w, x, slopes, bends)
    }

    fn means_and_cumulants(&self, naturals: &mut [f64], minus_cumulants: &mut [f64]) {
        cumulants(self, naturals, minus_cumulants);
    }

    fn at_nodes(&self, y: f64, x: &mut [f64], losses: &mut [f64]) {
        over_nodes(self, y, x, losses);
    }

    fn at_one(&self, y: f64, x: f64) -> Derivatives {
        self.at::<pulp::Scalar>(y, x)
    }
}

#[pulp::with_simd(cumulants = simd::arch())]
#[inline(always)]
fn cumulants_with<S: Simd, F: ColumnFamily>(_: S, family: &F, x: &mut [f64], minus: &mut [f64]) {
    for (natural, minus_cumulant) in x.iter_mut().zip(minus) {
        let (cumulant, mean) = family.cumulant::<S>(*natural);
        (*natural, *minus_cumulant) = (mean, -cumulant);
    }
}

#[pulp::with_simd(over_nodes = simd::arch())]
#[inline(always)]
fn over_nodes_with<S: Simd, F: ColumnFamily>(
    _: S,
    family: &F,
    y: f64,
    x: &mut [f64],
    losses: &mut [f64],
) {
    for (x, loss) in x.iter_mut().zip(losses) {
        let cell = family.at::<S>(y, *x);
        (*x, *loss) = (cell.slope, *loss + cell.loss);
    }
}
