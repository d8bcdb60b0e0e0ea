//! latentkit

pub use latentkit_estimators::*;
