//! The result of an estimator: the [`Fit`] trait, its report, and the types that its methods return.

mod estimate;
mod fitted;
mod interface;
mod profile;
mod report;
mod rotation;
mod stored;

pub use estimate::Estimate;
pub use fitted::Fitted;
pub use interface::{Curve, CurveOf, Fit, FitTraits, LatentPlots, Table, TableRows};
pub use profile::{Draws, Profile};
pub use report::{Guess, Report, Stop, Warning, WarningKind};
pub use rotation::{RotationScale, Turn};

pub(crate) use interface::stored_parts;
pub(crate) use profile::{CommonPattern, Samples};
pub(crate) use stored::Stored;
