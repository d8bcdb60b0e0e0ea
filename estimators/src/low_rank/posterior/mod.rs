//! Posterior means of the cells of a table with missing values, by variational Bayes.
//!
//! Model: yᵢⱼ = bⱼ + aᵢ + uᵢ·vⱼ + noise, with uᵢ ~ N(0, I), aᵢ ~ N(0, τ²), normal priors on the
//! loadings, and a noise variance for each column. The posterior is approximated by independent Gaussians for
//! the rows and the columns, and the priors are learned from the data. For binary data and counts the same
//! sum, without the noise, is the natural parameter.
//!
//! A minimum of a low-rank objective imputes cells badly at any ridge that fades, because a row with few
//! cells needs shrinkage however many rows there are. Integrating over the loadings too keeps what they
//! fitted of the noise out of the imputations. No cell is held out, so the order of the rows cannot matter.

mod cells;
mod column_statistics;
mod distribution;
mod e_step;
mod gaussian;
mod predictive;
mod variational_em;

pub(super) use cells::ObservedCells;
pub(super) use distribution::CellDistribution;
pub(super) use predictive::Posterior;
pub(super) use variational_em::{LearnedPosterior, ModelStructure, learn, learn_score_covariance};
