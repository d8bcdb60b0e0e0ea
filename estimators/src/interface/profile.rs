//! What a fit does not keep of its data, and drawing more data like it needs.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

/// A small description of the data behind a fit, which a saved model keeps.
// Each part is empty where it is unknown or not needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Profile {
    /// For each component, evenly spaced quantiles of its scores.
    #[doc(hidden)]
    pub scores: Vec<Vec<f64>>,
    /// For each column, the root mean square of its residuals, corrected for the fitted scores.
    #[doc(hidden)]
    pub residuals: Vec<f64>,
    /// Some rows' offsets.
    #[doc(hidden)]
    pub offsets: Vec<f64>,
    /// Some rows' patterns, with `.` for an observed cell and `x` for a missing one.
    #[doc(hidden)]
    pub gaps: Vec<String>,
    /// In place of those, for a sparse table: some rows' numbers of observed cells, over the mean number.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub row_activity: Vec<f64>,
    /// With those, each column's share of cells that are observed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub column_shares: Vec<f64>,
}

/// Rows drawn from a fitted model, with their truth.
#[non_exhaustive]
pub struct Draws {
    /// The n × d observations.
    pub values: Mat<f64>,
    /// The n × k latents, of variance 1.
    pub latents: Mat<f64>,
    /// The d × k loadings of those latents.
    pub loadings: Mat<f64>,
    /// The rows' offsets, if the model has any.
    pub offsets: Option<Vec<f64>>,
}

impl Draws {
    /// The rows in which `observe` turns each cell's signal, and its column, into a value.
    pub fn of(
        latents: Mat<f64>,
        loadings: Mat<f64>,
        offsets: Option<Vec<f64>>,
        mut observe: impl FnMut(f64, usize) -> f64,
    ) -> Self {
        let cell = |i: usize, j: usize| {
            let signal: f64 =
                latents.row(i).iter().zip(loadings.row(j).iter()).map(|(u, v)| u * v).sum();
            observe(signal + offsets.as_ref().map_or(0.0, |offsets| offsets[i]), j)
        };
        Self {
            values: Mat::from_fn(latents.nrows(), loadings.nrows(), cell),
            latents,
            loadings,
            offsets,
        }
    }
}

impl Profile {
    /// Whether it knows where the gaps lay in a table of so many `columns`.
    #[doc(hidden)]
    pub fn has_gaps(&self, columns: usize) -> bool {
        match self.gaps.is_empty() {
            true => !self.row_activity.is_empty() && self.column_shares.len() == columns,
            false => self.gaps.iter().all(|row| row.len() == columns),
        }
    }

    /// Blanks cells of `values` as the data had them, if it [`has_gaps`](Self::has_gaps).
    #[doc(hidden)]
    pub fn blank(&self, values: &mut Mat<f64>, rng: &mut ChaCha8Rng) {
        // A column of a sparse table exists by having a cell, so each keeps one.
        let n = values.nrows().max(1) as u64;
        let kept: Vec<u64> = self.column_shares.iter().map(|_| rng.random_range(0..n)).collect();
        for (row, i) in values.row_iter_mut().zip(0..) {
            if let Some(activity) = self.row_activity.choose(rng) {
                for ((y, share), &kept) in row.iter_mut().zip(&self.column_shares).zip(&kept) {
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

    /// `rows` independent latents with the shapes of the scores and variance 1, and `loadings` rescaled to suit.
    pub(crate) fn latents(
        &self,
        rows: usize,
        loadings: MatRef<'_, f64>,
        rng: &mut ChaCha8Rng,
    ) -> Result<(Mat<f64>, Mat<f64>)> {
        if self.scores.len() != loadings.ncols()
            || self.scores.iter().any(Vec::is_empty)
            || self.residuals.len() != loadings.nrows()
        {
            return Err(Error::unsupported(
                "this model was saved without the spread of its scores; fit it again",
            ));
        }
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
        Ok((
            latents,
            Mat::from_fn(loadings.nrows(), spreads.len(), |j, a| loadings[(j, a)] * spreads[a]),
        ))
    }

    /// `rows` offsets like those of the data, if it had any.
    pub(crate) fn offsets(&self, rows: usize, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        (0..rows).map(|_| self.offsets.choose(rng).copied()).collect()
    }
}
