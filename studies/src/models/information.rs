//! Fisher information on d × k loadings L and some nuisance parameters, and the bound that it gives.
//!
//! The parameters are L, component after component, and then the others.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Result, linalg};

use super::population::no_bound;

/// Inverting the information of more parameters than this takes seconds.
const MAX_PARAMETERS: usize = 800;

/// An eigenvalue of the standardised information that is relatively smaller than this is 0.
const SINGULAR: f64 = 1e-9;

/// A direction without information is harmless if at most this fraction of it leaves the span of the loadings.
const MAX_LEAK: f64 = 1e-3;

/// The columns that share a parameter for the scale of their noise.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NoiseScales {
    Common,
    ByColumn,
}

impl NoiseScales {
    /// The number of parameters of so many `columns`.
    pub(super) fn count(self, columns: usize) -> usize {
        if self == Self::Common { 1 } else { columns }
    }

    pub(super) fn index(self, column: usize) -> usize {
        if self == Self::Common { 0 } else { column }
    }
}

/// A matrix of zeros for the information on so many `parameters`, unless they are too many.
pub(super) fn empty_information(parameters: usize) -> Result<Mat<f64>> {
    if parameters > MAX_PARAMETERS {
        return Err(no_bound(&format!("the model has over {MAX_PARAMETERS} parameters")));
    }
    Ok(Mat::zeros(parameters, parameters))
}

/// The bound of [`Population::bound`](super::Population::bound) for Gaussian rows of covariance Σ = LLᵀ + Ψ.
///
/// Each of the `noise` vectors is the diagonal of Ψ for an equal share of the rows, with infinity for a missing
/// cell. The information on two parameters is ½ tr(K dΣ K dΣ′), where K = Σ⁻¹. The means are orthogonal to these.
pub(super) fn gaussian_bound(
    loadings: MatRef<'_, f64>,
    noise: &[Vec<f64>],
    scales: NoiseScales,
) -> Result<Mat<f64>> {
    let (d, k) = loadings.shape();
    let mut information = empty_information(d * k + scales.count(d))?;
    for variances in noise {
        if variances.iter().any(|&variance| variance <= 0.0) {
            return Err(no_bound("a noise variance is 0, which is on its boundary"));
        }
        // By Woodbury's identity, K = Ψ⁻¹ − Ψ⁻¹L(I + LᵀΨ⁻¹L)⁻¹LᵀΨ⁻¹.
        let weighted = Mat::from_fn(d, k, |j, a| loadings[(j, a)] / variances[j]);
        let core =
            linalg::product(loadings.transpose(), weighted.as_ref()) + Mat::<f64>::identity(k, k);
        let regression = linalg::product(
            weighted.as_ref(),
            linalg::pseudo_inverse(core.as_ref(), 0.0)?.as_ref(),
        );
        let explained = linalg::product(regression.as_ref(), weighted.transpose());
        let precision =
            Mat::from_fn(d, d, |i, j| f64::from(i == j) / variances[j] - explained[(i, j)]);
        let among_latents = linalg::product(loadings.transpose(), regression.as_ref());
        let derivative = |j: usize| if variances[j].is_finite() { variances[j] } else { 0.0 };
        for (j, l) in (0..d).flat_map(|j| (0..d).map(move |l| (j, l))) {
            let scale = d * k + scales.index(l);
            information[(d * k + scales.index(j), scale)] +=
                0.5 * precision[(j, l)].powi(2) * derivative(j) * derivative(l);
            for a in 0..k {
                let mixed = precision[(j, l)] * regression[(l, a)] * derivative(l);
                information[(a * d + j, scale)] += mixed;
                information[(scale, a * d + j)] += mixed;
                for b in 0..k {
                    information[(a * d + j, b * d + l)] += precision[(j, l)]
                        * among_latents[(a, b)]
                        + regression[(j, b)] * regression[(l, a)];
                }
            }
        }
    }
    inverse_root(loadings, (information / noise.len() as f64).as_ref())
}

/// The rows for the `loadings` of a square root of the pseudo-inverse of the `information`.
///
/// The information may be singular along rotations of the loadings, but not along a change of their span.
pub(super) fn inverse_root(
    loadings: MatRef<'_, f64>,
    information: MatRef<'_, f64>,
) -> Result<Mat<f64>> {
    let (d, k) = loadings.shape();
    let size = information.nrows();
    let unit =
        |r: usize| if information[(r, r)] > 0.0 { information[(r, r)].sqrt().recip() } else { 1.0 };
    let standardized = Mat::from_fn(size, size, |r, s| information[(r, s)] * unit(r) * unit(s));
    let svd = linalg::thin_svd(standardized.as_ref())?;
    let rank = svd.values.iter().filter(|&&value| value > SINGULAR * svd.values[0]).count();
    let basis = linalg::orthonormal_basis(loadings, "the loadings")?;
    let largest_unit = (0..d * k).map(unit).fold(0.0, f64::max);
    for direction in svd.left.get(.., rank..).col_iter() {
        let change = Mat::from_fn(d, k, |j, a| direction[a * d + j] * unit(a * d + j));
        let within = linalg::product(
            basis.as_ref(),
            linalg::product(basis.transpose(), change.as_ref()).as_ref(),
        );
        if (change - within).norm_l2() > MAX_LEAK * largest_unit {
            return Err(no_bound(
                "the information is singular, so the model does not identify the subspace",
            ));
        }
    }
    Ok(Mat::from_fn(d * k, rank, |r, c| svd.left[(r, c)] * unit(r) / svd.values[c].sqrt()))
}
