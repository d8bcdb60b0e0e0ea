//! Turns a scenario at one point of its sweep into a cell of the design.
//!
//! A *sweep* is a grid of the data model's parameters, and a *point* is one combination of them. A
//! *cell* holds the resulting data model, sample sizes, replicates and estimators.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use latentkit_estimators::words::{significant, unknown_name};
use latentkit_estimators::{Error, Settings};

use super::file::{SCENARIO_KEYS, SampleSize};
use super::resolved::{CellParts, DataSource, FIT_RANK, Part};
use super::resolver::{Resolver, Scenario, setting_at_fault};
use super::sweep::{self, Point};
use crate::design::Cell;
use crate::error::{Result, StudyError};
use crate::growth::Growth;

const DEFAULT_MODEL: &str = "low-rank";
const DEFAULT_SIZES: [usize; 4] = [100, 1000, 10_000, 100_000];
const DEFAULT_REPLICATES: usize = 20;

/// Unless `[quick]` says otherwise, the quick version has this many of the smallest sizes, and at most
/// this many replicates.
const QUICK_SIZES: usize = 3;
const QUICK_REPLICATES: usize = 5;

/// A multiple of n that is this close to a whole number, relatively, is sent to a program as one.
const INTEGER_TOLERANCE: f64 = 1e-9;

/// The significant digits of a growing parameter in a message.
const GROWTH_DIGITS: usize = 6;

/// A data set whose columns grow with n may have this many cells, which take 80 GB.
const MAX_CELLS: f64 = 1e10;

/// The parameters that a study file gives to the data model of one cell.
struct GivenParameters<'a> {
    /// Those that do not depend on n, including the swept ones.
    fixed: Point,
    /// The point of the sweep.
    point: &'a Point,
    /// Those that grow with n, each with its power law.
    per_n: &'a BTreeMap<String, Growth>,
}

impl GivenParameters<'_> {
    /// The parameters at sample size `n`. Each one in `per_n` follows its power law, rounded to an
    /// integer if `is_count` holds for its name and that value.
    fn at_size(&self, n: usize, is_count: impl Fn(&str, f64) -> bool) -> Settings {
        let mut values = self.fixed.clone();
        for (name, growth) in self.per_n {
            let value = growth.at(n);
            let is_count = value.is_finite() && is_count(name, value);
            values.insert(
                name.clone(),
                if is_count { (value.round() as u64).into() } else { value.into() },
            );
        }
        Settings::of(&values)
    }

    /// The values of the growing parameters at sample size `n`, for messages.
    fn describe_growth(&self, n: usize) -> String {
        let describe = |(name, growth): (&String, &Growth)| {
            format!("`{name}` = {growth} = {}", significant(growth.at(n), GROWTH_DIGITS))
        };
        let values: Vec<String> = self.per_n.iter().map(describe).collect();
        format!("at n = {n}, `per_n` gives {}", values.join(", "))
    }

    /// Why the growing parameters cannot be used at sample size `n`, if they are not finite, or give
    /// no more columns than latents, or too many cells.
    fn growth_fault(&self, n: usize) -> Option<String> {
        let values = self.at_size(n, |name, _| ["dim", "rank"].contains(&name));
        let columns = values.value::<f64>("dim").filter(|_| self.per_n.contains_key("dim"));
        let cause = match (columns, values.value::<f64>("rank")) {
            _ if self.per_n.values().any(|growth| !growth.at(n).is_finite()) => {
                "that is too large a number".to_owned()
            }
            (Some(d), _) if d * n as f64 > MAX_CELLS => {
                format!("that is too many columns, since a data set may have {MAX_CELLS:e} cells")
            }
            (Some(d), Some(k)) if d < k => format!("that is too few columns for rank {k}"),
            (Some(0.0), _) => "that is too few columns".to_owned(),
            _ => return None,
        };
        Some(format!("{}: {cause}", self.describe_growth(n)))
    }

    fn contains(&self, name: &str) -> bool {
        self.fixed.contains_key(name) || self.per_n.contains_key(name)
    }

    /// The key of the scenario under which the parameter `name` is written.
    fn key_holding<'n>(&self, name: &'n str) -> &'n str {
        if self.point.contains_key(name) {
            "sweep"
        } else if self.per_n.contains_key(name) {
            "per_n"
        } else {
            name
        }
    }
}

