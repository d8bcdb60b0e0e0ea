//! Fixed rules for integrands near a standard normal density, in k dimensions.

use std::f64::consts::TAU;

use faer::Mat;

use crate::numerics::linalg;

/// ∫ f(z) dz ≈ Σ exp(log weight) f(node)
pub(super) struct Cubature {
    /// Q × k
    pub nodes: Mat<f64>,
    pub log_weights: Vec<f64>,
}

/// Exact for the normal density times any polynomial of degree 5, with positive weights: Stroud's points
/// on the axes, and as many corners of a cube as make any five signs independent.
pub(super) fn fifth_degree_rule(rank: usize) -> Cubature {
    if rank < 3 {
        return product_rule(3, rank);
    }
    // An axis has the parity of a corner's number under its mask. Odd masks of which no four cancel will do.
    let mut masks: Vec<usize> = Vec::new();
    while masks.len() < rank {
        let is_free = |mask: &usize| {
            !masks.iter().any(|a| masks.iter().any(|b| masks.contains(&(mask ^ a ^ b))))
        };
        masks.extend((1..).step_by(2).find(is_free));
    }
    let (k, corners) = (rank as f64, (masks[rank - 1] + 1).next_power_of_two());
    let sign = |bits: usize| if bits.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
    let nodes = Mat::from_fn(corners + 2 * rank, rank, |q, a| match q.checked_sub(corners) {
        None => sign(q & masks[a]) * ((k + 2.0) / (k - 2.0)).sqrt(),
        Some(q) => sign(q & 1) * f64::from(q / 2 == a) * (0.5 * k + 1.0).sqrt(),
    });
    let log_weight = |q: usize| {
        let share = if q < corners { (k - 2.0).powi(2) / corners as f64 } else { 4.0 };
        (share / (k + 2.0).powi(2)).ln() + 0.5 * (nodes.row(q).squared_norm_l2() + k * TAU.ln())
    };
    Cubature { log_weights: (0..nodes.nrows()).map(log_weight).collect(), nodes }
}

/// Gauss-Hermite, with `order` nodes on each axis.
pub(super) fn product_rule(order: usize, rank: usize) -> Cubature {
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
    Cubature {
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
        let products =
            [(5, 3), (11, 3), (33, 2), (109, 1)].map(|(order, rank)| product_rule(order, rank));
        for Cubature { nodes, log_weights } in
            products.into_iter().chain([1, 2, 3, 5, 10, 30].map(fifth_degree_rule))
        {
            let rank = nodes.ncols();
            let density = |q: usize| {
                (log_weights[q] - 0.5 * (nodes.row(q).squared_norm_l2() + rank as f64 * TAU.ln()))
                    .exp()
            };
            // Along a direction that no rule favours, every mixed moment counts.
            let direction = faer::Col::from_fn(rank, |a| (a as f64 + 1.0).sin());
            let along = |q: usize| {
                linalg::column_dot(nodes.row(q).transpose(), direction.as_ref())
                    / direction.norm_l2()
            };
            for (power, moment) in (0..).zip([1.0, 0.0, 1.0, 0.0, 3.0, 0.0]) {
                let sum: f64 = (0..nodes.nrows()).map(|q| density(q) * along(q).powi(power)).sum();
                assert!((sum - moment).abs() < 1e-10, "{rank} {power} {sum}");
            }
        }
    }
}
