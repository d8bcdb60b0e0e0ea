//! With no flags, each estimator gives the right answer on the inputs of `tests/cases/defaults`.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod classification;
mod fastica;
mod low_rank;
mod marginal;
mod mistakes;
mod rank;
mod reading;
mod second_moment;
mod supervised;
