//! A request to choose a rank or a ridge, and its steps.

use std::sync::Arc;

use latentkit_estimators::{Catalogue, Context, Error, ErrorKind, Estimator, Result, Settings};

use super::prepared::Prepared;
use super::rank_search::{RankChoice, RankSearch};
use super::source::Source;
use super::validation::{build_estimator, conflict, suggest_estimators};

/// Everything that defines a choice of rank, except the seed and the threads, which are the [`Context`]'s.
#[derive(Clone)]
#[non_exhaustive]
pub struct RankRequest<'a> {
    /// The name of the estimator.
    pub estimator: String,
    /// The settings that differ from the estimator's defaults.
    pub settings: Settings,
    /// The tables, and how they are prepared.
    pub source: Source<'a>,
    /// The candidates to compare.
    pub search: RankSearch,
}

/// A request that is valid and whose data has been read and checked.
pub struct PreparedRankSearch<'a> {
    estimators: &'a Catalogue,
    estimator: Arc<dyn Estimator>,
    data: Prepared<'a>,
    search: RankSearch,
}

/// A choice of rank with its data. Its [report](Self::report) is computed when it is asked for.
pub struct RankOutput<'a> {
    pub(crate) estimator: Arc<dyn Estimator>,
    pub(crate) data: Prepared<'a>,
    /// The recommended rank and ridge, and the evidence for them.
    pub choice: RankChoice,
}

impl<'a> RankRequest<'a> {
    /// Asks for the rank at which the `estimator` of this name should fit `source`.
    pub fn new(estimator: &str, source: Source<'a>) -> Self {
        Self {
            estimator: estimator.to_owned(),
            settings: Settings::default(),
            source,
            search: RankSearch::default(),
        }
    }

    /// Prepares the data and compares the candidates.
    pub fn run(self, estimators: &'a Catalogue, context: &Context) -> Result<RankOutput<'a>> {
        self.prepare(estimators, context)?.search(context)
    }

    /// Checks the request without reading any table, and returns the estimator that it describes.
    pub fn validate(&self, estimators: &Catalogue) -> Result<Arc<dyn Estimator>> {
        let name = &self.estimator;
        let estimator = build_estimator(estimators, name, &self.settings, &self.source, false)?;
        if estimator.accepts().targets {
            let problem = format!(
                "`{name}` predicts labels and not cells, so its rank cannot be chosen by cross-validation on cells; the rank defaults to the number of columns"
            );
            return Err(Error::new(ErrorKind::Unsupported, problem));
        }
        if self.search.ridges.is_some() && estimator.roles().ridge.is_none() {
            return Err(conflict(&format!("`{name}` has no ridge to choose"), &["choose_ridge"]));
        }
        self.search.validate()?;
        self.source.validate(&*estimator)?;
        Ok(estimator)
    }

    /// [Validates](Self::validate) the request, and then reads and prepares its tables.
    pub fn prepare(
        self,
        estimators: &'a Catalogue,
        context: &Context,
    ) -> Result<PreparedRankSearch<'a>> {
        let estimator = self.validate(estimators)?;
        let data = self.source.prepare_for_fit(&*estimator, context)?;
        Ok(PreparedRankSearch { estimators, estimator, data, search: self.search })
    }
}

impl<'a> PreparedRankSearch<'a> {
    /// Compares the candidates by parallel analysis and by cross-validation.
    pub fn search(self, context: &Context) -> Result<RankOutput<'a>> {
        let Self { estimators, estimator, data, search } = self;
        let choice = search
            .run(&*estimator, &data, context)
            .map_err(|error| suggest_estimators(error, estimators))?;
        Ok(RankOutput { estimator, data, choice })
    }
}
