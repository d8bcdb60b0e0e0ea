//! Starting values, from the leading components of the correlations of the cells on a working scale.

use faer::Mat;

use super::patterns::Patterns;
use crate::families::Family;
use crate::interface::{Context, Result, blocks};
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};
use crate::second_moment::Spectrum;

pub(super) struct Start {
    family: Family,
    /// Each column's mean for exposure 1.
    rates: Vec<f64>,
    /// d × k
    slopes: Mat<f64>,
}

impl Start {
    pub(super) fn of(
        family: Family,
        patterns: &Patterns,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let d = patterns.columns();
        let means: Vec<f64> = (0..d).map(|j| patterns.mean(|p| patterns.values[(j, p)])).collect();
        let rates: Vec<f64> =
            (0..d).map(|j| means[j] / patterns.mean(|p| patterns.exposure(j, p))).collect();
        // A missing cell has value and exposure 0, and so counts as 0 on either scale.
        let working = |j: usize, p: usize| {
            let (y, expected) = (patterns.values[(j, p)], rates[j] * patterns.exposure(j, p));
            match family.is_log_linear() {
                false => y - expected,
                true => ((y + 1.0) / (expected + 1.0)).ln(),
            }
        };
        let centre: Vec<f64> = (0..d).map(|j| patterns.mean(|p| working(j, p))).collect();
        let centred = |p: usize, j: usize| (working(j, p) - centre[j]) * patterns.shares[p].sqrt();
        let (spreads, mut eigen) =
            leading_correlations((patterns.len(), d), &centred, rank, context)?;
        linalg::fix_signs(&mut eigen.vectors);

        // As in probabilistic PCA. No component starts at 0, which is a stationary point.
        let leading = &eigen.values[..rank];
        let noise = (d as f64 - leading.iter().sum::<f64>()) / (d - rank).max(1) as f64;
        let lengths: Vec<f64> =
            leading.iter().map(|value| (value - noise).max(0.05).sqrt()).collect();
        let loadings = linalg::scale_columns(eigen.vectors.subcols(0, rank), &lengths);
        let slopes = Mat::from_fn(d, rank, |j, a| {
            let per_loading = match family.is_log_linear() {
                false => {
                    let unique = (1.0 - loadings.row(j).squared_norm_l2()).max(0.2);
                    (family.variance(rates[j]) * unique).sqrt().recip().min(4.0)
                }
                true => (spreads[j] * (1.0 + 1.0 / means[j])).min(spreads[j].max(1.5)),
            };
            loadings[(j, a)] * per_loading
        });
        Ok(Self { family, rates, slopes })
    }

    /// The parameters of start number `index`. All but the first have their slopes disturbed.
    pub(super) fn point(&self, index: usize, context: &Context) -> Vec<f64> {
        let (d, k) = self.slopes.shape();
        let size = if index == 0 { 0.0 } else { self.slopes.norm_l2() / ((d * k) as f64).sqrt() };
        let slopes =
            &self.slopes + size * linalg::random_normal(d, k, &mut context.rng(index as u64));
        let column = |j: usize| {
            // The intercept that keeps the column's mean: exactly for counts, nearly for logits.
            let (rate, variance) = (self.rates[j], slopes.row(j).squared_norm_l2());
            let intercept = match self.family.is_log_linear() {
                false => self.family.link(rate) * (1.0 + 0.35 * variance).sqrt(),
                true => rate.ln() - 0.5 * variance,
            };
            [intercept].into_iter().chain(slopes.row(j).iter().copied())
        };
        (0..d).flat_map(column).collect()
    }
}

/// Beyond this many columns their d × d correlations are not formed.
const MOST_CORRELATED: usize = 2000;

/// The lengths of the columns of the P × d matrix `centred`, and the leading eigenpairs of their correlations.
fn leading_correlations(
    (count, d): (usize, usize),
    centred: &dyn Fn(usize, usize) -> f64,
    rank: usize,
    context: &Context,
) -> Result<(Vec<f64>, Eigen)> {
    if d > MOST_CORRELATED {
        let mut unit =
            Mat::from_fn(count.max(rank), d, |p, j| if p < count { centred(p, j) } else { 0.0 });
        let spreads: Vec<f64> =
            unit.col_iter().map(|column| column.norm_l2().max(f64::EPSILON)).collect();
        unit.col_iter_mut().zip(&spreads).for_each(|(mut column, spread)| column /= *spread);
        let Spectrum { squares, vectors, .. } =
            Spectrum::of(unit.as_ref(), &vec![0.0; d], rank, context)?;
        return Ok((spreads, Eigen { values: squares, vectors }));
    }
    let mut covariance = Mat::zeros(d, d);
    for block in blocks(0..count, 256) {
        let rows = Mat::from_fn(block.len(), d, |i, j| centred(block.start + i, j));
        linalg::add_lower_gram(covariance.as_mut(), rows.as_ref());
    }
    linalg::mirror_lower(&mut covariance);
    let spreads: Vec<f64> = (0..d).map(|j| covariance[(j, j)].sqrt().max(f64::EPSILON)).collect();
    let correlations = Mat::from_fn(d, d, |i, j| covariance[(i, j)] / spreads[i] / spreads[j]);
    Ok((spreads, eigenpairs::of_matrix(correlations.as_ref(), rank, context)?))
}
