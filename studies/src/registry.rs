//! The estimators, data models and metrics that a study file can name.

use std::sync::Arc;

use latentkit_estimators::words::unknown_name;
use latentkit_estimators::{Catalogue, Error, ErrorKind, Estimator, Result, Settings};

use crate::design::LINKED_PREFIX;
use crate::metrics::{BUILT_IN, Metric};
use crate::models::{self, DataModel};

/// The estimators, data models and metrics that study files can name. The default has the built-in ones.
#[derive(Clone)]
pub struct Registry {
    estimators: Catalogue,
    models: Vec<Arc<dyn DataModel>>,
    metrics: Vec<Arc<dyn Metric>>,
    /// The names of the parts that another crate added.
    added: Vec<String>,
}

impl Default for Registry {
    fn default() -> Self {
        let models: Vec<Arc<dyn DataModel>> = vec![
            Arc::new(models::low_rank::LowRank::default()),
            Arc::new(models::sources::Sources::default()),
            Arc::new(models::supervised::Supervised::default()),
            Arc::new(models::sprites::Sprites::default()),
            Arc::new(models::saved::Saved::default()),
        ];
        let metrics = BUILT_IN.iter().map(|&metric| Arc::new(metric) as Arc<dyn Metric>).collect();
        Self { estimators: Catalogue::default(), models, metrics, added: Vec::new() }
    }
}

impl Registry {
    /// Adds an estimator, in place of any other of its name.
    #[must_use]
    pub fn with_estimator(mut self, estimator: impl Estimator + 'static) -> Self {
        self.added.push(estimator.name().to_owned());
        self.estimators = self.estimators.with(estimator);
        self
    }

    /// Adds a data model, in place of any other of its name.
    #[must_use]
    pub fn with_model(mut self, model: impl DataModel + 'static) -> Self {
        self.added.push(model.name().to_owned());
        self.models.retain(|known| known.name() != model.name());
        self.models.push(Arc::new(model));
        self
    }

    /// Adds a metric, in place of any other of its name.
    #[must_use]
    pub fn with_metric(mut self, metric: impl Metric + 'static) -> Self {
        self.added.push(metric.name().to_owned());
        self.metrics.retain(|known| known.name() != metric.name());
        self.metrics.push(Arc::new(metric));
        self
    }

    /// Every metric.
    pub fn metrics(&self) -> &[Arc<dyn Metric>] {
        &self.metrics
    }

    /// Identifies the version of the estimator, data model or metric `name`: its `revision`, after
    /// `LINKED_PREFIX` if a `with_…` method added it. Built-in code has no revision, since
    /// latentkit's version identifies it.
    pub(crate) fn fingerprint(&self, name: &str, revision: String) -> String {
        if self.has_added(name) { format!("{LINKED_PREFIX}{revision}") } else { revision }
    }

    /// Whether a `with_…` method added a part called `name`.
    pub(crate) fn has_added(&self, name: &str) -> bool {
        self.added.iter().any(|added| added == name)
    }

    /// The estimators.
    pub fn estimators(&self) -> &Catalogue {
        &self.estimators
    }

    /// Every data model, at its defaults.
    pub fn models(&self) -> impl Iterator<Item = &dyn DataModel> {
        self.models.iter().map(|model| model.as_ref() as &dyn DataModel)
    }

    /// The data model called `name`, with `parameters` in place of its defaults.
    pub fn model(&self, name: &str, parameters: &Settings) -> Result<Arc<dyn DataModel>> {
        let Some(model) = self.models.iter().find(|model| model.name() == name) else {
            let names: Vec<&str> = self.models().map(DataModel::name).collect();
            return Err(Error::new(ErrorKind::Setting, unknown_name("data model", name, &names)));
        };
        if parameters.names().next().is_none() {
            Ok(model.clone())
        } else {
            model.configured(parameters).map(Arc::from)
        }
    }
}
