//! A baseline that shows how high the mean correlation coefficient (MCC) of estimated with true
//! latents can be from correlation between the latents alone.
//!
//! Every one of its latents is the mean of the true ones, each scaled to variance 1. It is made
//! from the truth, so it is no estimator: its fit is a placeholder, and the metrics work out its
//! scores.

use std::any::Any;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Context, Data, Error, ErrorKind, Estimator, Fit, Report, Result, Stop, standard_deviations,
};

use crate::models::Sample;

/// The null encoder's name among a study's estimators.
pub const NULL_ENCODER: &str = "null-encoder";

pub(crate) struct NullEncoder;

struct NullFit(Report);

impl Estimator for NullEncoder {
    fn name(&self) -> &str {
        NULL_ENCODER
    }

    fn estimate(&self, _: &Data<'_>, _: usize, _: &Context) -> Result<Box<dyn Fit>> {
        Ok(Box::new(NullFit(Report::new(None, Stop::Exact, 0))))
    }
}

impl Fit for NullFit {
    fn report(&self) -> &Report {
        &self.0
    }

    fn transform(&self, _: &Data<'_>) -> Result<Mat<f64>> {
        Err(Error::new(ErrorKind::Unsupported, "the null encoder needs the true latents"))
    }
}

/// The null encoder's n × k scores of `rows`. Every column is (1/k) Σₐ zₐ / sd(zₐ), over the true
/// latents z. It is `None` if `fit` is of another estimator, or if `rows` has no true latents.
pub(super) fn scores(fit: &dyn Fit, rows: &Sample) -> Option<Result<Mat<f64>>> {
    let latents = rows.latents().filter(|_| (fit as &dyn Any).is::<NullFit>())?;
    let (n, k) = latents.shape();
    let deviations = Data::new(latents).and_then(|latents| standard_deviations(&latents));
    Some(deviations.map(|deviations| {
        Mat::from_fn(n, k, |i, _| {
            (0..k).map(|a| latents[(i, a)] / deviations[a]).sum::<f64>() / k as f64
        })
    }))
}
