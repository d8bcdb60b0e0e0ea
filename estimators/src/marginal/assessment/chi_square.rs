//! A chi-square test of fit.

use statrs::distribution::{ChiSquared, ContinuousCDF};

/// A statistic that has a chi-square distribution where the model holds.
pub(super) struct ChiSquareTest {
    pub name: &'static str,
    pub statistic: f64,
    pub degrees_of_freedom: usize,
}

impl ChiSquareTest {
    /// The statistic, its degrees of freedom, its p-value and the RMSEA for so many `rows`, by name.
    /// A saturated model has none of them.
    pub(super) fn statistics(&self, rows: usize) -> Vec<(&'static str, f64)> {
        let statistic = self.statistic.max(0.0);
        let degrees = self.degrees_of_freedom as f64;
        let Ok(distribution) = ChiSquared::new(degrees) else { return Vec::new() };
        let rmsea = ((statistic - degrees).max(0.0) / (degrees * rows as f64)).sqrt();
        vec![
            (self.name, statistic),
            ("degrees_of_freedom", degrees),
            ("p_value", distribution.sf(statistic)),
            ("rmsea", rmsea),
        ]
    }
}
