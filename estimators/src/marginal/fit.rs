//! A fitted marginal model: its convention for the latent, and the scores of rows.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::checks::HIGHEST_RANK;
use super::latent::{MarginalLatent, NodeWeights, Quadrature};
use super::likelihood::{Likelihood, SLOPE_LIMIT};
use super::patterns::Patterns;
use super::posterior::Posterior;
use super::standard_errors::{self, MOST_COEFFICIENTS};
use crate::families::{Family, MarginalFamily};
use crate::interface::{
    Context, Data, Error, Fit, Offset, Place, Report, Result, Stop, Stored, Table, TableRows,
    WarningKind, on_all_cores, stored_parts,
};
use crate::numerics::{linalg, stored};

/// An axis whose slopes are shorter than this moves no natural parameter noticeably.
const VANISHING_AXIS: f64 = 0.01;

/// A fitted [`Marginal`](crate::Marginal). Loadings are the slopes, and scores are posterior means.
///
/// The latent has mean 0 and identity covariance, and is turned so that the slopes are on principal
/// axes: their columns are orthogonal, descend in length, and have their largest entry positive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarginalFit {
    report: Report,
    family: Family,
    latent: MarginalLatent,
    offset: Offset,
    intercepts: Vec<f64>,
    #[serde(with = "stored")]
    slopes: Mat<f64>,
    #[serde(with = "stored")]
    basis: Mat<f64>,
    #[serde(with = "stored")]
    nodes: Mat<f64>,
    weights: Vec<f64>,
}

impl MarginalFit {
    /// The same model under the convention above, from each column's intercept and slopes in turn.
    pub(super) fn standardised(
        mut report: Report,
        (family, latent, offset): (Family, MarginalLatent, Offset),
        coefficients: &[f64],
        (nodes, weights): (Mat<f64>, Vec<f64>),
    ) -> Result<Self> {
        let (size, k) = nodes.shape();
        let d = coefficients.len() / (k + 1);
        let coefficients = MatRef::from_row_major_slice(coefficients, d, k + 1);
        let average =
            |of: &dyn Fn(usize) -> f64| (0..size).map(|q| weights[q] * of(q)).sum::<f64>();
        let mean: Vec<f64> = (0..k).map(|a| average(&|q| nodes[(q, a)])).collect();
        let centred = Mat::from_fn(size, k, |q, a| nodes[(q, a)] - mean[a]);
        let covariance = Mat::from_fn(k, k, |a, b| average(&|q| centred[(q, a)] * centred[(q, b)]));
        let eigen = linalg::symmetric_eigen(covariance.as_ref())?;
        let times_power = |matrix: MatRef<'_, f64>, power: f64| {
            let factors: Vec<f64> = eigen.values.iter().map(|value| value.powf(power)).collect();
            linalg::product(
                matrix,
                linalg::scale_columns(eigen.vectors.as_ref(), &factors).as_ref(),
            )
        };
        let axes = linalg::principal_axes(times_power(coefficients.subcols(1, k), 0.5).as_ref())?;
        let shift = |j: usize| (0..k).map(|a| coefficients[(j, a + 1)] * mean[a]).sum::<f64>();

