//! Marginal maximum likelihood.
//!
//! Model: given a latent u drawn from G, the cells of a row are independent, each with its column's law at the
//! predictor bⱼ + vⱼ·u. Objective: −Σᵢ log ∫ Πⱼ pⱼ(yᵢⱼ | bⱼ + vⱼ·u) dG(u). No parameter belongs to
//! a single row, which is what makes joint maximum likelihood inconsistent. With G standard normal
//! this is item-response theory or factor analysis, consistent only if the latent is normal. With G
//! learned from a sieve that grows with n, it can be consistent where the model is identified: Poisson
//! mixtures are, while a fixed number of binary columns in general pins V down only to a set.

use super::adaptive::{Problem, Shape};
use super::coefficients::free_coefficients;
use super::columns::Columns;
use super::family_setting::Families;
use super::fit::{MarginalFit, RotateOn};
use super::latent::{Grid, HIGHEST_GRID_RANK, MarginalLatent};
use super::rule::Rule;
use super::solution::{ACCURACY, Aims, Solution};
use super::standard_errors::MOST_PARAMETERS;
use super::start::Start;
use super::{checks, convention, search, warnings};
use crate::families::MarginalFamily;
use crate::interface::{
    Accepts, COUNT, Context, Data, Guess, MOST_COMPONENTS, Method, Offset, POSITIVE, Place, Report,
    Result, Size, WarningKind, estimator, papers, settings,
};

settings! {
    /// Marginal maximum likelihood for items, counts and measurements: the latent is integrated out.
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
        /// The law of a cell; `auto` takes data of 0 and 1 as Bernoulli and other counts as Poisson, and `by-column` guesses each column's. Or a list, with one for each column or as in `ordinal,age:gaussian`.
        family as ByColumn: Families [MarginalFamily] = MarginalFamily::Auto.into(),
        /// The latent's distribution: standard `normal`, `learned` from the data up to rank 3, or learned on `independent` axes. `auto` is `learned` where it can be, and else `normal`.
        latent: MarginalLatent = MarginalLatent::Auto,
        /// What a model of counts adds to a row's log means: `none`, `row-totals` or a column's name.
        offset as Offset: Offset = Offset::None,
        /// The Gaussians in the noise of the `mixture` family.
        components: usize = 2 => 1..=MOST_COMPONENTS as u32,
        /// What a rotation makes simple: the raw `slopes`, or the `standardized` loadings as in mirt. `auto` is `slopes`, unless continuous columns stand beside others.
        rotate_on: RotateOn = RotateOn::Auto,
        /// Starts. The first comes from the correlations, and the others are random disturbances of it. A learned latent has local optima, so try several before publishing.
        starts: usize = 1 => COUNT,
        /// Converged when the optimum is estimated to be this many standard errors away; 100 times that for a learned latent or on random nodes, and 1,000 times for both.
        tolerance: f64 = 1e-4 => POSITIVE,
        /// The most quasi-Newton iterations of one start.
        max_iterations as IterationLimit: usize = 5000 => 1..,
        /// A grid, or a row's own rule, is not refined beyond this many nodes; a warning says if that was too few.
        max_nodes: usize = 40_000 => 1..=10_000_000,
    }
}

estimator!(Marginal => MarginalFit);

/// Starts whose log-likelihoods are this close agree.
const SAME_LIKELIHOOD: f64 = 0.05;

/// Random nodes cannot follow a noise variance below this share of what the first components leave of its column.
const RANDOM_FLOOR: f64 = 0.005;

impl Method for Marginal {
    type Fit = MarginalFit;

    const NAME: &'static str = "marginal";
    const SUMMARY: &'static str = "marginal maximum likelihood for items, counts and measurements, with a normal or learned latent";
    const ASSUMES: &'static str = "Cells of the stated families, independent given the latent. With `latent=normal` it is consistent only if the latent is normal. \
        With `latent=learned` (ranks 1 to 3) or `independent` it converges for other latents too, as far as the columns identify the model: a few binary ones do not.";
    const CITATION: &'static str = papers::MARGINAL_LIKELIHOOD;