impl Resolver<'_> {
    /// Builds the cell of `scenario` at one `point` of its sweep, with the data models and
    /// estimators that run it. The caller fills in its `swept` field.
    ///
    /// The point's parameters override the scenario's, which override those of `[common]`. If
    /// parameters grow with n, each sample size gets its own data model, and the cell describes the
    /// largest. It refuses a `fit_rank` that is 0 or exceeds the number of columns.
    pub(super) fn resolve_cell(
        &self,
        scenario: Scenario<'_>,
        point: &Point,
    ) -> Result<(Cell, CellParts)> {
        let layers = [&scenario.common.parameters, &scenario.own.parameters, point];
        let mut fixed: Point = layers.into_iter().flat_map(Point::clone).collect();
        let fit_rank = match fixed.shift_remove(FIT_RANK) {
            Some(swept) => Some(swept.as_u64().unwrap_or(0) as usize),
            None => scenario.inherited(|entry| entry.fit_rank),
        };
        let sizes = self.resolve_sizes(scenario)?;
        let per_n = self.resolve_per_n(scenario, point)?;
        let given = GivenParameters { fixed, point, per_n: &per_n };
        let largest = sizes[sizes.len() - 1];

        let mut sources = BTreeMap::new();
        if per_n.is_empty() {
            sources.insert(None, self.resolve_source(scenario, &given, largest)?);
        } else {
            for &n in &sizes {
                if let Some(fault) = given.growth_fault(n) {
                    return Err(self.scenario_error(scenario, &["per_n"], &fault));
                }
                sources.insert(Some(n), self.resolve_source(scenario, &given, n)?);
            }
        }
        let known_columns = sources.values().map(|source| source.columns).min().filter(|&d| d > 0);
        let max_rank = known_columns.unwrap_or(usize::MAX);
        if fit_rank.is_some_and(|rank| rank == 0 || rank > max_rank) {
            let fault = format!("`fit_rank` must be from 1 to the number of columns, {max_rank}");
            return Err(self.scenario_error(scenario, &[FIT_RANK], &fault));
        }
        let (arms, estimators) = self.scenario_arms(scenario)?.into_iter().unzip();
        let parts = CellParts { sources, fit_rank, estimators };

        let source = parts.source(largest);
        let (model, parameters, fingerprint) = match &source.model {
            Part::Linked(model) => (
                model.name(),
                model.parameters(),
                self.registry.fingerprint(model.name(), model.revision()),
            ),
            Part::Command(spec) => {
                ("command", spec.settings.clone(), self.command_fingerprint(spec))
            }
        };
        let constant_parameters: Point = parameters
            .names()
            .filter(|name| !per_n.contains_key(*name))
            .filter_map(|name| Some((name.to_owned(), parameters.value(name)?)))
            .collect();
        let inactive =
            source.model.as_linked().map(|model| model.inactive_parameters()).unwrap_or_default();
        let inactive: Vec<String> = inactive.into_iter().map(str::to_owned).collect();
        let mut sorted_point = sweep::to_pairs(point);
        sorted_point.sort();
        let cell = Cell {
            scenario: scenario.name().to_owned(),
            swept: Vec::new(),
            point: sorted_point,
            model: model.to_owned(),
            parameters: Settings::of(&constant_parameters),
            fingerprint,
            columns: source.columns,
            rank: parts.rank_to_fit(source.true_rank),
            fit_rank,
            sizes,
            replicates: vec![(0, self.resolve_replicates(scenario)?)],
            estimators: arms,
            command: source.model.as_command().map(|spec| spec.command.clone()).unwrap_or_default(),
            ignored_parameters: inactive
                .iter()
                .filter(|name| given.contains(name))
                .cloned()
                .collect(),
            inactive_parameters: inactive,
            per_n,
        };
        Ok((cell, parts))
    }

    /// Checks and returns the parameters of `scenario` that grow with n.
    fn resolve_per_n(
        &self,
        scenario: Scenario<'_>,
        point: &Point,
    ) -> Result<BTreeMap<String, Growth>> {
        let per_n = scenario.inherited(|entry| entry.per_n.clone()).unwrap_or_default();
        for (name, growth) in &per_n {
            let has_other_value =
                point.contains_key(name) || scenario.own.parameters.contains_key(name);
            if has_other_value || !growth.is_valid() {
                let fault = format!(
                    "`{name}` in `per_n` must be a positive multiple of n or of a power of n, and be \
                     given no other value"
                );
                return Err(self.scenario_error(scenario, &["per_n"], &fault));
            }
        }
        Ok(per_n)
    }

    /// The data model of `scenario` for samples of `n` rows: an outside program, or a model in the registry.
    fn resolve_source(
        &self,
        scenario: Scenario<'_>,
        given: &GivenParameters<'_>,
        n: usize,
    ) -> Result<DataSource> {
        let path = ["scenario", scenario.index];
        let command = match (&scenario.own.model, &scenario.own.command) {
            (Some(_), Some(_)) => {
                return Err(self
                    .source
                    .error(&path, "a scenario must have a `model` or a `command`, and not both"));
            }
            (Some(_), None) => None,
            (None, _) => scenario.inherited(|entry| entry.command.as_ref()),
        };
        let Some(command) = command else {
            return self.registered_source(scenario, given, n);
        };
        // A program does not declare the types of its parameters.
        let parameters = given.at_size(n, |name, value| {
            ["dim", "rank"].contains(&name)
                || (value - value.round()).abs() < INTEGER_TOLERANCE * value
        });
        let timeout = scenario.inherited(|entry| entry.timeout);
        let spec = self.command_spec(scenario.name(), &path, command, timeout, parameters)?;
        Ok(DataSource { model: Part::Command(spec), columns: 0, true_rank: 0 })
    }

    /// The registry's data model that `scenario` names, configured for samples of `n` rows.
    fn registered_source(
        &self,
        scenario: Scenario<'_>,
        given: &GivenParameters<'_>,
        n: usize,
    ) -> Result<DataSource> {
        let parameter_error = |name: &str, message: &str| {
            self.scenario_error(scenario, &[given.key_holding(name)], message)
        };
        let located = |error: Error| {
            parameter_error(setting_at_fault(&error).unwrap_or("model"), &error.to_string())
        };
        let name = scenario.inherited(|entry| entry.model.as_deref()).unwrap_or(DEFAULT_MODEL);
        let defaults =
            self.registry.model(name, &Settings::default()).map_err(located)?.parameters();
        let known: Vec<&str> = defaults.names().chain(SCENARIO_KEYS).collect();
        if let Some(key) =
            given.fixed.keys().chain(given.per_n.keys()).find(|key| !known.contains(&key.as_str()))
        {
            return Err(parameter_error(key, &unknown_name("key", key, &known)));
        }
        let parameters = given.at_size(n, |name, _| defaults.value::<Option<u64>>(name).is_some());
        let located_at_size = |error: Error| match setting_at_fault(&error) {
            Some(name) if !given.per_n.is_empty() => {
                parameter_error(name, &format!("{error}; {}", given.describe_growth(n)))
            }
            _ => located(error),
        };
        let model = self.registry.model(name, &parameters).map_err(located_at_size)?;
        let folder = self.source.folder.as_deref().unwrap_or(Path::new("."));
        let loaded = model.load_files(folder, self.registry.estimators()).map_err(located)?;
        let model = loaded.map_or(model, Arc::from);
        Ok(DataSource {
            columns: model.columns(),
            true_rank: model.rank(),
            model: Part::Linked(model),
        })
    }

    /// The distinct sample sizes, ascending. They come from the first that gives any of: the
    /// overrides, `[quick]` in a quick run, the scenario, the study and `DEFAULT_SIZES`. A quick
    /// run keeps only the `QUICK_SIZES` smallest of the last three.
    fn resolve_sizes(&self, scenario: Scenario<'_>) -> Result<Vec<usize>> {
        let overridden = &self.overrides.sizes;
        let quick = self.file.quick.sizes.as_ref().filter(|_| self.overrides.quick);
        let written =
            quick.or(scenario.inherited(|entry| entry.sizes.as_ref())).or(self.file.sizes.as_ref());
        let mut sizes = match (overridden, written) {
            (Some(sizes), _) => sizes.clone(),
            (None, Some(sizes)) => sizes.iter().map(|&SampleSize(n)| n).collect(),
            (None, None) => DEFAULT_SIZES.to_vec(),
        };
        sizes.sort_unstable();
        sizes.dedup();
        if self.overrides.quick && quick.is_none() && overridden.is_none() {
            sizes.truncate(QUICK_SIZES);
        }
        match sizes.first() {
            Some(2..) => Ok(sizes),
            _ if overridden.is_some() => Err(StudyError::invalid_override(
                "sizes",
                "a sample size must be a whole number of at least 2",
            )),
            _ => Err(self.scenario_error(scenario, &["sizes"], "list at least one sample size")),
        }
    }

    /// The number of replicates. It comes from the first that gives one of: the overrides,
    /// `[quick]` in a quick run, the scenario, the study and `DEFAULT_REPLICATES`. A quick run caps
    /// the last three at `QUICK_REPLICATES`.
    fn resolve_replicates(&self, scenario: Scenario<'_>) -> Result<usize> {
        let mut written = scenario
            .inherited(|entry| entry.replicates)
            .or(self.file.replicates)
            .unwrap_or(DEFAULT_REPLICATES);
        if self.overrides.quick {
            written = self.file.quick.replicates.unwrap_or(written.min(QUICK_REPLICATES));
        }
        let fault = "at least 1 replicate is needed";
        match self.overrides.replicates {
            Some(0) => Err(StudyError::invalid_override("replicates", fault)),
            None if written == 0 => Err(self.scenario_error(scenario, &["replicates"], fault)),
            overridden => Ok(overridden.unwrap_or(written)),
        }
    }
}
