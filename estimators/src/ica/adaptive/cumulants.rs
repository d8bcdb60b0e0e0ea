//! A start that uses skewness as well as kurtosis: Jacobi sweeps on Σ skewness²/12 + kurtosis²/48.
//!
//! That sum is the Edgeworth approximation of the sources' negentropy. For one pair it is a
//! trigonometric polynomial in four times the angle, so each rotation is the best of all angles.

use faer::{Mat, MatRef, c64};
use pulp::Simd;

use crate::core::{Context, Result, Work};
use crate::ica::unmixing::rotate_columns;
use crate::ica::whitening::Whitened;
use crate::numerics::linalg;
use crate::simd;

/// The sweeps only have to reach the likelihood's basin of attraction, and Gaussian directions
/// never converge.
const MAX_SWEEPS: usize = 20;

/// A rotation is made only if it gains this much log-likelihood in the whole sample, as less is noise.
const MIN_GAIN: f64 = 0.5;

/// The sweeps end when no pair is rotated by more than this many radians.
const ANGLE_TOLERANCE: f64 = 0.1;

/// The number of iterations in the search for a pair's best angle.
const ANGLE_STEPS: usize = 8;

/// Single precision is ample for a start, and fills a 512-bit register with this many values.
const LANES: usize = 16;

type Lanes = [f32; LANES];

/// Rotates each pair of the orthogonal `directions` to its best angle, in sweeps over all the
/// pairs.
pub(super) fn jacobi_sweeps(
    whitened: &Whitened,
    mut directions: Mat<f64>,
    context: &Context,
) -> Result<Mat<f64>> {
    let (k, n) = whitened.rows().shape();
    let mut sources = to_lanes(whitened.sources(directions.as_ref()).as_ref());
    for sweep in 0..MAX_SWEEPS {
        context.checkpoint(sweep, MAX_SWEEPS)?;
        context.count(Work::flops(6 * k * k), n);
        let mut largest_angle = 0.0_f64;
        for (a, b) in (0..k).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let (before, after) = sources.split_at_mut(b);
            let moments = sum_powers(&before[a], &after[0]).map(|sum| sum / n as f64);
            let PairRotation { angle, gain } = best_rotation(moments);
            if gain * n as f64 > MIN_GAIN {
                let (sine, cosine) = angle.sin_cos();
                rotate_pair(&mut before[a], &mut after[0], cosine as f32, sine as f32);
                rotate_columns(&mut directions, a, b, angle);
                largest_angle = largest_angle.max(angle.abs());
            }
        }
        if largest_angle < ANGLE_TOLERANCE {
            break;
        }
    }
    Ok(linalg::orthonormalise(directions.as_ref()))
}

/// Converts each column to single precision, in groups of lanes. The last group is padded with
/// zeros, which add to no moment.
fn to_lanes(sources: MatRef<'_, f64>) -> Vec<Vec<Lanes>> {
    let convert = |column: faer::ColRef<'_, f64>| {
        let mut groups = vec![[0.0; LANES]; column.nrows().div_ceil(LANES)];
        let values = groups.as_flattened_mut().iter_mut().zip(column.iter());
        values.for_each(|(single, &value)| *single = value as f32);
        groups
    };
    sources.col_iter().map(convert).collect()
}

struct PairRotation {
    angle: f64,
    /// The rise in the criterion.
    gain: f64,
}

