//! The Cramér–Rao bound of the low-rank model, for an estimator that knows the forms of its distributions.
//!
//! The unknowns are the loadings, the intercepts or thresholds, and the scales of the noise or the dispersions.
//! Gaussian factors have a closed form. Otherwise the information is the covariance of a row's marginal score,
//! which by Fisher's identity is the posterior mean of its score given the latents.

use std::collections::HashMap;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Result, linalg};
use rand::rngs::ChaCha8Rng;
use statrs::function::gamma::digamma;
use statrs::function::logistic::logistic;

use super::parameters::{LowRank, Response};
use super::population::SignalGrid;
use crate::models::distributions::BaseDistribution;
use crate::models::information::{NoiseScales, empty_information, gaussian_bound, inverse_root};
use crate::models::population::{Patterns, no_bound};
use crate::models::sample::Sample;

/// The Gaussian information is averaged over this many rows' missing cells and weights.
const GAUSSIAN_ROWS: usize = 1000;

/// A row of the caller's effort pays for this many nodes.
const NODES_PER_EFFORT: usize = 100;

/// The bounds on the rows of a simulated information. With the most, its error is about 1%.
const MIN_ROWS_PER_PARAMETER: usize = 25;
const MAX_ROWS: usize = 40_000;

/// The scores of this many rows go into one matrix product.
const BLOCK_ROWS: usize = 256;

/// A node whose log-posterior is this far below the highest adds nothing.
const NEGLIGIBLE_LOG: f64 = -14.0;

/// The grid resolves the posteriors if on average no node holds more of one than this, for each latent.
const MAX_NODE_SHARE: f64 = 0.55;

/// A cell's log-likelihood at one signal, up to a constant, and its derivatives.
#[derive(Clone, Copy)]
struct CellTerms {
    log: f64,
    by_signal: f64,
    /// In the logarithm of the noise's scale, in the inverse dispersion, or in the threshold below the cell's level.
    by_auxiliary: f64,
}

/// The bound of [`Population::bound`](crate::models::Population::bound) under the `directions` V.
pub(super) fn cramer_rao(
    model: &LowRank,
    directions: &Mat<f64>,
    effort: usize,
    rng: &mut ChaCha8Rng,
) -> Result<Mat<f64>> {
    let loadings = model.loadings_along(directions);
    let is_gaussian = [model.latent, model.noise] == [BaseDistribution::Gaussian; 2];
    if is_gaussian && model.observation == Response::Additive {
        let do_rows_differ = model.has_missing_cells() || model.has_weights();
        let sample = model.draw_rows(
            directions,
            if do_rows_differ { GAUSSIAN_ROWS } else { 1 },
            false,
            rng,
        )?;
        let variances =
            |i: usize| (0..model.dim).map(|j| noise_scale(model, &sample, i, j).powi(2)).collect();
        let noise: Vec<Vec<f64>> = (0..sample.values().nrows()).map(variances).collect();
        return gaussian_bound(loadings.as_ref(), &noise, noise_scales(model));
    }
    let has_no_noise = (0..model.dim).any(|j| model.noise_scale(j) == 0.0);
    if model.observation.has_noise_term()
        && (has_no_noise || model.noise.fisher_information().is_none())
    {
        return Err(no_bound("the noise's Fisher information is infinite"));
    }
    let size = model.dim * model.rank + nuisance_count(model);
    let mut information = empty_information(size)?;
    let grid = model
        .signal_grid(directions)
        .ok_or_else(|| no_bound("above rank 3 it is known for Gaussian factors only"))?;
    let (sample, weights) = match model.population_patterns() {
        Some(Patterns { values, probabilities }) => (Sample::new(values), probabilities),
        None => {
            let rows = (effort * NODES_PER_EFFORT / grid.probabilities.len()).min(MAX_ROWS);
            if rows < MIN_ROWS_PER_PARAMETER * size {
                return Err(no_bound(
                    "simulating the Fisher information would take too long compared with \
                        the study itself",
                ));
            }
            // This divisor makes the inverse unbiased, as it is for a Wishart matrix.
            (
                model.draw_rows(directions, rows, false, rng)?,
                vec![1.0 / (rows - size - 1) as f64; rows],
            )
        }
    };

    let mut scorer = Scorer { model, grid: &grid, sample: &sample, terms: HashMap::new() };
    let mut mean_share = 0.0;
    for (block, weights) in weights.chunks(BLOCK_ROWS).enumerate() {
        let mut scores = Mat::zeros(size, weights.len());
        for (index, weight) in weights.iter().enumerate() {
            let score = scores.col_as_slice_mut(index);
            mean_share += weight * scorer.write_score(block * BLOCK_ROWS + index, score);
            score.iter_mut().for_each(|entry| *entry *= weight.sqrt());
        }
        information += linalg::product(scores.as_ref(), scores.transpose());
    }
    let is_resolved = model.latent == BaseDistribution::Binary
        || mean_share <= MAX_NODE_SHARE.powi(model.rank as i32);
    if !is_resolved || !information.is_all_finite() {
        return Err(no_bound("the latents' posterior is too narrow for the quadrature"));
    }
    inverse_root(loadings.as_ref(), information.as_ref())
}

