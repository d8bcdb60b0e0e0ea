//! The adaptive fit's starts, and the alternation between score functions and unmixing that follows
//! each.

use faer::Mat;

use super::likelihood::Likelihood;
use super::score::ScoreFunction;
use super::{cumulants, pair_rotations};
use crate::core::{Context, Report, Result, Stop};
use crate::ica::contrast::{Negentropy, Nonlinearity};
use crate::ica::diagnostics::{are_clearly_non_gaussian, gaussian_group, unseparated_pairs};
use crate::ica::fixed_point;
use crate::ica::separation::Separation;
use crate::ica::subsample::Subsample;
use crate::ica::unmixing::{IcaAlgorithm, StoppingRule, random_rotation, worst_match_cosine};
use crate::ica::whitening::Whitened;
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, Minimum, minimise};
use crate::numerics::multistart::{Multistart, Selection, SelectionRule};

/// The default tolerance. The score functions are themselves estimates, so more digits would mean nothing.
const TOLERANCE: f64 = 1e-11;

/// The most starts under `starts=auto`, and the most where the rows times k² exceed [`LARGE_PROBLEM`].
const MAX_STARTS: usize = 12;
const MAX_STARTS_IF_LARGE: usize = 5;
const LARGE_PROBLEM: usize = 10_000_000;

/// A logcosh start only has to reach the likelihood's basin.
const LOGCOSH_START: StoppingRule = StoppingRule { tolerance: 1e-4, max_iterations: 40 };

/// The most times that one start may rotate pairs of its sources and iterate again.
const MAX_ESCAPES: usize = 3;

/// The most times that the score functions are estimated, and the most iterations after each time.
const MAX_ROUNDS: usize = 25;
const ROUND_ITERATIONS: usize = 12;

/// The score functions are final once a round moves the unmixing by less than this many standard
/// errors in mean square, and by less than [`FINAL_STEP_MAX`] in any one entry. Any pilot that is so
/// close gives the same efficiency.
const FINAL_STEP_MEAN_SQUARE: f64 = 0.5;
const FINAL_STEP_MAX: f64 = 4.0;

/// They are also final once no entry moves by this many times 1/√n. The standard errors of a discrete
/// source shrink without end, and it would never meet the rule above.
const NEGLIGIBLE_STEP: f64 = 0.02;

/// A round is undone if it raises the mutual information by more than this, beyond the noise in its
/// estimate. The score function of a discrete source says nothing of the gaps between its values, so
/// the likelihood that it defines can have a false maximum far away.
const MAX_SETBACK: f64 = 0.25;

/// Directions with this cosine, about 2.5°, are the same source.
const SAME_SOURCE_COSINE: f64 = 0.999;

/// A start whose directions have this cosine, about 11°, with those of a solution would end there.
const SAME_BASIN_COSINE: f64 = 0.98;

/// Estimates of one solution differ in log-likelihood by about this much for each source, and by one
/// more for each free parameter, since each has its own score functions.
const LIKELIHOOD_NOISE: f64 = 5.0;

/// The estimator's settings that the search follows. `None` stands for `auto`.
pub(crate) struct SearchSettings {
    pub algorithm: IcaAlgorithm,
    pub starts: Option<usize>,
    pub tolerance: Option<f64>,
    pub max_iterations: usize,
}

/// The sources at which one start ended.
#[derive(Clone)]
struct Solution {
    /// A k × k matrix with a direction of unit length in each column.
    directions: Mat<f64>,
    negentropies: Vec<f64>,
    /// The root of each source's likelihood-ratio statistic against a Gaussian.
    z_scores: Vec<f64>,
    unseparated_pairs: Vec<(usize, usize)>,
    /// The sources' mutual information, less a constant: −Σₐ negentropy − log |det W|.
    objective: f64,
    iterations: usize,
    change: f64,
    stop: Stop,
}

