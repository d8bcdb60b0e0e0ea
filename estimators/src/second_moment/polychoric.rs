//! Polychoric correlations, by the two-step method of Olsson (1979).
//!
//! Each column is taken to be a standard normal variable that was cut at some thresholds. The
//! thresholds come from the column's own proportions. The correlation of each pair then maximises the
//! likelihood of its contingency table, over the rows that have both columns. For two binary columns
//! this is the tetrachoric correlation.
//!
//! A column with more than 11 values is first cut at its quantiles, so that counts and measurements
//! get the correlation of a Gaussian copula.

use faer::Mat;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::core::{Context, Data, Error, MAX_RATING_LEVELS, Result};
use crate::numerics::bivariate_normal::BivariateNormal;

/// A table with perfect association has its maximum at ±1, where no factor model can follow.
const MAX_CORRELATION: f64 = 0.999;

/// The iteration ends at a step of this size, far below any sampling error.
const TOLERANCE: f64 = 1e-7;

/// Bisection alone would reach the tolerance in 25 steps.
const MAX_ITERATIONS: usize = 50;

/// This floor keeps a cell whose probability is lost in rounding from causing a division by zero.
const MIN_PROBABILITY: f64 = 1e-14;

/// What is usually added to an empty cell of a 2 × 2 table (Savalei, 2011).
const CONTINUITY_CORRECTION: f64 = 0.5;

/// The step of the central differences in a correlation or a threshold.
const STEP: f64 = 1e-5;

/// The d × d polychoric correlations of `items`. It has NaN for a pair whose correlation the data
/// does not define.
pub(crate) fn correlations_of_items(items: &[Item], context: &Context) -> Result<Mat<f64>> {
    let lower_rows = context.map(0..items.len(), |i| {
        context.checkpoint(i, items.len())?;
        Ok(items[..i].iter().map(|other| correlation(&items[i], other)).collect())
    });
    let lower_rows: Vec<Vec<f64>> = lower_rows.into_iter().collect::<Result<_>>()?;
    let entry = |i: usize, j: usize| if i == j { 1.0 } else { lower_rows[i.max(j)][i.min(j)] };
    Ok(Mat::from_fn(items.len(), items.len(), entry))
}

/// A column as ordered categories.
pub(crate) struct Item {
    /// Each row's category, from 0. A missing cell has the number of categories.
    pub(super) codes: Vec<u8>,
    /// The proportion of the observed cells in each category.
    pub(super) proportions: Vec<f64>,
    /// The normal quantiles that separate the categories.
    pub(super) thresholds: Vec<f64>,
}

impl Item {
    /// Codes column `j` of `data` by its levels, or by its quantiles if it has many values.
    pub(crate) fn from_column(data: &Data<'_>, j: usize) -> Self {
        let values: Vec<f64> = (0..data.rows()).map(|i| data.cell(i, j)).collect();
        match data.classification().levels(j) {
            Some(levels) => Self::new(&values, levels),
            None => Self::new(&values, &quantile_bins(&values)),
        }
    }

    /// The category of a row, counted from 0, or NaN if its cell is missing.
    pub(crate) fn category(&self, row: usize) -> f64 {
        let code = self.codes[row];
        if usize::from(code) < self.proportions.len() { f64::from(code) } else { f64::NAN }
    }

    /// Codes `values` by the ascending `upper_bounds`, each of which is the greatest value of its category.
    fn new(values: &[f64], upper_bounds: &[f64]) -> Self {
        let code = |&value: &f64| {
            if value.is_nan() {
                upper_bounds.len() as u8
            } else {
                upper_bounds.partition_point(|&bound| bound < value) as u8
            }
        };
        let codes: Vec<u8> = values.iter().map(code).collect();
        let mut counts = vec![0.0; upper_bounds.len() + 1];
        for &code in &codes {
            counts[usize::from(code)] += 1.0;
        }
        counts.pop();
        let observed: f64 = counts.iter().sum();
        let proportions: Vec<f64> = counts.iter().map(|count| count / observed).collect();
        Self { codes, thresholds: thresholds(&proportions), proportions }
    }

