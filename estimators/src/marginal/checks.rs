//! Checks that the settings are compatible, that the data identifies the model, and that each column suits
//! its family.
//!
//! The model has d columns and a latent of k dimensions, its rank.

use super::columns::{Column, Columns};
use super::latent::{MAX_GRID_RANK, MAX_RANK, MarginalLatent};
use super::parameters::ParameterLayout;
use super::patterns::Patterns;
use crate::core::{Data, Error, Offset, Place, Remedy, Report, Result, Warning, WarningKind};
use crate::likelihood::MarginalFamily;

/// An ordinal level is *common* if this many rows have it. A level between common ones is seldom absent by
/// chance.
const COMMON_LEVEL_ROWS: usize = 50;

/// The number of cells of the columns' joint contingency table, less 1. It saturates near `usize::MAX` if a
/// column's values are not bounded.
fn free_probabilities(columns: &Columns) -> usize {
    let values = |column: &Column| match column.family.description().largest {
        _ if column.is_item() => column.coding.levels.len(),
        Some(largest) => largest as usize + 1,
        None => usize::MAX,
    };
    columns.iter().map(values).fold(1, usize::saturating_mul) - 1
}

/// Whether the rank is above Ledermann's bound, (d − k)² < d + k, so that the associations of pairs of
/// columns cannot identify the slopes.
fn exceeds_ledermann_bound(layout: ParameterLayout) -> bool {
    (layout.columns - layout.rank).pow(2) < layout.columns + layout.rank
}

/// Refuses a rank that is too high for the `latent`, and row totals as offsets unless all `families` are
/// for counts.
pub(super) fn refuse_settings(
    families: &[MarginalFamily],
    latent: MarginalLatent,
    rank: usize,
    offset: &Offset,
) -> Result<()> {
    if rank > MAX_RANK {
        return Err(Error::rank(format!(
            "`marginal` supports ranks 1 to {MAX_RANK}; {rank} was requested"
        )));
    }
    if rank > MAX_GRID_RANK && latent == MarginalLatent::Learned {
        let error = Error::rank(format!(
            "a learned latent distribution supports only ranks 1 to {MAX_GRID_RANK}, not {rank}"
        ));
        return Err(error.with_remedies([
            Remedy::set("latent", "independent"),
            Remedy::set("latent", "normal"),
        ]));
    }
    if *offset == Offset::RowTotals && !families.iter().all(|family| family.accepts().offsets) {
        return Err(Error::setting(
            "offset",
            "`row-totals` needs every column to be a count; give the offsets as a column",
        ));
    }
    Ok(())
}

/// Refuses a `rank` that so few `columns` cannot identify from any number of rows.
///
/// That is so with more parameters than free cell probabilities, in Gaussian factor analysis above
/// Ledermann's bound, and at k = d if any column is continuous.
pub(super) fn refuse_unidentified(
    columns: &Columns,
    latent: MarginalLatent,
    rank: usize,
) -> Result<()> {
    let d = columns.len();
    let layout = ParameterLayout::new(columns, rank);
    let parameters = layout.free_count();
    let probabilities = free_probabilities(columns);
    let is_factor_analysis = columns.common_family() == Some(MarginalFamily::Gaussian)
        && matches!(latent, MarginalLatent::Normal | MarginalLatent::Auto);
    let reason = if parameters > probabilities {
        format!("there are {parameters} parameters for {probabilities} free cell probabilities")
    } else if is_factor_analysis && exceeds_ledermann_bound(layout) {
        format!(
            "there are {parameters} parameters for {} means, variances and covariances",
            d * (d + 3) / 2
        )
    } else if rank == d && columns.iter().any(Column::is_continuous) {
        "the latents would explain all the variance, and leave none for the noise".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::rank(format!("too few columns for rank {rank}: {reason}")).at(Place::columns(0..d)))
}

/// The warning that the data may not identify the fit, if one applies. `components` is the number of
/// mixture components of a learned latent, or 0 for any other latent.
///
/// It applies above Ledermann's bound, unless a column's noise is robust or is fixed by its mean as a Poisson
/// count's is. It also applies when the parameters and the mixture weights outnumber the free cell
/// probabilities, and when the `rows` are no more than the free coefficients per column.
pub(super) fn weak_identification(
    columns: &Columns,
    layout: ParameterLayout,
    rows: usize,
    components: usize,
) -> Option<Warning> {
    let ParameterLayout { columns: d, rank: k, .. } = layout;
    let warning = |detail: String| Warning::new(WarningKind::NotIdentified, Place::Whole, detail);
    let has_free_noise =
        |column: &Column| (column.is_item() || !column.auxiliary.is_empty()) && !column.is_robust();
    let probabilities = free_probabilities(columns);
    if exceeds_ledermann_bound(layout) && columns.common_family() == Some(MarginalFamily::Bernoulli)
    {
        Some(warning(format!(
            "the associations of pairs of {d} binary columns cannot determine rank {k}, so \
                the slopes are identified only by the shape of the logistic curve"
        )))
    } else if exceeds_ledermann_bound(layout) && columns.iter().all(has_free_noise) {
        Some(warning(format!(
            "the associations of pairs of {d} columns cannot determine rank {k}, so the \
                slopes are identified only by the shapes of their distributions"
        )))
    } else if layout.free_count() + components.saturating_sub(1) > probabilities {
        let detail = format!(
            "{d} columns have {probabilities} free cell probabilities, too few to determine both the slopes and the latent distribution, so other slopes fit as well"
        );
        Some(warning(detail).with_remedy(Remedy::set("latent", "normal")))
    } else if rows <= layout.free_coefficient_count() / d {
        Some(warning(format!(
            "{rows} rows cannot determine {} parameters for each column",
            layout.block_size()
        )))
    } else {
        None
    }
}

