//! The changes in a matrix whose every entry is estimated from its own pair of columns.

use faer::{Mat, MatMut, MatRef};

use super::changes::MatrixChanges;
use crate::core::{Context, Data, Perturbations, Result};
use crate::influence::operations::add_rescaling;
use crate::influence::require_affordable;
use crate::numerics::linalg;
use crate::second_moment::covariance::{MomentOptions, pairwise_sums};
use crate::second_moment::polychoric::{self, Item};

/// The operations that one row's influence on one entry takes, apart from its product with the vectors.
const OPERATIONS_PER_ENTRY: usize = 20;

/// Sums the rows' influences on a symmetric matrix along the `vectors`. `write_lower` fills the lower
/// triangle of one row's influence.
fn sum_influences(
    vectors: MatRef<'_, f64>,
    perturbations: &Perturbations,
    context: &Context,
    write_lower: impl Fn(usize, &mut Mat<f64>) + Sync,
) -> Result<MatrixChanges> {
    let (d, k) = vectors.shape();
    let per_row = d * d * (2 * k + OPERATIONS_PER_ENTRY);
    require_affordable(perturbations.terms.len() as f64 * per_row as f64, 0.0)?;
    let sums = perturbations.sum(d * (k + 1), context, |row, vector| {
        let mut influence = Mat::zeros(d, d);
        write_lower(row, &mut influence);
        linalg::mirror_lower(&mut influence);
        let (products, diagonal) = vector.split_at_mut(d * k);
        linalg::multiply(
            MatMut::from_column_major_slice_mut(products, d, k),
            influence.as_ref(),
            vectors,
        );
        diagonal.iter_mut().enumerate().for_each(|(j, entry)| *entry = influence[(j, j)]);
    });
    Ok(MatrixChanges::from_sums(sums, d))
}

/// The changes in covariances or correlations under pairwise deletion.
///
/// A row with the values x and y, about the means of the n rows that have both, changes their covariance c
/// by (xy − c)/n. In units of those rows' standard deviations, it changes their correlation r by
/// (xy − r(x² + y²)/2)/n. For correlations, the diagonal holds the relative changes in the variances, and
/// is left out of the products.
pub(super) fn moments(
    data: &Data<'_>,
    options: MomentOptions,
    vectors: MatRef<'_, f64>,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<MatrixChanges> {
    let d = data.columns();
    let centre = data.centre(options.intercept);
    let sums = pairwise_sums(data, &centre, options.correlation, context);
    let [products, counts, totals, squares] = [0, 1, 2, 3].map(|part| sums.subcols(part * d, d));
    let count = |i: usize, j: usize| counts[(i.max(j), i.min(j))];
    // Entry (i, j) of these describes column i over the rows that also have column j.
    let means =
        Mat::from_fn(d, d, |i, j| f64::from(options.intercept) * totals[(i, j)] / count(i, j));
    let inverse_scales = Mat::from_fn(d, d, |i, j| {
        let variance = squares[(i, j)] / count(i, j) - means[(i, j)].powi(2);
        match options.correlation {
            true if variance > 0.0 => variance.sqrt().recip(),
            true => 0.0,
            false => 1.0,
        }
    });
    let entries = Mat::from_fn(d, d, |i, j| {
        let covariance = products[(i, j)] / count(i, j) - means[(i, j)] * means[(j, i)];
        covariance * inverse_scales[(i, j)] * inverse_scales[(j, i)]
    });

    let values = data.values();
    let mut changes = sum_influences(vectors, perturbations, context, |row, influence| {
        let centred: Vec<f64> = (0..d).map(|j| values[(row, j)] - centre[j]).collect();
        for j in (0..d).filter(|&j| !centred[j].is_nan()) {
            for i in (j..d).filter(|&i| !centred[i].is_nan()) {
                let x = (centred[i] - means[(i, j)]) * inverse_scales[(i, j)];
                let y = (centred[j] - means[(j, i)]) * inverse_scales[(j, i)];
                let factor =
                    if options.correlation && i != j { 0.5 * (x * x + y * y) } else { 1.0 };
                influence[(i, j)] = (x * y - factor * entries[(i, j)]) / counts[(i, j)];
            }
        }
    })?;
    if options.correlation {
        let MatrixChanges { products, diagonal } = &mut changes;
        add_rescaling(products, -1.0, Mat::as_ref(diagonal), vectors);
    }
    Ok(changes)
}

/// The changes in the polychoric `correlations` of `items`, including those that come from the thresholds.
pub(super) fn polychoric(
    items: &[Item],
    correlations: MatRef<'_, f64>,
    vectors: MatRef<'_, f64>,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<MatrixChanges> {
    let d = items.len();
    let codes: usize = items.iter().map(|item| item.proportions.len() + 1).sum();
    // A matrix pads its columns to a multiple of eight numbers.
    require_affordable(0.0, 8.0 * (codes * (codes + 8 * d)) as f64)?;
    let tables = context.map(0..d, |i| {
        let table = |j: usize| polychoric::influences(&items[i], &items[j], correlations[(i, j)]);
        (0..i).map(table).collect::<Result<Vec<Mat<f64>>>>()
    });
    let tables = tables.into_iter().collect::<Result<Vec<_>>>()?;
    sum_influences(vectors, perturbations, context, |row, influence| {
        let codes: Vec<usize> = items.iter().map(|item| usize::from(item.codes[row])).collect();
        for (i, tables) in tables.iter().enumerate() {
            for (j, table) in tables.iter().enumerate() {
                influence[(i, j)] = table[(codes[i], codes[j])];
            }
        }
    })
}
