//! Independent latents, mixed by a network and labelled by linear tasks.

use crate::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry
}
