//! Summarises data without disclosing any row, and simulates more data like it.

mod missingness;
mod profile;
mod shape;

pub(crate) use missingness::{common_patterns, observed_shares, row_spread};
pub(crate) use shape::group_means;
