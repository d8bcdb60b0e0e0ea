//! A table with its labels, and a record of how it was read.

use std::collections::BTreeMap;
use std::mem::take;

use latentkit_estimators::words::counted;
use latentkit_estimators::{Absent, Warning};

use super::alignment::{Counting, RowLabels, are_sequential_from};
use super::coding::Coding;
use super::columns::ColumnPlan;
use super::field::Field;
use super::id_names::contains_word_id;
use super::storage::Storage;

/// A table that owns its values, as the readers return it.
pub type OwnedTable = LabelledTable<'static>;

/// The values of a table, with its labels and a record of how it was read.
#[derive(Clone, Debug, Default)]
pub struct LabelledTable<'a> {
    pub storage: Storage<'a>,
    pub rows: usize,
    /// The name of each column.
    pub names: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
    pub ids: Option<Ids>,
    /// The name that the file gives the column of ids.
    pub id_name: Option<String>,
    /// The codings of the columns whose values stand for labels, by position.
    pub codings: BTreeMap<usize, Coding>,
    /// The types of feature that were read from a 10x sample.
    pub feature_types: Vec<String>,
    /// The categorical text columns, which are not among the variables.
    pub categories: Vec<Category>,
    /// The first row and first line of each run of rows on consecutive lines. It is empty if the file has no lines.
    pub lines: Vec<(usize, usize)>,
    /// Short phrases that say how the file was read.
    pub remarks: Vec<String>,
    pub warnings: Vec<Warning>,
}

/// A text column with a few recurring words.
#[derive(Clone, Debug)]
pub struct Category {
    pub name: String,
    pub levels: Vec<String>,
    /// Each row's position in `levels`, unless its cell is missing.
    pub codes: Vec<Option<u8>>,
}

/// A label for each row. They are concatenated, which saves an allocation for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ids {
    text: String,
    /// The offset in `text` at which each label ends.
    ends: Vec<usize>,
}

impl<T: ToString> FromIterator<T> for Ids {
    fn from_iter<I: IntoIterator<Item = T>>(labels: I) -> Self {
        let mut ids = Self::default();
        for label in labels {
            ids.push(&label.to_string());
        }
        ids
    }
}

impl Ids {
    pub fn push(&mut self, id: &str) {
        self.text.push_str(id);
        self.ends.push(self.text.len());
    }

    pub fn get(&self, row: usize) -> &str {
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        &self.text[start..self.ends[row]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|row| self.get(row))
    }

    /// Returns whether the ids are just the row numbers, counted from 0 or from 1.
    pub fn are_sequential(&self) -> bool {
        are_sequential_from(0, self.iter()) || are_sequential_from(1, self.iter())
    }
}

