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

use super::narrowed::{Narrowed, widened};
use super::quantile::upper_quantile;
use super::rotation::Rotation;
use super::rows::{RowSubset, for_one_of_many, in_whole};
use super::scaling::deviations_or_zero;
use crate::compare::{mcc, principal_angles};
use crate::core::{
    COUNT, Context, Data, Declared, Error, ErrorKind, Estimator, Fit, Place, Result, memory,
    settings,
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
    /// let (data, pca) = (Data::new(y.as_ref())?, Pca::default());
    /// let fit = pca.fit(&data, 1)?;
    /// let uncertainty = Bootstrap::default().run(&pca, &fit, &data, &Context::default())?;
    /// assert!(uncertainty.angle_bound().unwrap().to_degrees() < 2.0);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Bootstrap {
        /// The number of resamples.
        replicates: usize = 200 => COUNT,
        /// The confidence of the bound and the intervals.
        level: f64 = 0.95 => 0.5..1.0,
        /// The rotation that the fit's loadings, and each replicate's, are given.
        rotation: Option<Rotation> = None,
        /// The data was standardised, so each resample is standardised again.
        standardize: bool = false,
    }
}

/// Components are paired on at most this many rows.
const MOST_COMPARED: usize = 2000;

/// Streams from here on draw the resamples; estimators use those from 0 for their starts.
const FIRST_STREAM: u64 = 1 << 40;

/// A fit's answer, on the rows that are compared.
struct Components {
    basis: Option<Mat<f64>>,
    loadings: Option<Mat<f64>>,
    scores: Mat<f64>,
}

/// One refit, aligned with the fit.
struct Replicate {
    angle: Option<f64>,
    loadings: Option<Mat<f64>>,
    correlations: Vec<f64>,
    converged: bool,
}

impl Bootstrap {
    /// The numbers of resamples that a command or a study may ask for. The least gives a 95% bound.
    #[doc(hidden)]
    pub const OFFERED: RangeInclusive<u32> = 19..=100_000;

    /// Resamples `data`, to which `estimator` gave `fit`. Replicates run in parallel.
    pub fn run(
        &self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Uncertainty> {
        self.check(data)?;
        // Every resample is fitted by the model that the whole data chose.
        let settled = estimator.with_guesses(&fit.report().guesses)?;
        let (estimator, n) = (settled.as_deref().unwrap_or(estimator), data.rows());
        let compared: Vec<usize> = (0..n).step_by(n.div_ceil(MOST_COMPARED)).collect();
        let compared_rows = RowSubset::of(data, &compared);
        let compared = compared_rows.data()?;
        let reference = self.answer(estimator, fit, [data, &compared], context)?;
        let rank = reference.scores.ncols();
        let loadings = reference.loadings.as_ref().map_or(0, |loadings| loadings.nrows() * rank);
        memory::require(8.0 * self.replicates as f64 * loadings as f64, || {
            format!("keeping the loadings of {} resamples", self.replicates)
        })?;

        let done = AtomicUsize::new(0);
        let outcomes = context.map(0..self.replicates as u64, |replicate| {
            context.checkpoint(done.fetch_add(1, Ordering::Relaxed), self.replicates)?;
            let mut rng = context.rng(FIRST_STREAM + replicate);
            let mut rows: Vec<usize> =
                (0..n).map(|_| rng.random_range(0..n as u64) as usize).collect();
            rows.sort_unstable();
            let context = for_one_of_many(context).with_seed(rng.random());
            let replicate = self.resample(data, &rows).and_then(|resample| {
                let refit = Narrowed::of(&resample, (estimator, rank), |estimator, rows| {
                    estimator.fit_with(&rows.data()?, rank, &context)
                })?;
                let (fit, kept) = refit.parts();
                let all = [&resample, &compared_rows];
                let narrowed =
                    (kept.len() < data.columns()).then(|| all.map(|rows| rows.of_columns(kept)));
                let [resample, compared] = narrowed.as_ref().map_or(all, |rows| rows.each_ref());
                let mut answer =
                    self.answer(estimator, fit, [&resample.data()?, &compared.data()?], &context)?;
                answer.loadings = answer
                    .loadings
                    .map(|loadings| widened(loadings.as_ref(), kept, data.columns()));
                reference.align(answer, kept, refit.report().stop.is_ok())
            });
            replicate.map_err(|error| in_whole(error, &rows))
        });
        self.summarise(outcomes)
    }

    fn check(&self, data: &Data<'_>) -> Result<()> {
        self.validate()?;
        let least = (1.0 / (1.0 - self.level)).round() as usize - 1;
        if self.replicates < least {
            let (level, given) = (100.0 * self.level, self.replicates);
            let detail = format!("a {level}% bound needs at least {least} resamples, not {given}");
            return Err(Error::new(ErrorKind::Setting, detail));
        }
        if data.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no rows to resample"));
        }
        Ok(())
    }

