//! The dependence that remains between each pair of latents.

use faer::{Mat, MatRef};

use crate::core::Result;
use crate::numerics::linalg;
use crate::supervised::scaling::standardise;

/// The kernel's Fourier features are the sines and cosines of standardised latents at these frequencies.
const FREQUENCIES: [f64; 3] = [0.5, 1.0, 2.0];

/// The number of Fourier features of one latent.
pub(super) const FEATURES: usize = 2 * FREQUENCIES.len();

/// More rows than this add little but time.
const MAX_ROWS: usize = 20_000;

/// Returns the d × d matrix of the normalised, bias-corrected Hilbert-Schmidt independence criterion.
///
/// It is 0 on average for independent latents and 1 for equal ones, and it sees dependence that
/// a correlation does not. For a weak linear dependence it is of the order of the squared correlation.
pub(super) fn pairwise_hsic(latents: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let n = latents.nrows().min(MAX_ROWS);
    let d = latents.ncols();
    let standardised = standardise(latents.subrows(0, n))?;
    let mut features = Mat::from_fn(n, FEATURES * d, |i, j| {
        let angle = FREQUENCIES[j % FEATURES / 2] * standardised[(i, j / FEATURES)];
        if j % 2 == 0 { angle.sin() } else { angle.cos() }
    });
    for j in 0..FEATURES * d {
        let column = features.col_as_slice_mut(j);
        let mean = column.iter().sum::<f64>() / n as f64;
        column.iter_mut().for_each(|feature| *feature -= mean);
    }
    let gram = linalg::gram(features.as_ref());

    let block = |a: usize, b: usize| gram.submatrix(FEATURES * a, FEATURES * b, FEATURES, FEATURES);
    let trace = |a: usize| block(a, a).diagonal().column_vector().sum();
    // The bias is the mean of the squared norm over all permutations of one latent's rows.
    let hsic = |a, b| block(a, b).squared_norm_l2() - trace(a) * trace(b) / (n - 1) as f64;
    let diagonal: Vec<f64> = (0..d).map(|a| hsic(a, a)).collect();
    let normalised = |a: usize, b: usize| {
        let both_vary = diagonal[a] > 0.0 && diagonal[b] > 0.0;
        if both_vary { hsic(a, b) / (diagonal[a] * diagonal[b]).sqrt() } else { 0.0 }
    };
    Ok(Mat::from_fn(d, d, normalised))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Context;

    #[test]
    fn it_is_zero_for_independence_one_for_equality_and_sees_a_square() {
        let z = linalg::random_normal(4000, 2, &mut Context::default().rng(3));
        let columns = |i: usize, j: usize| [z[(i, 0)], z[(i, 1)], -z[(i, 0)], z[(i, 0)].powi(2)][j];
        let dependence = pairwise_hsic(Mat::from_fn(4000, 4, columns).as_ref()).unwrap();
        assert!(dependence[(0, 1)].abs() < 2e-3);
        assert!((dependence[(0, 2)] - 1.0).abs() < 1e-12);
        assert!(dependence[(0, 3)] > 0.2);
    }
}
