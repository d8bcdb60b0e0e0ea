//! Weighted low-rank approximation, and the joint maximum-likelihood estimators built on it.

use crate::Catalogue;

pub(crate) fn register(catalogue: Catalogue) -> Catalogue {
    catalogue
}
