//! Fast evaluation of a Gaussian mixture whose centres lie on a lattice.
//!
//! In coordinates that make the components spherical, each is a product of one univariate Gaussian
//! *kernel* for each axis, and components share those. So a node needs an exponential for each distinct
//! coordinate of the centres, and not one for each component.
//!
//! The M components have the weights rootₘ². A *line* is a set of components that differ only on the first
//! axis, and a node's *loss* is minus its log density. With l(q, i) the product of line i's kernels on the
//! other axes at node q, g(q, t) kernel t of the first axis, and W the weights by line and kernel, the
//! density is the peak density times Σₜ g(q, t) Σᵢ l(q, i) W(i, t).

use std::f64::consts::TAU;

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use super::sieve::GaussianMixture;
use crate::numerics::linalg;
use crate::simd;

/// Centres whose coordinates are this near, in deviations of a component, share a kernel.
const SAME_COORDINATE: f64 = 1e-10;

/// The log of a component's density, relative to its peak, is kept above this, so that no product is subnormal.
const MIN_LOG_DENSITY: f64 = -540.0;

/// A univariate Gaussian of unit variance along one axis.
#[derive(Clone, Copy)]
struct Kernel {
    axis: usize,
    centre: f64,
}

/// The components, grouped into L lines along the first axis, which has T kernels.
pub(crate) struct LatticeMixture {
    pub roots: Vec<f64>,
    precision_factor: Mat<f64>,
    /// The density of a component of weight 1 at its centre.
    peak_density: f64,
    /// The kernels of the first axis come first.
    kernels: Vec<Kernel>,
    /// For each line, its kernels on the other axes.
    lines: Vec<Vec<usize>>,
    /// For each component, its line and its kernel on the first axis.
    positions: Vec<(usize, usize)>,
    /// The L × T weights of the components at those positions.
    weights: Mat<f64>,
}

/// The factors of every component at Q nodes, as column-major matrices. It is reused from row to row.
#[derive(Default)]
pub(crate) struct MixtureWorkspace {
    /// A column for each kernel.
    kernels: Vec<f64>,
    /// Q × L: the product of each line's kernels.
    lines: Vec<f64>,
    /// At each node, the peak density over the mixture's density.
    inverse_densities: Vec<f64>,
    /// Q × T numbers of scratch space.
    scratch: Vec<f64>,
}

/// The position in `all` of an element that `is_same` as `new`, which is appended if there is none.
fn find_or_push<T>(all: &mut Vec<T>, new: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    all.iter().position(|old| is_same(old, &new)).unwrap_or_else(|| {
        all.push(new);
        all.len() - 1
    })
}

impl LatticeMixture {
    /// Whitens the centres of `mixture`, and groups its components into lines and shared kernels.
    pub(super) fn new(mixture: &GaussianMixture) -> Self {
        let GaussianMixture { centres, precision_factor, roots } = mixture.clone();
        let centres = linalg::product(centres.as_ref(), precision_factor.as_ref());
        let k = centres.ncols();
        let mut kernels = Vec::new();
        let mut find_kernel = |m: usize, axis: usize| {
            find_or_push(&mut kernels, Kernel { axis, centre: centres[(m, axis)] }, |old, new| {
                old.axis == new.axis && (old.centre - new.centre).abs() <= SAME_COORDINATE
            })
        };
        let first_kernels: Vec<usize> = (0..roots.len()).map(|m| find_kernel(m, 0)).collect();
        let mut lines: Vec<Vec<usize>> = Vec::new();
        let mut positions = Vec::new();
        for (m, first_kernel) in first_kernels.into_iter().enumerate() {
            let line = (1..k).map(|axis| find_kernel(m, axis)).collect();
            positions.push((find_or_push(&mut lines, line, Vec::eq), first_kernel));
        }

        let mut weights =
            Mat::zeros(lines.len(), kernels.iter().filter(|kernel| kernel.axis == 0).count());
        for (&position, root) in positions.iter().zip(&roots) {
            weights[position] += root * root;
        }
        let triangle = linalg::qr_triangle(precision_factor.clone());
        let peak_density = (0..k).map(|a| triangle[(a, a)].abs() / TAU.sqrt()).product();
        Self { roots, precision_factor, peak_density, kernels, lines, positions, weights }
    }

