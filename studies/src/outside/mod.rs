//! Estimators, data models and metrics in any language, spoken to through the protocol in `docs/reference/worker-protocol.md`.

mod answer;
mod data_model;
mod estimator;
mod metric;
mod program;
mod worker;

pub(crate) use program::{CommandSpec, Programs};
