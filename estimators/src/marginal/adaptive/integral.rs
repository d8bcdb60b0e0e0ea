//! Each row's nodes, and sums over the rows' posteriors.

use std::f64::consts::TAU;

use faer::{ColRef, Mat, MatRef};

use super::placement::{Integrand, Placement};
use super::prior::Prior;
use super::row::Row;
use super::rules::Ladder;
use crate::core::{Context, Result, Work, split};
use crate::likelihood::MarginalFamily;
use crate::marginal::independent::Density;
use crate::marginal::patterns::{Patterns, mix};
use crate::marginal::rule::Rule;
use crate::numerics::linalg;

/// A row's order is high enough when the next moves its log-likelihood by less than this.
pub(super) const ROW_ACCURACY: f64 = 1e-6;

/// The random nodes that show where a row's posterior lies, and those that a fitted model scores a row on.
const PILOT_NODES: f64 = 128.0;
const SCORING_NODES: f64 = 512.0;

/// How many errors like its own are made for the gradient.
const SIGN_CHOICES: usize = 8;

/// Q × m functions of Q × k nodes and of the Q × d predictors there, without offsets.
pub(crate) type Functions<'a> = dyn Fn(MatRef<'_, f64>, Mat<f64>) -> Mat<f64> + Sync + 'a;

/// What a pattern keeps from one pass to the next.
#[derive(Clone, Default)]
struct Nodes {
    level: usize,
    /// Where the search for its mode starts.
    mode: Option<Vec<f64>>,
    /// What its posterior adds to the Gaussian at that mode.
    correction: Option<Placement>,
    inefficiency: f64,
}

/// The integrals of all patterns, each on its own nodes.
pub(crate) struct Integral<'a> {
    pub(super) ladder: Ladder,
    nodes: Vec<Nodes>,
    seed: u64,
    /// Counts the pilots, each of which has nodes of its own.
    pilots: u64,
    pub(super) context: &'a Context,
}

/// Means over the rows.
pub(super) struct Sums {
    pub log_likelihood: f64,
    /// Of minus the log-likelihood.
    pub gradient: Vec<f64>,
    /// (k + 1) × (k + 1): the posterior second moments of (1, u).
    pub moments: Mat<f64>,
}

/// What the two halves of random nodes show of the errors in those means.
pub(super) struct Gaps {
    /// Errors of the gradient like its own: the rows' gaps, summed under several choices of sign.
    pub noises: Vec<Vec<f64>>,
    /// The bias that the jackknife took from the gradient.
    pub bias: Vec<f64>,
    /// The mean size of a row's error in its log-likelihood.
    pub of_rows: f64,
    /// The standard deviation of the mean log-likelihood.
    pub of_mean: f64,
}

impl<'a> Integral<'a> {
    /// Every pattern starts at the lowest level. Random nodes depend on the `seed` and the pattern alone.
    pub(crate) fn new(
        model: &Integrand<'_>,
        rule: Rule,
        (most_nodes, seed): (usize, u64),
        context: &'a Context,
    ) -> Self {
        let has_far_tails = model.columns.has_family(MarginalFamily::Mixture)
            || !matches!(model.prior, Prior::Normal);
        Self {
            ladder: Ladder::new(rule, model.width() - 1, has_far_tails, most_nodes),
            nodes: vec![Nodes { inefficiency: 1.0, ..Nodes::default() }; model.patterns.len()],
            seed,
            pilots: 0,
            context,
        }
    }

