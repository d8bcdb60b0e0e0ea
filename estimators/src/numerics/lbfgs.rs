//! The preconditioned limited-memory BFGS approximation of an inverse Hessian.
//!
//! The notation is that of Nocedal and Wright, *Numerical Optimization*, section 7.2. A step
//! s = xₖ₊₁ − xₖ and the change in the gradient y = ∇fₖ₊₁ − ∇fₖ form a curvature pair. The inverse
//! Hessian H is the initial matrix H₀ = γP⁻¹ after a BFGS update with each stored pair, where P is
//! a [`Preconditioner`] and γ is the initial scaling. The search direction is −H∇f.
//!
//! The line search and the stopping rule stay with each solver, since they depend on how exactly
//! its objective can be evaluated. A smooth problem that needs no preconditioner should use
//! [`minimise`](super::minimise::minimise), which has both.

use std::collections::VecDeque;

use super::vector::{axpy, dot};

/// A positive definite approximation P of the Hessian, for which linear systems are cheap to solve.
pub(crate) trait Preconditioner {
    /// Replaces `vector` by P⁻¹ `vector`.
    fn solve(&self, vector: &mut [f64]);
}

/// A closure that multiplies by P⁻¹ in place is a preconditioner.
impl<F: Fn(&mut [f64])> Preconditioner for F {
    fn solve(&self, vector: &mut [f64]) {
        self(vector);
    }
}

/// P = I, for a solver that works in coordinates which are already preconditioned.
pub(crate) struct Identity;

impl Preconditioner for Identity {
    fn solve(&self, _: &mut [f64]) {}
}

/// How the scaling γ of the initial inverse Hessian γP⁻¹ is chosen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InitialScaling {
    /// γ stays as it is, because the preconditioner has the scale of the Hessian.
    Fixed,
    /// γ = sᵀy / yᵀP⁻¹y for the newest pair, which corrects a preconditioner that is off by a factor.
    Adaptive,
}

/// A step and the change in the gradient over it.
pub(crate) struct CurvaturePair {
    pub s: Vec<f64>,
    pub y: Vec<f64>,
    /// sᵀy, which is positive.
    sy: f64,
}

/// The memory of L-BFGS, which represents the inverse Hessian H.
///
/// The preconditioner is an argument of each call, so a solver can refresh it and keep the pairs.
pub(crate) struct Lbfgs {
    /// The oldest pair comes first.
    pairs: VecDeque<CurvaturePair>,
    max_pairs: usize,
    scaling: InitialScaling,
    gamma: f64,
}

impl Lbfgs {
    /// An empty memory with γ = 1, which keeps the newest `max_pairs` curvature pairs.
    pub(crate) fn new(max_pairs: usize, scaling: InitialScaling) -> Self {
        Self { pairs: VecDeque::new(), max_pairs, scaling, gamma: 1.0 }
    }

    /// Forgets every pair, so that H = `gamma` P⁻¹.
    pub(crate) fn reset(&mut self, gamma: f64) {
        self.pairs.clear();
        self.gamma = gamma;
    }

    /// Computes H `gradient` by the two-loop recursion. A descent *subtracts* a multiple of it.
    pub(crate) fn inverse_hessian_times(
        &self,
        gradient: &[f64],
        preconditioner: &impl Preconditioner,
    ) -> Vec<f64> {
        let mut q = gradient.to_vec();
        let mut alphas = Vec::with_capacity(self.pairs.len());
        for pair in self.pairs.iter().rev() {
            let alpha = dot(&pair.s, &q) / pair.sy;
            axpy(&mut q, -alpha, &pair.y);
            alphas.push(alpha);
        }
        preconditioner.solve(&mut q);
        q.iter_mut().for_each(|entry| *entry *= self.gamma);
        for (pair, alpha) in self.pairs.iter().zip(alphas.into_iter().rev()) {
            let beta = dot(&pair.y, &q) / pair.sy;
            axpy(&mut q, alpha - beta, &pair.s);
        }
        q
    }

    /// Stores the step `s` with its change in the gradient `y`, and drops the oldest pair if the
    /// memory is full. A pair that fails the curvature condition sᵀy > 0 is skipped, since it would
    /// make H indefinite.
    pub(crate) fn update(
        &mut self,
        s: Vec<f64>,
        y: Vec<f64>,
        preconditioner: &impl Preconditioner,
    ) {
        let sy = dot(&s, &y);
        let gamma = match self.scaling {
            InitialScaling::Fixed => self.gamma,
            InitialScaling::Adaptive => {
                let mut preconditioned = y.clone();
                preconditioner.solve(&mut preconditioned);
                sy / dot(&preconditioned, &y)
            }
        };
        if sy > 0.0 && gamma.is_finite() {
            self.gamma = gamma;
            self.pairs.push_back(CurvaturePair { s, y, sy });
            if self.pairs.len() > self.max_pairs {
                self.pairs.pop_front();
            }
        }
    }

