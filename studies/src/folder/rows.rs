//! Writes and reads the CSV files of a finished run that have one or more lines for each fit.
//!
//! Every line starts with the key columns that name its fit: the study, the scenario, n, the swept
//! columns, the replicate and the estimator. The file's own columns follow.
//!
//! A *unit* is one simulated data set, a *cell* is its scenario at one point of the parameter
//! sweep, and an *arm* is one estimator with its settings.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::path::Path;

use csv::StringRecord;

use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::files::{CsvFile, escape_formula, number_text, unescape_formula, write_atomically};
use crate::metrics::MetricInfo;
use crate::records::{EstimateRecord, FitRecord, Records, Score, Status};
use crate::results::Results;

const KEYS_BEFORE_SWEPT: [&str; 3] = ["study", "scenario", "n"];
const KEYS_AFTER_SWEPT: [&str; 2] = ["replicate", "estimator"];

struct RowFile {
    name: &'static str,
    own_columns: &'static [&'static str],
}

const REPLICATES: RowFile =
    RowFile { name: "replicates.csv", own_columns: &["metric", "value", "status"] };
const TIMINGS: RowFile = RowFile { name: "timings.csv", own_columns: &["seconds"] };
const FAILURES: RowFile = RowFile { name: "failures.csv", own_columns: &["status", "reason"] };
const WARNINGS: RowFile = RowFile { name: "warnings.csv", own_columns: &["kind", "detail"] };
const ESTIMATES: RowFile = RowFile {
    name: "estimates.csv",
    own_columns: &["estimand", "truth", "estimate", "standard_error", "low", "high"],
};

/// The result of parsing a line. The error says what is wrong with the line.
type Parsed<T> = std::result::Result<T, &'static str>;

/// Writes every file of rows.
pub(super) fn write(folder: &Path, results: &Results) -> Result<()> {
    for file in results.row_files() {
        let path = folder.join(file.name);
        write_atomically(&path, |out| file.write(out))
            .map_err(|error| StudyError::io("write", &path, &error))?;
    }
    Ok(())
}

impl Results {
    /// The CSV files of rows. `replicates.csv` is last, since its units are the ones that count as saved.
    #[doc(hidden)]
    pub fn row_files(&self) -> Vec<CsvFile<'_>> {
        let mut files = vec![
            TIMINGS.with_lines(self, |fit| {
                let to_nanoseconds = (fit.seconds * 1e9).round() / 1e9;
                if fit.seconds.is_nan() {
                    Vec::new()
                } else {
                    vec![vec![number_text(to_nanoseconds)]]
                }
            }),
            FAILURES.with_lines(self, |fit| match fit.problem_status() {
                Some(status) if !fit.reason.is_empty() => {
                    vec![vec![status.to_string(), text(&fit.reason)]]
                }
                _ => Vec::new(),
            }),
            WARNINGS.with_lines(self, |fit| {
                fit.warnings.iter().map(|(kind, detail)| vec![text(kind), text(detail)]).collect()
            }),
        ];
        if self.records().values().flatten().any(|fit| !fit.estimates.is_empty()) {
            let line = |estimate: &EstimateRecord| {
                let numbers = estimate.numbers().map(|x| x.map(number_text).unwrap_or_default());
                [text(&estimate.name)].into_iter().chain(numbers).collect()
            };
            files.push(
                ESTIMATES.with_lines(self, move |fit| fit.estimates.iter().map(line).collect()),
            );
        }
        let line = |(metric, score): (&MetricInfo, &Score)| {
            vec![metric.name.clone(), number_text(score.value), score.status.to_string()]
        };
        files.push(REPLICATES.with_lines(self, move |fit| {
            self.design().metrics.iter().zip(&fit.scores).map(line).collect()
        }));
        files
    }
}

/// The field that holds this `text`.
fn text(text: &str) -> String {
    escape_formula(text).into_owned()
}

