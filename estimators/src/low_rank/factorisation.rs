//! The stored result that all the low-rank fits share.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::posterior::Posterior;
use crate::core::{Data, Offset, Report};
use crate::numerics::{linalg, stored};

/// The degrees of homogeneity of the losses: scaling the data by c multiplies a loss by c to this power.
pub(crate) const LOG_LIKELIHOOD_DEGREE: u8 = 0;
pub(crate) const ABSOLUTE_ERROR_DEGREE: u8 = 1;
pub(crate) const SQUARED_ERROR_DEGREE: u8 = 2;

/// The fitted model X = offsets + 1bᵀ + UVᵀ. The scores U are not kept, and are solved for when rows are given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Factorisation {
    pub report: Report,
    /// The orthonormal principal axes, of which the loadings are multiples.
    #[serde(with = "stored")]
    pub basis: Mat<f64>,
    #[serde(with = "stored")]
    pub loadings: Mat<f64>,
    pub intercepts: Vec<f64>,
    pub ridge: f64,
    pub offset: Offset,
    /// The size of the solver's unit in the data's units.
    pub scale: f64,
    /// The degree of homogeneity of the loss, which is one of the constants above.
    pub degree: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_intercepts: Option<RowIntercepts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrinkage: Option<Shrinkage>,
    /// With offsets from row totals, each column's share of the counts, which gives a total to an incomplete row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub column_shares: Vec<f64>,
    /// The objective's own V, if the loadings were rescaled after the fit. Only the rows' influences need it.
    #[serde(skip)]
    pub objective_loadings: Option<Mat<f64>>,
}

/// What a fit keeps in order to shrink scores and to impute cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shrinkage {
    pub posterior: Posterior,
    /// The ridge that corresponds to a standard normal prior on the scores, at the typical weight. Without
    /// one, the objective's ridge applies.
    pub score_ridge: Option<f64>,
    /// Whether complete rows are shrunk too. They are not if the fit itself saw no others.
    pub covers_complete_rows: bool,
}

/// The summary of the rows' intercepts, which are solved for with the scores.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RowIntercepts {
    pub ridge: f64,
    /// The root mean square of the intercepts of the rows that were fitted.
    pub deviation: f64,
}

/// A solver's loadings, rotated to their principal axes.
pub(crate) struct PrincipalLoadings {
    pub basis: Mat<f64>,
    /// The length of the loadings along each axis, in the data's units.
    pub lengths: Vec<f64>,
    /// The singular values of UVᵀ, in standardised units.
    pub singular_values: Vec<f64>,
}

impl Factorisation {
    /// Creates a model without offsets, row intercepts or shrinkage, and fixes the signs of its axes.
    pub(super) fn new(
        report: Report,
        loadings: PrincipalLoadings,
        intercepts: Vec<f64>,
        ridge: f64,
        scale: f64,
        degree: u8,
    ) -> Self {
        let PrincipalLoadings { mut basis, lengths, .. } = loadings;
        linalg::fix_signs(&mut basis);
        Self {
            report,
            loadings: linalg::scale_columns(basis.as_ref(), &lengths),
            basis,
            intercepts,
            ridge,
            offset: Offset::None,
            scale,
            degree,
            row_intercepts: None,
            shrinkage: None,
            column_shares: Vec::new(),
            objective_loadings: None,
        }
    }

    /// Stores the kind of `offset` with which `data` was fitted. For offsets from row totals it also
    /// stores each column's share of the counts, from which the total of an incomplete row is estimated.
    pub(super) fn set_offset(&mut self, offset: &Offset, data: &Data<'_>) {
        self.offset = offset.as_fitted(data);
        if self.offset == Offset::RowTotals {
            self.column_shares = Offset::column_shares(data);
        }
    }

    /// Whether the parts of a loaded model have consistent shapes and admissible values.
    pub(super) fn is_valid(&self) -> bool {
        let (d, k) = self.basis.shape();
        (1..=d).contains(&k)
            && self.loadings.shape() == (d, k)
            && self.intercepts.len() == d
            && self.ridge >= 0.0
            && self.scale > 0.0
            && self.degree <= SQUARED_ERROR_DEGREE
            && self
                .row_intercepts
                .is_none_or(|rows| rows.ridge >= 0.0 && self.degree == SQUARED_ERROR_DEGREE)
            && [0, d].contains(&self.column_shares.len())
            && self.shrinkage.as_ref().is_none_or(|shrinkage| {
                shrinkage.score_ridge.is_none_or(|ridge| ridge > 0.0)
                    && shrinkage.posterior.is_valid(d)
            })
    }
}
