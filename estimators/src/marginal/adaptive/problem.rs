//! The cost that a search minimises: minus a row's mean log-likelihood, with the wall, the
//! slopes' prior and the latent's own term.

use faer::Mat;

use super::integral::{Integral, Sums};
use super::placement::Integrand;
use super::prior::Shape;
use crate::core::{Context, Error, Result};
use crate::marginal::coefficients::{remove_rotations, steep_columns, wall};
use crate::marginal::columns::Columns;
use crate::marginal::patterns::Patterns;
use crate::marginal::rule::Rule;
use crate::marginal::slope_prior::Penalty;
use crate::marginal::solution::Aims;

/// What stays the same through a search.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub columns: &'a Columns,
    pub patterns: &'a Patterns,
    pub context: &'a Context,
    pub rank: usize,
    pub shape: Shape,
    pub rule: Rule,
    pub aims: Aims,
    pub penalty: Option<&'a Penalty>,
}

pub(super) struct Iterate {
    pub point: Vec<f64>,
    pub cost: f64,
    pub gradient: Vec<f64>,
    /// (k + 1) × (k + 1): the posterior second moments of (1, u).
    pub moments: Mat<f64>,
}

impl Problem<'_> {
    /// The coefficients of `point`, the columns' own parameters and the latent's.
    pub(crate) fn parts<'b>(&self, point: &'b [f64]) -> [&'b [f64]; 3] {
        let (coefficients, rest) = point.split_at(self.columns.len() * (self.rank + 1));
        let (own, latent) = rest.split_at(self.columns.auxiliary_count());
        [coefficients, own, latent]
    }

    /// Whether an item or a count has longer slopes at `point` than the search is to follow.
    pub(crate) fn is_too_steep(&self, point: &[f64]) -> bool {
        let steep = steep_columns(self.parts(point)[0], self.columns.len(), self.aims.steepest);
        steep.into_iter().any(|j| !self.columns[j].is_continuous())
    }

    /// A row's share of the prior's penalty at `point`. Adds its slope to `gradient`.
    pub(crate) fn add_penalty(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let share = (self.patterns.rows as f64).recip();
        let sieve = self.shape.sieve();
        self.penalty.map_or(0.0, |penalty| penalty.add(point, self.rank, sieve, share, gradient))
    }

    /// A row's share of each coefficient's prior precision. There are none without a prior.
    pub(crate) fn prior_precisions(&self) -> Vec<f64> {
        let precisions = self.penalty.map_or(Vec::new(), |penalty| penalty.precisions(self.rank));
        precisions.iter().map(|precision| precision / self.patterns.rows as f64).collect()
    }

    /// The places of the own parameters whose squares count.
    pub(super) fn roots(&self) -> Vec<usize> {
        let mut roots: Vec<usize> = self.columns.iter().flat_map(|column| column.roots()).collect();
        roots.sort_unstable();
        roots.dedup();
        roots.iter().map(|r| r + self.columns.len() * (self.rank + 1)).collect()
    }

    pub(super) fn model<'b>(&'b self, point: &'b [f64]) -> Result<Integrand<'b>> {
        let [coefficients, own, latent] = self.parts(point);
        Integrand::new(self.columns, self.patterns, [coefficients, own], self.shape.at(latent))
            .ok_or_else(|| Error::numerical("the thresholds of a column are out of order"))
    }

    /// P × k: each pattern's mode at `point`.
    pub(crate) fn modes(&self, point: &[f64]) -> Result<Mat<f64>> {
        let model = self.model(point)?;
        let modes: Vec<Vec<f64>> =
            (0..self.patterns.len()).map(|p| model.placement(p, None, false).centre).collect();
        Ok(Mat::from_fn(modes.len(), self.rank, |p, a| modes[p][a]))
    }

    /// `None` where the cost is not finite.
    pub(super) fn at(&self, integral: &Integral<'_>, point: Vec<f64>) -> Option<Iterate> {
        let Sums { log_likelihood, mut gradient, moments } =
            integral.sums(&self.model(&point).ok()?);
        let [coefficients, _, latent] = self.parts(&point);
        let cost = wall(coefficients, self.rank + 1, &mut gradient)
            + self.shape.cost(latent, &mut gradient[point.len() - latent.len()..])
            + self.add_penalty(&point, &mut gradient)
            - log_likelihood;
        if !(cost + gradient.iter().sum::<f64>()).is_finite() {
            return None;
        } else if self.shape.is_normal() {
            // Following it there would only chase the error of the nodes.
            remove_rotations(coefficients, self.rank + 1, &mut gradient[..coefficients.len()])
                .ok()?;
        }
        Some(Iterate { point, cost, gradient, moments })
    }

    /// The log-likelihood of all rows, from the mean that an [`Integral`] gives at `point`.
    pub(super) fn total(&self, mean: f64, point: &[f64]) -> f64 {
        let constant = self.columns.omitted_log_likelihood(self.patterns)
            - self.shape.log_mass(self.parts(point)[2]);
        self.patterns.rows as f64 * (mean + constant)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::core::Data;
    use crate::likelihood::MarginalFamily::{self, *};
    use crate::marginal::latent::MarginalLatent;
    use crate::marginal::start::Start;

    /// Runs `check` on a few rows of these `families`, with gaps and offsets, on nodes fine enough to hide their moves.
    fn on(
        families: &[MarginalFamily],
        latent: MarginalLatent,
        check: impl Fn(&Problem<'_>, &Integral<'_>, &[f64]),
    ) {
        let context = &Context::default().with_threads(1);
        let (mut rng, families) =
            (context.rng(0), families.repeat(4)[..families.len().max(4)].to_vec());
        let y = Mat::from_fn(14, families.len(), |i, j| match families[j] {
            _ if (i + j) % 7 == 0 => f64::NAN,
            Bernoulli => f64::from(rng.random_range(0..2)),
            Ordinal => f64::from(rng.random_range(1..6)),
            Poisson | NegativeBinomial => f64::from(rng.random_range(0..30)),
            _ => rng.random_range(-2.0..2.0),
        });
        let offsets: Vec<f64> = (0..14).map(|i| 0.1 * f64::from(i)).collect();
        let columns = &Columns::new(&Data::new(y.as_ref()).unwrap(), &families, 2).unwrap();
        let patterns = &columns.patterns(
            y.as_ref(),
            columns.iter().any(|column| column.takes_offsets()).then_some(&offsets),
        );
        let (shape, rule) = (Shape::of(latent, 14, 2), latent.rule(columns, 2));
        let aims = Aims::new(1.0, 1, 40_000);
        let problem =
            Problem { columns, patterns, context, rank: 2, shape, rule, aims, penalty: None };
        let start = Start::new(columns, patterns, 2, context).unwrap();
        let mut point = [start.point(columns, patterns, 1, context), shape.normal(2)].concat();
        point.iter_mut().for_each(|x| *x *= rng.random_range(0.98..1.02));
        let model = problem.model(&point).unwrap();
        let mut integral = Integral::new(&model, rule, (40_000, 0), context);
        match rule {
            Rule::Sobol => integral.allot(patterns, 32_000.0),
            _ => drop(integral.refine(&model, 1e-12)),
        }
        check(&problem, &integral, &point);
    }

    fn moved(
        problem: &Problem<'_>,
        integral: &Integral<'_>,
        point: &[f64],
        r: usize,
    ) -> [Iterate; 2] {
        [-1e-5, 1e-5].map(|step| {
            let mut point = point.to_vec();
            point[r] += step;
            let gradient = integral.sums(&problem.model(&point).unwrap()).gradient;
            Iterate { gradient, ..problem.at(integral, point).unwrap() }
        })
    }

    const SMOOTH: [&[MarginalFamily]; 7] = [
        &[Bernoulli],
        &[Poisson],
        &[Ordinal],
        &[NegativeBinomial],
        &[Gaussian],
        &[Mixture],
        &[Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian, Mixture, Mixture],
    ];

    #[test]
    fn the_gradient_matches_finite_differences() {
        let normal = SMOOTH
            .into_iter()
            .chain([&[Laplace][..]])
            .map(|families| (families, MarginalLatent::Normal));
        let learned =
            [(SMOOTH[1], MarginalLatent::Learned), (SMOOTH[2], MarginalLatent::Independent)];
        for (families, latent) in normal.chain(learned) {
            on(families, latent, |problem, integral, point| {
                // A corner in the loss makes the differences on moving nodes rough.
                let limit = match problem.rule {
                    _ if families == [Laplace] => 3e-2,
                    Rule::Sobol => 3e-3,
                    _ => 1e-5,
                };
                for (r, slope) in
                    problem.at(integral, point.to_vec()).unwrap().gradient.iter().enumerate()
                {
                    let [below, above] = moved(problem, integral, point, r);
                    let gap = slope - (above.cost - below.cost) / 2e-5;
                    assert!(
                        gap.abs() < limit * (1.0 + slope.abs()),
                        "{families:?} {latent:?} {r} {slope} {gap}"
                    );
                }
            });
        }
    }

    #[test]
    fn the_information_matches_differences_of_the_gradient() {
        let normal = SMOOTH.map(|families| (families, MarginalLatent::Normal));
        for (families, latent) in normal.into_iter().chain([(SMOOTH[1], MarginalLatent::Learned)]) {
            on(families, latent, |problem, integral, point| {
                let limit = if problem.rule == Rule::Sobol { 3e-3 } else { 1e-4 };
                let information = integral.observed(&problem.model(point).unwrap(), 1, usize::MAX);
                for r in 0..point.len() {
                    let [below, above] = moved(problem, integral, point, r);
                    for s in 0..point.len() {
                        let gap =
                            information[(r, s)] - (above.gradient[s] - below.gradient[s]) / 2e-5;
                        assert!(
                            gap.abs() < limit * information.norm_max(),
                            "{families:?} {latent:?} {r} {s} {gap}"
                        );
                    }
                }
            });
        }
    }
}
