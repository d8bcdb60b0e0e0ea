//! Gives each column of a file a role, from the options, its name and its first rows.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::words::{listed, quoted};

use super::alignment::{Alignment, align_columns, share_a_label};
use super::error::{ReadError, Result};
use super::field::Field;
use super::id_names::{contains_word_id, is_row_names_heading, may_name_an_id};
use super::labels::folded;
use super::options::{Expected, Options};
use super::preview::{PreviewRow, is_unique};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnRole {
    /// A variable, because the user or an earlier table says so.
    Selected,
    /// A variable, unless its cells turn out to be text, empty or row numbers.
    Candidate,
    /// The labels of the rows.
    Id,
    /// In a long table, the labels of the rows (0) or of the columns (1).
    Key(usize),
    /// An identifier other than the one that labels the rows.
    OtherId,
    Unused,
}

impl ColumnRole {
    /// Returns whether the column's cells go into the matrix while the file is read.
    /// That holds for variables and for the keys of a long table.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Selected | Self::Candidate | Self::Key(_))
    }
}

/// The name and the role of each column of a file.
pub struct ColumnPlan {
    /// The names, made unique. A column without a name is called `V` and its position.
    pub names: Vec<String>,
    /// Whether the file gave each column its name.
    pub named: Vec<bool>,
    pub roles: Vec<ColumnRole>,
    /// The selected columns in the order wanted, if there is a selection.
    pub order: Option<Vec<usize>>,
    pub remarks: Vec<String>,
}

impl ColumnPlan {
    /// Assigns roles to `width` columns that have this `header` and start with these `rows`.
    ///
    /// A long table gets two keys and a value, and nothing else applies. Otherwise the id, dropped
    /// and target columns are removed before any selection, and ids are guessed last.
    ///
    /// `rows` is empty for a table that is already a matrix, whose cells hold nothing to guess from.
    pub fn new(
        header: Option<Vec<String>>,
        width: usize,
        rows: &[PreviewRow],
        options: &Options,
    ) -> Result<Self> {
        let has_header = header.is_some();
        let mut plan = Self::from_names(header.unwrap_or_else(|| vec![String::new(); width]));
        if let Some(long) = &options.long
            && !rows.is_empty()
        {
            let columns = plan.find_all(long, "long")?;
            let [row_key, column_key, _] = columns[..] else {
                return Err(ReadError::invalid_option(
                    "long",
                    "a long table needs three different columns",
                ));
            };
            plan.select(columns);
            plan.roles[row_key] = ColumnRole::Key(0);
            plan.roles[column_key] = ColumnRole::Key(1);
            return Ok(plan);
        }
        let id = match options.id.as_deref() {
            Some("none") => None,
            Some(name) => Some(plan.find(name, "id")?),
            None => (0..width)
                .find(|&j| plan.named[j] && options.known_id.as_ref() == Some(&plan.names[j])),
        };
        let mut excluded = plan.find_all(&options.drop, "drop")?;
        excluded.extend(plan.find_all(&options.targets, "target_columns")?);
        excluded.extend(id);
        plan.exclude(&excluded);
        if !options.columns.is_empty() {
            let mut selected = plan.find_all(&options.columns, options.columns_option())?;
            selected.retain(|&j| plan.roles[j] == ColumnRole::Candidate);
            plan.select(selected);
        }
        if let Some(expected) = &options.expected {
            plan.select_expected(expected, has_header, rows)?;
        }
        for name in &options.required {
            if let Some(j) = plan.position(name)
                && plan.roles[j] == ColumnRole::Candidate
            {
                plan.roles[j] = ColumnRole::Selected;
            }
        }
        if let Some(j) = id {
            plan.roles[j] = ColumnRole::Id;
        } else if options.id.is_none() {
            plan.guess_ids(has_header, &HashSet::from_iter(excluded), rows);
        }
        if options.transpose {
            // Columns that are to become rows may have any names.
            for role in plan.roles.iter_mut().filter(|role| **role == ColumnRole::OtherId) {
                *role = ColumnRole::Candidate;
            }
        }
        Ok(plan)
    }