/// The best rotation of a whitened pair (x, y), from its means of x³, x²y, xy², y³, x⁴, x³y, x²y², xy³ and y⁴.
///
/// With z = x + iy, the source at angle θ has the skewness Re(α e⁻³ⁱᶿ + β e⁻ⁱᶿ) and the kurtosis
/// c + Re(γ e⁻⁴ⁱᶿ + δ e⁻²ⁱᶿ). With w = e⁴ⁱᶿ the pair's criterion is a constant plus Re(A w̄ + B w̄²).
fn best_rotation([m30, m21, m12, m03, m40, m31, m22, m13, m04]: [f64; 9]) -> PairRotation {
    let alpha = c64::new(m30 - 3.0 * m12, 3.0 * m21 - m03) / 4.0;
    let beta = c64::new(m30 + m12, m21 + m03) * 0.75;
    let gamma = c64::new(m40 - 6.0 * m22 + m04, 4.0 * (m31 - m13)) / 8.0;
    let delta = c64::new(m40 - m04, 2.0 * (m31 + m13)) / 2.0;
    let constant = 0.375 * (m40 + 2.0 * m22 + m04) - 3.0;
    let first = alpha * beta / 6.0 + (gamma * (4.0 * constant) + delta * delta) / 48.0;
    let second = gamma * gamma / 48.0;

    // Adding |B| |w|² makes the criterion convex in w, so a step to its normalised gradient never lowers it.
    // The direction of A lies in the basin of the global maximum.
    let length = |z: c64| z.norm_sqr().sqrt();
    let unit = |z: c64| if length(z) > 0.0 { z / length(z) } else { c64::new(1.0, 0.0) };
    let mut best = unit(first);
    for _ in 0..ANGLE_STEPS {
        best = unit(first + (second * best.conj() + best * length(second)) * 2.0);
    }
    let criterion = |w: c64| (first * w.conj() + second * (w * w).conj()).re;
    PairRotation {
        angle: best.im.atan2(best.re) / 4.0,
        gain: criterion(best) - criterion(c64::new(1.0, 0.0)),
    }
}

/// The sums of the products of degree 3 and 4, in the order that [`best_rotation`] takes.
#[pulp::with_simd(sum_powers = simd::arch())]
#[inline(always)]
fn sum_powers_with<S: Simd>(simd: S, first: &[Lanes], second: &[Lanes]) -> [f64; 9] {
    let (first, _) = S::as_simd_f32s(first.as_flattened());
    let (second, _) = S::as_simd_f32s(second.as_flattened());
    let mut sums = [simd.splat_f32s(0.0); 9];
    for (&x, &y) in first.iter().zip(second) {
        let xx = simd.mul_f32s(x, x);
        let xy = simd.mul_f32s(x, y);
        let yy = simd.mul_f32s(y, y);
        let factors =
            [(xx, x), (xx, y), (yy, x), (yy, y), (xx, xx), (xx, xy), (xx, yy), (xy, yy), (yy, yy)];
        for (sum, (left, right)) in sums.iter_mut().zip(factors) {
            *sum = simd.mul_add_e_f32s(left, right, *sum);
        }
    }
    let mut totals = [0.0; 9];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = f64::from(simd.reduce_sum_f32s(sum));
    }
    totals
}

/// Applies a Givens rotation to two sources.
#[pulp::with_simd(rotate_pair = simd::arch())]
#[inline(always)]
fn rotate_pair_with<S: Simd>(
    _: S,
    first: &mut [Lanes],
    second: &mut [Lanes],
    cosine: f32,
    sine: f32,
) {
    for (x, y) in first.as_flattened_mut().iter_mut().zip(second.as_flattened_mut()) {
        let rotated = cosine * *x + sine * *y;
        *y = cosine * *y - sine * *x;
        *x = rotated;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Data;

    #[test]
    fn a_pair_rotates_to_the_best_of_all_angles_on_every_instruction_set() {
        let context = Context::default().with_threads(1);
        let draws = linalg::random_normal(501, 2, &mut context.rng(0));
        let y = Mat::from_fn(501, 2, |i, j| draws[(i, j)] + (0.4 * draws[(i, 0)]).exp());
        let whitened = Whitened::new(&Data::new(y.as_ref()).unwrap(), 2, false, &context).unwrap();
        let criterion = |angle: f64| {
            let (sine, cosine) = angle.sin_cos();
            let sources = whitened.sources(faer::mat![[cosine, -sine], [sine, cosine]].as_ref());
            let moment =
                |a: usize, power| sources.col(a).iter().map(|s| s.powi(power)).sum::<f64>() / 501.0;
            let term = |a| moment(a, 3).powi(2) / 12.0 + (moment(a, 4) - 3.0).powi(2) / 48.0;
            term(0) + term(1)
        };
        let searched = (0..800).map(|step| criterion(f64::from(step) / 500.0)).fold(0.0, f64::max);
        let sources = to_lanes(whitened.rows().transpose());
        simd::on_each_arch(|| {
            let found = best_rotation(sum_powers(&sources[0], &sources[1]).map(|sum| sum / 501.0));
            assert!(criterion(found.angle) > (1.0 - 1e-5) * searched);
            assert!((criterion(found.angle) - criterion(0.0) - found.gain).abs() < 1e-5);
        });
    }
}
