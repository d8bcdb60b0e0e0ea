//! The observed cells of a table, and the centre and scale of each column.

use statrs::function::gamma::digamma;

use super::likelihood::Likelihood;
use crate::core::{Absent, Data, Sparse};
use crate::likelihood::Family;
use crate::numerics::order::quantile;

/// The cells that are observed with a positive weight.
pub(crate) struct Cells<'a> {
    pub(super) table: Sparse<'a>,
    /// Each listed cell's weight, over the `weight_unit`.
    pub(super) weights: Vec<f64>,
    /// The typical weight.
    pub(super) weight_unit: f64,
    offsets: Option<Vec<f64>>,
}

/// A weight this many times the typical one already holds its cell in place. More would only add rounding.
const HEAVIEST: f64 = 1e6;

/// A robust scale is this quantile of the distances from the median, over the same quantile for a standard normal.
const SPREAD_QUANTILE: f64 = 0.8;
const NORMAL_SPREAD: f64 = 1.2816;

/// That quantile tells about as much as the variance of this share of the cells would.
const QUANTILE_EFFICIENCY: f64 = 0.6;

/// The centre and scale of each column.
pub(super) struct Margins {
    pub centres: Vec<f64>,
    pub scales: Vec<f64>,
    pub counts: Vec<f64>,
    /// The typical scale.
    pub common_scale: f64,
}

impl<'a> Cells<'a> {
    pub(crate) fn new(data: &Data<'a>) -> Self {
        let table = match data.thin() {
            Some(Absent::Missing) => data.listed(),
            _ => Sparse::of_dense(data.values(), data.weights(), Absent::Missing),
        };
        let Some(mut weights) = table.weights().filter(|all| !all.is_empty()).map(<[f64]>::to_vec)
        else {
            return Self {
                weights: vec![1.0; table.listed().len()],
                table,
                weight_unit: 1.0,
                offsets: None,
            };
        };
        let weight_unit = quantile(&mut weights.clone(), 0.5);
        weights.iter_mut().for_each(|weight| *weight = (*weight / weight_unit).min(HEAVIEST));
        Self { table, weights, weight_unit, offsets: None }
    }

    pub(crate) fn with_offsets(self, offsets: Option<Vec<f64>>) -> Self {
        Self { offsets, ..self }
    }

    pub(super) fn offset(&self, i: usize) -> f64 {
        self.offsets.as_ref().map_or(0.0, |offsets| offsets[i])
    }

