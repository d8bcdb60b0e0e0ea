//! The changes in a covariance or correlation matrix M under perturbations of the rows.
//!
//! An eigenvector's derivative needs only dM times the k eigenvectors V, and the diagonal of dM. So no
//! d × d change is kept.

use faer::{Mat, MatRef};

pub(super) use super::changes::MatrixChanges;
use super::changes::StandardizedRows;
use super::{em, pairwise};
use crate::core::{Context, Data, Error, Perturbations, Remedy, Result};
use crate::influence::operations::{reciprocals, scale_rows, with_scaled_rows};
use crate::influence::require_affordable;
use crate::numerics::centred::project;
use crate::numerics::linalg;
use crate::second_moment::covariance::{MomentOptions, Moments};
use crate::second_moment::polychoric::Item;

/// All d eigenvectors are needed, which takes about a second at this many columns.
const MAX_COLUMNS: usize = 1000;

/// With at most this fraction of the cells missing, EM's estimate is so close to the pairwise one that their
/// standard errors differ by a few percent at most.
const FEW_MISSING: f64 = 0.05;

/// Which matrix an estimator was fitted to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MatrixKind {
    Moments(MomentOptions),
    Polychoric,
}

/// The matrix that an estimator was fitted to, estimated again from its data.
pub(super) struct FittedMatrix<'a> {
    data: &'a Data<'a>,
    kind: MatrixKind,
    pub moments: Moments,
    /// The columns as categories, for polychoric correlations.
    items: Vec<Item>,
}

impl<'a> FittedMatrix<'a> {
    /// Estimates the matrix of this `kind`. It refuses one that is too large, or has an undefined entry.
    pub(super) fn new(data: &'a Data<'a>, kind: MatrixKind, context: &Context) -> Result<Self> {
        let (n, d) = data.shape();
        let unsupported = |reason: String| {
            Err(Error::unsupported(reason).with_remedy(Remedy::option("bootstrap")))
        };
        if d > MAX_COLUMNS {
            return unsupported(format!("there are over {MAX_COLUMNS} columns"));
        } else if n <= d {
            return unsupported("there are no more rows than columns".to_owned());
        }
        require_affordable(
            0.0,
            8.0 * (16 * d * d + 2 * n * usize::from(data.missing_cells() > 0) * d) as f64,
        )?;
        let mut items = Vec::new();
        let moments = match kind {
            MatrixKind::Moments(options) => Moments::new(data, options, context)?,
            MatrixKind::Polychoric => {
                items.extend((0..d).map(|j| Item::from_column(data, j)));
                Moments::polychoric(&items, context)?
            }
        };
        if !moments.undefined_pairs.is_empty() {
            return unsupported("some pairs of columns share too few rows".to_owned());
        }
        Ok(Self { data, kind, moments, items })
    }

    /// Whether the matrix holds correlations.
    pub(super) fn is_correlation(&self) -> bool {
        !matches!(self.kind, MatrixKind::Moments(MomentOptions { correlation: false, .. }))
    }

    /// The changes in the matrix along the d × k `vectors`. For correlations of measurements it also returns
    /// the d × m changes in the logarithms of the columns' standard deviations.
    ///
    /// Both allow for any standardising of the data.
    pub(super) fn changes(
        &self,
        vectors: MatRef<'_, f64>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<(MatrixChanges, Option<Mat<f64>>)> {
        let matrix = self.moments.matrix.as_ref();
        let MatrixKind::Moments(options) = self.kind else {
            return Ok((
                pairwise::polychoric(&self.items, matrix, vectors, perturbations, context)?,
                None,
            ));
        };
        let mut changes = self.changes_of_moments(options, vectors, perturbations, context)?;
        if !options.correlation {
            if let Some(log_scales) = perturbations.scale_changes() {
                changes.divide_by_scales(matrix, vectors, log_scales);
            }
            return Ok((changes, None));
        }
        let mut log_deviations = &changes.diagonal * 0.5;
        if !self.is_pairwise(options) {
            changes.divide_by_scales(matrix, vectors, log_deviations.as_ref());
        }
        changes.diagonal.as_mut().fill(0.0);
        if let Some(log_scales) = perturbations.scale_changes() {
            log_deviations -= log_scales;
        }
        Ok((changes, Some(log_deviations)))
    }

