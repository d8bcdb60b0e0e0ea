//! Keeps the quadrature rule of every *pattern*, or distinct row, and makes parallel passes over the
//! patterns' posteriors.
//!
//! A *level* indexes rules of rising size: the order of a Gauss-Hermite rule, or the number of *random
//! nodes*, which are randomised Sobol points. Standard nodes are mapped to a posterior by its Laplace
//! approximation. A *pilot sample* is an importance sample whose moments correct that map, and its
//! *inefficiency* is its size over its effective sample size.

use faer::{ColRef, Mat, MatRef};

use super::affine_map::AffineMap;
use super::integrand::Integrand;
use super::levels::{QuadratureLevels, sobol_level};
use super::posterior::RowPosterior;
use crate::core::{Context, Result, Work, split};
use crate::likelihood::MarginalFamily;
use crate::marginal::patterns::Patterns;
use crate::marginal::rule::{Rule, sobol_node_factor};
use crate::numerics::distinct_rows::mix;
use crate::numerics::linalg;
use crate::numerics::vector::axpy;

/// A row's order is high enough when the next order moves its log-likelihood by less than this.
pub(super) const ROW_ACCURACY: f64 = 1e-6;

/// The least number of random nodes in a pilot sample, which shows where a row's posterior lies.
const PILOT_NODES: f64 = 128.0;

/// A fitted model integrates a row on this many random nodes.
const SCORING_NODES: f64 = 512.0;
/// The limit on a row's nodes under a fitted model.
const MAX_SCORING_NODES: usize = 40_000;

/// Levels double the nodes, so asking for this fraction of a number gives about the nearest level.
const ROUND_TO_NEAREST: f64 = 0.75;

/// The nominal operations of one pattern, by which a pass is split among threads.
const WORK_PER_PATTERN: usize = 1 << 15;

/// The most parallel parts of a pass that keeps a result for each pattern, and of one that sums vectors.
const MAX_MAP_PARTS: usize = 64;
const MAX_MEAN_PARTS: usize = 32;

/// The streams of random nodes: one for the search, one that the search never sees, and after those one for each pilot sample.
const SEARCH_STREAM: u64 = 0;
const FRESH_STREAM: u64 = 1;

/// Takes the Q × k nodes and the Q × d predictors there, without offsets, to Q × m values whose posterior means are wanted.
pub(crate) type NodeFunctions<'a> = dyn Fn(MatRef<'_, f64>, Mat<f64>) -> Mat<f64> + Sync + 'a;

/// What a pattern keeps from one pass to the next.
#[derive(Clone)]
struct PatternState {
    level: usize,
    /// The mode as it was last found, from which the next search for it starts.
    mode: Option<Vec<f64>>,
    /// The map that pilot samples suggest to apply before the Laplace approximation.
    correction: Option<AffineMap>,
    /// The inefficiency of the last pilot sample, or 1 if there was none.
    inefficiency: f64,
}

/// The comparison of each pattern's deterministic rule with the next higher one.
pub(super) struct OrderCheck {
    pub has_raised_order: bool,
    /// The mean absolute difference between a row's two log-likelihoods.
    pub error: f64,
    /// The mean log-likelihood on the higher rules.
    pub log_likelihood: f64,
}

pub(crate) struct Integrator<'a> {
    pub(super) levels: QuadratureLevels,
    pub(super) context: &'a Context,
    states: Vec<PatternState>,
    seed: u64,
    pilot_samples: u64,
}

impl<'a> Integrator<'a> {
    /// Starts every pattern at the lowest level. Random nodes depend only on the `seed` and the pattern.
    pub(super) fn new(
        integrand: &Integrand<'_>,
        rule: Rule,
        max_nodes: usize,
        seed: u64,
        context: &'a Context,
    ) -> Self {
        let has_heavy_tails =
            integrand.columns.has_family(MarginalFamily::Mixture) || !integrand.latent.is_normal();
        let state = PatternState { level: 0, mode: None, correction: None, inefficiency: 1.0 };
        Self {
            levels: QuadratureLevels::new(rule, integrand.layout.rank, has_heavy_tails, max_nodes),
            context,
            states: vec![state; integrand.patterns.len()],
            seed,
            pilot_samples: 0,
        }
    }

