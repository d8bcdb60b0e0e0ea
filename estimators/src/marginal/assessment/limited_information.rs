//! Cai and Monroe's limited-information test C2, which for binary items is Maydeu-Olivares and Joe's M2.
//!
//! The moments are each item's proportions above its cut points, and the mean product of each pair's levels. With e their
//! residuals, Ξ their covariance and Δ their Jacobian in the parameters, it is the part of eᵀΞ⁻¹e that Δ cannot explain.

use std::collections::BTreeMap;

use faer::{Mat, MatRef};

use super::chi_square::ChiSquareTest;
use crate::core::Result;
use crate::likelihood::GradedResponse;
use crate::marginal::columns::Columns;
use crate::marginal::latent::WeightedNodes;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::{Patterns, gram};
use crate::numerics::linalg::{self, Cholesky};

/// The most moments for which the test is computed.
const MAX_MOMENTS: usize = 2000;
/// The limit on the squared number of moments times the number of missingness patterns.
const MAX_WORK: usize = 1 << 36;

/// Ξ and Δ need less accuracy than the residuals, and take only so many Sobol points.
const COARSE_SOBOL_POINTS: usize = 4096;

#[derive(Clone, Copy)]
enum Moment {
    /// The proportion of an item's answers that are above a cut point.
    Above { item: usize, cut: usize },
    /// The mean product of the levels of two items.
    Product(usize, usize),
}

impl Moment {
    fn items(self) -> [usize; 2] {
        match self {
            Self::Above { item, .. } => [item, item],
            Self::Product(i, j) => [i, j],
        }
    }
}

/// The distributions of the items given the latent, at Q nodes.
struct ItemsAtNodes<'a> {
    nodes: MatRef<'a, f64>,
    weights: Vec<f64>,
    /// For each item, the probability of a level above each cut point, with a row for each node.
    above: Vec<Mat<f64>>,
    /// The Q × d mean levels.
    means: Mat<f64>,
}

impl<'a> ItemsAtNodes<'a> {
    /// Evaluates the items' `models` at `point`, on the first `size` nodes of the `latent`.
    fn new(
        models: &[GradedResponse],
        layout: ParameterLayout,
        point: &[f64],
        latent: &'a WeightedNodes,
        size: usize,
    ) -> Self {
        let nodes = latent.nodes.subrows(0, size);
        let predictors = layout.predictors(point, nodes);
        let mut above = Vec::new();
        for (j, model) in models.iter().enumerate() {
            let all: Vec<f64> = predictors
                .col_as_slice(j)
                .iter()
                .flat_map(|&x| model.probabilities_above(x))
                .collect();
            above.push(MatRef::from_row_major_slice(&all, size, all.len() / size).to_owned());
        }
        let means = Mat::from_fn(size, models.len(), |q, j| above[j].row(q).sum());
        let total: f64 = latent.weights[..size].iter().sum();
        Self {
            nodes,
            weights: latent.weights[..size].iter().map(|weight| weight / total).collect(),
            above,
            means,
        }
    }

    /// The value of a `moment` given the latent at node `q`.
    fn conditional_moment(&self, q: usize, moment: Moment) -> f64 {
        match moment {
            Moment::Above { item, cut } => self.above[item][(q, cut)],
            Moment::Product(i, j) => self.means[(q, i)] * self.means[(q, j)],
        }
    }

