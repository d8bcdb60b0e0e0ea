//! The named tables in which a fit gives its results other than loadings and scores.

use faer::Mat;

/// What the rows of a [`Table`] stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableRows {
    /// The columns of the data.
    Variables,
    /// The rows of the data.
    Observations,
    /// The columns of the targets.
    Tasks,
    /// These cells of the data, as (row, column).
    Cells(Vec<(usize, usize)>),
    /// These pairs of columns of the data.
    Pairs(Vec<(usize, usize)>),
    /// Items numbered from 1 under this heading, such as `component`.
    Numbered(&'static str),
}

/// A labelled result beyond loadings and scores.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// A name fit for a file, such as `noise_variances`.
    pub name: String,
    /// What the rows stand for.
    pub rows: TableRows,
    /// The column headings.
    pub columns: Vec<String>,
    /// The numbers. NaN is written as a blank.
    pub values: Mat<f64>,
}

impl Table {
    /// A table from named columns. Columns shorter than the longest end in blanks.
    pub fn new<N: AsRef<str>, C: AsRef<[f64]>>(
        name: &str,
        rows: TableRows,
        columns: &[(N, C)],
    ) -> Self {
        let height = columns.iter().map(|(_, values)| values.as_ref().len()).max().unwrap_or(0);
        let cell = |i: usize, j: usize| columns[j].1.as_ref().get(i).copied().unwrap_or(f64::NAN);
        let headings = columns.iter().map(|(heading, _)| heading.as_ref().to_owned()).collect();
        Self::from_matrix(name, rows, headings, Mat::from_fn(height, columns.len(), cell))
    }

    /// The headings `c1`, `c2`, … of `rank` components.
    pub fn components(rank: usize) -> Vec<String> {
        (1..=rank).map(|a| format!("c{a}")).collect()
    }

    /// A table of `values` under these `headings`.
    pub fn from_matrix(
        name: &str,
        rows: TableRows,
        headings: Vec<String>,
        values: Mat<f64>,
    ) -> Self {
        Self { name: name.to_owned(), rows, columns: headings, values }
    }

    /// The table `intercepts`, with one value for each variable.
    pub(crate) fn intercepts(values: &[f64]) -> Self {
        Self::new("intercepts", TableRows::Variables, &[("intercept", values)])
    }
}
