//! The rotations of the slopes, which leave the likelihood unchanged under a normal latent.
//!
//! The gradient along them is only quadrature error, and the information along them is 0.
//!
//! A *point* is the vector of all parameters, and its *coefficients* are the intercepts and the d × k
//! slopes V.

use faer::{ColRef, Mat, MatRef};

use super::parameters::ParameterLayout;
use super::preconditioner::Preconditioner;
use crate::core::Result;
use crate::numerics::linalg::{self, Eigen};
use crate::numerics::vector::{axpy, dot};

/// An orthonormal basis of the directions in which rotations move a point.
#[derive(Default)]
pub(super) struct RotationBasis(Vec<Vec<f64>>);

impl RotationBasis {
    /// The basis at `point`, with a direction for the rotation of each pair of V's principal axes. Those
    /// directions are mutually orthogonal. A pair is left out if both of its axes have vanished.
    pub(super) fn at(layout: ParameterLayout, point: &[f64]) -> Result<Self> {
        let mut basis = Self::default();
        if layout.rank == 1 {
            return Ok(basis);
        }
        let slopes = layout.slopes(point);
        let Eigen { values, vectors } =
            linalg::symmetric_eigen(linalg::product(slopes.transpose(), slopes).as_ref())?;
        let on_axes = linalg::product(slopes, vectors.as_ref());
        // The rotation of two axes that have both vanished is lost in rounding.
        for (a, b) in axis_pairs(layout).filter(|&(_, b)| values[b] > f64::EPSILON * values[0]) {
            basis.push_normalised(slope_direction(layout, point.len(), |j, c| {
                on_axes[(j, b)] * vectors[(c, a)] - on_axes[(j, a)] * vectors[(c, b)]
            }));
        }
        Ok(basis)
    }

    /// An orthonormal basis of L⁻¹r for the directions r of this basis, where LLᵀ is the `preconditioner`.
    /// A step in preconditioned coordinates that is orthogonal to it does not rotate the slopes.
    pub(super) fn preconditioned(self, preconditioner: &Preconditioner) -> Self {
        let mut basis = Self::default();
        for mut direction in self.0 {
            preconditioner.whiten_gradient(&mut direction);
            basis.project_out(&mut direction);
            basis.push_normalised(direction);
        }
        basis
    }

    /// The basis as the columns of a matrix, for points of this `length`.
    pub(super) fn as_matrix(&self, length: usize) -> Mat<f64> {
        Mat::from_fn(length, self.0.len(), |r, pair| self.0[pair][r])
    }

    /// Removes from `gradient` its components along the basis.
    pub(super) fn project_out(&self, gradient: &mut [f64]) {
        for direction in &self.0 {
            let component = dot(gradient, direction);
            axpy(gradient, -component, direction);
        }
    }

    /// Appends `direction` scaled to norm 1, unless its norm is 0, subnormal or not finite.
    fn push_normalised(&mut self, mut direction: Vec<f64>) {
        let norm = dot(&direction, &direction).sqrt();
        if norm.is_normal() {
            direction.iter_mut().for_each(|entry| *entry /= norm);
            self.0.push(direction);
        }
    }
}

/// Adds `curvature` × rrᵀ to `hessian` for each pair of axes, where r is the unit direction in which
/// rotating that pair moves `point`. This removes the singularity that rotation invariance causes.
pub(super) fn add_rotation_curvature(
    hessian: &mut Mat<f64>,
    layout: ParameterLayout,
    point: &[f64],
    curvature: f64,
) {
    let count = layout.coefficient_count();
    for (a, b) in axis_pairs(layout) {
        let direction = rotation_tangent(layout, layout.slopes(point), a, b);
        let direction = ColRef::from_slice(&direction).as_mat();
        let factor = curvature / direction.squared_norm_l2().max(f64::EPSILON);
        let block = hessian.submatrix_mut(0, 0, count, count);
        linalg::multiply_add(block, factor, direction, direction.transpose());
    }
}

/// Every pair of axes (a, b) with b < a.
fn axis_pairs(layout: ParameterLayout) -> impl Iterator<Item = (usize, usize)> {
    (0..layout.rank).flat_map(|a| (0..a).map(move |b| (a, b)))
}

/// The direction in which a rotation of the axes `a` and `b` moves the coefficients that have these `slopes`.
fn rotation_tangent(
    layout: ParameterLayout,
    slopes: MatRef<'_, f64>,
    a: usize,
    b: usize,
) -> Vec<f64> {
    slope_direction(layout, layout.coefficient_count(), |j, c| match c {
        _ if c == a => slopes[(j, b)],
        _ if c == b => -slopes[(j, a)],
        _ => 0.0,
    })
}

/// A vector of this `length` that has `entry(j, a)` at each slope, and 0 elsewhere.
fn slope_direction(
    layout: ParameterLayout,
    length: usize,
    entry: impl Fn(usize, usize) -> f64,
) -> Vec<f64> {
    let mut direction = vec![0.0; length];
    for j in 0..layout.columns {
        for (a, value) in direction[layout.slope_indices(j)].iter_mut().enumerate() {
            *value = entry(j, a);
        }
    }
    direction
}
