//! The result of any estimator.

use std::any::Any;

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use super::estimate::Estimate;
use super::fitted::Fitted;
use super::profile::{Draws, Profile};
use super::report::{Report, Warning};
use super::rotation::{RotationScale, Turn};
use crate::core::context::Context;
use crate::core::data::Data;
use crate::core::message::{Error, Result};

/// A fitted model on d columns with rank k.
///
/// Only [`report`](Self::report) and [`transform`](Self::transform) are required.
pub trait Fit: Any + Send + Sync {
    /// Why the fit stopped, its objective and its warnings.
    fn report(&self) -> &Report;

    /// An orthonormal d × k basis of the estimated subspace. A nonlinear encoder has none.
    fn basis(&self) -> Option<MatRef<'_, f64>> {
        None
    }

    /// The d × k loadings, in the method's own scaling.
    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        None
    }

    /// What checks, rotations and figures should know about this fit.
    fn traits(&self) -> FitTraits {
        FitTraits::default()
    }

    /// The m × k scores of m rows. A row that cannot be scored is NaN throughout.
    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>>;

    /// The scores of [`transform`](Self::transform), on the threads of `context` and subject to its cancellation.
    ///
    /// Only a fit that scores rows in parallel has to implement it.
    fn scores(&self, rows: &Data<'_>, _context: &Context) -> Result<Mat<f64>> {
        self.transform(rows)
    }

    /// The expected values of all m × d cells of `rows`, missing ones too, given their scores.
    fn reconstruct(&self, _rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        Err(Error::unsupported("this estimator does not give fitted values"))
    }

    /// The loss of an `observed` cell of this `column` against its `fitted` value. The default is the squared error.
    fn cell_loss(&self, _column: usize, observed: f64, fitted: f64) -> f64 {
        (observed - fitted).powi(2)
    }

    /// The m × tasks predicted labels of a supervised fit: means, or probabilities of class 1.
    fn predict(&self, _rows: &Data<'_>) -> Result<Mat<f64>> {
        Err(Error::unsupported("only a supervised fit predicts labels"))
    }

    /// The m × d expected observations at these m × k scores, with no offset and no row intercept.
    fn decode(&self, _latents: &Data<'_>) -> Result<Mat<f64>> {
        Err(Error::unsupported("this estimator does not map latents back to observations"))
    }

    /// The log-likelihood of the observed cells of `rows`, with the latents integrated out.
    fn log_likelihood(&self, _rows: &Data<'_>, _context: &Context) -> Result<f64> {
        Err(Error::unsupported("this estimator gives new rows no likelihood"))
    }

    /// Simulates this many new `rows` from the fitted model. `profile` describes the data that was fitted.
    fn draw(&self, _rows: usize, _profile: &Profile, _rng: &mut ChaCha8Rng) -> Result<Draws> {
        Err(Error::unsupported("this estimator has no model of the data to draw from"))
    }

    /// The diagonal of Ψ, if the fit models the covariance of `data` as loadings × loadingsᵀ + Ψ.
    fn unique_variances(&self, _data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The results other than loadings and scores, given the `data` that was fitted.
    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        Ok(Vec::new())
    }

    /// Those [`tables`](Self::tables) that depend on the axes, after a rotation. They replace the tables of the same names.
    fn rotated_tables(
        &self,
        _data: &Data<'_>,
        _rotation: &dyn Turn,
        _context: &Context,
    ) -> Result<Vec<Table>> {
        Ok(Vec::new())
    }

    /// Every number that a study can compare with a true value, given the `data` that was fitted.
    ///
    /// The default has the loadings, and each table with one number for each variable.
    fn estimates(&self, data: &Data<'_>, context: &Context) -> Result<Vec<Estimate>> {
        let mut estimates = Vec::new();
        if let Some(loadings) = self.loadings() {
            estimates.extend(Estimate::of_matrix("loadings", loadings));
        }
        for table in self.tables(data, context)? {
            // At rank 1 a table with a column for each component has one column too, but it depends on the axes.
            let is_one_per_variable = table.rows == TableRows::Variables
                && table.columns.len() == 1
                && table.columns != Table::components(1);
            if is_one_per_variable {
                let values = table.values.col(0).iter().copied();
                estimates.extend(Estimate::of_variables(&table.name, values));
            }
        }
        Ok(estimates)
    }

    /// Named measures, such as `rmsea`, of how well the model describes the `data` that was fitted.
    fn fit_statistics(
        &self,
        _data: &Data<'_>,
        _context: &Context,
    ) -> Result<Vec<(&'static str, f64)>> {
        Ok(Vec::new())
    }

    /// Warnings about the scores of these `rows`.
    fn row_warnings(&self, _rows: &Data<'_>) -> Result<Vec<Warning>> {
        Ok(Vec::new())
    }

    /// What the figures of a report show of the latent variables.
    fn latent_plots(&self) -> LatentPlots<'_> {
        LatentPlots::default()
    }

    /// The fit as JSON that [`Estimator::load`](crate::Estimator::load) reads back exactly.
    fn save(&self) -> Result<String> {
        Err(Error::unsupported("this estimator cannot save its fits"))
    }
}

