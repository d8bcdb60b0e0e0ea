//! A low-rank problem, and the passes over its data.

use faer::Mat;
use pulp::Simd;

use super::factors::{KnownMinimum, State};
use super::rows::{Effort, Loss, PackedColumns, RowSolver};
use super::tiles::{Part, Tile, Tiles};
use crate::core::{Context, Result, Size, Work};
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lane_products::ColumnSums;
use crate::numerics::lanes::{LANES, Lanes, lane_dot, packed_index};
use crate::numerics::linalg;
use crate::simd;

/// The data and the form of the fit, all in the tiles' units.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub tiles: &'a Tiles,
    pub rank: usize,
    pub intercept: bool,
    pub ridge: f64,
    pub context: &'a Context,
    /// A descent that is heading there goes no further.
    pub known: Option<KnownMinimum<'a>>,
}

/// Which curvature of each column's parameters a pass adds up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Curvature {
    None,
    /// With the scores held fixed: the columns' normal equations.
    Conditional,
    /// With the scores following.
    Profiled,
}

/// What a pass adds up. A column's parameters are its k loadings, then its intercept if it has one.
pub(crate) struct Totals {
    /// With the whole ridge term.
    pub objective: f64,
    /// Of the loss alone.
    pub gradient: ColumnSums,
    /// Of the loss alone, as packed triangles.
    pub curvature: ColumnSums,
    pub tallies: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowStatus {
    Scored,
    /// Its cells do not determine its scores.
    Undetermined,
    /// Its best scores are infinite. Those given are far enough out to reach the supremum.
    Runaway,
}

/// The tiled rows, each solved from scratch.
pub(crate) struct Scored {
    pub scores: Vec<Lanes>,
    pub objectives: Vec<Lanes>,
    pub statuses: Vec<RowStatus>,
}

impl Scored {
    /// The scores of the tiled rows at `positions`.
    pub(crate) fn gather(&self, positions: &[usize]) -> Mat<f64> {
        let k = self.scores.len() / self.objectives.len();
        Mat::from_fn(positions.len(), k, |i, a| {
            self.scores[positions[i] / LANES * k + a][positions[i] % LANES]
        })
    }
}

/// A row whose observed cells hold less than this of some direction cannot be scored.
const LEAST_SHARE: f64 = 1e-12;

/// A natural parameter whose exponential is near the end of an f64's range.
const ABSURD: f64 = 700.0;

impl Problem<'_> {
    /// The number of parameters of a column.
    pub(crate) fn width(&self) -> usize {
        self.rank + usize::from(self.intercept)
    }

    /// `columns`, with all scores at zero.
    pub(crate) fn state(&self, columns: ColumnParameters) -> State {
        State { columns, scores: vec![Lanes::ZERO; self.tiles.len() * self.rank] }
    }

    /// The size against which changes in `objective` are measured.
    pub(crate) fn magnitude(&self, loss: &dyn Loss, objective: f64) -> f64 {
        objective.abs() + loss.grain() * self.tiles.weight / self.tiles.columns as f64
    }