impl Solution {
    /// The solution at `directions`, whose sources have these `scores`, after a search that ended
    /// with this `change` and `stop`.
    fn new(
        whitened: &Whitened,
        directions: Mat<f64>,
        scores: &[ScoreFunction],
        iterations: usize,
        change: f64,
        stop: Stop,
    ) -> Self {
        let n = whitened.rows().ncols() as f64;
        let negentropies: Vec<f64> = scores.iter().map(|score| score.negentropy).collect();
        let z_scores: Vec<f64> =
            negentropies.iter().map(|negentropy| (2.0 * n * negentropy).sqrt()).collect();
        Self {
            objective: objective(&directions, scores),
            unseparated_pairs: unseparated_pairs(whitened, directions.as_ref(), &z_scores),
            directions,
            negentropies,
            z_scores,
            iterations,
            change,
            stop,
        }
    }

    /// Whether the sources are independent and far from Gaussian, so that no other start can do
    /// better.
    fn is_clearly_separated(&self) -> bool {
        self.unseparated_pairs.is_empty() && are_clearly_non_gaussian(&self.z_scores)
    }

    /// Compares two solutions for a table of this many `rows`. Of two different solutions, a
    /// clearly separated one wins whatever its objective, since the entropy of a discrete source
    /// depends on its bins. Of two estimates of the same solution, a converged one wins. Otherwise
    /// the lower objective does.
    fn is_better_than(&self, other: &Self, rows: usize) -> bool {
        if self.is_clearly_separated() != other.is_clearly_separated()
            && !self.agrees_with(other, rows)
        {
            self.is_clearly_separated()
        } else if self.stop.is_ok() != other.stop.is_ok() && self.agrees_with(other, rows) {
            self.stop.is_ok()
        } else {
            self.objective < other.objective
        }
    }

    /// Whether the two are estimates of the same solution, by their log-likelihoods or by their
    /// directions.
    fn agrees_with(&self, other: &Self, rows: usize) -> bool {
        let difference = (self.objective - other.objective).abs();
        difference <= objective_noise(self.z_scores.len(), rows)
            || worst_match_cosine(self.directions.as_ref(), other.directions.as_ref())
                > SAME_SOURCE_COSINE
    }
}

/// How much the objectives of two estimates of one solution differ, for `k` sources and `n` rows.
fn objective_noise(k: usize, n: usize) -> f64 {
    k as f64 * (LIKELIHOOD_NOISE + k as f64) / n as f64
}

/// The mutual information, less a constant, of the sources in `directions`, which have these `scores`.
fn objective(directions: &Mat<f64>, scores: &[ScoreFunction]) -> f64 {
    let negentropy: f64 = scores.iter().map(|score| score.negentropy).sum();
    -negentropy - linalg::log_absolute_determinant(directions.clone())
}

/// Compares the solutions for a table of this many `rows` by [`Solution::is_better_than`].
struct PreferSeparated {
    rows: usize,
}

impl SelectionRule<Solution> for PreferSeparated {
    fn select(&self, runs: &[Solution]) -> Selection {
        let mut best = 0;
        for (index, run) in runs.iter().enumerate() {
            if run.is_better_than(&runs[best], self.rows) {
                best = index;
            }
        }
        let agrees =
            |&index: &usize| index == best || runs[index].agrees_with(&runs[best], self.rows);
        Selection { best, agreeing: (0..runs.len()).filter(agrees).collect() }
    }
}

