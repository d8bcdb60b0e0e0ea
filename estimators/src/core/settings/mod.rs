//! Settings: how they are declared, described and given values.

mod auto;
mod declare;
mod description;
mod offset;
mod ridge;
mod values;

pub use declare::Declared;
pub use description::{Interval, Role, Setting, SettingKind, SettingType};
pub use offset::Offset;
pub use ridge::Ridge;
pub use values::Settings;

pub(crate) use auto::Auto;
pub(crate) use declare::{COUNT, POSITIVE, choices, declared_settings, settings};