    fn takes(&self) -> Accepts {
        self.family.accepts()
    }

    /// A few numbers for each node and column, and a few matrices of the parameters.
    fn extra_memory(&self, size: Size) -> f64 {
        let [n, d, k] = [size.rows, size.columns, size.rank].map(|count| count as f64);
        let nodes = [200.0, 2000.0, 8000.0][size.rank.clamp(1, 3) - 1];
        let parameters = (d * (k + 2.0)).min(MOST_PARAMETERS as f64);
        8.0 * (d * (3.0 * nodes + n) + n * (k + 4.0).powi(2) + 8.0 * parameters.powi(2))
    }

    fn guessed(&self, data: &Data<'_>) -> Vec<Guess> {
        let families = self.family.of(data, self.offset.as_fitted(data) != Offset::None);
        families.ok().and_then(|(_, guess)| guess).into_iter().collect()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<MarginalFit> {
        let offset = self.offset.as_fitted(data);
        let (families, family_guess) = self.family.of(data, offset != Offset::None)?;
        let (latent, latent_guess) = self.latent_at(rank);
        let mut columns = Columns::of(data, &families, self.components)?;
        checks::refuse_unfittable(&columns, data, (latent, rank), &offset)?;
        let patterns = columns.patterns(data.values(), self.offset.resolve(data)?.as_deref());
        let start = Start::of(&columns, &patterns, rank, context)?;
        let (starts, unique): (Vec<Vec<f64>>, _) =
            ((0..self.starts).map(|index| start.point(index, context)).collect(), start.unique);
        let (shape, rule) = (Shape::of(latent, patterns.rows, rank), latent.rule(&columns, rank));
        for (column, unique) in columns.0.iter_mut().zip(unique) {
            if rule == Rule::Sobol && column.family == MarginalFamily::Gaussian {
                column.floor = column.floor.max(RANDOM_FLOOR * unique);
            }
        }

        let fewer = rule.fewer_patterns(&patterns)?;
        let aims = Aims {
            tolerance: self.tolerance,
            accuracy: ACCURACY,
            max_iterations: self.max_iterations,
            max_nodes: self.max_nodes,
        };
        let problem = Problem {
            columns: &columns,
            patterns: fewer.as_ref().unwrap_or(&patterns),
            context,
            rank,
            shape,
            rule,
            aims,
        };
        let ((best, grid), agreeing) = best_optimum(&problem, starts)?;

        let [coefficients, own, of_latent] = problem.parts(&best.point);
        let mut report = warnings::of_search(
            &best,
            warnings::steep(coefficients, columns.len()),
            self.max_nodes,
        );
        (report.starts, report.starts_agreeing) = (self.starts, agreeing);
        report.guesses = family_guess.into_iter().chain(latent_guess).collect();
        let mut law =
            convention::as_found(shape, of_latent, (rank, grid), best.nodes_a_row.map(|_| rule));
        report.record("patterns", patterns.len() as f64);
        report.record("nodes", best.nodes_a_row.map_or(law.weights.len() as f64, f64::round));
        record_likelihood(&mut report, &problem, &best);

        let bumps = law.bumps.as_ref().map_or(0, |bumps| bumps.roots.len());
        checks::warn_of_data(&mut report, &columns, data, &patterns, (rank, bumps));
        if let Some(family) = columns.on_grid() {
            if self.family.single() == Some(MarginalFamily::Auto) {
                checks::warn_of_ratings(&mut report, family, data);
            }
            let (nodes, weights) = law.on_nodes(rank, 4096);
            checks::warn_of_extreme_rows(
                &mut report,
                family,
                &patterns,
                coefficients,
                (nodes.as_ref(), &weights),
            );
        }
        let mut coefficients = coefficients.to_vec();
        let order = convention::standardise(&columns, &mut coefficients, &mut law)?;
        warnings::of_parameters(&mut report, &columns, [&coefficients, own])?;
        let gains: Vec<f64> = order.iter().map(|&a| best.axis_gains[a]).collect();
        warnings::of_gaussian_axes(
            &mut report,
            &gains,
            best.latent_freedom.unwrap_or(of_latent.len() as f64 / 3.0),
        );
        if latent == MarginalLatent::Normal && best.point.len() > MOST_PARAMETERS {
            let detail = format!(
                "the standard errors are left blank, as there are over {MOST_PARAMETERS} parameters"
            );
            report.warn(WarningKind::Input, Place::Whole, detail);
        }
        MarginalFit::new(
            report,
            columns.clone(),
            [&coefficients, own],
            (latent, law),
            (offset, self.rotate_on),
        )
    }
}

impl Marginal {
    /// A family for each column, in their order.
    #[must_use]
    pub fn families(self, families: impl IntoIterator<Item = MarginalFamily>) -> Self {
        Self { family: Families::each(families), ..self }
    }