impl LabelledTable<'_> {
    /// Returns the row ids for matching with another table's, if there are any. Sequential ids
    /// count as mere row numbers, unless their column's name has the word "id". Messages call this
    /// table `table`.
    pub fn row_labels<'a>(&'a self, table: &'a str) -> Option<RowLabels<'a>> {
        let is_named_id = self.id_name.as_deref().is_some_and(contains_word_id);
        let counting = if is_named_id { Counting::Labels } else { Counting::RowNumbers };
        Some(RowLabels { table, labels: self.ids.as_ref()?.iter().collect(), counting })
    }

    /// Returns the number of columns.
    pub fn columns(&self) -> usize {
        self.names.len()
    }

    /// Returns the values of a dense table, in row-major order.
    pub fn values(&self) -> &[f64] {
        self.storage.dense()
    }

    pub fn row(&self, i: usize) -> &[f64] {
        &self.values()[i * self.columns()..][..self.columns()]
    }

    pub fn column(&self, j: usize) -> impl Iterator<Item = f64> + Clone {
        self.values().iter().skip(j).step_by(self.columns()).copied()
    }

    pub(super) fn column_mut(&mut self, j: usize) -> impl Iterator<Item = &mut f64> {
        self.storage.dense_mut()[j..].iter_mut().step_by(self.names.len())
    }

    /// Returns the line of the file on which `row` starts, if the file has lines.
    pub fn line(&self, row: usize) -> Option<usize> {
        let run = self.lines.partition_point(|&(first_row, _)| first_row <= row).checked_sub(1)?;
        let (first_row, first_line) = self.lines[run];
        Some(first_line + row - first_row)
    }

    /// Keeps only `columns`, in that order, without a second copy of the matrix.
    pub fn keep_columns(&mut self, columns: &[usize]) {
        let width = self.columns();
        if columns.iter().copied().eq(0..width) {
            return;
        }
        self.storage.keep_columns(columns, width);
        self.names = columns.iter().map(|&j| self.names[j].clone()).collect();
        let moves = columns.iter().enumerate();
        self.codings =
            moves.filter_map(|(to, from)| Some((to, self.codings.remove(from)?))).collect();
    }

    /// Gives every column the same `coding`, the list of labels that its values stand for. `None`
    /// removes all codings.
    pub(super) fn set_all_codings(&mut self, coding: Option<Coding>) {
        self.codings = match coding {
            Some(coding) => (0..self.columns()).map(|j| (j, coding.clone())).collect(),
            None => BTreeMap::new(),
        };
    }

    /// Names the columns as `plan` does, and keeps those that it reads.
    pub(super) fn apply_plan(&mut self, mut plan: ColumnPlan) {
        let kept = plan.order.take().unwrap_or_else(|| plan.read_columns());
        self.names = plan.names;
        self.remarks.extend(plan.remarks);
        self.keep_columns(&kept);
    }

    /// Exchanges rows and columns, and with them the ids and the names.
    ///
    /// The line numbers and the categorical text columns are dropped. If any column has a coding,
    /// all the new columns get the first one.
    pub(super) fn transpose(&mut self) {
        let width = self.columns();
        if let Storage::Triplets(cells, _) = &mut self.storage {
            for (i, j, _) in cells {
                std::mem::swap(i, j);
            }
        } else {
            self.storage = Storage::Dense((0..width).flat_map(|j| self.column(j)).collect());
        }
        let mut transposed = LabelledTable {
            storage: take(&mut self.storage),
            rows: width,
            names: (0..self.rows)
                .map(|i| self.ids.as_ref().map_or("", |ids| ids.get(i)).to_owned())
                .collect(),
            named: self.ids.is_some(),
            ids: self.named.then(|| self.names.iter().collect()),
            feature_types: take(&mut self.feature_types),
            remarks: take(&mut self.remarks),
            warnings: take(&mut self.warnings),
            ..LabelledTable::default()
        };
        transposed.set_all_codings(self.codings.pop_first().map(|(_, coding)| coding));
        *self = transposed;
    }

    /// Appends the categorical text columns to the variables, as coded columns.
    pub(super) fn append_categories(&mut self) {
        let mut values =
            Vec::with_capacity(self.values().len() + self.rows * self.categories.len());
        for i in 0..self.rows {
            let code = |category: &Category| {
                category.codes[i].map_or(f64::NAN, |level| f64::from(level) + 1.0)
            };
            values.extend(self.row(i));
            values.extend(self.categories.iter().map(code));
        }
        self.storage = Storage::Dense(values);
        for Category { name, levels, .. } in &self.categories {
            self.codings.insert(self.names.len(), Coding::from_words(levels.clone()));
            self.names.push(name.clone());
        }
    }

    /// Replaces by NaN every number that equals one of the `missing` codes, except in columns whose
    /// values stand for labels. If 0 is a code, the unlisted cells of a sparse table become missing
    /// too.
    ///
    /// A code also matches after `round`, which gives its value in a file of lower precision.
    pub(super) fn replace_missing_codes(&mut self, missing: &[String], round: fn(f64) -> f64) {
        let width = self.columns();
        for code in missing.iter().filter_map(|text| Field::parse(text.as_bytes(), &[]).number()) {
            let codes = [code, round(code)];
            let replace = |y: &mut f64, j: usize| {
                if codes.contains(y) && !self.codings.contains_key(&j) {
                    *y = f64::NAN;
                }
            };
            if let Storage::Triplets(cells, absent) = &mut self.storage {
                for (_, j, y) in cells {
                    replace(y, *j as usize);
                }
                if code == 0.0 {
                    *absent = Absent::Missing;
                }
            } else {
                for (y, j) in self.storage.dense_mut().iter_mut().zip((0..width).cycle()) {
                    replace(y, j);
                }
            }
        }
    }

    /// Describes the table in one line: its size, its missing cells and the remarks.
    pub fn summary(&self) -> String {
        let mut summary =
            format!("{} × {}", counted(self.rows, "row"), counted(self.columns(), "column"));
        let missing = self.values().iter().filter(|y| y.is_nan()).count();
        if missing > 0 {
            summary += &format!(", {}", counted(missing, "missing cell"));
        }
        for remark in &self.remarks {
            summary += &format!("; {remark}");
        }
        summary
    }
}
