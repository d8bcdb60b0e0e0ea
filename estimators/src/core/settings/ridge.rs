//! The setting for the ridge penalty of the low-rank estimators.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::description::{IntoSetting, SettingKind, SettingType};

/// The weight of (‖U‖² + ‖V‖²)/2 in an objective.
///
/// In files and on the command line this is a number, `fading`, `auto` or `held-out`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ridge {
    /// σ(√n + √d)/4, where σ² is the mean weighted variance of a cell under intercepts alone.
    ///
    /// A ridge of σ(√n + √d) would just remove a component of pure noise.
    Auto,
    /// The multiple of `Auto` that best predicts a tenth of the cells held out.
    HeldOut,
    /// A ridge that does not grow with n, so that its effect fades.
    ///
    /// Under additive noise it follows the size of the noise if cells are missing, and is 0 otherwise.
    /// For binary data and counts it is 1, a standard normal prior on the scores and the loadings.
    Fading,
    /// This value. At 0 the fit is plain maximum likelihood, which often has no finite optimum.
    Fixed(f64),
}

impl IntoSetting<Ridge> for f64 {
    fn into_setting(self) -> Ridge {
        Ridge::Fixed(self)
    }
}

impl Serialize for Ridge {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::HeldOut => serializer.serialize_str("held-out"),
            Self::Fading => serializer.serialize_str("fading"),
            Self::Fixed(value) => serializer.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for Ridge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (value.as_str(), value.as_f64()) {
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("held-out"), _) => Ok(Self::HeldOut),
            (Some("fading"), _) => Ok(Self::Fading),
            (_, Some(number)) => Ok(Self::Fixed(number)),
            _ => Err(D::Error::custom(format!(
                "expected a number, fading, auto or held-out, not {value}"
            ))),
        }
    }
}

impl SettingType for Ridge {
    fn kind() -> SettingKind {
        let words = SettingKind::Choice(["fading", "auto", "held-out"].map(str::to_owned).into());
        SettingKind::Either([SettingKind::Number, words].into())
    }

    fn numbers(&self) -> Vec<f64> {
        if let Self::Fixed(value) = self { vec![*value] } else { Vec::new() }
    }
}
