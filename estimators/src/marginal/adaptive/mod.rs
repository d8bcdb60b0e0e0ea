//! Integration on nodes that follow each row's posterior, for any families, latent and rank.

mod curvature;
mod descent;
mod diagnostics;
mod hermite;
mod information;
mod integral;
mod lattice;
mod placement;
mod prior;
mod problem;
mod row;
mod rules;
mod solver;

pub(super) use diagnostics::Diagnostics;
pub(super) use integral::{Functions, Integral};
pub(super) use lattice::Lattice;
pub(super) use placement::Integrand;
pub(super) use prior::{Prior, Shape};
pub(super) use problem::Problem;