    /// Updates the scores for the state's columns, and adds up what the columns' next step needs.
    pub(crate) fn pass(
        &self,
        loss: &dyn Loss,
        state: &mut State,
        effort: Effort,
        curvature: Curvature,
    ) -> Totals {
        let design = PackedColumns::new(&state.columns, self.ridge);
        let scores = state.scores.chunks_mut(self.tiles.part_length() * self.rank);
        let mut parts = self.context.map(self.tiles.parts.iter().zip(scores), |(part, scores)| {
            let solve = |solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]| {
                solver.solve(loss, tile, scores, effort)
            };
            let background = loss.background_curvature();
            add_up(self, &design, part, scores, &solve, (curvature, background))
        });
        let mut totals = parts.remove(0);
        for part in &parts {
            totals.objective += part.objective;
            totals.gradient.merge(&part.gradient);
            totals.curvature.merge(&part.curvature);
            totals.tallies.iter_mut().zip(&part.tallies).for_each(|(sum, tally)| *sum += tally);
        }
        totals.objective += self.column_penalty(&state.columns);
        totals
    }

    pub(crate) fn column_penalty(&self, columns: &ColumnParameters) -> f64 {
        0.5 * self.ridge * columns.loadings.squared_norm_l2()
    }

    /// Refactors X without changing it: with the least ridge term, or else with orthonormal loadings.
    ///
    /// Only the ridge curves the objective along these moves, so gradient steps would crawl there.
    pub(crate) fn rebalance(&self, state: &mut State) -> Result<()> {
        if self.ridge == 0.0 {
            let basis = linalg::orthonormalise(state.columns.loadings.as_ref());
            let to_basis = linalg::product(state.columns.loadings.transpose(), basis.as_ref());
            state.map_scores(&vec![0.0; self.rank], &to_basis);
            state.columns.loadings = basis;
            return Ok(());
        }
        let counts: Vec<Lanes> = self.tiles.iter().map(|tile| tile.margin.counts).collect();
        let axes = state.axes(&counts, self.intercept)?;
        // A component left at exactly zero could never grow again.
        let least = f64::EPSILON * (axes.singular_values[0] + f64::EPSILON);
        let lengths: Vec<f64> = axes.singular_values.iter().map(|s| s.max(least).sqrt()).collect();
        let inverses: Vec<f64> = lengths.iter().map(|length| length.recip()).collect();
        state.map_scores(
            &axes.mean_scores,
            &linalg::scale_columns(axes.to_basis.as_ref(), &inverses),
        );
        let loadings = linalg::scale_columns(axes.basis.as_ref(), &lengths);
        state.columns = ColumnParameters { loadings, intercepts: axes.intercepts };
        Ok(())
    }

    /// Solves every row from scratch, as for rows never seen before.
    pub(crate) fn score(&self, loss: &dyn Loss, columns: &ColumnParameters) -> Scored {
        let (k, design) = (self.rank, PackedColumns::new(columns, self.ridge));
        let unpenalised = self.ridge == 0.0;
        let coverage = (unpenalised && !self.tiles.is_uniform).then(|| {
            let loadings = linalg::orthonormalise(columns.loadings.as_ref());
            PackedColumns::new(&ColumnParameters { loadings, ..columns.clone() }, 0.0)
        });
        let mut scores = vec![Lanes::ZERO; self.tiles.len() * k];
        let parts = self.tiles.parts.iter().zip(scores.chunks_mut(self.tiles.part_length() * k));
        let parts = self.context.map(parts, |(part, scores)| {
            let mut solver = RowSolver::new(&design);
            let mut coverage = coverage.as_ref().map(RowSolver::new);
            let score_tile = |(tile, scores): (Tile<'_>, &mut [Lanes])| {
                let objectives = loss.score(&mut solver, &tile, scores);
                let running = (unpenalised && loss.saturates()).then(|| solver.running());
                let shares = coverage.as_mut().map(|solver| observed_shares(solver, &tile));
                let status = |l: usize| {
                    let is_covered = shares.is_none_or(|shares| shares[l] > LEAST_SHARE);
                    match (tile.margin.counts[l] > 0.0 && is_covered, running) {
                        (false, _) => RowStatus::Undetermined,
                        (true, Some(running)) if running[l] => RowStatus::Runaway,
                        (true, _) => RowStatus::Scored,
                    }
                };
                (objectives, std::array::from_fn::<_, LANES, _>(status))
            };
            let scored: Vec<_> = part.tiles().zip(scores.chunks_mut(k)).map(score_tile).collect();
            self.context.count(solver.work, LANES * self.tiles.columns);
            scored
        });
        let objectives = parts.iter().flatten().map(|tile| tile.0).collect();
        let statuses = parts.iter().flatten().flat_map(|tile| tile.1).collect();
        Scored { scores, objectives, statuses }
    }

    /// Whether some rows pull the columns towards a configuration that only infinite scores can use.
    ///
    /// Such a row is not at its supremum, yet its natural parameters are already absurd.
    pub(crate) fn is_running_off(&self, loss: &dyn Loss, state: &State) -> bool {
        if self.ridge > 0.0 || !loss.saturates() {
            return false;
        }
        let scored = self.score(loss, &state.columns);
        self.extremes(&state.columns, &scored).iter().any(|&extreme| extreme > ABSURD)
    }

    /// Each column's largest natural parameter in size, offsets apart, over the rows with finite scores.
    pub(crate) fn extremes(&self, columns: &ColumnParameters, scored: &Scored) -> Vec<f64> {
        let finite: Vec<usize> = (0..scored.statuses.len())
            .filter(|&at| scored.statuses[at] == RowStatus::Scored)
            .collect();
        let mut extremes = vec![0.0_f64; self.tiles.columns];
        for block in finite.chunks(16 * LANES) {
            let fitted =
                linalg::product(scored.gather(block).as_ref(), columns.loadings.transpose());
            for (j, extreme) in extremes.iter_mut().enumerate() {
                let sizes =
                    fitted.col_as_slice(j).iter().map(|x| (x + columns.intercepts[j]).abs());
                *extreme = sizes.fold(*extreme, f64::max);
            }
        }
        extremes
    }

    /// Each tiled row's objective at the state's scores.
    pub(crate) fn row_objectives(&self, loss: &dyn Loss, state: &State) -> Vec<Lanes> {
        let design = PackedColumns::new(&state.columns, self.ridge);
        let mut solver = RowSolver::new(&design);
        let tiles = self.tiles.iter().zip(state.scores.chunks(self.rank));
        tiles.map(|(tile, scores)| solver.objective(loss, &tile, scores)).collect()
    }

    /// The whole objective of `scored`, and the ridge's part in it.
    pub(crate) fn objective_of(&self, scored: &Scored, columns: &ColumnParameters) -> (f64, f64) {
        let (mut objective, mut squares) = (Lanes::ZERO, Lanes::ZERO);
        let rows = scored.objectives.iter().zip(scored.scores.chunks(self.rank));
        for (tile, (&objectives, scores)) in self.tiles.iter().zip(rows) {
            objective += objectives * tile.margin.counts;
            squares += lane_dot(scores, scores) * tile.margin.counts;
        }
        let penalty = self.column_penalty(columns);
        (objective.sum() + penalty, 0.5 * self.ridge * squares.sum() + penalty)
    }
}

