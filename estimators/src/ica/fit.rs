//! A fitted FastICA.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::contrast::IcaContrast;
use super::diagnostics::diagnose;
use super::influence::{Equations, Separated};
use super::separation::Separation;
use super::whitening::Whitened;
use crate::core::{
    Accepts, AxisRotation, Context, Data, Draws, Error, Fit, FitTraits, Fitted, Influence,
    Perturbations, Profile, Report, Result, Stored, Table, TableRows, stored_parts,
};
use crate::numerics::{centred, linalg, stored};
use crate::subspace::predictors;

/// A fitted [`FastIca`](crate::FastIca): sources = (row − intercepts) × unmixingᵀ.
///
/// The sources have mean 0 and variance 1 (divisor n) on the fitted rows, the least Gaussian first.
/// The loadings are the mixing matrix, with the largest entry of each column positive; under
/// `correlation`, the largest in standard units.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FastIcaFit {
    report: Report,
    intercepts: Vec<f64>,
    #[serde(with = "stored")]
    unmixing: Mat<f64>,
    #[serde(with = "stored")]
    mixing: Mat<f64>,
    #[serde(with = "stored")]
    basis: Mat<f64>,
    /// Each source's E G(s) − E G(ν), or under the adaptive contrast its negentropy.
    excess: Vec<f64>,
    /// The evidence that each source is not Gaussian.
    #[serde(default)]
    z_scores: Vec<f64>,
    /// Earlier formats have no z-scores, and give the standard error of a Gaussian's excess instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standard_error: Option<f64>,
    /// The equations that the fit solves. A fit that was loaded has no data, and so no use for them.
    #[serde(skip)]
    equations: Option<Equations>,
}

impl FastIcaFit {
    /// Orders the sources of a `separation` from least to most Gaussian, fixes their signs, and
    /// expresses them in the columns of `data`. It adds the contrast, the variance explained and
    /// the diagnostic warnings to the report.
    pub(super) fn new(
        separation: Separation,
        equations: Equations,
        whitened: &Whitened,
        data: &Data<'_>,
    ) -> Self {
        let Separation { mut report, directions, patterns, excess, z_scores, looks_gaussian } =
            separation;
        let k = excess.len();
        let mut order: Vec<usize> = (0..k).collect();
        order.sort_by(|&a, &b| excess[b].abs().total_cmp(&excess[a].abs()));
        order.sort_by_key(|&a| looks_gaussian[a]);
        let ordered = |matrix: &Mat<f64>| Mat::from_fn(k, k, |j, a| matrix[(j, order[a])]);
        let excess: Vec<f64> = order.iter().map(|&a| excess[a]).collect();
        let z_scores: Vec<f64> = order.iter().map(|&a| z_scores[a]).collect();

        if let Some(objective) = report.objective {
            report.record("contrast", -objective);
        }
        report.record("variance_explained", whitened.variance_explained);
        diagnose(&mut report, data, whitened, looks_gaussian.iter().filter(|&&is| is).count());

        let mixing = linalg::product(whitened.dewhitener.as_ref(), ordered(&patterns).as_ref());
        let mut weighted =
            Mat::from_fn(mixing.nrows(), k, |j, a| mixing[(j, a)] * whitened.weights[j]);
        let signs = linalg::fix_signs(&mut weighted);
        // Adding 0 turns −0 into 0.
        let mixing = Mat::from_fn(mixing.nrows(), k, |j, a| mixing[(j, a)] * signs[a] + 0.0);
        let directions = linalg::scale_columns(ordered(&directions).as_ref(), &signs);
        Self {
            report,
            intercepts: data.centre(true),
            unmixing: linalg::product(directions.transpose(), whitened.whitener.transpose()),
            basis: linalg::orthonormalise(mixing.as_ref()),
            mixing,
            excess,
            z_scores,
            standard_error: None,
            equations: Some(equations),
        }
    }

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

    fn reconstruct(&self, rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        self.decode(&Data::new(self.transform(rows)?.as_ref())?).map(Fitted::from)
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        predictors(latents, self.mixing.as_ref(), &self.intercepts)
    }

    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        let headings = Table::components(self.excess.len());
        let weights = self.unmixing.transpose();
        let z_scores = match self.standard_error {
            Some(error) => self.excess.iter().map(|excess| excess / error).collect(),
            None => self.z_scores.clone(),
        };
        let components = [("excess", self.excess.clone()), ("z_score", z_scores)];
        Ok(vec![
            Table::from_matrix("unmixing", TableRows::Variables, headings, weights.to_owned()),
            Table::new("components", TableRows::Numbered("component"), &components),
            Table::intercepts(self.intercepts()),
        ])
    }

    fn rotated_tables(
        &self,
        _: &Data<'_>,
        turn: &dyn AxisRotation,
        _: &Context,
    ) -> Result<Vec<Table>> {
        let weights = linalg::product(self.unmixing.transpose(), turn.on_scores().as_ref());
        Ok(vec![Table::from_matrix(
            "unmixing",
            TableRows::Variables,
            Table::components(self.excess.len()),
            weights,
        )])
    }

    fn influence(
        &self,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        let equations = self
            .equations
            .ok_or_else(|| Error::unsupported("a fit that was loaded has no influence function"))?;
        let solution =
            Separated { mixing: self.mixing(), unmixing: self.unmixing(), means: &self.intercepts };
        equations.influence(&solution, data, perturbations, context)
    }

    fn traits(&self) -> FitTraits {
        let is_sieve =
            self.equations.is_some_and(|equations| equations.contrast == IcaContrast::Adaptive);
        FitTraits { is_sieve, has_sources: true, has_fixed_scores: true, ..FitTraits::default() }
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (latents, loadings) = profile.draw_latents(rows, self.mixing.as_ref(), rng)?;
        Ok(Draws::from_signal(latents, loadings, None, |signal, j| {
            signal
                + self.intercepts[j]
                + profile.residuals[j] * rng.sample::<f64, _>(StandardNormal)
        }))
    }
}

impl Stored for FastIcaFit {
    fn is_valid(&self) -> bool {
        let d = self.intercepts.len();
        let k = self.excess.len();
        (1..=d).contains(&k)
            && self.unmixing.shape() == (k, d)
            && self.mixing.shape() == (d, k)
            && self.basis.shape() == (d, k)
    }
}
