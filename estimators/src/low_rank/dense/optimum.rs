//! The last stage of a dense fit: checking the best start, and converting it to the data's units.

use super::checks::{warn_of_extreme_weights, warn_of_unidentified_columns};
use super::factors::State;
use super::problem::{Problem, RowStatus, Scored};
use super::rows::Loss;
use super::tiles::Tiles;
use super::units::{SolverUnits, Spreads};
use crate::core::{Place, Report, Result, WarningKind};
use crate::low_rank::factorisation::Factorisation;
use crate::low_rank::shared::BestStart;
use crate::low_rank::shared::checks::{
    EXTRAPOLATION_SPREADS, ExtrapolatedCell, warn_of_extrapolation, warn_of_vanished_components,
};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::linalg;

/// A fit that has been found, and has yet to be checked and put into the user's units.
pub(crate) struct Optimum<'a, T> {
    pub problem: Problem<'a>,
    pub best: &'a BestStart<T>,
    pub units: &'a SolverUnits,
    /// In the user's units.
    pub ridge: f64,
    pub tolerance: f64,
}

impl<T: Send> Optimum<'_, T> {
    /// Scores the rows afresh, so that the objective is the one that the model's own scores give.
    ///
    /// Also returns those scores, and the objective without the ridge term.
    pub(crate) fn finish(&self, loss: &dyn Loss) -> Result<(Factorisation, Scored, f64)> {
        let (problem, units) = (&self.problem, self.units);
        let (tiles, columns) = (problem.tiles, &self.best.run.columns);
        let scored = problem.score(loss, columns);
        let (objective, penalty) = problem.objective_of(&scored, columns);
        let unit = units.objective_unit(tiles);
        let mut report = self.best.low_rank_report(objective * unit, self.tolerance);
        warn_of_undetermined(tiles, &scored, &mut report);
        warn_of_extreme_weights(tiles, units.degree, &mut report);
        warn_of_unidentified_columns(problem, &mut report);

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
        warn_of_vanished_components(
            &sizes,
            tiles.rows * tiles.columns as f64,
            problem.ridge,
            &mut report,
        );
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
    pub(crate) fn check_unobserved(&self, scored: &Scored, spreads: &Spreads, report: &mut Report) {
        let (tiles, columns) = (self.problem.tiles, &self.best.run.columns);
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
                if intercept.abs() + longest * lengths[j] <= EXTRAPOLATION_SPREADS * spread {
                    continue;
                }
                let terms = scores.iter().zip(columns.loadings.row(j).iter());
                let fitted = terms.fold(Lanes::splat(intercept), |sum, (&u, &v)| sum + u * v);
                for l in
                    (0..LANES).filter(|&l| tile.weights[j][l] == 0.0 && tile.margin.counts[l] > 0.0)
                {
                    let size = fitted[l].abs() / spread;
                    far.extend((size > EXTRAPOLATION_SPREADS).then_some(ExtrapolatedCell {
                        row: index * LANES + l,
                        column: j,
                        distance: size,
                    }));
                }
            }
        }
        warn_of_extrapolation(&far, self.problem.ridge, report);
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

/// The rows of the data that have this `status`.
pub(crate) fn rows_that_are(status: RowStatus, tiles: &Tiles, scored: &Scored) -> Vec<usize> {
    (0..tiles.positions.len()).filter(|&i| scored.statuses[tiles.positions[i]] == status).collect()
}

/// Each tile's counts, but 0 at the positions that are not `wanted`.
fn counts_of(tiles: &Tiles, wanted: impl Fn(usize) -> bool) -> Vec<Lanes> {
    let masks = (0..).step_by(LANES).map(|first| Lanes::from_fn(|l| f64::from(wanted(first + l))));
    tiles.iter().zip(masks).map(|(tile, mask)| tile.margin.counts * mask).collect()
}
