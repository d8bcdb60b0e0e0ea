//! What is done with a model: fit, rotate, resample, save, load, score and predict.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{
    Accepts, Bootstrap, Catalogue, Context, Data, Domain, Error, ErrorKind, Estimator, Fit, Input,
    Notice, Place, Result, Role, Rotated, Rotation, Settings, Table, TableRows, Tally, Uncertainty,
    Warning, checks, memory, profile,
};
use latentkit_studies::files::write_whole;

use super::prepared::Prepared;
use super::source::Source;
use crate::model_file::{Description, Model, Preparation};
use crate::output::file_error;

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
        let rows =
            data.data_for(estimator.accepts(), context).map_err(|error| error.labelled(data))?;
        let work = |rows: &Data<'_>| -> Result<_> {
            let fit = estimator.fit_with(rows, rank, context)?;
            let domain = estimator
                .settled(rows)?
                .map_or(estimator.accepts(), |settled| settled.accepts())
                .domain;
            let mut doubts =
                checks::of_fit(&*fit, rows, domain, data.preparation.scales.as_deref());
            doubts.extend(data.row_order_warning(
                Some(&*fit),
                rows,
                fit.traits().has_standard_errors,
            ));
            let profile = profile(
                &*fit,
                rows,
                &estimator.setting(Role::Offset).unwrap_or_default(),
                context,
            )?;
            Ok((fit, doubts, profile))
        };
        let (fit, doubts, profile) = work(&rows).map_err(|error| error.labelled(data))?;
        let seconds = Some(started.elapsed().as_secs_f64());
        let (work, goodness) =
            (tally.counts(), fit.goodness(&rows, context).map_err(|error| error.labelled(data))?);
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

    /// Rotates the loadings, and all scores from now on. `data` is what was fitted.
    pub fn rotate(
        &mut self,
        rotation: Rotation,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<()> {
        let estimator = self.configured()?;
        let rotate = |data: &Data<'_>| rotation.of_fit_with(&*estimator, &*self.fit, data, context);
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

    /// Writes the model to `path`, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, json) = (path.as_ref(), self.to_json()?);
        write_whole(path, |out| out.write_all(json.as_bytes()))
            .map_err(|error| file_error("write", path, &error))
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

    /// Prepares new rows as the model's own were. Columns are matched by name, and any others are ignored.
    pub fn prepare<'a>(&self, rows: Source<'a>, context: &Context) -> Result<Prepared<'a>> {
        let fitted = &self.description.preparation;
        let rows = rows.prepare_like(fitted, self.accepts(), context)?;
        if fitted.covariance {
            context.tell(Notice::Warning(
                "the model was fitted to a covariance matrix and knows no means: the rows are taken as centred, and as standardised if that was a correlation matrix",
            ));
        }
        let of_model = self.fit.report().warnings.iter().filter(|warning| {
            matches!(warning.place(), Place::Whole | Place::Columns(Input::Values, _))
        });
        of_model.for_each(|warning| {
            context.tell(Notice::Warning(&format!("the model: {}", warning.describe(&rows))))
        });
        Ok(rows)
    }

    /// What to know before trusting the scores or the fitted values of `rows` that have missing cells.
    pub fn warnings_for(&self, rows: &Prepared<'_>, context: &Context) -> Result<Vec<String>> {
        let warnings = self.on(rows, |data| {
            // Gaps too many to be written out are never all filled.
            let may_fill = data.sparse().is_none() || rows.require_room_for_fitted().is_ok();
            let of_fills = if may_fill { self.far_fills(data, context)? } else { Vec::new() };
            Ok([self.fit.row_warnings(data)?, of_fills].concat())
        })?;
        Ok(warnings.iter().map(|warning| warning.describe(rows)).collect())
    }

    /// The missing cells of `rows` that are fitted far outside their columns.
    pub(crate) fn far_fills(&self, rows: &Data<'_>, context: &Context) -> Result<Vec<Warning>> {
        // Counts have no top, and probabilities cannot leave their range.
        if rows.missing_cells() == 0 || self.accepts().domain != Domain::Real {
            return Ok(Vec::new());
        }
        let widest =
            rows.ranges().into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |all, own| {
                (all.0.min(own.0), all.1.max(own.1))
            });
        let (stored, unknown) =
            (&self.description.preparation.ranges, vec![widest; rows.columns()]);
        match self.fit.reconstruct_with(rows, context) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Vec::new()),
            fitted => Ok(checks::far_fills(
                rows,
                fitted?.as_ref(),
                if stored.is_empty() { &unknown } else { stored },
            )
            .into_iter()
            .collect()),
        }
    }

    /// The further tables of the fit of `data`. After a rotation, those that it changes are there as `unrotated_…` too.
    pub fn tables(&self, data: &Prepared<'_>, context: &Context) -> Result<Vec<Table>> {
        let mut tables = self.on(data, |rows| self.fit.tables_with(rows, context))?;
        if let Some(rotated) = self.rotated() {
            let turned = self.on(data, |rows| rotated.tables(&*self.fit, rows, context))?;
            let changed = tables
                .iter_mut()
                .filter(|table| turned.iter().any(|turned| turned.name == table.name));
            changed.for_each(|table| table.name.insert_str(0, "unrotated_"));
            tables.extend(turned);
        }
        for table in tables.iter_mut().filter(|table| table.rows == TableRows::Observations) {
            table.values = data.by_file_row(std::mem::replace(&mut table.values, Mat::new()));
        }
        Ok(tables)
    }

    /// The m × k scores of `rows`, rotated if the loadings are. A row left out or not scored is NaN.
    pub fn scores(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        self.by_row(rows, self.rank(), |rows| {
            let scores = self.fit.transform_with(rows, context)?;
            self.rotated()
                .iter()
                .try_fold(scores, |scores, rotated| rotated.scores(scores.as_ref()))
        })
    }

    /// The m × d fitted values of all cells of `rows`, missing ones too, in their own units.
    pub fn fitted(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        rows.require_room_for_fitted()?;
        let fitted = self.by_row(rows, self.variables().len(), |rows| {
            self.fit.reconstruct_with(rows, context)
        })?;
        Ok(Mat::from_fn(fitted.nrows(), fitted.ncols(), |i, j| {
            rows.preparation.restore(j, fitted[(i, j)])
        }))
    }

    /// The m × tasks labels that a supervised model predicts: means, or probabilities of class 1.
    pub fn predict(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        self.by_row(rows, self.tasks().len(), |rows| self.fit.predict_with(rows, context))
    }

    /// The d × k loadings, rotated if they were.
    pub fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.rotated().map(Rotated::loadings).or(self.fit.loadings())
    }

    /// The estimator's own result, in the prepared units and unrotated.
    pub fn unrotated(&self) -> &dyn Fit {
        &*self.fit
    }

    /// The figures of the fit's report by name, with those on its goodness if it was made in this process.
    pub fn statistics(&self) -> BTreeMap<String, f64> {
        let goodness = self.goodness.iter().map(|&(name, value)| (name.to_owned(), value));
        self.fit.report().statistics.clone().into_iter().chain(goodness).collect()
    }

    /// The rotation, if there is one.
    pub fn rotated(&self) -> Option<&Rotated> {
        self.description.rotation.as_ref()
    }

    /// The number of components, k.
    pub fn rank(&self) -> usize {
        self.description.rank
    }

    /// The names of the d columns.
    pub fn variables(&self) -> &[String] {
        &self.description.preparation.variables
    }

    /// The names of a supervised model's targets.
    pub fn tasks(&self) -> &[String] {
        &self.description.preparation.tasks
    }

    /// The input that it takes under the settings of its fit.
    pub(crate) fn accepts(&self) -> Accepts {
        self.configured().map_or_else(|_| self.estimator.accepts(), |estimator| estimator.accepts())
    }

    fn configured(&self) -> Result<Arc<dyn Estimator>> {
        match &self.description.settings {
            settings if *settings == self.estimator.settings() => Ok(self.estimator.clone()),
            settings => self.estimator.configured(settings).map(Arc::from),
        }
    }

    /// Runs `work` on `rows`, unless they are in other units or another order than the model's.
    pub(crate) fn on<T>(
        &self,
        rows: &Prepared<'_>,
        work: impl FnOnce(&Data<'_>) -> Result<T>,
    ) -> Result<T> {
        let own = &self.description.preparation;
        if (Preparation { covariance: own.covariance, ..rows.preparation.clone() }) != *own {
            return Err(Error::new(
                ErrorKind::Data,
                "these rows were not prepared as the model's were; use `Model::prepare`",
            ));
        }
        rows.with(work)
    }

    fn by_row(
        &self,
        rows: &Prepared<'_>,
        width: usize,
        answer: impl FnOnce(&Data<'_>) -> Result<Mat<f64>>,
    ) -> Result<Mat<f64>> {
        let mut values = self.on(rows, answer)?;
        if values.ncols() != width {
            return Err(Error::new(
                ErrorKind::Saved,
                "the model is damaged: its parts do not fit together",
            ));
        }
        values
            .row_iter_mut()
            .filter(|row| !row.is_all_finite())
            .for_each(|mut row| row.fill(f64::NAN));
        Ok(rows.by_file_row(values))
    }
}
