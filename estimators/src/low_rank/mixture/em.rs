//! The EM algorithm for the mixture estimator, with over-relaxation.
//!
//! The model is Y = 1bᵀ + UVᵀ plus noise from a mixture of Gaussians. U holds the scores, and "the
//! columns" are the loadings V and the intercepts b. Over-relaxation multiplies an M step by a factor
//! above 1.

use super::loss::{MixtureLoss, annealing_schedule, keep_better};
use crate::core::{Error, NoiseMixture, Result, Stop};
use crate::low_rank::dense::{
    Curvature, Factors, PassTotals, Preconditioner, Problem, RowAccuracy, SquaredError,
};
use crate::low_rank::shared::{ColumnParameters, Run, StoppingRule, Termination};
use crate::numerics::lanes::Lanes;

/// Each step that succeeds multiplies the over-relaxation factor by this, up to `MAX_RELAXATION`.
const RELAXATION_GROWTH: f64 = 1.5;
const MAX_RELAXATION: f64 = 100.0;

/// A start takes this many EM steps at each stage of annealing towards a known mixture.
const STEPS_PER_ANNEALING_STAGE: usize = 3;

/// A standard deviation within this fraction of the floor is on it.
const FLOOR_TOLERANCE: f64 = 1e-6;

/// What a start learns besides the columns.
pub(super) struct EmResult {
    pub noise: NoiseMixture,
    scores: Vec<Lanes>,
    /// The objective after each step.
    pub history: Vec<f64>,
}

/// The parameters at one iteration, with the sums of the E step there.
struct Iterate {
    factors: Factors,
    noise: NoiseMixture,
    totals: PassTotals,
}

/// The multiples of their M steps by which the columns and the noise move.
#[derive(Clone, Copy, PartialEq)]
struct Relaxation {
    columns: f64,
    noise: f64,
}

impl Relaxation {
    const PLAIN: Self = Self { columns: 1.0, noise: 1.0 };
    const COLUMNS_ONLY: Self = Self { columns: 1.0, noise: 0.0 };
    const NOISE_ONLY: Self = Self { columns: 0.0, noise: 1.0 };
}

/// The settings of EM, in the solver's units.
#[derive(Clone, Copy)]
pub(super) struct Em<'a> {
    pub problem: Problem<'a>,
    pub stopping: StoppingRule,
    /// The noise, if it is not to be learned.
    pub known: Option<&'a NoiseMixture>,
    /// The number of Gaussians to learn, and whether their means are learned too.
    pub components: usize,
    pub free_means: bool,
    /// The least standard deviation that may be learned.
    pub floor: f64,
    /// Whether a component on the floor makes a run degenerate. It does not where the floor is itself an
    /// estimate of the noise.
    pub floor_is_collapse: bool,
    /// The ridge of the least-squares fit that gives each row its first scores.
    pub least_squares_ridge: f64,
}

