//! The preconditioner of the search: the EM algorithm's step, with parameter expansion.
//!
//! With many columns each row's latent is nearly known, so the Hessian is nearly block diagonal, with one
//! block for each column. The exception is an affine change of the latent, u ← μ + (I + A)u, that all
//! columns make together. The posteriors follow it, and only the latent's own distribution resists, with
//! the objective ½‖μ‖² + ‖A‖² for a symmetric A. The blocks overstate that curvature by a factor of the
//! order of d, so the Newton step in μ and A is added to theirs.

use faer::Mat;

use super::block::Information;
use crate::core::Result;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::preconditioner::{self, Block};
use crate::marginal::problem::Problem;
use crate::numerics::lanes::packed_index;
use crate::numerics::{lbfgs, linalg};

/// This is added to the information of all rows on each parameter, so that one with none has a standard
/// error of 10.
const RIDGE: f64 = 0.01;

/// The curvature of the objective in the entries of A, without a prior on the slopes.
const SCALE_CURVATURE: f64 = 2.0;

pub(super) struct Preconditioner {
    layout: ParameterLayout,
    blocks: preconditioner::Preconditioner,
    /// The d × k slopes V, and V times the inverse of the curvature in a column of A.
    slopes: Mat<f64>,
    scaled_slopes: Mat<f64>,
}

impl Preconditioner {
    /// The preconditioner at `point`, where the objective has this `gradient` and `information`.
    pub(super) fn new(
        problem: &Problem<'_>,
        point: &[f64],
        gradient: &[f64],
        information: &Information,
    ) -> Result<Self> {
        let layout = problem.layout;
        let mut blocks = column_blocks(problem, information);
        blocks.extend(root_blocks(problem, point, gradient, information));

        let slopes = layout.slopes(point).to_owned();
        let precisions = problem.prior_precisions();
        let penalised = Mat::from_fn(layout.columns, layout.rank, |j, a| {
            let precision = precisions.get(layout.slope_index(j, a)).unwrap_or(&0.0);
            slopes[(j, a)] * precision / problem.rows()
        });
        let mut curvature = Mat::<f64>::identity(layout.rank, layout.rank) * SCALE_CURVATURE;
        linalg::multiply_add(curvature.as_mut(), 1.0, slopes.transpose(), penalised.as_ref());
        let inverse = linalg::inverse(curvature.as_ref())?;
        Ok(Self {
            layout,
            blocks: preconditioner::Preconditioner::from_definite(blocks)?,
            scaled_slopes: linalg::product(slopes.as_ref(), inverse.as_ref()),
            slopes,
        })
    }
}

impl lbfgs::Preconditioner for Preconditioner {
    fn solve(&self, vector: &mut [f64]) {
        // The change takes the intercepts b to b + Vμ, and the slopes V to V + VA.
        let layout = self.layout;
        let by_change =
            linalg::product(self.slopes.transpose(), layout.coefficients(vector).transpose());
        let (by_shift, by_map) = by_change.split_at_col(1);
        self.blocks.whiten_gradient(vector);
        self.blocks.unwhiten_step(vector);
        let steps = layout.coefficients_mut(vector).transpose_mut();
        let (intercepts, slopes) = steps.split_at_col_mut(1);
        linalg::multiply_add(intercepts, 1.0, self.slopes.as_ref(), by_shift);
        linalg::multiply_add(slopes, 1.0, self.scaled_slopes.as_ref(), by_map);
    }
}

/// A row's information on each column's intercept, slopes and thresholds, with that of any prior.
pub(super) fn column_blocks(problem: &Problem<'_>, information: &Information) -> Vec<Block> {
    let Problem { columns, layout, .. } = *problem;
    let size = layout.block_size();
    let precisions = problem.prior_precisions();
    let block = |j: usize| {
        let mut indices = layout.column_indices(j, &columns[j]);
        if !columns[j].is_item() {
            indices.truncate(size);
        }
        let mut matrix =
            Mat::from_fn(indices.len(), indices.len(), |r, c| match (r.max(c), r.min(c)) {
                (a, b) if a < size => information.coefficients[(packed_index(a, b), j)],
                (a, b) => information.auxiliary[j][(a - size, b)],
            });
        for (position, &r) in indices.iter().enumerate() {
            let precision = RIDGE + precisions.get(r).unwrap_or(&0.0);
            matrix[(position, position)] += precision / problem.rows();
        }
        Block { indices, matrix }
    };
    (0..layout.columns).map(block).collect()
}

/// The curvature in the square root ρ of each dispersion or noise variance.
///
/// The scores' outer product vanishes at ρ = 0. There the curvature is the gradient over ρ, so that is added.
fn root_blocks(
    problem: &Problem<'_>,
    point: &[f64],
    gradient: &[f64],
    information: &Information,
) -> Vec<Block> {
    let layout = problem.layout;
    let mut curvatures = vec![RIDGE / problem.rows(); point.len()];
    for (column, sums) in problem.columns.iter().zip(&information.auxiliary) {
        for (position, r) in column.roots().enumerate() {
            curvatures[layout.auxiliary_index(r)] +=
                sums[(position, layout.block_size() + position)];
        }
    }
    let block = |r: usize| {
        let curvature = curvatures[r] + gradient[r].abs() / point[r].abs().max(f64::MIN_POSITIVE);
        Block { indices: vec![r], matrix: Mat::full(1, 1, curvature) }
    };
    problem.root_indices().into_iter().map(block).collect()
}
