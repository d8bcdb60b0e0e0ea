//! The parametric families of densities for the latent, and the evaluation of one density at a row's
//! quadrature nodes.
//!
//! A learned density is not normalised. The objective has a term for its mass, which all rows share.

use std::f64::consts::TAU;

use faer::Mat;

use super::lattice_mixture::{LatticeMixture, MixtureWorkspace};
use super::log_spline::{LogSpline, PiecewiseCubic, SplineBasis};
use super::setting::MarginalLatent;
use super::sieve::{Sieve, total_weight};

/// A parametric set of densities.
#[derive(Clone, Copy)]
pub(crate) enum LatentModel {
    Normal,
    /// The parameters are the square roots of the components' weights.
    Mixture(Sieve),
    /// The parameters are the spline coefficients of each axis in turn.
    Independent(SplineBasis),
}

impl LatentModel {
    /// The model that the setting `latent` means for data of so many `rows`.
    pub(crate) fn new(latent: MarginalLatent, rows: usize, rank: usize) -> Self {
        match latent {
            MarginalLatent::Learned => Self::Mixture(Sieve::for_rows(rows, rank)),
            MarginalLatent::Independent => Self::Independent(SplineBasis::for_rows(rows)),
            _ => Self::Normal,
        }
    }

    /// The value of the setting `latent` that gives this model.
    pub(crate) fn kind(self) -> MarginalLatent {
        match self {
            Self::Normal => MarginalLatent::Normal,
            Self::Mixture(_) => MarginalLatent::Learned,
            Self::Independent(_) => MarginalLatent::Independent,
        }
    }

    pub(crate) fn is_normal(self) -> bool {
        matches!(self, Self::Normal)
    }

    pub(crate) fn sieve(&self) -> Option<&Sieve> {
        if let Self::Mixture(sieve) = self { Some(sieve) } else { None }
    }

    /// The densities of the axes at these `parameters`. There are none unless the axes are independent.
    pub(crate) fn axes(self, parameters: &[f64]) -> Vec<LogSpline> {
        let Self::Independent(basis) = self else { return Vec::new() };
        parameters.chunks(basis.size()).map(LogSpline::new).collect()
    }

    /// The parameters whose density is nearest to the standard normal.
    pub(crate) fn normal_parameters(self, rank: usize) -> Vec<f64> {
        match self {
            Self::Normal => Vec::new(),
            Self::Mixture(sieve) => sieve.normal_roots(),
            Self::Independent(basis) => basis.normal_coefficients().repeat(rank),
        }
    }

    pub(crate) fn density(self, parameters: &[f64]) -> LatentDensity {
        match self {
            Self::Normal => LatentDensity::Normal,
            Self::Mixture(sieve) => {
                LatentDensity::Mixture(LatticeMixture::new(&sieve.mixture(parameters)))
            }
            Self::Independent(_) => LatentDensity::Independent(
                self.axes(parameters).iter().map(LogSpline::polynomial).collect(),
            ),
        }
    }

    /// The log of the integral of the density at these `parameters`.
    pub(crate) fn log_mass(self, parameters: &[f64]) -> f64 {
        match self {
            Self::Normal => 0.0,
            Self::Mixture(_) => total_weight(parameters).ln(),
            Self::Independent(_) => {
                self.axes(parameters).iter().map(|axis| axis.tabulated().log_mass).sum()
            }
        }
    }

    /// The term of the objective that normalises and smooths the density: the sum of a mixture's weights,
    /// the sum of [`SplineBasis::penalty`] over independent axes, or 0 for the normal. Adds its gradient to
    /// `gradient`.
    pub(crate) fn penalty(self, parameters: &[f64], gradient: &mut [f64]) -> f64 {
        if let Self::Independent(basis) = self {
            let axes = parameters.chunks(basis.size()).zip(gradient.chunks_mut(basis.size()));
            return axes.map(|(axis, gradient)| basis.penalty(axis, gradient)).sum();
        }
        for (derivative, root) in gradient.iter_mut().zip(parameters) {
            *derivative += 2.0 * root;
        }
        total_weight(parameters)
    }

