//! The largest eigenvalue that is left once some factors have been removed.

/// The 95th percentile of the Tracy-Widom distribution for real matrices.
const TRACY_WIDOM_95: f64 = 0.9793;

/// The leading eigenvalue of the residual covariance, after each column is scaled to unit noise
/// variance. It is the candidate for one more factor.
#[derive(Clone, Copy, Debug)]
pub(super) struct NextFactor {
    /// Its eigenvalue. Under pure noise the eigenvalues scatter about 1.
    pub eigenvalue: f64,
    /// The mean noise variance along it, as a share of a column's total variance.
    pub noise_variance: f64,
    /// The degrees of freedom that are left among the rows.
    pub rows: f64,
    /// The degrees of freedom that are left among the columns.
    pub columns: f64,
}

impl NextFactor {
    /// The 95th percentile of the largest eigenvalue of pure noise (Johnstone, 2001).
    pub fn threshold(&self) -> f64 {
        let root_rows = (self.rows - 0.5).sqrt();
        let root_columns = (self.columns - 0.5).sqrt();
        let sum = root_rows + root_columns;
        let scale = sum * (root_rows.recip() + root_columns.recip()).cbrt();
        (sum * sum + TRACY_WIDOM_95 * scale) / self.rows
    }

    /// Whether the eigenvalue exceeds what pure noise gives, at the 5% level.
    pub fn is_significant(&self) -> bool {
        self.eigenvalue > self.threshold()
    }

    /// The variance that the factor explains, with no correction for sampling bias: (`eigenvalue`
    /// − 1) × `noise_variance`, or 0 if that is negative. The unit is the variance of one
    /// standardised column.
    pub fn apparent_variance(&self) -> f64 {
        (self.eigenvalue - 1.0).max(0.0) * self.noise_variance
    }

    /// The variance θ × `noise_variance` that the factor explains, corrected for the upward bias of
    /// a sample eigenvalue.
    ///
    /// In the spiked covariance model, a factor of strength θ has the sample eigenvalue
    /// (1 + θ)(1 + γ/θ), where γ is columns over rows (Baik and Silverstein, 2006). This solves for
    /// θ.
    pub fn variance(&self) -> f64 {
        let ratio = self.columns / self.rows;
        let excess = self.eigenvalue - 1.0 - ratio;
        let strength = (excess + (excess * excess - 4.0 * ratio).max(0.0).sqrt()) / 2.0;
        strength.max(0.0) * self.noise_variance
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Context;
    use crate::numerics::linalg;

    #[test]
    fn pure_noise_exceeds_the_threshold_one_time_in_twenty() {
        let mut rng = Context::default().rng(0);
        let trials = 2000;
        let is_significant = |_: &usize| {
            let noise = linalg::random_normal(60, 12, &mut rng);
            let largest = linalg::singular_values(noise.as_ref()).unwrap()[0];
            let eigenvalue = largest * largest / 60.0;
            NextFactor { eigenvalue, noise_variance: 1.0, rows: 60.0, columns: 12.0 }
                .is_significant()
        };
        let rate = (0..trials).filter(is_significant).count() as f64 / trials as f64;
        assert!((0.035..0.065).contains(&rate), "{rate}");
    }
}
