//! What all the low-rank fits share: the last step of fitting, and its result.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::design_checks::{warn_of_extreme_weights, warn_of_free_columns};
use super::posterior::Posterior;
use super::solver::{BestStart, Loss, Problem, RowStatus, Scored, State, Tiles};
use super::units::{SolverUnits, Spreads};
use crate::core::{Data, Input, Offset, Place, Report, Result, Stop, WarningKind};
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
    pub degree: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_intercepts: Option<RowIntercepts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrinkage: Option<Shrinkage>,
    /// With offsets from row totals, each column's share of the counts, which gives a total to an incomplete row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub column_shares: Vec<f64>,
}

/// What a fit keeps in order to shrink scores and to fill cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Shrinkage {
    pub posterior: Posterior,
    /// The ridge that stands for a standard normal prior on the scores, at the typical weight. Without one they are the objective's.
    pub score_ridge: Option<f64>,
    /// Whether complete rows are shrunk too. They are not if the fit itself saw no others.
    pub covers_complete_rows: bool,
}

/// What is kept of the rows' intercepts, which are solved for with the scores.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct RowIntercepts {
    pub ridge: f64,
    /// Their root mean square.
    pub deviation: f64,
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
pub(super) const FAR_SPREADS: f64 = 10.0;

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

        let (basis, lengths, intercepts, sizes) = if problem.ridge > 0.0 {
            let axes = linalg::thin_svd(columns.loadings.as_ref())?;
            let sizes = axes.values.iter().map(|length| length * length).collect();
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
            let lengths: Vec<f64> =
                axes.singular_values.iter().map(|s| s * (units.scale / freedom.sqrt())).collect();
            (axes.basis, lengths, axes.intercepts, axes.singular_values)
        };
        warn_of_vanished(&sizes, tiles.rows * tiles.columns as f64, problem.ridge, &mut report);
        let intercepts =
            intercepts.iter().zip(&units.centre).map(|(b, centre)| centre + units.scale * b);
        let model = Factorisation::new(
            report,
            (basis, &lengths),
            intercepts.collect(),
            self.ridge,
            (units.scale, units.degree),
        );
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
        let mut far = Vec::new();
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
                    let size = fitted[l].abs() / spread;
                    far.extend((size > FAR_SPREADS).then_some(((index * LANES + l, j), size)));
                }
            }
        }
        warn_of_far_cells(far, self.problem.ridge, report);
    }
}

/// Warns of the unobserved cells that are fitted `far` out, each by so many spreads.
pub(super) fn warn_of_far_cells(far: Vec<((usize, usize), f64)>, ridge: f64, report: &mut Report) {
    let beyond = |spreads: f64| {
        let mut cells: Vec<(usize, usize)> =
            far.iter().filter(|cell| cell.1 > spreads).map(|cell| cell.0).collect();
        cells.sort_unstable();
        cells.dedup();
        Place::Cells(Input::Values, cells)
    };
    if ridge == 0.0 && far.iter().any(|cell| cell.1 > RUNAWAY_SPREADS) {
        let detail = "the fit runs off to infinity in this unobserved cell, so the loss has no \
                      minimum; set `ridge`, or lower the rank";
        diverge(report, beyond(RUNAWAY_SPREADS), detail);
    } else if !far.is_empty() {
        let detail = format!(
            "this unobserved cell is fitted over {FAR_SPREADS} times further out than is usual in its \
             column, so the observed cells hardly determine it; raise `ridge`, or lower the rank"
        );
        report.warn(WarningKind::OutlyingCells, beyond(0.0), detail);
    }
}

/// Warns if some of the singular `values` of UVᵀ, on so many standardised `cells`, are as good as 0.
pub(super) fn warn_of_vanished(values: &[f64], cells: f64, ridge: f64, report: &mut Report) {
    let (least, cause) =
        if ridge > 0.0 { (SHRUNK, "the ridge leaves") } else { (VANISHED, "the data has") };
    let alive = values.iter().filter(|&&value| value > least * cells.sqrt()).count();
    if alive < values.len() {
        let detail = format!(
            "{cause} only {alive} of the {} component(s), so the directions of the rest are arbitrary",
            values.len()
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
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

impl Factorisation {
    /// The size of one of the solver's units in the data's.
    pub(super) fn scale(&self) -> f64 {
        self.scale
    }

    /// The fit whose loadings have these `lengths` on the axes of `basis`. The solver's units had this `scale` and `degree`.
    pub(super) fn new(
        report: Report,
        (mut basis, lengths): (Mat<f64>, &[f64]),
        intercepts: Vec<f64>,
        ridge: f64,
        (scale, degree): (f64, u8),
    ) -> Self {
        linalg::fix_signs(&mut basis);
        let (loadings, offset) = (linalg::scale_columns(basis.as_ref(), lengths), Offset::None);
        Self {
            report,
            basis,
            loadings,
            intercepts,
            ridge,
            offset,
            scale,
            degree,
            row_intercepts: None,
            shrinkage: None,
            column_shares: Vec::new(),
        }
    }

    /// Remembers that `data` was fitted with this `offset`.
    pub(super) fn set_offset(&mut self, offset: &Offset, data: &Data<'_>) {
        self.offset = offset.as_fitted(data);
        if self.offset == Offset::RowTotals {
            self.column_shares = Offset::column_shares(data);
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        let (d, k) = self.basis.shape();
        (1..=d).contains(&k)
            && self.loadings.shape() == (d, k)
            && self.intercepts.len() == d
            && self.ridge >= 0.0
            && self.scale > 0.0
            && self.degree <= 2
            && self.row_intercepts.is_none_or(|own| own.ridge >= 0.0 && self.degree == 2)
            && [0, d].contains(&self.column_shares.len())
            && self.shrinkage.as_ref().is_none_or(|shrinkage| {
                shrinkage.score_ridge.is_none_or(|ridge| ridge > 0.0)
                    && shrinkage.posterior.is_whole(d)
            })
    }
}
