//! The report of a fit, with what a user should know before trusting it.

use super::choice::STEEP_SLOPE;
use super::columns::Column;
use super::model::Model;
use super::optimum::Optimum;
use super::problem::SLOPE_LIMIT;
use super::solution::{ACCURACY, MAX_QUADRATURE_ERROR, Solution};
use super::{checks, extreme_rows};
use crate::core::{Data, Input, Place, Remedy, Report, Result, Stop, Warning, WarningKind};
use crate::likelihood::MarginalFamily;
use crate::numerics::linalg;
use crate::numerics::multistart::LocalMinimum;
use crate::words::listed;

/// An axis whose slopes have a smaller norm than this moves no predictor noticeably.
const VANISHING_AXIS: f64 = 0.01;

/// Randomised Sobol quadrature gets a warning if its Monte Carlo error in the slopes is over this many
/// times its target.
const MAX_ERROR_RATIO: f64 = 2.0;

/// By chance a normal axis gains about 1 in log-likelihood for each parameter of its density, and rarely this many times that.
const SIGNIFICANT_GAIN_RATIO: f64 = 2.0;

/// Where the effective number of a density's parameters is not known, this many coefficients count as one.
const COEFFICIENTS_PER_DEGREE_OF_FREEDOM: f64 = 3.0;

/// The report of the `optimum` of `model`, with its statistics and all its warnings. The stop reason
/// becomes `Diverging` if a column's slopes have a norm above [`SLOPE_LIMIT`]. Dispersions of 0 get a
/// warning only if `is_family_given`, which means that the user chose every column's family.
pub(super) fn report(
    model: &Model<'_>,
    optimum: &Optimum,
    is_family_given: bool,
) -> Result<Report> {
    let Optimum { columns, layout, solution, .. } = optimum;
    let patterns = &model.patterns;
    let at_limit = layout.steep_columns(&solution.point, SLOPE_LIMIT);
    let stop = if at_limit.is_empty() { solution.stop } else { Stop::Diverging };
    let mut report = Report::new(solution.objective(), stop, solution.iterations)
        .with_last_change(solution.distance, solution.tolerance);
    report.record("patterns", patterns.len() as f64);
    optimum.record_statistics(&mut report, patterns.rows, model.task.approximation);

    if !at_limit.is_empty() {
        let detail = format!(
            "the slope diverges: the likelihood still rises at the limit, about {SLOPE_LIMIT}, where it was held. \
             The response is nearly a step function of the latent, or repeats another column"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(at_limit), detail);
    }
    report.warnings.extend(inaccurate_quadrature(solution, model.task.criteria.max_nodes));
    report.warn_of_unscored(
        (0..model.task.data.rows()).filter(|&i| patterns.pattern_of_row[i].is_none()).collect(),
    );
    let components = optimum.distribution.mixture.as_ref().map_or(0, |mixture| mixture.roots.len());
    report.warnings.extend(checks::weak_identification(
        columns,
        *layout,
        patterns.rows,
        components,
    ));
    checks::warn_of_columns(&mut report, columns, model.task.data, patterns);
    // An approximation's own bias would pass for an excess.
    if model.task.approximation.is_none() {
        extreme_rows::warn_of_excess(&mut report, model, optimum);
    }
    warn_of_slopes(&mut report, optimum)?;
    warn_of_boundaries(&mut report, optimum, is_family_given);
    warn_of_gaussian_axes(&mut report, optimum);
    Ok(report)
}

/// The warning that `max_nodes` was too few, if the Monte Carlo error of `solution` is over
/// [`MAX_ERROR_RATIO`] times its target, or the error of a deterministic rule is over
/// [`MAX_QUADRATURE_ERROR`].
fn inaccurate_quadrature(solution: &Solution, max_nodes: usize) -> Option<Warning> {
    let shortfall = match solution.monte_carlo_error {
        Some(error) if error.slopes > MAX_ERROR_RATIO * error.target => format!(
            "their error moves the estimates by about {:.2} standard errors, against a target of {}",
            error.slopes, error.target
        ),
        None if solution.quadrature_error > MAX_QUADRATURE_ERROR => format!(
            "more nodes move a row's log-likelihood by {:.1e} on average, against a target of {ACCURACY:.0e}",
            solution.quadrature_error
        ),
        _ => return None,
    };
    let detail = format!(
        "the posteriors need more quadrature nodes than the limit of {max_nodes}: {shortfall}"
    );
    Some(
        Warning::new(WarningKind::Quadrature, Place::Whole, detail)
            .with_remedies([Remedy::increase("max_nodes"), Remedy::LowerRank]),
    )
}

