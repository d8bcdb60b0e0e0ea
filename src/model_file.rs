//! `model.json`: a fit, with all that is needed to prepare new rows as the fitted ones were.
//!
//! The serde names of the types here are a stored format, and every version of it must still load.
//!
//! The data has d variables, and the fit has rank k. A supervised model has targets, the columns
//! that it predicts. Each is encoded as tasks: one for a numeric or binary target, and otherwise
//! one indicator for each class.

use std::sync::{Arc, OnceLock};

use latentkit_estimators::model_format::{self, damaged};
use latentkit_estimators::{
    Absent, Accepts, Catalogue, Context, Error, ErrorKind, Estimator, Fit, PendingProfile, Profile,
    Result, Role, Rotated, Settings, StandardErrors, Warning,
};
use serde::{Deserialize, Serialize};

use crate::table::LabelType;

/// How the columns of a file became the matrix that was fitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preparation {
    /// The names of the fitted columns.
    pub variables: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
    /// The column that labelled the rows.
    pub id: Option<String>,
    /// The column of offsets, and its position among the columns that were read.
    pub offset: Option<(String, usize)>,
    /// The standard deviations that the variables were divided by.
    pub scales: Option<Vec<f64>>,
    /// Whether 1 and 2 stood for 0 and 1.
    pub coded_from_one: bool,
    /// Whether the file held a covariance matrix, so that no means are known.
    pub covariance: bool,
    /// The names of the tasks, which are the columns of the encoded targets.
    pub tasks: Vec<String>,
    /// Each prepared variable's least and greatest value. Format 1 has none.
    #[serde(default)]
    pub ranges: Vec<(f64, f64)>,
    /// What the unlisted cells of a sparse table are.
    #[serde(default)]
    pub absent: Option<Absent>,
    /// Whether the table was in long form, so that the order of its columns means nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_long: bool,
    /// The preprocessing of counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<CountSteps>,
    /// The ordinal scales of the columns that held ordered categories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<StoredLevels>,
    /// The columns of the targets, before they were encoded as tasks. Formats 1 and 2 have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// The type that the labels of the columns had before they were converted to text.
    #[serde(default)]
    pub name_type: LabelType,
    /// The types of feature that were read from a 10x sample.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feature_types: Vec<String>,
    /// The distinct values of each binary or ordinal variable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<Vec<f64>>,
    /// Whether values that look like a mistake were accepted.
    #[serde(default = "as_is_before_format_3")]
    pub as_is: bool,
}

/// The value of [`Preparation::as_is`] for a file that lacks it. It is true, since the releases
/// that wrote formats 1 and 2 did not check the values for mistakes.
fn as_is_before_format_3() -> bool {
    true
}

/// The levels of an ordinal scale from lowest to highest, and the columns that it encoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredLevels {
    pub levels: Vec<String>,
    pub columns: Vec<String>,
}

/// One column of a supervised model's targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// The name of the column.
    pub name: String,
    /// The labels of its classes, in the order of its tasks. A column of numbers has none.
    pub classes: Vec<String>,
    /// The type that those labels had before they were converted to text.
    pub label_type: LabelType,
}

/// What was done to counts, before any standardising of the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CountSteps {
    /// The total that each row was scaled to.
    pub total: Option<f64>,
    /// Whether log(1 + x) was taken.
    pub log1p: bool,
    /// All the columns that were read, if new rows need more than the variables.
    pub read: Vec<String>,
    /// The positions of the variables among those columns.
    pub kept: Vec<usize>,
}

/// Everything in the file but the fit itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub estimator: String,
    pub rank: usize,
    pub settings: Settings,
    pub seed: u64,
    pub preparation: Preparation,
    pub rotation: Option<Rotated>,
    /// What a study needs to draw data like the fitted data. Format 1 has none.
    #[serde(default)]
    pub profile: Profile,
}