    /// For each code, the change in a `function` of the thresholds that one more row with that code causes.
    ///
    /// Of n observed cells, one more changes the proportion F below a threshold τ by (1 − F)/n if it is below
    /// τ, and by −F/n otherwise. The threshold changes by that over the normal density at τ.
    fn threshold_effects(&self, function: impl Fn(&Self) -> f64) -> Vec<f64> {
        let categories = self.proportions.len();
        let observed = self.codes.iter().filter(|&&code| usize::from(code) < categories).count();
        let mut effects = vec![0.0; categories + 1];
        for (t, &threshold) in self.thresholds.iter().enumerate() {
            let density = Normal::standard().pdf(threshold);
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = Self {
                    codes: Vec::new(),
                    proportions: self.proportions.clone(),
                    thresholds: self.thresholds.clone(),
                };
                moved.thresholds[t] += step;
                moved.proportions[t] += step * density;
                moved.proportions[t + 1] -= step * density;
                function(&moved)
            });
            let rate = (above - below) / (2.0 * STEP * density * observed as f64);
            let cumulative: f64 = self.proportions[..=t].iter().sum();
            for (code, effect) in effects[..categories].iter_mut().enumerate() {
                *effect += rate * (f64::from(code <= t) - cumulative);
            }
        }
        effects
    }

    /// The fraction of the latent normal variable z's variance that the categories keep:
    /// `Var E[z | category] = Σ (φ(lower) − φ(upper))² / p`, over categories with those thresholds
    /// and the proportion p.
    ///
    /// Near 0, a polychoric correlation over n rows has the variance 1 / (n times both items'
    /// fractions).
    pub(crate) fn information(&self) -> f64 {
        let density =
            |threshold: Option<&f64>| threshold.map_or(0.0, |&z| Normal::standard().pdf(z));
        let term = |(c, proportion): (usize, &f64)| {
            let below = c.checked_sub(1).and_then(|lower| self.thresholds.get(lower));
            (density(below) - density(self.thresholds.get(c))).powi(2) / proportion
        };
        self.proportions.iter().enumerate().map(term).sum()
    }
}

/// Divides the values into at most [`MAX_RATING_LEVELS`] categories of about equal size, and returns the
/// greatest value of each.
fn quantile_bins(values: &[f64]) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    // Each bin takes an equal part of what is left, so that many tied values do not use up the bins.
    let mut upper_bounds = Vec::new();
    let mut rest = &sorted[..];
    while !rest.is_empty() {
        let upper_bound = rest[rest.len().div_ceil(MAX_RATING_LEVELS - upper_bounds.len()) - 1];
        rest = &rest[rest.partition_point(|&value| value <= upper_bound)..];
        upper_bounds.push(upper_bound);
    }
    upper_bounds
}

/// The normal quantiles of the cumulative `proportions`, which separate the categories.
fn thresholds(proportions: &[f64]) -> Vec<f64> {
    let mut cumulative = 0.0;
    let all_but_last = &proportions[..proportions.len().saturating_sub(1)];
    let threshold = |proportion: &f64| {
        cumulative += proportion;
        Normal::standard().inverse_cdf(cumulative)
    };
    all_but_last.iter().map(threshold).collect()
}

/// The polychoric correlation of two items, within ±[`MAX_CORRELATION`]. It is NaN if either is
/// constant over the rows that have both.
fn correlation(first: &Item, second: &Item) -> f64 {
    let Some(table) = ContingencyTable::new(first, second) else { return f64::NAN };
    // Fisher scoring, with bisection whenever a step leaves the bracket of the maximum.
    let mut low = -MAX_CORRELATION;
    let mut high = MAX_CORRELATION;
    let mut estimate = 0.0;
    for _ in 0..MAX_ITERATIONS {
        let Derivatives { score, information } = table.derivatives(estimate);
        if score > 0.0 {
            low = estimate;
        } else {
            high = estimate;
        }
        let scoring = estimate + score / information;
        let next = if (low..=high).contains(&scoring) { scoring } else { (low + high) / 2.0 };
        let step = next - estimate;
        estimate = next;
        if step.abs() < TOLERANCE {
            break;
        }
    }
    estimate
}

