//! Opens a run's folder, adds to it, and reads it back.
//!
//! The folder has a manifest that describes the run, a journal to which each finished *unit* (one
//! data set with its fits) is appended, and CSV files that replace the journal when the run ends.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::continuation::carry_over;
use super::journal::{self, Journal};
use super::{rows, source, theory};
use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{Objection, compare_states};
use crate::files::{TEMPORARY_PREFIX, is_ignorable_file};
use crate::manifest::{MANIFEST_FILE, Manifest};
use crate::records::{FitRecord, Records, is_finished};
use crate::results::Results;
use crate::revision::Revision;
use crate::source_files::SourceFile;
use crate::theory_record::CellTheory;

const LOCK_FILE: &str = ".lock";

/// Checks stored records against what the present code gives, and objects if they differ. If there is
/// a revision, the records lack what it adds.
type Verifier<'a> = dyn Fn(&Records, Option<&Revision>) -> Result<Option<Objection>> + 'a;

/// What a folder holds that a run can use.
#[derive(Default)]
pub(crate) struct Holdings {
    /// The fits that have all of the run's metrics and estimands.
    pub records: Records,
    /// What the run adds to stored fits, if anything.
    pub revision: Option<Revision>,
    /// The stored fits that lack those additions.
    pub outdated: Records,
    /// The stored theory, if the design is the same.
    pub theory: Vec<CellTheory>,
}

/// A folder that this process alone is writing a run to.
pub(crate) struct Folder {
    path: PathBuf,
    journal_path: PathBuf,
    journal: Option<Journal>,
    /// The lock is held until the folder is dropped. The system releases it however the process ends.
    _lock: File,
}

impl Folder {
    /// Creates and locks the folder `path`, writes `manifest` to it, and returns the records of any
    /// earlier run there, so that the new run can resume from them. Leftover temporary files are
    /// removed. If the run revises stored fits, its manifest is written only when it finishes.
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
    ) -> Result<(Self, Holdings)> {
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
                "already contains other files ({name}); use a new or empty folder"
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

        let mut holdings = Holdings::default();
        if has_manifest() {
            holdings = reusable_records(path, manifest, verify, assume_unchanged)?;
            if !holdings.records.is_empty() && Manifest::read(path)?.design == manifest.design {
                holdings.theory = theory::read(path).unwrap_or_default();
            }
        }
        let journal_path = if holdings.revision.is_some() {
            journal::revision_path(path, manifest)
        } else {
            theory::write(path, &holdings.theory)?;
            manifest.write(path)?;
            journal::usual_path(path)
        };
        Ok((Self { path: path.to_owned(), journal_path, journal: None, _lock: lock }, holdings))
    }

    /// Writes the study file of `manifest` to the folder, with copies of the `files` that it names.
    pub(crate) fn write_source(&self, manifest: &Manifest, files: &[SourceFile]) -> Result<()> {
        source::write(&self.path, manifest, files)
    }

    /// Appends a finished unit to the journal.
    pub(crate) fn append(&mut self, design: &Design, unit: Unit, fits: &[FitRecord]) -> Result<()> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => self.journal.insert(Journal::open(self.journal_path.clone())?),
        };
        journal.append(design, unit, fits)
    }

    /// Writes the theory, commits any revision, writes the CSV files, and only then removes the journal.
    pub(crate) fn finish(mut self, results: &Results) -> Result<()> {
        theory::write(&self.path, &results.theory)?;
        let journal = self.journal.take();
        if self.journal_path != journal::usual_path(&self.path) {
            journal.map(Journal::close).transpose()?;
            results.manifest().write(&self.path)?;
            journal::adopt_revision(&self.path, results.manifest())?;
        } else {
            drop(journal);
        }
        rows::write(&self.path, results)?;
        journal::remove_all(&self.path)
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
) -> Result<Holdings> {
    let earlier = Manifest::read(path)?;
    journal::adopt_revision(path, &earlier)?;
    let stored = read_stored_records(path)?;
    if stored.is_empty() {
        return Ok(Holdings::default());
    }
    let context = format!(
        "{} contains the results of a different run, and they will not be replaced",
        path.display()
    );
    let mismatch = |difference: String| {
        let detail = format!("{context}: {difference}. Use another folder");
        StudyError::new(StudyErrorKind::Mismatch, detail).at_path(path)
    };
    let records = carry_over(&earlier, manifest, stored).map_err(mismatch)?;
    let revision = Revision::new(&earlier.design, &manifest.design, &records).map_err(mismatch)?;
    // The verifier goes first, since it can turn a doubt into a certainty.
    let objections = [
        verify(&records, revision.as_ref())?,
        compare_states(&earlier.states, &manifest.states, &manifest.design, &records),
    ];
    for objection in objections.into_iter().flatten() {
        objection.enforce(&context, assume_unchanged).map_err(|error| error.at_path(path))?;
    }
    if revision.is_none() {
        return Ok(Holdings { records, ..Holdings::default() });
    }
    Ok(Holdings {
        records: revised_so_far(path, manifest, verify)?,
        revision,
        outdated: records,
        theory: Vec::new(),
    })
}

/// Reads the fits that an interrupted revision towards `manifest` had finished. If they are not known
/// to be this run's, the revision starts again, which loses no stored row.
fn revised_so_far(path: &Path, manifest: &Manifest, verify: &Verifier<'_>) -> Result<Records> {
    let journal_path = journal::revision_path(path, manifest);
    if let Ok(records) = journal::read(&journal_path, manifest)
        && verify(&records, None)?.is_none()
    {
        return Ok(records);
    }
    journal::remove(&journal_path)?;
    Ok(Records::new())
}

/// Reads the records in both the CSV files and the journal.
pub(super) fn read_stored_records(path: &Path) -> Result<Records> {
    let manifest = Manifest::read_unmigrated(path)?;
    let mut records = rows::read(path, &manifest.design)?;
    records.extend(journal::read(&journal::current_path(path, &manifest), &manifest)?);
    records.retain(|_, fits| fits.iter().any(FitRecord::is_done));
    Ok(records)
}

impl Results {
    /// Reads the folder of a finished run.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref();
        let manifest = Manifest::read(path)?;
        let mut records = rows::read(path, &manifest.design)?;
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
        // A revision that was committed may not have reached the CSV files.
        if journal::current_path(path, &manifest).exists() {
            records = read_stored_records(path)?;
        }
        if records.len() > total {
            let fault = "has rows that belong to another shard";
            return Err(StudyError::about_path(StudyErrorKind::Mismatch, path, fault));
        }
        let mut results = Self::new(manifest, records, total);
        results.theory = theory::read(path)?;
        Ok(results)
    }
}
