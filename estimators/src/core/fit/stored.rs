//! Saving and loading the built-in fits as JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interface::Fit;
use crate::core::message::{Error, ErrorKind, Result};

/// A number in full precision takes about 24 bytes of JSON, and a fit stores both a basis and loadings.
const BYTES_PER_LOADING: usize = 48;

/// Room for the intercepts and other vectors of a fit, counted as extra columns of its loadings.
const EXTRA_COLUMNS: usize = 3;

/// A fit that can be saved. Its serde form is a stored format, so a new field needs a default.
pub(crate) trait Stored: Fit + Serialize + DeserializeOwned {
    /// Whether the parts agree in shape and range, so that no method of a loaded fit can panic.
    fn is_valid(&self) -> bool;

    /// Implements [`Fit::save`].
    fn to_json(&self) -> Result<String> {
        // Reserving the space avoids the second copy that growing the buffer would take.
        let capacity = self
            .basis()
            .map_or(0, |basis| BYTES_PER_LOADING * basis.nrows() * (basis.ncols() + EXTRA_COLUMNS));
        let mut text = Vec::with_capacity(capacity);
        let failed = |error: &dyn std::fmt::Display| {
            Error::numerical(format!("the fit cannot be saved: {error}"))
        };
        serde_json::to_writer(&mut text, self).map_err(|error| failed(&error))?;
        String::from_utf8(text).map_err(|error| failed(&error))
    }

    /// Implements [`Estimator::load`](crate::Estimator::load), and refuses a fit that is not valid.
    fn load(saved: &str) -> Result<Box<dyn Fit>> {
        let damaged = |cause: &str| {
            Error::new(ErrorKind::Saved, format!("the saved fit is damaged: {cause}"))
        };
        let fit: Self = serde_json::from_str(saved).map_err(|error| damaged(&error.to_string()))?;
        if !fit.is_valid() {
            return Err(damaged("its parts do not fit together"));
        }
        Ok(Box::new(fit))
    }
}
