//! Twice the log-likelihood that a cell loses at `mean`, against a perfect fit.

/// A mean that has rounded to 0 or 1 counts as the nearest that an f64 can tell from it.
pub(crate) fn bernoulli(y: f64, mean: f64) -> f64 {
    -2.0 * (if y > 0.0 { mean } else { 1.0 - mean }).clamp(0.5 * f64::EPSILON, 1.0).ln()
}

pub(crate) fn poisson(y: f64, mean: f64) -> f64 {
    let log_ratio = if y > 0.0 { y.ln() - mean.max(f64::MIN_POSITIVE).ln() } else { 0.0 };
    2.0 * (y * log_ratio - y + mean)
}
