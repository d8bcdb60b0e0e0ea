//! The identification convention. The likelihood does not fix the latent's location, scale or rotation, and this chooses them.
//!
//! Column j has the predictor bⱼ + vⱼ·u at the latent u. Each function here that restates the model applies
//! an affine change of u to `latent`, and the inverse change to the intercepts b and slopes V in `point`,
//! so the likelihood is unchanged.

use faer::Mat;

use super::columns::Columns;
use super::latent::FittedLatent;
use super::parameters::ParameterLayout;
use crate::core::Result;
use crate::numerics::linalg;

/// The d × k slopes at `point`, in the units of the data.
pub(super) fn slopes_in_data_units(
    columns: &Columns,
    layout: ParameterLayout,
    point: &[f64],
) -> Mat<f64> {
    let slopes = layout.slopes(point);
    Mat::from_fn(layout.columns, layout.rank, |j, a| columns[j].coding.scale * slopes[(j, a)])
}

/// Restates the model for a latent of mean 0 and identity covariance, on the principal axes of the slopes.
pub(super) fn rotate_to_principal_axes(
    columns: &Columns,
    layout: ParameterLayout,
    point: &mut [f64],
    latent: &mut FittedLatent,
) -> Result<()> {
    let FittedLatent { nodes, weights, mixture, .. } = latent;
    let (size, k) = nodes.shape();
    let average =
        |value: &dyn Fn(usize) -> f64| (0..size).map(|q| weights[q] * value(q)).sum::<f64>();
    let mean: Vec<f64> = (0..k).map(|a| average(&|q| nodes[(q, a)])).collect();
    let centred = Mat::from_fn(size, k, |q, a| nodes[(q, a)] - mean[a]);
    let covariance = match mixture {
        Some(_) => Mat::from_fn(k, k, |a, b| average(&|q| centred[(q, a)] * centred[(q, b)])),
        None => Mat::identity(k, k),
    };
    let eigen = linalg::symmetric_eigen(covariance.as_ref())?;
    let [root, inverse_root] = [0.5, -0.5].map(|power| {
        let factors: Vec<f64> = eigen.values.iter().map(|value| value.powf(power)).collect();
        linalg::scale_columns(eigen.vectors.as_ref(), &factors)
    });
    let whitened_slopes =
        linalg::product(slopes_in_data_units(columns, layout, point).as_ref(), root.as_ref());
    let axes = linalg::principal_axes(whitened_slopes.as_ref())?.right;
    let from_new = linalg::product(root.as_ref(), axes.as_ref());
    let to_new = linalg::product(inverse_root.as_ref(), axes.as_ref());
    layout.substitute_latent(point, &mean, from_new.as_ref());
    if let Some(mixture) = mixture {
        *mixture = mixture.transformed(&mean, to_new.as_ref())?;
    }
    *nodes = linalg::product(centred.as_ref(), to_new.as_ref());
    Ok(())
}

/// Restates the model for independent axes of mean 0 and variance 1, in descending order of their slopes'
/// norms, and with each one's largest slope positive. Returns the former index of each axis.
pub(super) fn standardise_independent_axes(
    columns: &Columns,
    layout: ParameterLayout,
    point: &mut [f64],
    latent: &mut FittedLatent,
) -> Vec<usize> {
    let k = layout.rank;
    let mut means = Vec::new();
    let mut deviations = Vec::new();
    for axis in &latent.axes {
        let density = axis.tabulated();
        let mean = density.mean(|u| u);
        means.push(mean);
        deviations.push(density.mean(|u| (u - mean).powi(2)).sqrt());
    }
    let mut slopes =
        linalg::scale_columns(slopes_in_data_units(columns, layout, point).as_ref(), &deviations);
    let signs = linalg::fix_signs(&mut slopes);
    let mut order: Vec<usize> = (0..k).collect();
    order.sort_by(|&a, &b| slopes.col(b).norm_l2().total_cmp(&slopes.col(a).norm_l2()));
    let from_new =
        Mat::from_fn(k, k, |a, new| f64::from(order[new] == a) * signs[a] * deviations[a]);
    layout.substitute_latent(point, &means, from_new.as_ref());
    let standardised =
        |&a: &usize| latent.axes[a].clone().standardised(means[a], signs[a] * deviations[a]);
    latent.axes = order.iter().map(standardised).collect();
    order
}
