//! A test of fit.

use statrs::distribution::{ChiSquared, ContinuousCDF};

/// A statistic that is chi-square where the model holds.
pub(crate) struct Test {
    pub name: &'static str,
    pub statistic: f64,
    pub freedom: usize,
}

impl Test {
    /// It, its degrees of freedom, its p-value and the RMSEA for so many `rows`, by name.
    pub(crate) fn figures(&self, rows: usize) -> Vec<(&'static str, f64)> {
        let (statistic, freedom) = (self.statistic.max(0.0), self.freedom as f64);
        let Ok(law) = ChiSquared::new(freedom) else { return Vec::new() };
        let rmsea = ((statistic - freedom).max(0.0) / (freedom * rows as f64)).sqrt();
        vec![
            (self.name, statistic),
            ("degrees_of_freedom", freedom),
            ("p_value", law.sf(statistic)),
            ("rmsea", rmsea),
        ]
    }
}