        // A learned latent can spread out in place of a slope growing, which only shows at unit variance.
        let slopes = linalg::scale_columns(axes.left.as_ref(), &axes.values);
        let steep: Vec<usize> = (0..d).filter(|&j| slopes.row(j).norm_l2() > SLOPE_LIMIT).collect();
        if !steep.is_empty() && report.stop != Stop::Diverging {
            report.stop = Stop::Diverging;
            let detail = format!(
                "the slope runs away, beyond {SLOPE_LIMIT}: the response is all but a step in the latent, or the rows are too few"
            );
            report.warn(WarningKind::NoFiniteOptimum, Place::columns(steep), detail);
        }
        if let Some(a) = axes.values.iter().position(|&length| length < VANISHING_AXIS) {
            let detail = format!(
                "the slopes of component {} are nearly 0, so its direction is arbitrary: the data shows rank {a}",
                a + 1
            );
            report.warn(WarningKind::NotIdentified, Place::Whole, detail);
        }
        if latent == MarginalLatent::Normal && d * (k + 1) > MOST_COEFFICIENTS {
            let detail = format!(
                "the standard errors are left blank, as there are over {MOST_COEFFICIENTS} slopes and intercepts"
            );
            report.warn(WarningKind::Input, Place::Whole, detail);
        }
        Ok(Self {
            report,
            family,
            latent,
            offset,
            intercepts: (0..d).map(|j| coefficients[(j, 0)] + shift(j)).collect(),
            slopes,
            nodes: linalg::product(
                times_power(centred.as_ref(), -0.5).as_ref(),
                axes.right.as_ref(),
            ),
            basis: axes.left,
            weights,
        })
    }

    /// The family that was fitted; never `Auto`.
    pub fn family(&self) -> MarginalFamily {
        self.family.setting()
    }

    /// The d × k slopes V of the natural parameters b + Vu.
    pub fn slopes(&self) -> MatRef<'_, f64> {
        self.slopes.as_ref()
    }

    /// The d intercepts b.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// The latent's distribution: Q × k evenly spaced nodes, and their Q weights, which sum to 1.
    pub fn latent_distribution(&self) -> (MatRef<'_, f64>, &[f64]) {
        (self.nodes.as_ref(), &self.weights)
    }

    /// The m × k posterior standard deviations of the latents of m rows; NaN for an empty row.
    pub fn score_deviations(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.deviations(rows, &Context::default())
    }

    fn deviations(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        let (size, k) = self.nodes.shape();
        let moments = self.posterior_means(rows, context, |_| {
            Mat::from_fn(size, 2 * k, |q, c| self.nodes[(q, c % k)].powi(if c < k { 1 } else { 2 }))
        })?;
        // Rounding may leave a tiny negative variance; unlike `max`, this keeps a NaN.
        let deviation = |i, a| (moments[(i, k + a)] - moments[(i, a)].powi(2)).abs().sqrt();
        Ok(Mat::from_fn(rows.rows(), k, deviation))
    }

    /// The d × (k + 1) standard errors of the slopes and, last, the intercepts, given the fitted `data`.
    ///
    /// They come from the observed information, under the convention of principal axes, and are offered
    /// for the normal latent only. They are NaN if the fit is not at a proper maximum, or has over
    /// 4,000 slopes and intercepts.
    pub fn standard_errors(&self, data: &Data<'_>) -> Result<Mat<f64>> {
        self.errors(data, &Context::default())
    }

    fn errors(&self, data: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        if self.latent != MarginalLatent::Normal {
            return Err(Error::unsupported(
                "standard errors need `latent=normal`; bootstrap a fit with a learned latent",
            ));
        }
        let (d, k) = self.slopes.shape();
        let patterns = self.patterns(data)?;
        let quadrature = Quadrature {
            nodes: self.nodes.clone(),
            shape: NodeWeights::Fixed(self.weights.clone()),
        };
        let likelihood = Likelihood {
            family: self.family,
            patterns: &patterns,
            quadrature: &quadrature,
            context,
        };
        let errors = match self.report.stop.is_ok() && d * (k + 1) <= MOST_COEFFICIENTS {
            true => standard_errors::at(likelihood, &self.coefficients()),
            false => None,
        };
        let error = |j: usize, c: usize| {
            errors.as_ref().map_or(f64::NAN, |errors| errors[j * (k + 1) + (c + 1) % (k + 1)])
        };
        Ok(Mat::from_fn(d, k + 1, error))
    }

    /// Each column's intercept and slopes in turn.
    fn coefficients(&self) -> Vec<f64> {
        let columns = self.intercepts.iter().zip(self.slopes.row_iter());
        columns
            .flat_map(|(intercept, slopes)| [intercept].into_iter().chain(slopes.iter()))
            .copied()
            .collect()
    }

    fn patterns(&self, rows: &Data<'_>) -> Result<Patterns> {
        self.family.accepts().check_new_rows(rows, self.intercepts.len())?;
        self.family.check_support(rows)?;
        if self.offset == Offset::None && rows.offsets().is_some() {
            return Err(Error::unsupported(
                "these rows have offsets, and the fit was made without",
            ));
        }
        Ok(Patterns::of(self.family, rows.values(), self.offset.resolve(rows)?.as_deref()))
    }

    /// Each row's posterior means of the Q × m `functions` of the node; NaN for an empty row.
    fn posterior_means(
        &self,
        rows: &Data<'_>,
        context: &Context,
        functions: impl Fn(&Posterior<'_>) -> Mat<f64>,
    ) -> Result<Mat<f64>> {
        let ((d, k), patterns) = (self.slopes.shape(), &self.patterns(rows)?);
        context.checkpoint(0, 0)?;
        let coefficients = self.coefficients();
        let coefficients = MatRef::from_column_major_slice(&coefficients, k + 1, d);
        let posterior =
            Posterior::new(self.family, coefficients, self.latent_distribution(), patterns);
        let functions = functions(&posterior);
        let (means, m) = (posterior.expectations(functions.as_ref(), context), functions.ncols());
        let mean = |i: usize, c| patterns.of_row[i].map_or(f64::NAN, |p| means[p as usize * m + c]);
        Ok(Mat::from_fn(rows.rows(), m, mean))
    }
}

