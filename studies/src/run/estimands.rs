//! Pairs a fit's estimates with the true values of the same names.

use std::collections::HashMap;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Bootstrap, Estimate, Result, congruence, principal_angles};

use super::alignment::{Procrustes, matched_columns, rotate_to_convention};
use crate::design::{Alignment, Arm, Design};
use crate::metrics::Scored;
use crate::records::{BASIS, EstimateRecord, LOADINGS};

/// The estimand of a bootstrap's bound: the largest angle to the true subspace, whose true value is 0.
const SUBSPACE_ANGLE: &str = "subspace_angle";

/// The finite estimates of one fit that `design` stores, each with its true value on the same axes.
/// It also runs the bootstrap, if the estimator `arm` asks for one.
///
/// An estimate is stored if it [is of an estimand](EstimateRecord::is_estimand), or if the design
/// keeps all estimates.
pub(super) fn estimate_records(
    scored: &Scored<'_>,
    arm: &Arm,
    design: &Design,
) -> Result<Vec<EstimateRecord>> {
    let Scored { sample, fit, .. } = scored;
    let stores_anything = design.estimands.is_some()
        || design.keeps_estimates
        || arm.steps.bootstrap.is_some()
        || arm.is_user_code()
        || sample.parameters().iter().any(|truth| truth.variable.is_none());
    if !stores_anything {
        return Ok(Vec::new());
    }

    let mut estimates = scored.estimates()?;
    let mut truths = sample.parameters().to_vec();
    if let Some(replicates) = arm.steps.bootstrap {
        add_bootstrap_intervals(scored, replicates, &mut estimates, &mut truths)?;
    }
    if let Some(true_loadings) = sample.loadings() {
        let aligned = align_loadings(scored, design.align, true_loadings, &mut estimates)?;
        // These go first, so that a true value that is given by name replaces them.
        truths.splice(..0, Estimate::from_matrix(LOADINGS, aligned.as_ref()));
    }
    if design.keeps_estimates
        && let Some(basis) = fit.basis()
    {
        estimates.extend(Estimate::from_matrix(BASIS, basis));
    }

    let truths: HashMap<String, f64> =
        truths.iter().map(|truth| (truth.full_name(), truth.value)).collect();
    let mut records = Vec::new();
    for estimate in estimates {
        let name = estimate.full_name();
        let truth = truths.get(&name).copied();
        let (low, high) = estimate.interval.unzip();
        let standard_error = estimate.standard_error;
        let value = Some(estimate.value);
        let record = EstimateRecord { name, truth, value, standard_error, low, high };
        let is_estimand = truth.is_some() && record.is_estimand(design, arm);
        if estimate.value.is_finite() && (design.keeps_estimates || is_estimand) {
            records.push(record);
        }
    }
    Ok(records)
}

/// Runs a bootstrap of `replicates` resamples, and gives the estimated loadings their percentile
/// intervals.
///
/// It also adds [`SUBSPACE_ANGLE`], with the true value 0. Its estimate is the largest principal
/// angle θ to the true subspace, and its interval is θ ± b, where b is the bootstrap's confidence
/// bound on that angle. So the interval covers 0 exactly when θ ≤ b.
fn add_bootstrap_intervals(
    scored: &Scored<'_>,
    replicates: usize,
    estimates: &mut Vec<Estimate>,
    truths: &mut Vec<Estimate>,
) -> Result<()> {
    let bootstrap = Bootstrap::default().replicates(replicates);
    let uncertainty = bootstrap.run(scored.estimator, scored.fit, scored.data, scored.context)?;
    if let Some((low, high)) = uncertainty.loading_intervals() {
        for estimate in estimates.iter_mut().filter(|estimate| estimate.name == LOADINGS) {
            if let Some(entry) = estimate.variable.zip(estimate.component) {
                *estimate = estimate.clone().with_interval(low[entry], high[entry]);
            }
        }
    }
    if let Some(bound) = uncertainty.angle_bound()
        && let Some(true_basis) = scored.sample.basis()
        && let Some(basis) = scored.fit.basis()
    {
        let angle = principal_angles(true_basis, basis)?.last().copied().unwrap_or(0.0);
        estimates
            .push(Estimate::new(SUBSPACE_ANGLE, angle).with_interval(angle - bound, angle + bound));
        truths.push(Estimate::new(SUBSPACE_ANGLE, 0.0));
    }
    Ok(())
}

/// Puts the true and the estimated loadings on the same axes. It changes the `estimates`, and returns the
/// true loadings to compare them with.
fn align_loadings(
    scored: &Scored<'_>,
    alignment: Alignment,
    true_loadings: MatRef<'_, f64>,
    estimates: &mut Vec<Estimate>,
) -> Result<Mat<f64>> {
    let mut truth = true_loadings.to_owned();
    let Some(loadings) = scored.fit.loadings() else { return Ok(truth) };
    match alignment {
        Alignment::EstimatorAxes => {
            truth = rotate_to_convention(true_loadings, loadings, &scored.fit.traits())?
        }
        Alignment::Procrustes if loadings.ncols() > 1 => {
            rotate_estimates(true_loadings, loadings, scored, estimates)?
        }
        Alignment::Procrustes | Alignment::Permutation => {}
    }
    match_components(truth.as_ref(), loadings, estimates)?;
    Ok(truth)
}

/// Replaces the estimates of the `loadings` by their Procrustes rotation towards the `truth`.
///
/// They get standard errors if the fit has an influence function. Intervals of single
/// loadings cannot be rotated, and are dropped.
fn rotate_estimates(
    truth: MatRef<'_, f64>,
    loadings: MatRef<'_, f64>,
    scored: &Scored<'_>,
    estimates: &mut Vec<Estimate>,
) -> Result<()> {
    let procrustes = Procrustes::new(loadings, matched_columns(loadings, truth)?.as_ref())?;
    let errors = scored.standard_errors(Some(&procrustes))?;
    estimates.retain(|estimate| estimate.name != LOADINGS);
    for estimate in Estimate::from_matrix(LOADINGS, procrustes.rotated.as_ref()) {
        let error = errors.as_ref().and_then(|errors| errors.of(&estimate)).unwrap_or(f64::NAN);
        estimates.push(estimate.with_standard_error(error));
    }
    Ok(())
}

/// Gives each component in the `estimates` of the loadings the number and sign of its true one,
/// under the one-to-one pairing with the greatest Tucker congruence. Components without a match are
/// numbered after the true ones. The `estimates` are then sorted by component.
fn match_components(
    truth: MatRef<'_, f64>,
    loadings: MatRef<'_, f64>,
    estimates: &mut [Estimate],
) -> Result<()> {
    // For each estimated component, its new number and the cosine with its match.
    let mut matches = vec![None; loadings.ncols()];
    for (true_component, component, cosine) in congruence(truth, loadings)?.pairs {
        matches[component] = Some((true_component, cosine));
    }
    for (unmatched, number) in
        matches.iter_mut().filter(|found| found.is_none()).zip(truth.ncols()..)
    {
        *unmatched = Some((number, 1.0));
    }
    for estimate in estimates.iter_mut().filter(|estimate| estimate.name == LOADINGS) {
        let Some((number, cosine)) = estimate.component.and_then(|a| *matches.get(a)?) else {
            continue;
        };
        estimate.component = Some(number);
        if cosine < 0.0 {
            estimate.value = -estimate.value;
            estimate.interval = estimate.interval.map(|(low, high)| (-high, -low));
        }
    }
    estimates.sort_by_key(|estimate| estimate.component.unwrap_or(usize::MAX));
    Ok(())
}
