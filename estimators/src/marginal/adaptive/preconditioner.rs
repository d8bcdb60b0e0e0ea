//! The preconditioner of a search under adaptive quadrature, from the most accurate information matrix that
//! is cheap enough.
//!
//! The *observed* information is the Hessian, the *empirical* one is the covariance of the rows' scores,
//! and the *complete-data* one is what known latents would give. *Patterns* are distinct rows, and *random
//! nodes* are randomised Sobol points.

use faer::Mat;

use super::integrand::Integrand;
use super::integrator::Integrator;
use crate::core::Result;
use crate::likelihood::MarginalFamily;
use crate::marginal::driver::Iterate;
use crate::marginal::latent::root_curvature;
use crate::marginal::preconditioner::{
    Block, Information, Preconditioner, add_diagonal_blocks, consecutive_blocks,
};
use crate::marginal::problem::Problem;
use crate::marginal::rotations::add_rotation_curvature;
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, Eigen};

/// The most parameters for which the observed information is formed.
const MAX_OBSERVED_PARAMETERS: usize = 1000;
/// The most parameters for which the empirical information is formed.
const MAX_EMPIRICAL_PARAMETERS: usize = 3000;

/// The most parameters for the observed information under heavy-tailed noise, if there are fewer rows than
/// parameters.
const MAX_OBSERVED_ROBUST_PARAMETERS: usize = 200;

/// With this many rows for each parameter, the empirical information is as good as the observed.
const AMPLE_ROWS_PER_PARAMETER: usize = 6;
/// With this many rows for each parameter, the empirical information is usable.
const MIN_ROWS_PER_PARAMETER: usize = 2;

/// On random nodes the observed information costs the patterns times the square of the parameters. Up to
/// this cost it is cheap.
const CHEAP_WORK: usize = 30_000_000;
/// Beyond this cost the observed information is not formed.
const MAX_WORK: usize = 300_000_000;

/// The observed information is taken over about this many patterns.
const SAMPLE_SIZE: usize = 2048;

/// Random nodes up to this level are enough for a preconditioner.
pub(super) const COARSE_SOBOL_LEVEL: usize = 1;

/// The least eigenvalue of the observed information under a normal latent.
const NORMAL_EIGENVALUE_FLOOR: f64 = 1e-4;
/// The least eigenvalue of the observed information under a learned latent, which has nearly flat
/// directions.
const LEARNED_EIGENVALUE_FLOOR: f64 = 1e-2;
/// The least eigenvalue of a block of the complete-data information.
const BLOCK_EIGENVALUE_FLOOR: f64 = 1e-8;
/// The least eigenvalue of any of these matrices, as a fraction of its largest.
const RELATIVE_EIGENVALUE_FLOOR: f64 = 1e-13;

/// Under a learned latent, each diagonal entry of the empirical information grows by this fraction, and by at most this much.
const DAMPING: f64 = 0.003;

/// The empirical information of all rows has this added on the diagonal, as a prior of deviation 10 would.
const RIDGE: f64 = 0.01;

/// The kind of information to precondition `problem` with, which has `count` parameters. The rule is the
/// project's own heuristic.
///
/// It is the observed information if that can be formed within the limits above, and the empirical one
/// would be poor: for too few patterns per parameter, an all-Gaussian model, Poisson columns, or one
/// exponential family under Gauss-Hermite rules. Otherwise it is the empirical information, given at most
/// [`MAX_EMPIRICAL_PARAMETERS`], at least [`MIN_ROWS_PER_PARAMETER`] rows for each, and a rule other than
/// the exact Gaussian one. Otherwise it is the complete-data information.
pub(super) fn choose_information(problem: &Problem<'_>, count: usize) -> Information {
    let Problem { columns, patterns, latent, rule, .. } = *problem;
    let work =
        if rule == Rule::Sobol { patterns.len().min(SAMPLE_SIZE) * count * count } else { 0 };
    // Many columns nearly fix each row's latent, and then the complete-data information serves as well.
    let is_wide = count > MAX_OBSERVED_ROBUST_PARAMETERS.max(patterns.rows);
    let can_form_observed = count <= MAX_OBSERVED_PARAMETERS
        && (latent.is_normal() || rule == Rule::Hermite)
        && work <= MAX_WORK
        && !(columns.has_robust_family() && is_wide);
    // Sigma points do not have the rows' scores, and overdispersed counts have scores far larger than their curvature.
    let do_scores_mislead = rule == Rule::Exact
        || columns.has_family(MarginalFamily::Poisson)
        || (rule == Rule::Hermite && columns.grid_family().is_some());
    let rows_wanted =
        count * if work > CHEAP_WORK { MIN_ROWS_PER_PARAMETER } else { AMPLE_ROWS_PER_PARAMETER };
    if can_form_observed && (do_scores_mislead || patterns.len() < rows_wanted) {
        Information::Observed
    } else if count <= MAX_EMPIRICAL_PARAMETERS
        && rule != Rule::Exact
        && patterns.rows >= MIN_ROWS_PER_PARAMETER * count
    {
        Information::Empirical
    } else {
        Information::CompleteData
    }
}

