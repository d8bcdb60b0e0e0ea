//! Independent component analysis.

use crate::Catalogue;

pub(crate) fn register(catalogue: Catalogue) -> Catalogue {
    catalogue
}
