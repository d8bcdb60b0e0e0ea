//! What to know of an estimate before trusting it.

use faer::MatRef;

use super::checks;
use super::choice::STEEP_SLOPE;
use super::coefficients::{SLOPE_LIMIT, steep_columns};
use super::columns::{Column, ColumnTest};
use super::latent::{HIGHEST_GRID_RANK, MarginalLatent};
use super::model::Model;
use super::optimum::Optimum;
use super::solution::{ACCURACY, Solution, TOLERABLE};
use super::standard_errors::MOST_PARAMETERS;
use crate::core::{Data, Input, Place, Report, Result, Stop, Warning, WarningKind};
use crate::likelihood::MarginalFamily;
use crate::numerics::linalg;
use crate::words::listed;

/// An axis whose slopes are shorter than this moves no predictor noticeably.
const VANISHING_AXIS: f64 = 0.01;

/// By chance a normal axis gains about 1 in log-likelihood for each parameter of its density, and rarely this many times that.
const LEAST_GAIN: f64 = 2.0;

/// The report of the `optimum` of `model`, with all its warnings. `is_family_given` if the user chose every column's.
pub(super) fn report(
    model: &Model<'_>,
    optimum: &Optimum,
    is_family_given: bool,
) -> Result<Report> {
    let Optimum { columns, solution, coefficients, own, law, .. } = optimum;
    let patterns = &model.patterns;
    let as_found = &solution.point[..coefficients.len()];
    let runaway = steep_columns(as_found, columns.len(), SLOPE_LIMIT);
    let mut report = of_search(solution, runaway, model.task.aims.max_nodes);
    report.record("patterns", patterns.len() as f64);
    optimum.record(&mut report, patterns.rows);

    let bumps = law.bumps.as_ref().map_or(0, |bumps| bumps.roots.len());
    checks::warn_of_data(&mut report, columns, model.task.data, patterns, (optimum.rank(), bumps));
    let could_learn =
        model.task.latent == MarginalLatent::Normal && optimum.rank() <= HIGHEST_GRID_RANK;
    checks::warn_of_extreme_rows(&mut report, columns, patterns, coefficients, law, could_learn);
    of_parameters(&mut report, optimum, is_family_given)?;
    let freedom = solution.latent_freedom.unwrap_or(optimum.latent_parameters as f64 / 3.0);
    of_gaussian_axes(&mut report, &optimum.axis_gains, freedom);
    if optimum.latent == MarginalLatent::Normal && coefficients.len() + own.len() > MOST_PARAMETERS
    {
        let detail = format!(
            "the standard errors are left blank, as there are over {MOST_PARAMETERS} parameters"
        );
        report.warn(WarningKind::Input, Place::Whole, detail);
    }
    Ok(report)
}

/// The report of a search that ended at `best`, with these `runaway` columns.
fn of_search(best: &Solution, runaway: Vec<usize>, max_nodes: usize) -> Report {
    let stop = if runaway.is_empty() { best.stop } else { Stop::Diverging };
    let mut report = Report::new(best.objective(), stop, best.iterations)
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
fn of_parameters(report: &mut Report, optimum: &Optimum, is_family_given: bool) -> Result<()> {
    let Optimum { columns, coefficients, own, .. } = optimum;
    let d = columns.len();
    // A learned latent can spread out in place of a slope growing, which only shows at unit variance.
    let steep = steep_columns(coefficients, d, SLOPE_LIMIT);
    if !steep.is_empty() && report.stop != Stop::Diverging {
        report.stop = Stop::Diverging;
        let detail = format!(
            "the slope runs away, beyond {SLOPE_LIMIT}: the response is all but a step in the latent, or the rows are too few"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(steep), detail);
    }
    let held = optimum.steeper_than(STEEP_SLOPE);
    if optimum.penalty.is_some() && !held.is_empty() && report.stop != Stop::Diverging {
        let detail = format!(
            "the slope is beyond {STEEP_SLOPE}, and may be finite only by the prior. \
             The response is all but a step in the latent, or repeats another column"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(held), detail);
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
            // Where the family was chosen for the table, some columns are bound to need no dispersion.
            &|column| is_family_given && column.takes_offsets(),
            "the dispersion is 0, its boundary: given the latent, the counts vary no more than Poisson ones. That is a proper answer, with no standard error",
        ),
        (
            &|column| column.family == MarginalFamily::Gaussian,
            "the noise variance is at its floor, a Heywood case: the latent has become this column. Lower the rank, or drop what repeats it",
        ),
        (
            &|column| column.is_robust() && column.coding.resolution == 0.0,
            "a noise variance is at its floor: cells are fitted exactly, as when a column repeats another or the rank is too high",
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
fn of_gaussian_axes(report: &mut Report, gains: &[f64], freedom: f64) {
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

/// The warning of cells of `rows` that are no level of their ordinal `columns`, each given with its place.
pub(super) fn of_unknown_levels<'a>(
    columns: impl Iterator<Item = (usize, &'a Column)>,
    rows: &Data<'_>,
) -> Option<Warning> {
    let mut cells = Vec::new();
    for (j, column) in columns {
        if j < rows.columns() && column.family == MarginalFamily::Ordinal {
            let values = rows.values().col(j);
            let is_unknown =
                |&i: &usize| !values[i].is_nan() && !column.coding.levels.contains(&values[i]);
            cells.extend((0..rows.rows()).filter(is_unknown).map(|i| (i, j)));
        }
    }
    let detail = "the fitted data never had this value in this column, so it counts as the nearest that it had";
    (!cells.is_empty())
        .then(|| Warning::new(WarningKind::Input, Place::Cells(Input::Values, cells), detail))
}
