//! A mixture of Gaussians as the distribution of the noise: its density, its E step and its M step.

use std::f64::consts::TAU;

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::solver::{Cells, Effort, Gaussian, LANES, Lanes, Loss, RowSolver, Tile};
use crate::numerics::simd;
use crate::{Error, Result};

pub(super) const MOST_COMPONENTS: usize = 8;

/// Proportions may be given to a few digits, as in 0.333, 0.333, 0.333.
const PROPORTION_SLACK: f64 = 2e-3;

/// Keeps the logarithm of a component that has died finite.
const LEAST_PROPORTION: f64 = 1e-12;

/// A mixture of Gaussians on the line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoiseMixture {
    proportions: Vec<f64>,
    means: Vec<f64>,
    deviations: Vec<f64>,
}

impl NoiseMixture {
    /// The mixture of up to 8 components with these proportions, means and standard deviations.
    ///
    /// Empty `means` stand for zeros.
    pub fn new(proportions: &[f64], means: &[f64], deviations: &[f64]) -> Result<Self> {
        let count = deviations.len();
        let must = |holds: bool, name: &str, be: &str| {
            if holds { Ok(()) } else { Err(Error::setting(name, format!("must be {be}"))) }
        };
        let positive = |values: &[f64]| values.iter().all(|&x| x > 0.0 && x.is_finite());
        let total: f64 = proportions.iter().sum();
        let each = format!("one for each of the {count} deviation(s)");
        must(
            (1..=MOST_COMPONENTS).contains(&count) && positive(deviations),
            "deviations",
            "1 to 8 positive standard deviations",
        )?;
        must(
            proportions.len() == count
                && positive(proportions)
                && (total - 1.0).abs() <= PROPORTION_SLACK,
            "proportions",
            &format!("positive numbers that sum to 1, {each}"),
        )?;
        must(
            [0, count].contains(&means.len()) && means.iter().all(|mean| mean.is_finite()),
            "means",
            &format!("finite numbers, {each}"),
        )?;
        Ok(Self {
            proportions: proportions.iter().map(|p| p / total).collect(),
            means: if means.is_empty() { vec![0.0; count] } else { means.to_vec() },
            deviations: deviations.to_vec(),
        })
    }

    /// The components' weights, which sum to 1.
    pub fn proportions(&self) -> &[f64] {
        &self.proportions
    }

    /// The components' means.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The components' standard deviations.
    pub fn deviations(&self) -> &[f64] {
        &self.deviations
    }

    /// The logarithm of the density at `noise`.
    pub fn log_density(&self, noise: f64) -> f64 {
        let largest = self.log_terms(noise).fold(f64::NEG_INFINITY, f64::max);
        largest + self.log_terms(noise).map(|term| (term - largest).exp()).sum::<f64>().ln()
    }

    /// Each component's share of the density at `noise`.
    pub(super) fn responsibilities(&self, noise: f64) -> impl Iterator<Item = f64> {
        let log_density = self.log_density(noise);
        self.log_terms(noise).map(move |term| (term - log_density).exp())
    }

    fn log_terms(&self, noise: f64) -> impl Iterator<Item = f64> {
        self.components().map(move |(p, mean, deviation)| {
            (p / (deviation * TAU.sqrt())).ln() - 0.5 * ((noise - mean) / deviation).powi(2)
        })
    }

    /// Each component's proportion, mean and standard deviation.
    pub(super) fn components(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        (0..self.means.len()).map(|c| (self.proportions[c], self.means[c], self.deviations[c]))
    }

    /// The mixture of `components`, whose proportions may have any sum.
    pub(super) fn of(components: impl Iterator<Item = (f64, f64, f64)>) -> Self {
        let (shares, means, deviations): (Vec<f64>, _, _) = components.collect();
        let total: f64 = shares.iter().sum();
        let proportions = shares.iter().map(|p| (p / total).max(LEAST_PROPORTION)).collect();
        Self { proportions, means, deviations }
    }

    pub(super) fn mean(&self) -> f64 {
        self.components().map(|(p, mean, _)| p * mean).sum()
    }

    /// The distribution of (noise + `shift`) × `factor`.
    pub(super) fn mapped(&self, shift: f64, factor: f64) -> Self {
        let means = self.means.iter().map(|mean| (mean + shift) * factor).collect();
        let deviations = self.deviations.iter().map(|deviation| deviation * factor).collect();
        Self { proportions: self.proportions.clone(), means, deviations }
    }

