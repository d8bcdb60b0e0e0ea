//! Tests of whether the estimated sources are non-Gaussian and independent, and the warnings that
//! follow.
//!
//! A source's z-score is its departure from a Gaussian under the contrast, in standard errors. The
//! thresholds are the project's own heuristics.

use faer::{Mat, MatRef};

use super::whitening::Whitened;
use crate::core::{Data, Place, Remedy, Report, WarningKind};
use crate::numerics::linalg;

/// A direction this much smaller than the largest may be the rounding of a printed table.
const PRINT_ROUNDING: f64 = 3e-5;

/// Dependence is sought in at most this many evenly spaced rows.
const TESTED_ROWS: usize = 4096;

/// The sources' magnitudes are compared under each of these caps. The first shows dependence near the
/// centre, and the second in the tails, while correlations of independent ones are still nearly normal.
const CAPS: [f64; 2] = [1.0, 3.0];

/// Magnitudes count as having at least this variance. Those of binary sources have none of their own,
/// and would be correlated by the slightest error in the directions.
const MIN_MAGNITUDE_VARIANCE: f64 = 0.01;

/// A source with this z-score is far enough from Gaussian that a mixture with another would show as dependence.
const CLEARLY_NON_GAUSSIAN_Z: f64 = 10.0;

/// Standard errors allowed beyond the expected largest of the pairs' correlations.
const DEPENDENCE_MARGIN: f64 = 2.0;

/// Of m Gaussian sources, the mean squared z-score stays below this plus [`NULL_MEAN_SQUARE_PER_SOURCE`] times m
/// in about 99 samples of 100. Both figures are from simulations with m from 2 to 20.
const NULL_MEAN_SQUARE: f64 = 8.0;
const NULL_MEAN_SQUARE_PER_SOURCE: f64 = 1.0;

/// Whether each of the k sources, taken alone, could be Gaussian, which is when |z| ≤ 3 + √(2k).
///
/// The search over k directions finds a few standard errors of contrast even in Gaussian data.
pub(super) fn weak_sources(z_scores: &[f64]) -> Vec<bool> {
    let limit = 3.0 + (2.0 * z_scores.len() as f64).sqrt();
    z_scores.iter().map(|z| z.abs() <= limit).collect()
}

/// Marks the largest group of two or more sources that could all be Gaussian. It is the m weak
/// sources of smallest |z|, for the largest m at which their mean z² is at most
/// `NULL_MEAN_SQUARE` + `NULL_MEAN_SQUARE_PER_SOURCE` × m. Without such a group no source is
/// marked.
pub(super) fn gaussian_group(z_scores: &[f64]) -> Vec<bool> {
    let could_be_gaussian_alone = weak_sources(z_scores);
    let mut weak: Vec<usize> =
        (0..z_scores.len()).filter(|&a| could_be_gaussian_alone[a]).collect();
    weak.sort_by(|&a, &b| z_scores[a].abs().total_cmp(&z_scores[b].abs()));
    let could_be_gaussian = |&size: &usize| {
        let squares: f64 = weak[..size].iter().map(|&a| z_scores[a].powi(2)).sum();
        squares / size as f64 <= NULL_MEAN_SQUARE + NULL_MEAN_SQUARE_PER_SOURCE * size as f64
    };
    let group = &weak[..(2..=weak.len()).rfind(could_be_gaussian).unwrap_or(0)];
    (0..z_scores.len()).map(|a| group.contains(&a)).collect()
}

/// Whether all sources but at most one have |z| ≥ `CLEARLY_NON_GAUSSIAN_Z`. They are then so far
/// from Gaussian that [`unseparated_pairs`] would detect any mixture of them.
pub(super) fn are_clearly_non_gaussian(z_scores: &[f64]) -> bool {
    z_scores.iter().filter(|z| z.abs() < CLEARLY_NON_GAUSSIAN_Z).count() <= 1
}

