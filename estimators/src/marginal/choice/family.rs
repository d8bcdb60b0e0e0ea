//! The choice among Poisson, negative binomial, ordinal and Gaussian families for columns of whole numbers.
//!
//! The first three give probabilities to the same cells, so their likelihoods are comparable. So is a
//! Gaussian density, as long as its noise is wide beside steps of 1. Models are compared by *pilot fits*,
//! which use few quadrature nodes and a loose tolerance.

use crate::core::{ErrorKind, Result};
use crate::likelihood::MarginalFamily;
use crate::marginal::adaptive::overdispersion_statistic;
use crate::marginal::family_setting::FamilyProposal;
use crate::marginal::model::{Model, Task};
use crate::marginal::problem::Problem;
use crate::marginal::search;
use crate::marginal::solution::{Criteria, Solution};

/// Up to this many cells, both models of counts are fitted. Beyond that, a score test spares the second fit.
const MAX_COMPARED_CELLS: usize = 50_000;

/// Poisson fits of overdispersed counts are slow, so the score test is first made after this many
/// iterations.
const EARLY_ITERATIONS: usize = 10;
/// An early statistic of this many times the critical value is decisive.
const EARLY_MARGIN: f64 = 10.0;

/// The critical value is this many standard deviations above the statistic's mean, plus an allowance
/// for its skewness. That is about its 99th percentile.
const CRITICAL_DEVIATIONS: f64 = 2.5;
const SKEWNESS_ALLOWANCE: f64 = 2.0;

/// With noise of this deviation, a normal density sums to 1 over the whole numbers within 0.02%.
const MIN_NOISE_DEVIATION: f64 = 0.7;

/// Large counts are nearly normal, so they are taken for test scores only on this lead in AIC.
const CLEAR_LEAD: f64 = 10.0;

/// Chooses the family of the counts where `proposal` leaves it open. Returns the model, and the proposal as
/// it was decided.
///
/// A test of overdispersion decides between Poisson and negative binomial. The winner is then compared by
/// AIC with an ordinal model and next with a Gaussian one, where the proposal allows those, and the first
/// that beats it is taken.
pub(crate) fn choose_families<'a>(
    task: Task<'a>,
    proposal: FamilyProposal,
) -> Result<(Model<'a>, FamilyProposal)> {
    if !proposal.may_be_poisson {
        return Ok((Model::for_final_fit(task, &proposal.families)?, proposal));
    }
    let model = Model::new(task, &proposal.families)?;
    let (counts, as_counts) = test_overdispersion(model, &proposal)?;
    if proposal.may_be_ordinal {
        let reason = "graded responses fit these small whole numbers better than counts do";
        let as_ratings = proposal.with_counts_as(MarginalFamily::Ordinal, reason);
        if let Some(ordinal) = identified_model(task, &as_ratings)?
            && ratings_fit_better(&ordinal, &counts)?
        {
            return Ok((ordinal, as_ratings));
        }
    }
    if proposal.may_be_gaussian {
        let reason = "these whole numbers fit better as scores than as counts";
        let as_scores = proposal.with_counts_as(MarginalFamily::Gaussian, reason);
        if let Some(gaussian) = identified_model(task, &as_scores)?
            && test_scores_fit_better(&gaussian, &counts)?
        {
            return Ok((gaussian, as_scores));
        }
    }
    Ok((counts, as_counts))
}

/// Decides only whether the counts of `proposal` are ordinal or Gaussian, so that the result can serve fits
/// of every rank. Too low a rank makes any counts overdispersed, so those that remain counts keep the
/// negative binomial, which includes the Poisson.
pub(crate) fn choose_families_for_any_rank(
    task: Task<'_>,
    proposal: FamilyProposal,
) -> Result<FamilyProposal> {
    if !proposal.may_be_ordinal && !proposal.may_be_gaussian {
        return Ok(proposal);
    }
    let (_, decided) = choose_families(task, proposal.clone())?;
    let has_counts = decided.families.iter().any(|family| family.accepts().offsets);
    Ok(if has_counts { proposal } else { decided })
}

/// Returns the `negative_binomial` model if a test rejects the Poisson model, and otherwise the Poisson
/// model, each with its proposal. It is the likelihood-ratio test up to [`MAX_COMPARED_CELLS`] cells, and
/// the score test beyond. Pilot fits that are approximate always take the ratio.
fn test_overdispersion<'a>(
    mut negative_binomial: Model<'a>,
    proposal: &FamilyProposal,
) -> Result<(Model<'a>, FamilyProposal)> {
    let task = negative_binomial.task;
    let as_poisson = proposal.with_counts_as(
        MarginalFamily::Poisson,
        "the counts show no overdispersion, given the latent",
    );
    let mut poisson = Model::new(task, &as_poisson.families)?;
    let critical = critical_value(
        negative_binomial.columns.auxiliary_count() - poisson.columns.auxiliary_count(),
    );
    let is_small = task.data.rows() * task.data.columns() <= MAX_COMPARED_CELLS;
    let statistic = if is_small || poisson.has_approximate_pilots() {
        likelihood_ratio_statistic(&mut poisson, &mut negative_binomial)?
    } else {
        score_statistic(&mut poisson, critical)?
    };
    if statistic > critical {
        let reason = "the counts vary more than Poisson ones, given the latent";
        Ok((negative_binomial, proposal.with_counts_as(MarginalFamily::NegativeBinomial, reason)))
    } else {
        Ok((poisson, as_poisson))
    }
}

