//! Between Poisson, negative binomial and ordinal columns, which give probabilities to the same cells.
//! So does a Gaussian column of whole numbers, as long as its noise is wider than their steps.

use crate::core::{ErrorKind, Result};
use crate::likelihood::MarginalFamily;
use crate::marginal::adaptive::Problem;
use crate::marginal::family_setting::Proposal;
use crate::marginal::model::{Model, Task};
use crate::marginal::search;
use crate::marginal::solution::{Aims, Solution};

/// Up to this many cells, both models of counts are fitted. Beyond, a score test spares the second fit.
const MOST_COMPARED_CELLS: usize = 50_000;

/// Poisson fits of overdispersed counts are slow. So the test is first made after this many
/// iterations, and ends the fit if its statistic is so many times the critical value.
const EARLY_ITERATIONS: usize = 10;
const EARLY_MARGIN: f64 = 10.0;

/// With noise of this deviation, a normal density sums to 1 over the whole numbers within 0.02%.
const LEAST_NOISE: f64 = 0.7;

/// Large counts are nearly normal, so they are taken for scores only on this lead in Akaike's criterion.
const CLEAR_LEAD: f64 = 10.0;

/// Settles what `proposal` leaves open. Returns the model, and the proposal as it was settled.
pub(crate) fn choose_families<'a>(
    task: Task<'a>,
    proposal: Proposal,
) -> Result<(Model<'a>, Proposal)> {
    let mut overdispersed = Model::new(task, &proposal.families)?;
    if !proposal.tests_dispersion {
        return Ok((overdispersed, proposal));
    }
    let without_dispersions = proposal.replacing_counts(MarginalFamily::Poisson);
    let mut poisson = Model::new(task, &without_dispersions.families)?;
    let dispersions =
        overdispersed.columns().auxiliary_count() - poisson.columns().auxiliary_count();
    let statistic = if task.data.rows() * task.data.columns() <= MOST_COMPARED_CELLS {
        likelihood_ratio(&mut poisson, &mut overdispersed)?
    } else {
        score_statistic(&mut poisson, critical_value(dispersions))?
    };
    let (counts, settled) = if statistic > critical_value(dispersions) {
        let reason = "the counts vary more than Poisson ones, given the latent";
        (overdispersed, proposal.clone().because(reason))
    } else {
        let reason = "the counts show no overdispersion, given the latent";
        (poisson, without_dispersions.because(reason))
    };

    if proposal.may_be_ordinal {
        let reason = "graded responses fit these small whole numbers better than counts do";
        let as_ratings = proposal.replacing_counts(MarginalFamily::Ordinal).because(reason);
        if let Some(ordinal) = identified_model(task, &as_ratings)?
            && ratings_fit_better(&ordinal, &counts)?
        {
            return Ok((ordinal, as_ratings));
        }
    }
    if proposal.may_be_scores {
        let reason = "these whole numbers fit better as scores than as counts";
        let as_scores = proposal.replacing_counts(MarginalFamily::Gaussian).because(reason);
        if let Some(gaussian) = identified_model(task, &as_scores)?
            && scores_fit_better(&gaussian, &counts)?
        {
            return Ok((gaussian, as_scores));
        }
    }
    Ok((counts, settled))
}

/// The model that `proposal` describes, unless the columns are too few for it.
fn identified_model<'a>(task: Task<'a>, proposal: &Proposal) -> Result<Option<Model<'a>>> {
    match Model::new(task, &proposal.families) {
        Err(error) if error.kind() == ErrorKind::Rank => Ok(None),
        model => model.map(Some),
    }
}

/// Settles `proposal` for fits of every rank. Too low a rank makes any counts overdispersed, so they
/// keep the negative binomial, which includes the Poisson.
pub(crate) fn families_at_any_rank(task: Task<'_>, proposal: Proposal) -> Result<Proposal> {
    if !proposal.may_be_ordinal && !proposal.may_be_scores {
        return Ok(proposal);
    }
    let (_, settled) = choose_families(task, proposal.clone())?;
    let has_counts = settled.families.iter().any(|family| family.accepts().offsets);
    Ok(if has_counts { proposal } else { settled })
}

