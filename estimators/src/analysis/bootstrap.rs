//! The nonparametric bootstrap of any fit.
//!
//! Rows are drawn with replacement and fitted again. The angle from a replicate's subspace to the
//! fit's stands in for the angle from the fit's to the population's. A replicate's components are
//! paired with the fit's, and signed, by the correlations of their scores on the same rows.

use std::f64::consts::FRAC_PI_2;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use faer::{Mat, MatRef};
use rand::RngExt;

use super::column_subset::ColumnSubsetFit;
use super::quantile::upper_quantile;
use super::rotation::Rotation;
use super::row_subset::{RowSubset, strided_rows, with_original_rows, worker_context};
use super::scaling::{constant_columns_error, deviations_or_zero};
use crate::compare::{mcc, principal_angles};
use crate::core::{
    COUNT, Context, Data, Declared, Error, ErrorKind, Estimator, Fit, Result, memory, settings,
};
use crate::numerics::linalg;

settings! {
    /// How far a fit would move on another sample of the same size.
    ///
    /// It measures sampling error. The bias of an inconsistent estimator is in every replicate too,
    /// and does not show.
    ///
    /// ```
    /// # use latentkit_estimators::{Bootstrap, Context, Data, Pca, faer::Mat};
    /// let y = Mat::from_fn(200, 3, |i, j| (i as f64).sin() + 0.1 * ((i * (j + 2)) as f64).cos());
    /// let data = Data::new(y.as_ref())?;
    /// let pca = Pca::default();
    /// let fit = pca.fit(&data, 1)?;
    /// let uncertainty = Bootstrap::default().run(&pca, &fit, &data, &Context::default())?;
    /// assert!(uncertainty.angle_bound().unwrap().to_degrees() < 2.0);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Bootstrap {
        /// The number of resamples.
        replicates: usize = 200 => COUNT,
        /// The confidence level of the bound on the angle, and of the intervals.
        level: f64 = 0.95 => 0.5..1.0,
        /// The rotation that is applied to the loadings of the fit and of each resample.
        rotation: Option<Rotation> = None,
        /// Whether the data was standardised. If true, each resample is standardised again.
        standardize: bool = false,
    }
}

/// Components are matched on at most this many rows.
const MAX_COMPARED_ROWS: usize = 2000;

/// The streams from here on draw the resamples. Estimators use those from 0 for their starts.
const FIRST_STREAM: u64 = 1 << 40;

/// A fit's subspace, its loadings after any rotation, and its scores on the rows that are compared.
struct Components {
    basis: Option<Mat<f64>>,
    loadings: Option<Mat<f64>>,
    scores: Mat<f64>,
}

/// The fit of one resample, aligned with the original fit.
struct Replicate {
    /// The largest principal angle between the two subspaces.
    angle: Option<f64>,
    /// A column that was left out of this resample's fit has NaN.
    loadings: Option<Mat<f64>>,
    /// The absolute correlation of each component's scores with those of its match.
    correlations: Vec<f64>,
    converged: bool,
}

impl Bootstrap {
    /// The numbers of resamples that a command or a study may ask for. The least gives a 95% bound.
    #[doc(hidden)]
    pub const OFFERED: RangeInclusive<u32> = 19..=100_000;

    /// Bootstraps the `fit` that `estimator` gave for `data`. Replicates run in parallel.
    pub fn run(
        &self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Uncertainty> {
        self.check_input(data)?;
        // Every resample is fitted with the settings that were guessed from the whole data.
        let fixed = estimator.with_guesses(&fit.report().guesses)?;
        let estimator = fixed.as_deref().unwrap_or(estimator);
        let n = data.rows();
        let compared = RowSubset::new(data, &strided_rows(n, MAX_COMPARED_ROWS));
        let original = self.components(estimator, fit, data, &compared.data()?, context)?;
        let loadings = original.loadings.as_ref().map_or(0, |l| l.nrows() * l.ncols());
        memory::require(
            size_of::<f64>() as f64 * self.replicates as f64 * loadings as f64,
            || format!("keeping the loadings of {} resamples", self.replicates),
        )?;

        let done = AtomicUsize::new(0);
        let outcomes = context.map(0..self.replicates as u64, |replicate| {
            context.checkpoint(done.fetch_add(1, Ordering::Relaxed), self.replicates)?;
            let mut rng = context.rng(FIRST_STREAM + replicate);
            let mut rows: Vec<usize> =
                (0..n).map(|_| rng.random_range(0..n as u64) as usize).collect();
            rows.sort_unstable();
            let context = worker_context(context).with_seed(rng.random());
            self.replicate(estimator, data, &rows, &original, &compared, &context)
                .map_err(|error| with_original_rows(error, &rows))
        });
        self.summarise(outcomes)
    }

    /// Refuses too few resamples for the confidence level, and a covariance matrix.
    fn check_input(&self, data: &Data<'_>) -> Result<()> {
        self.validate()?;
        // B resamples give a level of B / (B + 1) at most. The margin absorbs the rounding of 1 − level.
        let needed = (self.level / (1.0 - self.level) - 1e-9).ceil() as usize;
        if self.replicates < needed {
            let detail = format!(
                "a {}% bound needs at least {needed} resamples, not {}",
                100.0 * self.level,
                self.replicates
            );
            return Err(Error::new(ErrorKind::Setting, detail));
        }
        if data.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no rows to resample"));
        }
        Ok(())
    }

