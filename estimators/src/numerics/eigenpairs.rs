//! A few leading eigenpairs of a symmetric matrix, by the cheapest of three methods.
//!
//! For a Gram matrix MᵀM the methods are Lanczos iteration by products with M, Lanczos iteration on
//! the explicit MᵀM, and the full eigendecomposition. Each costs more to set up than the one
//! before, and less after that. They are tried in that order, and the iteration moves on when its
//! rate of convergence predicts that the next is cheaper. The costs are counts of operations, never
//! times, so the choice does not depend on the machine or the threads.

use faer::{Mat, MatRef};

use super::centred::Centred;
use super::lanczos::{BLOCK_WIDTH, Costs, Lanczos, Outcome, eigendecomposition_cost};
use super::linalg::{self, Eigen};
use crate::core::{Context, Result, blocks, memory};

/// A pair of a dense matrix is accepted when its residual is this small against its eigenvalue.
const TOLERANCE: f64 = 1e-10;

/// The same for data in single precision, whose own rounding moves the pairs by nearly as much.
const SINGLE_TOLERANCE: f64 = 1e-6;

/// The cost of one cell in a product with one vector of a narrow block, which runs below the speed
/// of a large product.
const CELL_COST: f64 = 3.0;

/// Starts a Lanczos iteration for `wanted` eigenpairs of a dense operator, or returns `None` if its
/// `size` is too small for one. The tolerance is looser if the data `is_single` precision.
///
/// The block has four vectors if fewer than [`BLOCK_WIDTH`] pairs are wanted, since that costs
/// hardly more than reading the operator does.
fn dense_lanczos(size: usize, wanted: usize, is_single: bool) -> Option<Lanczos> {
    let tolerance = if is_single { SINGLE_TOLERANCE } else { TOLERANCE };
    Lanczos::new(size, if wanted < BLOCK_WIDTH { 4 } else { BLOCK_WIDTH }, wanted, tolerance)
}

/// The cost of a Gram matrix of this `size`, from a `table` of this many `cells`.
fn gram_cost(table: Centred<'_>, cells: f64, size: usize) -> f64 {
    cells * size as f64 * if table.is_single() { 0.5 } else { 1.0 }
}

