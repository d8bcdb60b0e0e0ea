//! Quadrature rules for E f(x + σz) with a standard normal z, where f is the loss of an item or a count.
//!
//! Such a loss is built from ln(1 + eˣ) and eˣ. The first has poles at ±iπ, so the nodes that it needs
//! grow with σ. Gauss-Hermite rules need fewest up to σ = 1, and the trapezoidal rule beyond. Each rule
//! is accurate to about 1e-8, in ln(1 + eˣ) and in its first two derivatives.

use std::sync::LazyLock;

use faer::Mat;

use crate::numerics::linalg;

/// The orders of the Gauss-Hermite rules, each with the largest σ at which it has that accuracy.
const HERMITE_ORDERS: [(usize, f64); 9] = [
    (2, 0.025),
    (3, 0.1),
    (4, 0.19),
    (5, 0.29),
    (6, 0.38),
    (8, 0.53),
    (10, 0.66),
    (12, 0.77),
    (16, 0.96),
];

/// The largest σ of each trapezoidal rule. The last is beyond the limit on a fit's slopes.
const TRAPEZOID_DEVIATIONS: [f64; 9] = [1.25, 1.6, 2.0, 3.0, 4.0, 6.0, 10.0, 16.0, 25.0];

/// A trapezoidal rule has the spacing 1/(σ + this).
const SPACING_OFFSET: f64 = 0.45;

/// It reaches this far, and further by σ/2 up to `MAX_EXTENSION`, since eˣ moves the mass outwards.
const HALF_WIDTH: f64 = 6.3;
const MAX_EXTENSION: f64 = 2.0;

/// A value of z, and its weight.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub value: f64,
    pub weight: f64,
}

/// Each rule with the largest σ that it serves, in ascending order.
static RULES: LazyLock<Vec<(f64, Vec<Node>)>> = LazyLock::new(|| {
    let hermite = HERMITE_ORDERS
        .iter()
        .filter_map(|&(order, deviation)| Some((deviation, gauss_hermite(order)?)));
    hermite.chain(TRAPEZOID_DEVIATIONS.map(|deviation| (deviation, trapezoid(deviation)))).collect()
});

/// The smallest rule that serves standard deviations up to `deviation`, or else the largest rule.
pub(crate) fn rule_for(deviation: f64) -> &'static [Node] {
    let index = RULES.iter().position(|(largest, _)| deviation <= *largest);
    &RULES[index.unwrap_or(RULES.len() - 1)].1
}

/// The nodes are the eigenvalues of the Jacobi matrix, and the weights are the squared first entries of
/// its eigenvectors (Golub and Welsch).
fn gauss_hermite(order: usize) -> Option<Vec<Node>> {
    let jacobi = Mat::from_fn(order, order, |i, j| f64::from(i == j + 1) * (i as f64).sqrt());
    let eigen = linalg::symmetric_eigen(jacobi.as_ref()).ok()?;
    let node = |q: usize| Node { value: eigen.values[q], weight: eigen.vectors[(0, q)].powi(2) };
    Some((0..order).map(node).collect())
}

fn trapezoid(deviation: f64) -> Vec<Node> {
    let spacing = (deviation + SPACING_OFFSET).recip();
    let half_width = HALF_WIDTH + (0.5 * deviation).min(MAX_EXTENSION);
    let steps = (half_width / spacing) as i32;
    let values = || (-steps..=steps).map(|step| spacing * f64::from(step));
    let density = |z: f64| (-0.5 * z * z).exp();
    let total: f64 = values().map(density).sum();
    values().map(|value| Node { value, weight: density(value) / total }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_accurate_at_its_largest_deviation() {
        let fine = trapezoid(80.0);
        let softplus = |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p();
        let curvature = |x: f64| 0.25 / (0.5 * x).cosh().powi(2);
        for (deviation, rule) in RULES.iter() {
            for f in [softplus, curvature] {
                for x in [0.0, 0.4, 1.3, 3.0] {
                    let mean = |nodes: &[Node]| -> f64 {
                        nodes.iter().map(|node| node.weight * f(x + deviation * node.value)).sum()
                    };
                    assert!((mean(rule) - mean(&fine)).abs() < 3e-8, "{deviation}");
                }
            }
        }
    }
}
