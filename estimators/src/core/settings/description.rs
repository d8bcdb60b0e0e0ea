//! Settings that describe themselves, for the help, study files, `--set` and other languages.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use serde_json::Value;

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
    /// Where every number in its value must lie.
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
    /// Describes settings as far as their `values` tell: each has a type, but no help and no role.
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

    /// A setting of any range and no role, whose default is its value among `defaults`.
    pub fn new(name: &str, help: &str, kind: SettingKind, defaults: &Settings) -> Self {
        let default = defaults.get(name).filter(|text| text != "null");
        let (name, help) = (name.to_owned(), help.trim().to_owned());
        Self { name, help, kind, range: Interval::FINITE, default, role: None }
    }

    /// The value that `text` stands for. A column's name stays text, though it may look like a number.
    pub fn parse(&self, text: &str) -> Settings {
        match (&self.kind, self.role) {
            (SettingKind::Text, _) | (_, Some(Role::Offset)) => {
                Settings::default().with_value(&self.name, text)
            }
            _ => Settings::default().with(&self.name, text.trim()),
        }
    }

    /// Refuses a `value` with a number outside the range.
    pub fn check(&self, value: &impl SettingType) -> Result<()> {
        let is_outside = |number: &f64| !number.is_finite() || !self.range.contains(number);
        value.numbers().into_iter().find(is_outside).map_or(Ok(()), |number| {
            Err(Error::setting(&self.name, format!("must be {}, and is {number}", self.range)))
        })
    }
}

/// The type of a [`Setting`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingKind {
    /// True or false.
    Flag,
    /// A whole number from 0.
    Whole,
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
    /// Not stated.
    Any,
}

impl fmt::Display for SettingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("true or false"),
            Self::Whole => f.write_str("a whole number"),
            Self::Number => f.write_str("a number"),
            Self::Text => f.write_str("text"),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::List(item) => write!(f, "a list, each {item}"),
            Self::Optional(kind) => kind.fmt(f),
            Self::Either(kinds) => write!(f, "{} or {}", kinds[0], kinds[1]),
            Self::Any => f.write_str("any value"),
        }
    }
}

/// A type that a field of [`settings!`](crate::settings) can have.
pub trait SettingType {
    /// Its description.
    fn kind() -> SettingKind;

    /// The numbers in this value, which the setting's range applies to.
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }
}

macro_rules! setting_types {
    ($($type:ty $(where $item:ident)?: $kind:expr, $numbers:expr;)*) => {$(
        impl $(<$item: SettingType>)? SettingType for $type {
            fn kind() -> SettingKind {
                $kind
            }

            fn numbers(&self) -> Vec<f64> {
                let numbers: fn(&Self) -> Vec<f64> = $numbers;
                numbers(self)
            }
        }
    )*};
}

setting_types! {
    bool: SettingKind::Flag, |_| Vec::new();
    String: SettingKind::Text, |_| Vec::new();
    usize: SettingKind::Whole, |&whole| vec![whole as f64];
    f64: SettingKind::Number, |&number| vec![number];
    Vec<T> where T: SettingKind::List(T::kind().into()), |all| all.iter().flat_map(T::numbers).collect();
    Option<T> where T: SettingKind::Optional(T::kind().into()), |one| one.iter().flat_map(T::numbers).collect();
}

/// The finite numbers between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval(pub Bound<f64>, pub Bound<f64>);

impl Interval {
    /// Every finite number.
    pub const FINITE: Self = Self(Bound::Unbounded, Bound::Unbounded);

    /// The interval of a range such as `1..=8` or `0.0..`.
    pub fn of<T: Copy + Into<f64>>(range: impl RangeBounds<T>) -> Self {
        Self(range.start_bound().map(|&x| x.into()), range.end_bound().map(|&x| x.into()))
    }

    /// The numbers above `low` and below `high`.
    pub const fn open(low: f64, high: f64) -> Self {
        Self(Bound::Excluded(low), Bound::Excluded(high))
    }
}

impl RangeBounds<f64> for Interval {
    fn start_bound(&self) -> Bound<&f64> {
        self.0.as_ref()
    }

    fn end_bound(&self) -> Bound<&f64> {
        self.1.as_ref()
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |x: f64| match x == 0.0 || (1e-4..1e6).contains(&x.abs()) {
            true => x.to_string(),
            false => format!("{x:e}"),
        };
        let side = |bound, closed: &str, open: &str| match bound {
            Bound::Included(x) => Some(format!("{closed} {}", shown(x))),
            Bound::Excluded(x) => Some(format!("{open} {}", shown(x))),
            Bound::Unbounded => None,
        };
        match (*self, side(self.0, "at least", "above"), side(self.1, "at most", "below")) {
            (Self(Bound::Included(low), Bound::Included(high)), ..) => {
                write!(f, "from {} to {}", shown(low), shown(high))
            }
            (_, Some(low), Some(high)) => write!(f, "{low} and {high}"),
            (_, low, high) => f.write_str(&low.or(high).unwrap_or_else(|| "finite".to_owned())),
        }
    }
}
