//! Adds metrics or estimands to the fits that a folder already holds.
//!
//! A stored record that lacks them is *outdated*. Its revised form has every stored number, its time
//! and its warnings unchanged, and only gains the new scores and estimates.

use std::collections::HashMap;

use crate::design::Design;
use crate::records::{EstimateRecord, FitRecord, Records, Score, Status};

/// What a run adds to the stored fits.
#[derive(Clone)]
pub(crate) struct Revision {
    /// For each metric of the run, its position among the stored scores, or `None` if it is new.
    stored_positions: Vec<Option<usize>>,
    /// Whether the run wants estimates that were not stored.
    pub adds_estimates: bool,
    /// Whether every estimate of each fit was stored.
    pub has_kept_estimates: bool,
}

impl Revision {
    /// Finds what the `later` design adds to the fits of the `earlier` one, if anything. The `stored`
    /// records are indexed by the later design.
    ///
    /// It fails if the later design would change or drop a stored row. The error is a clause about
    /// the earlier run.
    pub(crate) fn new(
        earlier: &Design,
        later: &Design,
        stored: &Records,
    ) -> Result<Option<Self>, String> {
        if earlier.measures_the_same_as(later) {
            return Ok(None);
        }
        let old_metrics = earlier.metric_versions();
        let new_metrics = later.metric_versions();
        if let Some((name, _)) = old_metrics.iter().find(|metric| !new_metrics.contains(metric)) {
            let is_listed = new_metrics.iter().any(|(other, _)| other == name);
            let fault = if is_listed { "has changed" } else { "would be dropped" };
            return Err(format!("its metrics differ, since `{name}` {fault}"));
        }
        if earlier.keeps_estimates && !later.keeps_estimates {
            return Err("it keeps every estimate, and this run was not asked to".to_owned());
        }
        if let Some(name) = dropped_estimand(later, stored) {
            return Err(format!("it also has the estimand `{name}`"));
        }

        let lists_more = match (&earlier.estimands, &later.estimands) {
            (Some(old), Some(new)) => new.iter().any(|name| !old.contains(name)),
            (old, new) => old != new,
        };
        let position = |metric| old_metrics.iter().position(|old| old == metric);
        Ok(Some(Self {
            stored_positions: new_metrics.iter().map(position).collect(),
            adds_estimates: !earlier.keeps_estimates && (later.keeps_estimates || lists_more),
            has_kept_estimates: earlier.keeps_estimates,
        }))
    }

    /// The `outdated` record with a score for every metric. `new_score` gives that of each new metric
    /// by its index. If it gives none, there is no record.
    pub(crate) fn with_new_scores(
        &self,
        outdated: &FitRecord,
        mut new_score: impl FnMut(usize) -> Option<Score>,
    ) -> Option<FitRecord> {
        let score = |(metric, position): (usize, &Option<usize>)| match position {
            Some(position) => Some(outdated.scores[*position]),
            None => new_score(metric),
        };
        let scores = self.stored_positions.iter().enumerate().map(score).collect::<Option<_>>()?;
        Some(FitRecord { scores, ..outdated.clone() })
    }

    /// The part of a `refitted` record that the `outdated` one has too, in the order of that one.
    pub(crate) fn stored_part(&self, refitted: &FitRecord, outdated: &FitRecord) -> FitRecord {
        let mut scores = outdated.scores.clone();
        for (position, &score) in self.stored_positions.iter().zip(&refitted.scores) {
            if let Some(position) = position {
                scores[*position] = score;
            }
        }
        let by_name = by_name(&refitted.estimates);
        let counterpart = |old: &EstimateRecord| by_name.get(&*old.name).copied().cloned();
        let estimates = outdated.estimates.iter().filter_map(counterpart).collect();
        FitRecord { scores, estimates, ..FitRecord::default() }
    }

    /// The `outdated` record, completed from the record of the same fit made again.
    pub(crate) fn completed(&self, outdated: &FitRecord, refitted: &FitRecord) -> FitRecord {
        let mut record = self
            .with_new_scores(outdated, |metric| refitted.scores.get(metric).copied())
            .unwrap_or_default();
        // The estimates come in the order that a new run gives them.
        let mut stored = by_name(&outdated.estimates);
        let stored_or_new = |new: &EstimateRecord| stored.remove(&*new.name).unwrap_or(new).clone();
        record.estimates = refitted.estimates.iter().map(stored_or_new).collect();
        let unrepeated = outdated.estimates.iter().filter(|old| stored.contains_key(&*old.name));
        record.estimates.extend(unrepeated.cloned());

        if outdated.problem_status() != Some(Status::Failed) {
            record.reason.clone_from(&refitted.reason);
        }
        let is_new_kind = |kind: &String| outdated.warnings.iter().all(|(old, _)| old != kind);
        let new_warnings = refitted.warnings.iter().filter(|(kind, _)| is_new_kind(kind));
        record.warnings.extend(new_warnings.cloned());
        record
    }
}

fn by_name(estimates: &[EstimateRecord]) -> HashMap<&str, &EstimateRecord> {
    estimates.iter().map(|estimate| (&*estimate.name, estimate)).collect()
}

/// The name of a `stored` estimate that a run of `design` would not store, if there is one.
fn dropped_estimand<'a>(design: &Design, stored: &'a Records) -> Option<&'a str> {
    let fits =
        stored.iter().flat_map(|(unit, fits)| design.cells[unit.cell].estimators.iter().zip(fits));
    fits.filter(|_| !design.keeps_estimates).find_map(|(arm, fit)| {
        let dropped = fit.estimates.iter().find(|estimate| !estimate.is_estimand(design, arm))?;
        Some(&*dropped.name)
    })
}
