//! What all the low-rank fits share: the last step of fitting, and the scoring of rows.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::design_checks::{warn_of_extreme_weights, warn_of_free_columns};
use super::solver::{BestStart, Columns, Loss, Problem, RowStatus, Scored, State, Tiles, Tiling};
use super::units::{SolverUnits, Spreads};
use crate::families::Family;
use crate::interface::{
    Accepts, Context, Data, Error, Input, Offset, Place, Report, Result, Stop, WarningKind,
};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::{linalg, stored};

/// X = offsets + 1bᵀ + UVᵀ, without U.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Factorisation {
    pub report: Report,
    #[serde(with = "stored")]
    pub basis: Mat<f64>,
    #[serde(with = "stored")]
    pub loadings: Mat<f64>,
    pub intercepts: Vec<f64>,
    pub ridge: f64,
    pub offset: Offset,
    scale: f64,
    degree: u8,
}

/// A fit that has been found, and has yet to be checked and put into the user's units.
pub(super) struct Optimum<'a, T> {
    pub problem: Problem<'a>,
    pub best: &'a BestStart<T>,
    pub units: &'a SolverUnits,
    /// In the user's units.
    pub ridge: f64,
    pub tolerance: f64,
}

/// An unobserved cell fitted this many spreads from its column's centre is not to be trusted.
const FAR_SPREADS: f64 = 10.0;

/// At this many, it is running away.
const RUNAWAY_SPREADS: f64 = 1e3;

/// A component that moves the standardised cells by less than this is nothing but rounding.
const VANISHED: f64 = 1e-7;

/// The same under a ridge, where a vanishing component nears zero only as fast as the fit converges.
const SHRUNK: f64 = 1e-5;

