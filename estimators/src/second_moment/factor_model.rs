//! Scores a row, and predicts its missing cells, under a factor model with known noise variances.
//!
//! Least squares on the loadings L weights a noisy column as heavily as a clean one, and does not
//! shrink, so it hides weak factors. With means b and covariance LLᵀ + Ψ, where the diagonal Ψ
//! holds the noise variances, the best linear prediction of a row y is b + Lu for the scores
//! u = (I + LᵀΨ⁻¹L)⁻¹ LᵀΨ⁻¹ (y − b) over the observed cells.

use faer::{Mat, MatRef, RowRef};

use crate::core::{Context, Data, Fit, Fitted, Report, Result};
use crate::numerics::linalg::{self, Cholesky};
use crate::numerics::observed_regression::ObservedRegression;

/// A noise variance, even a negative one, counts as at least this fraction of its column's
/// variance.
const MIN_NOISE_FRACTION: f64 = 1e-3;

/// A Gaussian factor model with known parameters.
pub(crate) struct FactorModel {
    report: Report,
    loadings: Mat<f64>,
    /// The diagonal of Ψ⁻¹, with 0 for a column that never varies.
    precisions: Vec<f64>,
    means: Vec<f64>,
}

impl FactorModel {
    /// The model of these d × k `loadings`, d `noise` variances and d `means`. Each noise variance
    /// is raised to at least [`MIN_NOISE_FRACTION`] of its column's total variance.
    pub fn new(report: &Report, loadings: MatRef<'_, f64>, noise: &[f64], means: &[f64]) -> Self {
        let precision = |(noise, row): (&f64, RowRef<'_, f64>)| {
            let variance = noise + row.squared_norm_l2();
            if variance > 0.0 { 1.0 / noise.max(MIN_NOISE_FRACTION * variance) } else { 0.0 }
        };
        let precisions = noise.iter().zip(loadings.row_iter()).map(precision).collect();
        Self {
            report: report.clone(),
            loadings: loadings.to_owned(),
            precisions,
            means: means.to_vec(),
        }
    }

    /// Probabilistic PCA, in which every column has the same positive `noise` variance.
    pub fn with_equal_noise(
        report: &Report,
        loadings: Mat<f64>,
        noise: f64,
        means: &[f64],
    ) -> Self {
        Self::with_noise(report, loadings, &vec![noise; means.len()], means)
    }

    /// The model with exactly these positive `noise` variances.
    pub fn with_noise(report: &Report, loadings: Mat<f64>, noise: &[f64], means: &[f64]) -> Self {
        let precisions = noise.iter().map(|noise| noise.recip()).collect();
        Self { report: report.clone(), loadings, precisions, means: means.to_vec() }
    }

    /// The posterior mean of the factors given the observed cells of `row`.
    pub fn score(&self, row: &[f64]) -> Vec<f64> {
        self.regression().solve_row(row)
    }

    fn regression(&self) -> ObservedRegression<'_> {
        ObservedRegression::posterior_mean(self.loadings.as_ref(), &self.means, &self.precisions)
    }

    /// The signal Lu in column `j`, for these `scores` u.
    pub fn signal(&self, scores: &[f64], j: usize) -> f64 {
        self.loadings.row(j).iter().zip(scores).map(|(loading, score)| loading * score).sum()
    }

    /// The d × k matrix W = Ψ⁻¹L (I + LᵀΨ⁻¹L)⁻¹, with which a complete row y has the scores Wᵀ(y
    /// − b).
    pub fn score_weights(&self) -> Mat<f64> {
        let (d, k) = self.loadings.shape();
        let mut weights = Mat::from_fn(k, d, |a, j| self.precisions[j] * self.loadings[(j, a)]);
        let mut normal = Mat::identity(k, k);
        linalg::multiply_add(normal.as_mut(), 1.0, weights.as_ref(), self.loadings.as_ref());
        match Cholesky::new(normal) {
            Some(factor) => factor.solve(weights.as_mut()),
            None => weights.fill(f64::NAN),
        }
        weights.transpose().to_owned()
    }

    /// The predictions b + Lu of all cells of `rows`, observed or missing, where u is each row's
    /// scores.
    pub fn fitted_values(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let signal = linalg::product(self.transform(rows)?.as_ref(), self.loadings.transpose());
        Ok(Mat::from_fn(rows.rows(), rows.columns(), |i, j| self.means[j] + signal[(i, j)]))
    }

    /// The model of a `fit` to `data`, if that estimates loadings and noise variances.
    pub fn from_fit(fit: &dyn Fit, data: &Data<'_>, means: &[f64]) -> Result<Option<Self>> {
        Ok(fit
            .unique_variances(data)?
            .zip(fit.loadings())
            .map(|(noise, loadings)| Self::new(fit.report(), loadings, &noise, means)))
    }
}

impl Fit for FactorModel {
    fn report(&self) -> &Report {
        &self.report
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.regression().solve(rows, self.score_weights().as_ref()))
    }

    fn reconstruct(&self, rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        self.fitted_values(rows).map(Fitted::from)
    }
}

/// Calls `visit` with the index and the cells of each row that has a missing cell.
pub(super) fn for_each_incomplete_row(rows: &Data<'_>, mut visit: impl FnMut(usize, &[f64])) {
    if rows.missing_cells() == 0 {
        return;
    }
    for i in 0..rows.rows() {
        let row: Vec<f64> = match rows.sparse() {
            Some(table) => table.dense_rows(i..i + 1),
            None => rows.values().row(i).iter().copied().collect(),
        };
        if row.iter().any(|y| y.is_nan()) {
            visit(i, &row);
        }
    }
}

/// The rows in which no cell is observed.
pub(super) fn empty_rows(rows: &Data<'_>) -> Vec<usize> {
    let mut empty = Vec::new();
    for_each_incomplete_row(rows, |i, row| {
        if row.iter().all(|y| y.is_nan()) {
            empty.push(i);
        }
    });
    empty
}

/// Overwrites row `i` of `matrix` with `values`.
pub(super) fn set_row(matrix: &mut Mat<f64>, i: usize, values: &[f64]) {
    matrix.row_mut(i).copy_from(RowRef::from_slice(values));
}

#[cfg(test)]
mod tests {
    use faer::mat;

    use super::*;
    use crate::core::Stop;

    #[test]
    fn a_missing_cell_gets_its_regression_on_the_observed_one() {
        let model = FactorModel {
            report: Report::new(None, Stop::Exact, 0),
            loadings: mat![[2.0], [3.0]],
            precisions: vec![1.0 / 4.0, 1.0],
            means: vec![1.0, 10.0],
        };
        let row = mat![[5.0, f64::NAN]];
        let fitted = model.fitted_values(&Data::new(row.as_ref()).unwrap()).unwrap();
        // The covariance is 6 and the first variance 8.
        assert!((fitted[(0, 1)] - (10.0 + 6.0 / 8.0 * 4.0)).abs() < 1e-14);
    }
}
