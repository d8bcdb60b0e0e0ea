//! Holds the values that a study's parts read against those that made a folder's rows.

use std::collections::BTreeSet;

use crate::design::Design;
use crate::evidence::{Objection, PartKind, PartState};
use crate::results::Outcomes;

/// The first doubt that the parts behind the `stored` rows of `design` are `later` as they were `earlier`.
pub(super) fn first_doubt(
    earlier: &[PartState],
    later: &[PartState],
    design: &Design,
    stored: &Outcomes,
) -> Option<Objection> {
    let mut used: BTreeSet<(PartKind, &str)> =
        design.metrics.iter().map(|metric| (PartKind::Metric, metric.name.as_str())).collect();
    if let Some(reference) = &design.reference {
        used.insert((PartKind::Estimator, &reference.name));
    }
    for (unit, outcomes) in stored {
        let cell = &design.cells[unit.cell];
        used.insert((PartKind::DataModel, &cell.model));
        let fitted = cell.estimators.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_done());
        used.extend(fitted.map(|(arm, _)| (PartKind::Estimator, arm.name.as_str())));
    }
    earlier
        .iter()
        .filter(|old| used.contains(&(old.kind, old.name.as_str())))
        .find_map(|old| old.objection(later.iter().find(|new| new.is_of_same_part(old))?))
}
