//! The estimators and data models that a study file can name.

use std::sync::{Arc, LazyLock};

use latentkit_estimators::words::unknown_name;
use latentkit_estimators::{Catalogue, Error, ErrorKind, Estimator, Result, Settings};

use crate::models::{self, DataModel};
use crate::seeds::StableHash;

/// The estimators and data models that study files can name. The default has the built-in ones.
#[derive(Clone)]
pub struct Registry {
    estimators: Catalogue,
    models: Vec<Arc<dyn DataModel>>,
    /// The names of what another crate added.
    added: Vec<String>,
}

impl Default for Registry {
    fn default() -> Self {
        let models: Vec<Arc<dyn DataModel>> = vec![
            Arc::new(models::low_rank::LowRank::default()),
            Arc::new(models::sources::Sources::default()),
            Arc::new(models::supervised::Supervised::default()),
        ];
        Self { estimators: Catalogue::default(), models, added: Vec::new() }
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

    /// What tells one build of the estimator or model `name` from another: for what another crate
    /// added, a hash of the running program. The built-in ones go by latentkit's version.
    pub(crate) fn fingerprint(&self, name: &str) -> String {
        static PROGRAM: LazyLock<String> = LazyLock::new(|| {
            StableHash::new().file(&std::env::current_exe().unwrap_or_default()).hexadecimal()
        });
        if self.added.iter().any(|added| added == name) { PROGRAM.clone() } else { String::new() }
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