/// The influence on the polychoric `correlation` of two items of a row with each pair of codes, those of
/// missing cells included.
///
/// The correlation ρ solves G(ρ, τ) = 0, where G sums the rows' scores g and τ holds the thresholds. So a
/// row changes it by −(g + Σ ∂G/∂τ dτ) / (∂G/∂ρ).
pub(super) fn influences(first: &Item, second: &Item, correlation: f64) -> Result<Mat<f64>> {
    let rows = first.proportions.len();
    let columns = second.proportions.len();
    let Some(table) = ContingencyTable::new(first, second) else {
        return Ok(Mat::zeros(rows + 1, columns + 1));
    };
    if correlation.abs() > MAX_CORRELATION - STEP {
        return Err(Error::numerical("a polychoric correlation is on its bound"));
    }
    let score = |first: &Item, second: &Item, correlation: f64| {
        ContingencyTable { first, second, counts: table.counts.clone() }
            .derivatives(correlation)
            .score
    };
    let curvature = (score(first, second, correlation - STEP)
        - score(first, second, correlation + STEP))
        / (2.0 * STEP);
    let by_first = first.threshold_effects(|moved| score(moved, second, correlation));
    let by_second = second.threshold_effects(|moved| score(first, moved, correlation));
    let Cells { probabilities, slopes } = table.cells(correlation);
    Ok(Mat::from_fn(rows + 1, columns + 1, |a, b| {
        let own =
            if a < rows && b < columns { slopes[(a, b)] / probabilities[(a, b)] } else { 0.0 };
        (own + by_first[a] + by_second[b]) / curvature
    }))
}

/// The probabilities of the cells of a contingency table, and their derivatives in the correlation.
struct Cells {
    probabilities: Mat<f64>,
    slopes: Mat<f64>,
}

/// The cross-tabulation of two items, over the rows that have both.
struct ContingencyTable<'a> {
    first: &'a Item,
    second: &'a Item,
    /// The number of rows in each pair of categories.
    counts: Mat<f64>,
}

/// The first derivative of a log-likelihood in the correlation, and the Fisher information.
struct Derivatives {
    score: f64,
    information: f64,
}

impl<'a> ContingencyTable<'a> {
    /// Cross-tabulates two items, or returns `None` if either is constant over the rows that have
    /// both. A 2 × 2 table with an empty cell gets a continuity correction.
    fn new(first: &'a Item, second: &'a Item) -> Option<Self> {
        // This has room for every category and for the code of a missing cell, and a pair fits in a byte.
        const STRIDE: u8 = 16;
        let mut tally = [0_u32; 256];
        for (&a, &b) in first.codes.iter().zip(&second.codes) {
            tally[usize::from(STRIDE * a + b)] += 1;
        }
        let count = |a: usize, b: usize| f64::from(tally[usize::from(STRIDE) * a + b]);
        let mut counts = Mat::from_fn(first.proportions.len(), second.proportions.len(), count);
        let used_rows = counts.row_iter().filter(|row| row.sum() > 0.0).count();
        let used_columns = counts.col_iter().filter(|column| column.sum() > 0.0).count();
        if used_rows < 2 || used_columns < 2 {
            return None;
        }
        if counts.shape() == (2, 2) {
            correct_empty_cell(&mut counts);
        }
        Some(Self { first, second, counts })
    }

    /// The score and the Fisher information of the table's multinomial likelihood at this
    /// `correlation`.
    fn derivatives(&self, correlation: f64) -> Derivatives {
        let Cells { probabilities, slopes } = self.cells(correlation);
        let total = self.counts.sum();
        let mut derivatives = Derivatives { score: 0.0, information: 0.0 };
        for a in 0..self.counts.nrows() {
            for b in 0..self.counts.ncols() {
                derivatives.score += self.counts[(a, b)] * slopes[(a, b)] / probabilities[(a, b)];
                derivatives.information += total * slopes[(a, b)].powi(2) / probabilities[(a, b)];
            }
        }
        derivatives
    }

    fn cells(&self, correlation: f64) -> Cells {
        let normal = BivariateNormal::new(correlation);
        let mut probabilities =
            self.rectangle_differences(|x, y| normal.excess_over_independence(x, y));
        for (a, row_proportion) in self.first.proportions.iter().enumerate() {
            for (b, column_proportion) in self.second.proportions.iter().enumerate() {
                let probability = row_proportion * column_proportion + probabilities[(a, b)];
                probabilities[(a, b)] = probability.max(MIN_PROBABILITY);
            }
        }
        Cells { probabilities, slopes: self.rectangle_differences(|x, y| normal.density(x, y)) }
    }