impl Em<'_> {
    /// Runs EM from the starting `columns`, with least-squares scores.
    ///
    /// A known mixture is first approached by annealing, through wider versions of it. An unknown one
    /// starts from [`Self::initial_noise`].
    pub fn run(&self, columns: ColumnParameters) -> Result<Run<EmResult>> {
        let problem = &self.problem;
        let mut factors = problem.with_zero_scores(columns);
        let least_squares = Problem { ridge: self.least_squares_ridge, ..*problem };
        let squares =
            least_squares.pass(&SquaredError, &mut factors, RowAccuracy::OneStep, Curvature::None);
        // Gross outliers inflate those residuals, and under noise so wide a ridge would remove every component.
        let cap = if self.least_squares_ridge > 0.0 { 1.0 } else { f64::INFINITY };
        let residual = (squares.objective / problem.tiles.weight).sqrt().min(cap).max(self.floor);
        problem.rebalance(&mut factors)?;
        let Some(known) = self.known else {
            return self.converge(self.e_step(factors, self.initial_noise(residual)), Vec::new());
        };
        // Without annealing, a narrow component would pin each row to whichever cells it happens to start near.
        for noise in annealing_schedule(known, residual) {
            let mut iterate = self.e_step(factors, noise);
            for _ in 0..STEPS_PER_ANNEALING_STAGE {
                iterate = self.step(&iterate, Relaxation::COLUMNS_ONLY)?;
            }
            factors = iterate.factors;
        }
        self.converge(self.e_step(factors, known.clone()), Vec::new())
    }

    /// Returns a mixture of centred Gaussians whose standard deviations run geometrically from half to
    /// twice `residual`, but not below the floor. Each component has half the proportion of the one
    /// before.
    fn initial_noise(&self, residual: f64) -> NoiseMixture {
        let last = self.components - 1;
        NoiseMixture::from_components((0..=last).map(|c| {
            let exponent = if last == 0 { 0.0 } else { 2.0 * c as f64 / last as f64 - 1.0 };
            (0.5_f64.powi(c as i32), 0.0, (residual * exponent.exp2()).max(self.floor))
        }))
    }

    /// Takes one EM step in the scores, and then the E step for the columns and the noise.
    fn e_step(&self, mut factors: Factors, noise: NoiseMixture) -> Iterate {
        let loss = MixtureLoss::new(&noise);
        let totals =
            self.problem.pass(&loss, &mut factors, RowAccuracy::OneStep, Curvature::Conditional);
        Iterate { factors, noise, totals }
    }

    /// Takes the M steps of the columns and of the noise, scaled by `relaxation`, and then the next E step.
    fn step(&self, from: &Iterate, relaxation: Relaxation) -> Result<Iterate> {
        let preconditioner = Preconditioner::new(&self.problem, &from.totals);
        let gradient = preconditioner.gradient(&from.factors.columns, &from.totals);
        let columns =
            preconditioner.take_step(&from.factors.columns, &gradient, -relaxation.columns);
        let mut factors = Factors { columns, scores: from.factors.scores.clone() };
        let mut noise = from.noise.clone();
        if self.known.is_none() && relaxation.noise > 0.0 {
            noise =
                noise.m_step(&from.totals.tallies, self.free_means, self.floor, relaxation.noise);
            if self.problem.intercept {
                let mean = noise.mean();
                noise = noise.shifted_and_scaled(-mean, 1.0);
                factors.columns.intercepts.iter_mut().for_each(|intercept| *intercept += mean);
            }
        }
        if self.problem.ridge > 0.0 {
            self.problem.rebalance(&mut factors)?;
        }
        Ok(self.e_step(factors, noise))
    }

    /// Runs over-relaxed EM from `current`, and extends the `history` of objectives. The run is marked
    /// degenerate if `floor_is_collapse` is set and a learned standard deviation ends on the floor.
    ///
    /// Only steps that lower the objective are kept. It has converged when a plain EM step changes the
    /// objective by at most the tolerance per unit weight, or when neither that step nor either M step
    /// alone lowers it by more.
    fn converge(&self, mut current: Iterate, mut history: Vec<f64>) -> Result<Run<EmResult>> {
        let StoppingRule { tolerance, max_iterations } = self.stopping;
        let initial_objective = current.totals.objective;
        if !initial_objective.is_finite() {
            return Err(Error::numerical(
                "the likelihood overflowed; check that the noise is specified on the scale \
                    of the data",
            ));
        }
        let mut factor = 1.0;
        let mut change = f64::INFINITY;
        let mut has_converged = false;
        while history.len() < max_iterations && !has_converged {
            self.problem.context.checkpoint(history.len(), max_iterations)?;
            // Either M step alone is sure not to raise the objective, and the two together almost never do.
            let over_relaxed = Relaxation { columns: factor, noise: factor };
            let attempts =
                [over_relaxed, Relaxation::PLAIN, Relaxation::COLUMNS_ONLY, Relaxation::NOISE_ONLY];
            let attempts =
                if over_relaxed == Relaxation::PLAIN { &attempts[1..] } else { &attempts[..] };
            has_converged = true;
            for &relaxation in attempts {
                let next = self.step(&current, relaxation)?;
                change =
                    (current.totals.objective - next.totals.objective) / self.problem.tiles.weight;
                if change > 0.0 {
                    current = next;
                }
                if change > tolerance {
                    factor = (RELAXATION_GROWTH * relaxation.columns).clamp(1.0, MAX_RELAXATION);
                    has_converged = false;
                    break;
                } else if relaxation == Relaxation::PLAIN && change >= -tolerance {
                    break;
                }
            }
            history.push(current.totals.objective);
        }

        let Iterate { factors: Factors { columns, scores }, noise, totals } = current;
        let termination = Termination {
            objective: totals.objective,
            stop: if has_converged { Stop::Converged } else { Stop::IterationLimit },
            iterations: history.len(),
            change,
            decrease: initial_objective - totals.objective,
        };
        let is_on_floor = |&deviation: &f64| deviation <= self.floor * (1.0 + FLOOR_TOLERANCE);
        let is_degenerate = self.floor_is_collapse
            && self.known.is_none()
            && noise.deviations().iter().any(is_on_floor);
        Ok(Run { columns, termination, is_degenerate, extra: EmResult { noise, scores, history } })
    }

    /// Moves the rows that EM left in poor local minima to the scores that a fresh search finds, and resumes EM.
    ///
    /// It does nothing unless `best` converged with iterations to spare, and the rows have so few cells
    /// for each score that they may have several minima.
    pub fn escape_row_minima(&self, best: &mut Run<EmResult>) -> Result<()> {
        if best.termination.stop != Stop::Converged
            || best.termination.iterations >= self.stopping.max_iterations
        {
            return Ok(());
        }
        let problem = &self.problem;
        let noise = best.extra.noise.clone();
        let loss = MixtureLoss::for_scoring(&noise, problem.tiles.columns, problem.rank);
        if !loss.has_local_minima() {
            return Ok(());
        }
        let fresh = problem.score(&loss, &best.columns);
        let scores = std::mem::take(&mut best.extra.scores);
        let mut factors = Factors { columns: best.columns.clone(), scores };
        let objectives = problem.row_objectives(&loss, &factors);
        let tiles = factors.scores.chunks_mut(problem.rank).zip(fresh.scores.chunks(problem.rank));
        for (tile, (scores, fresh_scores)) in tiles.enumerate() {
            keep_better(scores, objectives[tile], fresh_scores, fresh.objectives[tile]);
        }
        let history = std::mem::take(&mut best.extra.history);
        *best = self.converge(self.e_step(factors, noise), history)?;
        Ok(())
    }
}
