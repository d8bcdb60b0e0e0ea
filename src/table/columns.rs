//! Decides what each column is for: a variable, the id, or nothing.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::words::{listed, quoted};

use super::alignment::{Alignment, align_columns, share_a_label};
use super::cell::Field;
use super::labels::folded;
use super::options::{Expected, Options};
use super::preview::{Record, is_distinct};
use super::refusal::{Result, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A variable, because the user or an earlier table says so.
    Chosen,
    /// A variable, unless its cells turn out to say otherwise.
    Open,
    /// The labels of the rows.
    Id,
    /// In a long table, the labels of the rows (0) or of the columns (1).
    Key(usize),
    /// An identifier other than the one that labels the rows.
    OtherId,
    Unused,
}

impl Purpose {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Chosen | Self::Open | Self::Key(_))
    }
}

pub struct Plan {
    /// Distinct and not empty. A column without a name is `V` and its position.
    pub names: Vec<String>,
    /// Whether the file gave each column its name.
    pub named: Vec<bool>,
    pub roles: Vec<Purpose>,
    /// The chosen columns, in the order wanted.
    pub order: Option<Vec<usize>>,
    pub remarks: Vec<String>,
}

/// Names that mark an id only over distinct whole numbers, since a variable may have them too.
const ID_LIKE: [&str; 22] = [
    "index",
    "idx",
    "key",
    "no",
    "nr",
    "num",
    "number",
    "row",
    "rownum",
    "rownumber",
    "obs",
    "observation",
    "case",
    "subject",
    "participant",
    "respondent",
    "person",
    "patient",
    "sample",
    "record",
    "name",
    "code",
];

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether `name` marks an id whatever stands below it, as those that R and pandas make up do.
fn is_row_label(name: &str) -> bool {
    ["#", "...1", "Unnamed: 0"].contains(&name)
        || ["variable", "rowname", "rownames"].contains(&letters(name).as_str())
}

pub fn says_id(name: &str) -> bool {
    let is_id = |word: &str| word.eq_ignore_ascii_case("id");
    let mut words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    let is_compound = |stem: &str| ID_LIKE.contains(&stem) || stem == "user";
    words.next().is_some_and(is_id)
        || words.next_back().is_some_and(is_id)
        || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
        || letters(name).strip_suffix("id").is_some_and(is_compound)
}

/// Whether `name` is one that a column of ids would have.
pub fn names_an_id(name: &str) -> bool {
    is_row_label(name) || says_id(name) || ID_LIKE.contains(&letters(name).as_str())
}

impl Plan {
    /// The plan for `width` columns under `header`, whose first rows are `rows`.
    pub fn new(
        header: Option<Vec<String>>,
        width: usize,
        rows: &[Record],
        options: &Options,
    ) -> Result<Self> {
        let has_header = header.is_some();
        let mut plan = Self::named(header.unwrap_or_else(|| vec![String::new(); width]));
        if let (Some(long), false) = (&options.long, rows.is_empty()) {
            let places = plan.select(long, "--long")?;
            let [row, column, _] = places[..] else {
                return refuse("--long takes three different columns");
            };
            plan.choose(places);
            (plan.roles[row], plan.roles[column]) = (Purpose::Key(0), Purpose::Key(1));
            return Ok(plan);
        }
        let id = match options.id.as_deref() {
            Some(name) if name != "none" => Some(plan.find(name, "--id")?),
            Some(_) => None,
            None => (0..width)
                .find(|&j| plan.named[j] && options.known_id.as_ref() == Some(&plan.names[j])),
        };
        let mut left_out = plan.select(&options.drop, "--drop")?;
        left_out.extend(plan.select(&options.targets, "--target-columns")?);
        left_out.extend(id);
        left_out.iter().for_each(|&j| plan.roles[j] = Purpose::Unused);
        if !options.columns.is_empty() {
            let chosen = plan.select(&options.columns, options.columns_flag())?;
            plan.choose(chosen.into_iter().filter(|&j| plan.roles[j] == Purpose::Open).collect());
        }
        if let Some(expected) = &options.expected {
            plan.expect(expected, has_header, rows)?;
        }
        for name in &options.required {
            let named = plan.position(name).filter(|&j| plan.roles[j] == Purpose::Open);
            if let Some(j) = named {
                plan.roles[j] = Purpose::Chosen;
            }
        }
        let dropped: HashSet<usize> = left_out.into_iter().collect();
        match id {
            Some(j) => plan.roles[j] = Purpose::Id,
            None if options.id.is_none() => plan.guess_ids(has_header, &dropped, rows),
            None => {}
        }
        // Columns that are to become rows may have any names.
        plan.roles
            .iter_mut()
            .filter(|role| options.transpose && **role == Purpose::OtherId)
            .for_each(|role| *role = Purpose::Open);
        Ok(plan)
    }

