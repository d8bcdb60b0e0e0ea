//! Joint maximum likelihood under Gaussian-mixture noise.
//!
//! Model: Y = 1bᵀ + UVᵀ + noise drawn from Σ p_c N(μ_c, σ_c²), known or learned. Objective: the
//! negative log-likelihood. EM's M step is a weighted low-rank approximation with weights
//! Σ_c r_ijc/σ_c². Under heavy tails this is far more accurate than PCA, yet it is not consistent in
//! general, even with the mixture known.
//!
//! The scores can zero k residuals in every row, so the likelihood is unbounded as a variance shrinks.
//! Learned variances therefore have a floor.
//!
//! A component collapses to the floor when the rank is large relative to the number of columns and
//! the tails are mild. Widely differing weights can also cause this, because a weight multiplies a
//! cell's log-likelihood and does not scale its noise.
//!
//! A row's loss can have several minima, and the search for its scores may miss the lowest. The
//! reported objective can therefore differ from the last entry of the EM history. For a fit on the
//! floor, the difference can be a few percent.

mod e_step;
mod em;
mod estimator;
mod fit;
mod loss;

pub use estimator::Mixture;
pub use fit::{MixtureFit, OutlyingCell};
pub(super) use loss::MixtureLoss;
