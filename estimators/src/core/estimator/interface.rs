//! The trait that every estimator implements, whether it is built in or a user's own.

use std::any::Any;

use super::observation::Observation;
use super::size::Size;
use crate::core::context::{Context, memory};
use crate::core::data::{Accepts, Data};
use crate::core::fit::{Fit, Guess};
use crate::core::message::{Error, Result};
use crate::core::settings::{Setting, Settings};

/// A method of estimating latent structure, together with its settings.
///
/// Only [`name`](Self::name) and [`estimate`](Self::estimate) are required. If the type is declared with
/// [`settings!`](crate::settings), [`declared_settings!`](crate::declared_settings) writes the methods
/// for its settings. To run an estimator, call `fit` or `fit_with`, which check the input first.
pub trait Estimator: Send + Sync {
    /// The name in study files and on the command line.
    fn name(&self) -> &str;

    /// Fits `data` at `rank`. The settings and the input have already been checked.
    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>>;

    /// A one-line description of the method.
    fn summary(&self) -> &str {
        ""
    }

    /// What the method assumes, and when it is consistent.
    fn assumes(&self) -> &str {
        ""
    }

    /// The paper to cite for the method.
    fn citation(&self) -> &str {
        ""
    }

    /// The kinds of input that it takes. The default is complete rows of real numbers.
    fn accepts(&self) -> Accepts {
        Accepts::default()
    }

    /// Which optional methods its fits implement.
    fn offers(&self) -> Offers {
        Offers::default()
    }

    /// The current value of every setting.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// The type, range, default, help and [`Role`](crate::Role) of each setting.
    ///
    /// The default infers the types from the current values, and gives no setting a role.
    fn describe(&self) -> Vec<Setting> {
        Setting::inferred(&self.settings())
    }

    /// Refuses settings that are out of range. It is called before every fit.
    fn check_settings(&self) -> Result<()> {
        Ok(())
    }

    /// Returns a copy with `settings` applied; see [`Settings::apply`]. `settings` is never empty.
    fn configured(&self, settings: &Settings) -> Result<Box<dyn Estimator>> {
        settings.refuse_all()?;
        Err(Error::unsupported(format!("`{}` has no settings", self.name())))
    }

    /// The settings that an earlier release lacked, each with the value that reproduces that release.
    ///
    /// Stored models and result folders list every setting that their release knew. One that was added
    /// later is absent there, and takes its value from here instead of from the default.
    fn added_settings(&self) -> Settings {
        Settings::default()
    }

    /// The settings that a fit of `data` would choose from the data.
    ///
    /// Cross-validation folds and bootstrap resamples are all fitted with these values held fixed.
    fn guesses(&self, _data: &Data<'_>) -> Vec<Guess> {
        Vec::new()
    }

    /// Whether a rank that is left unset is guessed as the numerical rank of the data, and not as 1.
    ///
    /// That suits a method whose fit at full rank is useful, as a supervised estimator's is.
    fn defaults_to_full_rank(&self) -> bool {
        self.accepts().targets
    }

    /// Whether it chooses the rank itself, and takes the requested rank as a hint at most.
    fn chooses_rank(&self) -> bool {
        false
    }

    /// The distribution of a cell given its signal, if the method is joint maximum likelihood under a known one.
    ///
    /// Data models compute population limits from it. Its scale does not matter.
    fn joint_likelihood(&self) -> Option<Observation> {
        None
    }

    /// A rough number of bytes that a fit of this `size` needs in addition to its data.
    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts())
    }

    /// A label for the version of its code, such as `2`. A study never mixes results of two revisions.
    ///
    /// Whatever this returns, a study refits a few stored data sets after a new build, and goes on only if they agree.
    fn revision(&self) -> String {
        String::new()
    }

    /// The name of a random stream. In a study, estimators with the same one get the same seed and may share work.
    fn shared_stream(&self) -> Option<&str> {
        None
    }

    /// Reads back what [`Fit::save`] wrote.
    fn load(&self, _saved: &str) -> Result<Box<dyn Fit>> {
        Err(Error::unsupported(format!("`{}` cannot load saved fits", self.name())))
    }
}

