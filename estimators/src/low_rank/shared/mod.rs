//! What the dense and the sparse solver have in common.
//!
//! A fit goes through the same stages with either solver:
//!
//! 1. [`null_model`] fits the intercepts alone, which gives the scale of the data.
//! 2. [`ridge`] turns the `ridge` setting into a number, if need be on held-out cells.
//! 3. [`starts`] makes one spectral starting point and several random ones, as [`search_plan`] asks.
//! 4. The solver minimises the objective from each start until a [`StoppingRule`] holds, and
//!    [`best_start`] keeps the best.
//! 5. [`checks`] warns of whatever the data leaves undetermined.
//!
//! Each solver supplies only the steps that depend on how the cells are stored.

mod best_start;
pub(super) mod checks;
mod columns;
pub(super) mod line_search;
mod null_model;
pub(super) mod ridge;
mod search_plan;
mod starts;
mod stopping;

pub(super) use best_start::{BestStart, Run, SAME_MINIMUM, select_best};
pub(super) use columns::ColumnParameters;
pub(super) use null_model::{NullModel, SATURATED, record_deviance};
pub(super) use search_plan::{DEFAULT_STARTS, SearchPlan, SearchSettings, StartPlan};
pub(super) use starts::Starts;
pub(super) use stopping::{StoppingRule, Termination};
