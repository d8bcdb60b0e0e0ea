//! What is written and said of a fit, a choice of rank, a study and Ψ.

mod fit;
#[cfg(feature = "cli")]
pub(crate) mod psi;
mod rank;
mod study;

#[cfg(feature = "cli")]
pub(crate) use fit::Extras;
pub use fit::FitReport;
pub use rank::RankReport;
pub use study::StudyReport;