    /// The mean over the latent of a `value` that is given for each node.
    fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        self.weights.iter().enumerate().map(|(q, weight)| weight * value(q)).sum()
    }

    /// The first-order change in a `moment` that involves item `j`, at node `q`, when the item's
    /// probability above each cut point changes by `change(cut)`. `mean_change` is the sum of those
    /// changes, which is the change in the item's mean level.
    fn moment_change(
        &self,
        q: usize,
        j: usize,
        moment: Moment,
        change: impl Fn(usize) -> f64,
        mean_change: f64,
    ) -> f64 {
        match moment {
            Moment::Above { cut, .. } => change(cut),
            Moment::Product(first, second) => {
                let other = if first == j { second } else { first };
                mean_change * self.means[(q, other)]
            }
        }
    }

    /// The probability of a `level` of item `j` at node `q`.
    fn probability(&self, q: usize, j: usize, level: usize) -> f64 {
        let at_least = |level: usize| match level {
            0 => 1.0,
            _ if level > self.above[j].ncols() => 0.0,
            _ => self.above[j][(q, level - 1)],
        };
        (at_least(level) - at_least(level + 1)).max(0.0)
    }

    /// The covariance Ξ of one row's `moments`, by the law of total covariance over the latent.
    fn covariance(&self, moments: &[Moment]) -> Mat<f64> {
        let (size, d) = self.means.shape();
        let means: Vec<f64> = moments
            .iter()
            .map(|&moment| self.mean(|q| self.conditional_moment(q, moment)))
            .collect();
        let roots: Vec<f64> = self.weights.iter().map(|weight| weight.sqrt()).collect();
        let mut covariance = gram(size, moments.len(), &|q, m| {
            roots[q] * (self.conditional_moment(q, moments[m]) - means[m])
        });
        // Given the latent, moments covary only through an item that they share.
        for j in 0..d {
            let involved = moments_involving(moments, j);
            for level in 0..=self.above[j].ncols() {
                let roots: Vec<f64> =
                    (0..size).map(|q| roots[q] * self.probability(q, j, level).sqrt()).collect();
                let part = gram(size, involved.len(), &|q, m| {
                    let residual = |cut: usize| f64::from(level > cut) - self.above[j][(q, cut)];
                    roots[q]
                        * self.moment_change(
                            q,
                            j,
                            moments[involved[m]],
                            residual,
                            level as f64 - self.means[(q, j)],
                        )
                });
                linalg::add_at(&mut covariance, &involved, 1.0, part.as_ref());
            }
        }
        // The variance of a product also has the product of the two conditional variances.
        let variances = Mat::from_fn(size, d, |q, j| {
            let square = |level: usize| {
                self.probability(q, j, level) * (level as f64 - self.means[(q, j)]).powi(2)
            };
            (0..=self.above[j].ncols()).map(square).sum::<f64>()
        });
        for (m, &moment) in moments.iter().enumerate() {
            if let Moment::Product(i, j) = moment {
                covariance[(m, m)] += self.mean(|q| variances[(q, i)] * variances[(q, j)]);
            }
        }
        covariance
    }

    /// The Jacobian Δ of the `moments` in each item's thresholds and slopes.
    fn jacobian(&self, moments: &[Moment]) -> Mat<f64> {
        let k = self.nodes.ncols();
        let parameters = self.above.iter().map(|above| above.ncols() + k).sum();
        let mut jacobian = Mat::zeros(moments.len(), parameters);
        let mut parameter = 0;
        for (j, above) in self.above.iter().enumerate() {
            let involved = moments_involving(moments, j);
            let (size, cuts) = above.shape();
            let by_logit = Mat::from_fn(size, cuts, |q, c| above[(q, c)] * (1.0 - above[(q, c)]));
            for r in 0..cuts + k {
                let change = |q: usize, c: usize| {
                    by_logit[(q, c)]
                        * if r < cuts { f64::from(r == c) } else { self.nodes[(q, r - cuts)] }
                };
                let mean_changes: Vec<f64> =
                    (0..size).map(|q| (0..cuts).map(|c| change(q, c)).sum()).collect();
                for &m in &involved {
                    jacobian[(m, parameter)] = self.mean(|q| {
                        self.moment_change(q, j, moments[m], |c| change(q, c), mean_changes[q])
                    });
                }
                parameter += 1;
            }
        }
        jacobian
    }
}

/// The indices of the `moments` that involve item `j`.
fn moments_involving(moments: &[Moment], j: usize) -> Vec<usize> {
    (0..moments.len()).filter(|&m| moments[m].items().contains(&j)).collect()
}

/// The distinct sets of observed columns, each with the square root of its proportion of the rows.
struct Missingness(Vec<(Vec<bool>, f64)>);

impl Missingness {
    fn new(patterns: &Patterns) -> Self {
        let mut proportions: BTreeMap<Vec<bool>, f64> = BTreeMap::new();
        for (p, proportion) in patterns.proportions.iter().enumerate() {
            let observed = (0..patterns.columns()).map(|j| patterns.is_observed(j, p)).collect();
            *proportions.entry(observed).or_default() += proportion;
        }
        Self(
            proportions
                .into_iter()
                .map(|(observed, proportion)| (observed, proportion.sqrt()))
                .collect(),
        )
    }

