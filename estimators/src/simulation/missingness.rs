//! A model of which cells are missing, which discloses no row's own pattern.
//!
//! Cell (i, j) is observed with probability logistic(αⱼ + t zᵢ), where zᵢ is standard normal. The αⱼ give each column
//! its share of observed cells, and t gives the rows' counts their variance. A design in which many rows share each
//! pattern, as test booklets do, is kept as those patterns instead.

use std::collections::BTreeMap;

use faer::Mat;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use statrs::distribution::{ContinuousCDF, Normal};

use super::microaggregation::MIN_GROUP_SIZE;
use crate::core::{CommonPattern, Context, Data};

/// Patterns are counted on a sample of rows with about this many cells in all.
const PATTERN_CELLS: usize = 200_000;

/// The missing cells follow a design if the common patterns hold this share of them.
const MIN_DESIGN_FRACTION: f64 = 0.9;

/// The integral over z is a mean over this many normal quantiles.
const NODES: usize = 40;

/// At this t, every row is almost complete or almost empty.
const MAX_SPREAD: f64 = 6.0;

/// No logit need lie further out than this, at any t.
const MAX_LOGIT: f64 = 60.0;

/// Bisection finds a logit to about 1e-4.
const BISECTIONS: usize = 20;

/// To fit t, columns with similar shares are pooled into at most this many groups.
const MAX_COLUMN_GROUPS: usize = 50;

/// The patterns of missing cells that at least [`MIN_GROUP_SIZE`] rows of a random sample share,
/// with their relative frequencies.
///
/// The list is empty unless they hold over [`MIN_DESIGN_FRACTION`] of the sample's missing cells,
/// and every column is observed in one of them.
pub(crate) fn common_patterns(data: &Data<'_>) -> Vec<CommonPattern> {
    let (n, d) = data.shape();
    let mut counts: BTreeMap<Vec<usize>, usize> = BTreeMap::new();
    // Even steps could coincide with booklets that are handed out in rotation, so the rows are taken at random.
    let mut rng = Context::default().rng(0);
    let sampling_rate = (PATTERN_CELLS as f64 / (n * d) as f64).min(1.0);
    for i in (0..n).filter(|_| rng.random_bool(sampling_rate)) {
        *counts.entry((0..d).filter(|&j| data.cell(i, j).is_nan()).collect()).or_default() += 1;
    }
    let missing_cells = |counts: &BTreeMap<Vec<usize>, usize>| -> usize {
        counts.iter().map(|(missing, rows)| missing.len() * rows).sum()
    };
    let all_missing = missing_cells(&counts);
    counts.retain(|_, rows| *rows >= MIN_GROUP_SIZE);
    let is_observed = |j: usize| counts.keys().any(|missing| missing.binary_search(&j).is_err());
    if missing_cells(&counts) as f64 <= MIN_DESIGN_FRACTION * all_missing as f64
        || !(0..d).all(is_observed)
    {
        return Vec::new();
    }
    let total = counts.values().sum::<usize>() as f64;
    counts
        .into_iter()
        .map(|(missing, rows)| CommonPattern { missing, share: rows as f64 / total })
        .collect()
}

/// Each column's fraction of observed cells. The columns that miss fewer than [`MIN_GROUP_SIZE`]
/// cells all get their mean fraction, so that their own counts are not disclosed.
pub(crate) fn observed_shares(data: &Data<'_>) -> Vec<f64> {
    let n = data.rows();
    let counts = || data.summaries().iter().map(|column| column.observed);
    let is_nearly_complete = |observed: &usize| n - observed < MIN_GROUP_SIZE;
    let pooled = counts().filter(is_nearly_complete).sum::<usize>() as f64
        / counts().filter(is_nearly_complete).count() as f64;
    counts()
        .map(|own| if is_nearly_complete(&own) { pooled } else { own as f64 } / n as f64)
        .collect()
}

