//! What is learned by trying a study's parts before it runs: shapes, seeds, idle parameters and limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use latentkit_estimators::words::quoted;

use super::guard::guarded;
use super::replicate::Replicator;
use crate::design::Cell;
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::hash::StableHash;
use crate::models::Sample;
use crate::seeds::Streams;
use crate::spec::{Part, Resolved, Source};

/// The data sets tried before a data model that gives none is refused.
const ATTEMPTS: usize = 3;

fn digest(sample: &Sample) -> u64 {
    let matrices =
        [Some(sample.values()), sample.weights(), sample.targets()].into_iter().flatten();
    let cells = matrices.flat_map(|matrix| matrix.col_iter().flat_map(|column| column.iter()));
    cells
        .fold(StableHash::new(), |hash, y| hash.number(if y.is_nan() { 0 } else { y.to_bits() }))
        .finish()
}

/// `study`, with the shapes that its data models show, the idle ones among their swept parameters, and its limits.
pub(super) fn probed(study: &Resolved, cancel: &Arc<AtomicBool>) -> Result<Resolved> {
    let (mut probed, mut replicator) = (study.clone(), Replicator::new(study, cancel.clone()));
    let mut digests = Vec::new();
    for (cell, parts) in probed.design.cells.iter_mut().zip(&mut probed.parts) {
        for (&size, source) in parts.sources.iter_mut().filter(|(size, source)| {
            source.shape.0 == 0 && (**size == 0 || cell.sizes.contains(size))
        }) {
            source.shape = shape(
                &mut replicator,
                source,
                (cell, study),
                if size == 0 { &cell.sizes } else { std::slice::from_ref(&size) },
            )?;
        }
        let largest = cell.sizes[cell.sizes.len() - 1];
        (cell.columns, cell.rank) = (parts.source(largest).shape.0, parts.rank(largest));
        // Our own models say which parameters are idle. Others show it by giving the same data for the same seed.
        let is_tried = !cell.fingerprint.is_empty() && !cell.point.is_empty();
        let draw = Streams::new(StableHash::new(), cell.sizes[0], 0).draw(false);
        digests.push(
            is_tried
                .then(|| replicator.draw(parts.source(draw.n), &draw))
                .transpose()?
                .and_then(|drawn| Some(digest(&drawn.ok()?.0))),
        );

        let model = parts.source(largest).model.linked().filter(|model| model.rank() == cell.rank);
        for (arm, (model, estimator)) in cell
            .estimators
            .iter_mut()
            .zip(&parts.fitters)
            .filter_map(|(arm, fitter)| Some((arm, model.zip(fitter.linked())?)))
        {
            let limit = || match &cell.per_n.keys().collect::<Vec<_>>()[..] {
                [] => model.limit(estimator),
                [name] if *name == "dim" => model.proportional_limit(estimator, largest),
                _ => None,
            };
            let has_true_rank = arm.steps.select_rank.is_none()
                && arm.steps.rank.is_none_or(|rank| rank == model.rank());
            arm.limit = guarded(|| Ok(limit().filter(|_| has_true_rank)))?
                .ok()
                .flatten()
                .filter(|limit| limit.is_finite());
        }
    }
    mark_idle(&mut probed.design.cells, &digests);
    Ok(probed)
}

/// The columns and rank of a data model that does not state them, which must follow its seed.
fn shape(
    replicator: &mut Replicator<'_>,
    source: &Source,
    (cell, study): (&Cell, &Resolved),
    sizes: &[usize],
) -> Result<(usize, usize)> {
    let refuse = |fault: &str| {
        let program =
            source.model.command().map(|spec| format!(", {},", quoted(&spec.command.join(" "))));
        let (label, program) = (cell.label(), program.unwrap_or_default());
        Err(StudyError::new(
            StudyErrorKind::UnusablePart,
            format!("the data model of `{label}`{program} {fault}"),
        ))
    };
    let mut cause = String::new();
    for (attempt, &n) in sizes.iter().cycle().enumerate().take(ATTEMPTS) {
        let mut draw = |replicate: usize| {
            replicator.draw(
                source,
                &Streams::new(cell.hash(study.design.seed), n, replicate)
                    .draw(study.needs_held_out),
            )
        };
        let (first, rank) = match draw(attempt)? {
            Ok(drawn) => drawn,
            Err(fault) => {
                cause = fault;
                continue;
            }
        };
        let [other, again] = [draw(attempt + 1)?, draw(attempt)?]
            .map(|drawn| drawn.ok().map(|(sample, _)| digest(&sample) == digest(&first)));
        return match (again, other) {
            (Some(false), _) => {
                refuse("ignores its seed: asked twice with one seed, it gave different data")
            }
            (_, Some(true)) => refuse("ignores its seed: it gave the same data for two seeds"),
            _ => Ok((first.values().ncols(), rank)),
        };
    }
    match source.model {
        Part::Linked(_) => Ok((0, 0)),
        _ => refuse(&format!("failed on each of the first {ATTEMPTS} data sets: {cause}")),
    }
}

/// Marks a swept parameter as idle in the cells that differ in it alone and have the same `digests`.
fn mark_idle(cells: &mut [Cell], digests: &[Option<u64>]) {
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for (at, (cell, digest)) in
        cells.iter().zip(digests).enumerate().filter(|(_, (_, digest))| digest.is_some())
    {
        for (name, _) in cell.point.iter().filter(|(name, _)| name != "fit_rank") {
            let others: Vec<_> =
                cell.point.iter().filter(|other| other.0 != *name).cloned().collect();
            alike
                .entry((name.clone(), cell.scenario.clone(), others, digest))
                .or_default()
                .push(at);
        }
    }
    for ((name, ..), places) in alike.into_iter().filter(|(_, places)| places.len() > 1) {
        for at in places {
            cells[at].ignored_parameters.push(name.clone());
            cells[at].ignored_parameters.sort();
            cells[at].ignored_parameters.dedup();
        }
    }
}
