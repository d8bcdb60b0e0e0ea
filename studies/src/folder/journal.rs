//! The append-only journal of a run under way: a checksum and a JSON entry for each finished unit.
//!
//! A *unit* is one simulated data set with its fits. It belongs to a *cell*, which is one scenario
//! at one point of its parameter sweep, and has a fit for each *arm*, an estimator with its
//! settings.
//!
//! A line that a crash or a full disk cut short fails its checksum, and its unit is simply run
//! again.
//!
//! A run that adds metrics or estimands to stored fits writes a *revision's journal* instead, and
//! leaves every other file alone until it has finished. Writing its manifest then commits it: a
//! revision's journal is named after its manifest, and takes the usual one's place from that moment.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::design::{Alignment, Arm, Cell, Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::files::ignore_unsupported;
use crate::hash::StableHash;
use crate::manifest::Manifest;
use crate::records::{EstimateRecord, FitRecord, Records, Score, Status};

const JOURNAL_FILE: &str = "journal.log";

/// The start of the name of a revision's journal.
const REVISION_PREFIX: &str = "revision-";

/// A written line survives a crash of the process. It is synced this often to survive one of the machine.
const SYNC_INTERVAL: Duration = Duration::from_secs(10);

/// One finished unit. It names its cell by value, since extending the run can change the cell's index.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// The [`run_hash`] of the cell. Release 0.1.0 wrote none.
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

/// A [`FitRecord`] as JSON, which has null in place of NaN.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFit {
    values: Vec<(Option<f64>, Status)>,
    seconds: Option<f64>,
    reason: String,
    /// The [`arm_hash`] of the estimator.
    #[serde(default)]
    arm: String,
    #[serde(default)]
    warnings: Vec<(String, String)>,
    #[serde(default)]
    estimates: Vec<StoredEstimate>,
}

#[derive(Serialize, Deserialize)]
struct StoredEstimate {
    name: String,
    numbers: [Option<f64>; 5],
}

impl StoredFit {
    pub(crate) fn new(arm: &Arm, fit: &FitRecord) -> Self {
        let finite = |value: f64| value.is_finite().then_some(value);
        let store = |estimate: &EstimateRecord| StoredEstimate {
            name: estimate.name.clone(),
            numbers: estimate.numbers(),
        };
        Self {
            values: fit.scores.iter().map(|score| (finite(score.value), score.status)).collect(),
            seconds: finite(fit.seconds),
            reason: fit.reason.clone(),
            arm: arm_hash(arm),
            warnings: fit.warnings.clone(),
            estimates: fit.estimates.iter().map(store).collect(),
        }
    }

    pub(crate) fn into_record(self) -> FitRecord {
        let score =
            |(value, status): (Option<f64>, _)| Score { value: value.unwrap_or(f64::NAN), status };
        let estimate =
            |StoredEstimate { name, numbers }| EstimateRecord::from_numbers(name, numbers);
        FitRecord {
            scores: self.values.into_iter().map(score).collect(),
            seconds: self.seconds.unwrap_or(f64::NAN),
            reason: self.reason,
            warnings: self.warnings,
            estimates: self.estimates.into_iter().map(estimate).collect(),
        }
    }
}

fn checksum(text: &str) -> String {
    StableHash::new().text(text).hexadecimal()
}

/// A hash of everything that decides the data sets of `cell` and how their fits are scored.
fn run_hash(design: &Design, cell: &Cell) -> String {
    let mut parts = vec![
        json!(design.name),
        json!(design.seed),
        json!(design.metric_versions()),
        json!(design.estimands),
        json!(design.keeps_estimates),
        json!(cell.model),
        json!(cell.parameters),
        json!(cell.fingerprint),
        json!(cell.per_n),
    ];
    // The journals of releases that had no `align` keep their hashes.
    if design.align != Alignment::when_not_stored() {
        parts.push(json!(design.align));
    }
    checksum(&json!(parts).to_string())
}

