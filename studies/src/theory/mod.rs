//! The limit of an estimator on a data model, and its first-order distribution about that limit.
//!
//! A `pilot` is a fit to one large table that stands for the population. `truth` gives the coordinates in which
//! a fit differs from the true loadings. `distribution` joins the pilots, tests them for a bias, and predicts
//! metrics at any sample size. `curves` turns that into what a study stores.

mod curves;
mod distribution;
mod pilot;
mod truth;

pub(crate) use curves::{Request, describe_arm, efficient_means};
pub(crate) use distribution::Distribution;
pub(crate) use pilot::{Pilot, PilotTable};
pub(crate) use truth::Truth;
