//! The stages of a fit: choosing the start, then the prior on the slopes under a normal latent, then the
//! latent's distribution.

use super::prior::{self, STEEP_SLOPE};
use super::{latent, starts};
use crate::core::{Guess, Result, Stop};
use crate::marginal::adaptive::Diagnostics;
use crate::marginal::latent::MarginalLatent;
use crate::marginal::model::Model;
use crate::marginal::optimum::Optimum;
use crate::marginal::problem::Problem;
use crate::marginal::search;
use crate::marginal::slope_prior::SlopePrior;
use crate::marginal::solution::Criteria;

/// Fits `model`, and returns the optimum with the values chosen for the settings `latent` and `prior` if
/// those were `auto`.
///
/// `starts` is the number of starts. If it is `None`, candidates are screened and the best is used.
/// Complete Gaussian data under a normal latent is fitted by factor analysis.
pub(crate) fn maximise_likelihood(
    model: &Model<'_>,
    starts: Option<usize>,
) -> Result<(Optimum, Vec<Guess>)> {
    let mut guesses = Vec::new();
    let mut latent = model.task.latent;
    if latent == MarginalLatent::Auto
        && let Some(reason) = latent::reason_not_to_learn(model)
    {
        latent = MarginalLatent::Normal;
        guesses.push(Guess::new("latent", latent, reason));
    }
    if latent == MarginalLatent::Normal && model.is_gaussian() && model.patterns.is_complete() {
        return Ok((starts::fit_by_factor_analysis(model, starts)?, guesses));
    }

    let (first_start, screened_starts) = match starts {
        Some(_) => (model.start_point(0), None),
        None => starts::screen_starts(model).map(|(point, count)| (point, Some(count)))?,
    };
    let chooses_prior = model.task.prior == SlopePrior::Auto && model.has_discrete_columns();
    let stages = Stages { model, first_start, starts: starts.unwrap_or(1), chooses_prior };
    let mut optimum = match latent {
        MarginalLatent::Auto => {
            let (optimum, reason) = stages.choose_latent()?;
            guesses.push(Guess::new("latent", optimum.latent, reason));
            optimum
        }
        _ if !chooses_prior => stages.fit_as_specified(latent)?,
        MarginalLatent::Normal => stages.fit_normal()?.0,
        _ => stages.fit_non_normal(latent, &stages.fit_normal()?.0)?,
    };
    optimum.starts = screened_starts.unwrap_or(optimum.starts);
    if chooses_prior {
        guesses.push(match &optimum.penalty {
            Some(penalty) => {
                Guess::new("prior", penalty.deviation, "the data alone leaves slopes undetermined")
            }
            None => Guess::new("prior", SlopePrior::None, "the data determines the slopes"),
        });
    }
    Ok((optimum, guesses))
}

struct Stages<'a> {
    model: &'a Model<'a>,
    first_start: Vec<f64>,
    /// How many starts each full search takes.
    starts: usize,
    chooses_prior: bool,
}

