//! A fitted FastICA.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::interface::{
    Accepts, Context, Data, Draws, Fit, FitTraits, Profile, Report, Result, Stored, Table,
    TableRows, Turn, stored_parts,
};
use crate::numerics::{centred, linalg, stored};
use crate::subspace::predictors;

/// A fitted [`FastIca`](crate::FastIca): sources = (row − intercepts) × unmixingᵀ.
///
/// The sources have mean 0 and variance 1 (divisor n) on the fitted rows, the least Gaussian first.
/// The loadings are the mixing matrix, with the largest entry of each column positive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FastIcaFit {
    pub(super) report: Report,
    pub(super) intercepts: Vec<f64>,
    #[serde(with = "stored")]
    pub(super) unmixing: Mat<f64>,
    #[serde(with = "stored")]
    pub(super) mixing: Mat<f64>,
    #[serde(with = "stored")]
    pub(super) basis: Mat<f64>,
    /// Each source's E G(s) − E G(ν).
    pub(super) excess: Vec<f64>,
    /// The standard error of that for a Gaussian source.
    pub(super) standard_error: f64,
}

impl FastIcaFit {
    /// The k × d matrix that takes a centred row to its sources.
    pub fn unmixing(&self) -> MatRef<'_, f64> {
        self.unmixing.as_ref()
    }

    /// The d × k matrix that takes sources to a centred row.
    pub fn mixing(&self) -> MatRef<'_, f64> {
        self.mixing.as_ref()
    }

    /// The d column means.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }
}

impl Fit for FastIcaFit {
    stored_parts!(; basis, mixing);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Accepts::default().check_new_rows(rows, self.intercepts.len())?;
        Ok(centred::project(rows.values(), &self.intercepts, self.unmixing.transpose()))
    }

    fn reconstruct(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.decode(&Data::new(self.transform(rows)?.as_ref())?)
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        predictors(latents, self.mixing.as_ref(), &self.intercepts)
    }

    fn tables(&self, _data: &Data<'_>) -> Result<Vec<Table>> {
        let (headings, weights) = (Table::components(self.excess.len()), self.unmixing.transpose());
        let z_scores = self.excess.iter().map(|excess| excess / self.standard_error).collect();
        let components = [("excess", self.excess.clone()), ("z_score", z_scores)];
        Ok(vec![
            Table::of("unmixing", TableRows::Variables, headings, weights.to_owned()),
            Table::new("components", TableRows::Numbered("component"), &components),
            Table::intercepts(self.intercepts()),
        ])
    }

    fn rotated_tables(&self, _: &Data<'_>, turn: &dyn Turn, _: &Context) -> Result<Vec<Table>> {
        let weights = linalg::product(self.unmixing.transpose(), turn.on_scores().as_ref());
        Ok(vec![Table::of(
            "unmixing",
            TableRows::Variables,
            Table::components(self.excess.len()),
            weights,
        )])
    }

    fn traits(&self) -> FitTraits {
        FitTraits { has_sources: true, has_fixed_scores: true, ..FitTraits::default() }
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (latents, loadings) = profile.latents(rows, self.mixing.as_ref(), rng)?;
        Ok(Draws::of(latents, loadings, None, |signal, j| {
            signal
                + self.intercepts[j]
                + profile.residuals[j] * rng.sample::<f64, _>(StandardNormal)
        }))
    }
}

impl Stored for FastIcaFit {
    fn is_whole(&self) -> bool {
        let (d, k) = (self.intercepts.len(), self.excess.len());
        (1..=d).contains(&k)
            && self.unmixing.shape() == (k, d)
            && self.mixing.shape() == (d, k)
            && self.basis.shape() == (d, k)
    }
}
