//! `replicates.csv`, `timings.csv` and `failures.csv`, written and read back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use csv::StringRecord;

use super::journal::cells_by_name;
use crate::design::{Design, Unit};
use crate::error::{Result, StudyError};
use crate::files::{number_text, spreadsheet_text, write_records, write_whole};
use crate::results::{Outcome, Outcomes, Results, Status};

/// A file's name, and its columns after those that name a fit.
type RowFile = (&'static str, &'static [&'static str]);

const REPLICATES: RowFile = ("replicates.csv", &["metric", "value", "status"]);
const TIMINGS: RowFile = ("timings.csv", &["seconds"]);
const FAILURES: RowFile = ("failures.csv", &["status", "reason"]);

fn header(design: &Design, (_, own): RowFile) -> Vec<String> {
    let swept = design.swept.iter().map(String::as_str);
    ["study", "scenario", "n"]
        .into_iter()
        .chain(swept)
        .chain(["replicate", "estimator"])
        .chain(own.iter().copied())
        .map(str::to_owned)
        .collect()
}

/// `replicates.csv` goes last: its units are the ones that count as saved.
pub(super) fn write(folder: &Path, results: &Results) -> Result<()> {
    let metrics = &results.design().metrics;
    write_file(folder, results, TIMINGS, &|outcome| match outcome.seconds {
        seconds if seconds.is_nan() => Vec::new(),
        seconds => vec![vec![number_text((seconds * 1e9).round() / 1e9)]],
    })?;
    write_file(folder, results, FAILURES, &|outcome| {
        let explained = outcome.trouble().filter(|_| !outcome.reason.is_empty());
        explained
            .map(|status| vec![status.to_string(), spreadsheet_text(&outcome.reason).into_owned()])
            .into_iter()
            .collect()
    })?;
    write_file(folder, results, REPLICATES, &|outcome| {
        metrics
            .iter()
            .zip(&outcome.values)
            .map(|(metric, (value, status))| {
                vec![metric.name().to_owned(), number_text(*value), status.to_string()]
            })
            .collect()
    })
}

/// Writes, for each fit, the `lines` that it has in this file.
fn write_file(
    folder: &Path,
    results: &Results,
    kind: RowFile,
    lines: &dyn Fn(&Outcome) -> Vec<Vec<String>>,
) -> Result<()> {
    let design = results.design();
    let records = results.outcomes().iter().flat_map(|(unit, outcomes)| {
        let cell = &design.cells[unit.cell];
        cell.estimators.iter().zip(outcomes).flat_map(move |(arm, outcome)| {
            lines(outcome).into_iter().map(move |own| {
                let place = [design.name.clone(), cell.scenario.clone(), unit.n.to_string()]
                    .into_iter()
                    .chain(cell.swept.iter().cloned());
                place.chain([unit.replicate.to_string(), arm.id.clone()]).chain(own).collect()
            })
        })
    });
    let path = folder.join(kind.0);
    write_whole(&path, |out| write_records(out, [header(design, kind)].into_iter().chain(records)))
        .map_err(|error| StudyError::file("write", &path, &error))
}

/// The units in the folder's `replicates.csv`, if it has one, with their timings and reasons.
pub(super) fn read(folder: &Path, design: &Design) -> Result<Outcomes> {
    let metrics = design.metrics.len();
    let mut found: BTreeMap<Unit, Vec<Option<(f64, Status)>>> = BTreeMap::new();
    read_file(folder, design, REPLICATES, &mut |unit, arm, own| {
        let metric = design
            .metrics
            .iter()
            .position(|metric| metric.name() == own[0])
            .ok_or("its metric is not the study's")?;
        let status: Status =
            serde_json::from_value(own[2].into()).map_err(|_| "its status is unknown")?;
        let value = match (status, own[1]) {
            (Status::Stopped(_), text) => text
                .parse()
                .ok()
                .filter(|value: &f64| value.is_finite())
                .ok_or("its value is not a number")?,
            (_, "") => f64::NAN,
            _ => return Err("a failed or skipped fit has a value"),
        };
        if !value.is_nan() && !design.metrics[metric].allows(value) {
            return Err("its value is impossible for this metric");
        }
        let slots = found
            .entry(unit)
            .or_insert_with(|| vec![None; design.cells[unit.cell].estimators.len() * metrics]);
        slots[arm * metrics + metric]
            .replace((value, status))
            .map_or(Ok(()), |_| Err("it repeats an earlier row"))
    })?;

    // A unit that lacks some of its rows is not saved.
    let whole = found
        .into_iter()
        .filter_map(|(unit, slots)| Some((unit, slots.into_iter().collect::<Option<Vec<_>>>()?)));
    let outcome = |values: &[(f64, Status)]| Outcome {
        values: values.to_vec(),
        seconds: f64::NAN,
        reason: String::new(),
    };
    let mut outcomes: Outcomes =
        whole.map(|(unit, values)| (unit, values.chunks(metrics).map(outcome).collect())).collect();
    read_file(folder, design, TIMINGS, &mut |unit, arm, own| {
        let seconds = own[0]
            .parse()
            .ok()
            .filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0)
            .ok_or("its time is not a number of seconds")?;
        outcomes.entry(unit).and_modify(|outcomes| outcomes[arm].seconds = seconds);
        Ok(())
    })?;
    read_file(folder, design, FAILURES, &mut |unit, arm, own| {
        outcomes.entry(unit).and_modify(|outcomes| own[1].clone_into(&mut outcomes[arm].reason));
        Ok(())
    })?;
    Ok(outcomes)
}

/// Takes a line's unit, its estimator's index and its own fields, or says what is wrong with them.
type Visit<'a> = dyn FnMut(Unit, usize, &[&str]) -> std::result::Result<(), &'static str> + 'a;

fn read_file(folder: &Path, design: &Design, kind: RowFile, visit: &mut Visit<'_>) -> Result<()> {
    let path = folder.join(kind.0);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file.map_err(|error| StudyError::file("read", &path, &error))?,
    };
    let damaged = |line: u64, cause: &str| {
        StudyError::input(format!("{}, line {line}: {cause}", path.display()))
    };
    let unreadable = |error: csv::Error| {
        damaged(error.position().map_or(1, csv::Position::line), &error.to_string())
    };
    let mut reader = csv::Reader::from_reader(file);
    let wanted = header(design, kind);
    if *reader.headers().map_err(unreadable)? != wanted {
        return Err(damaged(1, &format!("the header should be {}", wanted.join(","))));
    }
    let (cells, swept) = (cells_by_name(design), design.swept.len());
    let mut record = StringRecord::new();
    while reader.read_record(&mut record).map_err(unreadable)? {
        let fields: Vec<&str> = record.iter().collect();
        let values: Vec<String> =
            fields[3..3 + swept].iter().map(|&value| value.to_owned()).collect();
        let locate = || {
            let cell =
                *cells.get(&(fields[1], values.as_slice())).filter(|_| fields[0] == design.name)?;
            let unit = Unit {
                cell,
                n: fields[2].parse().ok()?,
                replicate: fields[3 + swept].parse().ok()?,
            };
            let arm =
                design.cells[cell].estimators.iter().position(|arm| arm.id == fields[4 + swept])?;
            design.cells[cell].has(unit.n, unit.replicate).then_some((unit, arm))
        };
        let visited = locate()
            .ok_or("the manifest's study has no such fit")
            .and_then(|(unit, arm)| visit(unit, arm, &fields[5 + swept..]));
        visited
            .map_err(|cause| damaged(record.position().map_or(0, csv::Position::line), cause))?;
    }
    Ok(())
}
