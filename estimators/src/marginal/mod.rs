//! Marginal maximum likelihood for low-rank natural parameters.

use crate::Catalogue;

pub(crate) fn register(catalogue: Catalogue) -> Catalogue {
    catalogue
}
