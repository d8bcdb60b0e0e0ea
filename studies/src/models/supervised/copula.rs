//! The Gaussian copula that correlates the supervised model's latents.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, choices, linalg};
use rand::rngs::ChaCha8Rng;

use crate::models::distributions::BaseDistribution;

choices! {
    /// Which pairs of latents are correlated.
    pub(crate) enum Dependence {
        Independent,
        /// ρ for every pair.
        Equal,
        /// ρᵐ for latents that are m apart.
        Chain,
        /// As given.
        Matrix,
    }
}

/// A Gaussian copula.
pub(super) enum Copula {
    /// This correlation for every pair, from one common factor.
    Equicorrelated(f64),
    /// The lower Cholesky factor of the correlations.
    Cholesky(Mat<f64>),
}

impl Copula {
    /// The copula of `dim` latents, unless they are independent. `dependence` decides whether it uses the
    /// correlation `rho` or the `given` matrix.
    pub(super) fn new(
        dependence: Dependence,
        dim: usize,
        rho: f64,
        given: &[Vec<f64>],
    ) -> Result<Option<Self>> {
        let (correlations, setting) = match dependence {
            Dependence::Independent => return Ok(None),
            Dependence::Equal if rho >= 0.0 => return Ok(Some(Self::Equicorrelated(rho))),
            Dependence::Equal => {
                (Mat::from_fn(dim, dim, |i, j| if i == j { 1.0 } else { rho }), "correlation")
            }
            Dependence::Chain => {
                (Mat::from_fn(dim, dim, |i, j| rho.powi(i.abs_diff(j) as i32)), "correlation")
            }
            Dependence::Matrix => (parse_correlation_matrix(given, dim)?, "correlation_matrix"),
        };
        let impossible = || {
            let detail =
                format!("no {dim} latents have these correlations: they are not positive definite");
            Error::setting(setting, detail)
        };
        Ok(Some(Self::Cholesky(linalg::lower_factor(correlations).ok_or_else(impossible)?)))
    }

    /// Draws n × d standard normal values with the copula's correlations.
    pub(super) fn draw(&self, n: usize, d: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
        match self {
            Self::Equicorrelated(rho) => {
                // The last column is the common factor.
                let draws = BaseDistribution::Gaussian.matrix(n, d + 1, rng);
                let common = rho.sqrt();
                let unique = (1.0 - rho).sqrt();
                Mat::from_fn(n, d, |i, j| common * draws[(i, d)] + unique * draws[(i, j)])
            }
            Self::Cholesky(factor) => linalg::product(
                BaseDistribution::Gaussian.matrix(n, d, rng).as_ref(),
                factor.transpose(),
            ),
        }
    }
}

/// Checks that `rows` form a symmetric `dim` × `dim` matrix with a unit diagonal, and returns it.
fn parse_correlation_matrix(rows: &[Vec<f64>], dim: usize) -> Result<Mat<f64>> {
    let refuse = |detail: String| Err(Error::setting("correlation_matrix", detail));
    if rows.len() != dim || rows.iter().any(|row| row.len() != dim) {
        return refuse(format!("must be {dim} lists of {dim} numbers, since `dim` is {dim}"));
    }
    let mut cells = (0..dim).flat_map(|i| (0..=i).map(move |j| (i, j)));
    match cells.find(|&(i, j)| rows[i][j] != if i == j { 1.0 } else { rows[j][i] }) {
        Some((i, j)) => refuse(format!(
            "must be symmetric with ones on its diagonal; see row {}, column {}",
            i + 1,
            j + 1
        )),
        None => Ok(Mat::from_fn(dim, dim, |i, j| rows[i][j])),
    }
}
