//! Checks a study file against the registry and writes out its design, before anything runs.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use latentkit_estimators::words::unknown_name;
use latentkit_estimators::{Error, Place, Settings};

use super::file::{EstimatorEntry, SCENARIO_KEYS, ScenarioEntry, Size, StudyFile};
use super::locate::StudyText;
use super::resolved::{Fitter, Parts, Resolved};
use super::select;
use super::sweep::{self, MOST_POINTS, Point};
use crate::design::{Arm, Cell, Design};
use crate::error::{Result, StudyError};
use crate::files::looks_like_formula;
use crate::metrics::Metric;
use crate::models::DataModel;
use crate::registry::Registry;

const DEFAULT_SIZES: [usize; 4] = [100, 1000, 10_000, 100_000];
const DEFAULT_REPLICATES: usize = 20;

/// Without a `[quick]` table, `--quick` keeps this many of the smallest sizes, and of the replicates.
const QUICK_SIZES: usize = 3;
const QUICK_REPLICATES: usize = 5;

/// Changes to a study as written: the command line's `--quick`, `--sizes`, `--replicates`, `--only` and `--seed`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overrides {
    /// Use the study's small version.
    pub quick: bool,
    /// The sample sizes of every scenario.
    pub sizes: Option<Vec<usize>>,
    /// The replicates of every scenario.
    pub replicates: Option<usize>,
    /// (column, value) pairs to keep. A column given twice keeps both values.
    pub only: Vec<(String, String)>,
    /// The seed.
    pub seed: Option<u64>,
}

pub(crate) fn resolve(
    source: &StudyText,
    registry: &Registry,
    overrides: &Overrides,
) -> Result<Resolved> {
    let file = StudyFile::parse(source)?;
    let resolver =
        Resolver { file: &file, source, registry, overrides, fingerprints: RefCell::default() };
    resolver.check_header()?;
    let mut resolved = resolver.expand()?;
    select::keep(&mut resolved, &overrides.only)
        .map_err(|cause| StudyError::input(format!("--only: {cause}")))?;
    if overrides.quick {
        // A column that the user filters on is theirs to choose from in full.
        let unfiltered = file
            .quick
            .only
            .iter()
            .filter(|(column, _)| overrides.only.iter().all(|(chosen, _)| chosen != *column));
        let only: Vec<_> = unfiltered
            .flat_map(|(column, values)| {
                values.iter().map(|value| (column.clone(), sweep::text(value)))
            })
            .collect();
        select::keep(&mut resolved, &only)
            .map_err(|cause| source.error(&["quick", "only"], &format!("--quick: {cause}")))?;
    }
    Ok(resolved)
}

pub(super) struct Resolver<'a> {
    pub file: &'a StudyFile,
    pub source: &'a StudyText,
    pub registry: &'a Registry,
    pub overrides: &'a Overrides,
    /// Of the outside commands, by their place in the file, so that each is read once.
    pub fingerprints: RefCell<BTreeMap<String, String>>,
}

/// A scenario, with its position in the file.
#[derive(Clone, Copy)]
pub(super) struct Scenario<'a> {
    position: &'a str,
    pub own: &'a ScenarioEntry,
    pub common: &'a ScenarioEntry,
}

impl<'a> Scenario<'a> {
    pub(super) fn get<T>(&self, field: impl Fn(&'a ScenarioEntry) -> Option<T>) -> Option<T> {
        field(self.own).or_else(|| field(self.common))
    }

    /// The places where the scenario's `keys` may be written.
    pub(super) fn paths<'k>(&self, keys: &[&'k str]) -> Vec<Vec<&'k str>>
    where
        'a: 'k,
    {
        vec![[&["scenario", self.position], keys].concat(), [&["common"], keys].concat()]
    }
}

pub(super) fn setting_named(error: &Error) -> Option<&str> {
    match error.place() {
        Place::Setting(name) => Some(name),
        _ => None,
    }
}

