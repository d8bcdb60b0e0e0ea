//! Reports a study as CSV summaries, figures, and tables in text, LaTeX and HTML.

mod agreement;
mod arrangement;
mod csv_files;
mod estimands;
mod figure;
mod figures;
mod html;
mod latex;
mod measure_figure;
mod performance_tables;
mod plan;
mod records;
mod table;
mod tabulate;
mod warnings;
mod zipper;

use std::path::Path;

use latentkit_estimators::{Error, ErrorKind, Result};
use latentkit_studies::files::CsvFile;

use crate::output::OutputFolder;
use crate::text::paragraph;

use agreement::AgreementSummary;
pub use arrangement::StudyReport;
use performance_tables::MAIN_MEASURES;
pub use plan::PlanReport;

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
        for file in self.csv_files() {
            folder.write_with(file.name, |out| file.write(out))?;
        }
        let mut figures = self.figures();
        for (stem, figure) in &figures {
            folder.write_figure(stem, figure)?;
            folder.write_pgfplots(stem, figure)?;
        }
        let marked = &self.options.latex;
        folder.write("table.tex", latex::document(&self.latex_tables(latex::MAX_SIZES), marked))?;
        if !self.performance.is_empty() {
            let tables = self.performance_tables(MAIN_MEASURES);
            folder.write("performance.tex", latex::document(&tables, marked))?;
        }
        // Times differ from run to run, and the page does not.
        figures.retain(|(stem, _)| *stem != "time");
        folder.write("report.html", html::page(self, &figures)?)
    }

    /// The report's CSV files.
    #[doc(hidden)]
    pub fn csv_files(&self) -> Vec<CsvFile<'_>> {
        let mut files = csv_files::files(self);
        files.extend(self.results.plan().map(|plan| PlanReport::new(&plan).csv_file()));
        files
    }

    /// Formats the study's claim and its tables for a terminal.
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", self.design.title);
        if !self.design.claim.is_empty() {
            text += &format!("{}\n", paragraph(&self.design.claim, ""));
        }
        for table in self.tables(TERMINAL_SIZES, MAIN_MEASURES) {
            text += &table.to_text();
        }
        if let Some(agreement) = AgreementSummary::new(self) {
            text += &format!("\n{}\n", paragraph(&agreement.text(), ""));
        }
        text
    }
}
