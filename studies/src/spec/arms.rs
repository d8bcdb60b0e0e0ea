//! Turns a study file's `[[estimator]]` into arms of the design.
//!
//! An *arm* is one estimator with one choice of settings. A *sweep* is a grid of settings, and a
//! *point* is one combination of them. A `path` is the list of keys that leads to an entry in the
//! file, for error messages.

use std::collections::HashSet;
use std::sync::Arc;

use latentkit_estimators::{Bootstrap, Error, Estimator, Settings};

use super::file::{AcceptedInput, EstimatorEntry};
use super::resolved::Part;
use super::resolver::{Resolver, Scenario, setting_at_fault};
use super::sweep::{self, Point};
use crate::design::{Arm, Steps};
use crate::error::{Result, StudyError};
use crate::metrics::{NULL_ENCODER, NullEncoder};

/// An arm, and the estimator that fits it.
type ResolvedArm = (Arm, Part<dyn Estimator>);

impl Resolver<'_> {
    /// The estimators that `scenario` uses, each at every point of its own sweep.
    pub(super) fn scenario_arms(&self, scenario: Scenario<'_>) -> Result<Vec<ResolvedArm>> {
        let chosen = scenario.inherited(|entry| entry.estimators.as_ref());
        let mut arms = Vec::new();
        for (index, entry) in self.file.estimator.iter().enumerate() {
            if chosen.is_none_or(|ids| ids.iter().any(|id| id == entry.id())) {
                let path = ["estimator", &index.to_string()];
                arms.extend(self.swept_arms(entry, &path, Some(scenario))?);
            }
        }
        if arms.is_empty() {
            return Err(self.scenario_error(
                scenario,
                &["estimators"],
                "list at least one estimator",
            ));
        }
        Ok(arms)
    }

    /// An arm for each point of the sweep of the estimator `entry`, which is written at `path`.
    /// Without a `scenario`, only the entry's own settings apply.
    pub(super) fn swept_arms(
        &self,
        entry: &EstimatorEntry,
        path: &[&str],
        scenario: Option<Scenario<'_>>,
    ) -> Result<Vec<ResolvedArm>> {
        let sweep_path = [path, &["sweep"]].concat();
        let sweep_error = |cause: String| self.source.error(&sweep_path, &cause);
        let mut arms = Vec::new();
        let mut seen = HashSet::new();
        for point in sweep::points(entry.sweep.as_ref()).map_err(sweep_error)? {
            let (arm, estimator) = self.resolve_arm(entry, path, scenario, &point)?;
            for (_, value) in &arm.point {
                self.check_name(&sweep_path, value, false)?;
            }
            if !seen.insert(arm.point.clone()) {
                return Err(sweep_error(format!("the sweep has `{}` twice", arm.label())));
            }
            arms.push((arm, estimator));
        }
        Ok(arms)
    }

    /// Builds the arm and the estimator for `entry`, written at `path`, at one `point` of its
    /// sweep. A `scenario` adds its own settings and its expected conclusion.
    pub(super) fn resolve_arm(
        &self,
        entry: &EstimatorEntry,
        path: &[&str],
        scenario: Option<Scenario<'_>>,
        point: &Point,
    ) -> Result<ResolvedArm> {
        let id = entry.id();
        let mut settings = self.layered_settings(entry, scenario, point);
        let mut fingerprint = String::new();
        let steps = self.resolve_steps(entry, path)?;
        let located = |error: Error| self.locate_estimator_error(&error, id, path, scenario);
        let estimator: Part<dyn Estimator> = if let Some(command) = &entry.command {
            let mut spec = self.command_spec(id, path, command, entry.timeout, settings.clone())?;
            spec.accepts.missing = entry.accepts.contains(&AcceptedInput::Missing);
            spec.accepts.weights = entry.accepts.contains(&AcceptedInput::Weights);
            spec.accepts.targets = entry.accepts.contains(&AcceptedInput::Targets);
            fingerprint = self.command_fingerprint(&spec);
            Part::Command(spec)
        } else if entry.timeout.is_some() || !entry.accepts.is_empty() {
            let fault = "`timeout` and `accepts` apply only to an estimator with a `command`";
            return Err(self.source.error(path, fault));
        } else if entry.name == NULL_ENCODER {
            settings.refuse_all().map_err(located)?;
            Part::Linked(Arc::new(NullEncoder))
        } else {
            let estimator =
                self.registry.estimators().build(&entry.name, &settings).map_err(located)?;
            settings = estimator.settings();
            fingerprint = self.registry.fingerprint(&entry.name, estimator.revision());
            Part::Linked(estimator)
        };
        let arm = Arm {
            id: id.to_owned(),
            name: entry.name.clone(),
            settings,
            command: entry.command.clone().unwrap_or_default(),
            fingerprint,
            max_n: entry.max_n.map(|size| size.0),
            expected: scenario
                .and_then(|scenario| scenario.inherited(|entry| entry.expected.get(id).copied())),
            limit: None,
            point: sweep::to_pairs(point),
            swept: Vec::new(),
            steps,
        };
        Ok((arm, estimator))
    }

    /// The settings of `entry`, overridden in turn by `[common]`, the scenario, `[quick]` in a
    /// quick run, and the sweep's `point`. Without a `scenario`, only the point overrides them.
    fn layered_settings(
        &self,
        entry: &EstimatorEntry,
        scenario: Option<Scenario<'_>>,
        point: &Point,
    ) -> Settings {
        let mut layers = Vec::new();
        if let Some(scenario) = scenario {
            layers.extend([&scenario.common.settings, &scenario.own.settings]);
            layers.extend(self.overrides.quick.then_some(&self.file.quick.settings));
        }
        let layers = layers.into_iter().filter_map(|by_id| by_id.get(entry.id()));
        layers
            .fold(entry.settings.clone(), Settings::overridden_by)
            .overridden_by(&Settings::of(point))
    }

    /// Gives an `error` in building the estimator `id` a line of the study file: that of the value
    /// in effect for the setting at fault, or else that of the estimator's name.
    fn locate_estimator_error(
        &self,
        error: &Error,
        id: &str,
        path: &[&str],
        scenario: Option<Scenario<'_>>,
    ) -> StudyError {
        let mut paths = Vec::new();
        if let Some(key) = setting_at_fault(error) {
            paths.push([path, &["sweep", key]].concat());
            if let Some(scenario) = scenario {
                paths.extend(self.overrides.quick.then(|| vec!["quick", "settings", id, key]));
                paths.extend(scenario.key_paths(&["settings", id, key]));
            }
            paths.push([path, &["settings", key]].concat());
        }
        paths.push([path, &["name"]].concat());
        self.source.error_at_first(&paths, &error.to_string())
    }

    /// Checks and collects the rank and bootstrap options of `entry`.
    fn resolve_steps(&self, entry: &EstimatorEntry, path: &[&str]) -> Result<Steps> {
        let &EstimatorEntry { rank, select_rank, bootstrap, .. } = entry;
        let (min, max) = Bootstrap::OFFERED.into_inner();
        if bootstrap.is_some_and(|count| count < min as usize || count > max as usize) {
            let fault = format!("`bootstrap` must be from {min} to {max} resamples");
            return Err(self.key_error(path, "bootstrap", &fault));
        }
        if rank.is_some_and(|rank| rank == 0 || select_rank.is_some()) {
            let fault = "`rank` must be a whole number of at least 1, and cannot be combined with \
                `select_rank`";
            return Err(self.key_error(path, "rank", fault));
        }
        Ok(Steps { rank, select_rank, bootstrap })
    }
}
