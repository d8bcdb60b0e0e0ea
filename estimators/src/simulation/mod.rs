//! Summarises data without disclosing any row, and simulates more data like it.

mod microaggregation;
mod missingness;
mod profile;

pub(crate) use microaggregation::group_means;
pub(crate) use missingness::{common_patterns, observed_shares, row_spread};
