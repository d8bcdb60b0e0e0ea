//! The solver for tables that are stored in full, under any loss.
//!
//! It minimises Σ wᵢⱼ loss(yᵢⱼ, xᵢⱼ) + (ridge/2)(‖U‖² + ‖V‖²) over X = offsets + 1bᵀ + UVᵀ by variable
//! projection. Its unit of work is a pass over the data, which solves each row for its scores and then
//! accumulates the gradient and the curvature of the columns' parameters. A loss plugs in as a [`Loss`].
//!
//! The normal equations of many rows come from one matrix product, of the cells' curvatures with
//! the outer products of the loadings. For n rows, d columns and rank k, a pass takes O(n d k²)
//! operations.

mod checks;
mod descent;
mod factors;
mod held_out;
mod loss;
mod optimum;
mod preconditioner;
mod problem;
mod rows;
mod search;
mod starts;
mod tiles;
mod units;

pub(super) use checks::tiles_to_fit;
pub(super) use descent::descend;
pub(super) use factors::{Factors, gather_scores};
pub(super) use held_out::choose_ridge;
pub(super) use loss::{CellBuffers, SquaredError, TileLoss};
pub(super) use optimum::{FinishedFit, Optimum, rows_with_status};
pub(super) use preconditioner::Preconditioner;
pub(super) use problem::{Curvature, PassTotals, Problem, RowStatus, ScoredRows};
pub(super) use rows::{Loss, RowAccuracy, RowSolver};
pub(super) use search::{SCREENING, StartSearch};
pub(super) use starts::spectral_starts;
pub(super) use tiles::{MAX_PARTS, Tile, Tiles, TilingOptions};
pub(super) use units::{ColumnSpreads, SolverUnits};
