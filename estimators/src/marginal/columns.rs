//! Each column's family, its working code and units, and the place of its own parameters.
//!
//! Ordinal values are worked as their ranks from 0, and continuous ones at centre 0 and scale 1.

use std::ops::Range;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::laws::{
    CellLaw, GaussianNoise, Graded, LaplaceNoise, MixtureNoise, NegativeBinomial, OneParameter,
};
use super::patterns::Patterns;
use crate::core::{Data, Domain, Error, Input, Place, Result, require_cells};
use crate::likelihood::{Family, MarginalFamily};

/// An ordinal column has a parameter for each value but one, and may have this many values.
const MOST_LEVELS: usize = 50;

/// A noise variance is at least this share of its column's, unless the columns share their noise.
pub(super) const FLOOR: f64 = 1e-6;
const SHARED_FLOOR: f64 = 1e-14;

/// A dispersion that adds less than this share to the Poisson variance counts as 0.
const LEAST_EXCESS: f64 = 1e-4;

/// A column is taken as rounded if one value has this share of its cells, and at least so many.
const LEAST_TIED_SHARE: f64 = 0.03;
const LEAST_TIES: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Column {
    pub family: MarginalFamily,
    /// The values of a binary or ordinal column, rising.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<f64>,
    pub centre: f64,
    pub scale: f64,
    /// Of the noise variance, in working units.
    pub floor: f64,
    /// The width of the interval that a value of a robust family stands for, in working units, or 0
    /// if it has few ties. A density at tied values could grow without bound, and a corner would stick to them.
    #[serde(default)]
    pub resolution: f64,
    /// Of the values that were fitted.
    pub mean: f64,
    pub variance: f64,
    /// Among the own parameters of all columns. Those of a robust family share theirs.
    pub own: Range<usize>,
}

pub(super) type ColumnTest<'a> = &'a dyn Fn(&Column) -> bool;

impl Column {
    /// A column of `family` that is worked as it stands, and has no parameters yet.
    pub(super) fn plain(family: MarginalFamily) -> Self {
        let levels = if family == MarginalFamily::Bernoulli { vec![0.0, 1.0] } else { Vec::new() };
        Self {
            family,
            levels,
            centre: 0.0,
            scale: 1.0,
            floor: 0.0,
            resolution: 0.0,
            mean: 1.0,
            variance: 1.0,
            own: 0..0,
        }
    }

