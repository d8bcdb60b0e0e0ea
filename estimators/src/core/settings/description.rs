//! Settings that describe themselves, for the help, study files, `--set` and other languages.

use std::fmt;
use std::ops::RangeBounds;

use serde_json::Value;

use super::interval::Interval;
use super::values::Settings;
use crate::core::message::{Error, Result};

/// One setting of an estimator, or one parameter of a data model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// Its name in study files and after `--set`.
    pub name: String,
    /// What it does.
    pub help: String,
    /// Its type.
    pub kind: SettingKind,
    /// The interval in which every number in its value must lie.
    pub range: Interval,
    /// Its value where none is given, as text that [`Setting::parse`] reads. `None` if it is unset.
    pub default: Option<String>,
    /// What it means to code that works with any estimator.
    pub role: Option<Role>,
}

/// The meaning of a setting to rank selection, rotation and the population limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Whether columns have intercepts, as a `bool`.
    Intercept,
    /// The weight of (‖U‖² + ‖V‖²)/2, as a number or a [`Ridge`](crate::Ridge).
    Ridge,
    /// The row offsets, as an [`Offset`](crate::Offset).
    Offset,
    /// Whether scores are coefficients on the loadings and not projections on to the basis, as a `bool`.
    Whiten,
    /// Whether correlations are fitted in place of covariances. Standardising the data implies it.
    Correlation,
    /// The largest number of iterations.
    IterationLimit,
    /// One word for all columns, or a list of words: one for each column, or as `column:word` beside one for the rest.
    ByColumn,
}

impl Setting {
    /// Describes each setting in `values` from its value alone. It is a flag, a number or of any
    /// type, has that value as its default, and has no help, range or role.
    pub fn inferred(values: &Settings) -> Vec<Self> {
        let describe = |name: &str| {
            let kind = match values.value(name) {
                Some(Value::Bool(_)) => SettingKind::Flag,
                Some(Value::Number(_)) => SettingKind::Number,
                _ => SettingKind::Any,
            };
            Self::new(name, "", kind, values)
        };
        values.names().map(describe).collect()
    }

    /// Describes a setting with no range and no role, whose default is its value among `defaults`.
    pub fn new(name: &str, help: &str, kind: SettingKind, defaults: &Settings) -> Self {
        let default = defaults.get(name).filter(|text| text != "null");
        Self {
            name: name.to_owned(),
            help: help.trim().to_owned(),
            kind,
            range: Interval::FINITE,
            default,
            role: None,
        }
    }

    /// Reads `text` as the value of this setting, and returns settings that hold only that value. A
    /// text setting or the name of an offset column stays text, even if it looks like a number.
    pub fn parse(&self, text: &str) -> Settings {
        match (&self.kind, self.role) {
            (SettingKind::Text, _) | (_, Some(Role::Offset)) => {
                Settings::default().with_value(&self.name, text)
            }
            _ => Settings::default().with(&self.name, text.trim()),
        }
    }

    /// Refuses a `value` that holds a number outside the range.
    pub fn check(&self, value: &impl SettingType) -> Result<()> {
        for number in value.numbers() {
            if !number.is_finite() || !self.range.contains(&number) {
                let detail = format!("must be {}, and is {number}", self.range);
                return Err(Error::setting(&self.name, detail));
            }
        }
        Ok(())
    }
}

/// The type of a [`Setting`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingKind {
    /// True or false.
    Flag,
    /// A non-negative integer.
    Integer,
    /// A real number.
    Number,
    /// Any text.
    Text,
    /// One of these words.
    Choice(Vec<String>),
    /// A list of values of this type.
    List(Box<SettingKind>),
    /// A value of this type, or none.
    Optional(Box<SettingKind>),
    /// A value of either type.
    Either(Box<[SettingKind; 2]>),
    /// A value of any type.
    Any,
}

impl fmt::Display for SettingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("true or false"),
            Self::Integer => f.write_str("a whole number"),
            Self::Number => f.write_str("a number"),
            Self::Text => f.write_str("text"),
            Self::Choice(words) if words.len() == 1 => f.write_str(&words[0]),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::List(item) => write!(f, "a list in which each item is {item}"),
            Self::Optional(kind) => kind.fmt(f),
            Self::Either(kinds) => write!(f, "{} or {}", kinds[0], kinds[1]),
            Self::Any => f.write_str("any value"),
        }
    }
}

/// A type that a field of [`settings!`](crate::settings) can have.
pub trait SettingType {
    /// The description of the type.
    fn kind() -> SettingKind;

    /// The numbers in this value, which the setting's range applies to.
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }
}

impl SettingType for bool {
    fn kind() -> SettingKind {
        SettingKind::Flag
    }
}

impl SettingType for String {
    fn kind() -> SettingKind {
        SettingKind::Text
    }
}

impl SettingType for usize {
    fn kind() -> SettingKind {
        SettingKind::Integer
    }

    fn numbers(&self) -> Vec<f64> {
        vec![*self as f64]
    }
}

impl SettingType for f64 {
    fn kind() -> SettingKind {
        SettingKind::Number
    }

    fn numbers(&self) -> Vec<f64> {
        vec![*self]
    }
}

impl<T: SettingType> SettingType for Vec<T> {
    fn kind() -> SettingKind {
        SettingKind::List(T::kind().into())
    }

    fn numbers(&self) -> Vec<f64> {
        self.iter().flat_map(T::numbers).collect()
    }
}

impl<T: SettingType> SettingType for Option<T> {
    fn kind() -> SettingKind {
        SettingKind::Optional(T::kind().into())
    }

    fn numbers(&self) -> Vec<f64> {
        self.as_ref().map_or(Vec::new(), T::numbers)
    }
}

/// A value that the builder method of a setting of type `T` takes, such as a number for a [`Ridge`](crate::Ridge).
///
/// `Into` would not do, since the compiler could not infer the type of an integer literal.
pub trait IntoSetting<T> {
    /// Converts the value to the type of the setting.
    fn into_setting(self) -> T;
}

impl<T> IntoSetting<T> for T {
    fn into_setting(self) -> T {
        self
    }
}
