//! A request for a fit, and the steps up to the fit itself.

use std::sync::Arc;

use latentkit_estimators::{
    Agreement, Bootstrap, Catalogue, Context, Error, ErrorKind, Estimator, Guess, Remedy, Result,
    Rotation, Settings,
};

use super::fit_output::{Analyses, FitOutput};
use super::fitting::resolve_column_names;
use super::prepared::{Concurrency, Prepared};
use super::source::Source;
use super::validation::{build_estimator, conflict, require_in_range, suggest_estimators};
use crate::model_file::Model;

/// Everything that defines a fit, except the seed and the threads, which are the [`Context`]'s.
///
/// [`run`](Self::run) takes every step. Each is public too, so that a caller can act between them.
///
/// ```
/// # use latentkit::{Catalogue, Context, FitRequest, Frame, Rotation, Source, faer::Mat};
/// let y = Mat::from_fn(100, 4, |i, j| ((i * (1 + j / 2)) as f64).sin() + 0.1 * ((i * j) as f64).cos());
/// let mut request = FitRequest::new("pca", Source::new(Frame::new(y.as_ref())).standardize(true));
/// request.rank = Some(2);
/// request.rotation = Some(Rotation::Varimax);
///
/// let estimators = Catalogue::default();
/// let context = Context::default();
/// let output = request.run(&estimators, &context)?;
/// assert_eq!(output.scores(&context)?.shape(), (100, 2));
/// println!("{}", output.report(&context)?.text());
/// # Ok::<(), latentkit::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct FitRequest<'a> {
    /// The name of the estimator.
    pub estimator: String,
    /// The settings that differ from the estimator's defaults.
    pub settings: Settings,
    /// The tables, and how they are prepared.
    pub source: Source<'a>,
    /// The number of components. If it is unset and may not be guessed, a supervised estimator has
    /// one for each column, and any other is refused.
    pub rank: Option<usize>,
    /// Whether an unset rank is guessed. It is then the numerical rank of the data if the estimator
    /// [defaults to full rank](Estimator::defaults_to_full_rank), and otherwise 1.
    pub guess_rank: bool,
    /// The rotation of the loadings and the scores.
    pub rotation: Option<Rotation>,
    /// The number of bootstrap resamples.
    pub bootstrap: Option<usize>,
    /// The number of further fits under other seeds, whose latents are compared with the fit's.
    pub refits: Option<usize>,
}

/// The rule by which a rank is guessed.
#[derive(Clone, Copy, PartialEq)]
enum DefaultRank {
    /// As many components as there are directions in which the data varies.
    Full,
    One,
}

/// A request that is valid and whose data has been read, checked and found to fit in memory.
pub struct PreparedFit<'a> {
    estimators: &'a Catalogue,
    estimator: Arc<dyn Estimator>,
    data: Prepared<'a>,
    /// The rank to try first.
    rank: usize,
    /// The rule that gave the rank, if it is a guess.
    guessed_by: Option<DefaultRank>,
    analyses: Analyses,
}

impl<'a> FitRequest<'a> {
    /// Asks for a fit of `source` by the `estimator` of this name, at its default settings.
    pub fn new(estimator: &str, source: Source<'a>) -> Self {
        Self {
            estimator: estimator.to_owned(),
            settings: Settings::default(),
            source,
            rank: None,
            guess_rank: false,
            rotation: None,
            bootstrap: None,
            refits: None,
        }
    }

