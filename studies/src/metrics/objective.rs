//! Metrics of the objective that an estimator minimises: its value, and whether it is above that of
//! the study's reference estimator.

use latentkit_estimators::{Fit, subspace_error};

use super::metric::{BuiltIn, MetricKind, ReferenceFit};

/// The tolerance, on both the relative objective and the subspace error, within which two fits
/// count as the same local minimum.
const SAME_MINIMUM: f64 = 1e-4;

pub(super) static OBJECTIVE: BuiltIn = BuiltIn {
    name: "objective",
    kind: MetricKind::Objective,
    label: "objective",
    range: (f64::MIN, f64::MAX),
    score: |scored| scored.fit.report().objective.map(Ok),
    ..BuiltIn::DEFAULTS
};

/// 1 if the fit ended in a worse minimum than the reference estimator, and otherwise 0.
pub(super) static MISSED_MINIMUM: BuiltIn = BuiltIn {
    name: "missed_minimum",
    kind: MetricKind::AgainstReference,
    label: "share missing the best minimum",
    score: |scored| match scored.reference? {
        Ok(reference) => Some(Ok(f64::from(is_worse_minimum(reference, scored.fit)?))),
        Err(error) => Some(Err(error.clone())),
    },
    ..BuiltIn::DEFAULTS
};

/// Whether `fit` ended in a worse local minimum than the `reference`, or `None` if either has no
/// objective.
///
/// The rule is a heuristic: the objective is higher by a relative `SAME_MINIMUM`, and the subspace
/// error between the two fits, where it can be computed, exceeds `SAME_MINIMUM` too. The second
/// condition is needed since near an objective of 0 even a solver's tolerance is a large relative
/// difference.
fn is_worse_minimum(reference: &ReferenceFit, fit: &dyn Fit) -> Option<bool> {
    let best = reference.objective?;
    let is_worse = fit.report().objective? - best > SAME_MINIMUM * best.abs();
    let distance = reference
        .basis
        .as_ref()
        .and_then(|basis| subspace_error(basis.as_ref(), fit.basis()?).ok());
    Some(is_worse && distance.is_none_or(|distance| distance > SAME_MINIMUM))
}
