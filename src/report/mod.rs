//! The summaries, tables and figures that report a fit, a choice of rank, a study and Ψ.

mod fit;
#[cfg(feature = "cli")]
pub(crate) mod latents;
mod outputs;
#[cfg(feature = "cli")]
pub(crate) mod psi;
mod rank;
mod study;

pub use fit::FitReport;
#[cfg(feature = "cli")]
pub(crate) use fit::{OptionalFiles, traversal::require_images};
pub use rank::RankReport;
pub use study::{PlanReport, StudyReport};
