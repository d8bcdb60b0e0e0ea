//! The result of an estimator: the [`Fit`] trait, its report, and the types that its methods return.

mod estimate;
mod fitted;
mod influence;
mod interface;
mod plots;
mod profile;
mod report;
mod rotation;
mod stored;
mod table;

pub use estimate::Estimate;
pub use fitted::Fitted;
pub use influence::{Influence, Perturbations};
pub use interface::{Fit, FitTraits};
pub use plots::{Curve, CurveKind, LatentPlots};
pub use profile::{Draws, Profile};
pub use report::{Guess, Report, Stop};
pub use rotation::{AxisRotation, RotationScale};
pub use table::{Table, TableRows};

pub(crate) use influence::{Axes, Changes, ParameterLabel, Term};
pub(crate) use interface::stored_parts;
pub(crate) use profile::{CommonPattern, LegacySamples};
pub(crate) use stored::Stored;
