//! A study's report.

mod agreement;
mod arrangement;
mod csv_files;
mod figure;
mod html;
mod latex;
mod table;

use std::path::Path;

use latentkit_estimators::{Error, ErrorKind, Result};
use latentkit_studies::ProblemTally;

use crate::figure::Figure;
use crate::output::OutputFolder;
use crate::text::paragraph;

use agreement::Forecast;
pub use arrangement::StudyReport;

impl StudyReport<'_> {
    /// Writes every file of the report to `folder`, in place of earlier ones. The rows are left alone.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let path = folder.as_ref();
        if let Some(shard) = self.results.shard() {
            let detail = format!(
                "{} is only shard {shard}; join the shards with `latentkit study merge`",
                path.display()
            );
            return Err(Error::new(ErrorKind::Data, detail));
        }
        let (folder, figure) = (OutputFolder::open(path)?, self.figure());
        csv_files::write(self, &folder)?;
        folder.write_figure("figure", &figure)?;
        self.time_figure().iter().try_for_each(|figure| folder.write_figure("time", figure))?;
        let agreement = Forecast::of(self).map(|forecast| forecast.figure(&self.design.title));
        agreement.iter().try_for_each(|figure| folder.write_figure("agreement", figure))?;
        folder.write("table.tex", latex::table(self, false))?;
        if !self.performance.is_empty() {
            folder.write("performance.tex", latex::table(self, true))?;
        }
        let figures: Vec<Figure> = [figure].into_iter().chain(agreement).collect();
        folder.write("report.html", html::page(self, &figures)?)
    }

    /// A panel for each scenario and metric, with a curve for each estimator.
    pub fn figure(&self) -> Figure {
        figure::figure(self)
    }

    /// The first metric against the time of a fit, unless the times are unknown.
    pub fn time_figure(&self) -> Option<Figure> {
        figure::time_figure(self)
    }

    /// The claim and the table, for a terminal.
    pub fn text(&self) -> String {
        let forecast =
            Forecast::of(self).map(|forecast| format!("\n{}\n", paragraph(&forecast.words(), "")));
        table::text(self) + &forecast.unwrap_or_default()
    }

    /// A line for each idle parameter, each way in which an estimator's fits in a scenario ended badly or gave a warning,
    /// and each font that lacks a character.
    pub fn warnings(&self) -> Vec<String> {
        let line = |trouble: ProblemTally| {
            let extent = trouble.extent();
            let ProblemTally { estimator, cell, count, status, reason, .. } = trouble;
            let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
            format!("{estimator} in {cell}: {count} fit(s) ended as {status}{reason}; {extent}")
        };
        let (troubles, mut all) = (
            self.results.status_tallies().into_iter().filter(|trouble| !trouble.is_planned),
            self.of_design_and_fits(),
        );
        let idle = self.idle_parameters().len();
        all.splice(
            idle..idle,
            self.figure()
                .font_warning()
                .into_iter()
                .chain(latex::font_warning(self))
                .chain(troubles.map(line)),
        );
        all
    }
}
