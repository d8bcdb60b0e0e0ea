//! What a column turned out to hold, once all of it is read.

use latentkit_estimators::words::quoted;

use super::cell::{Decimal, decoded};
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
    /// The different words, until they are too many.
    levels: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Numbers,
    Answers,
    Empty,
    Text,
    /// Words for no and yes, with the value of each [`level`].
    Pair(Vec<f64>),
    /// A few repeated words, by [`level`].
    Category(Vec<String>),
}

/// A word's cell holds its position among the words plus this, which sets it apart from a no and a yes.
const FIRST_WORD: usize = 2;

/// The position of `cell` among so many `levels`. An answer among words comes last.
pub fn level(cell: f64, levels: usize) -> usize {
    (cell as usize).checked_sub(FIRST_WORD).unwrap_or(levels - 1)
}

#[inline]
fn remember(example: &mut Example, line: usize, field: &[u8]) {
    example.get_or_insert_with(|| (line, decoded(field).into_owned()));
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
        if self.levels.len() > MOST_LEVELS {
            return f64::NAN;
        }
        let level = self.levels.iter().position(|known| known == field).unwrap_or_else(|| {
            self.levels.push(field.to_vec());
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
        if (only_words || has_lone_answer)
            && self.levels.len() <= MOST_LEVELS
            && (column.may_be_classes || !column.is_chosen)
        {
            let words = self.levels.iter().map(|level| decoded(level).into());
            let answer = self.first_answer.iter().map(|(_, text)| text.clone());
            return Ok(Kind::Category(words.chain(answer).collect()));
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
            return refuse(format!(
                "{} is not a number{others}; correct it, declare it missing with `--missing`, or leave the column out with `--drop`",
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
