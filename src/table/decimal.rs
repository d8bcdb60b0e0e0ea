//! Infers whether a file's numbers have decimal points or decimal commas.
//!
//! The first number that can be read in only one way decides. Ambiguous numbers before it, such as
//! `1,234`, are stored provisionally and corrected once the mark is known.
//!
//! The mark is the decimal point or comma, and the matrix holds the values that have been read so
//! far.

use std::collections::BTreeSet;

use latentkit_estimators::Remedy;
use latentkit_estimators::words::quoted;

use super::error::{ReadError, ReadErrorKind, Result};
use super::field::to_text;
use super::number::{Decimal, MarkEvidence};
use super::records::Separator;

/// After this many ambiguous numbers, the mark is guessed from the separator, which bounds their
/// memory.
const MAX_AMBIGUOUS: usize = 10_000;

/// A number that is stored as if `mark` were the decimal mark.
struct AmbiguousNumber {
    /// Its position in the matrix.
    index: usize,
    mark: Decimal,
    /// Its value if `mark` turns out to separate thousands.
    as_thousands: f64,
}

#[derive(Default)]
pub struct DecimalInference {
    /// The decimal mark, once it is known.
    mark: Option<Decimal>,
    ambiguous: Vec<AmbiguousNumber>,
    /// The line and the text of the first ambiguous number.
    first_ambiguous: (usize, String),
    has_thousands: bool,
    has_percentages: bool,
    has_brackets: bool,
}

impl DecimalInference {
    /// Starts the inference, with the `mark` that the user gave, if any.
    pub fn new(mark: Option<Decimal>) -> Self {
        Self { mark, ..Self::default() }
    }

    pub fn mark(&self) -> Option<Decimal> {
        self.mark
    }

    /// Returns `value`, unless the number is ambiguous and the known mark shows its point or comma
    /// to separate thousands, in which case it returns that reading. The inference is not updated.
    pub fn interpret(&self, value: f64, evidence: MarkEvidence) -> f64 {
        match (evidence, self.mark) {
            (MarkEvidence::Ambiguous { mark, as_thousands }, Some(known)) if mark != known => {
                as_thousands
            }
            _ => value,
        }
    }

    /// Updates the inference with a number that was parsed from `field`, and returns the value to
    /// append to `matrix`. `evidence` is what its notation shows about the mark.
    ///
    /// Returns `None` if the number contradicts the known mark. If it decides the mark, the
    /// ambiguous numbers in `matrix` are corrected.
    pub fn observe(
        &mut self,
        value: f64,
        evidence: MarkEvidence,
        line: usize,
        field: &[u8],
        matrix: &mut [f64],
    ) -> Option<f64> {
        self.has_percentages |= field.ends_with(b"%");
        self.has_brackets |= field.ends_with(b")");
        match (evidence, self.mark) {
            (MarkEvidence::Certain(mark), None) => self.decide(mark, matrix),
            (MarkEvidence::Certain(mark), Some(known)) if mark != known => return None,
            (MarkEvidence::Ambiguous { mark, as_thousands }, None) => {
                if self.ambiguous.is_empty() {
                    self.first_ambiguous = (line, to_text(field).into_owned());
                }
                self.ambiguous.push(AmbiguousNumber { index: matrix.len(), mark, as_thousands });
            }
            (MarkEvidence::Ambiguous { mark, as_thousands }, Some(known)) if mark != known => {
                self.has_thousands = true;
                return Some(as_thousands);
            }
            _ => {}
        }
        Some(value)
    }

    /// Fixes the decimal mark, and corrects the ambiguous numbers that were stored in `matrix`
    /// under the other mark.
    fn decide(&mut self, mark: Decimal, matrix: &mut [f64]) {
        self.mark = Some(mark);
        for number in self.ambiguous.drain(..).filter(|number| number.mark != mark) {
            matrix[number.index] = number.as_thousands;
            self.has_thousands = true;
        }
    }

    pub fn has_too_many_ambiguous(&self) -> bool {
        self.ambiguous.len() > MAX_AMBIGUOUS
    }

    /// Decides on decimal points and corrects `matrix` if ambiguous numbers remain, or fails if
    /// that guess would be unsafe. `matrix` is in row-major order, with `width` columns.
    ///
    /// The rule is our own heuristic. The ambiguous numbers must all be like `1.234` or all like
    /// `1,234`, and one of these must hold:
    ///
    /// - They are like `1.234`, and the `separator` is a comma.
    /// - They are like `1.234`, the separator is not a semicolon, and their columns hold nothing
    ///   else, as with three fixed decimals.
    /// - They are like `1,234`, the separator is a comma, and their columns also hold integers, as
    ///   with commas between thousands.
    pub fn resolve_by_convention(
        &mut self,
        separator: Separator,
        matrix: &mut [f64],
        width: usize,
    ) -> Result<()> {
        let Some(first) = self.ambiguous.first() else { return Ok(()) };
        let have_same_mark = self.ambiguous.iter().all(|number| number.mark == first.mark);
        let columns: BTreeSet<usize> =
            self.ambiguous.iter().map(|number| number.index % width).collect();
        let observed_cells =
            |&j: &usize| matrix[j..].iter().step_by(width).filter(|y| !y.is_nan()).count();
        // Small numbers lack a thousands separator, whereas three fixed decimals appear in every cell.
        let are_among_integers =
            columns.iter().map(observed_cells).sum::<usize>() > self.ambiguous.len();
        let has_decimal_points = match (first.mark, separator) {
            (Decimal::Point, Separator::Comma) => true,
            (Decimal::Comma, Separator::Comma) => are_among_integers,
            (Decimal::Comma, _) | (_, Separator::Semicolon) => false,
            (Decimal::Point, _) => !are_among_integers,
        };
        if have_same_mark && has_decimal_points {
            self.decide(Decimal::Point, matrix);
            return Ok(());
        }
        let (line, text) = &self.first_ambiguous;
        let detail = format!(
            "{} is ambiguous: it may be {} or {}, and no other number shows which",
            quoted(text),
            matrix[first.index],
            first.as_thousands
        );
        let remedies = ["point", "comma"].map(|mark| Remedy::option_value("decimal", mark));
        Err(ReadError::new(ReadErrorKind::Ambiguous, detail).at_line(*line).with_remedies(remedies))
    }

    /// Describes each notation that was met, other than plain decimal points.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let has_commas = self.mark == Some(Decimal::Comma);
        let remarks = [
            (has_commas, "decimal commas"),
            (self.has_thousands && has_commas, "points between thousands"),
            (self.has_thousands && !has_commas, "commas between thousands"),
            (self.has_percentages, "percentages read as fractions"),
            (self.has_brackets, "numbers in brackets read as negative"),
        ];
        remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned())
    }
}
