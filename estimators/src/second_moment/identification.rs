//! Checks of whether the off-diagonal of a covariance S identifies the loadings L of the model
//! S = LLᵀ + Ψ, where Ψ is diagonal.
//!
//! A solution minimises the squared off-diagonal entries of S − LLᵀ from one start. The communality
//! of column j is ‖lⱼ‖², the part of its variance that the factors explain.
//!
//! For d columns and rank k, the condition (d − k)² ≥ d + k is necessary. A sufficient condition is
//! that, after any one row of L is deleted, two disjoint sets of rows remain that each have rank k.

use faer::{Mat, MatRef};

use super::off_diagonal::{OffDiagonal, Solution};
use crate::compare::subspace_error;
use crate::core::{Error, Place, Remedy, Report, Result, Stop, WarningKind};

/// Refuses a `rank` k above Ledermann's bound (d − k)² ≥ d + k, beyond which d columns have fewer
/// covariances than the model has parameters.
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

/// Adds at most one warning to `report`: that the `best` solution diverges, that its Gauss-Newton
/// equations are singular, or that one of the `agreeing` solutions, which reached the same
/// objective from other starts, spans a different subspace.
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
        let columns = OffDiagonal::new(covariance, &[]).diverging_columns(best.loadings.as_ref());
        let detail = "the loadings grow without bound, and no start found a minimum";
        let remedies = [Remedy::set("bounded", true)];
        report.warn_with_remedies(
            WarningKind::NoFiniteOptimum,
            Place::columns(columns),
            detail,
            remedies,
        );
    } else if best.singular {
        let columns = OffDiagonal::unidentified_columns(best.loadings.as_ref())?;
        let detail =
            "the loadings are not identified: they can move without changing any covariance";
        report.warn_with_remedies(
            WarningKind::NotIdentified,
            Place::columns(columns),
            detail,
            [Remedy::LowerRank],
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

/// The columns whose communalities differ between two solutions by more than [`SAME_SUBSPACE`]
/// times their variance.
fn differing_columns(covariance: MatRef<'_, f64>, one: &Solution, other: &Solution) -> Vec<usize> {
    let difference =
        |j: usize| one.loadings.row(j).squared_norm_l2() - other.loadings.row(j).squared_norm_l2();
    (0..covariance.nrows())
        .filter(|&j| difference(j).abs() > SAME_SUBSPACE * covariance[(j, j)])
        .collect()
}

/// Refuses data in which a column has defined covariances with fewer than `rank` others, or in
/// which the graph of defined covariances is not connected.
pub(super) fn require_connected(
    d: usize,
    undefined_pairs: &[(usize, usize)],
    rank: usize,
) -> Result<()> {
    if undefined_pairs.is_empty() {
        return Ok(());
    }
    let mut is_defined = Mat::from_fn(d, d, |i, j| i != j);
    for &(i, j) in undefined_pairs {
        is_defined[(i, j)] = false;
        is_defined[(j, i)] = false;
    }
    let partners = |j: usize| is_defined.col(j).iter().filter(|&&defined| defined).count();
    let underdetermined: Vec<usize> = (0..d).filter(|&j| partners(j) < rank).collect();
    if !underdetermined.is_empty() {
        let detail = format!(
            "the loadings are not identified: it is observed together with fewer than {rank} other column(s)"
        );
        let error = Error::data(detail).at(Place::columns(underdetermined));
        return Err(error.with_remedy(Remedy::DropColumns));
    }

    // A depth-first search from the first column removes every column that it reaches.
    let mut disconnected: Vec<usize> = (1..d).collect();
    let mut stack = vec![0];
    while let Some(i) = stack.pop() {
        stack.extend(disconnected.extract_if(.., |j| is_defined[(i, *j)]));
    }
    if !disconnected.is_empty() {
        let detail = "the loadings are not identified: no chain of columns observed together leads to \
            the first column; fit each group separately";
        return Err(Error::data(detail).at(Place::columns(disconnected)));
    }
    Ok(())
}

/// If standard deviations are further apart than this, the smaller columns' covariances are lost in
/// the rounding of the larger ones' fit.
const MAX_SCALE_RATIO: f64 = 1e6;

/// The smallest positive variance, or 1 if that is less.
pub(super) fn smallest_variance(covariance: MatRef<'_, f64>) -> f64 {
    covariance
        .diagonal()
        .column_vector()
        .iter()
        .copied()
        .filter(|&variance| variance > 0.0)
        .fold(1.0, f64::min)
}

/// Warns of the columns whose standard deviation is over [`MAX_SCALE_RATIO`] times smaller than the
/// largest, since they hardly affect the objective.
///
/// It does so only if the fit is already in doubt: it did not converge, only one start reached its
/// minimum, or it has a warning. It then also sets the stop reason to `Stalled`, and removes all
/// earlier warnings except those of non-convergence.
pub(super) fn warn_of_scales(report: &mut Report, covariance: MatRef<'_, f64>) {
    let variances = covariance.diagonal().column_vector();
    let threshold = variances.norm_max() / MAX_SCALE_RATIO.powi(2);
    let small: Vec<usize> = (0..variances.nrows())
        .filter(|&j| variances[j] > 0.0 && variances[j] < threshold)
        .collect();
    let is_doubtful =
        !report.stop.is_ok() || report.starts_agreeing == 1 || !report.warnings.is_empty();
    if !small.is_empty() && is_doubtful {
        let detail = format!(
            "the scale is over {MAX_SCALE_RATIO:.0e} times smaller than the largest column's, so the objective hardly \
             depends on these loadings and its minimum cannot be confirmed"
        );
        report.warnings.retain(|warning| warning.kind() == WarningKind::NotConverged);
        report.warn_with_remedies(
            WarningKind::NotConverged,
            Place::columns(small),
            detail,
            [Remedy::Standardize],
        );
        report.stop = Stop::Stalled;
    }
}
