//! What resolving any part of a study file needs: the file, its overrides, and errors with their lines.
//!
//! A `path`, or *key path*, lists the table keys and array indices that lead to an entry of the
//! file.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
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
use crate::source_files::has_absolute_interpreter;

const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;

/// This is about three years. A much longer timeout would overflow a deadline.
const MAX_TIMEOUT_SECONDS: f64 = 1e8;

/// A parsed study file, with everything that is needed to turn its entries into a design.
pub(super) struct Resolver<'a> {
    pub file: &'a StudyFile,
    pub source: &'a StudyText,
    pub registry: &'a Registry,
    pub overrides: &'a Overrides,
    /// A cache of the outside commands' fingerprints, so that their files are read once.
    pub fingerprints: RefCell<BTreeMap<String, String>>,
}

/// A `[[scenario]]` together with the `[common]` table that it falls back on.
#[derive(Clone, Copy)]
pub(super) struct Scenario<'a> {
    /// The scenario's index in the file, as a step of a key path.
    pub index: &'a str,
    pub own: &'a ScenarioEntry,
    pub common: &'a ScenarioEntry,
}

impl<'a> Scenario<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.own.name.as_deref().unwrap_or_default()
    }

    /// The scenario's own value of a `field`, or else that of `[common]`.
    pub(super) fn inherited<T>(&self, field: impl Fn(&'a ScenarioEntry) -> Option<T>) -> Option<T> {
        field(self.own).or_else(|| field(self.common))
    }

    /// The key paths at which `keys` may be written for this scenario: in its own table, or in `[common]`.
    pub(super) fn key_paths(&self, keys: &[&'a str]) -> Vec<Vec<&'a str>> {
        vec![[&["scenario", self.index], keys].concat(), [&["common"], keys].concat()]
    }
}

/// The name of the setting or parameter that `error` is about, if it is about one.
pub(super) fn setting_at_fault(error: &Error) -> Option<&str> {
    match error.place() {
        Place::Setting(name) => Some(name),
        _ => None,
    }
}

impl<'a> Resolver<'a> {
    /// The error for a mistake at `keys`, which may be written in `scenario`, in `[common]` or at the top level.
    pub(super) fn scenario_error(
        &self,
        scenario: Scenario<'_>,
        keys: &[&str],
        message: &str,
    ) -> StudyError {
        let mut paths = scenario.key_paths(keys);
        paths.extend([keys.to_vec(), vec!["scenario", scenario.index]]);
        self.source.error_at_first(&paths, message)
    }

    /// The error for a mistake at `key` of the table at `path`.
    pub(super) fn key_error(&self, path: &[&str], key: &str, message: &str) -> StudyError {
        self.source.error(&[path, &[key]].concat(), message)
    }

    pub(super) fn estimator_ids(&self) -> Vec<&'a str> {
        self.file.estimator.iter().map(EstimatorEntry::id).collect()
    }

    /// Refuses the `name` at `path` if it is blank or the caller found that it `is_duplicate`. It
    /// becomes a CSV field, so a control character or text that a spreadsheet would take for a
    /// formula is refused too.
    pub(super) fn check_name(&self, path: &[&str], name: &str, is_duplicate: bool) -> Result<()> {
        let fault = if name.trim().is_empty() {
            "a name is needed".to_owned()
        } else if is_duplicate {
            format!("`{name}` is used twice; give each its own name, or an estimator its own `id`")
        } else if name.contains(char::is_control) || looks_like_formula(name) {
            format!("{name:?} may not begin with =, +, - or @, or contain a control character")
        } else {
            return Ok(());
        };
        Err(self.source.error(path, &fault))
    }

    /// Describes the outside program of the estimator, data model or metric `id`, whose table is at
    /// `path`.
    ///
    /// It refuses a `command` that names no program, a `timeout` that is not above 0 and at most
    /// [`MAX_TIMEOUT_SECONDS`], and `settings` with whitespace in a name or a line break in a
    /// value. The timeout defaults to [`DEFAULT_TIMEOUT_SECONDS`]. The program runs in the study
    /// file's folder. The caller sets `accepts` and `wants_data` if the defaults do not apply.
    pub(super) fn command_spec(
        &self,
        id: &str,
        path: &[&str],
        command: &[String],
        timeout: Option<f64>,
        settings: Settings,
    ) -> Result<CommandSpec> {
        let refuse = |key: &str, fault: &str| Err(self.key_error(path, key, fault));
        let seconds = timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let breaks_protocol = |name: &str| {
            name.contains(char::is_whitespace)
                || settings.get(name).is_some_and(|value| value.contains(['\n', '\r']))
        };
        if command.first().is_none_or(String::is_empty) {
            return refuse("command", "a command must be a list: the program, then its arguments");
        } else if !(seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS) {
            let fault = format!(
                "the timeout must be a positive number of seconds, at most \
                    {MAX_TIMEOUT_SECONDS:e}"
            );
            return refuse("timeout", &fault);
        } else if settings.names().any(breaks_protocol) {
            return refuse(
                "settings",
                "a command's settings must have one-word names and one-line values",
            );
        }
        Ok(CommandSpec {
            id: id.to_owned(),
            command: command.to_vec(),
            folder: self.source.folder.clone(),
            timeout: Duration::from_secs_f64(seconds),
            accepts: Accepts::default(),
            wants_data: false,
            settings,
        })
    }

    /// A hash of a command's words, of the files that they name, of the inputs that it accepts and of its timeout.
    pub(super) fn command_fingerprint(&self, spec: &CommandSpec) -> String {
        let Accepts { missing, weights, targets, .. } = spec.accepts;
        let options = format!("{missing} {weights} {targets} {}", spec.timeout.as_millis());
        let compute = || {
            let folder = spec.folder.clone().unwrap_or_default();
            let mut hash = StableHash::new().text(&options);
            for (position, word) in spec.command.iter().enumerate() {
                // A result folder keeps only the last part of an absolute path, and must still match itself. An
                // interpreter is then found on the PATH, so it counts by its name alone.
                let path = Path::new(word);
                let Some(name) = path
                    .file_name()
                    .filter(|_| path.is_absolute())
                    .map(|name| name.to_string_lossy())
                else {
                    hash = hash.text(word).file(&folder.join(word));
                    continue;
                };
                hash = match position {
                    0 if has_absolute_interpreter(&spec.command, &folder) => {
                        hash.text(&name).file(&folder.join(&*name))
                    }
                    0 => hash.text(&format!("./{name}")).file(path),
                    _ => hash.text(&name).file(path),
                };
            }
            hash.hexadecimal()
        };
        let key = format!("{options} {}", spec.command.join("\n"));
        self.fingerprints.borrow_mut().entry(key).or_insert_with(compute).clone()
    }
}