    /// Prepares the data, fits it, and then rotates, resamples and refits as requested.
    pub fn run(self, estimators: &'a Catalogue, context: &Context) -> Result<FitOutput<'a>> {
        let mut output = self.prepare(estimators, context)?.fit(context)?;
        output.rotate(context)?;
        output.resample(context)?;
        output.refit(context)?;
        Ok(output)
    }

    /// Checks the request without reading any table, and returns the estimator that it describes.
    pub fn validate(&self, estimators: &Catalogue) -> Result<Arc<dyn Estimator>> {
        let name = &self.estimator;
        let is_rotated = self.rotation.is_some();
        let estimator =
            build_estimator(estimators, name, &self.settings, &self.source, is_rotated)?;
        let is_supervised = estimator.accepts().targets;
        if self.rank.is_none() && !self.guess_rank && !is_supervised {
            let error = Error::new(ErrorKind::Rank, format!("`{name}` needs a rank"));
            return Err(error.with_remedy(Remedy::option("rank")));
        }
        if is_supervised && self.source.targets.is_none() {
            let problem = format!("`{name}` is supervised, and needs labels");
            return Err(Error::new(ErrorKind::Data, problem).with_remedy(Remedy::option("targets")));
        }
        self.validate_analyses(&*estimator)?;
        self.source.validate(&*estimator)?;
        Ok(estimator)
    }

    /// Checks that the rotation, the bootstrap and the refits suit each other and the fit.
    fn validate_analyses(&self, estimator: &dyn Estimator) -> Result<()> {
        require_in_range("the number of bootstrap resamples", self.bootstrap, Bootstrap::OFFERED)?;
        require_in_range("the number of refits", self.refits, Agreement::OFFERED)?;
        if self.source.covariance && self.bootstrap.is_some() {
            return Err(conflict("a covariance matrix has no rows to resample", &["bootstrap"]));
        }
        if self.source.covariance && self.refits.is_some() {
            let problem = "refits compare the scores of rows, and a covariance matrix has none";
            return Err(conflict(problem, &["refits"]));
        }
        if self.rotation.is_none() {
            return Ok(());
        }
        if estimator.accepts().targets {
            return Err(conflict("a supervised fit has no loadings to rotate", &["rotate"]));
        }
        if self.refits.is_some() {
            let problem =
                "refits compare unrotated latents, so they cannot be combined with a rotation";
            return Err(conflict(problem, &["refits", "rotate"]));
        }
        if estimator.roles().whiten == Some(false) {
            let error = conflict("a rotation needs whitened scores", &["rotate"]);
            return Err(error.with_remedy(Remedy::set("whiten", true)));
        }
        Ok(())
    }

    /// [Validates](Self::validate) the request, and then reads and prepares its tables.
    pub fn prepare(self, estimators: &'a Catalogue, context: &Context) -> Result<PreparedFit<'a>> {
        let estimator = self.validate(estimators)?;
        let data = self.source.prepare_for_fit(&*estimator, context)?;
        let estimator = resolve_column_names(estimator, &data)?;

        let default_rank =
            if estimator.defaults_to_full_rank() { DefaultRank::Full } else { DefaultRank::One };
        let guessed_by = (self.rank.is_none() && self.guess_rank).then_some(default_rank);
        let (rows, columns) = data.values.shape();
        let rank = match guessed_by {
            Some(DefaultRank::Full) => columns.min(rows),
            Some(DefaultRank::One) => 1,
            None => self.rank.unwrap_or(columns),
        };
        let concurrency = match self.bootstrap {
            Some(_) => Concurrency::resampling(context),
            None => Concurrency::SINGLE_FIT,
        };
        data.require_memory(&*estimator, rank, concurrency)?;

        let analyses =
            Analyses { rotation: self.rotation, bootstrap: self.bootstrap, refits: self.refits };
        Ok(PreparedFit { estimators, estimator, data, rank, guessed_by, analyses })
    }
}

impl<'a> PreparedFit<'a> {
    /// The data that will be fitted.
    pub fn data(&self) -> &Prepared<'a> {
        &self.data
    }

    /// Fits the data. The output is not yet rotated, resampled or refitted.
    pub fn fit(self, context: &Context) -> Result<FitOutput<'a>> {
        let model =
            self.fit_model(context).map_err(|error| suggest_estimators(error, self.estimators))?;
        let reason = match self.guessed_by {
            Some(DefaultRank::One) => Some("the least possible"),
            Some(DefaultRank::Full) if model.rank() < model.variables().len() => {
                Some("the number of directions in which the data varies")
            }
            _ => None,
        };
        let rank_guess = reason.map(|reason| Guess::new("rank", model.rank(), reason));
        Ok(FitOutput::new(model, self.data, rank_guess, self.analyses))
    }

    /// Fits the model. If full rank was only a guess and the estimator finds the data
    /// rank-deficient, it fits again at the numerical rank that the error reports.
    fn fit_model(&self, context: &Context) -> Result<Model> {
        let mut rank = self.rank;
        loop {
            let outcome = Model::estimate(self.estimator.clone(), &self.data, rank, context);
            let may_lower_rank = self.guessed_by == Some(DefaultRank::Full);
            match outcome.as_ref().err().and_then(Error::numerical_rank) {
                Some(fewer) if may_lower_rank && (1..rank).contains(&fewer) => rank = fewer,
                _ => return outcome,
            }
        }
    }
}
