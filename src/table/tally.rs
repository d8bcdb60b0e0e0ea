//! What a column turned out to hold, once all of it is read.

use latentkit_estimators::words::quoted;

use super::cell::{Decimal, decoded};
use super::coding::MOST_CLASSES;
use super::labels::normalized;
use super::refusal::{Result, refuse};

/// A text column with no more different words than this is a category.
const MOST_LEVELS: usize = 12;

/// Words for no and yes that count only in a column with nothing else.
#[rustfmt::skip]
const PAIRS: [[&str; 2]; 12] = [
    ["f", "t"], ["unchecked", "checked"], ["off", "on"], ["absent", "present"], ["incorrect", "correct"], ["wrong", "right"],
    ["not selected", "selected"], ["nein", "ja"], ["falsch", "wahr"], ["non", "oui"], ["faux", "vrai"], ["nee", "ja"],
];

/// The line and the text of a cell.
type Example = Option<(usize, String)>;

/// Counts of the cells that are not numbers.
#[derive(Clone, Default)]
pub struct Tally {
    missing: usize,
    /// How many say no, and how many yes.
    answers: [usize; 2],
    words: usize,
    /// Numbers with the decimal mark that the file does not use.
    misfits: usize,
    first_answer: Example,
    first_word: Example,
    first_misfit: Example,
    /// The different words, normalised, until they are too many.
    levels: Vec<Vec<u8>>,
    /// The user has pointed to this column as one that may hold classes, so its words may be many.
    is_label: bool,
    /// In such a column, the ways in which no and yes are spelled.
    spellings: [Vec<Vec<u8>>; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Numbers,
    Answers,
    Empty,
    Text,
    /// Words for no and yes, with the value of each [`Tally::level`].
    Pair(Vec<f64>),
    /// A few repeated words, by [`Tally::level`].
    Category(Vec<String>),
}

/// A word's cell holds its position among the words plus this, which sets it apart from a no and a yes.
const FIRST_WORD: usize = 2;

#[inline]
fn remember(example: &mut Example, line: usize, field: &[u8]) {
    example.get_or_insert_with(|| (line, decoded(field).into_owned()));
}

impl Tally {
    pub fn new(is_label: bool) -> Self {
        Self { is_label, ..Self::default() }
    }

    /// The position of `cell` among the words. After them come the no and the yes, if there are any.
    pub fn level(&self, cell: f64) -> usize {
        let after_no = usize::from(cell == 1.0 && self.answers[0] > 0);
        (cell as usize).checked_sub(FIRST_WORD).unwrap_or(self.levels.len() + after_no)
    }

    /// Whether the column has nothing but yes, no and missing cells.
    pub fn has_only_answers(&self, rows: usize) -> bool {
        self.missing + self.answers[0] + self.answers[1] == rows
    }

    /// The different words, if they are few and recur as answers do.
    pub fn few_words(&self) -> Option<Vec<String>> {
        let are_few = self.levels.len() <= MOST_LEVELS && self.words > self.levels.len();
        let words = self.levels.iter().map(|level| decoded(level).into());
        let answer = self.first_answer.iter().map(|(_, text)| text.clone());
        are_few.then(|| words.chain(answer).collect())
    }

    fn most_levels(&self) -> usize {
        if self.is_label { MOST_CLASSES } else { MOST_LEVELS }
    }
}

/// Each method counts one cell and gives the number that stands for it in the matrix.
impl Tally {
    pub fn missing(&mut self) -> f64 {
        self.missing += 1;
        f64::NAN
    }

    #[inline]
    pub fn answer(&mut self, yes: bool, line: usize, field: &[u8]) -> f64 {
        self.answers[usize::from(yes)] += 1;
        remember(&mut self.first_answer, line, field);
        let spellings = &mut self.spellings[usize::from(yes)];
        if self.is_label && !spellings.iter().any(|known| known == field) {
            spellings.push(field.to_vec());
        }
        f64::from(yes)
    }

    pub fn misfit(&mut self, line: usize, field: &[u8]) -> f64 {
        self.misfits += 1;
        remember(&mut self.first_misfit, line, field);
        f64::NAN
    }

