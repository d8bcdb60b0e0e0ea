//! The values of settings, by name, as files and the command line give them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::core::message::{Error, ErrorKind, Place, Result};
use crate::words::{plain_words, unknown_name};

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

    /// These values, with those of `others` in their place.
    #[must_use]
    pub fn overridden_by(mut self, others: &Self) -> Self {
        self.0.extend(others.0.clone());
        self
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
