//! The [`Profile`] of a fit's data.

use faer::ColRef;

use super::rows::RowSubset;
use crate::interface::{Absent, Context, Data, Fit, Offset, Profile, Result, Sparse};

/// The rows that are looked at, and the quantiles kept of each score.
const ROWS: usize = 1000;
const QUANTILES: usize = 200;

/// Patterns of gaps are kept up to this many cells.
const GAP_CELLS: usize = 200_000;

/// A column with fewer cells than this among those rows takes the residuals of all.
const FEW_CELLS: f64 = 20.0;

/// What drawing from `fit` will need to know of `data`, whose rows have this `offset`.
pub fn profile(
    fit: &dyn Fit,
    data: &Data<'_>,
    offset: &Offset,
    context: &Context,
) -> Result<Profile> {
    let ((n, d), mut profile) = (data.shape(), Profile::default());
    let spread = |most: usize| (0..n).step_by(n.div_ceil(most.max(1)));
    let observed = |i: usize| (0..d).map(move |j| !data.cell(i, j).is_nan());
    if data.thin() == Some(Absent::Missing) && Sparse::is_large((n, d)) {
        let usual = (n * d - data.missing_cells()) as f64 / n as f64;
        profile.row_activity = spread(QUANTILES)
            .map(|i| observed(i).filter(|is| *is).count() as f64 / usual)
            .collect();
        profile.column_shares =
            data.summaries().iter().map(|column| column.observed as f64 / n as f64).collect();
    } else if data.missing_cells() > 0 {
        let pattern = |i: usize| observed(i).map(|is| if is { '.' } else { 'x' }).collect();
        profile.gaps = spread(ROWS.min(GAP_CELLS / d)).map(pattern).collect();
    }
    profile.offsets =
        offset.resolve(data)?.map_or(Vec::new(), |all| spread(QUANTILES).map(|i| all[i]).collect());
    if fit.traits().has_fixed_scores {
        let cells_each = d - data.missing_cells() / n;
        let rows = RowSubset::of(
            data,
            &spread(ROWS.min(GAP_CELLS / cells_each.max(1)).max(100)).collect::<Vec<usize>>(),
        );
        let rows = rows.data()?;
        let (scores, fitted) =
            (fit.transform_with(&rows, context)?, fit.fitted_with(&rows, context)?);
        let quantiles = |scores: ColRef<'_, f64>| {
            let mut sorted: Vec<f64> = scores.iter().copied().filter(|u| u.is_finite()).collect();
            sorted.sort_by(f64::total_cmp);
            let count = QUANTILES.min(sorted.len());
            (0..count).map(|at| sorted[(2 * at + 1) * sorted.len() / (2 * count)]).collect()
        };
        profile.scores = scores.col_iter().map(quantiles).collect();
        let mut columns = vec![(0.0, 0.0); d];
        rows.for_each_cell(&vec![true; d], |i, j, y, _| {
            if let residual @ f64::MIN..=f64::MAX = y - fitted.cell(i, j) {
                columns[j] = (columns[j].0 + residual * residual, columns[j].1 + 1.0);
            }
        });
        let all = columns.iter().fold((0.0, 0.0), |all, own| (all.0 + own.0, all.1 + own.1));
        let freedom = (1.0 - (scores.nrows() * scores.ncols()) as f64 / all.1).max(0.1);
        let size = |own: (f64, f64)| {
            let (squares, cells): (f64, f64) = if own.1 < FEW_CELLS { all } else { own };
            (squares / (freedom * cells.max(1.0))).sqrt()
        };
        profile.residuals = columns.into_iter().map(size).collect();
    }
    Ok(profile)
}
