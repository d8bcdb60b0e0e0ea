//! A few leading eigenpairs of a symmetric tridiagonal matrix T, by bisection and inverse iteration
//! (Golub and Van Loan, *Matrix Computations*, sections 8.4.1 and 8.2.2).
//!
//! The QR algorithm finds every eigenvalue through one long chain of dependent rotations, however few
//! are wanted. Here each wanted eigenvalue is bisected in a vector lane of its own.

use faer::Mat;
use pulp::Simd;

use super::distinct_rows::mix;

use super::vector::{axpy, dot, max_norm};
use crate::simd;

/// This many eigenvalues are bisected together, which hides the latency of a division.
const LANES: usize = 16;

/// This many halvings shrink an interval of width 2 to below the rounding error of 1.
const BISECTIONS: usize = 54;

/// An eigenvector needs two or three solves. One that is still inaccurate after this many is given up.
const MAX_SOLVES: usize = 6;

/// A vector is accepted if ‖Tv − λv‖ is at most this times √n, where ‖T‖ is at most 1.
const TOLERANCE: f64 = 4.0 * f64::EPSILON;

/// A tridiagonal matrix that has been scaled so that its eigenvalues lie between −1 and 1.
pub(super) struct Tridiagonal {
    diagonal: Vec<f64>,
    /// Entry i couples rows i − 1 and i. The first and the last of the n + 1 entries are 0.
    couplings: Vec<f64>,
    /// What the matrix was divided by.
    scale: f64,
}

impl Tridiagonal {
    /// The matrix with these n entries on its `diagonal`, and these n − 1 entries `below` it.
    pub(super) fn new(
        diagonal: impl Iterator<Item = f64>,
        below: impl Iterator<Item = f64>,
    ) -> Self {
        let mut diagonal: Vec<f64> = diagonal.collect();
        let mut couplings: Vec<f64> = [0.0].into_iter().chain(below).chain([0.0]).collect();
        // By Gershgorin's theorem, no eigenvalue is larger than the largest absolute row sum.
        let row_sum = |i: usize| diagonal[i].abs() + couplings[i].abs() + couplings[i + 1].abs();
        let scale = (0..diagonal.len()).map(row_sum).fold(f64::MIN_POSITIVE, f64::max);
        diagonal.iter_mut().chain(&mut couplings).for_each(|entry| *entry /= scale);
        Self { diagonal, couplings, scale }
    }

    /// The `count` + 1 largest eigenvalues in descending order, with the first `count` eigenvectors.
    /// `count` must be less than n. Returns `None` if an eigenvector does not reach full accuracy,
    /// which can happen in a large cluster of nearly equal eigenvalues.
    pub(super) fn leading_eigenpairs(&self, count: usize) -> Option<(Vec<f64>, Mat<f64>)> {
        let mut values: Vec<f64> = (0..=count)
            .step_by(LANES)
            .flat_map(|first| bisect(self, first))
            .take(count + 1)
            .collect();
        let mut vectors = Mat::zeros(self.diagonal.len(), count);
        for (a, &value) in values[..count].iter().enumerate() {
            let vector = self.inverse_iteration(value, &vectors, a)?;
            vectors.col_as_slice_mut(a).copy_from_slice(&vector);
        }
        values.iter_mut().for_each(|value| *value *= self.scale);
        Some((values, vectors))
    }

    /// Finds a unit eigenvector for `value` that is orthogonal to the first `count` of the vectors `found`.
    fn inverse_iteration(&self, value: f64, found: &Mat<f64>, count: usize) -> Option<Vec<f64>> {
        let n = self.diagonal.len();
        let factors = ShiftedLu::new(self, value);
        // An irregular start, which differs between the vectors of a repeated eigenvalue.
        let start = |i: usize| f64::from(mix(count as u64, (i + count + 1).pow(2) as u64) as i32);
        let mut vector: Vec<f64> = (0..n).map(start).collect();
        for solves in 1..=MAX_SOLVES {
            factors.solve(&mut vector);
            // Gram-Schmidt is done twice, since in a cluster the first pass cancels most of the vector.
            for _ in 0..2 {
                for other in (0..count).map(|b| found.col_as_slice(b)) {
                    let overlap = dot(other, &vector);
                    axpy(&mut vector, -overlap, other);
                }
            }
            let inverse_length = dot(&vector, &vector).sqrt().recip();
            if !inverse_length.is_normal() {
                return None;
            }
            vector.iter_mut().for_each(|entry| *entry *= inverse_length);
            if solves > 1 && self.residual(value, &vector) <= TOLERANCE * (n as f64).sqrt() {
                return Some(vector);
            }
        }
        None
    }

    /// The largest absolute entry of Tv − λv, for λ = `value` and v = `vector`.
    fn residual(&self, value: f64, vector: &[f64]) -> f64 {
        let mut residual: Vec<f64> =
            self.diagonal.iter().zip(vector).map(|(entry, v)| (entry - value) * v).collect();
        for i in 1..vector.len() {
            residual[i] += self.couplings[i] * vector[i - 1];
            residual[i - 1] += self.couplings[i] * vector[i];
        }
        max_norm(&residual)
    }
}

