//! Centring and scaling of columns.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::affine::{Affine, ScaleShift, map_entries};
use crate::core::{Data, Result};

/// The map x ↦ (x − centre) / scale for each column.
///
/// It is not stored as an [`Affine`] map, because subtracting the centre first keeps the
/// significant digits of data with a large offset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scaling {
    pub centres: Vec<f64>,
    /// A constant column has scale 0, and is mapped to 0.
    #[serde(rename = "units")]
    pub scales: Vec<f64>,
}

impl Scaling {
    pub(super) fn identity(columns: usize) -> Self {
        Self { centres: vec![0.0; columns], scales: vec![1.0; columns] }
    }

    /// Finds the scaling that gives the columns of `values` mean 0 and standard deviation 1.
    pub(super) fn fit(values: MatRef<'_, f64>) -> Result<Self> {
        let centres = Data::new(values)?.centre(true);
        let deviation = |j: usize| {
            let centred = faer::Col::from_fn(values.nrows(), |i| values[(i, j)] - centres[j]);
            centred.norm_l2() / (values.nrows() as f64).sqrt()
        };
        Ok(Self { scales: (0..values.ncols()).map(deviation).collect(), centres })
    }

    pub(super) fn columns(&self) -> usize {
        self.centres.len()
    }

    /// Centres and scales every row of `rows`.
    pub(super) fn apply(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        let mut scaled = rows.to_owned();
        for (j, (&centre, &scale)) in self.centres.iter().zip(&self.scales).enumerate() {
            let column = scaled.col_as_slice_mut(j);
            if scale == 0.0 {
                column.fill(0.0);
            } else {
                column.iter_mut().for_each(|y| *y = (*y - centre) / scale);
            }
        }
        scaled
    }

    /// Returns `scaled` rows to their original units.
    pub(super) fn apply_inverse(&self, mut scaled: Mat<f64>) -> Mat<f64> {
        map_entries(&mut scaled, |j, value| value * self.scales[j] + self.centres[j]);
        scaled
    }

    /// The scalar map that returns column `j` to its original units.
    pub(super) fn column_inverse(&self, j: usize) -> ScaleShift {
        ScaleShift { scale: self.scales[j], shift: self.centres[j] }
    }

    /// The same map as a matrix. It loses digits if the centres are large against the scales.
    pub(super) fn to_affine(&self) -> Affine {
        let factor = |j: usize| if self.scales[j] == 0.0 { 0.0 } else { self.scales[j].recip() };
        let d = self.columns();
        let diagonal = Mat::from_fn(d, d, |i, j| f64::from(i == j) * factor(j));
        Affine::from_centre(diagonal.as_ref(), &self.centres)
    }

    /// Whether a scaling read from a file has a scale for each centre.
    pub(super) fn is_valid(&self) -> bool {
        self.centres.len() == self.scales.len()
    }
}

/// Returns `values` with each column at mean 0 and standard deviation 1.
pub(super) fn standardise(values: MatRef<'_, f64>) -> Result<Mat<f64>> {
    Ok(Scaling::fit(values)?.apply(values))
}
