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
    let usable = |&j: &usize| deviations[j].is_normal();
    match (0..deviations.len()).filter(|j| !usable(j)).collect::<Vec<usize>>() {
        constant if constant.is_empty() => Ok(deviations),
        constant => Err(Error::data("the values never vary, so they cannot be standardised")
            .at(Place::columns(constant))),
    }
}

/// Each column's variance over its observed cells, and 0 where it has none.
pub fn variances(data: &Data<'_>) -> Vec<f64> {
    deviations_or_zero(data).iter().map(|deviation| deviation * deviation).collect()
}

pub(super) fn deviations_or_zero(data: &Data<'_>) -> Vec<f64> {
    let summaries = data.summaries();
    if data.is_covariance() {
        return data
            .values()
            .diagonal()
            .column_vector()
            .iter()
            .map(|variance| variance.sqrt())
            .collect();
    }
    // In units of the range, so that no square overflows or vanishes.
    let ranges: Vec<f64> = summaries.iter().map(|column| column.max - column.min).collect();
    let square = |j: usize, y: f64| ((y - summaries[j].mean) / ranges[j]).powi(2);
    let squares = data.sparse().map(|table| table.column_sums(square)).unwrap_or_else(|| {
        let mut squares = vec![0.0; data.columns()];
        for row in data.values().row_iter() {
            row.iter()
                .enumerate()
                .filter(|(_, y)| !y.is_nan())
                .for_each(|(j, &y)| squares[j] += square(j, y));
        }
        squares
    });
    let deviation = |j: usize| match ranges[j] > 0.0 {
        true => ranges[j] * (squares[j] / (summaries[j].observed - 1) as f64).sqrt(),
        false => 0.0,
    };
    (0..data.columns()).map(deviation).collect()
}