/// Finds the best separation of the `whitened` rows from several starts.
///
/// Under `starts=auto` the search ends as soon as the sources are clearly separated, or two starts
/// agree on the best.
pub(crate) fn search(
    settings: &SearchSettings,
    whitened: &Whitened,
    context: &Context,
) -> Result<Separation> {
    let (k, n) = whitened.rows().shape();
    let tolerance = settings.tolerance.unwrap_or(TOLERANCE);
    let limits = StoppingRule { tolerance, max_iterations: settings.max_iterations };
    let max_starts = if n * k * k > LARGE_PROBLEM { MAX_STARTS_IF_LARGE } else { MAX_STARTS };
    let is_automatic = settings.starts.is_none();
    let solve = |start: usize, best: Option<&Solution>| {
        let directions = starting_directions(settings.algorithm, whitened, start, context)?;
        if let Some(best) = best
            && is_automatic
            && best.stop.is_ok()
            && worst_match_cosine(best.directions.as_ref(), directions.as_ref()) > SAME_BASIN_COSINE
        {
            return Ok(best.clone());
        }
        solve_from(whitened, directions, limits, context)
    };
    let mut search = Multistart::new(PreferSeparated { rows: n });
    search.run_until(0..settings.starts.unwrap_or(max_starts), solve, |search| {
        let is_confirmed =
            |best: &Solution| search.starts_agreeing() > 1 || best.is_clearly_separated();
        is_automatic && search.best().is_some_and(|best| best.stop.is_ok() && is_confirmed(best))
    })?;

    let best = search.finish()?;
    let mut report = Report::new(best.run.objective, best.run.stop, best.run.iterations)
        .with_last_change(best.run.change, tolerance);
    best.record_starts(&mut report);
    let Solution { directions, negentropies, z_scores, .. } = best.run;
    Ok(Separation {
        report,
        patterns: linalg::inverse(directions.transpose())?,
        directions,
        excess: negentropies,
        looks_gaussian: gaussian_group(&z_scores),
        z_scores,
    })
}

/// The directions from which start number `start` begins. The starts alternate between cumulants,
/// which detect skewness, and logcosh, which is more robust to outliers.
///
/// The first symmetric start is from the principal components, and so does not depend on the seed.
fn starting_directions(
    algorithm: IcaAlgorithm,
    whitened: &Whitened,
    start: usize,
    context: &Context,
) -> Result<Mat<f64>> {
    let k = whitened.rows().nrows();
    let subsample = Subsample::new(whitened, start, context);
    let rows = subsample.as_ref().map_or(whitened, Subsample::whitened);
    let random = || random_rotation(k, start, context);
    let logcosh = || Negentropy::new(rows, Nonlinearity::Logcosh, context);
    let directions = match (algorithm, start) {
        (IcaAlgorithm::Symmetric, 0) => {
            cumulants::jacobi_sweeps(rows, Mat::identity(k, k), context)?
        }
        (IcaAlgorithm::Symmetric, _) if start % 2 == 1 => {
            fixed_point::symmetric_single_precision(&logcosh(), random(), LOGCOSH_START)?.directions
        }
        (IcaAlgorithm::Deflation, _) if start.is_multiple_of(2) => {
            fixed_point::deflation(&logcosh(), random(), LOGCOSH_START)?.directions
        }
        _ => cumulants::jacobi_sweeps(rows, random(), context)?,
    };
    Ok(match &subsample {
        Some(subsample) => subsample.to_full_data(&directions),
        None => directions,
    })
}

/// Fits from `directions`, and again for as long as rotating unseparated pairs leads to a better
/// solution.
fn solve_from(
    whitened: &Whitened,
    directions: Mat<f64>,
    limits: StoppingRule,
    context: &Context,
) -> Result<Solution> {
    let mut solution = alternate(whitened, directions, limits, context)?;
    for _ in 0..MAX_ESCAPES {
        if solution.unseparated_pairs.is_empty() || solution.iterations >= limits.max_iterations {
            break;
        }
        let directions = solution.directions.as_ref();
        let Some(rotated) = pair_rotations::maximise_negentropy(
            whitened,
            directions,
            &solution.unseparated_pairs,
            context,
        )?
        else {
            break;
        };
        let remaining =
            StoppingRule { max_iterations: limits.max_iterations - solution.iterations, ..limits };
        let next = alternate(whitened, rotated, remaining, context)?;
        if !next.is_better_than(&solution, whitened.rows().ncols()) {
            break;
        }
        solution = Solution { iterations: solution.iterations + next.iterations, ..next };
    }
    Ok(solution)
}

