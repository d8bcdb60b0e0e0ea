//! Writes the result files of a fit.

use std::path::Path;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Context, Notice, Result, Table, TableRows, Uncertainty};

use super::figures;
use super::report::FitReport;
use crate::output::OutputFolder;

/// Which of the optional files of a fit to write.
#[derive(Clone, Copy)]
pub(crate) struct OptionalFiles {
    /// `fitted.csv` and `filled.csv`.
    pub fitted: bool,
    pub figures: bool,
}

impl FitReport<'_> {
    /// Writes the model, its tables, its figures and `report.json` to the new or empty `folder`.
    pub fn write(&self, folder: impl AsRef<Path>, context: &Context) -> Result<()> {
        let folder = OutputFolder::claim(folder.as_ref())?;
        let scores = self.write_model(&folder, context)?;
        self.write_analyses(
            &folder,
            scores.as_ref(),
            OptionalFiles { fitted: false, figures: true },
            context,
        )
    }

    /// Writes the files that need no further analysis: the model, the basis, the loadings and the
    /// scores. Returns the scores.
    pub(crate) fn write_model(
        &self,
        folder: &OutputFolder,
        context: &Context,
    ) -> Result<Option<Mat<f64>>> {
        folder.write("model.json", self.model.to_json()?)?;
        let scores = self.scores(context)?;
        for table in self.model.matrices() {
            self.write_table(folder, &table)?;
        }
        let Some(scores) = scores else { return Ok(None) };
        let table = Table::from_matrix(
            "scores",
            TableRows::Observations,
            Table::components(self.model.rank()),
            scores,
        );
        self.write_table(folder, &table)?;
        Ok(Some(table.values))
    }

    /// Writes the files that [`Self::write_model`] does not: the bootstrap's, `report.json`, the
    /// estimator's tables and the `optional` ones.
    pub(crate) fn write_analyses(
        &self,
        folder: &OutputFolder,
        scores: Option<&Mat<f64>>,
        optional: OptionalFiles,
        context: &Context,
    ) -> Result<()> {
        if let Some(uncertainty) = self.uncertainty {
            self.write_bootstrap(folder, uncertainty)?;
        }
        self.model.compute_error_bars(self.data, context)?;
        folder.write("report.json", self.json())?;
        for table in self.model.tables(self.data, context)? {
            self.write_table(folder, &table)?;
        }
        if optional.fitted {
            self.write_fitted(folder, context)?;
        }
        if optional.figures {
            let figures = figures::all(self, scores)?;
            if let Some(warning) = figures.iter().find_map(|(_, figure)| figure.font_warning()) {
                context.notify(Notice::Warning(&warning));
            }
            for (name, figure) in &figures {
                folder.write_figure(name, figure)?;
            }
        }
        Ok(())
    }

    fn write_table(&self, folder: &OutputFolder, table: &Table) -> Result<()> {
        folder.write_with(&format!("{}.csv", table.name), |out| self.data.write_csv(table, out))
    }

    /// Writes the fitted values to `fitted.csv`, and the data with its missing cells imputed by them to `filled.csv`.
    fn write_fitted(&self, folder: &OutputFolder, context: &Context) -> Result<()> {
        let data = self.data;
        let fitted = self.model.fitted(data, context)?;
        let mut table = Table::from_matrix(
            "fitted",
            TableRows::Observations,
            data.variables().to_vec(),
            fitted,
        );
        self.write_table(folder, &table)?;

        let observed = data.values.matrix();
        for j in 0..observed.ncols() {
            for i in (0..observed.nrows()).filter(|&i| !observed[(i, j)].is_nan()) {
                table.values[(data.values.file_row(i), j)] =
                    data.preparation.restore_observed(j, observed[(i, j)]);
            }
        }
        table.name = "filled".to_owned();
        self.write_table(folder, &table)
    }

    /// Writes `stability.csv`, and `loading_intervals.csv` with a row for each loading, component by component.
    fn write_bootstrap(&self, folder: &OutputFolder, uncertainty: &Uncertainty) -> Result<()> {
        let stability = [("stability", uncertainty.stability())];
        self.write_table(
            folder,
            &Table::new("stability", TableRows::Numbered("component"), &stability),
        )?;
        let (Some(loadings), Some((low, high))) =
            (self.model.loadings(), uncertainty.loading_intervals())
        else {
            return Ok(());
        };
        let (d, k) = loadings.shape();
        let values =
            Mat::from_fn(d * k, 3, |row, column| [loadings, low, high][column][(row % d, row / d)]);
        let labels =
            |row: usize| vec![self.data.variables()[row % d].clone(), (row / d + 1).to_string()];
        let header = ["variable", "component", "loading", "low", "high"];
        folder.write_csv("loading_intervals", &header, labels, values.as_ref())
    }
}
