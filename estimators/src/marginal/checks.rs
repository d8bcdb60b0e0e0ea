//! What the data must be for a marginal fit to mean anything.

use super::patterns::Patterns;
use crate::families::{Family, MarginalFamily};
use crate::interface::{Data, Domain, Error, Input, Place, Report, Result, WarningKind, require};

/// The number of nodes grows as the power k of the grid's side.
pub(super) const HIGHEST_RANK: usize = 3;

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
        Some(family) => family.check_support(data).map(|()| family),
        None if has_offsets => Ok(Family::Poisson),
        None if within(0.0, 1.0) => Ok(Family::Bernoulli),
        None => {
            if within(1.0, 2.0) {
                let complaint = "is in data that holds only 1 and 2; recode binary answers as 0 and 1, or set `family=poisson` if they are counts";
                require(Input::Values, data.values(), |y| y != 2.0, complaint)?;
            }
            Ok(Family::Poisson)
        }
    }
}

/// The intercepts and slopes, less the rotations that leave the likelihood alone.
pub(super) fn free_coefficients(d: usize, k: usize) -> usize {
    d * (k + 1) - k * (k - 1) / 2
}

/// How many probabilities d binary columns determine.
fn free_probabilities(d: usize) -> usize {
    (1 << d.min(30)) - 1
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
    let (parameters, probabilities) = (free_coefficients(d, rank), free_probabilities(d));
    if family.domain() == Domain::Binary && parameters > probabilities {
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
        Domain::Binary if parameters > free_probabilities(d) => Some(format!(
            "{d} binary columns have {} free cell probabilities, too few to determine both the slopes and the latent distribution; \
             other slopes fit as well, unless `latent=normal` is assumed",
            free_probabilities(d)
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
