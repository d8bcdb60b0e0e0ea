//! Starting values, from the leading components of the correlations of the cells on a working scale.

use faer::Mat;

use super::columns::{Column, Columns};
use super::patterns::{Patterns, gram};
use crate::families::{Family, MarginalFamily};
use crate::interface::{Context, Result};
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};
use crate::second_moment::Spectrum;

/// Cells of a robust family are drawn in to this many of their scales, so that no outlier makes a component.
const FURTHEST: f64 = 3.0;

pub(super) struct Start<'a> {
    columns: &'a Columns,
    patterns: &'a Patterns,
    /// Each column's mean for exposure 1.
    rates: Vec<f64>,
    /// d × k
    slopes: Mat<f64>,
    /// Each column's variance on the working scale that the components leave.
    pub unique: Vec<f64>,
}

impl<'a> Start<'a> {
    pub(super) fn of(
        columns: &'a Columns,
        patterns: &'a Patterns,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let (d, are_counts): (_, Vec<bool>) =
            (columns.len(), columns.iter().map(Column::takes_offsets).collect());
        let exposure = |j: usize, p: usize| {
            if are_counts[j] { patterns.exposure(j, p) } else { f64::from(patterns.has(j, p)) }
        };
        let value = |j: usize, p: usize| match columns[j].is_robust() {
            true => patterns.values[(j, p)].clamp(-FURTHEST, FURTHEST),
            false => patterns.values[(j, p)],
        };
        let means: Vec<f64> = (0..d).map(|j| patterns.mean(|p| value(j, p))).collect();
        let rates: Vec<f64> =
            (0..d).map(|j| means[j] / patterns.mean(|p| exposure(j, p))).collect();
        // A missing cell has value and exposure 0, and so counts as 0 on either scale.
        let working = |j: usize, p: usize| {
            let (y, expected) = (value(j, p), rates[j] * exposure(j, p));
            if are_counts[j] { ((y + 1.0) / (expected + 1.0)).ln() } else { y - expected }
        };
        let centre: Vec<f64> = (0..d).map(|j| patterns.mean(|p| working(j, p))).collect();
        let centred = |p: usize, j: usize| (working(j, p) - centre[j]) * patterns.shares[p].sqrt();
        let (spreads, mut eigen) =
            leading_correlations((patterns.len(), d), &centred, rank, context)?;
        linalg::fix_signs(&mut eigen.vectors);

        // As in probabilistic PCA. No component starts at 0, which is a stationary point.
        let leading = &eigen.values[..rank];
        let noise = (d as f64 - leading.iter().sum::<f64>()) / (d - rank).max(1) as f64;
        let lengths: Vec<f64> = leading
            .iter()
            .map(|value| (value - noise).max(0.05_f64.min(noise).max(1e-8)).sqrt())
            .collect();
        let loadings = linalg::scale_columns(eigen.vectors.subcols(0, rank), &lengths);
        let unique =
            |j: usize| (1.0 - loadings.row(j).squared_norm_l2()).max(0.2 * noise).max(1e-10);
        let slopes = Mat::from_fn(d, rank, |j, a| {
            let per_loading = match Family::named(columns[j].family) {
                _ if are_counts[j] => {
                    (spreads[j] * (1.0 + 1.0 / means[j])).min(spreads[j].max(1.5))
                }
                Some(family) => {
                    (family.variance(rates[j]) * unique(j).max(0.2)).sqrt().recip().min(4.0)
                }
                None if columns[j].is_item() => 1.8 / unique(j).max(0.2).sqrt(),
                None => spreads[j],
            };
            loadings[(j, a)] * per_loading
        });
        let unique = (0..d).map(|j| unique(j) * spreads[j].powi(2)).collect();
        Ok(Self { columns, patterns, rates, slopes, unique })
    }

    /// The coefficients and own parameters of start number `index`. All but the first have their slopes disturbed.
    pub(super) fn point(&self, index: usize, context: &Context) -> Vec<f64> {
        let (d, k) = self.slopes.shape();
        let size = if index == 0 { 0.0 } else { self.slopes.norm_l2() / ((d * k) as f64).sqrt() };
        let slopes =
            &self.slopes + size * linalg::random_normal(d, k, &mut context.rng(index as u64));
        let (mut coefficients, mut own) = (Vec::new(), vec![0.0; self.columns.own_count()]);
        for (j, column) in self.columns.iter().enumerate() {
            let intercept =
                self.intercept(j, slopes.row(j).squared_norm_l2(), &mut own[column.own.clone()]);
            coefficients.extend([intercept].iter().chain(slopes.row(j).iter()));
        }
        [coefficients, own].concat()
    }

    /// The intercept that keeps column `j`'s mean at this `variance` of its predictor: exactly for counts,
    /// nearly for logits. Writes the column's `own` parameters.
    fn intercept(&self, j: usize, variance: f64, own: &mut [f64]) -> f64 {
        let (column, patterns, rate) = (&self.columns[j], self.patterns, self.rates[j]);
        let widening = (1.0 + 0.35 * variance).sqrt();
        if column.takes_offsets() {
            own.fill((self.unique[j] - rate.recip()).clamp(0.1, 2.0).sqrt());
            rate.ln() - 0.5 * variance
        } else if column.family == MarginalFamily::Ordinal {
            let observed = patterns.mean(|p| f64::from(patterns.has(j, p)));
            let threshold = |level: usize| {
                Family::Bernoulli.link(
                    patterns.mean(|p| f64::from(patterns.values[(j, p)] > level as f64)) / observed,
                ) * widening
            };
            let first = threshold(0);
            own.iter_mut().zip(1..).for_each(|(cut, level)| *cut = first - threshold(level));
            first
        } else if column.is_robust() {
            // Components start three times as wide and a fourth as likely, each as the one before.
            let alike = self
                .columns
                .iter()
                .zip(&self.unique)
                .filter(|(other, _)| other.family == column.family);
            let (sum, count) =
                alike.fold((0.0, 0.0), |(sum, count), (_, unique)| (sum + unique, count + 1.0));
            let (roots, logits) = own.split_at_mut(column.roots().len());
            roots
                .iter_mut()
                .zip(0..)
                .for_each(|(root, c)| *root = (0.5 * sum / count).sqrt() * 3.0_f64.powi(c));
            logits.iter_mut().zip(1..).for_each(|(logit, c)| *logit = -f64::from(c) * 4.0_f64.ln());
            rate
        } else {
            own.fill(self.unique[j].sqrt());
            Family::named(column.family).map_or(rate, |family| family.link(rate) * widening)
        }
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
    let covariance = gram((count, d), centred);
    let spreads: Vec<f64> = (0..d).map(|j| covariance[(j, j)].sqrt().max(f64::EPSILON)).collect();
    let correlations = Mat::from_fn(d, d, |i, j| covariance[(i, j)] / spreads[i] / spreads[j]);
    Ok((spreads, eigenpairs::of_matrix(correlations.as_ref(), rank, context)?))
}
