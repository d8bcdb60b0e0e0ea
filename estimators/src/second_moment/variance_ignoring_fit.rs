//! A fitted variance-ignoring estimator: its scores, and its predictions of missing cells.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::factor_model::FactorModel;
use super::likelihood;
use crate::interface::{
    Context, Data, Draws, Fit, Offers, Place, Profile, Report, Result, Stored, Table, TableRows,
    Warning, WarningKind, stored_parts,
};
use crate::numerics::linalg;
use crate::subspace::SubspaceFit;

/// A score this many standard deviations out, in a row with gaps, comes from the gaps.
const WILD_SCORE: f64 = 8.0;

/// A fitted [`VarianceIgnoring`](crate::VarianceIgnoring). Scores are least-squares coefficients of a row's observed cells on the loadings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VarianceIgnoringFit {
    pub(super) subspace: SubspaceFit,
    pub(super) noise_variances: Vec<f64>,
}

impl VarianceIgnoringFit {
    /// The d entries of diag(S − LLᵀ). They are not constrained, and a negative one comes with a warning.
    pub fn noise_variances(&self) -> &[f64] {
        &self.noise_variances
    }

    /// The d column means, or zeros without an intercept.
    pub fn intercepts(&self) -> &[f64] {
        self.subspace.intercepts()
    }

    /// Warns of the rows of its own `data` whose gaps leave them unscored, or badly scored.
    pub(super) fn warn_of_rows(&mut self, data: &Data<'_>) -> Result<()> {
        if data.missing_cells() > 0 {
            let scores = self.transform(data)?;
            let (unscored, wild) = (
                (0..data.rows()).filter(|&i| scores[(i, 0)].is_nan()),
                self.wild_among(data, &scores),
            );
            self.subspace.report.warn_of_unscored(unscored.collect());
            self.subspace.report.warnings.extend(wild);
        }
        Ok(())
    }

    /// The warning of the `rows` with gaps whose `scores` lie far out.
    fn wild_among(&self, rows: &Data<'_>, scores: &Mat<f64>) -> Option<Warning> {
        let SubspaceFit { basis, loadings, .. } = &self.subspace;
        // The standard deviation of a complete row's score, whose signal has variance 1.
        let usual = |a: usize| {
            let noise: f64 = basis
                .col(a)
                .iter()
                .zip(&self.noise_variances)
                .map(|(q, noise)| q * q * noise.max(0.0))
                .sum();
            (1.0 + noise / loadings.col(a).squared_norm_l2()).sqrt()
        };
        let limits: Vec<f64> = (0..basis.ncols()).map(|a| WILD_SCORE * usual(a)).collect();
        let is_wild = |&i: &usize| {
            rows.values().row(i).has_nan()
                && scores.row(i).iter().zip(&limits).any(|(u, limit)| u.abs() > *limit)
        };
        let wild: Vec<usize> = (0..rows.rows()).filter(is_wild).collect();
        let detail = format!(
            "the few observed cells hardly determine the scores, which lie over {WILD_SCORE} standard deviations out; the fitted values are shrunk, and can be used"
        );
        (!wild.is_empty())
            .then(|| Warning::new(WarningKind::UnscoredRows, Place::rows(wild), detail))
    }
}

impl Fit for VarianceIgnoringFit {
    stored_parts!(subspace; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.subspace.transform(rows)
    }

    /// A row with gaps gets its conditional mean under LLᵀ + Ψ, since least squares on few cells can land anywhere.
    fn reconstruct(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let mut fitted = self.subspace.reconstruct(rows)?;
        if rows.missing_cells() > 0 {
            let (loadings, report) = (self.subspace.loadings.as_ref(), &self.subspace.report);
            let expected =
                FactorModel::new(report, loadings, &self.noise_variances, self.intercepts())
                    .reconstruct(rows)?;
            let has_some = |i: &usize| {
                rows.values().row(*i).has_nan() && rows.values().row(*i).iter().any(|y| !y.is_nan())
            };
            (0..rows.rows())
                .filter(has_some)
                .for_each(|i| fitted.row_mut(i).copy_from(expected.row(i)));
        }
        Ok(fitted)
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        self.subspace.decode(latents)
    }

    /// That of Gaussian latents and noise.
    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        let model = (self.subspace.loadings.as_ref(), self.noise_variances(), self.intercepts());
        likelihood::of_factors(rows, model, context)
    }

    fn row_warnings(&self, rows: &Data<'_>) -> Result<Vec<Warning>> {
        if rows.missing_cells() == 0 {
            return Ok(Vec::new());
        }
        Ok(self.wild_among(rows, &self.transform(rows)?).into_iter().collect())
    }

    fn tables(&self, _data: &Data<'_>) -> Result<Vec<Table>> {
        Ok(vec![
            Table::new(
                "noise_variances",
                TableRows::Variables,
                &[("noise_variance", self.noise_variances())],
            ),
            Table::intercepts(self.intercepts()),
        ])
    }

    fn unique_variances(&self, _data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        Ok(Some(self.noise_variances.clone()))
    }

    /// A negative noise variance counts as 0.
    fn draw(&self, rows: usize, _: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (latents, noise) = (
            linalg::random_normal(rows, self.subspace.loadings.ncols(), rng),
            &self.noise_variances,
        );
        Ok(Draws::of(latents, self.subspace.loadings.clone(), None, |signal, j| {
            signal
                + self.intercepts()[j]
                + noise[j].max(0.0).sqrt() * rng.sample::<f64, _>(StandardNormal)
        }))
    }
}

impl Stored for VarianceIgnoringFit {
    const OFFERS: Offers = Offers::BOTH;

    fn is_whole(&self) -> bool {
        self.subspace.is_whole() && self.noise_variances.len() == self.intercepts().len()
    }
}