    /// Adds minus the log density at the column-major Q × k `nodes` to `losses`, and fills the `workspace`.
    pub(super) fn add_losses(
        &self,
        nodes: &[f64],
        workspace: &mut MixtureWorkspace,
        losses: &mut [f64],
    ) {
        let size = losses.len();
        let (lines, first_kernels) = self.weights.shape();
        workspace.kernels.resize(size * self.kernels.len(), 0.0);
        workspace.lines.resize(size * lines, 0.0);
        workspace.inverse_densities.resize(size, 0.0);
        workspace.scratch.resize(size * first_kernels, 0.0);
        evaluate_kernels(self, nodes, workspace);
        linalg::multiply(
            MatMut::from_column_major_slice_mut(&mut workspace.scratch, size, first_kernels),
            MatRef::from_column_major_slice(&workspace.lines, size, lines),
            self.weights.as_ref(),
        );
        sum_first_axis(self.peak_density, workspace, losses);
    }

    /// Writes the `gradient` in the roots of Σ weight × loss over the nodes, with these `weights`. The
    /// `workspace` must be as [`Self::add_losses`] left it.
    pub(super) fn write_gradient(
        &self,
        workspace: &mut MixtureWorkspace,
        weights: &[f64],
        gradient: &mut [f64],
    ) {
        let size = weights.len();
        let (lines, first_kernels) = self.weights.shape();
        weight_first_kernels(workspace, weights);
        let sums = linalg::product(
            MatRef::from_column_major_slice(&workspace.lines, size, lines).transpose(),
            MatRef::from_column_major_slice(&workspace.scratch, size, first_kernels),
        );
        for ((derivative, root), &position) in
            gradient.iter_mut().zip(&self.roots).zip(&self.positions)
        {
            *derivative = -2.0 * root * sums[position];
        }
    }

    /// The Q × M derivatives of each node's loss in each root.
    pub(crate) fn node_gradients(&self, workspace: &MixtureWorkspace) -> Mat<f64> {
        let size = workspace.inverse_densities.len();
        let mut gradients = Mat::zeros(size, self.roots.len());
        for (m, (root, &(line, kernel))) in self.roots.iter().zip(&self.positions).enumerate() {
            let factors =
                workspace.lines[line * size..].iter().zip(&workspace.kernels[kernel * size..]);
            let outputs =
                gradients.col_as_slice_mut(m).iter_mut().zip(&workspace.inverse_densities);
            for ((derivative, inverse), (line, kernel)) in outputs.zip(factors) {
                *derivative = -2.0 * root * (line * kernel * inverse);
            }
        }
        gradients
    }
}

/// Writes to the `workspace` each kernel exp(−½(z − centre)²) at the whitened coordinates z of the `nodes`,
/// and the products l(q, i).
#[pulp::with_simd(evaluate_kernels = simd::arch())]
#[inline(always)]
fn evaluate_kernels_with<S: Simd>(
    _: S,
    mixture: &LatticeMixture,
    nodes: &[f64],
    workspace: &mut MixtureWorkspace,
) {
    // The inverse densities are written later, so their buffer holds one whitened coordinate at a time.
    let MixtureWorkspace { kernels, lines, inverse_densities: whitened, .. } = workspace;
    let size = whitened.len();
    let k = mixture.precision_factor.ncols();
    let floor = MIN_LOG_DENSITY / k as f64;
    for axis in 0..k {
        whitened.fill(0.0);
        for (coordinates, &factor) in
            nodes.chunks(size).zip(mixture.precision_factor.col_as_slice(axis))
        {
            for (z, &u) in whitened.iter_mut().zip(coordinates) {
                *z = simd::fma::<S>(u, factor, *z);
            }
        }
        for (values, &kernel) in kernels.chunks_mut(size).zip(&mixture.kernels) {
            if kernel.axis == axis {
                for (value, z) in values.iter_mut().zip(&*whitened) {
                    let log = -0.5 * (z - kernel.centre) * (z - kernel.centre);
                    *value = simd::exp::<S>(if log > floor { log } else { floor });
                }
            }
        }
    }
    for (products, line) in lines.chunks_mut(size).zip(&mixture.lines) {
        products.fill(1.0);
        for kernel in line {
            for (product, value) in products.iter_mut().zip(&kernels[kernel * size..]) {
                *product *= value;
            }
        }
    }
}

