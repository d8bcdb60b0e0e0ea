//! Mixture noise as the solver's loss: the E step, and the search for a new row's scores.

use std::f64::consts::TAU;

use pulp::Simd;

use super::noise::NoiseMixture;
use super::solver::{Cells, Effort, Gaussian, LANES, Lanes, Loss, RowSolver, Tile};
use crate::numerics::simd;

/// A component's log density is `level` − `precision` (r − `mean`)²/2.
#[derive(Clone, Copy)]
struct Term {
    level: f64,
    mean: f64,
    precision: f64,
}

impl Term {
    #[inline(always)]
    fn at(self, residual: Lanes) -> Lanes {
        let gap = residual - self.mean;
        gap * gap * (-0.5 * self.precision) + self.level
    }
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
        let (widest, narrowest) = (noise.widest(), noise.narrowest());
        let blurs = std::iter::successors(Some(0.5 * widest), |blur| Some(0.5 * blur));
        let blurs = blurs.take_while(|&blur| blur > 0.5 * narrowest).take(40);
        let subsets =
            if d < AMPLE_CELLS * k { column_subsets(d, k + (d - k) / 4) } else { Vec::new() };
        let blurred = blurs.map(|blur| Self::new(&noise.blurred(blur))).collect();
        Self { terms: terms(noise), blurred, subsets }
    }

    /// Whether rows have so few cells that they are searched from several starts.
    pub(super) fn has_rival_minima(&self) -> bool {
        !self.subsets.is_empty()
    }

    /// Replaces the `scores` of the rows that do better from the least-squares fit of some subset of their cells.
    fn try_subsets(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) {
        solver.advance(self, tile, scores, TRIAL_STEPS);
        let mut best = solver.objective(self, tile, scores);
        let (mut trial, mut weights) = (scores.to_vec(), Vec::new());
        for subset in &self.subsets {
            // The other cells keep a trace of weight, for rows that miss part of the subset.
            let share = |inside: bool| if inside { 1.0 } else { 1e-6 };
            weights.clear();
            weights.extend(tile.weights.iter().zip(subset).map(|(&w, &inside)| w * share(inside)));
            solver.advance(&Gaussian, &Tile { weights: &weights, ..*tile }, &mut trial, 1);
            solver.advance(self, tile, &mut trial, TRIAL_STEPS);
            best = keep_better((best, scores), (solver.objective(self, tile, &trial), &trial));
        }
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
        cells.tallies.resize(3 * self.terms.len(), Lanes::ZERO);
        cells.scratch.resize((self.terms.len() + 2) * tile.values.len(), Lanes::ZERO);
        expect(&self.terms, tile, cells)
    }

    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.advance(&Gaussian, tile, scores, 1);
        for loss in &self.blurred {
            solver.advance(loss, tile, scores, 1);
        }
        if self.has_rival_minima() {
            self.try_subsets(solver, tile, scores);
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

/// A cell's density, relative to its largest term, is at most 8. So many of them multiply without overflow.
const FACTORS: usize = 256;

/// The E step, in short loops over the columns: one long loop would wait on each exponential in turn.
#[pulp::with_simd(expect = simd::arch())]
#[inline(always)]
fn expect_with<S: Simd>(_: S, terms: &[Term], tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
    let d = tile.values.len();
    let (largest, rest) = cells.scratch.split_at_mut(d);
    let (densities, shares) = rest.split_at_mut(d);
    let residuals = || tile.values.iter().zip(&cells.fitted).map(|(&y, &x)| y - x);

    let mut total = Lanes::ZERO;
    for ((residual, largest), &w) in residuals().zip(&mut *largest).zip(tile.weights) {
        let mut most = Lanes::splat(f64::MIN);
        for term in terms {
            most = most.max(term.at(residual));
        }
        *largest = most;
        total = total - w * most;
    }
    densities.fill(Lanes::ZERO);
    for (term, shares) in terms.iter().zip(shares.chunks_exact_mut(d)) {
        let outputs = shares.iter_mut().zip(&mut *densities);
        for ((residual, &largest), (share, density)) in residuals().zip(&*largest).zip(outputs) {
            // A share too small to matter is kept out of the slow subnormal range.
            let mut relative = (term.at(residual) - largest).max(Lanes::splat(-200.0));
            for l in 0..LANES {
                relative[l] = simd::exp::<S>(relative[l]);
            }
            *share = relative;
            *density += relative;
        }
    }

    // With weights of 0 and 1, one logarithm serves a whole run of cells.
    let run = if tile.margin.is_unweighted { FACTORS } else { 1 };
    for (densities, weights) in densities.chunks_mut(run).zip(tile.weights.chunks(run)) {
        let mut product = Lanes::splat(1.0);
        for (density, &w) in densities.iter_mut().zip(weights) {
            let old = *density;
            product = product * Lanes::from_fn(|l| if w[l] > 0.0 { old[l] } else { 1.0 });
            *density = Lanes::from_fn(|l| w[l] / old[l]);
        }
        let weight = if run == 1 { weights[0] } else { Lanes::splat(1.0) };
        for l in 0..LANES {
            total[l] -= weight[l] * simd::ln::<S>(product[l]);
        }
    }

    cells.slopes.fill(Lanes::ZERO);
    cells.curvatures.fill(Lanes::ZERO);
    let tallies = cells.tallies.as_chunks_mut::<3>().0;
    for ((&term, shares), tally) in terms.iter().zip(shares.chunks_exact(d)).zip(tallies) {
        let mut sums = [Lanes::ZERO; 3];
        let inputs = residuals().zip(shares.iter().zip(&*densities));
        for ((residual, (&share, &per_share)), (slope, curvature)) in
            inputs.zip(cells.slopes.iter_mut().zip(&mut cells.curvatures))
        {
            let (responsibility, gap) = (share * per_share, residual - term.mean);
            let first = responsibility * gap;
            *slope = *slope - first * term.precision;
            *curvature += responsibility * term.precision;
            sums = [sums[0] + responsibility, sums[1] + first, sums[2] + first * gap];
        }
        *tally = sums;
    }
    total
}
