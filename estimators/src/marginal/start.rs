//! Starting values, from the leading components of the correlations of the cells on a working scale.

use faer::Mat;

use super::columns::{Column, Columns};
use super::correlations::Correlations;
use super::factor_analysis::Factors;
use super::patterns::Patterns;
use crate::core::{Context, Result};
use crate::likelihood::Margin;
use crate::numerics::linalg;

/// Cells of a robust family are drawn in to this many of their scales, so that no outlier makes a component.
const FURTHEST: f64 = 3.0;

pub(super) struct Start {
    /// Of the cells on the working scale.
    pub correlations: Correlations,
    /// Each column's standard deviation on that scale.
    spreads: Vec<f64>,
    means: Vec<f64>,
    /// Each column's mean for exposure 1.
    rates: Vec<f64>,
    /// d × k: the loadings on the leading components of the correlations.
    loadings: Mat<f64>,
    /// The share of each column's variance that those leave.
    pub uniquenesses: Vec<f64>,
}

impl Start {
    pub(super) fn new(
        columns: &Columns,
        patterns: &Patterns,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let (d, are_counts): (_, Vec<bool>) =
            (columns.len(), columns.iter().map(Column::takes_offsets).collect());
        let exposure = |j: usize, p: usize| {
            if are_counts[j] {
                patterns.exposure(j, p)
            } else {
                f64::from(patterns.is_observed(j, p))
            }
        };
        let value = |j: usize, p: usize| match columns[j].is_robust() {
            true => patterns.values[(j, p)].clamp(-FURTHEST, FURTHEST),
            false => patterns.values[(j, p)],
        };
        let means: Vec<f64> = (0..d).map(|j| patterns.mean(|p| value(j, p))).collect();
        let rates: Vec<f64> =
            (0..d).map(|j| means[j] / patterns.mean(|p| exposure(j, p))).collect();
        // A missing cell has value and exposure 0, and so counts as 0 on either scale.
        let working = |j: usize, p: usize| {
            let (y, expected) = (value(j, p), rates[j] * exposure(j, p));
            if are_counts[j] { ((y + 1.0) / (expected + 1.0)).ln() } else { y - expected }
        };
        let centre: Vec<f64> = (0..d).map(|j| patterns.mean(|p| working(j, p))).collect();
        let roots: Vec<f64> = patterns.shares.iter().map(|share| share.sqrt()).collect();
        let centred = |p: usize, j: usize| (working(j, p) - centre[j]) * roots[p];
        let (correlations, spreads) = Correlations::new(patterns.len(), d, &centred, rank);
        let mut eigen = correlations.leading(rank, context)?;
        linalg::fix_signs(&mut eigen.vectors);

        // As in probabilistic PCA. No component starts at 0, which is a stationary point.
        let leading = &eigen.values[..rank];
        let noise = (d as f64 - leading.iter().sum::<f64>()) / (d - rank).max(1) as f64;
        let lengths: Vec<f64> = leading
            .iter()
            .map(|value| (value - noise).max(0.05_f64.min(noise).max(1e-8)).sqrt())
            .collect();
        let loadings = linalg::scale_columns(eigen.vectors.subcols(0, rank), &lengths);
        let unique =
            |j: usize| (1.0 - loadings.row(j).squared_norm_l2()).max(0.2 * noise).max(1e-10);
        let uniquenesses = (0..d).map(unique).collect();
        Ok(Self { correlations, spreads, means, rates, loadings, uniquenesses })
    }

    pub(super) fn first_component(&self) -> &[f64] {
        self.loadings.col_as_slice(0)
    }

    /// Each column's variance on the working scale that the components leave.
    pub(super) fn unique_variances(&self) -> Vec<f64> {
        self.variances(&self.uniquenesses)
    }

    fn variances(&self, shares: &[f64]) -> Vec<f64> {
        shares.iter().zip(&self.spreads).map(|(share, spread)| share * spread.powi(2)).collect()
    }

