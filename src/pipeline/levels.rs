//! The one encoding of ordered categories, for files and for data frames.
//!
//! Levels become 1, 2, 3, … in their declared order, and two levels become 0 and 1. Levels that are
//! numbers in ascending order keep their values. A model stores the levels, and repeats them by label.

use std::collections::{BTreeMap, HashMap, HashSet};

use latentkit_estimators::words::{counted, listed, quoted};
use latentkit_estimators::{Absent, Context, Error, ErrorKind, Result};

use super::frame::Frame;
use crate::model_file::StoredLevels;
use crate::table::Coding;
use crate::table::labels::folded;

/// The levels of one scale, from lowest to highest.
struct Scale<'a> {
    levels: &'a [String],
    /// Each level as a number, where it is one.
    numbers: Vec<Option<f64>>,
    /// By the declared spelling and by the folded one.
    positions: HashMap<String, usize>,
}

impl<'a> Scale<'a> {
    fn new(levels: &'a [String]) -> Self {
        let mut positions: HashMap<String, usize> = levels.iter().cloned().zip(0..).collect();
        for (position, level) in levels.iter().enumerate() {
            positions.entry(folded(level)).or_insert(position);
        }
        Self { levels, numbers: levels.iter().map(|level| number(level)).collect(), positions }
    }

    fn is_numeric(&self) -> bool {
        self.numbers.iter().all(Option::is_some)
    }

    fn keeps_values(&self) -> bool {
        self.is_numeric() && self.numbers.is_sorted()
    }

    fn code(&self, position: usize) -> f64 {
        match self.numbers[position] {
            Some(value) if self.keeps_values() => value,
            _ => (position + usize::from(self.levels.len() != 2)) as f64,
        }
    }

    /// The code of a `cell` in a column with this `coding`, unless it is none of the levels.
    fn encode(&self, cell: f64, coding: Option<&Coding>) -> Option<f64> {
        let position = match coding {
            // An unlisted zero among words is the level called 0, or else lies below them all.
            Some(_) if cell == 0.0 => return self.encode(cell, None).or(Some(0.0)),
            Some(coding) => {
                let label = coding.label(cell)?;
                self.positions.get(label).or_else(|| self.positions.get(&folded(label))).copied()
            }
            None => self.numbers.iter().position(|&level| level == Some(cell)),
        };
        position.map(|position| self.code(position))
    }
}

fn number(label: &str) -> Option<f64> {
    label.trim().parse().ok().filter(|value: &f64| value.is_finite())
}

/// A column's new value for each old one, by the old one's bits.
type Recoding = HashMap<u64, f64>;

fn bits(cell: f64) -> u64 {
    // Adding 0 turns −0 into 0.
    (cell + 0.0).to_bits()
}

fn require_scales(declared: &[Vec<String>]) -> Result<()> {
    let is_valid = |levels: &&Vec<String>| {
        let distinct: HashSet<&String> = levels.iter().filter(|level| !level.is_empty()).collect();
        levels.len() >= 2 && distinct.len() == levels.len()
    };
    match declared.iter().find(|levels| !is_valid(levels)) {
        Some(levels) => Err(Error::new(
            ErrorKind::Setting,
            format!(
                "`--levels` takes two or more different answers, and was given {}",
                listed(levels)
            ),
        )),
        None => Ok(()),
    }
}

