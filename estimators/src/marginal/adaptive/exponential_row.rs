//! The posterior loss of a row whose columns share one exponential family, in vector instructions.
//!
//! The search for a row's mode evaluates it several times in every pass. Here the columns fill the
//! lanes, in *groups* of sixteen, and the last group is padded with cells of weight 0.

use pulp::Simd;

use crate::likelihood::Family;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::Patterns;
use crate::numerics::lanes::{LANES, Lanes, lane_dot};
use crate::simd;

/// The columns' intercepts, and then their slopes on each axis, with `groups` entries for each.
pub(crate) struct PackedCoefficients {
    family: Family,
    groups: usize,
    coefficients: Vec<Lanes>,
}

/// One row, with room for its predictors and their losses' derivatives.
pub(super) struct ExponentialRow<'a> {
    columns: &'a PackedCoefficients,
    offset: f64,
    /// The values, weights, predictors, first derivatives and second derivatives, one after another.
    cells: Vec<Lanes>,
}

const BUFFERS: usize = 5;

impl PackedCoefficients {
    pub(super) fn new(family: Family, layout: ParameterLayout, point: &[f64]) -> Self {
        let groups = layout.columns.div_ceil(LANES);
        let mut coefficients = vec![Lanes::ZERO; layout.block_size() * groups];
        for (j, column) in layout.coefficients(point).col_iter().enumerate() {
            for (a, &coefficient) in column.iter().enumerate() {
                coefficients[a * groups + j / LANES][j % LANES] = coefficient;
            }
        }
        Self { family, groups, coefficients }
    }

    /// The row that is pattern `p`.
    pub(super) fn row(&self, patterns: &Patterns, p: usize) -> ExponentialRow<'_> {
        let mut cells = vec![Lanes::ZERO; BUFFERS * self.groups];
        let is_complete = patterns.is_complete();
        for (j, &value) in patterns.values.col_as_slice(p).iter().enumerate() {
            cells[j / LANES][j % LANES] = value;
            cells[self.groups + j / LANES][j % LANES] =
                f64::from(is_complete || patterns.is_observed(j, p));
        }
        ExponentialRow { columns: self, offset: patterns.offset(p), cells }
    }
}

impl ExponentialRow<'_> {
    /// Returns the sum of the cells' losses at the latent `u`, and adds their derivatives in `u` to
    /// `gradient` and to the lower triangle of `hessian`.
    pub(super) fn add_losses(
        &mut self,
        u: &[f64],
        gradient: &mut [f64],
        hessian: &mut [f64],
    ) -> f64 {
        let PackedCoefficients { family, groups, coefficients } = self.columns;
        let (values, rest) = self.cells.split_at_mut(*groups);
        let (weights, rest) = rest.split_at_mut(*groups);
        let (predictors, rest) = rest.split_at_mut(*groups);
        let (first, second) = rest.split_at_mut(*groups);
        write_predictors(coefficients, self.offset, u, predictors);
        let loss = family.unweighted_losses([values, weights, predictors], first, second).sum();
        add_derivatives(&coefficients[*groups..], [first, second], predictors, gradient, hessian);
        loss
    }
}

/// Writes offset + bⱼ + vⱼ·u for every column j.
#[pulp::with_simd(write_predictors = simd::arch())]
#[inline(always)]
fn write_predictors_with<S: Simd>(
    _: S,
    coefficients: &[Lanes],
    offset: f64,
    u: &[f64],
    predictors: &mut [Lanes],
) {
    let (intercepts, slopes) = coefficients.split_at(predictors.len());
    for (predictor, &intercept) in predictors.iter_mut().zip(intercepts) {
        *predictor = intercept + offset;
    }
    for (axis, &coordinate) in slopes.chunks(intercepts.len()).zip(u) {
        for (predictor, &slope) in predictors.iter_mut().zip(axis) {
            *predictor += slope * coordinate;
        }
    }
}

/// Adds Σⱼ ℓⱼ′vⱼ to `gradient` and Σⱼ ℓⱼ″vⱼvⱼᵀ to `hessian`, for the `slopes` v and the first and second
/// `derivatives` of the losses ℓ.
#[pulp::with_simd(add_derivatives = simd::arch())]
#[inline(always)]
fn add_derivatives_with<S: Simd>(
    _: S,
    slopes: &[Lanes],
    derivatives: [&[Lanes]; 2],
    scratch: &mut [Lanes],
    gradient: &mut [f64],
    hessian: &mut [f64],
) {
    let [first, second] = derivatives;
    let k = gradient.len();
    for (a, axis) in slopes.chunks(first.len()).enumerate() {
        gradient[a] += lane_dot(first, axis).sum();
        for ((product, &curvature), &slope) in scratch.iter_mut().zip(second).zip(axis) {
            *product = curvature * slope;
        }
        for (b, other) in slopes.chunks(first.len()).enumerate().take(a + 1) {
            hessian[a * k + b] += lane_dot(scratch, other).sum();
        }
    }
}
