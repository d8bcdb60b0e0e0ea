//! Settings declared once, and reached by name from files and the command line.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::{Error, ErrorKind, Result, unknown_name};
use super::place::Place;

/// Values for an estimator's or a data model's settings, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Settings(Map<String, Value>);

impl Settings {
    /// Sets `name` from text as typed on a command line: `true`, `0.5`, `em`, `1,2` or `[1, 2]`.
    #[must_use]
    pub fn with(mut self, name: &str, text: &str) -> Self {
        let as_list =
            || text.contains(',').then(|| serde_json::from_str(&format!("[{text}]")).ok())?;
        let as_number =
            || text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number);
        let value = serde_json::from_str(text).ok().or_else(as_number).or_else(as_list);
        let value = value.unwrap_or_else(|| Value::String(text.to_owned()));
        self.0.insert(name.to_owned(), value);
        self
    }

    /// The value of `name` as text that [`Settings::with`] reads back.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|value| match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }

    /// The names that have a value.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The fields of a struct of settings. Anything but a struct or a map has none.
    pub fn of(settings: &impl Serialize) -> Self {
        match serde_json::to_value(settings) {
            Ok(Value::Object(fields)) => Self(fields),
            _ => Self::default(),
        }
    }

    /// `current` with these values in place of its own. An unknown name or a wrong type is refused.
    pub fn apply<T: Serialize + DeserializeOwned + Clone>(&self, current: &T) -> Result<T> {
        let mut fields = Self::of(current).0;
        let mut updated = current.clone();
        for (name, value) in &self.0 {
            if !fields.contains_key(name) {
                let known: Vec<&String> = fields.keys().collect();
                return Err(unknown_setting(name, &known));
            }
            let mut with = |value: Value| {
                fields.insert(name.clone(), value);
                serde_json::from_value::<T>(Value::Object(fields.clone()))
            };
            // A lone number also stands for a list of one.
            updated = with(value.clone())
                .or_else(|error| with(Value::Array(vec![value.clone()])).map_err(|_| error))
                .map_err(|error| Error::setting(name, plain_words(&error.to_string())))?;
        }
        Ok(updated)
    }

    /// Refuses every value, for something that has no settings.
    pub fn refuse_all(&self) -> Result<()> {
        self.names().next().map_or(Ok(()), |name| Err(unknown_setting(name, &[] as &[&str])))
    }
}

fn unknown_setting(name: &str, known: &[impl AsRef<str>]) -> Error {
    Error::new(ErrorKind::Setting, unknown_name("name", name, known))
        .at(Place::Setting(name.to_owned()))
}

/// Rewords serde's message without Rust's type names, and with the nearest choice.
pub fn plain_words(message: &str) -> String {
    for (opening, what) in [("unknown variant", "value"), ("unknown field", "key")] {
        let mut quoted = message.split('`').skip(1).step_by(2);
        if let (true, Some(name)) = (message.starts_with(opening), quoted.next()) {
            return unknown_name(what, name, &quoted.collect::<Vec<_>>());
        }
    }
    message
        .replace("expected usize", "expected a whole number")
        .replace("expected u64", "expected a whole number")
        .replace("expected u32", "expected a whole number")
        .replace("expected f64", "expected a number")
        .replace("expected a boolean", "expected true or false")
}

/// A struct declared with `settings!`.
pub trait Declared: Serialize + DeserializeOwned + Clone {
    /// Each setting's name and documentation.
    const HELP: &'static [(&'static str, &'static str)];

    /// Checks each setting against its rule.
    fn validate(&self) -> Result<()>;

    /// The documentation of the setting `name`, on one line.
    fn help(name: &str) -> Option<&'static str> {
        Self::HELP.iter().find(|(known, _)| *known == name).map(|(_, help)| help.trim())
    }

    /// A validated copy with `settings` applied.
    fn updated(&self, settings: &Settings) -> Result<Self> {
        let updated = settings.apply(self)?;
        updated.validate()?;
        Ok(updated)
    }
}

/// Rules for `settings!`. Each gives what the value must be, if it is not.
pub mod rules {
    /// What a rule returns.
    pub type Verdict = Result<(), &'static str>;

    /// Passes if `holds`, and otherwise says what the value must be.
    pub fn must(holds: bool, be: &'static str) -> Verdict {
        if holds { Ok(()) } else { Err(be) }
    }

    /// Finite and above 0.
    pub fn positive(value: &f64) -> Verdict {
        must(*value > 0.0 && value.is_finite(), "a positive number")
    }

    /// Finite and at least 0.
    pub fn non_negative(value: &f64) -> Verdict {
        must(*value >= 0.0 && value.is_finite(), "zero or a positive number")
    }

    /// At least 0 and below 1.
    pub fn fraction(value: &f64) -> Verdict {
        must((0.0..1.0).contains(value), "at least 0 and below 1")
    }

    /// A count of things that are each held in memory.
    pub fn count(value: &usize) -> Verdict {
        must((1..=100_000).contains(value), "from 1 to 100000")
    }

    /// A limit on iterations.
    pub fn at_least_one(value: &usize) -> Verdict {
        must(*value >= 1, "at least 1")
    }
}

/// Declares a struct of settings once: its fields, defaults, builder, serde form, help and rules.
#[doc(hidden)]
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:expr $(=> $rule:expr)?,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        $visibility struct $name {
            $($field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        #[allow(dead_code, reason = "a private struct may be set by name only")]
        impl $name {
            $(
                $(#[doc = $help])+
                #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
                #[must_use]
                $visibility fn $field(mut self, value: $type) -> Self {
                    self.$field = value;
                    self
                }
            )*
        }

        impl $crate::internal::Declared for $name {
            const HELP: &'static [(&'static str, &'static str)] = &[$((stringify!($field), concat!($($help),+)),)*];

            fn validate(&self) -> $crate::Result<()> {
                $($(
                    let rule: fn(&$type) -> $crate::internal::rules::Verdict = $rule;
                    rule(&self.$field).map_err(|be| {
                        let detail = format!("must be {be}, and is {:?}", self.$field);
                        let place = $crate::Place::Setting(stringify!($field).to_owned());
                        $crate::Error::new($crate::ErrorKind::Setting, detail).at(place)
                    })?;
                )?)*
                Ok(())
            }
        }
    };
}