/// Warns of columns that no chain of jointly observed cells links to the first, of underdispersed columns
/// that are fitted as counts, and of ordinal columns in which a level never occurs.
pub(super) fn warn_of_columns(
    report: &mut Report,
    columns: &Columns,
    data: &Data<'_>,
    patterns: &Patterns,
) {
    let unlinked = unlinked_columns(patterns);
    if !unlinked.is_empty() {
        let detail = "no chain of columns observed in the same rows leads to the first column, so these \
            slopes cannot be related to the same latent";
        report.warn(WarningKind::NotIdentified, Place::columns(unlinked), detail);
    }
    let mut underdispersed = data.classification().underdispersed_columns().to_vec();
    underdispersed.retain(|&j| columns[j].takes_offsets());
    if !underdispersed.is_empty() {
        let detail = "fitted as counts, but the variance is well below the mean, which that model cannot produce. \
            These may be binary answers or ratings, so look at their coding";
        let warning = Warning::new(WarningKind::Input, Place::columns(underdispersed), detail);
        report.warnings.push(warning.with_remedy(Remedy::set("family", "ordinal")));
    }
    let with_unused_levels = columns_with_unused_levels(columns, data);
    if !with_unused_levels.is_empty() {
        let detail = "no row has one of the scale's values, so that value has no threshold: `d1`, `d2`, \
            … lie between the values that do occur";
        report.warn(WarningKind::Input, Place::columns(with_unused_levels), detail);
    }
}

/// The ordinal columns in which a level never occurs although its neighbours each have
/// [`COMMON_LEVEL_ROWS`] rows.
///
/// By the project's own heuristic, a level is expected if it is a whole number skipped by a column that
/// elsewhere has steps of 1, or if it belongs to a longer scale that at least half of the ordinal columns
/// share.
fn columns_with_unused_levels(columns: &Columns, data: &Data<'_>) -> Vec<usize> {
    let ordinal: Vec<usize> =
        (0..columns.len()).filter(|&j| columns[j].family == MarginalFamily::Ordinal).collect();
    let scales = || ordinal.iter().map(|&j| &columns[j].coding.levels);
    let is_usual =
        |scale: &&Vec<f64>| 2 * scales().filter(|other| other == scale).count() >= ordinal.len();
    let usual_scale = scales().filter(is_usual).max_by_key(|scale| scale.len());
    let has_unused_level = |&j: &usize| {
        let levels = &columns[j].coding.levels;
        let is_common = |level: &f64| {
            data.values().col(j).iter().filter(|&y| y == level).count() >= COMMON_LEVEL_ROWS
        };
        let has_common_neighbours = |absent: &f64| {
            let above = levels.partition_point(|level| level < absent);
            levels[above.saturating_sub(1)..levels.len().min(above + 1)].iter().all(is_common)
        };
        // Two levels beside a longer scale are more often an item of another kind.
        let lacks_usual_level = levels.len() > 2
            && usual_scale.is_some_and(|scale| {
                levels.iter().all(|level| scale.contains(level))
                    && scale
                        .iter()
                        .filter(|value| !levels.contains(value))
                        .any(has_common_neighbours)
            });
        let has_unit_step = levels.windows(2).any(|pair| pair[1] - pair[0] == 1.0);
        let skips_number = |pair: &[f64]| pair[1] - pair[0] > 1.0 && pair.iter().all(is_common);
        lacks_usual_level || (has_unit_step && levels.windows(2).any(skips_number))
    };
    ordinal.iter().copied().filter(has_unused_level).collect()
}

/// The columns that no chain of jointly observed cells links to the first.
fn unlinked_columns(patterns: &Patterns) -> Vec<usize> {
    let mut is_linked = vec![false; patterns.exposures.nrows()];
    is_linked[0] = true;
    loop {
        let before = is_linked.clone();
        for exposures in patterns.exposures.col_iter() {
            if exposures
                .iter()
                .zip(&is_linked)
                .any(|(&exposure, &is_linked)| is_linked && exposure > 0.0)
            {
                for (is_linked, &exposure) in is_linked.iter_mut().zip(exposures.iter()) {
                    *is_linked |= exposure > 0.0;
                }
            }
        }
        if is_linked == before {
            return (0..is_linked.len()).filter(|&j| !is_linked[j]).collect();
        }
    }
}
