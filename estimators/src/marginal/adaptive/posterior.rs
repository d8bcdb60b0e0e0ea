//! The posterior of one row on its own nodes, and the row's score.
//!
//! A *loss* is minus a log-likelihood or log density. A column's *auxiliary parameters* are those beyond
//! its intercept and slopes. *Random nodes* are randomised Sobol points, which come in two independent
//! halves. The latent u has k dimensions, and there are d columns.

use faer::{MatMut, MatRef};
use pulp::Simd;

use super::affine_map::AffineMap;
use super::integrand::{Cell, Integrand};
use super::levels::QuadratureLevels;
use crate::likelihood::{CellAtNodes, MAX_FACTORS};
use crate::marginal::latent::MixtureWorkspace;
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, solve_small};
use crate::numerics::vector::{dot, simd_dot, simd_max};
use crate::simd;

/// A node whose log weight is this far below the highest gets weight 0, since its derivatives may be huge.
const NEGLIGIBLE: f64 = -300.0;

/// A half of the random nodes that has missed the posterior altogether counts as this fraction of both.
const MIN_HALF_MASS: f64 = 0.01;

/// Which estimate of a posterior mean to take from the nodes.
#[derive(Clone, Copy)]
pub(super) enum Estimate {
    /// The weighted mean over all nodes.
    Plain,
    /// The same, less its bias as the jackknife over the two halves of random nodes estimates it.
    Jackknifed,
    /// Half the difference between the means over the two halves, which is distributed like the error.
    HalfDifference,
}

/// A posterior on Q nodes. Its buffers are reused from row to row, and hold column-major matrices.
#[derive(Default)]
pub(super) struct RowPosterior {
    pub pattern: usize,
    /// The posterior probabilities of the nodes.
    pub weights: Vec<f64>,
    /// The row's log-likelihood, without the terms that no parameter affects.
    pub log_likelihood: f64,
    /// Half the difference between the log-likelihoods on the two halves of random nodes, or 0 on other nodes.
    pub half_difference: f64,
    pub mixture_workspace: MixtureWorkspace,
    /// Q × k: the nodes before they were mapped to the posterior.
    standard_nodes: Vec<f64>,
    /// Q × (1 + k + d): ones, the nodes, and the derivative of each cell's loss in its predictor.
    table: Vec<f64>,
    /// The derivatives of each observed cell's loss in its auxiliary parameters, cell after cell.
    auxiliary_derivatives: Vec<f64>,
    /// For each node, a product of cell likelihoods whose log is not yet in its loss. It saves logarithms.
    products: Vec<f64>,
    /// Q × (1 + k): the ones and the nodes, times the weights of an [`Estimate`].
    weighted_design: Vec<f64>,
    rank: usize,
}

impl RowPosterior {
    /// Computes the posterior of pattern `p`, on the nodes of `level` after `map`. Random nodes depend on the `seed`.
    pub(super) fn compute(
        &mut self,
        integrand: &Integrand<'_>,
        p: usize,
        map: &AffineMap,
        levels: &QuadratureLevels,
        level: usize,
        seed: u64,
    ) {
        let layout = integrand.layout;
        let size = levels.node_count(level);
        let width = layout.block_size();
        let auxiliary_columns: usize =
            integrand.likelihoods.iter().map(|cell| cell.auxiliary_per_cell()).sum();
        self.pattern = p;
        self.rank = layout.rank;
        self.weights.resize(size, 0.0);
        self.products.resize(size, 0.0);
        self.standard_nodes.resize(size * layout.rank, 0.0);
        self.table.resize(size * (width + layout.columns), 0.0);
        self.auxiliary_derivatives.resize(size * auxiliary_columns, 0.0);
        self.weighted_design.resize(size * width, 0.0);

        // `weights` holds the nodes' losses until they are normalised.
        levels.write_nodes(level, seed, &mut self.standard_nodes, &mut self.weights);
        let (design, predictors) = self.table.split_at_mut(size * width);
        write_design(&self.standard_nodes, map, design);
        integrand.latent.add_losses(
            &design[size..],
            &mut self.mixture_workspace,
            &mut self.weights,
        );
        linalg::multiply(
            MatMut::from_column_major_slice_mut(predictors, size, layout.columns),
            MatRef::from_column_major_slice(design, size, width),
            layout.coefficients(integrand.point),
        );
        self.add_cell_losses(integrand);

        let (log_sum, half_masses) = softmin(&mut self.weights, &self.table[..size]);
        self.log_likelihood = log_sum + map.log_determinant();
        self.half_difference = if levels.rule == Rule::Sobol {
            0.5 * (half_masses[0] / half_masses[1]).ln()
        } else {
            0.0
        };
    }

