//! The fit of the off-diagonal for a complete table with far more columns than rows, with no d × d
//! matrix.
//!
//! With Z the centred and scaled table, S = ZᵀZ is applied through Z. At a minimum L holds the
//! leading eigenpairs of S − Ψ, where Ψ = diag(S − LLᵀ). Each iteration makes one step of the
//! locally optimal block conjugate gradient method (LOBPCG) towards them, and updates Ψ, as
//! principal-axis factoring does.
//!
//! Ψ feeds back on itself through the columns' leverages. While those are small the iteration
//! contracts quickly, the loadings are identified, and no column can hold a factor of its own,
//! which is what makes local minima. If they are not small, the table is left to the general
//! solver.

use faer::{Mat, MatRef};

use super::off_diagonal::Solution;
use crate::core::{Context, Data, Result, Size, Stop, Work};
use crate::numerics::centred::Centred;
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};

/// With fewer columns the covariance matrix is cheap.
const MIN_COLUMNS: usize = 256;

/// Below a half, the normal equations for the noise variances are diagonally dominant.
const MAX_LEVERAGE: f64 = 0.4;

/// An eigenvalue this much smaller than the largest is too near to rounding to iterate on.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-8;

/// Eigenvalues closer than this, relatively, are not told apart in judging convergence.
const MIN_RELATIVE_GAP: f64 = 1e-3;

/// If the next eigenvalue is above this fraction of the last one kept, the iteration needs a
/// preconditioner.
const CLUSTERED_RATIO: f64 = 0.25;

/// Whether a fit of this `size` is cheaper through the table than through its covariance. The n × d
/// table must be complete, with d at least [`MIN_COLUMNS`] and 2n, and the rank must be below both
/// n − 1 and d/3.
pub(super) fn is_suitable(size: Size) -> bool {
    !size.missing
        && size.columns >= MIN_COLUMNS.max(2 * size.rows)
        && size.rank + 1 < size.rows
        && 3 * size.rank < size.columns
}

/// A table Z whose Gram matrix is the covariance or correlation matrix.
pub(super) struct WideTable {
    /// The n × d matrix Z.
    table: Mat<f64>,
    /// The square roots of the diagonal of ZᵀZ.
    pub radii: Vec<f64>,
    /// The columns' standard deviations.
    pub deviations: Vec<f64>,
}

impl WideTable {
    /// Centres `data` if there is an `intercept`, and scales it so that ZᵀZ is the covariance or,
    /// if `correlation`, the correlation matrix.
    pub(super) fn new(data: &Data<'_>, intercept: bool, correlation: bool) -> Self {
        let root_divisor = ((data.rows() - usize::from(intercept)) as f64).sqrt();
        let mut table = data.values().to_owned();
        let mut radii = Vec::with_capacity(data.columns());
        let mut deviations = Vec::with_capacity(data.columns());
        for (j, centre) in data.centre(intercept).into_iter().enumerate() {
            table.col_as_slice_mut(j).iter_mut().for_each(|y| *y -= centre);
            let deviation = table.col(j).norm_l2() / root_divisor;
            let unit = if correlation && deviation.is_normal() { deviation } else { 1.0 };
            let factor = 1.0 / (unit * root_divisor);
            table.col_as_slice_mut(j).iter_mut().for_each(|y| *y *= factor);
            radii.push(deviation / unit);
            deviations.push(deviation);
        }
        Self { table, radii, deviations }
    }

    /// Finds the d × `rank` loadings L that minimise the squared off-diagonal entries of S − LLᵀ.
    ///
    /// Returns `None` if the last eigenvalue is negligible, or if a column's leverage, the squared
    /// length of its row of the orthonormal eigenvectors, exceeds [`MAX_LEVERAGE`].
    pub(super) fn solve(
        &self,
        rank: usize,
        tolerance: f64,
        max_iterations: usize,
        context: &Context,
    ) -> Result<Option<Solution>> {
        let (n, d) = self.table.shape();
        let gram = Centred::new(self.table.transpose(), &vec![0.0; n]).gram(context);
        let row_space = eigenpairs::from_matrix(gram.as_ref(), rank, context)?;
        let mut search =
            linalg::product(self.table.transpose(), row_space.vectors.subcols(0, rank));
        let is_clustered = row_space.values[rank] > CLUSTERED_RATIO * row_space.values[rank - 1];
        let spectrum = is_clustered.then(|| linalg::symmetric_eigen(gram.as_ref())).transpose()?;
        let mut noise = vec![0.0; d];
        let mut iterations = 0;
        loop {
            context.checkpoint(iterations, max_iterations)?;
            iterations += 1;
            // The Rayleigh-Ritz step: the leading eigenpairs of S − Ψ within the search space.
            let basis = linalg::orthonormalise(search.as_ref());
            let image = self.reduced_times(&noise, basis.as_ref(), context);
            let Eigen { values, vectors } = linalg::symmetric_eigen(
                linalg::product(basis.transpose(), image.as_ref()).as_ref(),
            )?;
            let leading = vectors.subcols(0, rank);
            let axes = linalg::product(basis.as_ref(), leading);
            if values[rank - 1] <= MIN_RELATIVE_EIGENVALUE * values[0].abs()
                || row_squares(axes.as_ref()).iter().any(|&leverage| leverage > MAX_LEVERAGE)
            {
                return Ok(None);
            }
            let lengths: Vec<f64> = values[..rank].iter().map(|value| value.sqrt()).collect();
            let loadings = linalg::scale_columns(axes.as_ref(), &lengths);

            // The residuals (S − Ψ)x − λx of the eigenpairs, under the new Ψ.
            let communalities = row_squares(loadings.as_ref());
            let updated_noise: Vec<f64> =
                (0..d).map(|j| self.radii[j].powi(2) - communalities[j]).collect();
            let image = linalg::product(image.as_ref(), leading);
            let mut residuals = Mat::from_fn(d, rank, |j, a| {
                image[(j, a)] + (noise[j] - updated_noise[j] - values[a]) * axes[(j, a)]
            });
            noise = updated_noise;

            let change = self.estimated_error(residuals.as_ref(), &values);
            if change <= tolerance || iterations >= max_iterations {
                return Ok(Some(Solution {
                    objective: self.objective(loadings.as_ref(), gram.squared_norm_l2()),
                    loadings,
                    stop: if change <= tolerance { Stop::Converged } else { Stop::IterationLimit },
                    iterations,
                    change,
                    singular: false,
                    on_bound: Vec::new(),
                }));
            }

            if let Some(spectrum) = &spectrum {
                self.precondition(&mut residuals, spectrum);
            }
            // The next search spans the axes, their residuals and the step that they just took.
            let others = basis.ncols() - rank;
            search = Mat::zeros(d, if others == 0 { 2 * rank } else { 3 * rank });
            search.subcols_mut(0, rank).copy_from(&axes);
            search.subcols_mut(rank, rank).copy_from(&residuals);
            if others > 0 {
                let step = search.subcols_mut(2 * rank, rank);
                linalg::multiply(step, basis.subcols(rank, others), leading.subrows(rank, others));
            }
        }
    }