/// Finds the [`LANES`] eigenvalues from the `first` largest on, counting from 0.
///
/// By Sylvester's law of inertia, the number of eigenvalues above x is the number of positive pivots
/// in the LDLᵀ factorisation of T − xI.
#[pulp::with_simd(bisect = simd::arch())]
#[inline(always)]
fn bisect_with<S: Simd>(_: S, matrix: &Tridiagonal, first: usize) -> [f64; LANES] {
    let ranks: [f64; LANES] = std::array::from_fn(|lane| (first + lane) as f64);
    let mut middles = [0.0; LANES];
    let mut half_width = 1.0;
    for _ in 0..BISECTIONS {
        let mut pivots = [1.0; LANES];
        let mut above = [0.0; LANES];
        for (entry, coupling) in matrix.diagonal.iter().zip(&matrix.couplings) {
            // A pivot of 0 makes the next one infinite, which counts correctly. Only 0/0 must be avoided.
            let square = (coupling * coupling).max(f64::MIN_POSITIVE);
            for lane in 0..LANES {
                pivots[lane] = (entry - middles[lane]) - square / pivots[lane];
                above[lane] += if pivots[lane].is_sign_positive() { 1.0 } else { 0.0 };
            }
        }
        half_width *= 0.5;
        for lane in 0..LANES {
            middles[lane] += if above[lane] > ranks[lane] { half_width } else { -half_width };
        }
    }
    middles
}

/// The LU factorisation of T − λI, with partial pivoting.
struct ShiftedLu {
    steps: Vec<EliminationStep>,
}

/// The elimination of column i, which gives row i of U.
struct EliminationStep {
    /// Whether rows i and i + 1 were exchanged first.
    is_swapped: bool,
    /// The multiple of the pivot row that was subtracted from the other row.
    multiplier: f64,
    inverse_pivot: f64,
    /// The two entries of U to the right of the pivot.
    upper: [f64; 2],
}

impl ShiftedLu {
    fn new(matrix: &Tridiagonal, shift: f64) -> Self {
        let Tridiagonal { diagonal, couplings, .. } = matrix;
        let n = diagonal.len();
        let mut steps = Vec::with_capacity(n);
        // Each row is given by its entries in columns i, i + 1 and i + 2.
        let mut row = [diagonal[0] - shift, couplings[1], 0.0];
        for i in 1..=n {
            let below = if i < n {
                [couplings[i], diagonal[i] - shift, couplings[i + 1]]
            } else {
                [0.0; 3]
            };
            let is_swapped = below[0].abs() > row[0].abs();
            let (pivot_row, other) = if is_swapped { (below, row) } else { (row, below) };
            // The matrix is singular on purpose, so a pivot may vanish.
            let inverse_pivot = pivot_row[0].abs().max(f64::EPSILON).copysign(pivot_row[0]).recip();
            let multiplier = other[0] * inverse_pivot;
            let upper = [pivot_row[1], pivot_row[2]];
            row = [other[1] - multiplier * upper[0], other[2] - multiplier * upper[1], 0.0];
            steps.push(EliminationStep { is_swapped, multiplier, inverse_pivot, upper });
        }
        Self { steps }
    }

    /// Replaces `vector` by (T − λI)⁻¹ `vector`.
    fn solve(&self, vector: &mut [f64]) {
        let last = vector.len() - 1;
        let mut current = vector[0];
        for (i, step) in self.steps[..last].iter().enumerate() {
            let below = vector[i + 1];
            let (pivot, other) = if step.is_swapped { (below, current) } else { (current, below) };
            vector[i] = pivot;
            current = other - step.multiplier * pivot;
        }
        vector[last] = current;
        let mut later = [0.0; 2];
        for (entry, step) in vector.iter_mut().zip(&self.steps).rev() {
            *entry =
                (*entry - step.upper[1] * later[1] - step.upper[0] * later[0]) * step.inverse_pivot;
            later = [*entry, later[0]];
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;

    #[test]
    fn the_second_difference_matrix_has_its_known_eigenpairs() {
        let n = 50;
        let matrix = Tridiagonal::new((0..n).map(|_| 2.0), (1..n).map(|_| 1.0));
        simd::on_each_arch(|| {
            let (values, vectors) = matrix.leading_eigenpairs(20).unwrap();
            for a in 0..20 {
                let angle = PI * (a + 1) as f64 / (n + 1) as f64;
                assert!((values[a] - 2.0 - 2.0 * angle.cos()).abs() < 1e-14);
                let overlap: f64 =
                    (0..n).map(|i| vectors[(i, a)] * (angle * (i + 1) as f64).sin()).sum();
                assert!((overlap.powi(2) * 2.0 / (n + 1) as f64 - 1.0).abs() < 1e-13);
            }
        });
    }
}
