//! Settles whether a file's numbers have decimal points or decimal commas.
//!
//! The first number that can be read in only one way decides. Those before it that can be read in
//! two, such as `1,234`, wait for the decision.

use std::collections::BTreeSet;

use latentkit_estimators::words::quoted;

use super::cell::{Decimal, Spelling, decoded};
use super::records::Separator;
use super::refusal::{Result, refuse};

/// A file that has said nothing in so many numbers is settled without waiting for more.
const MOST_WAITING: usize = 10_000;

struct Waiting {
    index: usize,
    mark: Decimal,
    as_thousands: f64,
}

#[derive(Default)]
pub struct Marks {
    decimal: Option<Decimal>,
    waiting: Vec<Waiting>,
    /// The line and text of the first number that had to wait.
    first_waiting: (usize, String),
    has_thousands: bool,
    has_percents: bool,
    has_brackets: bool,
}

impl Marks {
    pub fn new(decimal: Option<Decimal>) -> Self {
        Self { decimal, ..Self::default() }
    }

    pub fn decimal(&self) -> Option<Decimal> {
        self.decimal
    }

    /// The value of a number under the decision so far.
    pub fn value(&self, value: f64, spelling: Spelling) -> f64 {
        match (spelling, self.decimal) {
            (Spelling::Either(mark, as_thousands), Some(decimal)) if mark != decimal => {
                as_thousands
            }
            _ => value,
        }
    }

    /// The value to append to `values` for this number; `None` if it has the other decimal mark.
    pub fn read(
        &mut self,
        (value, spelling): (f64, Spelling),
        (line, field): (usize, &[u8]),
        values: &mut [f64],
    ) -> Option<f64> {
        self.has_percents |= field.ends_with(b"%");
        self.has_brackets |= field.ends_with(b")");
        match (spelling, self.decimal) {
            (Spelling::Needs(mark), None) => self.decide(mark, values),
            (Spelling::Needs(mark), Some(decimal)) if mark != decimal => return None,
            (Spelling::Either(mark, as_thousands), None) => {
                if self.waiting.is_empty() {
                    self.first_waiting = (line, decoded(field).into_owned());
                }
                self.waiting.push(Waiting { index: values.len(), mark, as_thousands });
            }
            (Spelling::Either(mark, as_thousands), Some(decimal)) if mark != decimal => {
                self.has_thousands = true;
                return Some(as_thousands);
            }
            _ => {}
        }
        Some(value)
    }

    fn decide(&mut self, decimal: Decimal, values: &mut [f64]) {
        self.decimal = Some(decimal);
        for number in self.waiting.drain(..).filter(|number| number.mark != decimal) {
            values[number.index] = number.as_thousands;
            self.has_thousands = true;
        }
    }

    pub fn is_overdue(&self) -> bool {
        self.waiting.len() > MOST_WAITING
    }

    /// Decides by convention where no number did, or refuses. `values` has rows of `width`.
    pub fn settle(&mut self, separator: Separator, values: &mut [f64], width: usize) -> Result<()> {
        let Some(first) = self.waiting.first() else { return Ok(()) };
        let one_mark = self.waiting.iter().all(|number| number.mark == first.mark);
        let columns: BTreeSet<usize> = self.waiting.iter().map(|n| n.index % width).collect();
        let filled = |&j: &usize| values[j..].iter().step_by(width).filter(|y| !y.is_nan()).count();
        // Thousands marks come and go with a number's size, and three fixed decimals do not.
        let among_whole_numbers = columns.iter().map(filled).sum::<usize>() > self.waiting.len();
        let has_points = match (first.mark, separator) {
            (Decimal::Point, Separator::Comma) => true,
            (Decimal::Comma, Separator::Comma) => among_whole_numbers,
            (Decimal::Comma, _) | (_, Separator::Semicolon) => false,
            (Decimal::Point, _) => !among_whole_numbers,
        };
        if one_mark && has_points {
            self.decide(Decimal::Point, values);
            return Ok(());
        }
        let (line, text) = &self.first_waiting;
        refuse(format!(
            "line {line}: {} is ambiguous: it may be {} or {}, and no other number tells; give `--decimal point` or `--decimal comma`",
            quoted(text),
            values[first.index],
            first.as_thousands
        ))
    }

    /// What the user should be told of the reading.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let has_commas = self.decimal == Some(Decimal::Comma);
        let remarks = [
            (has_commas, "decimal commas"),
            (self.has_thousands && has_commas, "points between thousands"),
            (self.has_thousands && !has_commas, "commas between thousands"),
            (self.has_percents, "percentages read as fractions"),
            (self.has_brackets, "numbers in brackets read as negative"),
        ];
        remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark.to_owned())
    }
}
