//! Starting points, and the choice among their results.

use faer::Mat;

use super::columns::Columns;
use super::descent::Ending;
use super::problem::Problem;
use super::tiles::Tile;
use crate::compare::subspace_error;
use crate::interface::{ErrorKind, Place, Report, Result, WarningKind};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

/// The first start comes from a singular value decomposition, and the rest are random.
///
/// Only the columns are ever drawn, so the order of the rows cannot matter.
pub(crate) struct Starts {
    pub spectral: Columns,
    /// The lengths that balance the loadings against the scores, under a ridge.
    lengths: Vec<f64>,
}

/// With weights, a symmetric table can put the decomposition exactly on a saddle. This much noise moves it off.
const NUDGE: f64 = 1e-3;

impl Starts {
    /// `working(tile, j)` is a rough guess at column j of X, to be `centred` if it is not already.
    ///
    /// If the loss is the squared error and each weight is a row's times a column's, this is all but the optimum.
    pub(crate) fn new(
        problem: &Problem<'_>,
        centred: bool,
        working: impl Fn(&Tile<'_>, usize) -> Lanes + Sync,
    ) -> Result<Self> {
        let (tiles, context, k) = (problem.tiles, problem.context, problem.rank);
        let d = tiles.columns;
        let weights = &tiles.column_weights;
        let mut intercepts = vec![0.0; d];
        if centred {
            intercepts = tiles.column_sums(context, |tile, j| tile.weights[j] * working(tile, j));
            intercepts.iter_mut().zip(weights).for_each(|(sum, weight)| *sum /= weight);
        }

        let rows = (tiles.len() * LANES).max(k);
        let mut weighted = vec![0.0; rows * d];
        let parts = weighted.chunks_mut(tiles.part_length() * LANES * d);
        context.map(tiles.parts.iter().zip(parts), |(part, into)| {
            for (tile, into) in part.tiles().zip(into.chunks_mut(LANES * d)) {
                for (j, &intercept) in intercepts.iter().enumerate() {
                    let (w, y) = (tile.weights[j] * tile.margin.counts, working(&tile, j));
                    let cells = Lanes::from_fn(|l| w[l].sqrt() * (y[l] - intercept));
                    into[j..].iter_mut().step_by(d).zip(cells.0).for_each(|(x, cell)| *x = cell);
                }
            }
        });
        let weighted = faer::MatRef::from_row_major_slice(&weighted, rows, d);
        let Spectrum { squares, vectors, .. } = Spectrum::of(weighted, &vec![0.0; d], k, context)?;

        let unweighted = Mat::from_fn(d, k, |j, a| vectors[(j, a)] / weights[j].sqrt());
        let mean_weight = tiles.weight / (tiles.rows * d as f64);
        let length = |square: f64| match problem.ridge > 0.0 {
            true => (square / mean_weight).max(1.0).powf(0.25),
            false => 1.0,
        };
        let lengths: Vec<f64> = squares[..k].iter().map(|&square| length(square)).collect();
        let mut directions = linalg::orthonormalise(unweighted.as_ref());
        if !tiles.is_uniform {
            let nudge = linalg::random_normal(d, k, &mut context.rng(0));
            directions +=
                linalg::scale_columns(nudge.as_ref(), &vec![NUDGE / (d as f64).sqrt(); k]);
        }
        let loadings = on_axes(&directions, &lengths);
        Ok(Self { spectral: Columns { loadings, intercepts }, lengths })
    }

    /// Start number `index`.
    pub(crate) fn get(&self, problem: &Problem<'_>, index: usize) -> Columns {
        if index == 0 {
            return self.spectral.clone();
        }
        let mut rng = problem.context.rng(index as u64);
        let draws = linalg::random_normal(problem.tiles.columns, problem.rank, &mut rng);
        Columns { loadings: on_axes(&draws, &self.lengths), ..self.spectral.clone() }
    }
}

fn on_axes(directions: &Mat<f64>, lengths: &[f64]) -> Mat<f64> {
    linalg::scale_columns(linalg::orthonormalise(directions.as_ref()).as_ref(), lengths)
}

/// The result of one start, with whatever else the method learned.
pub(crate) struct Run<T = ()> {
    pub columns: Columns,
    pub ending: Ending,
    /// Chosen only if every start is.
    pub is_degenerate: bool,
    pub extra: T,
}

impl Run {
    pub(crate) fn new(columns: Columns, ending: Ending) -> Self {
        Self { columns, ending, is_degenerate: false, extra: () }
    }
}

/// The best of several starts.
pub(crate) struct BestStart<T = ()> {
    pub candidate: Run<T>,
    starts: usize,
    agreeing: usize,
    /// Whether another start converged to the same objective at another subspace.
    is_tied: bool,
}

/// Starts whose objectives differ by less than this share have found the same minimum.
pub(crate) const SAME_MINIMUM: f64 = 1e-6;

/// With fewer cells than this in all starts together, threads cost more than they save.
const LEAST_CELLS: usize = 1 << 15;

/// Converged objectives that agree to this share of the margin of agreement are equal.
const TIE: f64 = 1e-3;

/// Subspaces further apart than this are different answers.
const APART: f64 = 0.05;

impl<T: Send> BestStart<T> {
    /// Runs `count` starts. Those within `margin(objective)` of the best objective agree with it.
    pub(crate) fn of(
        problem: &Problem<'_>,
        count: usize,
        margin: impl Fn(f64) -> f64,
        run: impl Fn(usize) -> Result<Run<T>> + Sync,
    ) -> Result<Self> {
        // Large data is shared out by rows instead, which keeps one start in memory at a time.
        let tiles = problem.tiles;
        let cells = count * tiles.len() * LANES * tiles.columns;
        let side_by_side = cells >= LEAST_CELLS && tiles.parts.len() < 8;
        Self::among(problem.context.map_if(side_by_side, 0..count, run), margin)
    }

