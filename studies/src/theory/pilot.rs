//! Fits to large tables that stand for a data model's population.

use latentkit_estimators::faer::{ColRef, Mat};
use latentkit_estimators::{
    Context, Data, Error, ErrorKind, Estimator, Jackknife, Observation, Result, Ridge, WarningKind,
    linalg,
};

use super::truth::Truth;
use crate::models::{Moments, Patterns, Sample};

/// A pattern is left out of a table if it is expected in fewer rows than this.
const MIN_EXPECTED_COUNT: f64 = 0.02;

/// A fit with one of these warnings has no single limit.
const IRREGULAR: [WarningKind; 3] =
    [WarningKind::NotIdentified, WarningKind::NoFiniteOptimum, WarningKind::GaussianSources];

/// A table with its truth, and how it stands for the population.
pub(crate) struct PilotTable {
    pub sample: Sample,
    kind: TableKind,
}

enum TableKind {
    /// Its rows are independent draws.
    Drawn,
    /// It has the population's means and covariance.
    MomentMatched,
    /// It holds each pattern about as often as expected. These are the (expected, actual) counts, in its order.
    Enumerated(Vec<(f64, f64)>),
}

impl PilotTable {
    pub(crate) fn drawn(sample: Sample) -> Self {
        Self { sample, kind: TableKind::Drawn }
    }

    /// Moves the rows of `sample` by the affine map that gives them exactly these `moments`.
    ///
    /// An estimator that needs only moments then finds its limit exactly, and the higher moments hardly change.
    pub(crate) fn moment_matched(sample: Sample, moments: &Moments) -> Option<Self> {
        let values = sample.values();
        let (n, d) = values.shape();
        let means: Vec<f64> = values.col_iter().map(|column| column.sum() / n as f64).collect();
        let centred = Mat::from_fn(n, d, |i, j| values[(i, j)] - means[j]);
        let own = linalg::lower_factor(
            linalg::product(centred.transpose(), centred.as_ref()) / n as f64,
        )?;
        let wanted = linalg::lower_factor(moments.covariance.clone())?;
        let map = linalg::product(
            wanted.as_ref(),
            linalg::pseudo_inverse(own.as_ref(), 0.0).ok()?.as_ref(),
        );
        let mut matched = linalg::product(centred.as_ref(), map.transpose());
        for (j, mean) in moments.means.iter().enumerate() {
            matched.col_as_slice_mut(j).iter_mut().for_each(|y| *y += mean);
        }
        Some(Self { sample: sample.with_values(matched), kind: TableKind::MomentMatched })
    }

    /// A table of about so many `rows` that holds the `patterns` in their proportions, with the truth of `sample`.
    pub(crate) fn enumerated(sample: Sample, patterns: &Patterns, rows: usize) -> Self {
        let mut counts = Vec::new();
        let mut listed = Vec::new();
        for (pattern, probability) in patterns.probabilities.iter().enumerate() {
            let expected = probability * rows as f64;
            if expected >= MIN_EXPECTED_COUNT {
                let count = expected.round().max(1.0);
                counts.push((expected, count));
                listed.resize(listed.len() + count as usize, pattern);
            }
        }
        let values = Mat::from_fn(listed.len(), patterns.values.ncols(), |i, j| {
            patterns.values[(listed[i], j)]
        });
        Self { sample: sample.with_values(values), kind: TableKind::Enumerated(counts) }
    }
}

/// How far a pilot's loadings are from the estimator's limit.
pub(super) enum Accuracy {
    Exact,
    /// By the sampling error of its rows.
    Sampled,
    /// By what remains after this first-order correction, a dk × 1 matrix, for the rounding of the patterns' counts.
    Corrected(Mat<f64>),
}

/// One estimate of an estimator's limit, and of its covariance.
pub(crate) struct Pilot {
    pub(super) truth: Truth,
    pub(super) loadings: Mat<f64>,
    /// A matrix R such that RRᵀ/n is the covariance of the loadings at n rows, or the reason that there is none.
    pub(super) root: Result<Mat<f64>>,
    pub(super) rows: usize,
    pub(super) accuracy: Accuracy,
    /// Whether the fit would be another one with more rows, through its flexibility or its penalty.
    pub(super) drifts: bool,
    pub(super) has_sources: bool,
}

