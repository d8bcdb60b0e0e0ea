//! Refuses a study that is too large, or that runs outside programs without permission.

use latentkit_estimators::words::counted;
use latentkit_estimators::{Remedy, Size, memory};

use crate::design::{Design, MAX_ROWS};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::models::{HELD_OUT_ROWS, default_memory};
use crate::spec::{DataSource, Part, ResolvedStudy};

/// The bytes that a replicate, a fit, a row and a stored estimate each take until the run is written.
const REPLICATE_BYTES: f64 = 160.0;
const FIT_BYTES: f64 = 120.0;
const ROW_BYTES: f64 = 32.0;
const ESTIMATE_BYTES: f64 = 240.0;

/// The estimates of a variable beside its loadings: an intercept, a noise variance or some thresholds.
const OTHER_ESTIMATES_PER_VARIABLE: f64 = 6.0;

/// Reading another program's data takes this many times its own bytes, since it comes as text or is copied.
const TRANSFER_COPIES: f64 = 4.0;

/// Refuses a study of more than `MAX_ROWS` rows of results, and one that names an outside program
/// unless `allow_commands` is set. Neither check depends on the machine.
pub(crate) fn require_runnable(study: &ResolvedStudy, allow_commands: bool) -> Result<()> {
    let fits = study.design.fit_count();
    let rows = fits * study.design.metrics.len() as f64;
    if rows > MAX_ROWS {
        let detail = format!(
            "the study has {fits} fits and {rows} rows, and at most {MAX_ROWS} rows are allowed; \
             lower the replicates or the sweep"
        );
        return Err(StudyError::new(StudyErrorKind::TooLarge, detail));
    }
    let estimators = study.parts.iter().flat_map(|parts| &parts.estimators).chain(&study.reference);
    let sources = study.parts.iter().flat_map(|parts| parts.sources.values());
    let mut commands = estimators
        .filter_map(Part::as_command)
        .chain(sources.filter_map(|source| source.model.as_command()))
        .chain(study.metrics.iter().filter_map(Part::as_command));
    match commands.next() {
        Some(spec) if !allow_commands => Err(commands_not_allowed(&spec.id, &spec.command)),
        _ => Ok(()),
    }
}

/// The refusal to start the `command` of the part called `name`.
pub(super) fn commands_not_allowed(name: &str, command: &[String]) -> StudyError {
    let detail = format!(
        "`{name}` runs the program `{}`, which is safe only if you trust this study file",
        command.join(" ")
    );
    StudyError::new(StudyErrorKind::CommandsNotAllowed, detail)
        .with_remedy(Remedy::option("allow_commands"))
}

/// The bytes that drawing `n` rows from `source` takes, with the `held_out` rows if those are wanted.
pub(super) fn draw_bytes(source: &DataSource, n: usize, held_out: bool) -> f64 {
    let rows = n.saturating_add(if held_out { HELD_OUT_ROWS } else { 0 });
    match &source.model {
        Part::Linked(model) if model.columns() > 0 => model.memory(rows),
        Part::Linked(_) => default_memory(rows, source.columns, source.true_rank),
        Part::Command(_) => {
            TRANSFER_COPIES * default_memory(rows, source.columns, source.true_rank)
        }
    }
}

/// An upper bound on the estimates that `design` stores of one fit of this `size`.
fn max_stored_estimates(design: &Design, size: Size) -> f64 {
    let columns = size.columns as f64;
    let loadings = columns * size.rank as f64;
    if design.keeps_estimates {
        // The basis is as large as the loadings.
        return 2.0 * loadings + OTHER_ESTIMATES_PER_VARIABLE * columns;
    }
    let count = |name: &String| match name.as_str() {
        "loadings" => loadings,
        indexed if indexed.ends_with(']') => 1.0,
        _ => columns,
    };
    design.estimands.iter().flatten().map(count).sum()
}

/// The replicates of one cell at one size.
struct Workload {
    size: Size,
    replicates: usize,
    /// The memory that one of them takes while it runs.
    bytes: f64,
}

/// Refuses a study that is predicted not to fit in memory. The prediction is the records of all its
/// fits, plus the working memory of its `threads` largest replicates, which could run at once.
pub(super) fn require_memory(study: &ResolvedStudy, threads: usize) -> Result<()> {
    let design = &study.design;
    let mut workloads = Vec::new();
    let mut record_bytes =
        design.fit_count() * (FIT_BYTES + ROW_BYTES * design.metrics.len() as f64);
    for (cell, parts) in design.cells.iter().zip(&study.parts) {
        let replicates = cell.replicate_count();
        for &n in &cell.sizes {
            let source = parts.source(n);
            let mut size = Size::default();
            size.rows = n;
            size.columns = source.columns;
            size.rank = parts.rank_to_fit(source.true_rank);
            size.threads = 1;
            let arms = cell.estimators.iter().zip(&parts.estimators);
            let largest_fit = arms
                .filter(|(arm, _)| !arm.skips_size(n))
                .filter_map(|(_, estimator)| Some(estimator.as_linked()?.memory(size)))
                .fold(0.0, f64::max);
            let bytes = draw_bytes(source, n, study.needs_held_out) + largest_fit;
            workloads.push(Workload { size, replicates, bytes });
            let estimates = cell.estimators.len() as f64 * max_stored_estimates(design, size);
            record_bytes += replicates as f64 * (REPLICATE_BYTES + ESTIMATE_BYTES * estimates);
        }
    }
    workloads.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
    let concurrent: Vec<f64> = workloads
        .iter()
        .flat_map(|workload| std::iter::repeat_n(workload.bytes, workload.replicates))
        .take(threads)
        .collect();
    let working_bytes: f64 = concurrent.iter().sum();
    let (task, advice) = match workloads.first() {
        Some(Workload { size: Size { rows, columns, .. }, .. }) if working_bytes > record_bytes => {
            (
                format!(
                    "fitting {} of up to {rows} × {columns} at once",
                    counted(concurrent.len(), "data set")
                ),
                "smaller sizes or fewer threads",
            )
        }
        _ => (format!("keeping the rows of {} fits", design.fit_count()), "fewer replicates"),
    };
    memory::require(working_bytes + record_bytes, || task).map_err(|error| {
        StudyError::new(StudyErrorKind::TooLarge, format!("{error}; use {advice}"))
    })
}