    /// Adds the losses of the observed cells to `weights`, and replaces the predictors in `table` by the derivatives.
    fn add_cell_losses(&mut self, integrand: &Integrand<'_>) {
        let Self { weights: losses, products, table, .. } = self;
        let size = losses.len();
        let all_predictors = &mut table[size * integrand.layout.block_size()..];
        let mut unused_derivatives = &mut self.auxiliary_derivatives[..];
        let mut factors = 0;
        products.fill(1.0);
        for Cell { column: j, value, offset } in integrand.cells(self.pattern) {
            let likelihood = &integrand.likelihoods[j];
            let predictors = &mut all_predictors[j * size..][..size];
            if offset != 0.0 {
                predictors.iter_mut().for_each(|x| *x += offset);
            }
            if factors == MAX_FACTORS {
                move_products_to_losses(products, losses);
                factors = 0;
            }
            let auxiliary_derivatives = unused_derivatives
                .split_off_mut(..size * likelihood.auxiliary_per_cell())
                .unwrap_or_default();
            likelihood.evaluate(
                value,
                CellAtNodes { predictors, losses, products, auxiliary_derivatives },
            );
            factors += usize::from(likelihood.uses_products());
        }
        if factors > 0 {
            move_products_to_losses(products, losses);
        }
        for (j, derivatives) in all_predictors.chunks_mut(size).enumerate() {
            if !integrand.patterns.is_observed(j, self.pattern) {
                derivatives.fill(0.0);
            }
        }
    }

