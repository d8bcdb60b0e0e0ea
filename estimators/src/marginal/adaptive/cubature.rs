//! Deterministic rules for integrands near a standard normal density, in k dimensions.

use std::f64::consts::TAU;

use faer::Mat;

use crate::numerics::linalg;

/// A product rule drops the nodes beyond this squared radius, or beyond the outermost node of one axis if that is further.
const SQUARED_RADIUS: f64 = 64.0;

/// The rule ∫ f(z) dz ≈ Σ exp(log weight) f(node), with Q × k nodes.
pub(super) struct Cubature {
    pub nodes: Mat<f64>,
    pub log_weights: Vec<f64>,
}

/// A rule with positive weights that is exact for the normal density times any polynomial of degree 5.
/// It has Stroud's points on the axes, and the corners of a cube that form an orthogonal array of strength 5.
pub(super) fn fifth_degree_rule(rank: usize) -> Cubature {
    if rank < 3 {
        return gauss_hermite_rule(3, rank);
    }
    // A corner's sign on an axis is the parity of its number under that axis's mask. Any five signs are
    // independent if the masks are odd and no four of them cancel.
    let mut masks: Vec<usize> = Vec::new();
    while masks.len() < rank {
        let is_free = |mask: &usize| {
            !masks.iter().any(|a| masks.iter().any(|b| masks.contains(&(mask ^ a ^ b))))
        };
        masks.extend((1..).step_by(2).find(is_free));
    }
    let k = rank as f64;
    let corners = (masks[rank - 1] + 1).next_power_of_two();
    let sign = |bits: usize| if bits.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
    let nodes = Mat::from_fn(corners + 2 * rank, rank, |q, a| match q.checked_sub(corners) {
        None => sign(q & masks[a]) * ((k + 2.0) / (k - 2.0)).sqrt(),
        Some(q) => sign(q & 1) * f64::from(q / 2 == a) * (0.5 * k + 1.0).sqrt(),
    });
    let log_weight = |q: usize| {
        let numerator = if q < corners { (k - 2.0).powi(2) / corners as f64 } else { 4.0 };
        (numerator / (k + 2.0).powi(2)).ln() + 0.5 * (nodes.row(q).squared_norm_l2() + k * TAU.ln())
    };
    Cubature { log_weights: (0..nodes.nrows()).map(log_weight).collect(), nodes }
}

/// The product of Gauss-Hermite rules with `order` nodes on each of `rank` axes, without the nodes that
/// [`SQUARED_RADIUS`] excludes.
pub(super) fn gauss_hermite_rule(order: usize, rank: usize) -> Cubature {
    // The nodes on one axis are the eigenvalues of the Jacobi matrix (Golub and Welsch).
    let jacobi =
        Mat::from_fn(order, order, |i, j| if i == j + 1 { (i as f64).sqrt() } else { 0.0 });
    let line =
        linalg::symmetric_eigen(jacobi.as_ref()).map_or_else(|_| vec![0.0], |eigen| eigen.values);
    let line_log_weights: Vec<f64> =
        line.iter().map(|&z| christoffel_log_weight(order, z)).collect();
    let digit = |index: usize, a: usize| index / line.len().pow(a as u32) % line.len();
    let squared_norm = |index: usize| (0..rank).map(|a| line[digit(index, a)].powi(2)).sum::<f64>();
    // The margin keeps rounding from dropping the outermost nodes on the axes.
    let limit = line[0].powi(2).max(SQUARED_RADIUS) * (1.0 + 1e-9);
    let kept: Vec<usize> =
        (0..line.len().pow(rank as u32)).filter(|&index| squared_norm(index) <= limit).collect();
    let log_weight = |&index: &usize| (0..rank).map(|a| line_log_weights[digit(index, a)]).sum();
    Cubature {
        nodes: Mat::from_fn(kept.len(), rank, |q, a| line[digit(kept[q], a)]),
        log_weights: kept.iter().map(log_weight).collect(),
    }
}

/// The log weight of the Gauss-Hermite node `z` for integrals over dz: −ln φ(z) − ln Σₘ hₘ(z)², where φ is
/// the standard normal density and hₘ are the orthonormal Hermite polynomials of degree below `order`. The
/// eigenvectors of the Jacobi matrix would have no correct digits in the tails.
fn christoffel_log_weight(order: usize, z: f64) -> f64 {
    let mut previous = 0.0;
    let mut value = 1.0;
    let mut squares = 0.0_f64;
    for degree in 0..order {
        squares += value * value;
        let next = (z * value - (degree as f64).sqrt() * previous) / ((degree + 1) as f64).sqrt();
        previous = value;
        value = next;
    }
    0.5 * (z * z + TAU.ln()) - squares.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_gives_the_normal_moments() {
        let products = [(5, 3), (11, 3), (33, 2), (109, 1)]
            .map(|(order, rank)| gauss_hermite_rule(order, rank));
        for Cubature { nodes, log_weights } in
            products.into_iter().chain([1, 2, 3, 5, 10, 30].map(fifth_degree_rule))
        {
            let rank = nodes.ncols();
            let log_density =
                |q: usize| -0.5 * (nodes.row(q).squared_norm_l2() + rank as f64 * TAU.ln());
            let mass = |q: usize| (log_weights[q] + log_density(q)).exp();
            // Along a direction that no rule favours, every mixed moment counts.
            let direction = faer::Col::from_fn(rank, |a| (a as f64 + 1.0).sin());
            let projection = &nodes * &direction / direction.norm_l2();
            for (power, moment) in (0..).zip([1.0, 0.0, 1.0, 0.0, 3.0, 0.0]) {
                let sum: f64 =
                    (0..nodes.nrows()).map(|q| mass(q) * projection[q].powi(power)).sum();
                assert!((sum - moment).abs() < 1e-10, "{rank} {power} {sum}");
            }
        }
    }
}