    /// Diagonal blocks for a preconditioner in the latent's `parameters`, where the objective has this
    /// `gradient` in them. They hold the curvature that the outer products of the rows' scores lack, plus
    /// `damping` times the complete-data information.
    ///
    /// A mixture has the 1 × 1 block 4 × `damping` + [`root_curvature`] for each weight. An independent
    /// axis has the Hessian of its penalty, plus ½(`damping` × E Bₘ + |gradientₘ|) on the diagonal for each
    /// B-spline Bₘ.
    pub(crate) fn curvature_blocks(
        self,
        parameters: &[f64],
        gradient: &[f64],
        damping: f64,
    ) -> Vec<Mat<f64>> {
        let Self::Independent(basis) = self else {
            // The complete-data information on the square root of a weight is 4.
            let block = |(&root, &derivative)| {
                Mat::full(1, 1, 4.0 * damping + root_curvature(root, derivative))
            };
            return parameters.iter().zip(gradient).map(block).collect();
        };
        let mut blocks = Vec::new();
        for (axis, gradient) in parameters.chunks(basis.size()).zip(gradient.chunks(basis.size())) {
            let mut block = basis.penalty_hessian(axis);
            let masses = LogSpline::new(axis).tabulated().basis_means(|_| 1.0);
            for m in 0..axis.len() {
                block[(m, m)] += 0.5 * (damping * masses[m] + gradient[m].abs());
            }
            blocks.push(block);
        }
        blocks
    }
}

/// |`derivative` / `root`|, with a cap. For an objective f(r²) whose derivative in r = `root` is given, it
/// is the size of the term 2f′ of the second derivative. That term remains at r = 0, where the rows' scores
/// in r vanish.
pub(crate) fn root_curvature(root: f64, derivative: f64) -> f64 {
    /// It is capped, since the ratio is 0/0 at the boundary.
    const MAX_CURVATURE: f64 = 1e6;
    (derivative / root).abs().min(MAX_CURVATURE)
}

/// A density in the form that is fastest to evaluate at many nodes.
pub(crate) enum LatentDensity {
    Normal,
    Mixture(LatticeMixture),
    Independent(Vec<PiecewiseCubic>),
}

impl LatentDensity {
    pub(crate) fn is_normal(&self) -> bool {
        matches!(self, Self::Normal)
    }

    pub(crate) fn parameter_count(&self) -> usize {
        match self {
            Self::Normal => 0,
            Self::Mixture(mixture) => mixture.roots.len(),
            Self::Independent(axes) => axes.iter().map(PiecewiseCubic::coefficient_count).sum(),
        }
    }

    /// Adds minus the log density at the column-major Q × k `nodes` to `losses`. A mixture fills the `workspace`.
    pub(crate) fn add_losses(
        &self,
        nodes: &[f64],
        workspace: &mut MixtureWorkspace,
        losses: &mut [f64],
    ) {
        let size = losses.len();
        match self {
            Self::Normal => {
                let constant = 0.5 * TAU.ln();
                for coordinates in nodes.chunks(size) {
                    for (loss, u) in losses.iter_mut().zip(coordinates) {
                        *loss += 0.5 * u * u + constant;
                    }
                }
            }
            Self::Mixture(mixture) => mixture.add_losses(nodes, workspace, losses),
            Self::Independent(axes) => {
                for (log_density, coordinates) in axes.iter().zip(nodes.chunks(size)) {
                    for (loss, &u) in losses.iter_mut().zip(coordinates) {
                        *loss -= log_density.at(u);
                    }
                }
            }
        }
    }

    /// Writes the `gradient`, in the density's parameters, of −Σ weight × ln density(node) over the `nodes`
    /// and their `weights`. The `workspace` must be as [`Self::add_losses`] left it.
    pub(crate) fn write_gradient(
        &self,
        nodes: &[f64],
        workspace: &mut MixtureWorkspace,
        weights: &[f64],
        gradient: &mut [f64],
    ) {
        match self {
            Self::Normal => {}
            Self::Mixture(mixture) => mixture.write_gradient(workspace, weights, gradient),
            Self::Independent(axes) => {
                gradient.fill(0.0);
                let by_axis = gradient.chunks_mut(axes[0].coefficient_count());
                for ((axis, coordinates), gradient) in
                    axes.iter().zip(nodes.chunks(weights.len())).zip(by_axis)
                {
                    axis.subtract_basis_sums(coordinates, weights, gradient);
                }
            }
        }
    }
}
