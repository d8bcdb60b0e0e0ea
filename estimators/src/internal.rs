//! Shared with latentkit's other crates. It is no part of the public interface, and may change.

pub use crate::interface::error::unknown_name;
pub use crate::interface::settings::{Declared, plain_words, rules};

/// Lets the fits under `context` share work. They must all be fits of the same data.
pub fn sharing(context: crate::Context) -> crate::Context {
    context.sharing()
}

/// The singular values of `matrix`, descending.
pub fn singular_values(matrix: faer::MatRef<'_, f64>) -> crate::Result<Vec<f64>> {
    Ok(crate::numerics::linalg::thin_svd(matrix)?.values)
}

/// `value` to `digits` significant digits, with an exponent only when it is very large or small.
pub fn significant(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let exponent = value.abs().log10().floor() as i64;
    if (-4..9).contains(&exponent) {
        format!("{value:.*}", (digits as i64 - 1 - exponent).max(0) as usize)
    } else {
        format!("{value:.*e}", digits.saturating_sub(1))
    }
}

/// An orthonormal basis of `matrix`'s columns, which must be independent.
pub fn orthonormal_basis(matrix: faer::MatRef<'_, f64>) -> crate::Result<faer::Mat<f64>> {
    crate::compare::orthonormal_basis(matrix, "the matrix")
}
