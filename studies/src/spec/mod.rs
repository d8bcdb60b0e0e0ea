//! The study file, as written.

mod arms;
mod locate;
mod resolve;
mod select;
mod sweep;

use std::collections::BTreeMap;

use latentkit_estimators::Settings;
use latentkit_estimators::internal::plain_words;
use serde::{Deserialize, Deserializer};

use crate::Conclusion;
use crate::design::Layout;
use crate::error::{Result, StudyError};
use crate::metrics::Metric;
pub(crate) use locate::Source;
pub(crate) use resolve::{Fitter, Parts, Resolved, resolve};

/// The version of the study-file format that this release reads.
const VERSION: u32 = 1;

/// A sample size, which may be written `1000000`, `1_000_000` or `1e6`.
#[derive(Clone, Copy)]
struct Size(usize);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            size if size.fract() == 0.0 && (2.0..=1e15).contains(&size) => Ok(Self(size as usize)),
            size => Err(serde::de::Error::custom(format!(
                "a sample size is a whole number from 2, not {size}"
            ))),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StudyFile {
    #[serde(rename = "version")]
    _version: u32,
    name: String,
    title: Option<String>,
    #[serde(default)]
    claim: String,
    #[serde(default)]
    seed: u64,
    sizes: Option<Vec<Size>>,
    replicates: Option<usize>,
    metrics: Option<Vec<Metric>>,
    #[serde(default)]
    figure: Layout,
    #[serde(default)]
    quick: Quick,
    reference: Option<EstimatorEntry>,
    #[serde(default)]
    common: ScenarioEntry,
    estimator: Vec<EstimatorEntry>,
    scenario: Vec<ScenarioEntry>,
}

/// What `--quick` changes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Quick {
    sizes: Option<Vec<Size>>,
    replicates: Option<usize>,
    only: BTreeMap<String, Vec<serde_json::Value>>,
    settings: BTreeMap<String, Settings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EstimatorEntry {
    name: String,
    id: Option<String>,
    #[serde(default)]
    settings: Settings,
    max_n: Option<Size>,
    command: Option<Vec<String>>,
    timeout: Option<f64>,
    #[serde(default)]
    accepts: Vec<Extra>,
}

/// What an outside command takes beyond complete rows.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Extra {
    Missing,
    Weights,
    Targets,
}

/// A `[[scenario]]`, or the `[common]` table that they all fall back on.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ScenarioEntry {
    name: Option<String>,
    model: Option<String>,
    sizes: Option<Vec<Size>>,
    replicates: Option<usize>,
    fit_rank: Option<usize>,
    estimators: Option<Vec<String>>,
    sweep: Option<serde_json::Value>,
    settings: BTreeMap<String, Settings>,
    expected: BTreeMap<String, Conclusion>,
    #[serde(flatten)]
    parameters: serde_json::Map<String, serde_json::Value>,
}

/// The keys of a scenario that are not parameters of its data model.
const SCENARIO_KEYS: [&str; 9] = [
    "name",
    "model",
    "sizes",
    "replicates",
    "fit_rank",
    "estimators",
    "sweep",
    "settings",
    "expected",
];

impl EstimatorEntry {
    fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }
}

impl StudyFile {
    fn parse(source: &Source) -> Result<Self> {
        let refuse =
            |error: toml::de::Error| source.error_in(error.span(), &plain_words(error.message()));
        // The version comes first, since a newer file may have keys that this release does not know.
        let table: toml::Table = source.text.parse().map_err(refuse)?;
        match table.get("version").map(toml::Value::as_integer) {
            Some(None) => Err(source.error(&["version"], "the version is a whole number, without quotes")),
            Some(Some(version)) if version == i64::from(VERSION) => toml::from_str(&source.text).map_err(refuse),
            Some(_) => Err(source.error(&["version"], &format!("this release reads version {VERSION} of the study format only; a later version needs a later latentkit"))),
            None => Err(StudyError::input(format!("{}, line 1: the file must begin with `version = {VERSION}`", source.origin))),
        }
    }
}
