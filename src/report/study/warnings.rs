//! Words what went wrong in a study: faults of its design, and one short table of its fits' problems.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use latentkit_estimators::words::quoted;
use latentkit_studies::{Caveat, MetricKind, ProblemTally, Status};

use super::arrangement::{KeyLabels, StudyReport, has_fits};
use super::latex;
use super::performance_tables::MAIN_MEASURES;
use super::table::TextTable;
use crate::text::{columns, truncated};

/// The most rows that the table of problems has on a terminal.
const MAX_ROWS: usize = 8;

/// The most characters of a reason, and of the names of scenarios, that a terminal shows.
const MAX_REASON_LENGTH: usize = 150;
const MAX_SCENARIOS_LENGTH: usize = 30;

/// The statuses and kinds of warning whose names do not say what happened, so that a reason is shown.
const UNSPECIFIC: [&str; 4] = ["failed", "skipped", "input", "no-estimates"];

const HEADINGS: [&str; 5] = ["estimator", "problem", "fits", "at n", "in"];

impl StudyReport<'_> {
    /// Lists what had no effect and the characters that a font lacks. A last warning, of several
    /// lines, is the table of the fits that failed, did not converge or gave a warning.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.design_warnings();
        let figures = self.figures();
        let tables = self.tables(latex::MAX_SIZES, MAIN_MEASURES);
        warnings.extend(figures.iter().find_map(|(_, figure)| figure.font_warning()));
        warnings.extend(latex::font_warning(&tables, &self.options.latex));

        let mut labels: BTreeSet<String> =
            figures.iter().flat_map(|(_, figure)| figure.texts()).collect();
        labels.extend(tables.iter().flat_map(TextTable::labels).map(str::to_owned));
        for text in self.options.latex.keys().filter(|text| !labels.contains(*text)) {
            warnings.push(format!(
                "`latex` replaces {}, which is not a whole label of any figure or table",
                quoted(text)
            ));
        }
        warnings.extend(self.problems_text());
        warnings
    }

    /// Warns of the parameters that do not affect the data, of means that disagree with theory, and of the metrics and the drawn
    /// measures that no fit has a value for.
    pub(super) fn design_warnings(&self) -> Vec<String> {
        let mut ignored = BTreeSet::new();
        for cell in &self.design.cells {
            for name in &cell.ignored_parameters {
                ignored.insert(format!(
                    "in {}, `{name}` has no effect on the data, given the other parameters, so the study shows nothing about it",
                    cell.scenario
                ));
            }
        }
        let mut warnings = Vec::from_iter(ignored);
        // Every study has a metric, so one that is only about estimands has the default.
        let is_about_estimands = !self.performance.is_empty()
            && matches!(&self.design.metrics[..], [only] if only.kind == MetricKind::SubspaceError);
        for metric in self.design.metrics.iter().filter(|_| !is_about_estimands) {
            if !self
                .summary
                .iter()
                .any(|summary| summary.key.metric == metric.name && has_fits(summary))
            {
                warnings.push(format!(
                    "`{}` applies to no fit: the data model or the estimators do not provide what it needs",
                    metric.name
                ));
            }
        }
        for verdict in &self.verdicts {
            for caveat in verdict
                .caveats
                .iter()
                .filter(|caveat| matches!(caveat, Caveat::DisagreesWithTheory { .. }))
            {
                let KeyLabels { scenario, estimator } = self.labels(verdict.key);
                let metric = verdict.key.metric;
                warnings.push(format!("simulation and theory disagree on the {metric} of {estimator} in {scenario}: {caveat}"));
            }
        }
        warnings.extend(self.require_drawn_measures().err().map(|error| error.to_string()));
        warnings
    }

    /// Tabulates the warnings of the fits, each kind with its first message, if there are any.
    pub(super) fn fit_warnings_table(&self) -> Option<TextTable> {
        let row =
            |tally: &ProblemTally| [self.problem_row(tally), vec![tally.reason.clone()]].concat();
        let rows: Vec<_> = self.results.warning_tallies().iter().map(row).collect();
        let header = [&HEADINGS[..], &["first message"]].concat();
        let mut table = TextTable::ungrouped("", &header, rows);
        table.notes.push("warnings.csv has every message.".to_owned());
        (!table.groups.is_empty()).then_some(table)
    }

    /// Counts each problem of each estimator in a table for a terminal, if there are any. Failures
    /// come first, then the other statuses, and then the warnings, each by falling count.
    fn problems_text(&self) -> Option<String> {
        let mut statuses = self.results.overall_status_tallies();
        statuses.retain(|tally| !tally.is_planned);
        statuses.sort_by_key(|tally| {
            (tally.status != Status::Failed.to_string(), Reverse(tally.count))
        });
        let mut warned = self.results.warning_tallies();
        warned.sort_by_key(|tally| Reverse(tally.count));
        let has = |status: Status| statuses.iter().any(|tally| tally.status == status.to_string());
        let heading = if has(Status::Failed) || has(Status::Skipped) {
            "some fits have no value; the details are in failures.csv and warnings.csv"
        } else {
            "some fits had a problem, and are kept in the results; the details are in warnings.csv"
        };

        let tallies: Vec<&ProblemTally> = statuses.iter().chain(&warned).collect();
        let shown = &tallies[..tallies.len().min(MAX_ROWS)];
        let mut rows = vec![HEADINGS.map(str::to_owned).to_vec()];
        rows.extend(shown.iter().map(|tally| self.problem_row(tally)));
        // A name cannot hold a line break, so each row is one line.
        let table = columns(&rows, HEADINGS.len());
        let mut lines = vec![heading.to_owned()];
        for (line, tally) in table.lines().zip([None].into_iter().chain(shown.iter().map(Some))) {
            lines.push(format!("  {line}"));
            if let Some(tally) = tally.filter(|tally| UNSPECIFIC.contains(&tally.status.as_str())) {
                lines.push(format!("    {}", truncated(gist(&tally.reason), MAX_REASON_LENGTH)));
            }
        }
        if tallies.len() > shown.len() {
            lines.push(format!("  and {} more in report.html", tallies.len() - shown.len()));
        }
        (!tallies.is_empty()).then(|| lines.join("\n"))
    }

    /// The entries under [`HEADINGS`]. Scenarios whose names are too long together are only counted.
    fn problem_row(&self, tally: &ProblemTally) -> Vec<String> {
        let mut scenarios = tally.cells.join("; ");
        if tally.cells.len() > 1 && scenarios.chars().count() > MAX_SCENARIOS_LENGTH {
            scenarios = format!("{} of {} scenarios", tally.cells.len(), self.design.cells.len());
        }
        let fits = format!("{} of {}", tally.count, tally.total);
        vec![tally.estimator.clone(), tally.status.clone(), fits, tally.sizes(), scenarios]
    }
}

/// The line of `reason` that says what went wrong. The frames of a traceback are indented, and its
/// exception may stand before them or after.
fn gist(reason: &str) -> &str {
    let is_message = |line: &&str| {
        !line.is_empty()
            && !line.starts_with(char::is_whitespace)
            && !line.starts_with("Traceback (")
    };
    reason.lines().rfind(is_message).unwrap_or_default()
}
