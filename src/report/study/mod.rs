//! Reports a study as CSV summaries, figures, and tables in text, LaTeX and HTML.

mod agreement;
mod arrangement;
mod csv_files;
mod figure;
mod html;
mod latex;
mod table;
mod tabulate;

use std::collections::BTreeSet;
use std::path::Path;

use latentkit_estimators::words::counted;
use latentkit_estimators::{Error, ErrorKind, Result};
use latentkit_studies::ProblemTally;

use crate::figure::Figure;
use crate::output::OutputFolder;
use crate::text::paragraph;

use agreement::AgreementSummary;
pub use arrangement::StudyReport;

/// The terminal shows the results at the smallest and the largest sample size.
const TERMINAL_SIZES: usize = 2;

impl StudyReport<'_> {
    /// Writes every file of the report to `folder`, replacing earlier ones. The study's rows are not touched.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let path = folder.as_ref();
        if let Some(shard) = self.results.shard() {
            let detail = format!(
                "{} is only shard {shard}; join the shards with `latentkit study merge`",
                path.display()
            );
            return Err(Error::new(ErrorKind::Data, detail));
        }
        let folder = OutputFolder::open(path)?;
        csv_files::write(self, &folder)?;
        let mut page_figures = vec![self.figure()];
        folder.write_figure("figure", &page_figures[0])?;
        if let Some(figure) = self.time_figure() {
            folder.write_figure("time", &figure)?;
        }
        if let Some(agreement) = AgreementSummary::new(self) {
            let figure = agreement.figure(&self.design.title);
            folder.write_figure("agreement", &figure)?;
            page_figures.push(figure);
        }
        folder.write("table.tex", latex::document(&self.metric_tables(latex::MAX_SIZES)))?;
        if !self.performance.is_empty() {
            folder.write("performance.tex", latex::document(&self.performance_tables()))?;
        }
        folder.write("report.html", html::page(self, &page_figures)?)
    }

    /// Plots the results, with a panel for each scenario and metric and a curve for each estimator.
    pub fn figure(&self) -> Figure {
        figure::results_figure(self)
    }

    /// Plots the first metric against the time of a fit. Returns `None` if the times are unknown.
    pub fn time_figure(&self) -> Option<Figure> {
        figure::time_figure(self)
    }

    /// Formats the study's claim and its tables for a terminal.
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", self.design.title);
        if !self.design.claim.is_empty() {
            text += &format!("{}\n", paragraph(&self.design.claim, ""));
        }
        for table in self.tables(TERMINAL_SIZES) {
            text += &table.to_text();
        }
        if let Some(agreement) = AgreementSummary::new(self) {
            text += &format!("\n{}\n", paragraph(&agreement.text(), ""));
        }
        text
    }

    /// Lists the parameters and metrics that had no effect, the characters that a font lacks, and
    /// for each estimator and scenario the fits that failed, did not converge or gave a warning.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.ignored_parameter_warnings();
        warnings.extend(self.figure().font_warning());
        warnings.extend(latex::font_warning(&self.tables(latex::MAX_SIZES)));
        for tally in self.results.status_tallies() {
            if !tally.is_planned {
                warnings.push(describe_tally(&tally, "ended as"));
            }
        }
        warnings.extend(self.metric_and_fit_warnings());
        warnings
    }

    /// Warns of each parameter that a scenario sets or sweeps although it does not affect the data.
    fn ignored_parameter_warnings(&self) -> Vec<String> {
        let mut warnings = BTreeSet::new();
        for cell in &self.design.cells {
            for name in &cell.ignored_parameters {
                warnings.insert(format!(
                    "in {}, `{name}` has no effect on the data, given the other parameters, so the study shows nothing about it",
                    cell.scenario
                ));
            }
        }
        warnings.into_iter().collect()
    }

    /// Warns of each metric that no fit has a value for, and counts each kind of warning that the fits gave.
    fn metric_and_fit_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for metric in &self.design.metrics {
            if !self
                .summary
                .iter()
                .any(|summary| summary.key.metric == metric.name && arrangement::has_fits(summary))
            {
                warnings.push(format!(
                    "`{}` applies to no fit: the data model or the estimators do not provide what it needs",
                    metric.name
                ));
            }
        }
        warnings.extend(
            self.results.warning_tallies().iter().map(|tally| describe_tally(tally, "warned of")),
        );
        warnings
    }
}

/// Words a count of fits with one problem, as in "pca in plain: 3 fits ended as failed (…); of 3 in
/// all, at n = 50". `verb` is what stands before the status, here "ended as".
fn describe_tally(tally: &ProblemTally, verb: &str) -> String {
    let ProblemTally { estimator, cell, count, status, reason, .. } = tally;
    let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    format!(
        "{estimator} in {cell}: {} {verb} {status}{reason}; {}",
        counted(*count, "fit"),
        tally.extent()
    )
}
