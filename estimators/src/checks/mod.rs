//! Cheap signs that data breaks the model, whatever the estimator. Each looks at a sample of the rows first.

mod codes;
mod columns;
mod composites;
mod excerpt;
mod influence;
mod layout;
mod neighbours;
mod new_levels;
mod sample;
mod scale_ends;
mod suspicion;

use crate::core::{Data, Domain, Fit, Warning};

pub use influence::far_fills;
pub use new_levels::{categories, new_levels};
pub use suspicion::Suspicion;

/// What is suspect in `data`, in its own units, for an estimator of this `domain`. `offset` names its offsets.
pub fn of_data(data: &Data<'_>, domain: Domain, offset: &str) -> Vec<Suspicion> {
    if data.is_covariance() {
        return columns::indefinite(data).map(Suspicion::Possible).into_iter().collect();
    }
    // The zeros of a sparse table are no code, and its counts have tails of their own.
    let mut found = match data.sparse() {
        Some(table) => excerpt::pooled(table, |pooled| codes::heaps(pooled, domain)),
        None => codes::heaps(data, domain),
    };
    if found.is_empty() && data.sparse().is_none() {
        found.extend(scale_ends::code_beside_scale(data).map(Suspicion::Possible));
    }
    if data.offsets().is_some() {
        let unlogged = |data: &Data<'_>| Vec::from_iter(columns::unlogged_offsets(data, offset));
        found.extend(excerpt::of(data, unlogged).into_iter().map(Suspicion::Certain));
    }
    found
}

/// What suggests that the columns of `data` are not all variables. A fit that `is_scale_free` cannot be swamped.
pub fn of_layout(
    data: &Data<'_>,
    names: &[String],
    domain: Domain,
    is_scale_free: bool,
) -> Vec<Suspicion> {
    if data.is_covariance() {
        return Vec::new();
    }
    let mut found = excerpt::of(data, |data| layout::intruders(data, domain, is_scale_free));
    if data.sparse().is_none() {
        if let Some(whole) = layout::symmetric(data).or_else(|| columns::frequencies(data, names)) {
            return vec![whole];
        }
        found.extend(composites::composite(data, names));
    }
    found.into_iter().map(Suspicion::Possible).collect()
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
    } else if data.sparse().is_some() {
        let wild = |data: &Data<'_>| influence::wild_rows(fit, data).into_iter().collect();
        return if domain == Domain::Real && !fit.traits().has_sources {
            excerpt::of(data, wild)
        } else {
            Vec::new()
        };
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
    let basis = fit.and_then(Fit::basis).filter(|_| data.sparse().is_none());
    excerpt::of(data, |data| {
        neighbours::dependence(basis, data, has_error_bars).into_iter().collect()
    })
    .pop()
}
