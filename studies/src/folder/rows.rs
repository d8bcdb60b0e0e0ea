//! The files with a line for each fit, or for each of its values, written and read back.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::path::Path;

use csv::StringRecord;

use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::files::{
    escape_formula, number_text, unescape_formula, write_atomically, write_records,
};
use crate::results::{Kept, Outcome, Outcomes, Results, Status};

/// A file's name, and its columns after those that name a fit.
type RowFile = (&'static str, &'static [&'static str]);

const REPLICATES: RowFile = ("replicates.csv", &["metric", "value", "status"]);
const TIMINGS: RowFile = ("timings.csv", &["seconds"]);
const FAILURES: RowFile = ("failures.csv", &["status", "reason"]);
const WARNINGS: RowFile = ("warnings.csv", &["kind", "detail"]);
const ESTIMATES: RowFile =
    ("estimates.csv", &["estimand", "truth", "estimate", "standard_error", "low", "high"]);

fn header(swept: &[String], (_, own): RowFile) -> Vec<String> {
    let swept = swept.iter().map(String::as_str);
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
            .map(|status| vec![status.to_string(), escape_formula(&outcome.reason).into_owned()])
            .into_iter()
            .collect()
    })?;
    let text = |text: &str| escape_formula(text).into_owned();
    write_file(folder, results, WARNINGS, &|outcome| {
        outcome.warnings.iter().map(|(kind, detail)| vec![text(kind), text(detail)]).collect()
    })?;
    if results.outcomes().values().flatten().any(|outcome| !outcome.estimates.is_empty()) {
        let line = |kept: &Kept| {
            [text(&kept.name)]
                .into_iter()
                .chain(kept.numbers.map(|number| number.map(number_text).unwrap_or_default()))
                .collect()
        };
        write_file(folder, results, ESTIMATES, &|outcome| {
            outcome.estimates.iter().map(line).collect()
        })?;
    }
    write_file(folder, results, REPLICATES, &|outcome| {
        metrics
            .iter()
            .zip(&outcome.values)
            .map(|(metric, (value, status))| {
                vec![metric.name.to_owned(), number_text(*value), status.to_string()]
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
                    .chain(cell.swept_values(arm).iter().cloned());
                place.chain([unit.replicate.to_string(), arm.id.clone()]).chain(own).collect()
            })
        })
    });
    let path = folder.join(kind.0);
    write_atomically(&path, |out| {
        write_records(out, [header(&design.swept, kind)].into_iter().chain(records))
    })
    .map_err(|error| StudyError::io("write", &path, &error))
}

/// The units in the folder's `replicates.csv`, if it has one, with their timings and reasons.
pub(super) fn read(folder: &Path, design: &Design) -> Result<Outcomes> {
    let metrics = design.metrics.len();
    let mut found: BTreeMap<Unit, Vec<Option<(f64, Status)>>> = BTreeMap::new();
    read_file(folder, design, REPLICATES, &mut |unit, arm, own| {
        let metric = design
            .metrics
            .iter()
            .position(|metric| metric.name == own[0])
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
        if !value.is_nan() && !design.metrics[metric].is_in_range(value) {
            return Err("its value is impossible for this metric");
        }
        let slots = found
            .entry(unit)
            .or_insert_with(|| vec![None; design.cells[unit.cell].estimators.len() * metrics]);
        slots[arm * metrics + metric]
            .replace((value, status))
            .map_or(Ok(()), |_| Err("it repeats an earlier row"))
    })?;

    // A fit that lacks some of its rows is not saved.
    let outcome = |slots: &[Option<(f64, Status)>]| Outcome {
        values: slots.iter().copied().collect::<Option<_>>().unwrap_or_default(),
        seconds: f64::NAN,
        ..Outcome::default()
    };
    let mut outcomes: Outcomes = found
        .into_iter()
        .map(|(unit, slots)| (unit, slots.chunks(metrics).map(outcome).collect()))
        .collect();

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
        outcomes
            .entry(unit)
            .and_modify(|outcomes| outcomes[arm].reason = unescape_formula(own[1]).to_owned());
        Ok(())
    })?;
    read_file(folder, design, WARNINGS, &mut |unit, arm, own| {
        outcomes.entry(unit).and_modify(|outcomes| {
            outcomes[arm].warnings.push((own[0].to_owned(), unescape_formula(own[1]).to_owned()))
        });
        Ok(())
    })?;
    read_file(folder, design, ESTIMATES, &mut |unit, arm, own| {
        let numbers: [Option<f64>; 5] = std::array::from_fn(|at| {
            own[at + 1].parse().ok().filter(|number: &f64| number.is_finite())
        });
        outcomes.entry(unit).and_modify(|outcomes| {
            outcomes[arm]
                .estimates
                .push(Kept { name: unescape_formula(own[0]).to_owned(), numbers })
        });
        let are_numbers =
            numbers.iter().zip(&own[1..]).all(|(number, text)| number.is_some() || text.is_empty());
        if are_numbers && numbers[2].is_none_or(|error| error >= 0.0) {
            Ok(())
        } else {
            Err("one of its numbers is impossible")
        }
    })?;
    Ok(outcomes)
}

