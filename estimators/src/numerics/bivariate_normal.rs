//! The standard bivariate normal distribution.

use std::f64::consts::TAU;

/// The nodes and weights of the five-point Gauss-Legendre rule on [−1, 1].
const GAUSS_LEGENDRE: [(f64, f64); 5] = [
    (-0.906_179_845_938_664, 0.236_926_885_056_189_1),
    (-0.538_469_310_105_683_1, 0.478_628_670_499_366_5),
    (0.0, 0.568_888_888_888_888_9),
    (0.538_469_310_105_683_1, 0.478_628_670_499_366_5),
    (0.906_179_845_938_664, 0.236_926_885_056_189_1),
];

/// The width of a quadrature panel, as a fraction of its distance from the singularity at ±π/2.
const PANEL_WIDTH: f64 = 0.25;

/// The standard bivariate normal distribution with a correlation strictly between −1 and 1.
pub(crate) struct BivariateNormal {
    correlation: f64,
    nodes: Vec<Node>,
}

/// A quadrature node at the angle θ.
struct Node {
    sine: f64,
    /// 1 / (2 cos² θ)
    precision: f64,
    weight: f64,
}

impl BivariateNormal {
    /// The distribution with this `correlation`. It precomputes the composite Gauss-Legendre rule
    /// on the angles from 0 to arcsin(`correlation`) that [`Self::excess_over_independence`] uses.
    pub(crate) fn new(correlation: f64) -> Self {
        let end = correlation.abs().asin();
        let sign = correlation.signum();
        let mut nodes = Vec::new();
        let mut start = 0.0;
        while start < end {
            let stop = end.min(start + PANEL_WIDTH * (TAU / 4.0 - start));
            let half_width = (stop - start) / 2.0;
            for (position, weight) in GAUSS_LEGENDRE {
                let sine = (start + half_width * (1.0 + position)).sin();
                nodes.push(Node {
                    sine: sign * sine,
                    precision: 0.5 / (1.0 - sine * sine),
                    weight: sign * weight * half_width / TAU,
                });
            }
            start = stop;
        }
        Self { correlation, nodes }
    }

    /// Φ₂(x, y) − Φ(x) Φ(y): what the correlation adds to the distribution function.
    ///
    /// The derivative of Φ₂ in the correlation is the density (Plackett's identity). This integrates
    /// it from 0, with the correlation written as sin θ.
    pub(crate) fn excess_over_independence(&self, x: f64, y: f64) -> f64 {
        let integrand = |node: &Node| {
            node.weight * ((2.0 * node.sine * x * y - x * x - y * y) * node.precision).exp()
        };
        self.nodes.iter().map(integrand).sum()
    }

    /// The probability density at (x, y).
    pub(crate) fn density(&self, x: f64, y: f64) -> f64 {
        let determinant = 1.0 - self.correlation * self.correlation;
        let quadratic = x * x - 2.0 * self.correlation * x * y + y * y;
        (-0.5 * quadratic / determinant).exp() / (TAU * determinant.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, ContinuousCDF, Normal};

    use super::*;

    #[test]
    fn the_distribution_function_matches_a_plain_integral_of_the_conditional_one() {
        let normal = Normal::standard();
        for rho in [-0.995_f64, -0.6, 0.1, 0.8, 0.999] {
            for (x, y) in [(0.0, 0.0), (-1.2, 0.4), (2.0, 1.9), (-2.5, -2.0)] {
                let step = 1e-4;
                let midpoints = (0..100_000).map(|i| x - (f64::from(i) + 0.5) * step);
                let conditional = |t: f64| normal.cdf((y - rho * t) / (1.0 - rho * rho).sqrt());
                let plain: f64 = midpoints.map(|t| step * normal.pdf(t) * conditional(t)).sum();
                let found = normal.cdf(x) * normal.cdf(y)
                    + BivariateNormal::new(rho).excess_over_independence(x, y);
                assert!((found - plain).abs() < 1e-8, "{rho} at {x}, {y}: {found}, not {plain}");
            }
        }
    }
}
