//! Ordinal answers in words: encodes those whose levels the user declared, and detects those that lack a declaration.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::Remedy;
use latentkit_estimators::words::{listed, quoted};

use super::column_type::Occurrences;
use super::error::ReadErrorKind::{Ambiguous, InvalidCell};
use super::error::{ReadError, Result};
use super::field::{Field, to_label};
use super::labels::folded;

/// This many columns that share their words are questionnaire items. Two may share them by chance,
/// as an origin and a destination do.
const MIN_ITEM_BLOCK: usize = 3;

/// Words of rating scales. Two columns that share their words are items if any of these is among them.
#[rustfmt::skip]
const RATING_WORDS: [&str; 14] = [
    "agree", "disagree", "never", "rarely", "sometimes", "often", "always", "satisfied", "likely",
    "neutral", "slightly", "somewhat", "moderately", "very",
];

/// The distinct levels of all declared scales. A field matches a level in any case.
#[derive(Default)]
pub struct Vocabulary {
    pub labels: Vec<String>,
    /// The position of each label, under its declared and its folded spelling.
    positions: HashMap<String, usize>,
}

impl Vocabulary {
    /// Collects the distinct levels of `scales`, in the order of their first appearance.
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

    /// Returns the position of the level that `field` spells, exactly or else in any case.
    fn position(&self, field: &[u8]) -> Option<usize> {
        if self.labels.is_empty() {
            return None;
        }
        let label = to_label(field);
        self.positions.get(&*label).or_else(|| self.positions.get(&folded(&label))).copied()
    }

    /// Parses `field` for inferring the table's layout. A declared level comes back as a Boolean,
    /// so that it counts as a value.
    pub fn parse(&self, field: &[u8], missing: &[String]) -> Field {
        match Field::parse(field, missing) {
            Field::Word if self.position(field).is_some() => Field::Boolean(true),
            other => other,
        }
    }
}

/// The cells of one column, encoded as declared levels for as long as that is possible.
#[derive(Clone, Default)]
pub struct LevelCodes {
    /// Each row's position in the vocabulary from 1, or 0 if it is missing. It ends at the first undeclared cell.
    codes: Vec<u32>,
    /// The number of cells that are declared levels.
    declared: usize,
    /// The number of those that are not also numbers.
    declared_words: usize,
    /// The cells that are neither levels nor missing.
    undeclared: Occurrences,
}

impl LevelCodes {
    /// Encodes the next cell. A code that the user declared as `missing` overrides a level of the same spelling.
    pub fn push(&mut self, line: usize, field: &[u8], vocabulary: &Vocabulary, missing: &[String]) {
        let parsed = Field::parse(field, missing);
        let is_declared_missing =
            parsed == Field::Missing && Field::parse(field, &[]) != Field::Missing;
        let code = match vocabulary.position(field) {
            Some(position) if !is_declared_missing => {
                self.declared += 1;
                self.declared_words +=
                    usize::from(matches!(parsed, Field::Word | Field::Boolean(_)));
                position as u32 + 1
            }
            _ if parsed == Field::Missing => 0,
            _ => return self.undeclared.add(line, || to_label(field).into_owned()),
        };
        if self.undeclared.count == 0 {
            self.codes.push(code);
        }
    }

    /// Returns each row's position in the vocabulary from 1, or NaN if it is missing, provided that
    /// all other cells are declared levels and some are not numbers. Otherwise it returns `None`.
    ///
    /// It fails instead if such levels are mixed with no more than as many undeclared cells, unless
    /// the column `is_boolean`, that is, holds only words for yes and no.
    pub fn values(&self, is_boolean: bool) -> Result<Option<impl Iterator<Item = f64>>> {
        match &self.undeclared.first {
            _ if self.declared_words == 0 => Ok(None),
            None => Ok(Some(
                self.codes.iter().map(|&code| if code == 0 { f64::NAN } else { f64::from(code) }),
            )),
            Some((line, text)) if self.declared >= self.undeclared.count && !is_boolean => {
                let detail = format!("{} is not among the declared levels", quoted(text));
                let remedies =
                    [Remedy::GiveLevels, Remedy::DeclareMissing(None), Remedy::DropColumns];
                Err(ReadError::new(InvalidCell, detail).at_line(*line).with_remedies(remedies))
            }
            Some(_) => Ok(None),
        }
    }
}

/// A column of a few recurring words, which is about to be set aside as text.
pub struct WordColumn<'a> {
    pub name: &'a str,
    pub words: Vec<String>,
    /// Its name without the number at the end, as `q` for `q7`.
    pub stem: Option<&'a str>,
}

/// Fails if any of the text `columns` looks like a questionnaire item, so that it is not silently
/// left out of the fit. A stem is a column's name without its final number.
///
/// By our own heuristic, a column with two or more words is an item if its stem is among the
/// `variable_stems` of the numeric columns, or if two of its words are shared. A word is shared if
/// [`MIN_ITEM_BLOCK`] columns have it. Two are enough if they have the same stem, or if the column
/// has one of the [`RATING_WORDS`].
pub fn require_no_undeclared_items(
    columns: &[WordColumn<'_>],
    variable_stems: &HashSet<&str>,
) -> Result<()> {
    let mut columns_by_word: HashMap<String, Vec<&WordColumn<'_>>> = HashMap::new();
    for column in columns {
        for word in column.words.iter().map(|word| folded(word)).collect::<HashSet<_>>() {
            columns_by_word.entry(word).or_default().push(column);
        }
    }
    let is_item = |column: &&WordColumn<'_>| {
        let has_rating_words = column.words.iter().any(|answer| contains_rating_word(answer));
        let is_shared = |word: &&String| {
            let sharing = &columns_by_word[&folded(word)];
            let are_one_series =
                || column.stem.is_some() && sharing.iter().all(|other| other.stem == column.stem);
            sharing.len() >= MIN_ITEM_BLOCK
                || (sharing.len() > 1 && (has_rating_words || are_one_series()))
        };
        // Unrelated columns often share one word, such as `other`.
        column.words.iter().filter(is_shared).count() > 1
            || (column.words.len() > 1
                && column.stem.is_some_and(|stem| variable_stems.contains(stem)))
    };
    let items: Vec<&WordColumn<'_>> = columns.iter().filter(is_item).collect();
    if items.is_empty() {
        return Ok(());
    }
    let names: Vec<&str> = items.iter().map(|item| item.name).collect();
    let mut words: Vec<&String> = items.iter().flat_map(|item| &item.words).collect();
    let mut seen = HashSet::new();
    words.retain(|word| seen.insert(folded(word)));
    let detail = format!(
        "the answers in {} are words ({}), whose order the file does not give",
        listed(&names),
        listed(&words)
    );
    Err(ReadError::new(Ambiguous, detail).with_remedies([Remedy::GiveLevels, Remedy::DropColumns]))
}

fn contains_rating_word(answer: &str) -> bool {
    folded(answer).split(|c: char| !c.is_alphabetic()).any(|word| RATING_WORDS.contains(&word))
}
