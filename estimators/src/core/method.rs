//! The glue from a built-in, typed method to an [`Estimator`](crate::Estimator).

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::accepts::Accepts;
use super::context::Context;
use super::data::Data;
use super::declare::Declared;
use super::error::{Error, ErrorKind, Result};
use super::estimator::{Offers, Size};
use super::fit::Fit;
use super::noise::Observation;
use super::report::Guess;

/// A built-in estimator. `estimator!` derives its typed `fit` and its [`Estimator`] from this.
pub(crate) trait Method: Declared {
    type Fit: Stored;

    const NAME: &'static str;
    const SUMMARY: &'static str;
    const ASSUMES: &'static str;
    const CITATION: &'static str;
    const SHARED_STREAM: Option<&'static str> = None;

    /// See [`Estimator::added_settings`](crate::Estimator::added_settings). Values are text, as after `--set`.
    const ADDED_SETTINGS: &'static [(&'static str, &'static str)] = &[];

    fn takes(&self) -> Accepts {
        Accepts::default()
    }

    /// See [`Estimator::joint_likelihood`](crate::Estimator::joint_likelihood).
    fn law(&self) -> Option<Observation> {
        None
    }

    /// See [`Estimator::guesses`](crate::Estimator::guesses).
    fn guessed(&self, _data: &Data<'_>) -> Vec<Guess> {
        Vec::new()
    }

    /// The bytes that a fit needs beyond the usual.
    fn extra_memory(&self, _size: Size) -> f64 {
        0.0
    }

    /// The algorithm, given valid settings and input that it [takes](Self::takes).
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Self::Fit>;
}

/// A fit that can be saved. Its serde form is a stored format: add fields only with a default.
pub(crate) trait Stored: Fit + Serialize + DeserializeOwned {
    const OFFERS: Offers = Offers::DECODER;

    /// Whether the parts agree in shape and range, so that no method of a loaded fit can panic.
    fn is_whole(&self) -> bool;

    fn to_json(&self) -> Result<String> {
        // Room for a basis and loadings in full digits, since growing to that would take as much again.
        let mut text = Vec::with_capacity(
            self.basis().map_or(0, |basis| 48 * basis.nrows() * (basis.ncols() + 3)),
        );
        let failed = |error: &dyn std::fmt::Display| {
            Error::numerical(format!("the fit cannot be saved: {error}"))
        };
        serde_json::to_writer(&mut text, self).map_err(|error| failed(&error))?;
        String::from_utf8(text).map_err(|error| failed(&error))
    }

    fn from_json(saved: &str) -> Result<Self> {
        let damaged = |cause: &str| {
            Error::new(ErrorKind::Saved, format!("the saved fit is damaged: {cause}"))
        };
        let fit: Self = serde_json::from_str(saved).map_err(|error| damaged(&error.to_string()))?;
        if fit.is_whole() { Ok(fit) } else { Err(damaged("its parts do not fit together")) }
    }
}

/// Gives a [`Method`] its typed `fit` and `fit_with`, and makes it an [`Estimator`].
macro_rules! estimator {
    ($method:ty => $fit:ty) => {
        const _: () = {
            use $crate::core::*;

            impl $method {
                /// Fits `data` at `rank`, with seed 0 on all cores.
                pub fn fit(&self, data: &Data<'_>, rank: usize) -> Result<$fit> {
                    self.fit_with(data, rank, &Context::default())
                }

                /// Fits `data` at `rank` under `context`.
                pub fn fit_with(
                    &self,
                    data: &Data<'_>,
                    rank: usize,
                    context: &Context,
                ) -> Result<$fit> {
                    self.validate()?;
                    self.takes().check(Self::NAME, data, rank)?;
                    (self as &dyn Estimator).require_memory(data, rank, context)?;
                    context.checkpoint(0, 0)?;
                    let fit = self.run(data, rank, context)?;
                    check_result(&fit, data, rank)?;
                    Ok(fit)
                }
            }

            impl Estimator for $method {
                fn name(&self) -> &str {
                    Self::NAME
                }

                fn estimate(
                    &self,
                    data: &Data<'_>,
                    rank: usize,
                    context: &Context,
                ) -> Result<Box<dyn Fit>> {
                    self.validate()?;
                    Ok(Box::new(self.run(data, rank, context)?))
                }

                fn summary(&self) -> &str {
                    Self::SUMMARY
                }

                fn assumes(&self) -> &str {
                    Self::ASSUMES
                }

                fn citation(&self) -> &str {
                    Self::CITATION
                }

                fn accepts(&self) -> Accepts {
                    self.takes()
                }

                fn offers(&self) -> Offers {
                    <$fit as Stored>::OFFERS
                }

                fn settings(&self) -> Settings {
                    Settings::of(self)
                }

                fn help(&self, name: &str) -> Option<&str> {
                    Self::help_of(name)
                }

                fn describe(&self) -> Vec<Setting> {
                    Self::described().to_vec()
                }

                fn joint_likelihood(&self) -> Option<Observation> {
                    self.law()
                }

                fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
                    self.guessed(data)
                }

                fn memory(&self, size: Size) -> f64 {
                    size.usual_memory(self.takes()) + self.extra_memory(size)
                }

                fn configured(&self, settings: &Settings) -> Result<Box<dyn Estimator>> {
                    Ok(Box::new(self.updated(settings)?))
                }

                fn added_settings(&self) -> Settings {
                    let added = Self::ADDED_SETTINGS.iter();
                    added.fold(Settings::default(), |all, (name, value)| all.with(name, value))
                }

                fn shared_stream(&self) -> Option<&str> {
                    Self::SHARED_STREAM
                }

                fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
                    Ok(Box::new(<$fit>::from_json(saved)?))
                }
            }
        };
    };
}

pub(crate) use estimator;
