//! What to know of an estimate before trusting it.

use faer::MatRef;

use super::coefficients::{SLOPE_LIMIT, slope_length};
use super::columns::{Column, ColumnTest, Columns};
use super::solution::{ACCURACY, Solution, TOLERABLE};
use crate::families::MarginalFamily;
use crate::interface::{Data, Input, Place, Report, Result, Stop, Warning, WarningKind};
use crate::numerics::linalg;
use crate::words::listed;

/// An axis whose slopes are shorter than this moves no predictor noticeably.
const VANISHING_AXIS: f64 = 0.01;

/// By chance a normal axis gains about 1 in log-likelihood for each parameter of its density, and rarely this many times that.
const LEAST_GAIN: f64 = 2.0;

/// The columns whose slopes, among these `coefficients` of so many `columns`, are beyond the limit.
pub(super) fn steep(coefficients: &[f64], columns: usize) -> Vec<usize> {
    let lengths = coefficients.chunks(coefficients.len() / columns).map(slope_length).zip(0..);
    lengths.filter(|&(length, _)| length > SLOPE_LIMIT).map(|(_, j)| j).collect()
}

/// The report of a search that ended at `best`, with these `runaway` columns.
pub(super) fn of_search(best: &Solution, runaway: Vec<usize>, max_nodes: usize) -> Report {
    let stop = if runaway.is_empty() { best.stop } else { Stop::Diverging };
    let mut report = Report::new(-best.log_likelihood, stop, best.iterations)
        .with_last_change(best.distance, best.tolerance);
    if !runaway.is_empty() {
        let detail = format!(
            "the slope runs away: the likelihood still rises at the limit, about {SLOPE_LIMIT}, where it was held. \
             The response is all but a step in the latent, or repeats another column"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(runaway), detail);
    }
    let shortfall = match best.noise {
        Some(noise) => (noise.of_estimates > 2.0 * noise.aim).then(|| {
            format!("their error moves the estimates by about {:.2} standard errors, against an aim of {}", noise.of_estimates, noise.aim)
        }),
        None => (best.quadrature_error > TOLERABLE).then(|| {
            format!("more nodes move a row's log-likelihood by {:.1e} on average, against an aim of {ACCURACY:.0e}", best.quadrature_error)
        }),
    };
    if let Some(shortfall) = shortfall {
        let detail = format!(
            "the posteriors need more nodes than `max_nodes`, {max_nodes}: {shortfall}. Raise it, or lower the rank"
        );
        report.warn(WarningKind::Quadrature, Place::Whole, detail);
    }
    report
}

/// Warns of parameters that run away, vanish or sit on a boundary, once they follow the convention.
pub(super) fn of_parameters(
    report: &mut Report,
    columns: &Columns,
    [coefficients, own]: [&[f64]; 2],
) -> Result<()> {
    // A learned latent can spread out in place of a slope growing, which only shows at unit variance.
    let (d, steep) = (columns.len(), steep(coefficients, columns.len()));
    if !steep.is_empty() && report.stop != Stop::Diverging {
        report.stop = Stop::Diverging;
        let detail = format!(
            "the slope runs away, beyond {SLOPE_LIMIT}: the response is all but a step in the latent, or the rows are too few"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(steep), detail);
    }
    let width = coefficients.len() / d;
    let lengths = linalg::singular_values(
        MatRef::from_row_major_slice(coefficients, d, width).subcols(1, width - 1),
    )?;
    if let Some(a) = lengths.iter().position(|&length| length < VANISHING_AXIS) {
        let detail = format!(
            "the slopes of component {} are nearly 0, so its direction is arbitrary: the data shows rank {a}",
            a + 1
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
    let boundaries: [(ColumnTest<'_>, &str); 3] = [
        (
            &Column::takes_offsets,
            "the dispersion is 0, its boundary: given the latent, the counts vary no more than Poisson ones. That is a proper answer, with no standard error",
        ),
        (
            &|column| column.family == MarginalFamily::Gaussian,
            "the noise variance is at its floor, a Heywood case: the latent has become this column. Lower the rank, or drop what repeats it",
        ),
        (
            &Column::is_robust,
            "a noise variance is at its floor: cells are fitted exactly, as when many are tied or the rank is too high",
        ),
    ];
    for (applies, detail) in boundaries {
        let found: Vec<usize> =
            (0..d).filter(|&j| applies(&columns[j]) && columns[j].is_at_boundary(own)).collect();
        if !found.is_empty() {
            report.warn(WarningKind::VarianceFloor, Place::columns(found), detail);
        }
    }
    Ok(())
}

/// Warns if two or more independent axes, with these `gains` over the normal and this `freedom` in all, may be normal.
pub(super) fn of_gaussian_axes(report: &mut Report, gains: &[f64], freedom: f64) {
    // Each axis has also been turned to the direction that gains most.
    let by_chance = freedom / gains.len() as f64 + gains.len() as f64 - 1.0;
    let weak = gains.iter().zip(1..).filter(|(gain, _)| **gain < LEAST_GAIN * by_chance);
    let weak: Vec<String> = weak.map(|(_, a)| format!("c{a}")).collect();
    if weak.len() > 1 {
        let detail = format!(
            "the latents of {} are too near to Gaussian for their axes to be fixed: any rotation among them fits about as well. The subspace stands",
            listed(&weak)
        );
        report.warn(WarningKind::GaussianSources, Place::Whole, detail);
    }
}

/// The warning of cells of `rows` that are no level of their ordinal columns.
pub(super) fn of_unknown_levels(columns: &Columns, rows: &Data<'_>) -> Option<Warning> {
    let ordinal = (0..columns.len().min(rows.columns()))
        .filter(|&j| columns[j].family == MarginalFamily::Ordinal);
    let is_unknown = |&(i, j): &(usize, usize)| {
        Some(rows.values()[(i, j)]).is_some_and(|y| !y.is_nan() && !columns[j].levels.contains(&y))
    };
    let cells: Vec<(usize, usize)> =
        ordinal.flat_map(|j| (0..rows.rows()).map(move |i| (i, j))).filter(is_unknown).collect();
    let detail = "the fitted data never had this value in this column, so it counts as the nearest that it had";
    (!cells.is_empty())
        .then(|| Warning::new(WarningKind::Input, Place::Cells(Input::Values, cells), detail))
}
