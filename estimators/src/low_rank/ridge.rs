//! The choice of a ridge: by the size of the noise, or on held-out cells.

use faer::Mat;
use rand::RngExt;

use crate::core::{Context, Data, Error, Fit, Place, Report, Result, Ridge, WarningKind};
use crate::words::significant;

/// [`Ridge::Auto`](crate::Ridge::Auto) for n × d cells whose weighted variances average `variance`.
pub(super) fn automatic(n: f64, d: f64, variance: f64) -> f64 {
    0.25 * variance.sqrt() * (n.sqrt() + d.sqrt())
}

/// [`Ridge::Fading`](crate::Ridge::Fading) for natural parameters: a standard normal prior on scores and loadings.
pub(super) const STANDARD_NORMAL: f64 = 1.0;

pub(super) const HELD_OUT_SHARE: f64 = 0.1;
const MULTIPLES: [f64; 7] = [4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625];

/// Far from the streams of the starts.
pub(super) const HOLD_OUT_STREAM: u64 = 1 << 32;

/// Each ridge tried, with its mean deviance on the held-out cells.
pub(super) type RidgePath = Vec<(f64, f64)>;

/// The ridges of a fit, and how the held-out cells chose them, if they did.
pub(crate) struct Chosen {
    pub ridge: f64,
    pub intercept_ridge: Option<f64>,
    pub path: RidgePath,
    /// The ridges at which the fit did not converge.
    pub unconverged: Vec<f64>,
}

impl Chosen {
    pub fn fixed(ridge: f64, intercept_ridge: Option<f64>) -> Self {
        Self { ridge, intercept_ridge, path: Vec::new(), unconverged: Vec::new() }
    }
}

/// The ridge that `setting` stands for in a dense fit. `fit` fits some of the cells at a given ridge.
pub(super) fn choose<F: Fit>(
    setting: Ridge,
    data: &Data<'_>,
    automatic: impl FnOnce() -> Result<f64>,
    context: &Context,
    fit: impl Fn(&Data<'_>, f64) -> Result<F>,
) -> Result<Chosen> {
    match setting {
        Ridge::Fixed(ridge) => Ok(Chosen::fixed(ridge, None)),
        Ridge::Fading => Ok(Chosen::fixed(STANDARD_NORMAL, None)),
        Ridge::Auto => Ok(Chosen::fixed(automatic()?, None)),
        Ridge::HeldOut => {
            let automatic = automatic()?;
            let (path, unconverged) = held_out_path(data, automatic, context, fit)?;
            let best = path.iter().min_by(|a, b| a.1.total_cmp(&b.1));
            let ridge = best.map_or(automatic, |best| best.0);
            Ok(Chosen { ridge, intercept_ridge: None, path, unconverged })
        }
    }
}

/// Each multiple of `automatic`, with the mean loss on held-out cells of the `fit` to the rest; and
/// the ridges at which that did not converge.
fn held_out_path<F: Fit>(
    data: &Data<'_>,
    automatic: f64,
    context: &Context,
    fit: impl Fn(&Data<'_>, f64) -> Result<F>,
) -> Result<(RidgePath, Vec<f64>)> {
    let (values, mut rng) = (data.values(), context.rng(HOLD_OUT_STREAM));
    let weight = |i, j| data.weights().map_or(1.0, |weights| weights[(i, j)]);
    let is_observed = |i, j| !f64::is_nan(values[(i, j)]) && weight(i, j) > 0.0;
    let mut weights = Mat::from_fn(data.rows(), data.columns(), weight);
    let mut held_out = Vec::new();
    for j in 0..data.columns() {
        // Every column keeps its first cell.
        for i in (0..data.rows()).filter(|&i| is_observed(i, j)).skip(1) {
            if rng.random_bool(HELD_OUT_SHARE) {
                weights[(i, j)] = 0.0;
                held_out.push((i, j));
            }
        }
    }
    let training = data.clone().with_weights(weights.as_ref())?;
    let mut unconverged = Vec::new();
    let mean_loss = |multiple: &f64| {
        let ridge = multiple * automatic;
        let fit = fit(&training, ridge)?;
        unconverged.extend((!fit.report().stop.is_ok()).then_some(ridge));
        let fitted = fit.reconstruct(&training, context)?.into_matrix();
        let (mut loss, mut total) = (0.0, 0.0);
        for &(i, j) in held_out.iter().filter(|&&cell| !fitted[cell].is_nan()) {
            loss += weight(i, j) * fit.cell_loss(j, values[(i, j)], fitted[(i, j)]);
            total += weight(i, j);
        }
        if total == 0.0 {
            return Err(Error::setting(
                "ridge",
                "there are too few cells to hold any out; give a number",
            ));
        }
        Ok((ridge, (loss / total).min(f64::MAX)))
    };
    Ok((MULTIPLES.iter().map(mean_loss).collect::<Result<_>>()?, unconverged))
}

/// Warns of the `ridges` at which a held-out fit did not converge.
pub(super) fn warn_of_unconverged(ridges: &[f64], report: &mut Report) {
    if !ridges.is_empty() {
        let ridges: Vec<String> = ridges.iter().map(|&ridge| significant(ridge, 3)).collect();
        let detail = format!(
            "the held-out fits did not converge at the ridges {}, so the choice may be off",
            ridges.join(", ")
        );
        report.warn(WarningKind::NotConverged, Place::Setting("ridge".to_owned()), detail);
    }
}
