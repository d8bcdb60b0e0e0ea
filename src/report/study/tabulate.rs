//! Builds the tables of a study's metrics and verdicts.
//!
//! A verdict says whether an estimator's error converges, from the slope of log mean error on log
//! n. The horizontal variable is the one along the x axis of the study's figure, and a curve is one
//! estimator along it.

use std::collections::BTreeSet;

use latentkit_estimators::words::{counted, significant};
use latentkit_studies::design::Cell;
use latentkit_studies::figure_options::Measure;
use latentkit_studies::{MetricInfo, Summary, Verdict};

use super::arrangement::{KeyLabels, StudyReport};
use super::plan::PlanReport;
use super::table::{FOOTNOTE_MARKS, RowGroup, TextTable, format_estimate};
use crate::text::grouped_digits;

const VERDICT_HEADINGS: [&str; 4] = ["limit", "slope [95%]", "verdict", "expected"];

impl StudyReport<'_> {
    /// Returns the tables of the metrics at about `max_sizes` sample sizes, and then those of the
    /// estimands, with these `measures` unless the study file chooses others. That of the theory is last.
    pub(super) fn tables(&self, max_sizes: usize, measures: &[Measure]) -> Vec<TextTable> {
        let mut tables = self.metric_tables(self.design.metrics.iter(), max_sizes, true);
        tables.extend(self.performance_tables(measures));
        let plan = self.results.plan();
        tables.extend(
            plan.as_ref()
                .map(PlanReport::new)
                .filter(PlanReport::has_values)
                .map(|report| report.table(&self.options)),
        );
        tables
    }

    /// The tables of the metrics that the study file chooses for LaTeX, at about `max_sizes` sample sizes.
    pub(super) fn latex_tables(&self, max_sizes: usize) -> Vec<TextTable> {
        let options = &self.design.table;
        let is_chosen = |metric: &&MetricInfo| {
            options.metrics.is_empty() || options.metrics.contains(&metric.name)
        };
        self.metric_tables(
            self.design.metrics.iter().filter(is_chosen),
            max_sizes,
            options.verdicts != Some(false),
        )
    }

    /// Tabulates the means of each of the `metrics` that has values, at about `max_sizes` sample sizes.
    fn metric_tables<'m>(
        &self,
        metrics: impl Iterator<Item = &'m MetricInfo>,
        max_sizes: usize,
        has_verdicts: bool,
    ) -> Vec<TextTable> {
        let options = &self.design.table;
        let sizes: BTreeSet<usize> =
            self.design.cells.iter().flat_map(|cell| &cell.sizes).copied().collect();
        let error = if options.means_only { "" } else { " (Monte Carlo standard error)" };
        let mut contents = format!("mean{error} of {}", self.replicates_text());
        if let Some(&n) = sizes.first()
            && sizes.len() == 1
            && !self.x_is_sample_size()
        {
            contents += &format!(" at n = {}", grouped_digits(n));
        }
        let mut tables = Vec::new();
        for metric in metrics {
            let caption = format!("{}: {contents}", metric.label);
            let mut with_verdicts;
            if self.x_is_sample_size() && !options.estimators_across {
                with_verdicts = self.table_by_size(&caption, metric, max_sizes, has_verdicts);
                let shown = with_verdicts
                    .header
                    .iter()
                    .filter(|heading| heading.starts_with("n = "))
                    .count();
                if shown < sizes.len() && options.sizes.is_empty() {
                    let note = format!(
                        "{shown} of the {} sizes are shown; summary.csv has them all.",
                        sizes.len()
                    );
                    with_verdicts.notes.push(note);
                }
            } else {
                tables.push(self.table_by_estimator(&caption, metric));
                if !has_verdicts {
                    continue;
                }
                with_verdicts = self.verdict_table(metric);
            }
            if has_verdicts {
                with_verdicts.notes.extend(self.caveat_notes(metric));
            }
            tables.push(with_verdicts);
        }
        tables.retain(|table| !table.groups.is_empty());
        tables
    }

    /// Words the number of replicates, or its range if the scenarios differ in it.
    pub(super) fn replicates_text(&self) -> String {
        let counts = self.design.cells.iter().map(Cell::replicate_count);
        let fewest = counts.clone().min().unwrap_or(0);
        let most = counts.max().unwrap_or(0);
        if fewest == most {
            counted(most, "replicate")
        } else {
            format!("{fewest} to {most} replicates")
        }
    }

    /// Says whether limits decided any verdicts on `metric`, and gives a footnote for each tabulated one that has a caveat.
    fn caveat_notes(&self, metric: &MetricInfo) -> Vec<String> {
        let mut notes = Vec::new();
        if self
            .verdicts
            .iter()
            .any(|verdict| verdict.key.metric == metric.name && verdict.is_decided_by_limit)
        {
            notes.push("Where a limit is known, it decides the verdict.".to_owned());
        }
        for verdict in self.verdicts.iter().filter(|verdict| verdict.key.metric == metric.name) {
            let is_tabulated = self.x_is_sample_size() || !verdict.slope.is_nan();
            if is_tabulated && !verdict.caveats.is_empty() {
                let KeyLabels { scenario, estimator } = self.labels(verdict.key);
                notes.push(format!("* {estimator} in {scenario}: {}.", verdict.caveat_text()));
            }
        }
        notes
    }

    /// Tabulates `metric` with a row for each estimator, a column for each sample size, and then the verdict.
    fn table_by_size(
        &self,
        caption: &str,
        metric: &MetricInfo,
        max_sizes: usize,
        has_verdicts: bool,
    ) -> TextTable {
        let sizes = self.tabulated_sizes(metric, max_sizes);
        let mut header = vec![String::new()];
        header.extend(sizes.iter().map(|&n| format!("n = {}", grouped_digits(n))));
        header.extend(VERDICT_HEADINGS.map(str::to_owned));
        let mut groups = Vec::new();
        for facet in &self.facets {
            let mut rows = Vec::new();
            for curve in self.curves_in(facet, metric) {
                let mut row = vec![curve.label.clone()];
                for &n in &sizes {
                    let condition = facet.conditions.iter().find(|condition| condition.n == n);
                    row.push(self.format_mean(
                        condition.and_then(|condition| self.summary_at(condition, curve, metric)),
                    ));
                }
                row.extend(
                    self.verdict_at(&facet.conditions[0], curve, metric)
                        .filter(|_| has_verdicts)
                        .map(format_verdict)
                        .unwrap_or_default(),
                );
                rows.push(row);
            }
            groups.push(RowGroup { title: facet.title.clone(), rows });
        }
        TextTable::from_results(caption, &header, groups)
    }

    /// Returns the sample sizes that the study file chooses for tables. By default they are up to
    /// `max_sizes` at evenly spaced positions among all sizes, and for each curve the largest size
    /// at which it has a value of `metric`.
    fn tabulated_sizes(&self, metric: &MetricInfo, max_sizes: usize) -> BTreeSet<usize> {
        if !self.design.table.sizes.is_empty() {
            return self.design.table.sizes.iter().copied().collect();
        }
        let all: Vec<usize> = self.x_values().iter().filter_map(|n| n.parse().ok()).collect();
        let count = all.len().min(max_sizes);
        let mut sizes: BTreeSet<usize> =
            (0..count).map(|index| all[index * (all.len() - 1) / (count - 1).max(1)]).collect();
        for facet in &self.facets {
            for curve in &self.curves {
                let last = facet
                    .conditions
                    .iter()
                    .rfind(|condition| self.summary_at(condition, curve, metric).is_some());
                sizes.extend(last.map(|condition| condition.n));
            }
        }
        sizes
    }

    /// Tabulates `metric` with a row for each value of the horizontal variable and a column for each estimator.
    fn table_by_estimator(&self, caption: &str, metric: &MetricInfo) -> TextTable {
        let mut header = vec![""];
        header.extend(self.curves.iter().map(|curve| curve.label.as_str()));
        let mut groups = Vec::new();
        for facet in &self.facets {
            let mut rows = Vec::new();
            let sizes = &self.design.table.sizes;
            for condition in
                facet.conditions.iter().filter(|at| sizes.is_empty() || sizes.contains(&at.n))
            {
                let label = if self.x_variable == "scenario" || condition.x_value.is_empty() {
                    condition.cell.scenario.clone()
                } else {
                    format!("{} = {}", self.x_variable, condition.x_value)
                };
                let mut row = vec![label];
                row.extend(
                    self.curves
                        .iter()
                        .map(|curve| self.format_mean(self.summary_at(condition, curve, metric))),
                );
                if row[1..].iter().any(|entry| !entry.is_empty()) {
                    rows.push(row);
                }
            }
            groups.push(RowGroup { title: facet.title.clone(), rows });
        }
        TextTable::from_results(caption, &header, groups)
    }

    /// Tabulates the verdicts on `metric` for which a slope could be estimated.
    fn verdict_table(&self, metric: &MetricInfo) -> TextTable {
        let mut groups = Vec::new();
        for cell in &self.design.cells {
            let verdicts = cell.estimators.iter().filter_map(|arm| self.verdict(cell, arm, metric));
            let mut rows = Vec::new();
            for verdict in verdicts.filter(|verdict| !verdict.slope.is_nan()) {
                let mut row = vec![self.labels(verdict.key).estimator];
                row.extend(format_verdict(verdict));
                rows.push(row);
            }
            groups.push(RowGroup { title: cell.label(), rows });
        }
        let header = [&[""][..], &VERDICT_HEADINGS].concat();
        TextTable::from_results(&format!("{}: verdicts as n grows", metric.label), &header, groups)
    }

    /// Formats `mean (standard error)` with the study file's options for tables, followed by † and
    /// ‡ with the counts of any unconverged and failed fits. It is empty without a `summary`, and
    /// "failed" if the mean is NaN.
    fn format_mean(&self, summary: Option<&Summary<'_>>) -> String {
        let Some(&Summary { mean, mcse, unconverged, failed, .. }) = summary else {
            return String::new();
        };
        if mean.is_nan() {
            return "failed".to_owned();
        }
        let mut text = self.format_value(mean, mcse);
        for (mark, count) in FOOTNOTE_MARKS.into_iter().zip([unconverged, failed]) {
            if count > 0 {
                text += &format!("{mark}{count}");
            }
        }
        text
    }

    /// Formats `value (standard error)` with the study file's options for tables.
    pub(super) fn format_value(&self, value: f64, mcse: f64) -> String {
        let options = &self.design.table;
        let mut text = match options.decimals.map(usize::from) {
            Some(decimals) => format!("{value:.decimals$} ({mcse:.decimals$})"),
            None => format_estimate(value, mcse),
        };
        if options.means_only || mcse.is_nan() {
            text.truncate(text.find(" (").unwrap_or(text.len()));
        }
        text
    }
}

/// Formats the entries under [`VERDICT_HEADINGS`]. A star marks a verdict that has a caveat.
fn format_verdict(verdict: &Verdict<'_>) -> [String; 4] {
    // Adding 0 turns −0 into 0.
    let round = |slope: f64| format!("{:.2}", (slope * 100.0).round() / 100.0 + 0.0);
    let slope = if verdict.slope.is_nan() {
        String::new()
    } else if verdict.slope_low.is_nan() {
        round(verdict.slope)
    } else {
        format!(
            "{} [{}, {}]",
            round(verdict.slope),
            round(verdict.slope_low),
            round(verdict.slope_high)
        )
    };
    let limit = verdict.limit.map(|limit| match verdict.limit_se {
        Some(error) => format_estimate(limit, error),
        None => significant(limit, 4),
    });
    [
        limit.unwrap_or_default(),
        slope,
        format!("{}{}", verdict.conclusion, if verdict.caveats.is_empty() { "" } else { "*" }),
        verdict.expected.map(|expected| expected.to_string()).unwrap_or_default(),
    ]
}
