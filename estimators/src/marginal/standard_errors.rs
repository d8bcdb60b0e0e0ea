//! Standard errors under a normal latent, from the observed information and any prior on the slopes.
//!
//! The covariance of the parameters is held as a root R, so that it is RᵀR. Each row of R is an
//! independent *perturbation* of all parameters, and by the delta method the variance of any function of
//! them is the sum of its squared changes under the perturbations.
//!
//! The parameters are each column's intercept and slopes, and its *auxiliary parameters*: ordinal cut
//! points, a dispersion, or noise parameters. A *point* is the vector of all of them.

use faer::{Mat, RowRef};

use super::adaptive::Integrator;
use super::columns::{Column, Columns};
use super::fit::{MarginalFit, RotateOn};
use super::grid::GridLikelihood;
use super::latent::{GridPrior, MarginalLatent, WeightedNodes};
use super::parameters::ParameterLayout;
use super::patterns::Patterns;
use super::rotations::orthogonality_gradients;
use super::rule::Rule;
use super::scoring;
use crate::core::{AxisRotation, Context, Data, Error, Remedy, Result};
use crate::numerics::linalg::{self, Cholesky};

/// The most parameters that get standard errors, since the information is a dense matrix.
pub(super) const MAX_PARAMETERS: usize = 4000;

/// The information on a grid is cheap while the product of nodes, coefficients and distinct rows is at most
/// this. Its finite differences take one pass over the nodes and rows for each coefficient.
const CHEAP_GRID_NODES: usize = 100_000_000;
/// One cell under adaptive quadrature costs about as much as this many evaluations of a grid node.
const GRID_NODES_PER_CELL: usize = 600;

/// The fraction of a perturbation over which a function of the parameters is differenced.
const STEP: f64 = 1e-3;

/// Standard errors in the units of the data, with NaN where there is none to give.
pub(super) struct StandardErrors {
    pub slopes: Mat<f64>,
    pub intercepts: Vec<f64>,
    /// For each column, those of its [`Column::reported_parameters`].
    pub reported: Vec<Vec<f64>>,
}

impl StandardErrors {
    /// The standard errors of the `fit` of `data`, with the slopes on principal axes or after a `rotation`.
    ///
    /// Refuses a latent that is not normal. All errors are NaN if the fit did not converge, has over
    /// [`MAX_PARAMETERS`] parameters, or has an information that is not positive definite. So are those of
    /// a variance or dispersion at its lower bound.
    pub(super) fn new(
        fit: &MarginalFit,
        data: &Data<'_>,
        rotation: Option<&dyn AxisRotation>,
        context: &Context,
    ) -> Result<Self> {
        if fit.latent != MarginalLatent::Normal {
            let error =
                Error::unsupported("standard errors from the information need a normal latent");
            return Err(
                error.with_remedies([Remedy::set("latent", "normal"), Remedy::option("bootstrap")])
            );
        }
        let (d, k) = fit.slopes.shape();
        let columns = fit.columns();
        let layout = fit.layout();
        let point = fit.point();
        let patterns = scoring::patterns(fit, data, context)?;
        let mut root = None;
        if fit.report.stop.is_ok() && point.len() <= MAX_PARAMETERS {
            root = covariance_root(
                information(fit, &patterns, &point, context)?,
                &columns,
                layout,
                &point,
            );
        }

        let initial = if root.is_some() { 0.0 } else { f64::NAN };
        let mut slope_variances = Mat::full(d, k, initial);
        let mut intercept_variances = vec![initial; d];
        let mut reported_variances = Vec::new();
        for column in columns.iter() {
            let count =
                column.reported_parameters(0.0, &fit.auxiliary[column.auxiliary.clone()]).len();
            reported_variances.push(vec![
                if column.is_at_boundary(&fit.auxiliary) {
                    f64::NAN
                } else {
                    initial
                };
                count
            ]);
        }
        for perturbation in root.iter().flat_map(Mat::row_iter) {
            let mut slopes = Mat::from_fn(d, k, |j, a| {
                columns[j].coding.scale * perturbation[layout.slope_index(j, a)]
            });
            if let Some(rotation) = rotation {
                slopes = rotated_change(fit, rotation, slopes, perturbation)?;
            }
            slope_variances += Mat::from_fn(d, k, |j, a| slopes[(j, a)].powi(2));
            for (j, column) in columns.iter().enumerate() {
                let r = layout.intercept_index(j);
                intercept_variances[j] += (column.coding.scale * perturbation[r]).powi(2);
                let [above, below] = [STEP, -STEP].map(|step| {
                    let auxiliary = perturbed_auxiliary(fit, column, perturbation, step);
                    column.reported_parameters(point[r] + step * perturbation[r], &auxiliary)
                });
                for (c, variance) in reported_variances[j].iter_mut().enumerate() {
                    *variance += ((above[c] - below[c]) / (2.0 * STEP)).powi(2);
                }
            }
        }
        let roots =
            |variances: Vec<f64>| variances.into_iter().map(f64::sqrt).collect::<Vec<f64>>();
        Ok(Self {
            slopes: Mat::from_fn(d, k, |j, a| slope_variances[(j, a)].sqrt()),
            intercepts: roots(intercept_variances),
            reported: reported_variances.into_iter().map(roots).collect(),
        })
    }
}

