//! What all the low-rank fits share: the last step of fitting, and its result.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::posterior::Posterior;
use crate::core::{Data, Offset, Report};
use crate::numerics::{linalg, stored};

/// X = offsets + 1bᵀ + UVᵀ, without U.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Factorisation {
    pub report: Report,
    #[serde(with = "stored")]
    pub basis: Mat<f64>,
    #[serde(with = "stored")]
    pub loadings: Mat<f64>,
    pub intercepts: Vec<f64>,
    pub ridge: f64,
    pub offset: Offset,
    scale: f64,
    pub degree: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_intercepts: Option<RowIntercepts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrinkage: Option<Shrinkage>,
    /// With offsets from row totals, each column's share of the counts, which gives a total to an incomplete row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub column_shares: Vec<f64>,
}

/// What a fit keeps in order to shrink scores and to fill cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shrinkage {
    pub posterior: Posterior,
    /// The ridge that stands for a standard normal prior on the scores, at the typical weight. Without one they are the objective's.
    pub score_ridge: Option<f64>,
    /// Whether complete rows are shrunk too. They are not if the fit itself saw no others.
    pub covers_complete_rows: bool,
}

/// What is kept of the rows' intercepts, which are solved for with the scores.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RowIntercepts {
    pub ridge: f64,
    /// Their root mean square.
    pub deviation: f64,
}

impl Factorisation {
    /// The size of one of the solver's units in the data's.
    pub(super) fn scale(&self) -> f64 {
        self.scale
    }

    /// The fit whose loadings have these `lengths` on the axes of `basis`. The solver's units had this `scale` and `degree`.
    pub(super) fn new(
        report: Report,
        (mut basis, lengths): (Mat<f64>, &[f64]),
        intercepts: Vec<f64>,
        ridge: f64,
        (scale, degree): (f64, u8),
    ) -> Self {
        linalg::fix_signs(&mut basis);
        let (loadings, offset) = (linalg::scale_columns(basis.as_ref(), lengths), Offset::None);
        Self {
            report,
            basis,
            loadings,
            intercepts,
            ridge,
            offset,
            scale,
            degree,
            row_intercepts: None,
            shrinkage: None,
            column_shares: Vec::new(),
        }
    }

    /// Remembers that `data` was fitted with this `offset`.
    pub(super) fn set_offset(&mut self, offset: &Offset, data: &Data<'_>) {
        self.offset = offset.as_fitted(data);
        if self.offset == Offset::RowTotals {
            self.column_shares = Offset::column_shares(data);
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        let (d, k) = self.basis.shape();
        (1..=d).contains(&k)
            && self.loadings.shape() == (d, k)
            && self.intercepts.len() == d
            && self.ridge >= 0.0
            && self.scale > 0.0
            && self.degree <= 2
            && self.row_intercepts.is_none_or(|own| own.ridge >= 0.0 && self.degree == 2)
            && [0, d].contains(&self.column_shares.len())
            && self.shrinkage.as_ref().is_none_or(|shrinkage| {
                shrinkage.score_ridge.is_none_or(|ridge| ridge > 0.0)
                    && shrinkage.posterior.is_whole(d)
            })
    }
}
