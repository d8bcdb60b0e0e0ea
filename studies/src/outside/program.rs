//! A running program, its requests and the lines of its answers.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::words::quoted;
use latentkit_estimators::{Accepts, Error, ErrorKind, Estimate, Result, Settings};

use super::worker::Worker;
use crate::error::{StudyError, StudyErrorKind};

const GREETING: &str = "latentkit 1";

/// How long a second answer is waited for, so that it fails its own request. A later one fails the next.
const ECHO: Duration = Duration::from_millis(2);

/// An outside program, as the study file describes it.
#[derive(Clone)]
pub(crate) struct CommandSpec {
    pub id: String,
    pub command: Vec<String>,
    pub folder: Option<PathBuf>,
    pub timeout: Duration,
    pub accepts: Accepts,
    /// Whether a metric is sent the data that was fitted.
    pub wants_data: bool,
    /// An estimator's settings, or a data model's parameters.
    pub settings: Settings,
}

/// Empty after a fault, until the next request starts the program again.
type Slot = Arc<Mutex<Option<Worker>>>;

/// One thread's programs. Each must be started by the thread that uses it, since it ends with that thread.
pub(crate) struct Programs {
    running: HashMap<(&'static str, String, Vec<String>), Slot>,
    cancel: Arc<AtomicBool>,
}

impl Programs {
    pub(crate) fn new(cancel: Arc<AtomicBool>) -> Self {
        Self { running: HashMap::new(), cancel }
    }

    /// The program of `spec`, which is this `role`. One that has never started is the user's to mend, so it ends the
    /// run rather than failing every row.
    pub(crate) fn get(
        &mut self,
        role: &'static str,
        spec: &CommandSpec,
    ) -> std::result::Result<Program, StudyError> {
        let key = (role, spec.id.clone(), spec.command.clone());
        let is_new = !self.running.contains_key(&key);
        let program = Program {
            spec: spec.clone(),
            worker: self.running.entry(key).or_default().clone(),
            cancel: self.cancel.clone(),
        };
        if is_new {
            let refuse = |cause| {
                StudyError::new(
                    StudyErrorKind::UnusablePart,
                    format!(
                        "the {role} `{}`, {}, did not start: {cause}",
                        spec.id,
                        quoted(&spec.command.join(" "))
                    ),
                )
            };
            *program.worker.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(program.start().map_err(refuse)?);
        }
        Ok(program)
    }
}

#[derive(Clone)]
pub(crate) struct Program {
    pub(super) spec: CommandSpec,
    worker: Slot,
    cancel: Arc<AtomicBool>,
}

/// What is wrong with an answer, or what it comes to.
pub(super) type Parsed<T> = std::result::Result<T, String>;

impl Program {
    fn start(&self) -> Parsed<Worker> {
        let mut worker = Worker::start(&self.spec.command, self.spec.folder.as_deref())
            .map_err(|error| error.to_string())?;
        match worker.ask(&|_| Ok(()), 0, self.spec.timeout, &self.cancel)? {
            lines if lines == [GREETING] => Ok(worker),
            lines => Err(format!(
                "it must first print `{GREETING}` and `end`, and it printed {}",
                quoted(&lines.join(" "))
            )),
        }
    }

    /// The settings as lines of a request, each key behind `prefix`.
    pub(super) fn settings(&self, prefix: &str) -> String {
        self.spec
            .settings
            .names()
            .map(|name| {
                format!("{prefix}.{name} {}\n", self.spec.settings.get(name).unwrap_or_default())
            })
            .collect()
    }

