//! The setting `latent`.

use super::grid::MAX_GRID_RANK;
use crate::core::choices;
use crate::likelihood::MarginalFamily;
use crate::marginal::columns::Columns;
use crate::marginal::rule::Rule;

/// The highest rank of any latent. Beyond it the exact rule grows too large, and the densities of Sobol nodes underflow.
pub(crate) const MAX_RANK: usize = 30;

choices! {
    /// The distribution of the latent.
    #[derive(Default)]
    pub enum MarginalLatent {
        /// Standard normal, as in item-response models.
        Normal,
        /// A mixture of Gaussians on a lattice, finer for more rows, whose weights are estimated. Its rank is at most 3.
        #[default]
        Learned,
        /// Independent axes, each with a learned density. That fixes the axes, if at most one is Gaussian.
        Independent,
        /// `Normal`, unless the data clearly prefers `Learned`.
        Auto,
    }
}

impl MarginalLatent {
    /// The rule for adaptive quadrature over this latent. Gauss-Hermite rules grow exponentially
    /// with the rank and converge slowly on a posterior that is not smooth, so Sobol points take over.
    ///
    /// The rule is exact for Gaussian columns under a normal latent. It is Gauss-Hermite under a normal
    /// latent up to rank 2, and under a learned one at rank 1, unless a column has heavy-tailed noise. It
    /// is also Gauss-Hermite under a learned latent up to rank 3 if all columns share an exponential
    /// family. Otherwise it is Sobol.
    pub(crate) fn rule(self, columns: &Columns, rank: usize) -> Rule {
        let is_smooth = !columns.has_robust_family();
        match self {
            Self::Normal if columns.common_family() == Some(MarginalFamily::Gaussian) => {
                Rule::Exact
            }
            Self::Independent => Rule::Sobol,
            Self::Normal if rank > 2 => Rule::Sobol,
            _ if columns.grid_family().is_some() && rank <= MAX_GRID_RANK => Rule::Hermite,
            Self::Normal if is_smooth => Rule::Hermite,
            _ if is_smooth && rank == 1 => Rule::Hermite,
            _ => Rule::Sobol,
        }
    }
}
