//! `manifest.json`: which study a folder holds, and which program ran it.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use latentkit_estimators::Catalogue;
use serde::{Deserialize, Serialize};

use crate::design::{Design, MOST_ROWS, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{Control, PartState};
use crate::files::write_atomically;
use crate::hash::StableHash;
use crate::redaction;
use crate::shard::Shard;

pub(crate) const MANIFEST: &str = "manifest.json";

/// The version of the whole folder's format: this file, the CSV files and the journal.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format_version: u32,
    pub program_version: String,
    seed: u64,
    pub command: Vec<String>,
    pub shard: Option<Shard>,
    pub study: Design,
    /// The study file as written.
    pub source: String,
    /// A hash of the program, if the study uses code that another crate added. Shards must agree in it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub build: String,
    /// The values that the study's Python code read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<PartState>,
    /// In a shard, what code that is not latentkit's own gave on data sets that the other shards fit too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
}

impl Manifest {
    /// The manifest of a new run. It holds no absolute path.
    pub(crate) fn new(
        study: &Design,
        source: &str,
        shard: Option<Shard>,
        command: &[String],
    ) -> Result<Self> {
        let redacted = serde_json::to_value(study).and_then(|mut value| {
            redaction::hash_folders(&mut value);
            serde_json::from_value::<Design>(value)
        });
        let study = redacted.map_err(|error| {
            StudyError::new(
                StudyErrorKind::InvalidStudy,
                format!("the study cannot be stored: {error}"),
            )
        })?;
        let program_version = env!("CARGO_PKG_VERSION").to_owned();
        static BUILD: LazyLock<String> = LazyLock::new(|| {
            StableHash::new().file(&std::env::current_exe().unwrap_or_default()).hexadecimal()
        });
        let build = if study.links_other_code() { BUILD.clone() } else { String::new() };
        Ok(Self {
            build,
            format_version: FORMAT_VERSION,
            program_version,
            seed: study.seed,
            command: command.iter().map(|word| redaction::file_name(word)).collect(),
            shard,
            study,
            source: redaction::without_folders(source),
            states: Vec::new(),
            controls: Vec::new(),
        })
    }

    /// The units that the folder is to hold.
    pub(crate) fn units(&self) -> Vec<Unit> {
        self.shard.map_or_else(|| self.study.units().collect(), |shard| shard.units(&self.study))
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(MANIFEST);
        write_atomically(&path, |out| {
            serde_json::to_writer_pretty(&mut *out, self)?;
            writeln!(out)
        })
        .map_err(|error| StudyError::io("write", &path, &error))
    }

    /// The folder's manifest. Where its release lacked a setting, it has the value that reproduces that release.
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let mut manifest = Self::read_as_written(folder)?;
        manifest.study.flatten_labels();
        let catalogue = Catalogue::default();
        let Design { cells, reference, .. } = &mut manifest.study;
        let arms = cells.iter_mut().flat_map(|cell| &mut cell.estimators).chain(reference);
        for arm in arms.filter(|arm| !arm.is_foreign()) {
            if let Ok(estimator) = catalogue.get(&arm.name) {
                // The stored settings come first, which keeps their order, and last, which keeps their values.
                let extended = arm.settings.clone().overridden_by(&estimator.added_settings());
                arm.settings = extended.overridden_by(&arm.settings);
            }
        }
        Ok(manifest)
    }

    /// The folder's manifest with the very settings that its journal's hashes were made of.
    pub(crate) fn read_as_written(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let bytes = fs::read(&path).map_err(|error| StudyError::io("read", &path, &error))?;
        let damaged = |cause: &dyn std::fmt::Display| {
            StudyError::new(
                StudyErrorKind::Unreadable,
                format!("{} is damaged, or is not a study's manifest: {cause}", path.display()),
            )
        };

        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let version = serde_json::from_slice::<Versioned>(&bytes)
            .map_err(|error| damaged(&error))?
            .format_version;
        if version > FORMAT_VERSION {
            return Err(StudyError::new(
                StudyErrorKind::Unreadable,
                format!(
                    "{} has format version {version}, which needs a later latentkit; this one reads up to {FORMAT_VERSION}",
                    path.display()
                ),
            ));
        }
        let manifest: Self = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        let study = &manifest.study;
        let whole = !study.cells.is_empty()
            && !study.metrics.is_empty()
            && study.fit_count() * study.metrics.len() as f64 <= MOST_ROWS
            && study.cells.iter().all(|cell| {
                cell.swept.len() == study.swept.len()
                    && cell
                        .estimators
                        .iter()
                        .all(|arm| cell.swept_values(arm).len() == study.swept.len())
                    && !cell.estimators.is_empty()
                    && !cell.sizes.is_empty()
            })
            && manifest.controls.iter().all(|control| {
                let cell = study.cells.get(control.cell);
                cell.is_some_and(|cell| control.estimator < cell.estimators.len())
            });
        if whole { Ok(manifest) } else { Err(damaged(&"its parts do not fit together")) }
    }
}