/// Subtracts ln(`peak_density` × s) from each node's entry of `losses`, and stores 1/s in
/// `inverse_densities`. Here s = Σₜ g(q, t) × scratch(q, t), where `scratch` must hold Σᵢ l(q, i) W(i, t).
#[pulp::with_simd(sum_first_axis = simd::arch())]
#[inline(always)]
fn sum_first_axis_with<S: Simd>(
    _: S,
    peak_density: f64,
    workspace: &mut MixtureWorkspace,
    losses: &mut [f64],
) {
    let MixtureWorkspace { kernels, inverse_densities: sums, scratch, .. } = workspace;
    let size = losses.len();
    sums.fill(0.0);
    for (over_lines, kernel) in scratch.chunks(size).zip(kernels.chunks(size)) {
        for ((sum, &over_lines), &kernel) in sums.iter_mut().zip(over_lines).zip(kernel) {
            *sum = simd::fma::<S>(over_lines, kernel, *sum);
        }
    }
    for (loss, sum) in losses.iter_mut().zip(sums) {
        *loss -= simd::ln::<S>(peak_density * *sum);
        *sum = sum.recip();
    }
}

/// Sets scratch(q, t) to g(q, t) times node q's entries of `weights` and `inverse_densities`.
#[pulp::with_simd(weight_first_kernels = simd::arch())]
#[inline(always)]
fn weight_first_kernels_with<S: Simd>(_: S, workspace: &mut MixtureWorkspace, weights: &[f64]) {
    let MixtureWorkspace { kernels, inverse_densities, scratch, .. } = workspace;
    let size = weights.len();
    for (products, kernel) in scratch.chunks_mut(size).zip(kernels.chunks(size)) {
        let factors = kernel.iter().zip(weights).zip(&*inverse_densities);
        for (product, ((kernel, weight), inverse)) in products.iter_mut().zip(factors) {
            *product = kernel * inverse * weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;
    use crate::marginal::latent::sieve::Sieve;

    const NODES: usize = 13;

    #[test]
    fn the_density_and_its_gradient_match_a_sum_over_the_components() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        for k in 1..=3 {
            let sieve = Sieve::for_rows(2000, k);
            let map = linalg::random_normal(k, k, rng) * 0.3 + Mat::<f64>::identity(k, k);
            let roots = linalg::random_normal(sieve.normal_roots().len(), 1, rng);
            let spherical = sieve.mixture(roots.col_as_slice(0));
            let sheared = spherical.transformed(&vec![0.4; k], map.as_ref()).unwrap();
            assert_eq!(
                LatticeMixture::new(&sheared).kernels.len(),
                LatticeMixture::new(&spherical).kernels.len()
            );
            let centres = linalg::random_normal(roots.nrows(), k, rng);
            for mixture in [GaussianMixture { centres, ..sheared.clone() }, sheared] {
                check(&mixture, &linalg::random_normal(NODES, k, rng));
            }
        }
    }

    fn check(mixture: &GaussianMixture, nodes: &Mat<f64>) {
        let k = nodes.ncols();
        let peak = mixture.precision_factor.determinant().abs() / TAU.powf(0.5 * k as f64);
        let components = Mat::from_fn(NODES, mixture.roots.len(), |q, m| {
            let z = (nodes.row(q) - mixture.centres.row(m)) * &mixture.precision_factor;
            peak * (-0.5 * z.squared_norm_l2()).exp()
        });
        let density = |q: usize| -> f64 {
            mixture.roots.iter().zip(components.row(q).iter()).map(|(r, c)| r * r * c).sum()
        };

        let lattice = LatticeMixture::new(mixture);
        let flat: Vec<f64> = (0..k).flat_map(|a| nodes.col_as_slice(a).to_vec()).collect();
        let weights: Vec<f64> = (0..NODES).map(|q| q as f64 - 3.0).collect();
        let mut workspace = MixtureWorkspace::default();
        let mut losses = vec![1.0; NODES];
        let mut gradient = vec![0.0; mixture.roots.len()];
        lattice.add_losses(&flat, &mut workspace, &mut losses);
        lattice.write_gradient(&mut workspace, &weights, &mut gradient);
        let by_node = lattice.node_gradients(&workspace);
        assert!((0..NODES).all(|q| (losses[q] - 1.0 + density(q).ln()).abs() < 1e-9));
        for (m, root) in mixture.roots.iter().enumerate() {
            let derivative = |q: usize| -2.0 * root * components[(q, m)] / density(q);
            assert!((0..NODES).all(|q| (by_node[(q, m)] - derivative(q)).abs() < 1e-8));
            let sum: f64 = (0..NODES).map(|q| weights[q] * derivative(q)).sum();
            assert!((gradient[m] - sum).abs() < 1e-7);
        }
    }
}
