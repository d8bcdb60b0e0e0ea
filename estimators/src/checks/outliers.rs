//! Detection of a few outlying rows that can decide a fit.

use super::sample;
use crate::core::{Data, Fit, Place, Remedy, Warning, WarningKind};
use crate::numerics::order::quantile;

/// Fewer rows than this have no reliable usual size.
const MIN_ROWS: usize = 30;

/// A row is a candidate if its squared distance is this many times the 90th percentile.
const CANDIDATE_RATIO: f64 = 3.0;

/// An outlier's squared distance is this many times that of every row that is not one, and so at least
/// twelve times the 90th percentile. A heavy tail has no such gap.
const GAP_RATIO: f64 = 4.0;

/// Outliers are influential if they hold this fraction of the variance in some direction.
const INFLUENTIAL_FRACTION: f64 = 0.5;

/// If more than about one row in this many is flagged, they are part of the distribution.
const MIN_ROWS_PER_OUTLIER: usize = 20;

/// Warns of a few outlying rows that hold most of the variance of a column or, if the fit estimates
/// independent sources as ICA does, of one direction among its scores.
///
/// There is no warning for a robust fit, or if over one row in [`MIN_ROWS_PER_OUTLIER`] is
/// outlying.
pub(super) fn find_influential_rows(fit: &dyn Fit, data: &Data<'_>) -> Option<Warning> {
    let n = data.rows();
    if n < MIN_ROWS || fit.traits().is_robust {
        return None;
    }
    let rows = sample::rows(data);
    let mut outliers = Vec::new();
    for j in columns_with_distant_cells(data, &rows) {
        outliers.extend(outliers_in_column(data, &rows, j));
    }
    // After whitening, an outlier in a direction of small variance matters as much as any other.
    if fit.traits().has_sources
        && let Ok(scores) = fit.transform(data)
    {
        let mut squares = vec![0.0; n];
        for a in 0..scores.ncols() {
            squares.iter_mut().zip(scores.col_as_slice(a)).for_each(|(sum, u)| *sum += u * u);
        }
        outliers.extend(influential_outliers(&squares, scores.ncols()));
    }
    outliers.sort_unstable();
    outliers.dedup();
    let subject = match outliers.len() {
        0 => return None,
        1 => "this row lies".to_owned(),
        count if count > n / MIN_ROWS_PER_OUTLIER + 1 => return None,
        count => format!("these {count} rows lie"),
    };
    let given = if data.weights().is_some() { ", given the weights" } else { "" };
    let detail = format!(
        "{subject} far from the rest{given}, and can dominate the fit. Such outliers \
            should be checked, and the fit repeated without them"
    );
    let remedies = [Remedy::DeclareMissing(None), Remedy::use_estimator(&["laplace", "mixture"])];
    Some(
        Warning::new(WarningKind::InfluentialRows, Place::rows(outliers), detail)
            .with_remedies(remedies),
    )
}

/// The columns whose range allows an influential cell, judged by their mean absolute deviations on the
/// rows in `subsample`. That rules out most columns without reading them, unless there are weights.
///
/// An influential cell lies beyond √n/4 mean absolute deviations, and no cell within 5 is an outlier.
fn columns_with_distant_cells(data: &Data<'_>, subsample: &[usize]) -> Vec<usize> {
    let factor = (0.25 * (data.rows() as f64).sqrt()).max(5.0) / subsample.len() as f64;
    let deviations = sample::column_sums(data, subsample, f64::abs);
    let has_distant_cell = |&j: &usize| {
        let column = data.summaries()[j];
        (column.max - column.mean).max(column.mean - column.min) > factor * deviations[j]
    };
    (0..data.columns()).filter(|j| data.weights().is_some() || has_distant_cell(j)).collect()
}

/// Returns the rows that are [`influential_outliers`] of column `j`, by their weighted squared
/// distances from its median. That median is estimated on the rows in `subsample`, but all rows are
/// searched.
fn outliers_in_column(data: &Data<'_>, subsample: &[usize], j: usize) -> Vec<usize> {
    let n = data.rows();
    let weighted_deviation = |i: usize, centre: f64| {
        let root_weight = data.weights().map_or(1.0, |weights| weights[(i, j)].sqrt());
        let deviation = (data.cell(i, j) - centre) * root_weight;
        if deviation.is_nan() { 0.0 } else { deviation }
    };
    let mut sampled: Vec<f64> = sample::observed(data, subsample.iter().copied(), j).collect();
    let median = quantile(&mut sampled, 0.5);
    let squares: Vec<f64> = (0..n).map(|i| weighted_deviation(i, median).powi(2)).collect();
    influential_outliers(&squares, 1)
}

/// Returns the indices of the influential outliers among the rows' squared distances `squares`,
/// each of which is a sum over this many `directions`. This is the project's own heuristic.
///
/// Candidates exceed [`CANDIDATE_RATIO`] times the 90th percentile. The outliers are those above
/// the lowest gap, where a candidate is [`GAP_RATIO`] times the next one or that threshold. They
/// are returned only if their sum exceeds [`INFLUENTIAL_FRACTION`] of the total per direction, and
/// the 60th percentile is positive.
fn influential_outliers(squares: &[f64], directions: usize) -> Vec<usize> {
    let mut subsample: Vec<f64> =
        sample::evenly_spaced(squares.len(), 512).iter().map(|&i| squares[i]).collect();
    let threshold = CANDIDATE_RATIO * quantile(&mut subsample, 0.9);
    // A column that nearly always has the same value has no usual size to be far from.
    let has_spread = quantile(&mut subsample, 0.6) > 0.0;
    let mut outliers: Vec<usize> = (0..squares.len()).filter(|&i| squares[i] > threshold).collect();
    outliers.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));

    // Keep the candidates that lie above the lowest gap.
    let square_at = |position: usize| outliers.get(position).map_or(threshold, |&i| squares[i]);
    let is_gap_after = |&count: &usize| square_at(count - 1) >= GAP_RATIO * square_at(count);
    outliers.truncate((1..=outliers.len()).rfind(is_gap_after).unwrap_or(0));

    let per_direction = squares.iter().sum::<f64>() / directions as f64;
    let in_outliers: f64 = outliers.iter().map(|&i| squares[i]).sum();
    if has_spread && in_outliers > INFLUENTIAL_FRACTION * per_direction {
        outliers
    } else {
        Vec::new()
    }
}