/// Reads the fits in the folder's `replicates.csv`, if it has one, with what the other files say of them.
pub(super) fn read(folder: &Path, design: &Design) -> Result<Records> {
    let mut records = read_scores(folder, design)?;
    let mut add = |file: RowFile, update: fn(&mut FitRecord, &[&str]) -> Parsed<()>| {
        file.read(folder, design, &mut |unit, arm, fields| match records.get_mut(&unit) {
            Some(fits) => update(&mut fits[arm], fields),
            // An interrupted write can leave lines of units that are not saved. They are only checked.
            None => update(&mut FitRecord::default(), fields),
        })
    };
    add(TIMINGS, |fit, fields| {
        let seconds = parse_finite(fields[0]).filter(|&seconds| seconds >= 0.0);
        fit.seconds = seconds.ok_or("its time is not a number of seconds")?;
        Ok(())
    })?;
    add(FAILURES, |fit, fields| {
        fit.reason = unescape_formula(fields[1]).to_owned();
        Ok(())
    })?;
    add(WARNINGS, |fit, fields| {
        fit.warnings.push((fields[0].to_owned(), unescape_formula(fields[1]).to_owned()));
        Ok(())
    })?;
    add(ESTIMATES, |fit, fields| {
        fit.estimates.push(parse_estimate(fields)?);
        Ok(())
    })?;
    Ok(records)
}

/// Reads `replicates.csv`. A fit that lacks the line of any metric counts as not made.
fn read_scores(folder: &Path, design: &Design) -> Result<Records> {
    let metric_count = design.metrics.len();
    // For each unit, a slot for each metric of its first arm, then for each of its second, and so on.
    let mut slots: BTreeMap<Unit, Vec<Option<Score>>> = BTreeMap::new();
    REPLICATES.read(folder, design, &mut |unit, arm, fields| {
        let metric = design.metrics.iter().position(|metric| metric.name == fields[0]);
        let metric = metric.ok_or("its metric is not the study's")?;
        let score = parse_score(fields[1], fields[2], &design.metrics[metric])?;
        let arm_count = design.cells[unit.cell].estimators.len();
        let slots = slots.entry(unit).or_insert_with(|| vec![None; arm_count * metric_count]);
        match slots[arm * metric_count + metric].replace(score) {
            Some(_) => Err("it repeats an earlier row"),
            None => Ok(()),
        }
    })?;
    let record = |slots: &[Option<Score>]| FitRecord {
        scores: slots.iter().copied().collect::<Option<_>>().unwrap_or_default(),
        seconds: f64::NAN,
        ..FitRecord::default()
    };
    Ok(slots
        .into_iter()
        .map(|(unit, slots)| (unit, slots.chunks(metric_count).map(record).collect()))
        .collect())
}

fn parse_finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Parses the `value` and `status` fields of a line. A scored fit must have a finite value in the
/// range of `metric`, and a failed or skipped one must have a blank.
fn parse_score(value: &str, status: &str, metric: &MetricInfo) -> Parsed<Score> {
    let status = serde_json::from_value(status.into()).map_err(|_| "its status is unknown")?;
    match (status, parse_finite(value)) {
        (Status::Stopped(_), Some(value)) if metric.is_in_range(value) => {
            Ok(Score { value, status })
        }
        (Status::Stopped(_), Some(_)) => Err("its value is impossible for this metric"),
        (Status::Stopped(_), None) => Err("its value is not a number"),
        _ if value.is_empty() => Ok(Score::missing(status)),
        _ => Err("a failed or skipped fit has a value"),
    }
}

/// Parses the own columns of `estimates.csv`. Each number must be finite or blank, and a standard
/// error must not be negative.
fn parse_estimate(fields: &[&str]) -> Parsed<EstimateRecord> {
    let numbers = std::array::from_fn(|index| parse_finite(fields[index + 1]));
    let estimate = EstimateRecord::from_numbers(unescape_formula(fields[0]).to_owned(), numbers);
    let has_non_number =
        fields[1..].iter().zip(numbers).any(|(text, number)| number.is_none() && !text.is_empty());
    if has_non_number || estimate.standard_error.is_some_and(|error| error < 0.0) {
        return Err("one of its numbers is impossible");
    }
    Ok(estimate)
}

/// Takes a line's unit, the index of its arm, and the fields in the file's own columns.
type LineVisitor<'a> = dyn FnMut(Unit, usize, &[&str]) -> Parsed<()> + 'a;

impl RowFile {
    fn header(&self, swept: &[String]) -> Vec<String> {
        let swept: Vec<&str> = swept.iter().map(String::as_str).collect();
        let names = [&KEYS_BEFORE_SWEPT[..], &swept, &KEYS_AFTER_SWEPT, self.own_columns].concat();
        names.into_iter().map(str::to_owned).collect()
    }