impl Pilot {
    /// Fits `estimator` to `data`, which is that of the `table`. It fails unless the estimate is regular.
    /// Given a reason for having `no_variance`, it leaves the influence function out.
    pub(crate) fn fit(
        estimator: &dyn Estimator,
        table: &PilotTable,
        data: &Data<'_>,
        no_variance: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let refuse = |reason: &str| Error::new(ErrorKind::Numerical, reason);
        let truth = Truth::from_sample(&table.sample)
            .ok_or_else(|| refuse("a large sample has no true loadings"))?;
        let fit = estimator.fit_with(data, truth.shape().1, context)?;
        let loadings =
            fit.loadings().or(fit.basis()).filter(|loadings| loadings.shape() == truth.shape());
        let loadings =
            loadings.ok_or_else(|| refuse("the fit has no loadings of the true shape"))?.to_owned();
        if let Some(warning) =
            fit.report().warnings.iter().find(|warning| IRREGULAR.contains(&warning.kind()))
        {
            return Err(refuse(&format!("on a large sample, {warning}")));
        } else if !fit.report().stop.is_ok() {
            return Err(refuse("the fit to a large sample did not converge"));
        }
        let rows = data.rows();
        let mut root = match no_variance {
            Some(reason) => Err(Error::new(ErrorKind::Unsupported, reason)),
            None => Jackknife::new(&*fit, data, context)
                .and_then(|jackknife| jackknife.covariance_root()),
        };
        let accuracy = match (&table.kind, &mut root) {
            (TableKind::MomentMatched, _) => Accuracy::Exact,
            (TableKind::Drawn, Ok(_)) => Accuracy::Sampled,
            (TableKind::Drawn, Err(error)) if error.kind() == ErrorKind::Unsupported => {
                Accuracy::Sampled
            }
            (TableKind::Enumerated(counts), Ok(root)) if root.ncols() >= counts.len() => {
                Accuracy::Corrected(reweight(root, counts))
            }
            (_, Ok(_)) => {
                return Err(Error::new(ErrorKind::Unsupported, "the patterns are too many"));
            }
            (_, Err(error)) => return Err(error.clone()),
        };
        let traits = fit.traits();
        Ok(Self {
            truth,
            loadings,
            root: root.map(|root| root * (rows as f64).sqrt()),
            rows,
            accuracy,
            drifts: traits.is_sieve || has_fading_penalty(estimator),
            has_sources: traits.has_sources,
        })
    }

    /// An efficient estimator of the true loadings of `sample`, whose covariance has this `root`.
    pub(crate) fn efficient(sample: &Sample, root: Mat<f64>) -> Option<Self> {
        Some(Self {
            truth: Truth::from_sample(sample)?,
            loadings: sample.loadings()?.to_owned(),
            root: Ok(root),
            rows: 1,
            accuracy: Accuracy::Exact,
            drifts: false,
            has_sources: false,
        })
    }
}

/// Gives each pattern's column of the `root` its expected count, and returns the change in the loadings that
/// those (expected, actual) `counts` imply. A column is a row's influence times the root of its actual count.
fn reweight(root: &mut Mat<f64>, counts: &[(f64, f64)]) -> Mat<f64> {
    let excess: Vec<f64> =
        counts.iter().map(|(expected, count)| (expected - count) / count.sqrt()).collect();
    let correction =
        linalg::product(root.subcols(0, counts.len()), ColRef::from_slice(&excess).as_mat());
    for (mut column, (expected, count)) in root.col_iter_mut().zip(counts) {
        column *= (expected / count).sqrt();
    }
    correction
}

/// Whether a discrete joint likelihood has a ridge that does not keep its weight as n grows. The scores of
/// extreme rows then grow without end, and the fit does not settle.
fn has_fading_penalty(estimator: &dyn Estimator) -> bool {
    let is_discrete =
        matches!(estimator.joint_likelihood(), Some(Observation::Logistic | Observation::Poisson));
    is_discrete
        && estimator
            .roles()
            .ridge
            .is_some_and(|ridge| ridge != Ridge::Auto && ridge != Ridge::Fixed(0.0))
}