impl Stages<'_> {
    /// The best optimum of `problem` from `point` and from any random starts.
    fn search(&self, problem: &Problem<'_>, point: Vec<f64>) -> Result<Optimum> {
        let random_starts = (1..self.starts).map(|index| self.model.start_point(index));
        Optimum::search(problem, [point].into_iter().chain(random_starts))
    }

    /// The fit with this `latent`, under the prior that the setting specifies.
    fn fit_as_specified(&self, latent: MarginalLatent) -> Result<Optimum> {
        let penalty = self.model.specified_penalty();
        self.search(&self.model.problem(latent, penalty.as_ref()), self.first_start.clone())
    }

    /// The maximum-likelihood fit with this `latent` from `point`, or `None` if the slopes of a discrete
    /// column pass a norm of [`STEEP_SLOPE`].
    fn fit_without_prior(
        &self,
        latent: MarginalLatent,
        point: Vec<f64>,
    ) -> Result<Option<Optimum>> {
        let optimum = self.search(&stopping_if_steep(self.model.problem(latent, None)), point)?;
        let diverges = optimum.solution.stop == Stop::Diverging
            || !optimum.steep_discrete_columns(STEEP_SLOPE).is_empty();
        Ok((!diverges).then_some(optimum))
    }

    /// The fit under a normal latent, and the slopes' variances and the score test of normality near it.
    ///
    /// If the prior is to be chosen, the fit has none when a cheap pilot fit has small standard errors and
    /// no slope diverges. Otherwise the prior's deviation is estimated by empirical Bayes.
    fn fit_normal(&self) -> Result<(Optimum, Diagnostics)> {
        let model = self.model;
        if !self.chooses_prior {
            let optimum = self.fit_as_specified(MarginalLatent::Normal)?;
            let problem = model.problem(MarginalLatent::Normal, optimum.penalty.as_ref());
            let diagnostics = search::diagnostics(&problem, &optimum.solution.point)?;
            return Ok((optimum, diagnostics));
        }
        let problem = stopping_if_steep(model.pilot_problem(None));
        let pilot = search::local_optimum(&problem, self.first_start.clone())?;
        if pilot.stop != Stop::Diverging {
            let diagnostics = search::diagnostics(&problem, &pilot.point)?;
            if prior::are_slopes_determined(model, &diagnostics)
                && let Some(mut optimum) =
                    self.fit_without_prior(MarginalLatent::Normal, pilot.point)?
            {
                optimum.solution.iterations += pilot.iterations;
                return Ok((optimum, diagnostics));
            }
        }
        let estimated = prior::estimate(model, self.first_start.clone())?;
        let problem = model.problem(MarginalLatent::Normal, Some(&estimated.penalty));
        Ok((self.search(&problem, estimated.point)?, estimated.diagnostics))
    }

    /// The fit with a learned or independent `latent`, which starts from the `normal` fit and keeps its prior.
    ///
    /// If the prior is to be chosen and the normal fit had none, a prior is estimated only if the slopes
    /// now diverge.
    fn fit_non_normal(&self, latent: MarginalLatent, normal: &Optimum) -> Result<Optimum> {
        let mut penalty = normal.penalty.clone();
        if self.chooses_prior && penalty.is_none() {
            if let Some(optimum) = self.fit_without_prior(latent, normal.start_point())? {
                return Ok(optimum);
            }
            penalty = Some(prior::estimate(self.model, normal.start_point())?.penalty);
        }
        self.search(&self.model.problem(latent, penalty.as_ref()), normal.start_point())
    }

    /// The fit with a normal or a learned latent, and the reason for that choice.
    ///
    /// The learned latent is fitted only if the score test of normality predicts enough gain, and is kept
    /// only if BIC prefers it and it converged.
    fn choose_latent(&self) -> Result<(Optimum, String)> {
        let (normal, diagnostics) = self.fit_normal()?;
        if !latent::is_worth_learning(self.model, &diagnostics) {
            return Ok((
                normal,
                "the data shows no clear sign of a non-normal latent distribution".to_owned(),
            ));
        }
        let learned = self.fit_non_normal(MarginalLatent::Learned, &normal)?;
        let gain = learned.solution.log_likelihood - normal.solution.log_likelihood;
        let required = latent::required_gain(self.model);
        Ok(if gain <= required {
            (
                normal,
                format!(
                    "a learned distribution gains only {gain:.1} in log-likelihood, where \
                        BIC requires {required:.1}"
                ),
            )
        } else if learned.solution.stop.is_ok() {
            (
                learned,
                format!(
                    "it gains {gain:.1} in log-likelihood over the normal, where BIC \
                        requires {required:.1}"
                ),
            )
        } else {
            (normal, "the fit with a learned distribution did not converge".to_owned())
        })
    }
}

/// The same `problem`, but its search ends as diverging once a slope passes [`STEEP_SLOPE`].
fn stopping_if_steep(problem: Problem<'_>) -> Problem<'_> {
    Problem { criteria: Criteria { max_slope: STEEP_SLOPE, ..problem.criteria }, ..problem }
}
