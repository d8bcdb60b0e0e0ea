//! The weighted solver that every low-rank estimator shares.
//!
//! It minimises Σ wᵢⱼ loss(yᵢⱼ, xᵢⱼ) + (ridge/2)(‖U‖² + ‖V‖²) over X = offsets + 1bᵀ + UVᵀ. Its unit
//! of work is a pass over the data: solve each row's weighted least-squares problem for its scores,
//! then add up the columns' gradient and curvature. A loss plugs in as a [`Loss`].

mod best_start;
mod columns;
mod descent;
mod loss;
mod preconditioner;
mod problem;
mod rows;
mod search;
mod starts;
mod tiles;

pub(super) use best_start::{BestStart, Run, SAME_MINIMUM};
pub(super) use columns::{Columns, State};
pub(super) use descent::{Ending, Goal, descend};
pub(super) use loss::{Cells, SquaredError, TileLoss};
pub(super) use preconditioner::Preconditioner;
pub(super) use problem::{Curvature, Problem, RowStatus, Scored, Totals, solver_memory};
pub(super) use rows::{Effort, Loss, RowSolver};
pub(super) use search::{Multistart, SCREENING, StartPlan};
pub(super) use starts::Starts;
pub(super) use tiles::{Tile, Tiles, Tiling};
