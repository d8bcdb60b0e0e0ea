//! The curves and distributions that a fit offers to the figures of its report.

use faer::MatRef;

/// What the figures of a report show of the latent variables.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LatentPlots<'a> {
    /// Densities of components and item response curves.
    pub curves: Vec<Curve>,
    /// Q × k evenly spaced nodes and their Q weights, if the fit has learned the latent distribution.
    pub distribution: Option<(MatRef<'a, f64>, &'a [f64])>,
}

/// A function of one coordinate of the latent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Curve {
    /// What it shows.
    pub kind: CurveKind,
    /// Pairs of the coordinate, ascending, and the value of the function.
    pub points: Vec<(f64, f64)>,
}

/// What a [`Curve`] shows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum CurveKind {
    /// The density of this component.
    Density(usize),
    /// The probability that this column has this value, along the direction of its loadings.
    Level(usize, f64),
}
