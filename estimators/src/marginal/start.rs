//! Starting values, from the leading principal components of the cells' correlations.
//!
//! The correlations are those of *linearised* cells: the log ratio of a count to its expectation, and any other cell less its mean.
//!
//! A *point* is the vector of the columns' intercepts, slopes and auxiliary parameters, which are ordinal
//! cut points, dispersions and noise parameters.

use faer::Mat;

use super::columns::{Column, Columns};
use super::correlations::Correlations;
use super::factor_analysis::Factors;
use super::parameters::ParameterLayout;
use super::patterns::Patterns;
use crate::core::{Context, Result};
use crate::likelihood::Margin;
use crate::numerics::linalg::{self, Eigen};

/// Cells of a robust family are winsorised at this many of their scales, so that no outlier makes a component.
const WINSOR_LIMIT: f64 = 3.0;

/// A component's variance starts at no less than this or the noise variance, whichever is smaller.
const MIN_COMPONENT_VARIANCE: f64 = 0.05;
/// The least starting variance of a component in any case. Slopes of 0 would be a stationary point.
const COMPONENT_VARIANCE_FLOOR: f64 = 1e-8;

/// A column's uniqueness starts at no less than this fraction of the mean uniqueness.
const MIN_RELATIVE_UNIQUENESS: f64 = 0.2;
/// The least starting uniqueness in any case.
const UNIQUENESS_FLOOR: f64 = 1e-10;

/// The least uniqueness that is used to convert a loading to a slope, which keeps the first slopes
/// moderate.
const MIN_UNIQUENESS: f64 = 0.2;
/// The largest ratio of slope to loading in an exponential family other than counts.
const MAX_SLOPE_PER_LOADING: f64 = 4.0;
/// The correction for small counts does not raise the ratio of slope to loading above this.
const MAX_INFLATED_COUNT_SLOPE: f64 = 1.5;

/// The standard deviation of the logistic distribution, which takes a standardised loading to a slope.
const LOGISTIC_DEVIATION: f64 = 1.8;

pub(super) struct Start {
    pub correlations: Correlations,
    /// The standard deviation of each linearised column.
    deviations: Vec<f64>,
    /// Each column's mean over all rows, and its mean for an exposure of 1.
    means: Vec<f64>,
    rates: Vec<f64>,
    /// The d × k loadings on the leading components.
    loadings: Mat<f64>,
    /// The fraction of each column's variance that those leave.
    pub uniquenesses: Vec<f64>,
}

impl Start {
    /// Computes the correlations of the linearised cells, and their probabilistic PCA at this `rank`.
    pub(super) fn new(
        columns: &Columns,
        patterns: &Patterns,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let d = columns.len();
        let is_count: Vec<bool> = columns.iter().map(Column::takes_offsets).collect();
        let is_robust: Vec<bool> = columns.iter().map(Column::is_robust).collect();
        let exposure = |j: usize, p: usize| {
            if is_count[j] {
                patterns.exposure(j, p)
            } else {
                f64::from(patterns.is_observed(j, p))
            }
        };
        let value = |j: usize, p: usize| {
            let y = patterns.values[(j, p)];
            if is_robust[j] { y.clamp(-WINSOR_LIMIT, WINSOR_LIMIT) } else { y }
        };
        let means: Vec<f64> = (0..d).map(|j| patterns.mean(|p| value(j, p))).collect();
        let rates: Vec<f64> =
            (0..d).map(|j| means[j] / patterns.mean(|p| exposure(j, p))).collect();
        // A missing cell has value and exposure 0, and so is linearised to 0.
        let linearised = |j: usize, p: usize| {
            let expected = rates[j] * exposure(j, p);
            if is_count[j] {
                ((value(j, p) + 1.0) / (expected + 1.0)).ln()
            } else {
                value(j, p) - expected
            }
        };
        let centres: Vec<f64> = (0..d).map(|j| patterns.mean(|p| linearised(j, p))).collect();
        let roots: Vec<f64> =
            patterns.proportions.iter().map(|proportion| proportion.sqrt()).collect();
        let centred = |p: usize, j: usize| (linearised(j, p) - centres[j]) * roots[p];
        let (correlations, deviations) = Correlations::new(patterns.len(), d, &centred, rank);
        let eigen = correlations.leading_eigenpairs(rank, context)?;
        Ok(Self { correlations, ..Self::from_components(eigen, rank, deviations, means, rates) })
    }

    /// The start for columns of mean 0 and variance 1 that have these `correlations`.
    pub(super) fn of_standardised(
        correlations: Correlations,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let d = correlations.columns();
        let eigen = correlations.leading_eigenpairs(rank, context)?;
        let start = Self::from_components(eigen, rank, vec![1.0; d], vec![0.0; d], vec![0.0; d]);
        Ok(Self { correlations, ..start })
    }

