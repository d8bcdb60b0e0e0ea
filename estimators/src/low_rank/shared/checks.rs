//! The input errors and warnings that the dense and the sparse solver share.

use crate::core::{Error, Input, Place, Remedy, Report, Result, Stop, WarningKind};

/// An unobserved cell is an extrapolation if its fitted value is over this many spreads from its
/// column's centre. A spread is the scale of the column's observed values, such as their standard
/// deviation.
pub(crate) const EXTRAPOLATION_SPREADS: f64 = 10.0;

/// At this many spreads, an unpenalised fit is taken to diverge.
const DIVERGENCE_SPREADS: f64 = 1e3;

/// A component is rounding error if its root mean square in the standardised cells is below this.
const VANISHED_SIZE: f64 = 1e-7;

/// The same threshold under a ridge, where a vanishing component nears zero only as fast as the fit converges.
const VANISHED_SIZE_UNDER_RIDGE: f64 = 1e-5;

/// Returns an error if `usable_rows` is below `rank`, or below `rank` + 1 with an `intercept`.
/// `usable_rows` counts the rows with at least `min_cells` cells of positive weight.
pub(crate) fn require_rows(
    usable_rows: f64,
    min_cells: usize,
    rank: usize,
    intercept: bool,
) -> Result<()> {
    let needed = rank + usize::from(intercept);
    if usable_rows < needed as f64 {
        return Err(Error::rank(format!(
            "rank {rank} needs {needed} rows with at least {min_cells} cell(s) of positive weight, and there are {usable_rows}"
        )));
    }
    Ok(())
}

/// Returns an error that names the `empty` columns, if there are any. These are the columns with no cell
/// of positive weight in the rows that are fitted.
pub(crate) fn refuse_empty_columns(empty: Vec<usize>) -> Result<()> {
    if empty.is_empty() {
        return Ok(());
    }
    let detail = "no cell is observed with a positive weight in a row that can be scored";
    Err(Error::data(detail).at(Place::columns(empty)))
}

/// Warns of any `columns` that have fewer observed cells than `parameters`.
pub(crate) fn warn_of_underdetermined_columns(
    columns: Vec<usize>,
    parameters: usize,
    report: &mut Report,
) {
    if !columns.is_empty() {
        let detail = format!(
            "fewer than {parameters} cells are observed, too few to determine the loadings"
        );
        let remedies = [Remedy::LowerRank, Remedy::increase("ridge")];
        report.warn_with_remedies(
            WarningKind::NotIdentified,
            Place::columns(columns),
            detail,
            remedies,
        );
    }
}

/// Warns of the columns outside the largest connected component, if they are more than `tolerated_fraction` of all d.
///
/// Two columns are connected if some row observes both. `rows` yields the observed columns of each row.
pub(crate) fn warn_of_disconnected_columns(
    d: usize,
    rows: impl Iterator<Item = impl Iterator<Item = usize>>,
    tolerated_fraction: f64,
    report: &mut Report,
) {
    let components = connected_components(d, rows);
    let mut sizes = vec![0_usize; d];
    for &component in &components {
        sizes[component] += 1;
    }
    let largest = (0..d).rev().max_by_key(|&component| sizes[component]);
    let disconnected: Vec<usize> = (0..d).filter(|&j| Some(components[j]) != largest).collect();
    if disconnected.len() as f64 > tolerated_fraction * d as f64 {
        let detail = "no row links these columns to the others, so the two groups' loadings cannot be \
                      compared and the cells between them are arbitrary";
        report.warn(WarningKind::NotIdentified, Place::columns(disconnected), detail);
    }
}

/// Labels each of d columns with one column of its connected component, by union-find.
fn connected_components(
    d: usize,
    rows: impl Iterator<Item = impl Iterator<Item = usize>>,
) -> Vec<usize> {
    fn find_root(parents: &mut [usize], mut j: usize) -> usize {
        while parents[j] != j {
            parents[j] = parents[parents[j]];
            j = parents[j];
        }
        j
    }

    let mut parents: Vec<usize> = (0..d).collect();
    let mut components = d;
    for mut observed in rows {
        let Some(first) = observed.next() else { continue };
        let root = find_root(&mut parents, first);
        for j in observed {
            let other_root = find_root(&mut parents, j);
            if other_root != root {
                parents[other_root] = root;
                components -= 1;
            }
        }
        if components == 1 {
            break;
        }
    }
    (0..d).map(|j| find_root(&mut parents, j)).collect()
}