    /// Sends a request of this `kind`, for about so many `numbers`, and gives the answer's keys and values to `parse`.
    pub(super) fn ask<T>(
        &self,
        request: (&str, &str),
        matrices: &[MatRef<'_, f64>],
        numbers: usize,
        parse: impl FnOnce(&[(&str, &str)]) -> Parsed<T>,
    ) -> Result<T> {
        self.ask_timed(request, matrices, numbers, parse).map(|(answer, _)| answer)
    }

    /// [`ask`](Self::ask), with the time from the request to its answer, which leaves out any restart of the program.
    pub(super) fn ask_timed<T>(
        &self,
        (kind, header): (&str, &str),
        matrices: &[MatRef<'_, f64>],
        numbers: usize,
        parse: impl FnOnce(&[(&str, &str)]) -> Parsed<T>,
    ) -> Result<(T, Duration)> {
        let request = |out: &mut dyn Write| -> io::Result<()> {
            writeln!(out, "{header}end")?;
            let mut bytes = Vec::new();
            for column in matrices.iter().flat_map(|matrix| matrix.col_iter()) {
                bytes.clear();
                bytes.extend(column.iter().flat_map(|value| value.to_le_bytes()));
                out.write_all(&bytes)?;
            }
            Ok(())
        };
        let mut slot = self.worker.lock().unwrap_or_else(PoisonError::into_inner);
        // The worker is put back only after a well-formed answer; otherwise the next request starts a new one.
        let answer = slot.take().map_or_else(|| self.start(), Ok).and_then(|mut worker| {
            worker.open_request(kind, self.spec.timeout, &self.cancel)?;
            let started = Instant::now();
            let lines = worker.ask(&request, numbers, self.spec.timeout, &self.cancel)?;
            let round_trip = started.elapsed();
            if worker.has_spoken(ECHO) {
                return Err("malformed answer: the program printed more after `end`, as if it answered twice".to_owned());
            }
            let lines: Vec<(&str, &str)> = lines.iter().map(|line| line.split_once(' ').map_or((&**line, ""), |(key, rest)| (key, rest.trim()))).collect();
            let answer = match lines.iter().find(|line| line.0 == "error") {
                Some((_, cause)) => Err(cause.chars().take(500).collect()),
                None => {
                    let parsed = refuse_repeats(&lines).and_then(|()| parse(&lines));
                    Ok((parsed.map_err(|fault| format!("malformed answer: {fault}"))?, round_trip))
                }
            };
            *slot = Some(worker);
            answer
        });
        answer.map_err(|cause| Error::new(ErrorKind::Numerical, cause))
    }
}

/// Refuses an answer that says one thing twice. Only warnings may repeat.
fn refuse_repeats(lines: &[(&str, &str)]) -> Parsed<()> {
    let mut seen = HashSet::new();
    for &(key, text) in lines.iter().filter(|line| line.0 != "warning") {
        let subject = if ["estimate", "parameter"].contains(&key) {
            format!("{key} {}", estimate(text)?.full_name())
        } else {
            key.to_owned()
        };
        if let Some(subject) = seen.replace(subject) {
            return Err(format!("it has more than one {} line", quoted(&subject)));
        }
    }
    Ok(())
}

pub(super) fn unexpected(key: &str, rest: &str) -> String {
    format!(
        "unexpected line {}; print anything else to standard error",
        quoted(format!("{key} {}", rest.chars().take(80).collect::<String>()).trim())
    )
}

pub(super) fn finite(word: &str) -> Parsed<f64> {
    word.parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
        .ok_or_else(|| format!("{} is not a finite number", quoted(word)))
}

/// A finite number, or NaN as Python or R prints it.
pub(super) fn finite_or_blank(word: &str) -> Parsed<f64> {
    if word == "NA" || word.eq_ignore_ascii_case("nan") { Ok(f64::NAN) } else { finite(word) }
}

/// The matrix `key` of this shape, whose `number`s stand in `text` column by column.
pub(super) fn matrix(
    key: &str,
    text: &str,
    (rows, columns): (usize, usize),
    number: fn(&str) -> Parsed<f64>,
) -> Parsed<Mat<f64>> {
    let values: Vec<f64> = text.split_ascii_whitespace().map(number).collect::<Parsed<_>>()?;
    match Some(values.len()) == rows.checked_mul(columns) {
        true => Ok(MatRef::from_column_major_slice(&values, rows, columns).to_owned()),
        false => {
            Err(format!("`{key}` has {} numbers, and {rows} × {columns} are needed", values.len()))
        }
    }
}

/// A line's name, its value, and perhaps a standard error and the ends of an interval.
pub(super) fn estimate(text: &str) -> Parsed<Estimate> {
    let mut words = text.split_whitespace();
    let (name, value) = (words.next().unwrap_or_default(), Estimate::new);
    match words.map(finite_or_blank).collect::<Parsed<Vec<f64>>>()?[..] {
        [x] if !x.is_nan() => Ok(value(name, x)),
        [x, error] if !x.is_nan() && (error.is_nan() || error >= 0.0) => {
            Ok(value(name, x).with_standard_error(error))
        }
        [x, error, low, high] if !(x.is_nan() || error < 0.0 || low > high) => {
            Ok(value(name, x).with_standard_error(error).with_interval(low, high))
        }
        _ => Err(format!(
            "{} must be a name and a value, then perhaps a standard error, and then perhaps the low and high ends",
            quoted(text)
        )),
    }
}