    /// The file for these `results`. `lines` gives the own fields of each line that a fit has in it.
    fn with_lines<'a>(
        &self,
        results: &'a Results,
        lines: impl Fn(&FitRecord) -> Vec<Vec<String>> + Copy + 'a,
    ) -> CsvFile<'a> {
        let design = results.design();
        let body = results.records().iter().flat_map(move |(unit, fits)| {
            let cell = &design.cells[unit.cell];
            cell.estimators.iter().zip(fits).flat_map(move |(arm, fit)| {
                lines(fit).into_iter().map(move |own_fields| {
                    let mut line =
                        vec![design.name.clone(), cell.scenario.clone(), unit.n.to_string()];
                    line.extend_from_slice(cell.swept_values(arm));
                    line.extend([unit.replicate.to_string(), arm.id.clone()]);
                    line.extend(own_fields);
                    line
                })
            })
        });
        CsvFile::new(self.name, self.header(&design.swept), body)
    }

    /// Passes each line of the file to `visit`. A file that does not exist has no lines.
    fn read(&self, folder: &Path, design: &Design, visit: &mut LineVisitor<'_>) -> Result<()> {
        let path = folder.join(self.name);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file.map_err(|error| StudyError::io("read", &path, &error))?,
        };
        let damaged = |position: Option<&csv::Position>, cause: &str| {
            let line = position.map_or(1, csv::Position::line) as usize;
            StudyError::new(StudyErrorKind::Unreadable, cause).at_line(path.display(), line)
        };
        let malformed = |error: csv::Error| damaged(error.position(), &error.to_string());
        let mut reader = csv::Reader::from_reader(file);

        // After a study has gained a sweep, its stored files lack that column until they are written again.
        let header = reader.headers().map_err(malformed)?;
        let swept: Vec<String> = header
            .iter()
            .skip(KEYS_BEFORE_SWEPT.len())
            .map(str::to_owned)
            .filter(|name| design.swept.contains(name))
            .take(header.len().saturating_sub(self.header(&[]).len()))
            .collect();
        if *header != self.header(&swept) {
            let expected = self.header(&design.swept).join(",");
            return Err(damaged(None, &format!("the header should be {expected}")));
        }

        let index = FitIndex::new(design, &swept);
        let mut record = StringRecord::new();
        while reader.read_record(&mut record).map_err(malformed)? {
            let fields: Vec<&str> = record.iter().collect();
            let (keys, own_fields) = fields.split_at(fields.len() - self.own_columns.len());
            index
                .locate(keys)
                .ok_or("the manifest's study has no such fit")
                .and_then(|(unit, arm)| visit(unit, arm, own_fields))
                .map_err(|cause| damaged(record.position(), cause))?;
        }
        Ok(())
    }
}

/// Finds the fit that the key columns of a line name.
struct FitIndex<'a> {
    design: &'a Design,
    /// The indices (cell, arm), by the study's name, the scenario, the estimator and the swept values.
    arms: HashMap<Vec<&'a str>, (usize, usize)>,
}

impl<'a> FitIndex<'a> {
    /// Indexes the arms whose swept parameters, and those of their cell, are all among a file's
    /// `swept` columns. The file cannot have lines of any other arm.
    fn new(design: &'a Design, swept: &[String]) -> Self {
        let columns: Vec<usize> = swept
            .iter()
            .filter_map(|name| design.swept.iter().position(|known| known == name))
            .collect();
        let mut arms = HashMap::new();
        for (cell_index, cell) in design.cells.iter().enumerate() {
            for (arm_index, arm) in cell.estimators.iter().enumerate() {
                if arm.point.iter().chain(&cell.point).all(|(name, _)| swept.contains(name)) {
                    let mut key = vec![&*design.name, &*cell.scenario, &*arm.id];
                    key.extend(columns.iter().map(|&column| &*cell.swept_values(arm)[column]));
                    arms.insert(key, (cell_index, arm_index));
                }
            }
        }
        Self { design, arms }
    }

    /// The unit and the index of the arm, if the design plans that fit.
    fn locate(&self, keys: &[&str]) -> Option<(Unit, usize)> {
        let [study, scenario, n, swept @ .., replicate, estimator] = keys else { return None };
        let &(cell, arm) = self.arms.get(&[&[*study, *scenario, *estimator], swept].concat())?;
        let unit = Unit { cell, n: n.parse().ok()?, replicate: replicate.parse().ok()? };
        self.design.cells[cell].plans(unit).then_some((unit, arm))
    }
}
