//! Cai and Monroe's C2, which for binary items is Maydeu-Olivares and Joe's M2.
//!
//! The moments are each item's shares above its cuts, and the mean product of each pair's levels. With e their
//! residuals, Ξ their covariance and Δ their slopes in the parameters, it is the part of eᵀΞ⁻¹e that Δ cannot explain.

use std::collections::BTreeMap;

use faer::{Mat, MatRef};

use super::chi_square::Test;
use crate::core::Result;
use crate::likelihood::GradedResponse;
use crate::marginal::coefficients::free_coefficients;
use crate::marginal::columns::Columns;
use crate::marginal::patterns::{Patterns, gram};
use crate::numerics::linalg::{self, Cholesky};

/// The most moments, and their square times the kinds of gaps in the rows.
const MOST_MOMENTS: usize = 2000;
const MOST_WORK: usize = 1 << 36;

/// Of equally likely nodes, Ξ and Δ take only so many.
const ROUGH_NODES: usize = 4096;

/// A moment: an item and one of its cuts, or two items.
#[derive(Clone, Copy)]
enum Moment {
    Above(usize, usize),
    Product(usize, usize),
}

impl Moment {
    fn items(self) -> [usize; 2] {
        match self {
            Self::Above(j, _) => [j, j],
            Self::Product(i, j) => [i, j],
        }
    }
}

/// The items on Q nodes.
struct Items<'a> {
    nodes: MatRef<'a, f64>,
    weights: Vec<f64>,
    /// For each item, Q × its cuts: the chance of a level above each.
    above: Vec<Mat<f64>>,
    /// Q × d: each item's mean level.
    means: Mat<f64>,
}

impl<'a> Items<'a> {
    fn new(
        laws: &[GradedResponse],
        coefficients: &[f64],
        nodes: MatRef<'a, f64>,
        weights: &[f64],
    ) -> Self {
        let (size, k) = nodes.shape();
        let of_item = |(law, column): (&GradedResponse, &[f64])| {
            let at = |q: usize| {
                law.probabilities_above(
                    column[0] + (0..k).map(|a| column[1 + a] * nodes[(q, a)]).sum::<f64>(),
                )
            };
            let all: Vec<f64> = (0..size).flat_map(at).collect();
            MatRef::from_row_major_slice(&all, size, all.len() / size).to_owned()
        };
        let above: Vec<Mat<f64>> =
            laws.iter().zip(coefficients.chunks(k + 1)).map(of_item).collect();
        let (means, total) = (
            Mat::from_fn(size, laws.len(), |q, j| above[j].row(q).sum()),
            weights.iter().sum::<f64>(),
        );
        Self { nodes, weights: weights.iter().map(|weight| weight / total).collect(), above, means }
    }

    fn at(&self, q: usize, moment: Moment) -> f64 {
        match moment {
            Moment::Above(j, c) => self.above[j][(q, c)],
            Moment::Product(i, j) => self.means[(q, i)] * self.means[(q, j)],
        }
    }

    fn mean(&self, of: impl Fn(usize) -> f64) -> f64 {
        self.weights.iter().enumerate().map(|(q, weight)| weight * of(q)).sum()
    }

    /// The change in a `moment` of item `j` at node `q`, when its chances above its cuts `change` by a `total`.
    fn follow(
        &self,
        (q, j): (usize, usize),
        moment: Moment,
        change: impl Fn(usize) -> f64,
        total: f64,
    ) -> f64 {
        match moment {
            Moment::Above(_, c) => change(c),
            Moment::Product(first, second) => total * self.means[(q, first + second - j)],
        }
    }

    fn chance(&self, q: usize, j: usize, level: usize) -> f64 {
        let at_least = |level: usize| match level {
            0 => 1.0,
            _ if level > self.above[j].ncols() => 0.0,
            _ => self.above[j][(q, level - 1)],
        };
        (at_least(level) - at_least(level + 1)).max(0.0)
    }

    /// Ξ: the covariance of the `moments`' means given the latent, plus their mean covariance given it.
    fn covariance(&self, moments: &[Moment]) -> Mat<f64> {
        let (size, d) = self.means.shape();
        let means: Vec<f64> =
            moments.iter().map(|&moment| self.mean(|q| self.at(q, moment))).collect();
        let roots: Vec<f64> = self.weights.iter().map(|weight| weight.sqrt()).collect();
        let mut sum =
            gram((size, moments.len()), &|q, m| roots[q] * (self.at(q, moments[m]) - means[m]));
        let variances = Mat::from_fn(size, d, |q, j| {
            (0..=self.above[j].ncols())
                .map(|level| self.chance(q, j, level) * (level as f64 - self.means[(q, j)]).powi(2))
                .sum::<f64>()
        });
        for j in 0..d {
            let own = with_item(moments, j);
            for level in 0..=self.above[j].ncols() {
                let roots: Vec<f64> =
                    (0..size).map(|q| roots[q] * self.chance(q, j, level).sqrt()).collect();
                let part = gram((size, own.len()), &|q, m| {
                    let change = |c: usize| f64::from(level > c) - self.above[j][(q, c)];
                    roots[q]
                        * self.follow(
                            (q, j),
                            moments[own[m]],
                            change,
                            level as f64 - self.means[(q, j)],
                        )
                });
                linalg::add_at(&mut sum, &own, 1.0, part.as_ref());
            }
        }
        for (m, [i, j]) in
            moments.iter().map(|moment| moment.items()).enumerate().filter(|(_, [i, j])| i != j)
        {
            sum[(m, m)] += self.mean(|q| variances[(q, i)] * variances[(q, j)]);
        }
        sum
    }

