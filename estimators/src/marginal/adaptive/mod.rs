//! Integration on nodes that follow each row's posterior, for rows too informative for a shared grid.
//!
//! A row's nodes are a Gauss-Hermite rule, centred on its posterior mode and scaled by the curvature
//! there. Each row has the lowest order that the next one confirms.

mod hermite;
mod integral;
mod row;
mod solver;

pub(super) use integral::Integral;
pub(super) use row::Integrand;
pub(super) use solver::{is_needed, solve};
