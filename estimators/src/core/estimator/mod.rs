//! The [`Estimator`] trait, and what code for any estimator asks of one.

mod by_column;
mod interface;
mod observation;
mod roles;
mod size;

pub use interface::{Estimator, Offers};
pub use observation::{NoiseMixture, Observation};
pub use roles::Roles;
pub use size::Size;

pub(crate) use by_column::ColumnEntry;
pub(crate) use interface::{downcast_fit, typed_fit};
pub(crate) use observation::MAX_MIXTURE_COMPONENTS;
