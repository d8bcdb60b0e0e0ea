//! What Python asks to have fitted or scored.

use std::sync::Arc;

use latentkit::{Catalogue, Counts, Estimator, Model, ReadOptions, Rotation, Settings, Source};
use pyo3::prelude::*;

use crate::arrays::Table;
use crate::job::{Failure, Outcome};

/// `latentkit._tables.Rows`
#[derive(FromPyObject)]
pub(crate) struct Rows<'py> {
    pub values: Table<'py>,
    weights: Option<Table<'py>>,
    targets: Option<Table<'py>>,
}

impl Rows<'_> {
    /// What makes a source of the same memory, once the interpreter's lock is released.
    pub(crate) fn lend<'a>(
        &'a self,
    ) -> PyResult<impl FnOnce() -> Outcome<Source<'a>> + Send + use<'a>> {
        let values = self.values.lend()?;
        let weights = self.weights.as_ref().map(Table::lend).transpose()?;
        let targets = self.targets.as_ref().map(Table::lend).transpose()?;
        Ok(move || {
            let mut source = Source::new(values()?);
            if let Some(weights) = weights {
                source = source.with_weights(weights()?);
            }
            if let Some(targets) = targets {
                source = source.with_targets(targets()?, &[]);
            }
            Ok(source)
        })
    }
}

/// `latentkit._parameters.Recipe`
#[derive(FromPyObject)]
pub(crate) struct Recipe {
    estimator: String,
    settings: String,
    pub rank: Option<usize>,
    pub seed: u64,
    standardize: bool,
    scale_totals: Option<f64>,
    log1p: bool,
    most_variable: Option<usize>,
    levels: Vec<Vec<String>>,
    as_is: bool,
    rotate: Option<String>,
    pub bootstrap: Option<usize>,
    pub refits: Option<usize>,
    pub covariance: bool,
}

pub(crate) fn settings(json: &str) -> Outcome<Settings> {
    serde_json::from_str(json).map_err(Failure::input)
}

impl Recipe {
    pub(crate) fn rotation(&self) -> Outcome<Option<Rotation>> {
        let parse = |name: &str| serde_json::from_value(name.into()).map_err(Failure::input);
        self.rotate.as_deref().map(parse).transpose()
    }

    /// The estimator, and `source` with the preparation that was asked for.
    pub(crate) fn apply<'a>(
        &self,
        source: Source<'a>,
    ) -> Outcome<(Arc<dyn Estimator>, Source<'a>)> {
        let mut counts = Counts::default();
        (counts.total, counts.log1p) = (self.scale_totals, self.log1p);
        counts.most_variable = self.most_variable;
        let mut options = ReadOptions::default();
        options.levels.clone_from(&self.levels);
        let source = source
            .reading(options)
            .counts(counts)
            .as_is(self.as_is)
            .standardize(self.standardize)
            .covariance(self.covariance);
        let named = (self.estimator.as_str(), &settings(&self.settings)?);
        Ok((Model::estimator_for(&Catalogue::default(), named, &source, self.rotation()?)?, source))
    }
}
