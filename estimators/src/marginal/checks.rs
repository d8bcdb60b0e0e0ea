//! What the data must be for a marginal fit to mean anything.

use faer::{Mat, MatRef};

use super::patterns::Patterns;
use crate::families::{Family, MarginalFamily};
use crate::interface::require_cells;
use crate::interface::{Data, Domain, Error, Input, Place, Report, Result, WarningKind};

/// The number of nodes grows as the power k of the grid's side.
pub(super) const HIGHEST_RANK: usize = 3;

/// Fewer rows than this that are all of one value are left unremarked.
const LEAST_EXTREME_ROWS: f64 = 8.0;

/// The family that `setting` means for `data`, whose cells are known to be in its domain.
pub(super) fn recognise(
    setting: MarginalFamily,
    data: &Data<'_>,
    has_offsets: bool,
) -> Result<Family> {
    let within = |low: f64, high: f64| {
        data.summaries().iter().all(|column| low <= column.min && column.max <= high)
    };
    match Family::named(setting) {
        Some(family) if has_offsets && !family.is_log_linear() => {
            Err(Error::setting("offset", "offsets belong to the Poisson family"))
        }
        Some(family) => Ok(family),
        None if has_offsets => Ok(Family::Poisson),
        None if within(0.0, 1.0) => Ok(Family::Bernoulli),
        None => {
            if within(1.0, 2.0) {
                let complaint = "is in data that holds only 1 and 2; recode binary answers as 0 and 1, or set `family=poisson` if they are counts";
                require_cells(Input::Values, data.values(), |y| y != 2.0, complaint)?;
            }
            Ok(Family::Poisson)
        }
    }
}

/// The intercepts and slopes, less the rotations that leave the likelihood alone.
pub(super) fn free_coefficients(d: usize, k: usize) -> usize {
    d * (k + 1) - k * (k - 1) / 2
}

/// How many probabilities d columns determine, if their values are bounded.
fn free_probabilities(family: Family, d: usize) -> usize {
    let largest = if family.domain() == Domain::Binary { Some(1) } else { family.largest() };
    largest
        .map_or(usize::MAX, |largest| (largest as usize + 1).saturating_pow(d.min(30) as u32) - 1)
}

pub(super) fn refuse_unfittable(family: Family, data: &Data<'_>, rank: usize) -> Result<()> {
    let d = data.columns();
    if rank > HIGHEST_RANK {
        return Err(Error::rank(format!(
            "`marginal` integrates over a grid and takes ranks 1 to {HIGHEST_RANK}; for rank {rank} use \
             `logistic` (binary data) or `poisson` (counts), which are not consistent but take any rank"
        )));
    }
    let is_at_bound = |&j: &usize| family.link(data.summaries()[j].max).is_infinite();
    let unbounded: Vec<usize> = data.constant_columns().into_iter().filter(is_at_bound).collect();
    if !unbounded.is_empty() {
        let detail = "every observed value is the same, so the intercept is infinite and the slopes are undefined; drop what never varies";
        return Err(Error::data(detail).at(Place::columns(unbounded)));
    }
    let (parameters, probabilities) = (free_coefficients(d, rank), free_probabilities(family, d));
    if parameters > probabilities {
        let detail = format!(
            "too few columns for rank {rank}: there are {parameters} parameters for {probabilities} free cell probabilities"
        );
        return Err(Error::rank(detail).at(Place::columns(0..d)));
    }
    Ok(())
}

