//! Turns a study file's `[[estimator]]` into something that fits.

use std::collections::HashSet;
use std::sync::Arc;

use latentkit_estimators::{Bootstrap, Error, Estimator, Settings};

use super::file::{EstimatorEntry, Extra};
use super::resolved::Part;
use super::resolver::{Resolver, Scenario, setting_named};
use super::sweep::{self, Point};
use crate::design::{Arm, Steps};
use crate::error::Result;
use crate::metrics::{NULL_ENCODER, NullEncoder};

impl Resolver<'_> {
    /// The estimators of `scenario`, each at every point of its own sweep.
    pub(super) fn arms(&self, scenario: Scenario<'_>) -> Result<Vec<(Arm, Part<dyn Estimator>)>> {
        let (chosen, mut arms) = (scenario.get(|entry| entry.estimators.as_ref()), Vec::new());
        for (index, entry) in self
            .file
            .estimator
            .iter()
            .enumerate()
            .filter(|(_, entry)| chosen.is_none_or(|ids| ids.iter().any(|id| id == entry.id())))
        {
            arms.extend(self.swept_arms(
                entry,
                &["estimator", &index.to_string()],
                Some(scenario),
            )?);
        }
        if arms.is_empty() {
            Err(self.scenario_error(scenario, &["estimators"], "list at least one estimator"))
        } else {
            Ok(arms)
        }
    }

    /// The estimator `entry`, written at `path`, at each point of its sweep.
    pub(super) fn swept_arms(
        &self,
        entry: &EstimatorEntry,
        path: &[&str],
        scenario: Option<Scenario<'_>>,
    ) -> Result<Vec<(Arm, Part<dyn Estimator>)>> {
        let (at, mut seen) = ([path, &["sweep"]].concat(), HashSet::new());
        let arm = |point: &Point| {
            let (arm, fitter) = self.arm(entry, path, scenario, point)?;
            arm.point.iter().try_for_each(|(_, value)| self.check_name(&at, value, false))?;
            if seen.insert(arm.point.clone()) {
                Ok((arm, fitter))
            } else {
                Err(self.source.error(&at, &format!("the sweep has `{}` twice", arm.label())))
            }
        };
        sweep::points(entry.sweep.as_ref())
            .map_err(|cause| self.source.error(&at, &cause))?
            .iter()
            .map(arm)
            .collect()
    }

    /// `entry` with the settings that `scenario`, `--quick` and the `point` of its sweep add.
    pub(super) fn arm(
        &self,
        entry: &EstimatorEntry,
        path: &[&str],
        scenario: Option<Scenario<'_>>,
        point: &Point,
    ) -> Result<(Arm, Part<dyn Estimator>)> {
        let id = entry.id();
        let added = scenario
            .iter()
            .flat_map(|scenario| [&scenario.common.settings, &scenario.own.settings]);
        let quick =
            (self.overrides.quick && scenario.is_some()).then_some(&self.file.quick.settings);
        let layers = added.chain(quick).filter_map(|by_id| by_id.get(id));
        let settings = layers
            .fold(entry.settings.clone(), Settings::overridden_by)
            .overridden_by(&Settings::of(point));
        let refused = |error: Error| {
            let mut paths = Vec::new();
            if let Some(key) = setting_named(&error) {
                paths.push([path, &["sweep", key]].concat());
                paths.extend(quick.map(|_| vec!["quick", "settings", id, key]));
                paths.extend(
                    scenario.iter().flat_map(|scenario| scenario.paths(&["settings", id, key])),
                );
                paths.push([path, &["settings", key]].concat());
            }
            paths.push([path, &["name"]].concat());
            self.source.error_at_first(&paths, &error.to_string())
        };
        let (least, most) = Bootstrap::OFFERED.into_inner();
        if entry.bootstrap.is_some_and(|count| count < least as usize || count > most as usize) {
            return Err(self.source.error(
                &[path, &["bootstrap"]].concat(),
                &format!("`bootstrap` is from {least} to {most} resamples"),
            ));
        }
        if entry.rank.is_some_and(|rank| rank == 0 || entry.select_rank.is_some()) {
            let fault = "`rank` is a whole number from 1, and does not go with `select_rank`";
            return Err(self.source.error(&[path, &["rank"]].concat(), fault));
        }
        let (fitter, settings, fingerprint) = match &entry.command {
            Some(command) => {
                let mut spec =
                    self.command(id, path, (command, entry.timeout), settings.clone())?;
                [spec.accepts.missing, spec.accepts.weights, spec.accepts.targets] =
                    [Extra::Missing, Extra::Weights, Extra::Targets]
                        .map(|extra| entry.accepts.contains(&extra));
                (Part::Command(spec.clone()), settings, self.fingerprint(&spec))
            }
            None if entry.timeout.is_some() || !entry.accepts.is_empty() => {
                return Err(self.source.error(
                    path,
                    "`timeout` and `accepts` belong to an estimator with a `command`",
                ));
            }
            None if entry.name == NULL_ENCODER => {
                settings.refuse_all().map_err(refused)?;
                (Part::Linked(Arc::new(NullEncoder) as Arc<dyn Estimator>), settings, String::new())
            }
            None => {
                let estimator =
                    self.registry.estimators().build(&entry.name, &settings).map_err(refused)?;
                (
                    Part::Linked(estimator.clone()),
                    estimator.settings(),
                    self.registry.fingerprint(&entry.name, estimator.revision()),
                )
            }
        };
        let arm = Arm {
            id: id.to_owned(),
            name: entry.name.clone(),
            settings,
            command: entry.command.clone().unwrap_or_default(),
            fingerprint,
            max_n: entry.max_n.map(|size| size.0),
            expected: scenario
                .and_then(|scenario| scenario.get(|entry| entry.expected.get(id).copied())),
            limit: None,
            point: point.iter().map(|(name, value)| (name.clone(), sweep::text(value))).collect(),
            swept: Vec::new(),
            steps: Steps {
                rank: entry.rank,
                select_rank: entry.select_rank,
                bootstrap: entry.bootstrap,
            },
        };
        Ok((arm, fitter))
    }
}
