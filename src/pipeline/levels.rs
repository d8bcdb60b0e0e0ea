//! The ordinal encoding of ordered categories, for files and for data frames.
//!
//! Levels become 1, 2, 3, … in their declared order, and two levels become 0 and 1. Levels that are
//! numbers in ascending order keep their values. A model stores the levels, and encodes new rows by label.

use std::collections::{BTreeMap, HashMap, HashSet};

use latentkit_estimators::words::{counted, listed, quoted};
use latentkit_estimators::{Absent, Context, Error, ErrorKind, Remedy, Result};

use super::frame::Frame;
use crate::model_file::StoredLevels;
use crate::table::Coding;
use crate::table::labels::folded;

/// The levels of one ordinal scale, from lowest to highest.
struct OrdinalScale<'a> {
    levels: &'a [String],
    /// Each level as a number, where it is one.
    numbers: Vec<Option<f64>>,
    /// The position of each level, by its declared spelling and by its case-folded one.
    positions: HashMap<String, usize>,
}

impl<'a> OrdinalScale<'a> {
    fn new(levels: &'a [String]) -> Self {
        let mut positions: HashMap<String, usize> = levels.iter().cloned().zip(0..).collect();
        for (position, level) in levels.iter().enumerate() {
            positions.entry(folded(level)).or_insert(position);
        }
        let numbers = levels.iter().map(|level| parse_finite(level)).collect();
        Self { levels, numbers, positions }
    }

    /// Whether every level is a finite number.
    fn is_numeric(&self) -> bool {
        self.numbers.iter().all(Option::is_some)
    }

    /// Whether the levels are numbers in ascending order, which are their own codes.
    fn keeps_values(&self) -> bool {
        self.is_numeric() && self.numbers.is_sorted()
    }

    /// The number that is fitted for the level at `position`: the level itself if the levels are
    /// ascending numbers, or else `position` if there are two levels, or else `position` + 1.
    fn code(&self, position: usize) -> f64 {
        match self.numbers[position] {
            Some(value) if self.keeps_values() => value,
            _ if self.levels.len() == 2 => position as f64,
            _ => (position + 1) as f64,
        }
    }

    /// The [`code`](Self::code) of a cell's `value`, or `None` if it is none of the levels.
    ///
    /// With a `coding`, the value stands for a label, which is matched exactly or else in any case.
    /// The value 0 is then an unlisted cell of a sparse table, and gets the code of the level "0",
    /// or else 0. Without a coding, the value is compared with the levels that are numbers.
    fn encode(&self, value: f64, coding: Option<&Coding>) -> Option<f64> {
        let position = match coding {
            // An unlisted zero among words is the level called 0, or else lies below them all.
            Some(_) if value == 0.0 => return self.encode(value, None).or(Some(0.0)),
            Some(coding) => {
                let label = coding.label(value)?;
                self.positions.get(label).or_else(|| self.positions.get(&folded(label))).copied()
            }
            None => self.numbers.iter().position(|&level| level == Some(value)),
        };
        position.map(|position| self.code(position))
    }
}

/// A column that may need encoding.
struct CategoricalColumn<'a> {
    index: usize,
    /// Its distinct observed values, in the order of their first appearance.
    values: Vec<f64>,
    /// The labels that those values stand for, unless they are plain numbers.
    coding: Option<&'a Coding>,
}

impl CategoricalColumn<'_> {
    /// Whether every value of the column is a level of `scale`.
    fn lies_on(&self, scale: &OrdinalScale<'_>) -> bool {
        (self.coding.is_some() || scale.is_numeric())
            && self.values.iter().all(|&y| scale.encode(y, self.coding).is_some())
    }

    /// The label that the value `y` stands for, if the column has labels.
    fn label(&self, y: f64) -> Option<&str> {
        self.coding?.label(y)
    }
}

/// A column's new value for each old one, by the [`hash_key`] of the old one.
type Recoding = HashMap<u64, f64>;

/// The bits of `value`, the same for 0 and −0.
fn hash_key(value: f64) -> u64 {
    (value + 0.0).to_bits()
}

fn parse_finite(label: &str) -> Option<f64> {
    label.trim().parse().ok().filter(|value: &f64| value.is_finite())
}