    /// Multiplies `x` by the reduced covariance S − Ψ, where Ψ has the diagonal `noise`.
    fn reduced_times(&self, noise: &[f64], x: MatRef<'_, f64>, context: &Context) -> Mat<f64> {
        let (n, d) = self.table.shape();
        context.count(Work::flops(4 * n * d), x.ncols());
        let mut image = Mat::from_fn(d, x.ncols(), |j, a| -noise[j] * x[(j, a)]);
        let projected = linalg::product(self.table.as_ref(), x);
        linalg::multiply_add(image.as_mut(), 1.0, self.table.transpose(), projected.as_ref());
        image
    }

    /// Multiplies the residual of each eigenvalue λ by λ(λ − S)⁻¹, outside the leading eigenvectors of S.
    ///
    /// That is Davidson's preconditioner, with S standing in for S − Ψ. The `spectrum` of ZZᵀ gives it.
    fn precondition(&self, residuals: &mut Mat<f64>, spectrum: &Eigen) {
        let Eigen { values, vectors } = spectrum;
        let rank = residuals.ncols();
        let rest = vectors.get(.., rank..);
        let projected = linalg::product(self.table.as_ref(), residuals.as_ref());
        let coefficients = linalg::product(rest.transpose(), projected.as_ref());
        let weights = Mat::from_fn(rest.ncols(), rank, |i, a| {
            coefficients[(i, a)] / (values[a] - values[rank + i]).max(MIN_RELATIVE_GAP * values[a])
        });
        let row_space = linalg::product(rest, weights.as_ref());
        linalg::multiply_add(residuals.as_mut(), 1.0, self.table.transpose(), row_space.as_ref());
    }

    /// Estimates the largest error left in a column's loadings, as a fraction of its standard
    /// deviation, from the `residuals` (S − Ψ)x − λx and the Ritz `values` λ. An eigenvector's
    /// error is its residual over the gap between λ and the first eigenvalue that is not kept.
    fn estimated_error(&self, residuals: MatRef<'_, f64>, values: &[f64]) -> f64 {
        let rank = residuals.ncols();
        let next = values.get(rank).map_or(0.0, |value| value.max(0.0));
        let factors: Vec<f64> = values[..rank]
            .iter()
            .map(|value| value.sqrt() / (value - next).max(MIN_RELATIVE_GAP * value))
            .collect();
        let steps = row_squares(linalg::scale_columns(residuals, &factors).as_ref());
        let varying = steps.iter().zip(&self.radii).filter(|(_, radius)| **radius > 0.0);
        varying.map(|(step, radius)| step.sqrt() / radius).fold(0.0, f64::max)
    }

    /// The sum of the squared off-diagonal entries of S − LLᵀ, given the `total` ‖S‖².
    fn objective(&self, loadings: MatRef<'_, f64>, total: f64) -> f64 {
        let cross = linalg::product(self.table.as_ref(), loadings).squared_norm_l2();
        let fitted = linalg::product(loadings.transpose(), loadings).squared_norm_l2();
        let communalities = row_squares(loadings);
        let diagonal: f64 = self
            .radii
            .iter()
            .zip(communalities)
            .map(|(s, communalities)| (s * s - communalities).powi(2))
            .sum();
        (total - 2.0 * cross + fitted - diagonal).max(0.0)
    }
}

/// Each row's sum of squares.
fn row_squares(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.nrows()];
    for column in matrix.col_iter() {
        sums.iter_mut().zip(column.iter()).for_each(|(sum, x)| *sum += x * x);
    }
    sums
}
