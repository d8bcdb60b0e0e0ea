//! Mixture noise as the solver's loss, and the search for a new row's scores under it.

use super::dense::{Cells, Effort, Loss, RowSolver, SquaredError, Tile, TileLoss};
use super::e_step::{Term, expect, terms};
use crate::core::{Context, NoiseMixture, Work};
use crate::numerics::lanes::Lanes;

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
            solver.advance(&SquaredError, &Tile { weights: &weights, ..*tile }, &mut trial, 1);
            solver.advance(self, tile, &mut trial, TRIAL_STEPS);
            best = keep_better((best, scores), (solver.objective(self, tile, &trial), &trial));
        }
    }
}

/// Some different sets of `size` of the d columns: always the same ones, so that scores need no seed.
fn column_subsets(d: usize, size: usize) -> Vec<Vec<bool>> {
    use rand::seq::SliceRandom;
    let mut rng = Context::default().rng(0);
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

impl TileLoss for MixtureLoss {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        expect(&self.terms, tile, cells)
    }

    fn work(&self, tile: &Tile<'_>) -> Work {
        let count = self.terms.len();
        Work {
            flops: 16 * count + 5,
            exponentials: if count == 2 { 1 } else { count },
            logarithms: usize::from(!tile.margin.is_unweighted),
            divisions: 1,
            roots: 0,
        }
    }

    /// A log-likelihood has no natural zero, so changes are measured against one unit a row.
    fn grain(&self) -> f64 {
        1.0
    }
}

impl Loss for MixtureLoss {
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.advance(&SquaredError, tile, scores, 1);
        for loss in &self.blurred {
            solver.advance(loss, tile, scores, 1);
        }
        if self.has_rival_minima() {
            self.try_subsets(solver, tile, scores);
        }
        solver.solve(self, tile, scores, Effort::Within(1e-10))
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
