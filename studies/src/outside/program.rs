//! An outside program: how it is started, sent a request, and restarted after a fault.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::quoted;
use latentkit_estimators::{Accepts, Error, ErrorKind, Result, Settings};

use super::answer::{Line, Parsed, refuse_duplicates};
use super::worker::{Deadline, Worker};
use crate::error::{StudyError, StudyErrorKind};
use crate::evidence::PartKind;

/// The line that a program prints first, with the version of the protocol.
const GREETING: &str = "latentkit 1";

/// How long to wait for a second answer, so that it fails its own request. A later one fails the next.
const SECOND_ANSWER_WAIT: Duration = Duration::from_millis(2);

/// An outside program, as the study file describes it.
#[derive(Clone)]
pub(crate) struct CommandSpec {
    pub id: String,
    pub command: Vec<String>,
    /// The folder to run it in, or `None` for the current one.
    pub folder: Option<PathBuf>,
    /// The time allowed for one answer.
    pub timeout: Duration,
    pub accepts: Accepts,
    /// Whether a metric is sent the data that was fitted.
    pub wants_data: bool,
    /// An estimator's settings, or a data model's parameters.
    pub settings: Settings,
}

/// Holds a program's process. It is empty after a fault, until the next request starts the program again.
type WorkerSlot = Arc<Mutex<Option<Worker>>>;

/// One thread's programs. Each must be started by the thread that uses it, since it ends with that thread.
pub(crate) struct Programs {
    /// The processes, by their kind of part, their id and their command.
    running: HashMap<(PartKind, String, Vec<String>), WorkerSlot>,
    cancel: Arc<AtomicBool>,
}

impl Programs {
    pub(crate) fn new(cancel: Arc<AtomicBool>) -> Self {
        Self { running: HashMap::new(), cancel }
    }

    /// The program of `spec`, which is started on first use. If that fails, the user has to fix it, so it
    /// ends the run rather than failing every row.
    pub(crate) fn get(
        &mut self,
        kind: PartKind,
        spec: &CommandSpec,
    ) -> std::result::Result<Program, StudyError> {
        let key = (kind, spec.id.clone(), spec.command.clone());
        if !self.running.contains_key(&key) {
            let worker = start_worker(spec, &self.cancel).map_err(|cause| {
                let command = quoted(&spec.command.join(" "));
                let program = &spec.command[0];
                let origin = if program.contains('/') {
                    String::new()
                } else {
                    format!(" with {} from the PATH", quoted(program))
                };
                let detail = format!(
                    "the {} `{}`, {command}{origin}, did not start: {cause}",
                    kind.noun(),
                    spec.id
                );
                StudyError::new(StudyErrorKind::UnusablePart, detail)
            })?;
            self.running.insert(key.clone(), Arc::new(Mutex::new(Some(worker))));
        }
        Ok(Program {
            spec: spec.clone(),
            worker: self.running[&key].clone(),
            cancel: self.cancel.clone(),
        })
    }
}

/// Starts the process of `spec`, and waits for its greeting.
fn start_worker(spec: &CommandSpec, cancel: &AtomicBool) -> Parsed<Worker> {
    let mut worker =
        Worker::start(&spec.command, spec.folder.as_deref()).map_err(|error| error.to_string())?;
    let lines = worker.exchange(&|_| Ok(()), 0, &Deadline::after(spec.timeout, cancel))?;
    if lines != [GREETING] {
        return Err(format!(
            "it must first print `{GREETING}` and `end`, and it printed {}",
            quoted(&lines.join(" "))
        ));
    }
    Ok(worker)
}

/// Shortens a seed to 31 bits, which is all that R's seeds hold.
pub(super) fn short_seed(seed: u64) -> u64 {
    seed >> 33
}

/// One request of the protocol.
pub(super) struct Request<'a> {
    /// The first line, such as `fit`.
    pub kind: &'a str,
    /// The lines of the form `key value`, each with its line break.
    pub header: String,
    /// The matrices that follow the header, column by column, as little-endian f64.
    pub matrices: &'a [MatRef<'a, f64>],
    /// Roughly how many numbers the answer may have, which bounds its size.
    pub expected_numbers: usize,
}

impl Request<'_> {
    /// Writes everything after the first line.
    fn write_body(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}end", self.header)?;
        let mut bytes = Vec::new();
        for column in self.matrices.iter().flat_map(|matrix| matrix.col_iter()) {
            bytes.clear();
            bytes.extend(column.iter().flat_map(|value| value.to_le_bytes()));
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

/// A parsed answer, and the time from the request to the answer. The time leaves out any restart.
pub(super) struct Reply<T> {
    pub answer: T,
    pub round_trip: Duration,
}

/// A handle on a running program. Clones share the process.
#[derive(Clone)]
pub(crate) struct Program {
    pub(super) spec: CommandSpec,
    worker: WorkerSlot,
    cancel: Arc<AtomicBool>,
}

impl Program {
    /// The settings as header lines of the form `prefix.name value`.
    pub(super) fn setting_lines(&self, prefix: &str) -> String {
        let settings = &self.spec.settings;
        settings
            .names()
            .map(|name| format!("{prefix}.{name} {}\n", settings.get(name).unwrap_or_default()))
            .collect()
    }

    /// Sends `request`, and gives the lines of the answer to `parse`.
    ///
    /// An `error` line from the program becomes an error. A timeout, a crash or a malformed answer
    /// does too, and also ends the process, which the next request starts again.
    pub(super) fn ask<T>(
        &self,
        request: &Request<'_>,
        parse: impl FnOnce(&[Line<'_>]) -> Parsed<T>,
    ) -> Result<Reply<T>> {
        let failed = |cause: String| Error::new(ErrorKind::Numerical, cause);
        let malformed = |fault: &str| failed(format!("malformed answer: {fault}"));
        let deadline = || Deadline::after(self.spec.timeout, &self.cancel);
        // The worker is put back only after a well-formed answer. Otherwise the next request starts a new one.
        let mut slot = self.worker.lock().unwrap_or_else(PoisonError::into_inner);
        let mut worker = match slot.take() {
            Some(worker) => worker,
            None => start_worker(&self.spec, &self.cancel).map_err(failed)?,
        };

        worker.send_first_line(request.kind, &deadline());
        if worker.has_pending_output(Duration::ZERO) {
            return Err(malformed("the program printed a stray answer before this request"));
        }
        let started = Instant::now();
        let lines = worker
            .exchange(&|out| request.write_body(out), request.expected_numbers, &deadline())
            .map_err(failed)?;
        let round_trip = started.elapsed();
        if worker.has_pending_output(SECOND_ANSWER_WAIT) {
            return Err(malformed("the program printed more after `end`, as if it answered twice"));
        }

        let lines: Vec<Line<'_>> = lines.iter().map(|line| Line::split(line)).collect();
        let reply = match lines.iter().find(|line| line.key == "error") {
            Some(error) => Err(failed(error.message())),
            None => {
                let parsed = refuse_duplicates(&lines).and_then(|()| parse(&lines));
                Ok(Reply { answer: parsed.map_err(|fault| malformed(&fault))?, round_trip })
            }
        };
        *slot = Some(worker);
        reply
    }
}