impl Fit for MarginalFit {
    stored_parts!(; basis, slopes);
    on_all_cores!();

    fn transform_with(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        self.posterior_means(rows, context, |_| self.nodes.clone())
    }

    /// The posterior mean of each cell's probability or expected count.
    fn reconstruct_with(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        let mut means = self.posterior_means(rows, context, |posterior| posterior.means.clone())?;
        for (i, offset) in self.offset.resolve(rows)?.iter().flatten().enumerate() {
            let mut row = means.row_mut(i);
            row *= offset.exp();
        }
        Ok(means)
    }

    fn cell_loss(&self, observed: f64, fitted: f64) -> f64 {
        if fitted.is_nan() { fitted } else { self.family.deviance(observed, fitted) }
    }

    fn tables_with(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        let (size, k) = self.nodes.shape();
        let last = if self.latent == MarginalLatent::Normal {
            let headings = [Table::components(k), vec!["intercept".to_owned()]].concat();
            Table::of(
                "standard_errors",
                TableRows::Variables,
                headings,
                self.errors(data, context)?,
            )
        } else {
            let headings = (1..=k).map(|a| format!("u{a}")).chain(["weight".to_owned()]).collect();
            let mut values = self.nodes.clone();
            values.resize_with(size, k + 1, |q, _| self.weights[q]);
            Table::of("latent_distribution", TableRows::Numbered("node"), headings, values)
        };
        let deviations = self.deviations(data, context)?;
        let deviations = Table::of(
            "score_deviations",
            TableRows::Observations,
            Table::components(k),
            deviations,
        );
        Ok(vec![Table::intercepts(self.intercepts()), deviations, last])
    }

    fn learned_latent(&self) -> Option<(MatRef<'_, f64>, &[f64])> {
        (self.latent != MarginalLatent::Normal).then(|| self.latent_distribution())
    }
}

impl Stored for MarginalFit {
    fn is_whole(&self) -> bool {
        let (d, k) = self.slopes.shape();
        (1..=d.min(HIGHEST_RANK)).contains(&k)
            && self.basis.shape() == (d, k)
            && self.intercepts.len() == d
            && self.nodes.shape() == (self.weights.len(), k)
            && self.weights.iter().all(|&weight| weight > 0.0)
    }
}