/// A pilot fit on nodes of each row's own. Models of the same cells then share their random nodes,
/// so that the errors of those cancel in a comparison.
fn pilot(model: &Model<'_>, start: Vec<f64>) -> Result<Solution> {
    let penalty = model.pilot_penalty();
    model.pilot(penalty.as_ref()).solve(Solution::starting_at(start, 0))
}

/// Twice the log-likelihood that dispersions gain. Each model keeps its pilot fit.
fn likelihood_ratio(poisson: &mut Model<'_>, overdispersed: &mut Model<'_>) -> Result<f64> {
    let wider = pilot(overdispersed, overdispersed.start_point(0))?;
    let start = poisson.columns().convert_point(overdispersed.columns(), &wider.point);
    let plain = pilot(poisson, start)?;
    overdispersed.pilot_point = Some(wider.point);
    poisson.pilot_point = Some(plain.point);
    Ok(2.0 * (wider.log_likelihood - plain.log_likelihood))
}

/// The score statistic against dispersions, which has this `critical` value. The model keeps its pilot fit.
fn score_statistic(poisson: &mut Model<'_>, critical: f64) -> Result<f64> {
    let penalty = poisson.pilot_penalty();
    let problem = poisson.pilot(penalty.as_ref());
    let max_iterations = problem.aims.max_iterations.min(EARLY_ITERATIONS);
    let early = Problem { aims: Aims { max_iterations, ..problem.aims }, ..problem };
    let (mut solution, _) = search::optimum(&early, poisson.start_point(0))?;
    let mut statistic = problem.overdispersion(&solution.point)?;
    if !solution.stop.is_ok() && (critical..EARLY_MARGIN * critical).contains(&statistic) {
        (solution, _) = search::optimum(&problem, solution.point)?;
        statistic = problem.overdispersion(&solution.point)?;
    }
    poisson.pilot_point = Some(solution.point);
    Ok(statistic)
}

/// About the 99th percentile of either statistic for so many `dispersions` that are all 0. On that
/// boundary each adds a chi-square half of the time, with mean 1/2 and variance 5/4.
fn critical_value(dispersions: usize) -> f64 {
    let count = dispersions as f64;
    0.5 * count + 2.5 * (1.25 * count).sqrt() + 2.0
}

fn akaike_criterion(fit: &Solution) -> f64 {
    2.0 * (fit.point.len() as f64 - fit.log_likelihood)
}

fn ratings_fit_better(ordinal: &Model<'_>, counts: &Model<'_>) -> Result<bool> {
    let as_ratings = pilot(ordinal, ordinal.best_known_point())?;
    let as_counts = pilot(counts, counts.best_known_point())?;
    // An ordinal column takes its highest level from the data too, which is one more parameter.
    let ceilings = 2.0 * ordinal.columns().len() as f64;
    Ok(akaike_criterion(&as_ratings) + ceilings < akaike_criterion(&as_counts))
}

fn scores_fit_better(gaussian: &Model<'_>, counts: &Model<'_>) -> Result<bool> {
    let as_scores = pilot(gaussian, gaussian.best_known_point())?;
    // Each column has one own parameter, the root of its noise variance, and those come last.
    let columns = gaussian.columns();
    let roots = &as_scores.point[as_scores.point.len() - columns.len()..];
    if columns
        .iter()
        .zip(roots)
        .any(|(column, root)| column.coding.scale * root.abs() < LEAST_NOISE)
    {
        return Ok(false);
    }
    let as_counts = pilot(counts, counts.best_known_point())?;
    Ok(akaike_criterion(&as_scores) + CLEAR_LEAD < akaike_criterion(&as_counts))
}
