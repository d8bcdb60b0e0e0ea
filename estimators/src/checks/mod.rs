//! Cheap signs that data breaks the model, whatever the estimator. Each looks at a sample of the rows first.

mod codes;
mod columns;
mod influence;
mod layout;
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

/// What suggests that the columns of `data` are not all variables. A fit that `is_scale_free` cannot be swamped.
pub fn of_layout(
    data: &Data<'_>,
    names: &[String],
    domain: Domain,
    is_scale_free: bool,
) -> Vec<Warning> {
    if data.is_covariance() {
        return Vec::new();
    }
    let whole = layout::symmetric(data).or_else(|| columns::frequencies(data, names));
    whole.map_or_else(|| layout::intruders(data, domain, is_scale_free), |warning| vec![warning])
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