    /// The field `table` as a Q × (1 + k + d) matrix.
    fn table(&self) -> MatRef<'_, f64> {
        let size = self.weights.len();
        MatRef::from_column_major_slice(&self.table, size, self.table.len() / size)
    }

    /// Q × (1 + k): a column of ones, then the nodes.
    pub(super) fn design(&self) -> MatRef<'_, f64> {
        self.table().subcols(0, 1 + self.rank)
    }

    /// The Q × k nodes.
    pub(super) fn nodes(&self) -> MatRef<'_, f64> {
        self.table().subcols(1, self.rank)
    }

    /// Q × d: the derivative of each cell's loss in its predictor, with 0 for a missing cell.
    pub(super) fn predictor_derivatives(&self) -> MatRef<'_, f64> {
        self.table().get(.., 1 + self.rank..)
    }

    /// For each auxiliary parameter of each observed cell: its number, and the derivatives of the cell's loss in it at the nodes.
    pub(super) fn auxiliary_derivatives<'a>(
        &'a self,
        integrand: &'a Integrand<'_>,
    ) -> impl Iterator<Item = (usize, &'a [f64])> {
        let size = self.weights.len();
        let mut rest = &self.auxiliary_derivatives[..];
        integrand.cells(self.pattern).flat_map(move |cell| {
            let likelihood = &integrand.likelihoods[cell.column];
            let first = integrand.columns[cell.column].auxiliary.start;
            let derivatives =
                rest.split_off(..size * likelihood.auxiliary_per_cell()).unwrap_or_default();
            likelihood
                .auxiliary_range(cell.value)
                .map(move |r| first + r)
                .zip(derivatives.chunks(size))
        })
    }

    /// The row's log-likelihood plus ln cosh(`half_difference`). The log of a mean of random terms is
    /// biased downwards, and this jackknife over the two halves removes most of that bias.
    pub(super) fn jackknifed_log_likelihood(&self) -> f64 {
        self.log_likelihood + self.half_difference.cosh().ln()
    }

    /// The gradient of minus the row's log-likelihood in all parameters, which is minus its score. By
    /// Fisher's identity it is a posterior mean, and `estimate` selects how that is taken from the nodes.
    pub(super) fn gradient(&mut self, integrand: &Integrand<'_>, estimate: Estimate) -> Vec<f64> {
        let moment_count = integrand.layout.block_size().pow(2);
        let mut output = vec![0.0; moment_count + integrand.parameter_count()];
        self.write_moments_and_gradient(integrand, estimate, &mut output);
        output.drain(..moment_count);
        output
    }

    /// Writes to `output` the (k + 1)² posterior second moments of (1, u), and then the
    /// [gradient](Self::gradient), both by this `estimate`. One matrix product gives both.
    pub(super) fn write_moments_and_gradient(
        &mut self,
        integrand: &Integrand<'_>,
        estimate: Estimate,
        output: &mut [f64],
    ) {
        let layout = integrand.layout;
        let size = self.weights.len();
        let width = layout.block_size();
        self.weight_design(estimate);
        let (by_product, rest) = output.split_at_mut(width * (width + layout.columns));
        linalg::multiply(
            MatMut::from_column_major_slice_mut(by_product, width, width + layout.columns),
            MatRef::from_column_major_slice(&self.weighted_design, size, width).transpose(),
            self.table(),
        );
        let (by_auxiliary, by_latent) = rest.split_at_mut(layout.auxiliary_count);
        let weights = &self.weighted_design[..size];
        by_auxiliary.fill(0.0);
        for (r, derivatives) in self.auxiliary_derivatives(integrand) {
            by_auxiliary[r] += dot(derivatives, weights);
        }
        let nodes = &self.table[size..size * width];
        integrand.latent.write_gradient(nodes, &mut self.mixture_workspace, weights, by_latent);
    }

    /// Sets the row of `weighted_design` for each node u to c(u) × (1, u), where the weights c are such
    /// that Σ c(u) f(u) over the nodes is this `estimate` of the posterior mean of any f.
    fn weight_design(&mut self, estimate: Estimate) {
        let (on_mean, on_half_difference) = match estimate {
            Estimate::Plain => (1.0, 0.0),
            Estimate::Jackknifed => (1.0, self.half_difference.tanh()),
            Estimate::HalfDifference => (0.0, 1.0),
        };
        let first_half_mass = 1.0 / (1.0 + (-2.0 * self.half_difference).exp());
        let factors = [
            on_mean + 0.5 * on_half_difference / first_half_mass,
            on_mean - 0.5 * on_half_difference / (1.0 - first_half_mass),
        ];
        let size = self.weights.len();
        let (weights, weighted_nodes) = self.weighted_design.split_at_mut(size);
        for (half, factor) in [0..size / 2, size / 2..size].into_iter().zip(factors) {
            for (weight, probability) in weights[half.clone()].iter_mut().zip(&self.weights[half]) {
                *weight = factor * probability;
            }
        }
        for (products, coordinates) in
            weighted_nodes.chunks_mut(size).zip(self.table[size..].chunks(size))
        {
            for ((product, u), weight) in products.iter_mut().zip(coordinates).zip(&*weights) {
                *product = weight * u;
            }
        }
    }

    /// The number of nodes over their effective sample size.
    pub(super) fn inefficiency(&self) -> f64 {
        self.weights.len() as f64 * dot(&self.weights, &self.weights)
    }

    /// The affine map that takes N(0, I) to the mean and covariance of the standard nodes under their
    /// posterior weights. Those moments are shrunk towards 0 and I, which count as an effective sample of
    /// 2k + 4 nodes. It is the identity if the covariance is not positive definite.
    pub(super) fn moment_matching_map(&self) -> AffineMap {
        let k = self.rank;
        let size = self.weights.len();
        let shrinkage = 1.0 / (1.0 + (2 * k + 4) as f64 * self.inefficiency() / size as f64);
        let axis = |a: usize| &self.standard_nodes[a * size..][..size];
        let mean: Vec<f64> = (0..k).map(|a| dot(axis(a), &self.weights)).collect();
        // With the axes reversed, the transpose of the Cholesky factor is lower triangular in their own order.
        let reversed = |a: usize, b: usize| (k - 1 - a) * k + k - 1 - b;
        let mut covariance = vec![0.0; k * k];
        for a in 0..k {
            let weighted: Vec<f64> =
                axis(a).iter().zip(&self.weights).map(|(z, weight)| z * weight).collect();
            for b in a..k {
                let estimate = dot(&weighted, axis(b)) - shrinkage * mean[a] * mean[b];
                covariance[reversed(a, b)] =
                    shrinkage * estimate + (1.0 - shrinkage) * f64::from(a == b);
            }
        }
        // This leaves the Cholesky factor in `covariance`.
        if !solve_small(&mut covariance, &mut vec![0.0; k], 0.0) {
            return AffineMap::identity(k);
        }
        AffineMap {
            centre: mean.iter().map(|mean| shrinkage * mean).collect(),
            factor: (0..k * k).map(|index| covariance[reversed(index % k, index / k)]).collect(),
        }
    }
}

