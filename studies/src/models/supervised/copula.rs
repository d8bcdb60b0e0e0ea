//! The correlations that join the supervised model's latents.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, choices, linalg};
use rand::rngs::ChaCha8Rng;

use crate::models::distributions::Shape;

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
    Common(f64),
    /// The lower Cholesky factor of the correlations.
    Factored(Mat<f64>),
}

impl Copula {
    /// The copula of `dim` latents, unless they are independent.
    pub(super) fn new(
        dependence: Dependence,
        dim: usize,
        (rho, given): (f64, &[Vec<f64>]),
    ) -> Result<Option<Self>> {
        let (correlations, setting) = match dependence {
            Dependence::Independent => return Ok(None),
            Dependence::Equal if rho >= 0.0 => return Ok(Some(Self::Common(rho))),
            Dependence::Equal => {
                (Mat::from_fn(dim, dim, |i, j| if i == j { 1.0 } else { rho }), "correlation")
            }
            Dependence::Chain => {
                (Mat::from_fn(dim, dim, |i, j| rho.powi(i.abs_diff(j) as i32)), "correlation")
            }
            Dependence::Matrix => (checked(given, dim)?, "correlation_matrix"),
        };
        let impossible = || {
            let detail =
                format!("no {dim} latents have these correlations: they are not positive definite");
            Error::setting(setting, detail)
        };
        Ok(Some(Self::Factored(linalg::lower_factor(correlations).ok_or_else(impossible)?)))
    }

    /// n × d standard normal values with its correlations.
    pub(super) fn draw(&self, (n, d): (usize, usize), rng: &mut ChaCha8Rng) -> Mat<f64> {
        match self {
            Self::Common(rho) => {
                let (draws, common, own) =
                    (Shape::Gaussian.matrix((n, d + 1), rng), rho.sqrt(), (1.0 - rho).sqrt());
                Mat::from_fn(n, d, |i, j| common * draws[(i, d)] + own * draws[(i, j)])
            }
            Self::Factored(factor) => {
                linalg::product(Shape::Gaussian.matrix((n, d), rng).as_ref(), factor.transpose())
            }
        }
    }
}

fn checked(rows: &[Vec<f64>], dim: usize) -> Result<Mat<f64>> {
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