    pub fn word(&mut self, line: usize, field: &[u8]) -> f64 {
        self.words += 1;
        remember(&mut self.first_word, line, field);
        if self.levels.len() > self.most_levels() {
            return f64::NAN;
        }
        let position = |word: &[u8]| self.levels.iter().position(|known| known == word);
        let level = position(field).map(Ok).unwrap_or_else(|| {
            let word = normalized(&decoded(field)).as_bytes().to_vec();
            position(&word).ok_or(word)
        });
        let level = level.unwrap_or_else(|word| {
            self.levels.push(word);
            self.levels.len() - 1
        });
        (FIRST_WORD + level) as f64
    }
}

/// What is needed to judge a column and to name it.
pub struct Column<'a> {
    pub label: &'a dyn Fn() -> String,
    pub is_chosen: bool,
    pub may_be_classes: bool,
    pub rows: usize,
    pub is_binary: &'a dyn Fn() -> bool,
    pub decimal: Option<Decimal>,
}

impl Tally {
    /// The kind of the column. One that is mostly values and has a stray word is refused.
    pub fn kind(&self, column: &Column<'_>) -> Result<Kind> {
        let answers = self.answers[0] + self.answers[1];
        let numbers = column.rows - self.missing - answers - self.words - self.misfits;
        let at = |(line, text): &(usize, String)| {
            format!("line {line}, {}: {}", (column.label)(), quoted(text))
        };
        // An N among S, E and W is no answer.
        let is_compass = numbers == 0 && self.answers.contains(&0);
        let values = numbers + self.misfits + if is_compass { 0 } else { answers };
        let only_words = self.words > 0 && self.words + self.missing == column.rows;
        let in_pair = |pair: &[&str; 2]| -> Option<Vec<f64>> {
            self.levels
                .iter()
                .map(|level| {
                    Some(pair.iter().position(|word| word.as_bytes().eq_ignore_ascii_case(level))?
                        as f64)
                })
                .collect()
        };
        // A lone F may be a sex.
        if let Some(values) = PAIRS.iter().find_map(in_pair).filter(|values| {
            only_words && (values.len() > 1 || self.levels[0].len() > 1 || column.is_chosen)
        }) {
            return Ok(Kind::Pair(values));
        }
        // Its spellings are not told apart, which will do for a colour and not for a class.
        let has_lone_answer = self.words > 0 && values == 0 && !column.may_be_classes;
        // The N and the Y among the letters are two more classes.
        let is_label = self.is_label
            && numbers + self.misfits == 0
            && (self.words > answers || (self.words > 0 && is_compass))
            && self.spellings.iter().all(|spellings| spellings.len() <= 1);
        let answer_words: Vec<String> = match is_label {
            true => self.spellings.iter().flatten().map(|word| decoded(word).into()).collect(),
            false => self.first_answer.iter().map(|(_, text)| text.clone()).collect(),
        };
        // Many words are classes only if they repeat, which ids do not.
        let most_levels = (self.words / 2).clamp(MOST_LEVELS, self.most_levels());
        if (only_words || has_lone_answer || is_label)
            && self.levels.len() <= most_levels
            && (column.may_be_classes || !column.is_chosen)
        {
            let words = self.levels.iter().map(|level| decoded(level).into());
            return Ok(Kind::Category(words.chain(answer_words).collect()));
        }
        if is_label {
            return refuse(format!(
                "{} has too many different words to be classes: there may be {MOST_CLASSES}, with two rows to a class on average",
                (column.label)()
            ));
        }
        if values < self.words && !column.is_chosen {
            return Ok(Kind::Text);
        }
        let is_mixed = answers > 0 && numbers > 0 && !(column.is_binary)();
        if let Some(stray) =
            self.first_word.as_ref().or(self.first_answer.as_ref().filter(|_| is_mixed))
        {
            let others = match self.words {
                0 | 1 => String::new(),
                count => format!(" ({count} such cells in the column)"),
            };
            let as_levels = match self.few_words() {
                Some(_) if !column.may_be_classes => {
                    "give the order of answers in words with `--levels`, "
                }
                _ => "",
            };
            return refuse(format!(
                "{} is not a number{others}; correct it, declare it missing with `--missing`, {as_levels}or leave the column out with `--drop`",
                at(stray)
            ));
        }
        if let (Some(misfit), Some(decimal)) = (&self.first_misfit, column.decimal) {
            return refuse(format!(
                "{} does not have the decimal {} of the other numbers; correct it, or leave the column out with `--drop`",
                at(misfit),
                decimal.name()
            ));
        }
        Ok(match (numbers, answers) {
            (0, 0) if !column.is_chosen => Kind::Empty,
            (_, 0) => Kind::Numbers,
            _ => Kind::Answers,
        })
    }
}
