//! The covariance of data with or without missing cells.

use faer::Mat;

use crate::interface::{Context, Data, Error, Place, Result};
use crate::numerics::centred::Centred;
use crate::numerics::linalg;

/// The d × d covariance of `data`, or its correlation.
///
/// With missing cells each pair of columns has its own rows, means, count and, in the correlation,
/// standard deviations, as in R's `use = "pairwise"`.
pub(super) fn moments(
    data: &Data<'_>,
    intercept: bool,
    correlation: bool,
    context: &Context,
) -> Result<Moments> {
    let d = data.columns();
    let centre = data.centre(intercept);
    let centred = Centred::new(data.values(), &centre);
    if data.missing_cells() > 0 {
        return pairwise(centred, intercept, correlation, context);
    }
    let mut matrix = match data.is_covariance() {
        true => Mat::from_fn(d, d, |i, j| data.values()[(i.max(j), i.min(j))]),
        false => {
            let mut gram =
                data.known_gram(&centre).map_or_else(|| centred.shared_gram(context), Ok)?;
            gram /= (data.rows() - usize::from(intercept)) as f64;
            gram
        }
    };
    let deviations: Vec<f64> = (0..d).map(|j| matrix[(j, j)].sqrt()).collect();
    if correlation {
        for (j, own) in deviations.iter().enumerate() {
            let cells = matrix.col_as_slice_mut(j).iter_mut().zip(&deviations);
            cells.for_each(|(cell, other)| *cell /= other * own);
        }
    }
    Ok(Moments { matrix, deviations, unseen: Vec::new() })
}

/// A covariance or correlation matrix, with the columns' standard deviations.
pub(super) struct Moments {
    pub matrix: Mat<f64>,
    pub deviations: Vec<f64>,
    /// The pairs (i, j), j < i, whose rows in common do not define it. The matrix has 0 there.
    pub unseen: Vec<(usize, usize)>,
}

fn pairwise(
    centred: Centred<'_>,
    intercept: bool,
    correlation: bool,
    context: &Context,
) -> Result<Moments> {
    let d = centred.shape().1;
    // With Z the centred data, zero where missing, and M the mask: [ZᵀZ, MᵀM, ZᵀM, (Z∘Z)ᵀM].
    let sums = centred.sum_blocks(context, (d, 4 * d), 256, |sums, block| {
        let of = |value: fn(f64) -> f64| {
            Mat::from_fn(block.nrows(), d, |i, j| {
                if block[(i, j)].is_nan() { 0.0 } else { value(block[(i, j)]) }
            })
        };
        let (filled, mask) = (of(|z| z), of(|_| 1.0));
        linalg::add_lower_gram(sums.subcols_mut(0, d), filled.as_ref());
        linalg::add_lower_gram(sums.subcols_mut(d, d), mask.as_ref());
        linalg::multiply_add(sums.subcols_mut(2 * d, d), 1.0, filled.transpose(), mask.as_ref());
        if correlation {
            linalg::multiply_add(
                sums.subcols_mut(3 * d, d),
                1.0,
                of(|z| z * z).transpose(),
                mask.as_ref(),
            );
        }
    });
    let [products, counts, totals, squares] = [0, 1, 2, 3].map(|part| sums.subcols(part * d, d));

    let mut matrix = Mat::zeros(d, d);
    let (mut deviations, mut unseen) = (vec![0.0; d], Vec::new());
    for (i, j) in (0..d).flat_map(|i| (0..=i).rev().map(move |j| (i, j))) {
        let count = counts[(i, j)];
        if count < 2.0 && i == j {
            return Err(Error::data(
                "fewer than 2 rows are observed, so the variance is undefined; drop it",
            )
            .at(Place::columns([j])));
        } else if count < 2.0 {
            unseen.push((i, j));
            continue;
        }
        let about_means =
            |sum: f64, a: f64, b: f64| if intercept { sum - a * b / count } else { sum };
        let product = about_means(products[(i, j)], totals[(i, j)], totals[(j, i)]);
        matrix[(i, j)] = product / (count - f64::from(intercept));
        if i == j {
            deviations[j] = matrix[(j, j)].sqrt();
        }
        if correlation {
            let spread = |a: usize, b: usize| {
                let spread = about_means(squares[(a, b)], totals[(a, b)], totals[(a, b)]);
                (spread > count * f64::EPSILON * squares[(a, b)]).then(|| spread.sqrt())
            };
            let (Some(first), Some(second)) = (spread(i, j), spread(j, i)) else {
                matrix[(i, j)] = 0.0;
                unseen.push((i, j));
                continue;
            };
            matrix[(i, j)] = product / (first * second);
        }
    }
    linalg::mirror_lower(&mut matrix);
    Ok(Moments { matrix, deviations, unseen })
}
