//! The estimator as studies and the command line see it, and the glue from a typed method to that.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::accepts::Accepts;
use super::context::Context;
use super::data::Data;
use super::error::{Error, ErrorKind, Result};
use super::fit::Fit;
use super::settings::{Declared, Settings};

/// A way of estimating latent structure, with its settings.
///
/// Implement [`name`](Self::name) and [`estimate`](Self::estimate) to bring your own into a study.
/// To run one, call `fit` or `fit_with` on the `dyn Estimator`: they check the input first.
pub trait Estimator: Send + Sync {
    /// The name in study files and on the command line.
    fn name(&self) -> &str;

    /// The method itself, given input that has been checked against [`accepts`](Self::accepts).
    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>>;

    /// One line on what it does.
    fn summary(&self) -> &str {
        ""
    }

    /// What it assumes, and when it is consistent.
    fn assumes(&self) -> &str {
        ""
    }

    /// The kinds of input it takes.
    fn accepts(&self) -> Accepts {
        Accepts::default()
    }

    /// The current value of every setting.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// What the setting `name` does.
    fn help(&self, _name: &str) -> Option<&str> {
        None
    }

    /// A copy with `settings` applied; see [`Settings::apply`]. Called only when there are some.
    fn configured(&self, settings: &Settings) -> Result<Box<dyn Estimator>> {
        settings.refuse_all()?;
        Err(Error::unsupported(format!("`{}` has no settings", self.name())))
    }

    /// In a study, estimators that give the same name here get the same seed and may share work.
    fn shared_stream(&self) -> Option<&str> {
        None
    }

    /// Reads back what [`Fit::save`] wrote.
    fn load(&self, _saved: &str) -> Result<Box<dyn Fit>> {
        Err(Error::unsupported(format!("`{}` cannot load saved fits", self.name())))
    }
}

impl dyn Estimator + '_ {
    /// Checks `data` and fits it with seed 0 on all cores.
    pub fn fit(&self, data: &Data<'_>, rank: usize) -> Result<Box<dyn Fit>> {
        self.fit_with(data, rank, &Context::default())
    }

    /// Checks `data` and fits it under `context`.
    pub fn fit_with(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Box<dyn Fit>> {
        self.accepts().check(self.name(), data, rank)?;
        context.checkpoint(0, 0)?;
        let fit = self.estimate(data, rank, context)?;
        check_result(fit.as_ref(), data, rank)?;
        Ok(fit)
    }
}

/// Keeps a broken result from passing for a fit.
pub(crate) fn check_result(fit: &dyn Fit, data: &Data<'_>, rank: usize) -> Result<()> {
    let matrices = [fit.basis(), fit.loadings()];
    let expected = (data.columns(), rank);
    if let Some(found) =
        matrices.iter().flatten().map(|m| m.shape()).find(|&shape| shape != expected)
    {
        return Err(Error::numerical(format!(
            "the estimator gave a basis of shape {found:?}, not {expected:?}"
        )));
    }
    let finite = fit.report().objective.is_none_or(f64::is_finite)
        && matrices.iter().flatten().all(|m| m.is_all_finite());
    if !finite {
        return Err(Error::numerical("the fit broke down: its result is not finite"));
    }
    Ok(())
}

/// A built-in estimator. `estimator!` derives its typed `fit` and its [`Estimator`] from this.
pub(crate) trait Method: Declared {
    type Fit: Stored;

    const NAME: &'static str;
    const SUMMARY: &'static str;
    const ASSUMES: &'static str;
    const SHARED_STREAM: Option<&'static str> = None;

    fn takes(&self) -> Accepts;

    /// The algorithm, given valid settings and input that it [takes](Self::takes).
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Self::Fit>;
}

/// A fit that can be saved. Its serde form is a stored format: add fields only with a default.
pub(crate) trait Stored: Fit + Serialize + DeserializeOwned {
    /// Whether the parts agree in shape and range, so that no method of a loaded fit can panic.
    fn is_whole(&self) -> bool;

    fn to_json(&self) -> Result<String> {
        serde_json::to_string(self)
            .map_err(|error| Error::numerical(format!("the fit cannot be saved: {error}")))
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
            use $crate::interface::estimator::{Method, Stored, check_result};
            use $crate::interface::settings::Declared;
            use $crate::{Accepts, Context, Data, Estimator, Fit, Result, Settings};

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

                fn accepts(&self) -> Accepts {
                    self.takes()
                }

                fn settings(&self) -> Settings {
                    Settings::of(self)
                }

                fn help(&self, name: &str) -> Option<&str> {
                    <Self as Declared>::help(name)
                }

                fn configured(&self, settings: &Settings) -> Result<Box<dyn Estimator>> {
                    Ok(Box::new(self.updated(settings)?))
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
