//! What the user can do about an error or a warning.
//!
//! A message states the problem, and its remedies are data. The library words them without any
//! syntax, the command line as flags, and Python as keyword arguments.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One way to resolve an [`Error`](crate::Error) or a [`Warning`](crate::Warning).
///
/// The remedies of a message are alternatives. Saved models store those of their warnings, so the
/// serde names are a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    /// Give a setting of the estimator this value.
    Set {
        /// The name of the setting.
        setting: String,
        /// The value, as text that [`Settings::with`](crate::Settings::with) reads.
        value: String,
    },
    /// Give this setting a value of the user's choice.
    Specify(String),
    /// Increase this setting.
    Increase(String),
    /// Decrease this setting.
    Decrease(String),
    /// Fit fewer components.
    LowerRank,
    /// Use one of the estimators with these names.
    UseEstimator(Vec<String>),
    /// Scale every column to unit variance.
    Standardize,
    /// Leave out the columns that the message is about.
    DropColumns,
    /// Leave out the rows that have a missing cell.
    DropIncompleteRows,
    /// Declare a code to stand for a missing cell. It holds the code, if that is known.
    DeclareMissing(Option<String>),
    /// Give the order of answers that are words.
    GiveLevels,
    /// Use the column that the message is about as the names of the rows.
    UseAsId,
    /// Use the column with this name as frequency weights of the rows.
    UseAsFrequencies(String),
    /// Exchange the rows and the columns of the table.
    Transpose,
    /// Read the table as a covariance or correlation matrix.
    ReadAsCovariance,
    /// Read the targets as class labels.
    ReadAsClasses,
    /// Fit the data although a check has refused it.
    FitAsIs,
    /// Give an option that is not a setting of the estimator, such as one of the table reader or the study runner.
    GiveOption {
        /// The name of the option in snake case, such as `allow_commands`.
        option: String,
        /// The value to give it. `None` for a switch, or where the value is the user's choice.
        value: Option<String>,
    },
    /// Leave out the option with this name, in snake case.
    OmitOption(String),
    /// Correct the value that was given to the option with this name, in snake case.
    CorrectOption(String),
}

/// Words a remedy in the syntax of a front end, or returns `None` if it is not available there.
pub type Wording<'a> = &'a dyn Fn(&Remedy) -> Option<String>;

impl Remedy {
    /// The remedy of giving `setting` this `value`.
    pub fn set(setting: &str, value: impl fmt::Display) -> Self {
        Self::Set { setting: setting.to_owned(), value: value.to_string() }
    }

    /// The remedy of giving `setting` a value of the user's choice.
    pub fn specify(setting: &str) -> Self {
        Self::Specify(setting.to_owned())
    }

    /// The remedy of increasing `setting`.
    pub fn increase(setting: &str) -> Self {
        Self::Increase(setting.to_owned())
    }

    /// The remedy of decreasing `setting`.
    pub fn decrease(setting: &str) -> Self {
        Self::Decrease(setting.to_owned())
    }

    /// The remedy of using one of the estimators with these `names`.
    pub fn use_estimator(names: &[&str]) -> Self {
        Self::UseEstimator(names.iter().map(|&name| name.to_owned()).collect())
    }

    /// The remedy of giving an `option` that is a switch, or whose value is the user's choice.
    pub fn option(option: &str) -> Self {
        Self::GiveOption { option: option.to_owned(), value: None }
    }

    /// The remedy of giving `option` this `value`.
    pub fn option_value(option: &str, value: impl fmt::Display) -> Self {
        Self::GiveOption { option: option.to_owned(), value: Some(value.to_string()) }
    }

    /// The remedy as a plain clause, such as `lower the rank`. It is always `Some`, so that this
    /// method is a [`Wording`] that uses the syntax of no front end.
    pub fn neutral(&self) -> Option<String> {
        Some(self.to_string())
    }

    /// Appends `remedies` to the statement of a `problem`, as in `problem; do this, or do that`. A
    /// remedy for which `wording` returns `None` is left out.
    pub fn append(problem: &str, remedies: &[Self], wording: Wording<'_>) -> String {
        let clauses: Vec<String> = remedies.iter().filter_map(wording).collect();
        match clauses.as_slice() {
            [] => problem.to_owned(),
            [only] => format!("{problem}; {only}"),
            [others @ .., last] => format!("{problem}; {}, or {last}", others.join(", ")),
        }
    }
}

impl fmt::Display for Remedy {
    /// Writes an imperative clause, such as `lower the rank`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { setting, value } => write!(f, "set `{setting}` to {value}"),
            Self::Specify(setting) => write!(f, "set `{setting}`"),
            Self::Increase(setting) => write!(f, "raise `{setting}`"),
            Self::Decrease(setting) => write!(f, "lower `{setting}`"),
            Self::LowerRank => f.write_str("lower the rank"),
            Self::UseEstimator(names) => write!(f, "use `{}`", names.join("` or `")),
            Self::Standardize => f.write_str("standardize the columns"),
            Self::DropColumns => f.write_str("leave the column out"),
            Self::DropIncompleteRows => f.write_str("leave the incomplete rows out"),
            Self::DeclareMissing(Some(code)) => write!(f, "declare {code} a missing-value code"),
            Self::DeclareMissing(None) => f.write_str("declare a missing-value code"),
            Self::GiveLevels => f.write_str("give the levels from lowest to highest"),
            Self::UseAsId => f.write_str("use the column as the row names"),
            Self::UseAsFrequencies(column) => write!(f, "use `{column}` as frequency weights"),
            Self::Transpose => f.write_str("transpose the table"),
            Self::ReadAsCovariance => f.write_str("give the table as a covariance matrix"),
            Self::ReadAsClasses => f.write_str("read the targets as classes"),
            Self::FitAsIs => f.write_str("if the values are right, ask to fit them as they are"),
            Self::GiveOption { option, value: None } => write!(f, "give the option `{option}`"),
            Self::GiveOption { option, value: Some(value) } => {
                write!(f, "set the option `{option}` to {value}")
            }
            Self::CorrectOption(option) => write!(f, "correct the option `{option}`"),
            Self::OmitOption(option) => write!(f, "leave out the option `{option}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_front_end_words_remedies_and_leaves_out_those_that_it_lacks() {
        let remedies = [Remedy::increase("ridge"), Remedy::Transpose, Remedy::LowerRank];
        assert_eq!(
            Remedy::append("it fails", &remedies, &Remedy::neutral),
            "it fails; raise `ridge`, transpose the table, or lower the rank"
        );
        let only_transposes =
            |remedy: &Remedy| (*remedy == Remedy::Transpose).then(|| "flip".into());
        assert_eq!(Remedy::append("it fails", &remedies, &only_transposes), "it fails; flip");
    }
}
