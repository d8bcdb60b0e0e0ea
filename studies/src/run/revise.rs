//! Gives the stored fits of one data set the metrics and estimands that a run adds.
//!
//! A fit is made again only if its stored estimates do not suffice, and must then repeat its stored
//! values. A *unit* is one data set with its fits, and an *arm* is one estimator with its settings.

use latentkit_estimators::faer::Mat;

use super::replicate::UnitRunner;
use crate::design::Unit;
use crate::error::Result;
use crate::evidence::{FitDigest, Objection};
use crate::metrics::Target;
use crate::models::Sample;
use crate::records::{BASIS, FitRecord, Score, Status, family_of};
use crate::revision::Revision;
use crate::seeds::Seeds;
use crate::spec::ResolvedStudy;

/// The stored fits of one unit, and what is to be added to them.
pub(super) struct OutdatedUnit<'a> {
    pub study: &'a ResolvedStudy,
    pub revision: &'a Revision,
    pub unit: Unit,
    pub outdated: Vec<FitRecord>,
}

impl OutdatedUnit<'_> {
    /// Completes the unit's `fits`, of which some may be done already. `fit_the_rest` makes those that
    /// are not.
    ///
    /// A fit that does not repeat its stored values is an error, unless `assume_unchanged` is set.
    pub(super) fn revise<'r>(
        &self,
        runner: &mut UnitRunner<'r>,
        mut fits: Vec<FitRecord>,
        assume_unchanged: bool,
        fit_the_rest: impl FnOnce(&mut UnitRunner<'r>, Vec<FitRecord>) -> Result<Vec<FitRecord>>,
    ) -> Result<Vec<FitRecord>> {
        fits.resize_with(self.outdated.len(), FitRecord::default);
        let mut refitted_arms: Vec<usize> = (0..fits.len())
            .filter(|&arm| self.outdated[arm].is_done() && !fits[arm].is_done())
            .collect();
        let mut complete_from = |sample: Option<&Sample>| {
            refitted_arms.retain(|&arm| {
                fits[arm] = self.without_refit(&self.outdated[arm], sample).unwrap_or_default();
                !fits[arm].is_done()
            });
            refitted_arms.is_empty()
        };
        if !complete_from(None) && self.revision.has_kept_estimates {
            complete_from(self.draw(runner)?.as_ref());
        }
        if !fits.iter().all(FitRecord::is_done) {
            fits = fit_the_rest(runner, fits)?;
        }
        for arm in refitted_arms {
            let outdated = &self.outdated[arm];
            let repeated = self.revision.stored_part(&fits[arm], outdated);
            if !FitDigest::new(outdated).agrees_with(&FitDigest::new(&repeated)) {
                self.objection(arm)
                    .enforce("nothing was added to the stored fits", assume_unchanged)?;
            }
            fits[arm] = self.revision.completed(outdated, &fits[arm]);
        }
        Ok(fits)
    }

    /// Draws the unit's data set again, unless the data model fails.
    fn draw(&self, runner: &mut UnitRunner<'_>) -> Result<Option<Sample>> {
        let Unit { cell, n, replicate } = self.unit;
        let design = &self.study.design;
        let draw = Seeds::new(design.cells[cell].seed_hash(design.seed), n, replicate).draw(false);
        Ok(runner.draw(self.study.parts[cell].source(n), &draw)?.ok().map(|drawn| drawn.sample))
    }

    /// The revised record, if it follows from the `outdated` one and the truth in `sample`.
    fn without_refit(&self, outdated: &FitRecord, sample: Option<&Sample>) -> Option<FitRecord> {
        let metrics = &self.study.design.metrics;
        // The reason for a metric's own failure starts with its name.
        let blames_metric =
            metrics.iter().any(|metric| outdated.reason.starts_with(&format!("{}: ", metric.name)));
        if !blames_metric && outdated.scores.iter().all(|score| score.status == Status::Failed) {
            // There was no fit, and one that succeeded now would contradict the stored rows.
            return self
                .revision
                .with_new_scores(outdated, |_| Some(Score::missing(Status::Failed)));
        }
        if self.revision.adds_estimates {
            return None;
        }
        self.revision.with_new_scores(outdated, |metric| {
            let metric = &metrics[metric];
            let distance =
                metric.definition()?.of_loadings.filter(|of| of.target == Target::Subspace)?.value;
            let mut statuses = outdated.scores.iter().map(|score| score.status);
            let status = statuses.find(|status| matches!(status, Status::Stopped(_)))?;
            let truth = sample?.basis()?;
            let value = distance(truth, kept_basis(outdated, truth.nrows())?.as_ref()).ok()?;
            metric.is_in_range(value).then_some(Score { value, status })
        })
    }

    fn objection(&self, arm: usize) -> Objection {
        let Unit { cell, n, replicate } = self.unit;
        let cell = &self.study.design.cells[cell];
        Objection::Unverified(format!(
            "`{}` does not repeat its stored result in `{}`, at n = {n} in replicate {replicate}",
            cell.estimators[arm].label(),
            cell.label()
        ))
    }
}

/// The basis with this many `rows` among the estimates of `fit`, if they have all of it, column by column.
fn kept_basis(fit: &FitRecord, rows: usize) -> Option<Mat<f64>> {
    let entries = fit.estimates.iter().filter(|estimate| family_of(&estimate.name) == Some(BASIS));
    let mut values = Vec::new();
    for (index, entry) in entries.enumerate() {
        let expected = format!("{BASIS}[{},{}]", index % rows + 1, index / rows + 1);
        values.push(entry.value.filter(|_| entry.name == expected)?);
    }
    let is_whole = !values.is_empty() && values.len().is_multiple_of(rows);
    is_whole.then(|| Mat::from_fn(rows, values.len() / rows, |j, a| values[a * rows + j]))
}
