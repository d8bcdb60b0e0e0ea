//! Cheap signs that data breaks the model, whatever the estimator. Each looks at a sample of the rows first.

mod codes;
mod columns;
mod influence;
mod neighbours;
mod sample;

use crate::interface::{Data, Domain, Fit, Warning};

pub use influence::far_fills;

/// What is suspect in `data`, in its own units, for an estimator of this `domain`. `offset` names its offsets.
pub fn of_data(data: &Data<'_>, domain: Domain, offset: &str) -> Vec<Warning> {
    match data.is_covariance() {
        true => columns::indefinite(data).into_iter().collect(),
        false => [
            codes::heaps(data, domain),
            columns::unlogged_offsets(data, offset).into_iter().collect(),
        ]
        .concat(),
    }
}

/// The column, if any, that counts how often each pattern of the others occurs.
pub fn frequency_column(data: &Data<'_>, names: &[String]) -> Option<Warning> {
    columns::frequencies(data, names)
}

/// What is suspect in the `fit` of `data`, whose columns were divided by `scales`.
pub fn of_fit(
    fit: &dyn Fit,
    data: &Data<'_>,
    domain: Domain,
    scales: Option<&[f64]>,
) -> Vec<Warning> {
    if data.is_covariance() {
        return Vec::new();
    }
    let found = match domain {
        Domain::Real => [influence::wild_rows(fit, data), columns::rounding(fit, data, scales)],
        Domain::Binary => [columns::reversed_items(fit, data), None],
        _ => [None, None],
    };
    found.into_iter().flatten().collect()
}

/// The sign that neighbouring rows are dependent, if it is strong or `has_error_bars`.
pub fn of_row_order(
    fit: Option<&dyn Fit>,
    data: &Data<'_>,
    has_error_bars: bool,
) -> Option<Warning> {
    neighbours::dependence(fit.and_then(Fit::basis), data, has_error_bars)
}
