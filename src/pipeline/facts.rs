//! What a model knows of itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{
    Absent, Accepts, Estimator, Fit, Result, Rotated, Settings, Table, TableRows,
};

use super::counts::Counts;
use crate::model_file::Model;
use crate::table::LabelType;

impl Model {
    /// The name of its estimator.
    pub fn estimator_name(&self) -> &str {
        &self.description.estimator
    }

    /// All that estimator's settings.
    pub fn settings(&self) -> &Settings {
        &self.description.settings
    }

    /// The seed of its fit.
    pub fn seed(&self) -> u64 {
        self.description.seed
    }

    /// Whether it divides each column by a standard deviation.
    pub fn is_standardized(&self) -> bool {
        self.description.preparation.scales.is_some()
    }

    /// What it does to counts first.
    pub fn counts(&self) -> Counts {
        self.description.preparation.counts.as_ref().map_or_else(Counts::default, |steps| Counts {
            total: steps.total,
            log1p: steps.log1p,
            most_variable: (steps.kept.len() < steps.read.len()).then_some(steps.kept.len()),
        })
    }

    /// What the unlisted cells were, if its data came as a list of cells.
    pub fn absent(&self) -> Option<Absent> {
        self.description.preparation.absent
    }

    /// The columns that new rows need: the variables, and any for offsets and totals.
    pub fn columns(&self) -> Vec<String> {
        self.description.preparation.columns()
    }

    /// Whether those names were the user's, so that new rows are matched by them.
    pub fn has_names(&self) -> bool {
        self.description.preparation.named
    }

    /// What the labels of the columns were before they were written as names.
    pub fn name_type(&self) -> LabelType {
        self.description.preparation.name_type
    }

    /// The scales by which it encodes ordered categories, each from its lowest level to its highest.
    pub fn levels(&self) -> Vec<Vec<String>> {
        self.description.preparation.scales_of_levels()
    }

    /// The d × k loadings, rotated if they were.
    pub fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.rotated().map(Rotated::loadings).or(self.fit.loadings())
    }

    /// The estimator's own result, in the prepared units and unrotated.
    pub fn unrotated(&self) -> &dyn Fit {
        &*self.fit
    }

    /// The figures of the fit's report by name, with those on its goodness if it was made in this process.
    pub fn statistics(&self) -> BTreeMap<String, f64> {
        let goodness = self.goodness.iter().map(|&(name, value)| (name.to_owned(), value));
        self.fit.report().statistics.clone().into_iter().chain(goodness).collect()
    }

    /// Whichever it has of the basis, the loadings and a rotation's matrices, under the names of their files.
    #[doc(hidden)]
    pub fn matrices(&self) -> Vec<Table> {
        let correlations = self.rotated().map(Rotated::correlations);
        let all = [
            ("basis", TableRows::Variables, self.fit.basis()),
            ("loadings", TableRows::Variables, self.loadings()),
            ("unrotated_loadings", TableRows::Variables, self.rotated().and(self.fit.loadings())),
            (
                "factor_correlations",
                TableRows::Numbered("component"),
                correlations.as_ref().map(Mat::as_ref),
            ),
        ];
        let table = |(name, rows, values): (&str, TableRows, Option<MatRef<'_, f64>>)| {
            Some(Table::from_matrix(name, rows, Table::components(self.rank()), values?.to_owned()))
        };
        all.into_iter().filter_map(table).collect()
    }

    /// The rotation, if there is one.
    pub fn rotated(&self) -> Option<&Rotated> {
        self.description.rotation.as_ref()
    }

    /// The number of components, k.
    pub fn rank(&self) -> usize {
        self.description.rank
    }

    /// The names of the d columns.
    pub fn variables(&self) -> &[String] {
        &self.description.preparation.variables
    }

    /// The names of a supervised model's targets.
    pub fn tasks(&self) -> &[String] {
        &self.description.preparation.tasks
    }

    /// The input that it takes under the settings of its fit.
    pub(crate) fn accepts(&self) -> Accepts {
        self.configured().map_or_else(|_| self.estimator.accepts(), |estimator| estimator.accepts())
    }

    pub(super) fn configured(&self) -> Result<Arc<dyn Estimator>> {
        match &self.description.settings {
            settings if *settings == self.estimator.settings() => Ok(self.estimator.clone()),
            settings => self.estimator.configured(settings).map(Arc::from),
        }
    }
}
