//! Gauss-Hermite rules of rising order, in k dimensions.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use faer::Mat;

use crate::numerics::linalg;

/// Nodes on each axis. The lowest integrates a nearly Gaussian posterior, and the information in it, exactly.
const ORDERS: [usize; 9] = [5, 7, 11, 15, 23, 33, 49, 73, 109];

/// ∫ f(z) dz ≈ Σ exp(log weight) f(node), for f near a standard normal density.
pub(super) struct Rule {
    /// Q × k
    pub nodes: Mat<f64>,
    pub log_weights: Vec<f64>,
}

/// The rules that rows may use, each built when it is first needed.
pub(super) struct Ladder {
    rank: usize,
    rules: Vec<OnceLock<Rule>>,
}

impl Ladder {
    /// The rules of at most `most_nodes` nodes, and one more to check the last.
    pub(super) fn new(rank: usize, most_nodes: usize) -> Self {
        let allowed = ORDERS.iter().filter(|order| order.pow(rank as u32) <= most_nodes).count();
        Self {
            rank,
            rules: (0..(allowed + 1).clamp(2, ORDERS.len())).map(|_| OnceLock::new()).collect(),
        }
    }

    /// The highest level that another can check.
    pub(super) fn top(&self) -> usize {
        self.rules.len() - 2
    }

    pub(super) fn rule(&self, level: usize) -> &Rule {
        self.rules[level].get_or_init(|| product_rule(ORDERS[level], self.rank))
    }
}

fn product_rule(order: usize, rank: usize) -> Rule {
    let jacobi =
        Mat::from_fn(order, order, |i, j| if i == j + 1 { (i as f64).sqrt() } else { 0.0 });
    let line =
        linalg::symmetric_eigen(jacobi.as_ref()).map_or_else(|_| vec![0.0], |eigen| eigen.values);
    // By Christoffel's formula, since the eigenvectors have no digits in the tails.
    let log_weight = |z: f64| {
        let (mut before, mut value, mut squares) = (0.0, 1.0, 0.0);
        for degree in 0..order {
            squares += value * value;
            (before, value) = (
                value,
                (z * value - (degree as f64).sqrt() * before) / ((degree + 1) as f64).sqrt(),
            );
        }
        0.5 * (z * z + TAU.ln()) - squares.ln()
    };
    let logs: Vec<f64> = line.iter().map(|&z| log_weight(z)).collect();
    let digit = |index: usize, a: usize| index / line.len().pow(a as u32) % line.len();
    let square = |index: usize| (0..rank).map(|a| line[digit(index, a)].powi(2)).sum::<f64>();
    // The corners of a large cube hold nothing that its faces do not.
    let reach = line[0].powi(2).max(64.0) * (1.0 + 1e-9);
    let kept: Vec<usize> =
        (0..line.len().pow(rank as u32)).filter(|&index| square(index) <= reach).collect();
    Rule {
        nodes: Mat::from_fn(kept.len(), rank, |q, a| line[digit(kept[q], a)]),
        log_weights: kept
            .iter()
            .map(|&index| (0..rank).map(|a| logs[digit(index, a)]).sum())
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_gives_the_normal_moments() {
        for (order, rank) in ORDERS.into_iter().zip([3, 3, 3, 2, 2, 2, 1, 1, 1]) {
            let Rule { nodes, log_weights } = product_rule(order, rank);
            let density = |q: usize| {
                (log_weights[q] - 0.5 * (nodes.row(q).squared_norm_l2() + rank as f64 * TAU.ln()))
                    .exp()
            };
            for (power, moment) in [(0, 1.0), (2, 1.0), (4, 3.0)] {
                let sum: f64 =
                    (0..nodes.nrows()).map(|q| density(q) * nodes[(q, 0)].powi(power)).sum();
                assert!((sum - moment).abs() < 1e-10, "{order} {power} {sum}");
            }
        }
    }
}
