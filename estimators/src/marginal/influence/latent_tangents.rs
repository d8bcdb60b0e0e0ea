//! The directions in which an estimated distribution of the latent can vary, as nuisance parameters.
//!
//! The fit's own parameters of the density g are of no use for this: many mixture weights are 0, on their
//! bound. So g is varied as g(1 + τT), for functions T that are orthogonal to the polynomials up to degree 2
//! and so keep the latent's mean and covariance. A row's score in τ is the posterior mean of T.
//!
//! The functions are the orthonormal polynomials of some higher degrees, and the scores of shifting and
//! stretching g, less their parts up to degree 2. The latter hold what polynomials miss of a density with
//! sharp modes. Their posterior means are linear in the scores of the intercepts and the slopes.

use faer::{Mat, MatRef};

use crate::core::{Error, Result};
use crate::influence::singular_information;
use crate::marginal::latent::FittedLatent;
use crate::marginal::parameters::ParameterLayout;
use crate::numerics::linalg::{self, Cholesky};

/// The highest degree of a polynomial in one axis, and of one in several.
const MAX_DEGREE: usize = 6;
const MAX_JOINT_DEGREE: usize = 4;

/// The power of each axis in a product of them.
type Monomial = Vec<usize>;

/// The map that adds ε times `source` to the latent's `axis`, where source 0 is the constant 1 and source
/// a + 1 is axis a.
struct AffineMove {
    axis: usize,
    source: usize,
}

pub(super) struct LatentTangents {
    /// The monomials in ascending order of degree, from the constant on.
    monomials: Vec<Monomial>,
    /// The factor of their Gram matrix under g, whose inverse makes them orthonormal.
    factor: Cholesky,
    moves: Vec<AffineMove>,
    /// The rate at which each move changes the mean of each orthonormal polynomial up to degree 2.
    low_degree_parts: Mat<f64>,
}

/// The degree of a `monomial`.
fn degree(monomial: &[usize]) -> usize {
    monomial.iter().sum()
}

/// The value of a `monomial` at node `q`.
fn evaluate(monomial: &[usize], nodes: MatRef<'_, f64>, q: usize) -> f64 {
    let powers = monomial.iter().enumerate().filter(|(_, power)| **power > 0);
    powers.map(|(a, &power)| nodes[(q, a)].powi(power as i32)).product()
}

/// The monomials in `rank` axes up to `max_degree`, in ascending order of degree. If the axes are
/// `independent`, each monomial is in one axis alone.
fn monomials(rank: usize, max_degree: usize, independent: bool) -> Vec<Monomial> {
    let mut all = vec![vec![0; rank]];
    let mut next = 0;
    while next < all.len() && degree(&all[next]) < max_degree {
        // Raising only the last axis that occurs, or a later one, reaches each monomial once.
        let last = all[next].iter().rposition(|&power| power > 0);
        let end = last.filter(|_| independent).map_or(rank, |last| last + 1);
        for axis in last.unwrap_or(0)..end {
            let mut raised = all[next].clone();
            raised[axis] += 1;
            all.push(raised);
        }
        next += 1;
    }
    all
}

impl LatentTangents {
    /// The tangents at a learned `latent` of this `rank`, or at one with independent axes.
    pub(super) fn new(latent: &FittedLatent, rank: usize) -> Result<Self> {
        let independent = !latent.axes.is_empty();
        if !independent && latent.mixture.is_none() {
            return Err(Error::unsupported("the model was saved without its latent's density"));
        }
        let max_degree = if independent || rank == 1 { MAX_DEGREE } else { MAX_JOINT_DEGREE };
        let axis_moments: Vec<Vec<f64>> = (latent.axes.iter().map(|axis| axis.tabulated()))
            .map(|density| {
                (0..=2 * max_degree as i32).map(|power| density.mean(|u| u.powi(power))).collect()
            })
            .collect();
        let moment = |monomial: &[usize]| -> f64 {
            if independent {
                return monomial
                    .iter()
                    .zip(&axis_moments)
                    .map(|(&power, moments)| moments[power])
                    .product();
            }
            let weights = latent.weights.iter().enumerate();
            weights.map(|(q, weight)| weight * evaluate(monomial, latent.nodes.as_ref(), q)).sum()
        };

        let monomials = monomials(rank, max_degree, independent);
        let gram = Mat::from_fn(monomials.len(), monomials.len(), |r, s| {
            let product: Monomial =
                monomials[r].iter().zip(&monomials[s]).map(|(a, b)| a + b).collect();
            if s <= r { moment(&product) } else { 0.0 }
        });
        let factor = Cholesky::new(gram).ok_or_else(singular_information)?;

        let moves: Vec<AffineMove> = (0..rank)
            .flat_map(|axis| (0..=rank).map(move |source| AffineMove { axis, source }))
            .filter(|step| !independent || step.source == 0 || step.source == step.axis + 1)
            .collect();
        let mut rates = Mat::from_fn(monomials.len(), moves.len(), |r, index| {
            let AffineMove { axis, source } = moves[index];
            let mut derivative = monomials[r].clone();
            let power = derivative[axis];
            if power == 0 {
                return 0.0;
            }
            derivative[axis] -= 1;
            if let Some(source_axis) = source.checked_sub(1) {
                derivative[source_axis] += 1;
            }
            power as f64 * moment(&derivative)
        });
        factor.forward(rates.as_mut());
        let low_count = monomials.iter().filter(|monomial| degree(monomial) <= 2).count();
        Ok(Self {
            monomials,
            factor,
            moves,
            low_degree_parts: rates.subrows(0, low_count).to_owned(),
        })
    }

    /// The number of functions whose posterior means the scores need.
    pub(super) fn function_count(&self) -> usize {
        self.monomials.len()
    }

    /// The values of those functions at the Q × k `nodes`, with a column for each function.
    pub(super) fn functions(&self, nodes: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(nodes.nrows(), self.monomials.len(), |q, r| {
            evaluate(&self.monomials[r], nodes, q)
        })
    }

    /// The scores along the tangents, given the posterior `means` of the functions and the `scores` of the
    /// parameters at `point`. All three have a column for each perturbation.
    pub(super) fn scores(
        &self,
        means: MatRef<'_, f64>,
        scores: MatRef<'_, f64>,
        layout: ParameterLayout,
        point: &[f64],
    ) -> Mat<f64> {
        let mut polynomials = means.to_owned();
        self.factor.forward(polynomials.as_mut());
        let (low, high) = polynomials.split_at_row(self.low_degree_parts.nrows());
        // Moving the latent has the same effect on the likelihood as these changes in the coefficients.
        let mut directions = Mat::zeros(self.moves.len(), scores.nrows());
        for (index, AffineMove { axis, source }) in self.moves.iter().enumerate() {
            for j in 0..layout.columns {
                directions[(index, layout.intercept_index(j) + source)] =
                    point[layout.slope_index(j, *axis)];
            }
        }
        let mut along_moves = linalg::product(directions.as_ref(), scores);
        linalg::multiply_add(along_moves.as_mut(), -1.0, self.low_degree_parts.transpose(), low);
        faer::concat![[along_moves], [high]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_monomial_is_listed_once() {
        // There are C(k + D, D) monomials in k axes up to degree D.
        assert_eq!(monomials(3, 4, false).len(), 35);
        assert_eq!(monomials(5, 6, true).len(), 31);
        assert_eq!(monomials(2, 2, false), [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]);
    }
}