/// The information of all rows at the fit's `point`, plus the Hessian of any prior.
fn information(
    fit: &MarginalFit,
    patterns: &Patterns,
    point: &[f64],
    context: &Context,
) -> Result<Mat<f64>> {
    let columns = fit.columns();
    let layout = fit.layout();
    let latent = &fit.distribution;
    let per_row = match columns.grid_family() {
        Some(family) if uses_grid_for_information(fit, patterns) => {
            let prior = &GridPrior::Fixed(WeightedNodes {
                nodes: latent.nodes.clone(),
                weights: latent.weights.clone(),
            });
            GridLikelihood { family, patterns, layout, prior, context }
                .observed_information(point)?
        }
        _ => {
            let rule = if latent.is_adaptive { latent.rule } else { Rule::Sobol };
            let sigma_points = if rule == Rule::Exact { patterns.sigma_points()? } else { None };
            let integrand = scoring::integrand(
                fit,
                &columns,
                sigma_points.as_ref().unwrap_or(patterns),
                point,
            )?;
            Integrator::for_fitted(&integrand, rule, context)
                .information_for_standard_errors(&integrand)?
        }
    };
    let mut information = per_row * patterns.rows as f64;
    if let Some(penalty) = &fit.penalty {
        penalty.add_hessian(layout, &mut information);
    }
    Ok(information)
}

/// Whether to compute the information by finite differences of the gradient on the fit's quadrature grid,
/// in place of adaptive quadrature.
///
/// The `fit` must have been made on that grid. With Q nodes, rank k, d columns and P `patterns`, the grid
/// must then be either cheap, Q(k + 1)dP ≤ [`CHEAP_GRID_NODES`], or the faster way, Q(k + 1) ≤
/// [`GRID_NODES_PER_CELL`]. This is the project's own heuristic.
fn uses_grid_for_information(fit: &MarginalFit, patterns: &Patterns) -> bool {
    let layout = fit.layout();
    let nodes_per_cell = fit.distribution.weights.len() * layout.block_size();
    let is_cheap = nodes_per_cell * layout.columns * patterns.len() <= CHEAP_GRID_NODES;
    !fit.distribution.is_adaptive && (is_cheap || nodes_per_cell <= GRID_NODES_PER_CELL)
}

/// θ + `step` × δ, where θ holds the fitted cut points, dispersion or noise parameters of `column`, and δ
/// holds their entries in `perturbation`, a row of the covariance root R.
fn perturbed_auxiliary(
    fit: &MarginalFit,
    column: &Column,
    perturbation: RowRef<'_, f64>,
    step: f64,
) -> Vec<f64> {
    let layout = fit.layout();
    column
        .auxiliary
        .clone()
        .map(|r| fit.auxiliary[r] + step * perturbation[layout.auxiliary_index(r)])
        .collect()
}

