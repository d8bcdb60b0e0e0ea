//! The [`Profile`] of a fit's data.

use faer::ColRef;

use super::rows::RowSubset;
use crate::interface::{Context, Data, Fit, Offset, Profile, Result};

/// The rows that are looked at, and the quantiles kept of each score.
const ROWS: usize = 1000;
const QUANTILES: usize = 200;

/// Patterns of gaps are kept up to this many cells.
const GAP_CELLS: usize = 200_000;

/// What drawing from `fit` will need to know of `data`, whose rows have this `offset`.
pub fn profile(
    fit: &dyn Fit,
    data: &Data<'_>,
    offset: &Offset,
    context: &Context,
) -> Result<Profile> {
    let ((n, d), mut profile) = (data.values().shape(), Profile::default());
    let spread = |most: usize| (0..n).step_by(n.div_ceil(most.max(1)));
    if data.missing_cells() > 0 {
        let pattern = |i: usize| {
            data.values().row(i).iter().map(|y| if y.is_nan() { 'x' } else { '.' }).collect()
        };
        profile.gaps = spread(ROWS.min(GAP_CELLS / d)).map(pattern).collect();
    }
    profile.offsets =
        offset.resolve(data)?.map_or(Vec::new(), |all| spread(QUANTILES).map(|i| all[i]).collect());
    if fit.traits().has_fixed_scores {
        let rows =
            RowSubset::of(data, &spread(ROWS.min(GAP_CELLS / d).max(100)).collect::<Vec<usize>>());
        let (scores, fitted) = (
            fit.transform_with(&rows.data()?, context)?,
            fit.reconstruct_with(&rows.data()?, context)?,
        );
        let quantiles = |scores: ColRef<'_, f64>| {
            let mut sorted: Vec<f64> = scores.iter().copied().filter(|u| u.is_finite()).collect();
            sorted.sort_by(f64::total_cmp);
            let count = QUANTILES.min(sorted.len());
            (0..count).map(|at| sorted[(2 * at + 1) * sorted.len() / (2 * count)]).collect()
        };
        profile.scores = scores.col_iter().map(quantiles).collect();
        let residuals = &rows.values - &fitted;
        let cells =
            residuals.col_iter().flat_map(|column| column.iter()).filter(|r| r.is_finite()).count()
                as f64;
        let freedom = (1.0 - (scores.nrows() * scores.ncols()) as f64 / cells).max(0.1);
        let size = |column: ColRef<'_, f64>| {
            let known = || column.iter().filter(|r| r.is_finite());
            (known().map(|r| r * r).sum::<f64>() / (freedom * known().count().max(1) as f64)).sqrt()
        };
        profile.residuals = residuals.col_iter().map(size).collect();
    }
    Ok(profile)
}