impl dyn Fit {
    /// The rank that the fit [states](FitTraits::rank), or else that of its basis.
    pub fn rank(&self) -> Option<usize> {
        self.traits().rank.or(self.basis().map(|basis| basis.ncols()))
    }
}

/// What the figures of a report show of the latent variables.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LatentPlots<'a> {
    /// Densities of components and item response curves.
    pub curves: Vec<Curve>,
    /// Q × k evenly spaced nodes and their Q weights, if the fit has learned the latent distribution.
    pub distribution: Option<(MatRef<'a, f64>, &'a [f64])>,
}

/// What checks, rotations and figures should know of a kind of fit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FitTraits {
    /// Its model expects wild cells, so they get no warning.
    pub is_robust: bool,
    /// Its tables hold standard errors, which presume independent rows.
    pub has_standard_errors: bool,
    /// Its model gives the scores no distribution, so drawing from it needs theirs in the [`Profile`].
    pub has_fixed_scores: bool,
    /// Its scores are sources, which are drawn over the rows.
    pub has_sources: bool,
    /// Its model identifies the axes of its loadings up to order and sign, as any with sources does.
    pub has_identified_axes: bool,
    /// Its predictions are probabilities of classes.
    pub classifies: bool,
    /// The rank, for a fit that has no basis and whose estimator [chooses it](crate::Estimator::chooses_rank).
    pub rank: Option<usize>,
    /// What a rotation makes simple.
    pub rotation_scale: RotationScale,
}

/// A function of one coordinate of the latent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Curve {
    /// What it shows.
    pub of: CurveOf,
    /// The coordinate, rising, and the function there.
    pub points: Vec<(f64, f64)>,
}

/// What a [`Curve`] shows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum CurveOf {
    /// The density of this component.
    Density(usize),
    /// The chance that this column has this value, along the direction of its loadings.
    Level(usize, f64),
}

/// What the rows of a [`Table`] stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableRows {
    /// The columns of the data.
    Variables,
    /// The rows of the data.
    Observations,
    /// The columns of the targets.
    Tasks,
    /// These cells of the data, as (row, column).
    Cells(Vec<(usize, usize)>),
    /// These pairs of columns of the data.
    Pairs(Vec<(usize, usize)>),
    /// Things counted from 1 under this heading, such as `component`.
    Numbered(&'static str),
}

/// A labelled result beyond loadings and scores.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// A name fit for a file, such as `noise_variances`.
    pub name: String,
    /// What the rows stand for.
    pub rows: TableRows,
    /// The column headings.
    pub columns: Vec<String>,
    /// The numbers; NaN is a blank.
    pub values: Mat<f64>,
}

impl Table {
    /// A table from named columns. Columns shorter than the longest end in blanks.
    pub fn new<N: AsRef<str>, C: AsRef<[f64]>>(
        name: &str,
        rows: TableRows,
        columns: &[(N, C)],
    ) -> Self {
        let height = columns.iter().map(|(_, values)| values.as_ref().len()).max().unwrap_or(0);
        let cell = |i: usize, j: usize| columns[j].1.as_ref().get(i).copied().unwrap_or(f64::NAN);
        let headings = columns.iter().map(|(heading, _)| heading.as_ref().to_owned()).collect();
        Self::of(name, rows, headings, Mat::from_fn(height, columns.len(), cell))
    }

    /// The headings `c1`, `c2`, … of `rank` components.
    pub fn components(rank: usize) -> Vec<String> {
        (1..=rank).map(|a| format!("c{a}")).collect()
    }

    /// A table of `values` under these `headings`.
    pub fn of(name: &str, rows: TableRows, headings: Vec<String>, values: Mat<f64>) -> Self {
        Self { name: name.to_owned(), rows, columns: headings, values }
    }

    pub(crate) fn intercepts(values: &[f64]) -> Self {
        Self::new("intercepts", TableRows::Variables, &[("intercept", values)])
    }
}

/// The methods of [`Fit`] that a built-in fit has from its fields, or from those of a part.
macro_rules! stored_parts {
    ($($part:ident)?; $($basis:ident, $loadings:ident)?) => {
        fn report(&self) -> &Report {
            &self$(.$part)?.report
        }

        fn save(&self) -> Result<String> {
            self.to_json()
        }

        stored_parts!([$($part)?] $($basis $loadings)?);
    };
    ([$($part:ident)*]) => {};
    ([$($part:ident)*] $basis:ident $loadings:ident) => {
        fn basis(&self) -> Option<MatRef<'_, f64>> {
            Some(self$(.$part)*.$basis.as_ref())
        }

        fn loadings(&self) -> Option<MatRef<'_, f64>> {
            Some(self$(.$part)*.$loadings.as_ref())
        }
    };
}

pub(crate) use stored_parts;
