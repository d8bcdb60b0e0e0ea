//! Detection of independent components that are only the rounding error of the printed values.

use faer::Mat;

use super::sample;
use crate::core::{Data, Fit, Place, Remedy, Warning, WarningKind};
use crate::numerics::linalg::{self, Svd};

/// The test is made only if the smallest singular value is below this fraction of the largest.
const MAX_SINGULAR_VALUE_RATIO: f64 = 0.1;

/// The number of printed digits is inferred from this many rows.
const MAX_ROWS: usize = 32;

/// A direction is suspect if rounding accounts for more than this fraction of its variance.
const MAX_ROUNDING_FRACTION: f64 = 0.25;

/// For a fit of independent sources, warns of the first singular direction of the mixing matrix in
/// which the data's rounding error accounts for over [`MAX_ROUNDING_FRACTION`] of the variance. The
/// matrix's rows are first scaled to unit length. `scales` holds what the columns were divided by,
/// if they were standardised.
pub(super) fn find_rounding_component(
    fit: &dyn Fit,
    data: &Data<'_>,
    scales: Option<&[f64]>,
) -> Option<Warning> {
    let is_reported =
        fit.report().warnings.iter().any(|warning| warning.kind() == WarningKind::NearlySingular);
    if is_reported || !fit.traits().has_sources {
        return None;
    }
    let loadings = fit.loadings()?;
    let (d, k) = loadings.shape();
    let norms: Vec<f64> =
        loadings.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)).collect();
    let normalised = Mat::from_fn(d, k, |j, a| loadings[(j, a)] / norms[j]);
    let Svd { left, values, .. } = linalg::thin_svd(normalised.as_ref()).ok()?;
    if values[k - 1] >= MAX_SINGULAR_VALUE_RATIO * values[0] {
        return None;
    }
    let rows = sample::evenly_spaced(data.rows(), MAX_ROWS);
    let relative_variance = |j: usize| {
        let scale = scales.map_or(1.0, |scales| scales[j]);
        let printed = sample::observed(data, rows.iter().copied(), j).map(|y| y * scale);
        rounding_variance(printed) / (scale * norms[j]).powi(2)
    };
    let variances: Vec<f64> = (0..d).map(relative_variance).collect();
    let rounding_along =
        |a: usize| (0..d).map(|j| left[(j, a)].powi(2) * variances[j]).sum::<f64>();
    let rank = (1..k).find(|&a| rounding_along(a) > MAX_ROUNDING_FRACTION * values[a].powi(2))?;
    let detail = format!(
        "direction {} of the data is no larger than the rounding of its last digit, as \
            happens after the mean of the channels is subtracted. Whitening turns that \
            rounding error into a component, so the data supports only rank {rank}",
        rank + 1
    );
    Some(
        Warning::new(WarningKind::NearlySingular, Place::Whole, detail)
            .with_remedy(Remedy::LowerRank),
    )
}

/// The shortest decimal form of a number.
struct Decimal {
    significant_digits: i32,
    exponent: i32,
}

impl Decimal {
    /// Parses `value` at 13 significant digits, which hides the error of having been scaled and unscaled.
    fn new(value: f64) -> Option<Self> {
        let text = format!("{:.12e}", value.abs());
        let (mantissa, exponent) = text.split_once('e')?;
        let significant_digits = mantissa.trim_end_matches('0').len() as i32 - 1;
        Some(Self { significant_digits, exponent: exponent.parse().ok()? })
    }
}

/// The mean variance of the rounding error in `cells`. They may have been printed to a fixed number of
/// decimals or of significant digits, and the coarser of the two precisions is taken for each.
fn rounding_variance(cells: impl Iterator<Item = f64>) -> f64 {
    let cells: Vec<Decimal> = cells.filter(|&y| y != 0.0).filter_map(Decimal::new).collect();
    let most_digits = cells.iter().map(|cell| cell.significant_digits).max().unwrap_or(0);
    let last_place = |cell: &Decimal| cell.exponent + 1 - cell.significant_digits;
    let finest_place = cells.iter().map(last_place).min().unwrap_or(0);
    // A uniform error over a step of 10ᵖ has the variance 100ᵖ/12.
    let variance =
        |cell: &Decimal| 100.0_f64.powi(finest_place.max(cell.exponent + 1 - most_digits)) / 12.0;
    cells.iter().map(variance).sum::<f64>() / cells.len().max(1) as f64
}