/// Runs the `iteration`, if there is one, with the operator `apply`, and returns its eigenpairs if
/// it converges.
///
/// If it stops because it is predicted to cost too much, it is left in place to be resumed. It is
/// set to `None` if it reached its iteration limit or may have missed a repeated eigenvalue.
fn try_lanczos(
    iteration: &mut Option<Lanczos>,
    costs: Costs,
    context: &Context,
    apply: &mut dyn FnMut(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<Option<Eigen>> {
    let Some(lanczos) = iteration else { return Ok(None) };
    match lanczos.run(costs, context, apply)? {
        Outcome::Converged(eigen) if !lanczos.may_miss_repeated_values(&eigen.values) => {
            return Ok(Some(eigen));
        }
        Outcome::TooCostly => {}
        _ => *iteration = None,
    }
    Ok(None)
}

/// The `wanted` algebraically largest eigenpairs of a symmetric matrix, in descending order. Unless
/// all are wanted, `values[wanted]` also exists, and is the next eigenvalue or a lower bound on it.
pub(crate) fn from_matrix(
    matrix: MatRef<'_, f64>,
    wanted: usize,
    context: &Context,
) -> Result<Eigen> {
    resume_on_matrix(dense_lanczos(matrix.nrows(), wanted, false), matrix, wanted, context)
}

/// Continues the `iteration` on the explicit `matrix`, and falls back on the full decomposition.
fn resume_on_matrix(
    mut iteration: Option<Lanczos>,
    matrix: MatRef<'_, f64>,
    wanted: usize,
    context: &Context,
) -> Result<Eigen> {
    let size = matrix.nrows();
    let costs = Costs {
        vector: CELL_COST * (size * size) as f64,
        alternative: eigendecomposition_cost(size),
        discards_work: true,
    };
    let zeros = vec![0.0; size];
    let rows =
        Centred::new(if matrix.col_stride() == 1 { matrix } else { matrix.transpose() }, &zeros);
    let found = try_lanczos(&mut iteration, costs, context, &mut |x| rows.panel_times(context, x))?;
    found.map_or_else(|| linalg::leading_eigen(matrix, wanted.min(size)), Ok)
}

/// The leading eigenpairs and the trace of MᵀM, by products with the `wide` matrix M alone. Returns
/// `None` if forming MMᵀ looks cheaper. Each product reads a table of long, contiguous rows only
/// once.
pub(crate) fn try_from_wide_data(
    wide: Centred<'_>,
    wanted: usize,
    context: &Context,
) -> Result<Option<(Eigen, f64)>> {
    let (short, size) = wide.shape();
    let cells = short as f64 * size as f64;
    let costs = Costs {
        vector: 2.0 * CELL_COST * cells,
        alternative: gram_cost(wide, cells, short),
        discards_work: true,
    };
    try_through_data(&mut dense_lanczos(size, wanted, wide.is_single()), wide, costs, context)
}

/// Runs the `iteration` on MᵀM by products with M = `table`. If it converges, returns the
/// eigenpairs and the trace, which the first pass computes.
fn try_through_data(
    iteration: &mut Option<Lanczos>,
    table: Centred<'_>,
    costs: Costs,
    context: &Context,
) -> Result<Option<(Eigen, f64)>> {
    let mut trace = None;
    let mut apply = |x: MatRef<'_, f64>| {
        let (product, squares) = table.gram_times(context, x, trace.is_none());
        trace.get_or_insert(squares);
        product
    };
    Ok(try_lanczos(iteration, costs, context, &mut apply)?.zip(trace))
}

/// Returns the `wanted` leading eigenpairs of MᵀM for M = `tall`, as [`from_matrix`] gives them,
/// and the trace of MᵀM. It forms MᵀM only if iterating by products with M does not succeed
/// cheaply.
pub(crate) fn from_gram(
    tall: Centred<'_>,
    wanted: usize,
    context: &Context,
) -> Result<(Eigen, f64)> {
    let (long, size) = tall.shape();
    let cells = long as f64 * size as f64;
    let costs = Costs {
        vector: 2.0 * CELL_COST * cells,
        alternative: gram_cost(tall, cells, size),
        discards_work: false,
    };
    let mut iteration = dense_lanczos(size, wanted, tall.is_single());
    if let Some(found) = try_through_data(&mut iteration, tall, costs, context)? {
        return Ok(found);
    }
    // The matrix, its tridiagonal form, the vectors and faer's work space.
    memory::require(8.0 * 5.0 * (size as f64).powi(2), || {
        format!("decomposing a matrix of {size} × {size}")
    })?;
    let gram = tall.shared_gram(context)?;
    Ok((
        resume_on_matrix(iteration, gram.as_ref(), wanted, context)?,
        gram.diagonal().column_vector().sum(),
    ))
}

/// The eigenpairs that [`from_operator`] found, with their accuracy.
pub(crate) struct IterativeEigenpairs {
    /// The wanted pairs, and one more value, which is a lower bound on the next eigenvalue.
    pub eigen: Eigen,
    /// The largest ‖Av − λv‖/λ, measured afresh. It bounds the relative error of each λ.
    pub residual: f64,
    /// The number of times that the operator was applied to a block.
    pub passes: usize,
    pub is_converged: bool,
}

/// The `wanted` leading eigenpairs of a positive semi-definite operator that is too large to form,
/// to a relative residual of `tolerance`. Applying it to one vector has this `cost`.
pub(crate) fn from_operator(
    size: usize,
    cost: f64,
    wanted: usize,
    tolerance: f64,
    context: &Context,
    mut apply: impl FnMut(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<IterativeEigenpairs> {
    let costs = Costs { vector: cost, alternative: f64::INFINITY, discards_work: true };
    let mut found = None;
    // The second width is wide enough to find every copy of a repeated eigenvalue.
    for width in [BLOCK_WIDTH, wanted + 1] {
        found = None;
        let Some(mut lanczos) = Lanczos::new(size, width, wanted, tolerance) else { break };
        let outcome = lanczos.run(costs, context, &mut apply)?;
        let is_converged = matches!(outcome, Outcome::Converged(_));
        let (Outcome::Converged(eigen) | Outcome::IterationLimit(eigen)) = outcome else { break };
        let may_miss_repeated_values = lanczos.may_miss_repeated_values(&eigen.values);
        found = Some((eigen, lanczos.passes, is_converged));
        if !may_miss_repeated_values {
            break;
        }
    }
    let (mut eigen, passes, is_converged) = match found {
        Some(found) => found,
        None => {
            // The operator is small, so it is formed after all.
            // That goes a block at a time, since a product passes through as many vectors of the table's longer side.
            let mut matrix = Mat::identity(size, size);
            for columns in blocks(0..size, BLOCK_WIDTH) {
                let product = apply(matrix.subcols(columns.start, columns.len()));
                matrix.subcols_mut(columns.start, columns.len()).copy_from(product);
            }
            (linalg::symmetric_eigen(matrix.as_ref())?, 0, true)
        }
    };
    eigen.values.resize(wanted + 1, 0.0);
    eigen.vectors.truncate(size, wanted);
    let Eigen { values, vectors } = &eigen;
    let residuals = apply(vectors.as_ref()) - linalg::scale_columns(vectors.as_ref(), values);
    let relative = |a: usize| residuals.col(a).norm_l2() / values[a].max(f64::MIN_POSITIVE);
    let residual = (0..wanted).map(relative).fold(0.0, f64::max);
    Ok(IterativeEigenpairs { eigen, residual, passes, is_converged })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Tally;
    use crate::numerics::vector::max_norm;

    /// An n × d matrix with these singular values.
    fn with_spectrum(n: usize, d: usize, value: impl Fn(usize) -> f64) -> Mat<f64> {
        let rng = &mut Context::default().rng(1);
        let size = n.min(d);
        let mut orthonormal =
            |rows| linalg::orthonormalise(linalg::random_normal(rows, size, rng).as_ref());
        let values: Vec<f64> = (0..size).map(value).collect();
        linalg::scale_columns(orthonormal(n).as_ref(), &values) * orthonormal(d).transpose()
    }

    #[test]
    fn each_route_finds_the_known_spectrum() {
        let zeros = [0.0; 900];
        let gap: fn(usize) -> f64 = |j| if j < 3 { 300.0 - j as f64 } else { 1.0 / (1 + j) as f64 };
        let flat: fn(usize) -> f64 = |j| 2.0 - j as f64 / 900.0;
        let repeated: fn(usize) -> f64 = |j| if j < 11 { 50.0 } else { 1.0 / (1 + j) as f64 };
        // The work allowed, in Gram matrices: the first needs none, and no spectrum costs much more than one.
        for (value, wanted, work) in [
            (gap, 3, 0.0..0.2),
            (flat, 3, 1.0..3.0),
            (flat, 60, 1.0..5.0),
            (repeated, 12, 1.0..2.0),
        ] {
            let values = with_spectrum(1000, 900, value);
            let tally = std::sync::Arc::<Tally>::default();
            let context = Context::default().with_tally(tally.clone());
            let (eigen, trace) =
                from_gram(Centred::new(values.as_ref(), &zeros), wanted, &context).unwrap();
            let grams = tally.counts()[0].1 as f64 / (1000.0 * 900.0 * 900.0);
            assert!(work.contains(&grams), "{grams}");
            assert!((trace / values.squared_norm_l2() - 1.0).abs() < 1e-12);
            for (j, vector) in eigen.vectors.col_iter().take(wanted).enumerate() {
                let square = value(j).powi(2);
                assert!((eigen.values[j] / square - 1.0).abs() < 1e-9, "{j}");
                let residual = values.transpose() * (&values * vector) - vector * square;
                assert!(residual.norm_l2() < 1e-9 * square + 1e-13 * value(0).powi(2));
            }
        }
    }

    #[test]
    fn the_largest_are_found_beside_larger_negative_ones() {
        let orthonormal = with_spectrum(400, 400, |_| 1.0);
        let values: Vec<f64> =
            (0..400).map(|j| 5.0 / f64::from(1 + j) - f64::from(j / 390) * 80.0).collect();
        let matrix = linalg::scale_columns(orthonormal.as_ref(), &values) * orthonormal.transpose();
        let found = from_matrix(matrix.as_ref(), 2, &Context::default()).unwrap();
        assert_eq!(found.values.len(), 3, "the iteration should serve");
        assert!((0..2).all(|j| (found.values[j] - values[j]).abs() < 1e-11));
    }

    #[test]
    fn repeated_clustered_graded_and_negative_eigenvalues_are_found() {
        let n = 70;
        let rng = &mut Context::default().rng(0);
        let rotated = linalg::orthonormalise(linalg::random_normal(n, n, rng).as_ref());
        let spectra: [fn(f64) -> f64; 7] = [
            |_| 0.0,
            |_| 3.0,
            |j| -(j / 7.0).floor(),
            |j| 1.0 - 1e-15 * j,
            |j| 1.0 - 1e-11 * j,
            |j| 1e200 * 0.1_f64.powf(j),
            |j| 1e-200 * (5.0 - j * j),
        ];
        for axes in [rotated, Mat::identity(n, n)] {
            for spectrum in spectra {
                let expected: Vec<f64> = (0..n).map(|j| spectrum(j as f64)).collect();
                let matrix = linalg::scale_columns(axes.as_ref(), &expected) * axes.transpose();
                let tolerance = 1e-13 * max_norm(&expected);
                for count in [1, 9, 17] {
                    let Eigen { values, vectors } =
                        linalg::leading_eigen(matrix.as_ref(), count).unwrap();
                    assert!((0..=count).all(|a| (values[a] - expected[a]).abs() <= tolerance));
                    let residual =
                        &matrix * &vectors - linalg::scale_columns(vectors.as_ref(), &values);
                    assert!(residual.norm_max() <= tolerance);
                    let gram = vectors.transpose() * &vectors;
                    assert!((gram - Mat::<f64>::identity(count, count)).norm_max() < 1e-13);
                }
            }
        }
    }
}