/// A hash of an estimator and its settings.
fn arm_hash(arm: &Arm) -> String {
    checksum(&json!([arm.id, arm.name, arm.settings, arm.fingerprint, arm.steps]).to_string())
}

/// The path of the usual journal in `folder`.
pub(super) fn usual_path(folder: &Path) -> PathBuf {
    folder.join(JOURNAL_FILE)
}

/// The path of the journal of a revision that leads to `manifest`.
pub(super) fn revision_path(folder: &Path, manifest: &Manifest) -> PathBuf {
    let design = &manifest.design;
    let measured = json!([
        design.metric_versions(),
        design.estimands,
        design.keeps_estimates,
        manifest.states
    ]);
    folder.join(format!("{REVISION_PREFIX}{}.log", checksum(&measured.to_string())))
}

/// The path of the journal that goes with the `manifest` which `folder` has now.
pub(super) fn current_path(folder: &Path, manifest: &Manifest) -> PathBuf {
    Some(revision_path(folder, manifest)).filter(|path| path.exists()).unwrap_or(usual_path(folder))
}

/// Gives the journal of a committed revision the usual name, if `folder` has one.
pub(super) fn adopt_revision(folder: &Path, manifest: &Manifest) -> Result<()> {
    let path = revision_path(folder, manifest);
    unless_absent(fs::rename(&path, usual_path(folder)))
        .map_err(|error| StudyError::io("rename", &path, &error))
}

/// A journal that is open for appending.
pub(super) struct Journal {
    path: PathBuf,
    file: File,
    last_sync: Instant,
    /// The [`run_hash`] of each cell that has been written, which costs as much as a tiny fit.
    run_hashes: HashMap<usize, String>,
}

impl Journal {
    /// Opens or creates the journal at `path`, and appends a line break to end any incomplete line.
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let failed = |error| StudyError::io("write", &path, &error);
        let mut file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        // This ends any torn line, so that it does not spoil the next.
        file.write_all(b"\n").map_err(failed)?;
        Ok(Self { path, file, last_sync: Instant::now(), run_hashes: HashMap::new() })
    }

    pub(super) fn append(&mut self, design: &Design, unit: Unit, fits: &[FitRecord]) -> Result<()> {
        let cell = &design.cells[unit.cell];
        let entry = Entry {
            run: self.run_hashes.entry(unit.cell).or_insert_with(|| run_hash(design, cell)).clone(),
            scenario: cell.scenario.clone(),
            swept: cell.swept.clone(),
            point: cell.point.clone(),
            n: unit.n,
            replicate: unit.replicate,
            fits: cell
                .estimators
                .iter()
                .zip(fits)
                .map(|(arm, fit)| StoredFit::new(arm, fit))
                .collect(),
        };
        self.write_line(&entry).map_err(|error| StudyError::io("write", &self.path, &error))
    }

    /// Closes the journal, once its lines would survive a crash of the machine.
    pub(super) fn close(self) -> Result<()> {
        ignore_unsupported(self.file.sync_data())
            .map_err(|error| StudyError::io("write", &self.path, &error))
    }

    /// Appends the checksum and the JSON of `entry`, and syncs the file if `SYNC_INTERVAL` has
    /// passed.
    fn write_line(&mut self, entry: &Entry) -> io::Result<()> {
        let text = serde_json::to_string(entry)?;
        self.file.write_all(format!("{} {text}\n", checksum(&text)).as_bytes())?;
        if self.last_sync.elapsed() > SYNC_INTERVAL {
            ignore_unsupported(self.file.sync_data())?;
            self.last_sync = Instant::now();
        }
        Ok(())
    }
}

