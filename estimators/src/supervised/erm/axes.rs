//! The search that erm-sparse and erm-support share: oblique axes along which a contrast is least.
//!
//! Over k × k matrices U with unit columns, it minimises Σᵢ contrast(AUᵢ) − log |det U|. The
//! determinant keeps the axes apart without making them orthogonal.

use faer::{Mat, MatMut, MatRef};

use crate::core::{Context, Result, Stop};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, Minimum, minimise};

const LIMITS: Limits = Limits { gradient: 1e-4, iterations: 2000 };

/// A smoother level has only to bring the next one near.
const ROUGH_LIMITS: Limits = Limits { gradient: 3e-3, iterations: 200 };

/// The streams of the starts, past those that train the network.
const FIRST_STREAM: u64 = 16;

/// Two starts agree if their objectives differ by less than this for each axis.
const SAME: f64 = 1e-3;

/// A contrast of some values at a level of smoothing. It leaves its derivatives in their place.
pub(super) type Contrast = fn(&mut [f64], f64) -> f64;

/// The best of the starts.
pub(super) struct Axes {
    /// U
    pub directions: Mat<f64>,
    pub stop: Stop,
    pub agreeing: usize,
}

/// Start s goes through the levels of `schedules[s % len]`, which must all end alike.
pub(super) fn least(
    rows: MatRef<'_, f64>,
    (contrast, schedules): (Contrast, &[&[f64]]),
    starts: usize,
    context: &Context,
) -> Result<Axes> {
    let k = rows.ncols();
    let descend = |start: usize| -> Result<Minimum> {
        let normal = linalg::random_normal(k, k, &mut context.rng(FIRST_STREAM + start as u64));
        let turn = linalg::orthonormalise(normal.as_ref());
        let mut point: Vec<f64> = turn.col_iter().flat_map(|axis| axis.iter()).copied().collect();
        let (rough, last) = schedules[start % schedules.len()]
            .split_at(schedules[start % schedules.len()].len() - 1);
        for &level in rough {
            point = minimise(point, ROUGH_LIMITS, context, &mut objective(rows, contrast, level))?
                .point;
        }
        minimise(point, LIMITS, context, &mut objective(rows, contrast, last[0]))
    };
    let mut minima = context.map(0..starts, descend).into_iter().collect::<Result<Vec<_>>>()?;
    minima.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let best = &minima[0];
    Ok(Axes {
        directions: unit_columns(&best.point, k).0,
        stop: best.stop,
        agreeing: minima.iter().filter(|other| other.cost <= best.cost + SAME * k as f64).count(),
    })
}

/// The matrix with these cells, its columns scaled to unit length, and the lengths that they had.
fn unit_columns(cells: &[f64], k: usize) -> (Mat<f64>, Vec<f64>) {
    let matrix = MatRef::from_column_major_slice(cells, k, k);
    let lengths: Vec<f64> = matrix.col_iter().map(|axis| axis.norm_l2()).collect();
    (Mat::from_fn(k, k, |i, j| matrix[(i, j)] / lengths[j]), lengths)
}

/// The objective, as a function of the cells of U before its columns are scaled.
pub(super) fn objective(
    rows: MatRef<'_, f64>,
    contrast: Contrast,
    level: f64,
) -> impl FnMut(&[f64], &mut [f64]) -> f64 {
    let k = rows.ncols();
    let mut along = Mat::zeros(rows.nrows(), k);
    move |point, gradient| {
        let (axes, lengths) = unit_columns(point, k);
        let Ok(inverse) = linalg::inverse(axes.as_ref()) else { return f64::INFINITY };
        linalg::multiply(along.as_mut(), rows, axes.as_ref());
        let contrasts: f64 = (0..k).map(|i| contrast(along.col_as_slice_mut(i), level)).sum();

        let mut slopes = MatMut::from_column_major_slice_mut(gradient, k, k);
        slopes.copy_from(-inverse.transpose());
        linalg::multiply_add(slopes.as_mut(), 1.0, rows.transpose(), along.as_ref());
        for (i, length) in lengths.iter().enumerate() {
            let outwards = linalg::column_dot(slopes.as_ref().col(i), axes.col(i));
            (0..k)
                .for_each(|j| slopes[(j, i)] = (slopes[(j, i)] - outwards * axes[(j, i)]) / length);
        }
        contrasts - linalg::log_absolute_determinant(axes)
    }
}
