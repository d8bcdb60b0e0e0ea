//! The standardisation of the data for the dense solver, which keeps its thresholds independent of the
//! data's units.

use super::problem::Problem;
use super::tiles::Tiles;
use crate::core::{Context, Data, Input, Place, Report, WarningKind};
use crate::low_rank::factorisation::{LOG_LIKELIHOOD_DEGREE, SQUARED_ERROR_DEGREE};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::order::quantile;

/// The standardisation of the data, under which the solver sees (y − centre) / scale.
pub(crate) struct SolverUnits {
    pub centre: Vec<f64>,
    pub scale: f64,
    /// The loss grows as this power of the scale: 2 for squares, 1 for absolute values, 0 for a
    /// log-likelihood.
    pub degree: u8,
}

/// The typical distance of each column's cells from its centre, in the solver's units.
pub(crate) struct ColumnSpreads(pub Vec<f64>);

/// The robust spread of a column is this quantile of its distances from the centre.
const SPREAD_QUANTILE: f64 = 0.9;

/// A cell this many robust spreads from its column's centre is more likely a code than a measurement.
const GROSS_OUTLIER_SPREADS: f64 = 100.0;

/// Cells are winsorised at this many robust spreads, for a start that outliers cannot capture.
const WINSORISING_SPREADS: f64 = 2.0;

impl SolverUnits {
    /// Leaves d columns as they are, for counts and binary data, which have no units.
    pub(crate) fn identity(d: usize) -> Self {
        Self { centre: vec![0.0; d], scale: 1.0, degree: LOG_LIKELIHOOD_DEGREE }
    }

    /// Standardises `tiles` in place. The centres are the weighted column means with an `intercept`, and
    /// otherwise 0. The scale is the weighted root mean square of all centred cells, and a column's
    /// spread is that of its own.
    pub(crate) fn standardise_by_moments(
        tiles: &mut Tiles,
        intercept: bool,
        context: &Context,
    ) -> (Self, ColumnSpreads) {
        let centre = if intercept {
            tiles.column_means(context, |tile, j| tile.values[j])
        } else {
            vec![0.0; tiles.columns]
        };
        let squares = tiles.column_sums(context, |tile, j| {
            let distance = tile.values[j] - centre[j];
            tile.weights[j] * distance * distance
        });
        let scale = (squares.iter().sum::<f64>() / tiles.weight).sqrt();
        let spreads = squares
            .iter()
            .zip(&tiles.column_weights)
            .map(|(sum, weight)| (sum / weight).sqrt())
            .collect();
        Self::apply(tiles, centre, spreads, scale, SQUARED_ERROR_DEGREE, context)
    }

    /// Standardises `tiles` in place, robustly. The centres are the column medians with an `intercept`,
    /// and otherwise 0. A column's spread is the [`SPREAD_QUANTILE`] of its non-zero distances from the
    /// centre, and the scale is the mean of the spreads. `degree` is stored as [`Self::degree`].
    pub(crate) fn standardise_by_quantiles(
        tiles: &mut Tiles,
        intercept: bool,
        degree: u8,
        context: &Context,
    ) -> (Self, ColumnSpreads) {
        let summarise = |j: usize| {
            let mut cells = Vec::with_capacity(tiles.len() * LANES);
            for tile in tiles.iter() {
                let counted = tile.weights[j] * tile.rows.counts;
                cells.extend((0..LANES).filter(|&l| counted[l] > 0.0).map(|l| tile.values[j][l]));
            }
            let centre = if intercept { quantile(&mut cells, 0.5) } else { 0.0 };
            cells.iter_mut().for_each(|y| *y = (*y - centre).abs());
            // A column that is mostly at its centre takes its spread from the other cells.
            cells.retain(|&distance| distance > 0.0);
            (centre, quantile(&mut cells, SPREAD_QUANTILE))
        };
        let columns = context.map_if(tiles.parts.len() > 1, 0..tiles.columns, summarise);
        let (centre, spreads): (Vec<f64>, Vec<f64>) = columns.into_iter().unzip();
        let scale = spreads.iter().sum::<f64>() / tiles.columns as f64;
        Self::apply(tiles, centre, spreads, scale, degree, context)
    }

    /// Standardises `tiles` by `centre` and `scale`, and converts the `spreads` to the same units.
    fn apply(
        tiles: &mut Tiles,
        centre: Vec<f64>,
        spreads: Vec<f64>,
        scale: f64,
        degree: u8,
        context: &Context,
    ) -> (Self, ColumnSpreads) {
        let scale = if scale > 0.0 { scale } else { 1.0 };
        tiles.standardise(&centre, scale, context);
        let spreads = spreads.iter().map(|spread| spread / scale).collect();
        (Self { centre, scale, degree }, ColumnSpreads(spreads))
    }

    /// Returns scale^degree × the largest weight, the factor that converts the solver's objective to the
    /// data's units.
    pub(crate) fn objective_unit(&self, tiles: &Tiles) -> f64 {
        self.scale.powi(self.degree.into()) * tiles.weight_unit
    }

    /// Sets up the problem on `tiles`, and converts the user's `ridge` to the solver's units, in
    /// which U and V are each divided by √scale. `intercept` says whether each column has one.
    pub(crate) fn problem<'a>(
        &self,
        tiles: &'a Tiles,
        rank: usize,
        intercept: bool,
        ridge: f64,
        context: &'a Context,
    ) -> Problem<'a> {
        let ridge = if ridge > 0.0 { ridge * self.scale / self.objective_unit(tiles) } else { 0.0 };
        Problem { tiles, rank, intercept, ridge, context, known: None }
    }
}

impl ColumnSpreads {
    /// Clamps the standardised `values` of column j to ±[`WINSORISING_SPREADS`] times its spread.
    pub(crate) fn winsorise(&self, values: Lanes, j: usize) -> Lanes {
        let limit = WINSORISING_SPREADS * self.0[j];
        Lanes::from_fn(|l| values[l].max(-limit).min(limit))
    }

    /// Warns of the cells of positive weight that lie over [`GROSS_OUTLIER_SPREADS`] spreads from their
    /// column's centre. Even a robust loss may use a whole component to fit such a cell.
    pub(crate) fn warn_of_gross_outliers(
        &self,
        data: &Data<'_>,
        units: &SolverUnits,
        report: &mut Report,
    ) {
        let mut cells = Vec::new();
        for (j, summary) in data.summaries().iter().enumerate() {
            let limit = GROSS_OUTLIER_SPREADS * self.0[j] * units.scale;
            let is_gross = |y: f64| (y - units.centre[j]).abs() > limit;
            if is_gross(summary.min) || is_gross(summary.max) {
                let has_weight =
                    |i: usize| data.weights().is_none_or(|weights| weights[(i, j)] > 0.0);
                let rows =
                    (0..data.rows()).filter(|&i| is_gross(data.values()[(i, j)]) && has_weight(i));
                cells.extend(rows.map(|i| (i, j)));
            }
        }
        if !cells.is_empty() {
            cells.sort_unstable();
            let detail = format!(
                "over {GROSS_OUTLIER_SPREADS} times further out than is usual in its \
                    column. The fit may use a whole component for such a cell, so mark it as \
                    missing if it is a code or an error"
            );
            report.warn(WarningKind::OutlyingCells, Place::Cells(Input::Values, cells), detail);
        }
    }
}
