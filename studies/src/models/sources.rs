//! Independent sources, mixed linearly.

use crate::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry
}
