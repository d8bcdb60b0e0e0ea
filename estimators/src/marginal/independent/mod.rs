//! A latent whose axes are independent, each with a learned density.

mod axes;
mod density;

pub(super) use axes::least_gaussian_axes;
pub(super) use density::{Density, Knots, Spline};
