//! The journal of a run under way: a line for each finished unit, behind a checksum.
//!
//! A line that a crash or a full disk cut short fails its checksum, and its unit is simply run again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::design::{Alignment, Arm, Cell, Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::files::unless_unsupported;
use crate::hash::StableHash;
use crate::manifest::Manifest;
use crate::results::{Kept, Outcome, Outcomes, Status};

const NAME: &str = "journal.log";

/// A written line survives the process at once. This often, it is made to survive the machine too.
const SYNC_EVERY: Duration = Duration::from_secs(10);

/// A cell is named by its values and not its index, which an extension of the run can change.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// A hash of all that decides the data set and its scores. The first release wrote none.
    #[serde(default)]
    run: String,
    scenario: String,
    swept: Vec<String>,
    #[serde(default)]
    point: Vec<(String, String)>,
    n: usize,
    replicate: usize,
    fits: Vec<StoredFit>,
}

#[derive(Serialize, Deserialize)]
struct StoredFit {
    values: Vec<(Option<f64>, Status)>,
    seconds: Option<f64>,
    reason: String,
    /// A hash of the estimator and its settings.
    #[serde(default)]
    arm: String,
    #[serde(default)]
    warnings: Vec<(String, String)>,
    #[serde(default)]
    estimates: Vec<Kept>,
}

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    synced: Instant,
}

fn checksum(text: &str) -> String {
    StableHash::new().text(text).hexadecimal()
}

fn run_hash(design: &Design, cell: &Cell) -> String {
    let metrics: Vec<_> =
        design.metrics.iter().map(|metric| (&metric.name, &metric.fingerprint)).collect();
    let Cell { model, parameters, fingerprint, per_n, .. } = cell;
    let mut parts = vec![
        json!(design.name),
        json!(design.seed),
        json!(metrics),
        json!(design.estimands),
        json!(design.keeps_estimates),
        json!(model),
        json!(parameters),
        json!(fingerprint),
        json!(per_n),
    ];
    // The journals of releases that had no `align` keep their hashes.
    if design.align != Alignment::of_earlier_releases() {
        parts.push(json!(design.align));
    }
    checksum(&json!(parts).to_string())
}

fn arm_hash(Arm { id, name, settings, fingerprint, steps, .. }: &Arm) -> String {
    checksum(&json!([id, name, settings, fingerprint, steps]).to_string())
}

impl Journal {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let failed = |error| StudyError::io("write", &path, &error);
        let mut file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        // Ends any torn line, so that it does not spoil the next.
        file.write_all(b"\n").map_err(failed)?;
        Ok(Self { path, file, synced: Instant::now() })
    }

    pub(super) fn append(
        &mut self,
        design: &Design,
        unit: Unit,
        outcomes: &[Outcome],
    ) -> Result<()> {
        let known = |value: f64| value.is_finite().then_some(value);
        let fit = |(arm, outcome): (&Arm, &Outcome)| StoredFit {
            arm: arm_hash(arm),
            warnings: outcome.warnings.clone(),
            estimates: outcome.estimates.clone(),
            values: outcome.values.iter().map(|&(value, status)| (known(value), status)).collect(),
            seconds: known(outcome.seconds),
            reason: outcome.reason.clone(),
        };
        let cell = &design.cells[unit.cell];
        let entry = Entry {
            scenario: cell.scenario.clone(),
            swept: cell.swept.clone(),
            n: unit.n,
            replicate: unit.replicate,
            run: run_hash(design, cell),
            point: cell.point.clone(),
            fits: cell.estimators.iter().zip(outcomes).map(fit).collect(),
        };
        self.write(&entry).map_err(|error| StudyError::io("write", &self.path, &error))
    }

    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let text = serde_json::to_string(entry)?;
        self.file.write_all(format!("{} {text}\n", checksum(&text)).as_bytes())?;
        if self.synced.elapsed() > SYNC_EVERY {
            unless_unsupported(self.file.sync_data())?;
            self.synced = Instant::now();
        }
        Ok(())
    }
}

/// The sound lines of the folder's journal, if it has one. A sound line of another run is refused.
pub(super) fn read(folder: &Path, manifest: &Manifest) -> Result<Outcomes> {
    let path = folder.join(NAME);
    let failed = |error| StudyError::io("read", &path, &error);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Outcomes::new()),
        file => file.map_err(failed)?,
    };
    let design = &manifest.study;
    let hashes = |(at, cell): (usize, &Cell)| {
        (at, run_hash(design, cell), cell.estimators.iter().map(arm_hash).collect::<Vec<String>>())
    };
    let cells: HashMap<_, _> = design
        .cells
        .iter()
        .enumerate()
        .map(|(at, cell)| ((&cell.scenario, &cell.point), hashes((at, cell))))
        .collect();
    let place = |entry: Entry| {
        // The first release's lines are only ever counted.
        let by_values = || {
            design
                .cells
                .iter()
                .position(|cell| (&cell.scenario, &cell.swept) == (&entry.scenario, &entry.swept))
        };
        let (cell, arms) = match cells.get(&(&entry.scenario, &entry.point)) {
            _ if entry.run.is_empty() && manifest.program_version == "0.1.0" => {
                (by_values()?, (0..entry.fits.len()).collect())
            }
            Some((cell, run, arms)) if *run == entry.run => (
                *cell,
                entry
                    .fits
                    .iter()
                    .map(|fit| arms.iter().position(|arm| *arm == fit.arm))
                    .collect::<Option<Vec<usize>>>()?,
            ),
            _ => return None,
        };
        let mut outcomes = vec![Outcome::default(); design.cells[cell].estimators.len()];
        for (arm, StoredFit { values, seconds, reason, warnings, estimates, .. }) in
            arms.into_iter().zip(entry.fits)
        {
            let values: Vec<_> = values
                .into_iter()
                .map(|(value, status)| (value.unwrap_or(f64::NAN), status))
                .collect();
            (values.len() == design.metrics.len()).then_some(())?;
            *outcomes.get_mut(arm)? = Outcome {
                values,
                seconds: seconds.unwrap_or(f64::NAN),
                reason,
                warnings,
                estimates,
            };
        }
        design.cells[cell]
            .has(entry.n, entry.replicate)
            .then_some((Unit { cell, n: entry.n, replicate: entry.replicate }, outcomes))
    };
    let mut outcomes = Outcomes::new();
    for (line, number) in BufReader::new(file).split(b'\n').zip(1..) {
        let line = line.map_err(failed)?;
        let sound = str::from_utf8(&line)
            .ok()
            .and_then(|line| line.split_once(' '))
            .filter(|(sum, text)| *sum == checksum(text));
        let Some(entry) = sound.and_then(|(_, text)| serde_json::from_str(text).ok()) else {
            continue;
        };
        let foreign = || {
            StudyError::new(
                StudyErrorKind::Mismatch,
                format!(
                    "{}, line {number}: it is from another run than this folder's, with another seed, data model or estimator; remove the file",
                    path.display()
                ),
            )
        };
        outcomes.extend([place(entry).ok_or_else(foreign)?]);
    }
    Ok(outcomes)
}

pub(super) fn remove(folder: &Path) -> Result<()> {
    let path = folder.join(NAME);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(StudyError::io("remove", &path, &error))
        }
        _ => Ok(()),
    }
}
