//! The latent's distribution as a fit stores it.

use faer::Mat;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::grid::{Grid, MAX_GRID_RANK, WeightedNodes};
use super::lattice_mixture::LatticeMixture;
use super::log_spline::LogSpline;
use super::model::{LatentDensity, LatentModel};
use super::setting::MarginalLatent;
use super::sieve::{GaussianMixture, GridPrior};
use crate::core::{Error, ErrorKind, Result};
use crate::marginal::rule::Rule;
use crate::numerics::{linalg, stored};

/// A fitted distribution of the latent, and how rows are integrated over it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FittedLatent {
    /// The distribution on a grid. There are no nodes above rank 3, or with independent axes.
    #[serde(with = "stored")]
    pub nodes: Mat<f64>,
    pub weights: Vec<f64>,
    /// The density of a learned latent. Models of format version 1 lack it.
    #[serde(default, rename = "bumps")]
    pub mixture: Option<GaussianMixture>,
    /// Whether rows are integrated by adaptive quadrature with `rule`, and not on the grid.
    #[serde(default)]
    pub is_adaptive: bool,
    #[serde(default)]
    pub rule: Rule,
    /// The densities of independent axes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<LogSpline>,
}

impl FittedLatent {
    /// The latent of this `model` at its `parameters`, tabulated a step finer than `grid` if there is one.
    /// `rule` is given if the quadrature was adaptive.
    pub(crate) fn new(
        model: LatentModel,
        parameters: &[f64],
        rank: usize,
        grid: Option<Grid>,
        rule: Option<Rule>,
    ) -> Self {
        let mut nodes = Mat::zeros(0, rank);
        let mut weights = Vec::new();
        if let Some(grid) = grid {
            let prior = GridPrior::new(grid.finer(), model.sieve());
            nodes = prior.nodes().to_owned();
            weights = prior.weights(parameters);
            let total: f64 = weights.iter().sum();
            weights
                .iter_mut()
                .for_each(|weight| *weight = (*weight / total).max(f64::MIN_POSITIVE));
        }
        Self {
            nodes,
            weights,
            mixture: model.sieve().map(|sieve| sieve.mixture(parameters)),
            is_adaptive: rule.is_some(),
            rule: rule.unwrap_or_default(),
            axes: model.axes(parameters),
        }
    }

    /// The density, for adaptive quadrature.
    pub(crate) fn density(&self) -> LatentDensity {
        match &self.mixture {
            Some(mixture) => LatentDensity::Mixture(LatticeMixture::new(mixture)),
            None if self.axes.is_empty() => LatentDensity::Normal,
            None => {
                LatentDensity::Independent(self.axes.iter().map(LogSpline::polynomial).collect())
            }
        }
    }

    /// The distribution on its grid, or if it has none on `count` Sobol points in `rank` dimensions.
    pub(crate) fn discretised(&self, rank: usize, count: usize) -> WeightedNodes {
        if self.weights.is_empty() {
            let nodes = self.quantiles(sobol_points(count, rank));
            WeightedNodes { nodes, weights: vec![1.0 / count as f64; count] }
        } else {
            WeightedNodes { nodes: self.nodes.clone(), weights: self.weights.clone() }
        }
    }

    /// Applies to each column of `probabilities` the quantile function of that axis, which is independent or normal.
    fn quantiles(&self, probabilities: Mat<f64>) -> Mat<f64> {
        let functions: Vec<_> =
            self.axes.iter().map(|axis| axis.tabulated().quantile_function()).collect();
        let normal = Normal::standard();
        Mat::from_fn(probabilities.nrows(), probabilities.ncols(), |i, a| match functions.get(a) {
            Some(quantile) => quantile(probabilities[(i, a)]),
            None => normal.inverse_cdf(probabilities[(i, a)]),
        })
    }

    /// Draws `rows` latents, one in each row, from a learned or independent distribution. A learned latent
    /// that was saved without its mixture is drawn from the nodes of its grid.
    pub(crate) fn draw(&self, rows: usize, rng: &mut ChaCha8Rng) -> Result<Mat<f64>> {
        if !self.axes.is_empty() {
            return Ok(self.quantiles(Mat::from_fn(rows, self.axes.len(), |_, _| rng.random())));
        }
        let (centres, weights) = match &self.mixture {
            Some(mixture) => {
                (&mixture.centres, mixture.roots.iter().map(|root| root * root).collect())
            }
            None => (&self.nodes, self.weights.clone()),
        };
        let choice = WeightedIndex::new(weights)
            .map_err(|_| Error::new(ErrorKind::Saved, "the latent has no weight"))?;
        let chosen: Vec<usize> = (0..rows).map(|_| rng.sample(&choice)).collect();
        let mut latents = Mat::from_fn(rows, centres.ncols(), |i, a| centres[(chosen[i], a)]);
        if let Some(mixture) = &self.mixture {
            let covariance_factor = linalg::pseudo_inverse(mixture.precision_factor.as_ref(), 0.0)?;
            let noise = linalg::random_normal(rows, centres.ncols(), rng);
            linalg::multiply_add(latents.as_mut(), 1.0, noise.as_ref(), covariance_factor.as_ref());
        }
        Ok(latents)
    }

    /// Whether the fields of a loaded latent suit this `kind` of latent at rank `k`.
    pub(crate) fn is_valid(&self, kind: MarginalLatent, k: usize) -> bool {
        let has_grid = k <= MAX_GRID_RANK && self.nodes.shape() == (self.weights.len(), k);
        let is_complete = match kind {
            MarginalLatent::Normal if k > MAX_GRID_RANK => {
                self.weights.is_empty() && self.rule != Rule::Hermite
            }
            MarginalLatent::Normal => has_grid,
            MarginalLatent::Learned => has_grid && (self.mixture.is_some() || !self.is_adaptive),
            MarginalLatent::Independent => {
                self.weights.is_empty() && self.axes.len() == k && self.rule == Rule::Sobol
            }
            MarginalLatent::Auto => false,
        };
        is_complete
            && (self.is_adaptive || has_grid)
            && self.weights.iter().all(|&weight| weight > 0.0)
            && self
                .mixture
                .as_ref()
                .is_none_or(|mixture| kind == MarginalLatent::Learned && mixture.is_valid(k))
            && self.axes.iter().all(|axis| {
                kind == MarginalLatent::Independent && axis.is_valid_beside(&self.axes[0])
            })
    }
}

/// `count` × `rank` scrambled Sobol points in the open unit cube.
pub(crate) fn sobol_points(count: usize, rank: usize) -> Mat<f64> {
    // The generator gives single-precision numbers that may be 0.
    let offset = 0.5_f64.powi(25);
    Mat::from_fn(count, rank, |q, a| {
        f64::from(sobol_burley::sample(q as u32, a as u32, 0)) + offset
    })
}
