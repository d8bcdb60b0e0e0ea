//! Counts the cells of a column that are not numbers, and infers the column's type from the counts.
//!
//! A Boolean is a cell such as `yes`, `n` or `TRUE`, and a word is any other text. The levels of a
//! column are its distinct words. The matrix holds the cells as numbers while the file is read: NaN
//! if missing, 0 or 1 for a Boolean, and a code from 2 up for a word.

use latentkit_estimators::Remedy;
use latentkit_estimators::words::quoted;

use super::coding::MAX_CLASSES;
use super::error::ReadErrorKind::InvalidCell;
use super::error::{ReadError, Result};
use super::field::to_text;
use super::labels::normalized;
use super::number::Decimal;

/// A text column with at most this many distinct words is categorical.
const MAX_LEVELS: usize = 12;

/// Further words for no and yes, which count only in a column that holds nothing else.
#[rustfmt::skip]
const BINARY_WORDS: [[&str; 2]; 12] = [
    ["f", "t"], ["unchecked", "checked"], ["off", "on"], ["absent", "present"], ["incorrect", "correct"], ["wrong", "right"],
    ["not selected", "selected"], ["nein", "ja"], ["falsch", "wahr"], ["non", "oui"], ["faux", "vrai"], ["nee", "ja"],
];

/// The matrix holds a word as its position among the column's words plus this, since 0 and 1 stand for Booleans.
const FIRST_WORD_CODE: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnType {
    Numeric,
    /// Yes and no, perhaps mixed with 0 and 1.
    Boolean,
    Empty,
    /// Many different words.
    Text,
    /// One pair of [`BINARY_WORDS`]. It holds the value, 0 or 1, of each [`ColumnCounts::level`].
    BinaryWords(Vec<f64>),
    /// A few repeated words. It holds the label of each [`ColumnCounts::level`].
    Categorical(Vec<String>),
}

/// What the type of a column depends on, apart from its counts.
pub struct TypeContext {
    pub rows: usize,
    /// Whether the column was selected as a variable, so that it must not be set aside.
    pub is_selected: bool,
    /// Whether the table may have columns of class names.
    pub allows_classes: bool,
    pub decimal: Option<Decimal>,
}

/// The number of cells of one sort, and the line and the text of the first.
#[derive(Clone, Default)]
pub struct Occurrences {
    pub count: usize,
    pub first: Option<(usize, String)>,
}

impl Occurrences {
    /// Counts a cell on `line`, and keeps its `text` if it is the first.
    #[inline]
    pub fn add(&mut self, line: usize, text: impl FnOnce() -> String) {
        self.count += 1;
        self.first.get_or_insert_with(|| (line, text()));
    }
}

/// The cells of one column that are not numbers.
///
/// Each `add_…` method counts one cell, and returns the value that stands for it in the matrix.
#[derive(Clone, Default)]
pub struct ColumnCounts {
    missing: usize,
    booleans: Occurrences,
    /// How many of the Booleans are true.
    trues: usize,
    words: Occurrences,
    /// The numbers whose decimal mark is not the file's.
    wrong_marks: Occurrences,
    /// The distinct words, normalised. Collecting stops once there are too many.
    levels: Vec<Vec<u8>>,
    /// Whether the user has pointed to this column as one of classes, so that it may have many levels.
    may_hold_classes: bool,
    /// In such a column, the distinct spellings of false and of true.
    boolean_spellings: [Vec<Vec<u8>>; 2],
}

impl ColumnCounts {
    /// Starts the counts of a column. If it `may_hold_classes`, it can have up to [`MAX_CLASSES`]
    /// levels in place of [`MAX_LEVELS`].
    pub fn new(may_hold_classes: bool) -> Self {
        Self { may_hold_classes, ..Self::default() }
    }

    pub fn add_missing(&mut self) -> f64 {
        self.missing += 1;
        f64::NAN
    }

