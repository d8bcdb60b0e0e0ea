//! The leading eigenpairs of a symmetric operator, by block Lanczos with thick restarts.
//!
//! The block is narrow, which reaches a high polynomial degree for few products, and the restarts bound the
//! memory however slowly the spectrum falls (Wu and Simon, 2000).

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::linalg::{self, Eigen};
use crate::core::{Context, Result};

pub(crate) const BLOCK: usize = 8;

/// Blocks between restarts, at least.
const CYCLE: usize = 10;

const MOST_PASSES: usize = 2000;

/// Eigenvalues this close, relatively, may be one repeated value.
const REPEATED: f64 = 1e-7;

/// The passes that converge a block's worth of well separated eigenvalues.
const EASY_PASSES: usize = 5;

/// What the work costs, in the time of one operation of a large matrix product.
#[derive(Clone, Copy)]
pub(crate) struct Prices {
    /// Applying the operator to one vector.
    pub vector: f64,
    /// Getting the answer, or a cheaper operator, in another way.
    pub alternative: f64,
    /// Whether that other way throws the iteration's work away.
    pub discards_work: bool,
}

/// The price of all the eigenpairs of a matrix. Small ones run far below a product's rate.
pub(crate) fn price_of_decomposing(size: usize) -> f64 {
    let size = size as f64;
    size * size * (1500.0 + 6.0 * size)
}

/// An iteration under way. It can go on with another form of the same operator.
pub(crate) struct Lanczos {
    wanted: usize,
    tolerance: f64,
    /// Ritz vectors that a restart keeps.
    kept: usize,
    space: Mat<f64>,
    projected: Mat<f64>,
    used: usize,
    /// What the operator is applied to next.
    block: Mat<f64>,
    rng: ChaCha8Rng,
    /// The pass and the logarithm of the largest residual over its tolerance, at the last two checks.
    checks: [(usize, f64); 2],
    pub passes: usize,
}

/// The wanted pairs, with a lower bound on the next among the values.
pub(crate) enum Outcome {
    Converged(Eigen),
    AtLimit(Eigen),
    /// The alternative is likely to be cheaper than going on.
    GivenUp,
}

impl Lanczos {
    /// For the `wanted` algebraically largest pairs, to a relative residual of `tolerance`, in blocks of `width`.
    ///
    /// `None` if the space would fill the operator's `size`.
    pub(crate) fn new(size: usize, width: usize, wanted: usize, tolerance: f64) -> Option<Self> {
        let kept = wanted + (wanted / 2).max(2 * BLOCK);
        let room = kept + width * CYCLE.max(wanted / width);
        (size > room + width).then_some(())?;
        // A fixed start: the answer does not depend on it, and so not on the seed.
        let mut rng = Context::default().rng(0);
        let block = linalg::orthonormalise(linalg::random_normal(size, width, &mut rng).as_ref());
        let (space, projected) = (Mat::zeros(size, 0), Mat::zeros(room, room));
        let checks = [(0, -tolerance.ln()); 2];
        Some(Self {
            wanted,
            tolerance,
            kept,
            space,
            projected,
            used: 0,
            block,
            rng,
            checks,
            passes: 0,
        })
    }

    /// Whether `values` may lack copies of a repeated one: a block sees no more of them than it has columns.
    pub(crate) fn may_miss(&self, values: &[f64]) -> bool {
        let is_repeated = |run: &[f64]| run[0] - run[run.len() - 1] <= REPEATED * run[0].abs();
        values[..self.wanted].windows(self.block.ncols()).any(is_repeated)
    }

