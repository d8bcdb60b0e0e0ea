//! Joins the shards of a run.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::states;
use super::store::{Folder, load};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::evidence::{self, Control, Objection};
use crate::manifest::Manifest;
use crate::results::{Outcomes, Results};

fn merge(paths: &[&Path], out: &Path, assume_unchanged: bool) -> Result<Results> {
    let manifests: Vec<Manifest> =
        paths.iter().map(|path| Manifest::read(path)).collect::<Result<_>>()?;
    let first = manifests.first().ok_or_else(|| {
        StudyError::new(StudyErrorKind::InvalidOption, "there are no shards to merge")
    })?;
    let count = first.shard.map_or(0, |shard| shard.count());

    let mut seen: BTreeMap<usize, &Path> = BTreeMap::new();
    for (&path, manifest) in paths.iter().zip(&manifests) {
        let refuse = |fault: String| {
            Err(StudyError::new(StudyErrorKind::Mismatch, format!("{} {fault}", path.display())))
        };
        let Some(shard) = manifest.shard else {
            return refuse("is a whole run, not a shard".to_owned());
        };
        let mismatch = match first.study.difference_in_plan(&manifest.study) {
            None if shard.count() != count => {
                Some(format!("it is one of {} shards, not of {count}", shard.count()))
            }
            None if manifest.program_version != first.program_version => {
                Some(format!("it was run by latentkit {}", manifest.program_version))
            }
            None if manifest.build != first.build => {
                Some("it was run by another build of this program".to_owned())
            }
            difference => difference,
        };
        if let Some(mismatch) = mismatch {
            return refuse(format!(
                "(shard {shard}) does not match {}: {mismatch}",
                paths[0].display()
            ));
        }
        if let Some(other) = seen.insert(shard.index(), path) {
            return refuse(format!("repeats shard {shard}, which is also in {}", other.display()));
        }
    }
    let missing: Vec<String> = (0..count)
        .filter(|index| !seen.contains_key(index))
        .map(|index| format!("{index}/{count}"))
        .collect();
    if !missing.is_empty() {
        return Err(StudyError::new(
            StudyErrorKind::Incomplete,
            format!("missing shard(s): {}", missing.join(", ")),
        ));
    }

    let mut outcomes = Outcomes::new();
    let mut controls = Controls::new();
    for (index, (&path, manifest)) in paths.iter().zip(&manifests).enumerate() {
        let rows = load(path)?.into_outcomes();
        let mut objections = compare_controls(&mut controls, path, manifest);
        if index > 0
            && let Some(doubt) =
                states::first_doubt(&first.states, &manifest.states, &manifest.study, &rows)
        {
            objections.push((paths[0], doubt));
        }
        for (other, objection) in objections {
            if let Some(reason) = objection.reason(assume_unchanged) {
                return Err(StudyError::new(
                    StudyErrorKind::Mismatch,
                    format!("{} does not match {}: {reason}", path.display(), other.display()),
                ));
            }
        }
        outcomes.extend(rows);
    }
    let mut whole = first.clone();
    whole.shard = None;
    whole.controls.clear();
    let compare = |stored: &Outcomes| Ok(compare_rows(stored, &outcomes, &whole));
    let (folder, earlier) = Folder::open(out, &whole, &compare, assume_unchanged)?;
    // What the folder already holds is never replaced, not even by other timings.
    for (unit, fits) in earlier {
        outcomes
            .entry(unit)
            .or_default()
            .iter_mut()
            .zip(fits)
            .filter(|(_, old)| old.is_done())
            .for_each(|(new, old)| *new = old);
    }
    let results = Results::new(whole, outcomes, 0);
    folder.finish(&results)?;
    Ok(results)
}

/// By cell and estimator, the first shard that has a control, with its manifest and that control.
type Controls<'a> = HashMap<(usize, usize), (&'a Path, &'a Manifest, &'a Control)>;

/// Holds the controls of the shard in `path` against those `seen` so far. Each objection names the other shard.
fn compare_controls<'a>(
    seen: &mut Controls<'a>,
    path: &'a Path,
    manifest: &'a Manifest,
) -> Vec<(&'a Path, Objection)> {
    let mut objections = Vec::new();
    for control in &manifest.controls {
        let (other_path, other, earlier) =
            *seen.entry((control.cell, control.estimator)).or_insert((path, manifest, control));
        if earlier.signature.agrees_with(&control.signature) {
            continue;
        }
        let cell = &manifest.study.cells[control.cell];
        let cause = format!(
            "`{}` gave another result on the same replicate of `{}`",
            cell.estimators[control.estimator].label(),
            cell.label()
        );
        // Another result alone may come from another type of CPU, or from code that ignores its seed.
        let objection = if evidence::hashes_differ(&other.states, &manifest.states) {
            Objection::Changed(format!("{cause}, and a value that the study uses has changed"))
        } else {
            Objection::Unverified(cause)
        };
        objections.push((other_path, objection));
    }
    objections
}

/// Holds the rows that the folder for the whole has `stored` against the `merged` ones, where foreign code made them.
fn compare_rows(stored: &Outcomes, merged: &Outcomes, whole: &Manifest) -> Option<Objection> {
    stored.iter().find_map(|(unit, old)| {
        let cell = &whole.study.cells[unit.cell];
        let mut fits = cell.estimators.iter().zip(old.iter().zip(merged.get(unit)?));
        let (arm, _) = fits.find(|(arm, (old, new))| {
            old.is_done()
                && whole.study.depends_on_foreign_code(cell, arm)
                && !old.signature().agrees_with(&new.signature())
        })?;
        let cause = format!("the shards have other results for `{}`", arm.label());
        Some(Objection::Unverified(cause))
    })
}

impl Results {
    /// Reads the folder of a finished run.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        load(folder.as_ref())
    }

    /// Joins the folders of all a run's shards in the folder `out`. Missing, repeated or mismatched shards are refused.
    pub fn merge(shards: &[impl AsRef<Path>], out: impl AsRef<Path>) -> Result<Self> {
        merge(&shards.iter().map(AsRef::as_ref).collect::<Vec<_>>(), out.as_ref(), false)
    }

    /// [`merge`](Self::merge), with the caller vouching for what cannot be verified, as under
    /// [`RunOptions::assume_unchanged`](crate::RunOptions::assume_unchanged).
    pub fn merge_assuming_unchanged(
        shards: &[impl AsRef<Path>],
        out: impl AsRef<Path>,
    ) -> Result<Self> {
        merge(&shards.iter().map(AsRef::as_ref).collect::<Vec<_>>(), out.as_ref(), true)
    }
}
