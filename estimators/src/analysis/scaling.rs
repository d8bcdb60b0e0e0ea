//! The scale of each column, for fits on standardised data.

use crate::core::{Data, Error, Place, Result};

/// Each column's standard deviation over its observed cells (divisor n − 1), or the square roots of a
/// covariance's diagonal. A column that never varies is refused, since it cannot be divided by its own.
///
/// ```
/// # use latentkit_estimators::{Data, faer::mat, standard_deviations};
/// let y = mat![[1.0], [f64::NAN], [3.0], [5.0]];
/// assert_eq!(standard_deviations(&Data::new(y.as_ref())?)?, [2.0]);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
pub fn standard_deviations(data: &Data<'_>) -> Result<Vec<f64>> {
    let deviations = deviations_or_zero(data);
    let constant: Vec<usize> =
        (0..data.columns()).filter(|&j| !deviations[j].is_normal()).collect();
    if constant.is_empty() { Ok(deviations) } else { Err(constant_columns_error(constant)) }
}

/// The error which says that these `columns` are constant, and so cannot be standardised.
pub(super) fn constant_columns_error(columns: Vec<usize>) -> Error {
    Error::data("the values never vary, so they cannot be standardised").at(Place::columns(columns))
}

/// Each column's variance over its observed cells, or 0 for a constant column.
pub fn variances(data: &Data<'_>) -> Vec<f64> {
    deviations_or_zero(data).iter().map(|deviation| deviation * deviation).collect()
}

/// Each column's standard deviation over its observed cells, or 0 for a constant column.
pub(super) fn deviations_or_zero(data: &Data<'_>) -> Vec<f64> {
    let d = data.columns();
    if data.is_covariance() {
        return (0..d).map(|j| data.values()[(j, j)].sqrt()).collect();
    }
    // Working in units of the range keeps the squares from overflowing or underflowing.
    let summaries = data.summaries();
    let ranges: Vec<f64> = summaries.iter().map(|column| column.max - column.min).collect();
    let square = |j: usize, y: f64| ((y - summaries[j].mean) / ranges[j]).powi(2);
    let mut squares = vec![0.0; d];
    if let Some(table) = data.sparse() {
        squares = table.column_sums(square);
    } else {
        for row in data.values().row_iter() {
            for (j, &y) in row.iter().enumerate().filter(|(_, y)| !y.is_nan()) {
                squares[j] += square(j, y);
            }
        }
    }
    let deviation = |j: usize| ranges[j] * (squares[j] / (summaries[j].observed - 1) as f64).sqrt();
    (0..d).map(|j| if ranges[j] > 0.0 { deviation(j) } else { 0.0 }).collect()
}
