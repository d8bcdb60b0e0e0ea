//! The lengths, colours and texts that a figure's options are written in.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use latentkit_estimators::words::quoted;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Each unit of length, with its size in points of 1/72 inch.
const UNITS: [(&str, f64); 4] =
    [("in", 72.0), ("cm", 72.0 / 2.54), ("mm", 72.0 / 25.4), ("pt", 1.0)];

/// A length on paper, written with its unit as in `"3.3in"` or `"85mm"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Length {
    /// The length in points of 1/72 inch.
    pub points: f64,
}

impl TryFrom<Value> for Length {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let text = written.as_str().unwrap_or_default().trim();
        let in_points = |&(unit, size): &(&str, f64)| {
            Some(size * text.strip_suffix(unit)?.trim_end().parse::<f64>().ok()?)
        };
        match UNITS.iter().find_map(in_points) {
            Some(points) if points > 0.0 && points.is_finite() => Ok(Self { points }),
            _ => Err(format!(
                "a length must be a positive number with the unit in, cm, mm or pt, such \
                    as \"3.3in\", and not {written}"
            )),
        }
    }
}

impl From<Length> for String {
    fn from(length: Length) -> Self {
        format!("{}pt", length.points)
    }
}

/// The size of text, written as a number of points or as a [`Length`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "f64")]
pub struct FontSize {
    /// The size in points.
    pub points: f64,
}

impl TryFrom<Value> for FontSize {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let points = match written.as_f64() {
            Some(points) => points,
            None => Length::try_from(written)?.points,
        };
        Ok(Self { points })
    }
}

impl From<FontSize> for f64 {
    fn from(size: FontSize) -> Self {
        size.points
    }
}

/// An opaque colour as its red, green and blue, written as in CSS: `"#0072b2"` or `"navy"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Colour(pub [u8; 3]);

impl FromStr for Colour {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The parser is for ASCII, and may cut any other character in two.
        let parsed = text.is_ascii().then(|| text.parse::<svgtypes::Color>());
        match parsed {
            Some(Ok(colour)) if colour.alpha == u8::MAX => {
                Ok(Self([colour.red, colour.green, colour.blue]))
            }
            _ => Err(format!(
                "{} is not an opaque colour; write one as \"#0072b2\", or by its name in CSS, such \
                 as \"navy\"",
                quoted(text)
            )),
        }
    }
}

impl TryFrom<String> for Colour {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

impl From<Colour> for String {
    fn from(colour: Colour) -> Self {
        colour.to_string()
    }
}

/// The colours that the user chooses for a figure's curves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Colours {
    /// The colours of the first curves, in the order of the legend.
    InOrder(Vec<Colour>),
    /// For an estimator's id, or its id and swept values, its colour.
    ByName(BTreeMap<String, Colour>),
}

impl TryFrom<Value> for Colours {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let colours = match written {
            Value::Array(_) => serde_json::from_value(written).map(Self::InOrder),
            Value::Object(_) => serde_json::from_value(written).map(Self::ByName),
            _ => return Err("`colours` must be a list, or a table by estimator".to_owned()),
        };
        colours.map_err(|error| error.to_string())
    }
}

/// What becomes of a figure's title or caption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a title or a caption must be true, false or its text")]
pub enum Wording {
    /// Whether the usual text is shown.
    Usual(bool),
    /// The user's own text.
    Own(String),
}