/// Alternates between estimating the score functions and maximising their likelihood, until a round
/// moves the unmixing by less than its sampling error. The last functions are then held while the
/// likelihood is maximised to the tolerance. A round that loses more than [`MAX_SETBACK`] is undone,
/// and ends the search.
fn alternate(
    whitened: &Whitened,
    mut directions: Mat<f64>,
    limits: StoppingRule,
    context: &Context,
) -> Result<Solution> {
    let (k, n) = whitened.rows().shape();
    let standard_error = 1.0 / (n as f64).sqrt();
    let mut sources = whitened.sources(directions.as_ref());
    let mut scores = estimate_scores(&sources, context);
    let mut iterations = 0;
    let mut round = 0;
    loop {
        round += 1;
        let likelihood = Likelihood::new(sources.as_ref(), &scores, context);
        let mut descend =
            |from: Vec<f64>, gradient: f64, max_iterations: usize| -> Result<Minimum> {
                let limits = Limits {
                    gradient,
                    iterations: max_iterations.min(limits.max_iterations - iterations),
                };
                let loss =
                    &mut |point: &[f64], gradient: &mut [f64]| likelihood.loss(point, gradient);
                let minimum = minimise(from, limits, context, loss)?;
                iterations += minimum.iterations;
                Ok(minimum)
            };
        let mut minimum = descend(likelihood.origin(), standard_error, ROUND_ITERATIONS)?;
        let step = likelihood.transformation(&minimum.point) - Mat::<f64>::identity(k, k);
        let is_last = round == MAX_ROUNDS
            || is_within_sampling_error(&minimum.point, standard_error)
            || step.norm_max() <= NEGLIGIBLE_STEP * standard_error;
        if is_last {
            minimum = descend(minimum.point, (2.0 * limits.tolerance).sqrt(), usize::MAX)?;
        }

        let transformation = likelihood.transformation(&minimum.point);
        let mut moved = linalg::product(directions.as_ref(), transformation.as_ref());
        for mut direction in moved.col_iter_mut() {
            let length = direction.norm_l2();
            direction /= length;
        }
        linalg::multiply(sources.as_mut(), whitened.rows().transpose(), moved.as_ref());
        let new_scores = estimate_scores(&sources, context);
        let setback = objective(&moved, &new_scores) - objective(&directions, &scores);
        if setback > MAX_SETBACK + objective_noise(k, n) {
            return Ok(Solution::new(
                whitened,
                directions,
                &scores,
                iterations,
                0.0,
                Stop::Converged,
            ));
        }
        directions = moved;
        scores = new_scores;
        if is_last {
            let change = 0.5 * minimum.gradient.powi(2);
            return Ok(Solution::new(
                whitened,
                directions,
                &scores,
                iterations,
                change,
                minimum.stop,
            ));
        }
    }
}

/// Estimates the score function of each column of `sources`.
fn estimate_scores(sources: &Mat<f64>, context: &Context) -> Vec<ScoreFunction> {
    let (n, k) = sources.shape();
    let is_large = n * k * k > LARGE_PROBLEM;
    context.map_if(is_large, 0..k, |a| ScoreFunction::estimate(sources.col_as_slice(a), k))
}

/// Whether a round's `step`, whose entries each have this `standard_error`, is small enough to be
/// the last.
fn is_within_sampling_error(step: &[f64], standard_error: f64) -> bool {
    let squares: f64 = step.iter().map(|x| (x / standard_error).powi(2)).sum();
    squares <= FINAL_STEP_MEAN_SQUARE * step.len() as f64
        && step.iter().all(|x| x.abs() <= FINAL_STEP_MAX * standard_error)
}