/// Warns where the data cannot determine a fit of rank `k` with this many `bumps`, or belies its family.
pub(super) fn warn_of_data(
    report: &mut Report,
    family: Family,
    data: &Data<'_>,
    patterns: &Patterns,
    (k, bumps): (usize, usize),
) {
    let d = data.columns();
    report.warn_of_unscored((0..data.rows()).filter(|&i| patterns.of_row[i].is_none()).collect());
    let parameters = free_coefficients(d, k) + bumps.saturating_sub(1);
    let doubt = match family.domain() {
        Domain::Binary if (d - k).pow(2) < d + k => Some(format!(
            "the associations of pairs of {d} binary columns cannot determine rank {k}, so the slopes rest on the shape of the logistic curve"
        )),
        _ if parameters > free_probabilities(family, d) => Some(format!(
            "{d} columns have {} free cell probabilities, too few to determine both the slopes and the latent distribution; \
             other slopes fit as well, unless `latent=normal` is assumed",
            free_probabilities(family, d)
        )),
        _ if patterns.rows <= free_coefficients(d, k) / d => Some(format!(
            "{} rows cannot determine {} parameters for each column",
            patterns.rows,
            k + 1
        )),
        _ => None,
    };
    if let Some(detail) = doubt {
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
    let apart = unlinked_columns(patterns);
    if !apart.is_empty() {
        let detail = "no chain of shared rows leads to the first column, so the slopes are not tied to its latent";
        report.warn(WarningKind::NotIdentified, Place::columns(apart), detail);
    }
    let narrow: Vec<usize> = (0..d)
        .filter(|&j| family.is_log_linear() && is_underdispersed(data, patterns, j))
        .collect();
    if !narrow.is_empty() {
        let detail = "fitted as Poisson counts, but the variance is well below the mean, which that model cannot produce; \
                      if the data is binary or a rating scale, check its coding";
        report.warn(WarningKind::Input, Place::columns(narrow), detail);
    }
}

/// Whether the variance is below the mean by a fifth, and by four standard errors.
fn is_underdispersed(data: &Data<'_>, patterns: &Patterns, j: usize) -> bool {
    let column = data.summaries()[j];
    let square = |p: usize| {
        f64::from(patterns.exposure(j, p) > 0.0) * (patterns.values[(j, p)] - column.mean).powi(2)
    };
    let observed = column.observed as f64;
    let variance = patterns.mean(square) * patterns.rows as f64 / observed;
    variance < column.mean * (1.0 - (4.0 * (2.0 / observed).sqrt()).max(0.2))
}

/// The columns that no chain of jointly observed cells links to the first.
fn unlinked_columns(patterns: &Patterns) -> Vec<usize> {
    let exposures = &patterns.exposures;
    let mut linked = vec![false; exposures.nrows()];
    linked[0] = true;
    loop {
        let before = linked.clone();
        for pattern in exposures.col_iter() {
            if pattern.iter().zip(&linked).any(|(&exposure, &linked)| linked && exposure > 0.0) {
                linked.iter_mut().zip(pattern.iter()).for_each(|(linked, &e)| *linked |= e > 0.0);
            }
        }
        if linked == before {
            return (0..linked.len()).filter(|&j| !linked[j]).collect();
        }
    }
}

/// Warns of values that were guessed to be counts, and look like ratings.
pub(super) fn warn_of_ratings(report: &mut Report, family: Family, data: &Data<'_>) {
    let largest = data.summaries().iter().map(|column| column.max).fold(0.0, f64::max);
    if family != Family::Poisson || largest > 10.0 {
        return;
    }
    // Counts thin out towards their largest value. Ratings stop at the end of their scale, in every column.
    let is_capped = |&j: &usize| {
        let at = |value: f64| data.values().col(j).iter().filter(|&&y| y == value).count();
        let (top, below) = (at(largest), at(largest - 1.0));
        top >= 12 && 3 * top >= below && below > 0
    };
    let capped: Vec<usize> = (0..data.columns()).filter(is_capped).collect();
    if 2 * capped.len() >= data.columns() {
        let detail = format!(
            "the values stop short at {largest}, as ratings or partial credit do, yet they were fitted as Poisson counts, \
             which have no top; `--set family=poisson` says that they are counts"
        );
        report.warn(WarningKind::Input, Place::columns(capped), detail);
    }
}

/// Warns if far more rows are all 0, or in binary data all 1, than the fit expects.
pub(super) fn warn_of_extreme_rows(
    report: &mut Report,
    family: Family,
    patterns: &Patterns,
    coefficients: &[f64],
    (nodes, weights): (MatRef<'_, f64>, &[f64]),
) {
    let (d, width, n) = (patterns.columns(), nodes.ncols() + 1, patterns.rows as f64);
    for value in [0.0, 1.0].into_iter().take(if family.domain() == Domain::Binary { 2 } else { 1 })
    {
        let is_all = |p: usize| {
            (0..d).all(|j| patterns.exposure(j, p) == 0.0 || patterns.values[(j, p)] == value)
        };
        let found = n * patterns.mean(|p| f64::from(is_all(p)));
        if found < LEAST_EXTREME_ROWS {
            continue;
        }
        // The chance of such a row depends on a row's gaps and offset, so it is averaged over a sample of rows.
        let sample = patterns.thinned(
            if patterns.exposures.norm_max() == patterns.exposures.as_ref().min().unwrap_or(0.0) {
                1
            } else {
                64
            },
        );
        let sample = sample.as_ref().unwrap_or(patterns);
        let naturals = Mat::from_fn(nodes.nrows(), d, |q, j| {
            coefficients[j * width]
                + (1..width).map(|c| coefficients[j * width + c] * nodes[(q, c - 1)]).sum::<f64>()
        });
        let chance = |p: usize| {
            let (mut losses, mut unused) = (vec![0.0; weights.len()], vec![0.0; weights.len()]);
            for j in (0..d).filter(|&j| sample.exposure(j, p) > 0.0) {
                let mut x: Vec<f64> =
                    naturals.col_as_slice(j).iter().map(|x| x + sample.offset(p)).collect();
                family.at_nodes((value, 1.0), &mut x, &mut losses, &mut unused);
            }
            losses.iter().zip(weights).map(|(loss, weight)| weight * (-loss).exp()).sum::<f64>()
        };
        let expected = n * sample.mean(chance);
        if found > 1.05 * expected + 2.5 * (expected * (1.0 - expected / n)).sqrt() + 3.0 {
            let rows = (0..patterns.of_row.len())
                .filter(|&i| patterns.of_row[i].is_some_and(|p| is_all(p as usize)));
            let detail = format!(
                "{found:.0} rows are all {value}, where the fit expects {expected:.0}. Such rows steepen every slope; \
                 if they stand for absent or careless respondents, blank or drop them"
            );
            report.warn(WarningKind::Heap, Place::rows(rows), detail);
        }
    }
}
