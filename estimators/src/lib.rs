//! The estimators of latentkit: matrices in, fits out.
//!
//! Depend on the `latentkit` crate, which re-exports this one. Throughout, data is n × d with a row
//! an observation, and k is the rank.

mod analysis;
mod catalogue;
mod compare;
mod conformance;
mod ica;
mod interface;
#[doc(hidden)]
pub mod internal;
mod low_rank;
mod marginal;
mod numerics;
mod second_moment;
mod supervised;

pub use faer;

pub use catalogue::Catalogue;
pub use compare::{Matching, latent_r2, mcc, principal_angles, r2, subspace_error};
pub use conformance::check_conformance;
pub use interface::accepts::{Accepts, Domain};
pub use interface::context::{Context, Progress};
pub use interface::data::Data;
pub use interface::error::{Error, ErrorKind, Result};
pub use interface::estimator::Estimator;
pub use interface::fit::{Fit, Table, TableRows};
pub use interface::offset::Offset;
pub use interface::place::{Input, Labels, Place};
pub use interface::report::{Report, Stop, Warning, WarningKind};
pub use interface::settings::Settings;
pub use interface::subspace::SubspaceFit;

// Each family's `mod.rs` says what it makes public.
pub use {analysis::*, ica::*, low_rank::*, marginal::*, second_moment::*, supervised::*};
