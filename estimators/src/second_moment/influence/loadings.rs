//! The changes in loadings that are scaled eigenvectors of M − Ψ, for a diagonal Ψ.
//!
//! Let M − Ψ have the eigenpairs (λ_b, v_b), and let L_a = √λ_a v_a for the k largest. Up to a rotation of
//! L, a change dG in the matrix gives dL_a = D_a dG v_a. Here D_a = Σ_b h_b v_b v_bᵀ, with
//! h_b = 1/(√λ_a + √λ_b) for b ≤ k, and h_b = √λ_a/(λ_a − λ_b) otherwise. So ties among the k are harmless.
//!
//! PCA has Ψ = 0, and diagonal deletion Ψ = diag M. The variance-ignoring estimator has Ψ = diag(M − LLᵀ), whose change solves
//! (I − 2 Σ_a diag(L_a) D_a diag(v_a)) dΨ = diag(dM) − 2 Σ_a L_a ∘ D_a dM v_a.

use faer::{Mat, MatRef};

use super::matrix::{FittedMatrix, MatrixChanges, MatrixKind};
use crate::core::{Context, Data, Error, Perturbations, Result};
use crate::influence::operations::{
    add_rescaling, reciprocals, right_multiply, scale_rows, with_scaled_rows,
};
use crate::influence::{require_affordable, singular_information};
use crate::numerics::linalg::{self, Cholesky, Eigen};
use crate::second_moment::covariance::{Gaps, MomentOptions};

/// A gap between eigenvalues, or a pivot of the equations for dΨ, that is relatively smaller than this is 0.
const SINGULAR: f64 = 1e-9;

/// The loadings must be those of the eigenvectors to this relative accuracy.
const MAX_MISMATCH: f64 = 0.01;

/// How an estimator treats the diagonal of its matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Diagonal {
    /// It is fitted like any other entry, as in PCA.
    Fitted,
    /// It is left to the noise variances.
    Ignored,
    /// It is set to 0.
    Deleted,
}

/// The changes in loadings, in the data's units and up to a rotation.
pub(crate) struct LoadingChanges {
    /// A dk × m matrix.
    pub loadings: Mat<f64>,
    /// The d × m changes in the logarithms of the standard deviations, if correlations of measurements were fitted.
    pub log_deviations: Option<Mat<f64>>,
}

