//! What is done with a model: fit, rotate, resample, save and load.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use latentkit_estimators::{
    Agreement, Bootstrap, Catalogue, Context, Data, Error, ErrorKind, Estimator, Fit, Profile,
    Result, Role, Rotated, Rotation, Settings, Tally, Uncertainty, checks, memory, profile,
};

use super::prepared::Prepared;
use super::source::Source;
use crate::model_file::{Description, Model, Preparation};
use crate::output::{file_error, replace_contents};

impl Model {
    /// The estimator `name` with `settings`, and with those that `source` and a `rotation` imply.
    ///
    /// Standardised data is fitted by its correlations, and scores that are to be rotated are whitened.
    pub fn estimator_for(
        estimators: &Catalogue,
        (name, settings): (&str, &Settings),
        source: &Source<'_>,
        rotation: Option<Rotation>,
    ) -> Result<Arc<dyn Estimator>> {
        let roles =
            [source.standardize.then_some(Role::Correlation), rotation.map(|_| Role::Whiten)];
        let described = estimators.get(name)?.describe().into_iter();
        let implied =
            described.filter(|setting| setting.role.is_some() && roles.contains(&setting.role));
        let implied =
            implied.fold(Settings::default(), |all, setting| all.with_value(&setting.name, true));
        estimators.build(name, &implied.overridden_by(settings))
    }

