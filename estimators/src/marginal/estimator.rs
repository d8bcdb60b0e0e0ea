//! Marginal maximum likelihood.
//!
//! Model: given a latent u drawn from G, the cells of a row are independent, Bernoulli or Poisson with
//! natural parameters b + Vu. Objective: −Σᵢ log ∫ Πⱼ p(yᵢⱼ | bⱼ + vⱼ·u) dG(u). No parameter belongs to
//! a single row, which is what makes joint maximum likelihood inconsistent. With G standard normal
//! this is the two-parameter item-response model, consistent only if the latent is normal. With G
//! learned from a sieve that grows with n, it can be consistent where the model is identified: Poisson
//! mixtures are, while a fixed number of binary columns in general pins V down only to a set.

use super::fit::{MarginalFit, RotateOn};
use super::latent::{Grid, Latent, MarginalLatent, Quadrature, Sieve};
use super::likelihood::{SLOPE_LIMIT, slope_length};
use super::patterns::Patterns;
use super::solver::{ACCURACY, ROUGH_ACCURACY, Solution, Solver};
use super::start::Start;
use super::{adaptive, checks};
use crate::families::{Family, MarginalFamily};
use crate::interface::{
    Accepts, COUNT, Context, Data, Domain, Guess, Method, Offset, POSITIVE, Place, Report, Result,
    Size, Stop, WarningKind, estimator, settings,
};

settings! {
    /// Marginal maximum likelihood for binary or count data: the latent is integrated out.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Marginal, MarginalLatent, faer::Mat};
    /// // Three items that agree more often than chance.
    /// let counts = [20, 5, 5, 5, 5, 5, 5, 20];
    /// let rows: Vec<usize> = (0..8).flat_map(|pattern| vec![pattern; counts[pattern]]).collect();
    /// let y = Mat::from_fn(rows.len(), 3, |i, j| (rows[i] >> j & 1) as f64);
    /// let fit = Marginal::default().latent(MarginalLatent::Normal).fit(&Data::new(y.as_ref())?, 1)?;
    /// assert!(fit.report().stop.is_ok() && fit.slopes()[(0, 0)] > 1.0);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Marginal {
        /// The law of a cell; `auto` takes data of 0 and 1 as Bernoulli and other counts as Poisson.
        family: MarginalFamily = MarginalFamily::Auto,
        /// The latent's distribution: `learned` from the data, or standard `normal`.
        latent: MarginalLatent = MarginalLatent::Learned,
        /// What a Poisson model adds to a row's log means: `none`, `row-totals` or a column's name.
        offset as Offset: Offset = Offset::None,
        /// What a rotation makes simple: the raw `slopes`, or the `standardized` loadings as in mirt.
        rotate_on: RotateOn = RotateOn::Slopes,
        /// Starts. The first comes from the correlations, and the others are random disturbances of it. A learned latent has local optima, so try several before publishing.
        starts: usize = 1 => COUNT,
        /// Converged when the optimum is estimated to be this many standard errors away; 100 times that for a learned latent.
        tolerance: f64 = 1e-4 => POSITIVE,
        /// The most quasi-Newton iterations of one start.
        max_iterations as IterationLimit: usize = 5000 => 1..,
        /// A grid, or a row's own rule, is not refined beyond this many nodes; a warning says if that was too few.
        max_nodes: usize = 40_000 => 1..=10_000_000,
    }
}

estimator!(Marginal => MarginalFit);

/// A learned latent has directions that the data hardly determines, and following them to the end
/// takes long and gains no likelihood that matters. Its tolerance is this many times looser.
const LEARNED_SLACK: f64 = 100.0;

/// Starts whose log-likelihoods are this close agree.
const SAME_LIKELIHOOD: f64 = 0.05;

impl Method for Marginal {
    type Fit = MarginalFit;

    const NAME: &'static str = "marginal";
    const SUMMARY: &'static str =
        "marginal maximum likelihood for binary or count data, with a normal or learned latent";
    const ASSUMES: &'static str = "Bernoulli or Poisson cells, independent given a latent of rank 1 to 3. With `latent=normal` it is consistent only if the latent is normal. \
        With `latent=learned` it converges for other latents too, as far as the columns identify the model: a few binary ones do not.";

    fn takes(&self) -> Accepts {
        Family::named(self.family).unwrap_or(Family::Poisson).accepts()
    }

    /// A few numbers for each node and column. Wide data has narrow posteriors, and so few nodes a row.
    fn extra_memory(&self, size: Size) -> f64 {
        let nodes = [200.0, 2000.0, 8000.0][size.rank.clamp(1, 3) - 1];
        8.0 * size.columns as f64 * (3.0 * nodes + size.rows as f64)
    }

