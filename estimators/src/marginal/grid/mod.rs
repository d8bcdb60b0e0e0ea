//! Integration on a grid that all rows share. It is the quickest way for wide posteriors of one family at ranks 1 to 3.

mod likelihood;
mod metric;
mod posterior;
mod solver;

pub(super) use likelihood::Likelihood;
pub(super) use posterior::Posterior;
pub(super) use solver::Solver;
