//! Computes the row offsets of the Poisson models from the data.
//!
//! A row's offset is added to the log mean of each of its cells.

use crate::core::{Absent, Data, Error, Offset, Place, Result};

impl Offset {
    /// The offset of each row of `data`: the logarithm of its total under `RowTotals`, and
    /// otherwise the data's own offsets if it has any.
    ///
    /// `RowTotals` refuses incomplete or empty rows, and data with offsets of its own. `Column`
    /// refuses data without them.
    pub(crate) fn resolve(&self, data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        match (self, data.offsets()) {
            (Self::RowTotals, Some(_)) => {
                Err(Error::setting("offset", "`row-totals` would override the data's own offsets"))
            }
            (Self::RowTotals, None) => log_row_totals(data).map(Some),
            (Self::Column(name), None) => Err(Error::setting(
                "offset",
                format!("the offsets `{name}` were not given with the data"),
            )),
            (_, offsets) => Ok(offsets.map(<[f64]>::to_vec)),
        }
    }

    /// The setting that a fit of `data` stores. `None` and `Auto` become `Column` if the data has
    /// offsets, so that new rows must have offsets too. Otherwise `Auto` becomes `None`.
    pub(crate) fn as_fitted(&self, data: &Data<'_>) -> Self {
        match (self, data.offsets()) {
            (Self::None | Self::Auto, Some(_)) => Self::Column("offset".to_owned()),
            (Self::Auto, None) => Self::None,
            _ => self.clone(),
        }
    }

    /// Works as [`resolve`](Self::resolve), but a row that is incomplete or empty gets an [estimated total](Self::log_totals).
    pub(crate) fn estimate(&self, data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        match (self, data.offsets()) {
            (Self::RowTotals, None) => Ok(Some(Self::log_totals(data, &Self::column_shares(data)))),
            _ => self.resolve(data),
        }
    }

    /// Each column's mean count over its observed cells of positive weight, as a share of the sum
    /// of those means.
    pub(crate) fn column_shares(data: &Data<'_>) -> Vec<f64> {
        let d = data.columns();
        let mut means = data.centre(true);
        if data.weights().is_some() {
            let mut counts = vec![0.0; d];
            means.fill(0.0);
            data.for_each_cell(&vec![true; d], |_, j, y, weight| {
                if weight > 0.0 {
                    counts[j] += 1.0;
                    means[j] += (y - means[j]) / counts[j];
                }
            });
        }
        let total = means.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        means.iter().map(|mean| mean / total).collect()
    }

    /// The logarithm of each row's estimated total, which is the sum of its observed cells divided
    /// by the sum of the `shares` of their columns. Cells of weight 0 count as missing, and a sum
    /// of cells below `EMPTY_ROW_TOTAL` is raised to that.
    pub(crate) fn log_totals(data: &Data<'_>, shares: &[f64]) -> Vec<f64> {
        let (n, d) = data.shape();
        let mut totals = vec![0.0; n];
        let mut observed_share = vec![0.0; n];
        if data.missing_cells() == 0 && data.weights().is_none() {
            totals = row_totals(data);
        } else {
            data.for_each_cell(&vec![true; d], |i, j, y, weight| {
                if weight > 0.0 {
                    totals[i] += y;
                    observed_share[i] += shares[j];
                }
            });
        }
        let log_total = |(total, observed_share): (&f64, f64)| {
            total.max(EMPTY_ROW_TOTAL).ln()
                - if observed_share > 0.0 { observed_share.ln() } else { 0.0 }
        };
        totals.iter().zip(observed_share).map(log_total).collect()
    }
}

/// A row without counts is given half a count, the usual continuity correction.
const EMPTY_ROW_TOTAL: f64 = 0.5;

/// Each row's total, or NaN if it is incomplete.
fn row_totals(data: &Data<'_>) -> Vec<f64> {
    match data.sparse() {
        Some(table) => {
            let is_complete = |i: usize| match table.absent() {
                Absent::Zero => table.hidden_in(i).is_none(),
                Absent::Missing => table.row(i).1.len() == data.columns(),
            };
            let total =
                |i: usize| if is_complete(i) { table.row(i).1.iter().sum() } else { f64::NAN };
            (0..data.rows()).map(total).collect()
        }
        None => data.values().row_iter().map(|row| row.iter().sum()).collect(),
    }
}

/// The logarithm of each row's total. Incomplete and empty rows are refused.
fn log_row_totals(data: &Data<'_>) -> Result<Vec<f64>> {
    let totals = row_totals(data);
    let unusable: Vec<usize> =
        (0..totals.len()).filter(|&i| totals[i].is_nan() || totals[i] <= 0.0).collect();
    if !unusable.is_empty() {
        let detail = "the offset `row-totals` needs complete rows with a positive total; give the offsets as a column, or drop these rows";
        return Err(Error::data(detail).at(Place::rows(unusable)));
    }
    Ok(totals.into_iter().map(f64::ln).collect())
}
