//! The report of a fit, and its files.

mod curves;
mod figures;
mod json;
pub(super) mod traversal;
mod words;

use std::path::Path;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Context, Notice, Result, Table, TableRows};

use crate::figure::Figure;
use crate::output::OutputFolder;

pub use words::FitReport;

/// Which of the optional files of a fit to write.
#[derive(Clone, Copy)]
pub(crate) struct Extras {
    pub fitted: bool,
    pub figures: bool,
}

impl FitReport<'_> {
    /// Writes the model, its tables, its figures and `report.json` to the new or empty `folder`.
    pub fn write(&self, folder: impl AsRef<Path>, context: &Context) -> Result<()> {
        let folder = OutputFolder::claim(folder.as_ref())?;
        let scores = self.write_model(&folder, context)?;
        self.write_rest(&folder, scores.as_ref(), Extras { fitted: false, figures: true }, context)
    }

    /// The loadings, the scores and any learned latent distribution, each with a name fit for a file.
    pub fn figures(&self, context: &Context) -> Result<Vec<(&'static str, Figure)>> {
        figures::all(self, self.scores(context)?.as_ref())
    }

    fn scores(&self, context: &Context) -> Result<Option<Mat<f64>>> {
        (!self.data.preparation.covariance)
            .then(|| self.model.scores(self.data, context))
            .transpose()
    }

    fn write_table(&self, folder: &OutputFolder, table: &Table) -> Result<()> {
        folder.write_with(&format!("{}.csv", table.name), |out| self.data.write_csv(table, out))
    }

    /// Writes the model, the basis, the loadings and the scores, and returns the scores.
    pub(crate) fn write_model(
        &self,
        folder: &OutputFolder,
        context: &Context,
    ) -> Result<Option<Mat<f64>>> {
        folder.write("model.json", self.model.to_json()?)?;
        let (scores, components) = (self.scores(context)?, Table::components(self.model.rank()));
        let of_rows = (scores.clone()).map(|scores| {
            Table::from_matrix("scores", TableRows::Observations, components, scores)
        });
        for table in self.model.matrices().into_iter().chain(of_rows) {
            self.write_table(folder, &table)?;
        }
        Ok(scores)
    }

    /// Writes all that [`Self::write_model`] does not.
    pub(crate) fn write_rest(
        &self,
        folder: &OutputFolder,
        scores: Option<&Mat<f64>>,
        extras: Extras,
        context: &Context,
    ) -> Result<()> {
        self.write_bootstrap(folder)?;
        folder.write("report.json", self.json())?;
        for table in self.model.tables(self.data, context)? {
            self.write_table(folder, &table)?;
        }
        if extras.fitted {
            self.write_fitted(folder, context)?;
        }
        let figures = extras.figures.then(|| figures::all(self, scores)).transpose()?;
        figures
            .iter()
            .flatten()
            .find_map(|(_, figure)| figure.font_warning())
            .iter()
            .for_each(|text| context.notify(Notice::Warning(text)));
        figures.iter().flatten().try_for_each(|(name, figure)| folder.write_figure(name, figure))
    }

    fn write_fitted(&self, folder: &OutputFolder, context: &Context) -> Result<()> {
        let (data, fitted) = (self.data, self.model.fitted(self.data, context)?);
        let observed = data.values.matrix();
        let mut table = Table::from_matrix(
            "fitted",
            TableRows::Observations,
            data.variables().to_vec(),
            fitted,
        );
        self.write_table(folder, &table)?;
        let cells = (0..observed.ncols()).flat_map(|j| (0..observed.nrows()).map(move |i| (i, j)));
        for (i, j) in cells.filter(|&cell| !observed[cell].is_nan()) {
            table.values[(data.values.file_row(i), j)] =
                data.preparation.restore_observed(j, observed[(i, j)]);
        }
        "filled".clone_into(&mut table.name);
        self.write_table(folder, &table)
    }

    fn write_bootstrap(&self, folder: &OutputFolder) -> Result<()> {
        let Some(uncertainty) = self.uncertainty else { return Ok(()) };
        self.write_table(
            folder,
            &Table::new(
                "stability",
                TableRows::Numbered("component"),
                &[("stability", uncertainty.stability())],
            ),
        )?;
        let Some((loadings, (low, high))) =
            self.model.loadings().zip(uncertainty.loading_intervals())
        else {
            return Ok(());
        };
        let (d, k) = loadings.shape();
        let values =
            Mat::from_fn(d * k, 3, |at, part| [loadings, low, high][part][(at % d, at / d)]);
        let labels =
            |at: usize| vec![self.data.variables()[at % d].clone(), (at / d + 1).to_string()];
        let header = ["variable", "component", "loading", "low", "high"];
        folder.write_csv("loading_intervals", &header, labels, values.as_ref())
    }
}