/// A study that gives one scale for the noise is taken to know that it is common to the columns.
fn noise_scales(model: &LowRank) -> NoiseScales {
    let is_common = (1..model.dim).all(|j| model.noise_scale(j) == model.noise_scale(0));
    if is_common { NoiseScales::Common } else { NoiseScales::ByColumn }
}

/// The scale of the noise in cell (`i`, `j`) of the `sample`. It is infinite if the cell is missing.
fn noise_scale(model: &LowRank, sample: &Sample, i: usize, j: usize) -> f64 {
    if sample.values()[(i, j)].is_nan() {
        return f64::INFINITY;
    }
    model.noise_scale(j) / sample.weights().map_or(1.0, |weights| weights[(i, j)].sqrt())
}

/// The number of parameters after the loadings: d intercepts and any scales or dispersions, or else d of each threshold.
fn nuisance_count(model: &LowRank) -> usize {
    let d = model.dim;
    match model.observation {
        Response::Additive | Response::Multiplicative => d + noise_scales(model).count(d),
        Response::NegativeBinomialLog => 2 * d,
        Response::OrdinalLogit => d * model.thresholds.len(),
        _ => d,
    }
}

/// The terms of a cell with the value `y` and the signal `x`. Continuous noise has this `scale`.
fn cell_terms(model: &LowRank, y: f64, x: f64, scale: f64) -> CellTerms {
    let (log, by_signal, by_auxiliary) = match model.observation {
        Response::Additive => {
            let residual = (y - x) / scale;
            let (log, score) = model.noise.log_density_and_score(residual);
            (log, score / scale, score * residual - 1.0)
        }
        Response::Multiplicative => {
            let residual = (y / x - 1.0) / scale;
            let (log, score) = model.noise.log_density_and_score(residual);
            (log - x.abs().ln(), (score * y / (scale * x) - 1.0) / x, score * residual - 1.0)
        }
        Response::BernoulliMean => {
            let probability = if y == 1.0 { x } else { 1.0 - x };
            (probability.ln(), (2.0 * y - 1.0) / probability, 0.0)
        }
        Response::BernoulliLogit => (logistic((2.0 * y - 1.0) * x).ln(), y - logistic(x), 0.0),
        Response::PoissonMean => (y * x.ln() - x, y / x - 1.0, 0.0),
        Response::PoissonLog => (y * x - x.exp(), y - x.exp(), 0.0),
        Response::NegativeBinomialLog => {
            let shape = model.dispersion.recip();
            let total = shape + x.exp();
            let by_shape = digamma(y + shape) - digamma(shape) + (shape / total).ln() + 1.0
                - (y + shape) / total;
            (y * x - (y + shape) * total.ln(), y - (y + shape) * x.exp() / total, by_shape)
        }
        Response::OrdinalLogit => {
            let level = y as usize;
            let at_least =
                level.checked_sub(1).map_or(1.0, |below| logistic(x + model.thresholds[below]));
            let above =
                model.thresholds.get(level).map_or(0.0, |threshold| logistic(x + threshold));
            let probability = at_least - above;
            (probability.ln(), 1.0 - at_least - above, at_least * (1.0 - at_least) / probability)
        }
    };
    CellTerms { log, by_signal, by_auxiliary }
}

