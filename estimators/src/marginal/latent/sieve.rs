//! The sieve that a learned latent is chosen from: mixtures of spherical Gaussians of one deviation, centred on a lattice.
//!
//! The parameters are the square roots of the components' weights. Squares let a weight reach 0 at a
//! regular minimum, where the logits of a softmax would diverge. The weights are not normalised: the
//! objective has their sum added, which makes that 1 at every minimum.

use faer::{ColRef, Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::grid::{Grid, MAX_GRID_RANK, WeightedNodes};
use crate::core::Result;
use crate::numerics::{linalg, stored};

/// The spacing of the centres for 1,000 rows at each rank. It shrinks as n^(−1/10), and has an upper bound.
const SPACING: [f64; MAX_GRID_RANK] = [0.7, 1.0, 1.5];
const SPACING_EXPONENT: f64 = -0.1;
const MAX_SPACING: f64 = 1.25;

/// The radius of the centres for 1,000 rows, and what ten times as many rows add to it.
const RADIUS: f64 = 4.0;
const RADIUS_PER_DECADE: f64 = 0.25;

/// A component's deviation over the spacing. Neighbours then overlap enough to sum to a smooth density.
const RELATIVE_DEVIATION: f64 = 0.6;

/// To resolve a component, a grid has nodes at most this many of the component's deviations apart.
const GRID_SPACING: f64 = 1.2;
/// Such a grid extends this many of those deviations beyond the outermost centres.
const GRID_MARGIN: f64 = 3.0;

/// The weight that the start spreads evenly over all components, since a root of 0 would never move.
const UNIFORM_WEIGHT: f64 = 0.002;

/// Log densities on a grid are kept above this, so that every logarithm is finite and no product subnormal.
const MIN_LOG_DENSITY: f64 = -500.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sieve {
    centres: Grid,
    deviation: f64,
}

impl Sieve {
    /// The sieve for so many `rows`. It grows finer and wider with them, so that it comes to hold any distribution.
    pub(crate) fn for_rows(rows: usize, rank: usize) -> Self {
        let thousands = rows as f64 / 1000.0;
        let spacing = (SPACING[rank - 1] * thousands.powf(SPACING_EXPONENT)).min(MAX_SPACING);
        let radius = RADIUS + RADIUS_PER_DECADE * thousands.log10();
        Self { centres: Grid { rank, spacing, radius }, deviation: RELATIVE_DEVIATION * spacing }
    }

    /// Makes `grid` fine and wide enough to integrate every component.
    pub(crate) fn resolving_grid(&self, grid: Grid) -> Grid {
        let radius = self.centres.radius + GRID_MARGIN * self.deviation;
        Grid { spacing: grid.spacing.min(GRID_SPACING * self.deviation), radius, ..grid }
    }

    /// The covariance C of the normalised mixture at `roots`. Adds the gradient of tr(C × `form`) to `gradient`.
    pub(crate) fn covariance(
        &self,
        roots: &[f64],
        form: MatRef<'_, f64>,
        gradient: &mut [f64],
    ) -> Mat<f64> {
        let centres = self.centres.points();
        let (count, k) = centres.shape();
        let total = total_weight(roots);
        let weights: Vec<f64> = roots.iter().map(|root| root * root / total).collect();
        let mean = linalg::product(centres.transpose(), ColRef::from_slice(&weights).as_mat());
        let centred = Mat::from_fn(k, count, |a, m| centres[(m, a)] - mean[(a, 0)]);
        let transformed = linalg::product(form, centred.as_ref());
        let forms: Vec<f64> =
            (0..count).map(|m| linalg::column_dot(centred.col(m), transformed.col(m))).collect();
        let mean_form: f64 = forms.iter().zip(&weights).map(|(form, weight)| form * weight).sum();
        for ((derivative, root), form) in gradient.iter_mut().zip(roots).zip(forms) {
            *derivative += 2.0 * root * (form - mean_form) / total;
        }
        let weighted = linalg::scale_columns(centred.as_ref(), &weights);
        linalg::product(weighted.as_ref(), centred.transpose())
            + Mat::<f64>::identity(k, k) * self.deviation.powi(2)
    }

    /// The mixture whose weights are the squares of `roots`.
    pub(super) fn mixture(&self, roots: &[f64]) -> GaussianMixture {
        let k = self.centres.rank;
        let precision_factor = Mat::<f64>::identity(k, k) / self.deviation;
        GaussianMixture { centres: self.centres.points(), precision_factor, roots: roots.to_vec() }
    }

    /// The roots at which the mixture is nearly standard normal, with no component empty.
    pub(crate) fn normal_roots(&self) -> Vec<f64> {
        let centres = self.centres.points();
        let deviation = (1.0 - self.deviation.powi(2)).sqrt();
        let weights = gaussian_weights(&centres, &vec![0.0; centres.ncols()], deviation);
        let floor = UNIFORM_WEIGHT / weights.len() as f64;
        weights.iter().map(|weight| ((1.0 - UNIFORM_WEIGHT) * weight + floor).sqrt()).collect()
    }
}

/// The sum of the squares of `roots`.
pub(super) fn total_weight(roots: &[f64]) -> f64 {
    roots.iter().map(|root| root * root).sum()
}

/// The density of a spherical Gaussian on `points`, scaled to sum to 1.
fn gaussian_weights(points: &Mat<f64>, centre: &[f64], deviation: f64) -> Vec<f64> {
    let density = |q: usize| {
        let square: f64 =
            centre.iter().enumerate().map(|(a, c)| (points[(q, a)] - c).powi(2)).sum();
        (-0.5 * square / (deviation * deviation)).max(MIN_LOG_DENSITY).exp()
    };
    let mut weights: Vec<f64> = (0..points.nrows()).map(density).collect();
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

/// The distributions that the latent may have, discretised on the Q nodes of a grid.
pub(crate) enum GridPrior {
    Fixed(WeightedNodes),
    /// Column m of the Q × M `components` has the weights of the sieve's component m on the `nodes`.
    Mixture {
        nodes: Mat<f64>,
        components: Mat<f64>,
    },
}

impl GridPrior {
    /// The mixtures from `sieve` on `grid`, or without a sieve the standard normal.
    pub(crate) fn new(grid: Grid, sieve: Option<&Sieve>) -> Self {
        let nodes = grid.points();
        let Some(sieve) = sieve else {
            let weights = gaussian_weights(&nodes, &vec![0.0; grid.rank], 1.0);
            return Self::Fixed(WeightedNodes { nodes, weights });
        };
        let centres = sieve.centres.points();
        let mut components = Mat::zeros(nodes.nrows(), centres.nrows());
        for (m, centre) in centres.row_iter().enumerate() {
            let centre: Vec<f64> = centre.iter().copied().collect();
            components.col_as_slice_mut(m).copy_from_slice(&gaussian_weights(
                &nodes,
                &centre,
                sieve.deviation,
            ));
        }
        Self::Mixture { nodes, components }
    }

    pub(crate) fn nodes(&self) -> MatRef<'_, f64> {
        let (Self::Fixed(WeightedNodes { nodes, .. }) | Self::Mixture { nodes, .. }) = self;
        nodes.as_ref()
    }

    /// The weights of the nodes, given the `roots` of the components' weights.
    pub(crate) fn weights(&self, roots: &[f64]) -> Vec<f64> {
        match self {
            Self::Fixed(fixed) => fixed.weights.clone(),
            Self::Mixture { components, .. } => {
                let squares: Vec<f64> = roots.iter().map(|root| root * root).collect();
                let weights =
                    linalg::product(components.as_ref(), ColRef::from_slice(&squares).as_mat());
                weights.col(0).iter().map(|weight| weight.max(f64::MIN_POSITIVE)).collect()
            }
        }
    }
}

/// The density Σₘ rootₘ² N(centreₘ, (RRᵀ)⁻¹).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GaussianMixture {
    /// The M × k centres.
    #[serde(with = "stored")]
    pub centres: Mat<f64>,
    /// The k × k matrix R.
    #[serde(with = "stored", rename = "sharpness")]
    pub precision_factor: Mat<f64>,
    pub roots: Vec<f64>,
}

impl GaussianMixture {
    /// The normalised distribution of the row vector (u − `mean`) × `map`.
    pub(crate) fn transformed(&self, mean: &[f64], map: MatRef<'_, f64>) -> Result<Self> {
        let centred =
            Mat::from_fn(self.roots.len(), mean.len(), |m, a| self.centres[(m, a)] - mean[a]);
        let norm = total_weight(&self.roots).sqrt();
        let inverse = linalg::pseudo_inverse(map, 0.0)?;
        Ok(Self {
            centres: linalg::product(centred.as_ref(), map),
            precision_factor: linalg::product(inverse.as_ref(), self.precision_factor.as_ref()),
            roots: self.roots.iter().map(|root| root / norm).collect(),
        })
    }

    /// Whether a loaded mixture has the shapes of rank `k`.
    pub(super) fn is_valid(&self, k: usize) -> bool {
        self.centres.shape() == (self.roots.len(), k) && self.precision_factor.shape() == (k, k)
    }
}
