//! Joins the shards of a run.

use std::collections::BTreeMap;
use std::path::Path;

use super::store::{Folder, load};
use crate::error::{Result, StudyError};
use crate::manifest::Manifest;
use crate::results::{Outcomes, Results};

fn merge(paths: &[&Path], out: &Path) -> Result<Results> {
    let manifests: Vec<Manifest> =
        paths.iter().map(|path| Manifest::read(path)).collect::<Result<_>>()?;
    let first =
        manifests.first().ok_or_else(|| StudyError::input("there are no shards to merge"))?;
    let count = first.shard.map_or(0, |shard| shard.count());

    let mut seen: BTreeMap<usize, &Path> = BTreeMap::new();
    for (&path, manifest) in paths.iter().zip(&manifests) {
        let refuse = |fault: String| Err(StudyError::input(format!("{} {fault}", path.display())));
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
        return Err(StudyError::input(format!("missing shard(s): {}", missing.join(", "))));
    }

    let mut outcomes = Outcomes::new();
    for path in paths {
        outcomes.extend(load(path)?.into_outcomes());
    }
    let mut whole = first.clone();
    whole.shard = None;
    let (folder, earlier) = Folder::open(out, &whole, &|_| Ok(None))?;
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

impl Results {
    /// Reads the folder of a finished run.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        load(folder.as_ref())
    }

    /// Joins the folders of all a run's shards in the folder `out`. Missing, repeated or mismatched shards are refused.
    pub fn merge(shards: &[impl AsRef<Path>], out: impl AsRef<Path>) -> Result<Self> {
        merge(&shards.iter().map(AsRef::as_ref).collect::<Vec<_>>(), out.as_ref())
    }
}