    #[inline]
    pub fn add_boolean(&mut self, is_true: bool, line: usize, field: &[u8]) -> f64 {
        self.booleans.add(line, || to_text(field).into_owned());
        self.trues += usize::from(is_true);
        let spellings = &mut self.boolean_spellings[usize::from(is_true)];
        if self.may_hold_classes && !spellings.iter().any(|known| known == field) {
            spellings.push(field.to_vec());
        }
        f64::from(is_true)
    }

    /// Counts a number whose decimal mark is not the file's, and returns NaN.
    pub fn add_wrong_mark(&mut self, line: usize, field: &[u8]) -> f64 {
        self.wrong_marks.add(line, || to_text(field).into_owned());
        f64::NAN
    }

    /// Counts a word, and returns [`FIRST_WORD_CODE`] plus its position among the levels, to which
    /// a new word is added. Once the column has too many levels, it returns NaN.
    pub fn add_word(&mut self, line: usize, field: &[u8]) -> f64 {
        self.words.add(line, || to_text(field).into_owned());
        if self.levels.len() > self.max_levels() {
            return f64::NAN;
        }
        // Most fields are already normalised, so they are looked up as they are first.
        let level = self.levels.iter().position(|known| known == field).unwrap_or_else(|| {
            let word = normalized(&to_text(field)).as_bytes().to_vec();
            self.levels.iter().position(|known| *known == word).unwrap_or_else(|| {
                self.levels.push(word);
                self.levels.len() - 1
            })
        });
        (FIRST_WORD_CODE + level) as f64
    }

    fn max_levels(&self) -> usize {
        if self.may_hold_classes { MAX_CLASSES } else { MAX_LEVELS }
    }

    /// Converts a value in the matrix to its level. The words come first, and then false and true if they occur.
    pub fn level(&self, value: f64) -> usize {
        let follows_false = value == 1.0 && self.trues < self.booleans.count;
        (value as usize)
            .checked_sub(FIRST_WORD_CODE)
            .unwrap_or(self.levels.len() + usize::from(follows_false))
    }

    /// Returns whether all `rows` cells of the column are Boolean or missing.
    pub fn has_only_booleans(&self, rows: usize) -> bool {
        self.missing + self.booleans.count == rows
    }

    /// Returns the distinct words and the first Boolean, if there are at most [`MAX_LEVELS`]
    /// distinct words and some word occurs twice.
    pub fn recurring_words(&self) -> Option<Vec<String>> {
        (self.levels.len() <= MAX_LEVELS && self.words.count > self.levels.len())
            .then(|| self.level_labels(false))
    }

    /// Lists the distinct words, followed by every spelling of a Boolean if `all_booleans`, or else by the first.
    fn level_labels(&self, all_booleans: bool) -> Vec<String> {
        let mut labels: Vec<String> =
            self.levels.iter().map(|level| to_text(level).into()).collect();
        if all_booleans {
            labels.extend(
                self.boolean_spellings.iter().flatten().map(|word| to_text(word).into_owned()),
            );
        } else if let Some((_, text)) = &self.booleans.first {
            labels.push(text.clone());
        }
        labels
    }

    /// Returns 0 or 1 for each distinct word, if they all belong to one pair of [`BINARY_WORDS`].
    fn binary_word_values(&self) -> Option<Vec<f64>> {
        BINARY_WORDS.iter().find_map(|pair| {
            let value = |level: &Vec<u8>| {
                pair.iter().position(|word| word.as_bytes().eq_ignore_ascii_case(level))
            };
            self.levels.iter().map(|level| Some(value(level)? as f64)).collect()
        })
    }

