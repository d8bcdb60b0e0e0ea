//! The settings that are left to the data: the family, the start, the prior and the latent, in that order.
//!
//! Models are compared by pilot fits, which use few nodes and a loose tolerance. Each pilot starts the
//! next fit, so on data that the plain model suits, the choices cost about one more pass over the rows.

mod family;
mod latent;
mod prior;
mod stages;
mod starts;

pub(super) use family::{choose_families, choose_families_for_any_rank};
pub(super) use prior::STEEP_SLOPE;
pub(super) use stages::maximise_likelihood;