    fn guessed(&self, data: &Data<'_>) -> Vec<Guess> {
        let has_offsets = self.offset.as_fitted(data) != Offset::None;
        let family = checks::recognise(self.family, data, has_offsets)
            .ok()
            .filter(|_| self.family == MarginalFamily::Auto);
        let reason = |family: Family| match family.domain() {
            Domain::Binary => "every value is 0 or 1",
            _ if has_offsets => "there are offsets",
            _ => "some values are above 1",
        };
        family.map(|family| Guess::new("family", family, reason(family))).into_iter().collect()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<MarginalFit> {
        let offset = self.offset.as_fitted(data);
        let family = checks::recognise(self.family, data, offset != Offset::None)?;
        checks::refuse_unfittable(family, data, rank)?;
        let patterns = Patterns::of(family, data.values(), self.offset.resolve(data)?.as_deref());
        let sieve =
            (self.latent == MarginalLatent::Learned).then(|| Sieve::for_rows(patterns.rows, rank));
        let normal = Solver {
            family,
            patterns: &patterns,
            context,
            sieve: None,
            tolerance: self.tolerance,
            accuracy: ACCURACY,
            max_iterations: self.max_iterations,
            max_nodes: self.max_nodes,
        };

        let start = Start::of(family, &patterns, rank, context)?;
        let count = data.columns() * (rank + 1);
        let is_narrow = |point: &[f64]| adaptive::is_needed(family, &patterns, &point[..count]);
        let minimise = |solver: Solver<'_>, mut estimate: Solution| {
            if !is_narrow(&estimate.point) {
                estimate = solver.solve(estimate, &is_narrow)?;
                if !is_narrow(&estimate.point) {
                    return Ok(estimate);
                }
            }
            adaptive::solve(
                &solver,
                Solution::starting_at(
                    estimate.point,
                    Grid::for_latent(rank, solver.sieve),
                    estimate.iterations,
                ),
            )
        };
        let solve = |index: usize| {
            let first =
                Solution::starting_at(start.point(index, context), Grid::for_normal(rank), 0);
            let Some(sieve) = &sieve else { return minimise(normal, first) };
            let tolerance = LEARNED_SLACK * self.tolerance;
            let rough = minimise(Solver { tolerance, accuracy: ROUGH_ACCURACY, ..normal }, first)?;
            let point = [rough.point, sieve.normal_roots()].concat();
            let second =
                Solution::starting_at(point, sieve.resolved_by(rough.grid), rough.iterations);
            minimise(Solver { sieve: Some(sieve), tolerance, ..normal }, second)
        };
        let mut best = solve(0)?;
        let mut reached = vec![best.log_likelihood];
        for index in 1..self.starts {
            let other = solve(index)?;
            reached.push(other.log_likelihood);
            if other.log_likelihood > best.log_likelihood {
                best = other;
            }
        }

        let (coefficients, roots) = best.point.split_at(count);
        let quadrature = Quadrature::on(best.grid.finer(), sieve.as_ref());
        let mut weights = quadrature.weights(roots);
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight = (*weight / total).max(f64::MIN_POSITIVE));
        let log_likelihood = best.log_likelihood;

        let mut report = self.report(&best, coefficients, log_likelihood);
        report.starts = self.starts;
        report.starts_agreeing =
            reached.iter().filter(|&&value| value >= best.log_likelihood - SAME_LIKELIHOOD).count();
        report.record("patterns", patterns.len() as f64);
        report.record("nodes", best.nodes_a_row.map_or(weights.len() as f64, f64::round));
        if sieve.is_some() {
            report.record("bumps", roots.len() as f64);
        } else {
            let parameters = checks::free_coefficients(data.columns(), rank) as f64;
            report.record("aic", 2.0 * (parameters - log_likelihood));
            report.record("bic", parameters * (patterns.rows as f64).ln() - 2.0 * log_likelihood);
        }
        checks::warn_of_data(&mut report, family, data, &patterns, (rank, roots.len()));
        if self.family == MarginalFamily::Auto {
            report.guesses = self.guessed(data);
            checks::warn_of_ratings(&mut report, family, data);
        }
        checks::warn_of_extreme_rows(
            &mut report,
            family,
            &patterns,
            coefficients,
            (quadrature.nodes.as_ref(), &weights),
        );
        let latent = Latent {
            nodes: quadrature.nodes,
            weights,
            bumps: sieve.map(|sieve| sieve.with_roots(roots)),
            is_adaptive: best.nodes_a_row.is_some(),
        };
        let mut fit = MarginalFit::standardised(report, (family, offset), coefficients, latent)?;
        fit.response_noise =
            data.summaries().iter().map(|column| family.response_noise(column.mean)).collect();
        fit.rotate_on = self.rotate_on;
        Ok(fit)
    }
}

impl Marginal {
    fn report(&self, best: &Solution, coefficients: &[f64], log_likelihood: f64) -> Report {
        let lengths = coefficients.chunks(best.grid.rank + 1).map(slope_length);
        let runaway: Vec<usize> = lengths
            .enumerate()
            .filter(|(_, length)| *length > SLOPE_LIMIT)
            .map(|(j, _)| j)
            .collect();
        let stop = if runaway.is_empty() { best.stop } else { Stop::Diverging };
        let slack = if self.latent == MarginalLatent::Learned { LEARNED_SLACK } else { 1.0 };
        let mut report = Report::new(-log_likelihood, stop, best.iterations)
            .with_last_change(best.distance, slack * self.tolerance);
        report.record("log_likelihood", log_likelihood);
        report.record("quadrature_error", best.quadrature_error);
        if !runaway.is_empty() {
            let detail = format!(
                "the slope runs away: the likelihood still rises at the limit, about {SLOPE_LIMIT}, where it was held. \
                 The response is all but a step in the latent, or repeats another column"
            );
            report.warn(WarningKind::NoFiniteOptimum, Place::columns(runaway), detail);
        }
        if best.quadrature_error > 10.0 * ACCURACY {
            let detail = format!(
                "the posteriors need more nodes than `max_nodes`, {}: more nodes move a row's \
                 log-likelihood by {:.1e} on average, against an aim of {ACCURACY:.0e}. Raise it, or lower the rank",
                self.max_nodes, best.quadrature_error
            );
            report.warn(WarningKind::Quadrature, Place::Whole, detail);
        }
        report
    }
}