impl<T: Send> Optimum<'_, T> {
    /// Scores the rows afresh, so that the objective is the one that the model's own scores give.
    ///
    /// Also returns those scores, and the objective without the ridge term.
    pub(super) fn finish(&self, loss: &dyn Loss) -> Result<(Factorisation, Scored, f64)> {
        let (problem, units) = (&self.problem, self.units);
        let (tiles, columns) = (problem.tiles, &self.best.candidate.columns);
        let scored = problem.score(loss, columns);
        let (objective, penalty) = problem.objective_of(&scored, columns);
        let unit = units.objective_unit(tiles);
        let mut report = self.best.report(objective * unit, self.tolerance);
        warn_of_undetermined(tiles, &scored, &mut report);
        warn_of_extreme_weights(tiles, units.degree, &mut report);
        warn_of_free_columns(problem, &mut report);

        let (mut basis, lengths, intercepts, sizes) = if problem.ridge > 0.0 {
            let axes = linalg::thin_svd(columns.loadings.as_ref())?;
            let sizes = axes.values.iter().map(|length| length * length / SHRUNK).collect();
            let lengths = axes.values.iter().map(|length| length * units.scale.sqrt()).collect();
            (axes.left, lengths, columns.intercepts.clone(), sizes)
        } else {
            // Rows at infinity have no say in the axes, unless too few others are left.
            let mut counts = counts_of(tiles, |at| scored.statuses[at] == RowStatus::Scored);
            if counts.iter().map(Lanes::sum).sum::<f64>() <= problem.width() as f64 {
                counts = counts_of(tiles, |_| true);
            }
            let state = State { columns: columns.clone(), scores: scored.scores.clone() };
            let axes = state.axes(&counts, problem.intercept)?;
            let freedom = counts.iter().map(Lanes::sum).sum::<f64>() - f64::from(problem.intercept);
            let each = |factor: f64| axes.singular_values.iter().map(move |s| s * factor);
            let lengths: Vec<f64> = each(units.scale / freedom.sqrt()).collect();
            let sizes: Vec<f64> = each(VANISHED.recip()).collect();
            (axes.basis, lengths, axes.intercepts, sizes)
        };
        let cells = tiles.rows * tiles.columns as f64;
        let alive = sizes.iter().filter(|&&size| size > cells.sqrt()).count();
        if alive < problem.rank {
            let cause = if problem.ridge > 0.0 { "the ridge leaves" } else { "the data has" };
            let detail = format!(
                "{cause} only {alive} of the {} component(s), so the directions of the rest are arbitrary",
                problem.rank
            );
            report.warn(WarningKind::NotIdentified, Place::Whole, detail);
        }

        linalg::fix_signs(&mut basis);
        let intercepts = intercepts.iter().zip(&units.centre);
        let model = Factorisation {
            report,
            loadings: linalg::scale_columns(basis.as_ref(), &lengths),
            basis,
            intercepts: intercepts.map(|(b, centre)| centre + units.scale * b).collect(),
            ridge: self.ridge,
            offset: Offset::None,
            scale: units.scale,
            degree: units.degree,
        };
        Ok((model, scored, (objective - penalty).max(objective.min(0.0)) * unit))
    }

    /// Warns of unobserved cells fitted far outside the data, and marks the fit as diverging if they run off.
    ///
    /// Only for tiles whose rows are the data's own, with none collapsed.
    pub(super) fn check_unobserved(&self, scored: &Scored, spreads: &Spreads, report: &mut Report) {
        let (tiles, columns) = (self.problem.tiles, &self.best.candidate.columns);
        if tiles.is_uniform {
            return;
        }
        let lengths: Vec<f64> = columns.loadings.row_iter().map(|row| row.norm_l2()).collect();
        let (mut far, mut running) = (Vec::new(), Vec::new());
        for (index, (tile, scores)) in
            tiles.iter().zip(scored.scores.chunks(self.problem.rank)).enumerate()
        {
            let squares = scores.iter().fold(Lanes::ZERO, |sum, &u| sum + u * u);
            let longest = squares.0.into_iter().fold(0.0, f64::max).sqrt();
            for (j, &intercept) in columns.intercepts.iter().enumerate() {
                let spread = spreads.0[j].max(1.0);
                if intercept.abs() + longest * lengths[j] <= FAR_SPREADS * spread {
                    continue;
                }
                let terms = scores.iter().zip(columns.loadings.row(j).iter());
                let fitted = terms.fold(Lanes::splat(intercept), |sum, (&u, &v)| sum + u * v);
                for l in
                    (0..LANES).filter(|&l| tile.weights[j][l] == 0.0 && tile.margin.counts[l] > 0.0)
                {
                    let (cell, size) = ((index * LANES + l, j), fitted[l].abs() / spread);
                    if size > RUNAWAY_SPREADS && self.problem.ridge == 0.0 {
                        running.push(cell);
                    } else if size > FAR_SPREADS {
                        far.push(cell);
                    }
                }
            }
        }
        far.sort_unstable();
        running.sort_unstable();
        if !running.is_empty() {
            let detail = "the fit runs off to infinity in this unobserved cell, so the loss has no \
                          minimum; set `ridge`, or lower the rank";
            diverge(report, Place::Cells(Input::Values, running), detail);
        } else if !far.is_empty() {
            let detail = format!(
                "this unobserved cell is fitted over {FAR_SPREADS} times further out than is usual in its \
                 column, so the observed cells hardly determine it; raise `ridge`, or lower the rank"
            );
            report.warn(WarningKind::OutlyingCells, Place::Cells(Input::Values, far), detail);
        }
    }
}

/// Names the rows without scores, apart by whether they lack cells or the loadings have degenerated.
fn warn_of_undetermined(tiles: &Tiles, scored: &Scored, report: &mut Report) {
    let takes_part = |&i: &usize| {
        let (tile, lane) = tiles.locate(tiles.positions[i]);
        tile.margin.counts[lane] > 0.0
    };
    let (degenerate, short): (Vec<usize>, _) =
        rows_that_are(RowStatus::Undetermined, tiles, scored).into_iter().partition(takes_part);
    report.warn_of_unscored(short);
    if !degenerate.is_empty() {
        let detail = "enough cells are observed, but their columns' loadings have all but lost a direction, so the \
                      scores are left blank; set `ridge`, or lower the rank";
        report.warn(WarningKind::UnscoredRows, Place::rows(degenerate), detail);
    }
}

/// Marks `report` as diverging, for the reason given.
pub(super) fn diverge(report: &mut Report, place: Place, detail: &str) {
    let superseded = [WarningKind::NotConverged, WarningKind::LocalMinima];
    report.warnings.retain(|warning| !superseded.contains(&warning.kind()));
    report.stop = Stop::Diverging;
    report.warn(WarningKind::NoFiniteOptimum, place, detail);
}

/// The rows of the data that have this `status`.
pub(super) fn rows_that_are(status: RowStatus, tiles: &Tiles, scored: &Scored) -> Vec<usize> {
    (0..tiles.positions.len()).filter(|&i| scored.statuses[tiles.positions[i]] == status).collect()
}