/// Computes the marginal scores of the rows of a sample.
struct Scorer<'a> {
    model: &'a LowRank,
    grid: &'a SignalGrid,
    sample: &'a Sample,
    /// The terms at every node, by the column and the bits of the value. Those of discrete cells recur.
    terms: HashMap<(usize, u64), Vec<CellTerms>>,
}

impl Scorer<'_> {
    /// Discrete terms are kept for at most this many nodes in all.
    const MAX_KEPT_TERMS: usize = 1 << 21;

    /// Adds the `score` of row `i` to zeros, and returns the largest posterior probability of a node.
    fn write_score(&mut self, i: usize, score: &mut [f64]) -> f64 {
        let Self { model, grid, sample, .. } = *self;
        let LowRank { dim: d, rank: k, .. } = *model;
        if model.observation.has_noise_term()
            || self.terms.len() * grid.probabilities.len() > Self::MAX_KEPT_TERMS
        {
            self.terms.clear();
        }
        let row = sample.values().row(i);
        let observed = || (0..d).filter(|&j| !row[j].is_nan());
        let mut logs: Vec<f64> =
            grid.probabilities.iter().map(|probability| probability.ln()).collect();
        for j in observed() {
            let scale = noise_scale(model, sample, i, j);
            let at_nodes = || {
                grid.signals.col(j).iter().map(|&x| cell_terms(model, row[j], x, scale)).collect()
            };
            let terms = self.terms.entry((j, row[j].to_bits())).or_insert_with(at_nodes);
            logs.iter_mut().zip(&*terms).for_each(|(log, terms)| *log += terms.log);
        }
        let highest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let relative = logs.iter().map(|log| log - highest).enumerate();
        let masses: Vec<(usize, f64)> = relative
            .filter(|(_, log)| *log > NEGLIGIBLE_LOG)
            .map(|(q, log)| (q, log.exp()))
            .collect();
        let total: f64 = masses.iter().map(|(_, mass)| mass).sum();

        let latent_sd = model.latent.variance().unwrap_or(1.0).sqrt();
        let (by_loadings, by_others) = score.split_at_mut(d * k);
        for j in observed() {
            let terms = &self.terms[&(j, row[j].to_bits())];
            let mut by_signal = 0.0;
            let mut by_auxiliary = 0.0;
            for &(q, mass) in &masses {
                let slope = mass / total * terms[q].by_signal;
                (0..k).for_each(|a| {
                    by_loadings[a * d + j] += slope * grid.latents[(q, a)] / latent_sd
                });
                by_signal += slope;
                by_auxiliary += mass / total * terms[q].by_auxiliary;
            }
            match model.observation {
                Response::OrdinalLogit => {
                    let level = row[j] as usize;
                    if level > 0 {
                        by_others[(level - 1) * d + j] = by_auxiliary;
                    }
                    if level < model.thresholds.len() {
                        by_others[level * d + j] = by_signal - by_auxiliary;
                    }
                    continue;
                }
                Response::NegativeBinomialLog => by_others[d + j] = by_auxiliary,
                // A common scale has one parameter after the intercepts, which is the last.
                Response::Additive | Response::Multiplicative => {
                    by_others[(d + j).min(by_others.len() - 1)] += by_auxiliary
                }
                _ => {}
            }
            by_others[j] = by_signal;
        }
        total.recip()
    }
}
