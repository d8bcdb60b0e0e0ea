//! latentkit

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cli")]
mod figure;
#[cfg(feature = "cli")]
mod model_file;
#[cfg(feature = "cli")]
mod output;
#[cfg(feature = "cli")]
mod table;

pub use latentkit_estimators::*;
