//! A model of which cells are missing that holds no row's own pattern.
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

use super::shape::LEAST_GROUP;
use crate::core::{CommonPattern, Context, Data};

/// Patterns are counted on rows with about so many cells.
const PATTERN_CELLS: usize = 200_000;

/// The missing cells follow a design if the common patterns hold this share of them.
const DESIGNED: f64 = 0.9;

/// The integral over z is a mean over so many normal quantiles.
const NODES: usize = 40;

/// At this t, rows are all but complete or empty.
const LARGEST_SPREAD: f64 = 6.0;

/// No logit need lie further out than this, at any t.
const LARGEST_LOGIT: f64 = 60.0;

/// Bisection finds a logit to about 1e-4.
const BISECTIONS: usize = 20;

/// t is fitted on at most so many columns, evenly spaced in their shares.
const MOST_COLUMNS: usize = 50;

/// The patterns that a group of rows have in common, if they account for nearly all missing cells of `data`.
pub(crate) fn common_patterns(data: &Data<'_>) -> Vec<CommonPattern> {
    let (n, d) = data.shape();
    let mut counts: BTreeMap<Vec<usize>, usize> = BTreeMap::new();
    // Even steps could fall in with booklets that are handed out in turn, so the rows are taken at random.
    let mut rng = Context::default().rng(0);
    let chance = (PATTERN_CELLS as f64 / (n * d) as f64).min(1.0);
    for i in (0..n).filter(|_| rng.random_bool(chance)) {
        *counts.entry((0..d).filter(|&j| data.cell(i, j).is_nan()).collect()).or_default() += 1;
    }
    let cells = |counts: &BTreeMap<Vec<usize>, usize>| -> usize {
        counts.iter().map(|(missing, rows)| missing.len() * rows).sum()
    };
    let all_cells = cells(&counts);
    counts.retain(|_, rows| *rows >= LEAST_GROUP);
    let is_observed = |j: usize| counts.keys().any(|missing| missing.binary_search(&j).is_err());
    if cells(&counts) as f64 <= DESIGNED * all_cells as f64 || !(0..d).all(is_observed) {
        return Vec::new();
    }
    let total = counts.values().sum::<usize>() as f64;
    counts
        .into_iter()
        .map(|(missing, rows)| CommonPattern { missing, share: rows as f64 / total })
        .collect()
}

/// Each column's share of observed cells. Those that miss only a few cells share one value, which hides where those lie.
pub(crate) fn observed_shares(data: &Data<'_>) -> Vec<f64> {
    let n = data.rows();
    let counts = || data.summaries().iter().map(|column| column.observed);
    let is_nearly_complete = |observed: &usize| n - observed < LEAST_GROUP;
    let pooled = counts().filter(is_nearly_complete).sum::<usize>() as f64
        / counts().filter(is_nearly_complete).count() as f64;
    counts()
        .map(|own| if is_nearly_complete(&own) { pooled } else { own as f64 } / n as f64)
        .collect()
}

/// Gives each row of `values` one of the `patterns`, at random.
pub(super) fn blank_by_patterns(
    values: &mut Mat<f64>,
    patterns: &[CommonPattern],
    rng: &mut ChaCha8Rng,
) {
    let d = values.ncols();
    for i in 0..values.nrows() {
        if let Ok(pattern) = patterns.choose_weighted(rng, |pattern| pattern.share) {
            pattern.missing.iter().filter(|&&j| j < d).for_each(|&j| values[(i, j)] = f64::NAN);
        }
    }
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn nodes() -> Vec<f64> {
    let quantile = |node: usize| Normal::standard().inverse_cdf((node as f64 + 0.5) / NODES as f64);
    (0..NODES).map(quantile).collect()
}

/// Where the rising `function` crosses `target`, between `low` and `high`.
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

/// The α of each column.
fn logits(shares: &[f64], spread: f64, nodes: &[f64]) -> Vec<f64> {
    let share_at =
        |logit: f64| nodes.iter().map(|z| logistic(logit + spread * z)).sum::<f64>() / NODES as f64;
    shares.iter().map(|&share| bisect(-LARGEST_LOGIT, LARGEST_LOGIT, share, share_at)).collect()
}

/// The t at which columns with these `shares` give the rows' numbers of observed cells this `variance`.
pub(crate) fn row_spread(shares: &[f64], variance: f64) -> f64 {
    let nodes = nodes();
    let mut sorted = shares.to_vec();
    sorted.sort_by(f64::total_cmp);
    let groups = sorted.chunks(shares.len().div_ceil(MOST_COLUMNS));
    let (sizes, means): (Vec<f64>, Vec<f64>) = groups
        .map(|group| (group.len() as f64, group.iter().sum::<f64>() / group.len() as f64))
        .unzip();
    let usual: f64 = shares.iter().sum();
    let variance_at = |spread: f64| {
        let logits = logits(&means, spread, &nodes);
        let at_node = |z: &f64| {
            let chances = logits.iter().map(|logit| logistic(logit + spread * z)).zip(&sizes);
            let mean: f64 = chances.clone().map(|(p, size)| size * p).sum();
            (mean - usual).powi(2) + chances.map(|(p, size)| size * p * (1.0 - p)).sum::<f64>()
        };
        nodes.iter().map(at_node).sum::<f64>() / NODES as f64
    };
    bisect(0.0, LARGEST_SPREAD, variance, variance_at)
}

/// Blanks cells of `values` under the model. Every column keeps a cell, as the data's did.
pub(super) fn blank(values: &mut Mat<f64>, shares: &[f64], spread: f64, rng: &mut ChaCha8Rng) {
    let n = values.nrows();
    let levels: Vec<f64> = (0..n).map(|_| spread * rng.sample::<f64, _>(StandardNormal)).collect();
    // The cell that is kept for certain counts towards its column's share.
    let others: Vec<f64> = shares.iter().map(|share| share - (1.0 - share) / n as f64).collect();
    let logits = logits(&others, spread, &nodes());
    for j in (0..values.ncols()).filter(|&j| shares[j] < 1.0) {
        let kept = rng.random_range(0..n.max(1) as u64) as usize;
        for (i, level) in levels.iter().enumerate() {
            if i != kept && rng.random::<f64>() >= logistic(logits[j] + level) {
                values[(i, j)] = f64::NAN;
            }
        }
    }
}
