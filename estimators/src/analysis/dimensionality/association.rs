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

/// Beyond this many cells a sparse table is not written out for its correlations.
const MOST_WRITTEN_CELLS: usize = 50_000_000;

impl Association {
    pub(super) fn suited_to(data: &Data<'_>) -> Self {
        let (n, d) = data.shape();
        // The limits keep the d² pairs cheap. A pair of counts has 121 cells, and a pair of items few.
        let (association, most_columns) = match data.classification().kind() {
            TableKind::Continuous => (Self::Pearson, 500),
            TableKind::Binary | TableKind::Ordinal => (Self::Polychoric, 500),
            TableKind::Counts | TableKind::Mixed => (Self::Polychoric, 150),
        };
        let is_too_large = data.sparse().is_some() && n * d > MOST_WRITTEN_CELLS;
        if d > most_columns || is_too_large { Self::Biwhitened } else { association }
    }
}