    pub(crate) fn run(
        &mut self,
        prices: Prices,
        context: &Context,
        apply: &mut dyn FnMut(MatRef<'_, f64>) -> Mat<f64>,
    ) -> Result<Outcome> {
        let ((size, width), room) = (self.block.shape(), self.projected.nrows());
        let pass = width as f64 * (prices.vector + 8.0 * (size * (self.kept + room) / 2) as f64);
        let easy = (EASY_PASSES * (self.wanted + width)).div_ceil(width);
        // The most that it could save must outweigh what a hard spectrum would waste.
        if easy.saturating_sub(self.passes) as f64 * pass > 0.6 * prices.alternative {
            return Ok(Outcome::GivenUp);
        }
        // The largest residual stalls until the last pair is caught, and then falls fast. So the rest of the work
        // is believed to be a few times the outlay at most.
        let most_foreseen = if prices.discards_work { 3.0 } else { 5.0 };
        let (first, mut checking) = (self.passes, 0.0);
        loop {
            context.checkpoint(self.passes, MOST_PASSES)?;
            let remainder = self.extend(apply);
            // Checks take a fifth of the time at most, and none comes before half of the passes foreseen.
            let since = (self.passes - self.checks[1].0) as f64;
            let is_due = since * pass > 4.0 * price_of_decomposing(self.used)
                && 2.0 * since >= self.passes_left().min(8.0);
            let is_full = self.used + width > room;
            if !(is_full || is_due && self.used > self.wanted) {
                continue;
            }
            let projected = self.projected.submatrix(0, 0, self.used, self.used);
            let ritz = linalg::leading_eigen(projected, self.kept.min(self.used))?;
            let excess = self.excess(&ritz, remainder.as_ref());
            self.checks = [self.checks[1], (self.passes, excess.ln())];
            checking += price_of_decomposing(self.used);
            let done = (self.passes - first) as f64;
            let spent = done * pass + checking;
            let foreseen = spent * (self.passes_left() / done).clamp(0.5, most_foreseen);
            if excess <= 1.0 {
                return Ok(Outcome::Converged(self.answer(ritz)));
            } else if foreseen > prices.alternative {
                is_full.then(|| self.restart(&ritz));
                return Ok(Outcome::GivenUp);
            } else if self.passes >= MOST_PASSES {
                return Ok(Outcome::AtLimit(self.answer(ritz)));
            } else if is_full {
                self.restart(&ritz);
            }
        }
    }

    /// At the rate between the last two checks.
    fn passes_left(&self) -> f64 {
        let [(earlier, before), (later, now)] = self.checks;
        if later == 0 {
            0.0
        } else {
            now * (later - earlier) as f64 / (before - now).max(f64::EPSILON)
        }
    }

    /// Adds the block to the space, and returns the part of its image that lies outside.
    fn extend(&mut self, apply: &mut dyn FnMut(MatRef<'_, f64>) -> Mat<f64>) -> Mat<f64> {
        let ((size, width), last) = (self.block.shape(), self.used);
        (self.used, self.passes) = (last + width, self.passes + 1);
        if self.space.ncols() < self.used {
            self.space.reserve(size, self.projected.nrows());
            self.space.resize_with(size, self.used, |_, _| 0.0);
        }
        self.space.subcols_mut(last, width).copy_from(&self.block);
        let (mut image, basis) = (apply(self.block.as_ref()), self.space.subcols(0, self.used));
        let overlap = remove(basis, &mut image);
        self.projected.submatrix_mut(last, 0, width, self.used).copy_from(overlap.transpose());
        self.block = beyond(basis, image.as_ref(), &mut self.rng);
        image
    }

    /// The largest of the wanted pairs' residuals over its tolerance.
    fn excess(&self, Eigen { values, vectors }: &Eigen, remainder: MatRef<'_, f64>) -> f64 {
        // All that the operator takes out of the space comes from its last block.
        let (coupling, width) =
            (linalg::product(self.block.transpose(), remainder), self.block.ncols());
        let last = vectors.submatrix(self.used - width, 0, width, self.wanted);
        let residuals = linalg::product(coupling.as_ref(), last);
        let rounding = 16.0 * f64::EPSILON * values[0].abs().max(values[self.used - 1].abs());
        let allowed =
            |a: usize| (self.tolerance * values[a].abs() + rounding).max(f64::MIN_POSITIVE);
        (0..self.wanted).map(|a| residuals.col(a).norm_l2() / allowed(a)).fold(0.0, f64::max)
    }

    fn ritz_vectors(&self, ritz: &Eigen, count: usize) -> Mat<f64> {
        linalg::product(self.space.subcols(0, self.used), ritz.vectors.subcols(0, count))
    }

    fn answer(&self, ritz: Eigen) -> Eigen {
        let vectors = self.ritz_vectors(&ritz, self.wanted);
        Eigen { values: ritz.values[..=self.wanted].to_vec(), vectors }
    }

    fn restart(&mut self, ritz: &Eigen) {
        let best = self.ritz_vectors(ritz, self.kept);
        self.space.subcols_mut(0, self.kept).copy_from(best);
        self.projected.fill(0.0);
        (0..self.kept).for_each(|a| self.projected[(a, a)] = ritz.values[a]);
        self.used = self.kept;
    }
}

/// Takes from `block` its part in the orthonormal `basis`, and returns that part's coordinates.
fn remove(basis: MatRef<'_, f64>, block: &mut Mat<f64>) -> Mat<f64> {
    let overlap = linalg::product(basis.transpose(), block.as_ref());
    linalg::multiply_add(block.as_mut(), -1.0, basis, overlap.as_ref());
    overlap
}

/// An orthonormal block that spans `remainder` and is orthogonal to `basis`. Where the remainder has too few
/// directions, random ones fill it up.
fn beyond(basis: MatRef<'_, f64>, remainder: MatRef<'_, f64>, rng: &mut ChaCha8Rng) -> Mat<f64> {
    let mut block = linalg::orthonormalise(remainder);
    loop {
        let overlap = remove(basis, &mut block);
        let lost: Vec<usize> =
            (0..block.ncols()).filter(|&a| overlap.col(a).norm_l2() > 0.99).collect();
        for &a in &lost {
            let fresh = linalg::random_normal(block.nrows(), 1, rng);
            block.col_mut(a).copy_from(fresh.col(0));
        }
        // So small an overlap leaves the columns orthonormal to rounding.
        if overlap.norm_l2() < 1e-9 {
            return block;
        }
        block = linalg::orthonormalise(block.as_ref());
    }
}
