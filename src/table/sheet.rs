//! A table as read: its numbers, its labels and what was done to get them.

use std::collections::BTreeMap;

use latentkit_estimators::Absent;
use latentkit_estimators::words::counted;

use super::alignment::{Counting, RowLabels, count_from};
use super::cell::Field;
use super::coding::Coding;
use super::columns::{Plan, says_id};
use super::storage::Storage;

/// A table that owns its values, as the readers return it.
pub type Sheet = LabelledTable<'static>;

/// The values of a table, with its labels and a record of how it was read.
#[derive(Clone, Debug, Default)]
pub struct LabelledTable<'a> {
    pub storage: Storage<'a>,
    pub rows: usize,
    pub names: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
    pub ids: Option<Ids>,
    /// The name that the file gives the column of ids.
    pub id_name: Option<String>,
    /// The columns whose values stand for labels, by their positions.
    pub codings: BTreeMap<usize, Coding>,
    /// The types of feature that were read from a 10x sample.
    pub feature_types: Vec<String>,
    /// The text columns that have only a few different words.
    pub categories: Vec<Category>,
    /// (row, line) wherever a row is not on the line after the row before it. An array has none.
    pub lines: Vec<(usize, usize)>,
    /// How the file was read.
    pub remarks: Vec<String>,
    /// Guesses that deserve a warning.
    pub cautions: Vec<String>,
}

/// A column of a few repeated words.
#[derive(Clone, Debug)]
pub struct Category {
    pub name: String,
    pub levels: Vec<String>,
    /// Each row's position in `levels`.
    pub codes: Vec<Option<u8>>,
}

/// One label a row, in a single allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ids {
    text: String,
    ends: Vec<usize>,
}

impl<T: ToString> FromIterator<T> for Ids {
    fn from_iter<I: IntoIterator<Item = T>>(labels: I) -> Self {
        let mut ids = Self::default();
        labels.into_iter().for_each(|label| ids.push(&label.to_string()));
        ids
    }
}

impl Ids {
    pub fn push(&mut self, id: &str) {
        self.text.push_str(id);
        self.ends.push(self.text.len());
    }

    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|row| self.get(row))
    }

    /// Whether the ids only count the rows, from 0 or 1.
    pub fn only_count(&self) -> bool {
        count_from(0, self.iter()) || count_from(1, self.iter())
    }
}

