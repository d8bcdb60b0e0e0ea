//! What an estimator accepts, and the one place where that is checked.

use super::input::Data;
use crate::core::context::Context;
use crate::core::message::{Error, ErrorKind, Place, Result};

/// The values that an estimator can model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Domain {
    /// Any real numbers.
    #[default]
    Real,
    /// 0 and 1.
    Binary,
    /// Whole numbers from 0.
    Counts,
}

impl Domain {
    /// Whether `y` is one of its values, or missing.
    #[inline]
    pub(crate) fn holds(self, y: f64) -> bool {
        y.is_nan()
            | match self {
                Self::Real => true,
                Self::Binary => (y == 0.0) | (y == 1.0),
                Self::Counts => y == (y as u64) as f64,
            }
    }
}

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
    /// Whether it fits a [sparse](Data::sparse) table without writing it out.
    pub sparse: bool,
    /// Whether its fit is the same whatever the columns' units.
    pub any_units: bool,
    /// The largest count that it can model, if there is one.
    pub largest: Option<u32>,
}

/// Objectives go up to the fourth power of the data, which has to fit in an f64.
const MAGNITUDES: std::ops::RangeInclusive<f64> = 1e-60..=1e60;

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

    /// Checks everything about the input of a fit that does not depend on the method.
    pub(crate) fn check(&self, name: &str, data: &Data<'_>, rank: usize) -> Result<()> {
        let extras = [
            (data.weights().is_some(), self.weights, "weights"),
            (data.targets().is_some(), self.targets || self.optional_targets, "targets"),
            (data.offsets().is_some(), self.offsets, "offsets"),
            (data.is_covariance(), self.covariance, "a covariance matrix"),
        ];
        if let Some((.., what)) = extras.iter().find(|(given, taken, _)| *given && !taken) {
            return Err(Error::unsupported(format!("`{name}` does not take {what}")));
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
                "the rank must be from 1 to the number of columns, {d}; {rank} was asked"
            )));
        }
        self.check_cells(&format!("`{name}`"), data)?;
        let empty: Vec<usize> = (0..d).filter(|&j| data.summaries()[j].observed == 0).collect();
        if !empty.is_empty() {
            return Err(Error::data("no cell is observed").at(Place::columns(empty)));
        }
        let magnitude =
            data.summaries().iter().map(|column| column.magnitude()).fold(0.0, f64::max);
        if magnitude > 0.0 && !MAGNITUDES.contains(&magnitude) {
            return Err(Error::data(format!(
                "the largest value is {magnitude:.1e} in size, so variances and objectives may not fit in an f64; \
                 rescale the data to lie between {:e} and {:e}",
                MAGNITUDES.start(),
                MAGNITUDES.end()
            )));
        }
        Ok(())
    }

    /// Checks rows that are to be scored by a fit on `columns` columns.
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
            rows.permit_dense("this model", 2.0, &Context::default())?;
        }
        self.check_cells("this model", rows)
    }

    fn check_cells(&self, name: &str, data: &Data<'_>) -> Result<()> {
        let missing = data.missing_cells();
        if missing > 0 && !self.missing {
            let detail = format!(
                "the cell is missing ({missing} in all), and {name} does not take missing cells"
            );
            return data.require_values(|y| !y.is_nan(), "").map_err(|first| {
                Error::new(ErrorKind::MissingCells, detail).at(first.place().clone())
            });
        }
        if let Some(largest) = self.largest {
            let complaint = format!("is above {largest}, the largest that {name} can model");
            data.require_values(|y| y.is_nan() || y <= largest.into(), &complaint)?;
        }
        let complaint = match self.domain {
            Domain::Real => return Ok(()),
            Domain::Binary => format!("is not 0 or 1, which {name} needs"),
            Domain::Counts => format!("is not a count (a whole number from 0), which {name} needs"),
        };
        let domain = self.domain;
        data.require_values(|y| domain.holds(y), &complaint)
            .map_err(|error| error.with_kind(ErrorKind::OutsideDomain))
    }
}