    /// The probabilistic PCA at this `rank`, from the leading eigenpairs of correlations that are not
    /// kept. The other arguments are the fields of their names.
    pub(super) fn from_components(
        mut eigen: Eigen,
        rank: usize,
        deviations: Vec<f64>,
        means: Vec<f64>,
        rates: Vec<f64>,
    ) -> Self {
        let d = deviations.len();
        linalg::fix_signs(&mut eigen.vectors);
        let leading = &eigen.values[..rank];
        let noise = (d as f64 - leading.iter().sum::<f64>()) / (d - rank).max(1) as f64;
        let min_variance = MIN_COMPONENT_VARIANCE.min(noise).max(COMPONENT_VARIANCE_FLOOR);
        let norms: Vec<f64> =
            leading.iter().map(|value| (value - noise).max(min_variance).sqrt()).collect();
        let loadings = linalg::scale_columns(eigen.vectors.subcols(0, rank), &norms);
        let min_uniqueness = (MIN_RELATIVE_UNIQUENESS * noise).max(UNIQUENESS_FLOOR);
        let uniquenesses = loadings
            .row_iter()
            .map(|row| (1.0 - row.squared_norm_l2()).max(min_uniqueness))
            .collect();
        let correlations = Correlations::Rows(Mat::zeros(0, d));
        Self { correlations, deviations, means, rates, loadings, uniquenesses }
    }

    /// The loadings on the first principal component.
    pub(super) fn first_component(&self) -> &[f64] {
        self.loadings.col_as_slice(0)
    }

    /// Each linearised column's variance times its entry of `uniquenesses`.
    pub(super) fn residual_variances(&self, uniquenesses: &[f64]) -> Vec<f64> {
        uniquenesses
            .iter()
            .zip(&self.deviations)
            .map(|(uniqueness, deviation)| uniqueness * deviation.powi(2))
            .collect()
    }

    /// The point of start number `index`. Start 0 has the slopes of the principal components. The others
    /// add Gaussian noise to them, with a standard deviation equal to their root mean square.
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
        self.match_margins(columns, patterns, &slopes, &self.uniquenesses)
    }

    /// The point that corresponds to these `factors` of the correlations.
    pub(super) fn point_from_factors(
        &self,
        columns: &Columns,
        patterns: &Patterns,
        factors: &Factors,
    ) -> Vec<f64> {
        let slopes = self.slopes(columns, &factors.loadings, &factors.uniquenesses);
        self.match_margins(columns, patterns, &slopes, &factors.uniquenesses)
    }

    /// Converts standardised `loadings` of the linearised cells to slopes, by a factor for each column.
    ///
    /// With s the linearised column's standard deviation and ψ its uniqueness, the factor is s(1 + 1/mean)
    /// for counts, 1/√(ψ × the family's variance at the mean) for another exponential family, 1.8/√ψ for
    /// ordinal items, and s for continuous columns. The constants above bound it.
    fn slopes(&self, columns: &Columns, loadings: &Mat<f64>, uniquenesses: &[f64]) -> Mat<f64> {
        let slope_per_loading = |j: usize| {
            let deviation = self.deviations[j];
            let uniqueness = uniquenesses[j].max(MIN_UNIQUENESS);
            if columns[j].takes_offsets() {
                // Adding 1 before the logarithm shrinks the variation of small counts, and this undoes that.
                (deviation * (1.0 + 1.0 / self.means[j]))
                    .min(deviation.max(MAX_INFLATED_COUNT_SLOPE))
            } else if let Some(family) = columns[j].family.exponential() {
                (family.variance(self.rates[j]) * uniqueness)
                    .sqrt()
                    .recip()
                    .min(MAX_SLOPE_PER_LOADING)
            } else if columns[j].is_item() {
                LOGISTIC_DEVIATION / uniqueness.sqrt()
            } else {
                deviation
            }
        };
        Mat::from_fn(loadings.nrows(), loadings.ncols(), |j, a| {
            loadings[(j, a)] * slope_per_loading(j)
        })
    }

    /// The point with these `slopes`, and with intercepts and auxiliary parameters that match each column's marginal distribution.
    fn match_margins(
        &self,
        columns: &Columns,
        patterns: &Patterns,
        slopes: &Mat<f64>,
        uniquenesses: &[f64],
    ) -> Vec<f64> {
        let layout = ParameterLayout::new(columns, slopes.ncols());
        let residual_variances = self.residual_variances(uniquenesses);
        let mut intercepts = Vec::new();
        let mut auxiliary = vec![0.0; layout.auxiliary_count];
        for (j, column) in columns.iter().enumerate() {
            let mut residual_variance = residual_variances[j];
            if column.is_robust() {
                // Columns that share their noise start from their mean residual variance.
                let sharing = (0..columns.len()).filter(|&i| columns[i].family == column.family);
                residual_variance = sharing.clone().map(|i| residual_variances[i]).sum::<f64>()
                    / sharing.count() as f64;
            }
            let proportion_above = |level: f64| {
                patterns.mean(|p| f64::from(patterns.values[(j, p)] > level))
                    / patterns.observed_proportion(j)
            };
            let margin = Margin {
                mean: self.rates[j],
                predictor_variance: slopes.row(j).squared_norm_l2(),
                residual_variance,
                proportion_above: &proportion_above,
            };
            intercepts.push((column.family.description().start)(
                &margin,
                &mut auxiliary[column.auxiliary.clone()],
            ));
        }
        layout.pack(&intercepts, slopes.as_ref(), &auxiliary)
    }
}