/// Reads the intact lines of the journal at `path`, if it exists. An intact line of another run is an error.
pub(super) fn read(path: &Path, manifest: &Manifest) -> Result<Records> {
    let failed = |error| StudyError::io("read", path, &error);
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Records::new()),
        file => file.map_err(failed)?,
    };
    let index = CellIndex::new(manifest);
    let mut records = Records::new();
    for (line, number) in BufReader::new(file).split(b'\n').zip(1..) {
        let Some(entry) = parse_intact_line(&line.map_err(failed)?) else {
            continue;
        };
        let Some((unit, fits)) = index.locate(entry) else {
            let detail = "it is from another run than this folder's, with another seed, data \
                          model or estimator; remove the file";
            return Err(
                StudyError::new(StudyErrorKind::Mismatch, detail).at_line(path.display(), number)
            );
        };
        records.insert(unit, fits);
    }
    Ok(records)
}

/// The entry on `line`, unless the line fails its checksum.
fn parse_intact_line(line: &[u8]) -> Option<Entry> {
    let (stated, text) = str::from_utf8(line).ok()?.split_once(' ')?;
    if stated == checksum(text) { serde_json::from_str(text).ok() } else { None }
}

/// Finds the cell and the arms of a design that a journal entry belongs to.
struct CellIndex<'a> {
    manifest: &'a Manifest,
    /// The cells by their run hash, scenario and sweep point.
    cells: HashMap<CellKey<'a>, usize>,
    /// For each cell, the hash of each arm.
    arm_hashes: Vec<Vec<String>>,
}

type CellKey<'a> = (String, &'a str, &'a [(String, String)]);

impl<'a> CellIndex<'a> {
    fn new(manifest: &'a Manifest) -> Self {
        let design = &manifest.design;
        let key = |cell: &'a Cell| (run_hash(design, cell), &*cell.scenario, &*cell.point);
        let arm_hashes = |cell: &Cell| cell.estimators.iter().map(arm_hash).collect();
        Self {
            manifest,
            cells: design.cells.iter().map(key).zip(0..).collect(),
            arm_hashes: design.cells.iter().map(arm_hashes).collect(),
        }
    }

    /// The unit of `entry` and its records in the order of the cell's arms, or `None` if it is from another run.
    fn locate(&self, entry: Entry) -> Option<(Unit, Vec<FitRecord>)> {
        let design = &self.manifest.design;
        // Entries of release 0.1.0 have no hashes. They are only counted, and never reused.
        let is_unhashed = entry.run.is_empty() && self.manifest.program_version == "0.1.0";
        let cell = if is_unhashed {
            design
                .cells
                .iter()
                .position(|cell| cell.scenario == entry.scenario && cell.swept == entry.swept)?
        } else {
            *self.cells.get(&(entry.run, &*entry.scenario, &*entry.point))?
        };
        let hashes = &self.arm_hashes[cell];
        let mut fits = vec![FitRecord::default(); hashes.len()];
        for (position, fit) in entry.fits.into_iter().enumerate() {
            if fit.values.len() != design.metrics.len() {
                return None;
            }
            let arm = if is_unhashed {
                position
            } else {
                hashes.iter().position(|hash| *hash == fit.arm)?
            };
            *fits.get_mut(arm)? = fit.into_record();
        }
        let unit = Unit { cell, n: entry.n, replicate: entry.replicate };
        design.cells[cell].plans(unit).then_some((unit, fits))
    }
}

/// Removes the journal at `path`, if it exists.
pub(super) fn remove(path: &Path) -> Result<()> {
    unless_absent(fs::remove_file(path)).map_err(|error| StudyError::io("remove", path, &error))
}

/// Removes the journal of `folder`, and those of any revisions that were given up.
pub(super) fn remove_all(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let hash = name.strip_prefix(REVISION_PREFIX).and_then(|rest| rest.strip_suffix(".log"));
        if hash.is_some_and(|hash| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok()) {
            remove(&entry.path())?;
        }
    }
    remove(&usual_path(folder))
}

/// Treats a file that does not exist as a success.
fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