    /// The `count` × `count` matrix whose entry (a, b) is the proportion of the rows in which all of
    /// `items(a)` and `items(b)` are observed.
    fn joint_proportions(&self, count: usize, items: impl Fn(usize) -> [usize; 2]) -> Mat<f64> {
        gram(self.0.len(), count, &|g, m| {
            let (observed, root) = &self.0[g];
            f64::from(items(m).iter().all(|&j| observed[j])) * root
        })
    }
}

/// The C2 or M2 test of a model of items with the parameters `point`, under a normal `latent`. Each moment
/// is taken over the rows in which its items are observed.
///
/// `None` if there are too many items to compute it or too few to leave a degree of freedom, if thresholds
/// are out of order, or if Ξ is not positive definite.
pub(super) fn test(
    columns: &Columns,
    patterns: &Patterns,
    layout: ParameterLayout,
    point: &[f64],
    latent: &WeightedNodes,
) -> Result<Option<ChiSquareTest>> {
    let d = columns.len();
    if d * (d + 1) / 2 + layout.auxiliary_count > MAX_MOMENTS {
        return Ok(None);
    }
    let missingness = Missingness::new(patterns);
    let both_observed = missingness.joint_proportions(d, |j| [j, j]);
    let mut moments = Vec::new();
    for (item, column) in columns.iter().enumerate() {
        moments.extend((0..column.coding.levels.len() - 1).map(|cut| Moment::Above { item, cut }));
    }
    for j in 0..d {
        moments
            .extend((0..j).filter(|&i| both_observed[(i, j)] > 0.0).map(|i| Moment::Product(i, j)));
    }
    let count = moments.len();
    let parameters = layout.free_count();
    if count <= parameters || count * count * missingness.0.len() > MAX_WORK {
        return Ok(None);
    }
    let cuts = layout.auxiliary(point);
    let models: Option<Vec<_>> =
        columns.iter().map(|column| GradedResponse::new(&cuts[column.auxiliary.clone()])).collect();
    let Some(models) = models else { return Ok(None) };

    let size = latent.weights.len();
    let items = ItemsAtNodes::new(&models, layout, point, latent, size);
    let products = patterns.mean_outer_product(d, |p, j| patterns.values[(j, p)]);
    let mut residuals = Mat::from_fn(count, 1, |m, _| {
        let observed = match moments[m] {
            Moment::Above { item, cut } => {
                patterns.mean(|p| f64::from(patterns.values[(item, p)] > cut as f64))
                    / both_observed[(item, item)]
            }
            Moment::Product(i, j) => products[(i, j)] / both_observed[(i, j)],
        };
        observed - items.mean(|q| items.conditional_moment(q, moments[m]))
    });

    let are_sobol_points = latent.weights.iter().all(|&weight| weight == latent.weights[0]);
    let coarse_size = if are_sobol_points { COARSE_SOBOL_POINTS.min(size) } else { size };
    let items = ItemsAtNodes::new(&models, layout, point, latent, coarse_size);
    let overlap = missingness.joint_proportions(count, |m| moments[m].items());
    let complete = items.covariance(&moments);
    let covariance = Mat::from_fn(count, count, |a, b| {
        complete[(a, b)] * overlap[(a, b)] / (overlap[(a, a)] * overlap[(b, b)])
    });
    let Some(factor) = Cholesky::new(covariance) else { return Ok(None) };
    let mut jacobian = items.jacobian(&moments);
    factor.forward(residuals.as_mut());
    factor.forward(jacobian.as_mut());
    for mut column in jacobian.col_iter_mut() {
        column /= column.norm_l2().max(f64::MIN_POSITIVE);
    }
    // The directions of Δ with the smallest singular values are the rotations, which are left out.
    let span = linalg::thin_svd(jacobian.as_ref())?.left;
    let explained = linalg::product(span.subcols(0, parameters).transpose(), residuals.as_ref());
    Ok(Some(ChiSquareTest {
        name: if cuts.is_empty() { "m2" } else { "c2" },
        statistic: patterns.rows as f64
            * (residuals.squared_norm_l2() - explained.squared_norm_l2()),
        degrees_of_freedom: count - parameters,
    }))
}
