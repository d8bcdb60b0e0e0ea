//! Encoders learned from labels.

use crate::Catalogue;

pub(crate) fn register(catalogue: Catalogue) -> Catalogue {
    catalogue
}
