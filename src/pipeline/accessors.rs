//! The parts of a model that can be read without any data.

use std::collections::BTreeMap;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Absent, Fit, Rotated, Settings, Table, TableRows};

use super::counts::Counts;
use crate::model_file::Model;
use crate::table::LabelType;

impl Model {
    /// The name of the estimator.
    pub fn estimator_name(&self) -> &str {
        &self.description.estimator
    }

    /// Every setting of the estimator, as it was at the fit.
    pub fn settings(&self) -> &Settings {
        &self.description.settings
    }

    /// The seed of the fit.
    pub fn seed(&self) -> u64 {
        self.description.seed
    }

    /// The number of components, k.
    pub fn rank(&self) -> usize {
        self.description.rank
    }

    /// The names of the d fitted columns.
    pub fn variables(&self) -> &[String] {
        &self.description.preparation.variables
    }

    /// The columns that new rows need: the variables, and any that give offsets or count towards totals.
    pub fn columns(&self) -> Vec<String> {
        self.description.preparation.columns()
    }

    /// Whether the names of the columns were the user's, so that new rows are matched by them.
    pub fn has_names(&self) -> bool {
        self.description.preparation.named
    }

    /// The type that the labels of the columns had before they were converted to text.
    pub fn name_type(&self) -> LabelType {
        self.description.preparation.name_type
    }

    /// The names of a supervised model's outputs: one for each numeric or binary target, and one
    /// for each class of any other.
    pub fn tasks(&self) -> &[String] {
        &self.description.preparation.tasks
    }

    /// Whether each column is divided by its standard deviation at the fit.
    pub fn is_standardized(&self) -> bool {
        self.description.preparation.scales.is_some()
    }

    /// Whether values that look like a mistake are accepted, at the fit and in new rows.
    pub fn is_as_is(&self) -> bool {
        self.description.preparation.as_is
    }

    /// What is done to counts before they are fitted or scored.
    pub fn counts(&self) -> Counts {
        let Some(steps) = &self.description.preparation.counts else { return Counts::default() };
        let most_variable = (steps.kept.len() < steps.read.len()).then_some(steps.kept.len());
        Counts { total: steps.total, log1p: steps.log1p, most_variable }
    }

    /// Whether the unlisted cells of a sparse table are zero or missing, if that was given or
    /// inferred at the fit.
    pub fn absent(&self) -> Option<Absent> {
        self.description.preparation.absent
    }

    /// The ordinal scales that encode categories, each from its lowest level to its highest.
    pub fn levels(&self) -> Vec<Vec<String>> {
        self.description.preparation.level_lists()
    }

    /// The rotation, if there is one.
    pub fn rotated(&self) -> Option<&Rotated> {
        self.description.rotation.as_ref()
    }

    /// The d × k loadings, after any rotation.
    pub fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.rotated().map(Rotated::loadings).or(self.fit.loadings())
    }

    /// The estimator's own result, in the prepared units and before any rotation.
    pub fn unrotated(&self) -> &dyn Fit {
        &*self.fit
    }

    /// The statistics of the fit by name.
    ///
    /// Those on goodness of fit need the data. They are here after [`Model::fit`] or
    /// [`FitOutput::report`](crate::FitOutput::report), and not in a loaded model.
    pub fn statistics(&self) -> BTreeMap<String, f64> {
        let mut statistics = self.fit.report().statistics.clone();
        if let Some(computed) = self.fit_statistics.get() {
            statistics.extend(computed.iter().map(|&(name, value)| (name.to_owned(), value)));
        }
        statistics
    }

    /// Returns the tables `basis` and `loadings`, and after a rotation `unrotated_loadings` and
    /// `factor_correlations`. Any that the model lacks is left out.
    pub fn matrices(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        let mut add = |name: &str, rows: TableRows, values: Option<MatRef<'_, f64>>| {
            if let Some(values) = values {
                let headings = Table::components(self.rank());
                tables.push(Table::from_matrix(name, rows, headings, values.to_owned()));
            }
        };
        add("basis", TableRows::Variables, self.fit.basis());
        add("loadings", TableRows::Variables, self.loadings());
        if let Some(rotated) = self.rotated() {
            let correlations = rotated.correlations();
            add("unrotated_loadings", TableRows::Variables, self.fit.loadings());
            add(
                "factor_correlations",
                TableRows::Numbered("component"),
                Some(correlations.as_ref()),
            );
        }
        tables
    }
}
