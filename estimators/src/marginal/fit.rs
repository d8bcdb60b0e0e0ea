//! A fitted marginal model: its convention for the latent, and the scores of rows.

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::adaptive::{Integral, Integrand};
use super::checks::HIGHEST_RANK;
use super::latent::{Latent, MarginalLatent, NodeWeights, Quadrature};
use super::likelihood::{Likelihood, SLOPE_LIMIT};
use super::patterns::Patterns;
use super::posterior::{Functions, Posterior};
use super::standard_errors::{self, MOST_COEFFICIENTS};
use crate::families::{Family, MarginalFamily};
use crate::interface::{
    Context, Data, Draws, Error, Estimate, Fit, FitTraits, Offset, Place, Profile, Report, Result,
    RotationScale, Stop, Stored, Table, TableRows, Turn, WarningKind, choices, on_all_cores,
    stored_parts,
};
use crate::numerics::{linalg, stored};

/// The most nodes of a row's own rule, once the model is fitted.
const SCORING_NODES: usize = 40_000;

/// An axis whose slopes are shorter than this moves no natural parameter noticeably.
const VANISHING_AXIS: f64 = 0.01;

choices! {
    /// What a rotation of a [`MarginalFit`] makes simple.
    #[derive(Default)]
    pub enum RotateOn {
        /// The slopes as they are.
        #[default]
        Slopes,
        /// The standardised loadings, as in R's mirt and psych.
        Standardized,
    }
}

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
    #[serde(flatten)]
    law: Latent,
    /// For each column, the standard deviation of the noise on the scale of its natural parameter.
    #[serde(default)]
    pub(super) response_noise: Vec<f64>,
    #[serde(default)]
    pub(super) rotate_on: RotateOn,
}

