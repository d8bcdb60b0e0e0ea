//! An estimator in any language, spoken to through the protocol in `docs/extending.md`.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::words::quoted;
use latentkit_estimators::{
    Accepts, Context, Data, Error, ErrorKind, Estimator, Fit, Report, Result, Stop, SubspaceFit,
};

use super::worker::{SharedWorker, Worker};
use crate::error::StudyError;
use crate::spec::CommandSpec;

const GREETING: &str = "latentkit 1";

/// Starting an interpreter may take longer than a fit is given.
const LEAST_START_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct CommandEstimator {
    spec: CommandSpec,
    worker: SharedWorker,
    cancel: Arc<AtomicBool>,
}

/// What a program answered.
#[derive(Default)]
struct Answer {
    matrix: Option<Mat<f64>>,
    objective: Option<f64>,
    stop: Option<Stop>,
    error: Option<String>,
}

impl CommandEstimator {
    /// The estimator on this thread's `worker`. A program that has never started is the user's to
    /// mend, so it ends the run rather than failing every row.
    pub(super) fn ready(
        spec: &CommandSpec,
        worker: &SharedWorker,
        cancel: &Arc<AtomicBool>,
    ) -> std::result::Result<Self, StudyError> {
        let estimator = Self { spec: spec.clone(), worker: worker.clone(), cancel: cancel.clone() };
        let mut slot = worker.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut slot.has_ever_started, true) {
            let refuse = |cause| {
                StudyError::input(format!(
                    "the estimator `{}`, {}, did not start: {cause}",
                    spec.id,
                    quoted(&spec.command.join(" "))
                ))
            };
            slot.running = Some(estimator.start().map_err(refuse)?);
        }
        Ok(estimator)
    }

    fn start(&self) -> std::result::Result<Worker, String> {
        let mut worker = Worker::start(&self.spec.command, self.spec.folder.as_deref())
            .map_err(|error| error.to_string())?;
        match worker.ask(&|_| Ok(()), 0, self.spec.timeout.max(LEAST_START_TIME), &self.cancel)? {
            lines if lines == [GREETING] => Ok(worker),
            lines => Err(format!(
                "it must first print `{GREETING}` and `end`, and it printed {}",
                quoted(&lines.join(" "))
            )),
        }
    }

    /// Sends `header` and `matrices`, and reads an answer in which the line `wanted` holds a matrix of `shape`.
    fn ask(
        &self,
        header: &str,
        matrices: &[MatRef<'_, f64>],
        wanted: &str,
        shape: (usize, usize),
    ) -> Result<Answer> {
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
        // The worker is put back only after a well-formed answer; otherwise the next fit starts a new one.
        let answer = slot.running.take().map_or_else(|| self.start(), Ok).and_then(|mut worker| {
            let lines = worker.ask(&request, shape.0 * shape.1, self.spec.timeout, &self.cancel)?;
            let answer = parse(&lines, wanted, shape)
                .map_err(|fault| format!("malformed answer: {fault}"))?;
            slot.running = Some(worker);
            answer.error.clone().map_or(Ok(answer), Err)
        });
        answer.map_err(|cause| Error::new(ErrorKind::Numerical, cause))
    }
}

fn excerpt(text: &str) -> String {
    text.chars().take(80).collect()
}

fn parse(
    lines: &[String],
    wanted: &str,
    (rows, columns): (usize, usize),
) -> std::result::Result<Answer, String> {
    let number = |word: &str| {
        word.parse()
            .ok()
            .filter(|value: &f64| value.is_finite())
            .ok_or_else(|| format!("`{}` is not a finite number", excerpt(word)))
    };
    let mut answer = Answer::default();
    let mut has_result = false;
    for line in lines {
        let (key, rest) =
            line.split_once(' ').map_or((line.as_str(), ""), |(key, rest)| (key, rest.trim()));
        match key {
            "objective" => answer.objective = Some(number(rest)?),
            "stop" => {
                answer.stop = Some(
                    serde_json::from_value(rest.into())
                        .map_err(|_| format!("`{}` is not a stop reason", excerpt(rest)))?,
                )
            }
            "error" => answer.error = Some(rest.chars().take(500).collect()),
            "encoder" if wanted == "basis" => {}
            _ if key == wanted => {
                let values: Vec<f64> =
                    rest.split_whitespace().map(number).collect::<std::result::Result<_, _>>()?;
                if values.len() != rows * columns {
                    return Err(format!(
                        "`{wanted}` has {} numbers, and {rows} × {columns} are needed",
                        values.len()
                    ));
                }
                answer.matrix =
                    Some(MatRef::from_column_major_slice(&values, rows, columns).to_owned());
            }
            _ => {
                return Err(format!(
                    "unexpected line {}; print anything else to standard error",
                    quoted(line)
                ));
            }
        }
        has_result |= !matches!(key, "objective" | "stop");
    }
    if has_result { Ok(answer) } else { Err(format!("it has no `{wanted}` line")) }
}

impl Estimator for CommandEstimator {
    fn name(&self) -> &str {
        &self.spec.id
    }

    fn accepts(&self) -> Accepts {
        self.spec.accepts
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        // 31 bits, which is all that R's seeds hold.
        let seed = context.seed() >> 33;
        let (weights, tasks) = (
            u8::from(data.weights().is_some()),
            data.targets().map_or(0, |targets| targets.ncols()),
        );
        let mut header = format!(
            "fit\nrows {}\ncolumns {}\nrank {rank}\nseed {seed}\nweights {weights}\ntasks {tasks}\n",
            data.rows(),
            data.columns()
        );
        for name in self.spec.settings.names() {
            header +=
                &format!("setting.{name} {}\n", self.spec.settings.get(name).unwrap_or_default());
        }
        let matrices: Vec<_> =
            [Some(data.values()), data.weights(), data.targets()].into_iter().flatten().collect();
        let answer = self.ask(&header, &matrices, "basis", (data.columns(), rank))?;
        let report = Report::new(answer.objective, answer.stop.unwrap_or(Stop::Converged), 0);
        Ok(match answer.matrix {
            Some(basis) => Box::new(SubspaceFit::new(basis, report)?),
            None => Box::new(EncoderFit { estimator: self.clone(), rank, report }),
        })
    }
}

/// A fit that lives in the program, which is asked for scores before its next fit.
struct EncoderFit {
    estimator: CommandEstimator,
    rank: usize,
    report: Report,
}

impl Fit for EncoderFit {
    fn report(&self) -> &Report {
        &self.report
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let header = format!("transform\nrows {}\ncolumns {}\n", rows.rows(), rows.columns());
        let answer =
            self.estimator.ask(&header, &[rows.values()], "scores", (rows.rows(), self.rank))?;
        answer.matrix.ok_or_else(|| Error::new(ErrorKind::Numerical, "the program gave no scores"))
    }
}
