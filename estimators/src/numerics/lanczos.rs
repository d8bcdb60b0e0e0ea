//! The leading eigenpairs of a symmetric operator, by block Lanczos with thick restarts.
//!
//! The block is narrow, which reaches a high polynomial degree for few products, and the restarts
//! bound the memory however slowly the spectrum decays (Wu and Simon, 2000). A pass is one
//! application of the operator to a block.

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::linalg::{self, Eigen};
use crate::core::{Context, Result};

/// The usual number of vectors in a block.
pub(crate) const BLOCK_WIDTH: usize = 8;

/// The Krylov basis grows by at least this many blocks between restarts.
const MIN_PASSES_PER_RESTART: usize = 10;

/// The iteration limit.
const MAX_PASSES: usize = 2000;

/// Eigenvalues this close, relatively, may be one repeated value.
const MULTIPLICITY_TOLERANCE: f64 = 1e-7;

/// The number of passes in which one block's worth of well separated eigenvalues converge.
const EASY_PASSES: usize = 5;

/// The iteration is not tried if even an easy spectrum would cost this fraction of the alternative.
/// The possible saving must outweigh what a hard spectrum would waste.
const MAX_BEST_CASE_COST: f64 = 0.6;

/// A prediction of the passes left delays a check as if it were at most this many, since it may be far too high.
const MAX_PREDICTED_WAIT: f64 = 8.0;

/// A unit vector whose projection on the basis is this long has no reliable direction outside it.
const DEPENDENT_COSINE: f64 = 0.99;

/// Removing a projection this small leaves the columns of a block orthonormal to rounding.
const NEGLIGIBLE_OVERLAP: f64 = 1e-9;

/// The costs by which the iteration decides whether to go on, in operations of a large matrix
/// product.
#[derive(Clone, Copy)]
pub(crate) struct Costs {
    /// The cost of applying the operator to one vector.
    pub vector: f64,
    /// The cost of getting the answer, or a cheaper form of the operator, in another way.
    pub alternative: f64,
    /// Whether the alternative makes no use of the iteration's progress.
    pub discards_work: bool,
}

/// The cost of the full eigendecomposition of a dense matrix. The quadratic term is there because
/// small matrices run far below the speed of a product.
pub(crate) fn eigendecomposition_cost(size: usize) -> f64 {
    let size = size as f64;
    size * size * (1500.0 + 6.0 * size)
}

/// The state of an iteration. It can be resumed with another implementation of the same operator.
pub(crate) struct Lanczos {
    wanted: usize,
    tolerance: f64,
    /// The number of Ritz vectors that a restart keeps.
    restart_dimension: usize,
    /// The first `dimension` columns are an orthonormal basis V of the Krylov subspace.
    krylov_basis: Mat<f64>,
    /// The lower triangle of VᵀAV, for the operator A.
    projected: Mat<f64>,
    dimension: usize,
    /// What the operator is applied to next.
    block: Mat<f64>,
    rng: ChaCha8Rng,
    /// The last two convergence checks, the earlier first.
    checks: [Check; 2],
    pub passes: usize,
}

/// The result of a convergence check.
#[derive(Clone, Copy)]
struct Check {
    passes: usize,
    /// The logarithm of [`Lanczos::residual_ratio`], which is at most 0 on convergence.
    log_residual: f64,
}

/// How a run ended. An [`Eigen`] holds the wanted pairs, and one more value, which is a lower bound
/// on the next eigenvalue.
pub(crate) enum Outcome {
    Converged(Eigen),
    IterationLimit(Eigen),
    /// The alternative is likely to be cheaper than going on.
    TooCostly,
}

impl Lanczos {
    /// Starts an iteration for the `wanted` algebraically largest eigenpairs of an operator of this
    /// `size`, with blocks of `width` vectors, to a relative residual of `tolerance`.
    ///
    /// Returns `None` if the operator is so small that the Krylov basis would span everything.
    pub(crate) fn new(size: usize, width: usize, wanted: usize, tolerance: f64) -> Option<Self> {
        let restart_dimension = wanted + (wanted / 2).max(2 * BLOCK_WIDTH);
        let max_dimension = restart_dimension + width * MIN_PASSES_PER_RESTART.max(wanted / width);
        if size <= max_dimension + width {
            return None;
        }
        // A fixed start: the answer does not depend on it, and so not on the seed.
        let mut rng = Context::default().rng(0);
        let block = linalg::orthonormalise(linalg::random_normal(size, width, &mut rng).as_ref());
        let krylov_basis = Mat::zeros(size, 0);
        let projected = Mat::zeros(max_dimension, max_dimension);
        let checks = [Check { passes: 0, log_residual: -tolerance.ln() }; 2];
        Some(Self {
            wanted,
            tolerance,
            restart_dimension,
            krylov_basis,
            projected,
            dimension: 0,
            block,
            rng,
            checks,
            passes: 0,
        })
    }