impl<'a> Resolver<'a> {
    fn scenario_error(&self, scenario: Scenario<'_>, keys: &[&str], message: &str) -> StudyError {
        let mut paths = scenario.paths(keys);
        paths.extend([keys.to_vec(), vec!["scenario", scenario.position]]);
        self.source.error_at_first(&paths, message)
    }

    fn ids(&self) -> Vec<&'a str> {
        self.file.estimator.iter().map(EstimatorEntry::id).collect()
    }

    /// Names become CSV fields, which must be safe in a spreadsheet and read back as they are.
    fn check_name(&self, path: &[&str], name: &str, taken: bool) -> Result<()> {
        let fault = match name {
            _ if name.trim().is_empty() => "a name is needed".to_owned(),
            _ if taken => format!(
                "`{name}` is used twice; give each its own name, or an estimator its own `id`"
            ),
            _ if name.contains(char::is_control) || looks_like_formula(name) => {
                format!("{name:?} may not begin with =, +, - or @, or hold a control character")
            }
            _ => return Ok(()),
        };
        Err(self.source.error(path, &fault))
    }

    fn check_header(&self) -> Result<()> {
        let file = self.file;
        self.check_name(&["name"], &file.name, false)?;
        let ids = self.ids();
        for (index, entry) in file.estimator.iter().enumerate() {
            let position = index.to_string();
            self.check_name(
                &["estimator", &position, "id"],
                entry.id(),
                ids[..index].contains(&entry.id()),
            )?;
            self.arm(entry, &["estimator", &position], None)?;
        }
        if let Some(id) = file.quick.settings.keys().find(|id| !ids.contains(&id.as_str())) {
            return Err(self
                .source
                .error(&["quick", "settings", id], &unknown_name("estimator", id, &ids)));
        }
        let metrics = file.metrics.as_deref().unwrap_or(&[Metric::SubspaceError]);
        let repeated = (1..metrics.len()).any(|index| metrics[..index].contains(&metrics[index]));
        let faults = [
            (file.estimator.is_empty(), "estimator", "a study needs an [[estimator]]"),
            (file.scenario.is_empty(), "scenario", "a study needs a [[scenario]]"),
            (metrics.is_empty() || repeated, "metrics", "list one or more metrics, each once"),
            (
                metrics.contains(&Metric::MissedMinimum) && file.reference.is_none(),
                "metrics",
                "`missed_minimum` needs a [reference] estimator",
            ),
            (
                file.figure.metrics.iter().any(|metric| !metrics.contains(metric)),
                "figure",
                "the figure's metrics must be among the study's",
            ),
        ];
        faults
            .iter()
            .find(|(found, ..)| *found)
            .map_or(Ok(()), |(_, key, fault)| Err(self.source.error(&[key], fault)))
    }

    fn expand(&self) -> Result<Resolved> {
        let file = self.file;
        let (mut cells, mut parts, mut swept) =
            (Vec::<Cell>::new(), Vec::new(), Vec::<String>::new());
        for (index, own) in file.scenario.iter().enumerate() {
            let scenario = Scenario { position: &index.to_string(), own, common: &file.common };
            let taken = file.scenario[..index].iter().any(|earlier| earlier.name == own.name);
            self.check_name(
                &["scenario", scenario.position, "name"],
                own.name.as_deref().unwrap_or_default(),
                taken,
            )?;
            self.check_ids(scenario)?;
            let refuse = |cause: &str| self.scenario_error(scenario, &["sweep"], cause);
            let points = sweep::points(scenario.get(|entry| entry.sweep.as_ref()))
                .map_err(|cause| refuse(&cause))?;
            if cells.len() + points.len() > MOST_POINTS {
                return Err(refuse(&format!(
                    "the study has {} points or more, and at most {MOST_POINTS} are allowed",
                    cells.len() + points.len()
                )));
            }
            let mut seen = HashSet::new();
            for point in &points {
                let (cell, live) = self.cell(scenario, point)?;
                if !seen.insert(cell.point.clone()) {
                    return Err(refuse(&format!("the sweep has `{}` twice", cell.label())));
                }
                for (name, value) in point {
                    self.check_name(
                        &["scenario", scenario.position, "sweep"],
                        &sweep::text(value),
                        false,
                    )?;
                    if !swept.contains(name) {
                        swept.push(name.clone());
                    }
                }
                cells.push(cell);
                parts.push(live);
            }
        }
        for cell in &mut cells {
            cell.swept = swept_values(cell, &swept);
        }
        // Joined grids can meet in one point, as `dim` and `rank` varied in turn do at their defaults.
        let mut seen = HashSet::new();
        let distinct = cells
            .into_iter()
            .zip(parts)
            .filter(|(cell, _)| seen.insert((cell.scenario.clone(), cell.swept.clone())));
        let (cells, parts) = distinct.unzip();
        let axes: Vec<&str> =
            ["n", "scenario"].into_iter().chain(swept.iter().map(String::as_str)).collect();
        if !file.figure.x.is_empty() && !axes.contains(&file.figure.x.as_str()) {
            return Err(self
                .source
                .error(&["figure", "x"], &unknown_name("axis", &file.figure.x, &axes)));
        }
        let (reference, fitter) = file
            .reference
            .as_ref()
            .map(|entry| self.arm(entry, &["reference"], None))
            .transpose()?
            .unzip();
        let design = Design {
            name: file.name.clone(),
            title: file.title.clone().unwrap_or_else(|| file.name.clone()),
            claim: file.claim.split_whitespace().collect::<Vec<_>>().join(" "),
            seed: self.overrides.seed.unwrap_or(file.seed),
            metrics: file.metrics.clone().unwrap_or_else(|| vec![Metric::SubspaceError]),
            swept,
            estimators: self.ids().into_iter().map(str::to_owned).collect(),
            figure: file.figure.clone(),
            reference,
            cells,
        };
        Ok(Resolved { design, parts, reference: fitter })
    }

    fn check_ids(&self, scenario: Scenario<'_>) -> Result<()> {
        let ids = self.ids();
        for entry in [scenario.own, scenario.common] {
            let listed = entry.estimators.iter().flatten().map(|id| ("estimators", id));
            let mut named = listed
                .chain(entry.settings.keys().map(|id| ("settings", id)))
                .chain(entry.expected.keys().map(|id| ("expected", id)));
            if let Some((key, id)) = named.find(|(_, id)| !ids.contains(&id.as_str())) {
                let keys = if key == "estimators" { vec![key] } else { vec![key, id] };
                return Err(self.scenario_error(
                    scenario,
                    &keys,
                    &unknown_name("estimator", id, &ids),
                ));
            }
        }
        Ok(())
    }

    fn cell(&self, scenario: Scenario<'_>, point: &Point) -> Result<(Cell, Parts)> {
        let model_name = scenario.get(|entry| entry.model.as_deref()).unwrap_or("low-rank");
        let mut given: Point = [&scenario.common.parameters, &scenario.own.parameters, point]
            .into_iter()
            .flat_map(Point::clone)
            .collect();
        let rank = match given.shift_remove("fit_rank") {
            Some(swept) => Some(swept.as_u64().unwrap_or(0) as usize),
            None => scenario.get(|entry| entry.fit_rank),
        };
        let model = self.model(scenario, model_name, &given, point)?;
        let rank = rank.unwrap_or(model.rank());
        if !(1..=model.columns()).contains(&rank) {
            return Err(self.scenario_error(
                scenario,
                &["fit_rank"],
                &format!("`fit_rank` must be from 1 to the number of columns, {}", model.columns()),
            ));
        }

        let chosen = scenario.get(|entry| entry.estimators.as_ref());
        let entries =
            self.file.estimator.iter().enumerate().filter(|(_, entry)| {
                chosen.is_none_or(|ids| ids.iter().any(|id| id == entry.id()))
            });
        let arms = entries.map(|(index, entry)| {
            self.arm(entry, &["estimator", &index.to_string()], Some(scenario))
        });
        let (estimators, fitters): (Vec<Arm>, Vec<Fitter>) = arms.collect::<Result<_>>()?;
        if estimators.is_empty() {
            return Err(self.scenario_error(
                scenario,
                &["estimators"],
                "list at least one estimator",
            ));
        }
        let by_name: BTreeMap<String, String> =
            point.iter().map(|(name, value)| (name.clone(), sweep::text(value))).collect();
        let cell = Cell {
            scenario: scenario.own.name.clone().unwrap_or_default(),
            swept: Vec::new(),
            point: by_name.into_iter().collect(),
            model: model_name.to_owned(),
            parameters: model.parameters(),
            fingerprint: self.registry.fingerprint(model_name),
            columns: model.columns(),
            rank,
            sizes: self.sizes(scenario)?,
            replicates: vec![(0, self.replicates(scenario)?)],
            estimators,
        };
        Ok((cell, Parts { model, fitters }))
    }

    fn model(
        &self,
        scenario: Scenario<'_>,
        name: &str,
        given: &Point,
        point: &Point,
    ) -> Result<Arc<dyn DataModel>> {
        let default = self
            .registry
            .model(name, &Settings::default())
            .map_err(|error| self.scenario_error(scenario, &["model"], &error.to_string()))?;
        let refuse = |key: &str, message: &str| {
            self.scenario_error(
                scenario,
                &[if point.contains_key(key) { "sweep" } else { key }],
                message,
            )
        };
        let parameters = default.parameters();
        let known: Vec<&str> = parameters.names().chain(SCENARIO_KEYS).collect();
        if let Some(key) = given.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(refuse(key, &unknown_name("key", key, &known)));
        }
        self.registry
            .model(name, &Settings::of(given))
            .map_err(|error| refuse(setting_named(&error).unwrap_or("model"), &error.to_string()))
    }

    fn sizes(&self, scenario: Scenario<'_>) -> Result<Vec<usize>> {
        let listed = |sizes: &Vec<Size>| sizes.iter().map(|size| size.0).collect::<Vec<_>>();
        let quick = self.file.quick.sizes.as_ref().filter(|_| self.overrides.quick);
        let written =
            quick.or(scenario.get(|entry| entry.sizes.as_ref())).or(self.file.sizes.as_ref());
        let mut sizes =
            self.overrides.sizes.clone().or(written.map(listed)).unwrap_or(DEFAULT_SIZES.to_vec());
        sizes.sort_unstable();
        sizes.dedup();
        if self.overrides.quick && quick.is_none() && self.overrides.sizes.is_none() {
            sizes.truncate(QUICK_SIZES);
        }
        match (sizes.first(), &self.overrides.sizes) {
            (Some(2..), _) => Ok(sizes),
            (_, Some(_)) => {
                Err(StudyError::input("--sizes: a sample size is a whole number from 2"))
            }
            (_, None) => {
                Err(self.scenario_error(scenario, &["sizes"], "list at least one sample size"))
            }
        }
    }

    fn replicates(&self, scenario: Scenario<'_>) -> Result<usize> {
        let written = scenario
            .get(|entry| entry.replicates)
            .or(self.file.replicates)
            .unwrap_or(DEFAULT_REPLICATES);
        let quick = self
            .overrides
            .quick
            .then(|| self.file.quick.replicates.unwrap_or(written.min(QUICK_REPLICATES)));
        match (self.overrides.replicates, quick.unwrap_or(written)) {
            (Some(0), _) => Err(StudyError::input("--replicates: at least 1 is needed")),
            (None, 0) => Err(self.scenario_error(
                scenario,
                &["replicates"],
                "at least 1 replicate is needed",
            )),
            (asked, otherwise) => Ok(asked.unwrap_or(otherwise)),
        }
    }
}

/// The cell's entry in each swept column: what it sweeps, or else the value that it has throughout.
fn swept_values(cell: &Cell, columns: &[String]) -> Vec<String> {
    let parameters = serde_json::to_value(&cell.parameters).unwrap_or_default();
    let value = |column: &String| match cell.point.iter().find(|(name, _)| name == column) {
        Some((_, value)) => value.clone(),
        None if column == "fit_rank" => cell.rank.to_string(),
        None => parameters.get(column).map(sweep::text).unwrap_or_default(),
    };
    columns.iter().map(value).collect()
}
