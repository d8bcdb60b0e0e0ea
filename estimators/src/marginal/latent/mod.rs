//! The distribution G of the latent: standard normal, a Gaussian mixture from a sieve, or a product of log-spline densities.

mod fitted;
mod grid;
mod initial_axes;
mod lattice_mixture;
mod log_spline;
mod model;
mod setting;
mod sieve;

pub use setting::MarginalLatent;

pub(super) use fitted::{FittedLatent, sobol_points};
pub(super) use grid::{Grid, MAX_GRID_RANK, WeightedNodes};
pub(super) use initial_axes::least_gaussian_axes;
pub(super) use lattice_mixture::MixtureWorkspace;
pub(super) use model::{LatentDensity, LatentModel, root_curvature};
pub(super) use setting::MAX_RANK;
pub(super) use sieve::{GridPrior, Sieve};
