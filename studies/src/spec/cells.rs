//! Turns a scenario at one point of its sweep into a cell of the design.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use latentkit_estimators::Settings;
use latentkit_estimators::words::unknown_name;
use serde_json::Value;

use super::file::{SCENARIO_KEYS, Size};
use super::resolved::{Part, Parts, Source};
use super::resolver::{Resolver, Scenario, setting_named};
use super::sweep::{self, Point};
use crate::design::Cell;
use crate::error::{Result, StudyError};
use crate::models::DataModel;

const DEFAULT_SIZES: [usize; 4] = [100, 1000, 10_000, 100_000];

const DEFAULT_REPLICATES: usize = 20;

/// Without a `[quick]` table, `--quick` keeps this many of the smallest sizes, and of the replicates.
const QUICK_SIZES: usize = 3;

const QUICK_REPLICATES: usize = 5;

impl Resolver<'_> {
    pub(super) fn cell(&self, scenario: Scenario<'_>, point: &Point) -> Result<(Cell, Parts)> {
        let mut given: Point = [&scenario.common.parameters, &scenario.own.parameters, point]
            .into_iter()
            .flat_map(Point::clone)
            .collect();
        let fit_rank = match given.shift_remove("fit_rank") {
            Some(swept) => Some(swept.as_u64().unwrap_or(0) as usize),
            None => scenario.get(|entry| entry.fit_rank),
        };
        let (sizes, per_n) =
            (self.sizes(scenario)?, scenario.get(|entry| entry.per_n.clone()).unwrap_or_default());
        if let Some((name, _)) = per_n.iter().find(|(name, share)| {
            point.contains_key(*name)
                || scenario.own.parameters.contains_key(*name)
                || !(share.is_finite() && **share > 0.0)
        }) {
            return Err(self.scenario_error(scenario, &["per_n"], &format!("`{name}` in `per_n` must be a positive multiple of n, and be given no other value")));
        }
        let at_size = |n: usize| {
            let grown = per_n.iter().map(|(name, share)| {
                (
                    name.clone(),
                    Value::from(format!("{:.12e}", share * n as f64).parse().unwrap_or(0.0)),
                )
            });
            Ok((
                n,
                self.source_of(
                    scenario,
                    given.clone().into_iter().chain(grown).collect(),
                    point,
                    &per_n,
                )?,
            ))
        };
        let sources: BTreeMap<usize, Source> = if per_n.is_empty() { &[0] } else { &sizes[..] }
            .iter()
            .copied()
            .map(at_size)
            .collect::<Result<_>>()?;
        let narrowest = sources
            .values()
            .map(|source| source.shape.0)
            .min()
            .filter(|&columns| columns > 0)
            .unwrap_or(usize::MAX);
        if fit_rank.is_some_and(|rank| !(1..=narrowest).contains(&rank)) {
            return Err(self.scenario_error(
                scenario,
                &["fit_rank"],
                &format!("`fit_rank` must be from 1 to the number of columns, {narrowest}"),
            ));
        }
        let (estimators, fitters) = self.arms(scenario)?.into_iter().unzip();
        let (largest, parts) = (sizes[sizes.len() - 1], Parts { sources, fit_rank, fitters });
        let (model, parameters, fingerprint, command) = match &parts.source(largest).model {
            Part::Linked(model) => (
                model.name(),
                model.parameters(),
                self.registry.fingerprint(model.name(), model.revision()),
                Vec::new(),
            ),
            Part::Command(spec) => {
                ("command", spec.settings.clone(), self.fingerprint(spec), spec.command.clone())
            }
        };
        let fixed: Point = parameters
            .names()
            .filter(|name| !per_n.contains_key(*name))
            .filter_map(|name| Some((name.to_owned(), parameters.value(name)?)))
            .collect();
        let unused: Vec<String> = parts
            .source(largest)
            .model
            .linked()
            .iter()
            .flat_map(|model| model.idle())
            .map(str::to_owned)
            .collect();
        let by_name: BTreeMap<String, String> =
            point.iter().map(|(name, value)| (name.clone(), sweep::text(value))).collect();
        let cell = Cell {
            scenario: scenario.own.name.clone().unwrap_or_default(),
            swept: Vec::new(),
            point: by_name.into_iter().collect(),
            model: model.to_owned(),
            parameters: Settings::of(&fixed),
            fingerprint,
            columns: parts.source(largest).shape.0,
            rank: parts.rank(largest),
            sizes,
            replicates: vec![(0, self.replicates(scenario)?)],
            estimators,
            command,
            ignored_parameters: unused
                .iter()
                .filter(|name| given.contains_key(*name) || per_n.contains_key(*name))
                .cloned()
                .collect(),
            per_n,
            inactive_parameters: unused,
        };
        Ok((cell, parts))
    }

    /// The scenario's data model with the `given` parameters, of which those in `per_n` are rounded if they are counts.
    fn source_of(
        &self,
        scenario: Scenario<'_>,
        mut given: Point,
        point: &Point,
        per_n: &BTreeMap<String, f64>,
    ) -> Result<Source> {
        let round = |given: &mut Point, is_count: &dyn Fn(&str, f64) -> bool| {
            for (name, value) in given.iter_mut().filter(|(name, _)| per_n.contains_key(*name)) {
                *value = value
                    .as_f64()
                    .filter(|&number| is_count(name, number))
                    .map_or(value.clone(), |number| (number.round() as u64).into());
            }
        };
        if let Some(command) = scenario.own.command.as_ref().or(scenario
            .common
            .command
            .as_ref()
            .filter(|_| scenario.own.model.is_none()))
        {
            round(&mut given, &|name, number| {
                ["dim", "rank"].contains(&name) || (number - number.round()).abs() < 1e-9 * number
            });
            let (id, path) =
                (scenario.own.name.as_deref().unwrap_or_default(), ["scenario", scenario.position]);
            if scenario.own.model.is_some() {
                return Err(self
                    .source
                    .error(&path, "a scenario has a `model` or a `command`, and not both"));
            }
            let spec = self.command(
                id,
                &path,
                (command, scenario.get(|entry| entry.timeout)),
                Settings::of(&given),
            )?;
            return Ok(Source { model: Part::Command(spec), shape: (0, 0) });
        }
        let name = scenario.get(|entry| entry.model.as_deref()).unwrap_or("low-rank");
        let default = self
            .registry
            .model(name, &Settings::default())
            .map_err(|error| self.scenario_error(scenario, &["model"], &error.to_string()))?;
        let refuse = |key: &str, message: &str| {
            let place = if point.contains_key(key) {
                "sweep"
            } else if per_n.contains_key(key) {
                "per_n"
            } else {
                key
            };
            self.scenario_error(scenario, &[place], message)
        };
        let parameters = default.parameters();
        let known: Vec<&str> = parameters.names().chain(SCENARIO_KEYS).collect();
        if let Some(key) = given.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(refuse(key, &unknown_name("key", key, &known)));
        }
        round(&mut given, &|name, _| parameters.value::<Option<u64>>(name).is_some());
        let open = |model: Arc<dyn DataModel>| {
            Ok(model
                .opened(
                    self.source.folder.as_deref().unwrap_or(Path::new(".")),
                    self.registry.estimators(),
                )?
                .map_or(model, Arc::from))
        };
        let model =
            self.registry.model(name, &Settings::of(&given)).and_then(open).map_err(|error| {
                refuse(setting_named(&error).unwrap_or("model"), &error.to_string())
            })?;
        Ok(Source { shape: (model.columns(), model.rank()), model: Part::Linked(model) })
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
            (_, Some(_)) => Err(StudyError::invalid_override(
                "sizes",
                " a sample size is a whole number from 2",
            )),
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
            (Some(0), _) => {
                Err(StudyError::invalid_override("replicates", " at least 1 is needed"))
            }
            (None, 0) => Err(self.scenario_error(
                scenario,
                &["replicates"],
                "at least 1 replicate is needed",
            )),
            (asked, otherwise) => Ok(asked.unwrap_or(otherwise)),
        }
    }
}
