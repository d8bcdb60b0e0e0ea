//! The centre and the scale of each column, from which variational EM starts and by which it scales its priors.

use statrs::function::gamma::digamma;

use super::cells::ObservedCells;
use super::distribution::CellDistribution;
use crate::likelihood::Family;
use crate::numerics::order::quantile;

/// The robust scale is this quantile of the absolute deviations from the median.
const SCALE_QUANTILE: f64 = 0.8;

/// The same quantile of |Z| for a standard normal Z, which makes the scale consistent under normality.
const NORMAL_SCALE_QUANTILE: f64 = 1.2816;

/// The approximate efficiency of that quantile relative to the sample variance.
const QUANTILE_EFFICIENCY: f64 = 0.6;

/// The centre, the scale and the number of observed cells of each column.
pub(super) struct ColumnStatistics {
    pub centres: Vec<f64>,
    pub scales: Vec<f64>,
    pub counts: Vec<f64>,
    /// The pooled scale of all columns.
    pub common_scale: f64,
}

impl ColumnStatistics {
    /// Summarises the columns about their centres if there is an `intercept`, and otherwise about zero.
    ///
    /// Each log variance is shrunk towards the pooled one, which matters in columns with few cells.
    pub fn new(cells: &ObservedCells<'_>, intercept: bool, likelihood: CellDistribution) -> Self {
        if let CellDistribution::Column(family) = likelihood {
            return Self::from_family(cells, intercept, family);
        }
        let (n, d) = cells.shape();
        let mut values = vec![Vec::new(); d];
        let mut weights = vec![Vec::new(); d];
        for i in 0..n {
            for (at, (j, y)) in cells.table.span(i).zip(cells.row(i)) {
                values[j].push(y);
                weights[j].push(cells.weights[at]);
            }
        }
        let counts = values.iter().map(|column| column.len() as f64).collect();
        let (centres, log_variances): (Vec<f64>, Vec<Option<Estimate>>) = values
            .into_iter()
            .zip(weights)
            .map(|(values, weights)| {
                centre_and_log_variance(values, &weights, intercept, likelihood)
            })
            .unzip();
        let pool = RandomEffects::fit(&log_variances.iter().flatten().copied().collect::<Vec<_>>());
        let scale = |log_variance: &Option<Estimate>| {
            (0.5 * log_variance.map_or(pool.mean, |estimate| pool.shrink(estimate))).exp()
        };
        let scales = log_variances.iter().map(scale).collect();
        Self { centres, scales, counts, common_scale: (0.5 * pool.mean).exp() }
    }

    /// Summarises the columns on the scale of a family's natural parameter, where every scale is 1.
    ///
    /// With an `intercept`, a column's centre is link((Σy + ½)/((m + 1)ē)), for m cells whose mean of
    /// exp(offset) is ē. The ½ keeps it finite. Without an intercept the centres are 0.
    fn from_family(cells: &ObservedCells<'_>, intercept: bool, family: Family) -> Self {
        let (n, d) = cells.shape();
        let mut counts = vec![0.0; d];
        let mut totals = vec![0.0; d];
        let mut exposures = vec![0.0; d];
        for i in 0..n {
            let exposure = cells.offset(i).exp();
            for (j, y) in cells.row(i) {
                counts[j] += 1.0;
                totals[j] += y;
                exposures[j] += exposure;
            }
        }
        let centre = |j: usize| {
            let exposure =
                if counts[j] > 0.0 { exposures[j] * (1.0 + 1.0 / counts[j]) } else { 1.0 };
            if intercept { family.link((totals[j] + 0.5) / exposure) } else { 0.0 }
        };
        let centres = (0..d).map(centre).collect();
        Self { centres, scales: vec![1.0; d], counts, common_scale: 1.0 }
    }
}

/// Estimates a column's centre and log variance: by moments under normal noise, and otherwise by quantiles. A
/// column that does not vary has no log variance.
///
/// The centre is 0 unless there is an `intercept`, and the quantiles ignore the `weights`.
fn centre_and_log_variance(
    mut values: Vec<f64>,
    weights: &[f64],
    intercept: bool,
    likelihood: CellDistribution,
) -> (f64, Option<Estimate>) {
    let total_weight = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let count = values.len() as f64;
    let mut degrees_of_freedom = count - f64::from(intercept);
    let is_constant = values.windows(2).all(|pair| pair[0] == pair[1]);
    let centre = match likelihood {
        _ if !intercept => 0.0,
        CellDistribution::Normal if !is_constant => {
            values.iter().zip(weights).map(|(y, w)| y * w).sum::<f64>() / total_weight
        }
        _ => quantile(&mut values, 0.5),
    };
    let variance = match likelihood {
        CellDistribution::Normal => {
            let squares = values.iter().zip(weights).map(|(y, w)| w * (y - centre).powi(2));
            squares.sum::<f64>() / total_weight * count / degrees_of_freedom
        }
        _ => {
            values.iter_mut().for_each(|y| *y = (*y - centre).abs());
            values.retain(|&distance| distance > 0.0);
            degrees_of_freedom = (QUANTILE_EFFICIENCY * degrees_of_freedom).max(1.0);
            (quantile(&mut values, SCALE_QUANTILE) / NORMAL_SCALE_QUANTILE).powi(2)
        }
    };
    // The bias and the variance are those of the logarithm of a chi-square variable, the second by the series
    // of the trigamma function.
    let half = 0.5 * degrees_of_freedom;
    let estimate = (degrees_of_freedom >= 1.0 && variance > 0.0).then(|| Estimate {
        value: variance.ln() - digamma(half) + half.ln(),
        variance: 1.0 / half + 0.5 / half.powi(2) + 1.0 / (6.0 * half.powi(3)),
    });
    (centre, estimate)
}

/// A point estimate with its sampling variance.
#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    variance: f64,
}

/// The normal distribution of the true values behind several estimates, as in a random-effects meta-analysis.
struct RandomEffects {
    mean: f64,
    variance: f64,
}

impl RandomEffects {
    /// Estimates the mean and the variance by the method of DerSimonian and Laird.
    fn fit(estimates: &[Estimate]) -> Self {
        if estimates.len() < 2 {
            return Self { mean: estimates.first().map_or(0.0, |only| only.value), variance: 0.0 };
        }
        let sum = |term: &dyn Fn(&Estimate) -> f64| estimates.iter().map(term).sum::<f64>();
        let weighted_mean = |between: f64| {
            sum(&|e| e.value / (e.variance + between)) / sum(&|e| 1.0 / (e.variance + between))
        };
        let centre = weighted_mean(0.0);
        let precision = sum(&|e| e.variance.recip());
        let excess =
            sum(&|e| (e.value - centre).powi(2) / e.variance) - (estimates.len() - 1) as f64;
        let variance = (excess / (precision - sum(&|e| e.variance.powi(-2)) / precision)).max(0.0);
        Self { mean: weighted_mean(variance), variance }
    }

    /// Returns the empirical Bayes posterior mean of the true value behind `estimate`.
    fn shrink(&self, estimate: Estimate) -> f64 {
        let reliability = self.variance / (self.variance + estimate.variance);
        self.mean + reliability * (estimate.value - self.mean)
    }
}