/// The preconditioner of `problem` at `iterate`: a row's mean `information` of this kind, plus the
/// curvature of the prior and of the latent's penalty, made positive definite and factorised.
pub(super) fn build(
    problem: &Problem<'_>,
    integrator: &Integrator<'_>,
    information: Information,
    iterate: &Iterate,
) -> Result<Preconditioner> {
    let Iterate { point, gradient, .. } = iterate;
    let Problem { layout, latent, .. } = *problem;
    let integrand = Integrand::at(problem, point)?;
    let max_level = if problem.rule == Rule::Sobol { COARSE_SOBOL_LEVEL } else { usize::MAX };
    let latent_blocks = |damping: f64| {
        latent.curvature_blocks(layout.latent(point), layout.latent(gradient), damping)
    };
    match information {
        Information::Observed => {
            // A sample could miss a rare level of an ordinal column.
            let has_levels = problem.columns.has_family(MarginalFamily::Ordinal);
            let stride = if has_levels { 1 } else { problem.patterns.len().div_ceil(SAMPLE_SIZE) };
            let mut hessian = integrator.observed_information(&integrand, stride, max_level);
            // The objective also has the sum of the squared roots of a mixture's weights.
            for r in layout.latent_start()..point.len() {
                hessian[(r, r)] += 2.0;
            }
            add_prior_and_rotations(&mut hessian, problem, point);
            let floor =
                if latent.is_normal() { NORMAL_EIGENVALUE_FLOOR } else { LEARNED_EIGENVALUE_FLOOR };
            Preconditioner::from_definite(consecutive_blocks(
                0,
                vec![make_definite(&hessian, floor)?],
            ))
        }
        Information::Empirical => {
            let mut hessian = integrator.empirical_information(&integrand, max_level);
            let damping = if latent.is_normal() { 0.0 } else { DAMPING };
            for r in 0..layout.latent_start() {
                hessian[(r, r)] += damping * hessian[(r, r)].min(1.0) + RIDGE / problem.rows();
            }
            for r in problem.root_indices() {
                hessian[(r, r)] += root_curvature(point[r], gradient[r]);
            }
            add_diagonal_blocks(&mut hessian, layout.latent_start(), latent_blocks(DAMPING));
            add_prior_and_rotations(&mut hessian, problem, point);
            Preconditioner::from_semidefinite(vec![hessian])
        }
        Information::CompleteData => {
            let mut by_column = integrator.complete_data_information(&integrand, max_level);
            problem.add_prior_precisions(&mut by_column);
            let mut blocks = disjoint_blocks(problem, by_column);
            blocks.extend(consecutive_blocks(layout.latent_start(), latent_blocks(1.0)));
            for block in &mut blocks {
                block.matrix = make_definite(&block.matrix, BLOCK_EIGENVALUE_FLOOR)?;
            }
            Preconditioner::from_definite(blocks)
        }
    }
}

/// Adds the prior precisions, divided by the number of rows, to the diagonal of `hessian`. Under a normal
/// latent it also adds a curvature of 1 along the rotations of the slopes, to which the likelihood is
/// invariant.
fn add_prior_and_rotations(hessian: &mut Mat<f64>, problem: &Problem<'_>, point: &[f64]) {
    for (r, precision) in problem.prior_precisions().into_iter().enumerate() {
        hessian[(r, r)] += precision / problem.rows();
    }
    if problem.latent.is_normal() {
        add_rotation_curvature(hessian, problem.layout, point, 1.0);
    }
}

/// Replaces each eigenvalue of `matrix` by its absolute value, or by `floor` if that is more.
/// Away from the optimum some curvatures are negative, and their size still gives the scale of a step.
fn make_definite(matrix: &Mat<f64>, floor: f64) -> Result<Mat<f64>> {
    let Eigen { values, vectors } = linalg::symmetric_eigen(matrix.as_ref())?;
    let largest = values[0].abs().max(values[values.len() - 1].abs());
    let floor = floor.max(RELATIVE_EIGENVALUE_FLOOR * largest);
    let sizes: Vec<f64> = values.iter().map(|value| value.abs().max(floor)).collect();
    Ok(linalg::product(
        linalg::scale_columns(vectors.as_ref(), &sizes).as_ref(),
        vectors.transpose(),
    ))
}

/// Turns the columns' information matrices `by_column` into blocks over disjoint parameters. Columns of a
/// robust family share their noise parameters, so the information on those is summed into a block of its
/// own, and the cross terms with the columns' coefficients are dropped.
fn disjoint_blocks(problem: &Problem<'_>, by_column: Vec<Mat<f64>>) -> Vec<Block> {
    let width = problem.layout.block_size();
    let mut blocks = Vec::new();
    let mut shared: Vec<Block> = Vec::new();
    for (j, (column, matrix)) in problem.columns.iter().zip(by_column).enumerate() {
        let mut indices = problem.layout.column_indices(j, column);
        if !column.is_robust() {
            blocks.push(Block { indices, matrix });
            continue;
        }
        let auxiliary_indices = indices.split_off(width);
        let auxiliary = matrix.get(width.., width..);
        blocks.push(Block { indices, matrix: matrix.get(..width, ..width).to_owned() });
        match shared.iter_mut().find(|block| block.indices == auxiliary_indices) {
            Some(block) => block.matrix += auxiliary,
            None => shared.push(Block { indices: auxiliary_indices, matrix: auxiliary.to_owned() }),
        }
    }
    blocks.extend(shared);
    blocks
}