    /// Starts a plan in which every column is a candidate. A repeated name gets a number, as in `b (2)`.
    fn from_names(header: Vec<String>) -> Self {
        let named = header.iter().map(|name| !name.is_empty()).collect();
        let mut occurrences: HashMap<String, usize> = HashMap::new();
        let mut renamed = Vec::new();
        let mut names = Vec::with_capacity(header.len());
        for (j, given) in header.into_iter().enumerate() {
            let mut name = if given.is_empty() { format!("V{}", j + 1) } else { given };
            while let Some(count) = occurrences.get_mut(&name) {
                *count += 1;
                name = format!("{name} ({count})");
                renamed.push(name.clone());
            }
            occurrences.insert(name.clone(), 1);
            names.push(name);
        }
        let mut remarks = Vec::new();
        if !renamed.is_empty() {
            remarks.push(format!("repeated names numbered: {}", listed(&renamed)));
        }
        Self { roles: vec![ColumnRole::Candidate; names.len()], names, named, order: None, remarks }
    }

    /// Looks a column up by its exact name, or else by its position from 1, or else by its name in any case.
    fn position(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        let by_name = self.names.iter().position(|known| known == name);
        let by_number =
            name.parse::<usize>().ok().filter(|number| (1..=self.names.len()).contains(number));
        by_name.or(by_number.map(|number| number - 1)).or_else(|| {
            let name = folded(name);
            self.names.iter().position(|known| folded(known) == name)
        })
    }

