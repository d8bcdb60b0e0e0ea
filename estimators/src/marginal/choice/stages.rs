//! From a model to its fit: the start, then the prior under a normal latent, then the latent.

use super::prior::{self, STEEP_SLOPE};
use super::{latent, starts};
use crate::core::{Guess, Result, Stop};
use crate::marginal::adaptive::{Diagnostics, Problem};
use crate::marginal::latent::MarginalLatent;
use crate::marginal::model::Model;
use crate::marginal::optimum::Optimum;
use crate::marginal::search;
use crate::marginal::slope_prior::{Penalty, SlopePrior};
use crate::marginal::solution::Aims;

/// The fit of `model` from so many `starts`, or from as many as it needs, and what was chosen on the way.
pub(crate) fn fit(model: &Model<'_>, starts: Option<usize>) -> Result<(Optimum, Vec<Guess>)> {
    let mut guesses = Vec::new();
    let mut latent = model.task.latent;
    if latent == MarginalLatent::Auto
        && let Some(reason) = latent::reason_not_to_learn(model)
    {
        latent = MarginalLatent::Normal;
        guesses.push(Guess::new("latent", latent, reason));
    }
    if latent == MarginalLatent::Normal && model.is_gaussian() && model.patterns.is_complete() {
        return Ok((starts::gaussian_optimum(model, starts)?, guesses));
    }

    let (first, searched) = match starts {
        Some(_) => (model.start_point(0), None),
        None => starts::best_start(model).map(|(point, count)| (point, Some(count)))?,
    };
    let stages = Stages {
        model,
        starts: starts.unwrap_or(1),
        chooses_prior: model.task.prior == SlopePrior::Auto && model.has_discrete_columns(),
        first,
    };
    let mut optimum = match latent {
        MarginalLatent::Auto => {
            let (optimum, reason) = stages.best_latent()?;
            guesses.push(Guess::new("latent", optimum.latent, reason));
            optimum
        }
        _ if !stages.chooses_prior => {
            let penalty = model.given_penalty();
            stages.search(&model.problem(latent, penalty.as_ref()), stages.first.clone())?
        }
        MarginalLatent::Normal => stages.normal()?.0,
        _ => stages.flexible(latent, &stages.normal()?.0)?,
    };
    optimum.starts = searched.unwrap_or(optimum.starts);
    if stages.chooses_prior {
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
    first: Vec<f64>,
    /// How many starts each full search takes.
    starts: usize,
    chooses_prior: bool,
}

impl Stages<'_> {
    /// The best optimum of `problem` from `point` and from any random starts.
    fn search(&self, problem: &Problem<'_>, point: Vec<f64>) -> Result<Optimum> {
        let others = (1..self.starts).map(|index| self.model.start_point(index));
        Optimum::search(problem, [point].into_iter().chain(others).collect())
    }

    /// The maximum-likelihood fit with this `latent`, unless a slope runs away.
    fn unpenalised(&self, latent: MarginalLatent, point: Vec<f64>) -> Result<Option<Optimum>> {
        let problem = stopping_if_steep(self.model.problem(latent, None));
        let optimum = self.search(&problem, point)?;
        let has_run_away = optimum.solution.stop == Stop::Diverging
            || !optimum.steeper_than(STEEP_SLOPE).is_empty();
        Ok((!has_run_away).then_some(optimum))
    }

    /// The fit under a normal latent, with a prior if it needs one.
    fn normal(&self) -> Result<(Optimum, Diagnostics)> {
        let model = self.model;
        let with_penalty = |penalty: Option<&Penalty>, point: Vec<f64>| {
            self.search(&model.problem(MarginalLatent::Normal, penalty), point)
        };
        if !self.chooses_prior {
            let penalty = model.given_penalty();
            let optimum = with_penalty(penalty.as_ref(), self.first.clone())?;
            let problem = model.problem(MarginalLatent::Normal, penalty.as_ref());
            let diagnostics = problem.diagnostics(&optimum.solution.point)?;
            return Ok((optimum, diagnostics));
        }
        let problem = stopping_if_steep(model.pilot(None));
        let (pilot, _) = search::optimum(&problem, self.first.clone())?;
        if pilot.stop != Stop::Diverging {
            let diagnostics = problem.diagnostics(&pilot.point)?;
            if prior::are_determined(model, &diagnostics)
                && let Some(mut optimum) = self.unpenalised(MarginalLatent::Normal, pilot.point)?
            {
                optimum.solution.iterations += pilot.iterations;
                return Ok((optimum, diagnostics));
            }
        }
        let estimated = prior::estimate(model, self.first.clone())?;
        Ok((with_penalty(Some(&estimated.penalty), estimated.point)?, estimated.diagnostics))
    }

    /// The fit with a learned or independent `latent`, from the `normal` one.
    fn flexible(&self, latent: MarginalLatent, normal: &Optimum) -> Result<Optimum> {
        let mut penalty = normal.penalty.clone();
        if self.chooses_prior && penalty.is_none() {
            if let Some(optimum) = self.unpenalised(latent, normal.start_point())? {
                return Ok(optimum);
            }
            penalty = Some(prior::estimate(self.model, normal.start_point())?.penalty);
        }
        self.search(&self.model.problem(latent, penalty.as_ref()), normal.start_point())
    }

    /// The fit with a normal or a learned latent, and why that one.
    fn best_latent(&self) -> Result<(Optimum, String)> {
        let (normal, diagnostics) = self.normal()?;
        if !latent::is_worth_learning(self.model, &diagnostics) {
            return Ok((normal, "the data shows no clear sign of another shape".to_owned()));
        }
        let learned = self.flexible(MarginalLatent::Learned, &normal)?;
        let gain = learned.solution.log_likelihood - normal.solution.log_likelihood;
        let required = latent::required_gain(self.model);
        Ok(if gain <= required {
            let reason = format!(
                "a learned one gains only {gain:.1} in log-likelihood, where BIC asks for {required:.1}"
            );
            (normal, reason)
        } else if learned.solution.stop.is_ok() {
            let reason = format!(
                "it gains {gain:.1} in log-likelihood over the normal, where BIC asks for {required:.1}"
            );
            (learned, reason)
        } else {
            (normal, "the fit with a learned one did not converge".to_owned())
        })
    }
}

fn stopping_if_steep(problem: Problem<'_>) -> Problem<'_> {
    Problem { aims: Aims { steepest: STEEP_SLOPE, ..problem.aims }, ..problem }
}