impl dyn Estimator + '_ {
    /// Checks `data` and fits it at `rank`, with seed 0 on all cores.
    pub fn fit(&self, data: &Data<'_>, rank: usize) -> Result<Box<dyn Fit>> {
        self.fit_with(data, rank, &Context::default())
    }

    /// Checks `data` and fits it at `rank`, with the seed and the threads of `context`.
    pub fn fit_with(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Box<dyn Fit>> {
        self.check_settings()?;
        self.accepts().check(self.name(), data, rank)?;
        self.require_memory(data, rank, context)?;
        context.checkpoint(0, 0)?;
        let fit = self.estimate(data, rank, context)?;
        let expected_rank = if self.chooses_rank() { fit.rank().unwrap_or(rank) } else { rank };
        check_result(fit.as_ref(), data.columns(), expected_rank)?;
        Ok(fit)
    }

    /// Returns a copy in which the [guesses](Estimator::guesses) for `data` are fixed, or `None` if there are none.
    pub fn with_guesses_for(&self, data: &Data<'_>) -> Result<Option<Box<dyn Estimator>>> {
        self.with_guesses(&self.guesses(data))
    }

    /// Returns a copy in which these `guesses` are fixed, or `None` if there are none.
    pub fn with_guesses(&self, guesses: &[Guess]) -> Result<Option<Box<dyn Estimator>>> {
        if guesses.is_empty() {
            return Ok(None);
        }
        let mut settings = Settings::default();
        for guess in guesses {
            settings = settings.with(&guess.setting, &guess.value);
        }
        self.configured(&settings).map(Some)
    }

    /// Refuses a fit of `data` that cannot be held in memory. If a sparse table must be made dense
    /// for it, `context` is notified.
    pub(crate) fn require_memory(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<()> {
        let (rows, columns) = data.shape();
        if !self.accepts().sparse {
            data.require_dense_memory(&format!("`{}`", self.name()), 1.0, context)?;
        }
        memory::require(self.memory(Size::new(data, rank, context.threads())), || {
            format!("`{}` at rank {rank} on {rows} rows × {columns} columns", self.name())
        })
    }
}

/// Refuses a fit whose basis or loadings are not `columns` × `rank`, or whose numbers are not finite.
fn check_result(fit: &dyn Fit, columns: usize, rank: usize) -> Result<()> {
    let mut is_finite = fit.report().objective.is_none_or(f64::is_finite);
    for matrix in [fit.basis(), fit.loadings()].into_iter().flatten() {
        if matrix.shape() != (columns, rank) {
            return Err(Error::numerical(format!(
                "the estimator gave a basis of {} × {}, not {columns} × {rank}",
                matrix.nrows(),
                matrix.ncols()
            )));
        }
        is_finite &= matrix.is_all_finite();
    }
    if !is_finite {
        return Err(Error::numerical("the fit failed numerically: its result is not finite"));
    }
    Ok(())
}

/// Recovers the concrete type of a fit.
pub(crate) fn downcast_fit<F: Fit>(fit: Box<dyn Fit>) -> Result<F> {
    match (fit as Box<dyn Any>).downcast::<F>() {
        Ok(fit) => Ok(*fit),
        Err(_) => Err(Error::unsupported("the estimator returned a fit of another type")),
    }
}

/// Gives an estimator `fit` and `fit_with` methods that need no import and return its own type of fit.
macro_rules! typed_fit {
    ($estimator:ty => $fit:ty) => {
        impl $estimator {
            /// Checks `data` and fits it at `rank`, with seed 0 on all cores.
            pub fn fit(&self, data: &$crate::Data<'_>, rank: usize) -> $crate::Result<$fit> {
                self.fit_with(data, rank, &$crate::Context::default())
            }

            /// Checks `data` and fits it at `rank`, with the seed and the threads of `context`.
            pub fn fit_with(
                &self,
                data: &$crate::Data<'_>,
                rank: usize,
                context: &$crate::Context,
            ) -> $crate::Result<$fit> {
                let fit = <dyn $crate::Estimator>::fit_with(self, data, rank, context)?;
                $crate::core::downcast_fit(fit)
            }
        }
    };
}

pub(crate) use typed_fit;

/// Which of the optional methods of [`Fit`] an estimator's fits implement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offers {
    /// Whether they implement [`Fit::decode`].
    pub decode: bool,
    /// Whether they implement [`Fit::log_likelihood`].
    pub log_likelihood: bool,
}

impl Offers {
    /// The fits implement [`Fit::decode`].
    pub const DECODE: Self = Self { decode: true, log_likelihood: false };

    /// The fits implement [`Fit::decode`] and [`Fit::log_likelihood`].
    pub const DECODE_AND_LIKELIHOOD: Self = Self { decode: true, log_likelihood: true };
}
