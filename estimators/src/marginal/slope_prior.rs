//! The setting `prior`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::core::{SettingKind, SettingType};

/// The prior on the slopes of a [`Marginal`](crate::Marginal).
///
/// In files and on the command line this is `auto`, `none` or a number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum SlopePrior {
    /// None where the data determines the slopes, and otherwise a deviation that is estimated from it.
    Auto,
    /// Plain maximum likelihood.
    None,
    /// A normal prior with this standard deviation about the columns' common slopes.
    Deviation(f64),
}

impl From<f64> for SlopePrior {
    fn from(deviation: f64) -> Self {
        Self::Deviation(deviation)
    }
}

impl Serialize for SlopePrior {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::None => serializer.serialize_str("none"),
            Self::Deviation(deviation) => serializer.serialize_f64(deviation),
        }
    }
}

impl<'de> Deserialize<'de> for SlopePrior {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (value.as_str(), value.as_f64()) {
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("none"), _) => Ok(Self::None),
            (_, Some(deviation)) => Ok(Self::Deviation(deviation)),
            _ => Err(D::Error::custom(format!("expected a number, auto or none, not {value}"))),
        }
    }
}

impl SettingType for SlopePrior {
    fn kind() -> SettingKind {
        let words = SettingKind::Choice(vec!["auto".to_owned(), "none".to_owned()]);
        SettingKind::Either([SettingKind::Number, words].into())
    }

    fn numbers(&self) -> Vec<f64> {
        if let Self::Deviation(deviation) = self { vec![*deviation] } else { Vec::new() }
    }
}
