//! Opens a run's folder, adds to it, and reads it back.
//!
//! The folder has a manifest that describes the run, a journal to which each finished *unit* (one
//! data set with its fits) is appended, and CSV files that replace the journal when the run ends.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::continuation::carry_over;
use super::journal::{self, Journal};
use super::rows;
use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{Objection, compare_states};
use crate::files::{TEMPORARY_PREFIX, is_ignorable_file};
use crate::manifest::{MANIFEST_FILE, Manifest};
use crate::records::{FitRecord, Records, is_finished};
use crate::results::Results;

const LOCK_FILE: &str = ".lock";

/// Checks stored records against what the present code gives, and objects if they differ.
type Verifier<'a> = dyn Fn(&Records) -> Result<Option<Objection>> + 'a;

/// A folder that this process alone is writing a run to.
pub(crate) struct Folder {
    path: PathBuf,
    journal: Option<Journal>,
    /// The lock is held until the folder is dropped. The system releases it however the process ends.
    _lock: File,
}

impl Folder {
    /// Creates and locks the folder `path`, writes `manifest` to it, and returns the records of any
    /// earlier run there, so that the new run can resume from them. Leftover temporary files are
    /// removed.
    ///
    /// It fails if another process holds the lock, if the folder has other files and no manifest,
    /// or if the new run cannot reuse every stored record. [`reusable_records`] decides the last,
    /// with `verify` to check the stored results. `assume_unchanged` accepts records whose code can
    /// be shown neither to be the same nor to have changed.
    pub(crate) fn open(
        path: &Path,
        manifest: &Manifest,
        verify: &Verifier<'_>,
        assume_unchanged: bool,
    ) -> Result<(Self, Records)> {
        let failed = |error| StudyError::io("write to the folder", path, &error);
        let occupied =
            |fault: &str| Err(StudyError::about_path(StudyErrorKind::FolderOccupied, path, fault));
        fs::create_dir_all(path).map_err(failed)?;
        let entries = fs::read_dir(path).map_err(failed)?.flatten();
        let names: Vec<String> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        let has_manifest = || path.join(MANIFEST_FILE).exists();
        if let Some(name) = names.iter().find(|name| *name != LOCK_FILE && !is_ignorable_file(name))
            && !has_manifest()
        {
            return occupied(&format!(
                "already holds other files ({name}); use a new or empty folder"
            ));
        }

        // Windows locks no handle that is open for appending alone.
        let lock = File::options()
            .create(true)
            .write(true)
            .truncate(false)
            .open(path.join(LOCK_FILE))
            .map_err(failed)?;
        // Any other error means a file system without locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return occupied("is in use: another process is running a study there");
        }
        for name in names.iter().filter(|name| name.starts_with(TEMPORARY_PREFIX)) {
            drop(fs::remove_file(path.join(name)));
        }

        let mut records = Records::new();
        if has_manifest() {
            records = reusable_records(path, manifest, verify, assume_unchanged)?;
        }
        manifest.write(path)?;
        Ok((Self { path: path.to_owned(), journal: None, _lock: lock }, records))
    }

    /// Appends a finished unit to the journal.
    pub(crate) fn append(&mut self, design: &Design, unit: Unit, fits: &[FitRecord]) -> Result<()> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => self.journal.insert(Journal::open(&self.path)?),
        };
        journal.append(design, unit, fits)
    }

    /// Writes the CSV files, and only then removes the journal.
    pub(crate) fn finish(mut self, results: &Results) -> Result<()> {
        self.journal = None;
        rows::write(&self.path, results)?;
        journal::remove(&self.path)
    }
}

/// Reads the records of an earlier run in `path`, and indexes them by the design of `manifest`.
///
/// It fails if that design lacks a stored fit or defines it differently, or if `verify` finds that
/// the code has certainly changed. Unless `assume_unchanged` is set, it also fails in case of
/// doubt: if `verify` cannot confirm the results, or if the values that the user's code reads
/// differ or cannot be hashed.
fn reusable_records(
    path: &Path,
    manifest: &Manifest,
    verify: &Verifier<'_>,
    assume_unchanged: bool,
) -> Result<Records> {
    let earlier = Manifest::read(path)?;
    let stored = read_stored_records(path)?;
    if stored.is_empty() {
        return Ok(stored);
    }
    let context = format!(
        "{} holds the results of a different run, and they will not be replaced",
        path.display()
    );
    let records = carry_over(&earlier, manifest, stored).map_err(|difference| {
        StudyError::new(
            StudyErrorKind::Mismatch,
            format!("{context}: {difference}. Use another folder"),
        )
        .at_path(path)
    })?;
    // The verifier goes first, since it can turn a doubt into a certainty.
    let objections = [
        verify(&records)?,
        compare_states(&earlier.states, &manifest.states, &manifest.design, &records),
    ];
    for objection in objections.into_iter().flatten() {
        objection.enforce(&context, assume_unchanged).map_err(|error| error.at_path(path))?;
    }
    Ok(records)
}

/// Reads the records in both the CSV files and the journal.
fn read_stored_records(path: &Path) -> Result<Records> {
    let manifest = Manifest::read_unmigrated(path)?;
    let mut records = rows::read(path, &manifest.design)?;
    records.extend(journal::read(path, &manifest)?);
    records.retain(|_, fits| fits.iter().any(FitRecord::is_done));
    Ok(records)
}

impl Results {
    /// Reads the folder of a finished run.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref();
        let manifest = Manifest::read(path)?;
        let records = rows::read(path, &manifest.design)?;
        let units = manifest.units();
        let total = units.len();
        let count_finished =
            |records: &Records| units.iter().filter(|unit| is_finished(records, unit)).count();
        if count_finished(&records) < total {
            let finished = count_finished(&read_stored_records(path)?);
            let detail = format!(
                "the run in {} is unfinished, with {finished} of {total} replicates; run its \
                 command again to finish it",
                path.display()
            );
            return Err(StudyError::new(StudyErrorKind::Incomplete, detail).at_path(path));
        }
        if records.len() > total {
            let fault = "has rows that belong to another shard";
            return Err(StudyError::about_path(StudyErrorKind::Mismatch, path, fault));
        }
        Ok(Self::new(manifest, records, total))
    }
}
