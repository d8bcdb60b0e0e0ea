//! The spectral start of the sparse solver.

use faer::Mat;

use super::problem::{Problem, SparseLoss};
use crate::core::{Absent, Result};
use crate::low_rank::shared::{NullModel, Starts};
use crate::numerics::sparse_operator::SparseMinusLowRank;

/// The singular vectors are computed to this relative residual. The descent does the rest.
const COARSE_RESIDUAL: f64 = 0.1;

/// Where they are the solution itself, the residual is this fraction of the square root of the tolerance.
const EXACT_RESIDUAL_FRACTION: f64 = 1e-2;

/// No singular value starts below this fraction of the largest, since a component could not grow from 0.
const MIN_RELATIVE_SINGULAR_VALUE: f64 = 1e-3;

/// Makes the starting loadings from the leading singular vectors of [`working_response`], with the
/// `null` model's intercepts. Where these vectors solve the problem exactly, the fit's `tolerance` sets
/// their accuracy.
pub(super) fn spectral_starts(
    problem: &Problem<'_>,
    null: &NullModel,
    tolerance: f64,
) -> Result<Starts> {
    let &Problem { table, spec, context, .. } = problem;
    let intercepts = null.intercepts.clone();
    if spec.rank == 0 {
        return Ok(Starts::new(&Mat::zeros(table.shape().1, 0), Vec::new(), intercepts));
    }
    // The decomposition solves the least-squares problem of a complete table.
    let is_exact = table.absent() == Absent::Zero
        && table.is_complete()
        && spec.loss == SparseLoss::SquaredError;
    let residual =
        if is_exact { tolerance.sqrt() * EXACT_RESIDUAL_FRACTION } else { COARSE_RESIDUAL };
    let eigen = working_response(problem, &intercepts)
        .leading_eigenpairs(spec.rank, residual, context)?
        .eigen;
    let mut axes = eigen.vectors;
    if !is_exact {
        Starts::perturb(&mut axes, context);
    }
    // Under the squared error, the ridge subtracts ridge/2 from each singular value.
    let shrinkage = if is_exact { 0.5 * spec.ridge } else { 0.0 };
    let floor = MIN_RELATIVE_SINGULAR_VALUE * eigen.values[0].max(f64::MIN_POSITIVE).sqrt();
    let length = |square: &f64| (square.max(0.0).sqrt() - shrinkage).max(floor).sqrt();
    Ok(Starts::new(&axes, eigen.values[..spec.rank].iter().map(length).collect(), intercepts))
}

/// Returns an approximation of UVᵀ, as a sparse matrix minus a constant for each column.
///
/// If the unlisted cells are zeros, it is the centred data, with counts transformed to ln(1 + 2y). If
/// they are missing, each observed cell is y, or ln(y + ½) − offset for a count, minus its intercept.
/// That is multiplied by √(nd/(nᵢdⱼ)), where nᵢ and dⱼ count the observed cells of its row and its
/// column.
fn working_response<'a>(problem: &Problem<'a>, intercepts: &[f64]) -> SparseMinusLowRank<'a> {
    let &Problem { table, spec, .. } = problem;
    let (n, d) = table.shape();
    let offset = |i: usize| spec.offsets.map_or(0.0, |offsets| offsets[i]);
    let mut cells = table.view();
    match (spec.loss, table.absent()) {
        (SparseLoss::SquaredError, Absent::Zero) => {
            if !table.is_complete() {
                cells.map_stored(|_, j, y| if y.is_nan() { intercepts[j] } else { y });
            }
            SparseMinusLowRank::centred(cells, intercepts)
        }
        (SparseLoss::Poisson, Absent::Zero) => {
            // This is log(1 + 2y) of the counts at the mean exposure, which leaves the zeros at 0.
            let mean_offset = (0..n).map(offset).sum::<f64>() / n as f64;
            let factors: Vec<f64> = (0..n).map(|i| 2.0 * (mean_offset - offset(i)).exp()).collect();
            cells.map_stored(|i, _, y| (factors[i] * y.max(0.0)).ln_1p());
            let centres: Vec<f64> = if spec.intercept {
                cells.column_sums(|_, y| y).iter().map(|sum| sum / n as f64).collect()
            } else {
                vec![2.0_f64.ln() + mean_offset; d]
            };
            SparseMinusLowRank::centred(cells, &centres)
        }
        (loss, _) => {
            // Without this scaling, the rows and columns with the most cells would dominate the leading axes.
            let column_roots: Vec<f64> =
                table.summaries().iter().map(|column| (column.observed as f64).sqrt()).collect();
            let unit = (n as f64 * d as f64).sqrt();
            cells.map_stored(|i, j, y| {
                let x =
                    if loss == SparseLoss::SquaredError { y } else { (y + 0.5).ln() - offset(i) };
                unit * (x - intercepts[j]) / (column_roots[j] * (table.span(i).len() as f64).sqrt())
            });
            SparseMinusLowRank::centred(cells, &vec![0.0; d])
        }
    }
}
