//! What an estimator accepts, and the one place where that is checked.

use super::domain::Domain;
use super::input::Data;
use crate::core::context::Context;
use crate::core::message::{Error, ErrorKind, Place, Result};

/// The kinds of input that an estimator takes. The default is complete real-valued rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Accepts {
    /// The values it can model.
    pub domain: Domain,
    /// Whether cells may be missing.
    pub missing: bool,
    /// Whether cells may be weighted.
    pub weights: bool,
    /// Whether it is supervised, and so needs targets.
    pub targets: bool,
    /// Whether it takes targets where there are any, and does without them otherwise.
    pub optional_targets: bool,
    /// Whether rows may have offsets.
    pub offsets: bool,
    /// Whether a covariance matrix will do in place of the rows.
    pub covariance: bool,
    /// Whether it fits a [sparse](Data::sparse) table without making it dense.
    pub sparse: bool,
    /// Whether its fit is the same whatever the columns' units.
    pub any_units: bool,
    /// The largest count that it can model, if there is one.
    pub largest: Option<u32>,
}

/// Objectives go up to the fourth power of the data, which has to fit in an f64.
const MAGNITUDE_RANGE: std::ops::RangeInclusive<f64> = 1e-60..=1e60;

impl Accepts {
    /// Restricts the values to `domain`.
    #[must_use]
    pub fn only(self, domain: Domain) -> Self {
        Self { domain, ..self }
    }

    /// Allows missing cells.
    #[must_use]
    pub fn with_missing(self) -> Self {
        Self { missing: true, ..self }
    }

    /// Allows cell weights.
    #[must_use]
    pub fn with_weights(self) -> Self {
        Self { weights: true, ..self }
    }

    /// Requires targets.
    #[must_use]
    pub fn with_targets(self) -> Self {
        Self { targets: true, ..self }
    }

    /// Allows row offsets.
    #[must_use]
    pub fn with_offsets(self) -> Self {
        Self { offsets: true, ..self }
    }

    /// Allows a covariance matrix in place of the rows.
    #[must_use]
    pub fn with_covariance(self) -> Self {
        Self { covariance: true, ..self }
    }

    /// Takes a sparse table as it is.
    #[must_use]
    pub fn with_sparse(self) -> Self {
        Self { sparse: true, ..self }
    }

    /// Says whether the fit is the same whatever the columns' units.
    #[must_use]
    pub fn with_any_units(self, any_units: bool) -> Self {
        Self { any_units, ..self }
    }

    /// Refuses input that the estimator called `name` cannot fit: a kind of input or a value that
    /// it does not accept, absent targets that it needs, fewer than 2 rows, a `rank` outside 1 to
    /// d, a column with no observed cell, or a largest absolute value that is neither 0 nor in
    /// `MAGNITUDE_RANGE`.
    pub(crate) fn check(&self, name: &str, data: &Data<'_>, rank: usize) -> Result<()> {
        // For each optional input: whether it was given, whether it is accepted, and its name.
        let optional_inputs = [
            (data.weights().is_some(), self.weights, "weights"),
            (data.targets().is_some(), self.targets || self.optional_targets, "targets"),
            (data.offsets().is_some(), self.offsets, "offsets"),
            (data.is_covariance(), self.covariance, "a covariance matrix"),
        ];
        for (is_given, is_accepted, what) in optional_inputs {
            if is_given && !is_accepted {
                return Err(Error::unsupported(format!("`{name}` does not take {what}")));
            }
        }
        if self.targets && data.targets().is_none() {
            return Err(Error::data(format!("`{name}` is supervised and needs targets")));
        }
        if data.rows() < 2 {
            return Err(Error::data("1 row was given and at least 2 are needed"));
        }
        let d = data.columns();
        if rank == 0 || rank > d {
            return Err(Error::rank(format!(
                "the rank must be from 1 to the number of columns, {d}; {rank} was requested"
            )));
        }
        self.check_cells(&format!("`{name}`"), data)?;
        let empty: Vec<usize> = (0..d).filter(|&j| data.summaries()[j].observed == 0).collect();
        if !empty.is_empty() {
            return Err(Error::data("no cell is observed").at(Place::columns(empty)));
        }
        let magnitude =
            data.summaries().iter().map(|column| column.magnitude()).fold(0.0, f64::max);
        if magnitude > 0.0 && !MAGNITUDE_RANGE.contains(&magnitude) {
            return Err(Error::data(format!(
                "the largest value is {magnitude:.1e} in size, so variances and objectives \
                    may overflow or underflow in double precision; rescale the data to lie \
                    between {:e} and {:e}",
                MAGNITUDE_RANGE.start(),
                MAGNITUDE_RANGE.end()
            )));
        }
        Ok(())
    }

    /// Refuses `rows` that a fit on this many `columns` cannot score: a covariance matrix, another
    /// number of columns, cells that are not accepted, or a sparse table whose dense copy is needed
    /// and would not fit in memory.
    pub(crate) fn check_new_rows(&self, rows: &Data<'_>, columns: usize) -> Result<()> {
        if rows.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no rows to score"));
        }
        if rows.columns() != columns {
            return Err(Error::data(format!(
                "the fit has {columns} columns and these rows have {}",
                rows.columns()
            )));
        }
        if !self.sparse {
            rows.require_dense_memory("this model", 2.0, &Context::default())?;
        }
        self.check_cells("this model", rows)
    }

    /// Refuses missing cells unless they are accepted, and values above `largest` or outside the
    /// domain. `name` is the subject of the messages.
    fn check_cells(&self, name: &str, data: &Data<'_>) -> Result<()> {
        let missing = data.missing_cells();
        if missing > 0 && !self.missing {
            let detail = format!(
                "the cell is missing ({missing} in all), and {name} does not take missing cells"
            );
            // The check serves only to find the first missing cell.
            return data.require_values(|y| !y.is_nan(), "").map_err(|first| {
                Error::new(ErrorKind::MissingCells, detail).at(first.place().clone())
            });
        }
        if let Some(largest) = self.largest {
            let complaint = format!("is above {largest}, the largest that {name} can model");
            data.require_values(|y| y.is_nan() || y <= largest.into(), &complaint)?;
        }
        let checked = match self.domain {
            Domain::Real => Ok(()),
            Domain::Binary => {
                let complaint = format!("is not 0 or 1, which {name} needs");
                data.require_values(|y| Domain::Binary.holds(y), &complaint)
            }
            Domain::Counts => {
                let complaint =
                    format!("is not a count (a whole number from 0), which {name} needs");
                data.require_values(|y| Domain::Counts.holds(y), &complaint)
            }
        };
        checked.map_err(|error| error.with_kind(ErrorKind::OutsideDomain))
    }
}
