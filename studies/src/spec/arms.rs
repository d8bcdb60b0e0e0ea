//! Turns a study file's `[[estimator]]` into something that fits.

use std::time::Duration;

use latentkit_estimators::{Accepts, Settings};

use super::file::{EstimatorEntry, Extra};
use super::resolve::{Resolver, Scenario, setting_named};
use super::resolved::{CommandSpec, Fitter};
use crate::design::Arm;
use crate::error::Result;
use crate::seeds::StableHash;

const DEFAULT_TIMEOUT: f64 = 600.0;

/// A hash of the files that the command names, and of how it is spoken to.
fn fingerprint(spec: &CommandSpec) -> String {
    let Accepts { missing, weights, targets, .. } = spec.accepts;
    let terms = StableHash::new()
        .text(&format!("{missing} {weights} {targets} {}", spec.timeout.as_millis()));
    let folder = spec.folder.clone().unwrap_or_default();
    spec.command.iter().fold(terms, |hash, word| hash.file(&folder.join(word))).hexadecimal()
}

impl Resolver<'_> {
    /// The estimator `entry`, written at `path`, with the settings that `scenario` and `--quick` add.
    pub(super) fn arm(
        &self,
        entry: &EstimatorEntry,
        path: &[&str],
        scenario: Option<Scenario<'_>>,
    ) -> Result<(Arm, Fitter)> {
        let id = entry.id();
        let added = scenario
            .iter()
            .flat_map(|scenario| [&scenario.common.settings, &scenario.own.settings]);
        let quick =
            (self.overrides.quick && scenario.is_some()).then_some(&self.file.quick.settings);
        let layers = added.chain(quick).filter_map(|by_id| by_id.get(id));
        let settings = layers.fold(entry.settings.clone(), Settings::overridden_by);
        let fitter = match &entry.command {
            Some(command) => Fitter::Command(self.command(entry, path, command, &settings)?),
            None if entry.timeout.is_some() || !entry.accepts.is_empty() => {
                return Err(self.source.error(
                    path,
                    "`timeout` and `accepts` belong to an estimator with a `command`",
                ));
            }
            None => Fitter::Linked(
                self.registry.estimators().build(&entry.name, &settings).map_err(|error| {
                    let mut paths = Vec::new();
                    if let Some(key) = setting_named(&error) {
                        paths.extend(quick.map(|_| vec!["quick", "settings", id, key]));
                        paths.extend(
                            scenario
                                .iter()
                                .flat_map(|scenario| scenario.paths(&["settings", id, key])),
                        );
                        paths.push([path, &["settings", key]].concat());
                    }
                    paths.push([path, &["name"]].concat());
                    self.source.error_at_first(&paths, &error.to_string())
                })?,
            ),
        };
        let arm = Arm {
            id: id.to_owned(),
            name: entry.name.clone(),
            settings: if let Fitter::Linked(estimator) = &fitter {
                estimator.settings()
            } else {
                settings
            },
            command: entry.command.clone().unwrap_or_default(),
            fingerprint: match &fitter {
                Fitter::Linked(_) => self.registry.fingerprint(&entry.name),
                Fitter::Command(spec) => self
                    .fingerprints
                    .borrow_mut()
                    .entry(path.concat())
                    .or_insert_with(|| fingerprint(spec))
                    .clone(),
            },
            max_n: entry.max_n.map(|size| size.0),
            expected: scenario
                .and_then(|scenario| scenario.get(|entry| entry.expected.get(id).copied())),
            limit: None,
        };
        Ok((arm, fitter))
    }

    fn command(
        &self,
        entry: &EstimatorEntry,
        path: &[&str],
        command: &[String],
        settings: &Settings,
    ) -> Result<CommandSpec> {
        let refuse = |key: &str, fault: &str| self.source.error(&[path, &[key]].concat(), fault);
        if command.first().is_none_or(String::is_empty) {
            return Err(refuse("command", "a command is a list: the program, then its arguments"));
        }
        let seconds = entry.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if !(seconds > 0.0 && seconds <= 1e8) {
            return Err(refuse("timeout", "the timeout is a positive number of seconds"));
        }
        if settings.names().any(|name| {
            name.contains(char::is_whitespace)
                || settings.get(name).is_some_and(|value| value.contains(['\n', '\r']))
        }) {
            return Err(refuse(
                "settings",
                "a command's settings have one-word names and one-line values",
            ));
        }
        let mut accepts = Accepts::default();
        [accepts.missing, accepts.weights, accepts.targets] =
            [Extra::Missing, Extra::Weights, Extra::Targets]
                .map(|extra| entry.accepts.contains(&extra));
        Ok(CommandSpec {
            id: entry.id().to_owned(),
            command: command.to_vec(),
            folder: self.source.folder.clone(),
            timeout: Duration::from_secs_f64(seconds),
            accepts,
            settings: settings.clone(),
        })
    }
}
