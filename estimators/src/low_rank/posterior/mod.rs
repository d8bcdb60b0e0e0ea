//! Posterior means of the cells of a table with missing values, by variational Bayes.
//!
//! Model: yᵢⱼ = bⱼ + aᵢ + uᵢ·vⱼ + noise, with uᵢ ~ N(0, I), aᵢ ~ N(0, τ²), normal priors on the loadings, and a
//! noise variance for each column. The posterior is approximated by independent Gaussians for the rows and the
//! columns, and the priors are learned from the data. For binary data and counts the same sum, without the
//! noise, is the natural parameter.
//!
//! A minimum of a low-rank objective fills cells badly at any ridge that fades, because a row with few cells needs
//! shrinkage however many rows there are. Integrating over the loadings too keeps what they fitted of the noise
//! out of the fills. No cell is held out, so the order of the rows cannot matter.

mod cells;
mod gaussian;
mod learning;
mod likelihood;
mod predictive;
mod rows;

pub(super) use cells::Cells;
pub(super) use learning::{Learned, Structure, learn, learn_scores};
pub(super) use likelihood::Likelihood;
pub(super) use predictive::{Posterior, posterior_memory};
