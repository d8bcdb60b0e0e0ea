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
use crate::metrics::Goal;

/// The version of the study-file format that this release reads.
const VERSION: u32 = 1;

/// A sample size, which may be written `1000000`, `1_000_000` or `1e6`.
#[derive(Clone, Copy)]
pub(super) struct Size(pub usize);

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
pub(super) struct StudyFile {
    #[serde(rename = "version")]
    _version: u32,
    pub name: String,
    pub title: Option<String>,
    #[serde(default)]
    pub claim: String,
    #[serde(default)]
    pub seed: u64,
    pub sizes: Option<Vec<Size>>,
    pub replicates: Option<usize>,
    pub metrics: Option<Vec<String>>,
    #[serde(default)]
    pub metric: Vec<MetricEntry>,
    #[serde(default)]
    pub estimands: Option<Vec<String>>,
    #[serde(default)]
    pub align: Alignment,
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

/// What `--quick` changes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Quick {
    pub sizes: Option<Vec<Size>>,
    pub replicates: Option<usize>,
    pub only: BTreeMap<String, Vec<serde_json::Value>>,
    pub settings: BTreeMap<String, Settings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EstimatorEntry {
    pub name: String,
    pub id: Option<String>,
    #[serde(default)]
    pub settings: Settings,
    pub max_n: Option<Size>,
    pub command: Option<Vec<String>>,
    pub timeout: Option<f64>,
    #[serde(default)]
    pub accepts: Vec<Extra>,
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

/// What an outside command takes beyond complete rows.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Extra {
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
    pub sizes: Option<Vec<Size>>,
    pub replicates: Option<usize>,
    pub fit_rank: Option<usize>,
    pub estimators: Option<Vec<String>>,
    pub sweep: Option<serde_json::Value>,
    pub settings: BTreeMap<String, Settings>,
    pub expected: BTreeMap<String, Conclusion>,
    pub command: Option<Vec<String>>,
    pub timeout: Option<f64>,
    pub per_n: Option<BTreeMap<String, f64>>,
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
    pub(super) fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }
}

impl StudyFile {
    pub(super) fn parse(source: &StudyText) -> Result<Self> {
        let refuse = |error: toml::de::Error| {
            source.error_in(error.span(), &reword_serde_error(error.message()))
        };
        // The version comes first, since a newer file may have keys that this release does not know.
        let table: toml::Table = source.text.parse().map_err(refuse)?;
        match table.get("version").map(toml::Value::as_integer) {
            Some(None) => Err(source.error(&["version"], "the version is a whole number, without quotes")),
            Some(Some(version)) if version == i64::from(VERSION) => toml::from_str(&source.text).map_err(refuse),
            Some(_) => Err(source.error(&["version"], &format!("this release reads version {VERSION} of the study format only; a later version needs a later latentkit"))),
            None => Err(source.error(&[], &format!("the file must begin with `version = {VERSION}`"))),
        }
    }
}
