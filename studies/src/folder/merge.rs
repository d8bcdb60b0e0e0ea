//! Joins the shards of a run: the folders of separate processes that each ran some of its
//! replicates.
//!
//! *User code* is an estimator, data model or metric that is not built in. Every shard runs it on a
//! common data set, and these *control fits* show whether the shards ran the same code.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::continuation::check_same_plan;
use super::source::copies_in;
use super::store::Folder;
use super::theory;
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{ControlFit, FitDigest, Objection, compare_states, hashes_differ};
use crate::manifest::Manifest;
use crate::records::Records;
use crate::results::Results;
use crate::revision::Revision;

/// The folder of one shard.
struct ShardFolder<'a> {
    path: &'a Path,
    manifest: Manifest,
}

impl Results {
    /// Joins the folders of all a run's shards in the folder `out`. Fits that `out` already holds
    /// are kept.
    ///
    /// Missing, repeated or mismatched shards are refused. So are shards whose user code cannot be
    /// shown to be the same, unless `assume_unchanged` is set.
    pub fn merge(
        shards: &[impl AsRef<Path>],
        out: impl AsRef<Path>,
        assume_unchanged: bool,
    ) -> Result<Self> {
        let mut folders = Vec::new();
        for path in shards.iter().map(AsRef::as_ref) {
            folders.push(ShardFolder { path, manifest: Manifest::read(path)? });
        }
        check_partition(&folders)?;
        let mut merged = read_consistent_records(&folders, assume_unchanged)?;

        // One shard has worked out the theory for all.
        let theories =
            folders.iter().map(|shard| theory::read(shard.path)).collect::<Result<Vec<_>>>()?;
        let ShardFolder { path: first, mut manifest } = folders.swap_remove(0);
        manifest.shard = None;
        manifest.controls.clear();
        let verify = |stored: &Records, revision: Option<&Revision>| {
            Ok(match revision {
                Some(_) => Some(Objection::Changed("it has other metrics or estimands".to_owned())),
                None => compare_records(stored, &merged, &manifest),
            })
        };
        let (folder, stored) = Folder::open(out.as_ref(), &manifest, &verify, assume_unchanged)?;
        folder.write_source(&manifest, &copies_in(first, &manifest))?;
        // What the folder already holds is never replaced, not even by other timings.
        for (unit, stored_fits) in stored.records {
            for (fit, stored_fit) in merged.entry(unit).or_default().iter_mut().zip(stored_fits) {
                if stored_fit.is_done() {
                    *fit = stored_fit;
                }
            }
        }
        let mut results = Self::new(manifest, merged, 0);
        results.theory = theories.into_iter().find(|theory| !theory.is_empty()).unwrap_or_default();
        folder.finish(&results)?;
        Ok(results)
    }
}

/// Checks that `folders` are the shards of one run, each exactly once. They must agree in their
/// plan, their number of shards, and the program's version and build.
fn check_partition(folders: &[ShardFolder<'_>]) -> Result<()> {
    let Some(first) = folders.first() else {
        return Err(StudyError::new(StudyErrorKind::InvalidOption, "there are no shards to merge"));
    };
    let count = first.manifest.shard.map_or(0, |shard| shard.count());
    let mut seen: BTreeMap<usize, &Path> = BTreeMap::new();
    for ShardFolder { path, manifest } in folders {
        let refuse =
            |fault: &str| Err(StudyError::about_path(StudyErrorKind::Mismatch, path, fault));
        let Some(shard) = manifest.shard else {
            return refuse("is a whole run, not a shard");
        };
        let mismatch = |difference: &str| {
            refuse(&format!(
                "(shard {shard}) does not match {}: {difference}",
                first.path.display()
            ))
        };
        if let Err(difference) = check_same_plan(&manifest.design, &first.manifest.design) {
            return mismatch(&difference);
        } else if shard.count() != count {
            return mismatch(&format!("it is one of {} shards, not of {count}", shard.count()));
        } else if manifest.program_version != first.manifest.program_version {
            return mismatch(&format!("it was run by latentkit {}", manifest.program_version));
        } else if manifest.build != first.manifest.build {
            return mismatch("it was run by another build of this program");
        } else if let Some(other) = seen.insert(shard.index(), path) {
            return refuse(&format!("repeats shard {shard}, which is also in {}", other.display()));
        }
    }
    let missing: Vec<String> = (0..count)
        .filter(|index| !seen.contains_key(index))
        .map(|index| format!("{index}/{count}"))
        .collect();
    if !missing.is_empty() {
        let detail = format!("these shards are missing: {}", missing.join(", "));
        return Err(StudyError::new(StudyErrorKind::Incomplete, detail));
    }
    Ok(())
}

/// Reads the records of all the shards. It fails if their control fits disagree, or if the values
/// that their user code read differ or cannot be hashed. With `assume_unchanged` it fails only if
/// both a control fit and a hash of those values differ.
fn read_consistent_records(folders: &[ShardFolder<'_>], assume_unchanged: bool) -> Result<Records> {
    let mut merged = Records::new();
    // For each (cell, estimator), the first control fit and the shard that made it.
    let mut first_controls = HashMap::new();
    for (index, folder) in folders.iter().enumerate() {
        let ShardFolder { path, manifest } = folder;
        let records = Results::load(path)?.into_records();
        let enforce = |objection: Objection, other: &ShardFolder<'_>| {
            let context = format!("{} does not match {}", path.display(), other.path.display());
            objection.enforce(&context, assume_unchanged).map_err(|error| error.at_path(path))
        };
        for control in &manifest.controls {
            let (first, other) = *first_controls
                .entry((control.cell, control.estimator))
                .or_insert((control, folder));
            if !first.digest.agrees_with(&control.digest) {
                enforce(control_objection(control, manifest, &other.manifest), other)?;
            }
        }
        if index > 0
            && let Some(objection) = compare_states(
                &folders[0].manifest.states,
                &manifest.states,
                &manifest.design,
                &records,
            )
        {
            enforce(objection, &folders[0])?;
        }
        merged.extend(records);
    }
    Ok(merged)
}

/// The reason to refuse a `control` fit that differs between the shards of `manifest` and `other`:
/// `Changed` if the hashes of the values that the user code read differ too, and otherwise
/// `Unverified`.
fn control_objection(control: &ControlFit, manifest: &Manifest, other: &Manifest) -> Objection {
    let cell = &manifest.design.cells[control.cell];
    let arm = cell.estimators[control.estimator].label();
    let cause = format!("`{arm}` gave another result on the same replicate of `{}`", cell.label());
    // Another result alone may come from another type of CPU, or from code that ignores its seed.
    if hashes_differ(&other.states, &manifest.states) {
        Objection::Changed(format!("{cause}, and a value that the study uses has changed"))
    } else {
        Objection::Unverified(cause)
    }
}

/// Returns an `Unverified` objection if a fit that depends on user code differs, beyond rounding,
/// between the output folder's `stored` records and the `merged` ones.
fn compare_records(stored: &Records, merged: &Records, manifest: &Manifest) -> Option<Objection> {
    for (unit, stored_fits) in stored {
        let cell = &manifest.design.cells[unit.cell];
        let Some(merged_fits) = merged.get(unit) else { continue };
        for ((arm, old), new) in cell.estimators.iter().zip(stored_fits).zip(merged_fits) {
            if old.is_done()
                && manifest.design.depends_on_user_code(cell, arm)
                && !FitDigest::new(old).agrees_with(&FitDigest::new(new))
            {
                let cause = format!("the shards have other results for `{}`", arm.label());
                return Some(Objection::Unverified(cause));
            }
        }
    }
    None
}
