//! The latent's distribution G, and the grid that integrates over it.
//!
//! The grid is evenly spaced and cut to a ball. For smooth integrands that fade at its edge, its
//! error falls faster than any power of the spacing: like exp(−2π²σ²/h²) for a posterior of width σ.

use faer::{ColRef, Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::columns::Columns;
use super::independent::Density;
use super::rule::Rule;
use crate::core::{Error, ErrorKind, Result, choices};
use crate::likelihood::MarginalFamily;
use crate::numerics::{linalg, stored};

choices! {
    /// The distribution of the latent.
    #[derive(Default)]
    pub enum MarginalLatent {
        /// Standard normal, as in item-response models.
        Normal,
        /// A mixture of Gaussian bumps, finer for more rows, whose weights are estimated. Its rank is at most 3.
        #[default]
        Learned,
        /// Independent axes, each with a learned density. That fixes the axes, if at most one is Gaussian.
        Independent,
        /// `Normal`, unless the data clearly prefers `Learned`.
        Auto,
    }
}

impl MarginalLatent {
    /// Gauss-Hermite rules grow as the power k, and converge slowly on a posterior that is not smooth.
    pub(super) fn rule(self, columns: &Columns, rank: usize) -> Rule {
        let is_smooth = !columns.has_robust_family();
        match self {
            Self::Normal if columns.common_family() == Some(MarginalFamily::Gaussian) => {
                Rule::Exact
            }
            Self::Independent => Rule::Sobol,
            Self::Normal if rank > 2 => Rule::Sobol,
            _ if columns.grid_family().is_some() && rank <= HIGHEST_GRID_RANK => Rule::Hermite,
            Self::Normal if is_smooth => Rule::Hermite,
            _ if is_smooth && rank == 1 => Rule::Hermite,
            _ => Rule::Sobol,
        }
    }
}

/// `count` × `rank` scrambled Sobol points in the open unit cube.
pub(crate) fn sobol_points(count: usize, rank: usize) -> Mat<f64> {
    Mat::from_fn(count, rank, |q, a| {
        f64::from(sobol_burley::sample(q as u32, a as u32, 0)) + 0.5_f64.powi(25)
    })
}

/// A lattice grows as the power k of its side.
pub(super) const HIGHEST_GRID_RANK: usize = 3;

/// Beyond this, the exact rule and the densities of Sobol nodes grow out of hand.
pub(super) const HIGHEST_RANK: usize = 30;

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

    /// A grid that holds the latent itself: the normal one, or any from `sieve`.
    pub(super) fn for_latent(rank: usize, sieve: Option<&Sieve>) -> Self {
        sieve.iter().fold(Self::for_normal(rank), |grid, sieve| sieve.resolved_by(grid))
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

    /// How many bumps it has.
    pub(super) fn count(&self) -> usize {
        self.centres.points().nrows()
    }

    /// The covariance C of the mixture whose weights are in proportion to the squares of `roots`.
    /// Adds the slopes of tr(C × `form`) in the roots to `gradient`.
    pub(super) fn covariance(
        &self,
        roots: &[f64],
        form: MatRef<'_, f64>,
        gradient: &mut [f64],
    ) -> Mat<f64> {
        let centres = self.centres.points();
        let (count, k) = centres.shape();
        let total: f64 = roots.iter().map(|root| root * root).sum();
        let weights: Vec<f64> = roots.iter().map(|root| root * root / total).collect();
        let mean = linalg::product(centres.transpose(), ColRef::from_slice(&weights).as_mat());
        let centred = Mat::from_fn(k, count, |a, m| centres[(m, a)] - mean[(a, 0)]);
        let transformed = linalg::product(form, centred.as_ref());
        let forms: Vec<f64> =
            (0..count).map(|m| linalg::inner(centred.col(m), transformed.col(m))).collect();
        let mean_form: f64 = forms.iter().zip(&weights).map(|(form, weight)| form * weight).sum();
        for ((slope, root), form) in gradient.iter_mut().zip(roots).zip(forms) {
            *slope += 2.0 * root * (form - mean_form) / total;
        }
        let weighted = linalg::scale_columns(centred.as_ref(), &weights);
        linalg::product(weighted.as_ref(), centred.transpose())
            + Mat::<f64>::identity(k, k) * self.width.powi(2)
    }

    /// The mixture whose weights are the squares of `roots`.
    pub(super) fn with_roots(&self, roots: &[f64]) -> Bumps {
        let k = self.centres.rank;
        let sharpness = Mat::<f64>::identity(k, k) / self.width;
        Bumps { centres: self.centres.points(), sharpness, roots: roots.to_vec() }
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

/// A learned G as a density: Σ rootₘ² N(centreₘ, (RRᵀ)⁻¹).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bumps {
    /// M × k
    #[serde(with = "stored")]
    pub centres: Mat<f64>,
    /// R, k × k.
    #[serde(with = "stored")]
    pub sharpness: Mat<f64>,
    pub roots: Vec<f64>,
}

impl Bumps {
    /// The distribution of (u − `mean`) × `map`.
    pub(super) fn moved(&self, mean: &[f64], map: MatRef<'_, f64>) -> Result<Self> {
        let centred =
            Mat::from_fn(self.roots.len(), mean.len(), |m, a| self.centres[(m, a)] - mean[a]);
        let length = self.roots.iter().map(|root| root * root).sum::<f64>().sqrt();
        Ok(Self {
            centres: linalg::product(centred.as_ref(), map),
            sharpness: linalg::product(
                linalg::pseudo_inverse(map, 0.0)?.as_ref(),
                self.sharpness.as_ref(),
            ),
            roots: self.roots.iter().map(|root| root / length).collect(),
        })
    }

    pub(super) fn is_whole(&self, k: usize) -> bool {
        self.centres.shape() == (self.roots.len(), k) && self.sharpness.shape() == (k, k)
    }
}

/// A fitted G, and how rows are integrated over it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Latent {
    /// There are none above rank 3, or with independent axes.
    #[serde(with = "stored")]
    pub nodes: Mat<f64>,
    pub weights: Vec<f64>,
    /// The density of a learned G. The first release stored none.
    #[serde(default)]
    pub bumps: Option<Bumps>,
    /// Whether every row gets nodes of its own.
    #[serde(default)]
    pub is_adaptive: bool,
    #[serde(default)]
    pub rule: Rule,
    /// The densities of independent axes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<Density>,
}

impl Latent {
    /// Its grid and the weights there, or else `count` Sobol points in `rank` dimensions.
    pub(super) fn on_nodes(&self, rank: usize, count: usize) -> (Mat<f64>, Vec<f64>) {
        match self.weights.is_empty() {
            true => (self.at_chances(sobol_points(count, rank)), vec![1.0 / count as f64; count]),
            false => (self.nodes.clone(), self.weights.clone()),
        }
    }

    /// The latents that have the chances `below` them on each axis, where those are independent or normal.
    fn at_chances(&self, below: Mat<f64>) -> Mat<f64> {
        let (quantiles, normal): (Vec<_>, _) = (
            self.axes.iter().map(|axis| axis.tabulated().quantiles()).collect(),
            Normal::standard(),
        );
        Mat::from_fn(below.nrows(), below.ncols(), |i, a| {
            quantiles.get(a).map_or_else(
                || normal.inverse_cdf(below[(i, a)]),
                |quantile| quantile(below[(i, a)]),
            )
        })
    }

    /// `rows` latents from a learned G: from its bumps, or from its nodes where it was saved without them.
    pub(super) fn draw(&self, rows: usize, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        if !self.axes.is_empty() {
            return Ok(self.at_chances(Mat::from_fn(rows, self.axes.len(), |_, _| rng.random())));
        }
        let (centres, weights) = match &self.bumps {
            Some(bumps) => (&bumps.centres, bumps.roots.iter().map(|root| root * root).collect()),
            None => (&self.nodes, self.weights.clone()),
        };
        let choice = rand::distr::weighted::WeightedIndex::new(weights)
            .map_err(|_| Error::new(ErrorKind::Saved, "the latent has no weight"))?;
        let chosen: Vec<usize> = (0..rows).map(|_| rng.sample(&choice)).collect();
        let mut latents = Mat::from_fn(rows, centres.ncols(), |i, a| centres[(chosen[i], a)]);
        if let Some(bumps) = &self.bumps {
            let spread = linalg::pseudo_inverse(bumps.sharpness.as_ref(), 0.0)?;
            linalg::multiply_add(
                latents.as_mut(),
                1.0,
                linalg::random_normal(rows, centres.ncols(), rng).as_ref(),
                spread.as_ref(),
            );
        }
        Ok(latents)
    }
}
