//! The estimators by name.

use std::sync::Arc;

use crate::core::{Error, ErrorKind, Estimator, Result, Settings};
use crate::ica::FastIca;
use crate::low_rank::{Laplace, Logistic, Mixture, Poisson, Wlra};
use crate::marginal::Marginal;
use crate::second_moment::{HeteroPca, Pca, VarianceIgnoring};
use crate::supervised::{Erm, ErmIca, ErmPca, ErmSparse, ErmSupport, IcErm};
use crate::words::unknown_name;

/// The estimators that study files, the command line and saved models can name.
///
/// ```
/// # use latentkit_estimators::{Catalogue, Settings};
/// let pca = Catalogue::default().build("pca", &Settings::default().with("whiten", "true"))?;
/// assert_eq!(pca.settings().get("whiten").as_deref(), Some("true"));
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
#[derive(Clone)]
pub struct Catalogue {
    estimators: Vec<Arc<dyn Estimator>>,
}

impl Default for Catalogue {
    /// The built-in estimators.
    fn default() -> Self {
        Self { estimators: Vec::new() }
            .with(Pca::default())
            .with(VarianceIgnoring::default())
            .with(HeteroPca::default())
            .with(Wlra::default())
            .with(Mixture::default())
            .with(Laplace::default())
            .with(Logistic::default())
            .with(Poisson::default())
            .with(Marginal::default())
            .with(FastIca::default())
            .with(Erm::default())
            .with(ErmPca::default())
            .with(ErmIca::default())
            .with(ErmSparse::default())
            .with(ErmSupport::default())
            .with(IcErm::default())
    }
}

impl Catalogue {
    /// Adds `estimator`, whose settings become its defaults. It replaces any other of its name.
    #[must_use]
    pub fn with(mut self, estimator: impl Estimator + 'static) -> Self {
        self.estimators.retain(|known| known.name() != estimator.name());
        self.estimators.push(Arc::new(estimator));
        self
    }

    /// Every estimator, at its defaults.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Estimator> {
        self.estimators.iter().map(|estimator| estimator.as_ref() as &dyn Estimator)
    }

    /// The estimator called `name`, at its defaults.
    pub fn get(&self, name: &str) -> Result<Arc<dyn Estimator>> {
        if let Some(estimator) = self.estimators.iter().find(|estimator| estimator.name() == name) {
            return Ok(estimator.clone());
        }
        let names: Vec<&str> = self.iter().map(Estimator::name).collect();
        Err(Error::new(ErrorKind::Setting, unknown_name("estimator", name, &names)))
    }

    /// The estimator called `name`, with `settings` in place of its defaults.
    pub fn build(&self, name: &str, settings: &Settings) -> Result<Arc<dyn Estimator>> {
        let mut estimator = self.get(name)?;
        if settings.names().next().is_some() {
            estimator = estimator.configured(settings)?.into();
        }
        estimator.try_roles()?;
        Ok(estimator)
    }
}
