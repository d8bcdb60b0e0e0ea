//! The rank that an estimator chose.

use super::metric::BuiltIn;

pub(super) static RANK_FOUND: BuiltIn = BuiltIn {
    name: "rank_found",
    label: "share finding the true rank",
    score: |scored| Some(Ok(f64::from(scored.fit.rank()? == scored.true_rank))),
    ..BuiltIn::DEFAULTS
};

pub(super) static RANK_SELECTED: BuiltIn = BuiltIn {
    name: "rank_selected",
    label: "rank selected",
    range: (0.0, f64::MAX),
    score: |scored| Some(Ok(scored.fit.rank()? as f64)),
    ..BuiltIn::DEFAULTS
};
