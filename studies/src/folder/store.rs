//! Opens a run's folder, adds to it, and reads it back.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::journal::{self, Journal};
use super::{rows, states};
use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::Objection;
use crate::files::{TEMPORARY_PREFIX, is_ignorable_file};
use crate::manifest::{MANIFEST, Manifest};
use crate::results::{Outcome, Outcomes, Results};

const LOCK: &str = ".lock";

/// Says why stored outcomes are not what this program gives, if they are not.
pub(crate) type Replay<'a> = dyn Fn(&Outcomes) -> Result<Option<Objection>> + 'a;

/// A folder that this process alone is writing a run to.
pub(crate) struct Folder {
    path: PathBuf,
    journal: Option<Journal>,
    /// Held until the folder is dropped. The system releases it however the process ends.
    _lock: File,
}

impl Folder {
    /// Takes `path` for the run of `manifest`, and returns the units that it already holds.
    ///
    /// A folder is refused if it has anything that the run would not write again, bit for bit.
    pub(crate) fn open(
        path: &Path,
        manifest: &Manifest,
        replay: &Replay<'_>,
        assume_unchanged: bool,
    ) -> Result<(Self, Outcomes)> {
        let failed = |error| StudyError::io("write to the folder", path, &error);
        fs::create_dir_all(path).map_err(failed)?;
        let names: Vec<String> = fs::read_dir(path)
            .map_err(failed)?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        let has_manifest = || path.join(MANIFEST).exists();
        if let Some(name) = names
            .iter()
            .find(|name| *name != LOCK && !is_ignorable_file(name))
            .filter(|_| !has_manifest())
        {
            return Err(StudyError::new(
                StudyErrorKind::FolderOccupied,
                format!(
                    "{} already holds other files ({name}); give --out a new or empty folder",
                    path.display()
                ),
            ));
        }
        // Windows locks no handle that is open for appending alone.
        let lock = File::options()
            .create(true)
            .write(true)
            .truncate(false)
            .open(path.join(LOCK))
            .map_err(failed)?;
        // Any other error is a file system without locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(StudyError::new(
                StudyErrorKind::FolderOccupied,
                format!("another process is running a study in {}", path.display()),
            ));
        }
        for name in names.iter().filter(|name| name.starts_with(TEMPORARY_PREFIX)) {
            drop(fs::remove_file(path.join(name)));
        }
        let earlier = if has_manifest() {
            earlier_outcomes(path, manifest, replay, assume_unchanged)?
        } else {
            Outcomes::new()
        };
        manifest.write(path)?;
        Ok((Self { path: path.to_owned(), journal: None, _lock: lock }, earlier))
    }

    /// Puts a finished unit on disk.
    pub(crate) fn append(
        &mut self,
        design: &Design,
        unit: Unit,
        outcomes: &[Outcome],
    ) -> Result<()> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => self.journal.insert(Journal::open(&self.path)?),
        };
        journal.append(design, unit, outcomes)
    }

    /// Writes the rows in their order, and only then lets the journal go.
    pub(crate) fn finish(mut self, results: &Results) -> Result<()> {
        self.journal = None;
        rows::write(&self.path, results)?;
        journal::remove(&self.path)
    }
}

/// The units of an earlier run in `path`, if the run of `manifest` continues or extends it.
fn earlier_outcomes(
    path: &Path,
    manifest: &Manifest,
    replay: &Replay<'_>,
    assume_unchanged: bool,
) -> Result<Outcomes> {
    let earlier = Manifest::read(path)?;
    let saved = saved_outcomes(path)?;
    if saved.is_empty() {
        return Ok(saved);
    }
    let refusal = |difference| {
        StudyError::new(
            StudyErrorKind::Mismatch,
            format!(
                "{} holds the results of a different run, and they will not be replaced: {difference}. Give --out another folder",
                path.display()
            ),
        )
    };
    let outcomes = manifest.continues(&earlier, saved).map_err(refusal)?;
    let doubt = states::first_doubt(&earlier.states, &manifest.states, &manifest.study, &outcomes);
    // The replay goes first, since it can turn a doubt into a certainty.
    let objections = [replay(&outcomes)?, doubt].into_iter().flatten();
    match objections.filter_map(|objection| objection.reason(assume_unchanged)).next() {
        Some(reason) => Err(refusal(reason)),
        None => Ok(outcomes),
    }
}

fn saved_outcomes(path: &Path) -> Result<Outcomes> {
    let manifest = &Manifest::read_as_written(path)?;
    let mut outcomes = rows::read(path, &manifest.study)?;
    outcomes.extend(journal::read(path, manifest)?);
    outcomes.retain(|_, fits| fits.iter().any(Outcome::is_done));
    Ok(outcomes)
}

/// The results of the finished run in `path`.
pub(super) fn load(path: &Path) -> Result<Results> {
    let manifest = Manifest::read(path)?;
    let outcomes = rows::read(path, &manifest.study)?;
    let units = manifest.units();
    let finished = |outcomes: &Outcomes| {
        units
            .iter()
            .filter(|unit| outcomes.get(unit).is_some_and(|fits| fits.iter().all(Outcome::is_done)))
            .count()
    };
    let found = finished(&outcomes);
    if found < units.len() {
        let found = finished(&saved_outcomes(path)?);
        return Err(StudyError::new(
            StudyErrorKind::Incomplete,
            format!(
                "the run in {} is unfinished, with {found} of {} replicates; run its command again to finish it",
                path.display(),
                units.len()
            ),
        ));
    }
    if outcomes.len() > found {
        return Err(StudyError::new(
            StudyErrorKind::Mismatch,
            format!("{} has rows that belong to another shard", path.display()),
        ));
    }
    Ok(Results::new(manifest, outcomes, found))
}