/// The model that `proposal` describes, or `None` if the columns are too few to identify it.
fn identified_model<'a>(task: Task<'a>, proposal: &FamilyProposal) -> Result<Option<Model<'a>>> {
    match Model::new(task, &proposal.families) {
        Err(error) if error.kind() == ErrorKind::Rank => Ok(None),
        model => model.map(Some),
    }
}

/// A pilot fit by adaptive quadrature, unless it is approximate. Models of the same cells then share their random nodes, whose errors cancel in a comparison.
fn pilot_fit(model: &Model<'_>, start: Vec<f64>) -> Result<Solution> {
    let penalty = model.pilot_penalty();
    let problem = model.pilot_problem(penalty.as_ref());
    if model.has_approximate_pilots() {
        return search::local_optimum(&problem, start);
    }
    search::minimise_adaptively(&problem, start, 0)
}

/// Twice the log-likelihood that the negative binomial pilot fit gains over the Poisson one. Stores each
/// fit's parameters in its model's `pilot_point`.
fn likelihood_ratio_statistic(
    poisson: &mut Model<'_>,
    negative_binomial: &mut Model<'_>,
) -> Result<f64> {
    let alternative = pilot_fit(negative_binomial, negative_binomial.start_point(0))?;
    let null = pilot_fit(
        poisson,
        poisson.columns.convert_point(&negative_binomial.columns, &alternative.point),
    )?;
    negative_binomial.pilot_point = Some(alternative.point);
    poisson.pilot_point = Some(null.point);
    Ok(2.0 * (alternative.log_likelihood - null.log_likelihood))
}

/// The score statistic for overdispersion at a pilot fit of `poisson`, whose parameters it stores in
/// `pilot_point`.
///
/// The fit stops after [`EARLY_ITERATIONS`]. It is continued only if it has not converged and the statistic
/// lies between `critical` and [`EARLY_MARGIN`] times that.
fn score_statistic(poisson: &mut Model<'_>, critical: f64) -> Result<f64> {
    let penalty = poisson.pilot_penalty();
    let problem = poisson.pilot_problem(penalty.as_ref());
    let max_iterations = problem.criteria.max_iterations.min(EARLY_ITERATIONS);
    let early = Problem { criteria: Criteria { max_iterations, ..problem.criteria }, ..problem };
    let mut solution = search::local_optimum(&early, poisson.start_point(0))?;
    let mut statistic = overdispersion_statistic(&problem, &solution.point)?;
    if !solution.stop.is_ok() && (critical..EARLY_MARGIN * critical).contains(&statistic) {
        solution = search::local_optimum(&problem, solution.point)?;
        statistic = overdispersion_statistic(&problem, &solution.point)?;
    }
    poisson.pilot_point = Some(solution.point);
    Ok(statistic)
}

/// The approximate 1% critical value of the likelihood-ratio or score statistic for m `dispersions` that
/// are all 0: m/2 + 2.5 √(5m/4) + 2. On that boundary each adds a chi-square half of the time, which has
/// mean 1/2 and variance 5/4.
fn critical_value(dispersions: usize) -> f64 {
    let count = dispersions as f64;
    0.5 * count + CRITICAL_DEVIATIONS * (1.25 * count).sqrt() + SKEWNESS_ALLOWANCE
}

/// Akaike's information criterion.
fn aic(fit: &Solution) -> f64 {
    2.0 * (fit.point.len() as f64 - fit.log_likelihood)
}

/// Whether AIC prefers a pilot fit of the `ordinal` model to one of `counts`. Each ordinal column is
/// charged one more parameter, for its highest level.
fn ratings_fit_better(ordinal: &Model<'_>, counts: &Model<'_>) -> Result<bool> {
    let as_ratings = pilot_fit(ordinal, ordinal.best_known_point())?;
    let as_counts = pilot_fit(counts, counts.best_known_point())?;
    // An ordinal column also takes its highest level from the data, which is one more parameter.
    let for_highest_levels = 2.0 * ordinal.columns.len() as f64;
    Ok(aic(&as_ratings) + for_highest_levels < aic(&as_counts))
}

/// Whether a pilot fit of the `gaussian` model beats one of `counts` by over [`CLEAR_LEAD`] in AIC. It is
/// `false` if any noise deviation is below [`MIN_NOISE_DEVIATION`], where densities cannot stand for
/// probabilities.
fn test_scores_fit_better(gaussian: &Model<'_>, counts: &Model<'_>) -> Result<bool> {
    let as_scores = pilot_fit(gaussian, gaussian.best_known_point())?;
    let roots = gaussian.layout().auxiliary(&as_scores.point);
    let mut deviations =
        gaussian.columns.iter().zip(roots).map(|(column, root)| column.coding.scale * root.abs());
    if deviations.any(|deviation| deviation < MIN_NOISE_DEVIATION) {
        return Ok(false);
    }
    let as_counts = pilot_fit(counts, counts.best_known_point())?;
    Ok(aic(&as_scores) + CLEAR_LEAD < aic(&as_counts))
}
