//! Completes a design with what can be learned only by running its data models: their shapes, the swept
//! parameters that they ignore, and the estimators' population limits.
//!
//! A *cell* is one scenario at one point of its parameter sweep, and an *arm* is one estimator with
//! its settings.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use latentkit_estimators::words::quoted;

use super::guard::catch_failure;
use super::replicate::{DrawnSample, UnitRunner};
use crate::design::Cell;
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::hash::StableHash;
use crate::models::Sample;
use crate::seeds::Seeds;
use crate::spec::{CellParts, DataSource, FIT_RANK, Part, ResolvedStudy};

/// The number of data sets that are tried before a data model that gives none is refused.
const ATTEMPTS: usize = 3;

/// Returns `study` with its shapes, ignored parameters and limits filled in.
pub(super) fn probe(study: &ResolvedStudy, cancel: &Arc<AtomicBool>) -> Result<ResolvedStudy> {
    let mut probed = study.clone();
    let mut runner = UnitRunner::new(study, cancel.clone());
    let mut data_hashes = Vec::new();
    for (cell, parts) in probed.design.cells.iter_mut().zip(&mut probed.parts) {
        for (size, source) in parts.sources.iter_mut().filter(|(_, source)| source.columns == 0) {
            let sizes = if size.is_some() { size.as_slice() } else { &cell.sizes };
            // A filter may have removed the size of this source from the cell.
            if cell.sizes.contains(&sizes[0]) {
                measure_shape(&mut runner, study, cell, source, sizes)?;
            }
        }
        let largest = cell.sizes[cell.sizes.len() - 1];
        cell.columns = parts.source(largest).columns;
        cell.rank = parts.rank_to_fit(parts.source(largest).true_rank);
        data_hashes.push(hash_under_common_seed(&mut runner, cell, parts)?);
        fill_limits(cell, parts, largest)?;
    }
    mark_ignored_parameters(&mut probed.design.cells, &data_hashes);
    Ok(probed)
}

/// A hash of the values, the weights and the targets of `sample`.
fn hash_data(sample: &Sample) -> u64 {
    let matrices = [Some(sample.values()), sample.weights(), sample.targets()];
    let mut hash = StableHash::new();
    for column in matrices.into_iter().flatten().flat_map(|matrix| matrix.col_iter()) {
        for y in column.iter() {
            hash = hash.number(if y.is_nan() { 0 } else { y.to_bits() });
        }
    }
    hash.finish()
}

/// Sets the number of columns and the true rank of `source`, by drawing from it at one of `sizes`.
/// It refuses a model that gives different data for one seed, or the same data for two.
///
/// If all `ATTEMPTS` draws fail, an outside program is refused, and any other model gets the rank
/// 0.
fn measure_shape(
    runner: &mut UnitRunner<'_>,
    study: &ResolvedStudy,
    cell: &Cell,
    source: &mut DataSource,
    sizes: &[usize],
) -> Result<()> {
    let program =
        source.model.as_command().map(|spec| format!(", {},", quoted(&spec.command.join(" "))));
    let subject = format!("the data model of `{}`{}", cell.label(), program.unwrap_or_default());
    let refuse = |fault: &str| {
        Err(StudyError::new(StudyErrorKind::UnusablePart, format!("{subject} {fault}")))
    };
    let mut last_cause = String::new();
    for (replicate, &n) in sizes.iter().cycle().enumerate().take(ATTEMPTS) {
        let mut draw = |replicate: usize| {
            let seeds = Seeds::new(cell.seed_hash(study.design.seed), n, replicate);
            runner.draw(source, &seeds.draw(study.needs_held_out))
        };
        let first = match draw(replicate)? {
            Ok(drawn) => drawn,
            Err(cause) => {
                last_cause = cause;
                continue;
            }
        };
        let equals_first =
            |other: DrawnSample| hash_data(&other.sample) == hash_data(&first.sample);
        let other_seed_repeats = draw(replicate + 1)?.is_ok_and(equals_first);
        let same_seed_differs = draw(replicate)?.is_ok_and(|again| !equals_first(again));
        if same_seed_differs {
            return refuse("ignores its seed: asked twice with one seed, it gave different data");
        } else if other_seed_repeats {
            return refuse("ignores its seed: it gave the same data for two seeds");
        }
        source.columns = first.sample.values().ncols();
        source.true_rank = first.true_rank;
        return Ok(());
    }
    if source.model.as_command().is_some() {
        return refuse(&format!("failed on each of the first {ATTEMPTS} data sets: {last_cause}"));
    }
    // The failures of linked code become failed rows, which hold its traceback.
    source.true_rank = 0;
    Ok(())
}

/// Hashes a data set of `cell` under a seed that is the same in every cell. It is `None` for a built-in
/// model, which declares its inactive parameters, and for a cell that sweeps nothing.
fn hash_under_common_seed(
    runner: &mut UnitRunner<'_>,
    cell: &Cell,
    parts: &CellParts,
) -> Result<Option<u64>> {
    if cell.fingerprint.is_empty() || cell.point.is_empty() {
        return Ok(None);
    }
    let draw = Seeds::new(StableHash::new(), cell.sizes[0], 0).draw(false);
    Ok(runner.draw(parts.source(draw.n), &draw)?.ok().map(|drawn| hash_data(&drawn.sample)))
}

/// Marks a swept parameter as ignored in cells that differ in it alone and drew the same data.
fn mark_ignored_parameters(cells: &mut [Cell], data_hashes: &[Option<u64>]) {
    let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, (cell, hash)) in cells.iter().zip(data_hashes).enumerate() {
        let Some(hash) = hash else { continue };
        for (name, _) in cell.point.iter().filter(|(name, _)| name != FIT_RANK) {
            let others: Vec<_> =
                cell.point.iter().filter(|(other, _)| other != name).cloned().collect();
            groups
                .entry((name.clone(), cell.scenario.clone(), others, hash))
                .or_default()
                .push(index);
        }
    }
    for ((name, ..), group) in groups.into_iter().filter(|(_, group)| group.len() > 1) {
        for index in group {
            let ignored = &mut cells[index].ignored_parameters;
            ignored.push(name.clone());
            ignored.sort();
            ignored.dedup();
        }
    }
}

/// Gives each arm that fits the true rank the limit of its subspace error as n → ∞, where the data
/// model can compute it. If `dim` alone grows, in proportion to n, it is the limit at the ratio d/n of
/// `largest_n`. Under any other growth there is none.
fn fill_limits(cell: &mut Cell, parts: &CellParts, largest_n: usize) -> Result<()> {
    let Part::Linked(model) = &parts.source(largest_n).model else { return Ok(()) };
    let growing: Vec<&str> = cell.per_n.keys().map(String::as_str).collect();
    for (arm, estimator) in cell.estimators.iter_mut().zip(&parts.estimators) {
        let fits_true_rank = cell.rank == model.rank()
            && arm.steps.select_rank.is_none()
            && arm.steps.rank.is_none_or(|rank| rank == model.rank());
        if fits_true_rank && let Some(estimator) = estimator.as_linked() {
            let limit = catch_failure(|| {
                Ok(match growing[..] {
                    [] => model.limit(estimator),
                    ["dim"] if cell.per_n["dim"].is_proportional() => {
                        model.proportional_limit(estimator, largest_n)
                    }
                    _ => None,
                })
            })?;
            arm.limit = limit.ok().flatten().filter(|limit| limit.is_finite());
        }
    }
    Ok(())
}