    /// Folds `add` over parts of the `chosen` patterns, in parallel. The parts come back in order.
    pub(super) fn fold<T: Send>(
        &self,
        chosen: &[usize],
        most: usize,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &mut Row, usize) + Sync,
    ) -> Vec<T> {
        self.context.map(split(chosen.len(), 1 << 15, most), |part| {
            let (mut total, mut row) = (empty(), Row::default());
            // The caller's next checkpoint ends a cancelled fit, whatever these sums are.
            let patterns = chosen[part].iter().take_while(|_| !self.context.is_cancelled());
            patterns.for_each(|&p| add(&mut total, &mut row, p));
            total
        })
    }

    /// `job` for each of the `chosen` patterns.
    fn map<T: Send>(
        &self,
        chosen: &[usize],
        job: impl Fn(&mut Row, usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = self.fold(chosen, 64, Vec::new, |all, row, p| all.push(job(row, p)));
        self.context.checkpoint(0, 0).map(|()| parts.into_iter().flatten().collect())
    }

    pub(super) fn all(&self) -> Vec<usize> {
        (0..self.nodes.len()).collect()
    }

    fn place(&self, model: &Integrand<'_>, p: usize) -> Placement {
        let Nodes { mode, correction, .. } = &self.nodes[p];
        let near = self.ladder.rule == Rule::Sobol && mode.is_some();
        correction.iter().fold(model.placement(p, mode.as_deref(), near), |at_mode, correction| {
            at_mode.after(correction)
        })
    }

    fn fill_on(
        &self,
        row: &mut Row,
        model: &Integrand<'_>,
        p: usize,
        placement: &Placement,
        (level, stream): (usize, u64),
    ) {
        row.fill(
            model,
            p,
            placement,
            (&self.ladder, level, mix(mix(model.patterns.keys[p], self.seed), stream)),
        );
        let each = Work { exponentials: 1, divisions: 1, ..Work::flops(4 * model.width() + 12) };
        self.context.count(each, row.weights.len() * model.columns.len());
    }

    /// Makes `row` the posterior of pattern `p`, on its own level or on `most` if that is lower.
    pub(super) fn fill(&self, row: &mut Row, model: &Integrand<'_>, p: usize, most: usize) {
        self.fill_on(row, model, p, &self.place(model, p), (self.nodes[p].level.min(most), 0));
    }

    /// The mean number of nodes of a row.
    pub(super) fn nodes(&self, patterns: &Patterns) -> f64 {
        patterns.mean(|p| self.ladder.size(self.nodes[p].level) as f64)
    }

    /// From pattern `p`'s level up, the first that the next confirms within `accuracy`, and their gap. `row` ends on that next.
    fn confirm(
        &self,
        row: &mut Row,
        model: &Integrand<'_>,
        p: usize,
        accuracy: f64,
    ) -> (Nodes, f64) {
        let (placement, mut level) = (self.place(model, p), self.nodes[p].level);
        self.fill_on(row, model, p, &placement, (level, 0));
        loop {
            let rough = row.log_likelihood;
            self.fill_on(row, model, p, &placement, (level + 1, 0));
            let gap = (row.log_likelihood - rough).abs();
            if gap <= accuracy || level >= self.ladder.top {
                return (Nodes { level, mode: Some(placement.centre), ..Nodes::default() }, gap);
            }
            level += 1;
        }
    }

    /// Raises each pattern's fixed rule until it has `accuracy`.
    ///
    /// Returns whether any rose, the mean error left, and the mean log-likelihood on the rules that checked it.
    pub(super) fn refine(
        &mut self,
        model: &Integrand<'_>,
        accuracy: f64,
    ) -> Result<(bool, f64, f64)> {
        let checked = self.map(&self.all(), |row, p| {
            (self.confirm(row, model, p, accuracy), row.log_likelihood)
        })?;
        let has_risen =
            checked.iter().zip(&self.nodes).any(|(((new, _), _), old)| new.level != old.level);
        let found = (
            has_risen,
            model.patterns.mean(|p| checked[p].0.1),
            model.patterns.mean(|p| checked[p].1),
        );
        self.nodes = checked.into_iter().map(|((nodes, _), _)| nodes).collect();
        Ok(found)
    }

    /// Finds each pattern's mode again, and corrects its random nodes by a pilot where the Gaussian there may be far off.
    pub(super) fn adapt(&mut self, model: &Integrand<'_>) -> Result<()> {
        let is_rough = !matches!(model.prior, Prior::Normal)
            || model.columns.iter().any(|column| column.is_robust());
        self.pilots += 1;
        let least = self.ladder.level_of(PILOT_NODES);
        self.nodes = self.map(&self.all(), |row, p| {
            let mut nodes = self.nodes[p].clone();
            let at_mode = model.placement(p, nodes.mode.as_deref(), false);
            if is_rough {
                let k = at_mode.centre.len();
                let correction = nodes.correction.unwrap_or_else(|| Placement::identity(k));
                self.fill_on(
                    row,
                    model,
                    p,
                    &at_mode.after(&correction),
                    (nodes.level.max(least), 1 + self.pilots),
                );
                nodes.correction = Some(correction.after(&row.correction(k)));
                nodes.inefficiency = row.inefficiency();
            }
            Nodes { mode: Some(at_mode.centre), ..nodes }
        })?;
        Ok(())
    }

    /// Gives a usual row this many random `nodes`. A pattern of many rows repeats its error, and gets more; so does an awkward one.
    pub(super) fn allot(&mut self, patterns: &Patterns, nodes: f64) {
        let usual = patterns.mean(|p| self.nodes[p].inefficiency.ln()).exp();
        for (pattern, share) in self.nodes.iter_mut().zip(&patterns.shares) {
            let factor = (share * patterns.rows as f64).powf(2.0 / 3.0)
                * (pattern.inefficiency / usual).max(1.0);
            pattern.level = self.ladder.level_of(0.75 * nodes * factor).min(self.ladder.top);
        }
    }

    /// The mean over the rows of `length` numbers, which `write` gives for each.
    pub(super) fn mean(
        &self,
        model: &Integrand<'_>,
        length: usize,
        write: impl Fn(&mut Row, usize, &mut [f64]) + Sync,
    ) -> Vec<f64> {
        let add = |(sum, own): &mut (Vec<f64>, Vec<f64>), row: &mut Row, p: usize| {
            write(row, p, own);
            add_multiple(sum, model.patterns.shares[p], own);
        };
        let mut total = vec![0.0; length];
        let parts = self.fold(&self.all(), 32, || (vec![0.0; length], vec![0.0; length]), add);
        parts.iter().for_each(|part| add_multiple(&mut total, 1.0, &part.0));
        total
    }

    pub(super) fn sums(&self, model: &Integrand<'_>) -> Sums {
        let (width, first) = (model.width(), 1 + model.width().pow(2));
        let mut means = self.mean(model, first + model.count(), |row, p, own| {
            self.fill(row, model, p, usize::MAX);
            own[0] = row.unbiased_log_likelihood();
            row.score(model, (1.0, row.gap.tanh()), &mut own[1..]);
        });
        let moments = MatRef::from_column_major_slice(&means[1..first], width, width).to_owned();
        Sums { log_likelihood: means[0], gradient: means.split_off(first), moments }
    }

    pub(super) fn gaps(&self, model: &Integrand<'_>) -> Gaps {
        let (unused, count) = (model.width().pow(2), model.count());
        let means = self.mean(model, 2 + unused + (1 + SIGN_CHOICES) * count, |row, p, own| {
            self.fill(row, model, p, usize::MAX);
            (own[0], own[1]) = (row.gap.abs(), model.patterns.shares[p] * row.gap.powi(2));
            let (gap, noises) = own[2..].split_at_mut(unused + count);
            row.score(model, (0.0, 1.0), gap);
            for (choice, noise) in noises.chunks_mut(count).enumerate() {
                let sign = if model.patterns.keys[p] >> choice & 1 == 0 { 1.0 } else { -1.0 };
                noise.iter_mut().zip(&gap[unused..]).for_each(|(noise, gap)| *noise = sign * gap);
            }
            let factor = row.gap.tanh();
            gap.iter_mut().for_each(|gap| *gap *= factor);
        });
        let (bias, noises) = means[2 + unused..].split_at(count);
        let noises = noises.chunks(count).map(<[f64]>::to_vec).collect();
        Gaps { noises, bias: bias.to_vec(), of_rows: means[0], of_mean: means[1].sqrt() }
    }

    /// The mean log-likelihood on random nodes that the search never saw, and its standard deviation.
    pub(super) fn fresh_log_likelihood(&self, model: &Integrand<'_>) -> (f64, f64) {
        let means = self.mean(model, 2, |row, p, own| {
            self.fill_on(row, model, p, &self.place(model, p), (self.nodes[p].level, 1));
            own.copy_from_slice(&[
                row.unbiased_log_likelihood(),
                model.patterns.shares[p] * row.gap.powi(2),
            ]);
        });
        (means[0], means[1].sqrt())
    }

    /// What the log-likelihood would lose if each axis alone were standard normal, given all their `coefficients`.
    pub(super) fn gains_over_normal<'b>(
        &self,
        model: &Integrand<'_>,
        coefficients: impl Iterator<Item = &'b [f64]>,
    ) -> Vec<f64> {
        let axes: Vec<_> = coefficients.map(|axis| Density::of(axis).tabulated()).collect();
        self.mean(model, axes.len(), |row, p, gains| {
            self.fill(row, model, p, usize::MAX);
            for (a, (gain, axis)) in gains.iter_mut().zip(&axes).enumerate() {
                let ratio =
                    |u: f64| (-0.5 * (u * u + TAU.ln()) - axis.log_density(u)).min(100.0).exp();
                let mean: f64 = row
                    .columns(1 + a, 1)
                    .col(0)
                    .iter()
                    .zip(&row.weights)
                    .map(|(&u, weight)| weight * ratio(u))
                    .sum();
                *gain = -(model.patterns.rows as f64) * mean.max(f64::MIN_POSITIVE).ln();
            }
        })
    }

    /// `job` on the posterior of each `chosen` pattern, as a fitted model finds it, whatever the other patterns.
    fn scored<T: Send>(
        mut self,
        model: &Integrand<'_>,
        chosen: &[usize],
        job: impl Fn(&Row) -> T + Sync,
    ) -> Result<Vec<T>> {
        if self.ladder.rule == Rule::Sobol {
            (0..2).try_for_each(|_| self.adapt(model))?;
        }
        let level = self.ladder.level_of(SCORING_NODES);
        self.map(chosen, |row, p| {
            match self.ladder.rule {
                Rule::Hermite => drop(self.confirm(row, model, p, ROW_ACCURACY)),
                _ => self.fill_on(row, model, p, &self.place(model, p), (level, 0)),
            }
            job(row)
        })
    }

    /// The mean over the rows of their log-likelihoods under a fitted model.
    pub(crate) fn mean_log_likelihood(self, model: &Integrand<'_>) -> Result<f64> {
        let all = self.all();
        let each = self.scored(model, &all, Row::unbiased_log_likelihood)?;
        Ok(model.patterns.mean(|p| each[p]))
    }

    /// For each `chosen` pattern, the posterior means of the `functions`.
    pub(crate) fn expectations(
        self,
        model: &Integrand<'_>,
        chosen: &[usize],
        functions: &Functions<'_>,
    ) -> Result<Vec<Vec<f64>>> {
        let width = model.width();
        let coefficients =
            MatRef::from_column_major_slice(model.coefficients, width, model.columns.len());
        self.scored(model, chosen, |row| {
            let values = functions(
                row.columns(1, width - 1),
                linalg::product(row.columns(0, width), coefficients),
            );
            linalg::product(values.transpose(), ColRef::from_slice(&row.weights).as_mat())
                .col_as_slice(0)
                .to_vec()
        })
    }
}

pub(super) fn add_multiple(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}
