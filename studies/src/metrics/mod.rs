//! How a fit is scored against the truth.

mod built_in;
mod held_out;
mod info;
mod loadings;
mod metric;
mod null_encoder;
mod objective;
mod rank;
mod signal;
mod subspace;

pub(crate) use built_in::{BUILT_IN, DEFAULT_METRIC};
pub use info::MetricInfo;
pub(crate) use metric::{BuiltIn, OfLoadings, ReferenceFit, Target};
pub use metric::{Goal, Metric, MetricKind, Scored};
pub use null_encoder::NULL_ENCODER;
pub(crate) use null_encoder::NullEncoder;
