//! The estimators and data models that a study file can name.

use std::sync::Arc;

use latentkit_estimators::internal::unknown_name;
use latentkit_estimators::{Catalogue, Error, ErrorKind, Estimator, Result, Settings};

use crate::models::{self, DataModel};

/// The estimators and data models that study files can name. The default has the built-in ones.
#[derive(Clone)]
pub struct Registry {
    estimators: Catalogue,
    models: Vec<Arc<dyn DataModel>>,
}

impl Default for Registry {
    fn default() -> Self {
        let registry = Self { estimators: Catalogue::default(), models: Vec::new() }
            .with_model(models::low_rank::LowRank::default());
        models::supervised::register(models::sources::register(registry))
    }
}

impl Registry {
    /// Adds an estimator, in place of any other of its name.
    #[must_use]
    pub fn with_estimator(mut self, estimator: impl Estimator + 'static) -> Self {
        self.estimators = self.estimators.with(estimator);
        self
    }

    /// Adds a data model, in place of any other of its name.
    #[must_use]
    pub fn with_model(mut self, model: impl DataModel + 'static) -> Self {
        self.models.retain(|known| known.name() != model.name());
        self.models.push(Arc::new(model));
        self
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
