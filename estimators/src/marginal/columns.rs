//! Each column's family, its coding in working units, and the indices of its auxiliary parameters.
//!
//! *Auxiliary parameters* are a column's parameters other than its intercept and slopes: ordinal cut
//! points, a dispersion, or noise parameters. In *working units* a continuous value y is (y −
//! centre)/scale, and an *item*, which is a binary or ordinal column, has the index of its level. *Robust*
//! families are continuous ones with heavy-tailed noise. A *point* is the vector of all intercepts and
//! slopes, followed by all auxiliary parameters.

use std::ops::Range;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::patterns::Patterns;
use crate::core::{Context, Data, Domain, Error, Input, Place, Remedy, Result, require_cells};
use crate::likelihood::{CellLikelihood, Coding, Family, MarginalFamily};

/// An ordinal column has a parameter for each level but one, and may have this many levels.
const MAX_LEVELS: usize = 50;

/// A noise variance is at least this fraction of its column's variance.
pub(super) const VARIANCE_FLOOR: f64 = 1e-6;

/// Noise that all columns share cannot collapse on one of them, so its floor only guards against rounding.
const SHARED_VARIANCE_FLOOR: f64 = 1e-14;

/// A dispersion that adds less than this fraction to the Poisson variance counts as 0.
const MIN_OVERDISPERSION: f64 = 1e-4;

/// A column is taken as rounded if its most frequent value has at least this proportion of its cells, and
/// occurs at least `MIN_TIES` times.
const MIN_TIED_PROPORTION: f64 = 0.03;
/// The fewest equal values that show rounding.
const MIN_TIES: usize = 5;

/// The interquartile range of the standard normal distribution.
const NORMAL_IQR: f64 = 1.35;

/// For rounding, a column's spread is its deviation, but at most this many robust scales, so that outliers do not set it.
const MAX_SPREAD: f64 = 4.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Column {
    pub family: MarginalFamily,
    #[serde(flatten)]
    pub coding: Coding,
    /// The indices of its auxiliary parameters among those of all columns. Columns of a robust family share theirs.
    #[serde(rename = "own")]
    pub auxiliary: Range<usize>,
}

impl Column {
    /// A column of `family` whose values are its working values, and which has no auxiliary parameters.
    pub(super) fn uncoded(family: MarginalFamily) -> Self {
        Self { family, coding: Coding::identity(family.description().domain), auxiliary: 0..0 }
    }

    /// Column `j` of `data` in `family`, with its coding estimated from the observed values: the levels of
    /// an item, the median and scaled interquartile range for a robust family, and the mean and standard
    /// deviation for another continuous one. `Binary` becomes `Bernoulli` on the column's two values. The
    /// range of auxiliary parameters is left empty.
    fn from_data(data: &Data<'_>, j: usize, family: MarginalFamily) -> Self {
        let is_any_two_values = family == MarginalFamily::Binary;
        let mut column =
            Self::uncoded(if is_any_two_values { MarginalFamily::Bernoulli } else { family });
        let description = family.description();
        let needs_levels = description.is_categorical && !column.is_item();
        let mut values: Vec<f64> =
            data.values().col(j).iter().copied().filter(|y| !y.is_nan()).collect();
        if description.is_continuous || needs_levels {
            // Sums in sorted order make the working units, and so the random nodes, independent of the rows' order.
            values.sort_unstable_by(f64::total_cmp);
        }
        let coding = &mut column.coding;
        let count = values.len() as f64;
        coding.mean = values.iter().sum::<f64>() / count;
        coding.variance = values.iter().map(|y| (y - coding.mean).powi(2)).sum::<f64>() / count;
        let deviation = coding.variance.sqrt();
        if is_any_two_values {
            // A third value is refused later, as a cell that is neither level.
            coding.levels = vec![data.summaries()[j].min, data.summaries()[j].max];
        } else if needs_levels {
            values.dedup();
            coding.levels = values;
        } else if description.is_robust {
            let [low, median, high] = [1, 2, 3].map(|quarter| values[quarter * values.len() / 4]);
            coding.centre = median;
            coding.scale = if high > low { (high - low) / NORMAL_IQR } else { deviation };
            coding.variance_floor = SHARED_VARIANCE_FLOOR;
            let spread = deviation.min(MAX_SPREAD * coding.scale);
            coding.resolution = rounding_width(&values, spread) / coding.scale;
        } else if description.is_continuous {
            column.standardise();
        }
        column
    }

