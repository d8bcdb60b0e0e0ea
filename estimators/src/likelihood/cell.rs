//! The likelihood of one cell, as marginal maximum likelihood evaluates it.
//!
//! A *loss* is minus a log-likelihood. *Auxiliary parameters* are those that a column has beside its
//! intercept and slopes: thresholds, a dispersion or the scales of its noise.
//!
//! A cell's *predictor* x is its column's intercept plus the slopes times the latent variables. *Working
//! units* are the standardised values of a continuous column, the codes 0, 1, … of a categorical one,
//! and the counts themselves.

use std::ops::Range;

use rand::rngs::ChaCha8Rng;

use super::approximation::ColumnKernels;
use crate::numerics::smooth_loss::Derivatives;

/// This many probabilities may be multiplied into [`CellAtNodes::products`] without underflow.
pub(crate) const MAX_FACTORS: usize = 8;

/// Central differences with this step, relative to the scale of a loss, keep about ten digits.
pub(super) const DIFFERENCE_STEP: f64 = 1e-5;

/// The input and outputs for one cell at Q quadrature nodes.
///
/// The likelihood of the row so far at node q is `products[q]` × exp(−`losses[q]`).
pub(crate) struct CellAtNodes<'a> {
    /// The cell's predictors on entry, and on return the derivatives of its loss in them.
    pub predictors: &'a mut [f64],
    pub losses: &'a mut [f64],
    pub products: &'a mut [f64],
    /// A column-major Q × [`CellLikelihood::auxiliary_per_cell`] matrix. Its leading columns receive
    /// the derivatives of the loss in the parameters of [`CellLikelihood::auxiliary_range`].
    pub auxiliary_derivatives: &'a mut [f64],
}

/// A family at given values of its auxiliary parameters. Cells are in their column's working units.
pub(crate) trait CellLikelihood: Send + Sync {
    /// The largest number of auxiliary parameters that one cell depends on.
    fn auxiliary_per_cell(&self) -> usize;

    /// The auxiliary parameters of the column that a cell of value `y` depends on.
    fn auxiliary_range(&self, _y: f64) -> Range<usize> {
        0..self.auxiliary_per_cell()
    }

    /// Includes a cell of value `y` in the likelihood at each node, by adding its loss to `nodes.losses`
    /// or multiplying its probability into `nodes.products`, and writes the derivatives of its loss.
    ///
    /// It may leave out a term that depends on `y` alone, which is the family's
    /// `Description::omitted_log_likelihood`.
    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>);

    /// Whether [`Self::evaluate`] multiplies the cell's probability into `products` instead of adding
    /// its loss to `losses`. That saves a logarithm.
    fn uses_products(&self) -> bool {
        false
    }

    /// The loss at the predictor `x` if it is smooth and convex, or else a similar function that is.
    /// It only serves to find the posterior mode, about which the nodes are placed.
    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives;

    /// The kernels of Laplace's and the variational approximation, if the family has them. Without them
    /// `marginal` refuses both.
    fn kernels(&self) -> Option<&dyn ColumnKernels> {
        None
    }

    /// A predictor whose mean is about `y`, from which to start the search for the posterior mode. It is
    /// `None` unless the link is the logarithm, under which Newton's method can overshoot from a distant
    /// start.
    fn initial_predictor(&self, _y: f64) -> Option<f64> {
        None
    }

    /// The step for finite differences in the predictor and in the auxiliary parameters.
    fn difference_step(&self) -> f64 {
        DIFFERENCE_STEP
    }

    /// Replaces each predictor by the cell's expected value. The categories of an item have the values `levels`.
    fn apply_inverse_link(&self, _predictors: &mut [f64], _levels: &[f64]) {}

    /// The function of `y` on which observed and model-implied correlations are compared to assess the
    /// fit. It is `y` itself except for counts, which take −exp(−`y`/`column_mean`) so that a few large
    /// ones do not dominate.
    fn transformed(&self, y: f64, _column_mean: f64) -> f64 {
        y
    }

    /// The mean and variance of [`Self::transformed`] at the predictor `x`.
    fn transformed_moments(&self, x: f64, column_mean: f64) -> Moments {
        Moments { mean: x, variance: self.noise_deviation(column_mean).powi(2) }
    }

    /// The standard deviation of the noise on the scale of the predictor. It standardises the loadings.
    fn noise_deviation(&self, column_mean: f64) -> f64;

    /// Draws a cell at the predictor `x`.
    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64;
}

pub(crate) struct Moments {
    pub mean: f64,
    pub variance: f64,
}
