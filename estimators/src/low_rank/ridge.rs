//! The ridge of the logistic and Poisson estimators, and its choice on held-out cells.

use faer::Mat;
use rand::RngExt;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::interface::settings::rules::{Verdict, non_negative};
use crate::{Context, Data, Error, Fit, Result};

/// The weight of (‖U‖² + ‖V‖²)/2 in an objective.
///
/// In files and on the command line this is a number, `auto` or `held-out`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ridge {
    /// σ(√n + √d)/4, where σ² is the mean weighted variance of a cell under intercepts alone.
    ///
    /// A ridge of σ(√n + √d) would just remove a component of pure noise.
    Auto,
    /// The multiple of `Auto`, from 4 down to 1/16 by halves, that best predicts a tenth of the cells held out.
    HeldOut,
    /// This value. At 0 the fit is plain maximum likelihood, which often has no finite optimum.
    Fixed(f64),
}

impl From<f64> for Ridge {
    fn from(value: f64) -> Self {
        Self::Fixed(value)
    }
}

impl Serialize for Ridge {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::HeldOut => serializer.serialize_str("held-out"),
            Self::Fixed(value) => serializer.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for Ridge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (value.as_str(), value.as_f64()) {
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("held-out"), _) => Ok(Self::HeldOut),
            (_, Some(number)) => Ok(Self::Fixed(number)),
            _ => Err(D::Error::custom(format!("expected a number, auto or held-out, not {value}"))),
        }
    }
}

impl Ridge {
    pub(super) fn is_valid(&self) -> Verdict {
        if let Self::Fixed(value) = self { non_negative(value) } else { Ok(()) }
    }
}

/// [`Ridge::Auto`] for n × d cells whose weighted variances average `variance`.
pub(super) fn automatic(n: f64, d: f64, variance: f64) -> f64 {
    0.25 * variance.sqrt() * (n.sqrt() + d.sqrt())
}

const HELD_OUT_SHARE: f64 = 0.1;
const MULTIPLES: [f64; 7] = [4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625];

/// Far from the streams of the starts.
const HOLD_OUT_STREAM: u64 = 1 << 32;

/// Each multiple of `automatic`, with the mean loss on held-out cells of the `fit` to the rest.
///
/// Cells are held out by their weights, so that offsets from row totals stay as they are.
pub(super) fn held_out_path<F: Fit>(
    data: &Data<'_>,
    automatic: f64,
    context: &Context,
    fit: impl Fn(&Data<'_>, f64) -> Result<F>,
) -> Result<Vec<(f64, f64)>> {
    let (values, mut rng) = (data.values(), context.rng(HOLD_OUT_STREAM));
    let weight = |i, j| data.weights().map_or(1.0, |weights| weights[(i, j)]);
    let is_observed = |i, j| !f64::is_nan(values[(i, j)]) && weight(i, j) > 0.0;
    let mut weights = Mat::from_fn(data.rows(), data.columns(), weight);
    let mut held_out = Vec::new();
    for j in 0..data.columns() {
        // Every column keeps its first cell.
        for i in (0..data.rows()).filter(|&i| is_observed(i, j)).skip(1) {
            if rng.random_bool(HELD_OUT_SHARE) {
                weights[(i, j)] = 0.0;
                held_out.push((i, j));
            }
        }
    }
    let training = data.clone().with_weights(weights.as_ref())?;
    let mean_loss = |multiple: &f64| {
        let ridge = multiple * automatic;
        let fit = fit(&training, ridge)?;
        let fitted = fit.reconstruct(&training)?;
        let (mut loss, mut total) = (0.0, 0.0);
        for &(i, j) in held_out.iter().filter(|&&cell| !fitted[cell].is_nan()) {
            loss += weight(i, j) * fit.cell_loss(values[(i, j)], fitted[(i, j)]);
            total += weight(i, j);
        }
        if total == 0.0 {
            return Err(Error::setting(
                "ridge",
                "there are too few cells to hold any out; give a number",
            ));
        }
        Ok((ridge, (loss / total).min(f64::MAX)))
    };
    MULTIPLES.iter().map(mean_loss).collect()
}
