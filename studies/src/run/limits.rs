//! Refuses a study that is too large, or that runs programs without leave.

use latentkit_estimators::{Size, memory};

use crate::design::{Design, MOST_ROWS};
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::models::{TEST_ROWS, usual_memory};
use crate::spec::{Part, Resolved, Source};

/// The bytes that a replicate, a fit, a row and a kept estimate each take until the run is written.
const REPLICATE_BYTES: f64 = 160.0;
const FIT_BYTES: f64 = 120.0;
const ROW_BYTES: f64 = 32.0;
const ESTIMATE_BYTES: f64 = 240.0;

/// The estimates of a variable beside its loadings: an intercept, a noise variance or some thresholds.
const ESTIMATES_OF_A_VARIABLE: f64 = 6.0;

/// Reading another program's data takes this many times its own bytes, since it comes as text or is copied.
const TRANSFER_COPIES: f64 = 4.0;

pub(crate) fn require_runnable(study: &Resolved, allow_commands: bool) -> Result<()> {
    let design = &study.design;
    let (fits, rows) = (design.fit_count(), design.fit_count() * design.metrics.len() as f64);
    if rows > MOST_ROWS {
        return Err(StudyError::new(
            StudyErrorKind::TooLarge,
            format!(
                "the study has {fits} fits and {rows} rows, and at most {MOST_ROWS} rows are allowed; lower the replicates or the sweep"
            ),
        ));
    }
    let arms = study.parts.iter().flat_map(|parts| &parts.fitters).chain(&study.reference);
    let models = study
        .parts
        .iter()
        .flat_map(|parts| parts.sources.values())
        .filter_map(|source| source.model.command());
    match arms
        .filter_map(Part::command)
        .chain(models)
        .chain(study.metrics.iter().filter_map(Part::command))
        .next()
    {
        Some(spec) if !allow_commands => Err(StudyError::new(
            StudyErrorKind::CommandsNotAllowed,
            format!(
                "`{}` runs the program `{}`; if you trust this study file, add --allow-commands",
                spec.id,
                spec.command.join(" ")
            ),
        )),
        _ => Ok(()),
    }
}

/// The bytes that drawing `n` rows from `source` takes, with the `held_out` rows if those are wanted.
pub(crate) fn draw_memory(source: &Source, n: usize, held_out: bool) -> f64 {
    let rows = n.saturating_add(if held_out { TEST_ROWS } else { 0 });
    let (columns, rank) = source.shape;
    match source.model.linked() {
        Some(model) if model.columns() > 0 => model.memory(rows),
        Some(_) => usual_memory(rows, columns, rank),
        None => TRANSFER_COPIES * usual_memory(rows, columns, rank),
    }
}

/// The most estimates that `design` keeps of one fit of this `size`.
fn kept_estimates(design: &Design, size: Size) -> f64 {
    let columns = size.columns as f64;
    let loadings = columns * size.rank as f64;
    if design.keeps_estimates {
        return 2.0 * loadings + ESTIMATES_OF_A_VARIABLE * columns;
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
    /// What one of them takes while it runs.
    bytes: f64,
}

/// Refuses a study whose rows, with the largest replicates that `threads` could hold together, do not fit in memory.
pub(super) fn require_memory(study: &Resolved, threads: usize) -> Result<()> {
    let design = &study.design;
    let mut workloads = Vec::new();
    let mut kept = design.fit_count() * (FIT_BYTES + ROW_BYTES * design.metrics.len() as f64);
    for (cell, parts) in design.cells.iter().zip(&study.parts) {
        for &n in &cell.sizes {
            let mut size = Size::default();
            size.rows = n;
            size.columns = parts.source(n).shape.0;
            size.rank = parts.rank(n);
            size.threads = 1;
            let largest_fit = (cell.estimators.iter().zip(&parts.fitters))
                .filter(|(arm, _)| arm.max_n.is_none_or(|most| n <= most))
                .filter_map(|(_, fitter)| Some(fitter.linked()?.memory(size)))
                .fold(0.0, f64::max);
            let replicates = cell.replicate_count();
            let bytes = draw_memory(parts.source(n), n, study.needs_held_out) + largest_fit;
            workloads.push(Workload { size, replicates, bytes });
            let estimates = cell.estimators.len() as f64 * kept_estimates(design, size);
            kept += replicates as f64 * (REPLICATE_BYTES + ESTIMATE_BYTES * estimates);
        }
    }
    workloads.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
    let at_once: Vec<f64> = workloads
        .iter()
        .flat_map(|workload| std::iter::repeat_n(workload.bytes, workload.replicates))
        .take(threads)
        .collect();
    let working: f64 = at_once.iter().sum();
    let (what, remedy) = match workloads.first() {
        Some(Workload { size: Size { rows, columns, .. }, .. }) if working > kept => (
            format!("fitting {} data set(s) of up to {rows} × {columns} at once", at_once.len()),
            "smaller sizes or fewer threads",
        ),
        _ => (format!("keeping the rows of {} fits", design.fit_count()), "fewer replicates"),
    };
    memory::require(working + kept, || what).map_err(|error| {
        StudyError::new(StudyErrorKind::TooLarge, format!("{error}; use {remedy}"))
    })
}
