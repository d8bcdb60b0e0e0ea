//! Which kind of nodes each row gets.

use super::patterns::Patterns;
use crate::core::{Result, choices};

choices! {
    /// How a row's own nodes are made.
    #[derive(Default)]
    pub(crate) enum Rule {
        /// Gauss-Hermite, of the lowest order that the next confirms.
        #[default]
        Hermite,
        /// For Gaussian posteriors.
        Exact,
        Sobol,
    }
}

impl Rule {
    /// Fewer patterns that give the same likelihood under the models of this rule, if there are such.
    pub(super) fn fewer_patterns(self, patterns: &Patterns) -> Result<Option<Patterns>> {
        if self == Self::Exact { patterns.with_same_moments() } else { Ok(None) }
    }
}