    /// Makes the working units those in which the column has mean 0 and variance 1.
    fn standardise(&mut self) {
        self.coding.centre = self.coding.mean;
        self.coding.scale = self.coding.variance.sqrt();
        self.coding.variance_floor = VARIANCE_FLOOR;
    }

    /// Whether the column is binary or ordinal.
    pub(super) fn is_item(&self) -> bool {
        !self.coding.levels.is_empty()
    }

    /// Whether the column is binary, with other values than 0 and 1.
    pub(super) fn is_recoded(&self) -> bool {
        self.family.description().domain == Domain::Binary && self.coding.levels != [0.0, 1.0]
    }

    pub(super) fn is_robust(&self) -> bool {
        self.family.description().is_robust
    }

    pub(super) fn is_continuous(&self) -> bool {
        self.family.description().is_continuous
    }

    /// Whether a row's offset is added to the column's predictor.
    pub(super) fn takes_offsets(&self) -> bool {
        self.family.description().is_log_linear
    }

    /// The likelihood of a cell at the column's `auxiliary` parameters, or `None` if they are out of range.
    pub(super) fn likelihood(&self, auxiliary: &[f64]) -> Option<Box<dyn CellLikelihood>> {
        (self.family.description().likelihood)(&self.coding, auxiliary)
    }

    /// The loss of predicting the `observed` value by the `fitted` mean.
    pub(super) fn prediction_loss(&self, observed: f64, fitted: f64) -> f64 {
        (self.family.description().prediction_loss)(&self.coding, observed, fitted)
    }

    /// The indices of the column's auxiliary parameters that are square roots of variances or dispersions.
    pub(super) fn roots(&self) -> Range<usize> {
        let count = if self.is_item() { 0 } else { self.auxiliary.len().div_ceil(2) };
        self.auxiliary.start..self.auxiliary.start + count
    }

    /// Whether one of the column's variances or dispersions is in effect at its lower bound, given the
    /// auxiliary parameters of all columns: the square of its root is below the variance floor, or for
    /// counts below [`MIN_OVERDISPERSION`] / max(mean, 1).
    pub(super) fn is_at_boundary(&self, all_auxiliary: &[f64]) -> bool {
        let negligible = if self.takes_offsets() {
            MIN_OVERDISPERSION / self.coding.mean.max(1.0)
        } else {
            self.coding.variance_floor
        };
        all_auxiliary[self.roots()].iter().any(|root| root * root < negligible)
    }

    /// The column's `auxiliary` parameters as they are reported: thresholds, a dispersion or a noise variance.
    pub(super) fn reported_parameters(&self, intercept: f64, auxiliary: &[f64]) -> Vec<f64> {
        if self.is_item() {
            [0.0].iter().chain(auxiliary).map(|cut| intercept - cut).collect()
        } else if self.is_continuous()
            && let Some(likelihood) = self.likelihood(auxiliary)
        {
            vec![(self.coding.scale * likelihood.noise_deviation(self.coding.mean)).powi(2)]
        } else {
            auxiliary.iter().map(|root| root * root).collect()
        }
    }

    /// Whether the fields of a loaded column agree with each other.
    pub(super) fn is_valid(&self) -> bool {
        let description = self.family.description();
        let coding = &self.coding;
        description.is_categorical == self.is_item()
            && coding.levels.is_sorted_by(|a, b| a < b)
            && coding.scale > 0.0
            && coding.resolution >= 0.0
            && (description.domain != Domain::Binary || coding.levels.len() == 2)
            && (coding.variance_floor > 0.0) == description.is_continuous
    }
}