    /// For each cell of the table, with lower thresholds (x₀, y₀) and upper ones (x₁, y₁), computes
    /// f(x₁, y₁) − f(x₀, y₁) − f(x₁, y₀) + f(x₀, y₀). The `function` f is taken to be 0 at infinite
    /// thresholds.
    fn rectangle_differences(&self, function: impl Fn(f64, f64) -> f64) -> Mat<f64> {
        let mut cells = Mat::zeros(self.counts.nrows(), self.counts.ncols());
        for (a, &x) in self.first.thresholds.iter().enumerate() {
            for (b, &y) in self.second.thresholds.iter().enumerate() {
                let corner = function(x, y);
                cells[(a, b)] += corner;
                cells[(a + 1, b)] -= corner;
                cells[(a, b + 1)] -= corner;
                cells[(a + 1, b + 1)] += corner;
            }
        }
        cells
    }
}

/// Applies a continuity correction to a 2 × 2 table that has an empty cell. It adds δ to that cell
/// and to the opposite one, and subtracts δ from the other two, which keeps the margins.
///
/// One empty cell puts the estimate at ±1, however weak the evidence. δ is
/// [`CONTINUITY_CORRECTION`] times the smaller of 1 and the cell's expected count under
/// independence, so that the correction cannot reverse the sign.
fn correct_empty_cell(counts: &mut Mat<f64>) {
    let cells = [(0, 0), (0, 1), (1, 0), (1, 1)];
    let Some(&(a, b)) = cells.iter().find(|&&cell| counts[cell] == 0.0) else { return };
    let expected = counts.row(a).sum() * counts.col(b).sum() / counts.sum();
    let correction = CONTINUITY_CORRECTION * expected.min(1.0);
    for (i, j) in cells {
        counts[(i, j)] += if (i == a) == (j == b) { correction } else { -correction };
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;

    fn estimate(values: &Mat<f64>) -> f64 {
        let data = Data::new(values.as_ref()).unwrap();
        let items = [Item::from_column(&data, 0), Item::from_column(&data, 1)];
        correlations_of_items(&items, &Context::default()).unwrap()[(0, 1)]
    }

    /// Two binary columns with these counts of the patterns 00, 01, 10 and 11.
    fn binary(counts: [usize; 4]) -> Mat<f64> {
        let patterns: Vec<usize> = (0..4).flat_map(|p| vec![p; counts[p]]).collect();
        Mat::from_fn(patterns.len(), 2, |i, j| ((patterns[i] >> (1 - j)) & 1) as f64)
    }

    #[test]
    fn a_median_split_has_sheppards_closed_form() {
        for discordant in [2, 20, 50, 85] {
            let concordant = 100 - discordant;
            let found = estimate(&binary([concordant, discordant, discordant, concordant]));
            assert!((found - (PI * discordant as f64 / 100.0).cos()).abs() < 1e-6);
        }
    }

    #[test]
    fn an_empty_cell_gives_neither_a_perfect_correlation_nor_the_wrong_sign() {
        assert!((0.3..0.95).contains(&estimate(&binary([60, 30, 0, 10]))));
        assert!((-0.4..0.0).contains(&estimate(&binary([94, 3, 3, 0]))));
    }

    #[test]
    fn skewed_ratings_and_counts_with_missing_cells_give_the_underlying_correlation() {
        let mut rng = Context::default().rng(0);
        for truth in [-0.7_f64, 0.2, 0.9] {
            let mut values = Mat::zeros(20_000, 2);
            for i in 0..20_000 {
                let x: f64 = rng.sample(StandardNormal);
                let noise: f64 = rng.sample(StandardNormal);
                let y = truth * x + (1.0 - truth * truth).sqrt() * noise;
                values[(i, 0)] = (2.0 * x).floor().clamp(0.0, 4.0);
                values[(i, 1)] = if i % 7 == 0 { f64::NAN } else { (1.5 * y).exp().floor() };
            }
            assert!((estimate(&values) - truth).abs() < 0.02, "{truth}: {}", estimate(&values));
        }
    }
}