    /// The integrator of a fitted model. Its seed is fixed, so that a row always gets the same score.
    pub(crate) fn for_fitted(integrand: &Integrand<'_>, rule: Rule, context: &'a Context) -> Self {
        Self::new(integrand, rule, MAX_SCORING_NODES, 0, context)
    }

    pub(super) fn all_patterns(&self) -> Vec<usize> {
        (0..self.states.len()).collect()
    }

    /// Splits the `chosen` patterns into at most `max_parts`, and in parallel folds `add` over each. Returns the parts in order.
    ///
    /// Each part starts from `empty()`. `add` receives the part's total, a reusable buffer for a posterior,
    /// and the pattern's index. After a cancellation the totals are incomplete.
    pub(super) fn fold<T: Send>(
        &self,
        chosen: &[usize],
        max_parts: usize,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &mut RowPosterior, usize) + Sync,
    ) -> Vec<T> {
        self.context.map(split(chosen.len(), WORK_PER_PATTERN, max_parts), |part| {
            let mut total = empty();
            let mut row = RowPosterior::default();
            // The caller's next checkpoint ends a cancelled fit, whatever these sums are.
            for &p in chosen[part].iter().take_while(|_| !self.context.is_cancelled()) {
                add(&mut total, &mut row, p);
            }
            total
        })
    }

    /// The result of `job` for each of the `chosen` patterns.
    fn map<T: Send>(
        &self,
        chosen: &[usize],
        job: impl Fn(&mut RowPosterior, usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = self.fold(chosen, MAX_MAP_PARTS, Vec::new, |all, row, p| all.push(job(row, p)));
        self.context.checkpoint(0, 0)?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// The mean over the rows of a vector of this `length`, which `write` fills for each pattern.
    pub(super) fn mean(
        &self,
        patterns: &Patterns,
        length: usize,
        write: impl Fn(&mut RowPosterior, usize, &mut [f64]) + Sync,
    ) -> Vec<f64> {
        let empty = || [vec![0.0; length], vec![0.0; length]];
        let add = |[sum, buffer]: &mut [Vec<f64>; 2], row: &mut RowPosterior, p: usize| {
            write(row, p, buffer);
            axpy(sum, patterns.proportions[p], buffer);
        };
        let mut total = vec![0.0; length];
        for [sum, _] in self.fold(&self.all_patterns(), MAX_MEAN_PARTS, empty, add) {
            axpy(&mut total, 1.0, &sum);
        }
        total
    }

    /// The map from standard nodes to the posterior of pattern `p`: any correction from pilot samples,
    /// followed by the Laplace approximation at the integrand's parameters.
    fn node_map(&self, integrand: &Integrand<'_>, p: usize) -> AffineMap {
        let PatternState { mode, correction, .. } = &self.states[p];
        let is_loose = self.levels.rule == Rule::Sobol && mode.is_some();
        let laplace = integrand.laplace_approximation(p, mode.as_deref(), is_loose);
        match correction {
            Some(correction) => laplace.compose(correction),
            None => laplace,
        }
    }

    /// Computes in `row` the posterior of pattern `p`, on the standard nodes of `level` transformed by
    /// `map`. `stream` selects one of the independent randomisations of Sobol nodes.
    fn integrate_on(
        &self,
        row: &mut RowPosterior,
        integrand: &Integrand<'_>,
        p: usize,
        map: &AffineMap,
        level: usize,
        stream: u64,
    ) {
        let seed = mix(mix(integrand.patterns.hashes[p], self.seed), stream);
        row.compute(integrand, p, map, &self.levels, level, seed);
        let flops = Work::flops(4 * integrand.layout.block_size() + 12);
        self.context.count(
            Work { exponentials: 1, divisions: 1, ..flops },
            row.weights.len() * integrand.columns.len(),
        );
    }

    /// Computes in `row` the posterior of pattern `p`, at that pattern's current level.
    pub(super) fn integrate(&self, row: &mut RowPosterior, integrand: &Integrand<'_>, p: usize) {
        self.integrate_up_to(row, integrand, p, usize::MAX);
    }

    /// Computes in `row` the posterior of pattern `p`, at that pattern's current level or at `max_level`,
    /// whichever is lower.
    pub(super) fn integrate_up_to(
        &self,
        row: &mut RowPosterior,
        integrand: &Integrand<'_>,
        p: usize,
        max_level: usize,
    ) {
        let level = self.states[p].level.min(max_level);
        self.integrate_on(row, integrand, p, &self.node_map(integrand, p), level, SEARCH_STREAM);
    }

    /// The mean number of nodes of a row.
    pub(super) fn nodes_per_row(&self, patterns: &Patterns) -> f64 {
        patterns.mean(|p| self.levels.node_count(self.states[p].level) as f64)
    }

    /// Raises pattern `p`'s level until the next level changes its log-likelihood by at most `accuracy`, or
    /// up to the highest allowed. Returns the pattern's new state and that absolute change. `row` is left
    /// with the posterior on the next level.
    fn find_order(
        &self,
        row: &mut RowPosterior,
        integrand: &Integrand<'_>,
        p: usize,
        accuracy: f64,
    ) -> (PatternState, f64) {
        let map = self.node_map(integrand, p);
        let mut level = self.states[p].level;
        self.integrate_on(row, integrand, p, &map, level, SEARCH_STREAM);
        loop {
            let on_lower = row.log_likelihood;
            self.integrate_on(row, integrand, p, &map, level + 1, SEARCH_STREAM);
            let error = (row.log_likelihood - on_lower).abs();
            if error <= accuracy || level >= self.levels.max_level {
                return (
                    PatternState {
                        level,
                        mode: Some(map.centre),
                        correction: None,
                        inefficiency: 1.0,
                    },
                    error,
                );
            }
            level += 1;
        }
    }

    /// Raises the order of each pattern's deterministic rule until it has this `accuracy`.
    pub(super) fn raise_orders(
        &mut self,
        integrand: &Integrand<'_>,
        accuracy: f64,
    ) -> Result<OrderCheck> {
        let results = self.map(&self.all_patterns(), |row, p| {
            let (state, error) = self.find_order(row, integrand, p, accuracy);
            (state, error, row.log_likelihood)
        })?;
        let mut check = OrderCheck { has_raised_order: false, error: 0.0, log_likelihood: 0.0 };
        for (p, (state, error, log_likelihood)) in results.into_iter().enumerate() {
            check.has_raised_order |= state.level != self.states[p].level;
            check.error += integrand.patterns.proportions[p] * error;
            check.log_likelihood += integrand.patterns.proportions[p] * log_likelihood;
            self.states[p] = state;
        }
        Ok(check)
    }

    /// Finds each pattern's mode again. Where the Laplace approximation may be poor, it also corrects
    /// the random nodes by the moments of a pilot sample, as in adaptive importance sampling.
    pub(super) fn adapt(&mut self, integrand: &Integrand<'_>) -> Result<()> {
        let needs_pilot = !integrand.latent.is_normal() || integrand.columns.has_robust_family();
        self.pilot_samples += 1;
        self.states = self.map(&self.all_patterns(), |row, p| {
            let mut state = self.states[p].clone();
            let laplace = integrand.laplace_approximation(p, state.mode.as_deref(), false);
            if needs_pilot {
                let correction =
                    state.correction.unwrap_or_else(|| AffineMap::identity(integrand.layout.rank));
                let level = state.level.max(sobol_level(PILOT_NODES));
                let stream = FRESH_STREAM + self.pilot_samples;
                self.integrate_on(row, integrand, p, &laplace.compose(&correction), level, stream);
                state.correction = Some(correction.compose(&row.moment_matching_map()));
                state.inefficiency = row.inefficiency();
            }
            PatternState { mode: Some(laplace.centre), ..state }
        })?;
        Ok(())
    }

    /// Adapts the nodes of a fitted model. The first pilot sample may hardly cover the posterior, so there are two.
    pub(super) fn adapt_twice(&mut self, integrand: &Integrand<'_>) -> Result<()> {
        self.adapt(integrand)?;
        self.adapt(integrand)
    }

    /// Sets each pattern's level so that it has about `nodes` × m^(2/3) × max(1, e/ē) random nodes, up to
    /// the highest level allowed. Here m is the pattern's number of rows, e is its inefficiency, and ē is
    /// the geometric mean of e over the rows.
    pub(super) fn allocate(&mut self, patterns: &Patterns, nodes: f64) {
        let typical_inefficiency = patterns.mean(|p| self.states[p].inefficiency.ln()).exp();
        for (state, proportion) in self.states.iter_mut().zip(&patterns.proportions) {
            let factor = sobol_node_factor(proportion * patterns.rows as f64)
                * (state.inefficiency / typical_inefficiency).max(1.0);
            state.level = sobol_level(ROUND_TO_NEAREST * nodes * factor).min(self.levels.max_level);
        }
    }

    /// The mean of the rows' jackknifed log-likelihoods on random nodes that are independent of those used
    /// in the optimisation, and the Monte Carlo standard deviation of that mean.
    pub(super) fn fresh_log_likelihood(&self, integrand: &Integrand<'_>) -> (f64, f64) {
        let means = self.mean(integrand.patterns, 2, |row, p, output| {
            self.integrate_on(
                row,
                integrand,
                p,
                &self.node_map(integrand, p),
                self.states[p].level,
                FRESH_STREAM,
            );
            output[0] = row.jackknifed_log_likelihood();
            output[1] = integrand.patterns.proportions[p] * row.half_difference.powi(2);
        });
        (means[0], means[1].sqrt())
    }

    /// The result of `job` on the posterior of each `chosen` pattern under a fitted model. A Gauss-Hermite
    /// rule is raised to [`ROW_ACCURACY`], and random nodes are adapted twice and number [`SCORING_NODES`].
    /// So no result depends on the other patterns.
    fn map_posteriors<T: Send>(
        mut self,
        integrand: &Integrand<'_>,
        chosen: &[usize],
        job: impl Fn(&RowPosterior) -> T + Sync,
    ) -> Result<Vec<T>> {
        if self.levels.rule == Rule::Sobol {
            self.adapt_twice(integrand)?;
        }
        self.map(chosen, |row, p| {
            if self.levels.rule == Rule::Hermite {
                self.find_order(row, integrand, p, ROW_ACCURACY);
            } else {
                let map = self.node_map(integrand, p);
                self.integrate_on(
                    row,
                    integrand,
                    p,
                    &map,
                    sobol_level(SCORING_NODES),
                    SEARCH_STREAM,
                );
            }
            job(row)
        })
    }

    /// The mean over the rows of their log-likelihoods under a fitted model.
    pub(crate) fn mean_log_likelihood(self, integrand: &Integrand<'_>) -> Result<f64> {
        let all = self.all_patterns();
        let by_pattern =
            self.map_posteriors(integrand, &all, RowPosterior::jackknifed_log_likelihood)?;
        Ok(integrand.patterns.mean(|p| by_pattern[p]))
    }

    /// For each `chosen` pattern, the posterior means of the `functions` under a fitted model.
    pub(crate) fn expectations(
        self,
        integrand: &Integrand<'_>,
        chosen: &[usize],
        functions: &NodeFunctions<'_>,
    ) -> Result<Vec<Vec<f64>>> {
        let coefficients = integrand.layout.coefficients(integrand.point);
        self.map_posteriors(integrand, chosen, |row| {
            let values = functions(row.nodes(), linalg::product(row.design(), coefficients));
            let means =
                linalg::product(values.transpose(), ColRef::from_slice(&row.weights).as_mat());
            means.col_as_slice(0).to_vec()
        })
    }
}