/// The width of the interval that the `sorted` values were rounded from, or 0 if few are tied.
///
/// It is max(smallest gap between distinct values, p × `spread`), where p is the proportion of the most
/// frequent value. The second term is the project's own heuristic for one value that is heaped among
/// unrounded ones.
fn rounding_width(sorted: &[f64], spread: f64) -> f64 {
    let most_tied = sorted.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(0);
    let proportion = most_tied as f64 / sorted.len() as f64;
    if most_tied < MIN_TIES || proportion < MIN_TIED_PROPORTION {
        return 0.0;
    }
    let steps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
    steps.reduce(f64::min).unwrap_or(0.0).max(proportion * spread)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Columns(pub Vec<Column>);

impl std::ops::Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl Columns {
    /// Estimates the coding of each column of `data` in these `families`, and numbers the auxiliary
    /// parameters. `components` is the number of Gaussians in the noise of the `mixture` family. Refuses
    /// values that a column's family cannot produce, and ordinal columns with over [`MAX_LEVELS`] levels.
    pub(super) fn new(
        data: &Data<'_>,
        families: &[MarginalFamily],
        components: usize,
    ) -> Result<Self> {
        let mut columns: Vec<Column> = Vec::new();
        let mut next_index = 0;
        for (j, &family) in families.iter().enumerate() {
            let mut column = Column::from_data(data, j, family);
            if column.is_robust()
                && let Some(first) = columns.iter().find(|other| other.family == family)
            {
                column.auxiliary = first.auxiliary.clone();
            } else {
                let count =
                    (column.family.description().auxiliary_count)(&column.coding, components);
                column.auxiliary = next_index..next_index + count;
                next_index += count;
            }
            columns.push(column);
        }
        let mut columns = Self(columns);
        columns.share_robust_scales();

        let too_many: Vec<usize> =
            (0..columns.len()).filter(|&j| columns[j].coding.levels.len() > MAX_LEVELS).collect();
        if !too_many.is_empty() {
            let detail = format!(
                "there are over {MAX_LEVELS} different values, too many for an ordinal column"
            );
            return Err(Error::data(detail)
                .at(Place::columns(too_many))
                .with_remedy(Remedy::set("family", "gaussian")));
        }
        columns.check(data.values())?;
        Ok(columns)
    }

    /// Gaussian columns with these `means` and standard `deviations`.
    pub(super) fn gaussian(means: &[f64], deviations: &[f64]) -> Self {
        let column = |(j, (&mean, &deviation)): (usize, (&f64, &f64))| {
            let mut column =
                Column { auxiliary: j..j + 1, ..Column::uncoded(MarginalFamily::Gaussian) };
            column.coding.mean = mean;
            column.coding.variance = deviation * deviation;
            column.standardise();
            column
        };
        Self(means.iter().zip(deviations).enumerate().map(column).collect())
    }

    /// Gives the columns of each robust family the largest of their scales, since they share one noise distribution.
    fn share_robust_scales(&mut self) {
        let mut families: Vec<MarginalFamily> = Vec::new();
        for column in self.iter().filter(|column| column.is_robust()) {
            if !families.contains(&column.family) {
                families.push(column.family);
            }
        }
        for family in families {
            let members = self.iter().filter(|column| column.family == family);
            let scale = members.map(|column| column.coding.scale).fold(0.0, f64::max);
            for column in self.0.iter_mut().filter(|column| column.family == family) {
                column.coding.resolution *= column.coding.scale / scale;
                column.coding.scale = scale;
            }
        }
    }

    /// Refuses a cell of `rows` that its column's family cannot produce.
    pub(super) fn check(&self, rows: MatRef<'_, f64>) -> Result<()> {
        for (j, column) in self.iter().enumerate() {
            let domain = column.family.description().domain;
            if domain == Domain::Real {
                continue;
            }
            let levels = &column.coding.levels;
            let is_recoded = column.is_recoded();
            let is_possible = |y: f64| {
                if is_recoded { y.is_nan() || levels.contains(&y) } else { domain.holds(y) }
            };
            let Some(row) = rows.col(j).iter().position(|&y| !is_possible(y)) else { continue };
            let complaint = if is_recoded {
                format!(
                    "is not {} or {}, the two values of this binary column",
                    levels[0], levels[1]
                )
            } else {
                format!("is not a value of the column's family, `{}`", column.family.name())
            };
            return require_cells(Input::Values, rows.subcols(j, 1), is_possible, &complaint)
                .map_err(|error| error.at(Place::cell(row, j)));
        }
        Ok(())
    }

    /// The family of the columns, if they all have the same.
    pub(super) fn common_family(&self) -> Option<MarginalFamily> {
        let family = self.first()?.family;
        self.iter().all(|column| column.family == family).then_some(family)
    }

    /// The family that all columns have, if it is a one-parameter exponential family. Only then can all
    /// rows be integrated on one quadrature grid.
    pub(super) fn grid_family(&self) -> Option<Family> {
        self.common_family()?.exponential()
    }

    pub(super) fn has_family(&self, family: MarginalFamily) -> bool {
        self.iter().any(|column| column.family == family)
    }

    pub(super) fn has_robust_family(&self) -> bool {
        self.iter().any(Column::is_robust)
    }

    /// The number of auxiliary parameters of all columns.
    pub(super) fn auxiliary_count(&self) -> usize {
        self.iter().map(|column| column.auxiliary.end).max().unwrap_or(0)
    }

    /// Converts a `point` of the model `other`, which has the same columns in other families, to a point of
    /// this model. A column keeps its intercept and slopes, and its auxiliary parameters if its family here
    /// has any.
    pub(super) fn convert_point(&self, other: &Self, point: &[f64]) -> Vec<f64> {
        let (coefficients, other_auxiliary) = point.split_at(point.len() - other.auxiliary_count());
        let mut auxiliary = vec![0.0; self.auxiliary_count()];
        for (column, other) in self.iter().zip(other.iter()) {
            if !column.auxiliary.is_empty() {
                auxiliary[column.auxiliary.clone()]
                    .copy_from_slice(&other_auxiliary[other.auxiliary.clone()]);
            }
        }
        [coefficients, &auxiliary].concat()
    }

    /// Each column's likelihood at the `auxiliary` parameters of all, or `None` if those are out of range.
    pub(super) fn likelihoods(&self, auxiliary: &[f64]) -> Option<Vec<Box<dyn CellLikelihood>>> {
        self.iter()
            .map(|column| column.likelihood(auxiliary.get(column.auxiliary.clone())?))
            .collect()
    }

    /// The distinct rows of `values`, in working units.
    pub(super) fn patterns(
        &self,
        values: MatRef<'_, f64>,
        offsets: Option<&[f64]>,
        context: &Context,
    ) -> Patterns {
        let family = self.grid_family();
        if family.is_some() && !self.iter().any(Column::is_recoded) {
            return Patterns::new(family, values, offsets, context);
        }
        let coded =
            Mat::from_fn(values.nrows(), self.len(), |i, j| self[j].coding.encode(values[(i, j)]));
        Patterns::new(family, coded.as_ref(), offsets, context)
    }

    /// The mean over the rows of the terms of the log-likelihood that the cell likelihoods leave out,
    /// including the Jacobian of the working units.
    pub(super) fn omitted_log_likelihood(&self, patterns: &Patterns) -> f64 {
        let mut total = 0.0;
        for (j, column) in self.iter().enumerate() {
            let omitted = column.family.description().omitted_log_likelihood;
            let log_scale = column.coding.scale.ln();
            total += patterns.mean(|p| {
                if patterns.is_observed(j, p) {
                    omitted(patterns.values[(j, p)]) - log_scale
                } else {
                    0.0
                }
            });
        }
        total
    }
}
