//! Holds a fit's estimates against the true values of the same names.

use std::collections::HashMap;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{
    Bootstrap, Estimate, Estimator, Result, Table, congruence, principal_angles,
};

use super::alignment::{Procrustes, on_axes_of, partners};
use crate::design::{Alignment, Arm, Design};
use crate::metrics::Scored;
use crate::results::Kept;

/// The estimand of a bootstrap's bound: the largest angle to the true subspace, whose true value is 0.
const ANGLE: &str = "subspace_angle";

/// The estimates of one fit that `design` keeps, on the same axes as the true values.
pub(super) fn kept(
    scored: &Scored<'_>,
    estimator: &dyn Estimator,
    arm: &Arm,
    design: &Design,
) -> Result<Vec<Kept>> {
    let (sample, fit) = (scored.sample, scored.fit);
    // Unless the study lists its estimands, they are the true values without an index, and those that a program names.
    let is_wanted = |estimate: &Estimate| match &design.estimands {
        None => estimate.variable.is_none() || !arm.command.is_empty(),
        Some(names) => names.contains(&estimate.name) || names.contains(&estimate.full_name()),
    };
    if design.estimands.is_none()
        && !design.keeps_estimates
        && arm.steps.bootstrap.is_none()
        && arm.command.is_empty()
        && !sample.parameters().iter().any(is_wanted)
    {
        return Ok(Vec::new());
    }
    let mut estimates = scored.estimates()?;
    let mut truths = sample.parameters().to_vec();
    if let Some(replicates) = arm.steps.bootstrap {
        let uncertainty = Bootstrap::default().replicates(replicates).run(
            estimator,
            fit,
            scored.data,
            scored.context,
        )?;
        for estimate in estimates.iter_mut().filter(|estimate| estimate.name == "loadings") {
            if let Some(((low, high), at)) =
                uncertainty.loading_intervals().zip(estimate.variable.zip(estimate.component))
            {
                *estimate = estimate.clone().with_interval(low[at], high[at]);
            }
        }
        if let Some((bound, (truth, basis))) =
            uncertainty.angle_bound().zip(sample.basis().zip(fit.basis()))
        {
            let angle = principal_angles(truth, basis)?.last().copied().unwrap_or(0.0);
            estimates.push(Estimate::new(ANGLE, angle).with_interval(angle - bound, angle + bound));
            truths.push(Estimate::new(ANGLE, 0.0));
        }
    }
    if let Some(written) = sample.loadings() {
        let mut truth = written.to_owned();
        if let Some(loadings) = fit.loadings() {
            if design.align == Alignment::EstimatorAxes {
                truth = on_axes_of(written, loadings, &fit.traits())?;
            }
            if design.align == Alignment::Procrustes && loadings.ncols() > 1 {
                rotate_to(written, loadings, scored, &mut estimates)?;
            }
            let pairs = congruence(truth.as_ref(), loadings)?.pairs;
            permute(&mut estimates, &pairs, truth.ncols(), loadings.ncols());
        }
        // A true value that is given by name takes precedence.
        truths.splice(..0, Estimate::from_matrix("loadings", truth.as_ref()));
    }
    estimates.extend(
        fit.basis()
            .filter(|_| design.keeps_estimates)
            .into_iter()
            .flat_map(|basis| Estimate::from_matrix("basis", basis)),
    );

    let truths: HashMap<String, f64> = truths
        .iter()
        .filter(|truth| is_wanted(truth))
        .map(|truth| (truth.full_name(), truth.value))
        .collect();
    let keep = |estimate: Estimate| {
        let (name, (low, high)) = (estimate.full_name(), estimate.interval.unzip());
        let numbers =
            [truths.get(&name).copied(), Some(estimate.value), estimate.standard_error, low, high];
        (estimate.value.is_finite() && (design.keeps_estimates || numbers[0].is_some()))
            .then_some(Kept { name, numbers })
    };
    Ok(estimates.into_iter().filter_map(keep).collect())
}

/// Replaces the estimates of the `loadings` by their Procrustes rotation towards the `truth`.
///
/// They have standard errors if the fit can carry its own through a rotation. Intervals of single
/// loadings cannot be rotated, and are dropped.
fn rotate_to(
    truth: MatRef<'_, f64>,
    loadings: MatRef<'_, f64>,
    scored: &Scored<'_>,
    estimates: &mut Vec<Estimate>,
) -> Result<()> {
    let procrustes = Procrustes::new(loadings, partners(loadings, truth)?.as_ref())?;
    let tables = scored.fit.rotated_tables(scored.data, &procrustes, scored.context)?;
    let errors = tables.iter().find(|table| table.name == "standard_errors");
    let headings = Table::components(loadings.ncols());
    let error_of = |estimate: &Estimate| {
        let table = errors?;
        let wanted = &headings[estimate.component?];
        let column = table.columns.iter().position(|heading| heading == wanted)?;
        Some(table.values[(estimate.variable?, column)])
    };
    estimates.retain(|estimate| estimate.name != "loadings");
    for estimate in Estimate::from_matrix("loadings", procrustes.rotated.as_ref()) {
        let error = error_of(&estimate).unwrap_or(f64::NAN);
        estimates.push(estimate.with_standard_error(error));
    }
    Ok(())
}

/// Gives each component the number and sign of its partner in `pairs`. Those without one come after the true ones.
fn permute(
    estimates: &mut [Estimate],
    pairs: &[(usize, usize, f64)],
    true_rank: usize,
    rank: usize,
) {
    let mut spare = true_rank..;
    let partner = |a: usize| {
        pairs
            .iter()
            .find(|pair| pair.1 == a)
            .map_or_else(|| (spare.next().unwrap_or(a), 1.0), |pair| (pair.0, pair.2))
    };
    let places: Vec<(usize, f64)> = (0..rank).map(partner).collect();
    for estimate in estimates.iter_mut().filter(|estimate| estimate.name == "loadings") {
        let Some(&(component, cosine)) = estimate.component.and_then(|a| places.get(a)) else {
            continue;
        };
        estimate.component = Some(component);
        if cosine < 0.0 {
            (estimate.value, estimate.interval) =
                (-estimate.value, estimate.interval.map(|(low, high)| (-high, -low)));
        }
    }
    estimates.sort_by_key(|estimate| estimate.component.unwrap_or(usize::MAX));
}
