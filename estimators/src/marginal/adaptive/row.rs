//! One row's posterior, on nodes of its own.

use faer::{MatMut, MatRef};
use pulp::Simd;

use super::lattice::Factors;
use super::placement::{Integrand, Placement};
use super::rules::Ladder;
use crate::likelihood::{CellAtNodes, MAX_FACTORS};
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, solve_small};
use crate::numerics::reductions::{dot, largest};
use crate::simd;

/// A posterior on Q nodes. Its room is used again for the next row.
#[derive(Default)]
pub(super) struct Row {
    pub pattern: usize,
    /// Q × k: the nodes before they were placed.
    standard: Vec<f64>,
    /// Q × (1 + k + d): ones, the nodes, and the slope of each cell's loss in its predictor.
    table: Vec<f64>,
    /// Runs of Q: the slopes in each observed cell's own parameters.
    own: Vec<f64>,
    pub of_bumps: Factors,
    chances: Vec<f64>,
    weighted: Vec<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    /// Less the terms that no parameter moves.
    pub log_likelihood: f64,
    /// Half the gap between the log-likelihoods on the two halves of random nodes.
    pub gap: f64,
}

impl Row {
    /// Works out pattern `p` on the nodes of a `level` of the `ladder`, which `key` shifts if they are random.
    pub(super) fn fill(
        &mut self,
        model: &Integrand<'_>,
        p: usize,
        placement: &Placement,
        (ladder, level, key): (&Ladder, usize, u64),
    ) {
        let (size, width, d) = (ladder.size(level), model.width(), model.columns.len());
        let own_width: usize = model.laws.iter().map(|law| law.auxiliary_per_cell()).sum();
        let Self { standard, table, own, chances, weighted, weights: losses, .. } = self;
        let rooms = [
            (&mut *standard, width - 1),
            (table, width + d),
            (own, own_width),
            (chances, 1),
            (weighted, width),
            (losses, 1),
        ];
        rooms.into_iter().for_each(|(room, columns)| room.resize(size * columns, 0.0));

        ladder.fill(level, key, standard, losses);
        let (design, slopes) = table.split_at_mut(size * width);
        place(standard, placement, design);
        model.prior.add_losses(&design[size..], &mut self.of_bumps, losses);
        linalg::multiply(
            MatMut::from_column_major_slice_mut(slopes, size, d),
            MatRef::from_column_major_slice(design, size, width),
            MatRef::from_column_major_slice(model.coefficients, width, d),
        );
        chances.fill(1.0);
        let (mut rest, mut factors) = (&mut own[..], 0);
        for (j, y, offset) in model.cells(p) {
            let (law, x) = (&model.laws[j], &mut slopes[j * size..][..size]);
            if offset != 0.0 {
                x.iter_mut().for_each(|x| *x += offset);
            }
            if factors == MAX_FACTORS {
                take_logs(chances, losses);
                factors = 0;
            }
            let own = rest.split_off_mut(..size * law.auxiliary_per_cell()).unwrap_or_default();
            law.evaluate(
                y,
                CellAtNodes {
                    predictors: x,
                    losses,
                    products: chances,
                    auxiliary_derivatives: own,
                },
            );
            factors += usize::from(law.uses_products());
        }
        if factors > 0 {
            take_logs(chances, losses);
        }
        slopes
            .chunks_mut(size)
            .zip(0..)
            .filter(|&(_, j)| !model.patterns.is_observed(j, p))
            .for_each(|(x, _)| x.fill(0.0));

        let (log_sum, halves) = normalise(losses, &design[..size]);
        self.gap =
            if ladder.rule == Rule::Sobol { 0.5 * (halves[0] / halves[1]).ln() } else { 0.0 };
        (self.pattern, self.log_likelihood) = (p, log_sum + placement.log_determinant());
    }

