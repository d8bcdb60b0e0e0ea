//! What every estimator takes and gives: data, settings, a context, a fit and its report.

mod absent;
mod accepts;
mod auto;
mod by_column;
mod classification;
mod context;
mod data;
mod declare;
mod description;
mod error;
mod estimate;
mod estimator;
mod fit;
mod fitted;
mod margin;
#[doc(hidden)]
pub mod memory;
mod method;
mod missingness;
mod noise;
mod offset;
pub(crate) mod papers;
mod place;
mod profile;
mod remedy;
mod report;
mod ridge;
mod shape;
mod sparse;
mod summaries;
mod turn;
mod values;
mod work;

pub use absent::Absent;
pub use accepts::{Accepts, Domain};
pub use classification::{Classification, ColumnKind, TableKind};
pub use context::{Context, Notice, Progress};
pub use data::Data;
#[doc(hidden)]
pub use data::Survey;
pub use declare::Declared;
pub use description::{Interval, Role, Setting, SettingKind, SettingType};
pub use error::{Error, ErrorKind, Result};
pub use estimate::Estimate;
pub use estimator::{Estimator, Offers, Size};
pub use fit::{Curve, CurveOf, Fit, FitTraits, Table, TableRows};
pub use fitted::Fitted;
pub use noise::{NoiseMixture, Observation};
pub use offset::Offset;
pub use place::{Input, Labels, Place};
pub use profile::{Draws, Profile};
pub use remedy::{Remedy, Wording};
pub use report::{Guess, Report, Stop, Warning, WarningKind};
pub use ridge::Ridge;
pub use sparse::Sparse;
pub use turn::{RotationScale, Turn};
pub use values::Settings;
#[doc(hidden)]
pub use work::Tally;

pub(crate) use auto::Auto;
pub(crate) use by_column::ColumnEntry;
pub(crate) use context::{blocks, split};
pub(crate) use data::require_cells;
pub(crate) use declare::{COUNT, POSITIVE, choices, settings};
pub(crate) use estimator::check_result;
pub(crate) use fit::{on_all_cores, stored_parts};
pub(crate) use margin::MOST_LEVELS;
pub(crate) use method::{Method, Stored, estimator};
pub(crate) use missingness::{common_patterns, observed_shares, row_spread};
pub(crate) use noise::MOST_COMPONENTS;
pub(crate) use shape::group_means;
pub(crate) use sparse::Block;
pub(crate) use summaries::{ColumnSummary, summarise};
pub(crate) use work::Work;