/// Writes a column of ones to `design`, and then the images of the `standard` nodes under `map`.
#[pulp::with_simd(write_design = simd::arch())]
#[inline(always)]
fn write_design_with<S: Simd>(_: S, standard: &[f64], map: &AffineMap, design: &mut [f64]) {
    let k = map.centre.len();
    let (ones, nodes) = design.split_at_mut(standard.len() / k);
    ones.fill(1.0);
    for (b, coordinates) in nodes.chunks_mut(ones.len()).enumerate() {
        coordinates.fill(map.centre[b]);
        for (a, standard) in standard.chunks(ones.len()).enumerate().skip(b) {
            let factor = map.factor[a * k + b];
            for (u, &z) in coordinates.iter_mut().zip(standard) {
                *u = simd::fma::<S>(z, factor, *u);
            }
        }
    }
}

/// Subtracts the log of each product from its loss, and resets the product to 1.
#[pulp::with_simd(move_products_to_losses = simd::arch())]
#[inline(always)]
fn move_products_to_losses_with<S: Simd>(_: S, products: &mut [f64], losses: &mut [f64]) {
    for (product, loss) in products.iter_mut().zip(losses) {
        *loss -=
            simd::ln::<S>(if *product > f64::MIN_POSITIVE { *product } else { f64::MIN_POSITIVE });
        *product = 1.0;
    }
}

/// Turns `losses` into weights proportional to exp(−loss) that sum to 1. Returns the log of the sum of
/// those exponentials, and two numbers in the ratio of the sums over the two halves of the nodes.
///
/// Each of those two is at least [`MIN_HALF_MASS`] of the total. `ones` must hold a 1 for each node.
#[pulp::with_simd(softmin = simd::arch())]
#[inline(always)]
fn softmin_with<S: Simd>(lanes: S, losses: &mut [f64], ones: &[f64]) -> (f64, [f64; 2]) {
    for loss in &mut *losses {
        *loss = -*loss;
    }
    let highest = simd_max(lanes, losses);
    for log in &mut *losses {
        let weight = simd::exp::<S>(*log - highest);
        *log = if *log - highest < NEGLIGIBLE { 0.0 } else { weight };
    }
    let (first, second) = losses.split_at(losses.len() / 2);
    let halves = [
        simd_dot(lanes, first, &ones[..first.len()]),
        simd_dot(lanes, second, &ones[first.len()..]),
    ];
    let total = halves[0] + halves[1];
    for weight in losses {
        *weight *= total.recip();
    }
    (highest + total.ln(), halves.map(|half| half.max(MIN_HALF_MASS * total)))
}
