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

/// The factor `rows`^(2/3) on the number of Sobol nodes of a response pattern that occurs in this many
/// rows. Those rows share their nodes, so their errors add up and do not average out.
pub(super) fn sobol_node_factor(rows: f64) -> f64 {
    rows.powf(2.0 / 3.0)
}