    pub(crate) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        self.table.shape()
    }

    /// The columns and values of the cells of row `i`.
    pub(crate) fn row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        self.table.cells_of(i)
    }

    /// √r + √c, where a cell has on average r cells in its row and c in its column.
    ///
    /// That is about the largest singular value of noise of variance 1 in these cells.
    pub(crate) fn noise_norm(&self) -> f64 {
        let rows = (0..self.shape().0).map(|i| self.table.span(i).len());
        let columns = self.table.summaries().iter().map(|column| column.observed);
        let square = |count: usize| (count as f64).powi(2);
        let totals = [rows.map(square).sum::<f64>(), columns.map(square).sum()];
        totals.iter().map(|total| (total / self.len() as f64).sqrt()).sum()
    }

    /// The margins about zero, or about the columns' centres if there is an `intercept`.
    ///
    /// A column with few cells borrows its scale from the others, as far as their scales are alike.
    pub(super) fn margins(&self, intercept: bool, likelihood: Likelihood) -> Margins {
        if let Likelihood::Column(family) = likelihood {
            return self.natural_margins(intercept, family);
        }
        let (n, d) = self.shape();
        let mut columns = vec![(Vec::new(), Vec::new()); d];
        for i in 0..n {
            for (at, (j, y)) in self.table.span(i).zip(self.table.cells_of(i)) {
                columns[j].0.push(y);
                columns[j].1.push(self.weights[at]);
            }
        }
        let counts: Vec<f64> = columns.iter().map(|(values, _)| values.len() as f64).collect();
        let (centres, log_variances): (Vec<f64>, Vec<Option<Estimate>>) = columns
            .into_iter()
            .map(|(values, weights)| summarise(values, &weights, intercept, likelihood))
            .unzip();
        let pool = Pool::new(&log_variances.iter().flatten().copied().collect::<Vec<_>>());
        let scale = |own: &Option<Estimate>| {
            (0.5 * own.map_or(pool.mean, |estimate| pool.shrink(estimate))).exp()
        };
        Margins {
            centres,
            scales: log_variances.iter().map(scale).collect(),
            counts,
            common_scale: (0.5 * pool.mean).exp(),
        }
    }

    /// The margins of a family's natural parameters, which have no units. Half an event keeps each centre finite.
    fn natural_margins(&self, intercept: bool, family: Family) -> Margins {
        let (n, d) = self.shape();
        let mut counts = vec![0.0; d];
        let mut totals = vec![0.0; d];
        let mut exposures = vec![0.0; d];
        for i in 0..n {
            let exposure = self.offset(i).exp();
            for (j, y) in self.row(i) {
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
        Margins {
            centres: (0..d).map(centre).collect(),
            scales: vec![1.0; d],
            counts,
            common_scale: 1.0,
        }
    }
}

/// A column's centre, and the logarithm of its variance if its cells differ.
fn summarise(
    mut values: Vec<f64>,
    weights: &[f64],
    intercept: bool,
    likelihood: Likelihood,
) -> (f64, Option<Estimate>) {
    let total_weight = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let count = values.len() as f64;
    let mut freedom = count - f64::from(intercept);
    let is_constant = values.windows(2).all(|pair| pair[0] == pair[1]);
    let centre = match likelihood {
        _ if !intercept => 0.0,
        Likelihood::Normal if !is_constant => {
            values.iter().zip(weights).map(|(y, w)| y * w).sum::<f64>() / total_weight
        }
        _ => quantile(&mut values, 0.5),
    };
    let variance = match likelihood {
        Likelihood::Normal => {
            let squares = values.iter().zip(weights).map(|(y, w)| w * (y - centre).powi(2));
            squares.sum::<f64>() / total_weight * count / freedom
        }
        _ => {
            values.iter_mut().for_each(|y| *y = (*y - centre).abs());
            values.retain(|&distance| distance > 0.0);
            freedom = (QUANTILE_EFFICIENCY * freedom).max(1.0);
            (quantile(&mut values, SPREAD_QUANTILE) / NORMAL_SPREAD).powi(2)
        }
    };
    // These are the mean and, by its series, the variance of the logarithm of a chi-square variable.
    let half = 0.5 * freedom;
    let estimate = (freedom >= 1.0 && variance > 0.0).then(|| Estimate {
        value: variance.ln() - digamma(half) + half.ln(),
        variance: 1.0 / half + 0.5 / half.powi(2) + 1.0 / (6.0 * half.powi(3)),
    });
    (centre, estimate)
}

#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    /// The sampling variance.
    variance: f64,
}

/// The distribution of the true values behind some estimates, by DerSimonian and Laird's moments.
struct Pool {
    mean: f64,
    variance: f64,
}

impl Pool {
    fn new(estimates: &[Estimate]) -> Self {
        if estimates.len() < 2 {
            return Self { mean: estimates.first().map_or(0.0, |only| only.value), variance: 0.0 };
        }
        let sum = |term: &dyn Fn(&Estimate) -> f64| estimates.iter().map(term).sum::<f64>();
        let mean_at = |between: f64| {
            sum(&|e| e.value / (e.variance + between)) / sum(&|e| 1.0 / (e.variance + between))
        };
        let centre = mean_at(0.0);
        let precision = sum(&|e| e.variance.recip());
        let excess =
            sum(&|e| (e.value - centre).powi(2) / e.variance) - (estimates.len() - 1) as f64;
        let variance = (excess / (precision - sum(&|e| e.variance.powi(-2)) / precision)).max(0.0);
        Self { mean: mean_at(variance), variance }
    }

    fn shrink(&self, estimate: Estimate) -> f64 {
        let reliability = self.variance / (self.variance + estimate.variance);
        self.mean + reliability * (estimate.value - self.mean)
    }
}