impl LoadingChanges {
    /// The changes in the `loadings` that were fitted to a matrix of this `kind` of `data`.
    pub(crate) fn new(
        loadings: MatRef<'_, f64>,
        kind: Option<MatrixKind>,
        diagonal: Diagonal,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Self> {
        let kind = kind
            .ok_or_else(|| Error::unsupported("a fit that was loaded has no influence function"))?;
        let matrix = FittedMatrix::new(data, kind, context)?;
        let Linearised { changes, coordinates } =
            linearise(loadings, &matrix, diagonal, perturbations, context)?;
        let k = loadings.ncols();
        let mismatch = linalg::gram(coordinates.as_ref()) - Mat::<f64>::identity(k, k);
        if mismatch.norm_max() > MAX_MISMATCH {
            return Err(Error::numerical(
                "the loadings are not at a regular optimum for this data",
            ));
        }
        Ok(changes)
    }
}

/// The changes in any d × k `basis` of the leading principal subspace of the covariance of complete `data`, or
/// of its correlations. Only their part outside the subspace is meant.
pub(crate) fn principal_subspace_changes(
    basis: MatRef<'_, f64>,
    correlation: bool,
    data: &Data<'_>,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<LoadingChanges> {
    let kind = MatrixKind::Moments(MomentOptions { intercept: true, correlation, gaps: Gaps::Em });
    let matrix = FittedMatrix::new(data, kind, context)?;
    Ok(linearise(basis, &matrix, Diagonal::Fitted, perturbations, context)?.changes)
}

struct Linearised {
    changes: LoadingChanges,
    /// The k × k coordinates of the given loadings on the scaled eigenvectors.
    coordinates: Mat<f64>,
}

/// Differentiates the scaled eigenvectors, and takes the same linear combinations of their changes as the
/// `loadings` are of them.
fn linearise(
    loadings: MatRef<'_, f64>,
    matrix: &FittedMatrix<'_>,
    diagonal: Diagonal,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<Linearised> {
    let (d, k) = loadings.shape();
    require_affordable((8 * k * d * d) as f64 * (d + perturbations.count()) as f64, 0.0)?;
    let units =
        if matrix.is_correlation() { matrix.moments.deviations.clone() } else { vec![1.0; d] };
    let in_matrix_units = with_scaled_rows(loadings, &reciprocals(&units));
    let mut reduced = matrix.moments.matrix.clone();
    if diagonal == Diagonal::Ignored {
        (0..d).for_each(|j| reduced[(j, j)] = in_matrix_units.row(j).squared_norm_l2());
    } else if diagonal == Diagonal::Deleted {
        reduced.diagonal_mut().column_vector_mut().fill(0.0);
    }
    let spectrum = Eigenvectors::new(reduced.as_ref(), k)?;

    let (mut changes, log_deviations) =
        matrix.changes(spectrum.leading(), perturbations, context)?;
    if diagonal == Diagonal::Ignored {
        let noise = spectrum.noise_changes(&changes)?;
        add_rescaling(&mut changes.products, -1.0, noise.as_ref(), spectrum.leading());
    } else if diagonal == Diagonal::Deleted {
        add_rescaling(&mut changes.products, -1.0, changes.diagonal.as_ref(), spectrum.leading());
    }
    let mut on_eigenvectors = Mat::zeros(d * k, perturbations.count());
    for a in 0..k {
        let products = changes.products.subrows(a * d, d);
        linalg::multiply(
            on_eigenvectors.subrows_mut(a * d, d),
            spectrum.derivative(a).as_ref(),
            products,
        );
    }

    let inverse = linalg::scale_columns(spectrum.leading(), &reciprocals(&spectrum.lengths));
    let coordinates = linalg::product(inverse.transpose(), in_matrix_units.as_ref());
    let mut changes = right_multiply(&on_eigenvectors, coordinates.as_ref());
    scale_rows(&mut changes, &units);
    if let Some(log_deviations) = &log_deviations {
        add_rescaling(&mut changes, 1.0, log_deviations.as_ref(), loadings);
    }
    Ok(Linearised { changes: LoadingChanges { loadings: changes, log_deviations }, coordinates })
}

/// All the eigenpairs of M − Ψ, of which k are kept.
struct Eigenvectors {
    eigen: Eigen,
    /// The square roots of the k largest eigenvalues.
    lengths: Vec<f64>,
}

impl Eigenvectors {
    /// Decomposes `matrix`. It fails if eigenvalue k is not positive, or ties with the next.
    fn new(matrix: MatRef<'_, f64>, k: usize) -> Result<Self> {
        let eigen = linalg::symmetric_eigen(matrix)?;
        let last = eigen.values[k - 1];
        let next = eigen.values.get(k).copied().unwrap_or(0.0).max(0.0);
        if last - next <= SINGULAR * last.abs() {
            return Err(singular_information());
        }
        Ok(Self { lengths: eigen.values[..k].iter().map(|value| value.sqrt()).collect(), eigen })
    }

    fn leading(&self) -> MatRef<'_, f64> {
        self.eigen.vectors.subcols(0, self.lengths.len())
    }

    /// The matrix D_a.
    fn derivative(&self, a: usize) -> Mat<f64> {
        let Eigen { values, vectors } = &self.eigen;
        let factor = |b: usize| match self.lengths.get(b) {
            Some(length) => 1.0 / (self.lengths[a] + length),
            None => self.lengths[a] / (values[a] - values[b]),
        };
        let factors: Vec<f64> = (0..values.len()).map(factor).collect();
        linalg::product(
            linalg::scale_columns(vectors.as_ref(), &factors).as_ref(),
            vectors.transpose(),
        )
    }

    /// The d × m changes dΨ in the noise variances, given the `changes` in M.
    fn noise_changes(&self, changes: &MatrixChanges) -> Result<Mat<f64>> {
        let vectors = self.leading();
        let d = vectors.nrows();
        let mut equations = Mat::<f64>::identity(d, d);
        let mut right_side = changes.diagonal.clone();
        for (a, length) in self.lengths.iter().enumerate() {
            let derivative = self.derivative(a);
            let weighted =
                Mat::from_fn(d, d, |i, j| 2.0 * length * vectors[(i, a)] * derivative[(i, j)]);
            equations -= Mat::from_fn(d, d, |i, j| weighted[(i, j)] * vectors[(j, a)]);
            linalg::multiply_add(
                right_side.as_mut(),
                -1.0,
                weighted.as_ref(),
                changes.products.subrows(a * d, d),
            );
        }
        let factor =
            Cholesky::new(equations).filter(|factor| factor.pivots().all(|pivot| pivot > SINGULAR));
        factor.ok_or_else(singular_information)?.solve(right_side.as_mut());
        Ok(right_side)
    }
}