    /// Like [`position`](Self::position), but fails for an unknown name, which the user gave in `option`.
    fn find(&self, name: &str, option: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| {
            let detail = format!(
                "there is no column {}; the columns are {}",
                quoted(name),
                listed(&self.names)
            );
            ReadError::invalid_option(option, detail)
        })
    }

    /// Finds the columns in lists such as `age,x1:x9,12`, each once. A name may itself contain a comma or a colon.
    fn find_all(&self, lists: &[String], option: &str) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for list in lists {
            let is_one_name = self.position(list).is_some();
            for item in list.split(|c| c == ',' && !is_one_name) {
                match item.split_once(':') {
                    Some((first, last)) if self.position(item).is_none() => {
                        let first = self.find(first, option)?;
                        let last = self.find(last, option)?;
                        columns.extend(first.min(last)..=first.max(last));
                    }
                    _ => columns.push(self.find(item, option)?),
                }
            }
        }
        let mut seen = HashSet::new();
        columns.retain(|&j| seen.insert(j));
        Ok(columns)
    }

    /// Makes `columns` the only variables, in that order.
    /// Every other column becomes unused, whatever its role.
    fn select(&mut self, columns: Vec<usize>) {
        self.roles.fill(ColumnRole::Unused);
        for &j in &columns {
            self.roles[j] = ColumnRole::Selected;
        }
        self.order = Some(columns);
    }

    /// Marks `columns` as unused.
    pub fn exclude(&mut self, columns: &[usize]) {
        for &j in columns {
            self.roles[j] = ColumnRole::Unused;
        }
        if let Some(order) = &mut self.order {
            order.retain(|&j| self.roles[j].is_read());
        }
    }

    /// Returns the columns that are read, in the order of the file.
    pub fn read_columns(&self) -> Vec<usize> {
        (0..self.roles.len()).filter(|&j| self.roles[j].is_read()).collect()
    }

    /// Selects the `expected` columns, those of an earlier table, by name if both sides have names.
    ///
    /// It fails if one is lacking, unless the user selected columns that all have other names.
    /// Those, and columns without names, are selected by position, provided that their number is
    /// right and none looks like an id. Otherwise the roles stay as they are. `has_header` says
    /// whether this table has names.
    ///
    /// The names 0, 1, 2, … may also be matched by position, as `align_columns` describes.
    fn select_expected(
        &mut self,
        expected: &Expected,
        has_header: bool,
        rows: &[PreviewRow],
    ) -> Result<()> {
        let available = self.order.clone().unwrap_or_else(|| self.read_columns());
        if has_header && expected.named {
            let names: Vec<&str> = available.iter().map(|&j| self.names[j].as_str()).collect();
            // A user who selects columns that all have other names says by their order which stands for which.
            let are_substitutes = self.order.is_some() && !share_a_label(&expected.names, &names);
            let by_name = match align_columns(&expected.names, &names) {
                Ok(Alignment::Same) => Some(available.clone()),
                Ok(Alignment::Order(order)) => {
                    Some(order.into_iter().map(|index| available[index]).collect())
                }
                Ok(Alignment::Position) => None,
                Err(_) if are_substitutes => None,
                Err(error) => return Err(error),
            };
            if let Some(columns) = by_name {
                self.select(columns);
                return Ok(());
            }
        }
        if has_header || expected.named {
            self.remarks.push("columns matched by position".to_owned());
        }
        let may_be_id =
            |&j: &usize| self.is_named_as_id(j, has_header, rows) || is_mostly_words(rows, j);
        if available.len() == expected.names.len() && !available.iter().any(may_be_id) {
            self.select(available);
        }
        Ok(())
    }

    /// Returns whether the name of column `j` marks it as an id, given the first `rows`. By our own
    /// heuristic it does in these cases:
    ///
    /// - The column is the first, and has a blank heading in a file that `has_header`.
    /// - The name is one that programs give to row names, such as `Unnamed: 0`.
    /// - The column is the first, has a heading that this program writes, and has unique cells.
    /// - The name starts or ends with the word "id", and no cell is fractional.
    /// - The name is one that ids often have, such as `subject`, and the cells are unique and not
    ///   fractional.
    fn is_named_as_id(&self, j: usize, has_header: bool, rows: &[PreviewRow]) -> bool {
        if !self.named[j] {
            // R and pandas leave the heading of the row names blank.
            return j == 0 && has_header && rows.iter().any(|row| !row.field(0).is_empty());
        }
        let name = self.names[j].as_str();
        let is_own_output = j == 0 && ["id", "component", "task", "node"].contains(&name);
        let has_no_fractions = || !rows.iter().any(|row| row.cell(j).is_fractional());
        is_row_names_heading(name)
            || (is_own_output && is_unique(rows, j))
            || (contains_word_id(name) && has_no_fractions())
            || (may_name_an_id(name) && has_no_fractions() && is_unique(rows, j))
    }

    /// Gives the role of an id to the columns that are named as ids, other than selected and
    /// `excluded` ones, and chooses the column that labels the rows.
    ///
    /// That is the first of them with unique values, or else the first of them, or else a column of
    /// unique words. `has_header` says whether the columns' names come from the file.
    fn guess_ids(&mut self, has_header: bool, excluded: &HashSet<usize>, rows: &[PreviewRow]) {
        let is_free = |j: &usize| self.roles[*j] != ColumnRole::Selected && !excluded.contains(j);
        let free: Vec<usize> = (0..self.roles.len()).filter(is_free).collect();
        let ids: Vec<usize> =
            free.iter().copied().filter(|&j| self.is_named_as_id(j, has_header, rows)).collect();
        let mut row_labels = ids.iter().find(|&&j| is_unique(rows, j)).or(ids.first());
        // A single column has nothing to label.
        if row_labels.is_none() && self.roles.len() > 1 {
            row_labels = free.iter().find(|&&j| is_mostly_words(rows, j) && is_unique(rows, j));
        }
        for &j in &ids {
            self.roles[j] = ColumnRole::OtherId;
        }
        if let Some(&j) = row_labels {
            self.roles[j] = ColumnRole::Id;
        }
    }

    /// Names column `j` for a message, as in ``column `age` `` or `column 3`.
    pub fn label(&self, j: usize) -> String {
        if self.named[j] {
            format!("column {}", quoted(&self.names[j]))
        } else {
            format!("column {}", j + 1)
        }
    }

    /// Returns the name of column `j` without the number at its end, as `q` for `q7`, if it ends in one.
    pub fn stem(&self, j: usize) -> Option<&str> {
        let stem = self.names[j].trim_end_matches(|c: char| c.is_ascii_digit());
        (self.named[j] && stem.len() < self.names[j].len()).then_some(stem)
    }

    /// Returns whether the name of column `j` belongs to a series such as x1, x2, which marks it as a variable.
    pub fn is_in_series(&self, j: usize) -> bool {
        let stem = self.stem(j);
        stem.is_some() && (0..self.names.len()).any(|other| other != j && self.stem(other) == stem)
    }
}

/// Returns whether column `j` holds text that is not a value in more than half of the `rows`.
fn is_mostly_words(rows: &[PreviewRow], j: usize) -> bool {
    2 * rows.iter().filter(|row| row.cell(j) == Field::Word).count() > rows.len()
}
