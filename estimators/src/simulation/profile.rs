//! Draws latents, offsets and missing cells like those of the data that a [`Profile`] describes.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::missingness;
use super::shape::Shape;
use crate::core::{Error, Profile, Result, Samples};

impl Profile {
    /// Whether it knows how cells were missing in a table of so many `columns`.
    #[doc(hidden)]
    pub fn has_gaps(&self, columns: usize) -> bool {
        let Samples { gaps, row_activity, .. } = &self.samples;
        match gaps.is_empty() {
            _ if !self.common_patterns.is_empty() => true,
            true => {
                (self.row_spread.is_some() || !row_activity.is_empty())
                    && self.column_shares.len() == columns
            }
            false => gaps.iter().all(|row| row.len() == columns),
        }
    }

    /// Blanks cells of `values` as often as the data's were missing, if it [`has_gaps`](Self::has_gaps).
    #[doc(hidden)]
    pub fn blank(&self, values: &mut Mat<f64>, rng: &mut ChaCha8Rng) {
        if !self.common_patterns.is_empty() {
            return missingness::blank_by_patterns(values, &self.common_patterns, rng);
        }
        match self.row_spread.filter(|_| self.samples.gaps.is_empty()) {
            Some(spread) => missingness::blank(values, &self.column_shares, spread, rng),
            None => self.samples.blank(values, &self.column_shares, rng),
        }
    }

    /// `rows` independent latents with the shapes of the scores and variance 1, and `loadings` rescaled to suit.
    pub(crate) fn latents(
        &self,
        rows: usize,
        loadings: MatRef<'_, f64>,
        rng: &mut ChaCha8Rng,
    ) -> Result<(Mat<f64>, Mat<f64>)> {
        let (d, rank) = loadings.shape();
        let are_whole =
            |lists: &[Vec<f64>]| lists.len() == rank && !lists.iter().any(Vec::is_empty);
        let has_shapes = are_whole(&self.score_shapes) && self.score_deviations.len() == rank;
        if self.residuals.len() != d || !(has_shapes || are_whole(&self.samples.scores)) {
            return Err(Error::unsupported(
                "this model was saved without the spread of its scores; fit it again",
            ));
        }
        let (latents, deviations) = if has_shapes {
            let shapes = self.score_shapes.iter().filter_map(|means| Shape::new(means));
            let sources: Vec<_> = shapes.map(Shape::standardised).collect();
            (Mat::from_fn(rows, rank, |_, a| sources[a](rng)), self.score_deviations.clone())
        } else {
            self.samples.latents(rows, rng)
        };
        Ok((latents, Mat::from_fn(d, rank, |j, a| loadings[(j, a)] * deviations[a])))
    }

    /// `rows` offsets like those of the data, if it had any.
    pub(crate) fn offsets(&self, rows: usize, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        match Shape::new(&self.offset_shape) {
            Some(shape) => Some((0..rows).map(|_| shape.draw(rng)).collect()),
            None => (0..rows).map(|_| self.samples.offsets.choose(rng).copied()).collect(),
        }
    }
}

impl Samples {
    fn blank(&self, values: &mut Mat<f64>, column_shares: &[f64], rng: &mut ChaCha8Rng) {
        // A column of a sparse table exists by having a cell, so each keeps one.
        let n = values.nrows().max(1) as u64;
        let kept: Vec<u64> = column_shares.iter().map(|_| rng.random_range(0..n)).collect();
        for (row, i) in values.row_iter_mut().zip(0..) {
            if let Some(activity) = self.row_activity.choose(rng) {
                for ((y, share), &kept) in row.iter_mut().zip(column_shares).zip(&kept) {
                    if i != kept && rng.random::<f64>() >= activity * (share - 1.0 / n as f64) {
                        *y = f64::NAN;
                    }
                }
            } else if !self.gaps.is_empty() {
                let pattern = &self.gaps[rng.random_range(0..self.gaps.len() as u64) as usize];
                let gaps = row.iter_mut().zip(pattern.bytes()).filter(|(_, mark)| *mark == b'x');
                gaps.for_each(|(y, _)| *y = f64::NAN);
            }
        }
    }

    /// `rows` standardised draws from the quantiles of each score, and the quantiles' standard deviations.
    fn latents(&self, rows: usize, rng: &mut ChaCha8Rng) -> (Mat<f64>, Vec<f64>) {
        let moment = |quantiles: &Vec<f64>, of: &dyn Fn(f64) -> f64| {
            quantiles.iter().map(|&u| of(u)).sum::<f64>() / quantiles.len() as f64
        };
        let means: Vec<f64> = self.scores.iter().map(|all| moment(all, &|u| u)).collect();
        let spreads: Vec<f64> = self
            .scores
            .iter()
            .zip(&means)
            .map(|(all, mean)| moment(all, &|u| (u - mean).powi(2)).sqrt().max(f64::MIN_POSITIVE))
            .collect();
        let latents = Mat::from_fn(rows, spreads.len(), |_, a| {
            (self.scores[a].choose(rng).unwrap_or(&0.0) - means[a]) / spreads[a]
        });
        (latents, spreads)
    }
}
