//! Chooses the estimands and the performance measures that a report shows.
//!
//! A *subject* is what one table or one row of panels is about: a single estimand, or a family of
//! them such as all the loadings.

use std::collections::HashSet;

use latentkit_estimators::{Error, Result};
use latentkit_studies::figure_options::Measure;
use latentkit_studies::{Performance, family_of};

use super::arrangement::StudyReport;

/// One measure of a subject, for one estimator in one condition.
#[derive(Clone, Copy)]
pub(super) struct MeasureLine<'r, 'a> {
    pub performance: &'r Performance<'a>,
    /// The least and the greatest value in the family, if the measure is a mean over several estimands.
    pub range: Option<(f64, f64)>,
}

impl<'a> StudyReport<'a> {
    /// The subjects in order of first appearance. An estimand stands alone if it has no family, or
    /// if the study lists it by its full name.
    pub(super) fn subjects(&self) -> Vec<&'a str> {
        let listed = self.design.estimands.as_deref().unwrap_or_default();
        let families: HashSet<&str> =
            self.families.iter().map(|family| family.mean.estimand).collect();
        let mut subjects = Vec::new();
        for lines in self.performance.chunk_by(|a, b| a.estimand == b.estimand) {
            let estimand = lines[0].estimand;
            let family = family_of(estimand).filter(|family| families.contains(family));
            let is_alone = family.is_none() || listed.iter().any(|name| name == estimand);
            subjects.extend(family.into_iter().chain(is_alone.then_some(estimand)));
        }
        let mut seen = HashSet::new();
        subjects.retain(|subject| seen.insert(*subject));
        subjects
    }

    /// The subjects that the options choose for figures, or else all.
    pub(super) fn drawn_subjects(&self) -> Vec<&str> {
        match &self.options.estimands[..] {
            [] => self.subjects(),
            chosen => chosen.iter().map(String::as_str).collect(),
        }
    }

    /// Every measure of `subject`, by condition and estimator.
    pub(super) fn measure_lines(&self, subject: &str) -> Vec<MeasureLine<'_, 'a>> {
        let single = self.performance.iter().filter(|line| line.estimand == subject);
        let mut lines: Vec<_> =
            single.map(|performance| MeasureLine { performance, range: None }).collect();
        for family in self.families.iter().filter(|family| family.mean.estimand == subject) {
            let range = (family.estimands > 1).then_some((family.min, family.max));
            lines.push(MeasureLine { performance: &family.mean, range });
        }
        lines
    }

    /// The performance measures that the options choose for the figure.
    pub(super) fn chosen_measures(&self) -> Vec<Measure> {
        self.options.measures(|name| self.design.metrics.iter().any(|metric| metric.name == name))
    }

    /// Refuses an estimand or a measure that the options choose for figures, if no fit has it.
    pub(super) fn require_drawn_measures(&self) -> Result<()> {
        let mut found = HashSet::new();
        for subject in self.drawn_subjects() {
            let lines = self.measure_lines(subject);
            if lines.is_empty() {
                let fault =
                    format!("the figure cannot show `{subject}`, since no fit estimates it");
                return Err(Error::setting("estimands", fault));
            }
            found.extend(lines.iter().map(|line| line.performance.key.metric));
        }
        match self.chosen_measures().into_iter().find(|measure| !found.contains(measure.name())) {
            Some(measure) => Err(Error::setting("metrics", measure.unavailable())),
            None => Ok(()),
        }
    }
}
