//! `manifest.json`: which study a folder holds, and which program ran it.

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fmt, fs};

use latentkit_estimators::Catalogue;
use serde::{Deserialize, Serialize};

use crate::design::{Cell, Design, MAX_ROWS, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{ControlFit, PartState};
use crate::files::write_atomically;
use crate::hash::StableHash;
use crate::redaction;
use crate::shard::Shard;
use crate::source_files::{Provenance, SourceFile, plain_path};

pub(crate) const MANIFEST_FILE: &str = "manifest.json";

/// The version of the whole folder's format: this file, the CSV files and the journal.
const FORMAT_VERSION: u32 = 1;

static EXECUTABLE_HASH: LazyLock<String> =
    LazyLock::new(|| StableHash::new().file(&env::current_exe().unwrap_or_default()).hexadecimal());

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format_version: u32,
    pub program_version: String,
    seed: u64,
    /// The command line that repeats the run.
    pub command: Vec<String>,
    pub shard: Option<Shard>,
    #[serde(rename = "study")]
    pub design: Design,
    /// The study file as written.
    pub source: String,
    /// The paths of the other files that the folder has copies of, under `source`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The study's Python code, and the versions of the packages that it uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
    /// A hash of the executable, if the study uses code that another crate added. Shards must agree in it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub build: String,
    /// The values that the study's Python code read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<PartState>,
    /// In a shard, what user code gave on data sets that the other shards fit too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<ControlFit>,
}

impl Manifest {
    /// The manifest of a new run, with every absolute path redacted.
    pub(crate) fn new(
        design: &Design,
        source: &str,
        shard: Option<Shard>,
        command: &[String],
    ) -> Result<Self> {
        let unstorable = |error| {
            StudyError::new(
                StudyErrorKind::InvalidStudy,
                format!("the study cannot be stored: {error}"),
            )
        };
        let mut redacted = serde_json::to_value(design).map_err(unstorable)?;
        redaction::hash_folders(&mut redacted);
        Ok(Self {
            format_version: FORMAT_VERSION,
            program_version: env!("CARGO_PKG_VERSION").to_owned(),
            seed: design.seed,
            command: command.iter().map(|word| redaction::file_name(word)).collect(),
            shard,
            design: serde_json::from_value(redacted).map_err(unstorable)?,
            source: redaction::without_folders(source),
            files: Vec::new(),
            provenance: None,
            build: if design.links_other_code() { EXECUTABLE_HASH.clone() } else { String::new() },
            states: Vec::new(),
            controls: Vec::new(),
        })
    }

    /// Records the `files` that the folder has copies of, and the `provenance` of a front end's code.
    pub(crate) fn record_sources(&mut self, files: &[SourceFile], provenance: Option<&Provenance>) {
        self.files = files.iter().map(|file| file.name.clone()).collect();
        self.provenance = provenance.map(|given| Provenance {
            code: given.code.iter().map(|text| redaction::without_folders(text)).collect(),
            packages: given.packages.clone(),
            scripts: Vec::new(),
        });
    }

    /// The data sets that the folder holds once its run is finished: those of its shard, or else
    /// all.
    pub(crate) fn units(&self) -> Vec<Unit> {
        match self.shard {
            Some(shard) => shard.units(&self.design),
            None => self.design.units(),
        }
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(MANIFEST_FILE);
        write_atomically(&path, |out| {
            serde_json::to_writer_pretty(&mut *out, self)?;
            writeln!(out)
        })
        .map_err(|error| StudyError::io("write", &path, &error))
    }

    /// Reads the folder's manifest and brings it up to date. Labels are put on one line, and each
    /// setting that a built-in estimator has gained since the run gets the value that reproduces
    /// the old behaviour.
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let mut manifest = Self::read_unmigrated(folder)?;
        manifest.design.flatten_labels();
        let catalogue = Catalogue::default();
        let Design { cells, reference, .. } = &mut manifest.design;
        let arms = cells.iter_mut().flat_map(|cell| &mut cell.estimators).chain(reference);
        for arm in arms.filter(|arm| !arm.is_user_code()) {
            if let Ok(estimator) = catalogue.get(&arm.name) {
                // The stored settings come first, which keeps their order, and last, which keeps their values.
                let extended = arm.settings.clone().overridden_by(&estimator.added_settings());
                arm.settings = extended.overridden_by(&arm.settings);
            }
        }
        Ok(manifest)
    }

    /// Reads the folder's manifest without adding newer settings, so that it matches the hashes in
    /// the folder's journal. A damaged file or a later format version is an error.
    pub(crate) fn read_unmigrated(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }

        let path = folder.join(MANIFEST_FILE);
        let bytes = fs::read(&path).map_err(|error| StudyError::io("read", &path, &error))?;
        let unreadable =
            |fault: String| StudyError::about_path(StudyErrorKind::Unreadable, &path, &fault);
        let damaged = |cause: &dyn fmt::Display| {
            unreadable(format!("is damaged, or is not a study's manifest: {cause}"))
        };
        let Versioned { format_version } =
            serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        if format_version > FORMAT_VERSION {
            return Err(unreadable(format!(
                "has format version {format_version}, which needs a later latentkit; this one \
                 reads up to {FORMAT_VERSION}"
            )));
        }
        let manifest: Self = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        if !manifest.is_consistent() {
            return Err(damaged(&"its parts are inconsistent"));
        }
        Ok(manifest)
    }

    /// Whether the lengths and indices agree, so that a damaged file cannot cause a panic later.
    fn is_consistent(&self) -> bool {
        let design = &self.design;
        let width = design.swept.len();
        let is_valid_cell = |cell: &Cell| {
            !cell.estimators.is_empty()
                && !cell.sizes.is_empty()
                && cell.swept.len() == width
                && cell.estimators.iter().all(|arm| cell.swept_values(arm).len() == width)
        };
        let is_valid_control = |control: &ControlFit| {
            design
                .cells
                .get(control.cell)
                .is_some_and(|cell| control.estimator < cell.estimators.len())
        };
        !design.cells.is_empty()
            && !design.metrics.is_empty()
            && design.fit_count() * design.metrics.len() as f64 <= MAX_ROWS
            && design.cells.iter().all(is_valid_cell)
            && self.controls.iter().all(is_valid_control)
            && self.files.iter().all(|name| plain_path(name).is_some())
    }
}
