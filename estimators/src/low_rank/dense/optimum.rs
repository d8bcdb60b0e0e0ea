//! The last stage of a dense fit: checking the best start, and converting it to the data's units.

use super::checks::{warn_of_extreme_weights, warn_of_unidentified_columns};
use super::factors::Factors;
use super::problem::{Problem, RowStatus, ScoredRows};
use super::rows::Loss;
use super::tiles::Tiles;
use super::units::{ColumnSpreads, SolverUnits};
use crate::core::{Place, Remedy, Report, Result, WarningKind};
use crate::low_rank::factorisation::{Factorisation, PrincipalLoadings};
use crate::low_rank::shared::BestStart;
use crate::low_rank::shared::checks::{
    EXTRAPOLATION_SPREADS, ExtrapolatedCell, warn_of_extrapolation, warn_of_vanished_components,
};
use crate::numerics::lanes::{LANES, Lanes, lane_dot};
use crate::numerics::linalg;

/// The best start of a dense fit, which has yet to be checked and converted to the user's units.
pub(crate) struct Optimum<'a, T> {
    pub problem: Problem<'a>,
    pub best: &'a BestStart<T>,
    pub units: &'a SolverUnits,
    /// The ridge in the user's units.
    pub ridge: f64,
    pub tolerance: f64,
}

/// A finished dense fit, with what its estimator needs for further checks and statistics.
pub(crate) struct FinishedFit {
    pub model: Factorisation,
    pub scored: ScoredRows,
    /// The objective without the ridge term, in the user's units.
    pub loss: f64,
}

impl<T: Send> Optimum<'_, T> {
    /// Builds the model in the data's units, and its report. The rows are solved again from zero, so
    /// that the reported objective is the one that the model's own scores give.
    ///
    /// The report warns of rows without scores, extreme weights, unidentified columns and components of
    /// size 0.
    pub(crate) fn finish(&self, loss: &dyn Loss) -> Result<FinishedFit> {
        let Self { problem, units, .. } = self;
        let tiles = problem.tiles;
        let columns = &self.best.run.columns;
        let scored = problem.score(loss, columns);
        let objective = problem.total_objective(&scored, columns);
        let unit = units.objective_unit(tiles);
        let mut report = self.best.low_rank_report(objective * unit, self.tolerance);
        warn_of_undetermined_rows(tiles, &scored, &mut report);
        warn_of_extreme_weights(tiles, units.degree, &mut report);
        warn_of_unidentified_columns(problem, &mut report);

        let (loadings, mut intercepts) = self.principal_loadings(&scored)?;
        let cells = tiles.rows * tiles.columns as f64;
        warn_of_vanished_components(&loadings.singular_values, cells, problem.ridge, &mut report);
        for (intercept, centre) in intercepts.iter_mut().zip(&units.centre) {
            *intercept = centre + units.scale * *intercept;
        }
        let model =
            Factorisation::new(report, loadings, intercepts, self.ridge, units.scale, units.degree);
        // Rounding must not make a loss negative that cannot be.
        let loss =
            (objective - problem.total_penalty(&scored, columns)).max(objective.min(0.0)) * unit;
        Ok(FinishedFit { model, scored, loss })
    }

    /// Rotates the loadings to the principal axes of UVᵀ. Their lengths are the square roots of the
    /// singular values under a ridge, and otherwise the standard deviations along the axes. Also returns
    /// the intercepts that go with them, in the solver's standardised units.
    fn principal_loadings(&self, scored: &ScoredRows) -> Result<(PrincipalLoadings, Vec<f64>)> {
        let Self { problem, units, .. } = self;
        let columns = &self.best.run.columns;
        if problem.ridge > 0.0 {
            // The ridge has balanced the loadings against the scores, so they alone give the axes.
            let svd = linalg::thin_svd(columns.loadings.as_ref())?;
            let loadings = PrincipalLoadings {
                basis: svd.left,
                lengths: svd.values.iter().map(|length| length * units.scale.sqrt()).collect(),
                singular_values: svd.values.iter().map(|length| length * length).collect(),
            };
            return Ok((loadings, columns.intercepts.clone()));
        }
        // Rows with infinite scores have no say in the axes, unless too few others are left.
        let total = |counts: &[Lanes]| counts.iter().map(Lanes::sum).sum::<f64>();
        let mut counts =
            masked_counts(problem.tiles, |at| scored.statuses[at] == RowStatus::Scored);
        if total(&counts) <= problem.width() as f64 {
            counts = masked_counts(problem.tiles, |_| true);
        }
        let factors = Factors { columns: columns.clone(), scores: scored.scores.clone() };
        let axes = factors.principal_axes(&counts, problem.intercept)?;
        let degrees_of_freedom = total(&counts) - f64::from(problem.intercept);
        let to_deviation = units.scale / degrees_of_freedom.sqrt();
        let loadings = PrincipalLoadings {
            basis: axes.basis,
            lengths: axes.singular_values.iter().map(|value| value * to_deviation).collect(),
            singular_values: axes.singular_values,
        };
        Ok((loadings, axes.intercepts))
    }

    /// Warns of the unobserved cells that are fitted over [`EXTRAPOLATION_SPREADS`] times their column's
    /// spread from its centre, and may set the stop reason to `Diverging`. A spread counts as at least
    /// the scale of the whole table. The tiles must not have merged equal rows.
    pub(crate) fn check_extrapolation(
        &self,
        scored: &ScoredRows,
        spreads: &ColumnSpreads,
        report: &mut Report,
    ) {
        let Problem { tiles, rank, ridge, .. } = self.problem;
        if tiles.is_uniform {
            return;
        }
        let columns = &self.best.run.columns;
        let loading_norms: Vec<f64> =
            columns.loadings.row_iter().map(|row| row.norm_l2()).collect();
        let mut cells = Vec::new();
        for (index, (tile, scores)) in tiles.iter().zip(scored.scores.chunks(rank)).enumerate() {
            let largest_score_norm =
                lane_dot(scores, scores).0.into_iter().fold(0.0, f64::max).sqrt();
            for (j, &intercept) in columns.intercepts.iter().enumerate() {
                let spread = spreads.0[j].max(1.0);
                // The Cauchy-Schwarz inequality clears most columns without computing their cells.
                if intercept.abs() + largest_score_norm * loading_norms[j]
                    <= EXTRAPOLATION_SPREADS * spread
                {
                    continue;
                }
                let terms = scores.iter().zip(columns.loadings.row(j).iter());
                let fitted = terms.fold(Lanes::splat(intercept), |sum, (&u, &v)| sum + u * v);
                for l in 0..LANES {
                    let is_unobserved = tile.weights[j][l] == 0.0 && tile.rows.counts[l] > 0.0;
                    let distance = fitted[l].abs() / spread;
                    if is_unobserved && distance > EXTRAPOLATION_SPREADS {
                        cells.push(ExtrapolatedCell {
                            row: index * LANES + l,
                            column: j,
                            distance,
                        });
                    }
                }
            }
        }
        warn_of_extrapolation(&cells, ridge, report);
    }
}

