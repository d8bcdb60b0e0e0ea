//! Data models: where a study's data and its truth come from.

mod data_model;
mod distributions;
mod information;
pub(crate) mod low_rank;
mod population;
mod sample;
pub(crate) mod saved;
pub(crate) mod sources;
pub(crate) mod sprites;
pub(crate) mod supervised;

pub use data_model::{DataModel, Draw};
pub(crate) use data_model::{HELD_OUT_ROWS, default_memory};
pub(crate) use distributions::BaseDistribution;
pub(crate) use population::{Moments, Patterns, Population};
pub use sample::Sample;
