//! The latent's distribution G, and the grid that integrates over it.
//!
//! The grid is evenly spaced and cut to a ball. For smooth integrands that fade at its edge, its
//! error falls faster than any power of the spacing: like exp(−2π²σ²/h²) for a posterior of width σ.

use faer::{ColRef, Mat};

use crate::interface::choices;
use crate::numerics::linalg;

choices! {
    /// The distribution of the latent.
    #[derive(Default)]
    pub enum MarginalLatent {
        /// Standard normal, as in item-response models.
        Normal,
        /// A mixture of Gaussian bumps, finer for more rows, whose weights are estimated.
        #[default]
        Learned,
    }
}

/// A lattice in k dimensions, cut to a ball about the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grid {
    pub rank: usize,
    pub spacing: f64,
    pub radius: f64,
}

impl Grid {
    /// Enough for the normal latent of a short test. Higher ranks start leaner, as nodes cost more.
    pub(super) fn for_normal(rank: usize) -> Self {
        let (spacing, radius) = [(0.25, 7.0), (0.6, 5.8), (0.75, 5.5)][rank - 1];
        Self { rank, spacing, radius }
    }

    pub(super) fn finer(self) -> Self {
        Self { spacing: 0.75 * self.spacing, ..self }
    }

    pub(super) fn wider(self) -> Self {
        Self { radius: 1.2 * self.radius, ..self }
    }

    /// The points, one to a row.
    pub(super) fn points(self) -> Mat<f64> {
        let reach = (self.radius / self.spacing) as usize;
        let side = 2 * reach + 1;
        let coordinate = |index: usize, a: usize| {
            ((index / side.pow(a as u32) % side) as f64 - reach as f64) * self.spacing
        };
        let length =
            |index| (0..self.rank).map(|a| coordinate(index, a).powi(2)).sum::<f64>().sqrt();
        let inside: Vec<usize> =
            (0..side.pow(self.rank as u32)).filter(|&index| length(index) <= self.radius).collect();
        Mat::from_fn(inside.len(), self.rank, |q, a| coordinate(inside[q], a))
    }
}

/// The sieve: mixtures of round Gaussian bumps of one width, whose centres are a lattice.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sieve {
    centres: Grid,
    width: f64,
}

impl Sieve {
    /// The bumps narrow as n^(−1/10) and reach further as log n, so the sieve comes to hold any G.
    pub(super) fn for_rows(rows: usize, rank: usize) -> Self {
        let thousands = rows as f64 / 1000.0;
        let spacing = ([0.7, 1.0, 1.5][rank - 1] * thousands.powf(-0.1)).min(1.25);
        let radius = 4.0 + 0.25 * thousands.log10();
        Self { centres: Grid { rank, spacing, radius }, width: 0.6 * spacing }
    }

    /// `grid`, made fine and wide enough for every bump.
    pub(super) fn resolved_by(&self, grid: Grid) -> Grid {
        let radius = self.centres.radius + 3.0 * self.width;
        Grid { spacing: grid.spacing.min(1.2 * self.width), radius, ..grid }
    }

    /// The square roots of weights that make the mixture nearly standard normal, with no bump empty.
    pub(super) fn normal_roots(&self) -> Vec<f64> {
        let centres = self.centres.points();
        let weights =
            bell(&centres, &vec![0.0; centres.ncols()], (1.0 - self.width.powi(2)).sqrt());
        let floor = 0.002 / weights.len() as f64;
        weights.iter().map(|weight| (0.998 * weight + floor).sqrt()).collect()
    }
}

/// A round Gaussian on `points`, scaled to sum to 1.
fn bell(points: &Mat<f64>, centre: &[f64], width: f64) -> Vec<f64> {
    let height = |q: usize| {
        let square: f64 =
            centre.iter().enumerate().map(|(a, c)| (points[(q, a)] - c).powi(2)).sum();
        // The floor keeps every logarithm finite and every product a normal number.
        (-0.5 * square / (width * width)).max(-500.0).exp()
    };
    let mut heights: Vec<f64> = (0..points.nrows()).map(height).collect();
    let total: f64 = heights.iter().sum();
    heights.iter_mut().for_each(|height| *height /= total);
    heights
}

/// G on Q nodes.
pub(super) struct Quadrature {
    /// Q × k
    pub nodes: Mat<f64>,
    pub shape: NodeWeights,
}

pub(super) enum NodeWeights {
    /// Each node's weight.
    Fixed(Vec<f64>),
    /// Q × M: each bump's weights on the nodes. The bumps' own weights are the squares of M parameters.
    Mixture(Mat<f64>),
}

impl Quadrature {
    /// The standard normal, or mixtures from `sieve`.
    pub(super) fn on(grid: Grid, sieve: Option<&Sieve>) -> Self {
        let nodes = grid.points();
        let Some(sieve) = sieve else {
            return Self {
                shape: NodeWeights::Fixed(bell(&nodes, &vec![0.0; grid.rank], 1.0)),
                nodes,
            };
        };
        let centres = sieve.centres.points();
        let mut bumps = Mat::zeros(nodes.nrows(), centres.nrows());
        for (m, centre) in centres.row_iter().enumerate() {
            let centre: Vec<f64> = centre.iter().copied().collect();
            bumps.col_as_slice_mut(m).copy_from_slice(&bell(&nodes, &centre, sieve.width));
        }
        Self { nodes, shape: NodeWeights::Mixture(bumps) }
    }

    /// The nodes' weights, given the square `roots` of the bumps' weights.
    pub(super) fn weights(&self, roots: &[f64]) -> Vec<f64> {
        match &self.shape {
            NodeWeights::Fixed(weights) => weights.clone(),
            NodeWeights::Mixture(bumps) => {
                let squares: Vec<f64> = roots.iter().map(|root| root * root).collect();
                let weights =
                    linalg::product(bumps.as_ref(), ColRef::from_slice(&squares).as_mat());
                weights.col(0).iter().map(|weight| weight.max(f64::MIN_POSITIVE)).collect()
            }
        }
    }
}
