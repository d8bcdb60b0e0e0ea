//! Answers in words: reads those whose levels were declared, and finds those that lack them.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::words::{listed, quoted};

use super::cell::{self, Field};
use super::labels::folded;
use super::refusal::{Result, refuse};

/// Two columns of text may share their words by chance, as an origin and a destination do.
const LEAST_BLOCK: usize = 3;

/// Two columns that share their words are items if those include any of these.
#[rustfmt::skip]
const RATING_WORDS: [&str; 14] = [
    "agree", "disagree", "never", "rarely", "sometimes", "often", "always", "satisfied", "likely",
    "neutral", "slightly", "somewhat", "moderately", "very",
];

fn is_rating(answer: &str) -> bool {
    folded(answer).split(|c: char| !c.is_alphabetic()).any(|word| RATING_WORDS.contains(&word))
}

/// All the declared levels, each once. They are found in any case.
#[derive(Default)]
pub struct Vocabulary {
    pub labels: Vec<String>,
    /// By the declared spelling and by the folded one.
    positions: HashMap<String, usize>,
}

impl Vocabulary {
    pub fn new(scales: &[Vec<String>]) -> Self {
        let mut vocabulary = Self::default();
        for label in scales.iter().flatten() {
            if !vocabulary.labels.contains(label) {
                vocabulary.positions.insert(label.clone(), vocabulary.labels.len());
                vocabulary.labels.push(label.clone());
            }
        }
        for (position, label) in vocabulary.labels.iter().enumerate() {
            vocabulary.positions.entry(folded(label)).or_insert(position);
        }
        vocabulary
    }

    fn position(&self, field: &[u8]) -> Option<usize> {
        if self.labels.is_empty() {
            return None;
        }
        let label = cell::label(field);
        self.positions.get(&*label).or_else(|| self.positions.get(&folded(&label))).copied()
    }

    /// What `field` says to the search for the table's layout, where a level is a value.
    pub fn field(&self, field: &[u8], missing: &[String]) -> Field {
        match Field::of(field, missing) {
            Field::Word if self.position(field).is_some() => Field::Answer(true),
            other => other,
        }
    }
}

/// One column's cells, as far as they are declared levels.
#[derive(Clone, Default)]
pub struct Answers {
    /// Each row's position in the vocabulary from 1, or 0 for a missing cell. It ends at the first stray.
    codes: Vec<u32>,
    /// How many cells are levels, and how many of those are not numbers.
    levels: usize,
    words: usize,
    /// How many cells are something else, and the line and text of the first.
    strays: usize,
    first_stray: Option<(usize, String)>,
}

impl Answers {
    pub fn push(&mut self, line: usize, field: &[u8], vocabulary: &Vocabulary, missing: &[String]) {
        let read = Field::of(field, missing);
        let is_declared_missing = read == Field::Missing && Field::of(field, &[]) != Field::Missing;
        let code = match vocabulary.position(field).filter(|_| !is_declared_missing) {
            Some(position) => {
                self.levels += 1;
                self.words += usize::from(matches!(read, Field::Word | Field::Answer(_)));
                position as u32 + 1
            }
            None if read == Field::Missing => 0,
            None => {
                self.strays += 1;
                self.first_stray.get_or_insert_with(|| (line, cell::label(field).into_owned()));
                return;
            }
        };
        if self.strays == 0 {
            self.codes.push(code);
        }
    }

    /// The cells as a coding of the vocabulary has them, if this is a column of answers in words.
    ///
    /// A column that is mostly levels and has something else too is refused. `label` names it.
    pub fn cells(&self, label: &str, is_binary: bool) -> Result<Option<impl Iterator<Item = f64>>> {
        match &self.first_stray {
            Some((line, text)) if self.words > 0 && self.levels >= self.strays && !is_binary => {
                refuse(format!(
                    "line {line}, {label}: {} is not among the `--levels`; add it there, declare it missing with `--missing`, or leave the column out with `--drop`",
                    quoted(text)
                ))
            }
            None if self.words > 0 => {
                let cell = |&code: &u32| if code == 0 { f64::NAN } else { f64::from(code) };
                Ok(Some(self.codes.iter().map(cell)))
            }
            _ => Ok(None),
        }
    }
}

/// A column of a few repeated words that is about to be set aside.
pub struct Worded<'a> {
    pub name: &'a str,
    pub words: Vec<String>,
    /// What its name has before a number, as `q` in `q7`.
    pub stem: Option<&'a str>,
}

/// Refuses `columns` that are items of a questionnaire, since a fit without them answers another question.
///
/// Items share their words, or are numbered in one series with the variables, which have these `stems`.
pub fn require_levels(columns: &[Worded<'_>], stems: &HashSet<&str>) -> Result<()> {
    let mut users: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, column) in columns.iter().enumerate() {
        for word in column.words.iter().map(|word| folded(word)).collect::<HashSet<_>>() {
            users.entry(word).or_default().push(at);
        }
    }
    let is_item = |column: &&Worded<'_>| {
        let are_ratings = column.words.iter().any(|word| is_rating(word));
        let is_shared = |word: &&String| {
            let users = &users[&folded(word)];
            let in_series = |&at: &usize| column.stem.is_some() && columns[at].stem == column.stem;
            users.len() >= LEAST_BLOCK
                || (users.len() > 1 && (are_ratings || users.iter().all(in_series)))
        };
        // One word alone, such as `other`, is common to unrelated columns.
        column.words.iter().filter(is_shared).count() > 1
            || (column.words.len() > 1 && column.stem.is_some_and(|stem| stems.contains(stem)))
    };
    let items: Vec<&Worded<'_>> = columns.iter().filter(is_item).collect();
    if items.is_empty() {
        return Ok(());
    }
    let mut seen = HashSet::new();
    let words: Vec<&String> = items
        .iter()
        .flat_map(|item| &item.words)
        .filter(|word| seen.insert(folded(word)))
        .collect();
    let names: Vec<&str> = items.iter().map(|item| item.name).collect();
    refuse(format!(
        "the answers in {} are words ({}), whose order the file does not tell; give them from lowest to highest, as in `--levels Never,Rarely,Often`, or leave those columns out with `--drop`",
        listed(&names),
        listed(&words)
    ))
}