    /// The latent that the setting means at `rank`, and the guess if that is not the usual one.
    fn latent_at(&self, rank: usize) -> (MarginalLatent, Option<Guess>) {
        match self.latent {
            MarginalLatent::Auto if rank <= HIGHEST_GRID_RANK => (MarginalLatent::Learned, None),
            MarginalLatent::Auto => {
                let reason = format!(
                    "`learned` stops at rank {HIGHEST_GRID_RANK} (`independent` learns a density for each axis)"
                );
                (MarginalLatent::Normal, Some(Guess::new("latent", MarginalLatent::Normal, reason)))
            }
            latent => (latent, None),
        }
    }
}

/// The best optimum from the `starts`, and how many reached it.
fn best_optimum(
    problem: &Problem<'_>,
    starts: Vec<Vec<f64>>,
) -> Result<((Solution, Option<Grid>), usize)> {
    let mut found = starts
        .into_iter()
        .map(|start| search::optimum(problem, start))
        .collect::<Result<Vec<_>>>()?;
    found.sort_by(|a, b| b.0.log_likelihood.total_cmp(&a.0.log_likelihood));
    let same =
        SAME_LIKELIHOOD + found[0].0.noise.map_or(0.0, |noise| 4.0 * noise.of_log_likelihood);
    let agreeing = found
        .iter()
        .filter(|other| other.0.log_likelihood >= found[0].0.log_likelihood - same)
        .count();
    Ok((found.swap_remove(0), agreeing))
}

/// Records the log-likelihood at `best`, its errors, and the criteria that follow from it.
fn record_likelihood(report: &mut Report, problem: &Problem<'_>, best: &Solution) {
    let (Problem { columns, patterns, rank, shape, .. }, [coefficients, own, of_latent]) =
        (*problem, problem.parts(&best.point));
    report.record("log_likelihood", best.log_likelihood);
    report.record("quadrature_error", best.quadrature_error);
    if let Some(noise) = best.noise {
        report.record("log_likelihood_error", noise.of_log_likelihood);
        report.record("integration_error", noise.of_estimates);
    }
    let parameters = match shape {
        Shape::Normal => Some((free_coefficients(columns.len(), rank) + own.len()) as f64),
        Shape::Independent(_) => {
            best.latent_freedom.map(|freedom| (coefficients.len() + own.len()) as f64 + freedom)
        }
        Shape::Bumps(_) => {
            report.record("bumps", of_latent.len() as f64);
            None
        }
    };
    if let Some(parameters) = parameters {
        report.record("aic", 2.0 * (parameters - best.log_likelihood));
        report.record("bic", parameters * (patterns.rows as f64).ln() - 2.0 * best.log_likelihood);
    }
}