    /// Columns of the table of ones, nodes and slopes.
    pub(super) fn columns(&self, first: usize, count: usize) -> MatRef<'_, f64> {
        let size = self.weights.len();
        MatRef::from_column_major_slice(&self.table[first * size..][..count * size], size, count)
    }

    /// For each own parameter that an observed cell depends on, its place among all, and the slopes in it.
    pub(super) fn own_slopes<'a>(
        &'a self,
        model: &'a Integrand<'_>,
    ) -> impl Iterator<Item = (usize, &'a [f64])> {
        let (size, mut rest) = (self.weights.len(), &self.own[..]);
        model.cells(self.pattern).flat_map(move |(j, y, _)| {
            let (law, first) = (&model.laws[j], model.columns[j].auxiliary.start);
            let runs = rest.split_off(..size * law.auxiliary_per_cell()).unwrap_or_default();
            law.auxiliary_range(y).map(move |r| first + r).zip(runs.chunks(size))
        })
    }

    /// The log of a mean of random terms is too low. The jackknife over the two halves removes most of that.
    pub(super) fn unbiased_log_likelihood(&self) -> f64 {
        self.log_likelihood + self.gap.cosh().ln()
    }

    /// Writes the moments of (1, u), (k + 1)² of them, and then the slopes of minus the log-likelihood.
    ///
    /// The posterior counts `of_mean` times, and half the difference between its two halves `of_gap` times.
    pub(super) fn score(
        &mut self,
        model: &Integrand<'_>,
        (of_mean, of_gap): (f64, f64),
        score: &mut [f64],
    ) {
        let (size, width, d) = (self.weights.len(), model.width(), model.columns.len());
        let share = 1.0 / (1.0 + (-2.0 * self.gap).exp());
        let factors = [of_mean + 0.5 * of_gap / share, of_mean - 0.5 * of_gap / (1.0 - share)];
        let (weights, weighted) = self.weighted.split_at_mut(size);
        for (half, factor) in [0..size / 2, size / 2..size].into_iter().zip(factors) {
            weights[half.clone()]
                .iter_mut()
                .zip(&self.weights[half])
                .for_each(|(new, old)| *new = factor * old);
        }
        let nodes = &self.table[size..size * width];
        for (weighted, axis) in weighted.chunks_mut(size).zip(nodes.chunks(size)) {
            weighted
                .iter_mut()
                .zip(axis)
                .zip(&*weights)
                .for_each(|((product, u), weight)| *product = weight * u);
        }
        let (by_column, rest) = score.split_at_mut(width * (width + d));
        linalg::multiply(
            MatMut::from_column_major_slice_mut(by_column, width, width + d),
            MatRef::from_column_major_slice(&self.weighted, size, width).transpose(),
            self.columns(0, width + d),
        );
        let ((by_own, by_prior), weights) =
            (rest.split_at_mut(model.own.len()), &self.weighted[..size]);
        by_own.fill(0.0);
        self.own_slopes(model).for_each(|(r, slopes)| by_own[r] += inner(slopes, weights));
        model.prior.score(nodes, &mut self.of_bumps, weights, by_prior);
    }

    /// How many times as many nodes it has as count.
    pub(super) fn inefficiency(&self) -> f64 {
        self.weights.len() as f64 * inner(&self.weights, &self.weights)
    }

    /// The move that gives the standard nodes the posterior's mean and covariance, as far as they can show those.
    pub(super) fn correction(&self, k: usize) -> Placement {
        let size = self.weights.len();
        let trust = 1.0 / (1.0 + (2 * k + 4) as f64 * self.inefficiency() / size as f64);
        let axis = |a: usize| &self.standard[a * size..][..size];
        let mean: Vec<f64> = (0..k).map(|a| inner(axis(a), &self.weights)).collect();
        // The axes are reversed, so that the factor's transpose is lower triangular in their own order.
        let mut covariance = vec![0.0; k * k];
        for a in 0..k {
            let weighted: Vec<f64> =
                axis(a).iter().zip(&self.weights).map(|(z, weight)| z * weight).collect();
            for b in a..k {
                let found = inner(&weighted, axis(b)) - trust * mean[a] * mean[b];
                covariance[(k - 1 - a) * k + k - 1 - b] =
                    trust * found + (1.0 - trust) * f64::from(a == b);
            }
        }
        if !solve_small(&mut covariance, &mut vec![0.0; k], 0.0) {
            return Placement::identity(k);
        }
        Placement {
            centre: mean.iter().map(|mean| trust * mean).collect(),
            spread: (0..k * k)
                .map(|at| covariance[(k - 1 - at % k) * k + k - 1 - at / k])
                .collect(),
        }
    }
}

/// Writes ones, and then the `standard` nodes as they are placed.
#[pulp::with_simd(place = simd::arch())]
#[inline(always)]
fn place_with<S: Simd>(_: S, standard: &[f64], placement: &Placement, design: &mut [f64]) {
    let k = placement.centre.len();
    let (ones, nodes) = design.split_at_mut(standard.len() / k);
    ones.fill(1.0);
    for (b, axis) in nodes.chunks_mut(ones.len()).enumerate() {
        axis.fill(placement.centre[b]);
        for (a, standard) in standard.chunks(ones.len()).enumerate().skip(b) {
            let factor = placement.spread[a * k + b];
            for (u, &z) in axis.iter_mut().zip(standard) {
                *u = simd::fma::<S>(z, factor, *u);
            }
        }
    }
}

#[pulp::with_simd(take_logs = simd::arch())]
#[inline(always)]
fn take_logs_with<S: Simd>(_: S, chances: &mut [f64], losses: &mut [f64]) {
    for (chance, loss) in chances.iter_mut().zip(losses) {
        *loss -=
            simd::ln::<S>(if *chance > f64::MIN_POSITIVE { *chance } else { f64::MIN_POSITIVE });
        *chance = 1.0;
    }
}

#[pulp::with_simd(inner = simd::arch())]
#[inline(always)]
pub(super) fn inner_with<S: Simd>(lanes: S, a: &[f64], b: &[f64]) -> f64 {
    dot(lanes, a, b)
}

/// Turns `losses` into weights that sum to 1. Returns the log of the sum of the likelihoods, and the halves' parts.
#[pulp::with_simd(normalise = simd::arch())]
#[inline(always)]
fn normalise_with<S: Simd>(lanes: S, losses: &mut [f64], ones: &[f64]) -> (f64, [f64; 2]) {
    for loss in &mut *losses {
        *loss = -*loss;
    }
    let top = largest(lanes, losses);
    for log in &mut *losses {
        // A node too unlikely to count can have a slope large enough to count all the same.
        let weight = simd::exp::<S>(*log - top);
        *log = if *log - top < -300.0 { 0.0 } else { weight };
    }
    let (first, second) = losses.split_at(losses.len() / 2);
    let halves =
        [dot(lanes, first, &ones[..first.len()]), dot(lanes, second, &ones[first.len()..])];
    let total = halves[0] + halves[1];
    for weight in losses {
        *weight *= total.recip();
    }
    (top + total.ln(), halves.map(|half| half.max(LEAST_HALF * total)))
}

/// A half that has missed the posterior altogether counts as this share of the whole.
const LEAST_HALF: f64 = 0.01;
