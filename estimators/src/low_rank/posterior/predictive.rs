//! The learned model as a fit stores it, and the posterior means that it gives.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::cells::ObservedCells;
use super::distribution::{CellDistribution, Signal};
use super::e_step::ColumnModel;
use super::gaussian::{DiagonalGaussian, Moments};
use crate::core::{Context, Data, Fitted};
use crate::numerics::order::quantile;
use crate::numerics::{linalg, stored};

/// The posterior of the columns' parameters, from which that of any row follows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Posterior {
    pub likelihood: CellDistribution,
    pub intercepts: Vec<f64>,
    #[serde(with = "stored")]
    pub loadings: Mat<f64>,
    /// The loadings' posterior variances. It is empty if they are taken as known.
    #[serde(with = "stored")]
    pub loading_variances: Mat<f64>,
    /// The noise variances in a cell of the typical weight. Under Student's t they are squared scales.
    pub noise_variances: Vec<f64>,
    pub row_intercept_variance: f64,
    /// The typical weight.
    pub weight_unit: f64,
}

impl Posterior {
    /// Returns the posterior means of all cells of `rows` under additive noise, plus `shift`, in factored form.
    pub fn signal_means(&self, rows: &Data<'_>, shift: f64, context: &Context) -> Fitted {
        let rank = self.loadings.ncols();
        let cells = ObservedCells::new(rows);
        let means =
            self.column_model(rows, &cells)
                .map_row_posteriors(&cells, context, |_, row| row.vector(0).to_vec());
        let means = MatRef::from_row_major_slice(&means, rows.rows(), rank + 2);
        let row_intercepts: Vec<f64> = means.col(rank).iter().copied().collect();
        Fitted::from_factors(
            &means.subcols(0, rank).to_owned(),
            Some(&row_intercepts),
            &self.loadings,
            &self.intercepts,
            move |x| x + shift,
        )
    }

    /// Returns the posterior predictive means of all cells of `rows`. Under a family they depend on the
    /// signal's variance too.
    pub fn predictive_means(
        &self,
        rows: &Data<'_>,
        offsets: Option<Vec<f64>>,
        context: &Context,
    ) -> Mat<f64> {
        let (n, d) = rows.shape();
        let cells = ObservedCells::new(rows).with_offsets(offsets);
        let model = self.column_model(rows, &cells);
        let means = model.map_row_posteriors(&cells, context, |i, row| {
            let signal = |j: usize| {
                let (mean, square) = model.columns.moments_of_dot_product(j, row);
                let variance = (square - mean * mean).max(0.0);
                Signal { mean: mean + self.intercepts[j], variance, offset: cells.offset(i) }
            };
            (0..d).map(|j| self.likelihood.mean(signal(j))).collect()
        });
        MatRef::from_row_major_slice(&means, n, d).to_owned()
    }

    /// Converts the stored posterior to the moments that the E step takes. If `rows` has weights, the
    /// noise variances are rescaled from the training data's typical weight to the median weight of
    /// `cells`.
    fn column_model(&self, rows: &Data<'_>, cells: &ObservedCells<'_>) -> ColumnModel {
        let (d, rank) = self.loadings.shape();
        // Rows that come without weights are taken to have the typical one.
        let relative_weight = rows.weights().map_or(1.0, |_| cells.weight_unit / self.weight_unit);
        let mut columns = Moments::zeros(d, rank + 2);
        for j in 0..d {
            let means = self.loadings.row(j).iter().copied().chain([1.0, 0.0]).collect();
            let mut deviations = vec![0.0; rank + 2];
            let known = deviations.iter_mut().take(self.loading_variances.ncols());
            for (a, deviation) in known.enumerate() {
                *deviation = self.loading_variances[(j, a)].sqrt();
            }
            columns.set(j, &DiagonalGaussian { means, deviations });
        }
        ColumnModel {
            rank,
            likelihood: self.likelihood,
            centres: self.intercepts.clone(),
            columns,
            noise_variances: self.noise_variances.iter().map(|v| v / relative_weight).collect(),
            row_intercept_variance: self.row_intercept_variance,
        }
    }

    /// Returns the median over columns of the noise's standard deviation or scale.
    pub fn typical_noise(&self) -> f64 {
        quantile(&mut self.noise_variances.clone(), 0.5).sqrt()
    }

    /// Returns the median over columns of the signal's standard deviation.
    pub fn typical_signal(&self) -> f64 {
        quantile(&mut self.loadings.row_iter().map(|row| row.norm_l2()).collect::<Vec<f64>>(), 0.5)
    }

    /// Returns the covariance of the signal's coordinates in the orthonormal `basis`.
    pub fn signal_covariance(&self, basis: MatRef<'_, f64>) -> Mat<f64> {
        let coordinates = linalg::product(basis.transpose(), self.loadings.as_ref());
        linalg::product(coordinates.as_ref(), coordinates.transpose())
    }

    /// Returns the covariance of a complete row's coordinates in `basis`, including the noise and the
    /// loadings' uncertainty.
    pub fn total_covariance(&self, basis: MatRef<'_, f64>) -> Mat<f64> {
        let unique_variance = |j: usize| {
            let uncertainty =
                (0..self.loading_variances.ncols()).map(|a| self.loading_variances[(j, a)]);
            self.noise_variances[j] + uncertainty.sum::<f64>()
        };
        let deviations: Vec<f64> = (0..basis.nrows()).map(|j| unique_variance(j).sqrt()).collect();
        let scaled = linalg::scale_columns(basis.transpose(), &deviations);
        self.signal_covariance(basis) + linalg::product(scaled.as_ref(), scaled.transpose())
    }

    /// Whether its parts agree with each other and with a fit on `d` columns.
    pub fn is_valid(&self, d: usize) -> bool {
        let variances = &self.loading_variances;
        self.loadings.nrows() == d
            && self.intercepts.len() == d
            && self.noise_variances.len() == d
            && (variances.shape() == (0, 0) || variances.shape() == self.loadings.shape())
            && variances.col_iter().flat_map(|column| column.iter()).all(|&v| v >= 0.0)
            && self.noise_variances.iter().all(|&variance| variance > 0.0)
            && self.row_intercept_variance >= 0.0
            && self.weight_unit > 0.0
    }
}
