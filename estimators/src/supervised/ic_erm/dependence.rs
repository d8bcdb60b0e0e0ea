//! How dependent each pair of components still is.

use faer::{Mat, MatRef};

use crate::core::Result;
use crate::numerics::linalg;
use crate::supervised::affine::Scaling;

/// The kernel compares standardised components through the sines and cosines of these multiples.
const FREQUENCIES: [f64; 3] = [0.5, 1.0, 2.0];

/// More rows than this add little but time.
const MOST_ROWS: usize = 20_000;

/// The d × d matrix of the pairs' normalised Hilbert-Schmidt independence criterion, less its bias.
///
/// It is 0 on average for independent components and 1 for equal ones, and it sees dependence that
/// a correlation does not. For a weak linear dependence it is of the order of the squared correlation.
pub(super) fn pairwise(components: MatRef<'_, f64>) -> Result<Mat<f64>> {
    const WIDTH: usize = 2 * FREQUENCIES.len();
    let (n, d) = (components.nrows().min(MOST_ROWS), components.ncols());
    let components = components.subrows(0, n);
    let standardised = Scaling::standardising(components, 1.0)?.apply(components);
    let mut features = Mat::from_fn(n, WIDTH * d, |i, j| {
        let angle = FREQUENCIES[j % WIDTH / 2] * standardised[(i, j / WIDTH)];
        if j % 2 == 0 { angle.sin() } else { angle.cos() }
    });
    for j in 0..WIDTH * d {
        let column = features.col_as_slice_mut(j);
        let mean = column.iter().sum::<f64>() / n as f64;
        column.iter_mut().for_each(|feature| *feature -= mean);
    }
    let mut gram = Mat::zeros(WIDTH * d, WIDTH * d);
    linalg::add_lower_gram(gram.as_mut(), features.as_ref());
    linalg::mirror_lower(&mut gram);

    let block = |a: usize, b: usize| gram.submatrix(WIDTH * a, WIDTH * b, WIDTH, WIDTH);
    let trace = |a: usize| block(a, a).diagonal().column_vector().sum();
    // The mean of the squared norm over all orders of one component's rows.
    let excess = |a, b| block(a, b).squared_norm_l2() - trace(a) * trace(b) / (n - 1) as f64;
    let own: Vec<f64> = (0..d).map(|a| excess(a, a)).collect();
    let normalised = |a: usize, b: usize| match own[a] > 0.0 && own[b] > 0.0 {
        true => excess(a, b) / (own[a] * own[b]).sqrt(),
        false => 0.0,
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
        let dependence = pairwise(Mat::from_fn(4000, 4, columns).as_ref()).unwrap();
        assert!(dependence[(0, 1)].abs() < 2e-3);
        assert!((dependence[(0, 2)] - 1.0).abs() < 1e-12);
        assert!(dependence[(0, 3)] > 0.2);
    }
}
