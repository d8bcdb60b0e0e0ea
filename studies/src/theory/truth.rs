//! The coordinates in which loadings are compared with the true ones.
//!
//! Loadings are identified only up to a k × k transformation. For a subspace, the coordinates are an orthonormal
//! basis of their span. For a square mixing A they are the gains A⁻¹L, with the columns in the true order and signs.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Result, congruence, linalg};

use crate::metrics::{OfLoadings, Target};
use crate::models::Sample;

/// The true loadings of a data set.
#[derive(Clone, PartialEq)]
pub(crate) struct Truth {
    pub target: Target,
    /// An orthonormal basis, or the mixing matrix.
    matrix: Mat<f64>,
}

/// Loadings in the coordinates of a [`Truth`].
pub(super) struct Aligned {
    pub coordinates: Mat<f64>,
    /// For a subspace a change δ in the loadings moves the coordinates by `left` δ `right`. For a mixing that
    /// product is the change relative to the coordinates.
    left: Mat<f64>,
    right: Mat<f64>,
}

fn inverse(matrix: MatRef<'_, f64>) -> Result<Mat<f64>> {
    linalg::pseudo_inverse(matrix, f64::EPSILON)
}

impl Truth {
    /// The truth of a `sample` that has a square mixing, or a subspace that is not the whole space.
    pub(crate) fn from_sample(sample: &Sample) -> Option<Self> {
        if let Some(mixing) = sample
            .loadings()
            .filter(|mixing| mixing.ncols() == mixing.nrows() && mixing.ncols() > 1)
        {
            return Some(Self { target: Target::Mixing, matrix: mixing.to_owned() });
        }
        let span = sample
            .basis()
            .or(sample.loadings())
            .filter(|span| (1..span.nrows()).contains(&span.ncols()))?;
        Some(Self {
            target: Target::Subspace,
            matrix: linalg::orthonormal_basis(span, "the truth").ok()?,
        })
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        self.matrix.shape()
    }

    /// Expresses `loadings` in coordinates. A subspace gets the basis that is nearest to the `reference` coordinates.
    pub(super) fn align(
        &self,
        loadings: MatRef<'_, f64>,
        reference: Option<&Mat<f64>>,
    ) -> Result<Aligned> {
        let (d, k) = self.shape();
        if self.target == Target::Subspace {
            let basis = linalg::orthonormal_basis(loadings, "the estimate")?;
            let overlap =
                linalg::product(basis.transpose(), reference.unwrap_or(&self.matrix).as_ref());
            let svd = linalg::thin_svd(overlap.as_ref())?;
            let rotation = linalg::product(svd.left.as_ref(), svd.right.transpose());
            let coordinates = linalg::product(basis.as_ref(), rotation.as_ref());
            return Ok(Aligned {
                left: Mat::<f64>::identity(d, d)
                    - linalg::product(basis.as_ref(), basis.transpose()),
                right: linalg::product(inverse(loadings)?.as_ref(), coordinates.as_ref()),
                coordinates,
            });
        }
        let gains = linalg::product(inverse(self.matrix.as_ref())?.as_ref(), loadings);
        let mut right = Mat::zeros(k, k);
        for (source, component, cosine) in
            congruence(Mat::identity(k, k).as_ref(), gains.as_ref())?.pairs
        {
            right[(component, source)] = cosine.signum();
        }
        Ok(Aligned {
            coordinates: linalg::product(gains.as_ref(), right.as_ref()),
            left: inverse(linalg::product(loadings, right.as_ref()).as_ref())?,
            right,
        })
    }

    /// The part that the metrics see of each column of `changes` in the `aligned` loadings: that outside the span,
    /// or the off-diagonal gains. Each column holds a d × k matrix, component after component.
    pub(super) fn visible_parts(&self, aligned: &Aligned, changes: MatRef<'_, f64>) -> Mat<f64> {
        let (d, k) = self.shape();
        let mut parts = Mat::zeros(d * k, changes.ncols());
        for b in 0..k {
            let projected = linalg::product(aligned.left.as_ref(), changes.subrows(b * d, d));
            for a in (0..k).filter(|&a| aligned.right[(b, a)] != 0.0) {
                let mut part = parts.subrows_mut(a * d, d);
                part += &projected * aligned.right[(b, a)];
            }
        }
        if self.target == Target::Mixing {
            (0..k).for_each(|a| parts.row_mut(a * d + a).fill(0.0));
        }
        parts
    }

    /// The `coordinates` after a change with this visible `part`.
    pub(super) fn moved(&self, coordinates: &Mat<f64>, part: Mat<f64>) -> Mat<f64> {
        match self.target {
            Target::Subspace => coordinates + part,
            Target::Mixing => coordinates + linalg::product(coordinates.as_ref(), part.as_ref()),
        }
    }

    /// The part of the `coordinates` without which they would have no error.
    pub(super) fn deviation(&self, coordinates: &Mat<f64>) -> Mat<f64> {
        let (d, k) = self.shape();
        match self.target {
            Target::Subspace => {
                let within = linalg::product(self.matrix.transpose(), coordinates.as_ref());
                coordinates - linalg::product(self.matrix.as_ref(), within.as_ref())
            }
            Target::Mixing => {
                Mat::from_fn(d, k, |j, a| if j == a { 0.0 } else { coordinates[(j, a)] })
            }
        }
    }

    /// The value of a `metric` at these `coordinates`.
    pub(super) fn score(&self, metric: OfLoadings, coordinates: &Mat<f64>) -> Result<f64> {
        let truth = self.matrix.as_ref();
        match self.target {
            Target::Subspace => (metric.value)(truth, coordinates.as_ref()),
            Target::Mixing => {
                (metric.value)(truth, linalg::product(truth, coordinates.as_ref()).as_ref())
            }
        }
    }

    /// What the squared size of a visible part is divided by: 1 for the variance of a subspace, and the number of
    /// off-diagonal gains for that of a mixing.
    pub(super) fn variance_divisor(&self) -> f64 {
        let (_, k) = self.shape();
        if self.target == Target::Mixing { (k * (k - 1)) as f64 } else { 1.0 }
    }
}
