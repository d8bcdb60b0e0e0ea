//! The linear first step of a reduction: the directions that stand above the columns' noise.
//!
//! Each column counts in units of its own noise, which is the part of it that the others cannot
//! predict. Units then do not matter, and a pixel that is nearly always dark is not blown up.

use faer::MatRef;

use crate::core::{Context, Result};
use crate::numerics::linalg;
use crate::second_moment::Spectrum;
use crate::supervised::affine::Affine;
use crate::supervised::examples::LEAST_VARIANCE;

/// The most directions that are kept, unless the rank asks for more.
const MOST_DIRECTIONS: usize = 64;

/// No column's noise is taken for less than this share of its variance.
const LEAST_NOISE: f64 = 1e-3;

/// Each column is regressed on all others if they are no more than this, and have so many rows each.
const MOST_REGRESSED: usize = 512;
const ROWS_A_COLUMN: usize = 4;

/// Otherwise this many rounds of factor analysis estimate the noise.
const ROUNDS: usize = 5;

/// A direction stands out if its variance is this many times the largest that noise alone would give.
const MARGIN: f64 = 1.1;

/// Maps between the standardised columns and the leading directions, along which the noise has variance 1 at most.
pub(super) struct Compression {
    pub compress: Affine,
    pub expand: Affine,
    /// The variance along each direction: those that stand above the noise, and at least the rank.
    pub variances: Vec<f64>,
    /// The mean variance along the other directions, up to 1. It is less where the columns are so few
    /// that they also fail to predict some of each other's signal.
    pub noise_variance: f64,
}

impl Compression {
    /// Of centred and standardised training `rows` that vary in at least `rank` directions.
    pub(super) fn of(rows: MatRef<'_, f64>, rank: usize, context: &Context) -> Result<Self> {
        let (n, d) = rows.shape();
        let varying = rows.col_iter().filter(|column| column.norm_max() > 0.0).count();
        let most = MOST_DIRECTIONS.max(2 * rank).min(varying).min(n - 1);
        let spectrum = |noise: &[f64], directions: usize| {
            let weights: Vec<f64> = noise.iter().map(|v| (n as f64 * v).sqrt().recip()).collect();
            Spectrum::of(
                linalg::scale_columns(rows, &weights).as_ref(),
                &vec![0.0; d],
                directions,
                context,
            )
        };
        let edge = MARGIN * (1.0 + (varying as f64 / n as f64).sqrt()).powi(2);
        let above = |found: &Spectrum| found.squares[..most].iter().filter(|&&v| v > edge).count();

        let mut noise = vec![1.0; d];
        if varying <= MOST_REGRESSED && ROWS_A_COLUMN * varying <= n {
            let whole = spectrum(&noise, varying)?;
            let unbiasing = n as f64 / (n - varying) as f64;
            noise = (0..d)
                .map(|j| (unbiasing * unpredictable(&whole, j)).clamp(LEAST_NOISE, 1.0))
                .collect();
        } else {
            for _ in 0..ROUNDS {
                let found = spectrum(&noise, most)?;
                let common = |j: usize| -> f64 {
                    (0..above(&found))
                        .map(|a| (found.squares[a] - 1.0) * found.vectors[(j, a)].powi(2))
                        .sum()
                };
                noise = (0..d).map(|j| (1.0 - noise[j] * common(j)).max(LEAST_NOISE)).collect();
            }
        }

        let found = spectrum(&noise, most)?;
        let kept = above(&found).max(rank);
        let axis = |j: usize, a: usize| if j < d && a < kept { found.vectors[(j, a)] } else { 0.0 };
        let variances = found.squares[..kept].to_vec();
        let columns = rows.col_iter().zip(&noise);
        let total: f64 = columns.map(|(column, v)| column.squared_norm_l2() / (n as f64 * v)).sum();
        let left = (total - variances.iter().sum::<f64>()).max(0.0);
        Ok(Self {
            noise_variance: if varying > kept { left / (varying - kept) as f64 } else { 1.0 }
                .min(1.0),
            compress: Affine::from_fn(kept, d, |a, j| {
                axis(j, a) / noise.get(j).map_or(1.0, |v| v.sqrt())
            }),
            expand: Affine::from_fn(d, kept, |j, a| axis(j, a) * noise[j].sqrt()),
            variances,
        })
    }
}

/// The residual variance of column `j` on all others: one over the inverse covariance's diagonal.
fn unpredictable(whole: &Spectrum, j: usize) -> f64 {
    let least = LEAST_VARIANCE * whole.squares[0];
    let terms = whole.vectors.row(j).iter().zip(&whole.squares);
    terms.map(|(entry, variance)| entry * entry / variance.max(least)).sum::<f64>().recip()
}