    fn named(header: Vec<String>) -> Self {
        let named = header.iter().map(|name| !name.is_empty()).collect();
        let mut uses: HashMap<String, usize> = HashMap::new();
        let mut repeated = Vec::new();
        let mut names = Vec::with_capacity(header.len());
        for (j, given) in header.into_iter().enumerate() {
            let mut name = if given.is_empty() { format!("V{}", j + 1) } else { given };
            while let Some(count) = uses.get_mut(&name) {
                *count += 1;
                name = format!("{name} ({count})");
                repeated.push(name.clone());
            }
            uses.insert(name.clone(), 1);
            names.push(name);
        }
        let renamed = (!repeated.is_empty())
            .then(|| format!("repeated names numbered: {}", listed(&repeated)));
        let roles = vec![Purpose::Open; names.len()];
        Self { names, named, roles, order: None, remarks: renamed.into_iter().collect() }
    }

    /// The column with this name, or this name in another case, or this position.
    fn position(&self, name: &str) -> Option<usize> {
        let (name, lower) = (name.trim(), folded(name));
        let by_number = name.parse().ok().filter(|j| (1..=self.names.len()).contains(j));
        (self.names.iter().position(|known| known == name))
            .or(by_number.map(|j: usize| j - 1))
            .or_else(|| self.names.iter().position(|known| folded(known) == lower))
    }

    fn find(&self, name: &str, flag: &str) -> Result<usize> {
        self.position(name).map_or_else(
            || {
                let (name, known) = (quoted(name), listed(&self.names));
                refuse(format!("{flag}: there is no column {name}; the columns are {known}"))
            },
            Ok,
        )
    }

    /// The columns in lists such as `age,x1:x9,12`, each once.
    fn select(&self, lists: &[String], flag: &str) -> Result<Vec<usize>> {
        let mut selected = Vec::new();
        for list in lists {
            let is_one_name = self.position(list).is_some();
            for item in list.split(|c| c == ',' && !is_one_name) {
                match item.split_once(':').filter(|_| self.position(item).is_none()) {
                    Some((first, last)) => {
                        let (first, last) = (self.find(first, flag)?, self.find(last, flag)?);
                        selected.extend(first.min(last)..=first.max(last));
                    }
                    None => selected.push(self.find(item, flag)?),
                }
            }
        }
        let mut seen = HashSet::new();
        selected.retain(|&j| seen.insert(j));
        Ok(selected)
    }

    fn choose(&mut self, chosen: Vec<usize>) {
        self.roles.fill(Purpose::Unused);
        chosen.iter().for_each(|&j| self.roles[j] = Purpose::Chosen);
        self.order = Some(chosen);
    }

