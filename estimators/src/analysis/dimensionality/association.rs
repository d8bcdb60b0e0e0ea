//! Which measure of association between columns suits a table.

use std::fmt;

use crate::core::{Data, TableKind};

/// The matrix whose eigenvalues are compared with those of noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Association {
    /// Pearson correlations, for continuous columns.
    Pearson,
    /// Polychoric correlations, for items, mixed tables and counts.
    Polychoric,
    /// The covariance after rows and columns are scaled to equal variance, for wide tables.
    Biwhitened,
}

impl fmt::Display for Association {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pearson => "Pearson correlations",
            Self::Polychoric => "polychoric correlations",
            Self::Biwhitened => "biwhitened covariances",
        })
    }
}

/// Beyond this many cells a sparse table is not made dense for its correlations.
const MAX_DENSE_CELLS: usize = 50_000_000;

/// These limits keep the d² correlations cheap. The contingency table of a pair of counts has 121 cells,
/// and that of a pair of items only a few.
const MAX_COLUMNS: usize = 500;
const MAX_COUNT_COLUMNS: usize = 150;

impl Association {
    /// Chooses Pearson correlations for a continuous table, and polychoric ones for any other.
    ///
    /// It chooses biwhitening instead beyond [`MAX_COLUMNS`] columns ([`MAX_COUNT_COLUMNS`] for
    /// counts and mixed tables), and for a sparse table of over [`MAX_DENSE_CELLS`] cells.
    pub(super) fn suited_to(data: &Data<'_>) -> Self {
        let (n, d) = data.shape();
        let (association, max_columns) = match data.classification().kind() {
            TableKind::Continuous => (Self::Pearson, MAX_COLUMNS),
            TableKind::Binary | TableKind::Ordinal => (Self::Polychoric, MAX_COLUMNS),
            TableKind::Counts | TableKind::Mixed => (Self::Polychoric, MAX_COUNT_COLUMNS),
        };
        let is_too_large = data.sparse().is_some() && n * d > MAX_DENSE_CELLS;
        if d > max_columns || is_too_large { Self::Biwhitened } else { association }
    }
}
