//! The search for oblique axes that minimise a contrast, which erm-sparse and erm-support share.
//!
//! For a given matrix A, it minimises Σᵢ contrast(AUᵢ) − log |det U| over k × k matrices U with unit
//! columns Uᵢ. The determinant keeps the axes apart without making them orthogonal. The contrasts
//! are smoothed, and each start is continued through a schedule of less and less smoothing.

use faer::{Mat, MatMut, MatRef};

use crate::core::{Context, Result, Stop};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, Minimum, minimise};
use crate::numerics::multistart::{LocalMinimum, LowestObjective, Multistart, TieBreak};

/// The limits at the last level of smoothing.
const FINAL_LIMITS: Limits = Limits { gradient: 1e-4, iterations: 2000 };

/// The limits at the earlier levels, which only provide a warm start for the next.
const WARM_START_LIMITS: Limits = Limits { gradient: 3e-3, iterations: 200 };

/// The random stream of the first start. It lies beyond those that train the network.
const FIRST_STREAM: u64 = 16;

/// Two starts agree if their objectives differ by less than this for each axis.
const AGREEMENT_PER_AXIS: f64 = 1e-3;

/// A function of the projections on one axis and of a smoothing parameter. It returns its value, and
/// overwrites the projections with its gradient.
pub(super) type Contrast = fn(&mut [f64], f64) -> f64;

/// The best axes of all starts.
pub(super) struct Axes {
    /// The matrix U, with one axis in each column.
    pub directions: Mat<f64>,
    pub stop: Stop,
    pub starts_agreeing: usize,
}

impl LocalMinimum for Minimum {
    fn objective(&self) -> f64 {
        self.cost
    }

    fn has_converged(&self) -> bool {
        self.stop.is_ok()
    }
}

/// Minimises the objective for A = `rows` from this many random orthogonal `starts`, and returns
/// the best axes. Start i lowers the smoothing parameter through schedule i modulo the number of
/// `schedules`, so these must all end at the same value.
pub(super) fn minimise_contrast(
    rows: MatRef<'_, f64>,
    contrast: Contrast,
    schedules: &[&[f64]],
    starts: usize,
    context: &Context,
) -> Result<Axes> {
    let k = rows.ncols();
    let solve = |start: usize| -> Result<Minimum> {
        let normal = linalg::random_normal(k, k, &mut context.rng(FIRST_STREAM + start as u64));
        let axes = linalg::orthonormalise(normal.as_ref());
        let mut point: Vec<f64> = axes.col_iter().flat_map(|axis| axis.iter()).copied().collect();
        let schedule = schedules[start % schedules.len()];
        let last = schedule.len() - 1;
        for &smoothing in &schedule[..last] {
            let mut objective = objective(rows, contrast, smoothing);
            point = minimise(point, WARM_START_LIMITS, context, &mut objective)?.point;
        }
        minimise(point, FINAL_LIMITS, context, &mut objective(rows, contrast, schedule[last]))
    };
    let margin = |_: &Minimum| AGREEMENT_PER_AXIS * k as f64;
    let mut search = Multistart::new(LowestObjective { margin, tie_break: TieBreak::Lowest });
    search.extend(context.map(0..starts, solve))?;
    let best = search.finish()?;
    let (directions, _) = normalise_columns(&best.run.point, k);
    Ok(Axes { directions, stop: best.run.stop, starts_agreeing: best.starts_agreeing })
}

/// Scales the columns of a column-major k × k matrix to unit length, and also returns their old lengths.
fn normalise_columns(entries: &[f64], k: usize) -> (Mat<f64>, Vec<f64>) {
    let matrix = MatRef::from_column_major_slice(entries, k, k);
    let lengths: Vec<f64> = matrix.col_iter().map(|axis| axis.norm_l2()).collect();
    (Mat::from_fn(k, k, |i, j| matrix[(i, j)] / lengths[j]), lengths)
}

/// The objective and its gradient, as a function of the entries of U before its columns are normalised.
pub(super) fn objective(
    rows: MatRef<'_, f64>,
    contrast: Contrast,
    smoothing: f64,
) -> impl FnMut(&[f64], &mut [f64]) -> f64 {
    let k = rows.ncols();
    let mut projections = Mat::zeros(rows.nrows(), k);
    move |point, gradient| {
        let (axes, lengths) = normalise_columns(point, k);
        let Ok(inverse) = linalg::inverse(axes.as_ref()) else { return f64::INFINITY };
        linalg::multiply(projections.as_mut(), rows, axes.as_ref());
        let total: f64 = (0..k).map(|i| contrast(projections.col_as_slice_mut(i), smoothing)).sum();

        let mut gradient = MatMut::from_column_major_slice_mut(gradient, k, k);
        gradient.copy_from(-inverse.transpose());
        linalg::multiply_add(gradient.as_mut(), 1.0, rows.transpose(), projections.as_ref());
        // The normalisation projects each column's gradient onto the tangent space of the sphere.
        for (i, length) in lengths.iter().enumerate() {
            let radial = linalg::column_dot(gradient.as_ref().col(i), axes.col(i));
            for j in 0..k {
                gradient[(j, i)] = (gradient[(j, i)] - radial * axes[(j, i)]) / length;
            }
        }
        total - linalg::log_absolute_determinant(axes)
    }
}