    /// The coefficients and own parameters of start number `index`. All but the first have their slopes disturbed.
    pub(super) fn point(
        &self,
        columns: &Columns,
        patterns: &Patterns,
        index: usize,
        context: &Context,
    ) -> Vec<f64> {
        let slopes = self.slopes(columns, &self.loadings, &self.uniquenesses);
        let (d, k) = slopes.shape();
        let size = if index == 0 { 0.0 } else { slopes.norm_l2() / ((d * k) as f64).sqrt() };
        let slopes = slopes + size * linalg::random_normal(d, k, &mut context.rng(index as u64));
        let unique = self.unique_variances();
        Margins { columns, patterns, rates: &self.rates, unique }.point(&slopes)
    }

    /// The same for `factors` of the correlations.
    pub(super) fn point_from(
        &self,
        columns: &Columns,
        patterns: &Patterns,
        factors: &Factors,
    ) -> Vec<f64> {
        let slopes = self.slopes(columns, &factors.loadings, &factors.uniquenesses);
        let unique = self.variances(&factors.uniquenesses);
        Margins { columns, patterns, rates: &self.rates, unique }.point(&slopes)
    }

    /// The slopes that give about these `loadings` on the working scale.
    fn slopes(&self, columns: &Columns, loadings: &Mat<f64>, uniquenesses: &[f64]) -> Mat<f64> {
        Mat::from_fn(loadings.nrows(), loadings.ncols(), |j, a| {
            let spread = self.spreads[j];
            let unique = uniquenesses[j].max(0.2);
            let per_loading = match columns[j].family.exponential() {
                _ if columns[j].takes_offsets() => {
                    (spread * (1.0 + 1.0 / self.means[j])).min(spread.max(1.5))
                }
                Some(family) => (family.variance(self.rates[j]) * unique).sqrt().recip().min(4.0),
                None if columns[j].is_item() => 1.8 / unique.sqrt(),
                None => spread,
            };
            loadings[(j, a)] * per_loading
        })
    }
}

/// What the other parameters of a start are matched to, once it has slopes.
struct Margins<'a> {
    columns: &'a Columns,
    patterns: &'a Patterns,
    rates: &'a [f64],
    /// Each column's variance on the working scale that the slopes leave.
    unique: Vec<f64>,
}

impl Margins<'_> {
    fn point(&self, slopes: &Mat<f64>) -> Vec<f64> {
        let mut coefficients = Vec::new();
        let mut own = vec![0.0; self.columns.auxiliary_count()];
        for (j, column) in self.columns.iter().enumerate() {
            let intercept = self.intercept(
                j,
                slopes.row(j).squared_norm_l2(),
                &mut own[column.auxiliary.clone()],
            );
            coefficients.extend([intercept].iter().chain(slopes.row(j).iter()));
        }
        [coefficients, own].concat()
    }

    /// The intercept that keeps column `j`'s mean at this `variance` of its predictor: exactly for counts,
    /// nearly for logits. Writes the column's `own` parameters.
    fn intercept(&self, j: usize, variance: f64, own: &mut [f64]) -> f64 {
        let (column, patterns, rate) = (&self.columns[j], self.patterns, self.rates[j]);
        let observed = patterns.mean(|p| f64::from(patterns.is_observed(j, p)));
        let above =
            |level: f64| patterns.mean(|p| f64::from(patterns.values[(j, p)] > level)) / observed;
        let mut residual_variance = self.unique[j];
        if column.is_robust() {
            let alike =
                (0..self.columns.len()).filter(|&i| self.columns[i].family == column.family);
            residual_variance =
                alike.clone().map(|i| self.unique[i]).sum::<f64>() / alike.count() as f64;
        }
        let margin = Margin {
            mean: rate,
            predictor_variance: variance,
            residual_variance,
            proportion_above: &above,
        };
        (column.family.description().start)(&margin, own)
    }
}