    /// The same, of starts that have been run.
    pub(crate) fn among(results: Vec<Result<Run<T>>>, margin: impl Fn(f64) -> f64) -> Result<Self> {
        let (count, mut candidates, mut failure) = (results.len(), Vec::new(), None);
        for result in results {
            match result {
                Ok(candidate) => candidates.push(candidate),
                Err(error) if error.kind() == ErrorKind::Numerical => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        if let (true, Some(error)) = (candidates.is_empty(), failure) {
            return Err(error);
        }
        if !candidates.iter().all(|candidate| candidate.is_degenerate) {
            candidates.retain(|candidate| !candidate.is_degenerate);
        }
        let least = candidates.iter().map(|c| c.ending.objective).fold(f64::INFINITY, f64::min);
        candidates.retain(|candidate| candidate.ending.objective <= least + margin(least));
        let agreeing = candidates.len();

        // Of equals the earliest that converged is kept, so that rounding does not choose.
        candidates.retain(|candidate| candidate.ending.objective <= least + TIE * margin(least));
        let candidate =
            candidates.remove(candidates.iter().position(|c| c.ending.stop.is_ok()).unwrap_or(0));
        let is_tied = candidates.iter().filter(|other| other.ending.stop.is_ok()).any(|other| {
            subspace_error(other.columns.loadings.as_ref(), candidate.columns.loadings.as_ref())
                .is_ok_and(|error| error > APART)
        });
        Ok(Self { candidate, starts: count, agreeing, is_tied })
    }

    /// The report of the best start, at `objective` in the data's units.
    pub(crate) fn report(&self, objective: f64, tolerance: f64) -> Report {
        let Ending { stop, iterations, change, .. } = self.candidate.ending;
        let mut report =
            Report::new(objective, stop, iterations).with_last_change(change, tolerance);
        (report.starts, report.starts_agreeing) = (self.starts, self.agreeing);
        if stop.is_ok() && self.starts > 2 && self.agreeing == 1 {
            let detail = format!(
                "only 1 of {} starts reached the best objective, so a better fit may exist; raise `starts`",
                self.starts
            );
            report.warn(WarningKind::LocalMinima, Place::Whole, detail);
        }
        if stop.is_ok() && self.is_tied {
            let detail =
                "two starts fit equally well with different subspaces, so the answer is not unique";
            report.warn(WarningKind::NotIdentified, Place::Whole, detail);
        }
        report
    }
}
