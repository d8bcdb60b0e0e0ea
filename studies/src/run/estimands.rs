//! Holds a fit's estimates against the true values of the same names.

use std::collections::HashMap;

use latentkit_estimators::{Bootstrap, Estimate, Estimator, Result, congruence, principal_angles};

use crate::design::{Arm, Design};
use crate::metrics::Scored;
use crate::results::Kept;

/// The estimand of a bootstrap's bound: the largest angle to the true subspace, whose true value is 0.
const ANGLE: &str = "subspace_angle";

/// The estimates of one fit that `design` keeps, with its components in the order and signs of the true ones.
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
    let mut truths: Vec<Estimate> = sample
        .loadings()
        .into_iter()
        .flat_map(|loadings| Estimate::of_matrix("loadings", loadings))
        .chain(sample.parameters().iter().cloned())
        .collect();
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
    if let Some((truth, loadings)) = sample.loadings().zip(fit.loadings()) {
        align(
            &mut estimates,
            &congruence(truth, loadings)?.pairs,
            (truth.ncols(), loadings.ncols()),
        );
    }
    estimates.extend(
        fit.basis()
            .filter(|_| design.keeps_estimates)
            .into_iter()
            .flat_map(|basis| Estimate::of_matrix("basis", basis)),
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

/// Gives each component the number and sign of its partner in `pairs`. Those without one come after the true ones.
fn align(
    estimates: &mut [Estimate],
    pairs: &[(usize, usize, f64)],
    (true_rank, rank): (usize, usize),
) {
    let mut spare = true_rank..;
    let partner = |a: usize| {
        pairs
            .iter()
            .find(|pair| pair.1 == a)
            .map_or_else(|| (spare.next().unwrap_or(a), 1.0), |pair| (pair.0, pair.2))
    };
    let partners: Vec<(usize, f64)> = (0..rank).map(partner).collect();
    for estimate in estimates.iter_mut().filter(|estimate| estimate.name == "loadings") {
        let Some(&(component, cosine)) = estimate.component.and_then(|a| partners.get(a)) else {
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