    /// Δ, in each item's thresholds and slopes.
    fn slopes(&self, moments: &[Moment]) -> Mat<f64> {
        let (k, mut all) = (self.nodes.ncols(), Mat::zeros(moments.len(), 0));
        for (j, above) in self.above.iter().enumerate() {
            let (own, cuts) = (with_item(moments, j), above.ncols());
            let rises =
                Mat::from_fn(above.nrows(), cuts, |q, c| above[(q, c)] * (1.0 - above[(q, c)]));
            for r in 0..cuts + k {
                let change = |q: usize, c: usize| {
                    rises[(q, c)]
                        * if r < cuts { f64::from(r == c) } else { self.nodes[(q, r - cuts)] }
                };
                let totals: Vec<f64> =
                    (0..above.nrows()).map(|q| (0..cuts).map(|c| change(q, c)).sum()).collect();
                let column = all.ncols();
                all.resize_with(moments.len(), column + 1, |_, _| 0.0);
                for &m in &own {
                    all[(m, column)] =
                        self.mean(|q| self.follow((q, j), moments[m], |c| change(q, c), totals[q]));
                }
            }
        }
        all
    }
}

/// The places of the `moments` that involve item `j`.
fn with_item(moments: &[Moment], j: usize) -> Vec<usize> {
    (0..moments.len()).filter(|&m| moments[m].items().contains(&j)).collect()
}

/// The test of a model of items under the normal latent on these nodes. Each moment is taken over the rows that have it.
///
/// `None` if there are too many items, or too few.
pub(crate) fn limited_information(
    columns: &Columns,
    patterns: &Patterns,
    [coefficients, own]: [&[f64]; 2],
    (nodes, weights): (MatRef<'_, f64>, &[f64]),
) -> Result<Option<Test>> {
    let (d, k) = (columns.len(), nodes.ncols());
    if d * (d + 1) / 2 + own.len() > MOST_MOMENTS {
        return Ok(None);
    }
    let mut gaps: BTreeMap<Vec<bool>, f64> = BTreeMap::new();
    (0..patterns.len()).for_each(|p| {
        *gaps.entry((0..d).map(|j| patterns.is_observed(j, p)).collect()).or_default() +=
            patterns.shares[p]
    });
    let gaps: Vec<(Vec<bool>, f64)> =
        gaps.into_iter().map(|(has, share)| (has, share.sqrt())).collect();
    let shares = gram((gaps.len(), d), &|g, j| f64::from(gaps[g].0[j]) * gaps[g].1);
    let above = (0..d).flat_map(|j| {
        (1..columns[j].coding.levels.len()).map(move |level| Moment::Above(j, level - 1))
    });
    let pairs = (0..d).flat_map(|j| (0..j).map(move |i| (i, j))).filter(|&pair| shares[pair] > 0.0);
    let moments: Vec<Moment> = above.chain(pairs.map(|(i, j)| Moment::Product(i, j))).collect();
    let (count, parameters) = (moments.len(), free_coefficients(d, k) + own.len());
    let laws: Option<Vec<GradedResponse>> =
        columns.iter().map(|column| GradedResponse::new(&own[column.auxiliary.clone()])).collect();
    let Some(laws) = laws.filter(|_| count > parameters && count * count * gaps.len() <= MOST_WORK)
    else {
        return Ok(None);
    };

    let items = Items::new(&laws, coefficients, nodes, weights);
    let products =
        gram((patterns.len(), d), &|p, j| patterns.values[(j, p)] * patterns.shares[p].sqrt());
    let mut residuals = Mat::from_fn(count, 1, |m, _| {
        let observed = match moments[m] {
            Moment::Above(j, c) => {
                patterns.mean(|p| f64::from(patterns.values[(j, p)] > c as f64)) / shares[(j, j)]
            }
            Moment::Product(i, j) => products[(i, j)] / shares[(i, j)],
        };
        observed - items.mean(|q| items.at(q, moments[m]))
    });

    let rough = if weights.iter().all(|&weight| weight == weights[0]) {
        ROUGH_NODES.min(weights.len())
    } else {
        weights.len()
    };
    let items = Items::new(&laws, coefficients, nodes.subrows(0, rough), &weights[..rough]);
    let together = gram((gaps.len(), count), &|g, m| {
        f64::from(moments[m].items().iter().all(|&j| gaps[g].0[j])) * gaps[g].1
    });
    let of_one_row = items.covariance(&moments);
    let covariance = Mat::from_fn(count, count, |a, b| {
        of_one_row[(a, b)] * together[(a, b)] / (together[(a, a)] * together[(b, b)])
    });
    let Some(factor) = Cholesky::new(covariance) else { return Ok(None) };
    let mut slopes = items.slopes(&moments);
    factor.forward(residuals.as_mut());
    factor.forward(slopes.as_mut());
    // The least of Δ's directions are the rotations.
    slopes.col_iter_mut().for_each(|mut column| column /= column.norm_l2().max(f64::MIN_POSITIVE));
    let span = linalg::thin_svd(slopes.as_ref())?.left;
    let explained = linalg::product(span.subcols(0, parameters).transpose(), residuals.as_ref());
    let statistic =
        patterns.rows as f64 * (residuals.squared_norm_l2() - explained.squared_norm_l2());
    Ok(Some(Test {
        name: if own.is_empty() { "m2" } else { "c2" },
        statistic,
        freedom: count - parameters,
    }))
}