    fn resample(&self, data: &Data<'_>, rows: &[usize]) -> Result<RowSubset> {
        let mut resample = RowSubset::of(data, rows);
        if self.standardize {
            let deviations = deviations_or_zero(&resample.data()?);
            // A column with gaps may have too few cells here. A complete one rests on the rows that were missed.
            let is_lost =
                |&j: &usize| deviations[j] == 0.0 && data.summaries()[j].observed == data.rows();
            if let lost @ [_, ..] =
                &(0..deviations.len()).filter(is_lost).collect::<Vec<usize>>()[..]
            {
                return Err(Error::data("the values never vary, so they cannot be standardised")
                    .at(Place::columns(lost.iter().copied())));
            }
            resample.divide(&deviations);
        }
        Ok(resample)
    }

    fn answer(
        &self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        [data, compared]: [&Data<'_>; 2],
        context: &Context,
    ) -> Result<Components> {
        let (basis, scores) =
            (fit.basis().map(|basis| basis.to_owned()), fit.scores(compared, context)?);
        let Some(rotation) = self.rotation else {
            return Ok(Components {
                basis,
                loadings: fit.loadings().map(|l| l.to_owned()),
                scores,
            });
        };
        let rotated = rotation.apply_to_fit(estimator, fit, data, context)?;
        let scores = rotated.scores(scores.as_ref())?;
        Ok(Components { basis, loadings: Some(rotated.loadings().to_owned()), scores })
    }

    fn summarise(&self, outcomes: Vec<Result<Replicate>>) -> Result<Uncertainty> {
        let failures: Vec<&Error> = outcomes.iter().filter_map(|o| o.as_ref().err()).collect();
        let replicates: Vec<&Replicate> = outcomes.iter().flatten().collect();
        // These say nothing of the resample, and must not widen the bound.
        let ends_all = [ErrorKind::Cancelled, ErrorKind::Memory];
        if let Some(&error) = failures.iter().find(|error| ends_all.contains(&error.kind())) {
            return Err(error.clone());
        }
        let Some(first) = replicates.first() else { return Err(failures[0].clone()) };

        // Leaving a failure out would make the bound conditional on success.
        let angle = |outcome: &Result<Replicate>| outcome.as_ref().ok()?.angle;
        let mut angles: Vec<f64> = outcomes.iter().map(|o| angle(o).unwrap_or(FRAC_PI_2)).collect();
        let angle_bound = first.angle.map(|_| upper_quantile(&mut angles, self.level));

        let loadings: Vec<&Mat<f64>> =
            replicates.iter().filter_map(|r| r.loadings.as_ref()).collect();
        let end = |sign: f64| {
            Mat::from_fn(loadings[0].nrows(), loadings[0].ncols(), |j, a| {
                let mut draws: Vec<f64> =
                    loadings.iter().map(|l| sign * l[(j, a)]).filter(|x| !x.is_nan()).collect();
                if draws.is_empty() {
                    f64::NAN
                } else {
                    sign * upper_quantile(&mut draws, (1.0 + self.level) / 2.0)
                }
            })
        };
        let mean_correlation = |a: usize| {
            replicates.iter().map(|r| r.correlations[a]).sum::<f64>() / replicates.len() as f64
        };
        Ok(Uncertainty {
            replicates: self.replicates,
            angle_bound,
            intervals: (!loadings.is_empty()).then(|| (end(-1.0), end(1.0))),
            stability: (0..first.correlations.len()).map(mean_correlation).collect(),
            unconverged: replicates.iter().filter(|replicate| !replicate.converged).count(),
            sometimes_absent: (0..loadings.first().map_or(0, |l| l.nrows()))
                .filter(|&j| loadings.iter().any(|l| l[(j, 0)].is_nan()))
                .collect(),
            failures: failures.into_iter().cloned().collect(),
        })
    }
}

impl Components {
    fn align(&self, other: Self, kept: &[usize], converged: bool) -> Result<Replicate> {
        let k = self.scores.ncols();
        let is_scored = |&i: &usize| [self, &other].iter().all(|a| a.scores.row(i).is_all_finite());
        let rows: Vec<usize> = (0..self.scores.nrows()).filter(is_scored).collect();
        let scored = |scores: &Mat<f64>| Mat::from_fn(rows.len(), k, |i, a| scores[(rows[i], a)]);
        let pairs = mcc(scored(&self.scores).as_ref(), scored(&other.scores).as_ref())
            .map_err(|_| Error::numerical("a component's scores never vary, so it has no partner"))?
            .pairs;
        let permutation = Mat::from_fn(k, k, |b, a| match pairs[a] {
            (_, partner, correlation) if partner == b => 1.0_f64.copysign(correlation),
            _ => 0.0,
        });
        let angles = (self.basis.as_ref().zip(other.basis.as_ref())).map(|(ours, theirs)| {
            principal_angles(
                Mat::from_fn(kept.len(), k, |j, a| ours[(kept[j], a)]).as_ref(),
                theirs.as_ref(),
            )
        });
        Ok(Replicate {
            angle: angles.transpose()?.and_then(|angles| angles.last().copied()),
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

    /// For each component, the mean absolute correlation of its scores with its partner's, from 0 to 1.
    pub fn stability(&self) -> &[f64] {
        &self.stability
    }

    /// How many replicates stopped short of a solution. They count like the others.
    pub fn unconverged(&self) -> usize {
        self.unconverged
    }

    /// Why each failed replicate gave no fit.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// The columns that some resamples had too little of. Their intervals, and the angles, rest on the rest.
    pub fn sometimes_absent(&self) -> &[usize] {
        &self.sometimes_absent
    }
}
