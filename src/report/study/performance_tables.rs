//! Builds the tables of a study's performance measures, such as bias and coverage.
//!
//! Each is about one *subject*: an estimand, or a family of them such as all the loadings.

use std::collections::BTreeSet;

use latentkit_studies::Performance;
use latentkit_studies::figure_options::Measure;

use super::arrangement::{KeyLabels, StudyReport};
use super::estimands::MeasureLine;
use super::table::{RowGroup, TextTable};
use crate::text::grouped_digits;

/// Only so many subjects get a table. `performance.csv` has them all.
const MAX_SUBJECTS: usize = 12;

/// The measures that fit across a terminal or a page.
pub(super) const MAIN_MEASURES: &[Measure] = Measure::ALL.split_at(6).0;

impl StudyReport<'_> {
    /// Tabulates each of the first [`MAX_SUBJECTS`] subjects, with the measures that the study file
    /// chooses or else with `usual_measures`.
    pub(super) fn performance_tables(&self, usual_measures: &[Measure]) -> Vec<TextTable> {
        let chosen: Vec<Measure> =
            self.design.table.measures.iter().filter_map(|name| Measure::named(name)).collect();
        let measures = if chosen.is_empty() { usual_measures } else { &chosen };
        let subjects = self.subjects();
        let shown = subjects.iter().take(MAX_SUBJECTS);
        let mut tables: Vec<TextTable> =
            shown.map(|subject| self.performance_table(subject, measures)).collect();
        if subjects.len() > MAX_SUBJECTS {
            let note = format!(
                "{MAX_SUBJECTS} of the {} estimands are shown; performance.csv has them all.",
                subjects.len()
            );
            tables[MAX_SUBJECTS - 1].notes.push(note);
        }
        tables.retain(|table| !table.groups.is_empty());
        tables
    }

    /// Tabulates one subject, with a row for each estimator and a column for each of the `measures`.
    /// Under each row of a family's means is one of their ranges.
    fn performance_table(&self, subject: &str, measures: &[Measure]) -> TextTable {
        let options = &self.design.table;
        let mut all = self.measure_lines(subject);
        all.retain(|line| options.sizes.is_empty() || options.sizes.contains(&line.performance.n));
        let mut groups: Vec<RowGroup> = Vec::new();
        // The measures of one estimator in one condition are adjacent, and start with the bias.
        for lines in all.chunk_by(|_, next| next.performance.key.metric != Measure::Bias.name()) {
            let Performance { key, n, .. } = *lines[0].performance;
            let KeyLabels { scenario, estimator } = self.labels(key);
            let mut means = vec![estimator];
            let mut ranges = vec!["  range".to_owned()];
            let mut fit_counts = BTreeSet::new();
            for measure in measures {
                let line = lines.iter().find(|line| line.performance.key.metric == measure.name());
                let performance = line.map(|line| line.performance);
                means.push(
                    performance
                        .map(|one| self.format_value(one.value, one.mcse))
                        .unwrap_or_default(),
                );
                ranges.push(line.and_then(|line| self.format_range(line)).unwrap_or_default());
                fit_counts.extend(performance.map(|one| one.replicates));
            }
            means.push(fit_counts.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
            ranges.push(String::new());

            let title = format!("{scenario}, n = {}", grouped_digits(n));
            if groups.last().is_none_or(|group| group.title != title) {
                groups.push(RowGroup { title, rows: Vec::new() });
            }
            let rows = [means, ranges]
                .into_iter()
                .filter(|row| row[1..].iter().any(|entry| !entry.is_empty()));
            let last = groups.len() - 1;
            groups[last].rows.extend(rows);
        }

        let mut header = vec![""];
        header.extend(measures.iter().map(|measure| measure.heading()));
        header.push("fits");
        let is_family = all.iter().any(|line| line.range.is_some());
        let contents = if is_family { "mean performance over the family" } else { "performance" };
        let error = if options.means_only { "" } else { " (Monte Carlo standard error)" };
        let caption = format!("{subject}: {contents}{error} in {}", self.replicates_text());
        TextTable::from_results(&caption, &header, groups)
    }

    /// Formats the range of a measure over a family. It may have fewer digits than the mean, since a
    /// single estimand's measure is less precise. A table of means alone has no ranges.
    fn format_range(&self, line: &MeasureLine<'_, '_>) -> Option<String> {
        let (min, max) = line.range.filter(|_| !self.design.table.means_only)?;
        let error = (2.0 * line.performance.mcse).max((max - min) / 20.0);
        let [min, max] = [min, max].map(|end| {
            let text = self.format_value(end, error);
            text.split(" (").next().unwrap_or_default().to_owned()
        });
        Some(format!("{min} to {max}"))
    }
}
