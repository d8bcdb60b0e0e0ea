//! The linear first step of a reduction, which keeps the principal components that exceed the noise.
//!
//! Each column is scaled by its own noise, which is the part of it that the others cannot predict.
//! Units then do not matter, and a pixel that is nearly always dark is not magnified.

use faer::MatRef;

use crate::core::{Context, Result};
use crate::numerics::linalg;
use crate::second_moment::Spectrum;
use crate::supervised::affine::Affine;
use crate::supervised::input_checks::RANK_TOLERANCE;

/// At most this many directions are kept, or twice the rank if that is more.
const MAX_DIRECTIONS: usize = 64;

/// The lower bound on a standardised column's noise variance.
const MIN_NOISE_VARIANCE: f64 = 1e-3;

/// The noise is estimated by regressing each column on all others, if there are at most this many
/// columns and at least this many rows per column.
const MAX_REGRESSED_COLUMNS: usize = 512;
const MIN_ROWS_PER_COLUMN: usize = 4;

/// Otherwise it is estimated by this many iterations of principal-axis factoring.
const FACTORING_ITERATIONS: usize = 5;

/// A direction is signal if its variance is this many times the Marchenko-Pastur edge of pure noise.
const EDGE_MARGIN: f64 = 1.1;

/// The maps between the standardised columns and the kept directions, along which the noise has a
/// variance of at most 1.
pub(super) struct Projection {
    pub compress: Affine,
    pub expand: Affine,
    /// The variance along each kept direction. There are at least as many as the rank.
    pub variances: Vec<f64>,
    /// The mean variance along the other directions, capped at 1. It is less where the columns are so
    /// few that they also fail to predict some of each other's signal.
    pub noise_variance: f64,
}

impl Projection {
    /// Fits the projection to standardised training `rows`, whose rank must be at least `rank`.
    ///
    /// Each column's noise variance is estimated by regression on the others, or with many columns
    /// or few rows by principal-axis factoring. The columns are divided by their noise deviations.
    /// The principal components are then kept whose variance exceeds `EDGE_MARGIN` × (1 + √(d/n))²,
    /// for d varying columns, and at least `rank` of them.
    pub(super) fn fit(rows: MatRef<'_, f64>, rank: usize, context: &Context) -> Result<Self> {
        let (n, d) = rows.shape();
        let varying = rows.col_iter().filter(|column| column.norm_max() > 0.0).count();
        let limit = MAX_DIRECTIONS.max(2 * rank).min(varying).min(n - 1);
        let noise_scaled_spectrum = |noise: &[f64], directions: usize| {
            let weights: Vec<f64> = noise.iter().map(|v| (n as f64 * v).sqrt().recip()).collect();
            let scaled = linalg::scale_columns(rows, &weights);
            Spectrum::compute(scaled.as_ref(), &vec![0.0; d], directions, context)
        };
        let edge = EDGE_MARGIN * (1.0 + (varying as f64 / n as f64).sqrt()).powi(2);
        let count_signal =
            |spectrum: &Spectrum| spectrum.squares[..limit].iter().filter(|&&v| v > edge).count();

        let mut noise = vec![1.0; d];
        if varying <= MAX_REGRESSED_COLUMNS && MIN_ROWS_PER_COLUMN * varying <= n {
            let spectrum = noise_scaled_spectrum(&noise, varying)?;
            let bias_correction = n as f64 / (n - varying) as f64;
            for (j, variance) in noise.iter_mut().enumerate() {
                let unbiased = bias_correction * residual_variance(&spectrum, j);
                *variance = unbiased.clamp(MIN_NOISE_VARIANCE, 1.0);
            }
        } else {
            for _ in 0..FACTORING_ITERATIONS {
                let spectrum = noise_scaled_spectrum(&noise, limit)?;
                let factors = count_signal(&spectrum);
                for (j, variance) in noise.iter_mut().enumerate() {
                    let signal_to_noise: f64 = (0..factors)
                        .map(|a| (spectrum.squares[a] - 1.0) * spectrum.vectors[(j, a)].powi(2))
                        .sum();
                    *variance = (1.0 - *variance * signal_to_noise).max(MIN_NOISE_VARIANCE);
                }
            }
        }

        let spectrum = noise_scaled_spectrum(&noise, limit)?;
        let kept = count_signal(&spectrum).max(rank);
        let variances = spectrum.squares[..kept].to_vec();
        let columns = rows.col_iter().zip(&noise);
        let total: f64 = columns.map(|(column, v)| column.squared_norm_l2() / (n as f64 * v)).sum();
        let discarded = (total - variances.iter().sum::<f64>()).max(0.0);
        let noise_variance = if varying > kept { discarded / (varying - kept) as f64 } else { 1.0 };
        let axes = &spectrum.vectors;
        let compress =
            |a: usize, j: usize| if j < d { axes[(j, a)] / noise[j].sqrt() } else { 0.0 };
        let expand =
            |j: usize, a: usize| if a < kept { axes[(j, a)] * noise[j].sqrt() } else { 0.0 };
        Ok(Self {
            compress: Affine::from_fn(kept, d, compress),
            expand: Affine::from_fn(d, kept, expand),
            variances,
            noise_variance: noise_variance.min(1.0),
        })
    }
}

/// The residual variance of column `j` after regression on all others. It is the reciprocal of a
/// diagonal entry of the precision matrix, which is computed from the covariance's full `spectrum`.
fn residual_variance(spectrum: &Spectrum, j: usize) -> f64 {
    let floor = RANK_TOLERANCE * spectrum.squares[0];
    let terms = spectrum.vectors.row(j).iter().zip(&spectrum.squares);
    terms.map(|(entry, variance)| entry * entry / variance.max(floor)).sum::<f64>().recip()
}