/// Draws one of the `patterns` for each row of `values`, with probability proportional to its
/// share, and sets that pattern's missing cells to NaN.
pub(super) fn apply_patterns(
    values: &mut Mat<f64>,
    patterns: &[CommonPattern],
    rng: &mut ChaCha8Rng,
) {
    let d = values.ncols();
    for i in 0..values.nrows() {
        if let Ok(pattern) = patterns.choose_weighted(rng, |pattern| pattern.share) {
            for &j in pattern.missing.iter().filter(|&&j| j < d) {
                values[(i, j)] = f64::NAN;
            }
        }
    }
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Equally weighted quadrature nodes for a standard normal variable.
fn normal_quantiles() -> Vec<f64> {
    let quantile = |node: usize| Normal::standard().inverse_cdf((node as f64 + 0.5) / NODES as f64);
    (0..NODES).map(quantile).collect()
}

/// Finds where the increasing `function` crosses `target`, between `low` and `high`.
fn bisect(mut low: f64, mut high: f64, target: f64, function: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..BISECTIONS {
        let middle = low.midpoint(high);
        if function(middle) < target {
            low = middle;
        } else {
            high = middle;
        }
    }
    low.midpoint(high)
}

/// For each column, solves mean(logistic(α + t z)) = its share of observed cells for α. The mean is
/// over the quadrature `nodes` z, and t is the `spread`.
fn column_logits(shares: &[f64], spread: f64, nodes: &[f64]) -> Vec<f64> {
    let share_at =
        |logit: f64| nodes.iter().map(|z| logistic(logit + spread * z)).sum::<f64>() / NODES as f64;
    shares.iter().map(|&share| bisect(-MAX_LOGIT, MAX_LOGIT, share, share_at)).collect()
}

/// The t at which columns with these `shares` give the rows' numbers of observed cells this `variance`.
pub(crate) fn row_spread(shares: &[f64], variance: f64) -> f64 {
    let nodes = normal_quantiles();
    let mut sorted = shares.to_vec();
    sorted.sort_by(f64::total_cmp);
    let groups = sorted.chunks(shares.len().div_ceil(MAX_COLUMN_GROUPS));
    let (sizes, means): (Vec<f64>, Vec<f64>) = groups
        .map(|group| (group.len() as f64, group.iter().sum::<f64>() / group.len() as f64))
        .unzip();
    let mean_count: f64 = shares.iter().sum();
    let variance_at = |spread: f64| {
        let logits = column_logits(&means, spread, &nodes);
        // By the law of total variance: the squared deviation of the conditional mean, plus the conditional variance.
        let at_node = |z: &f64| {
            let probabilities = logits.iter().map(|logit| logistic(logit + spread * z)).zip(&sizes);
            let mean: f64 = probabilities.clone().map(|(p, size)| size * p).sum();
            (mean - mean_count).powi(2)
                + probabilities.map(|(p, size)| size * p * (1.0 - p)).sum::<f64>()
        };
        nodes.iter().map(at_node).sum::<f64>() / NODES as f64
    };
    bisect(0.0, MAX_SPREAD, variance, variance_at)
}

/// Sets cells of `values` to NaN under the logistic model, with the columns' `shares` of observed
/// cells and t = `spread`. One random cell of each column is always kept, so that no column is
/// empty.
pub(super) fn apply_logistic_model(
    values: &mut Mat<f64>,
    shares: &[f64],
    spread: f64,
    rng: &mut ChaCha8Rng,
) {
    let n = values.nrows();
    let row_effects: Vec<f64> =
        (0..n).map(|_| spread * rng.sample::<f64, _>(StandardNormal)).collect();
    // The cell that is kept for certain counts towards its column's share.
    let remaining_shares: Vec<f64> =
        shares.iter().map(|share| share - (1.0 - share) / n as f64).collect();
    let logits = column_logits(&remaining_shares, spread, &normal_quantiles());
    for j in (0..values.ncols()).filter(|&j| shares[j] < 1.0) {
        let kept = rng.random_range(0..n.max(1) as u64) as usize;
        for (i, row_effect) in row_effects.iter().enumerate() {
            if i != kept && rng.random::<f64>() >= logistic(logits[j] + row_effect) {
                values[(i, j)] = f64::NAN;
            }
        }
    }
}