    /// The distribution of the noise plus a Gaussian of standard deviation `blur`.
    pub(super) fn blurred(&self, blur: f64) -> Self {
        Self::of(self.components().map(|(p, mean, deviation)| (p, mean, deviation.hypot(blur))))
    }

    /// The same mixture, with the components ordered by their mean square.
    pub(super) fn sorted(&self) -> Self {
        let mut components: Vec<_> = self.components().collect();
        components.sort_by(|a, b| a.1.hypot(a.2).total_cmp(&b.1.hypot(b.2)));
        Self::of(components.into_iter())
    }

    /// The M step from a pass's `tallies`, taken `stride` times over, with no deviation below `floor`.
    pub(super) fn updated(
        &self,
        tallies: &[f64],
        free_means: bool,
        floor: f64,
        stride: f64,
    ) -> Self {
        let total: f64 = tallies.iter().step_by(3).sum();
        let geometric = |old: f64, new: f64| old * (new / old).powf(stride).clamp(1e-12, 1e12);
        Self::of(self.components().zip(tallies.as_chunks().0).map(
            |(old, &[mass, first, second])| {
                let (p, mean, deviation) = old;
                if mass <= LEAST_PROPORTION * total {
                    return (LEAST_PROPORTION, mean, deviation);
                }
                let shift = if free_means { first / mass } else { 0.0 };
                let spread = (second / mass - shift * shift).max(floor * floor).sqrt();
                let spread =
                    if spread > floor { geometric(deviation, spread).max(floor) } else { floor };
                (geometric(p, mass / total), mean + stride * shift, spread)
            },
        ))
    }

    pub(super) fn is_whole(&self) -> bool {
        !self.means.is_empty()
            && Self::new(&self.proportions, &self.means, &self.deviations).is_ok()
    }
}

/// A component's log density is `level` − `precision` (r − `mean`)²/2.
#[derive(Clone, Copy)]
struct Term {
    level: f64,
    mean: f64,
    precision: f64,
}

fn terms(noise: &NoiseMixture) -> Vec<Term> {
    let term = |(p, mean, deviation): (f64, f64, f64)| Term {
        level: (p / (deviation * TAU.sqrt())).ln(),
        mean,
        precision: deviation.powi(-2),
    };
    noise.components().map(term).collect()
}

/// The negative log density as a loss. Its curvature is EM's weight Σ r_c/σ_c², which bounds the true one.
///
/// Its tallies are, for each component, the responsibilities' sum and two moments about its mean.
pub(super) struct MixtureLoss {
    terms: Vec<Term>,
    /// Smoother losses that lead a new row to a good minimum, the smoothest first.
    blurred: Vec<MixtureLoss>,
    /// Sets of columns whose least-squares scores are further starts for a new row.
    subsets: Vec<Vec<bool>>,
}

/// EM steps that show where a start is heading.
const TRIAL_STEPS: usize = 4;

/// With this many cells for each score, a row's loss has one clear minimum.
const AMPLE_CELLS: usize = 10;

const SUBSETS: usize = 12;

impl MixtureLoss {
    /// For fitting, where the rows start from their last scores.
    pub(super) fn new(noise: &NoiseMixture) -> Self {
        Self { terms: terms(noise), blurred: Vec::new(), subsets: Vec::new() }
    }

    /// For new rows of d cells and k scores, whose loss may have several minima.
    pub(super) fn searching(noise: &NoiseMixture, d: usize, k: usize) -> Self {
        let widest = noise.components().map(|(_, mean, sd)| mean.hypot(sd)).fold(0.0, f64::max);
        let narrowest = noise.deviations.iter().copied().fold(widest, f64::min);
        let blurs = std::iter::successors(Some(0.5 * widest), |blur| Some(0.5 * blur));
        let blurs = blurs.take_while(|&blur| blur > 0.5 * narrowest).take(40);
        let subsets =
            if d < AMPLE_CELLS * k { column_subsets(d, k + (d - k) / 4) } else { Vec::new() };
        let blurred = blurs.map(|blur| Self::new(&noise.blurred(blur))).collect();
        Self { terms: terms(noise), blurred, subsets }
    }
}

/// Some different sets of `size` of the d columns: always the same ones, so that scores need no seed.
fn column_subsets(d: usize, size: usize) -> Vec<Vec<bool>> {
    use rand::seq::SliceRandom;
    let mut rng = crate::Context::default().rng(0);
    let (mut subset, mut subsets): (Vec<bool>, _) =
        ((0..d).map(|j| j < size).collect(), Vec::new());
    for _ in 0..8 * SUBSETS {
        subset.shuffle(&mut rng);
        if subsets.len() < SUBSETS && !subsets.contains(&subset) {
            subsets.push(subset.clone());
        }
    }
    subsets
}