    /// Whether the descending eigenvalues `values` may lack copies of a repeated one. A block of
    /// width b finds at most b copies, so this is true if b consecutive wanted values are equal to
    /// within [`MULTIPLICITY_TOLERANCE`].
    pub(crate) fn may_miss_repeated_values(&self, values: &[f64]) -> bool {
        let is_repeated =
            |run: &[f64]| run[0] - run[run.len() - 1] <= MULTIPLICITY_TOLERANCE * run[0].abs();
        values[..self.wanted].windows(self.block.ncols()).any(is_repeated)
    }

    /// Iterates with the operator `apply` until convergence, the iteration limit, or a prediction
    /// that finishing would cost more than the alternative.
    pub(crate) fn run(
        &mut self,
        costs: Costs,
        context: &Context,
        apply: &mut dyn FnMut(MatRef<'_, f64>) -> Mat<f64>,
    ) -> Result<Outcome> {
        let (size, width) = self.block.shape();
        let max_dimension = self.projected.nrows();
        // A pass also orthogonalises each vector twice, against a basis of its average size.
        let pass_cost = width as f64
            * (costs.vector + 8.0 * (size * (self.restart_dimension + max_dimension) / 2) as f64);
        let min_passes = (EASY_PASSES * (self.wanted + width)).div_ceil(width);

        if min_passes.saturating_sub(self.passes) as f64 * pass_cost
            > MAX_BEST_CASE_COST * costs.alternative
        {
            return Ok(Outcome::TooCostly);
        }
        // The largest residual stalls until the last pair is caught, and then falls fast. So the
        // remaining cost is predicted to be at most a few times the cost so far.
        let max_cost_ratio = if costs.discards_work { 3.0 } else { 5.0 };
        let first = self.passes;
        let mut check_cost = 0.0;
        loop {
            context.checkpoint(self.passes, MAX_PASSES)?;
            let residual_block = self.extend(apply);
            // Checks take a fifth of the time at most, and none comes before half of the predicted passes.
            let passes_since_check = (self.passes - self.checks[1].passes) as f64;
            let is_check_due = passes_since_check * pass_cost
                > 4.0 * eigendecomposition_cost(self.dimension)
                && 2.0 * passes_since_check >= self.predicted_passes_left().min(MAX_PREDICTED_WAIT);
            let is_full = self.dimension + width > max_dimension;
            if !(is_full || is_check_due && self.dimension > self.wanted) {
                continue;
            }
            let projected = self.projected.submatrix(0, 0, self.dimension, self.dimension);
            let ritz =
                linalg::leading_eigen(projected, self.restart_dimension.min(self.dimension))?;
            let residual_ratio = self.residual_ratio(&ritz, residual_block.as_ref());
            self.checks =
                [self.checks[1], Check { passes: self.passes, log_residual: residual_ratio.ln() }];
            check_cost += eigendecomposition_cost(self.dimension);
            let passes_done = (self.passes - first) as f64;
            let spent = passes_done * pass_cost + check_cost;
            let predicted_cost =
                spent * (self.predicted_passes_left() / passes_done).clamp(0.5, max_cost_ratio);
            if residual_ratio <= 1.0 {
                return Ok(Outcome::Converged(self.wanted_pairs(ritz)));
            } else if predicted_cost > costs.alternative {
                if is_full {
                    self.restart(&ritz);
                }
                return Ok(Outcome::TooCostly);
            } else if self.passes >= MAX_PASSES {
                return Ok(Outcome::IterationLimit(self.wanted_pairs(ritz)));
            } else if is_full {
                self.restart(&ritz);
            }
        }
    }

    /// The number of passes from the last convergence check until convergence, if the log residual
    /// keeps falling at its rate between the last two checks. It is 0 before the first check.
    fn predicted_passes_left(&self) -> f64 {
        let [earlier, later] = self.checks;
        if later.passes == 0 {
            return 0.0;
        }
        let decrease = (earlier.log_residual - later.log_residual).max(f64::EPSILON);
        later.log_residual * (later.passes - earlier.passes) as f64 / decrease
    }

    /// Makes one pass: appends the block to the basis, applies the operator to it and prepares the
    /// next block. Returns the part of the image that is orthogonal to the basis.
    fn extend(&mut self, apply: &mut dyn FnMut(MatRef<'_, f64>) -> Mat<f64>) -> Mat<f64> {
        let (size, width) = self.block.shape();
        let last = self.dimension;
        self.dimension = last + width;
        self.passes += 1;
        if self.krylov_basis.ncols() < self.dimension {
            self.krylov_basis.reserve(size, self.projected.nrows());
            self.krylov_basis.resize_with(size, self.dimension, |_, _| 0.0);
        }
        self.krylov_basis.subcols_mut(last, width).copy_from(&self.block);
        let mut image = apply(self.block.as_ref());
        let basis = self.krylov_basis.subcols(0, self.dimension);
        let overlap = project_out(basis, &mut image);
        self.projected.submatrix_mut(last, 0, width, self.dimension).copy_from(overlap.transpose());
        self.block = orthonormal_complement(basis, image.as_ref(), &mut self.rng);
        image
    }

    /// The largest ratio ‖Av − λv‖ / (`tolerance` |λ| + rounding error) over the wanted Ritz pairs
    /// (λ, v). At most 1 means convergence.
    ///
    /// The arguments are the eigenpairs of the projected matrix VᵀAV, and the block that
    /// [`Self::extend`] last returned.
    fn residual_ratio(
        &self,
        Eigen { values, vectors }: &Eigen,
        residual_block: MatRef<'_, f64>,
    ) -> f64 {
        // The operator maps every block but the last into the subspace, so only that has a residual.
        let coupling = linalg::product(self.block.transpose(), residual_block);
        let width = self.block.ncols();
        let last = vectors.submatrix(self.dimension - width, 0, width, self.wanted);
        let residuals = linalg::product(coupling.as_ref(), last);
        // The most negative eigenvalue is not known, but the largest entry stands in for it.
        let projected = self.projected.submatrix(0, 0, self.dimension, self.dimension);
        let rounding = 16.0 * f64::EPSILON * values[0].abs().max(projected.norm_max());
        let allowed =
            |a: usize| (self.tolerance * values[a].abs() + rounding).max(f64::MIN_POSITIVE);
        (0..self.wanted).map(|a| residuals.col(a).norm_l2() / allowed(a)).fold(0.0, f64::max)
    }

    /// The leading `count` Ritz vectors, from the eigenpairs `ritz` of the projected matrix.
    fn ritz_vectors(&self, ritz: &Eigen, count: usize) -> Mat<f64> {
        linalg::product(
            self.krylov_basis.subcols(0, self.dimension),
            ritz.vectors.subcols(0, count),
        )
    }

    /// The wanted Ritz values and vectors, from the eigenpairs `ritz` of the projected matrix. The
    /// values include the next Ritz value, which is a lower bound on the next eigenvalue.
    fn wanted_pairs(&self, ritz: Eigen) -> Eigen {
        let vectors = self.ritz_vectors(&ritz, self.wanted);
        Eigen { values: ritz.values[..=self.wanted].to_vec(), vectors }
    }

    /// Makes a thick restart, which shrinks the basis to its leading Ritz vectors.
    fn restart(&mut self, ritz: &Eigen) {
        let best = self.ritz_vectors(ritz, self.restart_dimension);
        self.krylov_basis.subcols_mut(0, self.restart_dimension).copy_from(best);
        self.projected.fill(0.0);
        (0..self.restart_dimension).for_each(|a| self.projected[(a, a)] = ritz.values[a]);
        self.dimension = self.restart_dimension;
    }
}

/// Subtracts from `block` its projection on the orthonormal `basis`, and returns the coordinates of
/// that projection.
fn project_out(basis: MatRef<'_, f64>, block: &mut Mat<f64>) -> Mat<f64> {
    let overlap = linalg::product(basis.transpose(), block.as_ref());
    linalg::multiply_add(block.as_mut(), -1.0, basis, overlap.as_ref());
    overlap
}

/// An orthonormal block that spans `residual_block` and is orthogonal to `basis`. If the residual
/// is rank deficient, random directions make up the width.
fn orthonormal_complement(
    basis: MatRef<'_, f64>,
    residual_block: MatRef<'_, f64>,
    rng: &mut ChaCha8Rng,
) -> Mat<f64> {
    let mut block = linalg::orthonormalise(residual_block);
    loop {
        let overlap = project_out(basis, &mut block);
        let dependent: Vec<usize> =
            (0..block.ncols()).filter(|&a| overlap.col(a).norm_l2() > DEPENDENT_COSINE).collect();
        for &a in &dependent {
            let fresh = linalg::random_normal(block.nrows(), 1, rng);
            block.col_mut(a).copy_from(fresh.col(0));
        }
        if overlap.norm_l2() < NEGLIGIBLE_OVERLAP {
            return block;
        }
        block = linalg::orthonormalise(block.as_ref());
    }
}