/// Warns of extreme slopes on the standardised latent: a norm above [`SLOPE_LIMIT`], which also sets the
/// stop reason to `Diverging`; a discrete column's norm above [`STEEP_SLOPE`] despite a prior; and a
/// singular value below [`VANISHING_AXIS`].
fn warn_of_slopes(report: &mut Report, optimum: &Optimum) -> Result<()> {
    // A learned latent can spread out in place of a slope growing, which only shows at unit variance.
    let beyond_limit = optimum.layout.steep_columns(&optimum.point, SLOPE_LIMIT);
    if !beyond_limit.is_empty() && report.stop != Stop::Diverging {
        report.stop = Stop::Diverging;
        let detail = format!(
            "the slope diverges, beyond {SLOPE_LIMIT}: the response is nearly a step function of the latent, or the rows are too few"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(beyond_limit), detail);
    }
    let steep = optimum.steep_discrete_columns(STEEP_SLOPE);
    if optimum.penalty.is_some() && !steep.is_empty() && report.stop != Stop::Diverging {
        let detail = format!(
            "the slope is beyond {STEEP_SLOPE}, and may be finite only by the prior. \
             The response is nearly a step function of the latent, or repeats another column"
        );
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(steep), detail);
    }
    let singular_values = linalg::singular_values(optimum.layout.slopes(&optimum.point))?;
    if let Some(a) = singular_values.iter().position(|&value| value < VANISHING_AXIS) {
        let detail = format!(
            "the slopes of component {} are nearly 0, so its direction is arbitrary: the \
                data supports only rank {a}",
            a + 1
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
    Ok(())
}

/// Warns of noise variances at their lower bounds, and of dispersions of 0 if `is_family_given`, which
/// means that the user chose every column's family.
fn warn_of_boundaries(report: &mut Report, optimum: &Optimum, is_family_given: bool) {
    let columns = &optimum.columns;
    let auxiliary = optimum.layout.auxiliary(&optimum.point);
    let mut warn = |applies: &dyn Fn(&Column) -> bool, detail: &str, remedies: &[Remedy]| {
        let found: Vec<usize> = (0..columns.len())
            .filter(|&j| applies(&columns[j]) && columns[j].is_at_boundary(auxiliary))
            .collect();
        if !found.is_empty() {
            let warning = Warning::new(WarningKind::VarianceFloor, Place::columns(found), detail);
            report.warnings.push(warning.with_remedies(remedies.to_vec()));
        }
    };
    // Where one family was chosen for the whole table, some columns are bound to need no dispersion.
    warn(
        &|column| is_family_given && column.takes_offsets(),
        "the dispersion is 0, its boundary: given the latent, the counts vary no more than \
            Poisson ones. This is a valid estimate, but it has no standard error",
        &[],
    );
    warn(
        &|column| column.family == MarginalFamily::Gaussian,
        "the noise variance is at its floor, a Heywood case: the latent reproduces this \
            column exactly, as happens when another column duplicates it",
        &[Remedy::LowerRank, Remedy::DropColumns],
    );
    warn(
        &|column| column.is_robust() && column.coding.resolution == 0.0,
        "a noise variance is at its floor: cells are fitted exactly, as when a column repeats another or the rank is too high",
        &[],
    );
}

/// Warns if two or more independent axes gain no more over the normal density than chance would give.
///
/// By the project's own heuristic, that is a gain in log-likelihood below [`SIGNIFICANT_GAIN_RATIO`] ×
/// (ν/k + k − 1), where the densities of the k axes have ν effective parameters in all.
fn warn_of_gaussian_axes(report: &mut Report, optimum: &Optimum) {
    let gains = &optimum.axis_gains;
    let estimated = optimum.latent_parameter_count() as f64 / COEFFICIENTS_PER_DEGREE_OF_FREEDOM;
    let degrees_of_freedom = optimum.solution.latent_degrees_of_freedom.unwrap_or(estimated);
    // Each axis has also been rotated to the direction that gains most, which takes k − 1 angles.
    let k = gains.len() as f64;
    let by_chance = degrees_of_freedom / k + k - 1.0;
    let weak = (0..gains.len()).filter(|&a| gains[a] < SIGNIFICANT_GAIN_RATIO * by_chance);
    let names: Vec<String> = weak.map(|a| format!("c{}", a + 1)).collect();
    if names.len() > 1 {
        let detail = format!(
            "the latents of {} are too near to Gaussian for their axes to be identified: \
                any rotation among them fits about as well. The subspace is not affected",
            listed(&names)
        );
        report.warn(WarningKind::GaussianSources, Place::Whole, detail);
    }
}

/// The warning of cells of `rows` that are no level of their ordinal column. Each of the `columns` comes with its index in the table.
pub(super) fn unknown_levels<'a>(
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
    let detail = "the fitted data never had this value in this column, so it is treated as the nearest \
        value that did occur";
    (!cells.is_empty())
        .then(|| Warning::new(WarningKind::Input, Place::Cells(Input::Values, cells), detail))
}