    /// Fits the resample that consists of these `rows` of `data`, without any column that it cannot
    /// estimate. Its components are matched to the `original` ones by their scores on the
    /// `compared` rows.
    fn replicate(
        &self,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        rows: &[usize],
        original: &Components,
        compared: &RowSubset,
        context: &Context,
    ) -> Result<Replicate> {
        let rank = original.scores.ncols();
        let resample = self.resample(data, rows)?;
        let refit = ColumnSubsetFit::new(&resample, estimator, rank, |estimator, rows| {
            estimator.fit_with(&rows.data()?, rank, context)
        })?;
        let components_on = |resample: &RowSubset, compared: &RowSubset| {
            self.components(estimator, &*refit.fit, &resample.data()?, &compared.data()?, context)
        };
        let columns = &refit.columns;
        let mut components = if columns.len() == data.columns() {
            components_on(&resample, compared)?
        } else {
            components_on(&resample.select_columns(columns), &compared.select_columns(columns))?
        };
        if let Some(loadings) = &mut components.loadings {
            *loadings = refit.expand_loadings(Mat::as_ref(loadings), data.columns());
        }
        original.align(components, columns, refit.report().stop.is_ok())
    }

    /// Copies these `rows` of `data`. Under `standardize` it divides each column by its standard
    /// deviation in the copy, and fails if a complete column is constant there.
    fn resample(&self, data: &Data<'_>, rows: &[usize]) -> Result<RowSubset> {
        let mut resample = RowSubset::new(data, rows);
        if self.standardize {
            let deviations = deviations_or_zero(&resample.data()?);
            // An incomplete column may just have too few cells here, and is then left out of the fit.
            // A complete column that is constant here depends on the few rows that were not drawn.
            let is_complete = |j: usize| data.summaries()[j].observed == data.rows();
            let constant: Vec<usize> =
                (0..data.columns()).filter(|&j| deviations[j] == 0.0 && is_complete(j)).collect();
            if !constant.is_empty() {
                return Err(constant_columns_error(constant));
            }
            resample.divide_columns(&deviations);
        }
        Ok(resample)
    }

    /// Extracts the basis and loadings of the `fit` of `data`, and its scores on the `compared`
    /// rows. The loadings and scores are rotated if a rotation is set.
    fn components(
        &self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        compared: &Data<'_>,
        context: &Context,
    ) -> Result<Components> {
        let mut components = Components {
            basis: fit.basis().map(|basis| basis.to_owned()),
            loadings: fit.loadings().map(|loadings| loadings.to_owned()),
            scores: fit.scores(compared, context)?,
        };
        if let Some(rotation) = self.rotation {
            let rotated = rotation.apply_to_fit(estimator, fit, data, context)?;
            components.scores = rotated.scores(components.scores.as_ref())?;
            components.loadings = Some(rotated.loadings().to_owned());
        }
        Ok(components)
    }

    /// Reduces the replicates to the confidence bound on the subspace angle, the loadings'
    /// percentile intervals, and each component's mean absolute correlation with its match.
    ///
    /// A failed replicate counts as a right angle in the bound, and is left out of the rest. The
    /// result is an error if every replicate failed, or if one was cancelled or ran out of memory.
    fn summarise(&self, outcomes: Vec<Result<Replicate>>) -> Result<Uncertainty> {
        let mut replicates = Vec::new();
        let mut failures = Vec::new();
        for outcome in outcomes {
            match outcome {
                Ok(replicate) => replicates.push(replicate),
                // These errors say nothing of the resample, and must not widen the bound.
                Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Memory) => {
                    return Err(error);
                }
                Err(error) => failures.push(error),
            }
        }
        let Some(first) = replicates.first() else { return Err(failures.swap_remove(0)) };

