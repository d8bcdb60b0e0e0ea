//! A setting that the estimator chooses unless it is given.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::description::{IntoSetting, SettingKind, SettingType};

/// A value, or `Auto(None)` to let the estimator choose. In files and on the command line that is the word `auto`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Auto<T>(pub Option<T>);

impl<T> From<T> for Auto<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> IntoSetting<Auto<T>> for T {
    fn into_setting(self) -> Auto<T> {
        Auto(Some(self))
    }
}

impl<T: Serialize> Serialize for Auto<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(serializer),
            None => serializer.serialize_str("auto"),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Auto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            word if word == "auto" => Ok(Self(None)),
            value => T::deserialize(value).map(Self::from).map_err(D::Error::custom),
        }
    }
}

impl<T: SettingType> SettingType for Auto<T> {
    fn kind() -> SettingKind {
        SettingKind::Either([T::kind(), SettingKind::Choice(vec!["auto".to_owned()])].into())
    }

    fn numbers(&self) -> Vec<f64> {
        self.0.numbers()
    }
}