impl Frame<'_> {
    /// Encodes the columns that have an order of their own, and those whose cells are all in a `declared` scale.
    pub(super) fn encode_levels(
        &mut self,
        declared: &[Vec<String>],
        context: &Context,
    ) -> Result<Vec<StoredLevels>> {
        require_scales(declared)?;
        let codings = std::mem::take(&mut self.sheet.codings);
        let declared: Vec<Scale<'_>> = declared.iter().map(|levels| Scale::new(levels)).collect();
        let longest_numeric =
            declared.iter().filter(|it| it.is_numeric()).map(|it| it.levels.len()).max();
        let columns = self.distinct_cells(|j| match codings.get(&j) {
            Some(coding) => Some(coding.labels.len() + 1),
            None => longest_numeric,
        });
        let mut is_used = vec![false; declared.len()];
        let mut stored: Vec<StoredLevels> = Vec::new();
        let mut recodings = BTreeMap::new();
        for (j, cells) in columns {
            let coding = codings.get(&j);
            let holds_all = |scale: &Scale<'_>| {
                (coding.is_some() || scale.is_numeric())
                    && cells.iter().all(|&y| scale.encode(y, coding).is_some())
            };
            let own =
                coding.filter(|coding| coding.is_ordered).map(|coding| Scale::new(&coding.labels));
            let scale = match (declared.iter().position(holds_all), &own, coding) {
                (Some(at), ..) => {
                    is_used[at] = true;
                    &declared[at]
                }
                (None, Some(own), _) => own,
                (None, None, Some(coding)) => return Err(self.undeclared(j, &cells, coding)),
                (None, None, None) => continue,
            };
            recodings.insert(j, self.recoding(j, &cells, coding, scale)?);
            if !scale.keeps_values() {
                let name = self.names()[j].clone();
                match stored.iter_mut().find(|known| known.levels == scale.levels) {
                    Some(known) => known.columns.push(name),
                    None => stored
                        .push(StoredLevels { levels: scale.levels.to_vec(), columns: vec![name] }),
                }
            }
        }
        if let Some(unused) = is_used.iter().position(|is_used| !is_used) {
            return Err(self.refusal(format!(
                "no column has its answers among the `--levels` {}",
                listed(declared[unused].levels)
            )));
        }
        self.recode(&recodings)?;
        for StoredLevels { levels, columns } in &stored {
            let scale = Scale::new(levels);
            let remark = format!(
                "{} read as {} to {} in {}",
                listed(levels),
                scale.code(0),
                scale.code(levels.len() - 1),
                counted(columns.len(), "column")
            );
            self.remark(&remark, context);
        }
        Ok(stored)
    }

    /// Encodes new rows as a model's own were. Their columns are the model's, which has these `names` for them.
    pub(super) fn repeat_levels(
        &mut self,
        stored: &[StoredLevels],
        names: &[String],
    ) -> Result<()> {
        let codings = std::mem::take(&mut self.sheet.codings);
        let scales: Vec<Scale<'_>> = stored.iter().map(|it| Scale::new(&it.levels)).collect();
        let by_name: HashMap<&String, &Scale<'_>> = (stored.iter().zip(&scales))
            .flat_map(|(stored, scale)| stored.columns.iter().map(move |name| (name, scale)))
            .collect();
        let is_encoded = |j: usize| codings.contains_key(&j) || by_name.contains_key(&names[j]);
        let mut recodings = BTreeMap::new();
        for (j, cells) in self.distinct_cells(|j| is_encoded(j).then_some(usize::MAX)) {
            let coding = codings.get(&j);
            let recoding = match by_name.get(&names[j]) {
                Some(scale) => self.recoding(j, &cells, coding, scale)?,
                None => {
                    let value = |y: f64| number(coding?.label(y)?);
                    self.recoding_by(
                        j,
                        &cells,
                        coding,
                        value,
                        "is not a number, as the model needs",
                    )?
                }
            };
            recodings.insert(j, recoding);
        }
        self.recode(&recodings)
    }

    /// The different values of each column that has a `most`, in the order of their first appearance.
    ///
    /// One more than the most shows that there are too many.
    fn distinct_cells(&self, most: impl Fn(usize) -> Option<usize>) -> BTreeMap<usize, Vec<f64>> {
        let limits: Vec<Option<usize>> = (0..self.shape().1).map(most).collect();
        let mut columns: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        let mut seen = HashSet::new();
        let mut add = |j: usize, y: f64| {
            let Some(limit) = limits[j] else { return };
            let cells = columns.entry(j).or_default();
            if !y.is_nan() && cells.len() <= limit && seen.insert((j, bits(y))) {
                cells.push(y);
            }
        };
        if limits.iter().any(Option::is_some) {
            self.for_each_value(&mut add);
        }
        columns
    }

    fn recoding(
        &self,
        j: usize,
        cells: &[f64],
        coding: Option<&Coding>,
        scale: &Scale<'_>,
    ) -> Result<Recoding> {
        let code = |y: f64| scale.encode(y, coding);
        self.recoding_by(
            j,
            cells,
            coding,
            code,
            &format!("is not among the levels {}", listed(scale.levels)),
        )
    }

    /// The `code` of each of the `cells` of column `j`. The first that has none is refused with the `complaint`.
    fn recoding_by(
        &self,
        j: usize,
        cells: &[f64],
        coding: Option<&Coding>,
        code: impl Fn(f64) -> Option<f64>,
        complaint: &str,
    ) -> Result<Recoding> {
        let refusal = |y: f64| {
            let row = (0..self.shape().0).find(|&i| self.cell(i, j) == y).unwrap_or(0);
            let label =
                coding.and_then(|coding| coding.label(y)).map_or(y.to_string(), str::to_owned);
            self.refusal(format!(
                "{}, {}: {} {complaint}",
                self.place(row),
                self.column(j),
                quoted(&label)
            ))
        };
        cells.iter().map(|&y| Ok((bits(y), code(y).ok_or_else(|| refusal(y))?))).collect()
    }

    fn undeclared(&self, j: usize, cells: &[f64], coding: &Coding) -> Error {
        let words: Vec<&str> = cells.iter().filter_map(|&y| coding.label(y)).collect();
        self.refusal(format!(
            "{} holds {}, and no list of `--levels` has them all; give the answers from lowest to highest, or leave the column out",
            self.column(j),
            listed(&words)
        ))
    }

    fn recode(&mut self, recodings: &BTreeMap<usize, Recoding>) -> Result<()> {
        if recodings.is_empty() {
            return Ok(());
        }
        let moves_zero =
            |recoding: &Recoding| recoding.get(&bits(0.0)).is_some_and(|&code| code != 0.0);
        if self.absent == Some(Absent::Zero) && recodings.values().any(moves_zero) {
            self.write_out()?;
        }
        self.map_values(|_, j, y| {
            recodings.get(&j).and_then(|recoding| recoding.get(&bits(y))).copied().unwrap_or(y)
        });
        Ok(())
    }
}
