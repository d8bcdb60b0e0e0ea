//! The study file, as written.

use std::collections::BTreeMap;

use latentkit_estimators::Settings;
use latentkit_estimators::words::reword_serde_error;
use serde::{Deserialize, Deserializer};

use super::locate::StudyText;
use crate::conclusion::Conclusion;
use crate::design::{Alignment, RankRule};
use crate::error::Result;
use crate::figure_options::{FigureOptions, TableOptions};
use crate::growth::Growth;
use crate::metrics::Goal;

/// The version of the study-file format that this release reads.
const VERSION: i64 = 1;

/// A sample size, which may be written `1000000`, `1_000_000` or `1e6`.
#[derive(Clone, Copy)]
pub(super) struct SampleSize(pub usize);

impl<'de> Deserialize<'de> for SampleSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            size if size.fract() == 0.0 && (2.0..=1e15).contains(&size) => Ok(Self(size as usize)),
            size => Err(serde::de::Error::custom(format!(
                "a sample size must be a whole number from 2 to 1e15, not {size}"
            ))),
        }
    }
}

/// The top level of a study file. `docs/reference/study-files.md` describes each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StudyFile {
    #[serde(rename = "version")]
    _version: u32,
    pub name: String,
    pub title: Option<String>,
    #[serde(default)]
    pub claim: String,
    #[serde(default)]
    pub seed: u64,
    pub sizes: Option<Vec<SampleSize>>,
    pub replicates: Option<usize>,
    pub metrics: Option<Vec<String>>,
    #[serde(default)]
    pub metric: Vec<MetricEntry>,
    #[serde(default)]
    pub estimands: Option<Vec<String>>,
    #[serde(default)]
    pub align: Alignment,
    #[serde(default)]
    pub files: Vec<String>,
    pub theory: Option<bool>,
    pub target_mcse: Option<f64>,
    pub max_replicates: Option<usize>,
    #[serde(default)]
    pub figure: FigureOptions,
    #[serde(default)]
    pub table: TableOptions,
    #[serde(default)]
    pub quick: Quick,
    pub reference: Option<EstimatorEntry>,
    #[serde(default)]
    pub common: ScenarioEntry,
    pub estimator: Vec<EstimatorEntry>,
    pub scenario: Vec<ScenarioEntry>,
}

/// The `[quick]` table: what the small version of the study changes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Quick {
    pub sizes: Option<Vec<SampleSize>>,
    pub replicates: Option<usize>,
    pub only: BTreeMap<String, Vec<serde_json::Value>>,
    pub settings: BTreeMap<String, Settings>,
}

/// An `[[estimator]]`, or the `[reference]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EstimatorEntry {
    pub name: String,
    pub id: Option<String>,
    #[serde(default)]
    pub settings: Settings,
    pub max_n: Option<SampleSize>,
    pub command: Option<Vec<String>>,
    pub timeout: Option<f64>,
    #[serde(default)]
    pub accepts: Vec<AcceptedInput>,
    pub sweep: Option<serde_json::Value>,
    pub rank: Option<usize>,
    pub select_rank: Option<RankRule>,
    pub bootstrap: Option<usize>,
}

/// A metric that a program computes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MetricEntry {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Option<f64>,
    pub label: Option<String>,
    pub goal: Option<Goal>,
    #[serde(default)]
    pub held_out: bool,
    #[serde(default)]
    pub data: bool,
}

/// An input that an outside estimator takes, beyond complete and unweighted rows.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum AcceptedInput {
    Missing,
    Weights,
    Targets,
}

/// A `[[scenario]]`, or the `[common]` table that they all fall back on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ScenarioEntry {
    pub name: Option<String>,
    pub model: Option<String>,
    pub sizes: Option<Vec<SampleSize>>,
    pub replicates: Option<usize>,
    pub fit_rank: Option<usize>,
    pub estimators: Option<Vec<String>>,
    pub sweep: Option<serde_json::Value>,
    pub settings: BTreeMap<String, Settings>,
    pub expected: BTreeMap<String, Conclusion>,
    pub command: Option<Vec<String>>,
    pub timeout: Option<f64>,
    pub per_n: Option<BTreeMap<String, Growth>>,
    /// Every other key is a parameter of the data model.
    #[serde(flatten)]
    pub parameters: serde_json::Map<String, serde_json::Value>,
}

/// The keys of a scenario that are not parameters of its data model.
pub(super) const SCENARIO_KEYS: [&str; 12] = [
    "name",
    "model",
    "sizes",
    "replicates",
    "fit_rank",
    "estimators",
    "sweep",
    "settings",
    "expected",
    "command",
    "timeout",
    "per_n",
];

impl EstimatorEntry {
    /// The name in the results, which is the estimator's own unless the entry gives another.
    pub(super) fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }
}

impl StudyFile {
    /// Parses the TOML of `source`, after checking that its `version` is the one that this release
    /// reads.
    pub(super) fn parse(source: &StudyText) -> Result<Self> {
        let located = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            source.error_at_offset(offset, &reword_serde_error(error.message()))
        };
        // The version comes first, since a newer file may have keys that this release does not know.
        let table: toml::Table = source.text.parse().map_err(located)?;
        let fault = match table.get("version") {
            Some(toml::Value::Integer(VERSION)) => {
                return toml::from_str(&source.text).map_err(located);
            }
            Some(toml::Value::Integer(_)) => format!(
                "this release reads version {VERSION} of the study format only; a later version \
                 needs a later latentkit"
            ),
            Some(_) => "the version must be a whole number, without quotes".to_owned(),
            None => format!("the file must begin with `version = {VERSION}`"),
        };
        Err(source.error(&["version"], &fault))
    }
}
