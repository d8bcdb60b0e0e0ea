//! The error in the low-rank signal X, whose row i is b + Vuᵢ.
//!
//! The signal is on the scale of the linear predictor: it holds the logits of binary cells, the log
//! means of counts, and the noiseless values of measurements.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{ErrorKind, Result, linalg};

use super::metric::{BuiltIn, Goal, Scored};

/// ‖X̂ − X‖²/(nd), on the rows that were fitted.
pub(super) static SIGNAL_ERROR: BuiltIn = BuiltIn {
    name: "signal_error",
    label: "signal error",
    goal: Some(Goal::Zero),
    range: (0.0, f64::MAX),
    needs_held_out: true,
    score: |scored| signal_error(scored).transpose(),
    ..BuiltIn::DEFAULTS
};

/// The mean squared error of the fit's signal. If the data model does not state its intercepts, each
/// column's mean error is left out.
fn signal_error(scored: &Scored<'_>) -> Result<Option<f64>> {
    let sample = scored.sample;
    let (Some(latents), Some(slopes)) = (sample.latents(), sample.signal_slopes()) else {
        return Ok(None);
    };
    if latents.ncols() != slopes.ncols() {
        return Ok(None);
    }
    let Some(mut errors) = estimated_signal(scored)? else { return Ok(None) };
    errors -= linalg::product(latents, slopes.transpose());
    let intercepts = sample.signal_intercepts().unwrap_or_else(|| column_means(errors.as_ref()));
    subtract_from_columns(&mut errors, &intercepts);

    // A row with too few observed cells to be scored has no estimate.
    let scored_rows = || errors.row_iter().filter(|row| !row.has_nan());
    let squares: f64 = scored_rows().map(|row| row.squared_norm_l2()).sum();
    Ok(Some(squares / (scored_rows().count() * errors.ncols()) as f64))
}

/// The fit's own signal. A fit that is only a subspace, as another program's is, gets the projection
/// of the centred rows on it, if those are complete.
fn estimated_signal(scored: &Scored<'_>) -> Result<Option<Mat<f64>>> {
    match scored.fit.signal(scored.data, scored.context) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {}
        signal => return signal.map(Some),
    }
    let Some(basis) = scored.fit.basis().filter(|_| scored.data.missing_cells() == 0) else {
        return Ok(None);
    };
    let mut centred = scored.data.values().to_owned();
    let means = column_means(centred.as_ref());
    subtract_from_columns(&mut centred, &means);
    let coordinates = linalg::product(centred.as_ref(), basis);
    let projected = linalg::product(coordinates.as_ref(), basis.transpose());
    Ok(Some(Mat::from_fn(centred.nrows(), means.len(), |i, j| means[j] + projected[(i, j)])))
}

/// The mean of each column, over its cells that are not NaN.
fn column_means(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mean = |j: usize| {
        let known = || matrix.col(j).iter().filter(|cell| !cell.is_nan());
        known().sum::<f64>() / known().count() as f64
    };
    (0..matrix.ncols()).map(mean).collect()
}

fn subtract_from_columns(matrix: &mut Mat<f64>, amounts: &[f64]) {
    for (j, amount) in amounts.iter().enumerate() {
        matrix.col_as_slice_mut(j).iter_mut().for_each(|cell| *cell -= amount);
    }
}