/// A fit, with its rotation and all that is needed to prepare new rows as the fitted ones were.
///
/// ```
/// # use latentkit::{Catalogue, Context, FitRequest, Frame, Model, Source, faer::Mat};
/// let y = Mat::from_fn(100, 4, |i, j| ((i * (1 + j / 2)) as f64).sin() + 0.1 * ((i * j) as f64).cos());
/// let estimators = Catalogue::default();
/// let context = Context::default();
/// let mut request = FitRequest::new("pca", Source::new(Frame::new(y.as_ref())).standardize(true));
/// request.rank = Some(2);
/// let output = request.run(&estimators, &context)?;
///
/// let loaded = Model::from_json(output.model().to_json()?.as_bytes(), &estimators)?;
/// let rows = loaded.prepare(Source::new(Frame::new(y.as_ref())), &context)?;
/// assert_eq!(loaded.scores(&rows, &context)?, output.scores(&context)?);
/// # Ok::<(), latentkit::Error>(())
/// ```
pub struct Model {
    pub(crate) description: Description,
    pub(crate) fit: Box<dyn Fit>,
    /// The estimator. It has the settings of the fit, unless those of a loaded model are invalid.
    pub(crate) estimator: Arc<dyn Estimator>,
    /// What the estimator accepts. It and the next field are looked up once, to keep scoring cheap.
    pub(crate) accepts: Accepts,
    pub(crate) has_column_families: bool,
    /// The profile of a new fit, which only saving needs. A loaded model has its own in the description.
    pub(crate) pending_profile: Option<PendingProfile>,
    /// How long the fit took. This and the fields below are not saved.
    pub(crate) seconds: Option<f64>,
    /// The counts of the operations that the fit made.
    pub(crate) work: Vec<(&'static str, u64)>,
    /// The warnings from checking the fit against its data.
    pub(crate) diagnostics: Vec<Warning>,
    /// The goodness-of-fit statistics, once they have been computed.
    pub(crate) fit_statistics: OnceLock<Vec<(&'static str, f64)>>,
    /// The standard errors, once they have been computed.
    pub(crate) error_bars: OnceLock<ErrorBars>,
}

/// The standard errors of a model, or the reason that it has none.
pub(crate) struct ErrorBars {
    /// Those of the loadings as the model reports them. There are none if the estimator or the input rules them out.
    pub reported: Option<StandardErrors>,
    /// Those before the rotation, if there is one.
    pub unrotated: Option<StandardErrors>,
    /// Why some or all are blank, and any other doubt about them.
    pub notes: Vec<String>,
}

/// Whether `estimator` has a setting that gives each column its own distribution family.
pub(crate) fn has_column_families(estimator: &dyn Estimator) -> bool {
    estimator.describe().iter().any(|setting| setting.role == Some(Role::ByColumn))
}

impl Model {
    /// Makes a model of `fit`, without any timing, diagnostics or goodness-of-fit statistics yet.
    pub(crate) fn new(
        description: Description,
        fit: Box<dyn Fit>,
        estimator: Arc<dyn Estimator>,
    ) -> Self {
        Self {
            description,
            fit,
            accepts: estimator.accepts(),
            has_column_families: has_column_families(&*estimator),
            estimator,
            pending_profile: None,
            seconds: None,
            work: Vec::new(),
            diagnostics: Vec::new(),
            fit_statistics: OnceLock::new(),
            error_bars: OnceLock::new(),
        }
    }

    /// The contents of `model.json`.
    pub fn to_json(&self) -> Result<String> {
        let failed =
            |error| Error::new(ErrorKind::Numerical, format!("cannot save the fit: {error}"));
        let mut description = self.description.clone();
        if let Some(pending) = &self.pending_profile {
            let context = Context::default().with_threads(1).with_seed(description.seed);
            description.profile = pending.finish(&*self.fit, &context)?;
        }
        let contents = serde_json::to_value(&description).map_err(failed)?;
        model_format::seal(contents, self.fit.save()?).map_err(failed)
    }

    /// Reads what [`Model::to_json`] wrote, in this release or an earlier one.
    pub fn from_json(bytes: &[u8], estimators: &Catalogue) -> Result<Self> {
        let file = model_format::open(bytes)?;
        let mut description = Description::deserialize(&file).map_err(damaged)?;
        let estimator = estimators.get(&description.estimator).map_err(|error| {
            let problem = format!("the model may be from a newer latentkit: {error}");
            Error::new(ErrorKind::Saved, problem)
        })?;
        // Add the settings that the file's release lacked. The stored ones come first, which keeps
        // their order, and again last, which keeps their values.
        let extended = description.settings.clone().overridden_by(&estimator.added_settings());
        description.settings = extended.overridden_by(&description.settings);
        let fit = estimator.load(&file["fit"].to_string())?;
        // Scoring needs only the fit, so invalid settings are an error only if the model is refitted.
        let estimator = estimator.configured(&description.settings).map_or(estimator, Arc::from);

        let model = Self::new(description, fit, estimator);
        if !model.is_consistent() {
            return Err(damaged("its parts do not fit together"));
        }
        Ok(model)
    }

    /// Whether the sizes and positions in a loaded model agree, so that using it cannot index out of bounds.
    fn is_consistent(&self) -> bool {
        let Description { rank, preparation, .. } = &self.description;
        let d = preparation.variables.len();
        let are_valid_scales =
            |scales: &Vec<f64>| scales.len() == d && scales.iter().all(|&scale| scale > 0.0);
        let are_valid_steps = |CountSteps { total, read, kept, .. }: &CountSteps| {
            let are_positions = kept.is_sorted_by(|a, b| a < b) && kept.last() < Some(&read.len());
            total.is_none_or(|total| total > 0.0)
                && preparation.offset.is_none()
                && (read.is_empty() || (kept.len() == d && are_positions))
        };
        let task_count =
            |target: &Target| if target.classes.len() > 2 { target.classes.len() } else { 1 };
        let tasks: usize = preparation.targets.iter().map(task_count).sum();
        (1..=d).contains(rank)
            && (tasks == 0 || tasks == preparation.tasks.len())
            && preparation.counts.as_ref().is_none_or(are_valid_steps)
            && preparation.scales.as_ref().is_none_or(are_valid_scales)
            && (preparation.ranges.is_empty() || preparation.ranges.len() == d)
            && preparation.offset.as_ref().is_none_or(|(_, position)| *position <= d)
            && self.fit.loadings().is_none_or(|loadings| loadings.shape() == (d, *rank))
    }
}

impl Preparation {
    /// The names of the columns that new rows need, in the order in which they were read.
    pub(crate) fn columns(&self) -> Vec<String> {
        let mut names = match &self.counts {
            Some(steps) if !steps.read.is_empty() => steps.read.clone(),
            _ => self.variables.clone(),
        };
        if let Some((name, position)) = &self.offset {
            names.insert(*position, name.clone());
        }
        names
    }

    /// The levels of each ordinal scale.
    pub(crate) fn level_lists(&self) -> Vec<Vec<String>> {
        self.levels.iter().map(|stored| stored.levels.clone()).collect()
    }

    /// The standard deviation that variable `j` was divided by, if it was.
    fn scale(&self, j: usize) -> Option<f64> {
        self.scales.as_ref()?.get(j).copied()
    }

    /// Stores each variable's (least, greatest) value, converted from the units of the file by the
    /// inverse of [`restore`](Self::restore). A variable without values gets (0, 0).
    pub(crate) fn record_ranges(&mut self, ranges: &[(f64, f64)]) {
        let prepared = |j: usize, y: f64| match y.is_finite() {
            true => (y - f64::from(self.coded_from_one)) / self.scale(j).unwrap_or(1.0),
            false => 0.0,
        };
        let ranges = ranges.iter().enumerate();
        self.ranges =
            ranges.map(|(j, &(low, high))| (prepared(j, low), prepared(j, high))).collect();
    }

    /// Converts a prepared `value` of variable `j` back to the units of the file: multiplies it by
    /// the standard deviation if the data was standardised, and adds 1 if it was coded 1 and 2.
    ///
    /// The preprocessing of counts is not undone.
    pub(crate) fn restore(&self, j: usize, value: f64) -> f64 {
        value * self.scale(j).unwrap_or(1.0) + f64::from(self.coded_from_one)
    }

    /// Like [`restore`](Self::restore), but undoes the rounding error in a value that the file held.
    ///
    /// Dividing 3 by a scale and multiplying again may give 2.9999999999999996, and this gives 3.
    pub(crate) fn restore_observed(&self, j: usize, value: f64) -> f64 {
        let restored = self.restore(j, value);
        let Some(scale) = self.scale(j) else { return restored };
        match format!("{restored:.14e}").parse::<f64>() {
            Ok(rounded) if rounded / scale == value => rounded,
            _ => restored,
        }
    }
}
