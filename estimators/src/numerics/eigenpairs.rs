//! A few leading eigenpairs, by the cheapest route.
//!
//! A Gram matrix can be applied through its data, or formed and applied, or formed and decomposed. Each way costs
//! more at first and less after that. One iteration runs through them in turn, and moves on when its rate of
//! convergence says that the next is cheaper. The prices are counts of operations, never times, so the route does
//! not depend on the machine or the threads.

use faer::{Mat, MatRef};

use super::centred::Centred;
use super::lanczos::{BLOCK, Lanczos, Outcome, Prices, price_of_decomposing};
use super::linalg::{self, Eigen};
use crate::core::{Context, Result, blocks, memory};

/// A pair of a dense matrix is accepted when its residual is this small against its eigenvalue.
const TOLERANCE: f64 = 1e-10;

/// The price of a cell in a product with one vector of a narrow block, which runs below a large product's rate.
const CELL: f64 = 3.0;

/// The iteration on a dense operator. A block of four costs hardly more than reading the operator does.
fn start(size: usize, wanted: usize) -> Option<Lanczos> {
    Lanczos::new(size, if wanted < BLOCK { 4 } else { BLOCK }, wanted, TOLERANCE)
}

/// Runs the iteration, if there is one, and ends it for good if it may have missed a repeated eigenvalue.
fn attempt(
    iteration: &mut Option<Lanczos>,
    prices: Prices,
    context: &Context,
    apply: &mut dyn FnMut(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<Option<Eigen>> {
    let Some(lanczos) = iteration else { return Ok(None) };
    match lanczos.run(prices, context, apply)? {
        Outcome::Converged(eigen) if !lanczos.may_miss(&eigen.values) => return Ok(Some(eigen)),
        Outcome::GivenUp => {}
        _ => *iteration = None,
    }
    Ok(None)
}

/// The algebraically largest eigenpairs of a symmetric matrix: `wanted` of them, and a lower bound on the next value
/// if there is one.
pub(crate) fn of_matrix(
    matrix: MatRef<'_, f64>,
    wanted: usize,
    context: &Context,
) -> Result<Eigen> {
    finish(start(matrix.nrows(), wanted), matrix, wanted, context)
}

fn finish(
    mut iteration: Option<Lanczos>,
    matrix: MatRef<'_, f64>,
    wanted: usize,
    context: &Context,
) -> Result<Eigen> {
    let size = matrix.nrows();
    let prices = Prices {
        vector: CELL * (size * size) as f64,
        alternative: price_of_decomposing(size),
        discards_work: true,
    };
    let zeros = vec![0.0; size];
    let rows =
        Centred::new(if matrix.col_stride() == 1 { matrix } else { matrix.transpose() }, &zeros);
    let found = attempt(&mut iteration, prices, context, &mut |x| rows.panel_times(context, x))?;
    found.map_or_else(|| linalg::leading_eigen(matrix, wanted.min(size)), Ok)
}

/// The same for MᵀM by products with M alone, and its trace, unless that looks dearer than the Gram
/// matrix of M's shorter side. A product reads a table of long, contiguous rows only once this way.
pub(crate) fn of_wide_rows(
    wide: Centred<'_>,
    wanted: usize,
    context: &Context,
) -> Result<Option<(Eigen, f64)>> {
    let (short, size) = wide.shape();
    let cells = short as f64 * size as f64;
    let prices = Prices {
        vector: 2.0 * CELL * cells,
        alternative: cells * short as f64,
        discards_work: true,
    };
    through_data(&mut start(size, wanted), wide, prices, context)
}

/// Runs the iteration on MᵀM through M = `table`, and finds the trace on the way.
fn through_data(
    iteration: &mut Option<Lanczos>,
    table: Centred<'_>,
    prices: Prices,
    context: &Context,
) -> Result<Option<(Eigen, f64)>> {
    let mut trace = None;
    let mut apply = |x: MatRef<'_, f64>| {
        let (product, squares) = table.gram_times(context, x, trace.is_none());
        trace.get_or_insert(squares);
        product
    };
    Ok(attempt(iteration, prices, context, &mut apply)?.zip(trace))
}

/// The same for MᵀM, with M = `tall`, and the trace of that.
pub(crate) fn of_gram(tall: Centred<'_>, wanted: usize, context: &Context) -> Result<(Eigen, f64)> {
    let (long, size) = tall.shape();
    let cells = long as f64 * size as f64;
    let prices = Prices {
        vector: 2.0 * CELL * cells,
        alternative: cells * size as f64,
        discards_work: false,
    };
    let mut iteration = start(size, wanted);
    if let Some(found) = through_data(&mut iteration, tall, prices, context)? {
        return Ok(found);
    }
    // The matrix, its tridiagonal form, the vectors and faer's work space.
    memory::require(8.0 * 5.0 * (size as f64).powi(2), || {
        format!("decomposing a matrix of {size} × {size}")
    })?;
    let gram = tall.shared_gram(context)?;
    Ok((finish(iteration, gram.as_ref(), wanted, context)?, gram.diagonal().column_vector().sum()))
}

/// What [`of_operator`] found.
pub(crate) struct Leading {
    /// The wanted pairs, and among the values a lower bound on the next.
    pub eigen: Eigen,
    /// The largest ‖Av − λv‖/λ, measured afresh. Each λ is within this share of a true eigenvalue.
    pub residual: f64,
    pub passes: usize,
    pub is_converged: bool,
}

/// The same for a positive semi-definite operator that is too large to form, to a relative residual of `tolerance`.
pub(crate) fn of_operator(
    (size, price): (usize, f64),
    wanted: usize,
    tolerance: f64,
    context: &Context,
    mut apply: impl FnMut(MatRef<'_, f64>) -> Mat<f64>,
) -> Result<Leading> {
    let prices = Prices { vector: price, alternative: f64::INFINITY, discards_work: true };
    let mut found = None;
    for width in [BLOCK, wanted + 1] {
        found = None;
        let Some(mut lanczos) = Lanczos::new(size, width, wanted, tolerance) else { break };
        let outcome = lanczos.run(prices, context, &mut apply)?;
        let is_converged = matches!(outcome, Outcome::Converged(_));
        let (Outcome::Converged(eigen) | Outcome::AtLimit(eigen)) = outcome else { break };
        let may_miss = lanczos.may_miss(&eigen.values);
        found = Some((eigen, lanczos.passes, is_converged));
        if !may_miss {
            break;
        }
    }
    let (mut eigen, passes, is_converged) = match found {
        Some(found) => found,
        None => {
            // A block at a time, since a product passes through as many vectors of the table's longer side.
            let mut matrix = Mat::identity(size, size);
            for columns in blocks(0..size, BLOCK) {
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
    Ok(Leading { eigen, residual, passes, is_converged })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Tally;

    /// An n × d matrix with these singular values.
    fn with_spectrum(n: usize, d: usize, value: impl Fn(usize) -> f64) -> Mat<f64> {
        let (rng, size) = (&mut Context::default().rng(1), n.min(d));
        let mut frame =
            |rows| linalg::orthonormalise(linalg::random_normal(rows, size, rng).as_ref());
        let values: Vec<f64> = (0..size).map(value).collect();
        linalg::scale_columns(frame(n).as_ref(), &values) * frame(d).transpose()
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
            let (values, tally) =
                (with_spectrum(1000, 900, value), std::sync::Arc::<Tally>::default());
            let context = Context::default().with_tally(tally.clone());
            let (eigen, trace) =
                of_gram(Centred::new(values.as_ref(), &zeros), wanted, &context).unwrap();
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
        let frame = with_spectrum(400, 400, |_| 1.0);
        let values: Vec<f64> =
            (0..400).map(|j| 5.0 / f64::from(1 + j) - f64::from(j / 390) * 80.0).collect();
        let matrix = linalg::scale_columns(frame.as_ref(), &values) * frame.transpose();
        let found = of_matrix(matrix.as_ref(), 2, &Context::default()).unwrap();
        assert_eq!(found.values.len(), 3, "the iteration should serve");
        assert!((0..2).all(|j| (found.values[j] - values[j]).abs() < 1e-11));
    }
}
