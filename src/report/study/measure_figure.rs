//! Plots performance measures, such as coverage, against a study's horizontal variable.
//!
//! A *subject* is an estimand, or a family of them whose measures are averaged. A *facet* is a set of
//! simulation conditions that differ only in the horizontal variable, and so share a panel.

use std::collections::HashMap;

use latentkit_studies::Performance;
use latentkit_studies::figure_options::{Measure, NOMINAL_COVERAGE, Scale};

use super::arrangement::{Condition, Curve, Facet, KeyParts, StudyReport, arm_key, key_parts};
use super::figure::{BAND_ERRORS, HorizontalAxis, empty_series, overlays, share_y_axis};
use crate::figure::{Axis, GREY, Mark, Panel, Series};

/// One measure of one subject, which gets a row of panels.
pub(super) struct MeasureRow<'r, 'a> {
    report: &'r StudyReport<'a>,
    measure: Measure,
    subject: &'r str,
    /// The measure by key and sample size.
    lines: HashMap<(KeyParts<'r>, usize), &'r Performance<'a>>,
    /// Whether any value is a mean over several estimands.
    pub is_averaged: bool,
}

impl<'r, 'a> MeasureRow<'r, 'a> {
    /// A row for each of the `measures` of each subject that is drawn, if it has any value.
    pub(super) fn all(report: &'r StudyReport<'a>, measures: &[Measure]) -> Vec<Self> {
        let mut rows = Vec::new();
        for subject in report.drawn_subjects().into_iter().filter(|_| !measures.is_empty()) {
            let of_subject = report.measure_lines(subject);
            for &measure in measures {
                let found =
                    of_subject.iter().filter(|line| line.performance.key.metric == measure.name());
                let is_averaged = found.clone().any(|line| line.range.is_some());
                let lines = found
                    .map(|line| line.performance)
                    .map(|one| ((key_parts(one.key), one.n), one))
                    .collect();
                rows.push(Self { report, measure, subject, lines, is_averaged });
            }
        }
        rows.retain(|row| !row.lines.is_empty());
        rows
    }

    /// Plots the first `max_facets` facets that have values, on a shared vertical axis.
    pub(super) fn panels(&self, max_facets: usize) -> Vec<Panel> {
        let panels = self.report.facets.iter().filter_map(|facet| self.panel(facet));
        let mut panels: Vec<Panel> = panels.take(max_facets).collect();
        share_y_axis(&mut panels);
        panels
    }

    /// The number of facets that have values.
    pub(super) fn facet_count(&self) -> usize {
        self.report.facets.iter().filter(|facet| !self.curves_in(facet).is_empty()).count()
    }

    fn value_at(
        &self,
        condition: &Condition<'a>,
        curve: &Curve<'a>,
    ) -> Option<&'r Performance<'a>> {
        let key =
            arm_key(condition.cell, self.report.arm_at(condition, curve)?, self.measure.name());
        self.lines.get(&(key, condition.n)).copied()
    }

    fn curves_in(&self, facet: &Facet<'a>) -> Vec<&'r Curve<'a>> {
        let has_value = |curve: &&Curve<'a>| {
            facet.conditions.iter().any(|at| self.value_at(at, curve).is_some())
        };
        let is_drawn = |curve: &&Curve<'a>| self.report.options.draws_estimator(curve.id);
        self.report.curves.iter().filter(is_drawn).filter(has_value).collect()
    }

    /// Plots each estimator's measure in `facet` with its band, and a line at the ideal value.
    fn panel(&self, facet: &Facet<'a>) -> Option<Panel> {
        let report = self.report;
        let x = HorizontalAxis::new(report, facet);
        let curves = self.curves_in(facet);
        let mark = if x.is_categorical { Mark::Markers } else { Mark::LineAndMarkers };
        let (least, greatest) = if self.is_share() { (0.0, 1.0) } else { (f64::MIN, f64::MAX) };
        let ideal = self.ideal().map(|value| Series::new(Mark::Horizontal, GREY, [(0.0, value)]));
        let mut series = Vec::from_iter(ideal);
        for (index, curve) in curves.iter().enumerate() {
            let mut values = empty_series(report, curve, mark);
            for (position, condition) in x.place(facet, index, curves.len()) {
                if let Some(&Performance { value, mcse, .. }) = self.value_at(condition, curve) {
                    let [low, high] = [-1.0, 1.0].map(|side| value + side * BAND_ERRORS * mcse);
                    values.points.push((position, value));
                    values.band.push((
                        position,
                        low.clamp(least, greatest),
                        high.clamp(least, greatest),
                    ));
                }
            }
            series.push(values);
        }
        series.extend(overlays(report, facet, self.measure.name()));
        (!curves.is_empty()).then(|| Panel::new(&facet.title, x.axis, self.y_axis(), series))
    }

    fn is_share(&self) -> bool {
        matches!(
            self.measure,
            Measure::Coverage | Measure::BiasEliminatedCoverage | Measure::RejectionRate
        )
    }

    /// The value that the measure should have. For the rejection rate it is that under a true value of 0.
    pub(super) fn ideal(&self) -> Option<f64> {
        match self.measure {
            Measure::Coverage | Measure::BiasEliminatedCoverage => Some(NOMINAL_COVERAGE),
            Measure::RejectionRate => Some(1.0 - NOMINAL_COVERAGE),
            Measure::Bias
            | Measure::RelativeBias
            | Measure::MedianBias
            | Measure::RelativeSeError => Some(0.0),
            Measure::EmpiricalSe | Measure::ModelSe | Measure::Mse | Measure::IntervalLength => {
                None
            }
        }
    }

    /// The measures of spread fall as a power of n, and get a log axis against it.
    fn y_axis(&self) -> Axis {
        let label = format!("{} of {}", self.measure.label(), self.subject);
        let axis = if self.is_share() {
            Axis::linear(&label).bounded_above(1.0)
        } else if self.ideal().is_none() && self.report.x_is_sample_size() {
            Axis::log(&label)
        } else {
            Axis::linear(&label)
        };
        let options = &self.report.options;
        let is_log = options.y_scale.map(|scale| scale == Scale::Log);
        axis.overridden(is_log, options.y_limits, self.report.y_label_for(self.measure.name()))
    }
}
