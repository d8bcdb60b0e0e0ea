//! `model.json`: a fit, with all that is needed to prepare new rows as its own were.

use std::sync::Arc;

use latentkit_estimators::model_format::{self, damaged};
use latentkit_estimators::{
    Absent, Catalogue, Error, ErrorKind, Estimator, Fit, Profile, Result, Rotated, Settings,
    Warning,
};
use serde::{Deserialize, Serialize};

use crate::table::LabelType;

/// How the columns of a file became the matrix that was fitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preparation {
    pub variables: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
    /// The column that labelled the rows.
    pub id: Option<String>,
    /// The column of offsets, and its place among the columns that were read.
    pub offset: Option<(String, usize)>,
    /// The standard deviations that the variables were divided by.
    pub scales: Option<Vec<f64>>,
    /// Whether 1 and 2 stood for 0 and 1.
    pub coded_from_one: bool,
    /// Whether the file held a covariance matrix, so that no means are known.
    pub covariance: bool,
    /// The names of the targets.
    pub tasks: Vec<String>,
    /// Each prepared variable's least and greatest value. The first release stored none.
    #[serde(default)]
    pub ranges: Vec<(f64, f64)>,
    /// What the unlisted cells were, if the table came as a list of cells.
    #[serde(default)]
    pub absent: Option<Absent>,
    /// Whether the table was long, so that the order of its columns means nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_long: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<CountSteps>,
    /// The scales of the columns that held ordered categories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<StoredLevels>,
    /// The columns of the targets that became the tasks. The first two releases stored none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// What the columns' labels were before they were written as names.
    #[serde(default)]
    pub name_type: LabelType,
    /// The types of feature that were read from a 10x sample.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feature_types: Vec<String>,
    /// The values that each binary or ordinal variable had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<Vec<f64>>,
    /// Whether values that look like a mistake were fitted as they stand, as earlier releases always did.
    #[serde(default = "was_never_refused")]
    pub as_is: bool,
}

fn was_never_refused() -> bool {
    true
}

/// The levels of a scale from lowest to highest, and the columns that it encoded.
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
    /// The labels of its classes in the order of its tasks. A column of numbers has none.
    pub classes: Vec<String>,
    /// What those labels were before they were written as text.
    pub label_type: LabelType,
}

/// What was done to counts, before any scaling of the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CountSteps {
    /// The total that each row was scaled to.
    pub total: Option<f64>,
    pub log1p: bool,
    /// All the columns that were read, if new rows need more than the variables.
    pub read: Vec<String>,
    /// The variables' places among those.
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
    /// The first release stored none.
    #[serde(default)]
    pub profile: Profile,
}