/// The first-order change in the rotated slopes VT under a `perturbation` of all parameters, which changes
/// the unrotated slopes V by dV = `change`. It includes the change in the rotation matrix T.
///
/// If T is chosen on the raw slopes, this is the rotation's differential D(dV). If T is chosen on
/// standardised loadings, it also depends on each column's noise deviation σⱼ. The result is then D(dV −
/// FV) + FVT, where F is diagonal with the changes in ln σⱼ.
fn rotated_change(
    fit: &MarginalFit,
    rotation: &dyn AxisRotation,
    change: Mat<f64>,
    perturbation: RowRef<'_, f64>,
) -> Result<Mat<f64>> {
    if !rotation.uses_rotation_scale() {
        return rotation.differential(change.as_ref());
    }
    // A rotation of standardised loadings sees a larger noise as smaller slopes.
    let relative_noise_change = |column: &Column| {
        if fit.rotate_on != RotateOn::Standardized || column.is_item() {
            return None;
        }
        let log_noise = |step: f64| {
            let likelihood =
                column.likelihood(&perturbed_auxiliary(fit, column, perturbation, step))?;
            Some(likelihood.noise_deviation(column.coding.mean).ln())
        };
        Some((log_noise(STEP)? - log_noise(-STEP)?) / (2.0 * STEP))
    };
    let factors: Vec<f64> =
        fit.columns().iter().map(|column| relative_noise_change(column).unwrap_or(0.0)).collect();
    let with_noise =
        Mat::from_fn(change.nrows(), change.ncols(), |j, a| factors[j] * fit.slopes[(j, a)]);
    Ok(rotation.differential((change - &with_noise).as_ref())?
        + linalg::product(with_noise.as_ref(), rotation.on_loadings().as_ref()))
}

/// A matrix R such that RᵀR is the covariance of the estimates, given their `information` J at `point`.
///
/// The likelihood is invariant to rotations of the slopes, so J is singular above rank 1. The rotation is
/// fixed by constraining the columns of the slope matrix, in the data's units, to be orthogonal. The
/// covariance is then Z(ZᵀJZ)⁻¹Zᵀ, where Z spans the tangent space of those constraints. `None` if ZᵀJZ is
/// not positive definite.
fn covariance_root(
    mut information: Mat<f64>,
    columns: &Columns,
    layout: ParameterLayout,
    point: &[f64],
) -> Option<Mat<f64>> {
    let count = information.nrows();
    let mut projector = Mat::<f64>::identity(count, count);
    if layout.rank > 1 {
        // The constraints are on the slopes in the data's units.
        let scaled_slopes = Mat::from_fn(layout.columns, layout.rank, |j, a| {
            point[layout.slope_index(j, a)] * columns[j].coding.scale.powi(2)
        });
        let gradients = orthogonality_gradients(layout, scaled_slopes.as_ref());
        let constraints = Mat::from_fn(count, gradients.len(), |r, pair| {
            gradients[pair].get(r).copied().unwrap_or(0.0)
        });
        // With N the constraints' normals and P = I − NNᵀ, the information J becomes PJP + NNᵀ times J's size.
        let normals = linalg::orthonormalise(constraints.as_ref());
        let size = information.norm_max();
        linalg::multiply_add(projector.as_mut(), -1.0, normals.as_ref(), normals.transpose());
        let right = linalg::product(information.as_ref(), normals.as_ref());
        linalg::multiply_add(information.as_mut(), -1.0, right.as_ref(), normals.transpose());
        let left =
            linalg::product(normals.transpose(), information.as_ref()) - normals.transpose() * size;
        linalg::multiply_add(information.as_mut(), -1.0, normals.as_ref(), left.as_ref());
    }
    Cholesky::new(information)?.forward(projector.as_mut());
    Some(projector)
}
