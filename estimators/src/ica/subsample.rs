//! A subsample of the rows, on which a start makes its first iterations cheaply.
//!
//! A start is one run of FastICA from a random rotation, and a solution is the rotation at which it
//! converges.

use std::ops::Range;

use faer::Mat;

use super::contrast::Negentropy;
use super::fixed_point;
use super::unmixing::{StoppingRule, Unmixing, random_rotation, worst_match_cosine};
use super::whitening::Whitened;
use crate::core::{Context, Data, Result};
use crate::numerics::linalg;
use crate::numerics::multistart::all_starts_agree;

/// With this many rows for each source, and at least [`MIN_ROWS`], a start comes close to the
/// solution for all the rows.
const ROWS_PER_SOURCE: usize = 256;
const MIN_ROWS: usize = 4096;

/// The subsample represents the data if its solution is within this cosine, about 25°, of the
/// data's.
const MIN_REPRESENTATIVE_COSINE: f64 = 0.9;

/// The stopping rule on the subsample. It is far tighter than the distance at which two solutions
/// count as one.
const SCREENING: StoppingRule = StoppingRule { tolerance: 1e-6, max_iterations: usize::MAX };

/// Evenly spaced rows of the whitened data, whitened anew.
pub(super) struct Subsample(Whitened);

impl Subsample {
    /// The subsample's size, `ROWS_PER_SOURCE` for each source and at least `MIN_ROWS`. It is
    /// `None` if that would be over a quarter of the data and so save little.
    fn size(whitened: &Whitened) -> Option<usize> {
        let (k, n) = whitened.rows().shape();
        Some((ROWS_PER_SOURCE * k).max(MIN_ROWS)).filter(|size| n >= 4 * size)
    }

    /// Takes evenly spaced rows from row `first` on. Returns `None` if the data is too short, or if
    /// the subsample is rank deficient, as a source that is nearly always 0 can make it.
    pub(super) fn new(full: &Whitened, first: usize, context: &Context) -> Option<Self> {
        let subsample = full.spaced_rows(Self::size(full)?, first);
        let data = Data::new(subsample.transpose()).ok()?;
        Whitened::new(&data, subsample.nrows(), false, context).ok().map(Self)
    }

    pub(super) fn whitened(&self) -> &Whitened {
        &self.0
    }

    /// The objective with the same contrast function as `full`, but evaluated on this subsample.
    pub(super) fn negentropy<'a>(&'a self, full: &Negentropy<'a>) -> Negentropy<'a> {
        Negentropy::new(&self.0, full.contrast, full.context)
    }

    /// Converts `directions` in the subsample's whitened coordinates to those of the full data.
    pub(super) fn to_full_data(&self, directions: &Mat<f64>) -> Mat<f64> {
        linalg::orthonormalise(
            linalg::product(self.0.whitener.as_ref(), directions.as_ref()).as_ref(),
        )
    }

    /// Whether the subsample confirms the `solution` for the `full` data. Two things must hold.
    /// Iterating from `solution` on the subsample converges to directions within
    /// `MIN_REPRESENTATIVE_COSINE` of it. And each of the random `starts`, run on the subsample,
    /// reaches those same directions.
    pub(super) fn confirms(
        &self,
        full: &Negentropy<'_>,
        solution: &Unmixing,
        starts: Range<usize>,
    ) -> Result<bool> {
        let from = linalg::product(self.0.dewhitener.transpose(), solution.directions.as_ref());
        let from = linalg::orthonormalise(from.as_ref());
        let negentropy = self.negentropy(full);
        let counterpart =
            fixed_point::symmetric_single_precision(&negentropy, from.clone(), SCREENING)?;
        if !counterpart.has_converged
            || worst_match_cosine(from.as_ref(), counterpart.directions.as_ref())
                < MIN_REPRESENTATIVE_COSINE
        {
            return Ok(false);
        }
        let counterpart = Unmixing { directions: counterpart.directions, ..solution.clone() };
        let negentropy = negentropy.with_known_solution(Some(&counterpart));
        all_starts_agree(starts, false, full.context, |start| {
            let random = random_rotation(from.ncols(), start, full.context);
            let reached = fixed_point::symmetric_single_precision(&negentropy, random, SCREENING)?;
            Ok(negentropy.known_solution_near(reached.directions.as_ref()).is_some())
        })
    }
}
