//! Runs a study: checks that it can run, draws trial data sets to learn their shapes, and runs the
//! replicates that its folder does not hold yet.
//!
//! A *cell* is one scenario at one point of its parameter sweep, and a *unit* is one simulated data
//! set with its fits.

mod alignment;
mod delegation;
mod estimands;
mod guard;
mod options;
mod parallel;
mod planning;
mod probe;
mod replay;
mod replicate;
mod requirements;
mod revise;
mod trial;

pub use delegation::{Delegate, UnitServer};
pub use options::RunOptions;
pub(crate) use requirements::require_runnable;

use std::cmp::Reverse;
use std::sync::Arc;

use latentkit_estimators::memory;

use crate::error::{Result, StudyError, StudyErrorKind};
use crate::folder::{Folder, Holdings};
use crate::manifest::Manifest;
use crate::models::Sample;
use crate::plan::Plan;
use crate::records::{Records, is_finished};
use crate::results::Results;
use crate::revision::Revision;
use crate::seeds::Seeds;
use crate::source_files::{SourceFile, with_distinct_names};
use crate::spec::ResolvedStudy;
use parallel::Collector;
use planning::Purpose;
use replay::Replayer;
use replicate::UnitRunner;

/// The number of replicates that a pilot run asks for is rounded up to a multiple of this.
const REPLICATE_STEP: f64 = 10.0;

/// Runs `study`, whose file has the text `source`.
///
/// If the study has a target for the Monte Carlo standard error, a pilot run of R replicates comes
/// first. Each cell then gets R (s / target)² replicates, where s is the pilot's largest standard
/// error of the first metric. That is rounded up to a multiple of `REPLICATE_STEP`, and kept
/// between R and the study's maximum.
pub(crate) fn run(study: &ResolvedStudy, source: &str, options: &RunOptions) -> Result<Results> {
    require_runnable(study, options.allow_commands)?;
    requirements::require_memory(study, options.thread_count())?;
    let mut study = probe::probe(study, &options.cancel)?;
    let Some(target) = study.precision_target else {
        return run_design(&study, source, options, Records::new());
    };

    // Every shard runs the whole pilot, so that all of them plan the same replicates.
    let pilot_options = RunOptions { folder: None, shard: None, ..options.clone() };
    let pilot_study = ResolvedStudy { has_theory: false, ..study.clone() };
    let pilot = run_design(&pilot_study, source, &pilot_options, Records::new())?;
    for (index, cell) in study.design.cells.iter_mut().enumerate() {
        // The Monte Carlo standard error falls as one over the square root of the replicates.
        let pilot_count = cell.replicate_count();
        let needed = pilot_count as f64 * (pilot.largest_mcse(index) / target.mcse).powi(2);
        let rounded = ((needed / REPLICATE_STEP).ceil() * REPLICATE_STEP) as usize;
        cell.replicates = vec![(0, rounded.min(target.max_replicates).max(pilot_count))];
    }
    require_runnable(&study, options.allow_commands)?;
    run_design(&study, source, options, pilot.into_records())
}

/// Works out the theory of `study`, with the rows needed for a mean error of `target_error`.
pub(crate) fn plan(study: &ResolvedStudy, target_error: f64, options: &RunOptions) -> Result<Plan> {
    if !(target_error > 0.0 && target_error < 1.0) {
        return Err(StudyError::invalid_override(
            "error",
            format!("must be above 0 and below 1, and is {target_error}"),
        ));
    }
    require_runnable(study, options.allow_commands)?;
    let study = probe::probe(study, &options.cancel)?;
    let cells = planning::theory(&study, Purpose::Plan, target_error, options)?;
    Ok(Plan::new(study.design, cells))
}