/// The pairs of sources in these `directions` that are dependent, or that both look Gaussian.
///
/// If there is none the sources are unique, and further starts could find no others. A spurious
/// solution mixes sources, and the magnitudes of the mixtures are then correlated.
///
/// Two of the k sources count as dependent if their correlation, or that of their magnitudes under
/// either of the `CAPS` on n tested rows, exceeds (`DEPENDENCE_MARGIN` + √(4 ln k)) / √n in size.
pub(super) fn unseparated_pairs(
    whitened: &Whitened,
    directions: MatRef<'_, f64>,
    z_scores: &[f64],
) -> Vec<(usize, usize)> {
    let k = directions.ncols();
    let sources = linalg::product(whitened.spaced_rows(TESTED_ROWS, 0).transpose(), directions);
    let mut correlations = CAPS.map(|cap| magnitude_correlations(&sources, cap)).to_vec();
    // A binary source has a constant magnitude, so only this shows that it leaks into another.
    correlations.push(linalg::product(directions.transpose(), directions));
    let limit =
        (DEPENDENCE_MARGIN + (4.0 * (k as f64).ln()).sqrt()) / (sources.nrows() as f64).sqrt();
    let is_gaussian = gaussian_group(z_scores);
    let is_unseparated = |&(a, b): &(usize, usize)| {
        (is_gaussian[a] && is_gaussian[b])
            || correlations.iter().any(|matrix| matrix[(a, b)].abs() > limit)
    };
    (0..k).flat_map(|b| (0..b).map(move |a| (a, b))).filter(is_unseparated).collect()
}

/// The k × k correlations of min(|s|, `cap`) among the `sources`.
fn magnitude_correlations(sources: &Mat<f64>, cap: f64) -> Mat<f64> {
    let (n, k) = sources.shape();
    let mut magnitudes = sources.clone();
    for a in 0..k {
        let column = magnitudes.col_as_slice_mut(a);
        column.iter_mut().for_each(|s| *s = if s.abs() < cap { s.abs() } else { cap });
    }
    let means: Vec<f64> = magnitudes.col_iter().map(|column| column.sum() / n as f64).collect();
    let products = linalg::product(magnitudes.transpose(), magnitudes.as_ref());
    let covariance = |a: usize, b: usize| products[(a, b)] / n as f64 - means[a] * means[b];
    let deviation = |a: usize| covariance(a, a).max(MIN_MAGNITUDE_VARIANCE).sqrt();
    Mat::from_fn(k, k, |a, b| covariance(a, b) / (deviation(a) * deviation(b)))
}

/// Warns of constant columns, and of a whitened direction so small that it may be rounding error.
///
/// It then warns of the first of these that holds: two or more components look Gaussian, which are
/// the last `gaussian_count`; there are more columns than rows; or the fit converged, but only one
/// of three or more starts reached its contrast.
pub(super) fn diagnose(
    report: &mut Report,
    data: &Data<'_>,
    whitened: &Whitened,
    gaussian_count: usize,
) {
    let constant = data.constant_columns();
    if !constant.is_empty() {
        let detail = "the values never vary, so they do not contribute to any component";
        report.warn(WarningKind::ConstantColumns, Place::columns(constant), detail);
    }
    if let Some(first) = whitened.relative_scales.iter().position(|&size| size < PRINT_ROUNDING) {
        let detail = format!(
            "direction {} of the scaled data is only {:.1e} times the size of the largest \
                and may be rounding error, which whitening turns into a component; if so, use \
                rank {first}",
            first + 1,
            whitened.relative_scales[first]
        );
        report.warn(WarningKind::NearlySingular, Place::Whole, detail);
    }

    let is_wide = data.columns() > data.rows();
    let transpose = "there are more columns than rows, so each row may be a channel";
    let k = whitened.relative_scales.len();
    if gaussian_count >= 2 {
        let hint = if is_wide { format!("; {transpose}") } else { String::new() };
        let detail = format!(
            "components {} to {k} look Gaussian to this contrast at this sample size, so their rotation may be arbitrary{hint}",
            k - gaussian_count + 1
        );
        let remedy = is_wide.then_some(Remedy::Transpose);
        report.warn_with_remedies(WarningKind::GaussianSources, Place::Whole, detail, remedy);
    } else if is_wide {
        report.warn_with_remedies(WarningKind::Input, Place::Whole, transpose, [Remedy::Transpose]);
    } else if report.stop.is_ok() && report.starts > 2 && report.starts_agreeing == 1 {
        let detail = format!(
            "only one of {} starts reached the best contrast, so a better one may exist",
            report.starts
        );
        let remedies = [Remedy::increase("starts")];
        report.warn_with_remedies(WarningKind::LocalMinima, Place::Whole, detail, remedies);
    }
}