impl MarginalFit {
    /// The same model under the convention above, from each column's intercept and slopes in turn.
    pub(super) fn standardised(
        mut report: Report,
        (family, offset): (Family, Offset),
        coefficients: &[f64],
        Latent { nodes, weights, bumps, is_adaptive }: Latent,
    ) -> Result<Self> {
        let latent = if bumps.is_some() { MarginalLatent::Learned } else { MarginalLatent::Normal };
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
        let to_axes = linalg::product(
            times_power(Mat::identity(k, k).as_ref(), -0.5).as_ref(),
            axes.right.as_ref(),
        );
        let bumps = bumps.map(|bumps| bumps.moved(&mean, to_axes.as_ref())).transpose()?;
        let nodes = linalg::product(centred.as_ref(), to_axes.as_ref());
        let intercepts = (0..d).map(|j| coefficients[(j, 0)] + shift(j)).collect();
        let law = Latent { nodes, weights, bumps, is_adaptive };
        Ok(Self {
            report,
            family,
            latent,
            offset,
            intercepts,
            slopes,
            basis: axes.left,
            law,
            response_noise: Vec::new(),
            rotate_on: RotateOn::Slopes,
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
        (self.law.nodes.as_ref(), &self.law.weights)
    }

    /// The m × k posterior standard deviations of the latents of m rows; NaN for an empty row.
    pub fn score_deviations(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.deviations(rows, None, &Context::default())
    }

    fn deviations(
        &self,
        rows: &Data<'_>,
        turn: Option<&dyn Turn>,
        context: &Context,
    ) -> Result<Mat<f64>> {
        let k = self.slopes.ncols();
        let on_scores = turn.map_or_else(|| Mat::identity(k, k), Turn::on_scores);
        let moments = self.posterior_means(rows, context, &|nodes, _| {
            let nodes = linalg::product(nodes, on_scores.as_ref());
            Mat::from_fn(nodes.nrows(), 2 * k, |q, c| {
                nodes[(q, c % k)].powi(if c < k { 1 } else { 2 })
            })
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
        self.errors(data, None, &Context::default())
    }

    fn errors(
        &self,
        data: &Data<'_>,
        turn: Option<&dyn Turn>,
        context: &Context,
    ) -> Result<Mat<f64>> {
        if self.latent != MarginalLatent::Normal {
            return Err(Error::unsupported(
                "standard errors need `latent=normal`; bootstrap a fit with a learned latent",
            ));
        }
        let ((d, k), family) = (self.slopes.shape(), self.family);
        let (patterns, coefficients) = (&self.patterns(data)?, &self.coefficients());
        let blank = Mat::full(d, k + 1, f64::NAN);
        if !self.report.stop.is_ok() || coefficients.len() > MOST_COEFFICIENTS {
            return Ok(blank);
        }
        let information = if self.law.is_adaptive {
            let integrand = Integrand { family, patterns, coefficients, bumps: None };
            let mut integral = Integral::new(integrand, SCORING_NODES, context);
            integral.refine(integrand, 1e-8);
            integral.information(integrand, 1)
        } else {
            let shape = NodeWeights::Fixed(self.law.weights.clone());
            let quadrature = &Quadrature { nodes: self.law.nodes.clone(), shape };
            standard_errors::on_grid(
                Likelihood { family, patterns, quadrature, context },
                coefficients,
            )?
        };
        Ok(standard_errors::of(information * patterns.rows as f64, coefficients, k, turn)?
            .unwrap_or(blank))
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
        if self.offset == Offset::None && rows.offsets().is_some() {
            return Err(Error::unsupported(
                "these rows have offsets, and the fit was made without",
            ));
        }
        Ok(Patterns::of(self.family, rows.values(), self.offset.resolve(rows)?.as_deref()))
    }

    /// Each row's posterior means of the `functions`; NaN for an empty row.
    fn posterior_means(
        &self,
        rows: &Data<'_>,
        context: &Context,
        functions: &Functions<'_>,
    ) -> Result<Mat<f64>> {
        let ((d, k), patterns, family) = (self.slopes.shape(), &self.patterns(rows)?, self.family);
        context.checkpoint(0, 0)?;
        let coefficients = &self.coefficients();
        let by_column = MatRef::from_column_major_slice(coefficients, k + 1, d);
        let posterior = Posterior::new(family, by_column, self.latent_distribution(), patterns);
        let at_nodes = functions(self.law.nodes.as_ref(), posterior.means.as_ref());
        let (mut means, m) = (posterior.expectations(at_nodes.as_ref(), context), at_nodes.ncols());

        // New rows can have larger counts than any that the grid was made for.
        let Latent { bumps, is_adaptive, nodes, .. } = &self.law;
        let spacing = (1..nodes.nrows())
            .map(|q| (nodes.row(q) - nodes.row(0)).norm_l2())
            .fold(f64::INFINITY, f64::min);
        let has_density = bumps.is_some() || self.latent == MarginalLatent::Normal;
        let is_narrow =
            |width: f64| *is_adaptive || (family.is_log_linear() && width < 0.7 * spacing);
        let widths = patterns.posterior_widths(family, coefficients).zip(0..);
        let narrow: Vec<usize> =
            widths.filter(|&(width, _)| has_density && is_narrow(width)).map(|row| row.1).collect();
        let integrand = Integrand { family, patterns, coefficients, bumps: bumps.as_ref() };
        let own = Integral::new(integrand, SCORING_NODES, context)
            .expectations(integrand, &narrow, functions);
        narrow.iter().zip(own).for_each(|(p, own)| means[p * m..][..m].copy_from_slice(&own));

        let mean = |i: usize, c| patterns.of_row[i].map_or(f64::NAN, |p| means[p as usize * m + c]);
        Ok(Mat::from_fn(rows.rows(), m, mean))
    }

    /// The tables on the principal axes, or after `turn`.
    fn tables_on(
        &self,
        data: &Data<'_>,
        turn: Option<&dyn Turn>,
        context: &Context,
    ) -> Result<Vec<Table>> {
        let (size, k) = self.law.nodes.shape();
        let last = if self.latent == MarginalLatent::Normal {
            let headings = [Table::components(k), vec!["intercept".to_owned()]].concat();
            Table::of(
                "standard_errors",
                TableRows::Variables,
                headings,
                self.errors(data, turn, context)?,
            )
        } else {
            let headings = (1..=k).map(|a| format!("u{a}")).chain(["weight".to_owned()]).collect();
            let mut values = turn.iter().fold(self.law.nodes.clone(), |nodes, turn| {
                linalg::product(nodes.as_ref(), turn.on_scores().as_ref())
            });
            values.resize_with(size, k + 1, |q, _| self.law.weights[q]);
            Table::of("latent_distribution", TableRows::Numbered("node"), headings, values)
        };
        let deviations = self.deviations(data, turn, context)?;
        let mut tables = vec![
            Table::of(
                "score_deviations",
                TableRows::Observations,
                Table::components(k),
                deviations,
            ),
            last,
        ];
        if !self.response_noise.is_empty() {
            let standardised = RotationScale::Standardized(self.response_noise.clone())
                .apply(self.slopes.as_ref());
            let mut values = turn.iter().fold(standardised.clone(), |values, turn| {
                linalg::product(values.as_ref(), turn.on_loadings().as_ref())
            });
            values.resize_with(values.nrows(), k + 1, |j, _| standardised.row(j).squared_norm_l2());
            let headings = [Table::components(k), vec!["communality".to_owned()]].concat();
            tables.push(Table::of("standardized_loadings", TableRows::Variables, headings, values));
        }
        Ok(tables)
    }
}

impl Fit for MarginalFit {
    stored_parts!(; basis, slopes);
    on_all_cores!();

    fn transform_with(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        self.posterior_means(rows, context, &|nodes, _| nodes.to_owned())
    }

    /// The posterior mean of each cell's probability or expected count.
    fn reconstruct_with(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        let mut means = self.posterior_means(rows, context, &|_, means| means.to_owned())?;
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
        let on_axes = self.tables_on(data, None, context)?;
        Ok([Table::intercepts(self.intercepts())].into_iter().chain(on_axes).collect())
    }

    fn rotated_tables(
        &self,
        data: &Data<'_>,
        turn: &dyn Turn,
        context: &Context,
    ) -> Result<Vec<Table>> {
        self.tables_on(data, Some(turn), context)
    }

    fn traits(&self) -> FitTraits {
        let rotation_scale = match self.rotate_on {
            RotateOn::Standardized => RotationScale::Standardized(self.response_noise.clone()),
            _ => RotationScale::Slopes,
        };
        FitTraits {
            has_standard_errors: self.latent == MarginalLatent::Normal,
            rotation_scale,
            ..FitTraits::default()
        }
    }

    fn estimates(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Estimate>> {
        let all = Estimate::of_matrix("loadings", self.slopes.as_ref())
            .into_iter()
            .chain(Estimate::of_variables("intercepts", self.intercepts.iter().copied()));
        let errors = self
            .traits()
            .has_standard_errors
            .then(|| self.errors(data, None, context))
            .transpose()?;
        let errors = errors
            .iter()
            .flat_map(|errors| errors.col_iter().flat_map(|column| column.iter().copied()));
        Ok(all
            .zip(errors.chain(std::iter::repeat(f64::NAN)))
            .map(|(estimate, error)| estimate.with_standard_error(error))
            .collect())
    }

    fn draw(&self, rows: usize, profile: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let latents = match self.latent {
            MarginalLatent::Normal => linalg::random_normal(rows, self.slopes.ncols(), rng),
            _ => self.law.draw(rows, rng)?,
        };
        let offsets = profile.offsets(rows, rng);
        Ok(Draws::of(latents, self.slopes.clone(), offsets, |signal, j| {
            self.family.draw(signal + self.intercepts[j], rng)
        }))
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
            && (self.response_noise.len() == d
                || (self.response_noise.is_empty() && self.rotate_on == RotateOn::Slopes))
            && self.law.bumps.iter().all(|bumps| bumps.is_whole(k))
            && self.intercepts.len() == d
            && self.law.nodes.shape() == (self.law.weights.len(), k)
            && self.law.weights.iter().all(|&weight| weight > 0.0)
    }
}