    fn expect(&mut self, expected: &Expected, has_header: bool, rows: &[Record]) -> Result<()> {
        let offered: Vec<usize> = (self.order.clone()).unwrap_or_else(|| {
            (0..self.roles.len()).filter(|&j| self.roles[j].is_read()).collect()
        });
        if has_header && expected.named {
            let names: Vec<&str> = offered.iter().map(|&j| self.names[j].as_str()).collect();
            // A user who picks columns of other names says which stands for which.
            let are_picked = self.order.is_some() && !share_a_label(&expected.names, &names);
            let chosen = match align_columns(&expected.names, &names) {
                Ok(Alignment::Same) => Some(offered.clone()),
                Ok(Alignment::Order(order)) => {
                    Some(order.into_iter().map(|at| offered[at]).collect())
                }
                Ok(Alignment::Position) => None,
                Err(_) if are_picked => None,
                Err(refusal) => return Err(refusal),
            };
            if let Some(chosen) = chosen {
                self.choose(chosen);
                return Ok(());
            }
        }
        if has_header || expected.named {
            self.remarks.push("columns matched by position".to_owned());
        }
        let is_id = |&j: &usize| self.is_id_by_name(j, has_header, rows) || is_text(rows, j);
        if offered.len() == expected.names.len() && !offered.iter().any(is_id) {
            self.choose(offered);
        }
        Ok(())
    }

    fn is_id_by_name(&self, j: usize, has_header: bool, rows: &[Record]) -> bool {
        let name = &self.names[j];
        if !self.named[j] {
            return j == 0 && has_header && rows.iter().any(|row| !row.field(0).is_empty());
        }
        let is_whole = || !rows.iter().any(|row| row.cell(j).is_fractional());
        is_row_label(name)
            || (j == 0
                && ["id", "component", "task", "node"].contains(&name.as_str())
                && is_distinct(rows, j))
            || (says_id(name) && is_whole())
            || (names_an_id(name) && is_whole() && is_distinct(rows, j))
    }

    /// Sets aside the columns named as ids. The first distinct one, or else distinct text, labels the rows.
    fn guess_ids(&mut self, has_header: bool, dropped: &HashSet<usize>, rows: &[Record]) {
        let free = |j: &usize| self.roles[*j] != Purpose::Chosen && !dropped.contains(j);
        let free: Vec<usize> = (0..self.roles.len()).filter(free).collect();
        let ids: Vec<usize> =
            free.iter().copied().filter(|&j| self.is_id_by_name(j, has_header, rows)).collect();
        // A lone column has nothing to label.
        let has_others = self.roles.len() > 1;
        let distinct_text =
            || free.iter().find(|&&j| has_others && is_text(rows, j) && is_distinct(rows, j));
        let label = ids.iter().find(|&&j| is_distinct(rows, j)).or(ids.first());
        ids.iter().for_each(|&j| self.roles[j] = Purpose::OtherId);
        if let Some(&j) = label.or_else(distinct_text) {
            self.roles[j] = Purpose::Id;
        }
    }

    /// The column `j` in a message.
    pub fn label(&self, j: usize) -> String {
        match self.named[j] {
            true => format!("column {}", quoted(&self.names[j])),
            false => format!("column {}", j + 1),
        }
    }

    /// What the name of `j` has before the number at its end, if it has one.
    pub fn stem(&self, j: usize) -> Option<&str> {
        let stem = self.names[j].trim_end_matches(|c: char| c.is_ascii_digit());
        (self.named[j] && stem.len() < self.names[j].len()).then_some(stem)
    }

    /// Whether the name of `j` is one of a series such as x1, x2, and so a variable's.
    pub fn is_in_series(&self, j: usize) -> bool {
        let stem = self.stem(j);
        stem.is_some() && (0..self.names.len()).any(|other| other != j && self.stem(other) == stem)
    }

    /// Leaves out these `columns`.
    pub fn leave_out(&mut self, columns: &[usize]) {
        columns.iter().for_each(|&j| self.roles[j] = Purpose::Unused);
        if let Some(order) = &mut self.order {
            order.retain(|&j| self.roles[j].is_read());
        }
    }
}

fn is_text(rows: &[Record], j: usize) -> bool {
    2 * rows.iter().filter(|row| row.cell(j) == Field::Word).count() > rows.len()
}