    /// Infers the type of the column, whose values in the matrix are `cells`. The rules are our own
    /// heuristics, and the first that applies decides:
    ///
    /// - Words that all belong to one pair of [`BINARY_WORDS`] are `BinaryWords`.
    /// - Words with few enough levels, and no numbers, are `Categorical`, unless the column is
    ///   selected as a variable and classes are not allowed.
    /// - More words than numbers and Booleans are `Text`, unless the column is selected.
    /// - Any other word is an error, as are too many classes, a Boolean among numbers other than 0
    ///   and 1, and a number with the wrong decimal mark.
    /// - The rest is `Boolean` if it has a Boolean, `Empty` if it is all missing and not selected,
    ///   and otherwise `Numeric`.
    pub fn infer_type(
        &self,
        context: &TypeContext,
        mut cells: impl Iterator<Item = f64>,
    ) -> Result<ColumnType> {
        let words = self.words.count;
        let booleans = self.booleans.count;
        let all_numbers = context.rows - self.missing - booleans - words;
        let numbers = all_numbers - self.wrong_marks.count;
        // If only one of true and false occurs, it may be a word like the others, as N is among S, E and W.
        let booleans_may_be_words = numbers == 0 && (self.trues == 0 || self.trues == booleans);
        let values = all_numbers + if booleans_may_be_words { 0 } else { booleans };
        let has_only_words = words > 0 && words + self.missing == context.rows;

        // A column with nothing but F may give a sex, so one letter alone does not count.
        if has_only_words
            && let Some(binary) = self.binary_word_values()
            && (binary.len() > 1 || self.levels[0].len() > 1 || context.is_selected)
        {
            return Ok(ColumnType::BinaryWords(binary));
        }
        // Among class names, N and Y are two more classes, provided that each is spelled in one way.
        let holds_classes = self.may_hold_classes
            && all_numbers == 0
            && (words > booleans || (words > 0 && booleans_may_be_words))
            && self.boolean_spellings.iter().all(|spellings| spellings.len() <= 1);
        // Here the spellings of a Boolean are merged, which will do for colouring a plot but not for classes.
        let has_no_values = words > 0 && values == 0 && !context.allows_classes;
        // Many distinct words are classes only if they recur, which ids do not.
        let max_levels = (words / 2).clamp(MAX_LEVELS, self.max_levels());
        if (has_only_words || has_no_values || holds_classes)
            && self.levels.len() <= max_levels
            && (context.allows_classes || !context.is_selected)
        {
            return Ok(ColumnType::Categorical(self.level_labels(holds_classes)));
        }
        if holds_classes {
            let detail = format!(
                "it has too many different words to be classes: there may be at most {MAX_CLASSES} classes, with at least two rows per class on average"
            );
            return Err(ReadError::new(InvalidCell, detail));
        }
        if values < words && !context.is_selected {
            return Ok(ColumnType::Text);
        }

        let mixes_booleans_and_numbers =
            booleans > 0 && numbers > 0 && !cells.all(|y| y == 0.0 || y == 1.0 || y.is_nan());
        let stray_boolean = self.booleans.first.as_ref().filter(|_| mixes_booleans_and_numbers);
        if let Some((line, text)) = self.words.first.as_ref().or(stray_boolean) {
            let others = if words > 1 {
                format!(" ({words} such cells in the column)")
            } else {
                String::new()
            };
            let mut remedies = vec![Remedy::DeclareMissing(None), Remedy::DropColumns];
            if self.recurring_words().is_some() && !context.allows_classes {
                remedies.insert(1, Remedy::GiveLevels);
            }
            let detail = format!("{} is not a number{others}", quoted(text));
            return Err(ReadError::new(InvalidCell, detail).at_line(*line).with_remedies(remedies));
        }
        if let (Some((line, text)), Some(decimal)) = (&self.wrong_marks.first, context.decimal) {
            let detail = format!(
                "{} needs the decimal {} that the other numbers have",
                quoted(text),
                decimal.name()
            );
            return Err(ReadError::new(InvalidCell, detail)
                .at_line(*line)
                .with_remedies([Remedy::DropColumns]));
        }
        Ok(match (numbers, booleans) {
            (0, 0) if !context.is_selected => ColumnType::Empty,
            (_, 0) => ColumnType::Numeric,
            _ => ColumnType::Boolean,
        })
    }
}