    /// Removes the oldest pair if the memory is full. A large problem calls this before its line
    /// search, and reuses the two vectors in place of allocating more.
    pub(crate) fn take_oldest_if_full(&mut self) -> Option<CurvaturePair> {
        if self.pairs.len() >= self.max_pairs { self.pairs.pop_front() } else { None }
    }

    /// The stored pairs, so that a solver can carry them through a linear change of coordinates.
    /// The change must preserve sᵀy, as s ← As with y ← A⁻ᵀy does.
    pub(crate) fn pairs_mut(&mut self) -> impl Iterator<Item = &mut CurvaturePair> {
        self.pairs.iter_mut()
    }
}

#[cfg(test)]
mod tests {
    use faer::{Col, Mat};

    use super::*;

    const DIMENSION: usize = 20;

    /// P = diag(1, 2, 3, …)
    fn diagonal_preconditioner(vector: &mut [f64]) {
        for (i, entry) in vector.iter_mut().enumerate() {
            *entry /= (i + 1) as f64;
        }
    }

    /// The pair for step number `index` on a convex quadratic.
    fn pair(index: usize) -> (Vec<f64>, Vec<f64>) {
        let s: Vec<f64> = (0..DIMENSION).map(|i| (((index + 1) * (i + 2)) as f64).sin()).collect();
        let total: f64 = s.iter().sum();
        let y = s.iter().enumerate().map(|(i, s)| (1 + i * i) as f64 * s + total).collect();
        (s, y)
    }

    /// The dense BFGS update H ← (I − ρsyᵀ) H (I − ρysᵀ) + ρssᵀ, with ρ = 1/sᵀy.
    fn dense_update(h: &Mat<f64>, s: &[f64], y: &[f64]) -> Mat<f64> {
        let rho = 1.0 / dot(s, y);
        let v = Mat::from_fn(DIMENSION, DIMENSION, |i, j| f64::from(i == j) - rho * y[i] * s[j]);
        let outer = Mat::from_fn(DIMENSION, DIMENSION, |i, j| rho * s[i] * s[j]);
        let hv = crate::numerics::linalg::product(h.as_ref(), v.as_ref());
        crate::numerics::linalg::product(v.transpose(), hv.as_ref()) + outer
    }

    #[test]
    fn the_two_loop_recursion_matches_dense_bfgs_updates_with_the_newest_pairs() {
        for scaling in [InitialScaling::Fixed, InitialScaling::Adaptive] {
            let mut lbfgs = Lbfgs::new(3, scaling);
            for (s, y) in (0..5).map(pair) {
                lbfgs.update(s, y, &diagonal_preconditioner);
            }

            let (s, y) = pair(4);
            let y_norm: f64 = y.iter().enumerate().map(|(i, y)| y * y / (i + 1) as f64).sum();
            let gamma = if scaling == InitialScaling::Fixed { 1.0 } else { dot(&s, &y) / y_norm };
            let mut h = Mat::from_fn(DIMENSION, DIMENSION, |i, j| {
                f64::from(i == j) * gamma / (i + 1) as f64
            });
            for (s, y) in (2..5).map(pair) {
                h = dense_update(&h, &s, &y);
            }

            let gradient = pair(9).1;
            let found = lbfgs.inverse_hessian_times(&gradient, &diagonal_preconditioner);
            let error = Col::from_fn(DIMENSION, |i| found[i] - dot(h.col_as_slice(i), &gradient));
            assert!(error.norm_l2() < 1e-11 * dot(&found, &found).sqrt());
        }
    }

    #[test]
    fn a_pair_without_positive_curvature_is_skipped() {
        let mut lbfgs = Lbfgs::new(3, InitialScaling::Adaptive);
        for y in [[-1.0, 0.0], [0.0, 0.0], [f64::NAN, 0.0]] {
            lbfgs.update(vec![1.0, 0.0], y.to_vec(), &Identity);
        }
        assert_eq!(lbfgs.inverse_hessian_times(&[3.0, 4.0], &Identity), [3.0, 4.0]);
    }

    #[test]
    fn only_a_full_memory_gives_up_a_pair_and_a_reset_forgets_the_rest() {
        let mut lbfgs = Lbfgs::new(2, InitialScaling::Adaptive);
        lbfgs.update(vec![1.0, 0.0], vec![2.0, 0.0], &Identity);
        assert!(lbfgs.take_oldest_if_full().is_none());
        lbfgs.update(vec![0.0, 1.0], vec![0.0, 8.0], &Identity);
        assert_eq!(lbfgs.take_oldest_if_full().unwrap().y, [2.0, 0.0]);
        assert_eq!(lbfgs.pairs_mut().count(), 1);
        lbfgs.reset(0.5);
        assert_eq!(lbfgs.inverse_hessian_times(&[3.0, 4.0], &Identity), [1.5, 2.0]);
    }
}
