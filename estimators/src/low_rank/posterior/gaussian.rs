//! The moments of Gaussian vectors, one for each row or column of a table, and their conjugate update.

use faer::MatRef;

use crate::numerics::indexed::padded_width;
use crate::numerics::lanes::{lower_triangle, packed_index};
use crate::numerics::linalg;
use crate::numerics::vector::dot;

/// A symmetric matrix and a vector for each item (a row or a column), padded for the indexed kernels.
///
/// They are either the moments E xxᵀ and E x, or the two sides of normal equations, which are weighted sums of moments.
#[derive(Clone)]
pub(super) struct Moments {
    /// The packed lower triangles.
    pub matrices: Vec<f64>,
    pub vectors: Vec<f64>,
    /// The length of each vector, without its padding.
    width: usize,
}

impl Moments {
    /// Creates `count` items of dimension `width`, filled with zeros.
    pub fn zeros(count: usize, width: usize) -> Self {
        Self {
            matrices: vec![0.0; count * padded_width(packed_index(width, 0))],
            vectors: vec![0.0; count * padded_width(width)],
            width,
        }
    }

    pub fn clear(&mut self) {
        self.matrices.fill(0.0);
        self.vectors.fill(0.0);
    }

    /// Adds the matrices and vectors of `other`, item by item.
    pub fn add(&mut self, other: &Self) {
        let sums = self.matrices.iter_mut().chain(&mut self.vectors);
        for (sum, term) in sums.zip(other.matrices.iter().chain(&other.vectors)) {
            *sum += term;
        }
    }

    /// Returns a single item whose matrix is the weighted sum of all the matrices. Its vector is zero.
    pub fn weighted_sum(&self, weights: impl Iterator<Item = f64>) -> Self {
        let mut total = Self::zeros(1, self.width);
        for (item, weight) in weights.enumerate() {
            for (sum, entry) in total.matrices.iter_mut().zip(self.matrix(item)) {
                *sum += weight * entry;
            }
        }
        total
    }

    pub fn vector(&self, item: usize) -> &[f64] {
        &self.vectors[item * padded_width(self.width)..][..self.width]
    }

    /// Returns the packed lower triangle of the matrix of `item`.
    fn matrix(&self, item: usize) -> &[f64] {
        let length = packed_index(self.width, 0);
        &self.matrices[item * padded_width(length)..][..length]
    }

    /// Returns entry (a, b) of the matrix of `item`.
    pub fn entry(&self, item: usize, a: usize, b: usize) -> f64 {
        self.matrix(item)[packed_index(a.max(b), a.min(b))]
    }

    /// Returns the variance of coordinate `a` of `item`.
    pub fn variance(&self, item: usize, a: usize) -> f64 {
        (self.entry(item, a, a) - self.vector(item)[a].powi(2)).max(0.0)
    }

    /// Returns the packed matrix and the vector of `item`.
    fn parts_mut(&mut self, item: usize) -> (&mut [f64], &mut [f64]) {
        let length = packed_index(self.width, 0);
        (
            &mut self.matrices[item * padded_width(length)..][..length],
            &mut self.vectors[item * padded_width(self.width)..][..self.width],
        )
    }

    /// Gives `item` the moments of `distribution`.
    pub fn set(&mut self, item: usize, distribution: &DiagonalGaussian) {
        let (matrix, vector) = self.parts_mut(item);
        vector.copy_from_slice(&distribution.means);
        write_outer_product(matrix, vector);
        for (a, deviation) in distribution.deviations.iter().enumerate() {
            matrix[packed_index(a, a)] += deviation * deviation;
        }
    }