/// Each tile's counts, but 0 at the positions that are not `wanted`.
fn counts_of(tiles: &Tiles, wanted: impl Fn(usize) -> bool) -> Vec<Lanes> {
    let masks = (0..).step_by(LANES).map(|first| Lanes::from_fn(|l| f64::from(wanted(first + l))));
    tiles.iter().zip(masks).map(|(tile, mask)| tile.margin.counts * mask).collect()
}

/// Rows solved under a model.
pub(super) struct Solved {
    /// Finite even in rows that have none worth showing.
    scores: Mat<f64>,
    statuses: Vec<RowStatus>,
    offsets: Option<Vec<f64>>,
}

impl Solved {
    /// The m × k scores, blank unless they are determined and finite.
    pub(super) fn scores(mut self) -> Mat<f64> {
        for (i, _) in self.statuses.iter().enumerate().filter(|(_, s)| **s != RowStatus::Scored) {
            self.scores.row_mut(i).fill(f64::NAN);
        }
        self.scores
    }
}

impl Factorisation {
    /// The size of one of the solver's units in the data's.
    pub(super) fn scale(&self) -> f64 {
        self.scale
    }

    /// Finds the best scores of `rows` under `loss`, which is in the solver's units. Without a `family` the noise is additive.
    pub(super) fn solve(
        &self,
        family: Option<Family>,
        loss: &dyn Loss,
        rows: &Data<'_>,
        context: &Context,
    ) -> Result<Solved> {
        let (d, k) = self.basis.shape();
        let accepts = family.map_or(Accepts::default().with_missing(), Family::accepts);
        accepts.check_new_rows(rows, d)?;
        if rows.offsets().is_some() && self.offset == Offset::None {
            return Err(Error::unsupported("these rows have offsets, and the fit had none"));
        }
        context.checkpoint(0, 0)?;
        let offsets = self.offset.resolve(rows)?;
        let discrete = family.is_some();
        let tiling = Tiling { discrete, offsets: offsets.as_deref(), ..Tiling::new(k, self.ridge) };
        let mut tiles = Tiles::new(rows, tiling, context);

        let units = SolverUnits { centre: Vec::new(), scale: self.scale, degree: self.degree };
        let mut intercepts = self.intercepts.clone();
        if !discrete {
            tiles.standardise(&self.intercepts, self.scale, context);
            intercepts.fill(0.0);
        }
        // Only a ridge cares how the loadings are scaled.
        let lengths: Vec<f64> = self.loadings.col_iter().map(|column| column.norm_l2()).collect();
        let (loadings, to_scores) = if self.ridge > 0.0 {
            let root = self.scale.sqrt();
            (linalg::scale_columns(self.loadings.as_ref(), &vec![root.recip(); k]), vec![root; k])
        } else {
            let per_length = |&length: &f64| if length > 0.0 { self.scale / length } else { 0.0 };
            (self.basis.clone(), lengths.iter().map(per_length).collect())
        };
        let problem = units.problem(&tiles, (k, false), self.ridge, context);
        let scored = problem.score(loss, &Columns { loadings, intercepts });
        Ok(Solved {
            scores: linalg::scale_columns(scored.gather(&tiles.positions).as_ref(), &to_scores),
            statuses: tiles.positions.iter().map(|&at| scored.statuses[at]).collect(),
            offsets,
        })
    }

    /// `mean` of each cell of X, and blanks in the rows whose scores are undetermined.
    pub(super) fn fitted(&self, solved: &Solved, mean: impl Fn(f64) -> f64) -> Mat<f64> {
        let mut fitted = linalg::product(solved.scores.as_ref(), self.loadings.transpose());
        for (j, intercept) in self.intercepts.iter().enumerate() {
            for (i, x) in fitted.col_as_slice_mut(j).iter_mut().enumerate() {
                let offset = solved.offsets.as_ref().map_or(0.0, |offsets| offsets[i]);
                let is_known = solved.statuses[i] != RowStatus::Undetermined;
                *x = if is_known { mean(*x + intercept + offset) } else { f64::NAN };
            }
        }
        fitted
    }

    pub(super) fn is_whole(&self) -> bool {
        let (d, k) = self.basis.shape();
        (1..=d).contains(&k)
            && self.loadings.shape() == (d, k)
            && self.intercepts.len() == d
            && self.ridge >= 0.0
            && self.scale > 0.0
            && self.degree <= 2
    }
}
