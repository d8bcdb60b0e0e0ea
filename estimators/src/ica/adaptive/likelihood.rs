//! The likelihood of an unmixing near the present one, under fixed score functions.
//!
//! The present sources S become S(I + E), where E has a zero diagonal. The loss is the mean of
//! −Σₐ log fₐ(sₐ), less log |det(I + E)|. Where the sources are independent its Hessian couples only
//! E_ba with E_ab, in the block [[κₐ, 1], [1, κ_b]]. The variables of the search are whitened by those
//! blocks, so a gradient step is a Newton step, and each variable has a standard error of about 1/√n.
//!
//! Here fₐ is the density of source a, ψₐ = −fₐ′/fₐ is its score function, and κₐ is the mean of
//! ψₐ².

use faer::{Mat, MatRef};

use super::histogram::BLOCK_VALUES;
use super::score::ScoreFunction;
use crate::core::{Context, Work, blocks, split};
use crate::numerics::linalg;

/// The curvature between two nearly Gaussian sources is raised to this many times 1/√n, the order
/// of its sampling error.
const MIN_CURVATURE: f64 = 1.0;

/// A pair of sources a < b, with the Cholesky factor [[first, 0], [1 / first, second]] of their block.
struct HessianBlock {
    a: usize,
    b: usize,
    first: f64,
    second: f64,
}

/// The negative log-likelihood as a function of the whitened variables, of which each pair of
/// sources has two.
pub(super) struct Likelihood<'a> {
    /// The n × k present sources S.
    sources: MatRef<'a, f64>,
    scores: &'a [ScoreFunction],
    pairs: Vec<HessianBlock>,
    context: &'a Context,
}

impl<'a> Likelihood<'a> {
    /// The likelihood around the present `sources`, each with its function in `scores`. It factors
    /// each pair's block of the Hessian.
    pub(super) fn new(
        sources: MatRef<'a, f64>,
        scores: &'a [ScoreFunction],
        context: &'a Context,
    ) -> Self {
        let (n, k) = sources.shape();
        let min_curvature = MIN_CURVATURE / (n as f64).sqrt();
        let pair = |a: usize, b: usize| HessianBlock {
            a,
            b,
            first: scores[a].information.sqrt(),
            second: (scores[b].information - 1.0 / scores[a].information).max(min_curvature).sqrt(),
        };
        let pairs = (0..k).flat_map(|b| (0..b).map(move |a| pair(a, b))).collect();
        Self { sources, scores, pairs, context }
    }

    /// The point of zeros, at which E = 0 and the sources are unchanged.
    pub(super) fn origin(&self) -> Vec<f64> {
        vec![0.0; 2 * self.pairs.len()]
    }

    /// The matrix I + E that a `point` stands for.
    pub(super) fn transformation(&self, point: &[f64]) -> Mat<f64> {
        let mut matrix = Mat::identity(self.scores.len(), self.scores.len());
        for (&HessianBlock { a, b, first, second }, &[x, y]) in
            self.pairs.iter().zip(point.as_chunks().0)
        {
            matrix[(a, b)] = y / second;
            matrix[(b, a)] = (x - y / second / first) / first;
        }
        matrix
    }

    /// Returns the loss at `point`, and writes its `gradient`.
    pub(super) fn loss(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let transformation = self.transformation(point);
        let Ok(inverse) = linalg::inverse(transformation.as_ref()) else { return f64::INFINITY };
        let (loss, cross) = self.mean_loss_and_scores(transformation.as_ref());
        let raw_gradient = cross - inverse.transpose();
        let entries = gradient.as_chunks_mut().0;
        for (&HessianBlock { a, b, first, second }, entry) in self.pairs.iter().zip(entries) {
            let first_entry = raw_gradient[(b, a)] / first;
            *entry = [first_entry, (raw_gradient[(a, b)] - first_entry / first) / second];
        }
        loss - linalg::log_absolute_determinant(transformation)
    }

    /// The mean of −Σₐ log fₐ(yₐ), and the matrix of the means of s_b ψₐ(yₐ), for Y = S `transformation`.
    fn mean_loss_and_scores(&self, transformation: MatRef<'_, f64>) -> (f64, Mat<f64>) {
        let (n, k) = self.sources.shape();
        self.context.count(Work { divisions: 1, ..Work::flops(4 * k + 10) }, n * k);
        let parts = self.context.map(split(n, k * (k + 16), 16), |part| {
            let mut buffer = Mat::zeros(BLOCK_VALUES, k);
            let mut cross = Mat::zeros(k, k);
            let mut loss = 0.0;
            for block in blocks(part, BLOCK_VALUES) {
                let rows = block.len();
                let sources = self.sources.get(block, ..);
                linalg::multiply(buffer.subrows_mut(0, rows), sources, transformation);
                for (a, score) in self.scores.iter().enumerate() {
                    loss += score.apply(&mut buffer.col_as_slice_mut(a)[..rows]);
                }
                let scores = buffer.subrows(0, rows);
                linalg::multiply_add(cross.as_mut(), 1.0, sources.transpose(), scores);
            }
            (loss, cross)
        });
        let loss: f64 = parts.iter().map(|(loss, _)| loss).sum();
        let cross = parts.into_iter().fold(Mat::zeros(k, k), |total, (_, cross)| total + cross);
        (loss / n as f64, cross / n as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let context = Context::default().with_threads(1);
        let draws = linalg::random_normal(700, 3, &mut context.rng(0));
        let sources = Mat::from_fn(700, 3, |i, a| (0.6 * draws[(i, a)]).exp() - 1.2);
        let scores: Vec<ScoreFunction> =
            (0..3).map(|a| ScoreFunction::estimate(sources.col_as_slice(a), 3)).collect();
        let likelihood = Likelihood::new(sources.as_ref(), &scores, &context);
        let point = [0.3, -0.2, 0.1, 0.5, -0.4, 0.2];
        let error = gradient_error(&point, &mut |x, gradient| likelihood.loss(x, gradient));
        assert!(error < 1e-5, "{error}");
    }
}