    /// Replaces the moments of every vector x by those of `map` · x.
    pub fn transform(&mut self, map: MatRef<'_, f64>) {
        let width = self.width;
        let mut square = faer::Mat::zeros(width, width);
        let mut half = square.clone();
        let mut old = vec![0.0; width];
        for item in 0..self.vectors.len() / padded_width(width) {
            let (matrix, vector) = self.parts_mut(item);
            for ((a, b), &entry) in lower_triangle(width).zip(&*matrix) {
                square[(a, b)] = entry;
                square[(b, a)] = entry;
            }
            linalg::multiply(half.as_mut(), map, square.as_ref());
            linalg::multiply(square.as_mut(), half.as_ref(), map.transpose());
            for ((a, b), entry) in lower_triangle(width).zip(matrix) {
                *entry = square[(a, b)];
            }
            old.copy_from_slice(vector);
            for (a, entry) in vector.iter_mut().enumerate() {
                *entry = map.row(a).iter().zip(&old).map(|(weight, x)| weight * x).sum();
            }
        }
    }

    /// Returns the dot product of two items' vectors, and the Frobenius inner product of their matrices.
    fn inner_products(&self, item: usize, other: &Self, other_item: usize) -> (f64, f64) {
        let matrix = self.matrix(item);
        let other_matrix = other.matrix(other_item);
        let diagonal =
            (0..self.width).map(|a| matrix[packed_index(a, a)] * other_matrix[packed_index(a, a)]);
        let frobenius = 2.0 * dot(matrix, other_matrix) - diagonal.sum::<f64>();
        (dot(self.vector(item), other.vector(other_item)), frobenius)
    }

    /// Returns E xᵀz and E (xᵀz)², where x is `item` and z is the only item of `other`, independent of x.
    pub fn moments_of_dot_product(&self, item: usize, other: &Self) -> (f64, f64) {
        self.inner_products(item, other, 0)
    }

    /// Returns E (xᵀAx − 2gᵀx), where x is `item`, and A and g are the same item of `equations`.
    pub fn expected_quadratic(&self, item: usize, equations: &Self) -> f64 {
        let (linear, quadratic) = self.inner_products(item, equations, item);
        quadratic - 2.0 * linear
    }
}

/// Writes the packed lower triangle of xxᵀ, where x is `vector`.
fn write_outer_product(matrix: &mut [f64], vector: &[f64]) {
    for (a, x) in vector.iter().enumerate() {
        for (entry, y) in matrix[packed_index(a, 0)..=packed_index(a, a)].iter_mut().zip(vector) {
            *entry = x * y;
        }
    }
}

/// A Gaussian vector with independent entries. An entry whose deviation is 0 is a constant.
#[derive(Clone)]
pub(super) struct DiagonalGaussian {
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

/// The work space for conditioning a Gaussian prior on a Gaussian likelihood.
#[derive(Default)]
pub(super) struct GaussianUpdate {
    /// The coordinates whose prior variance is positive.
    free: Vec<usize>,
    /// The Cholesky factor of their posterior precision.
    lower: Vec<f64>,
    /// The inverse of that factor.
    inverse: Vec<f64>,
    /// Their posterior mean minus their prior mean, in prior standard deviations.
    standardised: Vec<f64>,
}

impl GaussianUpdate {
    /// Writes the posterior moments of `item` under `prior` and the likelihood exp(gᵀx − xᵀAx/2), with A and
    /// g from `equations`.
    ///
    /// Returns the Kullback-Leibler divergence of that posterior from the prior. The algebra is in units of
    /// the prior's deviations D, where the precision is I + DAD, so that a vanishing deviation is harmless.
    pub fn condition(
        &mut self,
        prior: &DiagonalGaussian,
        equations: &Moments,
        posterior: &mut Moments,
        item: usize,
    ) -> f64 {
        let Self { free, lower, inverse, standardised } = self;
        let DiagonalGaussian { means, deviations } = prior;
        free.clear();
        free.extend((0..means.len()).filter(|&a| deviations[a] > 0.0));
        let size = free.len();
        lower.resize(size * size, 0.0);
        inverse.resize(size * size, 0.0);
        standardised.clear();
        let precision = equations.matrix(item);
        for (r, &a) in free.iter().enumerate() {
            for (c, &b) in free[..=r].iter().enumerate() {
                lower[r * size + c] = deviations[a] * precision[packed_index(a, b)] * deviations[b];
            }
            lower[r * size + r] += 1.0;
            let mut residual = equations.vector(item)[a];
            for (b, mean) in means.iter().enumerate().filter(|(_, mean)| **mean != 0.0) {
                residual -= precision[packed_index(a.max(b), a.min(b))] * mean;
            }
            standardised.push(deviations[a] * residual);
        }
        if !linalg::solve_small(lower, standardised, 0.0) {
            // Only rounding under extreme weights can make the precision indefinite. The prior is then the safe answer.
            posterior.set(item, prior);
            return 0.0;
        }
        invert_lower(lower, inverse, size);

        let (matrix, vector) = posterior.parts_mut(item);
        vector.copy_from_slice(means);
        for (&a, z) in free.iter().zip(&*standardised) {
            vector[a] += deviations[a] * z;
        }
        write_outer_product(matrix, vector);
        let mut divergence = 0.0;
        for (r, &a) in free.iter().enumerate() {
            for (c, &b) in free[..=r].iter().enumerate() {
                let covariance = dot(&inverse[r * size..][r..size], &inverse[c * size..][r..size]);
                matrix[packed_index(a, b)] += deviations[a] * covariance * deviations[b];
                if c == r {
                    divergence += 0.5 * (covariance + standardised[r].powi(2) - 1.0);
                }
            }
            divergence += lower[r * size + r].ln();
        }
        divergence
    }
}

/// Writes, by columns, the inverse of a lower triangular matrix that is stored by rows.
fn invert_lower(lower: &[f64], inverse: &mut [f64], size: usize) {
    for r in 0..size {
        let reciprocal = lower[r * size + r].recip();
        inverse[r * size + r] = reciprocal;
        for c in 0..r {
            let sum = dot(&lower[r * size..][c..r], &inverse[c * size..][c..r]);
            inverse[c * size + r] = -sum * reciprocal;
        }
    }
}

#[cfg(test)]
mod tests {
    use faer::{Mat, mat};

