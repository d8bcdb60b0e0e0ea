//! The model without factors, against which cross-validation judges every rank.
//!
//! It predicts a constant for each column. In a column to which the rows' offsets apply, the
//! constant is a rate, and is multiplied by the row's exposure, exp(offset).

use crate::core::{Data, Domain, Estimator, Fit};

/// Each column's prediction at rank 0.
pub(super) struct Baseline {
    /// Each column's centre, which is a rate per unit of exposure if the column takes the offsets.
    pub centres: Vec<f64>,
    takes_offsets: Vec<bool>,
}

/// The sums over one column's cells that its weighted mean needs.
#[derive(Clone, Default)]
struct ColumnSums {
    cells: f64,
    weight: f64,
    weighted_values: f64,
    weighted_exposure: f64,
}

impl Baseline {
    /// Estimates each column's constant as Σ wy / Σ w·exposure, for cell weights w. Binary and
    /// count data get the half event of Jeffreys' prior.
    ///
    /// If the estimator has no intercepts, the constant is the mean at a natural parameter of 0
    /// instead: 0 for real values, ½ for binary ones and 1 for counts.
    pub fn fit(estimator: &dyn Estimator, rows: &Data<'_>) -> Self {
        let d = rows.columns();
        let takes_offsets =
            if rows.offsets().is_some() { estimator.offset_columns(d) } else { vec![false; d] };
        let exposures = exposures(rows);
        let mut sums = vec![ColumnSums::default(); d];
        rows.for_each_cell(&vec![true; d], |i, j, y, weight| {
            sums[j].cells += f64::from(weight > 0.0);
            sums[j].weight += weight;
            sums[j].weighted_values += weight * y;
            sums[j].weighted_exposure += weight * if takes_offsets[j] { exposures[i] } else { 1.0 };
        });
        // Jeffreys' prior adds half an event, so that a column of zeros has a finite loss on new rows.
        let (mean_at_zero, prior_events, prior_trials) = match estimator.accepts().domain {
            Domain::Real => (0.0, 0.0, 0.0),
            Domain::Binary => (0.5, 0.5, 1.0),
            Domain::Counts => (1.0, 0.5, 0.0),
        };
        let has_intercepts = estimator.roles().intercept;
        let centre = |sums: ColumnSums| {
            let mean_weight = sums.weight / sums.cells.max(1.0);
            let events = sums.weighted_values + prior_events * mean_weight;
            let trials = sums.weighted_exposure + prior_trials * mean_weight;
            if has_intercepts && trials > 0.0 { events / trials } else { mean_at_zero }
        };
        Self { centres: sums.into_iter().map(centre).collect(), takes_offsets }
    }

    /// The prediction of a cell in `column`, for a row with this `exposure`.
    pub fn predict(&self, column: usize, exposure: f64) -> f64 {
        self.centres[column] * if self.takes_offsets[column] { exposure } else { 1.0 }
    }

    /// Replaces a column's constant by its weighted median over `rows`, if that has a lower total
    /// loss under the loss function of `fit`, as it does for a robust loss. Columns with offsets
    /// are not changed.
    pub fn use_medians_where_better(&mut self, fit: &dyn Fit, rows: &Data<'_>) {
        for j in (0..rows.columns()).filter(|&j| !self.takes_offsets[j]) {
            let weight = |i: usize| rows.weights().map_or(1.0, |weights| weights[(i, j)]);
            let mut cells: Vec<(f64, f64)> = (0..rows.rows())
                .map(|i| (rows.values()[(i, j)], weight(i)))
                .filter(|&(y, weight)| !y.is_nan() && weight > 0.0)
                .collect();
            cells.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
            let loss = |centre: f64| -> f64 {
                cells.iter().map(|&(y, weight)| weight * fit.cell_loss(j, y, centre)).sum()
            };
            if let Some(median) = weighted_median(&cells)
                && loss(median) < loss(self.centres[j])
            {
                self.centres[j] = median;
            }
        }
    }
}

/// The lower weighted median of `sorted` pairs of a value and its weight.
fn weighted_median(sorted: &[(f64, f64)]) -> Option<f64> {
    let mut remaining = sorted.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    sorted.iter().find_map(|&(value, weight)| {
        remaining -= weight;
        (remaining <= 0.0).then_some(value)
    })
}

/// Each row's exposure, which is the exponential of its offset, or 1 if there are no offsets.
pub(super) fn exposures(rows: &Data<'_>) -> Vec<f64> {
    (0..rows.rows()).map(|i| rows.offsets().map_or(1.0, |offsets| offsets[i].exp())).collect()
}
