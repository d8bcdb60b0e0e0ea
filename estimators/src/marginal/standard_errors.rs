//! Standard errors under a normal latent, from the observed information and the slopes' prior, if any.

use faer::{Mat, RowRef};

use super::adaptive::Integral;
use super::coefficients::pair_moves;
use super::columns::{Column, Columns};
use super::fit::{MarginalFit, RotateOn};
use super::grid::Likelihood;
use super::latent::{MarginalLatent, NodeWeights, Quadrature};
use super::patterns::Patterns;
use super::rule::Rule;
use super::scoring::{self, SCORING_NODES};
use crate::core::{AxisRotation, Context, Data, Error, Fit, Result};
use crate::numerics::linalg::{self, Cholesky};

/// The information is a dense matrix.
pub(super) const MOST_PARAMETERS: usize = 4000;

/// On a grid the information takes a pass for each parameter. Up to this many nodes in all those are
/// cheap, and a cell on a row's own nodes costs as much as so many of them.
const CHEAP_GRID_NODES: usize = 100_000_000;
const GRID_NODES_A_CELL: usize = 600;

/// The share of an error over which a reported value is differenced.
const STEP: f64 = 1e-3;

/// NaN where there is none to give.
pub(super) struct Errors {
    /// d × (k + 1): of the slopes, and last of the intercepts.
    pub coefficients: Mat<f64>,
    /// For each column, of its [`reported`](super::columns::Column::reported) values.
    pub reported: Vec<Vec<f64>>,
}

/// The errors of the `fit` of `data`, with the slopes on principal axes or after `turn`.
pub(super) fn of(
    fit: &MarginalFit,
    data: &Data<'_>,
    turn: Option<&dyn AxisRotation>,
    context: &Context,
) -> Result<Errors> {
    if fit.latent != MarginalLatent::Normal {
        return Err(Error::unsupported(
            "standard errors need `latent=normal`; bootstrap a fit with a learned latent",
        ));
    }
    let ((d, k), columns, patterns) =
        (fit.slopes.shape(), fit.columns(), &scoring::patterns(fit, data)?);
    let (coefficients, count) = (&fit.coefficients(), d * (k + 1) + fit.own.len());
    let root = if fit.report().stop.is_ok() && count <= MOST_PARAMETERS {
        let information = match columns.grid_family().filter(|_| is_grid_quicker(fit, patterns)) {
            Some(family) => {
                let shape = NodeWeights::Fixed(fit.law.weights.clone());
                let quadrature = &Quadrature { nodes: fit.law.nodes.clone(), shape };
                Likelihood { family, patterns, quadrature, context }.information(coefficients)?
            }
            None => {
                let rule = if fit.law.is_adaptive { fit.law.rule } else { Rule::Sobol };
                let fewer = rule.fewer_patterns(patterns)?;
                let model = scoring::integrand(
                    fit,
                    &columns,
                    fewer.as_ref().unwrap_or(patterns),
                    coefficients,
                )?;
                Integral::new(&model, rule, SCORING_NODES, context).information(&model)?
            }
        };
        let mut information = information * patterns.rows as f64;
        if let Some(penalty) = &fit.penalty {
            penalty.add_hessian(k, &mut information);
        }
        covariance_root(information, &columns, coefficients)
    } else {
        None
    };

    let mut variances = Mat::full(d, k + 1, if root.is_some() { 0.0 } else { f64::NAN });
    let of_column = |j: usize| {
        let (column, intercept) = (&columns[j], coefficients[j * (k + 1)]);
        let moved = |error: Option<RowRef<'_, f64>>, share: f64| {
            let by = |r: usize| error.map_or(0.0, |error| share * error[r]);
            let own: Vec<f64> =
                column.auxiliary.clone().map(|r| fit.own[r] + by(coefficients.len() + r)).collect();
            column.reported_parameters(intercept + by(j * (k + 1)), &own)
        };
        let has_errors = root.is_some() && !column.is_at_boundary(&fit.own);
        let mut squares = vec![if has_errors { 0.0 } else { f64::NAN }; moved(None, 0.0).len()];
        for error in root.iter().flat_map(Mat::row_iter) {
            let ends = moved(Some(error), STEP).into_iter().zip(moved(Some(error), -STEP));
            squares
                .iter_mut()
                .zip(ends)
                .for_each(|(sum, (above, below))| *sum += ((above - below) / (2.0 * STEP)).powi(2));
        }
        squares.into_iter().map(f64::sqrt).collect()
    };
    for error in root.iter().flat_map(Mat::row_iter) {
        let in_units = |j: usize, c: usize| columns[j].coding.scale * error[j * (k + 1) + c];
        let mut slopes = Mat::from_fn(d, k, |j, a| in_units(j, 1 + a));
        if let Some(turn) = turn.filter(|turn| !turn.uses_rotation_scale()) {
            slopes = turn.differential(slopes.as_ref())?;
        } else if let Some(turn) = turn {
            // Standardised loadings see a larger noise as smaller slopes.
            let growths = noise_growths(fit, error.subcols(coefficients.len(), fit.own.len()));
            let scaled = Mat::from_fn(d, k, |j, a| growths[j] * fit.slopes[(j, a)]);
            slopes = turn.differential((slopes - &scaled).as_ref())?
                + linalg::product(scaled.as_ref(), turn.on_loadings().as_ref());
        }
        variances += Mat::from_fn(d, k + 1, |j, c| {
            if c < k { slopes[(j, c)] } else { in_units(j, 0) }.powi(2)
        });
    }
    Ok(Errors {
        coefficients: Mat::from_fn(d, k + 1, |j, c| variances[(j, c)].sqrt()),
        reported: (0..d).map(of_column).collect(),
    })
}

