//! Whether a run continues or extends an earlier one, so that it can reuse the stored records.
//!
//! A *cell* is one scenario at one point of its parameter sweep, and an *arm* is one estimator with
//! its settings. Each error here is a clause about the earlier run ("it ..."), which says how that
//! run differs.

use std::collections::HashMap;

use crate::design::{Arm, Cell, Design, Unit, value_at};
use crate::manifest::Manifest;
use crate::records::{FitRecord, Records};

/// Moves the `stored` records of the `earlier` run to their cell and arm indices in the `later`
/// one.
///
/// It fails unless the later design includes every stored fit, and the runs have the same
/// study-wide options, version of latentkit and shard. Fits that the earlier run planned and never
/// made may be dropped from the design, except in a shard, whose design cannot change. The records
/// keep the metrics and estimates of the earlier run.
pub(super) fn carry_over(
    earlier: &Manifest,
    later: &Manifest,
    stored: Records,
) -> Result<Records, String> {
    check_same_study(&earlier.design, &later.design)?;
    let records = reindex(&earlier.design, &later.design, stored)?;
    if earlier.program_version != later.program_version {
        let version = &earlier.program_version;
        return Err(format!("it was run by latentkit {version}, whose numbers may differ"));
    }
    match earlier.shard {
        Some(shard) if later.shard != earlier.shard => Err(format!("it is shard {shard}")),
        None if later.shard.is_some() => Err("it is a whole run, not a shard".to_owned()),
        Some(_) if check_same_plan(&earlier.design, &later.design).is_err() => {
            Err("it is a shard of a smaller run, which cannot be extended; merge the shards, and \
                 extend the merged folder"
                .to_owned())
        }
        _ => Ok(records),
    }
}

/// Gives each `stored` record its indices in the `later` design, which must plan every one of them.
fn reindex(earlier: &Design, later: &Design, stored: Records) -> Result<Records, String> {
    let cell_indices: HashMap<_, _> = later
        .cells
        .iter()
        .zip(0..)
        .map(|(cell, index)| ((&cell.scenario, &cell.point), index))
        .collect();
    // Comparing settings is slow, so each (earlier cell, earlier arm) is looked up once.
    let mut arm_indices: HashMap<(usize, usize), usize> = HashMap::new();
    let mut previous_cell = None;
    let mut records = Records::new();
    for (unit, fits) in stored {
        let old = &earlier.cells[unit.cell];
        let Some(&cell) = cell_indices.get(&(&old.scenario, &old.point)) else {
            return Err(format!("it also has `{}`", old.label()));
        };
        let new = &later.cells[cell];
        if previous_cell.replace(unit.cell) != Some(unit.cell) && !have_same_data_model(old, new) {
            return Err(format!("the data model of `{}` differs", new.label()));
        }
        let mut moved = vec![FitRecord::default(); new.estimators.len()];
        for (arm, fit) in fits.into_iter().enumerate().filter(|(_, fit)| fit.is_done()) {
            let index = match arm_indices.get(&(unit.cell, arm)) {
                Some(&index) => index,
                None => find_arm(new, &old.estimators[arm])?,
            };
            arm_indices.insert((unit.cell, arm), index);
            moved[index] = fit;
        }
        if !new.sizes.contains(&unit.n) {
            return Err(format!("it also has n = {}", unit.n));
        }
        if !new.has_replicate(unit.replicate) {
            return Err(format!(
                "it has more or different replicates, {} in all",
                old.replicate_count()
            ));
        }
        records.insert(Unit { cell, ..unit }, moved);
    }
    Ok(records)
}

/// Checks that the designs have the same name, seed and alignment of loadings, and that `later` still
/// has the reference estimator of `earlier`, and sweeps each data-model parameter that it did.
fn check_same_study(earlier: &Design, later: &Design) -> Result<(), String> {
    let is_swept_by_a_cell =
        |name: &str| earlier.cells.iter().any(|cell| value_at(&cell.point, name).is_some());
    let has_same_reference = match (&earlier.reference, &later.reference) {
        (Some(old), Some(new)) => old.gives_same_rows_as(new),
        // No stored metric can have used a reference that did not exist.
        (old, _) => old.is_none(),
    };
    if earlier.name != later.name {
        Err(format!("it is of the study `{}`", earlier.name))
    } else if earlier.seed != later.seed {
        Err(format!("its seed is {}", earlier.seed))
    } else if earlier.align != later.align {
        Err("its `align` differs".to_owned())
    } else if earlier
        .swept
        .iter()
        .any(|name| is_swept_by_a_cell(name) && !later.swept.contains(name))
    {
        Err("it sweeps other parameters".to_owned())
    } else if !has_same_reference {
        Err("its reference estimator differs".to_owned())
    } else {
        Ok(())
    }
}

/// Checks that `other` plans exactly the rows that `design` does. The error describes `other`.
pub(super) fn check_same_plan(other: &Design, design: &Design) -> Result<(), String> {
    check_same_study(other, design)?;
    if !other.measures_the_same_as(design) {
        return Err("its metrics differ, or it keeps other estimates".to_owned());
    }
    let is_same_cell = |(a, b): (&Cell, &Cell)| {
        a.scenario == b.scenario
            && a.point == b.point
            && a.sizes == b.sizes
            && a.replicates == b.replicates
            && have_same_data_model(a, b)
            && a.estimators.len() == b.estimators.len()
            && a.estimators.iter().zip(&b.estimators).all(|(a, b)| a.gives_same_rows_as(b))
    };
    if design.swept == other.swept
        && design.cells.len() == other.cells.len()
        && design.cells.iter().zip(&other.cells).all(is_same_cell)
    {
        Ok(())
    } else {
        Err("it has different sizes, replicates, scenarios or estimators".to_owned())
    }
}

/// Whether two cells draw the same data at any size, and ask for the same rank.
fn have_same_data_model(a: &Cell, b: &Cell) -> bool {
    a.constant_rank() == b.constant_rank()
        && a.model == b.model
        && a.parameters == b.parameters
        && a.fingerprint == b.fingerprint
        && a.per_n == b.per_n
}

/// The index of the arm of `cell` that gives the same rows as `old`.
fn find_arm(cell: &Cell, old: &Arm) -> Result<usize, String> {
    let is_edited = |arm: &Arm| {
        arm.id == old.id && arm.command == old.command && arm.fingerprint != old.fingerprint
    };
    match cell.estimators.iter().position(|arm| arm.gives_same_rows_as(old)) {
        Some(index) => Ok(index),
        None if cell.estimators.iter().any(is_edited) => {
            Err(format!("the program behind `{}` has changed", old.id))
        }
        None => Err(format!(
            "the estimators of `{}` lack `{}`, or its settings differ",
            cell.label(),
            old.label()
        )),
    }
}
