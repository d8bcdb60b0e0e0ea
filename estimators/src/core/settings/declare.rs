//! Settings declared once: fields, defaults, builder, serde form and description.

use std::ops::{Bound, RangeInclusive};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::description::Setting;
use super::interval::Interval;
use super::values::Settings;
use crate::core::message::Result;

/// The range of a setting that must be above 0.
pub(crate) const POSITIVE: Interval = Interval(Bound::Excluded(0.0), Bound::Unbounded);

/// The range of a setting that counts things which are each held in memory, such as starts.
pub(crate) const COUNT: RangeInclusive<u32> = 1..=100_000;

/// A struct declared with [`settings!`](crate::settings).
pub trait Declared: Serialize + DeserializeOwned + Clone {
    /// The description of every setting, in the order of declaration.
    fn described() -> &'static [Setting];

    /// Checks each setting against its range.
    fn validate(&self) -> Result<()>;

    /// Returns a validated copy with `settings` applied.
    fn updated(&self, settings: &Settings) -> Result<Self> {
        let updated = settings.apply(self)?;
        updated.validate()?;
        Ok(updated)
    }
}

/// Declares a struct of settings, and implements [`Declared`] for it. Your crate needs serde's derives.
///
/// A field is `name: type = default`, perhaps with a [`Role`](crate::Role) after `as` and a range after `=>`.
/// Each field gets a builder method of the same name.
///
/// ```
/// # use latentkit_estimators::{Declared, Role, settings};
/// settings! {
///     /// A penalised fit.
///     pub struct Shrunk {
///         /// The weight of the penalty.
///         lambda as Ridge: f64 = 1.0 => 0.0..,
///     }
/// }
/// assert_eq!(Shrunk::described()[0].role, Some(Role::Ridge));
/// assert!(Shrunk::default().lambda(-1.0).validate().is_err());
/// ```
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[doc = $help:literal])+
            $field:ident $(as $role:ident)?: $type:ty = $default:expr $(=> $range:expr)?,
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        $visibility struct $name {
            $(pub(crate) $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        #[allow(dead_code, reason = "a private struct may be set by name only")]
        impl $name {$(
            $(#[doc = $help])+
            #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
            #[must_use]
            $visibility fn $field(mut self, value: impl $crate::IntoSetting<$type>) -> Self {
                self.$field = $crate::IntoSetting::into_setting(value);
                self
            }
        )*}

        impl $crate::Declared for $name {
            fn described() -> &'static [$crate::Setting] {
                static ALL: std::sync::OnceLock<Vec<$crate::Setting>> = std::sync::OnceLock::new();
                ALL.get_or_init(|| {
                    let defaults = $crate::Settings::of(&Self::default());
                    vec![$({
                        let help = concat!($($help),+);
                        let kind = <$type as $crate::SettingType>::kind();
                        #[allow(unused_mut, reason = "it may have neither role nor range")]
                        let mut setting = $crate::Setting::new(stringify!($field), help, kind, &defaults);
                        $(setting.role = Some($crate::Role::$role);)?
                        $(setting.range = $crate::Interval::from_range($range);)?
                        setting
                    }),*]
                })
            }

            fn validate(&self) -> $crate::Result<()> {
                let mut described = Self::described().iter();
                $(described.next().map_or(Ok(()), |setting| setting.check(&self.$field))?;)*
                Ok(())
            }
        }
    };
}

/// Writes the methods of [`Estimator`](crate::Estimator) that follow from [`settings!`](crate::settings).
///
/// Call it inside the `impl Estimator` block. It gives `settings`, `describe`, `check_settings` and `configured`.
#[macro_export]
macro_rules! declared_settings {
    () => {
        fn settings(&self) -> $crate::Settings {
            $crate::Settings::of(self)
        }

        fn describe(&self) -> Vec<$crate::Setting> {
            <Self as $crate::Declared>::described().to_vec()
        }

        fn check_settings(&self) -> $crate::Result<()> {
            $crate::Declared::validate(self)
        }

        fn configured(
            &self,
            settings: &$crate::Settings,
        ) -> $crate::Result<Box<dyn $crate::Estimator>> {
            Ok(Box::new($crate::Declared::updated(self, settings)?))
        }
    };
}

/// Declares an enum for a setting that is one of a few words: its variants' names in kebab case.
#[macro_export]
macro_rules! choices {
    ($(#[$attribute:meta])* $visibility:vis enum $name:ident { $($(#[$own:meta])* $variant:ident,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        $(#[$attribute])*
        $visibility enum $name {
            $($(#[$own])* $variant,)+
        }

        impl $crate::SettingType for $name {
            fn kind() -> $crate::SettingKind {
                $crate::SettingKind::Choice(vec![$($crate::Settings::text_of(Self::$variant)),+])
            }
        }
    };
}

pub(crate) use {choices, declared_settings, settings};
