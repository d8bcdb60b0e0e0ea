//! What every estimator takes and gives: data, settings and a context in, a fit or an error out.
//!
//! Imports run from `estimator` through `fit`, `data`, `context` and `settings` to `message`.

mod context;
mod data;
mod estimator;
mod fit;
mod message;
mod settings;

pub use self::{context::*, data::*, estimator::*, fit::*, message::*, settings::*};