impl Loss for MixtureLoss {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        cells.tallies.clear();
        cells.tallies.resize(3 * self.terms.len(), Lanes::ZERO);
        expect(&self.terms, tile, cells)
    }

    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.solve(&Gaussian, tile, scores, Effort::OneStep);
        let least_squares = if self.subsets.is_empty() { Vec::new() } else { scores.to_vec() };
        for loss in &self.blurred {
            solver.step(loss, tile, scores, 2);
        }
        let mut best = solver.step(self, tile, scores, TRIAL_STEPS);
        let (mut trial, mut weights) = (Vec::new(), Vec::new());
        for subset in &self.subsets {
            // The other cells keep a trace of weight, for rows that miss part of the subset.
            let share = |inside: bool| if inside { 1.0 } else { 1e-6 };
            weights.clear();
            weights.extend(tile.weights.iter().zip(subset).map(|(&w, &inside)| w * share(inside)));
            trial.clone_from(&least_squares);
            solver.step(&Gaussian, &Tile { weights: &weights, ..*tile }, &mut trial, 1);
            let reached = solver.step(self, tile, &mut trial, TRIAL_STEPS);
            best = keep_better((best, scores), (reached, &trial));
        }
        solver.solve(self, tile, scores, Effort::Within(1e-10))
    }

    /// A log-likelihood has no natural zero, so changes are measured against one unit a row.
    fn grain(&self) -> f64 {
        1.0
    }
}

/// Moves into `kept` the scores of the rows whose objective is lower in `other`, and returns the lower objectives.
pub(super) fn keep_better(kept: (Lanes, &mut [Lanes]), other: (Lanes, &[Lanes])) -> Lanes {
    let better =
        |a: Lanes, b: Lanes| Lanes::from_fn(|l| if other.0[l] < kept.0[l] { b[l] } else { a[l] });
    for (score, &rival) in kept.1.iter_mut().zip(other.1) {
        *score = better(*score, rival);
    }
    better(kept.0, other.0)
}

/// The E step.
#[pulp::with_simd(expect = simd::arch())]
#[inline(always)]
fn expect_with<S: Simd>(_: S, terms: &[Term], tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
    let mut total = Lanes::ZERO;
    let mut shares = [Lanes::ZERO; MOST_COMPONENTS];
    let inputs = tile.values.iter().zip(tile.weights).zip(&cells.fitted);
    let outputs = cells.slopes.iter_mut().zip(&mut cells.curvatures);
    for (((&y, &w), &x), (slopes, curvatures)) in inputs.zip(outputs) {
        let residual = y - x;
        let mut largest = Lanes::splat(f64::MIN);
        for (share, term) in shares.iter_mut().zip(terms) {
            let gap = residual - term.mean;
            let log_term = gap * gap * (-0.5 * term.precision) + term.level;
            largest =
                Lanes::from_fn(|l| if log_term[l] > largest[l] { log_term[l] } else { largest[l] });
            *share = log_term;
        }
        let mut density = Lanes::ZERO;
        for share in &mut shares[..terms.len()] {
            let mut relative = *share - largest;
            for l in 0..LANES {
                // A share too small to matter is kept out of the slow subnormal range.
                relative[l] =
                    simd::exp::<S>(if relative[l] > -200.0 { relative[l] } else { -200.0 });
            }
            *share = relative;
            density += relative;
        }
        let mut per_share = Lanes::ZERO;
        for l in 0..LANES {
            total[l] -= w[l] * (largest[l] + simd::ln::<S>(density[l]));
            per_share[l] = w[l] / density[l];
        }
        let (mut slope, mut curvature) = (Lanes::ZERO, Lanes::ZERO);
        for ((&share, term), tally) in
            shares.iter().zip(terms).zip(cells.tallies.as_chunks_mut::<3>().0)
        {
            let (responsibility, gap) = (share * per_share, residual - term.mean);
            let first = responsibility * gap;
            slope = slope - first * term.precision;
            curvature += responsibility * term.precision;
            tally[0] += responsibility;
            tally[1] += first;
            tally[2] += first * gap;
        }
        (*slopes, *curvatures) = (slope, curvature);
    }
    total
}