/// Warns of the rows without scores: those with too few cells, and those whose columns' loadings are nearly singular.
fn warn_of_undetermined_rows(tiles: &Tiles, scored: &ScoredRows, report: &mut Report) {
    let takes_part = |&i: &usize| {
        let (tile, lane) = tiles.locate(tiles.positions[i]);
        tile.rows.counts[lane] > 0.0
    };
    let (degenerate, too_few_cells): (Vec<usize>, _) =
        rows_with_status(RowStatus::Undetermined, tiles, scored).into_iter().partition(takes_part);
    report.warn_of_unscored(too_few_cells);
    if !degenerate.is_empty() {
        let detail = "enough cells are observed, but their columns' loadings are nearly collinear, so \
            the scores are left blank";
        let remedies = [Remedy::increase("ridge"), Remedy::LowerRank];
        report.warn_with_remedies(
            WarningKind::UnscoredRows,
            Place::rows(degenerate),
            detail,
            remedies,
        );
    }
}

/// Lists the rows of the data that have this `status`.
pub(crate) fn rows_with_status(
    status: RowStatus,
    tiles: &Tiles,
    scored: &ScoredRows,
) -> Vec<usize> {
    (0..tiles.positions.len()).filter(|&i| scored.statuses[tiles.positions[i]] == status).collect()
}

/// Returns, for each tile of sixteen stored rows, the number of data rows that each stands for. It is
/// replaced by 0 where `wanted(position)` is false.
fn masked_counts(tiles: &Tiles, wanted: impl Fn(usize) -> bool) -> Vec<Lanes> {
    let masks = (0..).step_by(LANES).map(|first| Lanes::from_fn(|l| f64::from(wanted(first + l))));
    tiles.iter().zip(masks).map(|(tile, mask)| tile.rows.counts * mask).collect()
}
