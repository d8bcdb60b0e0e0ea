//! The starting points: one from a singular value decomposition, and any number of random ones.
//!
//! Only the columns' parameters are drawn, so the order of the rows cannot matter.

use faer::Mat;

use super::columns::ColumnParameters;
use crate::core::Context;
use crate::numerics::linalg;

/// The length of the noise that is added to each spectral axis.
const PERTURBATION: f64 = 1e-3;

/// The numbered starting points of a fit.
pub(crate) struct Starts {
    /// Start 0. The random starts share its intercepts and the lengths of its loadings.
    pub spectral: ColumnParameters,
    lengths: Vec<f64>,
    /// The ratio of the k-th squared singular value to the next, or 1 if that is not known.
    pub gap: f64,
}

impl Starts {
    /// Creates the starts whose first has loadings of these `lengths` along the unit `axes`.
    pub(crate) fn new(axes: &Mat<f64>, lengths: Vec<f64>, intercepts: Vec<f64>) -> Self {
        let loadings = linalg::scale_columns(axes.as_ref(), &lengths);
        Self { spectral: ColumnParameters { loadings, intercepts }, lengths, gap: 1.0 }
    }

    /// Adds a little noise to spectral `axes`, since a symmetric table can put them exactly on a saddle point.
    pub(crate) fn perturb(axes: &mut Mat<f64>, context: &Context) {
        let (d, rank) = axes.shape();
        let noise = linalg::random_normal(d, rank, &mut context.rng(0));
        *axes += noise * (PERTURBATION / (d as f64).sqrt());
    }

    /// Returns start number `index`. Every start but the first spans a uniformly random subspace.
    pub(crate) fn get(&self, index: usize, context: &Context) -> ColumnParameters {
        let (d, rank) = self.spectral.loadings.shape();
        if index == 0 || rank == 0 {
            return self.spectral.clone();
        }
        let draws = linalg::random_normal(d, rank, &mut context.rng(index as u64));
        let axes = linalg::orthonormalise(draws.as_ref());
        let loadings = linalg::scale_columns(axes.as_ref(), &self.lengths);
        ColumnParameters { loadings, intercepts: self.spectral.intercepts.clone() }
    }
}
