//! From a user's file to loadings, scores, a rank and error bars.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the command line uses the rest of the model file")]
#[path = "../../src/model_file.rs"]
mod model_file;
#[allow(dead_code, unused_imports, reason = "the command line uses the rest of the reader")]
#[path = "../../src/table/mod.rs"]
mod table;

mod arrays;
mod bootstrap;
mod compare;
mod dialects;
mod fit;
mod models;
mod rank;
mod reading;
mod rotation;
mod safety;
mod support;

// The names that the model file takes from its own crate.
use latentkit::{Catalogue, Data, Error, ErrorKind, Fit, Result, Rotated, Settings, faer};
