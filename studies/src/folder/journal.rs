//! The journal of a run under way: a line for each finished unit, behind a checksum.
//!
//! A line that a crash or a full disk cut short fails its checksum, and its unit is simply run again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::design::{Design, Unit};
use crate::error::{Result, StudyError};
use crate::files::unless_unsupported;
use crate::results::{Outcome, Outcomes, Status};
use crate::seeds::StableHash;

const NAME: &str = "journal.log";

/// A written line survives the process at once. This often, it is made to survive the machine too.
const SYNC_EVERY: Duration = Duration::from_secs(10);

/// A cell is named by its values and not its index, which an extension of the run can change.
#[derive(Serialize, Deserialize)]
struct Entry {
    scenario: String,
    swept: Vec<String>,
    n: usize,
    replicate: usize,
    fits: Vec<StoredFit>,
}

#[derive(Serialize, Deserialize)]
struct StoredFit {
    values: Vec<(Option<f64>, Status)>,
    seconds: Option<f64>,
    reason: String,
}

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    synced: Instant,
}

fn checksum(text: &str) -> String {
    StableHash::new().text(text).hexadecimal()
}

impl Journal {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let failed = |error| StudyError::file("write", &path, &error);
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
        let fit = |outcome: &Outcome| StoredFit {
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
            fits: outcomes.iter().map(fit).collect(),
        };
        self.write(&entry).map_err(|error| StudyError::file("write", &self.path, &error))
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

/// Each cell's index, by its scenario and swept values.
pub(super) fn cells_by_name(design: &Design) -> HashMap<(&str, &[String]), usize> {
    design
        .cells
        .iter()
        .enumerate()
        .map(|(index, cell)| ((cell.scenario.as_str(), cell.swept.as_slice()), index))
        .collect()
}

/// The sound lines of the folder's journal, if it has one.
pub(super) fn read(folder: &Path, design: &Design) -> Result<Outcomes> {
    let path = folder.join(NAME);
    let failed = |error| StudyError::file("read", &path, &error);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Outcomes::new()),
        file => file.map_err(failed)?,
    };
    let cells = cells_by_name(design);
    let parse = |line: &[u8]| {
        let (sum, text) = str::from_utf8(line).ok()?.split_once(' ')?;
        let entry: Entry = serde_json::from_str(text).ok().filter(|_| sum == checksum(text))?;
        let index = *cells.get(&(entry.scenario.as_str(), entry.swept.as_slice()))?;
        let cell = &design.cells[index];
        let belongs = cell.has(entry.n, entry.replicate)
            && entry.fits.len() == cell.estimators.len()
            && entry.fits.iter().all(|fit| fit.values.len() == design.metrics.len());
        let outcome = |fit: StoredFit| Outcome {
            values: fit
                .values
                .into_iter()
                .map(|(value, status)| (value.unwrap_or(f64::NAN), status))
                .collect(),
            seconds: fit.seconds.unwrap_or(f64::NAN),
            reason: fit.reason,
        };
        belongs.then(|| {
            (
                Unit { cell: index, n: entry.n, replicate: entry.replicate },
                entry.fits.into_iter().map(outcome).collect(),
            )
        })
    };
    BufReader::new(file)
        .split(b'\n')
        .filter_map(|line| line.map(|line| parse(&line)).map_err(failed).transpose())
        .collect()
}

pub(super) fn remove(folder: &Path) -> Result<()> {
    let path = folder.join(NAME);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(StudyError::file("remove", &path, &error))
        }
        _ => Ok(()),
    }
}