/// An unobserved cell whose fitted value lies far outside its column's observed values.
pub(crate) struct ExtrapolatedCell {
    pub row: usize,
    pub column: usize,
    /// The distance from the column's centre, in units of the column's spread.
    pub distance: f64,
}

/// Warns of the extrapolated `cells`. If `ridge` is 0 and some lie beyond [`DIVERGENCE_SPREADS`], it
/// reports only those, and sets the stop reason to `Diverging`.
pub(crate) fn warn_of_extrapolation(cells: &[ExtrapolatedCell], ridge: f64, report: &mut Report) {
    let place_beyond = |distance: f64| {
        let beyond = cells.iter().filter(|cell| cell.distance > distance);
        let mut positions: Vec<_> = beyond.map(|cell| (cell.row, cell.column)).collect();
        positions.sort_unstable();
        positions.dedup();
        Place::Cells(Input::Values, positions)
    };
    let remedies = [Remedy::increase("ridge"), Remedy::LowerRank];
    if ridge == 0.0 && cells.iter().any(|cell| cell.distance > DIVERGENCE_SPREADS) {
        let detail =
            "the fit diverges to infinity in this unobserved cell, so the loss has no minimum";
        mark_diverging(report, place_beyond(DIVERGENCE_SPREADS), detail, remedies);
    } else if !cells.is_empty() {
        let detail = format!(
            "the fitted value of this unobserved cell is over {EXTRAPOLATION_SPREADS} \
                times further out than is usual in its column, so the observed cells hardly \
                determine it"
        );
        report.warn_with_remedies(WarningKind::OutlyingCells, place_beyond(0.0), detail, remedies);
    }
}

/// Warns if some of the `singular_values` of the standardised UVᵀ are effectively 0: if σ/√`cells` is at
/// most [`VANISHED_SIZE`], or [`VANISHED_SIZE_UNDER_RIDGE`] under a positive `ridge`. `cells` is n × d.
pub(crate) fn warn_of_vanished_components(
    singular_values: &[f64],
    cells: f64,
    ridge: f64,
    report: &mut Report,
) {
    let threshold = if ridge > 0.0 { VANISHED_SIZE_UNDER_RIDGE } else { VANISHED_SIZE };
    let remaining =
        singular_values.iter().filter(|&&value| value > threshold * cells.sqrt()).count();
    let rank = singular_values.len();
    if remaining < rank {
        let cause = if ridge > 0.0 { "the ridge leaves" } else { "the data has" };
        let detail = format!(
            "{cause} only {remaining} of the {rank} component(s), so the directions of the rest are arbitrary"
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}

/// Marks the fit as diverging if there are any `columns` with an infinite intercept.
pub(crate) fn warn_of_infinite_intercepts(columns: &[usize], report: &mut Report) {
    if !columns.is_empty() {
        let detail =
            "the column is the same extreme value throughout, so its intercept is infinite";
        mark_diverging(
            report,
            Place::columns(columns.iter().copied()),
            detail,
            [Remedy::DropColumns],
        );
    }
}

/// Sets the stop reason to `Diverging`, and adds a warning that there is no finite optimum in place of
/// any about convergence and local minima.
pub(crate) fn mark_diverging(
    report: &mut Report,
    place: Place,
    detail: &str,
    remedies: impl IntoIterator<Item = Remedy>,
) {
    let superseded = [WarningKind::NotConverged, WarningKind::LocalMinima];
    report.warnings.retain(|warning| !superseded.contains(&warning.kind()));
    report.stop = Stop::Diverging;
    report.warn_with_remedies(WarningKind::NoFiniteOptimum, place, detail, remedies);
}
