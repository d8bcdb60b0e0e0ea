//! An estimator's parameters, as the library's requests.

use latentkit::{Absent, Counts, FitRequest, RankRequest, ReadOptions, Settings, Source};
use pyo3::prelude::*;
use serde_json::Value;

use crate::failure::{Failure, Outcome};

/// The value of a setting, unless it is `None`. The variants are tried in this order.
#[derive(FromPyObject)]
pub(crate) enum SettingValue {
    Flag(bool),
    Integer(i64),
    Number(f64),
    Text(String),
    List(Vec<Option<SettingValue>>),
}

/// The name and the value of each setting that differs from its default.
pub(crate) type ChangedSettings = Vec<(String, Option<SettingValue>)>;

/// Converts Python's values to the library's settings.
pub(crate) fn settings(changed: &ChangedSettings) -> Settings {
    fn convert(value: &Option<SettingValue>) -> Value {
        match value {
            None => Value::Null,
            Some(SettingValue::Flag(flag)) => (*flag).into(),
            Some(SettingValue::Integer(integer)) => (*integer).into(),
            Some(SettingValue::Number(number)) => (*number).into(),
            Some(SettingValue::Text(text)) => text.as_str().into(),
            Some(SettingValue::List(items)) => items.iter().map(convert).collect(),
        }
    }
    let mut settings = Settings::default();
    for (name, value) in changed {
        settings = settings.with_value(name, convert(value));
    }
    settings
}

/// `latentkit._parameters.Request`
#[derive(FromPyObject)]
pub(crate) struct Request {
    pub estimator: String,
    settings: ChangedSettings,
    pub rank: Option<usize>,
    pub seed: u64,
    standardize: bool,
    scale_totals: Option<f64>,
    log1p: bool,
    most_variable: Option<usize>,
    levels: Vec<Vec<String>>,
    absent_is_missing: bool,
    rotate: Option<String>,
    bootstrap: Option<usize>,
    refits: Option<usize>,
    covariance: bool,
}

impl Request {
    /// The request to fit `source`. An estimator must work without arguments, so an unset rank is guessed.
    pub(crate) fn fit<'a>(&self, source: Source<'a>) -> Outcome<FitRequest<'a>> {
        let mut request = FitRequest::new(&self.estimator, self.configure(source));
        request.settings = settings(&self.settings);
        request.rank = self.rank;
        request.guess_rank = true;
        if let Some(name) = self.rotate.as_deref() {
            request.rotation = Some(serde_json::from_value(name.into()).map_err(Failure::input)?);
        }
        request.bootstrap = self.bootstrap;
        request.refits = self.refits;
        Ok(request)
    }

    /// The request to choose the rank for `source`, with the default search.
    pub(crate) fn choose_rank<'a>(&self, source: Source<'a>) -> RankRequest<'a> {
        let mut request = RankRequest::new(&self.estimator, self.configure(source));
        request.settings = settings(&self.settings);
        request
    }

    /// Adds the requested preprocessing to `source`: the transforms of counts, the ordinal levels,
    /// the meaning of unstored sparse cells, standardisation, and whether the input is a covariance
    /// matrix.
    fn configure<'a>(&self, source: Source<'a>) -> Source<'a> {
        let mut counts = Counts::default();
        counts.total = self.scale_totals;
        counts.log1p = self.log1p;
        counts.most_variable = self.most_variable;
        let mut options = ReadOptions::default();
        options.levels.clone_from(&self.levels);
        options.absent = self.absent_is_missing.then_some(Absent::Missing);
        source
            .reading(options)
            .counts(counts)
            .standardize(self.standardize)
            .covariance(self.covariance)
    }
}