/// Roughly, the least share of any direction of an orthonormal design that each row's cells hold.
#[pulp::with_simd(observed_shares = simd::arch())]
#[inline(always)]
fn observed_shares_with<S: Simd>(_: S, solver: &mut RowSolver<'_>, tile: &Tile<'_>) -> Lanes {
    for (observed, w) in solver.cells.curvatures.iter_mut().zip(tile.weights) {
        *observed = Lanes::from_fn(|l| if w[l] > 0.0 { 1.0 } else { 0.0 });
    }
    solver.factor_equations(Lanes::ZERO);
    solver.least_pivots()
}

type Solve<'a> = dyn Fn(&mut RowSolver<'_>, &Tile<'_>, &mut [Lanes]) -> Lanes + 'a;

#[pulp::with_simd(add_up = simd::arch())]
#[inline(always)]
fn add_up_with<S: Simd>(
    _: S,
    problem: &Problem<'_>,
    design: &PackedColumns,
    part: &Part,
    scores: &mut [Lanes],
    solve: &Solve<'_>,
    wanted: (Curvature, f64),
) -> Totals {
    let (d, k, width) = (problem.tiles.columns, problem.rank, problem.width());
    let (wanted, background) = wanted;
    let pairs = if wanted == Curvature::None { 0 } else { packed_index(width, 0) };
    let (mut gradient, mut curvature) = (ColumnSums::new(d, width), ColumnSums::new(d, pairs));
    let (mut features, mut products) = (vec![Lanes::ZERO; width], vec![Lanes::ZERO; pairs]);
    let (mut objective, mut tallies) = (Lanes::ZERO, Vec::new());
    let mut solver = RowSolver::new(design);
    for (tile, scores) in part.tiles().zip(scores.chunks_mut(k)) {
        let counts = tile.margin.counts;
        objective += solve(&mut solver, &tile, scores) * counts;
        tallies.resize(solver.cells.tallies.len(), Lanes::ZERO);
        for (sum, &tally) in tallies.iter_mut().zip(&solver.cells.tallies) {
            *sum += tally * counts;
        }
        for (a, feature) in features.iter_mut().enumerate() {
            *feature = if a < k { scores[a] * counts } else { counts };
        }
        gradient.add_product(&solver.cells.slopes, &features);
        solver.work += Work::flops(2 * (width + pairs));
        if wanted == Curvature::None {
            continue;
        }
        if wanted == Curvature::Profiled {
            solver.discount_leverage(&tile, background);
        }
        for (a, &feature) in features.iter().enumerate() {
            for b in 0..=a {
                products[packed_index(a, b)] = if b < k { feature * scores[b] } else { feature };
            }
        }
        curvature.add_product(&solver.cells.curvatures, &products);
    }
    problem.context.count(solver.work, LANES * d);
    let tallies = tallies.iter().map(Lanes::sum).collect();
    Totals { objective: objective.sum(), gradient, curvature, tallies }
}

/// The bytes that the solver needs beyond two copies of the data, for this many `starts`.
pub(crate) fn solver_memory(size: Size, starts: usize) -> f64 {
    let [n, d, k] =
        [size.rows, size.columns, size.rank.min(size.columns)].map(|count| count as f64);
    // A triangle for each column: in the rows' products, in the preconditioner, and in each part's sums.
    let (triangle, parts) =
        ((k + 1.0) * (k + 2.0) / 2.0, (n / (k + 2.0).powi(2)).clamp(1.0, 32.0).floor());
    if size.listed.is_some() {
        // The descent's memory and work space, each start's result, and the curvatures as they are summed.
        return 8.0
            * ((n + d) * (k + 4.0) * (18.0 + starts as f64) + (4.0 * n + 12.0 * d) * triangle);
    }
    let side_by_side = size.threads.clamp(1, starts) as f64;
    8.0 * (side_by_side * (d + 2.0 * LANES as f64) * triangle * (3.0 + parts)
        + starts as f64 * d * k
        + n * d)
}