/// A fit, with its rotation and all that is needed to prepare new rows as its own were.
///
/// ```
/// # use latentkit::{Catalogue, Context, Frame, Model, Rotation, Source, faer::Mat};
/// let y = Mat::from_fn(100, 4, |i, j| ((i * (1 + j / 2)) as f64).sin() + 0.1 * ((i * j) as f64).cos());
/// let (estimators, context) = (Catalogue::default(), Context::default());
/// let pca = estimators.get("pca")?;
/// let data = Source::new(Frame::new(y.as_ref())).standardize(true).prepare(&*pca, &context)?;
/// let mut model = Model::fit(pca, &data, 2, &context)?;
/// model.rotate(Rotation::Varimax, &data, &context)?;
///
/// let again = Model::from_json(model.to_json()?.as_bytes(), &estimators)?;
/// let rows = again.prepare(Source::new(Frame::new(y.as_ref())), &context)?;
/// assert_eq!(again.scores(&rows, &context)?, model.scores(&data, &context)?);
/// # Ok::<(), latentkit::Error>(())
/// ```
pub struct Model {
    pub(crate) description: Description,
    pub(crate) fit: Box<dyn Fit>,
    /// After loading, it has its default settings.
    pub(crate) estimator: Arc<dyn Estimator>,
    /// How long the fit took, if it was made in this process.
    pub(crate) seconds: Option<f64>,
    /// The operations that it counted then.
    pub(crate) work: Vec<(&'static str, u64)>,
    /// What the checks of the fit against its data found, likewise.
    pub(crate) doubts: Vec<Warning>,
    /// How well it describes that data, likewise.
    pub(crate) goodness: Vec<(&'static str, f64)>,
}

impl Model {
    /// The contents of `model.json`.
    pub fn to_json(&self) -> Result<String> {
        let failed =
            |error| Error::new(ErrorKind::Numerical, format!("cannot save the fit: {error}"));
        let contents = serde_json::to_value(&self.description).map_err(failed)?;
        model_format::seal(contents, self.fit.save()?).map_err(failed)
    }

    /// Reads what [`Model::to_json`] wrote, in this release or an earlier one.
    pub fn from_json(bytes: &[u8], estimators: &Catalogue) -> Result<Self> {
        let file = model_format::open(bytes)?;
        let mut description = Description::deserialize(&file).map_err(damaged)?;
        let estimator = estimators.get(&description.estimator).map_err(|error| {
            Error::new(
                ErrorKind::Saved,
                format!("the model may be from a newer latentkit: {error}"),
            )
        })?;
        // The stored settings come first, which keeps their order, and last, which keeps their values.
        let extended = description.settings.clone().overridden_by(&estimator.added_settings());
        description.settings = extended.overridden_by(&description.settings);
        let fit = estimator.load(&file["fit"].to_string())?;
        let (work, doubts, goodness) = Default::default();
        let model = Self { description, fit, estimator, seconds: None, work, doubts, goodness };
        if model.is_whole() { Ok(model) } else { Err(damaged("its parts do not fit together")) }
    }

    fn is_whole(&self) -> bool {
        let Description { rank, preparation, .. } = &self.description;
        let d = preparation.variables.len();
        let are_scales = |scales: &Vec<f64>| scales.len() == d && scales.iter().all(|&s| s > 0.0);
        let are_whole = |CountSteps { total, read, kept, .. }: &CountSteps| {
            let are_places = kept.is_sorted_by(|a, b| a < b) && kept.last() < Some(&read.len());
            total.is_none_or(|total| total > 0.0)
                && preparation.offset.is_none()
                && (read.is_empty() || (kept.len() == d && are_places))
        };
        let tasks_of =
            |target: &Target| if target.classes.len() > 2 { target.classes.len() } else { 1 };
        let tasks: usize = preparation.targets.iter().map(tasks_of).sum();
        (1..=d).contains(rank)
            && [0, preparation.tasks.len()].contains(&tasks)
            && preparation.counts.as_ref().is_none_or(are_whole)
            && preparation.scales.as_ref().is_none_or(are_scales)
            && [0, d].contains(&preparation.ranges.len())
            && preparation.offset.as_ref().is_none_or(|(_, place)| *place <= d)
            && self.fit.loadings().is_none_or(|loadings| loadings.shape() == (d, *rank))
    }
}

impl Preparation {
    /// The columns that new rows need.
    pub(crate) fn columns(&self) -> Vec<String> {
        let read = self.counts.iter().map(|steps| &steps.read).find(|read| !read.is_empty());
        let mut names = read.unwrap_or(&self.variables).clone();
        self.offset.iter().for_each(|(name, place)| names.insert(*place, name.clone()));
        names
    }

    /// The levels of each scale.
    pub(crate) fn scales_of_levels(&self) -> Vec<Vec<String>> {
        self.levels.iter().map(|stored| stored.levels.clone()).collect()
    }

    /// A prepared value of variable `j`, back in the units of the file.
    pub(crate) fn restore(&self, j: usize, value: f64) -> f64 {
        let scale = self.scales.as_ref().and_then(|scales| scales.get(j));
        value * scale.unwrap_or(&1.0) + f64::from(self.coded_from_one)
    }

    /// As [`Self::restore`], for a value that the file held: dividing and multiplying leaves 3 as 3.
    pub(crate) fn restore_observed(&self, j: usize, value: f64) -> f64 {
        let restored = self.restore(j, value);
        let Some(scale) = self.scales.as_ref().and_then(|scales| scales.get(j)) else {
            return restored;
        };
        let short = format!("{restored:.14e}").parse().ok();
        short.filter(|short: &f64| short / scale == value).unwrap_or(restored)
    }
}
