//! What the data must be for a marginal fit to mean anything.

use faer::Mat;

use super::coefficients::free_coefficients;
use super::columns::{Column, Columns};
use super::latent::{HIGHEST_GRID_RANK, HIGHEST_RANK, Latent, MarginalLatent};
use super::patterns::Patterns;
use crate::core::{Data, Domain, Error, Offset, Place, Report, Result, WarningKind};
use crate::likelihood::MarginalFamily;

/// Fewer rows than this that are all of one value are left unremarked.
const LEAST_EXTREME_ROWS: f64 = 8.0;

/// Beside values that this many rows have, chance seldom leaves one that no row has.
const COMMON_LEVEL: usize = 50;

/// How many probabilities the columns determine, if their values are bounded.
fn free_probabilities(columns: &Columns) -> usize {
    let values =
        |column: &Column| match column.family.exponential().and_then(|family| family.largest()) {
            _ if column.is_item() => column.coding.levels.len(),
            largest => largest.map_or(usize::MAX, |largest| largest as usize + 1),
        };
    columns.iter().map(values).fold(1, usize::saturating_mul) - 1
}

/// Whether the associations of pairs of `d` columns are too few to determine rank `k`, by Ledermann's bound.
fn are_pairs_too_few(d: usize, k: usize) -> bool {
    (d - k).pow(2) < d + k
}

/// Refuses settings that do not go together, whatever the data.
pub(super) fn refuse_settings(
    families: &[MarginalFamily],
    latent: MarginalLatent,
    rank: usize,
    offset: &Offset,
) -> Result<()> {
    if rank > HIGHEST_RANK {
        return Err(Error::rank(format!(
            "`marginal` takes ranks 1 to {HIGHEST_RANK}; {rank} was asked"
        )));
    } else if rank > HIGHEST_GRID_RANK && latent == MarginalLatent::Learned {
        return Err(Error::rank(format!(
            "`latent=learned` is a lattice, and takes ranks 1 to {HIGHEST_GRID_RANK}; for rank {rank} use `latent=independent` or `latent=normal`"
        )));
    } else if *offset == Offset::RowTotals
        && !families.iter().all(|family| family.accepts().offsets)
    {
        return Err(Error::setting(
            "offset",
            "`row-totals` needs every column to be a count; give the offsets as a column",
        ));
    }
    Ok(())
}

/// Refuses a `rank` that so few `columns` cannot determine from any number of rows.
pub(super) fn refuse_unidentified(
    columns: &Columns,
    latent: MarginalLatent,
    rank: usize,
) -> Result<()> {
    let d = columns.len();
    let (parameters, probabilities) =
        (free_coefficients(d, rank) + columns.auxiliary_count(), free_probabilities(columns));
    let excess = if parameters > probabilities {
        Some(format!(
            "there are {parameters} parameters for {probabilities} free cell probabilities"
        ))
    } else if columns.common_family() == Some(MarginalFamily::Gaussian)
        && matches!(latent, MarginalLatent::Normal | MarginalLatent::Auto)
        && are_pairs_too_few(d, rank)
    {
        Some(format!(
            "there are {parameters} parameters for {} means, variances and covariances",
            d * (d + 3) / 2
        ))
    } else {
        (rank == d && columns.iter().any(Column::is_continuous))
            .then(|| "nothing is left to the noise".to_owned())
    };
    excess.map_or(Ok(()), |excess| {
        Err(Error::rank(format!("too few columns for rank {rank}: {excess}"))
            .at(Place::columns(0..d)))
    })
}