/// Runs the units that neither the folder nor the `pilot` records hold, and writes the folder's
/// files. After an error or a cancellation, the units that had finished stay in the folder's
/// journal.
fn run_design(
    study: &ResolvedStudy,
    source: &str,
    options: &RunOptions,
    mut pilot: Records,
) -> Result<Results> {
    let design = &study.design;
    let threads = options.thread_count();
    requirements::require_memory(study, threads)?;
    let mut manifest = Manifest::new(design, source, options.shard, &options.command)?;
    manifest.states.clone_from(&options.states);
    let files = files_to_copy(study, options);
    manifest.record_sources(&files, options.provenance.as_ref());
    let units = manifest.units();
    let replayer = || Replayer::new(study, &options.cancel);
    if options.shard.is_some() {
        manifest.controls = replayer().control_fits(&units)?;
    }
    let verify =
        |stored: &Records, revision: Option<&Revision>| replayer().verify(stored, revision);
    let opened = options
        .folder
        .as_ref()
        .map(|path| Folder::open(path, &manifest, &verify, options.assume_unchanged));
    let (mut folder, stored) = opened.transpose()?.unzip();
    if let Some(folder) = &folder {
        folder.write_source(&manifest, &files)?;
    }
    let Holdings { mut records, revision, outdated, theory } = stored.unwrap_or_default();
    let revised = outdated.len();

    let mut resumed = 0;
    let mut pending = Vec::new();
    for &unit in &units {
        if is_finished(&records, &unit) {
            resumed += 1;
        } else if let Some(fits) = pilot.remove(&unit).filter(|_| !outdated.contains_key(&unit)) {
            records.insert(unit, fits);
        } else {
            pending.push(unit);
        }
    }
    // Every round of replicates costs the same, so the time left is known early. Within a round the
    // large units go first, so the threads finish together.
    pending.sort_by_key(|&unit| (unit.replicate, Reverse(design.cost(unit))));

    let collector = Collector {
        records: &mut records,
        outdated,
        folder: folder.as_mut(),
        stored_design: &manifest.design,
    };
    let outcome =
        parallel::run_units(study, &pending, revision.as_ref(), threads, options, collector);
    let total = units.len();
    let finished = units.iter().filter(|unit| is_finished(&records, unit)).count();
    if outcome.is_err() || finished < total {
        let error = outcome.err().unwrap_or_else(StudyError::interrupted);
        if error.kind() == StudyErrorKind::Unverified {
            return Err(error);
        }
        let advice = if folder.is_some() {
            "; the same command resumes from the saved replicates"
        } else {
            ""
        };
        return Err(
            error.followed_by(&format!(", with {finished} of {total} replicates done{advice}"))
        );
    }

    let mut results = Results::new(manifest, records, resumed);
    results.revised = revised;
    if study.has_theory && options.shard.is_none_or(|shard| shard.index() == 0) {
        results.theory = theory;
        if results.theory.is_empty() {
            results.theory = planning::theory(study, Purpose::Run, Plan::DEFAULT_ERROR, options)?;
        }
    }
    if let Some(folder) = folder {
        folder.finish(&results)?;
    }
    Ok(results)
}

/// The files that the folder keeps copies of: those that `study` names, and a front end's scripts.
fn files_to_copy(study: &ResolvedStudy, options: &RunOptions) -> Vec<SourceFile> {
    let mut files = study.files.clone();
    files.retain(|file| options.allow_commands || !file.needs_trust);
    for (name, origin) in options.provenance.iter().flat_map(|provenance| &provenance.scripts) {
        files.push(SourceFile { name: name.clone(), origin: origin.clone(), needs_trust: false });
    }
    with_distinct_names(files)
}

/// Draws the data set that a run would use for the first cell, at size `n` and in `replicate`. A
/// data model in an outside program is refused unless `allow_commands` is set.
pub(crate) fn simulate(
    study: &ResolvedStudy,
    n: usize,
    replicate: usize,
    allow_commands: bool,
) -> Result<Sample> {
    let cell = &study.design.cells[0];
    let source = study.parts[0].source(n);
    if !cell.command.is_empty() && !allow_commands {
        return Err(requirements::commands_not_allowed(&cell.label(), &cell.command));
    }
    let task = || format!("a data set of {n} × {}", source.columns);
    memory::require(requirements::draw_bytes(source, n, true), task)
        .map_err(|error| StudyError::new(StudyErrorKind::TooLarge, error.to_string()))?;
    let draw = Seeds::new(cell.seed_hash(study.design.seed), n, replicate).draw(true);
    match UnitRunner::new(study, Arc::default()).draw(source, &draw)? {
        Ok(drawn) => Ok(drawn.sample),
        Err(cause) => {
            Err(StudyError::new(StudyErrorKind::UnusablePart, format!("{}: {cause}", cell.label())))
        }
    }
}
