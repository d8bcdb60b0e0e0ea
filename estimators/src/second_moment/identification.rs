//! Whether the off-diagonal determines the loadings.

use faer::{Mat, MatRef};

use super::off_diagonal::{OffDiagonal, Solution};
use crate::compare::subspace_error;
use crate::core::{Error, Place, Report, Result, Stop, WarningKind};

/// Ledermann's bound: no more parameters than covariances.
pub(super) fn require_identifiable(d: usize, rank: usize) -> Result<()> {
    let identifiable = |k: usize| k < d && (d - k).pow(2) >= d + k;
    if identifiable(rank) {
        return Ok(());
    }
    let largest = match (1..d).rfind(|&k| identifiable(k)) {
        Some(k) => format!("the largest rank is {k}"),
        None => "at least 3 are needed".to_owned(),
    };
    let parameters = (d * rank).saturating_sub(rank * (rank - 1) / 2);
    let covariances = d * d.saturating_sub(1) / 2;
    Err(Error::rank(format!(
        "rank {rank} cannot be identified: it has {parameters} parameters for {covariances} covariances; with {d} varying columns {largest}"
    )))
}

pub(super) fn warn_of_identification(
    report: &mut Report,
    covariance: MatRef<'_, f64>,
    best: &Solution,
    agreeing: &[Solution],
) -> Result<()> {
    let differs = |other: &&Solution| {
        let error = subspace_error(best.loadings.as_ref(), other.loadings.as_ref());
        other.stop.is_ok() && error.is_ok_and(|error| error > SAME_SUBSPACE)
    };
    if best.stop == Stop::Diverging {
        let columns = OffDiagonal::new(covariance, &[]).runaway_columns(best.loadings.as_ref());
        let detail = "the loadings grow without bound, and no start found a minimum; `--set bounded=true` has one";
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(columns), detail);
    } else if best.singular {
        let detail = "the loadings are not identified: they can move without changing any covariance; try a lower rank";
        report.warn(
            WarningKind::NotIdentified,
            Place::columns(OffDiagonal::free_columns(best.loadings.as_ref())?),
            detail,
        );
    } else if let Some(other) = agreeing.iter().find(differs) {
        let detail = "the loadings are not identified: starts that fit equally well span different subspaces";
        report.warn(
            WarningKind::NotIdentified,
            Place::columns(differing_columns(covariance, best, other)),
            detail,
        );
    }
    Ok(())
}

/// Equally good subspaces further apart than this are different answers.
const SAME_SUBSPACE: f64 = 1e-3;

/// The columns whose common variances differ between two solutions.
fn differing_columns(covariance: MatRef<'_, f64>, one: &Solution, other: &Solution) -> Vec<usize> {
    let gap =
        |j: usize| one.loadings.row(j).squared_norm_l2() - other.loadings.row(j).squared_norm_l2();
    (0..covariance.nrows()).filter(|&j| gap(j).abs() > SAME_SUBSPACE * covariance[(j, j)]).collect()
}

/// Refuses columns that are seen with fewer than `rank` others, or that no chain of pairs links to the first.
pub(super) fn require_linked(d: usize, unseen: &[(usize, usize)], rank: usize) -> Result<()> {
    if unseen.is_empty() {
        return Ok(());
    }
    let mut seen = Mat::from_fn(d, d, |i, j| i != j);
    unseen.iter().for_each(|&(i, j)| (seen[(i, j)], seen[(j, i)]) = (false, false));
    let (mut apart, mut reached): (Vec<usize>, _) = ((1..d).collect(), vec![0]);
    while let Some(i) = reached.pop() {
        reached.extend(apart.extract_if(.., |j| seen[(i, *j)]));
    }
    let lonely: Vec<usize> =
        (0..d).filter(|&j| seen.col(j).iter().filter(|&&is| is).count() < rank).collect();
    let (columns, cause) = match (lonely.is_empty(), apart.is_empty()) {
        (false, _) => (
            lonely,
            format!("it is observed together with fewer than {rank} other column(s); drop it"),
        ),
        (_, false) => (
            apart,
            "no chain of columns observed together leads to the first column; fit each group apart"
                .to_owned(),
        ),
        _ => return Ok(()),
    };
    Err(Error::data(format!("the loadings are not identified: {cause}"))
        .at(Place::columns(columns)))
}

/// Standard deviations further apart than this leave the smaller columns' products under the rounding of the larger ones' fit.
const HOPELESS_SCALES: f64 = 1e6;

/// The least positive variance, or 1 if that is less.
pub(super) fn least_scale(covariance: MatRef<'_, f64>) -> f64 {
    covariance
        .diagonal()
        .column_vector()
        .iter()
        .copied()
        .filter(|&variance| variance > 0.0)
        .fold(1.0, f64::min)
}

/// Names the columns that are too small beside the others to have a say.
pub(super) fn warn_of_scales(report: &mut Report, covariance: MatRef<'_, f64>) {
    let variances = covariance.diagonal().column_vector();
    let least = variances.norm_max() / HOPELESS_SCALES.powi(2);
    let small: Vec<usize> =
        (0..variances.nrows()).filter(|&j| variances[j] > 0.0 && variances[j] < least).collect();
    let is_doubtful =
        !report.stop.is_ok() || report.starts_agreeing == 1 || !report.warnings.is_empty();
    if !small.is_empty() && is_doubtful {
        let detail = format!(
            "the scale is over {HOPELESS_SCALES:.0e} times smaller than the largest column's, so the objective hardly \
             feels these loadings and its minimum cannot be confirmed; use `--standardize`"
        );
        report.warnings.retain(|warning| warning.kind() == WarningKind::NotConverged);
        report.warn(WarningKind::NotConverged, Place::columns(small), detail);
        report.stop = Stop::Stalled;
    }
}