        // A failure counts as a right angle. Leaving it out would make the bound conditional on success.
        let mut angles: Vec<f64> = replicates.iter().filter_map(|r| r.angle).collect();
        angles.resize(self.replicates, FRAC_PI_2);
        let loadings: Vec<&Mat<f64>> =
            replicates.iter().filter_map(|r| r.loadings.as_ref()).collect();
        let d = loadings.first().map_or(0, |loadings| loadings.nrows());
        let mean_correlation = |a: usize| {
            replicates.iter().map(|r| r.correlations[a]).sum::<f64>() / replicates.len() as f64
        };
        Ok(Uncertainty {
            replicates: self.replicates,
            angle_bound: first.angle.map(|_| upper_quantile(&mut angles, self.level)),
            intervals: percentile_intervals(&loadings, self.level),
            stability: (0..first.correlations.len()).map(mean_correlation).collect(),
            unconverged: replicates.iter().filter(|replicate| !replicate.converged).count(),
            sometimes_absent: (0..d)
                .filter(|&j| loadings.iter().any(|l| l[(j, 0)].is_nan()))
                .collect(),
            failures,
        })
    }
}

/// The lower and upper ends of each entry's central percentile interval at the confidence `level`,
/// over the `draws` in which it is not NaN. Returns `None` if there are no draws.
fn percentile_intervals(draws: &[&Mat<f64>], level: f64) -> Option<(Mat<f64>, Mat<f64>)> {
    let (d, k) = draws.first()?.shape();
    // The lower end is minus the upper end of the negated draws.
    let end = |sign: f64| {
        Mat::from_fn(d, k, |j, a| {
            let mut values: Vec<f64> =
                draws.iter().map(|draw| sign * draw[(j, a)]).filter(|x| !x.is_nan()).collect();
            if values.is_empty() {
                return f64::NAN;
            }
            sign * upper_quantile(&mut values, (1.0 + level) / 2.0)
        })
    };
    Some((end(-1.0), end(1.0)))
}

impl Components {
    /// Reorders and signs the `other` components to match these by the correlations of their
    /// scores, and measures the largest principal angle between the two subspaces on the `columns`
    /// that the other fit has. `converged` is only recorded in the result.
    fn align(&self, other: Self, columns: &[usize], converged: bool) -> Result<Replicate> {
        let k = self.scores.ncols();
        let is_scored =
            |&i: &usize| self.scores.row(i).is_all_finite() && other.scores.row(i).is_all_finite();
        let rows: Vec<usize> = (0..self.scores.nrows()).filter(is_scored).collect();
        let scored = |scores: &Mat<f64>| Mat::from_fn(rows.len(), k, |i, a| scores[(rows[i], a)]);
        let pairs = mcc(scored(&self.scores).as_ref(), scored(&other.scores).as_ref())
            .map_err(|_| {
                Error::numerical(
                    "a component's scores never vary, so it cannot be matched with a component of \
                the original fit",
                )
            })?
            .pairs;
        let permutation = Mat::from_fn(k, k, |b, a| match pairs[a] {
            (_, partner, correlation) if partner == b => 1.0_f64.copysign(correlation),
            _ => 0.0,
        });
        let mut angle = None;
        if let (Some(basis), Some(other_basis)) = (&self.basis, &other.basis) {
            let restricted = Mat::from_fn(columns.len(), k, |j, a| basis[(columns[j], a)]);
            angle = principal_angles(restricted.as_ref(), other_basis.as_ref())?.last().copied();
        }
        Ok(Replicate {
            angle,
            loadings: other.loadings.map(|l| linalg::product(l.as_ref(), permutation.as_ref())),
            correlations: pairs.iter().map(|(.., correlation)| correlation.abs()).collect(),
            converged,
        })
    }
}

/// What a [`Bootstrap`] found.
#[derive(Clone, Debug)]
pub struct Uncertainty {
    replicates: usize,
    angle_bound: Option<f64>,
    intervals: Option<(Mat<f64>, Mat<f64>)>,
    stability: Vec<f64>,
    unconverged: usize,
    failures: Vec<Error>,
    sometimes_absent: Vec<usize>,
}

impl Uncertainty {
    /// The number of resamples.
    pub fn replicates(&self) -> usize {
        self.replicates
    }

    /// The confidence bound, in radians, on the largest principal angle between the fit's subspace and
    /// the one that the estimator tends to. A failed replicate counts as a right angle.
    pub fn angle_bound(&self) -> Option<f64> {
        self.angle_bound
    }

    /// The d × k lower and upper ends of the loadings' percentile intervals.
    pub fn loading_intervals(&self) -> Option<(MatRef<'_, f64>, MatRef<'_, f64>)> {
        self.intervals.as_ref().map(|(low, high)| (low.as_ref(), high.as_ref()))
    }

    /// For each component, the absolute correlation of its scores with those of the matched
    /// component in a replicate, averaged over the replicates. It lies from 0 to 1.
    pub fn stability(&self) -> &[f64] {
        &self.stability
    }

    /// The number of replicates that did not converge. They count like the others.
    pub fn unconverged(&self) -> usize {
        self.unconverged
    }

    /// Why each failed replicate gave no fit.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// The columns that were left out of some resamples' fits, for having too few observations there.
    /// Their intervals come from the other resamples.
    pub fn sometimes_absent(&self) -> &[usize] {
        &self.sometimes_absent
    }
}
