//! The likelihood does not fix the latent's location, scale or rotation. This chooses them.

use faer::{Mat, MatRef};

use super::adaptive::Shape;
use super::coefficients::substitute;
use super::columns::Columns;
use super::independent::Density;
use super::latent::{Grid, Latent, Quadrature};
use super::rule::Rule;
use crate::core::Result;
use crate::numerics::linalg;

/// The latent of this `shape` and these `parameters` as a search left it, on the nodes of a `grid` if there is one.
pub(super) fn as_found(
    shape: Shape,
    parameters: &[f64],
    (rank, grid): (usize, Option<Grid>),
    rule: Option<Rule>,
) -> Latent {
    let sieve = shape.sieve();
    let on_grid = |grid: Grid| {
        let quadrature = Quadrature::on(grid.finer(), sieve);
        let mut weights = quadrature.weights(parameters);
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight = (*weight / total).max(f64::MIN_POSITIVE));
        (quadrature.nodes, weights)
    };
    let (nodes, weights) = grid.map_or_else(|| (Mat::zeros(0, rank), Vec::new()), on_grid);
    let axes = match shape {
        Shape::Independent(knots) => parameters.chunks(knots.count()).map(Density::of).collect(),
        _ => Vec::new(),
    };
    let bumps = sieve.map(|sieve| sieve.with_roots(parameters));
    Latent {
        nodes,
        weights,
        bumps,
        axes,
        is_adaptive: rule.is_some(),
        rule: rule.unwrap_or_default(),
    }
}

/// The d × k slopes among these `coefficients`, in the units of the data.
pub(super) fn slopes(columns: &Columns, coefficients: &[f64]) -> Mat<f64> {
    let width = coefficients.len() / columns.len();
    Mat::from_fn(columns.len(), width - 1, |j, a| {
        columns[j].coding.scale * coefficients[j * width + 1 + a]
    })
}

/// Restates the model for a latent of mean 0 and identity covariance. Independent axes are put in the order of their
/// slopes' lengths, and each one's former place is returned. Any other latent is turned to the slopes' principal axes.
pub(super) fn standardise(
    columns: &Columns,
    coefficients: &mut [f64],
    latent: &mut Latent,
) -> Result<Vec<usize>> {
    if latent.axes.is_empty() {
        return turn(columns, coefficients, latent).map(|()| Vec::new());
    }
    let moments = |axis: &Density| {
        let table = axis.tabulated();
        let mean = table.mean(|u| u);
        (mean, table.mean(|u| (u - mean).powi(2)).sqrt())
    };
    let (means, deviations): (Vec<f64>, Vec<f64>) = latent.axes.iter().map(moments).unzip();
    let (k, mut scaled) =
        (means.len(), linalg::scale_columns(slopes(columns, coefficients).as_ref(), &deviations));
    let (signs, mut order): (_, Vec<usize>) = (linalg::fix_signs(&mut scaled), (0..k).collect());
    order.sort_by(|&a, &b| scaled.col(b).norm_l2().total_cmp(&scaled.col(a).norm_l2()));
    let from_new =
        Mat::from_fn(k, k, |a, new| f64::from(order[new] == a) * signs[a] * deviations[a]);
    substitute(coefficients, affine(&means, from_new.as_ref()).as_ref());
    latent.axes = order
        .iter()
        .map(|&a| latent.axes[a].clone().moved(means[a], signs[a] * deviations[a]))
        .collect();
    Ok(order)
}

fn turn(columns: &Columns, coefficients: &mut [f64], latent: &mut Latent) -> Result<()> {
    let Latent { nodes, weights, bumps, .. } = latent;
    let (size, k) = nodes.shape();
    let average = |of: &dyn Fn(usize) -> f64| (0..size).map(|q| weights[q] * of(q)).sum::<f64>();
    let mean: Vec<f64> = (0..k).map(|a| average(&|q| nodes[(q, a)])).collect();
    let centred = Mat::from_fn(size, k, |q, a| nodes[(q, a)] - mean[a]);
    let covariance = match bumps {
        Some(_) => Mat::from_fn(k, k, |a, b| average(&|q| centred[(q, a)] * centred[(q, b)])),
        None => Mat::identity(k, k),
    };
    let eigen = linalg::symmetric_eigen(covariance.as_ref())?;
    let [root, inverse_root] = [0.5, -0.5].map(|power| {
        let factors: Vec<f64> = eigen.values.iter().map(|value| value.powf(power)).collect();
        linalg::scale_columns(eigen.vectors.as_ref(), &factors)
    });
    let axes = linalg::principal_axes(
        linalg::product(slopes(columns, coefficients).as_ref(), root.as_ref()).as_ref(),
    )?;
    let [from_new, to_new] =
        [root, inverse_root].map(|matrix| linalg::product(matrix.as_ref(), axes.right.as_ref()));
    substitute(coefficients, affine(&mean, from_new.as_ref()).as_ref());
    *bumps = bumps.as_ref().map(|bumps| bumps.moved(&mean, to_new.as_ref())).transpose()?;
    *nodes = linalg::product(centred.as_ref(), to_new.as_ref());
    Ok(())
}

/// The matrix that takes (1, u) to (1, `shift` + `linear` × u).
fn affine(shift: &[f64], linear: MatRef<'_, f64>) -> Mat<f64> {
    Mat::from_fn(shift.len() + 1, shift.len() + 1, |a, c| match (a, c) {
        (0, _) => f64::from(c == 0),
        (_, 0) => shift[a - 1],
        _ => linear[(a - 1, c - 1)],
    })
}