    use super::*;

    #[test]
    fn conditioning_agrees_with_the_textbook_formulas() {
        let prior =
            DiagonalGaussian { means: vec![0.5, 2.0, -1.0], deviations: vec![2.0, 0.0, 0.5] };
        let precision = mat![[3.0, 1.0, -0.5], [1.0, 2.0, 0.25], [-0.5, 0.25, 4.0]];
        let shift = [1.0, -2.0, 0.75];
        let mut equations = Moments::zeros(1, 3);
        let (matrix, vector) = equations.parts_mut(0);
        lower_triangle(3).zip(matrix).for_each(|(at, entry)| *entry = precision[at]);
        vector.copy_from_slice(&shift);
        let mut posterior = Moments::zeros(1, 3);
        let divergence = GaussianUpdate::default().condition(&prior, &equations, &mut posterior, 0);

        let free = [0, 2];
        let prior_precision = |a: usize| prior.deviations[a].powi(-2);
        let joint = Mat::from_fn(2, 2, |r, c| {
            precision[(free[r], free[c])] + if r == c { prior_precision(free[r]) } else { 0.0 }
        });
        let covariance = linalg::inverse(joint.as_ref()).unwrap();
        let right =
            free.map(|a| shift[a] - 2.0 * precision[(a, 1)] + prior_precision(a) * prior.means[a]);
        let mean = [0, 1].map(|r| covariance[(r, 0)] * right[0] + covariance[(r, 1)] * right[1]);
        let mut expected = 0.5 * linalg::log_absolute_determinant(joint) - 1.0;
        for (r, a) in free.into_iter().enumerate() {
            assert!((posterior.vector(0)[a] - mean[r]).abs() < 1e-12);
            assert!((posterior.variance(0, a) - covariance[(r, r)]).abs() < 1e-12);
            let square = covariance[(r, r)] + (mean[r] - prior.means[a]).powi(2);
            expected += 0.5 * (prior_precision(a) * square - prior_precision(a).ln());
        }
        assert!((posterior.entry(0, 0, 2) - mean[0] * mean[1] - covariance[(0, 1)]).abs() < 1e-12);
        assert_eq!(posterior.vector(0)[1], 2.0);
        assert!((divergence - expected).abs() < 1e-12);
    }
}
