//! Makes a model from data, and runs the analyses that need both: rotation, the bootstrap and refits.

use std::sync::Arc;
use std::time::Instant;

use latentkit_estimators::{
    Agreement, Bootstrap, Context, Data, Error, ErrorKind, Estimator, Fit, PendingProfile, Profile,
    Result, Rotated, Rotation, Tally, Uncertainty, checks,
};

use super::prepared::{Concurrency, Prepared};
use crate::model_file::{Description, Model, Preparation};

/// Returns `estimator` with the column names in its settings replaced by positions in `data`.
pub(super) fn resolve_column_names(
    estimator: Arc<dyn Estimator>,
    data: &Prepared<'_>,
) -> Result<Arc<dyn Estimator>> {
    Ok(estimator.for_columns(data.variables())?.map_or(estimator, Arc::from))
}

impl Model {
    /// Fits `estimator` at `rank` to `data`, which [`Source::prepare`](crate::Source::prepare) made for it.
    ///
    /// This is for an estimator that is at hand as a value. [`FitRequest`](crate::FitRequest) takes one by name.
    pub fn fit(
        estimator: Arc<dyn Estimator>,
        data: &Prepared<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let estimator = resolve_column_names(estimator, data)?;
        data.require_memory(&*estimator, rank, Concurrency::SINGLE_FIT)?;
        let model = Self::estimate(estimator, data, rank, context)?;
        model.compute_fit_statistics(data, context)?;
        Ok(model)
    }

    /// Fits `estimator` at `rank` to the `prepared` data, and returns the model with its diagnostic
    /// warnings but without goodness-of-fit statistics.
    ///
    /// The model records the elapsed time and the counts of operations, including those of the pass
    /// that summarised the columns during preparation.
    pub(super) fn estimate(
        estimator: Arc<dyn Estimator>,
        prepared: &Prepared<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Self> {
        let started = Instant::now();
        let tally = Arc::<Tally>::default();
        let context = &context.clone().with_tally(tally.clone());
        let mut model = prepared.with_data(|data| {
            let fit = estimator.fit_with(data, rank, context)?;
            let with_guesses = estimator.with_guesses(&fit.report().guesses)?;
            let as_fitted = with_guesses.as_deref().unwrap_or(&*estimator);

            let scales = prepared.preparation.scales.as_deref();
            let mut diagnostics =
                checks::check_fit(&*fit, data, as_fitted.accepts().domain, scales);
            let has_error_bars = fit.traits().has_standard_errors;
            diagnostics.extend(prepared.row_order_warning(Some(&*fit), data, has_error_bars));

            let offset = as_fitted.roles().offset.unwrap_or_default();
            let description = Description {
                estimator: estimator.name().to_owned(),
                rank,
                settings: estimator.settings(),
                seed: context.seed(),
                preparation: prepared.preparation.clone(),
                rotation: None,
                profile: Profile::default(),
            };
            let pending_profile = Some(PendingProfile::new(&*fit, data, &offset)?);
            Ok(Self {
                diagnostics,
                pending_profile,
                ..Self::new(description, fit, estimator.clone())
            })
        })?;

        let mut seconds = started.elapsed().as_secs_f64();
        model.work = tally.counts().into_iter().collect();
        if let Some(summary) = &prepared.summary {
            seconds += summary.seconds;
            for ((_, count), (_, earlier)) in model.work.iter_mut().zip(summary.work.counts()) {
                *count += earlier;
            }
        }
        model.seconds = Some(seconds);
        Ok(model)
    }

    /// Computes the goodness-of-fit statistics on the `data` that was fitted, unless that has been done.
    ///
    /// [`statistics`](Self::statistics) includes them from then on.
    pub(crate) fn compute_fit_statistics(
        &self,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<()> {
        if self.fit_statistics.get().is_none() {
            let statistics = data.with_data(|data| self.fit.fit_statistics(data, context))?;
            self.fit_statistics.get_or_init(|| statistics);
        }
        Ok(())
    }

    /// Wraps a copy of a study's `fit` as a model, so that it can be saved and can score rows.
    ///
    /// `estimator` made the fit from `data` under this `seed`. The columns are called V1, V2, …,
    /// and no preprocessing is recorded.
    #[doc(hidden)]
    pub fn from_fit(
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        seed: u64,
    ) -> Result<Self> {
        let names = |count: usize| (1..=count).map(|j| format!("V{j}")).collect();
        let preparation = Preparation {
            variables: names(data.columns()),
            tasks: names(data.targets().map_or(0, |targets| targets.ncols())),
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
        let estimator = estimator.configured(&description.settings)?;
        Ok(Self::new(description, fit.try_clone()?, estimator.into()))
    }

    /// Rotates the loadings, and all scores from then on. `data` is what was fitted.
    pub fn rotate(
        &mut self,
        rotation: Rotation,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<()> {
        let estimator = self.configured_estimator()?;
        let rotated = self.with_rows(data, |data| {
            rotation.apply_to_fit(&*estimator, &*self.fit, data, context)
        })?;
        self.description.rotation = Some(rotated);
        self.error_bars.take();
        Ok(())
    }

    /// Fits this many bootstrap resamples of the rows of `data`, each standardised and rotated as the model is.
    pub fn resample(
        &self,
        data: &Prepared<'_>,
        replicates: usize,
        context: &Context,
    ) -> Result<Uncertainty> {
        let estimator = self.configured_estimator()?;
        data.require_memory(&*estimator, self.rank(), Concurrency::resampling(context))?;
        let bootstrap = Bootstrap::default()
            .replicates(replicates)
            .rotation(self.rotated().map(Rotated::rotation))
            .standardize(self.is_standardized());
        self.with_rows(data, |data| bootstrap.run(&*estimator, &*self.fit, data, context))
    }

    /// Fits `data` again under `refits` other seeds, and measures how well their latents agree with the model's.
    /// It fails if the model is rotated, so call it before [`Self::rotate`].
    pub fn agreement(
        &self,
        data: &Prepared<'_>,
        refits: usize,
        context: &Context,
    ) -> Result<Agreement> {
        if self.rotated().is_some() {
            let problem = "the model is rotated, and refits compare unrotated latents";
            return Err(Error::new(ErrorKind::Setting, problem));
        }
        let estimator = self.configured_estimator()?;
        let concurrency = Concurrency { fits: context.threads().min(refits), data_copies: 0 };
        data.require_memory(&*estimator, self.rank(), concurrency)?;
        self.with_rows(data, |data| Agreement::new(&*estimator, &*self.fit, data, refits, context))
    }

    /// The estimator with the settings of the fit. It fails if a loaded model's settings are invalid.
    fn configured_estimator(&self) -> Result<Arc<dyn Estimator>> {
        if self.description.settings == self.estimator.settings() {
            return Ok(self.estimator.clone());
        }
        self.estimator.configured(&self.description.settings).map(Arc::from)
    }
}
