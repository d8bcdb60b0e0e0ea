//! The kinds of rule that adaptive quadrature places about each row's posterior mode.

use crate::core::choices;

choices! {
    /// How the nodes of a row are made.
    #[derive(Default)]
    pub(crate) enum Rule {
        /// Gauss-Hermite, of the lowest order that the next order confirms.
        #[default]
        Hermite,
        /// A rule of degree 5, which is exact for Gaussian posteriors.
        Exact,
        /// Scrambled Sobol points, which are random.
        Sobol,
    }
}

/// How many times as many Sobol nodes a pattern gets for having this many rows, each of which repeats its error.
pub(super) fn sobol_node_factor(rows: f64) -> f64 {
    rows.powf(2.0 / 3.0)
}
