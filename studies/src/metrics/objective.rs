//! The quantity minimised, and whether it is the least known.

use latentkit_estimators::{Fit, subspace_error};

use super::metric::{BuiltIn, MetricKind, Reference};

/// An objective this far above the best known, relatively, on a subspace this far away, belongs to another minimum.
const SAME_MINIMUM: f64 = 1e-4;

pub(super) static OBJECTIVE: BuiltIn = BuiltIn {
    name: "objective",
    kind: MetricKind::Objective,
    label: "objective",
    range: (f64::MIN, f64::MAX),
    score: |scored| scored.fit.report().objective.map(Ok),
    ..BuiltIn::SHARE
};

pub(super) static MISSED_MINIMUM: BuiltIn = BuiltIn {
    name: "missed_minimum",
    kind: MetricKind::AgainstReference,
    label: "share missing the best minimum",
    score: |scored| match scored.best? {
        Ok(best) => Some(Ok(f64::from(is_missed(best, scored.fit)?))),
        Err(error) => Some(Err(error.clone())),
    },
    ..BuiltIn::SHARE
};

/// The subspaces are compared too, since near an objective of 0 any tolerance is a large share of it.
fn is_missed(reference: &Reference, fit: &dyn Fit) -> Option<bool> {
    let (best, reached) = (reference.objective?, fit.report().objective?);
    let gap = reference
        .basis
        .as_ref()
        .zip(fit.basis())
        .and_then(|(a, b)| subspace_error(a.as_ref(), b).ok());
    Some(reached - best > SAME_MINIMUM * best.abs() && gap.is_none_or(|gap| gap > SAME_MINIMUM))
}