/// Refuses a list of levels with fewer than two, or with one that is blank or repeated.
fn validate_levels(levels: &[String]) -> Result<()> {
    let distinct: HashSet<&String> = levels.iter().filter(|level| !level.is_empty()).collect();
    if levels.len() < 2 || distinct.len() < levels.len() {
        let problem =
            format!("the levels must be two or more different answers, and are {}", listed(levels));
        return Err(Error::new(ErrorKind::Setting, problem).with_remedy(Remedy::GiveLevels));
    }
    Ok(())
}

impl Frame<'_> {
    /// Replaces ordered categories by their codes, and returns the scales that a model must store.
    ///
    /// A column uses the first `declared` scale that has all its values, or else the order that it
    /// came with, as an ordered categorical of a data frame does. Other numeric columns are
    /// unchanged. It fails on any other column of words, and on a declared scale that no column
    /// uses.
    pub(super) fn encode_levels(
        &mut self,
        declared: &[Vec<String>],
        context: &Context,
    ) -> Result<Vec<StoredLevels>> {
        declared.iter().try_for_each(|levels| validate_levels(levels))?;
        let declared: Vec<_> = declared.iter().map(|levels| OrdinalScale::new(levels)).collect();
        let numeric_scales = declared.iter().filter(|scale| scale.is_numeric());
        let longest_numeric = numeric_scales.map(|scale| scale.levels.len()).max();
        let codings = std::mem::take(&mut self.sheet.codings);
        let columns = self.categorical_columns(&codings, |j| match codings.get(&j) {
            Some(coding) => Some(coding.labels.len() + 1),
            None => longest_numeric,
        });

        let mut is_used = vec![false; declared.len()];
        let mut stored: Vec<StoredLevels> = Vec::new();
        let mut recodings = BTreeMap::new();
        for column in &columns {
            let own_scale;
            let scale =
                match (declared.iter().position(|scale| column.lies_on(scale)), column.coding) {
                    (Some(position), _) => {
                        is_used[position] = true;
                        &declared[position]
                    }
                    (None, Some(coding)) if coding.is_ordered => {
                        own_scale = OrdinalScale::new(&coding.labels);
                        &own_scale
                    }
                    (None, Some(_)) => return Err(self.undeclared_levels_error(column)),
                    (None, None) => continue,
                };
            recodings.insert(column.index, self.recoding_on_scale(column, scale)?);
            if !scale.keeps_values() {
                let name = self.names()[column.index].clone();
                match stored.iter_mut().find(|known| known.levels == scale.levels) {
                    Some(known) => known.columns.push(name),
                    None => stored
                        .push(StoredLevels { levels: scale.levels.to_vec(), columns: vec![name] }),
                }
            }
        }
        if let Some(unused) = is_used.iter().position(|is_used| !is_used) {
            let levels = listed(declared[unused].levels);
            let error = self.error(format!("no column has answers that match the levels {levels}"));
            return Err(error.with_remedy(Remedy::GiveLevels));
        }
        self.apply_recodings(&recodings)?;

        for StoredLevels { levels, columns } in &stored {
            let scale = OrdinalScale::new(levels);
            let text = format!(
                "{} read as {} to {} in {}",
                listed(levels),
                scale.code(0),
                scale.code(levels.len() - 1),
                counted(columns.len(), "column")
            );
            self.note(&text, context);
        }
        Ok(stored)
    }

    /// Encodes new rows by the scales that a model has `stored`. The model calls their columns by these `names`.
    ///
    /// It fails on a value that is not a level. In a column without a stored scale, labels must be
    /// numbers.
    pub(super) fn repeat_levels(
        &mut self,
        stored: &[StoredLevels],
        names: &[String],
    ) -> Result<()> {
        let scales: Vec<_> =
            stored.iter().map(|stored| OrdinalScale::new(&stored.levels)).collect();
        let mut scale_by_name = HashMap::new();
        for (stored, scale) in stored.iter().zip(&scales) {
            scale_by_name.extend(stored.columns.iter().map(|name| (name, scale)));
        }
        let codings = std::mem::take(&mut self.sheet.codings);
        let columns = self.categorical_columns(&codings, |j| {
            (codings.contains_key(&j) || scale_by_name.contains_key(&names[j]))
                .then_some(usize::MAX)
        });

        let mut recodings = BTreeMap::new();
        for column in &columns {
            let recoding = match scale_by_name.get(&names[column.index]) {
                Some(scale) => self.recoding_on_scale(column, scale)?,
                None => {
                    let as_number = |y: f64| parse_finite(column.label(y)?);
                    self.recoding(column, as_number, "is not a number, as the model needs")?
                }
            };
            recodings.insert(column.index, recoding);
        }
        self.apply_recodings(&recodings)
    }

    /// Collects the distinct values of each column for which `max_values` gives a limit.
    ///
    /// It stops at one more than the limit, which is enough to show that a column has too many.
    fn categorical_columns<'c>(
        &self,
        codings: &'c BTreeMap<usize, Coding>,
        max_values: impl Fn(usize) -> Option<usize>,
    ) -> Vec<CategoricalColumn<'c>> {
        let limits: Vec<Option<usize>> = (0..self.shape().1).map(max_values).collect();
        if limits.iter().all(Option::is_none) {
            return Vec::new();
        }
        let mut distinct: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        let mut seen = HashSet::new();
        self.for_each_value(|j, y| {
            let Some(limit) = limits[j] else { return };
            let values = distinct.entry(j).or_default();
            if !y.is_nan() && values.len() <= limit && seen.insert((j, hash_key(y))) {
                values.push(y);
            }
        });
        let column =
            |(index, values)| CategoricalColumn { index, values, coding: codings.get(&index) };
        distinct.into_iter().map(column).collect()
    }

    /// Maps each value of `column` to its code on `scale`, and refuses one that is not a level.
    fn recoding_on_scale(
        &self,
        column: &CategoricalColumn<'_>,
        scale: &OrdinalScale<'_>,
    ) -> Result<Recoding> {
        let problem = format!("is not among the levels {}", listed(scale.levels));
        self.recoding(column, |y| scale.encode(y, column.coding), &problem)
    }

    /// Maps each value of `column` to its `code`. The first that has none is refused, with this `problem`.
    fn recoding(
        &self,
        column: &CategoricalColumn<'_>,
        code: impl Fn(f64) -> Option<f64>,
        problem: &str,
    ) -> Result<Recoding> {
        let mut recoding = Recoding::new();
        for &y in &column.values {
            let Some(code) = code(y) else {
                let row = (0..self.shape().0).find(|&i| self.cell(i, column.index) == y);
                let label = column.label(y).map_or(y.to_string(), str::to_owned);
                return Err(self.error(format!(
                    "{}, {}: {} {problem}",
                    self.describe_row(row.unwrap_or(0)),
                    self.describe_column(column.index),
                    quoted(&label)
                )));
            };
            recoding.insert(hash_key(y), code);
        }
        Ok(recoding)
    }

    /// The error for a `column` of words that have no order of their own and lie on no declared scale.
    fn undeclared_levels_error(&self, column: &CategoricalColumn<'_>) -> Error {
        let words: Vec<&str> = column.values.iter().filter_map(|&y| column.label(y)).collect();
        let problem = format!(
            "{} contains {}, and no list of levels includes them all",
            self.describe_column(column.index),
            listed(&words)
        );
        self.error(problem).with_remedies([Remedy::GiveLevels, Remedy::DropColumns])
    }

    /// Replaces the values of each column that has a recoding.
    fn apply_recodings(&mut self, recodings: &BTreeMap<usize, Recoding>) -> Result<()> {
        if recodings.is_empty() {
            return Ok(());
        }
        // A sparse table does not store its zeros, so they can change only in a dense one.
        let changes_zero =
            |recoding: &Recoding| recoding.get(&hash_key(0.0)).is_some_and(|&code| code != 0.0);
        if self.absent == Some(Absent::Zero) && recodings.values().any(changes_zero) {
            self.densify()?;
        }
        self.map_values(|_, j, y| {
            recodings.get(&j).and_then(|recoding| recoding.get(&hash_key(y))).copied().unwrap_or(y)
        });
        Ok(())
    }
}