impl LabelledTable<'_> {
    /// The ids, for aligning the rows. Messages call this `table`.
    pub fn row_labels<'a>(&'a self, table: &'a str) -> Option<RowLabels<'a>> {
        let counting = match self.id_name.as_deref().is_some_and(says_id) {
            true => Counting::Labels,
            false => Counting::RowNumbers,
        };
        Some(RowLabels { table, labels: self.ids.as_ref()?.iter().collect(), counting })
    }

    pub fn columns(&self) -> usize {
        self.names.len()
    }

    /// The values of a dense table, in row-major order.
    pub fn values(&self) -> &[f64] {
        self.storage.dense()
    }

    pub fn row(&self, i: usize) -> &[f64] {
        &self.values()[i * self.columns()..][..self.columns()]
    }

    pub fn column(&self, j: usize) -> impl Iterator<Item = f64> + Clone {
        self.values().iter().skip(j).step_by(self.columns()).copied()
    }

    /// The line of the file that `row` starts on.
    pub fn line(&self, row: usize) -> Option<usize> {
        let known = self.lines.partition_point(|&(first, _)| first <= row).checked_sub(1)?;
        let (first, line) = self.lines[known];
        Some(line + row - first)
    }

    /// Keeps `columns`, in that order, without a second copy of the matrix.
    pub fn keep_columns(&mut self, columns: &[usize]) {
        let width = self.columns();
        if columns.iter().copied().eq(0..width) {
            return;
        }
        self.storage.keep_columns(columns, width);
        self.names = columns.iter().map(|&j| self.names[j].clone()).collect();
        let kept = columns.iter().enumerate();
        self.codings =
            kept.filter_map(|(to, from)| Some((to, self.codings.remove(from)?))).collect();
    }

    /// Gives every column the one coding that the declared levels of a file have, if any column has it.
    pub(super) fn spread_coding(&mut self, coding: Option<Coding>) {
        self.codings = match coding {
            Some(coding) => (0..self.columns()).map(|j| (j, coding.clone())).collect(),
            None => BTreeMap::new(),
        };
    }

    /// Names the columns as `plan` does, and keeps those that it reads.
    pub(super) fn keep_planned(&mut self, plan: Plan) {
        let read = || (0..plan.roles.len()).filter(|&j| plan.roles[j].is_read()).collect();
        self.names = plan.names;
        self.remarks.extend(plan.remarks);
        self.keep_columns(&plan.order.unwrap_or_else(read));
    }

    /// Makes the rows columns, and their ids names.
    pub(super) fn transpose(&mut self) {
        let (ids, width) = (self.ids.take(), self.columns());
        if let Storage::Triplets(cells, _) = &mut self.storage {
            cells.iter_mut().for_each(|cell| *cell = (cell.1, cell.0, cell.2));
        } else {
            self.storage = Storage::Dense((0..width).flat_map(|j| self.column(j)).collect());
        }
        self.ids = self.named.then(|| self.names.iter().collect());
        self.names =
            (0..self.rows).map(|i| ids.as_ref().map_or("", |ids| ids.get(i)).to_owned()).collect();
        (self.rows, self.named, self.id_name, self.lines, self.categories) =
            (width, ids.is_some(), None, Vec::new(), Vec::new());
        let coding = self.codings.pop_first().map(|(_, coding)| coding);
        self.spread_coding(coding);
    }

    /// Appends the categories as coded columns.
    pub(super) fn append_categories(&mut self) {
        let mut values =
            Vec::with_capacity(self.values().len() + self.rows * self.categories.len());
        for i in 0..self.rows {
            let code =
                |category: &Category| category.codes[i].map_or(f64::NAN, |at| f64::from(at) + 1.0);
            values.extend(self.row(i));
            values.extend(self.categories.iter().map(code));
        }
        self.storage = Storage::Dense(values);
        for Category { name, levels, .. } in &self.categories {
            self.codings.insert(self.names.len(), Coding::from_words(levels.clone()));
            self.names.push(name.clone());
        }
    }

    /// Blanks the codes among `missing` however they are spelled, and as they are `stored` with fewer digits.
    pub(super) fn blank_out(&mut self, missing: &[String], stored: fn(f64) -> f64) {
        let width = self.columns();
        for code in missing.iter().filter_map(|text| Field::of(text.as_bytes(), &[]).number()) {
            let codes = [code, stored(code)];
            let blank = |y: &mut f64, j: usize| {
                if codes.contains(y) && !self.codings.contains_key(&j) {
                    *y = f64::NAN;
                }
            };
            if let Storage::Triplets(cells, absent) = &mut self.storage {
                cells.iter_mut().for_each(|(_, j, y)| blank(y, *j as usize));
                if code == 0.0 {
                    *absent = Absent::Missing;
                }
            } else {
                let cells = self.storage.dense_mut().iter_mut().zip((0..width).cycle());
                cells.for_each(|(y, j)| blank(y, j));
            }
        }
    }

    /// One line on what was read.
    pub fn summary(&self) -> String {
        let mut size =
            format!("{} × {}", counted(self.rows, "row"), counted(self.columns(), "column"));
        let missing = self.values().iter().filter(|y| y.is_nan()).count();
        if missing > 0 {
            size += &format!(", {}", counted(missing, "missing cell"));
        }
        self.remarks.iter().fold(size, |line, remark| format!("{line}; {remark}"))
    }
}
