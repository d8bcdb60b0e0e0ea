//! From a user's file to loadings, scores, a rank and error bars.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, unused_imports, reason = "the command line uses the rest of the reader")]
#[path = "../../src/table/mod.rs"]
mod table;

mod alignment;
mod answers;
mod arrays;
mod bootstrap;
mod broken_models;
mod compare;
mod dialects;
mod files;
mod fit;
mod forms;
mod layouts;
mod library;
mod models;
mod numbers;
mod pipeline;
mod questionnaire;
mod rank;
mod reading;
mod rotation;
mod safety;
mod sparse;
mod support;
mod workbooks;
