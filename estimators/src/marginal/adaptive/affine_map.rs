//! The map that carries a standard rule's nodes to a row's posterior.

/// Takes the row vector z to `centre` + z × `factor`, and so N(0, I) to a normal distribution about the centre.
#[derive(Clone)]
pub(super) struct AffineMap {
    pub centre: Vec<f64>,
    /// A lower triangular k × k matrix, stored by rows.
    pub factor: Vec<f64>,
}

impl AffineMap {
    pub(super) fn identity(k: usize) -> Self {
        let factor = (0..k * k).map(|index| f64::from(index / k == index % k)).collect();
        Self { centre: vec![0.0; k], factor }
    }

    /// The map to the normal distribution about `centre` whose precision has this lower `cholesky` factor.
    pub(super) fn from_precision(centre: Vec<f64>, cholesky: &[f64]) -> Self {
        let k = centre.len();
        let mut inverse = vec![0.0; k * k];
        for a in 0..k {
            for b in 0..=a {
                let known: f64 = (b..a).map(|c| cholesky[a * k + c] * inverse[c * k + b]).sum();
                inverse[a * k + b] = (f64::from(a == b) - known) / cholesky[a * k + a];
            }
        }
        Self { centre, factor: inverse }
    }

    /// The map that applies `inner` first, and then this one.
    pub(super) fn compose(&self, inner: &Self) -> Self {
        let k = self.centre.len();
        let times_factor =
            |row: &[f64], b: usize| (b..k).map(|a| row[a] * self.factor[a * k + b]).sum::<f64>();
        Self {
            centre: (0..k).map(|b| self.centre[b] + times_factor(&inner.centre, b)).collect(),
            factor: (0..k * k)
                .map(|index| times_factor(&inner.factor[index / k * k..], index % k))
                .collect(),
        }
    }

    /// The log of the determinant of `factor`, which is the log Jacobian of the map.
    pub(super) fn log_determinant(&self) -> f64 {
        self.factor.iter().step_by(self.centre.len() + 1).product::<f64>().ln()
    }
}
