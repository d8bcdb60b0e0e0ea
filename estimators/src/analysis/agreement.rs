//! The agreement between fits with different seeds, a check of identification that needs no ground truth.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::RngExt;

use super::row_subset::{RowSubset, strided_rows, worker_context};
use crate::compare::mcc;
use crate::core::{Context, Data, Error, ErrorKind, Estimator, Fit, Result, Stop};

/// Latents are compared on at most this many rows.
const MAX_COMPARED_ROWS: usize = 5000;

/// The stream that gives the refits their seeds; estimators use those from 0 for their starts.
const STREAM: u64 = 1 << 41;

/// How well a fit's latents correlate with those of refits under other seeds.
///
/// Low agreement shows that the latents are not identified. High agreement cannot show that they
/// are right: where a method's assumption fails, every seed may find the same wrong ones.
///
/// ```
/// # use latentkit_estimators::{Agreement, Context, Data, FastIca, faer::{Mat, mat}};
/// let x = Mat::from_fn(350, 2, |i, a| (i % [5, 7][a]) as f64) * mat![[1.0, 2.0], [1.0, -1.0]];
/// let data = Data::new(x.as_ref())?;
/// let ica = FastIca::default();
/// let fit = ica.fit(&data, 2)?;
/// assert!(Agreement::new(&ica, &fit, &data, 3, &Context::default())?.mean() > 0.999);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Agreement {
    by_latent: Vec<f64>,
    refits: usize,
}

impl Agreement {
    /// The numbers of refits that a command may ask for.
    #[doc(hidden)]
    pub const OFFERED: RangeInclusive<u32> = 1..=1000;

    /// Fits `data` again under `refits` other seeds, in parallel, and matches each refit's latents to
    /// those of `fit`.
    pub fn new(
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        refits: usize,
        context: &Context,
    ) -> Result<Self> {
        if refits == 0 {
            return Err(Error::new(
                ErrorKind::Setting,
                "measuring agreement needs at least 1 refit",
            ));
        }
        if fit.report().stop == Stop::Exact || data.is_covariance() {
            return Err(Error::unsupported(
                "this fit does not depend on the seed; the bootstrap shows how it depends on the rows",
            ));
        }
        // The latents are compared on a subsample of the rows that the fit can score.
        let subsample = strided_rows(data.rows(), MAX_COMPARED_ROWS);
        let scores = fit.scores(&RowSubset::new(data, &subsample).data()?, context)?;
        let scorable = (0..subsample.len()).filter(|&i| scores.row(i).is_all_finite());
        let rows = RowSubset::new(data, &scorable.map(|i| subsample[i]).collect::<Vec<usize>>());
        let rows = rows.data()?;
        let scores = fit.scores(&rows, context)?;
        let rank = scores.ncols();

        let mut rng = context.rng(STREAM);
        let done = AtomicUsize::new(0);
        let matchings = context.map((0..refits).map(|_| rng.random::<u64>()), |seed| {
            context.checkpoint(done.fetch_add(1, Ordering::Relaxed), refits)?;
            let context = worker_context(context).with_seed(seed);
            let refit = estimator.fit_with(data, rank, &context)?;
            mcc(scores.as_ref(), refit.scores(&rows, &context)?.as_ref())
        });
        let mut by_latent = vec![0.0; rank];
        for matching in matchings {
            for (latent, _, correlation) in matching?.pairs {
                by_latent[latent] += correlation.abs();
            }
        }
        by_latent.iter_mut().for_each(|total| *total /= refits as f64);
        Ok(Self { by_latent, refits })
    }

    /// For each latent, the absolute correlation with the latent that it is matched to in a refit,
    /// averaged over the refits.
    pub fn by_latent(&self) -> &[f64] {
        &self.by_latent
    }

    /// The mean agreement over the latents, from 0 to 1.
    pub fn mean(&self) -> f64 {
        self.by_latent.iter().sum::<f64>() / self.by_latent.len() as f64
    }

    /// The number of refits.
    pub fn refits(&self) -> usize {
        self.refits
    }
}
