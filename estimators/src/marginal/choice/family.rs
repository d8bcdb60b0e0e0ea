//! Between Poisson, negative binomial and ordinal columns, which give probabilities to the same cells.

use crate::families::MarginalFamily;
use crate::interface::{ErrorKind, Result};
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
    let dispersions = overdispersed.columns().own_count() - poisson.columns().own_count();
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
        match Model::new(task, &as_ratings.families) {
            Ok(ordinal) if akaike_criterion(&ordinal)? < akaike_criterion(&counts)? => {
                return Ok((ordinal, as_ratings));
            }
            // Columns that are too few for so many thresholds stay counts.
            Err(error) if error.kind() != ErrorKind::Rank => return Err(error),
            _ => {}
        }
    }
    Ok((counts, settled))
}

/// Settles `proposal` for fits of every rank. Too low a rank makes any counts overdispersed, so they
/// keep the negative binomial, which includes the Poisson.
pub(crate) fn families_at_any_rank(task: Task<'_>, proposal: Proposal) -> Result<Proposal> {
    if !proposal.may_be_ordinal {
        return Ok(proposal);
    }
    let (_, settled) = choose_families(task, proposal.clone())?;
    Ok(if settled.families.contains(&MarginalFamily::Ordinal) { settled } else { proposal })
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
    let start = poisson.columns().carried_over(overdispersed.columns(), &wider.point);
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

fn akaike_criterion(model: &Model<'_>) -> Result<f64> {
    let fit = pilot(model, model.best_known_point())?;
    Ok(2.0 * (fit.point.len() as f64 - fit.log_likelihood))
}
