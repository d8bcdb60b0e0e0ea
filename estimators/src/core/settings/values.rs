//! The values of settings, by name, as files and the command line give them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::core::message::{Error, Result};
use crate::words::{reword_serde_error, unknown_name};

/// Values for an estimator's or a data model's settings, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Settings(Map<String, Value>);

impl Settings {
    /// Sets `name` from text as typed on a command line: `true`, `0.5`, `em`, `1,2` or `[1, 2]`.
    #[must_use]
    pub fn with(mut self, name: &str, text: &str) -> Self {
        self.0.insert(name.to_owned(), parse_value(text));
        self
    }

    /// The value of `name` as text that [`Settings::with`] reads back.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).map(format_value)
    }

    /// A typed `value` as text that [`Settings::with`] reads back.
    pub fn text_of(value: impl Serialize) -> String {
        format_value(&serde_json::to_value(value).unwrap_or_default())
    }

    /// Sets `name` to a typed `value`.
    #[must_use]
    pub fn with_value(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    /// The value of `name`, if it has one of this type.
    pub fn value<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.0.get(name)?).ok()
    }

    /// Merges in `others`, whose values replace those of the same names.
    #[must_use]
    pub fn overridden_by(mut self, others: &Self) -> Self {
        self.0.extend(others.0.clone());
        self
    }

    /// The names that have a value.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The values of the fields of a struct of settings. Anything but a struct or a map has none.
    pub fn of(settings: &impl Serialize) -> Self {
        match serde_json::to_value(settings) {
            Ok(Value::Object(fields)) => Self(fields),
            _ => Self::default(),
        }
    }

    /// Returns a copy of the struct `current` with these values in place of its own.
    ///
    /// An unknown name or a wrong type is refused.
    pub fn apply<T: Serialize + DeserializeOwned + Clone>(&self, current: &T) -> Result<T> {
        let mut fields = Self::of(current).0;
        let mut updated = current.clone();
        for (name, value) in &self.0 {
            if !fields.contains_key(name) {
                let known: Vec<&str> = fields.keys().map(String::as_str).collect();
                return Err(unknown_setting(name, &known));
            }
            let mut try_value = |value: Value| {
                fields.insert(name.clone(), value);
                serde_json::from_value::<T>(Value::Object(fields.clone()))
            };
            // A lone number also stands for a list of one.
            updated = try_value(value.clone())
                .or_else(|error| try_value(Value::Array(vec![value.clone()])).map_err(|_| error))
                .map_err(|error| Error::setting(name, reword_serde_error(&error.to_string())))?;
        }
        Ok(updated)
    }

    /// Returns an unknown-setting error if any name has a value. An estimator or a data model
    /// without settings calls it.
    pub fn refuse_all(&self) -> Result<()> {
        match self.names().next() {
            Some(name) => Err(unknown_setting(name, &[])),
            None => Ok(()),
        }
    }
}

fn unknown_setting(name: &str, known: &[&str]) -> Error {
    Error::setting(name, unknown_name("name", name, known))
}

/// Reads JSON, a number such as `.5`, or a list without brackets. Anything else is a string.
fn parse_value(text: &str) -> Value {
    if let Ok(value) = serde_json::from_str(text) {
        return value;
    }
    if let Some(number) = text.parse().ok().and_then(serde_json::Number::from_f64) {
        return Value::Number(number);
    }
    if text.contains(',')
        && let Ok(list) = serde_json::from_str(&format!("[{text}]"))
    {
        return list;
    }
    Value::String(text.to_owned())
}

/// Writes a string without its quotes, and any other value as JSON.
fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
