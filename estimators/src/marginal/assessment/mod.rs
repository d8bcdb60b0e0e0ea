//! How well a fitted model describes the data.

mod chi_square;
mod items;
mod normal_theory;
mod pairs;

pub(super) use items::limited_information;
pub(super) use normal_theory::likelihood_ratio;
pub(super) use pairs::{Pair, residual_pairs};
