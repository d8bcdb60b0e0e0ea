//! What resolving any part of a study file needs: the file, its overrides, and errors with their lines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use latentkit_estimators::{Accepts, Error, Place, Settings};

use super::file::{EstimatorEntry, ScenarioEntry, StudyFile};
use super::locate::StudyText;
use super::overrides::Overrides;
use crate::error::{Result, StudyError};
use crate::files::looks_like_formula;
use crate::hash::StableHash;
use crate::outside::CommandSpec;
use crate::registry::Registry;

const DEFAULT_TIMEOUT: f64 = 600.0;

pub(super) struct Resolver<'a> {
    pub file: &'a StudyFile,
    pub source: &'a StudyText,
    pub registry: &'a Registry,
    pub overrides: &'a Overrides,
    /// Of the outside commands, so that each is read once.
    pub fingerprints: RefCell<BTreeMap<String, String>>,
}

/// A scenario, with its position in the file.
#[derive(Clone, Copy)]
pub(super) struct Scenario<'a> {
    pub position: &'a str,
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
    pub(super) fn scenario_error(
        &self,
        scenario: Scenario<'_>,
        keys: &[&str],
        message: &str,
    ) -> StudyError {
        let mut paths = scenario.paths(keys);
        paths.extend([keys.to_vec(), vec!["scenario", scenario.position]]);
        self.source.error_at_first(&paths, message)
    }

    pub(super) fn ids(&self) -> Vec<&'a str> {
        self.file.estimator.iter().map(EstimatorEntry::id).collect()
    }

    /// Names become CSV fields, which must be safe in a spreadsheet and read back as they are.
    pub(super) fn check_name(&self, path: &[&str], name: &str, taken: bool) -> Result<()> {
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

    /// The program `command` of the part `id`, written at `path`.
    pub(super) fn command(
        &self,
        id: &str,
        path: &[&str],
        (command, timeout): (&[String], Option<f64>),
        settings: Settings,
    ) -> Result<CommandSpec> {
        let refuse =
            |key: &str, fault: &str| Err(self.source.error(&[path, &[key]].concat(), fault));
        let seconds = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let is_broken = |name: &str| {
            name.contains(char::is_whitespace)
                || settings.get(name).is_some_and(|value| value.contains(['\n', '\r']))
        };
        if command.first().is_none_or(String::is_empty) {
            return refuse("command", "a command is a list: the program, then its arguments");
        } else if !(seconds > 0.0 && seconds <= 1e8) {
            return refuse("timeout", "the timeout is a positive number of seconds");
        } else if settings.names().any(is_broken) {
            return refuse(
                "settings",
                "a command's settings have one-word names and one-line values",
            );
        }
        let (id, command, folder) = (id.to_owned(), command.to_vec(), self.source.folder.clone());
        Ok(CommandSpec {
            id,
            command,
            folder,
            timeout: Duration::from_secs_f64(seconds),
            accepts: Accepts::default(),
            wants_data: false,
            settings,
        })
    }

    /// A hash of the files that a command names, and of how it is spoken to.
    pub(super) fn fingerprint(&self, spec: &CommandSpec) -> String {
        let (Accepts { missing, weights, targets, .. }, folder) =
            (spec.accepts, spec.folder.clone().unwrap_or_default());
        let terms = format!("{missing} {weights} {targets} {}", spec.timeout.as_millis());
        let read = || {
            spec.command
                .iter()
                .fold(StableHash::new().text(&terms), |hash, word| {
                    hash.text(word).file(&folder.join(word))
                })
                .hexadecimal()
        };
        self.fingerprints
            .borrow_mut()
            .entry(format!("{terms} {}", spec.command.join("\n")))
            .or_insert_with(read)
            .clone()
    }
}