    pub(super) fn is_item(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Whether it is binary, with other values than 0 and 1.
    pub(super) fn is_recoded(&self) -> bool {
        self.family == MarginalFamily::Bernoulli && self.levels != [0.0, 1.0]
    }

    /// The least variance of a component of mixture noise. At this, no value has a probability above 1.
    pub(super) fn mixture_floor(&self) -> f64 {
        self.floor.max(self.resolution.powi(2) / std::f64::consts::TAU)
    }

    pub(super) fn is_robust(&self) -> bool {
        matches!(self.family, MarginalFamily::Laplace | MarginalFamily::Mixture)
    }

    pub(super) fn is_continuous(&self) -> bool {
        self.family.is_continuous()
    }

    /// Whether a row's offset adds to its predictor.
    pub(super) fn takes_offsets(&self) -> bool {
        self.family == MarginalFamily::NegativeBinomial
            || Family::named(self.family).is_some_and(|family| family.is_log_linear())
    }

    /// The law at these `own` parameters of the column, if there is one.
    pub(super) fn law(&self, own: &[f64]) -> Option<Box<dyn CellLaw>> {
        Some(match (self.family, own) {
            _ if self.is_item() => {
                Box::new(Graded::new(own).filter(|_| own.len() + 2 == self.levels.len())?)
            }
            (MarginalFamily::NegativeBinomial, &[root]) => Box::new(NegativeBinomial::new(root)),
            (MarginalFamily::Gaussian, &[root]) => Box::new(GaussianNoise::new(self.floor, root)),
            (MarginalFamily::Laplace, &[root]) => {
                Box::new(LaplaceNoise::new(self.floor, root).rounded_to(self.resolution))
            }
            (MarginalFamily::Mixture, _) if own.len() % 2 == 1 => {
                Box::new(MixtureNoise::new(self.mixture_floor(), own))
            }
            (family, []) => Box::new(OneParameter(Family::named(family)?)),
            _ => return None,
        })
    }

    /// Those of its own parameters whose squares count, so that 0 is a boundary.
    pub(super) fn roots(&self) -> Range<usize> {
        let count = if self.is_item() { 0 } else { self.own.len().div_ceil(2) };
        self.own.start..self.own.start + count
    }

    /// Whether a root among all the `own` parameters is as good as 0.
    pub(super) fn is_at_boundary(&self, own: &[f64]) -> bool {
        let least =
            if self.takes_offsets() { LEAST_EXCESS / self.mean.max(1.0) } else { self.floor };
        own[self.roots()].iter().any(|root| root * root < least)
    }

    /// Its thresholds, its dispersion or its noise variance, at this `intercept` and these `own` parameters.
    pub(super) fn reported(&self, intercept: f64, own: &[f64]) -> Vec<f64> {
        match self.is_continuous().then(|| self.law(own)).flatten() {
            Some(law) => vec![(self.scale * law.noise(self.mean)).powi(2)],
            None if self.is_item() => [0.0].iter().chain(own).map(|cut| intercept - cut).collect(),
            None => own.iter().map(|root| root * root).collect(),
        }
    }

    /// Whether its parts agree, in a saved fit.
    pub(super) fn is_whole(&self) -> bool {
        let has_levels = matches!(self.family, MarginalFamily::Bernoulli | MarginalFamily::Ordinal);
        has_levels == self.is_item()
            && self.levels.is_sorted_by(|a, b| a < b)
            && self.scale > 0.0
            && self.resolution >= 0.0
            && (self.family != MarginalFamily::Bernoulli || self.levels.len() == 2)
            && (self.floor > 0.0) == self.is_continuous()
    }

    /// The working value of `y`. A value that is no level counts as the nearest.
    fn code(&self, y: f64) -> f64 {
        match self.is_item() && !y.is_nan() {
            true => self.levels.windows(2).filter(|pair| y - pair[0] > pair[1] - y).count() as f64,
            false => (y - self.centre) / self.scale,
        }
    }

    /// The value that a `working` one stands for.
    pub(super) fn decode(&self, working: f64) -> f64 {
        if self.is_item() {
            self.levels[working as usize]
        } else {
            self.centre + self.scale * working
        }
    }

    /// The loss of a `fitted` mean. It rests on the data alone, so that fits of any rank compare.
    pub(super) fn loss(&self, observed: f64, fitted: f64) -> f64 {
        match Family::named(self.family) {
            Some(family) if self.is_recoded() => {
                let chance = (fitted - self.levels[0]) / (self.levels[1] - self.levels[0]);
                family.deviance(self.code(observed), chance)
            }
            Some(family) => family.deviance(observed, fitted),
            None if self.is_robust() => 2.0 * (observed - fitted).abs() / self.scale,
            None if self.takes_offsets() => {
                NegativeBinomial::new((self.variance - self.mean).max(0.0).sqrt() / self.mean)
                    .deviance(observed, fitted)
            }
            None => (observed - fitted).powi(2) / self.variance,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Columns(pub Vec<Column>);

impl std::ops::Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl Columns {
    /// The columns of `data` in these `families`. A mixture has so many `components`.
    pub(super) fn of(
        data: &Data<'_>,
        families: &[MarginalFamily],
        components: usize,
    ) -> Result<Self> {
        let (mut columns, mut count): (Vec<Column>, _) = (Vec::new(), 0);
        for (j, &family) in families.iter().enumerate() {
            let mut column = measured(data, j, family)?;
            let size = match family {
                MarginalFamily::Ordinal => column.levels.len().saturating_sub(2),
                MarginalFamily::Mixture => 2 * components - 1,
                _ => usize::from(Family::named(column.family).is_none()),
            };
            let sharing =
                column.is_robust().then(|| columns.iter().find(|other| other.family == family));
            column.own = sharing.flatten().map_or(count..count + size, |other| other.own.clone());
            count = count.max(column.own.end);
            columns.push(column);
        }
        for family in [MarginalFamily::Laplace, MarginalFamily::Mixture] {
            let alike = columns.iter().filter(|column| column.family == family);
            let scale = alike.map(|column| column.scale).fold(0.0, f64::max);
            for column in columns.iter_mut().filter(|column| column.family == family) {
                column.resolution *= column.scale / scale;
                column.scale = scale;
            }
        }
        let too_many: Vec<usize> =
            (0..columns.len()).filter(|&j| columns[j].levels.len() > MOST_LEVELS).collect();
        if !too_many.is_empty() {
            let detail = format!(
                "there are over {MOST_LEVELS} different values, too many for `ordinal`; `gaussian` may suit"
            );
            return Err(Error::data(detail).at(Place::columns(too_many)));
        }
        let columns = Self(columns);
        columns.check(data.values())?;
        Ok(columns)
    }

    /// Refuses a cell of `rows` that its column's family cannot give.
    pub(super) fn check(&self, rows: MatRef<'_, f64>) -> Result<()> {
        for (j, column) in self.iter().enumerate() {
            let domain = column.family.accepts().domain;
            if domain == Domain::Real {
                continue;
            }
            let is_recoded = column.is_recoded();
            let holds = |y: f64| match is_recoded {
                true => y.is_nan() || column.levels.contains(&y),
                false => domain.holds(y),
            };
            let Some(row) = rows.col(j).iter().position(|&y| !holds(y)) else { continue };
            let complaint = if is_recoded {
                let [low, high] = [column.levels[0], column.levels[1]];
                format!("is not {low} or {high}, the two values of this binary column")
            } else {
                format!("is not a value of the column's family, `{}`", column.family.name())
            };
            return require_cells(Input::Values, rows.subcols(j, 1), holds, &complaint)
                .map_err(|error| error.at(Place::cell(row, j)));
        }
        Ok(())
    }

    /// The family of all columns, if they have one.
    pub(super) fn single(&self) -> Option<MarginalFamily> {
        self.first()
            .map(|first| first.family)
            .filter(|&family| self.iter().all(|column| column.family == family))
    }

    /// The same, if rows can share a grid under it.
    pub(super) fn on_grid(&self) -> Option<Family> {
        self.single().and_then(Family::named)
    }

    pub(super) fn any(&self, family: MarginalFamily) -> bool {
        self.iter().any(|column| column.family == family)
    }

    /// How many own parameters they have in all.
    pub(super) fn own_count(&self) -> usize {
        self.iter().map(|column| column.own.end).max().unwrap_or(0)
    }

    /// A `point` of the same columns in `other` families, as a point of these. A column keeps its
    /// coefficients, and its own parameters if it still has any.
    pub(super) fn carried_over(&self, other: &Self, point: &[f64]) -> Vec<f64> {
        let (coefficients, other_own) = point.split_at(point.len() - other.own_count());
        let mut own = vec![0.0; self.own_count()];
        for (column, other) in self.iter().zip(other.iter()) {
            if !column.own.is_empty() {
                own[column.own.clone()].copy_from_slice(&other_own[other.own.clone()]);
            }
        }
        [coefficients, &own].concat()
    }

    /// The laws at the `own` parameters of all columns, unless those are out of range.
    pub(super) fn laws(&self, own: &[f64]) -> Option<Vec<Box<dyn CellLaw>>> {
        self.iter().map(|column| column.law(own.get(column.own.clone())?)).collect()
    }

    /// The distinct rows of `values`, in the working code.
    pub(super) fn patterns(&self, values: MatRef<'_, f64>, offsets: Option<&[f64]>) -> Patterns {
        let family = self.on_grid();
        if family.is_some() && !self.iter().any(Column::is_recoded) {
            return Patterns::of(family, values, offsets);
        }
        let coded = Mat::from_fn(values.nrows(), self.len(), |i, j| self[j].code(values[(i, j)]));
        Patterns::of(family, coded.as_ref(), offsets)
    }

    /// The mean over the rows of the part of the log-likelihood that the laws leave out.
    pub(super) fn constant(&self, patterns: &Patterns) -> f64 {
        let of_column = |(j, column): (usize, &Column)| {
            let family = if column.takes_offsets() {
                Some(Family::Poisson)
            } else {
                Family::named(column.family)
            };
            let (of_cell, of_scale) =
                (|y: f64| family.map_or(0.0, |family| family.saturated(y)), column.scale.ln());
            patterns.mean(|p| {
                if patterns.has(j, p) { of_cell(patterns.values[(j, p)]) - of_scale } else { 0.0 }
            })
        };
        self.iter().enumerate().map(of_column).sum()
    }
}

/// Column `j` of `data` in `family`, with its levels and units.
fn measured(data: &Data<'_>, j: usize, family: MarginalFamily) -> Result<Column> {
    let cells = data.values().col(j);
    let observed = || cells.iter().copied().filter(|y| !y.is_nan());
    let sorted = || {
        let mut values: Vec<f64> = observed().collect();
        values.sort_unstable_by(f64::total_cmp);
        values
    };
    let is_binary = family == MarginalFamily::Binary;
    let mut column = Column::plain(if is_binary { MarginalFamily::Bernoulli } else { family });
    if is_binary {
        // Any third value is then refused as a cell that is neither.
        let summary = data.summaries()[j];
        column.levels = vec![summary.min, summary.max];
    }
    // Sums in the order of the values leave the working units, and so the random nodes, free of the rows' order.
    let values = if column.is_continuous() || family == MarginalFamily::Ordinal {
        sorted()
    } else {
        observed().collect()
    };
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / values.len() as f64;
    (column.mean, column.variance) = (mean, variance);
    if family == MarginalFamily::Ordinal {
        column.levels = values;
        column.levels.dedup();
    } else if column.is_robust() {
        let [low, median, high] = [1, 2, 3].map(|quarter| values[quarter * values.len() / 4]);
        let scale = if high > low { (high - low) / 1.35 } else { variance.sqrt() };
        (column.centre, column.scale, column.floor) = (median, scale, SHARED_FLOOR);
        column.resolution = resolution(&values, variance.sqrt().min(4.0 * scale)) / scale;
    } else if column.is_continuous() {
        (column.centre, column.scale, column.floor) = (mean, variance.sqrt(), FLOOR);
    }
    Ok(column)
}

/// The width that a value stands for, among `sorted` values of this `spread`, or 0 if few are tied.
///
/// It is the step of their lattice. A heap at one value among unrounded ones stands for an interval
/// that could hold as many.
fn resolution(sorted: &[f64], spread: f64) -> f64 {
    let most_tied = sorted.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(0);
    let share = most_tied as f64 / sorted.len() as f64;
    if most_tied < LEAST_TIES || share < LEAST_TIED_SHARE {
        return 0.0;
    }
    let steps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
    steps.reduce(f64::min).unwrap_or(0.0).max(share * spread)
}
