//! Detection of exposures that were given as offsets without taking their logarithm.

use faer::Col;

use super::sample;
use crate::core::{Data, Place, Warning, WarningKind};

const MAX_ROWS: usize = 512;

/// This is added to each total, so that an empty row has a finite log rate.
const PSEUDO_COUNT: f64 = 0.5;

/// The logarithms must lower the squared error by this many standard errors, and by this fraction.
const MIN_Z: f64 = 3.0;
const MIN_RELATIVE_GAIN: f64 = 0.3;

/// Warns if the offsets, which are called `name`, are all positive and their logarithms predict the
/// rows' log totals far better than they themselves do. The squared error must fall by [`MIN_Z`]
/// standard errors, and by the fraction [`MIN_RELATIVE_GAIN`].
pub(super) fn check_log_scale(data: &Data<'_>, name: &str) -> Option<Warning> {
    let offsets = data.offsets().filter(|offsets| offsets.iter().all(|&offset| offset > 0.0))?;
    let rows = sample::evenly_spaced(data.rows(), MAX_ROWS);
    let means = data.centre(true);
    let mut log_rates = Vec::new();
    for &i in &rows {
        let mut total = PSEUDO_COUNT;
        let mut expected = PSEUDO_COUNT;
        for (y, mean) in data.values().row(i).iter().zip(&means).filter(|(y, _)| !y.is_nan()) {
            total += y;
            expected += mean;
        }
        log_rates.push((total / expected).ln());
    }
    let squared_errors = |transform: fn(f64) -> f64| {
        let residuals = Col::from_fn(rows.len(), |i| log_rates[i] - transform(offsets[rows[i]]));
        let mean = residuals.sum() / rows.len() as f64;
        Col::from_fn(rows.len(), |i| (residuals[i] - mean).powi(2))
    };
    let as_given = squared_errors(|offset| offset);
    let gains = &as_given - squared_errors(f64::ln);
    let is_better = gains.sum() > (MIN_Z * gains.norm_l2()).max(MIN_RELATIVE_GAIN * as_given.sum());
    let detail = format!(
        "the rows' totals follow the logarithm of `{name}` far better than `{name}` itself. An offset is on the \
         log scale: if this is an exposure, such as days or area, give its logarithm"
    );
    is_better.then(|| Warning::new(WarningKind::Input, Place::Setting("offset".to_owned()), detail))
}
