//! Settings: how they are declared, described and given values.

mod auto;
mod declare;
mod description;
mod interval;
mod offset;
mod ridge;
mod values;

pub use auto::Auto;
pub use declare::Declared;
pub use description::{IntoSetting, Role, Setting, SettingKind, SettingType};
pub use interval::Interval;
pub use offset::Offset;
pub use ridge::Ridge;
pub use values::Settings;

pub(crate) use declare::{COUNT, POSITIVE, choices, declared_settings, settings};
