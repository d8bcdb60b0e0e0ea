//! Cheap tests of whether data violates the model, whatever the estimator.
//!
//! Each test looks at a subsample of the rows first, so that clean data costs little.

mod autocorrelation;
mod composites;
mod covariance;
mod frequencies;
mod identifiers;
mod imputation;
mod missing_codes;
mod new_levels;
mod offsets;
mod outliers;
mod reversed_items;
mod rounding;
mod sample;
mod scale_ends;
mod sparse;
mod suspicion;

use crate::core::{Data, Domain, Fit, Warning};

pub use imputation::check_imputed_cells;
pub use new_levels::{categories, check_new_levels};
pub use suspicion::Suspicion;

/// Checks the values of `data`, in their original units, for an estimator of this `domain`. It
/// looks for missing-value codes, for exposures that were given as offsets without taking their
/// logarithm, and for a covariance matrix that is not positive semidefinite. Messages call the
/// offsets `offset_name`.
pub fn check_values(data: &Data<'_>, domain: Domain, offset_name: &str) -> Vec<Suspicion> {
    if data.is_covariance() {
        return Vec::from_iter(covariance::check_definiteness(data).map(Suspicion::Possible));
    }
    let find_codes = |data: &Data<'_>| missing_codes::find_codes(data, domain);
    let mut found = match data.sparse() {
        Some(table) => sparse::check_pooled_entries(table, find_codes),
        None => find_codes(data),
    };
    if found.is_empty() && data.sparse().is_none() {
        found.extend(scale_ends::find_code_beside_scale(data).map(Suspicion::Possible));
    }
    if data.offsets().is_some() {
        let check = |data: &Data<'_>| offsets::check_log_scale(data, offset_name);
        found.extend(sparse::check_dense_columns(data, check).into_iter().map(Suspicion::Certain));
    }
    found
}

/// Checks that the rows of `data` are observations and that its columns, with these `names`, are
/// variables. It looks for a symmetric matrix, a column of frequencies, identifiers, and totals of
/// other columns. One column with a huge variance is no problem for an estimator that
/// `is_scale_invariant`.
pub fn check_layout(
    data: &Data<'_>,
    names: &[String],
    domain: Domain,
    is_scale_invariant: bool,
) -> Vec<Suspicion> {
    if data.is_covariance() {
        return Vec::new();
    }
    let check = |data: &Data<'_>| identifiers::find_identifiers(data, domain, is_scale_invariant);
    let mut found = sparse::check_dense_columns(data, check);
    if data.sparse().is_none() {
        // If the table as a whole was misread, warnings about its columns would only distract.
        let misreading = covariance::check_symmetry(data)
            .or_else(|| frequencies::find_frequency_column(data, names));
        if let Some(misreading) = misreading {
            return vec![misreading];
        }
        found.extend(composites::find_composite(data, names));
    }
    found.into_iter().map(Suspicion::Possible).collect()
}

/// Checks the `fit` of `data` for influential outliers and components made of rounding error if the
/// estimator's `domain` is real, and for reverse-keyed items if it is binary. `scales` holds what
/// the columns were divided by, if they were standardised.
pub fn check_fit(
    fit: &dyn Fit,
    data: &Data<'_>,
    domain: Domain,
    scales: Option<&[f64]>,
) -> Vec<Warning> {
    let find_outliers = |data: &Data<'_>| outliers::find_influential_rows(fit, data);
    let is_sparse = data.sparse().is_some();
    let mut found = Vec::new();
    match domain {
        _ if data.is_covariance() => {}
        // The sources of a fit cannot be computed from only some of its columns.
        Domain::Real if is_sparse && fit.traits().has_sources => {}
        Domain::Real if is_sparse => found = sparse::check_dense_columns(data, find_outliers),
        Domain::Real => {
            found.extend(find_outliers(data));
            found.extend(rounding::find_rounding_component(fit, data, scales));
        }
        Domain::Binary if !is_sparse => {
            found.extend(reversed_items::find_reversed_items(fit, data))
        }
        _ => {}
    }
    found
}

/// Checks for autocorrelation between consecutive rows, in the columns of `data` and along the
/// leading directions of the `fit`, if there is one. Weak dependence is reported only if the result
/// `has_error_bars`.
pub fn check_row_order(
    fit: Option<&dyn Fit>,
    data: &Data<'_>,
    has_error_bars: bool,
) -> Option<Warning> {
    let basis = fit.and_then(Fit::basis).filter(|_| data.sparse().is_none());
    let check =
        |data: &Data<'_>| autocorrelation::check_autocorrelation(basis, data, has_error_bars);
    sparse::check_dense_columns(data, check).pop()
}