    /// Whether the influence is taken from pairwise deletion. It stands in for EM's where that is too costly
    /// and few cells are missing.
    fn is_pairwise(&self, options: MomentOptions) -> bool {
        let data = self.data;
        let missing = data.missing_cells() as f64 / (data.rows() * data.columns()) as f64;
        missing > 0.0
            && (!options.gaps.uses_em(data) || (missing <= FEW_MISSING && !em::is_quick(data)))
    }

    /// The changes in the covariance. For correlations the columns are first divided by their standard
    /// deviations, held fixed, except that pairwise correlations are differentiated whole.
    fn changes_of_moments(
        &self,
        options: MomentOptions,
        vectors: MatRef<'_, f64>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<MatrixChanges> {
        let Moments { matrix, means, deviations, .. } = &self.moments;
        if self.is_pairwise(options) {
            return pairwise::moments(self.data, options, vectors, perturbations, context);
        }
        let d = deviations.len();
        let inverses = reciprocals(deviations);
        let units = if options.correlation { vec![1.0; d] } else { deviations.clone() };
        // The work is done on the correlation scale, where EM's equations are well conditioned.
        let to_standard = reciprocals(&units);
        let correlations =
            Mat::from_fn(d, d, |i, j| matrix[(i, j)] * to_standard[i] * to_standard[j]);
        let vectors = with_scaled_rows(vectors, &units);
        let rows = StandardizedRows {
            data: self.data,
            means,
            inverses: &inverses,
            intercept: options.intercept,
        };
        let mut changes = if self.data.missing_cells() == 0 {
            complete_changes(
                &rows,
                correlations.as_ref(),
                vectors.as_ref(),
                perturbations,
                context,
            )?
        } else {
            em::changes(&rows, correlations.as_ref(), vectors.as_ref(), perturbations, context)?
        };
        scale_rows(&mut changes.products, &units);
        scale_rows(
            &mut changes.diagonal,
            &units.iter().map(|unit| unit * unit).collect::<Vec<f64>>(),
        );
        Ok(changes)
    }
}

/// The changes in the `covariance` C of complete `rows`. A row z has the influence (zzᵀ − C)/n.
fn complete_changes(
    rows: &StandardizedRows<'_>,
    covariance: MatRef<'_, f64>,
    vectors: MatRef<'_, f64>,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<MatrixChanges> {
    let (n, d) = rows.data.shape();
    let k = vectors.ncols();
    require_affordable(4.0 * (n * d * k) as f64, 8.0 * (n * k) as f64)?;
    let values = rows.data.values();
    let scores = project(values, rows.means, with_scaled_rows(vectors, rows.inverses).as_ref());
    let divisor = (n - usize::from(rows.intercept)) as f64;
    let mut sums = perturbations.sum(d * (k + 1), context, |i, vector| {
        let (products, squares) = vector.split_at_mut(d * k);
        for (j, z) in squares.iter_mut().enumerate() {
            *z = (values[(i, j)] - rows.means[j]) * rows.inverses[j];
        }
        for (a, product) in products.chunks_mut(d).enumerate() {
            let score = scores[(i, a)] / divisor;
            product.iter_mut().zip(&*squares).for_each(|(product, z)| *product = z * score);
        }
        squares.iter_mut().for_each(|z| *z *= *z / divisor);
    });
    // The term −C/n is the same in every row, so it enters each perturbation by its total weight.
    let along = linalg::product(covariance, vectors);
    let mean = Mat::from_fn(d * (k + 1), 1, |r, _| {
        if r < d * k { along[(r % d, r / d)] } else { covariance[(r % d, r % d)] }
    });
    let totals = perturbations.sum(1, context, |_, one| one[0] = 1.0);
    linalg::multiply_add(sums.as_mut(), -1.0 / n as f64, mean.as_ref(), totals.as_ref());
    Ok(MatrixChanges::from_sums(sums, d))
}