/// Warns where the data cannot determine a fit of rank `k` with this many `bumps`, or belies its families.
pub(super) fn warn_of_data(
    report: &mut Report,
    columns: &Columns,
    data: &Data<'_>,
    patterns: &Patterns,
    (k, bumps): (usize, usize),
) {
    let d = data.columns();
    report.warn_of_unscored((0..data.rows()).filter(|&i| patterns.of_row[i].is_none()).collect());
    let parameters = free_coefficients(d, k) + columns.auxiliary_count() + bumps.saturating_sub(1);
    let has_own_noise =
        |column: &Column| column.family != MarginalFamily::Poisson && !column.is_robust();
    let doubt = match columns.common_family() {
        Some(MarginalFamily::Bernoulli) if are_pairs_too_few(d, k) => Some(format!(
            "the associations of pairs of {d} binary columns cannot determine rank {k}, so the slopes rest on the shape of the logistic curve"
        )),
        _ if are_pairs_too_few(d, k) && columns.iter().all(has_own_noise) => Some(format!(
            "the associations of pairs of {d} columns cannot determine rank {k}, so the slopes rest on the shapes of their laws"
        )),
        _ if parameters > free_probabilities(columns) => Some(format!(
            "{d} columns have {} free cell probabilities, too few to determine both the slopes and the latent distribution; \
             other slopes fit as well, unless `latent=normal` is assumed",
            free_probabilities(columns)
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
    let underdispersed = data.classification().underdispersed_columns().iter().copied();
    let narrow = underdispersed.filter(|&j| columns[j].takes_offsets());
    let by_column = [
        (
            WarningKind::NotIdentified,
            unlinked_columns(patterns),
            "no chain of shared rows leads to the first column, so the slopes are not tied to its latent",
        ),
        (
            WarningKind::Input,
            narrow.collect(),
            "fitted as counts, but the variance is well below the mean, which that model cannot produce; \
             binary answers and ratings want `family=ordinal`, or a look at their coding",
        ),
        (
            WarningKind::Input,
            with_unused_levels(columns, data),
            "no row has one of the scale's values, so it has no threshold: `d1`, `d2`, … lie between the values that do occur",
        ),
    ];
    for (kind, found, detail) in by_column.into_iter().filter(|(_, found, _)| !found.is_empty()) {
        report.warn(kind, Place::columns(found), detail);
    }
}

/// The ordinal columns that skip a whole number, or lack a value of the scale that at least half of them share,
/// although the values next to it are common.
fn with_unused_levels(columns: &Columns, data: &Data<'_>) -> Vec<usize> {
    let ordinal: Vec<usize> =
        (0..columns.len()).filter(|&j| columns[j].family == MarginalFamily::Ordinal).collect();
    let scales = || ordinal.iter().map(|&j| &columns[j].coding.levels);
    let shared = scales()
        .filter(|&scale| 2 * scales().filter(|&other| other == scale).count() >= ordinal.len())
        .max_by_key(|scale| scale.len());
    let lacks = |&j: &usize| {
        let levels = &columns[j].coding.levels;
        let is_common = |level: &f64| {
            data.values().col(j).iter().filter(|&y| y == level).count() >= COMMON_LEVEL
        };
        let is_conspicuous = |absent: &f64| {
            let above = levels.partition_point(|level| level < absent);
            levels[above.saturating_sub(1)..levels.len().min(above + 1)].iter().all(is_common)
        };
        let lacks_part_of = |scale: &Vec<f64>| {
            levels.iter().all(|level| scale.contains(level))
                && scale.iter().filter(|value| !levels.contains(value)).any(is_conspicuous)
        };
        let step = |pair: &[f64]| pair[1] - pair[0];
        let skips = |pair: &[f64]| step(pair) > 1.0 && pair.iter().all(is_common);
        // Two values beside a longer scale are more often an item of another kind.
        (levels.len() > 2 && shared.is_some_and(lacks_part_of))
            || (levels.windows(2).any(|pair| step(pair) == 1.0) && levels.windows(2).any(skips))
    };
    ordinal.iter().copied().filter(lacks).collect()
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

/// Warns if far more rows are all 0, or in binary data all 1, than the fit expects.
///
/// `could_learn` if only the settings kept it from trying a learned latent.
pub(super) fn warn_of_extreme_rows(
    report: &mut Report,
    columns: &Columns,
    patterns: &Patterns,
    coefficients: &[f64],
    law: &Latent,
    could_learn: bool,
) {
    let Some(family) = columns.grid_family() else { return };
    let Some(likelihoods) = columns.likelihoods(&[]) else { return };
    let (nodes, weights) = law.on_nodes(coefficients.len() / columns.len() - 1, 4096);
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
            let mut losses = vec![0.0; weights.len()];
            let mut products = vec![1.0; weights.len()];
            for j in (0..d).filter(|&j| sample.exposure(j, p) > 0.0) {
                let mut x: Vec<f64> =
                    naturals.col_as_slice(j).iter().map(|x| x + sample.offset(p)).collect();
                let nodes = crate::likelihood::CellAtNodes {
                    predictors: &mut x,
                    losses: &mut losses,
                    products: &mut products,
                    auxiliary_derivatives: &mut [],
                };
                likelihoods[j].evaluate(value, nodes);
            }
            (0..weights.len()).map(|q| weights[q] * products[q] * (-losses[q]).exp()).sum::<f64>()
        };
        let expected = n * sample.mean(chance);
        if found > 1.05 * expected + 2.5 * (expected * (1.0 - expected / n)).sqrt() + 3.0 {
            let rows = (0..patterns.of_row.len())
                .filter(|&i| patterns.of_row[i].is_some_and(|p| is_all(p as usize)));
            let value =
                if columns[0].is_recoded() { columns[0].coding.decode(value) } else { value };
            let remedy = if could_learn { ", a shape that `latent=learned` follows" } else { "" };
            let detail = format!(
                "{found:.0} rows are all {value}, where the fit expects {expected:.0}. Such rows steepen every slope. \
                 The latent may be skewed or have a cluster at that end{remedy}; \
                 if instead they stand for absent or careless respondents, blank or drop them"
            );
            report.warn(WarningKind::Heap, Place::rows(rows), detail);
        }
    }
}
