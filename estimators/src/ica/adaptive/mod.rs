//! ICA by maximum likelihood, with each source's density estimated from the data.
//!
//! A fixed contrast is efficient for one density only, and the usual ones are blind to skewness. Here
//! the fit alternates between estimating each source's score function ψ = −f′/f and maximising the
//! likelihood that those functions define. The sources need not be exactly uncorrelated in the
//! sample, which is part of the gain in efficiency.

mod cumulants;
mod histogram;
mod likelihood;
mod pair_rotations;
mod score;
mod search;

pub(super) use score::ScoreFunction;
pub(super) use search::{SearchSettings, search};
