//! Draws latents, offsets and missing cells like those of the data that a [`Profile`] describes.
//!
//! Models in earlier file formats hold [`LegacySamples`] in place of its summaries. Those are raw
//! samples of the scores, offsets and missing cells, which are resampled.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::microaggregation::GroupedDistribution;
use super::missingness;
use crate::core::{Error, LegacySamples, Profile, Result};

impl Profile {
    /// Whether the profile has a model of the missing cells that can be applied to a table of this
    /// many `columns`.
    #[doc(hidden)]
    pub fn has_missingness(&self, columns: usize) -> bool {
        if !self.common_patterns.is_empty() {
            return true;
        }
        if !self.legacy.missing_patterns.is_empty() {
            return self.legacy.missing_patterns.iter().all(|pattern| pattern.len() == columns);
        }
        let describes_rows = self.row_spread.is_some() || !self.legacy.row_activity.is_empty();
        describes_rows && self.column_shares.len() == columns
    }

    /// Sets cells of `values` to NaN at random, as the data's were missing. It uses the data's
    /// common patterns if it had any, and otherwise a logistic model with row and column effects,
    /// or an earlier format's samples. It requires [`has_missingness`](Self::has_missingness). With
    /// the logistic model, one random cell of each column is always kept. Patterns give no such
    /// guarantee.
    #[doc(hidden)]
    pub fn apply_missingness(&self, values: &mut Mat<f64>, rng: &mut ChaCha8Rng) {
        if !self.common_patterns.is_empty() {
            missingness::apply_patterns(values, &self.common_patterns, rng);
        } else if let Some(spread) = self.row_spread
            && self.legacy.missing_patterns.is_empty()
        {
            missingness::apply_logistic_model(values, &self.column_shares, spread, rng);
        } else {
            self.legacy.apply_missingness(values, &self.column_shares, rng);
        }
    }

    /// Draws `rows` × k independent latents, each distributed like its component's scores but
    /// standardised to mean 0 and variance 1.
    ///
    /// Returns them with the `loadings`, whose columns are multiplied by the scores' standard
    /// deviations. It fails if the profile has no summary of the scores or the residuals.
    pub(crate) fn draw_latents(
        &self,
        rows: usize,
        loadings: MatRef<'_, f64>,
        rng: &mut ChaCha8Rng,
    ) -> Result<(Mat<f64>, Mat<f64>)> {
        let (d, rank) = loadings.shape();
        let covers_all_components =
            |lists: &[Vec<f64>]| lists.len() == rank && !lists.iter().any(Vec::is_empty);
        let has_shapes =
            covers_all_components(&self.score_shapes) && self.score_deviations.len() == rank;
        if self.residuals.len() != d || !(has_shapes || covers_all_components(&self.legacy.scores))
        {
            return Err(Error::unsupported(
                "this model was saved without the spread of its scores; fit it again",
            ));
        }
        let (latents, deviations) = if has_shapes {
            let samplers: Vec<_> = self
                .score_shapes
                .iter()
                .filter_map(|means| GroupedDistribution::new(means))
                .map(GroupedDistribution::standardised_sampler)
                .collect();
            (Mat::from_fn(rows, rank, |_, a| samplers[a](rng)), self.score_deviations.clone())
        } else {
            self.legacy.draw_latents(rows, rng)
        };
        Ok((latents, Mat::from_fn(d, rank, |j, a| loadings[(j, a)] * deviations[a])))
    }

    /// Draws `rows` offsets like those of the data, if it had any.
    pub(crate) fn draw_offsets(&self, rows: usize, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        match GroupedDistribution::new(&self.offset_shape) {
            Some(distribution) => Some((0..rows).map(|_| distribution.draw(rng)).collect()),
            None => (0..rows).map(|_| self.legacy.offsets.choose(rng).copied()).collect(),
        }
    }
}

impl LegacySamples {
    /// Sets cells of `values` to NaN at random. If `row_activity` has samples, each row draws from
    /// them a multiplier a, and keeps cell j with a probability of about a × `column_shares[j]`.
    /// One random cell of each column is then always kept, so that no column is empty. Otherwise
    /// each row draws one of the `missing_patterns`, in which `x` marks a missing cell.
    fn apply_missingness(
        &self,
        values: &mut Mat<f64>,
        column_shares: &[f64],
        rng: &mut ChaCha8Rng,
    ) {
        // A column of a sparse table exists by having a cell, so each keeps one.
        let n = values.nrows().max(1) as u64;
        let kept_rows: Vec<u64> = column_shares.iter().map(|_| rng.random_range(0..n)).collect();
        for (row, i) in values.row_iter_mut().zip(0..) {
            if let Some(activity) = self.row_activity.choose(rng) {
                for ((y, share), &kept_row) in row.iter_mut().zip(column_shares).zip(&kept_rows) {
                    if i != kept_row && rng.random::<f64>() >= activity * (share - 1.0 / n as f64) {
                        *y = f64::NAN;
                    }
                }
            } else if !self.missing_patterns.is_empty() {
                let chosen = rng.random_range(0..self.missing_patterns.len() as u64) as usize;
                for (y, mark) in row.iter_mut().zip(self.missing_patterns[chosen].bytes()) {
                    if mark == b'x' {
                        *y = f64::NAN;
                    }
                }
            }
        }
    }

    /// Resamples `rows` standardised latents from the quantiles of the scores, and returns their standard deviations too.
    fn draw_latents(&self, rows: usize, rng: &mut ChaCha8Rng) -> (Mat<f64>, Vec<f64>) {
        let mut means = Vec::new();
        let mut deviations = Vec::new();
        for quantiles in &self.scores {
            let count = quantiles.len() as f64;
            let mean = quantiles.iter().sum::<f64>() / count;
            let variance = quantiles.iter().map(|u| (u - mean).powi(2)).sum::<f64>() / count;
            means.push(mean);
            deviations.push(variance.sqrt().max(f64::MIN_POSITIVE));
        }
        let latents = Mat::from_fn(rows, deviations.len(), |_, a| {
            (self.scores[a].choose(rng).unwrap_or(&0.0) - means[a]) / deviations[a]
        });
        (latents, deviations)
    }
}
