//! The simplest fit: a linear subspace, with scores by least squares.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::{
    Accepts, Context, Data, Error, Fit, Fitted, Report, Result, Stored, stored_parts,
};
use crate::numerics::observed_regression::ObservedRegression;
use crate::numerics::regression::Regression;
use crate::numerics::{linalg, stored};

/// A fit given by its loadings L and intercepts b: a row y scores the u that minimises ‖y − b − Lu‖
/// over its observed cells. It is all that an estimator of your own has to return.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubspaceFit {
    pub(crate) report: Report,
    intercepts: Vec<f64>,
    #[serde(with = "stored")]
    pub(crate) basis: Mat<f64>,
    #[serde(with = "stored")]
    pub(crate) loadings: Mat<f64>,
}

/// A component this much smaller than the largest is rounding error, and scores 0.
const SINGULAR_VALUE_TOLERANCE: f64 = 4.0 * f64::EPSILON;

/// A row cannot be scored if its normal equations have a smaller pivot: its observed cells miss some direction.
pub(crate) const MIN_SCORING_PIVOT: f64 = 1e-12;

impl SubspaceFit {
    /// The fit with d × k `loadings` of full column rank, and no intercepts.
    pub fn new(loadings: Mat<f64>, report: Report) -> Result<Self> {
        let basis = linalg::orthonormal_basis(loadings.as_ref(), "the estimate")?;
        Ok(Self { report, intercepts: vec![0.0; loadings.nrows()], basis, loadings })
    }

    /// Sets the d intercepts that rows are centred by.
    pub fn with_intercepts(mut self, intercepts: Vec<f64>) -> Result<Self> {
        let count = intercepts.len();
        let d = self.basis.nrows();
        if count != d || !intercepts.iter().all(|b| b.is_finite()) {
            return Err(Error::data(format!(
                "{d} finite intercepts are needed, and {count} values were given"
            )));
        }
        self.intercepts = intercepts;
        Ok(self)
    }

    /// The d intercepts.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The fit with loadings `basis` × diag(`lengths`), for an orthonormal `basis`.
    pub(crate) fn on_axes(
        basis: Mat<f64>,
        lengths: &[f64],
        intercepts: Vec<f64>,
        report: Report,
    ) -> Self {
        let loadings = linalg::scale_columns(basis.as_ref(), lengths);
        Self { report, intercepts, basis, loadings }
    }

    /// The m × k least-squares coefficients of the centred rows on the basis, over each row's
    /// observed cells. A row whose observed cells do not determine them is NaN.
    pub(crate) fn coordinates(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let (d, k) = self.basis.shape();
        Accepts::default().with_missing().with_sparse().check_new_rows(rows, d)?;
        if let Some(table) = rows.sparse() {
            let regression = Regression {
                design: self.basis.as_ref(),
                intercepts: &self.intercepts,
                penalties: &vec![0.0; k],
                min_pivot: MIN_SCORING_PIVOT,
            };
            return Ok(regression.solve(table, &Context::default().with_threads(1)));
        }
        // The basis is orthonormal, so it is its own matrix of weights for a complete row.
        let basis = self.basis.as_ref();
        Ok(ObservedRegression::least_squares(basis, &self.intercepts, MIN_SCORING_PIVOT)
            .solve(rows, basis))
    }
}

impl Fit for SubspaceFit {
    stored_parts!(; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let in_basis = linalg::product(self.basis.transpose(), self.loadings.as_ref());
        let inverse = linalg::pseudo_inverse(in_basis.as_ref(), SINGULAR_VALUE_TOLERANCE)?;
        Ok(linalg::product(self.coordinates(rows)?.as_ref(), inverse.transpose()))
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        predictors(latents, self.loadings.as_ref(), &self.intercepts)
    }

    fn reconstruct(&self, rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        let coordinates = self.coordinates(rows)?;
        Ok(Fitted::from_factors(&coordinates, None, &self.basis, &self.intercepts, |x| x))
    }
}

impl Stored for SubspaceFit {
    fn is_valid(&self) -> bool {
        let (d, k) = self.basis.shape();
        (1..=d).contains(&k) && self.loadings.shape() == (d, k) && self.intercepts.len() == d
    }
}

/// The m × d values b + Lu of m × k `latents` u, under `loadings` L and `intercepts` b.
pub(crate) fn predictors(
    latents: &Data<'_>,
    loadings: MatRef<'_, f64>,
    intercepts: &[f64],
) -> Result<Mat<f64>> {
    Accepts::default().check_new_rows(latents, loadings.ncols())?;
    let mut values = Mat::from_fn(latents.rows(), intercepts.len(), |_, j| intercepts[j]);
    linalg::multiply_add(values.as_mut(), 1.0, latents.values(), loadings.transpose());
    Ok(values)
}