/// Whether the `fit` has a grid, and differences of the gradient there are the quicker way to its information.
fn is_grid_quicker(fit: &MarginalFit, patterns: &Patterns) -> bool {
    let (d, k) = fit.slopes.shape();
    let for_each_cell = fit.law.weights.len() * (k + 1);
    let is_cheap = for_each_cell * d * patterns.len() <= CHEAP_GRID_NODES;
    !fit.law.is_adaptive && (is_cheap || for_each_cell <= GRID_NODES_A_CELL)
}

/// The relative change in each column's noise under an `error` of the own parameters, where a rotation sees it.
fn noise_growths(fit: &MarginalFit, error: RowRef<'_, f64>) -> Vec<f64> {
    let of_column = |column: &Column| {
        let noise = |share: f64| {
            let own: Vec<f64> =
                column.auxiliary.clone().map(|r| fit.own[r] + share * error[r]).collect();
            Some(column.likelihood(&own)?.noise_deviation(column.coding.mean).ln())
        };
        let is_seen = fit.rotate_on == RotateOn::Standardized && !column.is_item();
        is_seen
            .then(|| Some((noise(STEP)? - noise(-STEP)?) / (2.0 * STEP)))
            .flatten()
            .unwrap_or(0.0)
    };
    fit.columns().iter().map(of_column).collect()
}

/// R, where the covariance is RᵀR: each row is an independent error of all the parameters.
///
/// `None` if the `information` at these `coefficients` shows no proper maximum.
fn covariance_root(
    information: Mat<f64>,
    columns: &Columns,
    coefficients: &[f64],
) -> Option<Mat<f64>> {
    let (count, width) = (information.nrows(), coefficients.len() / columns.len());
    // Rotations leave the likelihood alone. The convention rules them out by one constraint for each
    // pair of axes, that their slopes be orthogonal, and the estimate varies only across their gradients.
    let pairs = pair_moves(coefficients, width, 1.0);
    let constraints = Mat::from_fn(count, pairs.len(), |r, pair| {
        pairs[pair].get(r).map_or(0.0, |entry| entry * columns[r / width].coding.scale.powi(2))
    });
    let mut across = Mat::<f64>::identity(count, count);
    let size = information.norm_max();
    let mut gauged = information;
    if !pairs.is_empty() {
        // With N the constraints' normals and P = I − NNᵀ, this is PJP + NNᵀ times J's size.
        let normals = linalg::orthonormalise(constraints.as_ref());
        linalg::multiply_add(across.as_mut(), -1.0, normals.as_ref(), normals.transpose());
        let right = linalg::product(gauged.as_ref(), normals.as_ref());
        linalg::multiply_add(gauged.as_mut(), -1.0, right.as_ref(), normals.transpose());
        let left =
            linalg::product(normals.transpose(), gauged.as_ref()) - normals.transpose() * size;
        linalg::multiply_add(gauged.as_mut(), -1.0, normals.as_ref(), left.as_ref());
    }
    Cholesky::new(gauged)?.forward(across.as_mut());
    Some(across)
}
