//! A sample of the rows, on which a start makes its wandering first iterations.

use std::ops::Range;

use faer::Mat;

use super::contrast::Negentropy;
use super::fixed_point;
use super::unmixing::{Convergence, Unmixing, least_cosine, random_rotation};
use super::whitening::White;
use crate::core::{Context, Data, Result};
use crate::numerics::linalg;
use crate::numerics::multistart::all_starts_agree;

/// Rows for each source that bring a start close to the solution for all rows.
const ROWS_A_SOURCE: usize = 256;

/// The sample stands for the data if it moves no source's direction beyond this cosine, about 25°.
const ALIKE: f64 = 0.9;

/// Far nearer than a start has to come to join the solution.
const SETTLED: Convergence = Convergence { change: 1e-6, iterations: usize::MAX };

/// Evenly spaced rows of the whitened data, whitened anew.
pub(super) struct Sample(White);

impl Sample {
    /// The sample's size, if the data is long enough for it to pay.
    pub(super) fn size(white: &White) -> Option<usize> {
        let (k, n) = white.rows().shape();
        Some((ROWS_A_SOURCE * k).max(4096)).filter(|size| n >= 4 * size)
    }

    /// From row `first` on. A source that is nearly always 0 may leave it without full rank, and then there is none.
    pub(super) fn new(all: &White, first: usize, context: &Context) -> Option<Self> {
        let sample = all.spaced_rows(Self::size(all)?, first);
        let data = Data::new(sample.transpose()).ok()?;
        White::new(&data, sample.nrows(), false, context).ok().map(Self)
    }

    pub(super) fn white(&self) -> &White {
        &self.0
    }

    pub(super) fn negentropy<'a>(&'a self, all: &Negentropy<'a>) -> Negentropy<'a> {
        Negentropy::new(&self.0, all.contrast, all.context)
    }

    /// The directions in all the data that give the same sources as `directions` do here.
    pub(super) fn to_all(&self, directions: &Mat<f64>) -> Mat<f64> {
        linalg::orthonormalise(
            linalg::product(self.0.whitener.as_ref(), directions.as_ref()).as_ref(),
        )
    }

    /// Whether the sample has a solution beside that for `all` the rows, and each of the `starts` finds it.
    pub(super) fn confirms(
        &self,
        all: &Negentropy<'_>,
        solution: &Unmixing,
        starts: Range<usize>,
    ) -> Result<bool> {
        let from = linalg::product(self.0.colourer.transpose(), solution.directions.as_ref());
        let from = linalg::orthonormalise(from.as_ref());
        let negentropy = self.negentropy(all);
        let image = fixed_point::approach(&negentropy, from.clone(), SETTLED)?;
        if !image.is_settled || least_cosine(from.as_ref(), image.directions.as_ref()) < ALIKE {
            return Ok(false);
        }
        let image = Unmixing { directions: image.directions, ..solution.clone() };
        let negentropy = negentropy.knowing(Some(&image));
        all_starts_agree(starts, false, all.context, |start| {
            let random = random_rotation(from.ncols(), start, all.context);
            let reached = fixed_point::approach(&negentropy, random, SETTLED)?;
            Ok(negentropy.joined_by(reached.directions.as_ref()).is_some())
        })
    }
}
