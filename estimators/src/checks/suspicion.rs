//! A sign of a mistake in the data, and how sure it is.

use crate::core::{Error, Place, Remedy, Warning};

/// A sign of a mistake in the data.
#[derive(Clone, Debug)]
pub enum Suspicion {
    /// The data could be right as it stands, so the fit goes on.
    Possible(Warning),
    /// Real data hardly ever looks like this, and a fit would be wrong, so it is refused.
    Certain(Warning),
}

impl Suspicion {
    pub(super) fn new(warning: Warning, is_certain: bool) -> Self {
        if is_certain { Self::Certain(warning) } else { Self::Possible(warning) }
    }

    /// Returns the same suspicion about another `place`.
    pub(super) fn at(self, place: Place) -> Self {
        match self {
            Self::Possible(warning) => Self::Possible(warning.at(place)),
            Self::Certain(warning) => Self::Certain(warning.at(place)),
        }
    }

    /// Returns the warning of a possible mistake. A certain one becomes an error, with the added
    /// remedy of fitting the data as it is.
    pub fn into_result(self) -> Result<Warning, Error> {
        match self {
            Self::Possible(warning) => Ok(warning),
            Self::Certain(warning) => Err(Error::data(warning.detail())
                .at(warning.place().clone())
                .with_remedies(warning.remedies().iter().cloned())
                .with_remedy(Remedy::FitAsIs)),
        }
    }
}
