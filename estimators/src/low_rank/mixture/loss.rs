//! Mixture noise as the solver's loss, and the search for a new row's scores under it.

use rand::seq::SliceRandom;

use super::e_step::{Component, components, e_step};
use crate::core::{Context, NoiseMixture, Work};
use crate::low_rank::dense::{
    CellBuffers, Loss, RowAccuracy, RowSolver, SquaredError, Tile, TileLoss,
};
use crate::numerics::lanes::Lanes;

/// The negative log density as a loss. Its curvature is EM's weight Σ r_c/σ_c², which bounds the true one.
///
/// Its tallies are, for each component, the responsibilities' sum and two moments about its mean.
pub(crate) struct MixtureLoss {
    components: Vec<Component>,
    /// The losses of ever narrower noise, which anneal a new row into a good minimum.
    annealed: Vec<MixtureLoss>,
    /// Sets of columns whose least-squares scores are further starts for a new row.
    subsets: Vec<Vec<bool>>,
}

/// This many EM steps suffice to compare the starts of a row.
const TRIAL_EM_STEPS: usize = 4;

/// With this many cells for each score, a row's loss has one clear minimum.
const CELLS_PER_SCORE_FOR_UNIQUE_MINIMUM: usize = 10;

/// A row with fewer cells is also started from this many subsets of its cells.
const MAX_SUBSETS: usize = 12;

/// The cells outside a subset keep this fraction of their weight, for rows that miss part of the subset.
const OUTSIDE_WEIGHT: f64 = 1e-6;

/// Annealing has at most this many stages.
const MAX_ANNEALING_STAGES: usize = 40;

/// The relative tolerance to which a new row is solved.
const SCORING_TOLERANCE: f64 = 1e-10;

/// Yields the stages of annealing: `noise` convolved with a Gaussian whose standard deviation starts at
/// `initial` and halves, for as long as it exceeds half that of the narrowest component.
pub(super) fn annealing_schedule(
    noise: &NoiseMixture,
    initial: f64,
) -> impl Iterator<Item = NoiseMixture> {
    let negligible = 0.5 * noise.min_deviation();
    std::iter::successors(Some(initial), |deviation| Some(0.5 * deviation))
        .take_while(move |&deviation| deviation > negligible)
        .take(MAX_ANNEALING_STAGES)
        .map(|deviation| noise.convolved(deviation))
}

impl MixtureLoss {
    /// Creates the loss for fitting, where the rows start from their last scores.
    pub(crate) fn new(noise: &NoiseMixture) -> Self {
        Self { components: components(noise), annealed: Vec::new(), subsets: Vec::new() }
    }

    /// Creates the loss for scoring new rows of d cells and k scores, where it may have several minima.
    /// It holds the stages of annealing and, if d < [`CELLS_PER_SCORE_FOR_UNIQUE_MINIMUM`] × k, subsets
    /// of k + (d − k)/4 columns for further starts.
    pub(crate) fn for_scoring(noise: &NoiseMixture, d: usize, k: usize) -> Self {
        let annealed = annealing_schedule(noise, 0.5 * noise.max_root_mean_square())
            .map(|stage| Self::new(&stage))
            .collect();
        let has_few_cells = d < CELLS_PER_SCORE_FOR_UNIQUE_MINIMUM * k;
        let subsets = if has_few_cells { column_subsets(d, k + (d - k) / 4) } else { Vec::new() };
        Self { components: components(noise), annealed, subsets }
    }

    /// Whether rows have so few cells that they are searched from several starts.
    pub(super) fn has_local_minima(&self) -> bool {
        !self.subsets.is_empty()
    }

    /// Restarts each row from the least-squares fit to each subset of its cells, and keeps in `scores`
    /// the start with the lowest objective. Every start, the given `scores` included, first takes
    /// [`TRIAL_EM_STEPS`] EM steps.
    fn try_subsets(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) {
        solver.take_full_steps(self, tile, scores, TRIAL_EM_STEPS);
        let mut best = solver.objective(self, tile, scores);
        let mut trial = scores.to_vec();
        let mut weights = Vec::new();
        for subset in &self.subsets {
            let factor = |is_inside: bool| if is_inside { 1.0 } else { OUTSIDE_WEIGHT };
            weights.clear();
            weights.extend(
                tile.weights.iter().zip(subset).map(|(&w, &is_inside)| w * factor(is_inside)),
            );
            solver.take_full_steps(
                &SquaredError,
                &Tile { weights: &weights, ..*tile },
                &mut trial,
                1,
            );
            solver.take_full_steps(self, tile, &mut trial, TRIAL_EM_STEPS);
            best = keep_better(scores, best, &trial, solver.objective(self, tile, &trial));
        }
    }
}

/// Draws distinct sets of `size` of the d columns. They are always the same, so that scores need no seed.
fn column_subsets(d: usize, size: usize) -> Vec<Vec<bool>> {
    let mut rng = Context::default().rng(0);
    let mut subset: Vec<bool> = (0..d).map(|j| j < size).collect();
    let mut subsets = Vec::new();
    // Few columns have few distinct subsets, so the draws are limited.
    for _ in 0..8 * MAX_SUBSETS {
        subset.shuffle(&mut rng);
        if subsets.len() < MAX_SUBSETS && !subsets.contains(&subset) {
            subsets.push(subset.clone());
        }
    }
    subsets
}

impl TileLoss for MixtureLoss {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut CellBuffers) -> Lanes {
        e_step(&self.components, tile, cells)
    }

    fn work(&self, tile: &Tile<'_>) -> Work {
        let count = self.components.len();
        Work {
            flops: 16 * count + 5,
            exponentials: if count == 2 { 1 } else { count },
            logarithms: usize::from(!tile.rows.is_unweighted),
            divisions: 1,
            roots: 0,
        }
    }

    /// A log-likelihood has no natural zero, so changes are measured against one unit a row.
    fn loss_floor(&self) -> f64 {
        1.0
    }
}

impl Loss for MixtureLoss {
    /// Writes to `scores` the best fit that `solver` finds for each row. It starts from least
    /// squares, anneals, restarts from any subsets of cells, and converges from the best start.
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.take_full_steps(&SquaredError, tile, scores, 1);
        for loss in &self.annealed {
            solver.take_full_steps(loss, tile, scores, 1);
        }
        if self.has_local_minima() {
            self.try_subsets(solver, tile, scores);
        }
        solver.solve(self, tile, scores, RowAccuracy::Tolerance(SCORING_TOLERANCE))
    }
}

/// Replaces the `scores` of each row whose `rival_objective` is lower by its `rival_scores`. Returns the
/// lower objectives.
pub(super) fn keep_better(
    scores: &mut [Lanes],
    objective: Lanes,
    rival_scores: &[Lanes],
    rival_objective: Lanes,
) -> Lanes {
    let choose = |current: Lanes, rival: Lanes| {
        Lanes::from_fn(|l| if rival_objective[l] < objective[l] { rival[l] } else { current[l] })
    };
    for (score, &rival) in scores.iter_mut().zip(rival_scores) {
        *score = choose(*score, rival);
    }
    choose(objective, rival_objective)
}