    /// Fits `estimator` at `rank` to `data`, which [`Source::prepare`] made for it.
    pub fn fit(
        estimator: Arc<dyn Estimator>,
        data: &Prepared<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let estimator = estimator.for_columns(data.variables())?.map_or(estimator, Arc::from);
        data.require_memory(&*estimator, rank, (1, 0))?;
        let (started, tally) = (Instant::now(), Arc::<Tally>::default());
        let context = &context.clone().with_tally(tally.clone());
        let rows = data.data().map_err(|error| error.labelled(data))?;
        let work = |rows: &Data<'_>| -> Result<_> {
            let fit = estimator.fit_with(rows, rank, context)?;
            let settled = estimator.with_guesses(&fit.report().guesses)?;
            let settled = settled.as_deref().unwrap_or(&*estimator);
            let domain = settled.accepts().domain;
            let mut doubts =
                checks::of_fit(&*fit, rows, domain, data.preparation.scales.as_deref());
            doubts.extend(data.row_order_warning(
                Some(&*fit),
                rows,
                fit.traits().has_standard_errors,
            ));
            let profile =
                profile(&*fit, rows, &settled.roles().offset.unwrap_or_default(), context)?;
            Ok((fit, doubts, profile))
        };
        let (fit, doubts, profile) = work(&rows).map_err(|error| error.labelled(data))?;
        let seconds = Some(data.spent.0 + started.elapsed().as_secs_f64());
        let counts = tally.counts().into_iter().zip(data.spent.1.counts());
        let work = counts.map(|((name, own), (_, earlier))| (name, own + earlier)).collect();
        let goodness = fit.fit_statistics(&rows, context).map_err(|error| error.labelled(data))?;
        let description = Description {
            estimator: estimator.name().to_owned(),
            rank,
            settings: estimator.settings(),
            seed: context.seed(),
            preparation: data.preparation.clone(),
            rotation: None,
            profile,
        };
        Ok(Self { description, fit, estimator, doubts, seconds, work, goodness })
    }

    /// Fits as many components as there are directions in which `data` varies.
    #[doc(hidden)]
    pub fn fit_every_direction(
        estimator: &Arc<dyn Estimator>,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<Self> {
        let mut rank = data.variables().len().min(data.values.shape().0);
        loop {
            let outcome = Self::fit(estimator.clone(), data, rank, context);
            match outcome.as_ref().err().and_then(Error::numerical_rank) {
                Some(fewer) if (1..rank).contains(&fewer) => rank = fewer,
                _ => return outcome,
            }
        }
    }

    /// The model of a `fit` that `estimator` made under this `seed`, of bare `data`, as in a study.
    #[doc(hidden)]
    pub fn of_fit(
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        seed: u64,
    ) -> Result<Self> {
        let names = |count: usize| (1..=count).map(|j| format!("V{j}"));
        let preparation = Preparation {
            variables: names(data.columns()).collect(),
            tasks: names(data.targets().map_or(0, |targets| targets.ncols())).collect(),
            ..Preparation::default()
        };
        let rank = match fit.rank() {
            Some(rank) => rank,
            None => fit.transform(&Data::new(data.values().subrows(0, 1))?)?.ncols(),
        };
        let description = Description {
            estimator: estimator.name().to_owned(),
            rank,
            settings: estimator.settings(),
            seed,
            preparation,
            rotation: None,
            profile: Profile::default(),
        };
        let (fit, estimator) =
            (estimator.load(&fit.save()?)?, estimator.configured(&description.settings)?.into());
        let (work, doubts, goodness) = Default::default();
        Ok(Self { description, fit, estimator, seconds: None, work, doubts, goodness })
    }

    /// Rotates the loadings, and all scores from now on. `data` is what was fitted.
    pub fn rotate(
        &mut self,
        rotation: Rotation,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<()> {
        let estimator = self.configured()?;
        let rotate =
            |data: &Data<'_>| rotation.apply_to_fit(&*estimator, &*self.fit, data, context);
        self.description.rotation = Some(self.on(data, rotate)?);
        Ok(())
    }

    /// Fits this many resamples of the rows of `data`, each standardised and rotated as the model is.
    pub fn resample(
        &self,
        data: &Prepared<'_>,
        replicates: usize,
        context: &Context,
    ) -> Result<Uncertainty> {
        let (estimator, threads) = (self.configured()?, context.threads());
        data.require_memory(&*estimator, self.rank(), (threads, threads))?;
        let bootstrap = Bootstrap::default()
            .replicates(replicates)
            .rotation(self.rotated().map(Rotated::rotation))
            .standardize(self.description.preparation.scales.is_some());
        self.on(data, |data| bootstrap.run(&*estimator, &*self.fit, data, context))
    }

    /// Fits `data`, which the model was fitted to, so many times more under other seeds, and says how well the latents agree.
    pub fn agreement(
        &self,
        data: &Prepared<'_>,
        refits: usize,
        context: &Context,
    ) -> Result<Agreement> {
        if self.rotated().is_some() {
            let cause = "refits compare unrotated latents, so they do not go with a rotation";
            return Err(Error::new(ErrorKind::Setting, cause));
        }
        let (estimator, threads) = (self.configured()?, context.threads().min(refits));
        data.require_memory(&*estimator, self.rank(), (threads, 0))?;
        self.on(data, |data| Agreement::of(&*estimator, &*self.fit, data, refits, context))
    }

    /// Writes the model to `path`, whole or not at all. A symbolic link and a file's permissions are kept.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, json) = (path.as_ref(), self.to_json()?);
        replace_contents(path, json.as_bytes()).map_err(|error| file_error("write", path, &error))
    }

    /// Reads a saved model, or the `model.json` in the folder `path`.
    pub fn load(path: impl AsRef<Path>, estimators: &Catalogue) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { &path.join("model.json") } else { path };
        let refused =
            |kind, cause: String| Error::new(kind, format!("{}: {cause}", path.display()));
        let unreadable = |error| file_error("read", path, &error);
        // Parsed JSON takes about as many bytes as one number for each of its own.
        let size = fs::metadata(path).map_err(unreadable)?.len();
        memory::require(8.0 * size as f64, || "reading it as a model".to_owned())
            .map_err(|error| refused(error.kind(), error.to_string()))?;
        Self::from_json(&fs::read(path).map_err(unreadable)?, estimators)
            .map_err(|error| refused(error.kind(), error.to_string()))
    }
}
