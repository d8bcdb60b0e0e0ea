//! The estimator as studies and the command line see it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::accepts::Accepts;
use super::context::Context;
use super::data::Data;
use super::description::{Role, Setting};
use super::error::{Error, Result};
use super::fit::Fit;
use super::memory;
use super::noise::Observation;
use super::report::Guess;
use super::values::Settings;

/// The size of a fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// n
    pub rows: usize,
    /// d
    pub columns: usize,
    /// k
    pub rank: usize,
    /// Whether any cell is missing.
    pub missing: bool,
    /// The threads that the fit may use.
    pub threads: usize,
    /// The number of listed cells, if the table is sparse.
    pub listed: Option<usize>,
    /// The number of columns of the targets.
    pub tasks: usize,
}

impl Size {
    /// Of a fit of `data` at `rank` on these `threads`.
    pub(crate) fn of(data: &Data<'_>, rank: usize, threads: usize) -> Self {
        let ((rows, columns), missing) = (data.shape(), data.missing_cells() > 0);
        let listed = data.sparse().map(|table| table.listed().len());
        let tasks = data.targets().map_or(0, |targets| targets.ncols());
        Self { rows, columns, rank, missing, threads, listed, tasks }
    }

    /// The bytes of the results, and of two working copies of the data unless its covariance will do.
    pub(crate) fn usual_memory(self, accepts: Accepts) -> f64 {
        let [n, d, k] = [self.rows, self.columns, self.rank.min(self.columns)].map(|x| x as f64);
        let copies = if accepts.covariance { 0.0 } else { 2.0 };
        let cells = match self.listed {
            Some(listed) if accepts.sparse => 2.5 * listed as f64,
            listed => (copies + f64::from(listed.is_some())) * n * d,
        };
        8.0 * (3.0 * (n + d) * k + cells)
    }
}

/// Which of the optional methods of [`Fit`] an estimator's fits have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offers {
    /// [`Fit::decode`]
    pub decode: bool,
    /// [`Fit::log_likelihood`]
    pub log_likelihood: bool,
}

impl Offers {
    pub(crate) const NOTHING: Self = Self { decode: false, log_likelihood: false };
    pub(crate) const DECODER: Self = Self { decode: true, ..Self::NOTHING };
    pub(crate) const BOTH: Self = Self { log_likelihood: true, ..Self::DECODER };
}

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

    /// The paper to cite for the method.
    fn citation(&self) -> &str {
        ""
    }

    /// The kinds of input it takes.
    fn accepts(&self) -> Accepts {
        Accepts::default()
    }

    /// What its fits can do beside scoring rows.
    fn offers(&self) -> Offers {
        Offers::default()
    }

    /// The current value of every setting.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// What the setting `name` does.
    fn help(&self, _name: &str) -> Option<&str> {
        None
    }

    /// Each setting's type, range, default, help and [`Role`]. [`settings!`](crate::settings) gives them.
    ///
    /// The default infers them, and gives each role to the setting of its usual name.
    fn describe(&self) -> Vec<Setting> {
        Setting::inferred(&self.settings(), |name| self.help(name))
    }

    /// The law of a cell, if this is joint maximum likelihood under a known one, whatever its scale.
    ///
    /// Data models compute population limits from it.
    fn joint_likelihood(&self) -> Option<Observation> {
        None
    }

    /// The settings that a fit of `data` would guess. Folds and resamples are all fitted with these.
    fn guesses(&self, _data: &Data<'_>) -> Vec<Guess> {
        Vec::new()
    }

    /// Whether it picks the rank itself, and takes the one asked as a hint at most.
    fn chooses_rank(&self) -> bool {
        false
    }

    /// What tells one version of its code from another, such as `2`. A study never mixes the rows of two.
    ///
    /// Whatever this says, after a new build a study refits a few stored data sets, and goes on only if they agree.
    fn revision(&self) -> String {
        String::new()
    }

    /// The bytes that a fit of this `size` needs beside its data, roughly.
    fn memory(&self, size: Size) -> f64 {
        size.usual_memory(self.accepts())
    }

    /// A copy with `settings` applied; see [`Settings::apply`]. Called only when there are some.
    fn configured(&self, settings: &Settings) -> Result<Box<dyn Estimator>> {
        settings.refuse_all()?;
        Err(Error::unsupported(format!("`{}` has no settings", self.name())))
    }

    /// The settings that an earlier release lacked, each with the value that reproduces that release.
    ///
    /// Stored models and result folders list every setting that their release knew. One that was added
    /// later is absent there, and takes its value from here instead of from today's default.
    fn added_settings(&self) -> Settings {
        Settings::default()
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
    /// The value of the setting that has this `role`, if there is one.
    pub fn setting<T: DeserializeOwned>(&self, role: Role) -> Option<T> {
        self.settings().value(&self.name_of(role)?)
    }

    /// A copy in which the setting that has this `role` is `value`.
    pub fn with_setting(&self, role: Role, value: impl Serialize) -> Result<Box<dyn Estimator>> {
        let lacking = || Error::unsupported(format!("`{}` has no such setting", self.name()));
        self.configured(
            &Settings::default().with_value(&self.name_of(role).ok_or_else(lacking)?, value),
        )
    }

    /// A copy with its [`guesses`](Estimator::guesses) for `data` written in, if it has any.
    pub fn settled(&self, data: &Data<'_>) -> Result<Option<Box<dyn Estimator>>> {
        self.with_guesses(&self.guesses(data))
    }

    /// A copy with these `guesses` written in, if there are any.
    pub fn with_guesses(&self, guesses: &[Guess]) -> Result<Option<Box<dyn Estimator>>> {
        let settings = guesses
            .iter()
            .fold(Settings::default(), |all, guess| all.with(&guess.setting, &guess.value));
        (!guesses.is_empty()).then(|| self.configured(&settings)).transpose()
    }

    /// Refuses a fit of `data` that cannot be held in memory.
    pub(crate) fn require_memory(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<()> {
        let (rows, columns) = data.shape();
        if !self.accepts().sparse {
            data.permit_dense(&format!("`{}`", self.name()), 1.0, context)?;
        }
        memory::require(self.memory(Size::of(data, rank, context.threads())), || {
            format!("`{}` at rank {rank} on {rows} rows × {columns} columns", self.name())
        })
    }

    pub(super) fn name_of(&self, role: Role) -> Option<String> {
        self.describe()
            .into_iter()
            .find(|setting| setting.role == Some(role))
            .map(|found| found.name)
    }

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
        self.require_memory(data, rank, context)?;
        context.checkpoint(0, 0)?;
        let fit = self.estimate(data, rank, context)?;
        check_result(
            fit.as_ref(),
            data,
            fit.rank().filter(|_| self.chooses_rank()).unwrap_or(rank),
        )?;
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
            "the estimator gave a basis of {} × {}, not {} × {rank}",
            found.0, found.1, expected.0
        )));
    }
    let finite = fit.report().objective.is_none_or(f64::is_finite)
        && matrices.iter().flatten().all(|m| m.is_all_finite());
    if !finite {
        return Err(Error::numerical("the fit broke down: its result is not finite"));
    }
    Ok(())
}