/// Takes a line's unit, its estimator's index and its own fields, or says what is wrong with them.
type Visit<'a> = dyn FnMut(Unit, usize, &[&str]) -> std::result::Result<(), &'static str> + 'a;

fn read_file(folder: &Path, design: &Design, kind: RowFile, visit: &mut Visit<'_>) -> Result<()> {
    let path = folder.join(kind.0);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file.map_err(|error| StudyError::io("read", &path, &error))?,
    };
    let damaged = |line: u64, cause: &str| {
        StudyError::new(StudyErrorKind::Unreadable, cause).at_line(path.display(), line as usize)
    };
    let unreadable = |error: csv::Error| {
        damaged(error.position().map_or(1, csv::Position::line), &error.to_string())
    };
    let mut reader = csv::Reader::from_reader(file);
    // A run that has since added a sweep has more columns than the rows that it has yet to write again.
    let found = reader.headers().map_err(unreadable)?.clone();
    let names: Vec<String> = found
        .iter()
        .skip(3)
        .filter(|name| design.swept.iter().any(|known| known == name))
        .take(found.len().saturating_sub(5 + kind.1.len()))
        .map(str::to_owned)
        .collect();
    if found != header(&names, kind) {
        return Err(damaged(
            1,
            &format!("the header should be {}", header(&design.swept, kind).join(",")),
        ));
    }
    let (columns, swept) = (
        names.iter().filter_map(|name| design.swept.iter().position(|known| known == name)),
        names.len(),
    );
    let mut fits: HashMap<Vec<&str>, (usize, usize)> = HashMap::new();
    for (cell, at) in design.cells.iter().zip(0..) {
        for (arm, place) in cell.estimators.iter().zip(0..).filter(|(arm, _)| {
            arm.point.iter().chain(&cell.point).all(|(name, _)| names.contains(name))
        }) {
            let values = columns.clone().map(|column| cell.swept_values(arm)[column].as_str());
            fits.insert(
                [&design.name, &cell.scenario, &arm.id]
                    .map(String::as_str)
                    .into_iter()
                    .chain(values)
                    .collect(),
                (at, place),
            );
        }
    }
    let mut record = StringRecord::new();
    while reader.read_record(&mut record).map_err(unreadable)? {
        let fields: Vec<&str> = record.iter().collect();
        let locate = || {
            let &(cell, arm) = fits.get(
                &[&[fields[0], fields[1], fields[4 + swept]], &fields[3..3 + swept]].concat(),
            )?;
            let unit = Unit {
                cell,
                n: fields[2].parse().ok()?,
                replicate: fields[3 + swept].parse().ok()?,
            };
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
