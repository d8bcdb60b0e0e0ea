//! Refuses a study that is too large, or that runs programs without leave.

use latentkit_estimators::{Size, memory};

use crate::design::MOST_ROWS;
use crate::error::{Result, StudyError};
use crate::spec::{Part, Resolved};

/// Copies of its data set that a replicate holds beside its fits.
const WORKING_COPIES: f64 = 2.0;

/// The bytes that a replicate, a fit and a row each take until the run is written.
const KEPT: [f64; 3] = [160.0, 80.0, 32.0];

pub(crate) fn require_runnable(study: &Resolved, allow_commands: bool) -> Result<()> {
    let design = &study.design;
    let (fits, rows) = (design.fits(), design.fits() * design.metrics.len() as f64);
    if rows > MOST_ROWS {
        return Err(StudyError::input(format!(
            "the study has {fits} fits and {rows} rows, and at most {MOST_ROWS} rows are allowed; lower the replicates or the sweep"
        )));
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
        Some(spec) if !allow_commands => Err(StudyError::input(format!(
            "`{}` runs the program `{}`; if you trust this study file, add --allow-commands",
            spec.id,
            spec.command.join(" ")
        ))),
        _ => Ok(()),
    }
}

/// Refuses a study whose rows, with the largest replicates that `threads` could hold together, do not fit in memory.
pub(super) fn require_memory(study: &Resolved, threads: usize) -> Result<()> {
    let design = &study.design;
    let mut kinds = Vec::new();
    for (cell, parts) in design.cells.iter().zip(&study.parts) {
        for &n in &cell.sizes {
            let mut size = Size::default();
            (size.rows, size.columns, size.rank, size.threads) =
                (n, parts.source(n).shape.0, parts.rank(n), 1);
            let fits = cell
                .estimators
                .iter()
                .zip(&parts.fitters)
                .filter(|(arm, _)| arm.max_n.is_none_or(|most| n <= most));
            let largest_fit = fits
                .map(|(_, fitter)| fitter.linked().map_or(0.0, |estimator| estimator.memory(size)))
                .fold(0.0, f64::max);
            kinds.push((
                8.0 * WORKING_COPIES * n as f64 * size.columns as f64 + largest_fit,
                cell.replicate_count(),
                (n, size.columns),
            ));
        }
    }
    kinds.sort_by(|a, b| b.0.total_cmp(&a.0));
    let at_once: Vec<f64> =
        kinds.iter().flat_map(|kind| std::iter::repeat_n(kind.0, kind.1)).take(threads).collect();
    let (working, units) =
        (at_once.iter().sum::<f64>(), kinds.iter().map(|kind| kind.1 as f64).sum::<f64>());
    let kept = KEPT[0] * units + design.fits() * (KEPT[1] + KEPT[2] * design.metrics.len() as f64);
    let (what, remedy) = match kinds.first() {
        Some((.., (n, d))) if working > kept => (
            format!("fitting {} data set(s) of up to {n} × {d} at once", at_once.len()),
            "smaller sizes or fewer threads",
        ),
        _ => (format!("keeping the rows of {} fits", design.fits()), "fewer replicates"),
    };
    memory::require(working + kept, || what)
        .map_err(|error| StudyError::input(format!("{error}; use {remedy}")))
}
