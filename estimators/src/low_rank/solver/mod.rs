//! The weighted solver that every low-rank estimator shares.
//!
//! It minimises Σ wᵢⱼ loss(yᵢⱼ, xᵢⱼ) + (ridge/2)(‖U‖² + ‖V‖²) over X = offsets + 1bᵀ + UVᵀ. Its unit
//! of work is a pass over the data: solve each row's weighted least-squares problem for its scores,
//! then add up the columns' gradient and curvature. A family of noise plugs in as a [`Likelihood`].

mod columns;
mod descent;
mod lanes;
mod likelihood;
mod problem;
mod rows;
mod starts;
mod tiles;

pub(super) use columns::{Columns, Metric, State};
pub(super) use descent::{Ending, Goal, descend};
pub(super) use lanes::{LANES, Lanes};
pub(super) use likelihood::{Cell, Cells, Gaussian, Likelihood, Loss};
pub(super) use problem::{Curvature, Problem, RowStatus, Scored, Totals};
pub(super) use rows::{Effort, RowSolver};
pub(super) use starts::{Best, Candidate, Starts};
pub(super) use tiles::{Layout, Tile, Tiles};
