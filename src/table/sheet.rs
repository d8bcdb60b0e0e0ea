//! A table as read: its numbers, its labels and what was done to get them.

use std::collections::BTreeMap;

use latentkit_estimators::Absent;
use latentkit_estimators::words::counted;

use super::alignment::{Counting, RowLabels, count_from};
use super::cell::Field;
use super::coding::Coding;
use super::columns::{Plan, says_id};

/// A cell's row, column and value.
pub type Entry = (u32, u32, f64);

/// The variables of a file, with NaN for a missing cell.
#[derive(Clone, Debug, Default)]
pub struct Sheet {
    /// Row after row, unless the table is sparse.
    pub values: Vec<f64>,
    /// A sparse table's listed cells, and what the others are.
    pub entries: Option<(Vec<Entry>, Absent)>,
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

impl Sheet {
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

    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.columns()..][..self.columns()]
    }

    pub fn column(&self, j: usize) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().skip(j).step_by(self.columns()).copied()
    }

    /// The line of the file that `row` starts on.
    pub fn line(&self, row: usize) -> Option<usize> {
        let known = self.lines.partition_point(|&(first, _)| first <= row).checked_sub(1)?;
        let (first, line) = self.lines[known];
        Some(line + row - first)
    }

    /// Keeps `columns`, in that order, without a second copy of the matrix.
    pub fn keep_columns(&mut self, columns: &[usize]) {
        let (width, kept) = (self.columns(), columns.len());
        if columns.iter().copied().eq(0..width) {
            return;
        }
        if let Some((cells, _)) = &mut self.entries {
            let mut places = vec![None; width];
            columns.iter().zip(0..).for_each(|(&j, place)| places[j] = Some(place));
            cells.retain_mut(|cell| places[cell.1 as usize].map(|place| cell.1 = place).is_some());
        }
        let mut row = vec![0.0; kept];
        for i in 0..self.values.len() / width {
            row.iter_mut().zip(columns).for_each(|(y, &j)| *y = self.values[i * width + j]);
            self.values[i * kept..][..kept].copy_from_slice(&row);
        }
        self.values.truncate(self.values.len() / width * kept);
        self.values.shrink_to_fit();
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
        self.values = (0..width).flat_map(|j| self.column(j)).collect();
        self.entries
            .iter_mut()
            .flat_map(|(cells, _)| cells)
            .for_each(|cell| *cell = (cell.1, cell.0, cell.2));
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
        let mut values = Vec::with_capacity(self.values.len() + self.rows * self.categories.len());
        for i in 0..self.rows {
            let code =
                |category: &Category| category.codes[i].map_or(f64::NAN, |at| f64::from(at) + 1.0);
            values.extend(self.row(i));
            values.extend(self.categories.iter().map(code));
        }
        self.values = values;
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
            let written = self.values.iter_mut().zip((0..width).cycle());
            let listed = self.entries.iter_mut().flat_map(|(cells, _)| cells);
            for (y, j) in written.chain(listed.map(|cell| (&mut cell.2, cell.1 as usize))) {
                if codes.contains(y) && !self.codings.contains_key(&j) {
                    *y = f64::NAN;
                }
            }
            if let Some((_, absent)) = &mut self.entries
                && code == 0.0
            {
                *absent = Absent::Missing;
            }
        }
    }

    /// One line on what was read.
    pub fn summary(&self) -> String {
        let mut size =
            format!("{} × {}", counted(self.rows, "row"), counted(self.columns(), "column"));
        let missing = self.values.iter().filter(|y| y.is_nan()).count();
        if missing > 0 {
            size += &format!(", {}", counted(missing, "missing cell"));
        }
        self.remarks.iter().fold(size, |line, remark| format!("{line}; {remark}"))
    }
}
